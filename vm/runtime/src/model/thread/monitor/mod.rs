//! Object monitors.
//!
//! An uncontended lock is two bits of the mark word and an entry on its owner's lock stack.
//! Contention or `wait` inflates it to a [`Monitor`] in a side table, until a collection finds that
//! idle. A contender can't know who holds the lock, so the owner stays anonymous until it next looks.
//!
//! A virtual thread that may do so leaves its carrier to wait, and takes its monitors with it.

pub mod holders;
mod inflated;
mod table;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::Duration;

use rjvm_heap::ObjectRef;
use rjvm_heap::object::mark;
use rjvm_jit::Interrupted;

use super::continuation::{self, Frozen, Pending};
use super::unblocking::{self, State as VirtualState};
use super::{Status, waiting};
use crate::model::exception::{self, Result};
use crate::model::guard::no_collection;
use crate::model::handle::{Global, Handle};
use crate::model::known;
use crate::model::thread::Thread;
pub use inflated::Monitor;
use inflated::{Effort, Owner, Waiter};
use table::MONITORS;
pub use table::{deflate_idle, deflate_old, for_each_root, rehash};

/// How often a contender looks again before it inflates the lock, and then before it sleeps.
const ATTEMPTS: usize = 9;

/// Says whether one of the attempts succeeded. Each pause is twice the last, since every look takes
/// the lock's cache line from its owner.
fn spin(attempts: usize, mut attempt: impl FnMut() -> bool) -> bool {
    (0..attempts).any(|count| {
        (1..1 << count).for_each(|_| std::hint::spin_loop());
        attempt()
    })
}

/// Makes a virtual thread the owner of what the running thread locks from now on, or that thread itself.
pub fn lock_as(virtual_id: Option<i64>) {
    Thread::current().lock_holder.set(virtual_id);
}

fn lock_state(object: ObjectRef) -> u64 {
    object.mark().load(Acquire) & mark::LOCK_MASK
}

fn change_state(object: ObjectRef, from: u64, to: u64) -> bool {
    object
        .mark()
        .fetch_update(SeqCst, Acquire, |header| (header & mark::LOCK_MASK == from).then(|| header - from + to))
        .is_ok()
}

/// A monitor in use. Its thread remembers it afterwards, which spares the next use a look at the shared table.
struct InUse(Option<Arc<Monitor>>);

impl std::ops::Deref for InUse {
    type Target = Arc<Monitor>;

    fn deref(&self) -> &Arc<Monitor> {
        self.0.as_ref().expect("it is held until the drop")
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        Thread::current().last_monitor.set(self.0.take());
    }
}

fn inflate(object: Handle) -> InUse {
    no_collection(|guard| {
        let object = object.raw(guard);
        let last = Thread::current().last_monitor.take().filter(|monitor| monitor.slot().holds(object));
        InUse(last.or_else(|| Some(find_or_make(object))))
    })
}

fn find_or_make(object: ObjectRef) -> Arc<Monitor> {
    if let Some(monitor) = MONITORS.read().get(object) {
        return monitor.clone();
    }
    let mut monitors = MONITORS.write();
    let monitor = monitors.get_or_add(object, || {
        let was_locked = object.mark().fetch_or(mark::INFLATED, SeqCst) & mark::LOCK_MASK == mark::LOCKED;
        Arc::new(Monitor::new(object, if was_locked { Owner::Anonymous } else { Owner::Nobody }))
    });
    monitor.clone()
}

/// The monitor of an object that the thread must have locked.
fn owned(object: Handle, thread: &Thread) -> Result<InUse> {
    let monitor = inflate(object);
    if !monitor.claim(thread) {
        throw!("IllegalMonitorStateException", "current thread is not owner");
    }
    Ok(monitor)
}

/// Runs `attempt` on the object's monitor, if that is the one that the thread used last.
#[inline]
fn with_last_used(thread: &Thread, object: ObjectRef, attempt: impl FnOnce(&Monitor) -> bool) -> bool {
    let last = thread.last_monitor.take();
    let has_succeeded = last.as_deref().is_some_and(|monitor| monitor.slot().holds(object) && attempt(monitor));
    thread.last_monitor.set(last);
    has_succeeded
}

/// Whether the thread holds the object's lock and no thread waits in it, so that `notify` has nothing to do. It may say no
/// in doubt.
pub fn has_none_to_notify(thread: &Thread, object: ObjectRef) -> bool {
    // No one can be waiting on a lock that was never inflated.
    (lock_state(object) == mark::LOCKED && thread.context.locks.count(object) > 0)
        || with_last_used(thread, object, |monitor| monitor.claim(thread) && !monitor.may_have_waiters())
}

/// With no memory for its frames, a virtual thread blocks its carrier.
fn freeze_if_virtual(interrupted: Interrupted) -> Option<(Handle, Frozen)> {
    continuation::preemptible()
        .and_then(|mounted| Some((mounted, Frozen::new(interrupted).map_err(|_| exception::take()).ok()?)))
}

/// Moves what the running thread has locked, past the first entries of its lock stack, into monitors.
pub fn inflate_locks_above(entries: usize) {
    let thread = Thread::current();
    while let Some(object) = thread.context.locks.slots().nth(entries).and_then(Handle::from_slot) {
        inflate(object).claim(thread);
    }
}

/// Says whether the object could be locked without a monitor.
fn lock(thread: &Thread, object: ObjectRef) -> bool {
    let locks = &thread.context.locks;
    let mut is_locked = locks.has_on_top(object);
    if !is_locked && !locks.is_full() && locks.count(object) == 0 {
        spin(ATTEMPTS, || {
            is_locked = change_state(object, mark::UNLOCKED, mark::LOCKED);
            is_locked || lock_state(object) == mark::INFLATED
        });
    }
    if !is_locked || locks.is_full() {
        return false;
    }
    locks.push(object);
    true
}

pub fn enter(object: Handle) {
    let thread = Thread::current();
    if !no_collection(|guard| lock(thread, object.raw(guard))) {
        inflate(object).enter(thread, 1, Effort::Spin);
    }
}

/// For machine code, whose frames may be frozen meanwhile.
pub fn enter_from_java(handle: Handle) -> Result<()> {
    let thread = Thread::current();
    let enter_inflated =
        |object: ObjectRef| with_last_used(thread, object, |monitor| monitor.try_enter(thread, 1, Effort::Once));
    if no_collection(|guard| enter_inflated(handle.raw(guard)) || lock(thread, handle.raw(guard))) {
        Ok(())
    } else {
        inflate(handle).enter_or_unmount(handle, Pending::Enter)
    }
}

/// Goes on with that once the frames are thawed.
pub fn retry() -> Result<()> {
    let object = continuation::take_pending().1.expect("the frames were waiting for a monitor");
    inflate(object).enter_again(object, Pending::Enter)
}

/// Says whether the object could be unlocked without a monitor.
fn unlock(thread: &Thread, object: ObjectRef) -> bool {
    let is_unlocked = thread.context.locks.count(object) == 1 && change_state(object, mark::LOCKED, mark::UNLOCKED);
    if is_unlocked {
        thread.context.locks.remove(object);
    }
    is_unlocked
}

pub fn exit(object: Handle) -> Result<()> {
    let thread = Thread::current();
    if no_collection(|guard| unlock(thread, object.raw(guard))) {
        return Ok(());
    }
    owned(object, thread)?.exit(thread);
    Ok(())
}

pub fn holds(object: Handle) -> bool {
    let thread = Thread::current();
    no_collection(|guard| {
        thread.context.locks.count(object.raw(guard)) > 0
            || (lock_state(object.raw(guard)) == mark::INFLATED && inflate(object).owner() == thread.as_owner())
    })
}

pub fn wait(object: Handle, timeout: Option<Duration>) -> Result<()> {
    let thread = Thread::current();
    if let (Pending::Wait { entries, was_notified }, _) = continuation::take_pending() {
        let monitor = inflate(object);
        let was_notified = was_notified.unwrap_or_else(|| monitor.end_wait(thread));
        monitor.enter_again(object, Pending::Wait { entries, was_notified: Some(was_notified) })?;
        return if was_notified { Ok(()) } else { thread.check_interrupt(None) };
    }
    let monitor = owned(object, thread)?;
    thread.check_interrupt(None)?;
    let frozen = freeze_if_virtual(Interrupted::Native);
    let entries = monitor.entries();
    if let Some((mounted, frozen)) = frozen {
        monitor.add_waiter(thread, Waiter::Unmounted(Global::strong(mounted)));
        mounted.set(&known::VIRTUAL_NOTIFIED, false);
        mounted.set(&known::VIRTUAL_TIMEOUT, timeout.map_or(0, |timeout| timeout.as_millis() as i64));
        unblocking::set_state(
            mounted,
            if timeout.is_some() { VirtualState::TimedWaiting } else { VirtualState::Waiting },
        );
        monitor.release(thread);
        return Err(frozen.leave(Pending::Wait { entries, was_notified: None }, None));
    }
    monitor.add_waiter(thread, Waiter::Thread(thread.address()));
    thread.set_status(if timeout.is_some() { Status::TimedWaiting } else { Status::Waiting });
    monitor.release(thread);

    *thread.contended.lock() = Some(monitor.clone());
    thread.wait_until(timeout.and_then(waiting::deadline_after), || monitor.has_notified(thread));
    let was_notified = monitor.end_wait(thread);
    // A notified thread counts as blocked, whether or not it then has to wait for the monitor.
    monitor.enter(thread, entries, if was_notified { Effort::None } else { Effort::Once });
    *thread.contended.lock() = None;
    thread.set_status(Status::Runnable);
    if was_notified { Ok(()) } else { thread.check_interrupt(None) }
}

pub fn notify(object: Handle, count: usize) -> Result<()> {
    let thread = Thread::current();
    if !no_collection(|guard| has_none_to_notify(thread, object.raw(guard))) {
        owned(object, thread)?.notify(count);
    }
    Ok(())
}

/// Holds an object's monitor until it is dropped.
pub struct Locked(Handle);

impl Locked {
    pub fn new(object: Handle) -> Locked {
        enter(object);
        Locked(object)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if holds(self.0) {
            _ = exit(self.0);
        }
    }
}

/// Gives up all that the running thread still holds, which only native code can leave locked.
pub fn exit_all() {
    let thread = Thread::current();
    let mut held: Vec<_> = thread.context.locks.slots().filter_map(Handle::from_slot).collect();
    if thread.monitors_held.get() != 0 {
        let monitors = MONITORS.read();
        let owned = monitors.all().filter(|monitor| monitor.owner() == thread.as_owner());
        held.extend(owned.map(|monitor| monitor.object()));
    }
    for object in held {
        while holds(object) && exit(object).is_ok() {}
    }
}

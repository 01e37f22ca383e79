//! Object monitors.
//!
//! An uncontended lock is two bits of the mark word and an entry on its owner's lock stack.
//! Contention or `wait` inflates it to a [`Monitor`] in a side table, until a collection finds that
//! idle. A contender can't know who holds the lock, so the owner stays anonymous until it next looks.
//!
//! A virtual thread that may do so leaves its carrier to wait, and takes its monitors with it.

pub mod holders;
mod table;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rjvm_heap::object::mark;
use rjvm_heap::{ObjectRef, Slot};
use rjvm_jit::Interrupted;

use super::continuation::{self, Frozen, Pending};
use super::unblocking::{self, State as VirtualState};
use super::{Status, waiting};
use crate::model::exception::{self, Result};
use crate::model::guard::{NoCollection, no_collection};
use crate::model::handle::{Global, Handle};
use crate::model::known;
use crate::model::thread::Thread;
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Nobody,
    Anonymous,
    Thread(usize),
    /// By its id.
    Virtual(i64),
}

impl Thread {
    fn as_owner(&self) -> Owner {
        self.lock_holder.get().map_or(Owner::Thread(self.address()), Owner::Virtual)
    }
}

/// Makes a virtual thread the owner of what the running thread locks from now on, or that thread itself.
pub fn lock_as(virtual_id: Option<i64>) {
    Thread::current().lock_holder.set(virtual_id);
}

enum Waiter {
    /// The address of a thread that is blocked.
    Thread(usize),
    /// A virtual thread that has left its carrier.
    Unmounted(Global),
}

/// First come, first served. A thread can also leave from the middle, at a cost that doesn't grow with the queue.
type Queue<T> = LinkedHashMap<Owner, T, foldhash::fast::FixedState>;

pub struct Monitor {
    object: Cell<u32>,
    state: Mutex<State>,
    released: Condvar,
}

// SAFETY: `object` changes only while the world is stopped.
unsafe impl Sync for Monitor {}

struct State {
    owner: Owner,
    /// The address of the anonymous owner, once a pause has found it.
    unmasked: Option<usize>,
    entries: usize,
    /// Those in `wait` that have not been notified.
    waiters: Queue<Waiter>,
    /// The virtual threads that want to enter. Threads that block for that use [`Monitor::released`].
    blocked: Queue<Global>,
}

impl State {
    /// Says whether the monitor was to be had.
    fn take(&mut self, thread: &Thread, entries: usize) -> bool {
        if self.owner == Owner::Nobody {
            self.owner = thread.as_owner();
            thread.monitors_held.update(|held| held.wrapping_add(1));
        }
        let is_owner = self.owner == thread.as_owner();
        if is_owner {
            self.entries += entries;
        }
        is_owner
    }

    /// Says whether the thread was notified.
    fn end_wait(&mut self, thread: &Thread) -> bool {
        self.waiters.remove(&thread.as_owner()).is_none()
    }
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
        let state = State {
            owner: if was_locked { Owner::Anonymous } else { Owner::Nobody },
            unmasked: None,
            entries: 0,
            waiters: Queue::default(),
            blocked: Queue::default(),
        };
        Arc::new(Monitor { object: object.bits().into(), state: Mutex::new(state), released: Condvar::new() })
    });
    monitor.clone()
}

impl Monitor {
    pub fn object(&self) -> Handle {
        Handle::from_slot(self.slot()).expect("a monitor holds its object")
    }

    fn raw<'guard>(&self, guard: &'guard NoCollection) -> ObjectRef<'guard> {
        self.slot().object(guard).expect("a monitor holds its object")
    }

    fn slot(&self) -> Slot {
        // SAFETY: the cell holds a reference, which is a root while the monitor is in the table.
        unsafe { Slot::at(self.object.as_ptr() as usize) }
    }

    /// The state, with the anonymous owner named if it is this thread.
    fn state(&self, thread: &Thread) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.owner == Owner::Anonymous
            && let entries @ 1.. = no_collection(|guard| thread.context.locks.remove(self.raw(guard)))
        {
            state.owner = Owner::Nobody;
            state.take(thread, entries);
        }
        state
    }

    fn owned_state(&self, thread: &Thread) -> Result<MutexGuard<'_, State>> {
        let state = self.state(thread);
        if state.owner == thread.as_owner() {
            return Ok(state);
        }
        drop(state);
        throw!("IllegalMonitorStateException", "current thread is not owner")
    }

    fn try_enter(&self, thread: &Thread, entries: usize, attempts: usize) -> bool {
        spin(attempts, || self.state(thread).take(thread, entries))
    }

    fn enter(self: &Arc<Monitor>, thread: &Thread, entries: usize, attempts: usize) {
        if self.try_enter(thread, entries, attempts) {
            return;
        }
        *thread.contended.lock() = Some(self.clone());
        let block = || {
            let mut state = self.state.lock();
            self.released.wait_while(&mut state, |state| state.owner != Owner::Nobody);
            state.take(thread, entries);
        };
        thread.blocked.count(|| thread.blocking_as(Status::Blocked, block));
        *thread.contended.lock() = None;
    }

    /// Enters, or else leaves the carrier if the thread can, to go on with `pending` later.
    fn enter_or_unmount(self: &Arc<Monitor>, object: Handle, pending: Pending) -> Result<()> {
        let (entries, interrupted) = match pending {
            Pending::Wait { entries, .. } => (entries, Interrupted::Native),
            _ => (1, Interrupted::MonitorEnter),
        };
        let thread = Thread::current();
        if self.try_enter(thread, entries, ATTEMPTS) {
            return Ok(());
        }
        let Some((mounted, frozen)) = freeze_if_virtual(interrupted) else {
            self.enter(thread, entries, 0);
            return Ok(());
        };
        let mut state = self.state.lock();
        if state.take(thread, entries) {
            return Ok(());
        }
        state.blocked.insert(thread.as_owner(), Global::strong(mounted));
        drop(state);
        unblocking::set_state(mounted, VirtualState::Blocking);
        Err(frozen.leave(pending, Some(object)))
    }

    /// For a virtual thread that has been resumed, which may have happened before its turn.
    fn enter_again(self: &Arc<Monitor>, object: Handle, pending: Pending) -> Result<()> {
        self.state.lock().blocked.remove(&Thread::current().as_owner());
        self.enter_or_unmount(object, pending)
    }

    fn release(&self, mut state: MutexGuard<State>, entries: usize) {
        state.entries -= entries;
        if state.entries == 0 {
            state.owner = Owner::Nobody;
            let next = state.blocked.pop_front();
            drop(state);
            Thread::current().monitors_held.update(|held| held.wrapping_sub(1));
            self.released.notify_one();
            if let Some((_, next)) = next {
                unblocking::unblock(next);
            }
        }
    }

    fn is_held_by(&self, thread: &Thread) -> bool {
        self.state.lock().owner == thread.as_owner()
            || no_collection(|guard| thread.context.locks.count(self.raw(guard)) > 0)
    }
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
        drop(inflate(object).state(thread));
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
        inflate(object).enter(thread, 1, ATTEMPTS);
    }
}

/// For machine code, whose frames may be frozen meanwhile.
pub fn enter_from_java(handle: Handle) -> Result<()> {
    if no_collection(|guard| lock(Thread::current(), handle.raw(guard))) {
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
    let monitor = inflate(object);
    monitor.release(monitor.owned_state(thread)?, 1);
    Ok(())
}

pub fn holds(object: Handle) -> bool {
    let thread = Thread::current();
    no_collection(|guard| {
        thread.context.locks.count(object.raw(guard)) > 0
            || (lock_state(object.raw(guard)) == mark::INFLATED && inflate(object).is_held_by(thread))
    })
}

pub fn wait(object: Handle, timeout: Option<Duration>) -> Result<()> {
    let (thread, monitor) = (Thread::current(), inflate(object));
    if let (Pending::Wait { entries, was_notified }, _) = continuation::take_pending() {
        let was_notified = was_notified.unwrap_or_else(|| monitor.state.lock().end_wait(thread));
        monitor.enter_again(object, Pending::Wait { entries, was_notified: Some(was_notified) })?;
        return if was_notified { Ok(()) } else { thread.check_interrupt(None) };
    }
    drop(monitor.owned_state(thread)?);
    thread.check_interrupt(None)?;
    let frozen = freeze_if_virtual(Interrupted::Native);
    let mut state = monitor.owned_state(thread)?;
    let entries = state.entries;
    if let Some((mounted, frozen)) = frozen {
        state.waiters.insert(thread.as_owner(), Waiter::Unmounted(Global::strong(mounted)));
        mounted.set(&known::VIRTUAL_NOTIFIED, false);
        mounted.set(&known::VIRTUAL_TIMEOUT, timeout.map_or(0, |timeout| timeout.as_millis() as i64));
        unblocking::set_state(
            mounted,
            if timeout.is_some() { VirtualState::TimedWaiting } else { VirtualState::Waiting },
        );
        monitor.release(state, entries);
        return Err(frozen.leave(Pending::Wait { entries, was_notified: None }, None));
    }
    state.waiters.insert(thread.as_owner(), Waiter::Thread(thread.address()));
    thread.set_status(if timeout.is_some() { Status::TimedWaiting } else { Status::Waiting });
    monitor.release(state, entries);

    *thread.contended.lock() = Some(monitor.clone());
    let is_notified = || !monitor.state.lock().waiters.contains_key(&thread.as_owner());
    thread.wait_until(timeout.and_then(waiting::deadline_after), is_notified);
    let was_notified = monitor.state.lock().end_wait(thread);
    // A notified thread counts as blocked, whether or not it then has to wait for the monitor.
    monitor.enter(thread, entries, usize::from(!was_notified));
    *thread.contended.lock() = None;
    thread.set_status(Status::Runnable);
    if was_notified { Ok(()) } else { thread.check_interrupt(None) }
}

pub fn notify(object: Handle, count: usize) -> Result<()> {
    let thread = Thread::current();
    // No one can be waiting on a lock that was never inflated.
    let is_thin = |object: ObjectRef| lock_state(object) == mark::LOCKED && thread.context.locks.count(object) > 0;
    if no_collection(|guard| is_thin(object.raw(guard))) {
        return Ok(());
    }
    let monitor = inflate(object);
    let mut state = monitor.owned_state(thread)?;
    let State { waiters, blocked, .. } = &mut *state;
    for (owner, waiter) in std::iter::from_fn(|| waiters.pop_front()).take(count) {
        match waiter {
            Waiter::Thread(address) => {
                // SAFETY: a thread can't leave `wait`, let alone end, while the state is locked.
                let waiter = unsafe { &*(address as *const Thread) };
                waiter.set_status(Status::Blocked);
                waiter.wakeup.set();
            }
            Waiter::Unmounted(unmounted) => {
                unblocking::notify(unmounted.get().expect("a strong root holds its object"));
                blocked.insert(owner, unmounted);
            }
        }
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
        let owned = monitors.all().filter(|monitor| monitor.state.lock().owner == thread.as_owner());
        held.extend(owned.map(|monitor| monitor.object()));
    }
    for object in held {
        while holds(object) && exit(object).is_ok() {}
    }
}

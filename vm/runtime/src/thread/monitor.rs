//! Object monitors.
//!
//! An uncontended lock is two bits of the mark word and an entry on its owner's lock stack.
//! Contention or `wait` inflates it to a [`Monitor`] in a side table, until a collection finds that
//! idle. A contender can't know who holds the lock, so the owner stays anonymous until it next looks.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use rjvm_heap::object::mark;
use rjvm_heap::{ObjectRef, Slot};

use super::safepoint::World;
use super::{Status, waiting};
use crate::prelude::*;

/// How often a contender looks again before it inflates the lock, or sleeps.
const SPINS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Nobody,
    Anonymous,
    Thread(usize),
}

pub struct Monitor {
    object: Cell<u32>,
    state: Mutex<State>,
    released: Condvar,
}

// SAFETY: `object` changes only while the world is stopped.
unsafe impl Sync for Monitor {}

struct State {
    owner: Owner,
    entries: usize,
    /// The addresses of the threads in `wait` that have not been notified.
    waiters: VecDeque<usize>,
}

static MONITORS: LazyLock<RwLock<HashMap<ObjectRef, Arc<Monitor>>>> = LazyLock::new(RwLock::default);

fn lock_state(object: ObjectRef) -> u64 {
    object.mark().load(Acquire) & mark::LOCK_MASK
}

fn change_state(object: ObjectRef, from: u64, to: u64) -> bool {
    object
        .mark()
        .fetch_update(SeqCst, Acquire, |header| (header & mark::LOCK_MASK == from).then(|| header - from + to))
        .is_ok()
}

fn inflate(object: ObjectRef) -> Arc<Monitor> {
    if let Some(monitor) = MONITORS.read().get(&object) {
        return monitor.clone();
    }
    let mut monitors = MONITORS.write();
    let monitor = monitors.entry(object).or_insert_with(|| {
        let was_locked = object.mark().fetch_or(mark::INFLATED, SeqCst) & mark::LOCK_MASK == mark::LOCKED;
        let state = State {
            owner: if was_locked { Owner::Anonymous } else { Owner::Nobody },
            entries: 0,
            waiters: VecDeque::new(),
        };
        Arc::new(Monitor { object: object.bits().into(), state: Mutex::new(state), released: Condvar::new() })
    });
    monitor.clone()
}

impl Monitor {
    pub fn slot(&self) -> Slot {
        // SAFETY: the cell holds a reference, which is a root while the monitor is in the table.
        unsafe { Slot::at(self.object.as_ptr() as usize) }
    }

    /// The state, with the anonymous owner named if it is this thread.
    fn state(&self, thread: &Thread) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.owner == Owner::Anonymous
            && let Some(entries @ 1..) = self.slot().get().map(|object| thread.context.locks.remove(object))
        {
            (state.owner, state.entries) = (Owner::Thread(thread.address()), entries);
        }
        state
    }

    fn owned_state(&self, thread: &Thread) -> Result<MutexGuard<'_, State>> {
        let state = self.state(thread);
        if state.owner == Owner::Thread(thread.address()) {
            return Ok(state);
        }
        drop(state);
        throw!("IllegalMonitorStateException", "current thread is not owner")
    }

    fn enter(self: &Arc<Monitor>, thread: &Thread, entries: usize, spins: usize) {
        let me = Owner::Thread(thread.address());
        for _ in 0..spins {
            let mut state = self.state(thread);
            if state.owner == Owner::Nobody || state.owner == me {
                (state.owner, state.entries) = (me, state.entries + entries);
                return;
            }
            drop(state);
            (0..8).for_each(|_| std::hint::spin_loop());
        }

        *thread.contended.lock() = Some(self.clone());
        let block = || {
            let mut state = self.state.lock();
            self.released.wait_while(&mut state, |state| state.owner != Owner::Nobody);
            (state.owner, state.entries) = (me, entries);
        };
        thread.blocked.count(|| thread.blocking_as(Status::Blocked, block));
        *thread.contended.lock() = None;
    }

    fn release(&self, mut state: MutexGuard<State>, entries: usize) {
        state.entries -= entries;
        if state.entries == 0 {
            state.owner = Owner::Nobody;
            drop(state);
            self.released.notify_one();
        }
    }

    pub fn is_held_by(&self, thread: &Thread) -> bool {
        self.state.lock().owner == Owner::Thread(thread.address())
            || self.slot().get().is_some_and(|object| thread.context.locks.count(object) > 0)
    }
}

/// The object, for the steps of locking that reach no safepoint.
fn peek(object: Handle) -> ObjectRef {
    // SAFETY: each caller is done with it before it blocks or throws.
    unsafe { object.raw() }
}

pub fn enter(handle: Handle) {
    let (thread, object) = (Thread::current(), peek(handle));
    let locks = &thread.context.locks;
    if !locks.is_full() {
        if locks.top() == Some(object) {
            return locks.push(object);
        }
        for _ in (0..SPINS).take_while(|_| lock_state(object) != mark::INFLATED && locks.count(object) == 0) {
            if change_state(object, mark::UNLOCKED, mark::LOCKED) {
                return locks.push(object);
            }
            std::hint::spin_loop();
        }
    }
    inflate(object).enter(thread, 1, SPINS / 4);
}

pub fn exit(handle: Handle) -> Result<()> {
    let (thread, object) = (Thread::current(), peek(handle));
    if thread.context.locks.count(object) == 1 && change_state(object, mark::LOCKED, mark::UNLOCKED) {
        thread.context.locks.remove(object);
        return Ok(());
    }
    let monitor = inflate(object);
    monitor.release(monitor.owned_state(thread)?, 1);
    Ok(())
}

pub fn holds(object: Handle) -> bool {
    let (thread, object) = (Thread::current(), peek(object));
    thread.context.locks.count(object) > 0
        || (lock_state(object) == mark::INFLATED && inflate(object).is_held_by(thread))
}

pub fn wait(object: Handle, timeout: Option<Duration>) -> Result<()> {
    let (thread, monitor) = (Thread::current(), inflate(peek(object)));
    drop(monitor.owned_state(thread)?);
    thread.check_interrupt(None)?;
    let mut state = monitor.owned_state(thread)?;
    let (entries, me) = (state.entries, thread.address());
    state.waiters.push_back(me);
    thread.set_status(if timeout.is_some() { Status::TimedWaiting } else { Status::Waiting });
    monitor.release(state, entries);

    *thread.contended.lock() = Some(monitor.clone());
    thread.wait_until(timeout.and_then(waiting::deadline_after), || !monitor.state.lock().waiters.contains(&me));
    let mut state = monitor.state.lock();
    let was_notified =
        state.waiters.iter().position(|&waiter| waiter == me).and_then(|at| state.waiters.remove(at)).is_none();
    drop(state);
    // A notified thread counts as blocked, whether or not it then has to wait for the monitor.
    monitor.enter(thread, entries, usize::from(!was_notified));
    *thread.contended.lock() = None;
    thread.set_status(Status::Runnable);
    if was_notified { Ok(()) } else { thread.check_interrupt(None) }
}

pub fn notify(object: Handle, count: usize) -> Result<()> {
    let (thread, object) = (Thread::current(), peek(object));
    // No one can be waiting on a lock that was never inflated.
    if lock_state(object) == mark::LOCKED && thread.context.locks.count(object) > 0 {
        return Ok(());
    }
    let monitor = inflate(object);
    let mut state = monitor.owned_state(thread)?;
    let count = count.min(state.waiters.len());
    for waiter in state.waiters.drain(..count) {
        // SAFETY: a thread can't leave `wait`, let alone end, while the state is locked.
        let waiter = unsafe { &*(waiter as *const Thread) };
        waiter.set_status(Status::Blocked);
        waiter.wakeup.set();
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

/// The objects whose monitors a thread holds. The thread is the caller, or stopped.
pub fn held_by(thread: &Thread) -> Vec<Handle> {
    let monitors = MONITORS.read();
    let owned = monitors.values().filter(|monitor| monitor.state.lock().owner == Owner::Thread(thread.address()));
    let mut held: Vec<_> =
        thread.context.locks.slots().chain(owned.map(|monitor| monitor.slot())).filter_map(Handle::from_slot).collect();
    held.dedup_by(|first, second| first.is(*second));
    held
}

/// Deflates the monitors that no thread owns or is using.
pub fn deflate_idle(_: &World) {
    MONITORS.write().retain(|&object, monitor| {
        let is_idle = Arc::strong_count(monitor) == 1 && monitor.state.lock().owner == Owner::Nobody;
        !(is_idle && change_state(object, mark::INFLATED, mark::UNLOCKED))
    });
}

pub fn for_each_root(visit: impl FnMut(Slot)) {
    MONITORS.read().values().map(|monitor| monitor.slot()).for_each(visit);
}

/// Files each monitor under its object's new address.
pub fn rehash(_: &World) {
    let mut monitors = MONITORS.write();
    *monitors = std::mem::take(&mut *monitors)
        .into_values()
        .filter_map(|monitor| Some((monitor.slot().get()?, monitor)))
        .collect();
}

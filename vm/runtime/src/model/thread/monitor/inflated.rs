//! An inflated monitor. It is taken and given up with one atomic operation each. Only threads that must queue, and
//! those that wake them, lock its [`Queues`].

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use hashlink::LinkedHashMap;
use parking_lot::{Condvar, Mutex};
use rjvm_heap::{ObjectRef, Slot};
use rjvm_jit::Interrupted;

use super::{ATTEMPTS, freeze_if_virtual, spin};
use crate::model::exception::Result;
use crate::model::guard::{NoCollection, no_collection};
use crate::model::handle::{Global, Handle};
use crate::model::thread::continuation::Pending;
use crate::model::thread::unblocking::{self, State as VirtualState};
use crate::model::thread::{Status, Thread};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Nobody,
    Anonymous,
    /// By its address.
    Thread(usize),
    /// By its id.
    Virtual(i64),
}

impl Owner {
    /// A thread's address is even.
    fn encode(self) -> u64 {
        match self {
            Owner::Nobody => 0,
            Owner::Anonymous => 1,
            Owner::Thread(address) => address as u64,
            Owner::Virtual(id) => (id as u64) << 2 | 3,
        }
    }

    fn decode(word: u64) -> Owner {
        match word {
            0 => Owner::Nobody,
            1 => Owner::Anonymous,
            _ if word & 1 == 0 => Owner::Thread(word as usize),
            _ => Owner::Virtual((word >> 2) as i64),
        }
    }
}

impl Thread {
    pub(super) fn as_owner(&self) -> Owner {
        self.lock_holder.get().map_or(Owner::Thread(self.address()), Owner::Virtual)
    }
}

/// How hard a thread tries for a monitor before it counts as blocked.
pub(super) enum Effort {
    None,
    Once,
    Spin,
}

pub(super) enum Waiter {
    /// The address of a thread that is blocked.
    Thread(usize),
    /// A virtual thread that has left its carrier.
    Unmounted(Global),
}

/// First come, first served. A thread can also leave from the middle, at a cost that doesn't grow with the queue.
type Queue<T> = LinkedHashMap<Owner, T, foldhash::fast::FixedState>;

pub struct Monitor {
    pub(super) object: Cell<u32>,
    owner: AtomicU64,
    /// How often its owner has entered it.
    entries: Cell<usize>,
    /// Whether whoever gives it up must wake another. A thread sets this before its last try, so that either the try
    /// succeeds or the owner sees it.
    must_wake: AtomicBool,
    /// False if no thread is in `wait`.
    may_have_waiters: Cell<bool>,
    /// By how many [`ATTEMPTS`] contenders fall short, since spinning has not paid here of late.
    discouragement: AtomicUsize,
    pub(super) queues: Mutex<Queues>,
    released: Condvar,
}

// SAFETY: `object` changes only while the world is stopped, and only the owner uses the other cells.
unsafe impl Sync for Monitor {}

#[derive(Default)]
pub(super) struct Queues {
    /// The address of the anonymous owner, once a pause has found it.
    pub unmasked: Option<usize>,
    /// Those in `wait` that have not been notified.
    waiters: Queue<Waiter>,
    /// The virtual threads that want to enter.
    blocked: Queue<Global>,
    /// How many other threads do. They wait for [`Monitor::released`].
    sleepers: usize,
}

impl Monitor {
    pub(super) fn new(object: ObjectRef, owner: Owner) -> Monitor {
        let (entries, must_wake, may_have_waiters, discouragement, queues, released) = Default::default();
        let (object, owner) = (object.bits().into(), owner.encode().into());
        Monitor { object, owner, entries, must_wake, may_have_waiters, discouragement, queues, released }
    }

    pub fn object(&self) -> Handle {
        Handle::from_slot(self.slot()).expect("a monitor holds its object")
    }

    pub(super) fn raw<'guard>(&self, guard: &'guard NoCollection) -> ObjectRef<'guard> {
        self.slot().object(guard).expect("a monitor holds its object")
    }

    pub(super) fn slot(&self) -> Slot {
        // SAFETY: the cell holds a reference, which is a root while the monitor is in the table.
        unsafe { Slot::at(self.object.as_ptr() as usize) }
    }

    pub(super) fn owner(&self) -> Owner {
        Owner::decode(self.owner.load(SeqCst))
    }

    /// Whether no thread owns it, or waits for it or in it.
    pub(super) fn is_idle(&self) -> bool {
        let queues = self.queues.lock();
        self.owner() == Owner::Nobody && queues.waiters.is_empty() && queues.blocked.is_empty()
    }

    /// Names the anonymous owner if it is this thread, and says whether the thread is the owner.
    pub(super) fn claim(&self, thread: &Thread) -> bool {
        if self.owner() == Owner::Anonymous
            && let entries @ 1.. = no_collection(|guard| thread.context.locks.remove(self.raw(guard)))
        {
            self.owner.store(thread.as_owner().encode(), SeqCst);
            self.note_taken(thread, entries);
        }
        self.owner() == thread.as_owner()
    }

    fn note_taken(&self, thread: &Thread, entries: usize) {
        self.entries.set(entries);
        thread.monitors_held.update(|held| held.wrapping_add(1));
    }

    /// Says whether it was free.
    fn take(&self, thread: &Thread, entries: usize) -> bool {
        let [nobody, own] = [Owner::Nobody, thread.as_owner()].map(Owner::encode);
        let is_taken =
            self.owner.load(SeqCst) == nobody && self.owner.compare_exchange(nobody, own, SeqCst, SeqCst).is_ok();
        if is_taken {
            self.note_taken(thread, entries);
        }
        is_taken
    }

    pub(super) fn try_enter(&self, thread: &Thread, entries: usize, effort: Effort) -> bool {
        if self.claim(thread) {
            self.entries.update(|before| before + entries);
            return true;
        }
        let take = || self.take(thread, entries);
        match effort {
            Effort::None => false,
            Effort::Once => take(),
            Effort::Spin => take() || self.spin_while_it_pays(take),
        }
    }

    /// Spinning is lost where the owner makes a system call, or has no processor. Now and then it is tried in full again.
    fn spin_while_it_pays(&self, attempt: impl FnMut() -> bool) -> bool {
        let before = self.discouragement.load(Relaxed);
        let has_paid = spin(if fastrand::u8(..) < 8 { ATTEMPTS } else { ATTEMPTS - before }, attempt);
        let after = if has_paid { 0 } else { (before + 1).min(ATTEMPTS / 2 + 1) };
        if after != before {
            self.discouragement.store(after, Relaxed);
        }
        has_paid
    }

    pub(super) fn enter(self: &Arc<Monitor>, thread: &Thread, entries: usize, effort: Effort) {
        if self.try_enter(thread, entries, effort) {
            return;
        }
        *thread.contended.lock() = Some(self.clone());
        thread.blocked.count(|| thread.blocking_as(Status::Blocked, || self.sleep_until_taken(thread, entries)));
        *thread.contended.lock() = None;
    }

    /// A sleeper that has been woken answers for the others, so an owner that comes and goes meanwhile wakes no more.
    fn sleep_until_taken(&self, thread: &Thread, entries: usize) {
        let mut queues = self.queues.lock();
        queues.sleepers += 1;
        loop {
            self.must_wake.store(true, SeqCst);
            if self.take(thread, entries) {
                break;
            }
            self.released.wait(&mut queues);
        }
        queues.sleepers -= 1;
        self.must_wake.store(queues.sleepers > 0 || !queues.blocked.is_empty(), SeqCst);
    }

    /// Enters, or else leaves the carrier if the thread can, to go on with `pending` later.
    pub(super) fn enter_or_unmount(self: &Arc<Monitor>, object: Handle, pending: Pending) -> Result<()> {
        let (entries, interrupted) = match pending {
            Pending::Wait { entries, .. } => (entries, Interrupted::Native),
            _ => (1, Interrupted::MonitorEnter),
        };
        let thread = Thread::current();
        if self.try_enter(thread, entries, Effort::Spin) {
            return Ok(());
        }
        let Some((mounted, frozen)) = freeze_if_virtual(interrupted) else {
            self.enter(thread, entries, Effort::None);
            return Ok(());
        };
        let mut queues = self.queues.lock();
        self.must_wake.store(true, SeqCst);
        if self.take(thread, entries) {
            return Ok(());
        }
        queues.blocked.insert(thread.as_owner(), Global::strong(mounted));
        drop(queues);
        unblocking::set_state(mounted, VirtualState::Blocking);
        Err(frozen.leave(pending, Some(object)))
    }

    /// For a virtual thread that has been resumed, which may have happened before its turn.
    pub(super) fn enter_again(self: &Arc<Monitor>, object: Handle, pending: Pending) -> Result<()> {
        self.queues.lock().blocked.remove(&Thread::current().as_owner());
        self.enter_or_unmount(object, pending)
    }

    /// The thread is the owner, as for all that follows.
    pub(super) fn exit(&self, thread: &Thread) {
        self.entries.update(|entries| entries - 1);
        if self.entries.get() == 0 {
            self.release(thread);
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.entries.get()
    }

    /// Gives it up, however often it was entered.
    pub(super) fn release(&self, thread: &Thread) {
        thread.monitors_held.update(|held| held.wrapping_sub(1));
        self.owner.store(Owner::Nobody.encode(), SeqCst);
        if !self.must_wake.load(SeqCst) {
            return;
        }
        let mut queues = self.queues.lock();
        let next = queues.blocked.pop_front();
        self.must_wake.store(!queues.blocked.is_empty(), SeqCst);
        drop(queues);
        self.released.notify_one();
        if let Some((_, next)) = next {
            unblocking::unblock(next);
        }
    }

    pub(super) fn add_waiter(&self, thread: &Thread, waiter: Waiter) {
        self.may_have_waiters.set(true);
        self.queues.lock().waiters.insert(thread.as_owner(), waiter);
    }

    pub(super) fn may_have_waiters(&self) -> bool {
        self.may_have_waiters.get()
    }

    pub(super) fn notify(&self, count: usize) {
        let Queues { waiters, blocked, .. } = &mut *self.queues.lock();
        for (owner, waiter) in std::iter::from_fn(|| waiters.pop_front()).take(count) {
            match waiter {
                Waiter::Thread(address) => {
                    // SAFETY: a thread can't leave `wait`, let alone end, while the queues are locked.
                    let waiter = unsafe { &*(address as *const Thread) };
                    waiter.set_status(Status::Blocked);
                    waiter.wakeup.set();
                }
                Waiter::Unmounted(unmounted) => {
                    unblocking::notify(unmounted.get().expect("a strong root holds its object"));
                    blocked.insert(owner, unmounted);
                    self.must_wake.store(true, Relaxed);
                }
            }
        }
        self.may_have_waiters.set(!waiters.is_empty());
    }
}

/// For a thread that is in `wait`, and so is not the owner.
impl Monitor {
    pub(super) fn has_notified(&self, thread: &Thread) -> bool {
        !self.queues.lock().waiters.contains_key(&thread.as_owner())
    }

    /// Says whether the thread was notified.
    pub(super) fn end_wait(&self, thread: &Thread) -> bool {
        self.queues.lock().waiters.remove(&thread.as_owner()).is_none()
    }
}

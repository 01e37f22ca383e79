//! Stopping every thread.
//!
//! A thread that is blocked or in native code counts as stopped, and waits on its way back. The
//! thread that asks for a safepoint does the work itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rjvm_heap::ObjectRef;

use super::critical::Exclusion;
use crate::base::vm::vm;
use crate::model::exception::{self, Result};
use crate::model::guard::NoCollection;
use crate::model::handle::Handle;
use crate::model::thread::Thread;

/// Holds the uptime at the end of the last one.
static OPERATION: Mutex<Duration> = Mutex::new(Duration::ZERO);
/// How long all have taken, from the request on.
pub static NANOSECONDS: AtomicU64 = AtomicU64::new(0);
static REQUESTED: AtomicBool = AtomicBool::new(false);
static GATE: Mutex<()> = Mutex::new(());
static RELEASED: Condvar = Condvar::new();
/// The records of ended threads, to which a running thread may still hold a reference.
static ENDED: Mutex<Vec<Arc<Thread>>> = Mutex::new(Vec::new());

/// Proof that all other threads are stopped.
pub struct World {
    pub threads: Vec<Arc<Thread>>,
    /// Whether none of them is in a [critical section](super::critical).
    pub may_move_objects: bool,
}

impl World {
    /// Every object in address order, dead ones included.
    pub fn objects<'guard>(&self, guard: &'guard NoCollection) -> impl Iterator<Item = ObjectRef<'guard>> {
        // SAFETY: the other threads are stopped.
        unsafe { vm().heap.objects(guard) }
    }

    /// The thread that runs a `java.lang.Thread` now.
    pub fn carrier_of(&self, object: Handle) -> Option<&Arc<Thread>> {
        self.threads.iter().find(|thread| thread.mounted().is_some_and(|mounted| mounted.is(object)))
    }
}

impl Thread {
    #[inline]
    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    #[inline]
    pub fn stop_running(&self) {
        self.assert_unguarded();
        self.is_running.store(false, Release);
    }

    #[inline]
    pub fn start_running(&self) {
        if !self.is_running.swap(true, SeqCst) && REQUESTED.load(SeqCst) {
            self.wait_for_release();
        }
    }

    #[cold]
    fn wait_for_release(&self) {
        while REQUESTED.load(SeqCst) {
            self.is_running.store(false, SeqCst);
            RELEASED.wait_while(&mut GATE.lock(), |()| REQUESTED.load(SeqCst));
            self.is_running.store(true, SeqCst);
        }
    }

    /// For the report of a crash, which reads the heap whatever state the thread was in.
    pub fn pretend_to_run(&self) {
        self.is_running.store(true, SeqCst);
    }

    /// Honours what other threads have asked of this one.
    pub fn poll(&self) -> Result<()> {
        self.assert_unguarded();
        self.context.acknowledge_poll();
        self.wait_for_release();
        while self.is_suspended.load(Acquire) {
            blocking(|| self.wakeup.wait(None));
        }
        if self.context.take_fault() {
            throw!("InternalError", "a fault occurred in an unsafe memory access operation");
        }
        let stop = self.asynchronous_exception.lock().take();
        stop.and_then(|exception| exception.get()).map_or(Ok(()), |exception| Err(exception::rethrow(exception)))
    }

    pub fn set_suspended(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Release);
        self.context.request_poll();
        self.wakeup.set();
    }

    pub(super) fn bury(self: Arc<Thread>) {
        ENDED.lock().push(self);
    }
}

/// Runs `block`, which must not touch the heap, without holding up safepoints.
pub fn blocking<T>(block: impl FnOnce() -> T) -> T {
    let thread = Thread::current();
    thread.stop_running();
    let result = block();
    thread.start_running();
    result
}

/// For a thread that is no Java thread: runs `access` while no other can stop the world.
pub fn between_safepoints(access: impl FnOnce()) {
    let _operation = OPERATION.lock();
    access()
}

/// For what takes microseconds, as a rule.
pub(super) fn wait_until(is_done: impl Fn() -> bool) {
    for attempt in (0u32..).take_while(|_| !is_done()) {
        match attempt {
            ..200 => std::hint::spin_loop(),
            200..400 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
    }
}

pub fn stop_the_world<T>(operation: impl FnOnce(&World) -> T) -> T {
    stop_the_world_for("VMOperation", operation)
}

/// For an operation that may collect. `name` is for the log.
pub fn stop_the_world_for<T>(name: &str, operation: impl FnOnce(&World) -> T) -> T {
    let exclusion = (!Thread::current().is_in_critical_section()).then(Exclusion::wait);
    stop(name, exclusion.is_some(), operation)
}

/// For an operation that doesn't collect, and so need not wait for critical sections.
pub fn pause_threads<T>(name: &str, operation: impl FnOnce(&World) -> T) -> T {
    stop(name, false, operation)
}

fn stop<T>(name: &str, may_move_objects: bool, operation: impl FnOnce(&World) -> T) -> T {
    let mut last_ended = blocking(|| OPERATION.lock());
    let asked = vm().uptime();
    REQUESTED.store(true, SeqCst);
    let mut others = Thread::all();
    others.retain(|thread| thread.address() != Thread::current().address());
    others.iter().for_each(|thread| thread.context.request_poll());
    for thread in &others {
        wait_until(|| !thread.is_running.load(SeqCst));
    }
    let reached = vm().uptime();
    ENDED.lock().clear();
    let cleaned = vm().uptime();
    // A thread may have started another meanwhile, which waits before it runs.
    let result = operation(&World { threads: Thread::all(), may_move_objects });
    let gate = GATE.lock();
    REQUESTED.store(false, SeqCst);
    drop(gate);
    RELEASED.notify_all();
    let ended = vm().uptime();
    let since = asked - std::mem::replace(&mut *last_ended, ended);
    let [since, reaching, cleanup, at, total] =
        [since, reached - asked, cleaned - reached, ended - cleaned, ended - asked].map(|time| time.as_nanos());
    NANOSECONDS.fetch_add(total as u64, Relaxed);
    vm().log.info(
        "safepoint",
        format_args!(
            "Safepoint \"{name}\", Time since last: {since} ns, Reaching safepoint: {reaching} ns, \
             Cleanup: {cleanup} ns, At safepoint: {at} ns, Total: {total} ns"
        ),
    );
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::guard::no_collection;

    /// Makes the test's thread a running one, with no VM.
    fn attach() -> &'static Thread {
        let thread = Box::leak(Box::<Thread>::default());
        super::super::CURRENT.set(Some(thread));
        thread.start_running();
        thread
    }

    #[test]
    #[should_panic(expected = "a collection could run")]
    fn no_thread_blocks_under_a_guard() {
        attach();
        no_collection(|_| blocking(|| ()));
    }

    #[test]
    #[should_panic(expected = "a collection could run")]
    fn an_inner_guard_leaves_the_outer_one_standing() {
        let thread = attach();
        no_collection(|_| {
            no_collection(|_| ());
            _ = thread.poll();
        });
    }

    #[test]
    #[should_panic(expected = "a blocked thread touches the heap")]
    fn a_blocked_thread_gets_no_guard() {
        attach();
        blocking(|| no_collection(|_| ()));
    }

    #[test]
    fn a_thread_may_block_once_the_guard_is_gone() {
        attach();
        no_collection(|_| ());
        assert!(!blocking(|| Thread::current().is_running()));
    }
}

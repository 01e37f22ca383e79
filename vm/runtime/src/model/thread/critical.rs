//! JNI's critical sections, in which native code holds the address of an array.
//!
//! A thread in one counts as stopped, so most safepoints don't wait for it. One at which objects may move first keeps
//! new sections out and waits for the open ones, while the other threads run on.
//!
//! JNI forbids allocating in a section, but libraries do, if only to throw. The thread then collects nothing until it leaves.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::{Mutex, MutexGuard};

use super::safepoint::{blocking, wait_until};
use crate::model::thread::Thread;

static THREADS_INSIDE: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// Held while that is so.
static CLOSURE: Mutex<()> = Mutex::new(());

impl Thread {
    pub fn is_in_critical_section(&self) -> bool {
        self.critical_depth.get() > 0
    }

    /// It may wait for a collection.
    pub fn enter_critical(&self) {
        if self.critical_depth.get() == 0 {
            THREADS_INSIDE.fetch_add(1, SeqCst);
            while IS_CLOSED.load(SeqCst) {
                THREADS_INSIDE.fetch_sub(1, SeqCst);
                blocking(|| drop(CLOSURE.lock()));
                THREADS_INSIDE.fetch_add(1, SeqCst);
            }
        }
        self.critical_depth.update(|depth| depth + 1);
    }

    pub fn leave_critical(&self) {
        if self.critical_depth.replace(self.critical_depth.get().saturating_sub(1)) == 1 {
            THREADS_INSIDE.fetch_sub(1, SeqCst);
        }
    }
}

/// While it lasts, no thread is in a critical section.
pub(super) struct Exclusion {
    _closure: MutexGuard<'static, ()>,
}

impl Exclusion {
    /// The calling thread must be in none.
    pub fn wait() -> Exclusion {
        blocking(|| {
            let closure = CLOSURE.lock();
            IS_CLOSED.store(true, SeqCst);
            wait_until(|| THREADS_INSIDE.load(SeqCst) == 0);
            Exclusion { _closure: closure }
        })
    }
}

impl Drop for Exclusion {
    fn drop(&mut self) {
        IS_CLOSED.store(false, SeqCst);
    }
}

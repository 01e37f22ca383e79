//! Stretches of code in which nothing can collect. Only there do raw references exist.

pub use rjvm_heap::NoCollection;

use crate::model::thread::Thread;

/// Runs `work`, which may read raw references under the guard. None of them can outlive the call.
///
/// The thread holds up every safepoint meanwhile. So `work` must not allocate an object, throw, call Java or block.
/// Each of those panics under a guard, whether or not a collection happens to be due.
#[inline(always)]
pub fn no_collection<T>(work: impl FnOnce(&NoCollection) -> T) -> T {
    let thread = Thread::current();
    assert!(thread.is_running(), "a blocked thread touches the heap");
    let was_guarded = thread.is_guarded.replace(true);
    // SAFETY: a collection waits for a running thread to reach a safepoint, which `assert_unguarded` rules out.
    let result = work(unsafe { NoCollection::assumed() });
    thread.is_guarded.set(was_guarded);
    result
}

impl Thread {
    /// Comes first in all that may let a collection run.
    #[inline]
    #[track_caller]
    pub fn assert_unguarded(&self) {
        assert!(!self.is_guarded.get(), "a collection could run while raw references are in use");
    }
}

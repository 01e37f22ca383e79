//! Whether a signal handler is the caller.
//!
//! Handlers call `mmap` because they can't call `malloc`: the thread may have been interrupted inside it. So the hooks
//! must not allocate there. The kernel blocks a signal while its handler runs, and that is the only sign.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// What the process inherited, and its threads inherit in turn.
static USUALLY_BLOCKED: AtomicU64 = AtomicU64::new(0);

fn blocked() -> u64 {
    let mut set = 0u64;
    // SAFETY: with no new set it only writes the current one, which is a word.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0usize, &raw mut set, size_of::<u64>()) };
    set
}

pub fn note_usually_blocked() {
    USUALLY_BLOCKED.store(blocked(), Relaxed);
}

/// It is also true on a thread that has blocked a signal by itself.
pub fn may_be_in_handler() -> bool {
    blocked() & !USUALLY_BLOCKED.load(Relaxed) != 0
}

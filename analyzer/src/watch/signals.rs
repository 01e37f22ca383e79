//! The first Ctrl-C ends a watch early. A second, `kill` or a closed terminal ends the program, but only once the JVM
//! has been left as it was found.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static HAS_SEEN_ENOUGH: AtomicBool = AtomicBool::new(false);
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// Whatever must be cleaned up is made after this, and so dropped before it.
pub struct Watching(());

impl Watching {
    pub fn begin() -> Self {
        IS_WATCHING.store(true, SeqCst);
        Self(())
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        IS_WATCHING.store(false, SeqCst);
        // The thread that took the signal ends the process.
        while has_given_up() {
            std::thread::park();
        }
    }
}

pub fn should_end() -> bool {
    HAS_SEEN_ENOUGH.load(SeqCst) || has_given_up()
}

pub fn has_given_up() -> bool {
    HAS_GIVEN_UP.load(SeqCst)
}

/// Says whether the program goes on after this signal. If not, it returns when the watch has cleaned up.
pub fn survives(signal: i32) -> bool {
    const TO_CLEAN_UP: Duration = Duration::from_secs(10);
    if IS_WATCHING.load(SeqCst) && signal == libc::SIGINT && !HAS_SEEN_ENOUGH.swap(true, SeqCst) {
        return true;
    }
    HAS_GIVEN_UP.store(true, SeqCst);
    let started = Instant::now();
    while IS_WATCHING.load(SeqCst) && started.elapsed() < TO_CLEAN_UP {
        std::thread::sleep(Duration::from_millis(5));
    }
    false
}

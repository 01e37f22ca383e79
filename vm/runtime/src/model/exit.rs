//! Ending the process.

use crate::model::events;
use crate::model::thread::safepoint::pause_threads;

/// Ends it without waiting for any thread.
pub fn halt(status: i32) -> ! {
    events::watcher().exiting();
    pause_threads("Halt", |_| std::process::exit(status))
}

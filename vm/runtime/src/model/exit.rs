//! Ending the process.

use crate::model::events;
use crate::model::thread::safepoint::stop_the_world;

/// Ends it without waiting for any thread.
pub fn halt(status: i32) -> ! {
    events::watcher().exiting();
    stop_the_world(|_| std::process::exit(status))
}

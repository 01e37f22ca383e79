//! Throwing `OutOfMemoryError` with no memory to do it.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::base::stage;
use crate::model::exception::{self, Result, Thrown};
use crate::model::handle::{Global, Handle};
use crate::model::thread::Thread;
use crate::model::thread::safepoint::stop_the_world;
use crate::model::{backtrace, events, known, memory, string};

pub const HEAP_SPACE: &str = "Java heap space";
const SPARE_ERRORS: usize = 4;
const SPARE_FRAMES: usize = 32;

/// Errors with room for a stack trace, each used once.
static SPARES: Mutex<Vec<Global>> = Mutex::new(Vec::new());
/// The error of last resort, which has no trace.
static SHARED: OnceLock<Global> = OnceLock::new();

/// Runs no constructor, so that the error is immutable, as one that is thrown again must be.
fn new_error(message: &str) -> Result<Handle> {
    let error = memory::new_instance(known::OUT_OF_MEMORY_ERROR.get())?;
    error.set(&known::THROWABLE_MESSAGE, string::interned(message)?);
    Ok(error)
}

pub fn prepare() -> Result<()> {
    known::OUT_OF_MEMORY_ERROR.initialized()?;
    let shared = new_error(HEAP_SPACE)?;
    SHARED.get_or_init(|| Global::strong(shared));
    for _ in 0..SPARE_ERRORS {
        let spare = new_error(HEAP_SPACE)?;
        backtrace::reserve(spare, SPARE_FRAMES, SPARE_FRAMES)?;
        SPARES.lock().push(Global::strong(spare));
    }
    Ok(())
}

pub fn heap_exhausted() -> Thrown {
    let Some(shared) = SHARED.get().and_then(Global::get) else { stage::fail("Too small maximum heap") };
    let thread = Thread::current();
    if thread.must_not_collect.replace(true) {
        return exception::rethrow(shared);
    }
    // What failed may have been large, and have left room for an error with a whole trace.
    let fresh = new_error(HEAP_SPACE).and_then(|error| backtrace::fill(error).map(|()| error));
    thread.must_not_collect.set(false);
    let spare = || SPARES.lock().pop()?.get().inspect(|&spare| backtrace::fill_reserved(spare, SPARE_FRAMES));
    exception::rethrow(fresh.ok().or_else(spare).unwrap_or(shared))
}

/// For a limit other than the heap's.
pub fn limit_reached(message: &str) -> Thrown {
    stop_the_world(|world| events::watcher().out_of_memory(world, message));
    exception::raise("OutOfMemoryError", Some(message))
}

//! Throwing `OutOfMemoryError` with no memory to do it, and what the first one sets off.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::dump;
use crate::exception;
use crate::execute::backtrace;
use crate::prelude::*;
use crate::thread::safepoint::{World, stop_the_world};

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
    let Some(shared) = SHARED.get().and_then(Global::get) else { crate::boot::fail("Too small maximum heap") };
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
    stop_the_world(|world| report(world, message));
    exception::raise("OutOfMemoryError", Some(message))
}

/// Acts on the `OnOutOfMemoryError` flags, the first time only.
pub fn report(world: &World, message: &str) {
    static REPORTED: AtomicBool = AtomicBool::new(false);
    if REPORTED.swap(true, Relaxed) {
        return;
    }
    let (flags, mut out) = (&vm().options.flags, std::io::stdout());
    if flags.heap_dump_on_out_of_memory_error.is_on() {
        _ = writeln!(out, "java.lang.OutOfMemoryError: {message}");
        dump::by_flags(world, true);
    }
    let commands = flags.on_out_of_memory_error.text();
    if !commands.is_empty() {
        _ = writeln!(out, "#\n# java.lang.OutOfMemoryError: {message}\n# -XX:OnOutOfMemoryError=\"{commands}\"");
    }
    for command in commands.split(';').map(str::trim).filter(|command| !command.is_empty()) {
        let command = command.replace("%p", &std::process::id().to_string());
        _ = writeln!(out, "#   Executing /bin/sh -c \"{command}\"...");
        if let Err(error) = std::process::Command::new("/bin/sh").args(["-c", &command]).status() {
            _ = writeln!(out, "# The command could not be run: {error}");
        }
    }
    if flags.exit_on_out_of_memory_error.is_on() {
        _ = writeln!(out, "Terminating due to java.lang.OutOfMemoryError: {message}");
        crate::tools::clean_up();
        std::process::exit(3);
    }
}

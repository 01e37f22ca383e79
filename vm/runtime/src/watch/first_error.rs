//! What the first `OutOfMemoryError` sets off: a dump, commands, or the exit.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::dump;
use crate::base::console;
use crate::base::vm::vm;
use crate::model::thread::safepoint::World;

/// Acts on the `OnOutOfMemoryError` flags, the first time only.
pub fn report(world: &World, message: &str) {
    static REPORTED: AtomicBool = AtomicBool::new(false);
    if REPORTED.swap(true, Relaxed) {
        return;
    }
    let (flags, mut out) = (&vm().options.flags, console::output());
    if flags.heap_dump_on_out_of_memory_error.is_on() {
        _ = writeln!(out, "java.lang.OutOfMemoryError: {message}");
        dump::by_flags(world, dump::Occasion::Error);
    }
    let commands = flags.on_out_of_memory_error.text();
    if !commands.is_empty() {
        _ = writeln!(out, "#\n# java.lang.OutOfMemoryError: {message}");
        console::run_commands(flags.on_out_of_memory_error.name, &commands);
    }
    if flags.crash_on_out_of_memory_error.is_on() {
        _ = writeln!(out, "Aborting due to java.lang.OutOfMemoryError: {message}");
        panic!("OutOfMemory encountered: {message}");
    }
    if flags.exit_on_out_of_memory_error.is_on() {
        _ = writeln!(out, "Terminating due to java.lang.OutOfMemoryError: {message}");
        crate::watch::tools::clean_up();
        std::process::exit(3);
    }
}

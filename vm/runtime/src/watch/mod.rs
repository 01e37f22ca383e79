//! What only watches: heap dumps, GC logs, thread dumps, MXBeans and tools. No floor below names any of
//! it. It hears of their [events](crate::model::events), and exports its own `JVM_*` functions.

mod dump;
mod first_error;
pub mod gc_log;
mod growing_sites;
mod legacy_gc_log;
mod management;
pub mod process;
pub mod thread_dump;
mod thread_snapshot;
pub mod tools;

use crate::base::console;
use crate::base::vm::vm;
use crate::model::events::{Recording, Watcher};
use crate::model::thread::safepoint::World;
use gc_log::Recorder;

/// Passes each event on to those whom it concerns.
pub struct Watchers;

impl Watcher for Watchers {
    fn collecting(&self, cause: &'static str) -> Box<dyn Recording> {
        Box::new(Recorder::new(cause))
    }

    fn cycle_started(&self) -> Box<dyn Recording> {
        Box::new(Recorder::for_cycle())
    }

    fn before_full_collection(&self, world: &World) {
        if vm().options.flags.heap_dump_before_full_gc.is_on() {
            dump::by_flags(world, dump::Occasion::Collection);
        }
    }

    fn after_full_collection(&self, world: &World) {
        if vm().options.flags.heap_dump_after_full_gc.is_on() {
            dump::by_flags(world, dump::Occasion::Collection);
        }
    }

    fn out_of_memory(&self, world: &World, message: &str) {
        first_error::report(world, message);
    }

    fn exiting(&self) {
        crate::native::jvmti::agents::stop();
        dump::wait_until_written();
        gc_log::heap_at_exit();
        tools::native_memory::print_at_exit();
        tools::counters::save();
        tools::clean_up();
    }
}

/// Prints and logs what the flags ask to know of a new VM.
pub fn describe_configuration() {
    gc_log::configuration();
    let (flags, mut out) = (&vm().options.flags, console::output());
    if flags.print_command_line_flags.is_on() {
        _ = write!(out, "{}", tools::commands::changed_flags());
    }
    if flags.print_flags_final.is_on() || flags.print_flags_initial.is_on() {
        _ = write!(out, "{}", tools::commands::all_flags());
    }
    if flags.print_flags_initial.is_on() {
        std::process::exit(0);
    }
}

//! The thread that passes signals on to `jdk.internal.misc.Signal`, and answers `SIGQUIT`.

use std::io::{PipeReader, Read};

use crate::base::console;
use crate::base::vm::vm;
use crate::model::exception::{self, Result};
use crate::model::known;
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking};
use crate::watch::tools::{attach, commands};
use crate::watch::{gc_log, thread_dump};

pub fn start(mut pipe: PipeReader) -> Result<()> {
    Thread::start_service("Signal Dispatcher", move || {
        let mut signal = [0];
        while blocking(|| pipe.read_exact(&mut signal)).is_ok() {
            scope(|| dispatch(signal[0].into()));
        }
        Ok(())
    })
}

fn dispatch(signal: i32) {
    if signal != libc::SIGQUIT {
        if known::DISPATCH_SIGNAL.call(args![signal]).is_err() {
            exception::describe();
        }
    } else if !attach::start_if_asked() {
        let flags = &vm().options.flags;
        let (threads, heap) = (thread_dump::all_threads(flags.print_concurrent_locks.is_on()), gc_log::describe_heap());
        let histogram =
            flags.print_class_histogram.is_on().then(|| commands::run_lines("GC.class_histogram", false).ok());
        _ = write!(console::output(), "{threads}{}\n\n{}", heap.join("\n"), histogram.flatten().unwrap_or_default());
    }
}

//! The thread that passes signals on to `jdk.internal.misc.Signal`, and answers `SIGQUIT`.

use std::io::{PipeReader, Read, Write};

use crate::model::exception::{self, Result};
use crate::model::known;
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking};
use crate::watch::tools::attach;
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
        _ = writeln!(std::io::stdout(), "{}{}\n", thread_dump::all_threads(), gc_log::describe_heap().join("\n"));
    }
}

//! The thread that passes signals on to `jdk.internal.misc.Signal`, and answers `SIGQUIT`.

use std::io::{PipeReader, Read, Write};

use crate::model::exception::Result;
use crate::model::handle::Scope;
use crate::model::known;
use crate::model::thread::{Thread, blocking};
use crate::watch::{gc_log, thread_dump};

pub fn start(mut pipe: PipeReader) -> Result<()> {
    Thread::start_service("Signal Dispatcher", move || {
        let mut signal = [0];
        while blocking(|| pipe.read_exact(&mut signal)).is_ok() {
            let _scope = Scope::new();
            if i32::from(signal[0]) == libc::SIGQUIT {
                if !crate::watch::tools::attach::start_if_asked() {
                    _ = writeln!(
                        std::io::stdout(),
                        "{}{}\n",
                        thread_dump::all_threads(),
                        gc_log::describe_heap().join("\n")
                    );
                }
            } else if known::DISPATCH_SIGNAL.call(args![i32::from(signal[0])]).is_err() {
                crate::model::exception::describe();
            }
        }
        Ok(())
    })
}

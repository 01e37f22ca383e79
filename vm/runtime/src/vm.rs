//! The one VM of the process.

use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use rjvm_heap::Heap;
use rjvm_jit::Engine;

use crate::Options;
use crate::jdk::Jdk;
use crate::log::Log;

pub struct Vm {
    pub options: Options,
    pub jdk: Jdk,
    pub heap: Heap,
    pub engine: Engine,
    pub log: Log,
    pub started: Instant,
    pub start_time: SystemTime,
}

static VM: OnceLock<Vm> = OnceLock::new();

#[inline]
pub fn vm() -> &'static Vm {
    try_vm().expect("the VM has been created")
}

#[inline]
pub fn try_vm() -> Option<&'static Vm> {
    VM.get()
}

impl Vm {
    pub fn install(self) {
        assert!(VM.set(self).is_ok(), "a process has one VM");
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Ends the process without waiting for any thread.
    pub fn halt(&self, status: i32) -> ! {
        crate::memory::dump::wait_until_written();
        crate::memory::log::heap_at_exit();
        crate::tools::native_memory::print_at_exit();
        crate::tools::clean_up();
        crate::thread::safepoint::stop_the_world(|_| std::process::exit(status))
    }
}

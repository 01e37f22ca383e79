//! The one VM of the process.

use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use rjvm_heap::Heap;
use rjvm_jit::Engine;

use crate::base::jdk::Jdk;
use crate::base::log::Log;
use crate::base::options::Options;

pub const VM_NAME: &str = "rjava 64-Bit Server VM";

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
}

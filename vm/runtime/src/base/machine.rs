//! What the machine or its container offers.

use std::time::Duration;

pub use rjvm_limits::{available_memory, page_size, physical_memory, private_memory, spare_memory};

use crate::base::vm::vm;

pub fn processors() -> usize {
    processors_under(&vm().options.flags)
}

pub fn processors_under(flags: &crate::base::flags::Flags) -> usize {
    match flags.active_processor_count.get() {
        0 => rjvm_limits::processors(),
        given => given,
    }
}

/// Whether the process may use fewer processors than are online.
pub fn has_processor_limit() -> bool {
    processors() < rjvm_limits::online_processors()
}

pub fn clock(id: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    (unsafe { libc::clock_gettime(id, &mut time) } == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The process's user and system time.
pub fn cpu_times() -> [Duration; 2] {
    // SAFETY: zeros are a valid `rusage`, and it is writable.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|time| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32))
}

/// Since 1970.
pub fn wall_time() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// `System.nanoTime`.
pub fn nano_time() -> i64 {
    clock(libc::CLOCK_MONOTONIC).unwrap_or_default().as_nanos() as i64
}

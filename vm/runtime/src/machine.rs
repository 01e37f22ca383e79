//! What the machine or its container offers.

use std::time::Duration;

use crate::vm::vm;

pub fn processors() -> usize {
    match vm().options.flags.active_processor_count.get() {
        0 => std::thread::available_parallelism().map_or(1, Into::into),
        given => given,
    }
}

pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn physical_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    page_size() * unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize }
}

/// Physical memory, or the limit of the container's control group if that is lower.
pub fn available_memory() -> usize {
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limit = limits.iter().find_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    physical_memory().min(limit.unwrap_or(usize::MAX))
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

/// `System.nanoTime`.
pub fn nano_time() -> i64 {
    clock(libc::CLOCK_MONOTONIC).unwrap_or_default().as_nanos() as i64
}

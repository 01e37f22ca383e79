//! What the machine or its container offers.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use rjvm_limits::{page_size, physical_memory, private_memory, spare_memory};

use crate::base::flags::Flags;
use crate::base::vm::vm;

/// Some libraries ask for the number of processors all the time, and a container's quota may change.
const PROCESSORS_LAST: Duration = Duration::from_millis(20);

pub fn available_memory(flags: &Flags) -> usize {
    if flags.use_container_support.is_on() { rjvm_limits::available_memory() } else { physical_memory() }
}

pub fn processors() -> usize {
    static LAST: Mutex<Option<(Instant, usize)>> = Mutex::new(None);
    let recent = LAST.lock().filter(|(asked, _)| asked.elapsed() < PROCESSORS_LAST);
    recent.map(|(_, count)| count).unwrap_or_else(|| {
        let count = processors_under(&vm().options.flags);
        LAST.lock().insert((Instant::now(), count)).1
    })
}

pub fn processors_under(flags: &Flags) -> usize {
    match flags.active_processor_count.get() {
        0 if flags.use_container_support.is_on() => rjvm_limits::processors(),
        0 => rjvm_limits::allowed_processors().unwrap_or_else(rjvm_limits::online_processors),
        given => given,
    }
}

/// A file's name or a command, with the process id for `%p`.
pub fn with_process_id(pattern: &str) -> String {
    pattern.replace("%p", &std::process::id().to_string())
}

/// Returns the C library's free memory to the system.
pub fn trim_native_heap() {
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

/// Does that for ever, on a thread of its own.
pub fn keep_trimming(interval: Duration) -> std::io::Result<()> {
    let trim = move || {
        loop {
            std::thread::sleep(interval);
            trim_native_heap();
        }
    };
    std::thread::Builder::new().name("trimmer".into()).spawn(trim).map(drop)
}

fn resource_limit(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit
}

/// In bytes, as `ulimit -v` sets it.
pub fn address_space_limit() -> usize {
    resource_limit(libc::RLIMIT_AS).rlim_cur as usize
}

pub fn raise_file_limit() {
    let limit = resource_limit(libc::RLIMIT_NOFILE);
    // SAFETY: the limit is only read.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit }) };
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

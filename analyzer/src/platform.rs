//! The calls to the operating system that the standard library doesn't have.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use memmap2::{MmapMut, MmapRaw};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Equal for all names and descriptors of one file.
pub fn file_id(facts: &Metadata) -> (u64, u64) {
    (facts.dev(), facts.ino())
}

/// Whether `path` still leads to the open `file`.
pub fn is_named(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), path.metadata()), (Ok(open), Ok(named)) if file_id(&open) == file_id(&named))
}

pub fn prefer_huge_pages(_map: &MmapMut) {
    #[cfg(target_os = "linux")]
    let _ = _map.advise(memmap2::Advice::HugePage);
}

/// Maps a file, which may be shorter than the mapping for now.
pub fn map_file(file: &File, length: usize) -> io::Result<MmapRaw> {
    let map = memmap2::MmapOptions::new().len(length).map_raw(file)?;
    // Without this, one access may make megabytes resident.
    let _ = map.advise(memmap2::Advice::Random);
    Ok(map)
}

/// Takes the pages of a mapping out of the resident set. Its file keeps their contents.
///
/// # Safety
/// `start` and `length` must be within a live, shared mapping of a file.
pub unsafe fn evict(start: usize, length: usize) {
    // SAFETY: on a shared file mapping this changes no contents; the next access maps the page again.
    unsafe { libc::madvise(start as *mut _, length, libc::MADV_DONTNEED) };
}

/// The process's memory, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub resident: u64,
    /// The part of `resident` that no file backs.
    pub private: u64,
    /// What `private` would be if all that has been allocated were written to.
    pub promised: u64,
}

/// Reads the process's [`Footprint`] in about a microsecond, and allocates nothing.
pub struct Gauge {
    statm: File,
    page: u64,
}

impl Gauge {
    pub fn open() -> Option<Self> {
        Some(Self { statm: File::open("/proc/self/statm").ok()?, page: rjvm_limits::page_size() as u64 })
    }

    pub fn read(&self) -> Footprint {
        let mut text = [0; 160];
        let length = self.statm.read_at(&mut text, 0).unwrap_or(0);
        let mut words = str::from_utf8(&text[..length]).unwrap_or_default().split(' ');
        let [_size, resident, shared, _code, _libraries, data] =
            std::array::from_fn(|_| words.next().and_then(|pages| pages.parse().ok()).unwrap_or(0) * self.page);
        Footprint { resident, private: resident.saturating_sub(shared), promised: data }
    }
}

/// Asks that this thread, which works in short bursts, get a core as soon as it wakes.
pub fn prefer_prompt_wakeups() {
    // SAFETY: `sched_attr` is plain data, and the calls are given its size.
    #[cfg(target_os = "linux")]
    unsafe {
        let mut wanted: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut wanted, size_of::<libc::sched_attr>(), 0) == 0 {
            wanted.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &wanted, 0);
        }
    }
}

/// The processor time of all threads so far.
pub fn process_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The processor time of this thread so far.
pub fn thread_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The most bytes that have been resident so far.
pub fn peak_resident() -> u64 {
    // SAFETY: `rusage` is plain data, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_maxrss as u64) << if cfg!(target_os = "macos") { 0 } else { 10 }
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs a copy of `work` that is compiled for AVX2 and the bit instructions that came with it, if the processor has them.
/// Only code that is inlined into `work` gains.
#[inline(always)]
pub fn with_newer_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,bmi2,popcnt")]
        fn newer<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has those instructions.
        return unsafe { newer(work) };
    }
    work()
}

/// Has the allocator give back what it holds unused.
pub fn release_free_memory() {
    // SAFETY: it has no preconditions.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether files in `folder` take memory instead of disk.
pub fn is_in_memory(_folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(folder) = File::open(_folder) {
        const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
        // SAFETY: `statfs` is plain data, which the call fills in for an open descriptor.
        unsafe {
            let mut facts: libc::statfs = std::mem::zeroed();
            let known = libc::fstatfs(folder.as_raw_fd(), &mut facts) == 0;
            return known && TMPFS_AND_RAMFS.contains(&(facts.f_type as u32));
        }
    }
    false
}

/// How many files and sockets the process may have open.
pub fn most_descriptors() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur.try_into().unwrap_or(usize::MAX)
}

/// Has `clean_up` run before Ctrl-C, `kill` or a closed terminal ends the process, unless it `survives` the signal.
pub fn before_termination(survives: fn(i32) -> bool, clean_up: fn()) -> io::Result<()> {
    // A signal that `nohup` or the shell has switched off stays off.
    let is_heeded = |&signal: &i32| {
        // SAFETY: `sigaction` is plain data, and with no new action the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction != libc::SIG_IGN
        }
    };
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_heeded))?;
    let wait = move || {
        let Some(signal) = signals.forever().find(|&signal| !survives(signal)) else { return };
        clean_up();
        // A shell stops its script only if the signal itself ends us. It can't end a container's first process.
        if std::process::id() != 1 {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        signal_hook::low_level::exit(128 + signal);
    };
    std::thread::Builder::new().spawn(wait).map(drop)
}

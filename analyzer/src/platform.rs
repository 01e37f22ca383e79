//! Everything that depends on the operating system.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use memmap2::MmapMut;

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// Creates a file that only its owner can read.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

pub fn prefer_huge_pages(_map: &MmapMut) {
    #[cfg(target_os = "linux")]
    let _ = _map.advise(memmap2::Advice::HugePage);
}

/// Without this, one access to a file's mapping may make megabytes resident.
pub fn prefer_small_pages(_map: &MmapMut) {
    #[cfg(unix)]
    let _ = _map.advise(memmap2::Advice::Random);
}

/// Takes the pages of a mapping out of the resident set. Its file keeps their contents.
///
/// # Safety
/// `start` and `length` must be those of a live, shared mapping of a file.
pub unsafe fn evict(_start: usize, _length: usize) {
    // SAFETY: on a shared file mapping this changes no contents; the next access maps the page again.
    #[cfg(unix)]
    unsafe {
        libc::madvise(_start as *mut _, _length, libc::MADV_DONTNEED);
    }
}

/// Returns what reads the resident memory of this process, where the system tells it cheaply.
pub fn resident_bytes() -> Option<impl Fn() -> Option<u64>> {
    let file = File::open("/proc/self/statm").ok()?;
    #[cfg(unix)]
    // SAFETY: it only reads a constant.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    #[cfg(not(unix))]
    let page = 4096;
    Some(move || {
        let mut text = [0; 128];
        let length = read_at(&file, &mut text, 0).ok()?;
        Some(str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse::<u64>().ok()? * page)
    })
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

/// Has the allocator give back what it holds unused.
pub fn release_free_memory() {
    // SAFETY: it has no preconditions.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// What the machine, or the container if it has less, can give to this process.
pub fn free_memory() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
    system.refresh_memory();
    // A container's usage includes its file cache, which gives way, so only its processes count.
    let container = system.cgroup_limits().map_or(u64::MAX, |group| group.total_memory.saturating_sub(group.rss));
    system.available_memory().min(container)
}

/// Whether files in `folder` take memory instead of disk.
pub fn is_in_memory(_folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(folder) = File::open(_folder) {
        const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
        // SAFETY: `statfs` is plain data, which the call fills in for an open descriptor.
        unsafe {
            let mut facts: libc::statfs = std::mem::zeroed();
            let known = libc::fstatfs(std::os::fd::AsRawFd::as_raw_fd(&folder), &mut facts) == 0;
            return known && TMPFS_AND_RAMFS.contains(&(facts.f_type as u32));
        }
    }
    false
}

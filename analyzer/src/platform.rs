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

/// The resident memory of this process, where the system tells it cheaply.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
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

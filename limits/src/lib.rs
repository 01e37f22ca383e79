//! The memory and the processors that a machine, or a container on it, gives to this process.
//!
//! A container's limits are those of Linux's control groups, in either version. A limit on any group above the
//! process's own binds it too, as systemd's slices and Kubernetes' pods have them.

mod groups;
mod others;

use std::path::Path;

use groups::Groups;
pub use others::{memory_limit_of, spare_memory_of};

pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn physical_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    page_size() * unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize }
}

/// Physical memory, or the container's limit if that is lower.
pub fn available_memory() -> usize {
    Groups::own().memory_limit().unwrap_or(usize::MAX).min(physical_memory())
}

/// What the process could still take before the machine or its container runs out.
pub fn spare_memory() -> usize {
    Groups::own().spare_memory().unwrap_or(usize::MAX).min(free_memory())
}

/// The limit of a container that has one, and how much of that is left.
pub fn container_memory() -> Option<(usize, usize)> {
    let groups = Groups::own();
    Some((groups.memory_limit().filter(|&limit| limit < physical_memory())?, groups.spare_memory()?))
}

/// The part of the process that is in memory or swapped, and that no file backs.
pub fn private_memory() -> usize {
    let kib = ["RssAnon:", "VmSwap:"].iter().filter_map(|name| statistic(Path::new("/proc/self/status"), name));
    kib.sum::<usize>() << 10
}

/// The resident part of the process's shared mappings that no disk backs, so that the kernel can't take it back.
pub fn shared_memory() -> usize {
    statistic(Path::new("/proc/self/status"), "RssShmem:").unwrap_or(0) << 10
}

pub fn online_processors() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}

/// The processors that the process may run on, or its container's quota if that is fewer. As HotSpot has it, a part
/// of a processor counts as a whole one. The standard library rounds down.
pub fn processors() -> usize {
    let allowed = allowed_processors().unwrap_or_else(online_processors);
    Groups::own().processor_quota().unwrap_or(usize::MAX).min(allowed)
}

#[cfg(target_os = "linux")]
pub fn allowed_processors() -> Option<usize> {
    // SAFETY: zeros are an empty set, and the call is given its size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let is_known = libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0;
        is_known.then(|| libc::CPU_COUNT(&set) as usize)
    }
}

#[cfg(not(target_os = "linux"))]
pub fn allowed_processors() -> Option<usize> {
    None
}

/// Of the machine.
fn free_memory() -> usize {
    statistic(Path::new("/proc/meminfo"), "MemAvailable:").map_or_else(physical_memory, |kib| kib << 10)
}

/// The number after `name` in one of the kernel's files.
fn statistic(file: &Path, name: &str) -> Option<usize> {
    std::fs::read_to_string(file).ok()?.split_whitespace().skip_while(|&word| word != name).nth(1)?.parse().ok()
}

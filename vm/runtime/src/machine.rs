//! What the machine or its container offers.

use std::path::Path;
use std::time::Duration;

use crate::vm::vm;

pub fn processors() -> usize {
    processors_under(&vm().options.flags)
}

pub fn processors_under(flags: &crate::flags::Flags) -> usize {
    match flags.active_processor_count.get() {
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
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    physical_memory().min(group_limit(Path::new("/sys/fs/cgroup"), &groups).unwrap_or(usize::MAX))
}

/// The lowest limit of the process's memory `groups` and their ancestors. In a container only the
/// upper end of a group's path may exist.
fn group_limit(mount: &Path, groups: &str) -> Option<usize> {
    let places = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", path) => Some(("", path, "memory.max")),
        (controllers, path) => {
            controllers.split(',').any(|name| name == "memory").then_some(("memory", path, "memory.limit_in_bytes"))
        }
    });
    let files = places.flat_map(|(folder, path, file)| {
        Path::new(path.trim_start_matches('/')).ancestors().map(move |group| mount.join(folder).join(group).join(file))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_lowest_limit_of_nested_groups_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "1000\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/job/memory.max", "2000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        let limit = |groups| super::group_limit(mount.path(), groups);
        assert_eq!(limit("0::/pod/app/job\n"), Some(1000));
        assert_eq!(limit("5:cpu:/pod\n4:memory:/docker/1f\n0::/\n"), Some(3000));
        assert_eq!(limit("0::/other\n"), None);
    }
}

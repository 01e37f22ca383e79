//! What the machine or its container offers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::vm::vm;

pub fn processors() -> usize {
    processors_under(&vm().options.flags)
}

pub fn processors_under(flags: &crate::base::flags::Flags) -> usize {
    match flags.active_processor_count.get() {
        0 => std::thread::available_parallelism().map_or(1, Into::into),
        given => given,
    }
}

/// Whether the process may use fewer processors than are online.
pub fn has_processor_limit() -> bool {
    // SAFETY: `sysconf` has no preconditions.
    processors() < unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize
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
    own_groups().iter().map(|group| group.limit).fold(physical_memory(), usize::min)
}

/// What the process could still take before the machine or its container runs out.
pub fn spare_memory() -> usize {
    let machine = statistic(Path::new("/proc/meminfo"), "MemAvailable:").map_or(0, |kib| kib << 10);
    own_groups().iter().map(MemoryGroup::spare).fold(machine, usize::min)
}

/// The part of the process that is in memory or swapped, and that no file backs.
pub fn private_memory() -> usize {
    ["RssAnon:", "VmSwap:"].iter().filter_map(|name| statistic(Path::new("/proc/self/status"), name)).sum::<usize>()
        << 10
}

/// The number after `name` in one of the kernel's files.
fn statistic(file: &Path, name: &str) -> Option<usize> {
    std::fs::read_to_string(file).ok()?.split_whitespace().skip_while(|&word| word != name).nth(1)?.parse().ok()
}

fn number_in(file: &Path) -> Option<usize> {
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The names that a version of control groups has for things.
struct GroupNames {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// In `memory.stat`, the part of the usage that the kernel can take back.
    file_cache: [&'static str; 2],
}

const VERSION_1: GroupNames = GroupNames {
    mount: "memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    file_cache: ["total_active_file", "total_inactive_file"],
};
const VERSION_2: GroupNames = GroupNames {
    mount: "",
    limit: "memory.max",
    usage: "memory.current",
    file_cache: ["active_file", "inactive_file"],
};

/// A control group with a limit on memory.
struct MemoryGroup {
    folder: PathBuf,
    names: &'static GroupNames,
    limit: usize,
}

impl MemoryGroup {
    fn spare(&self) -> usize {
        let cached = self.names.file_cache.iter().filter_map(|name| statistic(&self.folder.join("memory.stat"), name));
        let usage = number_in(&self.folder.join(self.names.usage)).unwrap_or(self.limit);
        self.limit.saturating_sub(usage.saturating_sub(cached.sum()))
    }
}

fn own_groups() -> Vec<MemoryGroup> {
    groups(Path::new("/sys/fs/cgroup"), &std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
}

/// Those of the `listed` groups and their ancestors. In a container only the upper end of a group's
/// path may exist.
fn groups(mount: &Path, listed: &str) -> Vec<MemoryGroup> {
    let places = listed.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", path) => Some((path, &VERSION_2)),
        (controllers, path) => controllers.split(',').any(|name| name == "memory").then_some((path, &VERSION_1)),
    });
    let folders = places.flat_map(|(path, names)| {
        Path::new(path.trim_start_matches('/'))
            .ancestors()
            .map(move |group| (mount.join(names.mount).join(group), names))
    });
    folders
        .filter_map(|(folder, names)| Some(MemoryGroup { limit: number_in(&folder.join(names.limit))?, folder, names }))
        .collect()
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_lowest_limit_of_nested_groups_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "anon 500\nshmem 100\ninactive_file 200\nactive_file 100\n"),
            ("pod/app/job/memory.current", "600\n"),
            ("memory/memory.usage_in_bytes", "2900\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/job/memory.max", "2000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        let limit = |listed| super::groups(mount.path(), listed).iter().map(|group| group.limit).min();
        let spare = |listed| super::groups(mount.path(), listed).iter().map(super::MemoryGroup::spare).min();
        assert_eq!(["0::/pod/app/job\n", "4:memory:/docker/1f\n"].map(spare), [Some(400), Some(150)]);
        assert_eq!(limit("0::/pod/app/job\n"), Some(1000));
        assert_eq!(limit("5:cpu:/pod\n4:memory:/docker/1f\n0::/\n"), Some(3000));
        assert_eq!(limit("0::/other\n"), None);
    }
}

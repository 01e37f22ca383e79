//! The control groups that a process is in.

use std::path::{Path, PathBuf};

use crate::statistic;

#[derive(Clone, Copy)]
enum Version {
    /// Each controller has a tree of its own.
    One,
    Two,
}

pub struct Groups {
    mount: PathBuf,
    /// As `/proc/PID/cgroup` lists them: `number:controllers:path` on each line.
    listed: String,
}

impl Groups {
    pub fn own() -> Self {
        Self::of("self")
    }

    pub fn of(process: impl std::fmt::Display) -> Self {
        let listed = std::fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap_or_default();
        Self { mount: "/sys/fs/cgroup".into(), listed }
    }

    pub fn memory_limit(&self) -> Option<usize> {
        self.lowest("memory", memory_limit)
    }

    pub fn spare_memory(&self) -> Option<usize> {
        self.lowest("memory", |folder, version| {
            let limit = memory_limit(folder, version)?;
            // Cached files and folders count as usage, but the kernel takes them back when memory is short.
            let (usage, file_cache): (_, &[_]) = match version {
                Version::One => ("memory.usage_in_bytes", &["total_active_file", "total_inactive_file"]),
                Version::Two => ("memory.current", &["active_file", "inactive_file", "slab_reclaimable"]),
            };
            let usage = number_in(&folder.join(usage)).unwrap_or(0);
            let cached: usize = file_cache.iter().filter_map(|name| statistic(&folder.join("memory.stat"), name)).sum();
            Some(limit.saturating_sub(usage.saturating_sub(cached)))
        })
    }

    /// In whole processors, rounded up.
    pub fn processor_quota(&self) -> Option<usize> {
        self.lowest("cpu", |folder, version| {
            let (quota, period): (usize, usize) = match version {
                Version::One => {
                    (number_in(&folder.join("cpu.cfs_quota_us"))?, number_in(&folder.join("cpu.cfs_period_us"))?)
                }
                Version::Two => {
                    let text = std::fs::read_to_string(folder.join("cpu.max")).ok()?;
                    let (quota, period) = text.trim().split_once(' ')?;
                    (quota.parse().ok()?, period.parse().ok()?)
                }
            };
            (quota > 0 && period > 0).then(|| quota.div_ceil(period))
        })
    }

    /// The lowest figure that `read` finds in the folders of the process's groups and of all groups above them. In a
    /// container, only the upper end of a group's path may exist.
    fn lowest(&self, controller: &str, read: impl Fn(&Path, Version) -> Option<usize>) -> Option<usize> {
        let mut figures = Vec::new();
        for line in self.listed.lines() {
            let (tree, path, version) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => (self.mount.clone(), path, Version::Two),
                [_, names, path] if names.split(',').any(|name| name == controller) => {
                    (self.mount.join(controller), path, Version::One)
                }
                _ => continue,
            };
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                figures.extend(read(&tree.join(group), version));
            }
        }
        figures.into_iter().min()
    }
}

fn memory_limit(folder: &Path, version: Version) -> Option<usize> {
    number_in(&folder.join(match version {
        Version::One => "memory.limit_in_bytes",
        Version::Two => "memory.max",
    }))
}

/// `max` and `-1`, which mean no limit, are no number.
fn number_in(file: &Path) -> Option<usize> {
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::Groups;

    #[test]
    fn the_lowest_limit_of_nested_groups_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "anon 500\nshmem 100\ninactive_file 200\nactive_file 60\nslab_reclaimable 40\n"),
            ("pod/cpu.max", "150000 100000\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/cpu.max", "max 100000\n"),
            ("pod/app/job/memory.max", "2000\n"),
            ("pod/app/job/memory.current", "600\n"),
            ("pod/app/job/cpu.max", "400000 100000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
            ("memory/memory.usage_in_bytes", "2900\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/small/cpu.cfs_quota_us", "20000\n"),
            ("cpu/small/cpu.cfs_period_us", "100000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let limits = |listed: &str| {
            let groups = Groups { mount: mount.path().into(), listed: listed.into() };
            (groups.memory_limit(), groups.spare_memory(), groups.processor_quota())
        };
        assert_eq!(limits("0::/pod/app/job\n"), (Some(1000), Some(400), Some(2)));
        assert_eq!(limits("5:cpu,cpuacct:/small\n4:memory:/docker/1f\n0::/\n"), (Some(3000), Some(150), Some(1)));
        assert_eq!(limits("5:cpu:/other\n3:cpuset:/small\n0::/other\n"), (None, None, None));
    }
}

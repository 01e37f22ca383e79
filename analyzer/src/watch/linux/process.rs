//! A process as `/proc` shows it. Nothing here is felt by the process, but for [`Process::ask_to_listen`].

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{Gid, Pid, Signal, Uid};

pub struct Process {
    pub pid: u32,
    /// Its pid in its own container.
    pub own_pid: u32,
    pub user: u32,
    group: u32,
    /// `/proc/PID`. It never leads to a later process with the same pid.
    folder: File,
}

/// `/proc/PID/status`.
pub struct Status(String);

impl Status {
    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        line.unwrap_or_default().split_whitespace()
    }

    fn number(&self, key: &str, column: usize) -> Option<u64> {
        self.words(key).nth(column)?.parse().ok()
    }

    /// What no file on a disk backs, in memory or swapped.
    pub fn private_bytes(&self) -> Option<u64> {
        let others: u64 = ["RssShmem", "VmSwap"].iter().filter_map(|key| self.number(key, 0)).sum();
        Some((self.number("RssAnon", 0)? + others) << 10)
    }

    pub fn threads(&self) -> u64 {
        self.number("Threads", 0).unwrap_or(0)
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.words("State").next(), Some("T" | "t"))
    }

    pub fn handles_quit(&self) -> bool {
        let caught = self.words("SigCgt").next().and_then(|mask| u64::from_str_radix(mask, 16).ok());
        caught.is_some_and(|mask| mask & 1 << (libc::SIGQUIT - 1) != 0)
    }
}

/// A path that leads to an open file or folder, for as long as that is open.
pub fn path_of(open: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", open.as_raw_fd()).into()
}

impl Process {
    pub fn open(pid: u32) -> Result<Self> {
        let folder = File::open(format!("/proc/{pid}")).ok().with_context(|| format!("there is no process {pid}"))?;
        let process = Self { pid, own_pid: pid, user: 0, group: 0, folder };
        let Some(status) = process.status() else { bail!("process {pid} has ended, or is the kernel's") };
        let leader = status.number("Tgid", 0).unwrap_or(pid.into());
        ensure!(leader == u64::from(pid), "{pid} is a thread; its process is {leader}");
        let effective =
            |key| status.number(key, 1).map(|id| id as u32).context("/proc doesn't say whose process it is");
        let own_pid = status.words("NSpid").last().and_then(|pid| pid.parse().ok()).unwrap_or(pid);
        Ok(Self { own_pid, user: effective("Uid")?, group: effective("Gid")?, ..process })
    }

    pub fn read(&self, file: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(path_of(&self.folder).join(file))?).into_owned())
    }

    /// None once it has ended.
    pub fn status(&self) -> Option<Status> {
        self.read("status").ok().map(Status).filter(|status| status.private_bytes().is_some())
    }

    /// The kernel keeps 15 characters of a name. Any user may read them.
    pub fn has_thread(&self, name: &str) -> bool {
        self.of_threads("comm").any(|comm| comm.trim_end() == &name[..name.len().min(15)])
    }

    pub fn children(&self) -> Vec<Self> {
        let listed = self.of_threads("children").collect::<String>();
        listed.split_whitespace().filter_map(|pid| Self::open(pid.parse().ok()?).ok()).collect()
    }

    fn of_threads(&self, file: &str) -> impl Iterator<Item = String> {
        let threads = std::fs::read_dir(path_of(&self.folder).join("task")).into_iter().flatten().flatten();
        threads.filter_map(move |thread| std::fs::read_to_string(thread.path().join(file)).ok())
    }

    /// The sum of these fields of `/proc/PID/stat`, by their numbers in proc(5).
    fn seconds_in_stat(&self, fields: &[usize]) -> Option<f64> {
        let stat = self.read("stat").ok()?;
        // The second is the name, which may have spaces in it.
        let from_third: Vec<&str> = stat.rsplit(')').next()?.split_whitespace().collect();
        let ticks: Option<f64> = fields.iter().map(|field| from_third.get(field - 3)?.parse::<f64>().ok()).sum();
        Some(ticks? / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn cpu_s(&self) -> Option<f64> {
        const USER_AND_SYSTEM: [usize; 2] = [14, 15];
        self.seconds_in_stat(&USER_AND_SYSTEM)
    }

    pub fn age_s(&self) -> Option<f64> {
        const START: usize = 22;
        let since_boot: f64 = std::fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Some(since_boot - self.seconds_in_stat(&[START])?)
    }

    pub fn working_folder(&self) -> Option<PathBuf> {
        std::fs::read_link(path_of(&self.folder).join("cwd")).ok()
    }

    /// Opens `path` as the process would find it. No link in a container leads out of that.
    pub fn open_inside(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let root = File::open(path_of(&self.folder).join("root"))?;
        let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let open = || -> io::Result<OwnedFd> {
            match rustix::fs::openat2(&root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT) {
                // Linux before 5.6.
                Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) => {
                    let relative = Path::new(".").join(path.strip_prefix("/").unwrap_or(path));
                    Ok(rustix::fs::openat(&root, relative, flags | OFlags::NOFOLLOW, Mode::empty())?)
                }
                opened => Ok(opened?),
            }
        };
        self.as_its_user(open).map(File::from)
    }

    /// Runs `work` on a thread that has the process's user and group. A JVM in a user namespace accepts no other, and
    /// what it has put in its folders can then lead to nothing that it couldn't reach itself.
    pub fn as_its_user<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
        let (own_user, own_group) = (rustix::process::geteuid(), rustix::process::getegid());
        if !own_user.is_root() || (own_user.as_raw(), own_group.as_raw()) == (self.user, self.group) {
            return work();
        }
        let switched = || {
            set_thread_groups(&[])?;
            set_thread_res_gid(None, Gid::from_raw(self.group), None)?;
            set_thread_res_uid(None, Uid::from_raw(self.user), None)?;
            work()
        };
        std::thread::scope(|scope| {
            scope.spawn(switched).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Sends SIGQUIT, which ends a process that doesn't handle it.
    pub fn ask_to_listen(&self) -> io::Result<()> {
        if !self.status().is_some_and(|status| status.handles_quit()) {
            return Err(io::Error::other("it doesn't handle SIGQUIT"));
        }
        match rustix::process::pidfd_send_signal(&self.folder, Signal::QUIT) {
            // Linux before 5.1.
            Err(rustix::io::Errno::NOSYS) => {
                let pid = Pid::from_raw(self.pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
                Ok(rustix::process::kill_process(pid, Signal::QUIT)?)
            }
            sent => Ok(sent?),
        }
    }
}

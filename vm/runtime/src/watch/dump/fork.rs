//! A copy-on-write snapshot of the process: a forked child, which writes the dump and exits.
//!
//! Each page that the program then writes to costs a second one. So there is a child only where the
//! whole process would fit in memory twice, and it is killed if memory gets short all the same.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::output::RESERVE;
use crate::base::machine;
use crate::base::vm::vm;
use crate::model::exception::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct Child(libc::pid_t);

/// Runs `write` in a child that keeps only `file` open. It may allocate and start threads, as the C
/// library allows, but must take no lock that another thread may be holding now.
pub fn start(file: &File, write: impl FnOnce() -> io::Result<()>) -> Result<Child, String> {
    let (spare, needed) = (machine::spare_memory(), machine::private_memory() + 2 * RESERVE);
    if spare < needed {
        return Err(format!("it may need {}M of memory, and {}M is free", needed >> 20, spare >> 20));
    }
    // SAFETY: the child runs only `write`, and never returns. Signals are for the program, whose handlers
    // must not run there; and a socket that the program closes must not stay open there.
    unsafe {
        let (parent, mut all, mut earlier) = (libc::getpid(), std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut earlier);
        let (child, error) = (libc::fork(), io::Error::last_os_error());
        if child != 0 {
            libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, std::ptr::null_mut());
            return if child > 0 { Ok(Child(child)) } else { Err(format!("fork failed: {error}")) };
        }
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        if libc::getppid() != parent {
            libc::_exit(libc::ESRCH);
        }
        let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        open.into_iter().filter(|&open| open != file.as_raw_fd()).for_each(|open| _ = libc::close(open));
        // If the kernel must kill something, let it be this.
        _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        libc::_exit(write().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0))
    }
}

impl Child {
    /// What `write` returned, or why it didn't.
    pub fn wait(self) -> Result<io::Result<()>, &'static str> {
        let (mut status, mut checked, mut failure) = (0, Instant::now(), "its process was killed");
        loop {
            // SAFETY: the child is this process's, and keeps its id until it has been waited for.
            match unsafe { libc::waitpid(self.0, &mut status, libc::WNOHANG) } {
                0 => {}
                ..0 => return Err("its process was lost"),
                _ => break,
            }
            if checked.elapsed() >= MEMORY_CHECK_INTERVAL {
                checked = Instant::now();
                if machine::spare_memory() < RESERVE {
                    failure = "memory ran short";
                    // SAFETY: as above.
                    unsafe { libc::kill(self.0, libc::SIGKILL) };
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        // Copying on write has split the heap's huge pages.
        _ = std::thread::Builder::new().name("huge pages".into()).spawn(|| vm().heap.rejoin_huge_pages());
        match libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status)).ok_or(failure)? {
            0 => Ok(Ok(())),
            code => Ok(Err(io::Error::from_raw_os_error(code))),
        }
    }
}

//! Commands to a JVM, through the socket that `jcmd` uses.
//!
//! A JVM opens `/tmp/.java_pidPID` when it gets SIGQUIT and finds a trigger file. Each command is one connection: a
//! version, an operation and three arguments, each ending in a NUL. The reply is a status on a line, and then text.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::jvm::Jvm;
use super::process::path_of;
use crate::watch::{Obstacle, signals};

/// For what a JVM does at once, unless a long collection is in the way.
const PROMPTLY: Duration = Duration::from_secs(30);
/// For a walk of the whole heap.
const PATIENTLY: Duration = Duration::from_secs(3600);
/// A JVM that has just been started is ready within this.
const START_UP: Duration = Duration::from_secs(3);
const TO_LISTEN: Duration = Duration::from_secs(10);
/// Once the user has given up, or while the JVM stands still. A command that was sent is carried out whether or not we wait for it.
const IN_A_HURRY: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);
/// A histogram of a million classes is smaller.
const LONGEST_REPLY: usize = 256 << 20;

pub struct Attached<'a> {
    pub jvm: &'a Jvm,
    /// The JVM's `/tmp`.
    tmp: File,
    /// The CPU time that it had used when it last failed to answer.
    silent_at_cpu_s: Cell<Option<f64>>,
}

impl<'a> Attached<'a> {
    pub fn to(jvm: &'a Jvm) -> Result<Self, Obstacle> {
        if let Some(refusal) = jvm.refusal() {
            return Err(refusal);
        }
        let failed = |error: io::Error| Obstacle::AttachFailed(error.to_string());
        let tmp = jvm.process.open_inside(Path::new("/tmp"), OFlags::DIRECTORY).map_err(failed)?;
        let attached = Self { jvm, tmp, silent_at_cpu_s: Cell::new(None) };
        match attached.connect() {
            // A JVM that was killed leaves its socket, and in a container the next one has the same pid.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {}
            connected => return connected.map(|_| attached).map_err(failed),
        }
        // With -Xrs a JVM takes no signals, and listens from its start.
        if !wait_until(START_UP, || jvm.is_ready_for_signal() || attached.connect().is_ok()) {
            return Err(Obstacle::NotReady);
        }
        if attached.connect().is_err() {
            attached.start_listener().map_err(failed)?;
        }
        Ok(attached)
    }

    fn start_listener(&self) -> io::Result<()> {
        let process = &self.jvm.process;
        let trigger = path_of(&self.tmp).join(format!(".attach_pid{}", process.own_pid));
        let is_ours = match process.as_its_user(|| File::create_new(&trigger)) {
            Ok(_) => true,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
            Err(error) => return Err(io::Error::other(format!("its /tmp cannot be written: {error}"))),
        };
        let asked = process.ask_to_listen();
        let listens = asked.is_ok() && wait_until(TO_LISTEN, || self.connect().is_ok() || process.status().is_none());
        if is_ours {
            let _ = process.as_its_user(|| std::fs::remove_file(&trigger));
        }
        asked.and(if listens { Ok(()) } else { Err(io::Error::other("it did not open its socket")) })
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let process = &self.jvm.process;
        let (tmp, name) = (&self.tmp, format!(".java_pid{}", process.own_pid));
        let stream = process.as_its_user(|| {
            // A link in its place would be followed in our file system, and not in the container's.
            let file = rustix::fs::openat(tmp, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
            // Only five connections can wait for a JVM that takes none, and a sixth would block.
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            match rustix::net::connect(&socket, &SocketAddrUnix::new(path_of(&file))?) {
                Err(rustix::io::Errno::AGAIN) => Err(no_answer()),
                connected => Ok(connected.map(|()| UnixStream::from(socket))?),
            }
        })?;
        stream.set_nonblocking(false)?;
        // Containers that share a /tmp may have the same pids.
        if rustix::net::sockopt::socket_peercred(&stream)?.pid.as_raw_nonzero().get() != process.pid as i32 {
            return Err(io::Error::other("another process has its socket"));
        }
        Ok(stream)
    }

    /// A command as `jcmd` takes it.
    pub fn jcmd(&self, line: &str) -> io::Result<String> {
        self.send("jcmd", [line, ""], PROMPTLY)
    }

    /// The value of a numeric flag.
    pub fn flag(&self, name: &str) -> Option<u64> {
        self.send("printflag", [name, ""], PROMPTLY).ok()?.trim().split_once('=')?.1.parse().ok()
    }

    /// Whether it is suspended, or has not run since it failed to answer, as in a paused container.
    pub fn stands_still(&self) -> bool {
        let process = &self.jvm.process;
        process.status().is_some_and(|status| status.is_suspended())
            || self.silent_at_cpu_s.get().is_some_and(|then| process.cpu_s() == Some(then))
    }

    /// A walk of the heap. A JVM that stands still is sent none, which it would start whenever it goes on.
    pub fn walk(&self, operation: &str, arguments: [&str; 2]) -> io::Result<String> {
        self.send("printflag", ["MaxHeapSize", ""], PROMPTLY)?;
        self.send(operation, arguments, PATIENTLY)
    }

    fn send(&self, operation: &str, [first, second]: [&str; 2], patience: Duration) -> io::Result<String> {
        let (mut stream, sent) = (self.connect()?, Instant::now());
        stream.write_all(format!("1\0{operation}\0{first}\0{second}\0\0").as_bytes())?;
        stream.set_read_timeout(Some(POLL))?;
        let (mut reply, mut piece) = (Vec::new(), [0; 1 << 14]);
        let mut last_ran = sent;
        while reply.len() < LONGEST_REPLY {
            match stream.read(&mut piece) {
                Ok(0) => break,
                Ok(count) => reply.extend_from_slice(&piece[..count]),
                Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return Err(error);
                }
                Err(_) => {
                    if !self.stands_still() {
                        last_ran = Instant::now();
                    }
                    if is_overdue(sent, patience) || last_ran.elapsed() > IN_A_HURRY {
                        self.silent_at_cpu_s.set(self.jvm.process.cpu_s());
                        return Err(no_answer());
                    }
                }
            }
        }
        match String::from_utf8_lossy(&reply).split_once('\n') {
            Some(("0", text)) => Ok(text.into()),
            Some((_, text)) => Err(refused(text)),
            None => Err(io::Error::other("the JVM hung up")),
        }
    }
}

fn no_answer() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the JVM did not answer")
}

fn is_overdue(started: Instant, patience: Duration) -> bool {
    started.elapsed() > if signals::has_given_up() { IN_A_HURRY } else { patience }
}

/// An error with the first line of a reply.
pub fn refused(reply: &str) -> io::Error {
    const LONGEST: usize = 200;
    let line = reply
        .lines()
        .find(|line| !line.trim().is_empty() && !line.starts_with("Dumping heap"))
        .unwrap_or("no reason given");
    io::Error::other(line[..line.floor_char_boundary(LONGEST)].trim().trim_end_matches('.'))
}

pub fn wait_until(patience: Duration, is_done: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_done() {
        if is_overdue(started, patience) {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}

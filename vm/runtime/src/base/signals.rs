//! Signals: their handlers, which write to a pipe for a thread to read.

use std::io::PipeReader;
use std::os::fd::IntoRawFd;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::flags::Flags;
use crate::base::vm::vm;

/// By number, from 1.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];
/// What the class library passes, and is told, for a handler written in Java.
const JAVA_HANDLER: usize = 2;

static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward(signal: i32) {
    // SAFETY: `write` is safe in a handler, and `errno` is put back.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(PIPE.load(Relaxed), [signal as u8].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}

extern "C" fn ignore(_: i32) {}

/// Sets a signal's handler, if one is given, and returns the one it had.
pub fn swap_handler(signal: i32, new: Option<(usize, i32)>) -> Option<usize> {
    // SAFETY: zeros are a valid `sigaction`, and callers pass handlers that suit their flags.
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = new.unwrap_or_default();
        (libc::sigaction(signal, new.map_or(std::ptr::null(), |_| &raw const action), &mut old) == 0)
            .then_some(old.sa_sigaction)
    }
}

pub fn find(name: &str) -> Option<i32> {
    NAMES.iter().zip(1..).find(|&(&known, _)| known == name.trim_start_matches("SIG")).map(|(_, number)| number)
}

/// Whether a signal that would end the VM is left as it is: under `-Xrs`, or if it is ignored, as `nohup` does.
fn is_left_alone(signal: i32) -> bool {
    matches!(signal, libc::SIGHUP | libc::SIGINT | libc::SIGTERM)
        && (vm().options.flags.reduce_signal_usage.is_on() || swap_handler(signal, None) == Some(libc::SIG_IGN))
}

/// Returns the old handler, or `None` for a signal that the VM keeps to itself.
pub fn register(signal: i32, handler: usize) -> Option<usize> {
    let [ours] = addresses![forward];
    match signal {
        libc::SIGFPE | libc::SIGILL | libc::SIGSEGV | libc::SIGQUIT => None,
        _ if is_left_alone(signal) => (!vm().options.flags.reduce_signal_usage.is_on()).then_some(libc::SIG_IGN),
        _ => swap_handler(signal, Some((if handler == JAVA_HANDLER { ours } else { handler }, libc::SA_RESTART)))
            .map(|old| if old == ours { JAVA_HANDLER } else { old }),
    }
}

pub fn raise(signal: i32) -> bool {
    // SAFETY: `raise` has no preconditions.
    !is_left_alone(signal) && unsafe { libc::raise(signal) } == 0
}

/// For the calling thread and those that it starts. Build tools start their children with signals blocked.
pub fn unblock(flags: &Flags) {
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
    let requests = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGQUIT];
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in faults.into_iter().chain(requests.into_iter().filter(|_| !flags.reduce_signal_usage.is_on())) {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

/// Opens the pipe from handlers to the dispatcher. Signals wait in it until that starts.
pub fn install() -> std::io::Result<PipeReader> {
    let (reader, writer) = std::io::pipe()?;
    PIPE.store(writer.into_raw_fd(), Relaxed);
    let [forward, ignore] = addresses![forward, ignore];
    // Unlike an ignored signal, a handled one is back to its default in a child process.
    [libc::SIGPIPE, libc::SIGXFSZ]
        .into_iter()
        .for_each(|signal| _ = swap_handler(signal, Some((ignore, libc::SA_RESTART))));
    if !vm().options.flags.reduce_signal_usage.is_on() {
        swap_handler(libc::SIGQUIT, Some((forward, libc::SA_RESTART)));
    }
    Ok(reader)
}

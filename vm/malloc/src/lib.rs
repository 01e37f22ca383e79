//! Samples the memory that any library of the process takes with `malloc` and its kin, or with `mmap`.
//!
//! An executable that links this crate defines those functions, so the dynamic linker binds every library's calls to
//! them, and `dlsym` finds them. Each call goes on to the *next* allocator, which is the C library's or a preloaded one,
//! and blocks get no header. Now and then a block becomes a [`Sample`], with a chance that grows with its size. The
//! samples that have not been freed, each scaled by its chance, estimate all live blocks.
//!
//! | To find | Look in |
//! |---|---|
//! | The exported functions, and Rust's allocator | `x64.rs` and `hooks.rs`; `own.rs` |
//! | The next allocator | `next.rs` |
//! | Which blocks become samples | `pace.rs` |
//! | The live samples, and how `free` knows one | `live.rs` |
//! | Which library called | `libraries.rs` |
//! | Whether a signal handler called | `signals.rs` |
//!
//! The hooks run on any thread, before `main` and after `exit`, and under locks that their callers hold. So they use
//! nothing that needs a constructor or a destructor, and never wait for the dynamic linker while they hold a lock.

mod hooks;
mod libraries;
mod live;
mod next;
mod own;
mod pace;
mod signals;
mod x64;

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub use libraries::{is_code, library_name};
pub use next::{PreloadedAllocator, preloaded_allocator};
pub use own::OwnAllocator;

/// How a block was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// By Rust code, through [`OwnAllocator`].
    Own,
    Malloc,
    AnonymousMapping,
    FileMapping,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub kind: Kind,
    pub address: usize,
    pub size: usize,
    /// That a block like this had of being sampled, and of staying so.
    pub chance: f64,
    pub born: Instant,
    pub label: Label,
}

impl Sample {
    /// What so many of its bytes stand for.
    pub fn scaled(&self, bytes: usize) -> usize {
        (bytes as f64 / self.chance) as usize
    }
}

/// What the [`Observer`] keeps with a sample. Without one, both are 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label {
    pub site: u64,
    pub handle: usize,
}

/// Hears of samples, except those of [`Kind::Own`]. What it allocates is not sampled, and it must free nothing that
/// was allocated elsewhere than in it or under [`untracked`].
pub struct Observer {
    /// Called on the allocating thread, with an address in the calling code. Also returns how many frames it looked
    /// at, so that threads with deep stacks can be sampled less often.
    pub label: fn(&Sample, caller: usize) -> (Label, usize),
    /// A sample, or this part of a mapping, is about to be freed.
    pub freed: fn(&Sample),
}

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static IS_ON: AtomicBool = AtomicBool::new(true);

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Samples are taken from the process's start. From now on they are labelled.
pub fn observe(observer: Observer) {
    _ = OBSERVER.set(observer);
    next::find_statistics();
    signals::note_usually_blocked();
    // SAFETY: `stop` only stores a flag. A forked child may have inherited a lock that nobody will give up.
    unsafe { libc::pthread_atfork(None, None, Some(stop)) };
}

/// For good. A forked child does that by itself.
pub extern "C" fn stop() {
    IS_ON.store(false, Relaxed);
}

pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Runs `work` while the thread's calls go straight to the next allocator. Returns `None`, and does nothing, if
/// sampling is off or the thread is in such work already. `errno` stays as it is.
pub fn untracked<T>(work: impl FnOnce() -> T) -> Option<T> {
    if !is_on() || IS_INSIDE.replace(true) {
        return None;
    }
    // SAFETY: each thread has an `errno`.
    let errno = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    IS_INSIDE.set(false);
    Some(result)
}

/// Those that have not been freed. There are never more than some thousands.
pub fn samples() -> Vec<Sample> {
    if IS_INSIDE.get() { live::all() } else { untracked(live::all).unwrap_or_default() }
}

/// Changes the handle of the live sample at `address`, if there is one.
pub fn set_handle(address: usize, handle: usize) {
    untracked(|| live::set_handle(address, handle));
}

/// A sample of the executable's own has no stack, but slows the pace as a deep one would. Only their sum matters, and the
/// compilers allocate all the time.
const FRAMES_OF_OWN: usize = 100;

/// Takes a new block as a sample if its turn has come. The thread's countdown has just run out.
#[cold]
fn consider(kind: Kind, address: usize, size: usize, caller: usize) {
    if !is_on() {
        return pace::never_again(size);
    }
    untracked(|| {
        let born = Instant::now();
        let chance = pace::draw(size, born).filter(|_| address != 0);
        let mut frames = if kind == Kind::Own { FRAMES_OF_OWN } else { 0 };
        if let Some(chance) = chance {
            let mut sample = Sample { kind, address, size, chance, born, label: Label::default() };
            if let Some(observer) = OBSERVER.get().filter(|_| kind != Kind::Own) {
                (sample.label, frames) = (observer.label)(&sample, libraries::past_wrappers(caller));
            }
            live::add(sample);
        }
        pace::restart(size, born, chance.map(|_| frames));
    });
}

fn report_freed(sample: &Sample) {
    if let Some(observer) = OBSERVER.get().filter(|_| sample.kind != Kind::Own) {
        (observer.freed)(sample);
    }
}

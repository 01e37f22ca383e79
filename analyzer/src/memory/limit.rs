//! The process's limit on memory, and the thread that holds spilled memory to it.

use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use anyhow::Result;

use crate::platform::{self, Gauge};
use crate::temporary::{self, Folders};

/// The least limit that can be kept: the program's code and stacks, and some room to work in.
pub const LEAST_LIMIT: u64 = 48 << 20;
/// The program's code and stacks.
const PROGRAM: u64 = 16 << 20;
/// Each thread has buffers of its own, and brings in spilled pages while the watcher is still evicting others.
const PER_THREAD: u64 = 96 << 20;

pub(super) struct Limit {
    pub bytes: u64,
    pub folders: Folders,
    gauge: Gauge,
    /// The threads' stacks are promised, but are never much used.
    idle_promise: u64,
    watcher: Thread,
}

pub(super) static LIMIT: OnceLock<Limit> = OnceLock::new();

/// The start and length of each mapping that the watcher may evict, besides the allocator's. The oldest is first.
pub(super) static MAPPINGS: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

/// How many builds have all their arrays on disk just now.
pub(super) static SPILLING_BUILDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// This thread is making room, or giving up, so what it allocates for that is not checked.
    pub(super) static IS_EXEMPT: Cell<bool> = const { Cell::new(false) };
}

/// From now on the process stays within `bytes`, which is at least [`LEAST_LIMIT`], and spills the rest to `folders`.
/// It also starts the pool of threads.
pub fn confine(bytes: u64, folders: Folders) -> Result<()> {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    let threads = asked.unwrap_or_else(rjvm_limits::processors).min((bytes / PER_THREAD).max(1) as usize);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    let Some(gauge) = Gauge::open() else { return Ok(()) };
    let watcher = std::thread::Builder::new().spawn(watch)?.thread().clone();
    let now = gauge.read();
    let idle_promise = now.promised.saturating_sub(now.private);
    let _ = LIMIT.set(Limit { bytes, folders, gauge, idle_promise, watcher });
    Ok(())
}

/// How much the process may allocate before it has to spill, if it is confined.
pub fn budget() -> Option<u64> {
    LIMIT.get().map(Limit::budget)
}

impl Limit {
    /// Where the watcher steps in. Each fault also maps the pages around it, so between two looks megabytes may come in.
    fn mark(&self) -> u64 {
        self.bytes - (self.bytes / 4).clamp(16 << 20, 64 << 20)
    }

    /// The most memory that no file backs. The rest is for spilled pages, which would otherwise be evicted
    /// as fast as they are used.
    pub fn budget(&self) -> u64 {
        // Such a build jumps about its arrays, and is several times as fast if the whole of each fits.
        let eighths = if SPILLING_BUILDS.load(Ordering::Relaxed) > 0 { 1 } else { 6 };
        (self.mark() - PROGRAM) / 8 * eighths
    }

    /// Runs `allocate` with what is left of the budget. No other thread is told the same figure.
    pub fn with_room<T>(&self, allocate: impl FnOnce(u64) -> T) -> T {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.gauge.read();
        allocate(self.budget().saturating_sub(now.promised.saturating_sub(self.idle_promise).max(now.private)))
    }

    /// Whether a block of `bytes` may have some of `room`. The last of it is for small blocks, which spill more slowly.
    pub fn admits(&self, bytes: usize, room: u64) -> bool {
        bytes as u64 + self.budget() / 8 <= room
    }

    pub fn start_watching(&self) {
        self.watcher.unpark();
    }

    /// For `bytes` that could not be spilled: returns if the limit itself has room for them, and ends the process if not.
    pub fn do_without_disk(&self, bytes: usize) {
        if self.gauge.read().private + bytes as u64 + PROGRAM <= self.bytes {
            return;
        }
        IS_EXEMPT.set(true);
        let _ = writeln!(
            std::io::stderr(),
            "rjvm-analyze: this needs more than {} MB of memory, and no disk has room for the rest: name a folder with \
             --work-dir, or raise --max-memory",
            self.bytes >> 20
        );
        temporary::remove_partials();
        std::process::exit(2);
    }
}

/// Mapped pages count as resident, so they go back to the file cache whenever the process nears its limit.
fn watch() {
    /// After this many looks with no change, the process is taken to wait for its user.
    const IDLE_LOOKS: u32 = 1000;
    /// One eviction in this many takes everything, or pages that are no longer used could stay for good.
    const WHOLE_EVERY: u32 = 32;
    std::thread::park();
    let limit = LIMIT.wait();
    platform::prefer_prompt_wakeups();
    let pause = Duration::from_micros(if limit.bytes < 512 << 20 { 100 } else { 1000 });
    let (mut before, mut quiet_looks, mut evictions) = (0, 0_u32, 0_u32);
    loop {
        let resident = limit.gauge.read().resident;
        quiet_looks = if resident == before { quiet_looks.saturating_add(1) } else { 0 };
        before = resident;
        if resident > limit.mark() {
            evictions = evictions.wrapping_add(1);
            let is_whole = evictions.is_multiple_of(WHOLE_EVERY);
            evict_down_to(limit, if is_whole { 0 } else { limit.mark() - (limit.mark() - PROGRAM) / 4 });
        }
        std::thread::sleep(if quiet_looks > IDLE_LOOKS { Duration::from_millis(1) } else { pause });
    }
}

/// The oldest arrays go first. A phase reads those and writes the newest, and a page that is read comes back with its
/// neighbours, while one that is written comes back alone and at several times the cost.
fn evict_down_to(limit: &Limit, enough: u64) {
    for &(start, length) in MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        // SAFETY: an array leaves the list, under this lock, before it is unmapped.
        unsafe { platform::evict(start, length) };
        if limit.gauge.read().resident <= enough {
            return;
        }
    }
    super::allocator::evict();
}

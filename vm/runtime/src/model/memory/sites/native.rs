//! Where memory outside the heap is taken. [`rjvm_malloc`] samples the blocks, and this labels each with its *native
//! site*: the library that asked, and the thread's Java stack.
//!
//! It also gives each the pointer by which Java code knows it, its *handle*. A library makes many blocks for one stream
//! or statement, and Java holds only the outermost. But that is what the native method returns, or is given.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use rjvm_classfile::access;
use rjvm_hprof::native::{Call, Taker};
use rjvm_hprof::{Frame, origin};
use rjvm_malloc::{Kind, Label, Observer, Sample};

use super::history::History;
use super::{Names, Place, SharedNames, bounded};
use crate::base::library;
use crate::base::vm::vm;
use crate::model::backtrace::Location;
use crate::model::thread::Thread;

/// Fewer sites are not worth a search for the unused.
const FEW_SITES: usize = 1024;
/// A native method that takes more samples than this runs for long, and its result tells little.
const MOST_NEW_BLOCKS: usize = 1024;
const LOWEST_ADDRESS: u64 = 1 << 44;

#[derive(Clone)]
pub struct NativeSite {
    /// Innermost first, from a made-up place that names the [`Taker`].
    pub stack: Box<[Place]>,
    pub is_direct_buffer: bool,
    /// Its key is made of methods' addresses, which others may have by now.
    has_unloaded_class: bool,
    /// Since the last search for the unused. Its sample may not be listed yet.
    was_used: bool,
}

pub struct NativeSites {
    /// By a hash of the taker and the stack.
    pub all: HashMap<u64, NativeSite>,
    pub history: History,
    in_use: usize,
}

// SAFETY: `keep_names_of_unloaded` replaces each place in a class that has died, before its memory goes.
unsafe impl Send for NativeSites {}

/// The standard library's lock, which allocates nothing and has no state for each thread.
static SITES: LazyLock<Mutex<NativeSites>> =
    LazyLock::new(|| Mutex::new(NativeSites { all: HashMap::default(), history: History::new(), in_use: 0 }));

/// No safepoint may be reached, and no library called, while it is held.
pub fn lock() -> MutexGuard<'static, NativeSites> {
    SITES.lock().expect("a panic ends the process")
}

/// Once the VM has been created.
pub fn start() {
    if vm().options.flags.native_memory_tracking.text() == "off" {
        rjvm_malloc::stop();
    } else {
        LazyLock::force(&SITES);
        rjvm_malloc::observe(Observer { label, freed });
    }
}

pub fn uptime_ms(at: Instant) -> u64 {
    at.saturating_duration_since(vm().started).as_millis() as u64
}

/// A running thread may be anywhere in compiled code, if a library's signal handler interrupts it. But the stack of one that
/// is blocked or in a native call is ready for a collector, and so for this.
fn walkable_thread(caller: usize) -> Option<&'static Thread> {
    Thread::try_current()
        .filter(|thread| !thread.is_running() || thread.is_in_native.load(Relaxed) || library::is_built_in(caller))
}

fn label(sample: &Sample, caller: usize) -> (Label, usize) {
    let thread = walkable_thread(caller);
    let frames = thread.into_iter().flat_map(Thread::frames).map(Location::of);
    let stack: Vec<Location> = bounded(frames.filter(Location::is_shown)).collect();
    let native = stack.first().map(|top| top.method).filter(|method| method.has(access::NATIVE));
    if let Some(mut new_blocks) = native.and(thread).and_then(|thread| thread.new_blocks.try_borrow_mut().ok())
        && new_blocks.len() < MOST_NEW_BLOCKS
    {
        new_blocks.push(sample.address);
    }
    // A native method that ends in `return malloc(..)` jumps there, and leaves no address of its own.
    let library = rjvm_malloc::library_name(caller).or_else(|| rjvm_malloc::library_name(native?.native.load(Relaxed)));
    let call = match sample.kind {
        Kind::Own | Kind::Malloc => Call::Malloc,
        Kind::AnonymousMapping => Call::AnonymousMapping,
        Kind::FileMapping => Call::FileMapping,
    };
    (Label { site: lock().find_or_add(&Taker { call, library }, &stack), handle: 0 }, stack.len())
}

fn freed(sample: &Sample) {
    let NativeSites { all, history, .. } = &mut *lock();
    if let Some(site) = all.get(&sample.label.site) {
        history.add(&site.stack, sample.scaled(sample.size) as u64, uptime_ms(sample.born), super::uptime_ms());
    }
}

impl NativeSites {
    fn find_or_add(&mut self, taker: &Taker, stack: &[Location]) -> u64 {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        taker.hash(&mut hasher);
        stack.iter().for_each(|frame| hasher.write_u64(frame.encode()));
        let mut key = hasher.finish();
        while self.all.get(&key).is_some_and(|site| site.has_unloaded_class) {
            key = key.wrapping_add(1);
        }
        if self.all.len() >= FEW_SITES + self.in_use {
            self.forget_unused();
        }
        self.all.entry(key).or_insert_with(|| NativeSite::new(taker, stack)).was_used = true;
        key
    }

    fn forget_unused(&mut self) {
        let live: HashSet<u64> = rjvm_malloc::samples().iter().map(|sample| sample.label.site).collect();
        self.all.retain(|key, site| std::mem::take(&mut site.was_used) || live.contains(key));
        self.in_use = self.all.len();
    }
}

impl NativeSite {
    fn new(taker: &Taker, stack: &[Location]) -> NativeSite {
        let taker = Names {
            class: origin::CLASS.into(),
            method: taker.to_string().into(),
            descriptor: "()V".into(),
            file: None,
            line: Frame::UNKNOWN_LINE,
            is_platform: true,
        };
        let first_caller = stack.iter().map(|frame| frame.method.class().name).find(|name| !name.ends_with("/Unsafe"));
        NativeSite {
            stack: [Place::Named(Arc::new(taker))]
                .into_iter()
                .chain(stack.iter().copied().map(Place::Loaded))
                .collect(),
            is_direct_buffer: first_caller == Some("java/nio/DirectByteBuffer"),
            has_unloaded_class: false,
            was_used: true,
        }
    }
}

/// Whether a `long` may be the address of a block. Linux places those high, and counts and times are lower.
fn is_pointer(bits: u64) -> bool {
    (LOWEST_ADDRESS..1 << 47).contains(&bits) && bits.is_multiple_of(8)
}

/// Of a call with these words: the pointer that it returned, or else the first that it was given.
///
/// One that is given a function is a bridge to C, as JNA's and JNR's native methods are. What comes before the function
/// describes the call, unless the function comes last.
pub fn handle_of(returned: Option<u64>, given: impl Iterator<Item = u64>) -> Option<u64> {
    if let Some(pointer) = returned.filter(|&word| is_pointer(word)) {
        return Some(pointer);
    }
    let given: Vec<u64> = given.collect();
    let mut runs = given.rsplit(|&word| word >= LOWEST_ADDRESS && rjvm_malloc::is_code(word as usize));
    runs.find(|run| !run.is_empty())?.iter().copied().find(|&word| is_pointer(word))
}

/// Gives a handle, if there is one, to the thread's new blocks from the `first` on.
#[cold]
pub fn settle_new_blocks(thread: &Thread, first: usize, handle: Option<u64>) {
    let mut new_blocks = thread.new_blocks.borrow_mut();
    for address in new_blocks.drain(first..) {
        if let Some(handle) = handle {
            rjvm_malloc::set_handle(address, handle as usize);
        }
    }
}

pub(super) fn keep_names_of_unloaded() {
    rjvm_malloc::untracked(|| {
        let mut shared = SharedNames::default();
        for site in lock().all.values_mut() {
            for place in &mut site.stack {
                site.has_unloaded_class |= place.keep_names_if_unloaded(&mut shared);
            }
        }
    });
}

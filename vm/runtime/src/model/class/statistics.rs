//! Counts of the classes that were defined from class files, for MXBeans and tools.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::vm::vm;
use crate::model::class::Class;

#[derive(Default)]
pub struct Tally {
    pub classes: AtomicU64,
    pub bytes: AtomicU64,
}

impl Tally {
    const fn new() -> Tally {
        Tally { classes: AtomicU64::new(0), bytes: AtomicU64::new(0) }
    }

    fn add(&self, bytes: usize) {
        self.classes.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }
}

/// Unloaded ones too.
pub static LOADED: Tally = Tally::new();
pub static UNLOADED: Tally = Tally::new();
/// Spent in parsing class files and deriving classes from them.
pub static NANOSECONDS: AtomicU64 = AtomicU64::new(0);

/// Dropped with a class's metadata.
struct Epitaph {
    name: String,
    bytes: usize,
}

impl Drop for Epitaph {
    fn drop(&mut self) {
        UNLOADED.add(self.bytes);
        vm().log.info("class,unload", format_args!("unloading class {}", self.name));
    }
}

/// `source` is where its bytes came from.
pub(super) fn note_loaded(class: &Class, source: &str) {
    let bytes = class.footprint();
    LOADED.add(bytes);
    if !class.is_permanent() {
        class.metadata().keep(Epitaph { name: class.to_string(), bytes });
    }
    vm().log.info("class,load", format_args!("{class} source: {source}"));
}

pub(super) fn timed<T>(work: impl FnOnce() -> T) -> T {
    let started = std::time::Instant::now();
    let result = work();
    NANOSECONDS.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
    result
}

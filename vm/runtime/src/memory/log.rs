//! The `gc` lines of the log, worded as HotSpot's Serial collector words them, and the totals that
//! the management interface reports.

use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rjvm_heap::memory::{CLASS_SPACE, METASPACE};
use rjvm_heap::{Collection, Observer, SpaceUsage, Usage};

use crate::machine;
use crate::prelude::*;

/// One kind of collection so far.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: u64,
    pub time: Duration,
    /// Of the last one: the uptimes at its start and end, and the heap at both.
    pub last: [(Duration, Usage); 2],
}

/// By [`Collection`].
pub static TOTALS: Mutex<[Option<Totals>; 2]> = Mutex::new([None; 2]);

pub struct Recorder {
    cause: &'static str,
    pub ran_full: bool,
    id: usize,
    before: Usage,
    started: Instant,
    phase_started: Instant,
    cpu_before: [Duration; 2],
}

impl Recorder {
    pub fn new(cause: &'static str) -> Recorder {
        let now = Instant::now();
        Recorder {
            cause,
            ran_full: false,
            id: 0,
            before: Usage::default(),
            started: now,
            phase_started: now,
            cpu_before: Default::default(),
        }
    }

    fn line(&self, tags: &'static str, text: std::fmt::Arguments) {
        vm().log.info(tags, format_args!("GC({}) {text}", self.id));
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn change(name: &str, before: SpaceUsage, after: SpaceUsage) -> String {
    format!(
        "{name}: {}K({}K)->{}K({}K)",
        before.used >> 10,
        before.capacity >> 10,
        after.used >> 10,
        after.capacity >> 10
    )
}

/// All class metadata, and the class space's part of it.
pub fn metaspace() -> [SpaceUsage; 2] {
    let [other, class] = [&METASPACE, &CLASS_SPACE].map(|arena| arena.usage()).map(|usage| SpaceUsage {
        used: usage.used,
        capacity: usage.committed,
        max: usage.reserved,
        start: usage.start,
    });
    [other.plus(class), class]
}

impl Observer for Recorder {
    fn started(&mut self, collection: Collection, usage: &Usage) {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        (self.id, self.before) = (NEXT_ID.fetch_add(1, Relaxed), *usage);
        (self.started, self.cpu_before) = (Instant::now(), machine::cpu_times());
        crate::management::note_peaks(usage);
        self.ran_full |= collection == Collection::Full;
        self.line("gc,start", format_args!("Pause {collection:?} ({})", self.cause));
    }

    fn phase_started(&mut self, name: &'static str) {
        self.phase_started = Instant::now();
        self.line("gc,phases,start", format_args!("{name}"));
    }

    fn phase_ended(&mut self, name: &'static str) {
        self.line("gc,phases", format_args!("{name} {:.3}ms", milliseconds(self.phase_started.elapsed())));
    }

    fn promotion_failed(&mut self) {
        self.line("gc,promotion", format_args!("Promotion failed"));
    }

    fn ended(&mut self, collection: Collection, after: &Usage) {
        let (before, elapsed, now) = (self.before, self.started.elapsed(), vm().uptime());
        let mut totals = TOTALS.lock();
        let totals = totals[collection as usize].get_or_insert_default();
        *totals = Totals {
            count: totals.count + 1,
            time: totals.time + elapsed,
            last: [(now - elapsed, before), (now, *after)],
        };
        if !vm().log.has_outputs() {
            return;
        }
        let young = [
            ("DefNew", before.young(), after.young()),
            ("Eden", before.eden, after.eden),
            ("From", before.from, after.from),
        ];
        self.line(
            "gc,heap",
            format_args!("{}", young.map(|(name, before, after)| change(name, before, after)).join(" ")),
        );
        self.line("gc,heap", format_args!("{}", change("Tenured", before.old, after.old)));
        let [all, class] = metaspace();
        let other = SpaceUsage { used: all.used - class.used, capacity: all.capacity - class.capacity, ..all };
        let parts = [("Metaspace", all), ("NonClass", other), ("Class", class)];
        self.line("gc,metaspace", format_args!("{}", parts.map(|(name, usage)| change(name, usage, usage)).join(" ")));
        let (from, to, capacity) = (before.total().used >> 20, after.total().used >> 20, after.total().capacity >> 20);
        self.line(
            "gc",
            format_args!(
                "Pause {collection:?} ({}) {from}M->{to}M({capacity}M) {:.3}ms",
                self.cause,
                milliseconds(elapsed)
            ),
        );
        let [user, system] = [0, 1].map(|index| (machine::cpu_times()[index] - self.cpu_before[index]).as_secs_f64());
        self.line("gc,cpu", format_args!("User={user:.2}s Sys={system:.2}s Real={:.2}s", elapsed.as_secs_f64()));
    }
}

/// In the largest unit that is exact.
fn exact_size(bytes: usize) -> String {
    let unit = (bytes.trailing_zeros() as usize / 10).min(3);
    format!("{}{}", bytes >> (10 * unit), ["B", "K", "M", "G"][unit])
}

pub fn configuration() {
    let (log, config) = (&vm().log, vm().heap.config());
    if !log.has_outputs() {
        return;
    }
    log.info("gc", format_args!("Using Serial"));
    let init = |text: std::fmt::Arguments| log.info("gc,init", text);
    init(format_args!("Version: {} (rjava {})", vm().jdk.version, env!("CARGO_PKG_VERSION")));
    init(format_args!("CPUs: {0} total, {0} available", machine::processors()));
    init(format_args!("Memory: {}M", machine::available_memory() >> 20));
    init(format_args!("Compressed Oops: Enabled (Zero based)"));
    init(format_args!("Heap Min Capacity: {}", exact_size(config.initial_size)));
    init(format_args!("Heap Initial Capacity: {}", exact_size(config.initial_size)));
    init(format_args!("Heap Max Capacity: {}", exact_size(config.max_size)));
}

pub fn describe_heap() -> Vec<String> {
    let usage = vm().heap.usage();
    let bounds = |space: SpaceUsage, middle: usize, end: usize| {
        format!("[{:#018x}, {:#018x}, {:#018x})", space.start, space.start + middle, space.start + end)
    };
    let generation = |name: &str, space: SpaceUsage| {
        format!(
            " {name:<20} total {}K, used {}K {}",
            space.capacity >> 10,
            space.used >> 10,
            bounds(space, space.capacity, space.max)
        )
    };
    let space = |name: &str, space: SpaceUsage| {
        let share = 100 * space.used / space.capacity;
        format!(
            "  {name} space {}K, {share:3}% used {}",
            space.capacity >> 10,
            bounds(space, space.used, space.capacity)
        )
    };
    let metadata = |name: &str, space: SpaceUsage| {
        format!(
            " {name:<15} used {}K, committed {}K, reserved {}K",
            space.used >> 10,
            space.capacity >> 10,
            space.max >> 10
        )
    };
    let [all, class] = metaspace();
    vec![
        "Heap".into(),
        generation("def new generation", usage.young()),
        space("eden", usage.eden),
        space("from", usage.from),
        space("to  ", usage.to),
        generation("tenured generation", usage.old),
        space(" the", usage.old),
        metadata("Metaspace", all),
        metadata(" class space", class),
    ]
}

pub fn heap_at_exit() {
    if vm().log.has_outputs() {
        describe_heap().iter().for_each(|line| vm().log.info("gc,heap,exit", format_args!("{line}")));
    }
}

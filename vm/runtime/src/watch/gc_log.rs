//! The `gc` lines of the log, worded as HotSpot's collectors word them, and the totals that
//! the management interface reports.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rjvm_heap::memory::{CLASS_SPACE, METASPACE};
use rjvm_heap::{AgeTable, Collection, Observer, Phase, Processed, SpaceUsage, Usage};

use super::{growing_sites, legacy_gc_log};
use crate::base::log::Level;
use crate::base::machine;
use crate::base::vm::vm;
use crate::model::events::{CyclePause, Recording};
use crate::model::memory::collector::{Collector, Family};
use crate::model::thread::safepoint::World;

/// One kind of collection so far.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: u64,
    pub time: Duration,
    /// Of the last one: the uptimes at its start and end, and the heap at both.
    pub last: [(Duration, Usage); 2],
    pub cause: &'static str,
}

/// By [`Collection`].
pub static TOTALS: Mutex<[Option<Totals>; 2]> = Mutex::new([None; 2]);

/// As of the last young collection: the tenuring threshold, and the desired size of the survivors.
pub static TENURING: Mutex<Option<[usize; 2]>> = Mutex::new(None);

pub(super) struct Stopwatch {
    started: Instant,
    /// As of the start.
    cpu_times: [Duration; 2],
    divisible_time: Duration,
}

impl Stopwatch {
    fn start() -> Stopwatch {
        Stopwatch {
            started: Instant::now(),
            cpu_times: machine::cpu_times(),
            divisible_time: vm().heap.divisible_time(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// User, system and real time.
    pub fn seconds(&self) -> [f64; 3] {
        let [user, system] = machine::cpu_times();
        [user.saturating_sub(self.cpu_times[0]), system.saturating_sub(self.cpu_times[1]), self.elapsed()]
            .map(|time| time.as_secs_f64())
    }
}

/// How much of some work's time more workers could have shared.
pub(super) struct Shares {
    pub whole: Duration,
    pub divisible: Duration,
}

impl std::fmt::Display for Shares {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [serial, divisible] = [self.whole.saturating_sub(self.divisible), self.divisible].map(milliseconds);
        write!(out, "Serial={serial:.3}ms Divisible={divisible:.3}ms")
    }
}

pub(super) struct Tenuring {
    desired_bytes: usize,
    threshold: usize,
    survivors: AgeTable,
}

impl Tenuring {
    pub fn summary(&self, max_label: &str) -> String {
        let (desired, threshold, max) = (self.desired_bytes, self.threshold, vm().heap.config().max_tenuring_threshold);
        format!("Desired survivor size {desired} bytes, new threshold {threshold} ({max_label} {max})")
    }

    pub fn table(&self) -> impl Iterator<Item = String> {
        self.survivors.iter().enumerate().filter(|(_, bytes)| **bytes > 0).scan(0, |total, (age, bytes)| {
            *total += bytes;
            Some(format!("- age {age:3}: {bytes:10} bytes, {total:10} total"))
        })
    }
}

/// What is known of a collection or a cycle that is under way.
pub(super) struct Event {
    pub before: Usage,
    pub metaspace: [SpaceUsage; 2],
    pub watch: Stopwatch,
    pub tenuring: Option<Tenuring>,
    /// A promotion has failed, or a concurrent cycle has.
    pub has_failed: bool,
}

pub(super) struct Recorder {
    cause: &'static str,

    id: usize,
    event: Event,
    phase_started: Instant,
    /// The pauses of a concurrent cycle so far.
    paused: Duration,
}

impl Event {
    fn new(before: Usage) -> Event {
        Event { before, metaspace: metaspace(), watch: Stopwatch::start(), tenuring: None, has_failed: false }
    }
}

impl Recorder {
    pub fn new(cause: &'static str) -> Recorder {
        let event = Event::new(Usage::default());
        Recorder { cause, id: 0, event, phase_started: Instant::now(), paused: Duration::ZERO }
    }

    fn begin(&mut self, usage: &Usage) {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        (self.id, self.event) = (NEXT_ID.fetch_add(1, Relaxed), Event::new(*usage));
        crate::watch::management::note_peaks(usage);
    }

    fn line(&self, tags: &'static str, text: std::fmt::Arguments) {
        self.detail(Level::Info, tags, text);
    }

    fn detail(&self, level: Level, tags: &'static str, text: std::fmt::Arguments) {
        vm().log.write(level, tags, format_args!("GC({}) {text}", self.id));
    }

    fn whole_heap(&self, when: &str) {
        if vm().log.wants(Level::Debug, "gc,heap") {
            let [young, full] = TOTALS.lock().map(|totals| totals.unwrap_or_default().count);
            let heading = format!("Heap {when} GC invocations={} (full {full}):", young + full);
            for line in [heading].iter().chain(&describe_heap()[1..]) {
                self.detail(Level::Debug, "gc,heap", format_args!("{line}"));
            }
        }
    }

    fn pause_summary(&self, name: std::fmt::Arguments, [before, after]: [&Usage; 2], watch: &Stopwatch) {
        let divisible = vm().heap.divisible_time() - watch.divisible_time;
        let shares = Shares { whole: watch.elapsed(), divisible };
        self.detail(Level::Debug, "gc,task,time", format_args!("{shares}"));
        let (from, to, capacity) = (before.total().used >> 20, after.total().used >> 20, after.total().capacity >> 20);
        self.line(
            "gc",
            format_args!("Pause {name} {from}M->{to}M({capacity}M) {:.3}ms", milliseconds(watch.elapsed())),
        );
        self.cpu_times(watch);
    }

    fn cpu_times(&self, watch: &Stopwatch) {
        let [user, system, real] = watch.seconds();
        self.line("gc,cpu", format_args!("User={user:.2}s Sys={system:.2}s Real={real:.2}s"));
    }

    fn count(&self, collection: Collection, paused: Duration, after: &Usage) {
        let (now, mut totals) = (vm().uptime(), TOTALS.lock());
        let totals = totals[collection as usize].get_or_insert_default();
        let last = [(now.saturating_sub(self.event.watch.elapsed()), self.event.before), (now, *after)];
        *totals = Totals { count: totals.count + 1, time: totals.time + paused, last, cause: self.cause };
        crate::watch::management::collection_ended(collection, self.cause, *totals);
    }

    pub fn for_cycle() -> Recorder {
        let mut recorder = Recorder::new("No GC");
        recorder.begin(&vm().heap.usage());
        recorder
    }
}

impl Recording for Recorder {
    fn pause(&mut self, pause: CyclePause, work: &mut dyn FnMut(&mut dyn Recording)) {
        let (name, watch) = (["Initial Mark", "Remark"][pause as usize], Stopwatch::start());
        self.line("gc,start", format_args!("Pause {name}"));
        work(self);
        self.paused += watch.elapsed();
        let usage = vm().heap.usage();
        self.pause_summary(format_args!("{name}"), [&usage; 2], &watch);
        legacy_gc_log::pause(pause, &watch, &usage);
    }

    fn concurrently(&self, name: &str, work: &dyn Fn()) {
        let watch = Stopwatch::start();
        self.line("gc", format_args!("Concurrent {name}"));
        legacy_gc_log::concurrent_phase(name, None);
        work();
        self.line("gc", format_args!("Concurrent {name} {:.3}ms", milliseconds(watch.elapsed())));
        self.cpu_times(&watch);
        legacy_gc_log::concurrent_phase(name, Some(&watch));
    }

    fn walks_old_generation(&self) -> bool {
        growing_sites::are_logged()
    }

    fn old_generation_collected(&self, world: &World, is_full: bool) {
        if growing_sites::are_logged() {
            growing_sites::log(world, self.id, is_full);
        }
    }

    fn cycle_ended(&self) {
        // The sweep leaves nothing to reset, but readers of logs take this phase for the end.
        self.concurrently("Reset", &|| ());
        let (before, after) = (self.event.before.old.used >> 10, vm().heap.usage());
        self.line("gc,heap", format_args!("Old: {before}K->{}K({}K)", after.old.used >> 10, after.old.capacity >> 10));
        self.count(Collection::Full, self.paused, &after);
    }
}

/// Why a full collection with this cause has cut a concurrent cycle short.
pub(super) fn abandonment(cause: &str) -> &'static str {
    match cause {
        "Allocation Failure" | "CMS Final Remark" => "concurrent mode failure",
        _ => "concurrent mode interrupted",
    }
}

/// `None` for a phase that the collector doesn't show.
fn phase_name(phase: Phase) -> Option<&'static str> {
    const PARALLEL: &[&str] = &["Marking Phase", "Summary Phase", "Adjust Roots", "Compaction Phase", "Post Compact"];
    const SERIAL: &[&str] = &[
        "Phase 1: Mark live objects",
        "Phase 2: Compute new object addresses",
        "Phase 3: Adjust pointers",
        "Phase 4: Move objects",
    ];
    let Collector { family, old, .. } = Collector::current();
    if family == Family::Parallel && old.is_parallel { PARALLEL } else { SERIAL }.get(phase as usize).copied()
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
        self.begin(usage);

        self.whole_heap("before");
        self.line("gc,start", format_args!("Pause {collection:?} ({})", self.cause));
    }

    fn phase_started(&mut self, phase: Phase) {
        self.phase_started = Instant::now();
        if let Some(name) = phase_name(phase) {
            self.line("gc,phases,start", format_args!("{name}"));
        }
    }

    fn phase_ended(&mut self, phase: Phase) {
        if let Some(name) = phase_name(phase) {
            self.line("gc,phases", format_args!("{name} {:.3}ms", milliseconds(self.phase_started.elapsed())));
        }
    }

    fn references_processed(&mut self, processed: &Processed) {
        let [soft, weak, r#final, phantom] = processed.discovered;
        let counts = format_args!("Ref Counts: Soft: {soft} Weak: {weak} Final: {} Phantom: {phantom}", r#final);
        self.detail(Level::Debug, "gc,ref", counts);
        for (_, phase) in [soft, soft + weak + r#final, r#final, phantom].iter().zip(1..).filter(|phase| *phase.0 == 0)
        {
            self.detail(
                Level::Debug,
                "gc,ref",
                format_args!("Skipped phase {phase} of Reference Processing: no references"),
            );
        }
        let line = |text: std::fmt::Arguments| self.detail(Level::Debug, "gc,phases,ref", text);
        line(format_args!("Reference Processing: {:.1}ms", milliseconds(processed.time)));
        for (index, strength) in ["Soft", "Weak", "Final", "Phantom"].iter().enumerate() {
            line(format_args!("  {strength}Reference:"));
            line(format_args!("    Discovered: {}", processed.discovered[index]));
            // HotSpot 17 means by this: cleared from the list, because the referent is alive.
            line(format_args!("    Cleared: {}", processed.dropped[index]));
        }
    }

    fn aged(&mut self, desired_bytes: usize, threshold: usize, survivors: &AgeTable) {
        *TENURING.lock() = Some([threshold, desired_bytes]);
        let tenuring = Tenuring { desired_bytes, threshold, survivors: *survivors };
        if vm().log.wants(Level::Debug, "gc,age") {
            self.detail(Level::Debug, "gc,age", format_args!("{}", tenuring.summary("max threshold")));
            let max = vm().heap.config().max_tenuring_threshold;
            let heading = format!("Age table with threshold {threshold} (max threshold {max})");
            for line in [heading].into_iter().chain(tenuring.table()) {
                self.detail(Level::Trace, "gc,age", format_args!("{line}"));
            }
        }
        self.event.tenuring = Some(tenuring);
    }

    fn promotion_failed(&mut self) {
        self.event.has_failed = true;
        self.line("gc,promotion", format_args!("Promotion failed"));
    }

    fn cycle_abandoned(&mut self) {
        self.event.has_failed = true;
        self.detail(Level::Debug, "gc", format_args!("C{}", &abandonment(self.cause)[1..]));
    }

    fn ended(&mut self, collection: Collection, after: &Usage) {
        self.count(collection, self.event.watch.elapsed(), after);
        if !vm().log.has_outputs() {
            return;
        }
        let (before, collector) = (&self.event.before, Collector::current());
        let changes = |parts: &[(&str, SpaceUsage, SpaceUsage)]| {
            Vec::from_iter(parts.iter().map(|&(name, before, after)| change(name, before, after))).join(" ")
        };
        let young = [
            (collector.young.name, before.young(), after.young()),
            ("Eden", before.eden, after.eden),
            ("From", before.from, after.from),
        ];
        self.line("gc,heap", format_args!("{}", changes(&young)));
        self.line("gc,heap", format_args!("{}", change(collector.old.name, before.old, after.old)));
        let [was, is] = [self.event.metaspace, metaspace()].map(|[all, class]| {
            let (used, capacity) = (all.used.saturating_sub(class.used), all.capacity.saturating_sub(class.capacity));
            [all, SpaceUsage { used, capacity, ..all }, class]
        });
        let parts = [("Metaspace", was[0], is[0]), ("NonClass", was[1], is[1]), ("Class", was[2], is[2])];
        self.line("gc,metaspace", format_args!("{}", changes(&parts)));
        self.pause_summary(format_args!("{collection:?} ({})", self.cause), [before, after], &self.event.watch);
        legacy_gc_log::collection(&self.event, collection, self.cause, after);
        self.whole_heap("after");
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
    log.info("gc", format_args!("Using {}", Collector::current().name()));
    legacy_gc_log::header();
    let init = |text: std::fmt::Arguments| log.info("gc,init", text);
    init(format_args!("Version: {} (rjava {})", vm().jdk.version, env!("CARGO_PKG_VERSION")));
    init(format_args!("CPUs: {0} total, {0} available", machine::processors()));
    init(format_args!("Memory: {}M", machine::available_memory(&vm().options.flags) >> 20));
    init(format_args!("Compressed Oops: Enabled ({})", crate::base::properties::reference_mode()));
    init(format_args!("Heap Min Capacity: {}", exact_size(config.initial_size)));
    init(format_args!("Heap Initial Capacity: {}", exact_size(config.initial_size)));
    init(format_args!("Heap Max Capacity: {}", exact_size(config.max_size)));
    if !vm().options.flags.use_serial_gc.is_on() {
        init(format_args!("Parallel Workers: {}", config.young_workers.max(config.full_workers)));
    }
}

pub fn describe_heap() -> Vec<String> {
    let (usage, collector) = (vm().heap.usage(), Collector::current());
    let (width, old_space) = if collector.family == Family::Parallel { (15, "object") } else { (20, " the") };
    let bounds = |space: SpaceUsage, middle: usize, end: usize| {
        format!("[{:#018x}, {:#018x}, {:#018x})", space.start, space.start + middle, space.start + end)
    };
    let generation = |name: &str, space: SpaceUsage| {
        format!(
            " {name:<width$} total {}K, used {}K {}",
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
        generation(collector.young.title, usage.young()),
        space("eden", usage.eden),
        space("from", usage.from),
        space("to  ", usage.to),
        generation(collector.old.title, usage.old),
        space(old_space, usage.old),
        metadata("Metaspace", all),
        metadata(" class space", class),
    ]
}

pub fn heap_at_exit() {
    if vm().log.has_outputs() {
        describe_heap().iter().for_each(|line| vm().log.info("gc,heap,exit", format_args!("{line}")));
    }
    if vm().options.flags.print_gc_details.is_on() {
        vm().log.legacy(format_args!("{}", describe_heap().join("\n")));
    }
}

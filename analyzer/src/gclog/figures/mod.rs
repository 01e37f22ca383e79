//! Everything that is counted for one JVM run as its events stream by.

mod ending;
mod failures;
mod floor;
mod pauses;
mod thinned;

use super::Options;
use super::event::{Collector, Date, Event, Kind, Signs, Stamp, Trouble};
use super::report::{GrowingSite, MaxHeapSource, RunReport, Sample, Unread};
use super::verdict::{self, Observations};
use crate::evidence::{MemoryKind, Source};
use ending::Ending;
use failures::Failures;
pub use floor::Floor;
use floor::Floors;
use pauses::Pauses;
pub use thinned::{Merge, Thinned};

/// What is known of a run apart from its events.
#[derive(Default)]
pub struct Jvm {
    pub number: usize,
    pub files: Vec<String>,
    pub container: Option<String>,
    /// When uptime was 0, or the first record's date where the log has no uptime.
    pub origin_date: Option<Date>,
    dates_only: bool,
    pub seen_from_start: bool,
    pub signs: Signs,
    pub max_heap: Option<u64>,
    pub max_metaspace: Option<u64>,
    pub out_of_memory_errors: u64,
    /// The memory of the first.
    pub out_of_memory: Option<MemoryKind>,
    pub exited: bool,
    /// `--until` left out the end.
    pub cut_short: bool,
    pub unread: Unread,
    pub growing_sites: Vec<GrowingSite>,
}

impl Jvm {
    pub fn new(number: usize, file: String, first: &Stamp) -> Jvm {
        let origin_date = first.date.map(|date| Date { epoch: date.epoch - first.uptime.unwrap_or(0.0), ..date });
        Jvm { number, files: vec![file], origin_date, dates_only: first.uptime.is_none(), ..Jvm::default() }
    }

    pub fn uptime(&self, stamp: &Stamp) -> Option<f64> {
        let by_date = || Some(((stamp.date?.epoch - self.origin_date?.epoch) * 1e3).round() / 1e3);
        if self.dates_only { by_date().or(stamp.uptime) } else { stamp.uptime.or_else(by_date) }
    }
}

/// How hard the collector works, over one stretch of a run.
#[derive(Clone, Copy, Default)]
pub struct Strain {
    pub allocated: f64,
    pub collections: u64,
    /// Those that the collector tries to avoid: unrequested full ones, failures and stalls.
    pub emergencies: u64,
    pub freed: f64,
}

impl Merge for Strain {
    fn merge(&mut self, later: &Self) {
        self.allocated = later.allocated;
        self.collections += later.collections;
        self.emergencies += later.emergencies;
        self.freed += later.freed;
    }
}

impl Merge for Sample {
    fn merge(&mut self, later: &Self) {
        let lower = |a: Option<u64>, b: Option<u64>| a.zip(b).map(|(a, b)| a.min(b)).or(a).or(b);
        self.heap_before_bytes = self.heap_before_bytes.max(later.heap_before_bytes);
        self.heap_after_bytes = self.heap_after_bytes.min(later.heap_after_bytes);
        self.heap_capacity_bytes = self.heap_capacity_bytes.max(later.heap_capacity_bytes);
        self.young_before_bytes = self.young_before_bytes.max(later.young_before_bytes);
        self.young_after_bytes = lower(self.young_after_bytes, later.young_after_bytes);
        self.old_after_bytes = lower(self.old_after_bytes, later.old_after_bytes);
        self.old_capacity_bytes = self.old_capacity_bytes.max(later.old_capacity_bytes);
        self.metaspace_bytes = later.metaspace_bytes.or(self.metaspace_bytes);
        self.max_pause_s = self.max_pause_s.max(later.max_pause_s);
    }
}

#[derive(Default)]
pub struct Figures {
    events: u64,
    /// The start of the first event and the end of the last.
    span: Option<(f64, f64)>,
    pauses: Pauses,
    failures: Failures,
    floors: Floors,
    ending: Ending,
    series: Thinned<Sample, 512>,
    strain: Thinned<Strain, 256>,
    /// The longest pause since the last sample.
    longest_pause: f64,
    largest_capacity: u64,
    /// The id and the heap after the last event that had sizes.
    previous: Option<(Option<u32>, u64)>,
    /// What the heap held at the first event, which was allocated before `span`.
    allocated_before: u64,
    allocated: f64,
    /// Like `allocated`, but it advances also where a concurrent collector hides how much was allocated.
    work: f64,
    promoted: Option<f64>,
}

impl Figures {
    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn add(&mut self, event: &Event, uptime: Option<f64>) {
        self.events += 1;
        let span =
            uptime.map(|at| if event.stamped_at_end { (at - event.seconds, at) } else { (at, at + event.seconds) });
        if let Some((start, end)) = span {
            self.span = Some((self.span.map_or(start.max(0.0), |(first, _)| first), end));
        }
        if event.kind.is_pause() {
            self.pauses.add(event);
            self.longest_pause = self.longest_pause.max(event.seconds);
        }
        let grown = event.old.filter(|_| event.kind == Kind::Young).map(|old| old.after.saturating_sub(old.before));
        let promoted = event.promoted.or(grown);
        if let Some(bytes) = promoted {
            *self.promoted.get_or_insert(0.0) += bytes as f64;
        }
        self.failures.add(event, span, promoted);
        self.count_allocation(event);
        self.floors.add(event, uptime, self.work);

        let emergency = event.trouble != Trouble::empty()
            || matches!(event.kind, Kind::Stall | Kind::Degenerated)
            || (event.kind == Kind::Full && !event.is_requested() && !event.cause.starts_with("Metadata"));
        self.ending.add(event, span, emergency);
        let freed = event.heap.map_or(0, |heap| heap.before.saturating_sub(heap.after)) as f64;
        if emergency || (freed > 0.0 && event.kind != Kind::Remark) {
            let collections = u64::from(event.kind != Kind::Stall);
            self.strain
                .push(self.work, Strain { allocated: self.work, collections, emergencies: emergency.into(), freed });
        }
        let Some(heap) = event.heap else { return };
        self.largest_capacity = self.largest_capacity.max(heap.capacity).max(heap.before);
        let sample = Sample {
            uptime_s: uptime,
            heap_before_bytes: heap.before,
            heap_after_bytes: heap.after,
            heap_capacity_bytes: (heap.capacity > 0).then_some(heap.capacity),
            young_before_bytes: event.young.map(|young| young.before),
            young_after_bytes: event.young.map(|young| young.after),
            old_after_bytes: event.old.map(|old| old.after),
            old_capacity_bytes: event.old.map(|old| old.capacity).filter(|&bytes| bytes > 0),
            allocated_bytes: self.allocated,
            promoted_bytes: self.promoted,
            metaspace_bytes: event.metaspace.map(|metaspace| metaspace.after),
            max_pause_s: std::mem::take(&mut self.longest_pause),
        };
        self.series.push(self.span.map_or(self.work, |(_, end)| end), sample);
    }

    fn count_allocation(&mut self, event: &Event) {
        let Some(heap) = event.heap else { return };
        let Some((last_id, last_after)) = self.previous else {
            (self.allocated_before, self.work) = (heap.before, heap.before as f64);
            self.previous = Some((event.id, heap.after));
            return;
        };
        let concurrent = !event.kind.is_pause();
        // The minor cycles that ran inside this major one have counted its time already.
        if concurrent && event.id < last_id {
            return;
        }
        let meanwhile =
            event.allocated_meanwhile.unwrap_or(if concurrent { heap.after.saturating_sub(heap.before) } else { 0 });
        let bytes = heap.before.saturating_sub(last_after) + meanwhile;
        self.allocated += bytes as f64;
        self.work +=
            if concurrent && event.allocated_meanwhile.is_none() { bytes.max(heap.before / 50) } else { bytes } as f64;
        self.previous = Some((event.id, heap.after));
    }

    pub fn report(&mut self, jvm: &Jvm, options: &Options) -> RunReport {
        self.floors.finish();
        let whole_start = jvm.seen_from_start && options.since.is_none();
        let span = self.span.map(|(first, last)| (if whole_start { 0.0 } else { first }, last));
        let elapsed = span.map(|(first, last)| last - first).filter(|&seconds| seconds > 0.0);
        let allocated = self.allocated + if whole_start { self.allocated_before as f64 } else { 0.0 };
        let max_heap = (options.max_heap.map(|bytes| (bytes, MaxHeapSource::Option)))
            .or(jvm.max_heap.map(|bytes| (bytes, MaxHeapSource::Log)))
            .or(Some((self.largest_capacity, MaxHeapSource::LargestCapacity)))
            .filter(|&(bytes, _)| bytes > 0);
        let out_of_memory_errors = if jvm.cut_short { 0 } else { jvm.out_of_memory_errors };
        let out_of_memory = jvm.out_of_memory.filter(|_| !jvm.cut_short);
        let out_of_memory = out_of_memory.or(self.ending.has_exhausted_metaspace().then_some(MemoryKind::Metaspace));
        let thrashing = self.ending.thrashing();
        let collector = jvm.signs.collector();
        let judgement = verdict::judge(&Observations {
            heap: &self.floors.heap,
            early: self.floors.early_points(),
            ceiling: &self.floors.ceiling,
            metaspace: &self.floors.metaspace,
            strain: self.strain.iter().copied().collect(),
            allocated: self.work,
            end_s: span.map(|(_, last)| last),
            collector,
            max_heap,
            max_metaspace: self.ending.full_metaspace().or(jvm.max_metaspace),
            out_of_memory: out_of_memory == Some(MemoryKind::Heap),
            out_of_metaspace: out_of_memory == Some(MemoryKind::Metaspace),
            thrashing,
            collections_for_classes: self.ending.for_classes,
        });
        let highest_live = judgement.heap.floor.iter().map(|point| point.live_bytes).max();
        let promoted_died =
            self.promoted.zip(highest_live).is_some_and(|(promoted, live)| promoted > 2.0 * live as f64);
        let pause_groups = self.pauses.summaries();
        let all = pause_groups[0].clone();
        // Without `gc*`, ZGC logs no pauses.
        let stopped_s = all.total_s + self.ending.stalled_s;
        let is_told = stopped_s > 0.0 || collector != Some(Collector::Zgc);
        RunReport {
            run: jvm.number,
            files: jvm.files.clone(),
            container: jvm.container.clone(),
            source: Source::Log,
            collector,
            started: jvm.origin_date.and_then(Date::iso),
            from_s: span.map(|(first, _)| first),
            to_s: span.map(|(_, last)| last),
            exited: jvm.exited,
            cut_short: jvm.cut_short,
            growing_sites: jvm.growing_sites.clone(),
            verdict: judgement.verdict,
            memory: judgement.memory,
            out_of_memory,
            thrashing: thrashing.map(|(_, share)| share),
            thrashing_since_s: thrashing.map(|(began_s, _)| began_s),
            max_metaspace_bytes: jvm.max_metaspace,
            dumps: self.ending.dumps.clone(),
            max_heap_bytes: max_heap.map(|(bytes, _)| bytes),
            max_heap_source: max_heap.map(|(_, source)| source),
            suggested_max_heap_bytes: judgement.suggested_max_heap,
            old_gen: judgement.heap,
            metaspace: judgement.metaspace,
            pauses: all.count,
            full_gcs: pause_groups.iter().find(|group| group.kind == Kind::Full.name()).map_or(0, |group| group.count),
            total_pause_s: all.total_s,
            max_pause_s: all.max_s,
            throughput: elapsed.filter(|_| is_told).map(|seconds| (1.0 - stopped_s / seconds).max(0.0)),
            allocation_bytes_per_s: elapsed.filter(|_| allocated > 0.0).map(|seconds| allocated / seconds),
            promotion_bytes_per_s: self.promoted.zip(elapsed).map(|(bytes, seconds)| bytes / seconds),
            pause_groups,
            failures: self.failures.report(out_of_memory_errors, promoted_died),
            unread: jvm.unread.clone(),
            series: self.series.iter().copied().collect(),
        }
    }
}

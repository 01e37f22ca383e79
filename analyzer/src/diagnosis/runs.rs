//! Which run of the GC logs is evidence, and what it says. A log that doesn't fit the dump decides nothing.

use std::cmp::Ordering;

use serde::Serialize;

use crate::analysis::overview::Overview;
use crate::evidence::{Change, Growth, MemoryKind, Pressure, Source, Usage};
use crate::gclog::{Basis, FloorPoint, MaxHeapSource, RunReport, Trend, Verdict};
use crate::graph::model::Reachability;
use crate::observation::Observation;

/// How far the clocks of a dump and of its log may differ.
const SLACK_S: f64 = 5.0;
/// A log rounds to megabytes, and a dump's sizes are worked out from the JVM's likely layout.
const SLACK_BYTES: f64 = (2 << 20) as f64;
/// Growth is gradual if the program allocated this many times as much meanwhile.
const GRADUAL: f64 = 5.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MatchedBy {
    Time,
    /// The log has no dates, so the run is the one that held most nearly as much as the dump.
    Size,
}

/// The run that a dump was taken in.
#[derive(Clone, Copy)]
pub struct Match {
    /// Among the runs.
    pub index: usize,
    pub by: MatchedBy,
    /// At the dump, where that is known.
    pub uptime_s: Option<f64>,
}

/// The worse run is the lesser: a leak before a heap that is too small, and of leaks the one with the least time left.
pub fn by_urgency(a: &RunReport, b: &RunReport) -> Ordering {
    let urgency = |run: &RunReport| {
        let trend = run.deciding_trend();
        let time_left = trend.exhaustion_s.map_or(f64::INFINITY, |[soonest, _]| soonest);
        let pace = trend.growth_bytes_per_s.filter(|_| run.verdict == Verdict::Leak).unwrap_or(0.0);
        (run.verdict != Verdict::Leak, run.out_of_memory.is_none(), run.verdict as u8, time_left, -pace)
    };
    urgency(a).partial_cmp(&urgency(b)).unwrap_or(Ordering::Equal)
}

/// Of logs with no dump. Only a run of the observed JVM counts.
pub fn worst(runs: &[RunReport], observations: &[Observation]) -> Option<usize> {
    let is_observed = |&at: &usize| observations.iter().all(|seen| seen.jvm.difference(&runs[at].jvm()).is_none());
    (0..runs.len()).rev().filter(is_observed).min_by(|&a, &b| by_urgency(&runs[a], &runs[b]))
}

fn epoch_seconds(date: Option<&String>) -> Option<f64> {
    Some(date?.parse::<jiff::Timestamp>().ok()?.as_millisecond() as f64 / 1e3)
}

/// A dump beside one run.
struct Pair<'a> {
    dump: &'a Overview,
    run: &'a RunReport,
    /// What a collection would have left of the dump.
    live: f64,
    /// The run's uptime at the dump's date.
    by_date: Option<f64>,
}

pub fn matching(dump: &Overview, runs: &[RunReport]) -> Option<Match> {
    let reachable = dump.reachability.iter().filter(|(level, _)| **level != Reachability::Unreachable);
    let live = reachable.map(|(_, amount)| amount.bytes).sum::<u64>() as f64;
    let pairs = runs.iter().enumerate().rev().map(|(index, run)| {
        let by_date = epoch_seconds(dump.time.as_ref()).zip(epoch_seconds(run.started.as_ref()));
        (index, Pair { dump, run, live, by_date: by_date.map(|(dumped, started)| dumped - started) })
    });
    let fitting = pairs.filter(|(_, pair)| pair.times_fit() && pair.heaps_fit() && pair.live_data_fits());
    let (index, pair) = fitting.min_by_key(|(_, pair)| pair.misfit())?;
    let by = if pair.by_date.is_some() { MatchedBy::Time } else { MatchedBy::Size };
    Some(Match { index, by, uptime_s: pair.uptime().or_else(|| pair.own_collection()?.uptime_s) })
}

impl Pair<'_> {
    fn uptime(&self) -> Option<f64> {
        self.by_date.or(self.dump.uptime_s)
    }

    /// How long before the dump the log ends.
    fn gap(&self) -> f64 {
        self.uptime().zip(self.run.to_s).map_or(0.0, |(uptime, end)| (uptime - end).max(0.0))
    }

    fn times_fit(&self) -> bool {
        // A log with no uptimes starts at its first record, and wall clocks drift.
        let started_alike = self
            .by_date
            .zip(self.dump.uptime_s)
            .is_none_or(|(logged, dumped)| logged - dumped < SLACK_S + dumped / 1000.0);
        let had_ended = self.run.exited && !self.run.cut_short && self.gap() > 60.0;
        started_alike && !had_ended && self.by_date.is_none_or(|uptime| uptime > 0.0)
    }

    fn heaps_fit(&self) -> bool {
        let stated = self.run.max_heap_bytes.filter(|_| self.run.max_heap_source == Some(MaxHeapSource::Log));
        let Some(logged) = stated.map(|bytes| bytes as f64) else { return true };
        // A program is told its heap without one survivor space.
        let is_same = |&dumped: &u64| (0.6..1.1).contains(&(dumped as f64 / logged));
        self.live <= 1.1 * logged + SLACK_BYTES && self.dump.max_heap_bytes.as_ref().is_none_or(is_same)
    }

    /// A heap in regions may be up to half empty around large arrays.
    fn could_be(&self, logged: u64) -> bool {
        (self.live / 1.3 - SLACK_BYTES..2.2 * self.live + 2.0 * SLACK_BYTES).contains(&(logged as f64))
    }

    /// The collection that came with a dump of this size.
    fn own_collection(&self) -> Option<&FloorPoint> {
        let is_then = |point: &FloorPoint| {
            self.uptime().zip(point.uptime_s).is_none_or(|(dumped, at)| (dumped - at).abs() < SLACK_S)
        };
        let distance = |point: &&FloorPoint| (point.live_bytes as f64 - self.live).abs() as u64;
        let fitting = self.run.dumps.iter().filter(|point| is_then(point) && self.could_be(point.live_bytes));
        fitting.min_by_key(distance).filter(|_| self.dump.out_of_memory.is_none())
    }

    fn live_data_fits(&self) -> bool {
        let run = self.run;
        let estimates = || run.old_gen.floor.iter().map(|point| point.live_bytes);
        let is_covered = run.to_s.is_none() || self.uptime().is_none() || self.gap() < SLACK_S;
        if self.own_collection().is_some() || !is_covered || run.cut_short || run.series.is_empty() {
            return true;
        }
        if let Some(error) = &self.dump.out_of_memory {
            // A JVM collects all that it can before it gives up.
            let tried = error.memory == MemoryKind::Threads || run.full_gcs > 0 || !run.failures.is_empty();
            let afters = run.series.iter().map(|sample| sample.heap_after_bytes);
            return tried && estimates().chain(afters).any(|held| self.could_be(held));
        }
        // The dump came between two collections, so it may have all that was allocated since the first.
        let is_before = |time: Option<f64>| self.uptime().is_none_or(|dumped| time <= Some(dumped));
        let at = run.series.partition_point(|sample| is_before(sample.uptime_s)).saturating_sub(1);
        let near = &run.series[at..run.series.len().min(at + 2)];
        let most = near.iter().map(|sample| sample.heap_before_bytes).max().unwrap_or(0) as f64;
        let exact = run.old_gen.floor.iter().rfind(|point| point.exact && is_before(point.uptime_s));
        let least = exact.filter(|_| self.by_date.is_none()).map_or(0.0, |point| point.live_bytes as f64);
        self.live <= 1.3 * most + SLACK_BYTES && least <= 2.2 * self.live + 2.0 * SLACK_BYTES
    }

    /// Of JVMs that ran side by side, only their sizes may tell which it was.
    fn misfit(&self) -> impl Ord + use<> {
        let start = self.by_date.zip(self.dump.uptime_s).map_or(0.0, |(logged, dumped)| (logged - dumped).abs());
        let is_before = |time: Option<f64>| self.uptime().is_none() || time <= self.uptime();
        let last =
            self.run.series.iter().rfind(|sample| is_before(sample.uptime_s)).map(|sample| sample.heap_after_bytes);
        let held = self.own_collection().map(|point| point.live_bytes).or(last).unwrap_or(0) as f64;
        let size = 16.0 * (held - self.live).abs() / self.live.max(1.0);
        (self.by_date.is_none(), (start * 2.0) as u64, (self.gap() / SLACK_S) as u64, size as u64)
    }
}

/// What a run says of each memory, as things stood at `uptime_s` or else at its end. `has_failed` says that the dump
/// was taken at an error.
pub fn usage(run: &RunReport, uptime_s: Option<f64>, has_failed: bool) -> Vec<Usage> {
    let is_at_end = has_failed || uptime_s.zip(run.to_s).is_none_or(|(dumped, end)| dumped >= end - 0.01 * end);
    let stated = run.out_of_memory.filter(|_| is_at_end);
    // A log that ends long before the dump doesn't say that things stayed as they were.
    let span = run.from_s.zip(run.to_s).zip(uptime_s);
    let is_stale = span.is_some_and(|((from, to), dumped)| dumped - to > (to - from).max(SLACK_S));
    let area = |memory, trend: &Trend, limit_bytes| {
        let is_full = trend.basis == Basis::RanOut || trend.basis == Basis::Collapse;
        let pressure = match trend.verdict {
            _ if stated == Some(memory) => Some(Pressure::Exhausted),
            Verdict::HeapTooSmall if !is_full => Some(Pressure::Crowded),
            _ if is_full && is_at_end && stated.is_none() => Some(Pressure::Exhausted),
            _ => None,
        };
        let change = match trend.verdict {
            Verdict::Leak => Some(Change::Grew(growth(trend, uptime_s))),
            Verdict::Steady | Verdict::HeapTooSmall if !is_stale && trend.basis != Basis::Collapse => {
                Some(Change::Level)
            }
            _ => None,
        };
        let bytes = trend.steady_bytes.or(trend.floor.last().map(|point| point.live_bytes));
        let settled_bytes = change.and_then(Change::growth).and_then(|growth| {
            let third = trend.growth_began_s? + growth.seconds? / 3.0;
            trend.floor.iter().find(|point| point.uptime_s >= Some(third)).map(|point| point.live_bytes)
        });
        Usage { source: Source::Log, memory, bytes, is_estimate: false, limit_bytes, change, settled_bytes, pressure }
    };
    let limit = run.max_heap_bytes.filter(|_| run.max_heap_source != Some(MaxHeapSource::LargestCapacity));
    let mut all = vec![area(MemoryKind::Heap, &run.old_gen, limit)];
    all.extend(run.metaspace.as_ref().map(|trend| area(MemoryKind::Metaspace, trend, run.max_metaspace_bytes)));
    if let Some(memory) = stated.filter(|&memory| all.iter().all(|usage| usage.memory != memory)) {
        all.push(Usage { source: Source::Log, memory, pressure: Some(Pressure::Exhausted), ..Usage::default() });
    }
    // The memory that the run's own verdict is about comes first.
    all.sort_by_key(|usage| usage.memory != run.memory);
    all
}

/// Up to `uptime_s`.
fn growth(trend: &Trend, uptime_s: Option<f64>) -> Growth {
    let is_within = |point: &&FloorPoint| {
        point.uptime_s >= trend.growth_began_s
            && uptime_s.is_none_or(|dumped| point.uptime_s <= Some(dumped + 0.01 * dumped))
    };
    let mut rising = trend.floor.iter().filter(is_within);
    let (first, last) = (rising.next(), rising.next_back());
    let Some((first, last)) = first.zip(last) else {
        return Growth { bytes: Growth::AFTER_THE_DUMP, bytes_per_s: trend.growth_bytes_per_s, ..Growth::default() };
    };
    let (bytes, allocated) =
        (last.live_bytes.saturating_sub(first.live_bytes), last.allocated_bytes - first.allocated_bytes);
    Growth {
        bytes,
        bytes_per_s: trend.growth_bytes_per_s,
        seconds: first.uptime_s.zip(last.uptime_s).map(|(from, to)| to - from),
        is_gradual: allocated >= last.allocated_bytes / 2.0 && allocated >= GRADUAL * bytes as f64,
    }
}

//! Leak, steady state or too small a heap: from the live set's shape and the collector's strain.

mod phases;

use super::event::Collector;
use super::figures::{Floor, Merge, Strain};
use super::report::{Basis, Fit, FloorPoint, MaxHeapSource, Trend, Verdict};
use crate::evidence::{LONGEST_REQUEST_S, MemoryKind};
use crate::trend::shape::{self, Estimate, Garbage, Shape, Step};
use crate::trend::slope::{self, median};

const MB: f64 = 1048576.0;
/// Smaller rises are ignored: a JVM's own caches gain this much in the heap, and in Metaspace, as it warms up.
const LEAST_RISE: f64 = 1.5 * MB;
const LEAST_METASPACE_RISE: f64 = 8.0 * MB;
/// A rise that is seen in fewer stretches of the run than this, while classes load, is a start-up.
const START_UP_STEPS: usize = 10;

impl Estimate for FloorPoint {
    fn clock(&self) -> f64 {
        self.allocated_bytes
    }

    fn uptime_s(&self) -> Option<f64> {
        self.uptime_s
    }

    fn bytes(&self) -> u64 {
        self.live_bytes
    }
}

pub struct Observations<'a> {
    pub heap: &'a Floor,
    /// Estimates from before the first old collection, where it vouched for them.
    pub early: Vec<FloorPoint>,
    pub ceiling: &'a Floor,
    pub metaspace: &'a Floor,
    pub strain: Vec<Strain>,
    pub allocated: f64,
    pub end_s: Option<f64>,
    pub collector: Option<Collector>,
    pub max_heap: Option<(u64, MaxHeapSource)>,
    pub max_metaspace: Option<u64>,
    /// The log says that the heap ran out, or that Metaspace did.
    pub out_of_memory: bool,
    pub out_of_metaspace: bool,
    /// If the run ends in it: when it began, and the share of the time that it takes.
    pub thrashing: Option<(f64, f64)>,
    pub collections_for_classes: u64,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub memory: MemoryKind,
    pub suggested_max_heap: Option<u64>,
    pub heap: Trend,
    pub metaspace: Option<Trend>,
}

/// One area's trend, with what else the judgement needs.
#[derive(Default)]
struct Finding {
    trend: Trend,
    /// The level that the heap must have room for.
    peak: f64,
    /// How many separate stretches of the run have an estimate.
    steps: usize,
}

pub fn judge(seen: &Observations) -> Judgement {
    let mut heap = judge_heap(seen);
    let mut metaspace = judge_metaspace(seen);
    // A starting program grows in both areas, and the growth of Metaspace itself triggers its first collections.
    let is_loading = match &metaspace.trend.floor[..] {
        [first, .., last] => {
            // In a run no longer than one job, the first estimate may already have most of the classes.
            let is_brief = seen.end_s.is_some_and(|end| end < LONGEST_REQUEST_S);
            let loaded_anyway = if is_brief { first.live_bytes } else { first.live_bytes * 3 / 2 };
            last.live_bytes > loaded_anyway + LEAST_METASPACE_RISE as u64
        }
        _ => seen.collections_for_classes >= 2.max(seen.heap.collections / 2),
    };
    for (finding, may_be_start_up) in [(&mut heap, is_loading), (&mut metaspace, true)] {
        let is_open = finding.trend.verdict == Verdict::Leak && finding.trend.basis != Basis::RanOut;
        if may_be_start_up && is_open && finding.steps < START_UP_STEPS {
            finding.demote(Basis::StartingUp);
        }
    }
    let suggested_max_heap = match heap.trend.verdict {
        Verdict::Steady => Some(fitting_heap(heap.peak)),
        Verdict::HeapTooSmall => Some(fitting_heap(heap.peak.max(seen.limit() / 2.0))),
        _ => None,
    };
    let time_left = |finding: &Finding| {
        let soonest = finding.trend.exhaustion_s.map_or(f64::MAX, |[soonest, _]| soonest);
        if finding.trend.verdict == Verdict::Leak { soonest } else { f64::INFINITY }
    };
    let is_metaspace =
        metaspace.trend.collections > 0 && (seen.out_of_metaspace || time_left(&metaspace) < time_left(&heap));
    let (memory, verdict) = if is_metaspace {
        (MemoryKind::Metaspace, metaspace.trend.verdict)
    } else {
        (MemoryKind::Heap, heap.trend.verdict)
    };
    let metaspace = (metaspace.trend.collections > 0).then_some(metaspace.trend);
    Judgement { verdict, memory, suggested_max_heap, heap: heap.trend, metaspace }
}

/// Three times the live set, the usual rule, rounded up to a figure that someone would type.
fn fitting_heap(live: f64) -> u64 {
    let wanted = ((3.0 * live) as u64).max(16 << 20);
    wanted.next_multiple_of((wanted.next_power_of_two() / 8).max(16 << 20))
}

impl Observations<'_> {
    fn limit(&self) -> f64 {
        self.max_heap.map_or(f64::INFINITY, |(bytes, _)| bytes as f64)
    }

    /// The collector's work from this share of the run on.
    fn strain_after(&self, share: f64) -> Strain {
        let mut sum = Strain::default();
        self.strain
            .iter()
            .filter(|strain| strain.allocated >= share * self.allocated)
            .for_each(|strain| sum.merge(strain));
        sum
    }

    /// Whether the heap is so full at this level that collections are frequent and free little.
    fn crowded(&self, live: f64) -> bool {
        let strain = self.strain_after(0.7);
        let emergencies = strain.emergencies as f64 / strain.collections.max(1) as f64;
        let frees_little = strain.freed < 0.35 * self.limit() * strain.collections as f64;
        let certain_limit = !matches!(self.max_heap, Some((_, MaxHeapSource::LargestCapacity)));
        let regional = matches!(self.collector, Some(Collector::G1 | Collector::Zgc | Collector::Shenandoah));
        match live / self.limit() {
            0.85.. => certain_limit || emergencies > 0.02,
            0.76.. => emergencies > 0.15,
            // A fixed old generation is full long before the heap is.
            0.4.. => !regional && emergencies > 0.6 && frees_little,
            _ => false,
        }
    }
}

fn judge_heap(seen: &Observations) -> Finding {
    let mut points = seen.heap.points();
    drop_collapse(&mut points, seen);
    let last = points.last().map_or(0.0, |point| point.live_bytes as f64);
    // A JVM tries several collections in a row before it gives up.
    let in_vain = matches!(points[..], [.., a, b] if b.allocated_bytes - a.allocated_bytes < 0.01 * seen.limit())
        || (last > 0.85 * seen.limit() && seen.strain_after(0.99).emergencies >= 5);
    let in_vain = in_vain && seen.strain_after(0.95).emergencies >= 2;
    let ran_out = (seen.out_of_memory || (in_vain && !seen.out_of_metaspace)) && last > 0.4 * seen.limit();
    let least = LEAST_RISE;

    if !ran_out {
        keep_one_kind(&mut points, seen);
    }
    let starts_late = points.first().is_some_and(|first| first.allocated_bytes > 0.4 * seen.allocated);
    // Young collections alone can't convict: a program that loads its data and then idles leaves the same trace.
    let has_risen = points.first().is_some_and(|first| last > first.live_bytes as f64 + least / 3.0);
    if (starts_late && has_risen && points.len() >= 3) || (ran_out && shape::steps(&points).len() < 4) {
        points.splice(0..0, seen.early.iter().copied());
    }
    let mut finding = Finding::new(points, seen.heap.collections, seen, Some(seen.limit()), least, ran_out);
    if finding.trend.verdict == Verdict::Steady {
        // The garbage in the other estimates can hide a rise that a few exact ones show.
        let exact = seen.heap.points().into_iter().filter(|point| point.exact).collect();
        let second = Finding::new(exact, seen.heap.collections, seen, Some(seen.limit()), least, ran_out);
        let rises = second.trend.floor.is_sorted_by_key(|point| point.live_bytes)
            && second.trend.to_bytes > 1.08 * second.trend.from_bytes;
        if second.trend.verdict == Verdict::Leak || (second.trend.verdict == Verdict::Inconclusive && rises) {
            finding = second;
        }
    }
    // A rise that is tiny beside the heap is no reason for an alarm, nor for an all-clear.
    let tiny = (0.005 * seen.limit()).min(64.0 * MB);
    if finding.trend.verdict == Verdict::Leak
        && !ran_out
        && tiny > least
        && finding.trend.to_bytes - finding.trend.from_bytes < tiny
    {
        finding.trend =
            Trend { verdict: Verdict::Inconclusive, exhaustion_s: None, growth_began_s: None, ..finding.trend };
    }
    match finding.trend.verdict {
        Verdict::Leak => {}
        _ if (ran_out || seen.crowded(finding.lately())) && climbed(&finding.trend.floor, seen, ran_out) => {
            let floor = &finding.trend.floor;
            let top = floor.iter().position(|point| point.live_bytes as f64 >= 0.97 * last).unwrap_or(0);
            finding.leak(&shape::steps(&floor[..=top]), seen, Some(seen.limit()), true);
        }
        Verdict::Steady | Verdict::WarmingUp | Verdict::Inconclusive
            if (finding.trend.basis == Basis::Shape && seen.crowded(finding.lately()))
                || (ran_out && seen.out_of_memory) =>
        {
            finding.trend.verdict = Verdict::HeapTooSmall;
            finding.trend.to_bytes = finding.lately();
            finding.trend.steady_bytes = Some(finding.trend.to_bytes as u64);
        }
        Verdict::Inconclusive if finding.trend.basis != Basis::Shape => finding.try_ceiling(seen),
        _ => {}
    }
    phases::review(&mut finding, seen, ran_out);
    finding
}

/// When an OutOfMemoryError unwinds the thread that held the leak, the last collections find an empty heap.
fn drop_collapse(points: &mut Vec<FloorPoint>, seen: &Observations) {
    let highest = points.iter().map(|point| point.live_bytes).max().unwrap_or(0);
    let kept = points.iter().rposition(|point| point.live_bytes > highest / 10 * 7).map_or(0, |index| index + 1);
    if highest as f64 > 0.5 * seen.limit()
        && points.get(kept).is_some_and(|low| low.allocated_bytes > 0.95 * seen.allocated)
    {
        let strained = seen.strain_after(0.9).emergencies >= 2;
        points.truncate(if strained { kept } else { points.len() });
    }
}

/// Exact estimates lie below the others, so a mix of the two shows dips and rises that never happened.
fn keep_one_kind(points: &mut Vec<FloorPoint>, seen: &Observations) {
    let exact: Vec<FloorPoint> = points.iter().copied().filter(|point| point.exact).collect();
    let spread = matches!(exact[..], [first, .., last] if first.allocated_bytes < 0.3 * seen.allocated && last.allocated_bytes > 0.85 * seen.allocated);
    if spread && shape::steps(&exact).len() >= 6 {
        *points = exact;
    } else if points.len() >= 12 && exact.len() < points.len() / 4 {
        points.retain(|point| !point.exact);
    }
}

/// A finished leak is flat too. What sets it apart from too small a heap is the long, steady way up.
fn climbed(floor: &[FloorPoint], seen: &Observations, ran_out: bool) -> bool {
    let Some(last) = floor.last() else { return false };
    let top = floor.iter().position(|point| point.live_bytes as f64 >= 0.97 * last.live_bytes as f64).unwrap_or(0);
    let way_up = shape::steps(&floor[..=top]);
    let share = floor[top].allocated_bytes / seen.allocated;
    let grew = floor[top].live_bytes as f64 - floor[0].live_bytes as f64 > 0.2 * seen.limit();
    let steadily = way_up.len() >= 4 && matches!(shape::classify(&way_up, 0.0, Garbage::None), Shape::Rising { .. });
    grew && ((ran_out && share > if seen.out_of_memory { 0.4 } else { 0.6 })
        || (steadily && (share > 0.4 || floor[top].allocated_bytes > 20.0 * seen.limit())))
}

fn judge_metaspace(seen: &Observations) -> Finding {
    let (points, limit) = (seen.metaspace.points(), seen.max_metaspace.map(|bytes| bytes as f64));
    let full = points.last().zip(limit).is_some_and(|(last, limit)| last.live_bytes as f64 > 0.9 * limit);
    let full = full || seen.out_of_metaspace;
    let mut finding = Finding::new(points, seen.metaspace.collections, seen, limit, LEAST_METASPACE_RISE, full);
    if seen.out_of_metaspace && finding.trend.verdict != Verdict::Leak && !finding.trend.floor.is_empty() {
        // It ends level, at its limit. Only the way up tells a leak from too low a limit.
        let steps = shape::steps(&finding.trend.floor);
        let way_up = &steps[..=steps.iter().position(|step| step.live >= 0.97 * finding.trend.to_bytes).unwrap_or(0)];
        let (first, top) = (way_up[0], way_up[way_up.len() - 1]);
        if top.live > 1.2 * first.live && top.position > 0.5 {
            finding.leak(way_up, seen, limit, true);
        } else {
            finding.trend.verdict = Verdict::HeapTooSmall;
        }
    }
    finding
}

impl Finding {
    fn new(
        floor: Vec<FloorPoint>,
        collections: u64,
        seen: &Observations,
        limit: Option<f64>,
        least: f64,
        ran_out: bool,
    ) -> Finding {
        // The first moments of a run say nothing of the rest.
        let points = &floor[floor.partition_point(|point| point.allocated_bytes < 0.04 * seen.allocated)..];
        let steps = shape::steps(points);
        let covers = points.first().zip(points.last()).is_some_and(|(first, last)| {
            last.allocated_bytes >= 0.6 * seen.allocated
                && last.allocated_bytes - first.allocated_bytes >= 0.2 * seen.allocated
        });
        // Garbage only ever adds to an estimate, so a real rise lifts the lowest ones too.
        let lowest =
            |points: &[FloorPoint]| points.iter().map(|point| point.live_bytes as f64).fold(f64::INFINITY, f64::min);
        let (earlier, latest) = points.split_at(points.len() - points.len().div_ceil(6));
        let lows_rise = lowest(latest) > 1.1 * lowest(earlier);
        let to = floor.last().map_or(0.0, |point| point.live_bytes as f64);
        let trend = Trend { collections, floor, from_bytes: to, to_bytes: to, ..Trend::default() };
        let mut finding = Finding { trend, peak: to, steps: 0 };
        if steps.len() < 3 || !covers {
            finding.trend.basis = if collections >= 3 { Basis::Bunched } else { Basis::TooFew };
            return finding;
        }
        finding.trend.basis = Basis::Shape;
        finding.steps = steps.len();
        let strain = seen.strain_after(0.5);
        let garbage = match finding.trend.floor.iter().all(|point| point.exact) {
            true => Garbage::None,
            false if strain.emergencies > strain.collections / 4 => Garbage::Much,
            false => Garbage::Some,
        };
        // While threads stall, what is allocated during a cycle fills the heap again whatever is alive.
        let saturated = seen.collector == Some(Collector::Zgc)
            && garbage == Garbage::Much
            && limit.is_some_and(|limit| finding.lately() > 0.6 * limit);
        match shape::classify(&steps, least, garbage) {
            Shape::Rising { from } if ran_out || (steps.len() > 3 && (garbage == Garbage::None || lows_rise)) => {
                finding.leak(&steps[from..], seen, limit, ran_out)
            }
            Shape::Flat { from } if !saturated => finding.flat(&steps[from..]),
            shape => {
                finding.trend.verdict = if shape == Shape::Flattening && steps.len() > 3 {
                    Verdict::WarmingUp
                } else {
                    Verdict::Inconclusive
                };
                finding.trend.growth_bytes_per_s = over_time(&steps[steps.len() / 2..]).map(|line| line.slope);
                (finding.trend.from_bytes, finding.trend.to_bytes) = (steps[0].live, steps[steps.len() - 1].live);
            }
        }
        finding
    }

    /// The level over the last third of the estimates.
    fn lately(&self) -> f64 {
        let floor = &self.trend.floor;
        median(floor[floor.len() * 2 / 3..].iter().map(|point| point.live_bytes as f64))
    }

    fn flat(&mut self, steps: &[Step]) {
        let level = median(steps.iter().map(|step| step.live));
        (self.trend.from_bytes, self.trend.to_bytes, self.peak) =
            (level, level, steps.iter().map(|step| step.live).fold(0.0, f64::max));
        self.trend.verdict = Verdict::Steady;
        self.trend.steady_bytes = Some(level as u64);
        self.trend.level_since_s = steps.first().and_then(|step| step.uptime);
        (self.trend.exhaustion_s, self.trend.growth_began_s) = (None, None);
        self.trend.growth_bytes_per_s = over_time(steps).map(|line| line.slope);
    }

    fn leak(&mut self, steps: &[Step], seen: &Observations, limit: Option<f64>, ran_out: bool) {
        let line = over_time(steps).filter(|line| line.slope > 0.0);
        self.trend.from_bytes = steps[0].live;
        self.trend.to_bytes = if ran_out {
            self.trend.floor.last().map_or(0.0, |point| point.live_bytes as f64)
        } else {
            steps[steps.len() - 1].live
        };
        self.trend.basis = if ran_out { Basis::RanOut } else { Basis::Shape };
        self.trend.verdict = Verdict::Leak;
        self.trend.steady_bytes = None;
        self.trend.growth_bytes_per_s = line.map(|line| line.slope);
        self.trend.growth_began_s = steps[0].uptime;
        let ceiling =
            seen.ceiling.points().last().filter(|_| limit == Some(seen.limit())).map(|point| point.live_bytes);
        let at_most = ceiling.map_or(f64::INFINITY, |bytes| bytes as f64).max(self.trend.to_bytes);
        let fit = line.zip(seen.end_s).map(|(line, end_s)| Fit {
            line,
            until_s: steps[steps.len() - 1].uptime.unwrap_or(end_s),
            end_bytes: line.at(end_s).min(at_most),
        });
        self.trend.fit = fit;
        let time_left = || {
            let (Fit { line, end_bytes: now, .. }, limit) = (fit?, limit?);
            // Collectors give up before the heap is wholly full.
            Some(
                [(0.9 * limit - now) / line.high, (limit - now) / line.low.max(line.slope / 4.0)]
                    .map(|seconds| seconds.max(0.0)),
            )
        };
        self.trend.exhaustion_s = if ran_out { Some([0.0; 2]) } else { time_left() };
    }

    /// With no old collection to go by, a heap that young ones keep level can't be leaking either.
    fn try_ceiling(&mut self, seen: &Observations) {
        let points = seen.ceiling.points();
        let later = &points[points.partition_point(|point| point.allocated_bytes < 0.3 * seen.allocated)..];
        let steps = shape::steps(later);
        let line = slope::fit(&steps.iter().map(|step| (step.position, step.live)).collect::<Vec<_>>());
        let level = line.is_some_and(|line| {
            line.high < (0.01 * line.at(0.5)).clamp(MB / 16.0, 8.0 * MB) && line.low > -0.05 * line.at(0.5) - MB
        });
        if later.len() >= 20 && steps.len() >= 12 && level {
            self.flat(&steps);
            self.trend.basis = Basis::Ceiling;
        }
    }

    fn demote(&mut self, basis: Basis) {
        self.trend.basis = basis;
        self.trend.verdict = Verdict::WarmingUp;
        (self.trend.exhaustion_s, self.trend.growth_began_s) = (None, None);
    }
}

fn over_time(steps: &[Step]) -> Option<slope::Line> {
    slope::fit(&steps.iter().filter_map(|step| Some((step.uptime?, step.live))).collect::<Vec<_>>())
}

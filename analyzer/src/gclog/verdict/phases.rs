//! A run has phases, and the last one says how it stands now. The shape of the whole run is only a first opinion.
//!
//! `shape` lays the run out by bytes allocated. Here it is laid out by time, so a short, busy start-up doesn't outweigh
//! hours of calm, nor hours of calm the last minute.

use super::{Finding, LEAST_RISE, MB, Observations};
use crate::gclog::report::{Basis, FloorPoint, Verdict};
use crate::trend::shape::{self, Step};
use crate::trend::slope::{self, Point, median};

/// A phase has this many estimates at least.
const SHORTEST: usize = 3;
/// A change point must leave less than this share of the error of one line.
const CLEAR_CHANGE: f64 = 0.25;
/// No estimate is nearer than this share to the truth.
const PRECISION: f64 = 0.004;
/// A program's own caches still creep for some minutes after it starts.
const LEAST_SLOW_S: f64 = 600.0;

/// Sums from which a least-squares line's error follows.
#[derive(Clone, Copy, Default)]
struct Sums {
    n: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Sums {
    fn with(self, &(x, y): &Point) -> Self {
        let Self { n, xx, xy, yy, .. } = self;
        Self { n: n + 1.0, x: self.x + x, y: self.y + y, xx: xx + x * x, xy: xy + x * y, yy: yy + y * y }
    }

    fn error(self) -> f64 {
        let Self { n, x, y, xx, xy, yy } = self;
        let (spread, covariance) = (xx - x * x / n, xy - x * y / n);
        let explained = if spread > 0.0 { covariance * covariance / spread } else { 0.0 };
        (yy - y * y / n - explained).max(0.0) + n * (PRECISION * y / n).powi(2)
    }
}

/// Where the last stretch starts that one line fits.
fn last_change(points: &[Point]) -> usize {
    let running = |sums: &mut Sums, point: &Point| {
        *sums = sums.with(point);
        Some(sums.error())
    };
    let before: Vec<f64> = points.iter().scan(Sums::default(), running).collect();
    let mut after: Vec<f64> = points.iter().rev().scan(Sums::default(), running).collect();
    after.reverse();
    let splits = (2..=points.len().saturating_sub(SHORTEST)).map(|at| (at, before[at - 1] + after[at]));
    match splits.min_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((at, error)) if error < CLEAR_CHANGE * after[0] => at + last_change(&points[at..]),
        _ => 0,
    }
}

fn live(point: &FloorPoint) -> f64 {
    point.live_bytes as f64
}

/// The estimates before the last phase, and those in it. None where the log has no times.
fn split(floor: &[FloorPoint]) -> Option<(&[FloorPoint], &[FloorPoint])> {
    let origin = floor.first()?.uptime_s?;
    let points = floor.iter().map(|point| Some((point.uptime_s? - origin, live(point)))).collect::<Option<Vec<_>>>()?;
    Some(floor.split_at(last_change(&points)))
}

fn highest(points: &[FloorPoint]) -> f64 {
    points.iter().map(live).fold(0.0, f64::max)
}

fn seconds(points: &[FloorPoint]) -> f64 {
    points.first().zip(points.last()).and_then(|(first, last)| Some(last.uptime_s? - first.uptime_s?)).unwrap_or(0.0)
}

fn allocated(points: &[FloorPoint]) -> f64 {
    points.first().zip(points.last()).map_or(0.0, |(first, last)| last.allocated_bytes - first.allocated_bytes)
}

/// Revises the first opinion by the run's last phase.
pub(super) fn review(finding: &mut Finding, seen: &Observations, ran_out: bool) {
    if let Some((began_s, _)) = seen.thrashing {
        return collapse(finding, began_s);
    }
    if ran_out || seen.out_of_memory {
        return;
    }
    let tests = [passed_burst, plateau, steep_end, ramp_of_load, slow_slope];
    tests.into_iter().find_map(|test| test(finding, seen));
}

/// The garbage in the other estimates can hide a rise that the exact ones show, one after the other.
fn exact_ones_rise(points: &[FloorPoint]) -> bool {
    let exact: Vec<f64> = points.iter().filter(|point| point.exact).map(live).collect();
    // The first may be from the start-up.
    matches!(exact[..], [_, second, .., last] if last > 1.05 * second) && exact.is_sorted_by(|a, b| a < b)
}

/// Thrashing is never steady.
fn collapse(finding: &mut Finding, began_s: f64) {
    let trend = &mut finding.trend;
    let (calm, thrashing) = trend.floor.split_at(trend.floor.partition_point(|point| point.uptime_s < Some(began_s)));
    let [early, late] =
        [&calm[..calm.len() / 3], &calm[calm.len() * 2 / 3..]].map(|third| median(third.iter().map(live)));
    let at_end = thrashing.last().or(calm.last()).map_or(trend.to_bytes, live);
    let is_sudden = calm.len() >= 2 * SHORTEST && late < 1.1 * early && at_end > 1.25 * late;
    let left_level = trend.floor.iter().rposition(|point| live(point) <= late).unwrap_or(0);
    let rose_long = allocated(&trend.floor[left_level..]) > allocated(&trend.floor) / 2.0;
    if trend.verdict == Verdict::Leak && (!is_sudden || rose_long || exact_ones_rise(calm)) {
        trend.basis = Basis::RanOut;
        trend.exhaustion_s = Some([0.0; 2]);
        return;
    }
    (trend.from_bytes, trend.to_bytes) = (late, at_end);
    (trend.exhaustion_s, trend.growth_began_s, trend.growth_bytes_per_s) = (None, None, None);
    trend.verdict = Verdict::HeapTooSmall;
    trend.basis = if is_sudden { Basis::Collapse } else { Basis::Thrashing };
    trend.steady_bytes = (trend.basis == Basis::Thrashing).then_some(trend.to_bytes as u64);
    finding.peak = trend.to_bytes;
}

/// The heap has long been far below its peak, garbage and all.
fn passed_burst(finding: &mut Finding, seen: &Observations) -> Option<()> {
    let (ceiling, peak) = (seen.ceiling.points(), highest(&finding.trend.floor));
    let calm = &ceiling[ceiling.iter().rposition(|point| live(point) > peak / 2.0)? + 1..];
    let is_long = calm.len() > SHORTEST && seconds(calm) > seconds(&ceiling) / 2.0;
    let (earlier, later) = calm.split_at(calm.len() / 2);
    let lowest = |points: &[FloorPoint]| points.iter().map(live).fold(f64::INFINITY, f64::min);
    if !is_long || lowest(later) > 1.1 * lowest(earlier) + LEAST_RISE {
        return None;
    }
    finding.flat(&[Step { position: 0.0, uptime: None, live: lowest(later) }]);
    finding.trend.basis = Basis::BurstPassed;
    finding.trend.level_since_s = calm[0].uptime_s;
    (finding.trend.from_bytes, finding.peak) = (peak, peak);
    Some(())
}

/// A rise that has stopped, though the program did enough work since for it to show. An idle night clears nothing.
fn plateau(finding: &mut Finding, seen: &Observations) -> Option<()> {
    let floor = &finding.trend.floor;
    let (rise, level) = split(floor).filter(|_| finding.trend.verdict == Verdict::Leak)?;
    let per_byte = (live(rise.last()?) - live(rise.first()?)) / allocated(rise).max(1.0);
    let swing = highest(level) - level.iter().map(live).fold(f64::INFINITY, f64::min);
    let would_show = per_byte * allocated(level) > LEAST_RISE.max(3.0 * swing);
    // A leak that has filled the old generation is level too.
    let is_full = highest(level) > 0.6 * seen.limit() && seen.crowded(highest(level));
    if level.len() <= SHORTEST || seconds(level) < seconds(floor) / 2.0 || !would_show || is_full {
        return None;
    }
    let steps = shape::steps(level);
    finding.flat(&steps);
    Some(())
}

/// A few collections are enough where each finds far more alive than the one before.
fn steep_end(finding: &mut Finding, seen: &Observations) -> Option<()> {
    let floor = if finding.trend.verdict == Verdict::Leak { finding.trend.floor.clone() } else { seen.heap.points() };
    let (earlier, last) = split(&floor).filter(|_| finding.trend.verdict != Verdict::HeapTooSmall)?;
    let [first, .., before, end] = last else { return None };
    let rise = live(end) - live(first);
    let is_steep = (rise > seen.limit() / 4.0 && live(end) > 1.8 * live(first))
        || (last.len() > SHORTEST && rise > 32.0 * MB && live(end) > 3.0 * live(first));
    let goes_on = (live(end) - live(before)) / (end.allocated_bytes - before.allocated_bytes).max(1.0)
        > 0.4 * rise / allocated(last).max(1.0);
    let is_new = live(end) > 1.5 * highest(earlier) && end.allocated_bytes > 0.7 * seen.allocated;
    let is_news = finding.trend.verdict != Verdict::Leak || !earlier.is_empty();
    if !(is_steep && goes_on && is_new && is_news && last.is_sorted_by(|a, b| a.live_bytes < b.live_bytes)) {
        return None;
    }
    let steps: Vec<Step> =
        last.iter().map(|point| Step { position: 0.0, uptime: point.uptime_s, live: live(point) }).collect();
    finding.leak(&steps, seen, Some(seen.limit()), false);
    finding.steps = finding.steps.max(steps.len());
    Some(())
}

/// Live data that rises no faster than the load does may be just the requests in flight.
fn ramp_of_load(finding: &mut Finding, _: &Observations) -> Option<()> {
    let trend = &finding.trend;
    let began = trend.growth_began_s.filter(|_| trend.verdict == Verdict::Leak)?;
    let rising = &trend.floor[trend.floor.partition_point(|point| point.uptime_s < Some(began))..];
    if rising.len() < 4 * SHORTEST || seconds(rising) < LEAST_SLOW_S {
        return None;
    }
    let quarters: Vec<&[FloorPoint]> = rising.chunks(rising.len().div_ceil(4)).collect();
    let loads: Vec<f64> = quarters.iter().map(|quarter| allocated(quarter) / seconds(quarter).max(1e-3)).collect();
    let level = |quarter: &[FloorPoint]| median(quarter.iter().map(live));
    let (more_load, more_data) =
        (loads[loads.len() - 1] / loads[0], level(quarters[quarters.len() - 1]) / level(quarters[0]));
    if !loads.is_sorted_by(|a, b| 1.03 * a < *b) || more_load < 1.3_f64.max(0.85 * more_data) {
        return None;
    }
    finding.demote(Basis::Load);
    Some(())
}

/// A slope that is clear of its noise in both halves of a long run is a leak, however small a part of the level it is.
fn slow_slope(finding: &mut Finding, seen: &Observations) -> Option<()> {
    let floor = &finding.trend.floor;
    let is_open =
        matches!(finding.trend.verdict, Verdict::Steady | Verdict::Inconclusive) && finding.trend.basis == Basis::Shape;
    let last = split(floor).filter(|_| is_open)?.1;
    // The first tenth may be a warm-up too gentle for a change point.
    let last = &last[last.len() / 10..];
    let steps = shape::steps(last);
    if steps.len() < 4 * SHORTEST || seconds(last) < LEAST_SLOW_S.max(seconds(floor) / 3.0) {
        return None;
    }
    let line = |steps: &[Step]| slope::fit(&steps.iter().map(|step| (step.position, step.live)).collect::<Vec<_>>());
    let (whole, [first, second]) =
        (line(&steps)?, [line(&steps[..steps.len() / 2])?, line(&steps[steps.len() / 2..])?]);
    let is_clear = whole.low > whole.slope / 2.0 && first.slope > whole.slope / 3.0 && second.slope > whole.slope / 2.0;
    if !is_clear || whole.slope < LEAST_RISE.max(PRECISION * whole.at(0.5)) {
        return None;
    }
    finding.leak(&steps, seen, Some(seen.limit()), false);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_phase_starts_at_the_last_bend() {
        let start =
            |curve: fn(f64) -> f64| last_change(&(0..60).map(f64::from).map(|x| (x, curve(x))).collect::<Vec<_>>());
        assert_eq!(start(|x| 100.0 + x), 0);
        assert!((20..=21).contains(&start(|x| 100.0 + 5.0 * x.min(20.0))));
        assert!((50..=51).contains(&start(|x| 100.0 + 5.0 * x.min(20.0) + 40.0 * (x - 50.0).max(0.0))));
    }
}

//! What a series of sizes does over time: it grows, it rises and may yet stop, or it is level.
//!
//! `shape` and `slope` do the statistics, for GC logs too. [`judge`] is the verdict on any plain series.

pub mod shape;
pub mod slope;

use crate::evidence::{Change, Growth, Reading};
use shape::{Estimate, Garbage, Shape, Step};

/// With fewer stretches than this, no curve can be told from another.
const STEPS_FOR_A_SHAPE: usize = 6;
/// Between a few readings, growth by less than this share of the size is within what load can explain.
const CLEAR_GROWTH: f64 = 0.1;
/// Growth for less time than this may be a table that is being loaded.
const LEAST_GROWING_S: f64 = 2.0;

impl Estimate for Reading {
    fn clock(&self) -> f64 {
        self.seconds
    }

    fn uptime_s(&self) -> Option<f64> {
        Some(self.seconds)
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }
}

/// Judges readings, oldest first. `least` is the smallest growth that matters. One reading says nothing.
pub fn judge(course: &[Reading], least: u64) -> Option<Change> {
    let change = judge_by(course, least as f64, true)?;
    Some(match change {
        Change::Grew(growth) if growth.seconds < Some(LEAST_GROWING_S) => Change::Rose(growth),
        other => other,
    })
}

/// The same, for sizes whose order is known and whose times are not. The growth has no rate.
pub fn judge_untimed(sizes: &[u64], least: u64) -> Option<Change> {
    let reading = |(place, &bytes): (usize, &u64)| Reading { seconds: place as f64, bytes };
    judge_by(&sizes.iter().enumerate().map(reading).collect::<Vec<_>>(), least as f64, false)
}

fn judge_by(course: &[Reading], least: f64, is_timed: bool) -> Option<Change> {
    let steps = shape::steps(course);
    if steps.len() < 2 {
        return None;
    }
    let shape = if steps.len() < STEPS_FOR_A_SHAPE {
        shape_of_few(&steps, least)
    } else {
        shape::classify(&steps, least, Garbage::None)
    };
    let growth = |steps: &[Step]| {
        let (first, last) = (steps[0], steps[steps.len() - 1]);
        let points: Vec<_> = steps.iter().filter_map(|step| Some((step.uptime?, step.live))).collect();
        Growth {
            bytes: (last.live - first.live) as u64,
            bytes_per_s: slope::fit(&points).map(|line| line.slope).filter(|&slope| is_timed && slope > 0.0),
            seconds: first.uptime.zip(last.uptime).map(|(from, to)| to - from).filter(|_| is_timed),
            is_gradual: false,
        }
    };
    Some(match shape {
        Shape::Rising { from } => Change::Grew(growth(&steps[from..])),
        // Beside a large step at the start, a steady rise can pass for a plateau.
        Shape::Flat { from } if from > 0 && steps.len() - from >= 3 => {
            let start = course.partition_point(|reading| Some(reading.seconds) < steps[from].uptime).max(1);
            judge_by(&course[start..], least, is_timed)
                .filter(|later| matches!(later, Change::Grew(_)))
                .unwrap_or(Change::Level)
        }
        Shape::Flat { .. } => Change::Level,
        Shape::Flattening | Shape::Doubtful => Change::Rose(growth(&steps)),
    })
}

/// A few readings show growth only if each interval adds its part.
fn shape_of_few(steps: &[Step], least: f64) -> Shape {
    let (first, last) = (steps[0], steps[steps.len() - 1]);
    let gain = last.live - first.live;
    let keeps_pace = |pair: &[Step]| pair[1].live - pair[0].live >= gain * (pair[1].position - pair[0].position) / 3.0;
    let middle = steps.iter().rfind(|step| step.position <= 0.5).unwrap_or(&first);
    let is_slight = |gain: f64| gain < (least / 2.0).max(CLEAR_GROWTH / 4.0 * last.live);
    if gain >= least.max(CLEAR_GROWTH * last.live) && steps.windows(2).all(keeps_pace) {
        Shape::Rising { from: 0 }
    } else if is_slight(gain) || (is_slight(last.live - middle.live) && last.live - middle.live < gain / 10.0) {
        Shape::Flat { from: 0 }
    } else {
        Shape::Doubtful
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of megabytes, read every 10 seconds, where 8 matter.
    fn of(sizes: impl IntoIterator<Item = u64>) -> Option<Change> {
        let reading = |(at, size): (usize, u64)| Reading { seconds: 10.0 * at as f64, bytes: size << 20 };
        judge(&sizes.into_iter().enumerate().map(reading).collect::<Vec<_>>(), 8 << 20)
    }

    #[test]
    fn a_few_readings() {
        assert_eq!(of([50]), None);
        assert_eq!(of([50, 51]), Some(Change::Level));
        assert_eq!(of([20, 80, 80]), Some(Change::Level));
        assert!(matches!(of([50, 56]), Some(Change::Rose(_))));
        assert!(matches!(of([50, 50, 50, 90]), Some(Change::Rose(_))));
        let Some(Change::Grew(growth)) = of([50, 60, 70]) else { panic!() };
        assert_eq!((growth.bytes, growth.bytes_per_s, growth.seconds), (20 << 20, Some(1048576.0), Some(20.0)));
        assert!(matches!(judge_untimed(&[1, 50, 99], 9), Some(Change::Grew(Growth { bytes_per_s: None, .. }))));
    }

    #[test]
    fn a_rise_after_a_large_first_step() {
        let readings = [(0.25, 0), (0.85, 128), (2.3, 142), (4.1, 158), (6.5, 183), (7.3, 191)];
        let course = readings.map(|(seconds, size): (f64, u64)| Reading { seconds, bytes: size << 20 });
        assert!(matches!(judge(&course, 8 << 20), Some(Change::Grew(_))));
    }

    #[test]
    fn many_readings() {
        assert_eq!(of((0..60).map(|at| 100 + at % 3)), Some(Change::Level));
        assert_eq!(of((0..60).map(|at| 100 + 10 * at.min(12))), Some(Change::Level));
        let Some(Change::Grew(growth)) = of((0..60).map(|at| 100 + 10 * at)) else { panic!() };
        assert!((growth.bytes_per_s.unwrap() / 1048576.0 - 1.0).abs() < 0.02);
    }
}

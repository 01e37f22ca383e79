//! Growth or churn, from one rjava dump.
//!
//! What a pile held at an earlier time is what it still has from before then, and what its lines have lost since. The
//! losses err upwards, so growth that shows in spite of them is real.

use rustc_hash::{FxHashMap, FxHashSet};

use super::age::{Age, Pattern};
use super::lookups::Lookups;
use super::survey::Survey;
use crate::analysis::sites::Allocations;
use crate::evidence::{Change, Growth, LONGEST_REQUEST_S};
use crate::heap::Heap;

/// A run is looked at in this many equal steps.
pub const STEPS: usize = 24;
/// Growth for less time than this may be a table that is being loaded.
const LEAST_GROWING_S: f64 = 2.0;

pub type Curve = [f64; STEPS + 1];

struct Loss {
    line: u32,
    /// No living sample has the line, so there is no telling whose entries it made.
    is_extinct: bool,
    bytes: Curve,
}

/// The time up to the dump.
#[derive(Clone, Copy)]
pub struct Run {
    pub now_s: f64,
    pub is_starting: bool,
}

pub struct History {
    pub run: Run,
    /// By allocating frame.
    losses: FxHashMap<u32, Vec<Loss>>,
}

/// A pile's objects from one allocating frame.
#[derive(Default)]
struct Part {
    born_before: Curve,
    /// The frames on its sampled stacks.
    lines: FxHashSet<u32>,
}

fn share_before((from_ms, to_ms): (u64, u64), time_s: f64) -> f64 {
    ((time_s * 1e3 - from_ms as f64) / (to_ms - from_ms).max(1) as f64).clamp(0.0, 1.0)
}

impl History {
    pub fn of(heap: &Heap, allocations: &Allocations, now_s: f64) -> Option<Self> {
        let stacks = heap.stacks();
        let time_s = |step: usize| now_s * step as f64 / STEPS as f64;
        let (recorded, mut losses) = (stacks.history.as_ref()?, FxHashMap::<u32, Vec<Loss>>::default());
        let in_use: FxHashSet<u32> = stacks.stacks.iter().flatten().copied().collect();
        for lost in recorded {
            let bytes = std::array::from_fn(|step| lost.departed.bytes_at((time_s(step) * 1e3) as u64) as f64);
            let loss = Loss { line: lost.line, is_extinct: !in_use.contains(&lost.line), bytes };
            losses.entry(lost.allocating).or_default().push(loss);
        }
        for (trace, weight) in allocations.dead_samples() {
            let trace = stacks.get(trace);
            let stack = &stacks.stacks[trace.stack as usize];
            let Some((&allocating, born)) = stack.first().zip(trace.born) else { continue };
            let line = stack.iter().copied().find(|&frame| stacks.frames[frame as usize].is_written());
            let bytes = std::array::from_fn(|step| weight as f64 * share_before(born, time_s(step)));
            losses.entry(allocating).or_default().push(Loss {
                line: line.unwrap_or(allocating),
                is_extinct: false,
                bytes,
            });
        }

        let (lookups, mut late) = (Lookups::of(heap), 0);
        for (group, amount) in allocations.groups().filter(|(group, _)| lookups.is_lock[group.node]) {
            if stacks.get(group.trace).born.is_some_and(|born| share_before(born, now_s / 2.0) == 0.0) {
                late += amount.objects;
            }
        }
        Some(Self { run: Run { now_s, is_starting: lookups.show_start_up(late) }, losses })
    }

    /// `members` marks the pile's nodes, and `least` is the growth that matters.
    pub fn change(&self, survey: &Survey, members: &[bool], age: Option<Age>, least: u64) -> Option<Change> {
        let (stacks, mut parts) = (survey.heap.stacks(), FxHashMap::<u32, Part>::default());
        let (mut samples, mut initializing) = (0, 0);
        for (group, amount) in survey.allocations.groups().filter(|(group, _)| members[group.node]) {
            let trace = stacks.get(group.trace);
            let stack = &stacks.stacks[trace.stack as usize];
            let Some((&allocating, born)) = stack.first().zip(trace.born) else { continue };
            let part = parts.entry(allocating).or_default();
            for (step, bytes) in part.born_before.iter_mut().enumerate() {
                let share = if step == STEPS { 1.0 } else { share_before(born, self.run.time_s(step)) };
                *bytes += share * amount.bytes as f64;
            }
            if trace.is_sampled {
                part.lines.extend(stack);
                samples += amount.objects;
                initializing +=
                    amount.objects * u64::from(stacks.stack(trace.stack).any(|frame| frame.method == "<clinit>"));
            }
        }
        let living: Curve = std::array::from_fn(|step| parts.values().map(|part| part.born_before[step]).sum());
        let at_most: Curve = std::array::from_fn(|step| {
            parts.iter().map(|(&frame, part)| self.held_at_most(survey, frame, part, step)).sum()
        });
        if living[STEPS] > 0.0 && age.is_some_and(|age| age.pattern == Pattern::FilledOnce) {
            return Some(Change::Level);
        }
        Run { is_starting: self.run.is_starting || 2 * initializing > samples, ..self.run }
            .change(&living, &at_most, least)
    }

    /// Others may use the same line, so its losses can at most cancel what the pile has from it.
    fn held_at_most(&self, survey: &Survey, frame: u32, part: &Part, step: usize) -> f64 {
        let may_be_its = |loss: &&Loss| part.lines.is_empty() || loss.is_extinct || part.lines.contains(&loss.line);
        let lost: f64 =
            self.losses.get(&frame).into_iter().flatten().filter(may_be_its).map(|loss| loss.bytes[step]).sum();
        let two_deviations = 2.0 * (lost * survey.heap.facts.sampling_bytes.unwrap_or(0) as f64).sqrt();
        (part.born_before[step] + lost + two_deviations).min(part.born_before[STEPS])
    }
}

impl Run {
    /// Of something that still has `living` from before each step, and had `at_most` then.
    pub fn change(&self, living: &Curve, at_most: &Curve, least: u64) -> Option<Change> {
        let size = living[STEPS];
        let growth = |from: usize| {
            let (bytes, seconds) = (size - at_most[from], self.now_s - self.time_s(from));
            Growth {
                bytes: bytes as u64,
                bytes_per_s: Some(bytes / seconds),
                seconds: Some(seconds),
                is_gradual: false,
            }
        };
        // Each third of the stretch must have added to it.
        let is_sustained = |from: usize| {
            let (gain, third) = (size - at_most[from], (STEPS - from) / 3);
            let adds =
                |step: usize| living[step + third] - living[step] >= gain / 10.0 && size - at_most[step] >= gain / 10.0;
            gain >= (least as f64).max(size / 20.0) && (from..STEPS).step_by(third).all(adds)
        };
        let half = STEPS / 2;
        let is_starting = self.is_starting || self.time_s(half) < LEAST_GROWING_S;
        let late_starts = [STEPS - STEPS / 4, STEPS - STEPS / 8].into_iter();
        let late_starts = late_starts.filter(|&from| self.now_s - self.time_s(from) > LONGEST_REQUEST_S);
        let mut starts = (!is_starting).then_some(half).into_iter().chain(late_starts);

        let last_sixth = STEPS - STEPS / 6;
        if size == 0.0 {
            None
        } else if let Some(from) = starts.find(|&from| is_sustained(from)) {
            Some(Change::Grew(growth(from)))
        } else if living[STEPS / 3] < size / 10.0 && at_most[half] >= 0.9 * size {
            // It has nothing old, and it was as large before.
            Some(Change::Level)
        } else if size - at_most[half] >= (least as f64).max(size / 20.0) && at_most[last_sixth] < 0.98 * size {
            Some(Change::Rose(Growth { bytes_per_s: None, ..growth(half) }))
        } else {
            None
        }
    }

    pub fn time_s(&self, step: usize) -> f64 {
        self.now_s * step as f64 / STEPS as f64
    }
}

//! Which blocks become samples.
//!
//! Think of the bytes that a thread allocates as a line with *points* on it, at exponentially distributed distances.
//! A block with a point in it is a sample. So every byte has the same chance, whatever the program's rhythm, and the
//! common path is one subtraction from a countdown.
//!
//! A sample costs as much as a hundred calls of `malloc`, so a thread that does nothing else must take fewer. Each
//! sample adds to a *debt* of time, and while that is high the mean distance doubles again and again. Each power of two
//! of sizes has its own line, so that a flood of large buffers hides no leak of small ones. And a long distance is cut
//! by *checkpoints*, where it is drawn anew, so that the pace recovers when the flood has passed. An exponential
//! distribution has no memory, so this biases nothing.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::x64::with_countdowns;

/// A leak of 16 MB then has 500 samples, and its estimate is within a tenth.
pub const SHORTEST_DISTANCE: usize = 32 << 10;
/// The mean distance of a thread with no debt. It rises while the table of live samples is full.
pub static DISTANCE: AtomicUsize = AtomicUsize::new(SHORTEST_DISTANCE);

/// About two hundred times what a sample takes, and each of its frames.
const DEBT_OF_SAMPLE: Duration = Duration::from_micros(100);
const DEBT_OF_FRAME: Duration = Duration::from_micros(5);
/// So a burst of some thousand samples is taken in full.
const FREE_DEBT: Duration = Duration::from_millis(500);
const DEBT_PER_DOUBLING: Duration = Duration::from_millis(2);
const MOST_DOUBLINGS: u32 = 24;
const BLOCKS_BETWEEN_CHECKPOINTS: usize = 256;

pub const LINES: usize = usize::BITS as usize;
/// Sizes below this share a line.
pub const SMALL: usize = 1024;

#[derive(Clone, Copy)]
struct Line {
    /// The mean distance with which the countdown was drawn. `None` where it leads to a checkpoint.
    distance: Option<f64>,
    /// When the debt will have been paid.
    paid_at: Option<Instant>,
}

thread_local! {
    static SEED: Cell<Option<u64>> = const { Cell::new(None) };
    static STATES: [Cell<Line>; LINES] = const { [const { Cell::new(Line { distance: None, paid_at: None }) }; LINES] };
}

#[inline(always)]
pub const fn line_of(size: usize) -> usize {
    (size | (SMALL / 2)).ilog2() as usize
}

/// Counts a block, unless it reaches the end of its countdown, which is the bytes up to the next point or checkpoint.
/// Then it may be a sample.
#[inline(always)]
pub fn passes(size: usize) -> bool {
    with_countdowns(|countdowns| {
        let countdown = &countdowns[line_of(size)];
        countdown.get().checked_sub(size).map(|rest| countdown.set(rest)).is_some()
    })
}

pub fn never_again(size: usize) {
    with_countdowns(|countdowns| countdowns[line_of(size)].set(usize::MAX));
}

/// That a block holds a point.
pub fn chance(size: usize, distance: f64) -> f64 {
    -(-(size as f64) / distance).exp_m1()
}

/// From 0 to below 1. fastrand's own generator asks for the current thread, which may allocate.
pub fn random() -> f64 {
    static THREADS: AtomicUsize = AtomicUsize::new(1);
    let first = || (THREADS.fetch_add(1, Relaxed) as u64) << 32 ^ &raw const THREADS as u64;
    let mut generator = fastrand::Rng::with_seed(SEED.get().unwrap_or_else(first));
    let number = generator.f64();
    SEED.set(Some(generator.get_seed()));
    number
}

fn exponential(mean: f64) -> usize {
    (-(1.0 - random()).ln() * mean) as usize
}

impl Line {
    fn distance_at(self, now: Instant) -> f64 {
        let debt = self.paid_at.map_or(Duration::ZERO, |paid_at| paid_at.saturating_duration_since(now));
        let doublings = debt.saturating_sub(FREE_DEBT).as_micros() / DEBT_PER_DOUBLING.as_micros();
        DISTANCE.load(Relaxed) as f64 * f64::from(1u32 << doublings.min(MOST_DOUBLINGS.into()))
    }
}

/// For a block that did not [pass](passes): if it is a sample, the chance that it had.
pub fn draw(size: usize, now: Instant) -> Option<f64> {
    let line = STATES.with(|lines| lines[line_of(size)].get());
    if let Some(distance) = line.distance {
        return Some(chance(size, distance));
    }
    let beyond_checkpoint = size - with_countdowns(|countdowns| countdowns[line_of(size)].get()).min(size);
    let distance = line.distance_at(now);
    (exponential(distance) < beyond_checkpoint).then(|| chance(size, distance))
}

/// Starts the next countdown after such a block. If that was a sample, it had so many frames.
pub fn restart(size: usize, now: Instant, frames: Option<usize>) {
    let mut line = STATES.with(|lines| lines[line_of(size)].get());
    if let Some(frames) = frames {
        let earlier = line.paid_at.unwrap_or(now).max(now);
        line.paid_at = Some(earlier + DEBT_OF_SAMPLE + DEBT_OF_FRAME * frames as u32);
    }
    let distance = line.distance_at(now);
    let (point, checkpoint) =
        (exponential(distance), size.saturating_mul(BLOCKS_BETWEEN_CHECKPOINTS).max(4 * SHORTEST_DISTANCE));
    line.distance = (point <= checkpoint).then_some(distance);
    STATES.with(|lines| lines[line_of(size)].set(line));
    with_countdowns(|countdowns| countdowns[line_of(size)].set(point.min(checkpoint)));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples and the estimated bytes of so many blocks, of which one comes at each `step` of time.
    fn simulate(size: usize, blocks: u32, start: Instant, step: Duration) -> (u32, f64) {
        let (mut samples, mut bytes) = (0, 0.0);
        for block in 0..blocks {
            if !passes(size) {
                let now = start + step * block;
                let chance = draw(size, now);
                samples += u32::from(chance.is_some());
                bytes += chance.map_or(0.0, |chance| size as f64 / chance);
                restart(size, now, chance.map(|_| 0));
            }
        }
        (samples, bytes)
    }

    #[test]
    fn estimates_are_unbiased_at_any_pace() {
        SEED.set(Some(1));
        for size in [24, 1000, 40_000, 3 << 20] {
            for step in [Duration::from_nanos(20), Duration::from_micros(200)] {
                let blocks = 20_000_000 >> if size > 1000 && step.as_micros() > 0 { 10 } else { 0 };
                STATES.with(|lines| lines[line_of(size)].set(Line { distance: None, paid_at: None }));
                let (_, bytes) = simulate(size, blocks, Instant::now(), step);
                let ratio = bytes / (size as f64 * f64::from(blocks));
                assert!((0.95..1.05).contains(&ratio), "{ratio} for {size} bytes each {step:?}");
            }
        }
    }

    #[test]
    fn a_flood_takes_few_samples_and_the_pace_recovers() {
        SEED.set(Some(2));
        let (start, size) = (Instant::now(), 1 << 20);
        let (flood, _) = simulate(size, 20_000_000, start, Duration::from_nanos(50));
        assert!(flood < 16_000, "{flood} samples in a second");
        let (later, _) = simulate(size, 1000, start + Duration::from_secs(2), Duration::from_millis(1));
        assert!(later >= 1000 - BLOCKS_BETWEEN_CHECKPOINTS as u32, "{later}");
    }
}

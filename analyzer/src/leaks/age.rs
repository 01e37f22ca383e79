//! What a pile's times of birth say of it: a leak, a cache that was filled once, or one huge request.

use serde::{Deserialize, Serialize};

use crate::analysis::sites::Birth;
use crate::evidence::LONGEST_REQUEST_S;

/// A pile that has stood still for less than this may only be between two steps.
const LEAST_QUIET_S: f64 = 1.0;

/// The likeliest leak first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Growing,
    Burst,
    FilledOnce,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Age {
    pub pattern: Pattern,
    /// The uptimes between which all but the first and the last fiftieth of the bytes were born.
    pub from_s: f64,
    pub to_s: f64,
    /// Between those.
    pub bytes_per_s: f64,
    /// Of the bytes, from 0 to 1: those born in the later half of the run.
    pub recent_share: f64,
}

/// The run, as the births of the whole live heap show it.
pub struct Timeline {
    /// The last birth. A JVM that is out of memory may go on collecting long after it.
    pub now_s: f64,
    epoch_s: f64,
    /// The bytes born in the last quarter, if memory ran out.
    born_last: Option<f64>,
}

fn total(births: &[Birth]) -> f64 {
    births.iter().map(|birth| birth.bytes as f64).sum()
}

/// Births are taken to be even within an epoch.
fn born_after(births: &[Birth], time_s: f64) -> f64 {
    let share = |birth: &Birth| ((birth.until_s - time_s) / (birth.until_s - birth.uptime_s).max(1e-3)).clamp(0.0, 1.0);
    births.iter().map(|birth| birth.bytes as f64 * share(birth)).sum()
}

/// The uptime by which `share` of the bytes were born.
fn time_of(births: &[Birth], share: f64) -> Option<f64> {
    let mut left = share * total(births);
    let birth = births.iter().find(|birth| {
        left -= birth.bytes as f64;
        left <= 0.0 && birth.bytes > 0
    })?;
    Some(birth.until_s + left / birth.bytes as f64 * (birth.until_s - birth.uptime_s))
}

impl Timeline {
    pub fn new(heap: &[Birth], uptime_s: f64, out_of_memory: bool) -> Option<Self> {
        let last = heap.last()?;
        let now_s = if out_of_memory { last.until_s } else { uptime_s.max(last.until_s) };
        let born_last = out_of_memory.then(|| born_after(heap, 0.75 * now_s));
        Some(Self { now_s, epoch_s: heap[0].until_s - heap[0].uptime_s, born_last })
    }

    /// `was_adding` says that memory ran out in a method that allocates the pile.
    pub fn age(&self, births: &[Birth], was_adding: bool) -> Option<Age> {
        let (now, from_s, to_s) = (self.now_s, time_of(births, 0.02)?, time_of(births, 0.98)?);
        // In a full heap a leak slows to a trickle or stalls, but it is still what takes the room.
        let takes_the_rest = was_adding || self.born_last.is_some_and(|all| born_after(births, 0.75 * now) > all / 4.0);
        let pattern = if now - to_s >= (to_s - from_s).max(now / 4.0).max(LEAST_QUIET_S) && !takes_the_rest {
            Pattern::FilledOnce
        } else if from_s >= now * 2.0 / 3.0 && to_s - from_s <= LONGEST_REQUEST_S.max(2.0 * self.epoch_s) {
            Pattern::Burst
        } else {
            Pattern::Growing
        };
        let bytes_per_s = 0.96 * total(births) / (to_s - from_s).max(1e-3);
        Some(Age { pattern, from_s, to_s, bytes_per_s, recent_share: born_after(births, now / 2.0) / total(births) })
    }

    /// Whether an uptime is in the later half of the run.
    pub fn is_recent(&self, uptime_ms: u64) -> bool {
        uptime_ms as f64 / 1e3 > self.now_s / 2.0
    }
}

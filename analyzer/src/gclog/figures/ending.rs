//! How a run ends: whether the collector is thrashing, and whether Metaspace has run out.

use crate::gclog::event::{Event, Kind};
use crate::gclog::report::FloorPoint;

/// Emergencies are one streak while the program runs for less than this many times their length in between.
const LONGEST_BREAK: f64 = 3.0;
/// Thrashing is a streak of this many, which takes this share of the time and leaves this share of what it finds.
const LEAST_EMERGENCIES: u64 = 8;
const LEAST_SHARE: f64 = 0.5;
const LEAST_KEPT: f64 = 0.7;
/// A JVM that gives up may still collect a few times while it exits.
const LAST_WORDS: u64 = 4;
const MOST_DUMPS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Streak {
    began: f64,
    ended: f64,
    longest: f64,
    stopped: f64,
    count: u64,
    /// The sums of the heap before and after its collections.
    found: f64,
    kept: f64,
    /// Ordinary collections since.
    calm: u64,
}

#[derive(Default)]
pub struct Ending {
    streak: Option<Streak>,
    /// The time in which some thread waited for memory, and when the last wait ended.
    pub stalled_s: f64,
    stalled_until: f64,
    /// Metaspace's size, if known, at a last resort that freed none of it, and the collections since.
    last_resort: Option<(Option<u64>, u64)>,
    /// Collections that the growth of Metaspace set off.
    pub for_classes: u64,
    /// The collections that came with a heap dump.
    pub dumps: Vec<FloorPoint>,
}

impl Ending {
    /// `span` is when the event began and ended.
    pub fn add(&mut self, event: &Event, span: Option<(f64, f64)>, is_emergency: bool) {
        if let Some((start, end)) = span {
            self.add_to_streak(event, start, end, is_emergency);
            if event.kind == Kind::Stall {
                self.stalled_s += (end - start.max(self.stalled_until)).max(0.0);
                self.stalled_until = self.stalled_until.max(end);
            }
        }
        if let Some((_, since)) = &mut self.last_resort {
            *since += u64::from(event.heap.is_some());
        }
        let cause = event.cause.as_str();
        if cause.starts_with("Metadata") {
            self.for_classes += 1;
        }
        if cause.starts_with("Metadata GC Clear Soft") || cause.starts_with("Last ditch") {
            let is_in_vain = event.metaspace.is_none_or(|metaspace| metaspace.after >= metaspace.before / 50 * 49);
            self.last_resort = is_in_vain.then(|| (event.metaspace.map(|metaspace| metaspace.after), 0));
        } else if let Some(heap) =
            event.heap.filter(|_| cause.starts_with("Heap Dump") && self.dumps.len() < MOST_DUMPS)
        {
            let uptime_s = span.map(|(_, end)| end);
            self.dumps.push(FloorPoint { uptime_s, live_bytes: heap.after, exact: true, allocated_bytes: 0.0 });
        }
    }

    fn add_to_streak(&mut self, event: &Event, start: f64, end: f64, is_emergency: bool) {
        match &mut self.streak {
            Some(streak) if !is_emergency => streak.calm += u64::from(event.heap.is_some()),
            Some(streak) if start - streak.ended <= LONGEST_BREAK * streak.longest.max(event.seconds) => {
                // Threads that stall together are one emergency.
                streak.count += u64::from(start >= streak.ended - 1e-3);
                streak.stopped += (end - start.max(streak.ended)).max(0.0);
                streak.ended = streak.ended.max(end);
                streak.longest = streak.longest.max(event.seconds);
                streak.calm = 0;
                streak.found += event.heap.map_or(0.0, |heap| heap.before as f64);
                streak.kept += event.heap.map_or(0.0, |heap| heap.after as f64);
            }
            _ if is_emergency => {
                let seconds = event.seconds;
                self.streak = Some(Streak {
                    began: start,
                    ended: end,
                    longest: seconds,
                    stopped: seconds,
                    count: 1,
                    ..Streak::default()
                });
            }
            _ => {}
        }
    }

    /// If the run ends in it: when it began, and the share of the time that it takes.
    pub fn thrashing(&self) -> Option<(f64, f64)> {
        let streak = self.streak.filter(|streak| streak.count >= LEAST_EMERGENCIES && streak.calm <= LAST_WORDS)?;
        let share = streak.stopped / (streak.ended - streak.began).max(1e-9);
        (share >= LEAST_SHARE && streak.kept >= LEAST_KEPT * streak.found).then_some((streak.began, share.min(1.0)))
    }

    pub fn has_exhausted_metaspace(&self) -> bool {
        self.last_resort.is_some_and(|(size, since)| size.is_some() || since <= LAST_WORDS)
    }

    /// What was in use when it ran out. The limit also counts the unused ends of each loader's chunks, so it may be far more.
    pub fn full_metaspace(&self) -> Option<u64> {
        self.last_resort?.0
    }
}

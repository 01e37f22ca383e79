//! Estimates of the live set. Promoted garbage looks exactly like a leak, so the heap is measured only where
//! old garbage has just been reclaimed.

use super::thinned::{Merge, Thinned};
use crate::gclog::event::{Event, Kind};
use crate::gclog::report::FloorPoint;

impl Merge for FloorPoint {
    fn merge(&mut self, later: &Self) {
        if later.live_bytes <= self.live_bytes {
            *self = *later;
        }
    }
}

/// The estimates for one area.
#[derive(Default)]
pub struct Floor {
    points: Thinned<FloorPoint, 256>,
    /// How many collections gave one.
    pub collections: u64,
}

impl Floor {
    fn add(&mut self, point: FloorPoint) {
        self.points.push(point.allocated_bytes, point);
        self.collections += 1;
    }

    pub fn points(&self) -> Vec<FloorPoint> {
        self.points.iter().copied().collect()
    }
}

/// The old garbage has been found, and the collections that follow may reclaim more of it. The lowest that the
/// heap gets before the next marking is the estimate.
#[derive(Default)]
struct Reclaiming {
    /// The id of the concurrent cycle that began this. Shenandoah frees memory twice in one.
    cycle: Option<u32>,
    lowest: Option<FloorPoint>,
    /// Young collections since the lowest.
    since: u32,
}

#[derive(Default)]
pub struct Floors {
    pub heap: Floor,
    pub metaspace: Floor,
    /// The heap after every collection, which the live set can't exceed.
    pub ceiling: Floor,
    /// The ceiling before old garbage was first reclaimed.
    early: Floor,
    reclaiming: Option<Reclaiming>,
    metaspace_due: bool,
}

impl Floors {
    pub fn add(&mut self, event: &Event, uptime_s: Option<f64>, allocated_bytes: f64) {
        let whole_heap = matches!(event.kind, Kind::Full | Kind::MajorCycle | Kind::Degenerated);
        let exact = event.kind == Kind::Full || (whole_heap && event.live.is_some());
        let at = |live_bytes| FloorPoint { uptime_s, allocated_bytes, live_bytes, exact };
        let marked = matches!(event.kind, Kind::Remark | Kind::OldMarking);

        // Classes are unloaded with the old generation, and the next figure for Metaspace shows it.
        self.metaspace_due |= whole_heap || marked;
        if let Some(usage) = event.metaspace
            && std::mem::take(&mut self.metaspace_due)
        {
            self.metaspace.add(at(usage.after));
        }

        // A log can start between a marking and its mixed collections.
        if marked || (event.kind == Kind::Mixed && self.reclaiming.is_none()) {
            self.settle(0);
            self.reclaiming = Some(Reclaiming::default());
        }
        let Some(heap) = event.heap else { return };
        // The whole heap is often logged in megabytes, and its generations in kilobytes.
        let generations = event.young.zip(event.old).map(|(young, old)| young.plus(old).after);
        let after = generations.filter(|sum| (heap.after..heap.after + (1 << 20)).contains(sum)).unwrap_or(heap.after);
        let point = at(event.live.unwrap_or(after));
        self.ceiling.add(point);
        if whole_heap && self.reclaiming.as_ref().is_none_or(|open| open.cycle.is_none() || open.cycle != event.id) {
            self.settle(2);
            // A concurrent cycle's figure includes what was allocated while it ran, so a later one may be lower.
            if exact || event.kind.is_pause() {
                return self.heap.add(point);
            }
            self.reclaiming = Some(Reclaiming { cycle: event.id.or(Some(0)), ..Reclaiming::default() });
        }
        match &mut self.reclaiming {
            Some(open) if open.lowest.is_none_or(|lowest| point.live_bytes < lowest.live_bytes) => {
                (open.lowest, open.since) = (Some(point), 0);
            }
            Some(open) => {
                open.since = open.since.saturating_add(u32::from(matches!(event.kind, Kind::Young | Kind::MinorCycle)))
            }
            None if self.heap.collections == 0 => self.early.add(point),
            None => {}
        }
    }

    pub fn finish(&mut self) {
        self.settle(2);
    }

    /// Takes the lowest point so far. After a marking, the heap must have been higher for `since` collections.
    fn settle(&mut self, since: u32) {
        let done = self.reclaiming.take().filter(|open| open.cycle.is_some() || open.since >= since);
        if let Some(point) = done.and_then(|open| open.lowest) {
            self.heap.add(point);
        }
    }

    /// If the first old collection finds little garbage, what the young ones left behind was alive all along.
    /// A program that fills its heap in seconds leaves no other trace of how it got there.
    pub fn early_points(&self) -> Vec<FloorPoint> {
        let early = self.early.points();
        let Some((first, last)) = self.heap.points.iter().next().zip(early.last()) else { return Vec::new() };
        let garbage = last.live_bytes.saturating_sub(first.live_bytes);
        // What garbage there was is taken to have piled up evenly.
        let alive = |point: &FloorPoint| {
            let dead = garbage as f64 * point.allocated_bytes / last.allocated_bytes.max(1.0);
            FloorPoint { live_bytes: point.live_bytes.saturating_sub(dead as u64), ..*point }
        };
        if garbage < last.live_bytes / 4 { early.iter().map(alive).collect() } else { Vec::new() }
    }
}

//! Joins the lines of a unified record, which may be far apart, into one event.

use std::collections::VecDeque;

use super::event::{Event, Kind, Signs, Trouble, Usage};
use super::parse::Detail;

/// Details of the records that have not ended. Few are open at once: a major cycle and the minor ones inside it.
#[derive(Default)]
pub struct Assembler {
    open: VecDeque<Open>,
}

#[derive(Default)]
struct Open {
    id: u32,
    signs: Signs,
    trouble: Trouble,
    young: Option<Usage>,
    old: Option<Usage>,
    young_regions: Option<Usage>,
    old_regions: Usage,
    metaspace: Option<Usage>,
    in_generation_table: bool,
    live_young: u64,
    live_old: Option<u64>,
    allocated: Option<u64>,
    promoted: Option<u64>,
}

impl Assembler {
    pub fn add(&mut self, id: u32, detail: Detail) {
        let index = self.open.iter().rposition(|open| open.id == id).unwrap_or_else(|| {
            if self.open.len() == 8 {
                self.open.pop_front();
            }
            self.open.push_back(Open { id, ..Open::default() });
            self.open.len() - 1
        });
        let open = &mut self.open[index];
        match detail {
            Detail::Young(usage, signs) => (open.young, open.signs) = (Some(usage), open.signs | signs),
            Detail::Old(usage, signs) => (open.old, open.signs) = (Some(usage), open.signs | signs),
            Detail::YoungRegions(count) => {
                open.young_regions = Some(count.plus(open.young_regions.unwrap_or_default()))
            }
            Detail::OldRegions(count) => open.old_regions = count.plus(open.old_regions),
            Detail::Metaspace(usage) => open.metaspace = Some(usage),
            Detail::Trouble(trouble) => open.trouble |= trouble,
            Detail::GenerationTable => open.in_generation_table = true,
            Detail::Used { old, usage } if std::mem::take(&mut open.in_generation_table) => {
                *(if old { &mut open.old } else { &mut open.young }) = Some(usage);
            }
            Detail::Used { .. } => {}
            Detail::Live { old: true, bytes } => open.live_old = Some(bytes),
            Detail::Live { old: false, bytes } => open.live_young = bytes,
            // The young generation's row comes first. The old one's would count promotions.
            Detail::Allocated(bytes) if open.old.is_none() => open.allocated = Some(bytes),
            Detail::Allocated(_) => {}
            Detail::Promoted(bytes) => open.promoted = Some(bytes.saturating_add(open.promoted.unwrap_or(0))),
        }
    }

    /// Gives `event` the details that came before it.
    pub fn complete(&mut self, event: &mut Event, region_size: Option<u64>) {
        if event.kind == Kind::Phase {
            return;
        }
        let index = self.open.iter().rposition(|open| Some(open.id) == event.id);
        let Some(open) = index.and_then(|index| self.open.remove(index)) else { return };
        event.signs |= open.signs;
        event.trouble |= open.trouble;
        (event.young, event.old, event.metaspace) = (open.young, open.old, open.metaspace);
        event.live = open.live_old.map(|old| old + open.live_young);
        (event.allocated_meanwhile, event.promoted) = (open.allocated, open.promoted);
        if let (Some(young), Some(heap)) = (open.young_regions, event.heap) {
            let size =
                region_size.unwrap_or_else(|| infer_region_size(heap.before, young.plus(open.old_regions).before));
            let (young, old) = (young.times(size), open.old_regions.times(size));
            event.signs |= Signs::G1;
            event.young = Some(young);
            event.old = Some(Usage { capacity: heap.capacity.saturating_sub(young.capacity), ..old });
        }
    }
}

/// A G1 region is a power of two and at least 1 MiB, and those in use are mostly full.
fn infer_region_size(used: u64, regions: u64) -> u64 {
    (used / regions.max(1) * 9 / 10).next_power_of_two().max(1 << 20)
}

/// Serial and CMS before Java 17 log a full collection inside the young one that it replaced. The young one
/// ends last, with the lower id and a duration that covers both.
pub fn encloses(young: &Event, full: &Event) -> bool {
    young.kind == Kind::Young && young.id.is_some_and(|id| id.checked_add(1) == full.id)
}

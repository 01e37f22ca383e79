//! Joins the events of one collection, which share a `gcId`, into the record that a GC log would have for it.

use std::collections::BTreeMap;

use super::chunk::Value;
use crate::gclog::feed::{Event, Kind, Signs, Trouble, Usage, cause};

pub const EVENTS: [&str; 8] = [
    "jdk.GarbageCollection",
    "jdk.G1GarbageCollection",
    "jdk.GCHeapSummary",
    "jdk.G1HeapSummary",
    "jdk.PSHeapSummary",
    "jdk.MetaspaceSummary",
    "jdk.EvacuationFailed",
    "jdk.PromotionFailed",
];

/// What the recording calls each collector.
const COLLECTORS: [(&str, Kind, Signs); 13] = [
    ("G1New", Kind::Young, Signs::G1),
    ("G1Old", Kind::Remark, Signs::G1),
    ("G1Full", Kind::Full, Signs::G1),
    ("DefNew", Kind::Young, Signs::DEF_NEW),
    ("SerialOld", Kind::Full, Signs::TENURED),
    ("ParallelScavenge", Kind::Young, Signs::PARALLEL),
    ("ParallelOld", Kind::Full, Signs::PARALLEL),
    ("ParNew", Kind::Young, Signs::PAR_NEW),
    ("ConcurrentMarkSweep", Kind::Remark, Signs::CMS),
    ("Z", Kind::MajorCycle, Signs::ZGC),
    ("ZGC Major", Kind::MajorCycle, Signs::ZGC),
    ("ZGC Minor", Kind::MinorCycle, Signs::ZGC),
    ("Shenandoah", Kind::MajorCycle, Signs::SHENANDOAH),
];

/// A record, with its times in seconds since 1970.
pub struct Collection {
    pub start_s: f64,
    pub end_s: f64,
    pub event: Event,
}

impl Collection {
    /// Whether it found the old generation's garbage.
    pub fn is_marking(&self) -> bool {
        matches!(self.event.kind, Kind::Full | Kind::Remark | Kind::MajorCycle)
    }
}

#[derive(Default)]
struct Open {
    event: Event,
    end_s: Option<f64>,
    /// Of a concurrent cycle.
    paused_s: f64,
    is_mixed: bool,
    /// One bit for the summary before, and one for that after.
    summaries: u8,
    has_waited: bool,
}

#[derive(Default)]
pub struct Collections(BTreeMap<u32, Open>);

impl Collections {
    pub fn add(&mut self, name: &str, value: Value) -> Option<()> {
        let open = self.0.entry(value.int("gcId")?).or_default();
        let event = &mut open.event;
        let is_after = || value.text("when").is_some_and(|when| when == "After GC");
        let set = |usage: &mut Option<Usage>, used: u64, capacity: Option<u64>| {
            let usage = usage.get_or_insert(Usage { before: used, after: used, capacity: 0 });
            *(if is_after() { &mut usage.after } else { &mut usage.before }) = used;
            usage.capacity = capacity.unwrap_or(0);
        };
        match name {
            "jdk.GarbageCollection" => {
                let collector = value.text("name")?;
                (_, event.kind, event.signs) = *COLLECTORS.iter().find(|(name, ..)| *name == collector)?;
                event.cause = cause(value.text("cause").unwrap_or_default().as_bytes());
                event.seconds = value.seconds("duration")?;
                open.paused_s = value.seconds("sumOfPauses")?;
                open.end_s = Some(value.date("startTime")? + event.seconds);
            }
            "jdk.G1GarbageCollection" => open.is_mixed = value.text("type")? == "Mixed",
            "jdk.GCHeapSummary" => {
                set(&mut event.heap, value.size("heapUsed")?, value.get("heapSpace")?.size("committedSize"));
                open.summaries |= 1 << u8::from(is_after());
            }
            "jdk.G1HeapSummary" => {
                set(&mut event.young, value.size("edenUsedSize")? + value.size("survivorUsedSize")?, None)
            }
            "jdk.PSHeapSummary" => {
                let old = value.get("oldObjectSpace")?;
                set(&mut event.old, old.size("used")?, old.size("size"));
            }
            "jdk.MetaspaceSummary" => {
                let metaspace = value.get("metaspace")?;
                set(&mut event.metaspace, metaspace.size("used")?, metaspace.size("committed"));
            }
            "jdk.EvacuationFailed" => event.trouble |= Trouble::EVACUATION_FAILURE,
            _ => event.trouble |= Trouble::PROMOTION_FAILURE,
        }
        Some(())
    }

    /// At the end of a chunk: those that have ended, in order. A cycle that is under way waits for one more chunk.
    pub fn take_ended(&mut self) -> Vec<Collection> {
        let mut ended = Vec::new();
        self.0.retain(|_, open| {
            let Some(end_s) = open.end_s else { return !std::mem::replace(&mut open.has_waited, true) };
            let mut event = Event { stamped_at_end: true, ..open.event };
            let start_s = end_s - event.seconds;
            if open.is_mixed {
                event.kind = Kind::Mixed;
            }
            // The summaries of a marking are far apart, with young collections between them.
            if open.summaries != 0b11 || event.kind == Kind::Remark {
                (event.heap, event.young, event.old) = (None, None, None);
            }
            if event.kind.is_pause() {
                event.seconds = open.paused_s;
            } else if open.paused_s > 0.0 {
                let pauses =
                    Event { kind: Kind::Phase, seconds: open.paused_s, stamped_at_end: true, ..Event::default() };
                ended.push(Collection { start_s, end_s, event: Event { signs: event.signs, ..pauses } });
            }
            ended.push(Collection { start_s, end_s, event });
            false
        });
        ended.sort_by(|a, b| a.end_s.total_cmp(&b.end_s));
        ended
    }
}

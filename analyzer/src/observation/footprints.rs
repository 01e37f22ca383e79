//! The process's memory by part, from native memory tracking, the kernel's maps and an `hs_err` file.

use std::ops::Range;

use super::timeline::{Entry, Timeline};
use super::{Observation, threads};
use crate::analysis::sites::Site;
use crate::evidence::{
    Change, Footprint, Limit, LimitKind, Measure, MemoryKind, Part, Portion, Pressure, Reading, Source, THREAD_BYTES,
    Usage,
};
use crate::snapshots::{Caller, Crash, Ending, Filed, Maps, Nmt};

/// A living process with this share of its limit resident is about to meet it.
const NEAR_THE_LIMIT: f64 = 0.9;
/// A count alone can't tell threads that leak from a pool that fills, and a web server's has this many by default.
const USUAL_POOL: u64 = 200;
/// The most that Linux can number.
const MOST_THREADS: u64 = 1 << 22;

fn of_series<T>(source: Source, timeline: &Timeline<T>, footprint: Footprint) -> Observation {
    let footprint = Footprint { source, is_untimed: !timeline.is_timed, ..footprint };
    Observation { source, files: timeline.files(), footprint: Some(footprint), ..Observation::default() }
}

pub fn of_nmt(timeline: &Timeline<Nmt>) -> Observation {
    let last = timeline.last();
    let measure = if last.resident().is_some() { Measure::Resident } else { Measure::Committed };
    let mut footprint = Footprint { measure, limit: last.limit, ..Footprint::default() };
    let mut counts = Vec::new();
    let mut record = |seconds, parts: Vec<(Part, u64)>, resident: Option<u64>, threads: Option<u64>| {
        for (part, bytes) in parts {
            footprint.record(part, Reading { seconds, bytes });
        }
        if let Some(bytes) = resident {
            footprint.record_resident(Reading { seconds, bytes });
        }
        counts.extend(threads.map(|count| Reading { seconds, bytes: count.min(MOST_THREADS) * THREAD_BYTES }));
    };
    // A diff alone is two readings.
    if last.is_diff && timeline.entries.len() == 1 {
        record(-1.0, last.parts_at_baseline(), last.resident().map(|[then, _]| then), last.threads_at_baseline);
    }
    for Entry { seconds, content: nmt, .. } in &timeline.entries {
        record(*seconds, nmt.parts(), nmt.resident().map(|[_, now]| now), nmt.threads);
    }
    let unit = timeline.entries.iter().map(|entry| entry.content.unit).max().unwrap_or(1);
    for portion in &mut footprint.parts {
        portion.limit_bytes = last.max_heap_bytes.filter(|_| portion.part == Part::Heap);
        // In gigabytes, one more may be a megabyte more that was rounded up.
        if unit > 1 << 20 && portion.bytes < portion.course[0].bytes + 2 * unit {
            portion.course.clear();
        }
    }
    let change = match timeline.judge(&counts, threads::LEAST_GROWTH * THREAD_BYTES) {
        Some(Change::Grew(growth)) if growth.bytes < USUAL_POOL * THREAD_BYTES => Some(Change::Rose(growth)),
        change => change,
    };
    let (source, bytes) = (Source::Nmt, counts.last().map(|reading| reading.bytes));
    let threads = Usage { source, memory: MemoryKind::Threads, bytes, is_estimate: true, change, ..Usage::default() };
    let callers = last.callers.iter().map(|caller| (caller.part, site(caller))).collect();
    Observation { usage: vec![threads], callers, ..of_series(source, timeline, footprint) }
}

fn site(caller: &Caller) -> Site {
    let frames = vec![caller.frame.clone()];
    Site { bytes: caller.bytes, objects: 0, frames, inside: None, estimated: false, caller_unknown: false }
}

pub fn of_maps(timeline: &Timeline<Maps>, heap: Option<&Range<u64>>, max_heap: Option<u64>) -> Observation {
    let mut footprint = Footprint::default();
    for entry in &timeline.entries {
        let reading = |bytes| Reading { seconds: entry.seconds, bytes };
        for (part, bytes) in entry.content.parts(heap.cloned(), max_heap) {
            footprint.record(part, reading(bytes));
        }
        footprint.record_resident(reading(entry.content.resident()));
    }
    of_series(Source::Smaps, timeline, footprint)
}

/// `nmt` is the summary that the same file has.
pub fn of_crash(filed: &Filed, crash: &Crash, nmt: Option<&Nmt>) -> Observation {
    let source = Source::CrashLog;
    let libraries = crash.malloc_live.zip(nmt).map(|(all, nmt)| all.saturating_sub(nmt.malloc_bytes));
    // glibc counts as kept even the pages that it has given back.
    let in_use = [crash.heap_used, crash.resident_of_files, crash.malloc_live, crash.metaspace_committed];
    let room = crash.resident.map(|resident| resident.saturating_sub(in_use.into_iter().flatten().sum()));
    // A JVM that is refused its first heap has none to describe.
    let heap = crash.heap_committed.or(crash.max_heap.filter(|_| crash.ending == Ending::Refused).map(|_| 0));
    let parts = [
        (Part::Heap, heap, crash.max_heap),
        (Part::Metaspace, crash.metaspace_committed, crash.max_metaspace),
        (Part::Code, crash.code_used, None),
        (Part::Libraries, libraries, None),
        (Part::Allocator, crash.malloc_kept.zip(room).map(|(kept, room)| kept.min(room)), None),
        (Part::MappedFiles, crash.resident_of_files, None),
    ];
    let portion = |(part, bytes, limit_bytes): (Part, Option<u64>, _)| {
        Some(Portion { limit_bytes, ..Portion::new(part, bytes?) })
    };
    let limit = limit(crash);
    let anonymous = crash.resident.map(|resident| resident.saturating_sub(crash.resident_of_files.unwrap_or(0)));
    let is_near = limit.zip(anonymous).is_some_and(|(limit, held)| held as f64 >= NEAR_THE_LIMIT * limit.bytes as f64);
    let footprint = Footprint {
        source,
        measure: Measure::Committed,
        parts: parts.into_iter().filter_map(portion).collect(),
        resident_bytes: crash.resident,
        uptime_s: crash.uptime_s,
        limit,
        pressure: match crash.ending {
            Ending::Refused => Some(Pressure::Exhausted),
            Ending::Alive if is_near => Some(Pressure::Crowded),
            _ => None,
        },
        ..Footprint::default()
    };
    let mut usage =
        vec![Usage { source, memory: MemoryKind::Direct, limit_bytes: crash.max_direct, ..Usage::default() }];
    if let Ending::RanOut(memory) = crash.ending {
        // The JVM has collected all that it could, so what is in use is alive.
        let (bytes, limit_bytes) = match memory {
            MemoryKind::Heap => (crash.heap_used, crash.max_heap),
            MemoryKind::Metaspace => (crash.metaspace_committed, crash.max_metaspace),
            _ => (None, None),
        };
        usage.push(Usage {
            source,
            memory,
            bytes,
            limit_bytes,
            pressure: Some(Pressure::Exhausted),
            ..Usage::default()
        });
    }
    let (files, has_ended) = (vec![filed.file.clone()], crash.ending != Ending::Alive);
    Observation { source, files, has_ended, usage, footprint: Some(footprint), ..Observation::default() }
}

fn limit(crash: &Crash) -> Option<Limit> {
    // A machine that has far more than this JVM could take was filled by others, or is not what refused it.
    let could_take = crash.max_heap.unwrap_or(0) + crash.resident.unwrap_or(0);
    let machine = crash.physical.filter(|&physical| crash.ending == Ending::Refused && could_take > physical / 2);
    let limits = [
        (crash.container_limit, LimitKind::Container),
        (crash.max_ram, LimitKind::MaxRam),
        (machine, LimitKind::Machine),
    ];
    limits
        .into_iter()
        .filter_map(|(bytes, set_by)| Some(Limit { bytes: bytes?, set_by }))
        .min_by_key(|limit| limit.bytes)
}

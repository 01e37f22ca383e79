//! What a watch of a running JVM says.

use super::{Counted, Course, Observation, recorded, suspect};
use crate::analysis::ClassAmount;
use crate::evidence::{
    CLASS_BYTES, Change, Footprint, Holding, Limit, LimitKind, Measure, MemoryKind, Part, Pressure, Reading, Source,
    Usage,
};
use crate::gclog::Verdict;
use crate::leaks::{Count, Kind, Sampling, Sign, Suspect};
use crate::recording::{Gauge, Recording};
use crate::snapshots::{self, Content, Row};
use crate::trend;
use crate::watch::{Ending, Glance, HeapGlance, Obstacle, Printed, Watched};

/// Less growth of live data than this doesn't matter, nor does less than a fiftieth of it.
const LEAST_GROWTH: u64 = 1 << 20;
/// With fewer collections, a heap may only seem to be level or to grow.
const LEAST_COLLECTIONS: usize = 4;
/// A process with this share of its container's limit is about to meet it.
const NEAR_THE_LIMIT: f64 = 0.9;

/// The watch's own observation comes first. `app` are the user's packages, if they gave any.
pub fn of_watch(watched: &Watched, recording: Option<&Recording>, app: &[String], has_dump: bool) -> Vec<Observation> {
    let mut recorded =
        recording.map(|recording| Observation { footprint: None, ..recorded::of_recording(recording, app, has_dump) });
    let mut sampling = recorded.as_mut().and_then(|recorded| recorded.sampling.take());
    // That nothing grew while nothing happened clears no one.
    let is_idle = watched.account.obstacles.contains(&Obstacle::Idle);
    if let Some(count) = watched.count.as_ref().and_then(count).filter(|_| !is_idle) {
        let sampled = sampling.unwrap_or_default();
        sampling =
            Some(Sampling { source: Source::Watch, jvm_start_s: watched.jvm_start_s, count: Some(count), ..sampled });
    }
    let threads = |glance: &Glance| Reading { seconds: glance.time_s, bytes: glance.threads };
    let (threads, thread_course) =
        recorded::threads(&watched.glances.iter().map(threads).collect::<Vec<_>>(), Source::Watch).unzip();
    let run = recording.and_then(|recording| recording.run.as_ref());
    let is_heap_judged = has_dump || run.is_some_and(|run| run.old_gen.verdict != Verdict::Inconclusive);
    let files = vec![format!("process {}", watched.account.pid)];
    let tracked = tracked(watched).map(|footprint| Observation {
        source: Source::Nmt,
        files: files.clone(),
        footprint: Some(footprint),
        ..Observation::default()
    });
    let (live, live_course) = live_data(watched).filter(|_| !is_heap_judged).unzip();
    let mut own = Observation {
        source: Source::Watch,
        files,
        pid: Some(watched.account.pid),
        usage: Vec::from_iter(live),
        courses: live_course.into_iter().chain(thread_course).collect(),
        footprint: Some(footprint(watched, recording)),
        sampling,
        watch: Some(watched.account.clone()),
        ..Observation::default()
    };
    if !has_dump {
        let heap_leaks = run.is_some_and(|run| run.old_gen.verdict == Verdict::Leak);
        own.suspects.extend(threads.into_iter().chain(classes(watched, heap_leaks)));
    }
    std::iter::once(own).chain(recorded).chain(tracked).collect()
}

/// Classes that were loaded all through the watch, long before Metaspace shows it. They may be garbage, unless the
/// collections that unload classes have also shown that the heap leaks.
fn classes(watched: &Watched, heap_leaks: bool) -> Option<Suspect> {
    /// A program that has just met its load may go on to load fewer than these.
    const LEAST_CLASSES: u64 = 200;
    let reading = |glance: &Glance| Some(Reading { seconds: glance.time_s, bytes: glance.heap?.classes * CLASS_BYTES });
    let course: Vec<Reading> = watched.glances.iter().filter_map(reading).collect();
    let Change::Grew(growth) = trend::judge(&course, LEAST_CLASSES * CLASS_BYTES)? else { return None };
    let holding = Holding {
        memory: MemoryKind::Metaspace,
        native_bytes: watched.glances.iter().rev().find_map(|glance| glance.heap)?.metaspace_bytes,
        changes: vec![(Source::Watch, if heap_leaks { Change::Grew(growth) } else { Change::Rose(growth) })],
        ..Holding::default()
    };
    Some(suspect(Source::Watch, Kind::GeneratedClasses, Sign::Part(Part::Metaspace), holding))
}

fn content(printed: &Printed) -> Option<Content> {
    Some(snapshots::parse(&printed.text).pop()?.content)
}

fn count(printed: &Printed) -> Option<Count> {
    let Content::Histogram(histogram) = content(printed)? else { return None };
    let amount = |Row { class, objects, bytes }| ClassAmount { class, objects, bytes };
    Some(Count { time_s: printed.time_s, classes: histogram.rows.into_iter().map(amount).collect() })
}

/// From the counters, which are read after a collection and not at it.
fn live_data(watched: &Watched) -> Option<(Usage, Course)> {
    let heaps: Vec<(f64, HeapGlance)> =
        watched.glances.iter().filter_map(|glance| Some((glance.time_s, glance.heap?))).collect();
    let left_by = |collections: fn(&HeapGlance) -> u64| -> Vec<Reading> {
        let after = heaps.windows(2).filter(|pair| collections(&pair[1].1) > collections(&pair[0].1));
        after.map(|pair| Reading { seconds: pair[1].0, bytes: pair[1].1.survived_bytes }).collect()
    };
    let (live, ceilings) = (left_by(|heap| heap.full_collections), left_by(|heap| heap.collections));
    let bytes = live.last().or(ceilings.last())?.bytes;
    let least = LEAST_GROWTH.max(bytes / 50);
    let judge = |course: &[Reading]| trend::judge(course, least).filter(|_| course.len() >= LEAST_COLLECTIONS);
    // What young collections leave may be garbage.
    let at_most = judge(from_the_trough(&ceilings, least)).map(|change| change.growth().map_or(change, Change::Rose));
    let change = judge(&live).or(at_most);
    let (source, limit_bytes) = (Source::Watch, watched.max_heap_bytes);
    let judged = if judge(&live).is_some() { live } else { ceilings };
    Some((
        Usage { source, bytes: Some(bytes), limit_bytes, change, ..Usage::default() },
        Course { limit_bytes, ..Course::new(source, Counted::Heap, judged, change) },
    ))
}

/// The readings from the first that is within `least` of the lowest. The fall before it is old garbage being collected,
/// which would hide growth.
fn from_the_trough(ceilings: &[Reading], least: u64) -> &[Reading] {
    let lowest = ceilings.iter().map(|left| left.bytes).min().unwrap_or(0);
    &ceilings[ceilings.iter().position(|left| left.bytes <= lowest + least).unwrap_or(0)..]
}

fn empty_footprint(watched: &Watched, source: Source) -> Footprint {
    let last_s = watched.glances.last().map(|glance| glance.time_s);
    Footprint {
        source,
        uptime_s: last_s.zip(watched.jvm_start_s).map(|(last, started)| last - started),
        limit: watched.container_limit_bytes.map(|bytes| Limit { bytes, set_by: LimitKind::Container }),
        ..Footprint::default()
    }
}

fn footprint(watched: &Watched, recording: Option<&Recording>) -> Footprint {
    let mut footprint = empty_footprint(watched, Source::Watch);
    for printed in &watched.maps {
        let Some(Content::Maps(maps)) = content(printed) else { continue };
        let at = |bytes| Reading { seconds: printed.time_s, bytes };
        footprint.record_resident(at(maps.resident()));
        for (part, bytes) in maps.parts(watched.heap_range.clone(), watched.max_heap_bytes) {
            footprint.record(part, at(bytes)).limit_bytes = watched.max_heap_bytes.filter(|_| part == Part::Heap);
        }
    }
    let has_maps = footprint.resident_bytes.is_some();
    for glance in &watched.glances {
        let at = |bytes| Reading { seconds: glance.time_s, bytes };
        if !has_maps {
            footprint.record_resident(at(glance.private_bytes));
        }
        if let Some(heap) = glance.heap.filter(|heap| heap.metaspace_bytes > 0) {
            footprint.record(Part::Metaspace, at(heap.metaspace_bytes)).limit_bytes = watched.max_metaspace_bytes;
        }
    }
    if let Some(recording) = recording {
        for &reading in recording.gauges.get(&Gauge::DirectBuffers).into_iter().flatten() {
            footprint.record(Part::Direct, reading).limit_bytes = recording.max_direct_bytes;
        }
    }
    let held = watched.glances.last().zip(watched.container_limit_bytes);
    if held.is_some_and(|(last, limit)| last.private_bytes as f64 >= NEAR_THE_LIMIT * limit as f64) {
        let has_died = watched.account.ending == Ending::Exit;
        footprint.pressure = Some(if has_died { Pressure::Exhausted } else { Pressure::Crowded });
    }
    footprint
}

/// Where the JVM tracks its native memory.
fn tracked(watched: &Watched) -> Option<Footprint> {
    let mut footprint = empty_footprint(watched, Source::Nmt);
    for printed in &watched.tracked {
        let Some(Content::Nmt(nmt)) = content(printed) else { continue };
        let at = |bytes| Reading { seconds: printed.time_s, bytes };
        match nmt.resident() {
            Some([_, now]) => footprint.record_resident(at(now)),
            None => footprint.measure = Measure::Committed,
        }
        for (part, bytes) in nmt.parts() {
            footprint.record(part, at(bytes));
        }
    }
    Some(footprint).filter(|footprint| !footprint.parts.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The change of a heap in which young collections, one a second, leave so many megabytes.
    fn change(left: impl IntoIterator<Item = u64>) -> Option<Change> {
        let glance = |(collections, megabytes): (u64, u64)| {
            let bytes = megabytes << 20;
            let heap = HeapGlance {
                used_bytes: bytes,
                survived_bytes: bytes,
                metaspace_bytes: 0,
                classes: 0,
                collections,
                full_collections: 0,
            };
            Glance { time_s: collections as f64, cpu_s: 0.0, private_bytes: 0, threads: 1, heap: Some(heap) }
        };
        live_data(&Watched { glances: (0..).zip(left).map(glance).collect(), ..Watched::default() })?.0.change
    }

    #[test]
    fn old_garbage_that_is_being_collected_does_not_pass_for_a_level_heap() {
        assert_eq!(change([96, 96, 99, 100, 99, 97, 95, 93]), None);
        assert!(matches!(change([150; 10].into_iter().chain(60..90)), Some(Change::Rose(_))));
        assert_eq!(change([150; 10].into_iter().chain([60; 30])), Some(Change::Level));
        assert_eq!(change((0..60).map(|second| 60 + second * 7 % 5)), Some(Change::Level));
    }
}

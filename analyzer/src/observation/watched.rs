//! What a watch of a running JVM says.

use super::{Observation, recorded};
use crate::evidence::{Change, Footprint, Limit, LimitKind, Measure, Part, Reading, Source, Usage};
use crate::leaks::{Count, Sampling};
use crate::recording::Recording;
use crate::trend;
use crate::watch::{Glance, HeapGlance, Obstacle, Watched};

/// Less growth of live data than this doesn't matter, nor does less than a fiftieth of it.
const LEAST_GROWTH: u64 = 1 << 20;
/// With fewer collections, a heap may only seem to be level or to grow.
const LEAST_COLLECTIONS: usize = 4;

/// The watch's own observation comes first. `app` are the user's packages, if they gave any.
pub fn of_watch(watched: &Watched, recording: Option<&Recording>, app: &[String], has_dump: bool) -> Vec<Observation> {
    let mut recorded = recording.map(|recording| recorded::of_recording(recording, app, has_dump));
    let mut sampling = recorded.as_mut().and_then(|recorded| recorded.sampling.take());
    // That nothing grew while nothing happened clears no one.
    let is_idle = watched.account.obstacles.contains(&Obstacle::Idle);
    if let Some(count) = count(watched).filter(|_| !is_idle) {
        let sampled = sampling.unwrap_or_default();
        sampling =
            Some(Sampling { source: Source::Watch, jvm_start_s: watched.jvm_start_s, count: Some(count), ..sampled });
    }
    let threads = |glance: &Glance| Reading { seconds: glance.time_s, bytes: glance.threads };
    let threads = recorded::threads(&watched.glances.iter().map(threads).collect::<Vec<_>>(), Source::Watch);
    let has_collections = recording.is_some_and(|recording| recording.run.is_some());
    let own = Observation {
        source: Source::Watch,
        files: vec![format!("process {}", watched.account.pid)],
        pid: Some(watched.account.pid),
        usage: live_data(watched).filter(|_| !has_collections).into_iter().chain(threads).collect(),
        footprint: Some(footprint(watched)),
        sampling,
        watch: Some(watched.account.clone()),
        ..Observation::default()
    };
    std::iter::once(own).chain(recorded).collect()
}

fn count(_watched: &Watched) -> Option<Count> {
    None // SNAPSHOTS
}

/// From the counters, which are read after a collection and not at it.
fn live_data(watched: &Watched) -> Option<Usage> {
    let heaps: Vec<(f64, HeapGlance)> =
        watched.glances.iter().filter_map(|glance| Some((glance.time_s, glance.heap?))).collect();
    let left_by = |collections: fn(&HeapGlance) -> u64| -> Vec<Reading> {
        let after = heaps.windows(2).filter(|pair| collections(&pair[1].1) > collections(&pair[0].1));
        after.map(|pair| Reading { seconds: pair[1].0, bytes: pair[1].1.survived_bytes }).collect()
    };
    let (live, ceilings) = (left_by(|heap| heap.full_collections), left_by(|heap| heap.collections));
    let bytes = live.last().or(ceilings.last())?.bytes;
    let judge = |course: &[Reading]| {
        trend::judge(course, LEAST_GROWTH.max(bytes / 50)).filter(|_| course.len() >= LEAST_COLLECTIONS)
    };
    // What young collections leave may be garbage.
    let at_most = judge(&ceilings).map(|change| change.growth().map_or(change, Change::Rose));
    let change = judge(&live).or(at_most);
    Some(Usage {
        source: Source::Watch,
        bytes: Some(bytes),
        limit_bytes: watched.max_heap_bytes,
        change,
        ..Usage::default()
    })
}

fn footprint(watched: &Watched) -> Footprint {
    let last_s = watched.glances.last().map(|glance| glance.time_s);
    let mut footprint = Footprint {
        source: Source::Watch,
        measure: Measure::Resident,
        uptime_s: last_s.zip(watched.jvm_start_s).map(|(last, started)| last - started),
        limit: watched.container_limit_bytes.map(|bytes| Limit { bytes, set_by: LimitKind::Container }),
        ..Footprint::default()
    };
    for glance in &watched.glances {
        let at = |bytes| Reading { seconds: glance.time_s, bytes };
        footprint.record_resident(at(glance.private_bytes));
        if let Some(heap) = glance.heap.filter(|heap| heap.metaspace_bytes > 0) {
            footprint.record(Part::Metaspace, at(heap.metaspace_bytes)).limit_bytes = watched.max_metaspace_bytes;
        }
    }
    footprint
}

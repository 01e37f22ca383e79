//! The snapshots of one JVM, as one observation for each kind.

use std::collections::BTreeSet;

use super::timeline::Timeline;
use super::{Observation, footprints, histograms, threads};
use crate::evidence::Jvm;
use crate::snapshots::{Content, Ending, Filed, Maps};

fn of_kind<'a, T>(all: &[&'a Filed], pick: impl Fn(&'a Content) -> Option<&'a T>) -> Vec<(&'a Filed, &'a T)> {
    all.iter().filter_map(|&filed| Some((filed, pick(&filed.snapshot.content)?))).collect()
}

/// `dumped_s` is when the JVM's heap was dumped, if it was.
pub fn observe(all: &[&Filed], jvm: &Jvm, dumped_s: Option<f64>) -> Vec<Observation> {
    // Of a JVM that died, its last word counts, and its file before the few lines that it printed.
    let crash = of_kind(all, Content::crash)
        .into_iter()
        .max_by_key(|(_, crash)| (crash.ending != Ending::Alive, crash.uptime_s.map(|uptime| uptime as u64)));
    let summaries = of_kind(all, Content::nmt);
    let heap = crash.and_then(|(_, crash)| crash.heap.as_ref());
    let heap = heap.or_else(|| summaries.iter().find_map(|(_, nmt)| nmt.heap.as_ref()));

    // What says that memory ran out comes first, since its figures are of that moment.
    let mut observations = Vec::from_iter(crash.map(|(filed, crash)| {
        let own = summaries.iter().rfind(|(other, _)| other.path == filed.path);
        footprints::of_crash(filed, crash, own.map(|&(_, nmt)| nmt))
    }));
    observations.extend(Timeline::of(of_kind(all, Content::histogram)).map(|it| histograms::observe(&it, dumped_s)));
    observations.extend(Timeline::of(of_kind(all, Content::threads)).as_ref().map(threads::observe));
    observations.extend(Timeline::of(summaries).as_ref().map(footprints::of_nmt));
    observations.extend(fullest_maps(all).map(|maps| footprints::of_maps(&maps, heap, jvm.max_heap_bytes)));
    let now_s = all.iter().filter_map(|filed| filed.snapshot.time_s).reduce(f64::max);
    for observation in &mut observations {
        (observation.pid, observation.jvm) = (jvm.pid, jvm.clone());
        if let Some(footprint) = &mut observation.footprint {
            footprint.uptime_s = footprint.uptime_s.or(now_s.zip(jvm.started_s).map(|(now, started)| now - started));
        }
    }
    observations
}

/// One moment is often saved in several formats. Totals alone count only where nothing fuller shows a course.
fn fullest_maps<'a>(all: &[&'a Filed]) -> Option<Timeline<'a, Maps>> {
    let all = of_kind(all, Content::maps);
    let formats: BTreeSet<_> = all.iter().map(|(_, maps)| maps.format).collect();
    let series = |format| Timeline::of(all.iter().copied().filter(|(_, maps)| maps.format == format).collect());
    formats.into_iter().filter_map(series).min_by_key(|series| series.entries.len() < 2)
}

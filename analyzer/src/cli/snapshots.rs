//! Turns the snapshots of the report's JVM into observations, and accounts for the files of the rest.

use std::collections::BTreeSet;

use crate::analysis::overview;
use crate::gclog::RunReport;
use crate::heap::Heap;
use crate::intake::Skipped;
use crate::observation::{self, Anchor, Observation, Sorted};
use crate::snapshots::Filed;

/// `recorded` is what a flight recording of the same JVM says.
pub fn observe(
    all: &[Filed],
    dump: Option<&Heap>,
    recorded: Option<&Observation>,
    runs: &[RunReport],
    skipped: &mut Vec<Skipped>,
) -> Vec<Observation> {
    if all.is_empty() {
        return Vec::new();
    }
    let of_dump = dump.map(|dump| Anchor {
        jvm: overview::jvm(dump),
        path: &dump.path,
        dumped_s: Some(dump.facts.time_ms as f64 / 1e3),
    });
    let of_recording = recorded.and_then(|recorded| {
        Some(Anchor { jvm: recorded.jvm.clone(), path: recorded.files.last()?.as_ref(), dumped_s: None })
    });
    let mut anchor = of_dump.or(of_recording);
    if let Some((anchor, recorded)) = anchor.as_mut().zip(recorded) {
        anchor.jvm.learn(&recorded.jvm);
    }
    let logged: Vec<_> = runs.iter().map(RunReport::jvm).collect();
    let Sorted { observations, others } = observation::sort_out(all, anchor.as_ref(), &logged);

    let used = observations.iter().flat_map(|observation| &observation.files);
    let mut listed: BTreeSet<&String> = used.collect();
    let (used, mut foreign) = (listed.clone(), BTreeSet::new());
    for (filed, difference) in others.into_iter().filter(|(filed, _)| foreign.insert(&filed.file)) {
        let sign = difference.map_or("its folder has a series of its own", |difference| difference.in_words());
        let verb = if used.contains(&filed.file) { "also has output of" } else { "belongs to" };
        skipped.push(Skipped::of_another_jvm(&filed.file, format!("{verb} another JVM: {sign}")));
        listed.insert(&filed.file);
    }
    for filed in all.iter().filter(|filed| listed.insert(&filed.file)) {
        skipped.push(Skipped::passed_over(&filed.file, "was left out: other files have a fuller series of its kind"));
    }
    observations
}

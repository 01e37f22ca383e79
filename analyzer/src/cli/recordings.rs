//! Chooses the flight recording that a report is about.

use crate::gclog::{self, RunReport};
use crate::heap::Heap;
use crate::intake::{Item, Skipped};
use crate::observation::{self, Observation};
use crate::recording;
use crate::settings::Settings;

/// That of the dump's JVM, or with no dump of the JVM that was recorded last. Its collections are added to `runs`.
pub fn read(
    items: &[Item],
    dump: Option<&Heap>,
    settings: &Settings,
    options: &gclog::Options,
    runs: &mut Vec<RunReport>,
    skipped: &mut Vec<Skipped>,
) -> Option<Observation> {
    let mut recordings = recording::read(items, options, skipped);
    let chosen = recordings.iter().rposition(|recording| dump.is_none_or(|dump| observation::fits(recording, dump)));
    let chosen = chosen.map(|at| recordings.remove(at));
    let is_others = |item: &&Item| recordings.iter().any(|other| other.files.contains(&item.name()));
    let reason = match dump {
        Some(_) => "belongs to another JVM than the dump, or to another time",
        None => "belongs to another JVM than the latest recording",
    };
    skipped.extend(items.iter().filter(is_others).map(|item| Skipped::of_another_jvm(&item.name(), reason)));

    let chosen = chosen?;
    // A GC log of the same run has the same collections, and usually more.
    let run = chosen.run.as_ref().filter(|run| !runs.iter().any(|logged| logged.covers(run)));
    runs.extend(run.map(|run| RunReport { run: runs.len() + 1, ..run.clone() }));
    Some(observation::of_recording(&chosen, &settings.app, dump.is_some()))
}

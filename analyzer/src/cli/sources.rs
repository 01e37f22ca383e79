//! Hands what the intake found to its readers, and keeps account of what none of them could use.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::analysis::overview;
use crate::gclog::{self, RunReport};
use crate::heap::Heap;
use crate::intake::{Intake, Item, Kind, Skipped};
use crate::observation::Observation;
use crate::settings::Settings;
use crate::snapshots;

const LEFT_OUT: &str = "was left out: only the oldest dump and the newest are compared";

/// All that a report is made from.
#[derive(Default)]
pub struct Sources {
    /// At most two, the older first.
    pub heaps: Vec<Heap>,
    pub runs: Vec<RunReport>,
    /// Evidence with no graph, from files or gathered in memory.
    pub observations: Vec<Observation>,
    pub skipped: Vec<Skipped>,
    /// Something that the user named was of no use at all.
    pub has_unusable_argument: bool,
    /// A watch has not kept it, so no other command can read it.
    pub is_dump_gone: bool,
}

impl Sources {
    pub fn read(paths: &[PathBuf], settings: &Settings, options: &gclog::Options) -> Result<Self> {
        let Intake { items, mut skipped } = Intake::of(paths, settings.work_dir.as_deref())?;
        let mut offered: Vec<(String, usize)> = items.iter().map(|item| (item.name(), item.argument)).collect();
        let (recorded, items): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.kind == Kind::Recording);
        let (mut texts, dumps) = items.into_iter().partition(|item| item.kind == Kind::Text);

        let unpacked = skipped.len();
        let filed = snapshots::read(&mut texts, &mut skipped);
        let mut runs = gclog::analyze_items(texts, options, &mut skipped)?;
        let with_snapshots: HashSet<&String> = filed.iter().map(|filed| &filed.file).collect();
        skipped.retain(|skipped| skipped.reason != gclog::NO_LOG || !with_snapshots.contains(&skipped.file));
        let heaps = oldest_and_newest(dumps, settings, &mut skipped);
        let recorded = super::recordings::read(&recorded, heaps.last(), settings, options, &mut runs, &mut skipped);
        let seen = super::snapshots::observe(&filed, heaps.last(), recorded.as_ref(), &runs, &mut skipped);
        let observations: Vec<Observation> = recorded.into_iter().chain(seen).collect();
        if heaps.is_empty() && runs.is_empty() && observations.is_empty() {
            // The readers' own reasons say most.
            skipped.rotate_left(unpacked);
            skipped.sort_by_key(|skipped| skipped.is_harmless);
            bail!("{}", in_one_line(&skipped));
        }

        let refused = skipped[unpacked..].iter().filter(|skipped| !skipped.is_harmless);
        let refused: HashSet<&String> = refused.map(|skipped| &skipped.file).collect();
        offered.retain(|(name, _)| !refused.contains(name));
        let useful: HashSet<usize> = offered.into_iter().map(|(_, argument)| argument).collect();
        let has_unusable_argument =
            skipped.iter().any(|skipped| !skipped.is_harmless && !useful.contains(&skipped.argument));
        // What went wrong comes before what was merely passed over.
        skipped.sort_by_key(|skipped| skipped.is_harmless);
        Ok(Self { heaps, runs, observations, skipped, has_unusable_argument, is_dump_gone: false })
    }
}

fn in_one_line(skipped: &[Skipped]) -> String {
    const SHOWN: usize = 5;
    let reasons: Vec<String> = skipped.iter().take(SHOWN).map(Skipped::to_string).collect();
    match skipped.len() {
        0 => "there is no heap dump and no GC log among the files".into(),
        1 => reasons.concat(),
        2..=SHOWN => format!("no file can be used: {}", reasons.join("; ")),
        count => format!("no file can be used: {}; and {} more", reasons.join("; "), count - SHOWN),
    }
}

/// A report compares no more than these two, so those between are not even opened.
fn oldest_and_newest(mut dumps: Vec<Item>, settings: &Settings, skipped: &mut Vec<Skipped>) -> Vec<Heap> {
    let time = |dump: &Item| if let Kind::Dump { time_ms } = dump.kind { time_ms } else { None };
    dumps.sort_by_key(time);
    let (mut dumps, mut opened) = (VecDeque::from(dumps), Vec::<(Item, Heap)>::new());
    let passed_over = |dump: &Item, reason: String| Skipped { is_harmless: true, ..dump.skipped(reason) };
    loop {
        // An archive often lies beside its contents, and a dump compared with itself would show no growth.
        let may_be_copy = |dump: &Item, of: &Item| time(dump) == time(of) && !(dump.is_named && of.is_named);
        let has_twin = |dump: &Item| opened.iter().any(|(other, _)| may_be_copy(dump, other));
        let next = match opened.len() {
            0 => dumps.pop_back(),
            _ if dumps.back().is_some_and(has_twin) => dumps.pop_back(),
            count if count == 1 || dumps.front().is_some_and(has_twin) => dumps.pop_front(),
            _ => None,
        };
        let Some(mut dump) = next else { break };
        let mut heap = match Heap::of(&dump, settings) {
            Ok(heap) => heap,
            Err(error) => {
                skipped.push(dump.skipped(format!("cannot be read: {error:#}")));
                continue;
            }
        };
        let is_full = opened.len() == 2;
        let newest = opened.first().map(|(_, newest)| overview::jvm(newest).classes);
        match opened.iter_mut().find(|(other, kept)| may_be_copy(&dump, other) && is_copy(&heap, kept)) {
            Some((other, kept)) => {
                if completeness(&heap) > completeness(kept) {
                    std::mem::swap(&mut dump, other);
                    std::mem::swap(&mut heap, kept);
                }
                skipped.push(passed_over(&dump, format!("is a copy of {}", other.name())));
            }
            None if !dump.is_named && newest.is_some_and(|newest| is_another_program(&heap, &newest)) => {
                skipped.push(Skipped::of_another_jvm(
                    &dump.name(),
                    "belongs to another JVM: it has another program's classes",
                ));
            }
            None if is_full => skipped.push(passed_over(&dump, LEFT_OUT.into())),
            None => opened.push((dump, heap)),
        }
    }
    for dump in dumps {
        skipped.push(passed_over(&dump, LEFT_OUT.into()));
    }
    opened.into_iter().rev().map(|(_, heap)| heap).collect()
}

/// Two runs of one program may be compared. `classes` are those of the other dump, without the JDK's.
fn is_another_program(heap: &Heap, classes: &BTreeSet<String>) -> bool {
    let own = overview::jvm(heap).classes;
    2 * own.intersection(classes).count() < own.len().min(classes.len())
}

fn is_copy(heap: &Heap, other: &Heap) -> bool {
    heap.facts.truncated || other.facts.truncated || heap.facts.records == other.facts.records
}

/// Of two copies, one may have been cut short or redacted.
fn completeness(heap: &Heap) -> (bool, usize, bool) {
    (!heap.facts.truncated, heap.facts.objects, !heap.is_redacted())
}

//! Finds the snapshots in the texts that the intake found, and passes on those that may hold a GC log.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::scanner::{Scanned, scan};
use super::{Snapshot, clock};
use crate::gclog;
use crate::intake::{Intake, Item, Kind, Skipped};

/// A text that starts with this much of a GC log and nothing else is not searched further.
const HEAD: usize = 256 << 10;
/// A log with all its details has a collection in this many lines at least.
const LINES_TO_A_COLLECTION: usize = 200;
/// How far into a text snapshots are looked for.
const FURTHEST: u64 = 1 << 30;
/// A pipe can be read only once. Up to this length it is kept, for both readers.
const PIPE_HEAD: usize = 16 << 20;

/// A snapshot, and where it was found.
#[derive(Clone, Debug)]
pub struct Filed {
    pub snapshot: Snapshot,
    pub file: String,
    pub path: PathBuf,
    /// When its file was last written, if it is the only one of its kind there.
    pub written_s: Option<f64>,
}

/// Whether [`read`] would find a snapshot in this file.
pub fn has_any(path: &Path) -> bool {
    let Ok(Intake { mut items, .. }) = Intake::of(&[path], None) else { return false };
    items.retain(|item| item.kind == Kind::Text);
    !read(&mut items, &mut Vec::new()).is_empty()
}

/// Takes from `texts` those that hold snapshots and no GC log.
pub fn read(texts: &mut Vec<Item>, skipped: &mut Vec<Skipped>) -> Vec<Filed> {
    let mut all = Vec::<Filed>::new();
    let mut by_name = HashMap::<_, Vec<std::ops::Range<usize>>>::new();
    texts.retain_mut(|text| {
        // The reader of logs will meet the same error, and report it.
        let Ok((Scanned { snapshots, flaw }, may_be_log)) = search(text) else { return true };
        if let Some(flaw) = flaw {
            skipped.push(Skipped { is_harmless: may_be_log || !snapshots.is_empty(), ..text.skipped(flaw) });
        }
        let is_taken = (flaw.is_some() || !snapshots.is_empty()) && !may_be_log;
        // An archive often lies beside its contents, and a snapshot compared with itself would show no growth.
        let name = text.path.file_name().map(|name| name.to_string_lossy().trim_end_matches(".gz").to_owned());
        let namesakes = by_name.entry(name).or_default();
        let is_original = |earlier: &&[Filed]| {
            earlier.iter().map(|filed| &filed.snapshot.content).eq(snapshots.iter().map(|it| &it.content))
        };
        match namesakes.iter().map(|range| &all[range.clone()]).find(is_original) {
            Some(original) => {
                skipped.push(Skipped::passed_over(&text.name(), format!("is a copy of {}", original[0].file)))
            }
            None if snapshots.is_empty() => {}
            None => {
                namesakes.push(all.len()..all.len() + snapshots.len());
                all.extend(filed(text, snapshots));
            }
        }
        !is_taken
    });
    all
}

/// Also returns whether a GC log may be there too.
fn search(text: &mut Item) -> std::io::Result<(Scanned, bool)> {
    let (head, is_all) = text.peek(if text.can_reopen() { HEAD } else { PIPE_HEAD })?;
    let start = &head[..head.len().min(HEAD)];
    let collections = gclog::lines::count_collections(start);
    let is_plain_log = collections * LINES_TO_A_COLLECTION > memchr::memchr2_iter(b'\n', b'\r', start).count();
    let mut found = scan(if is_plain_log && !is_all { start } else { &head });
    let is_wanted = !found.snapshots.is_empty() || found.flaw.is_some();
    let reads_on = if text.can_reopen() { is_wanted || !is_plain_log } else { is_wanted && collections == 0 };
    if reads_on && !is_all {
        found = scan(text.text()?.take(FURTHEST));
    }
    // An hs_err file quotes a few collections.
    let is_crash = |snapshot: &Snapshot| snapshot.content.crash().is_some_and(|crash| crash.uptime_s.is_some());
    let may_be_log = collections > 0 || (!is_all && (text.can_reopen() || !reads_on));
    let may_be_log = may_be_log && !found.snapshots.iter().any(is_crash);
    Ok((found, may_be_log))
}

fn filed(text: &Item, snapshots: Vec<Snapshot>) -> impl Iterator<Item = Filed> {
    let mut counts = BTreeMap::<_, usize>::new();
    for snapshot in &snapshots {
        *counts.entry(snapshot.content.source()).or_default() += 1;
    }
    let named_s = text.path.file_name().and_then(|name| clock::of_name(&name.to_string_lossy()));
    snapshots.into_iter().map(move |mut snapshot| {
        let is_alone = counts[&snapshot.content.source()] == 1;
        snapshot.time_s = snapshot.time_s.or(named_s.filter(|_| is_alone));
        Filed { snapshot, file: text.name(), path: text.path.clone(), written_s: text.written_s.filter(|_| is_alone) }
    })
}

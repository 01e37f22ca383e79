//! Matches what was seen with no graph to a dump's suspects. Objects move, so that goes by class and by shape.

use super::Observation;
use crate::analysis::ClassAmount;
use crate::evidence::{Change, Growth, MemoryKind, Source};
use crate::leaks::{Sign, Suspect};

/// A dump's suspect must have the classes of this share of what was seen.
const SAME_CLASSES: f64 = 0.5;
/// It must have at least this share of the growth, though the dump may have been taken earlier.
const ENOUGH: f64 = 0.25;
/// Arrays whose mean sizes differ by more than this factor are not the same arrays.
const SAME_SHAPE: f64 = 3.0;

/// Gives the dump's suspects the growth and the lines that were observed of them, and adds the other observed suspects.
pub fn lend(suspects: &mut Vec<Suspect>, observations: &[Observation], has_dump: bool) {
    for observation in observations {
        let known = suspects.len();
        for seen in &observation.suspects {
            match counterpart(&suspects[..known], seen) {
                Some(at) => lend_to(&mut suspects[at], seen),
                // Of mere size, the dump knows more.
                None if has_dump && !has_grown(seen) && seen.holding.memory != MemoryKind::Native => {}
                None => suspects.push(seen.clone()),
            }
        }
    }
}

fn has_grown(seen: &Suspect) -> bool {
    matches!(seen.holding.changes.first(), Some((_, Change::Grew(_))))
}

/// None where two fit about equally well.
fn counterpart(suspects: &[Suspect], seen: &Suspect) -> Option<usize> {
    let mut fits: Vec<(usize, f64)> = suspects.iter().map(|held| fit(held, seen)).enumerate().collect();
    fits.retain(|&(_, fit)| fit >= SAME_CLASSES);
    fits.sort_by(|a, b| b.1.total_cmp(&a.1));
    match fits[..] {
        [(_, best), (_, second), ..] if second > 0.9 * best => None,
        _ => fits.first().map(|&(at, _)| at),
    }
}

/// From 0, for nothing in common. The same field, threads or loaders count for more than any classes.
fn fit(held: &Suspect, seen: &Suspect) -> f64 {
    const CERTAIN: f64 = 2.0;
    if let (Some(Sign::Threads { pattern: ours, .. }), Some(Sign::Threads { pattern: theirs, .. })) =
        (&held.sign, &seen.sign)
    {
        return if ours == theirs { CERTAIN } else { 0.0 };
    }
    if let Some(Sign::Loaders(loaders)) = &held.sign
        && seen.contents.iter().any(|amount| amount.class == loaders.class && 4 * amount.objects >= loaders.loaders)
        && has_grown(seen)
    {
        return CERTAIN;
    }
    let mut fields = held.holder.iter().chain(&held.held_in).chain(&held.alike).chain(&held.also_held_by);
    if fields.any(|field| seen.holder.as_ref() == Some(field)) {
        return CERTAIN;
    }
    let grown = seen.holding.changes.first().and_then(|(_, change)| change.growth()).map(|growth| growth.bytes);
    let least = ENOUGH * grown.unwrap_or(seen.holding.heap_bytes) as f64;
    if seen.holding.memory == MemoryKind::Heap && (held.holding.heap_bytes as f64) < least {
        return 0.0;
    }
    let all: u64 = seen.contents.iter().map(|amount| amount.bytes).sum();
    let shared = |theirs: &ClassAmount| {
        let ours = held.contents.iter().find(|ours| is_alike(ours, theirs))?;
        // Nearly any pile has a few strings.
        let has_enough = ours.bytes as f64 >= least * theirs.bytes as f64 / all.max(1) as f64 / 2.0;
        has_enough.then_some(theirs.bytes)
    };
    seen.contents.iter().filter_map(shared).sum::<u64>() as f64 / all.max(1) as f64
}

fn is_alike(ours: &ClassAmount, theirs: &ClassAmount) -> bool {
    let mean = |amount: &ClassAmount| amount.bytes as f64 / amount.objects.max(1) as f64;
    let is_same_shape = (1.0 / SAME_SHAPE..=SAME_SHAPE).contains(&(mean(ours) / mean(theirs)));
    ours.class == theirs.class && (is_same_shape || !ours.class.ends_with("[]"))
}

fn lend_to(held: &mut Suspect, seen: &Suspect) {
    if held.allocated_at.is_empty() {
        held.allocated_at.clone_from(&seen.allocated_at);
    }
    if held.added_at.is_empty() {
        held.added_at.clone_from(&seen.added_at);
    }
    let size = held.holding.bytes_of(seen.holding.memory);
    let at_most = |growth: Growth| Growth { bytes: growth.bytes.min(size), ..growth };
    for &(source, change) in &seen.holding.changes {
        let change = match change {
            Change::Grew(growth) => Change::Grew(at_most(growth)),
            Change::Rose(growth) => Change::Rose(at_most(growth)),
            Change::Level => Change::Level,
        };
        // What dumps measured of the holder itself comes first, unless it leaves the question open.
        let decides = |&(source, change): &(Source, Change)| match change {
            Change::Grew(_) => true,
            Change::Level => matches!(source, Source::TwoDumps | Source::History),
            Change::Rose(_) => false,
        };
        let changes = &mut held.holding.changes;
        let is_better = matches!(change, Change::Grew(_)) && !changes.first().is_some_and(decides);
        changes.insert(if is_better { 0 } else { changes.len() }, (source, change));
    }
}

//! The process as a whole: one picture of its memory from all footprints, which parts of it grow, and what fills it
//! where nothing leaks.

use std::cmp::Reverse;

use super::{Evidence, MOST, MUCH, Outcome, Standing};
use crate::evidence::{
    Change, Footprint, Growth, Holding, LONGEST_REQUEST_S, Limit, Measure, MemoryKind, Part, Portion, Pressure,
    Reading, Source, Usage,
};
use crate::trend;

const MB: u64 = 1 << 20;
/// What a JVM has resident beyond what it counts as committed: the allocator's slack, and the JDK's own libraries.
const UNCOUNTED: u64 = 64 * MB;
/// The same, where only the heap's limit is known.
const BESIDE_THE_HEAP: u64 = 256 * MB;
/// An allocator that keeps less than this, or than this share of the process, is doing its job.
const LEAST_KEPT: u64 = 48 * MB;
const KEPT_SHARE: f64 = 0.25;
/// Memory that nothing accounts for is worth a question from this size on, if it is much of the process.
const LEAST_UNEXPLAINED: u64 = 256 * MB;
/// The share of a container that a budget leaves free, for the kernel's tables and for peaks.
const HEADROOM: f64 = 0.1;

/// The best of what all sources say.
#[derive(Clone, Debug)]
pub struct Process {
    /// In the order of [`Part`].
    pub parts: Vec<Judged>,
    pub resident_bytes: Option<u64>,
    pub resident: Vec<Reading>,
    pub resident_change: Option<Change>,
    pub limit: Option<Limit>,
    pub pressure: Option<(Source, Pressure)>,
}

#[derive(Clone, Debug)]
pub struct Judged {
    pub portion: Portion,
    pub source: Source,
    pub measure: Measure,
    /// With the source that measured it, which need not be the one that gave the size.
    pub change: Option<(Source, Change)>,
}

/// What fills a process in which nothing leaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    KeptByAllocator { bytes: u64 },
    Limits(Budget),
}

/// What the process may come to, against what it is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub limit: Limit,
    pub max_heap: u64,
    /// Where direct memory has a limit of its own, or takes much.
    pub max_direct: Option<u64>,
    /// The other parts, as large as they are.
    pub rest: u64,
    /// Limits that fit. None where the live data needs more room than that.
    pub fitting_heap: Option<u64>,
    pub fitting_direct: Option<u64>,
}

impl Budget {
    pub fn sum(&self) -> u64 {
        self.max_heap + self.max_direct.unwrap_or(0) + self.rest
    }

    /// A limit on the process that has room for the sum.
    pub fn fitting_limit(&self) -> u64 {
        ((self.sum() as f64 / (1.0 - HEADROOM)) as u64).next_multiple_of(64 * MB)
    }
}

/// The smallest growth of a part that matters. A young JVM still loads classes and compiles them.
fn least_growth(part: Part, is_young: bool) -> u64 {
    match part {
        Part::Metaspace | Part::Vm | Part::Other if is_young => 64 * MB,
        Part::Direct | Part::Libraries => 8 * MB,
        _ => 16 * MB,
    }
}

fn judge(footprint: &Footprint, course: &[Reading], part: Part) -> Option<Change> {
    let sizes: Vec<u64> = course.iter().map(|reading| reading.bytes).collect();
    let by =
        |least| if footprint.is_untimed { trend::judge_untimed(&sizes, least) } else { trend::judge(course, least) };
    let is_young = footprint.uptime_s.is_some_and(|uptime| uptime < LONGEST_REQUEST_S);
    match (by(least_growth(part, is_young))?, by(least_growth(part, false))?) {
        (grown @ Change::Grew(_), _) => Some(grown),
        // It may be a young JVM's warm-up, but it is not level.
        (_, Change::Grew(growth)) => Some(Change::Rose(growth)),
        (change, _) => Some(change),
    }
}

/// Resident memory that no part accounts for, over time. A heap that is touched bit by bit makes resident memory
/// grow with no leak, so where its resident part is not known, all of it is taken off.
fn unaccounted(footprint: &Footprint, max_heap: Option<u64>) -> Vec<Reading> {
    let set_aside = match footprint.portion(Part::Heap) {
        Some(heap) if footprint.measure == Measure::Resident && !heap.course.is_empty() => Some(0),
        Some(_) => Some(UNCOUNTED),
        None => max_heap.map(|heap| heap + BESIDE_THE_HEAP),
    };
    let Some(set_aside) = set_aside else { return Vec::new() };
    let rest = |reading: &Reading| {
        let parts: u64 = footprint.parts.iter().map(|portion| portion.bytes_at(reading.seconds)).sum();
        Reading { bytes: reading.bytes.saturating_sub(parts + set_aside), ..*reading }
    };
    let course: Vec<Reading> = footprint.resident.iter().map(rest).collect();
    // What stays within the allowance is not known to be level.
    if set_aside > 0 && course.last().is_some_and(|last| last.bytes == 0) { Vec::new() } else { course }
}

/// The source of a footprint's courses.
fn over_time(source: Source) -> Source {
    if source == Source::Dump { Source::History } else { source }
}

/// All growth outside the heap that some source has put a name to.
fn rises<'a>(
    parts: &'a [Judged],
    usage: &'a [Usage],
    holdings: &'a [&Holding],
) -> impl Iterator<Item = (Part, Growth)> {
    /// A thread uses about one part in this many of the stack that it reserves.
    const USED_STACK: u64 = 8;
    let wholes = usage.iter().filter_map(|usage| Some((usage.memory, usage.change?)));
    let held = holdings.iter().filter_map(|holding| Some((holding.memory, holding.changes.first()?.1)));
    let stated = wholes.chain(held).filter_map(|(memory, change)| {
        let growth = change.growth()?;
        let share = if memory == MemoryKind::Threads { USED_STACK } else { 1 };
        let bytes_per_s = growth.bytes_per_s.map(|pace| pace / share as f64);
        Some((Part::of(memory), Growth { bytes: growth.bytes / share, bytes_per_s, ..growth }))
    });
    let measured = parts.iter().filter_map(|judged| Some((judged.portion.part, judged.change?.1.growth()?)));
    stated.chain(measured).filter(|&(part, _)| part != Part::Heap)
}

impl Process {
    /// `usage` and `holdings` are what else is known: the limits that the footprints lack, and what else grows.
    pub fn of(footprints: &[&Footprint], usage: &[Usage], holdings: &[&Holding]) -> Option<Self> {
        let mut footprints = footprints.to_vec();
        footprints.sort_by_key(|footprint| (footprint.measure != Measure::Resident, Reverse(footprint.parts.len())));
        let limit_of = |part: Part| {
            let own = footprints.iter().find_map(|footprint| footprint.portion(part)?.limit_bytes);
            let memory = part.memory().filter(|_| matches!(part, Part::Heap | Part::Metaspace | Part::Direct));
            own.or(usage.iter().filter(|usage| Some(usage.memory) == memory).find_map(|usage| usage.limit_bytes))
        };
        let change_of = |part: Part| {
            let changes = footprints.iter().filter_map(|footprint| {
                let change = match footprint.portion(part) {
                    Some(portion) => judge(footprint, &portion.course, part),
                    None if part == Part::Other => {
                        judge(footprint, &unaccounted(footprint, limit_of(Part::Heap)), part)
                    }
                    None => None,
                };
                Some((over_time(footprint.source), change?))
            });
            changes.min_by_key(|(_, change)| !matches!(change, Change::Grew(_)))
        };
        let judged = |footprint: &Footprint, portion: Portion| Judged {
            source: footprint.source,
            measure: footprint.measure,
            change: change_of(portion.part),
            portion: Portion {
                limit_bytes: limit_of(portion.part),
                // It is kept for pictures, which need times.
                course: if footprint.is_untimed { Vec::new() } else { portion.course },
                ..portion
            },
        };
        let best = |part: Part| {
            footprints.iter().find_map(|footprint| Some(judged(footprint, footprint.portion(part)?.clone())))
        };
        let mut parts: Vec<Judged> = Part::ALL.into_iter().filter_map(best).collect();

        // A count of the classes shows growth that is too small to tell in Metaspace.
        let classes = holdings.iter().find(|holding| holding.memory == MemoryKind::Metaspace && !holding.has_graph());
        if let Some(&(source, change)) = classes.and_then(|holding| holding.changes.first())
            && let Some(metaspace) = parts.iter_mut().find(|judged| judged.portion.part == Part::Metaspace)
            && matches!(metaspace.change, Some((_, Change::Level)))
        {
            metaspace.change = Some((source, change));
        }

        let whole = footprints.iter().find(|footprint| footprint.resident_bytes.is_some());
        if let Some((footprint, resident)) = whole.and_then(|whole| Some((whole, whole.resident_bytes?))) {
            parts.retain(|judged| judged.portion.part != Part::Other);
            let counted: u64 = parts.iter().map(|judged| judged.portion.bytes).sum();
            let other = Portion::new(Part::Other, resident.saturating_sub(counted));
            let mut other = Judged { measure: Measure::Resident, ..judged(footprint, other) };
            if let Some((source, growth)) = other.change.and_then(|(source, change)| Some((source, change.growth()?))) {
                let measured = footprints.iter().find(|footprint| over_time(footprint.source) == source);
                let is_set_apart = |part: Part| measured.is_some_and(|footprint| footprint.portion(part).is_some());
                // One source's `Other` has another's direct buffers, stacks or Metaspace in it.
                let mut rises = rises(&parts, usage, holdings).filter(|&(part, _)| !is_set_apart(part));
                if rises.any(|(_, rise)| rise.is_at_least(0.5, growth)) {
                    other.change = Some((source, Change::Level));
                } else {
                    // Parts that are committed and not resident may leave less than that.
                    other.portion.bytes = other.portion.bytes.max(growth.bytes);
                }
            }
            let has_grown = matches!(other.change, Some((_, Change::Grew(_))));
            // Where the heap can't be told apart, most of the rest may be that.
            let has_heap = parts.iter().any(|judged| judged.portion.part == Part::Heap);
            if has_grown || (other.portion.bytes > 0 && has_heap) {
                parts.push(other);
            }
        }
        let longest = footprints.iter().max_by_key(|footprint| footprint.resident.len())?;
        let pressures = footprints.iter().filter_map(|footprint| Some((footprint.source, footprint.pressure?)));
        Some(Self {
            parts,
            resident_bytes: whole.and_then(|footprint| footprint.resident_bytes),
            resident: if longest.is_untimed { Vec::new() } else { longest.resident.clone() },
            resident_change: judge(longest, &longest.resident, Part::Libraries),
            limit: footprints.iter().filter_map(|footprint| footprint.limit).min_by_key(|limit| limit.bytes),
            pressure: pressures.max_by_key(|&(_, pressure)| pressure),
        })
    }

    pub fn part(&self, part: Part) -> Option<&Judged> {
        self.parts.iter().find(|judged| judged.portion.part == part)
    }

    fn bytes(&self, part: Part) -> u64 {
        self.part(part).map_or(0, |judged| judged.portion.bytes)
    }

    pub fn total(&self) -> u64 {
        self.resident_bytes.unwrap_or_else(|| self.parts.iter().map(|judged| judged.portion.bytes).sum())
    }

    /// The parts outside the heap that grew or rose, or are large with no account of why.
    pub fn questionable(&self, has_dump: bool) -> Vec<&Judged> {
        let is_questionable = |judged: &&Judged| match (judged.portion.part, judged.change) {
            (Part::Heap, _) => false,
            (_, None | Some((Source::History, _))) if judged.portion.is_explained => false,
            (part, _) if part.memory().is_none() => false,
            // A dump has the classes themselves, and knows a start-up when it sees one.
            (Part::Metaspace, Some((Source::History, _))) if has_dump => false,
            (_, Some((_, Change::Grew(_)))) => true,
            (Part::Other, Some((_, Change::Rose(growth)))) => growth.bytes >= least_growth(Part::Other, false),
            (part, Some((_, Change::Rose(growth)))) => growth.bytes >= 2 * least_growth(part, true),
            (Part::Libraries | Part::Other | Part::Direct, None) => {
                let is_much = judged.portion.bytes as f64 >= MUCH * self.total() as f64;
                let is_large =
                    judged.portion.bytes >= if self.pressure.is_some() { UNCOUNTED } else { LEAST_UNEXPLAINED };
                is_much && is_large && self.part(Part::Heap).is_some()
            }
            _ => false,
        };
        self.parts.iter().filter(is_questionable).collect()
    }

    fn kept_by_allocator(&self) -> Option<u64> {
        let kept = self.bytes(Part::Allocator);
        (kept >= LEAST_KEPT && kept as f64 >= KEPT_SHARE * self.total() as f64).then_some(kept)
    }

    /// Only where the limits add up to more than the process is given. `live` is the heap's live data.
    pub fn overdrawn(&self, live: Option<u64>) -> Option<Budget> {
        let (limit, max_heap) = (self.limit?, self.part(Part::Heap)?.portion.limit_bytes?);
        // Unless it is set, direct memory's limit is about the heap's, and few programs come near it.
        let direct = self.bytes(Part::Direct);
        let is_meant = |&most: &u64| !(max_heap / 10 * 8..=max_heap).contains(&most) || direct >= limit.bytes / 10;
        let max_direct = self.part(Part::Direct).and_then(|judged| judged.portion.limit_bytes).filter(is_meant);
        let counts = |part: Part| match part {
            Part::Heap | Part::MappedFiles => false,
            Part::Direct => max_direct.is_none(),
            _ => true,
        };
        let rest = Part::ALL.into_iter().filter(|&part| counts(part)).map(|part| self.bytes(part)).sum();

        let round = |bytes: u64| bytes / (16 * MB) * (16 * MB);
        let fitting_direct = max_direct.map(|most| (direct + direct / 4).next_multiple_of(16 * MB).min(most));
        let room = ((1.0 - HEADROOM) * limit.bytes as f64) as u64;
        let room = round(room.saturating_sub(rest + fitting_direct.unwrap_or(0))).min(max_heap);
        let fitting_heap = (room > 0 && live.is_none_or(|live| room >= live + live / 4)).then_some(room);
        let budget = Budget { limit, max_heap, max_direct, rest, fitting_heap, fitting_direct };
        let is_tight = self.pressure.is_some() && budget.sum() as f64 > (1.0 - HEADROOM) * limit.bytes as f64;
        (budget.sum() > limit.bytes || is_tight).then_some(budget)
    }
}

impl Evidence {
    pub(super) fn is_process_pressed(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.pressure.is_some())
    }

    fn share_of_process(&self, suspect: usize) -> f64 {
        let (Some(process), holding) = (&self.process, &self.holdings[suspect]) else { return 0.0 };
        // A thread uses little of the stack that it reserves.
        let most = if holding.memory == MemoryKind::Threads { process.bytes(Part::Stacks) } else { u64::MAX };
        holding.bytes_of(holding.memory).min(most) as f64 / process.total().max(1) as f64
    }

    /// The process has met its limit, so a holder outside the heap with no bound and much of it is at fault.
    pub(super) fn convict_for_process(&self, standings: &mut [Standing]) {
        for (at, standing) in standings.iter_mut().enumerate() {
            let holding = &self.holdings[at];
            let is_open = matches!(standing, Standing::Rising | Standing::Unknown) && holding.has_graph();
            if is_open && holding.memory != MemoryKind::Heap && self.share_of_process(at) >= MUCH {
                *standing = Standing::Unbounded;
            }
        }
    }

    /// Where no one memory ran out and nothing leaks: the verdict on the process, if it has one, with its subject.
    pub(super) fn rule_on_process(
        &self,
        ranking: &[usize],
        standings: &[Standing],
    ) -> Option<(Outcome, Option<usize>, Option<Cause>)> {
        let process = self.process.as_ref()?;
        let is_open = |at: &usize| !standings[*at].is_cleared();
        let open = ranking.iter().copied().filter(is_open).find(|&at| self.share_of_process(at) >= MOST);
        let budget = process.overdrawn(self.bytes(MemoryKind::Heap));
        match (open, process.kept_by_allocator(), budget) {
            (None, Some(bytes), _) => Some((Outcome::NoLeak, None, Some(Cause::KeptByAllocator { bytes }))),
            _ if process.pressure.is_none() => None,
            (None, _, Some(budget)) => Some((Outcome::HeapTooSmall, None, Some(Cause::Limits(budget)))),
            _ => Some((Outcome::Undecided, open, None)),
        }
    }
}

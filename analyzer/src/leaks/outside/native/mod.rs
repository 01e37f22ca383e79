//! Suspects from the native blocks that rjava samples: their line, library, growth and owners.
//!
//! `lines` gathers the blocks and judges their growth, and `owners` finds the objects that have them. Where the program
//! still has those, the suspect is the pile that holds them. It takes the place of what the heap alone had suggested.

mod footprint;
mod lines;
mod owners;

use std::collections::BTreeMap;

use rjvm_hprof::native::{self, Call, Process};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

pub use owners::Cause;

use super::resources::is_compressor;
use super::{Block, by_pile, strong_instances};
use crate::evidence::{
    Change, Fault, Footprint, Growth, Holding, MemoryKind, Part, Reading, Source, THREAD_BYTES, Tenure,
};
use crate::leaks::description::{self, Suspect};
use crate::leaks::finding::{Finding, Outside, Sign};
use crate::leaks::history::{Run, STEPS};
use crate::leaks::holders::Holder;
use crate::leaks::kind::Kind;
use crate::leaks::piles::MANY;
use crate::leaks::survey::Survey;
use crate::trend;
use lines::Line;
use owners::Owners;

/// Less growth than this doesn't matter, and its estimate rests on few samples.
const LEAST_GROWTH: u64 = 4 << 20;
/// Nor does less than this share of the process.
const LEAST_SHARE: u64 = 100;
/// A line that has this share of the process is shown whatever it did.
const LARGE_SHARE: u64 = 5;
const LARGE_BYTES: u64 = 64 << 20;
/// A few files are mapped as their data grows, and a few dropped buffers are one job's.
const MANY_BLOCKS: u64 = 100;
/// A pool may gain fewer with the load.
const LEAST_THREADS: u64 = 50;
const MOST_SUSPECTS: usize = 5;
const MOST_SITES: usize = 5;
/// A dead one of these, with no cleaner, is only how the address was passed.
const CARRIERS: [&str; 2] = ["java.lang.Long", "java.nio.DirectByteBuffer"];

/// What the samples say of a suspect.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    /// The name of its file. There is none where the JVM itself allocates, as for `Unsafe` and direct buffers.
    pub library: Option<String>,
    pub is_mapped_file: bool,
    pub blocks: u64,
    pub resident_bytes: u64,
    #[serde(flatten)]
    pub ownership: Ownership,
}

/// What holds for most of a line's bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ownership {
    pub cause: Cause,
    pub owner_class: Option<String>,
    /// A few long-lived objects own all the blocks, as a database does its cache. No dump shows their library's bound.
    pub has_few_owners: bool,
}

struct Search<'a> {
    survey: &'a Survey<'a>,
    run: Run,
    resident_bytes: u64,
    is_near_limit: bool,
    /// What the resident part of all blocks has gained in the second half of the run.
    late_gain: u64,
}

/// A line that is worth the search for its owners.
struct Candidate<'a> {
    line: Line<'a>,
    change: Option<Change>,
}

/// Adds to the suspects that the heap gave, and returns the process's memory. Only rjava's dumps have all this.
pub fn complete(survey: &Survey, suspects: &mut Vec<Suspect>) -> Option<Footprint> {
    let heap = survey.heap;
    let process = Process::parse(heap.stacks().process.as_ref()?)?;
    let (last, sites) = (process.readings.last()?, lines::sites(heap));
    let is_starting = survey.history.as_ref().is_some_and(|history| history.run.is_starting);
    let run = Run { now_s: last.uptime_ms as f64 / 1e3, is_starting };
    // A block that moves during a reading is of no known part.
    let parts = [native::Part::Libraries, native::Part::Direct, native::Part::Other];
    let in_blocks = |reading: &native::Reading| parts.iter().map(|&part| reading.parts[part]).sum::<u64>();
    let at_half = process.readings.iter().rfind(|reading| reading.uptime_ms <= last.uptime_ms / 2);
    let search = Search {
        survey,
        run,
        resident_bytes: last.resident_bytes,
        is_near_limit: process.is_near_limit,
        late_gain: in_blocks(last).saturating_sub(at_half.map_or(0, in_blocks)),
    };

    let (mut candidates, others) = search.choose(lines::by_own_line(heap, &sites));
    // A library that leaks on every call has no one line to show for it.
    let diffuse = others.iter().filter(|line| !search.is_level(line)).flat_map(Line::sites);
    candidates.extend(search.choose(lines::gather(diffuse, |site| &site.taker.library)).0);
    candidates.truncate(MOST_SUSPECTS);
    let owners = Owners::find(heap, candidates.iter().flat_map(|candidate| candidate.line.samples()));
    for candidate in search.merge_by_owners(candidates, &owners) {
        if let Some(found) = search.suspect(&candidate, &owners) {
            take_place(suspects, found, candidate.change);
        }
    }
    // What streams take is measured here, and need not be guessed at.
    suspects.retain(|suspect| match &suspect.sign {
        Some(Sign::NeverEnded { .. }) => false,
        Some(Sign::StillOpen { class, .. }) => !is_compressor(class) || suspect.holding.memory == MemoryKind::Heap,
        _ => true,
    });

    let mut footprint = footprint::of(&process);
    count_threads(&footprint.threads, suspects);
    search.mark_explained(&mut footprint, &lines::gather(sites.iter(), |_| ()));
    Some(footprint)
}

/// Where the process's count of threads grew by about as many as a suspect has, those are the ones.
fn count_threads(course: &[Reading], suspects: &mut [Suspect]) {
    let Some(Change::Grew(growth)) = trend::judge(course, LEAST_THREADS * THREAD_BYTES) else { return };
    for Suspect { holding, .. } in suspects {
        if holding.memory == MemoryKind::Threads && holding.native_bytes >= growth.bytes / 3 * 2 {
            holding.changes.retain(|(source, _)| *source != Source::History);
            holding.changes.push((Source::History, Change::Grew(growth)));
        }
    }
}

/// A pool's own account of what it has lent is better than that of its chunks, and so is what a library's entry knows.
/// But only the chunks' own `change` tells how fast a pool that loses its buffers grew.
fn take_place(suspects: &mut Vec<Suspect>, found: Suspect, change: Option<Change>) {
    let is_pooled = |known: &Suspect| matches!(known.sign, Some(Sign::LostBuffers { .. })) || known.library.is_some();
    let is_direct = |suspect: &Suspect| suspect.holding.memory == MemoryKind::Direct;
    if is_direct(&found)
        && let Some(pool) = suspects.iter_mut().find(|known| is_direct(known) && is_pooled(known))
    {
        if let Some(grew @ Change::Grew(_)) = change
            && pool.holding.fault == Some(Fault::UnreleasedBuffers)
            && found.holding.native_bytes.abs_diff(pool.holding.native_bytes) <= pool.holding.native_bytes / 2
        {
            pool.holding.changes = vec![(Source::History, grew)];
        }
        return;
    }
    let is_same = |known: &&mut Suspect| {
        let has_its_holder = known.address == found.address || (known.holder.is_some() && known.holder == found.holder);
        has_its_holder && !matches!(known.sign, Some(Sign::Native(_)))
    };
    match suspects.iter_mut().find(is_same) {
        // It is mostly a leak in the heap.
        Some(known) if known.holding.heap_bytes > found.holding.native_bytes => {
            known.holding.native_bytes = found.holding.native_bytes;
        }
        Some(known) if known.kind == Kind::UnclosedResources => *known = Suspect { kind: known.kind, ..found },
        Some(known) => *known = found,
        None => suspects.push(found),
    }
}

impl Search<'_> {
    fn least_growth(&self) -> u64 {
        (self.resident_bytes / LEAST_SHARE).max(LEAST_GROWTH)
    }

    fn is_level(&self, line: &Line) -> bool {
        let living = line.living(self.run);
        living[STEPS / 2] == living[STEPS]
    }

    /// A block that is replaced again and again, as by `realloc`, is always new, and its forerunners were too short-lived
    /// for the history. So a rise can be no more than the process shows.
    fn change(&self, line: &Line) -> Option<Change> {
        let change = line.change(self.survey.heap, self.run, self.least_growth())?;
        let (Change::Rose(growth), bytes) = (change, line.amount().bytes) else { return Some(change) };
        if line.taker().call == Call::FileMapping || line.resident_bytes() < bytes / 10 * 9 {
            return Some(change);
        }
        let bytes = growth.bytes.min(self.late_gain);
        Some(if bytes < self.least_growth() { Change::Level } else { Change::Rose(Growth { bytes, ..growth }) })
    }

    /// Cached files never fill a container.
    fn is_large(&self, line: &Line) -> bool {
        let least = if self.is_near_limit { 0 } else { LARGE_BYTES };
        line.taker().call != Call::FileMapping && line.resident_bytes() >= least.max(self.resident_bytes / LARGE_SHARE)
    }

    /// The candidates, and the other lines.
    fn choose<'a>(&self, lines: Vec<Line<'a>>) -> (Vec<Candidate<'a>>, Vec<Line<'a>>) {
        let (mut chosen, mut others) = (Vec::new(), Vec::new());
        for line in lines {
            let amount = line.amount();
            let is_few_files = line.taker().call == Call::FileMapping && amount.objects < MANY_BLOCKS;
            let may_matter = amount.bytes >= self.least_growth() && !is_few_files;
            let change = may_matter.then(|| self.change(&line)).flatten();
            let has_risen = change.is_some_and(|change| change.growth().is_some());
            if may_matter && (has_risen || self.is_large(&line) || amount.bytes >= LARGE_BYTES) {
                chosen.push(Candidate { line, change });
            } else {
                others.push(line);
            }
        }
        (chosen, others)
    }

    /// A stream takes some of its memory when it is made and more when it is used, on another line.
    fn merge_by_owners<'a>(&self, candidates: Vec<Candidate<'a>>, owners: &Owners) -> Vec<Candidate<'a>> {
        let mut merged: Vec<(Option<String>, Candidate)> = Vec::new();
        for candidate in candidates {
            let place = self.place_of_owners(&candidate.line, owners);
            match merged.iter_mut().find(|(known, _)| place.is_some() && place == *known) {
                Some((_, larger)) => {
                    larger.line.absorb(&candidate.line);
                    larger.change = self.change(&larger.line);
                }
                None => merged.push((place, candidate)),
            }
        }
        merged.into_iter().map(|(_, candidate)| candidate).collect()
    }

    /// The class and the holder of the owners, if the program still has those of most bytes.
    fn place_of_owners(&self, line: &Line, owners: &Owners) -> Option<String> {
        let (heap, tree) = (self.survey.heap, self.survey.tree);
        let node_of = |sample| {
            owners.of(sample).filter(|owner| owner.cause == Cause::Reachable).map(|owner| heap.owner(owner.object))
        };
        heap.concluded(
            || format!("place of the owners of {}", line.name()),
            || {
                let node = heaviest(line.samples().map(|sample| (node_of(sample), sample.bytes)))?
                    .filter(|&node| node != 0)?;
                Some(format!("{} in {}", self.survey.class_name(node), tree.holding_field(heap, node)))
            },
        )
    }

    /// With the owners that the program still has, if those own most.
    fn ownership(&self, line: &Line, owners: &Owners) -> Option<(Ownership, Vec<Block>)> {
        let heap = self.survey.heap;
        let cause_of = |sample| owners.of(sample).map_or(Cause::NeverFreed, |owner| owner.cause);
        let cause = heaviest(line.samples().map(|sample| (cause_of(sample), sample.bytes)))?;
        let owned = line.samples().filter_map(|sample| Some((owners.of(sample)?, sample.bytes)));
        let mut blocks: Vec<Block> = owned
            .filter(|(owner, _)| owner.cause == cause)
            .map(|(owner, bytes)| Block { object: owner.object, bytes })
            .collect();
        let conclude = || {
            let class = heaviest(blocks.iter().map(|block| (heap.class(block.object).stable_name(), block.bytes)));
            let class = class.filter(|class| cause != Cause::NeverFreed || !CARRIERS.contains(class));
            let objects = blocks.iter().map(|block| block.object).collect::<FxHashSet<_>>().len() as u64;
            // An array of addresses is a pile by itself.
            let has_few_owners = cause == Cause::Reachable && objects < MANY && class != Some("long[]");
            Some(Ownership { cause, owner_class: class.map(String::from), has_few_owners })
        };
        let ownership = heap.concluded(|| format!("owners of the native blocks of {}", line.name()), conclude)?;
        // A redacted dump has no addresses, so all objects of the class stand in.
        if let Some(class) = ownership.owner_class.as_deref().filter(|_| heap.is_redacted()) {
            let all = strong_instances(heap, &heap.classes().extending(&[class]), 1);
            blocks = all.into_iter().map(|object| Block { object, bytes: 1 }).collect();
        }
        blocks.retain(|block| ownership.cause == Cause::Reachable && heap.owner(block.object) != 0);
        Some((ownership, blocks))
    }

    fn suspect(&self, candidate: &Candidate, owners: &Owners) -> Option<Suspect> {
        let (survey, line) = (self.survey, &candidate.line);
        let (amount, memory) = (line.amount(), line.memory());
        let (ownership, blocks) = self.ownership(line, owners)?;
        let is_garbage = ownership.cause == Cause::AwaitsCollection;
        let is_much_garbage = is_garbage
            && ((amount.bytes >= LARGE_BYTES && amount.objects >= MANY_BLOCKS)
                || (self.is_near_limit && self.is_large(line)));
        let change = match candidate.change {
            // It rises until each collection.
            _ if is_garbage && !is_much_garbage => return None,
            Some(Change::Grew(growth)) if ownership.has_few_owners => Some(Change::Rose(growth)),
            Some(Change::Level) | None if !is_garbage && !self.is_large(line) => return None,
            change => change,
        };
        let kind = if memory == MemoryKind::Direct { Kind::DirectBuffers } else { Kind::NativeMemory };
        let sign = Sign::Native(Measured {
            library: line.taker().library.clone(),
            is_mapped_file: line.taker().call == Call::FileMapping,
            blocks: amount.objects,
            resident_bytes: line.resident_bytes().min(amount.bytes),
            ownership,
        });
        let mut suspect = match by_pile(survey, &blocks).into_iter().next() {
            Some(held) => {
                let holder = Holder::of(survey, &held.pile);
                let outside = Some(Outside { memory, bytes: amount.bytes, change: None });
                let finding = Finding { outside, ..Finding::new(kind, held.pile, holder, Some(sign)) };
                description::describe(survey, &finding, &[], &[], &[]).0
            }
            None => Suspect { count: amount.objects, ..Suspect::bare(kind, sign, Holding::default()) },
        };
        suspect.holding = Holding {
            memory,
            native_bytes: amount.bytes,
            fault: is_much_garbage.then_some(Fault::UnendedStreams).or(suspect.holding.fault),
            // No job needs ever more native handles, so an outermost method's are as good as a field's.
            tenure: if suspect.holding.tenure == Tenure::Loop { Tenure::Lasting } else { suspect.holding.tenure },
            changes: change.map(|change| (Source::History, change)).into_iter().collect(),
            ..suspect.holding
        };
        suspect.allocated_at = line.allocated_at(survey.heap);
        suspect.allocated_at.truncate(MOST_SITES);
        (suspect.births, suspect.age) = (line.births(self.run), None);
        suspect.common.clear();
        Some(suspect)
    }

    /// Where new samples make up a part's gain, the lines have been judged, and know more than the part's course.
    fn mark_explained(&self, footprint: &mut Footprint, all: &[Line]) {
        let born_late = |line: &Line| {
            let living = line.living(self.run);
            living[STEPS] - living[STEPS / 2]
        };
        let sampled: f64 = all.iter().filter(|line| line.taker().call != Call::FileMapping).map(born_late).sum();
        for portion in
            footprint.parts.iter_mut().filter(|portion| matches!(portion.part, Part::Direct | Part::Libraries))
        {
            let gain = portion.bytes.saturating_sub(portion.bytes_at(self.run.now_s / 2.0));
            portion.is_explained = 2.0 * sampled >= gain as f64;
        }
    }
}

fn heaviest<Key: Ord>(weights: impl Iterator<Item = (Key, u64)>) -> Option<Key> {
    let mut sums = BTreeMap::<Key, u64>::new();
    for (key, weight) in weights {
        *sums.entry(key).or_default() += weight;
    }
    sums.into_iter().max_by_key(|&(_, sum)| sum).map(|(key, _)| key)
}

//! Chooses the hub, and finds what it dominates. Any choice gives the right dominators, and a good one gives them soon.

use rayon::prelude::*;

use super::Tie;
use super::territories::Territories;
use crate::graph::bits::{Bits, SharedBits};
use crate::graph::edges::Edges;
use crate::graph::model::Slot;
use crate::graph::referrers::SAMPLED;
use crate::graph::search::SearchTree;
use crate::memory::Memory;
use crate::store::CHUNK;

/// Each costs a pass over the heap.
const MOST_CANDIDATES: usize = 4;

pub struct Hub {
    /// 0 if there is none.
    pub object: u32,
    /// The objects that it dominates, without itself.
    pub domain: Bits,
}

impl Hub {
    /// `tops` have no dominator.
    pub fn choose(memory: &Memory, edges: &Edges, tree: &SearchTree, tops: &Bits, sample: &[Tie]) -> Self {
        let none = Self { object: 0, domain: Bits::new(edges.objects()) };
        let mut next = candidate(&tree.parent, sample);
        for _ in 0..MOST_CANDIDATES {
            let Some(object) = next else { break };
            let mut stops = tops.clone();
            stops.set(object as usize);
            let territories = Territories::new(memory, &tree.parent, &none, stops);
            let mut domain = Bits::where_true(edges.objects(), |other| territories.of(other as u32) == object);
            drop(territories);
            domain.unset(object as usize);
            match remove_escaped(edges, tree, object, &mut domain) {
                Ok(()) => return Self { object, domain },
                Err(Bypassed { fork }) => next = fork,
            }
        }
        none
    }

    #[inline(always)]
    pub fn dominates(&self, object: u32) -> bool {
        self.domain.has(object as usize)
    }

    /// Nothing in the domain dominates anything outside, so a reference out of it counts as one from the hub.
    #[inline(always)]
    pub fn stand_in(&self, source: u32, target: u32) -> u32 {
        if self.dominates(source) & !self.dominates(target) { self.object } else { source }
    }
}

/// A *fork* is where the root paths to two owners of an object part. Of the objects that have most of the forks below
/// them, this picks the one that is itself a fork most often. If none often is, it picks the deepest, whose children
/// then share out the work.
fn candidate(parent: &[u32], sample: &[Tie]) -> Option<u32> {
    /// Where fewer than one object in this many is tangled, a hub would cost more than it saves.
    const RARE: usize = 50;
    /// A hub that forks less than one path in this many would have few heads.
    const SELDOM: usize = 200;
    let to_fork = |&[source, target]: &Tie| path_to_fork(parent, parent[target as usize], source);
    let mut paths: Vec<Vec<u32>> = sample.par_iter().filter_map(to_fork).collect();
    if RARE * paths.len() < SAMPLED.min(parent.len()) {
        return None;
    }
    paths.sort_unstable();
    // Whatever most of the paths start with, the middle one does too.
    let middle = &paths[paths.len() / 2];
    let has_most = |start: &&[u32]| 2 * paths.iter().filter(|path| path.starts_with(start)).count() > paths.len();
    let trunk: Vec<&[u32]> = (1..=middle.len()).map(|length| &middle[..length]).take_while(has_most).collect();
    let forks_at = |start: &&[u32]| paths.iter().filter(|path| path == start).count();
    let commonest = trunk.iter().copied().max_by_key(forks_at).filter(|start| SELDOM * forks_at(start) >= paths.len());
    commonest.or(trunk.last().copied())?.last().copied()
}

/// What the root paths of two objects have in common, if anything.
fn path_to_fork(parent: &[u32], one: u32, other: u32) -> Option<Vec<u32>> {
    let (mut common, other) = (root_path(parent, one)?, root_path(parent, other)?);
    common.truncate(common.iter().zip(&other).take_while(|(a, b)| a == b).count());
    (!common.is_empty()).then_some(common)
}

/// The root first. It gives up on a long chain.
fn root_path(parent: &[u32], object: u32) -> Option<Vec<u32>> {
    const PATIENCE: usize = 512;
    let all = std::iter::successors(Some(object), |&below| Some(parent[below as usize]));
    let mut path: Vec<u32> = all.take_while(|&above| above != 0).take(PATIENCE).collect();
    path.reverse();
    (path.len() < PATIENCE).then_some(path)
}

/// Too much of what is below a candidate can be reached without passing it.
struct Bypassed {
    /// Where the way to most of that leaves the candidate's root path. Nothing further down can dominate it.
    fork: Option<u32>,
}

/// Takes out of `domain` what can be reached without passing `hub`, unless that is too much.
fn remove_escaped(edges: &Edges, tree: &SearchTree, hub: u32, domain: &mut Bits) -> Result<(), Bypassed> {
    // In references followed. Where there is no better candidate, more patience pays.
    let (mut patience, most_patience) = (1000 + edges.objects() / 16, 1000 + edges.count() / 8);
    let (mut spent, mut pending) = (0, Vec::new());
    let (mut widest_cost, mut widest_source) = (0, 0);
    for [source, entry] in ways_in(edges, tree, hub, domain) {
        let spent_before = spent;
        pending.push(entry as usize);
        while let Some(escaped) = pending.pop() {
            if !domain.remove(escaped) {
                continue;
            }
            spent += 1 + edges.of(escaped).0.len();
            if spent - spent_before > widest_cost {
                (widest_cost, widest_source) = (spent - spent_before, source);
            }
            if spent > patience {
                let path = path_to_fork(&tree.parent, tree.parent[hub as usize], widest_source);
                let fork = path.and_then(|path| path.last().copied());
                if fork.is_some() || spent > most_patience {
                    return Err(Bypassed { fork });
                }
                patience = most_patience;
            }
            pending.extend(owned(edges, tree, escaped).filter(|&target| domain.has(target)));
        }
    }
    Ok(())
}

/// For each object of `domain` that has an owner outside it other than `hub`: one such owner, and the object.
fn ways_in(edges: &Edges, tree: &SearchTree, hub: u32, domain: &Bits) -> Vec<Tie> {
    let (objects, entered) = (edges.objects(), SharedBits::new(Bits::new(edges.objects())));
    let from_chunk = |chunk| {
        let mut ways = Vec::new();
        for source in domain.others_in(chunk, objects).filter(|&source| source != hub as usize) {
            for target in owned(edges, tree, source).filter(|&target| domain.has(target) && !entered.has(target)) {
                entered.set(target);
                ways.push([source as u32, target as u32]);
            }
        }
        ways
    };
    (0..objects.div_ceil(CHUNK)).into_par_iter().flat_map_iter(from_chunk).collect()
}

#[inline(always)]
fn owned(edges: &Edges, tree: &SearchTree, source: usize) -> impl Iterator<Item = usize> {
    let (targets, slots) = edges.of(source);
    let all = targets.iter().zip(slots).map(|(&target, &slot)| (target as usize, Slot(slot)));
    all.filter(move |&(target, slot)| tree.owns(source, target, slot)).map(|(target, _)| target)
}

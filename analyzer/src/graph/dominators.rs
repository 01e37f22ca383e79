//! Immediate dominators, by Semi-NCA on as few objects as possible.
//!
//! An object with one referrer is dominated by it. A *top* is an object known to have no dominator: references
//! to it change nothing, and are dropped. The *core* is what remains to be solved: the other shared objects,
//! their referrers, and the paths to those in the search tree. Where that is much, `hub` settles most of it first.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::bits::{Bits, SharedBits};
use super::edges::{Edges, Successors};
use super::hub::{Graph, Hub};
use super::model::Root;
use super::referrers::{Lists, Referrers};
use super::search::SearchTree;
use crate::memory::{Array, Memory, Scratch, prefetch};
use crate::store::CHUNK;
use crate::store::writer::Writer;

/// About this many objects are looked at to choose a hub.
const SAMPLE: usize = 4000;

/// `dominator << 32 | object` for each reachable object whose dominator is not its parent, or is none.
pub struct Far {
    pairs: Array<u64>,
    count: usize,
}

impl Far {
    fn push(&mut self, dominator: u32, object: u32) {
        self.pairs[self.count] = u64::from(dominator) << 32 | u64::from(object);
        self.count += 1;
    }

    pub fn pairs(&mut self) -> &mut [u64] {
        &mut self.pairs[..self.count]
    }
}

/// Sorts the shared objects as their referrers go by.
pub struct Survey<'a> {
    tree: &'a SearchTree,
    tops: SharedBits,
    /// Those that have two owners and are no tops.
    open: SharedBits,
    owners: SharedBits,
    /// For a sample of the open objects, where the paths to two of their owners part.
    forks: Mutex<Vec<u32>>,
}

impl<'a> Survey<'a> {
    pub fn new(tree: &'a SearchTree, roots: &[Root]) -> Self {
        let [tops, open, owners] = [(); 3].map(|()| SharedBits::new(Bits::new(tree.parent.len())));
        roots.iter().filter(|root| !root.is_local()).for_each(|root| tops.set(root.object.index()));
        Self { tree, tops, open, owners, forks: Mutex::default() }
    }

    /// Besides the roots, the tops are popular objects that two root paths reach with nothing in common. Otherwise
    /// a constant such as `Boolean.TRUE` would pull everything that refers to it into the core.
    pub fn add(&self, lists: &Lists) {
        const POPULAR: usize = 32;
        let stride = self.tree.parent.len().div_ceil(SAMPLE) as u32 | 1;
        for (object, positions) in lists.shared().filter(|(object, _)| !self.tops.has(*object)) {
            let (is_popular, owners) = (positions.len() >= POPULAR, lists.owners(positions));
            let other_root = |own: u32| {
                let mut some = owners.clone().take(4).chain(owners.clone().rev().take(4));
                some.any(|source| self.root_above(source).is_some_and(|other| other != own))
            };
            if is_popular && self.root_above(object as u32).is_some_and(other_root) {
                self.tops.set(object);
            // A weak reference makes an object shared, but gives it no second owner.
            } else if let Some(other) = owners.clone().find(|&source| source != self.tree.parent[object]) {
                if (object as u32).is_multiple_of(stride) {
                    let own: Vec<u32> = self.ancestors(self.tree.parent[object]).collect();
                    self.forks.lock().unwrap().extend(self.ancestors(other).find(|above| own.contains(above)));
                }
                self.open.set(object);
                owners.for_each(|source| self.owners.set(source as usize));
            }
        }
    }

    /// The object itself first. It gives up on a long chain.
    fn ancestors(&self, object: u32) -> impl Iterator<Item = u32> {
        const PATIENCE: usize = 64;
        let all = std::iter::successors(Some(object), |&below| Some(self.tree.parent[below as usize]));
        all.take_while(|&above| above != 0).take(PATIENCE)
    }

    fn root_above(&self, object: u32) -> Option<u32> {
        self.ancestors(object).find(|&above| self.tree.parent[above as usize] == 0)
    }

    /// Also returns what the search of the core needs of the references.
    pub fn finish(self, memory: &Memory, edges: Edges, order: &[u32]) -> (Core, Successors) {
        let (tree, tops, mut open, mut members) =
            (self.tree, self.tops.finish(), self.open.finish(), self.owners.finish());
        let (graph, objects, mut forks) =
            (Graph { edges: &edges, tree, order }, order.len() + 1, self.forks.into_inner().unwrap());
        forks.sort_unstable();
        let commonest = forks.chunk_by(|a, b| a == b).max_by_key(|same| same.len());
        let worthwhile =
            commonest.filter(|same| 10 * forks.len() >= objects.min(SAMPLE) && 200 * same.len() >= forks.len());
        let hub = worthwhile.and_then(|same| graph.settle(memory, same[0], &tops, &mut open));
        if let Some(hub) = &hub {
            let owners = SharedBits::new(Bits::new(objects));
            graph.each_owning(
                &[],
                |_| true,
                |source, target| {
                    if open.has(target) {
                        owners.set(source)
                    }
                },
            );
            members = owners.finish();
            members.set(hub.object as usize);
        }
        let hub = hub.unwrap_or_else(|| Hub { object: 0, heads: Bits::new(objects) });
        open.iter().for_each(|object| members.set(object));
        // In the order of the objects, so that most parents are read in sequence and are members already.
        for mut climber in members.clone().iter() {
            while !tops.has(climber) && !hub.heads.has(climber) && members.insert(tree.parent[climber] as usize) {
                climber = tree.parent[climber] as usize;
            }
        }
        let (mut below, starts) = (members.clone(), tops.iter().filter(|&top| members.has(top)).collect::<Vec<_>>());
        below.remove_all(&tops);
        let mut targets = below.clone();
        targets.remove_all(&hub.heads);
        let successors =
            edges.narrow(&members, |source, target, slot| targets.has(target) & tree.owns(source, target, slot));
        (Core { tops, hub, open, starts, below }, successors)
    }
}

pub struct Core {
    tops: Bits,
    /// References to its heads are dropped, and it stands in for them all.
    hub: Hub,
    open: Bits,
    /// The members that are tops, and the others.
    starts: Vec<usize>,
    below: Bits,
}

/// The core in depth-first order. Number 0 is a root above all tops.
struct Numbering {
    object: Array<u32>,
    parent: Array<u32>,
}

/// For each open object, the numbers of the owners that come after it, and then the least number of any.
struct Predecessors {
    /// By chunk of objects.
    starts: Vec<usize>,
    numbers: Array<u32>,
}

impl Core {
    pub fn solve(
        self,
        memory: &Memory,
        writer: &Writer,
        successors: Successors,
        referrers: &Referrers,
        tree: &SearchTree,
    ) -> Far {
        let Numbering { object, parent: mut dominator } = self.number(memory, &successors);
        drop(successors);
        let mut semi = memory.zeroed::<u32>(object.len());
        let predecessors = self.predecessors(memory, writer, referrers, &object, &mut semi);
        let mut links = memory.zeroed::<[u32; 2]>(object.len());
        semidominators(&object, &dominator, &predecessors, &mut semi, &mut links);
        drop(predecessors);
        nearest_common_ancestors(&mut dominator, &semi, &mut links);
        drop((semi, links));

        let most = self.tops.count() + self.hub.heads.count() + self.open.count();
        let mut far = Far { pairs: memory.zeroed(most), count: 0 };
        self.tops.iter().for_each(|top| far.push(0, top as u32));
        let heads = self.hub.heads.iter().filter(|&head| tree.parent[head] != self.hub.object);
        heads.for_each(|head| far.push(self.hub.object, head as u32));
        for (at, (&child, &dominator)) in object.iter().zip(dominator.iter()).enumerate().skip(1) {
            prefetch(&tree.parent, object.get(at + 32).map_or(0, |&later| later as usize));
            let dominator = object[dominator as usize];
            if self.open.has(child as usize) && dominator != tree.parent[child as usize] {
                far.push(dominator, child);
            }
        }
        far
    }

    fn number(&self, memory: &Memory, successors: &Successors) -> Numbering {
        const FINISHED: u32 = u32::MAX;
        let size = 1 + self.starts.len() + self.below.count();
        let mut result = Numbering { object: memory.zeroed(size), parent: memory.zeroed(size) };
        // The parents serve as the stack, with the position in each object's references beside them.
        let (object, parent) = (&mut result.object[..], &mut result.parent[..]);
        let (resume, mut unvisited) = (&mut memory.zeroed::<u32>(size)[..], self.below.clone());
        let (mut count, landmarks) = (0, successors.landmarks());
        let mut heads = self.hub.heads.iter().filter(|&head| self.below.has(head));
        for &top in &self.starts {
            count += 1;
            object[count] = top as u32;
            let mut current = count;
            while current != 0 {
                if resume[current] == FINISHED {
                    current = parent[current] as usize;
                    continue;
                }
                let targets = successors.of(object[current] as usize);
                if resume[current] == 0 {
                    targets.iter().take(4).for_each(|&target| successors.prefetch(target as usize, &landmarks));
                } else {
                    // On the way back up a deep path, the ancestors have the numbers just before.
                    successors.prefetch(object[current.saturating_sub(12)] as usize, &landmarks);
                }
                let fresh = |&at: &usize| unvisited.has(targets[at] as usize);
                let (at, is_hub) =
                    ((resume[current] as usize..targets.len()).find(fresh), object[current] == self.hub.object);
                let next = at.map(|at| targets[at] as usize).or_else(|| is_hub.then(|| heads.next())?);
                let Some(next) = next else {
                    current = parent[current] as usize;
                    continue;
                };
                let done = at.map_or(targets.len(), |at| at + 1);
                resume[current] = if done == targets.len() && !is_hub { FINISHED } else { done as u32 };
                count += 1;
                unvisited.unset(next);
                (object[count], parent[count]) = (next as u32, current as u32);
                current = count;
            }
        }
        debug_assert_eq!(count + 1, size);
        result
    }

    /// Gives `heads`, by number, the place of each open object's list in its chunk, counted from 1.
    fn predecessors(
        &self,
        memory: &Memory,
        writer: &Writer,
        referrers: &Referrers,
        object: &[u32],
        heads: &mut Array<u32>,
    ) -> Predecessors {
        let mut number = memory.zeroed::<u32>(referrers.counts.len() * CHUNK);
        let shared = number.atomic();
        object.par_iter().enumerate().for_each(|(at, &object)| shared[object as usize].store(at as u32, Relaxed));
        let mut numbers = memory.zeroed(referrers.counts.iter().map(|&count| count as usize).sum());
        let (free, heads) = (Mutex::new((0, &mut numbers[..])), heads.atomic());
        let chunks = (0..referrers.counts.len()).into_par_iter();
        let starts = chunks.map_init(<[Scratch<u32>; 2]>::default, |[sources, found], chunk| {
            if !self.open.has_any_in(chunk) {
                return 0;
            }
            referrers.read_back((memory, sources), writer, chunk, &number, |lists| {
                let (found, mut end) = (found.take(memory, referrers.counts[chunk] as usize + 1), 0);
                for (object, positions) in lists.shared().filter(|(object, _)| self.open.has(*object)) {
                    let (own, mut least) = (number[object], u32::MAX);
                    heads[own as usize].store(end as u32 + 1, Relaxed);
                    for owner in lists.owners(positions) {
                        (found[end], least) = (owner, least.min(owner));
                        end += usize::from(owner > own);
                    }
                    found[end] = least;
                    end += 1;
                }
                let mut free = free.lock().unwrap();
                let (start, room) = (free.0, free.1.split_off_mut(..end).expect("an object's parent comes before it"));
                free.0 += end;
                drop(free);
                room.copy_from_slice(&found[..end]);
                start
            })
        });
        Predecessors { starts: starts.collect(), numbers }
    }
}

/// `semi` starts as the heads of the lists. `links` holds the forest of numbers already done: an ancestor, and the
/// least semidominator up to there.
fn semidominators(object: &[u32], parent: &[u32], lists: &Predecessors, semi: &mut [u32], links: &mut [[u32; 2]]) {
    const BATCH: usize = 128;
    let (mut heads, mut sources) = (Vec::new(), Vec::<(u32, u32)>::new());
    for end in (2..=object.len()).rev().step_by(BATCH) {
        heads.clear();
        for current in (end.saturating_sub(BATCH).max(1)..end).rev() {
            if let Some(place) = (semi[current] as usize).checked_sub(1) {
                let head = lists.starts[object[current] as usize / CHUNK] + place;
                prefetch(&lists.numbers, head);
                heads.push((current as u32, head));
            }
            (semi[current], links[current]) = (parent[current], [parent[current]; 2]);
        }
        sources.clear();
        for &(current, head) in &heads {
            for &source in &lists.numbers[head..] {
                if source < current {
                    (semi[current as usize], links[current as usize][1]) = (source, source);
                    break;
                }
                prefetch(links, source as usize);
                sources.push((current, source));
            }
        }
        for &(current, source) in &sources {
            prefetch(links, links[source as usize][0].max(current) as usize);
        }
        for &(current, mut climber) in &sources {
            let mut least = semi[current as usize];
            // Path halving, which needs no stack.
            while climber > current {
                let [mut ancestor, mut label] = links[climber as usize];
                if ancestor > current {
                    let [next, its_label] = links[ancestor as usize];
                    (ancestor, label) = (next, label.min(its_label));
                    links[climber as usize] = [ancestor, label];
                }
                least = least.min(label);
                climber = ancestor;
            }
            semi[current as usize] = least.min(climber);
            links[current as usize][1] = least.min(climber);
        }
    }
}

/// Turns each parent into the dominator: its nearest ancestor in the dominator tree that is not after the
/// semidominator. Skew-binary jump pointers keep the climb logarithmic on a long chain.
fn nearest_common_ancestors(dominator: &mut [u32], semi: &[u32], jumps: &mut [[u32; 2]]) {
    jumps[0] = [0, 0];
    for current in 1..dominator.len() {
        let mut above = dominator[current];
        while above > semi[current] {
            let [jump, _] = jumps[above as usize];
            above = if jump > semi[current] { jump } else { dominator[above as usize] };
        }
        dominator[current] = above;
        let [jump, length] = jumps[above as usize];
        let [further, its_length] = jumps[jump as usize];
        jumps[current] = if length == its_length { [further, 2 * length + 1] } else { [above, 1] };
    }
}

//! The *owner tree*: the strong part of the search tree, with like paths merged.
//!
//! A node stands for all objects that are reached through the same fields and classes, so a map of a million
//! entries is a handful of nodes, and so is one leak spread over many threads. Recursion folds back on itself:
//! a chain of any length is one node. Leak suspects, comparisons and waste by field are all read off this tree.
//!
//! The dominator tree would not do. An object with two owners hangs at its top, and so does a leaking map's
//! table while the failing thread has it in a local.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::edges::Kept;
use super::model::{Amount, ObjectId, Slot};
use super::retained::units;
use super::search::SearchTree;
use super::workers::in_turn;
use crate::dump::classes::{ClassId, Classes};
use crate::memory::{Memory, prefetch};
use crate::store::writer::Writer;
use crate::store::{CHUNK, ColumnId};

/// An object is *heavy* if it owns this fraction of the heap. Paths through heavy objects are kept whole.
const HEAVY: u64 = 2048;
/// How far paths are followed below the last heavy object. A step into the application's classes costs more,
/// since those combine in more ways.
const REACH: u8 = 14;
const APPLICATION_STEP: u8 = 4;
const MAX_DEPTH: u16 = 256;
/// Nodes that own less than this fraction of the heap are summed up by class.
const NEGLIGIBLE: u64 = 1 << 17;
/// The objects that a worker takes at a time.
const PART: usize = 1 << 14;

/// Node 0 is the top, and also stands for every object that is not strongly reachable. Parents come first.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct OwnerNode {
    pub parent: u32,
    /// [`Slot::BELOW`] sums up a class's objects anywhere under the parent, and has no children.
    pub slot: Slot,
    /// The first class of this name.
    pub class: ClassId,
    /// The objects are class objects of `class`, not instances.
    pub statics: bool,
    pub own: Amount,
    /// How many of the objects are held by the parent node's, and not by recursion.
    pub entries: u64,
    /// Bytes, with all descendants.
    pub total: u64,
    /// The object that owns most, and those bytes.
    pub sample: ObjectId,
    pub largest: u64,
}

/// Parent, slot, class, statics and heavy, in one word.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u64, u16);

impl Key {
    #[inline(always)]
    fn new(parent: u32, slot: Slot, class: ClassId, statics: bool, heavy: bool) -> Self {
        Self(
            u64::from(parent) << 32 | u64::from(class.0),
            u16::from(slot.0) << 2 | u16::from(statics) << 1 | u16::from(heavy),
        )
    }
}

struct Builder<'a> {
    classes: &'a Classes,
    nodes: Vec<OwnerNode>,
    /// By node: its depth, and how much of [`REACH`] is spent.
    depths: Vec<(u16, u8)>,
    /// Where a step leads, and whether that is a fold.
    steps: FxHashMap<Key, (u32, bool)>,
    /// By node.
    counts: Vec<Count>,
}

/// Some of a node's objects. A *place* is an index into the order from the top down.
#[derive(Clone, Copy)]
struct Count {
    objects: u32,
    entries: u32,
    bytes: u64,
    first_place: u32,
    /// The most units that one owns, and the place of the first that does.
    largest: (u32, Reverse<u32>),
}

impl Count {
    const NONE: Self = Self { objects: 0, entries: 0, bytes: 0, first_place: u32::MAX, largest: (0, Reverse(0)) };

    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.objects += other.objects;
        self.entries += other.entries;
        self.bytes += other.bytes;
        self.first_place = self.first_place.min(other.first_place);
        self.largest = self.largest.max(other.largest);
    }
}

impl Builder<'_> {
    #[inline(always)]
    fn step(&mut self, parent: u32, slot: Slot, class: ClassId, statics: bool, heavy: bool) -> (u32, bool) {
        match self.steps.get(&Key::new(parent, slot, class, statics, heavy)) {
            Some(&known) => known,
            None => self.new_step(parent, slot, class, statics, heavy),
        }
    }

    #[cold]
    fn new_step(&mut self, parent: u32, slot: Slot, class: ClassId, statics: bool, heavy: bool) -> (u32, bool) {
        let (above, (depth, spent)) = (self.nodes[parent as usize], self.depths[parent as usize]);
        let platform = self.classes[class].platform;
        let spent = if heavy { 0 } else { spent + if platform { 1 } else { APPLICATION_STEP } };
        let ancestors =
            std::iter::successors(Some(parent), |&at| Some(self.nodes[at as usize].parent)).take(depth.into());
        let mut repeats = ancestors.filter(|&at| {
            let node = &self.nodes[at as usize];
            (node.class, node.statics) == (class, statics) && (node.slot == slot || at == parent)
        });
        // The JDK's collections nest without being recursive, so they get two more turns.
        let fold = repeats.next().filter(|&at| at == parent || !platform || repeats.nth(1).is_some());
        let step = match fold {
            _ if above.slot == Slot::BELOW => self.step(above.parent, Slot::BELOW, class, statics, false),
            Some(ancestor) if slot != Slot::BELOW => (ancestor, true),
            _ if slot != Slot::BELOW && (spent > REACH || depth >= MAX_DEPTH) => {
                self.step(parent, Slot::BELOW, class, statics, false)
            }
            _ => {
                self.nodes.push(OwnerNode { parent, slot, class, statics, ..OwnerNode::default() });
                self.depths.push((depth + 1, spent));
                self.counts.push(Count::NONE);
                (self.nodes.len() as u32 - 1, false)
            }
        };
        self.steps.insert(Key::new(parent, slot, class, statics, heavy), step);
        step
    }

    /// The nodes in the order of their first objects, which is the same however the work was shared out. Also returns
    /// where each node went.
    fn finish(self, order: &[u32]) -> (Vec<OwnerNode>, Vec<u32>) {
        let mut sorted: Vec<usize> = (0..self.nodes.len()).collect();
        sorted[1..].par_sort_unstable_by_key(|&node| self.counts[node].first_place);
        let mut moved = vec![0; sorted.len()];
        for (new, &old) in (0..).zip(&sorted) {
            moved[old] = new;
        }
        let finished = |&old: &usize| {
            let (node, count) = (self.nodes[old], self.counts[old]);
            let (units, Reverse(place)) = count.largest;
            OwnerNode {
                parent: moved[node.parent as usize],
                own: Amount { objects: count.objects.into(), bytes: count.bytes },
                entries: count.entries.into(),
                sample: if units == 0 { ObjectId::NONE } else { ObjectId(order[place as usize]) },
                largest: u64::from(units) * 8,
                ..node
            }
        };
        (sorted.par_iter().map(finished).collect(), moved)
    }
}

/// A step that a worker has taken, with the objects that the builder hasn't heard of yet.
#[derive(Clone, Copy)]
struct Recent {
    key: Key,
    node: u32,
    is_fold: bool,
    count: Count,
}

/// It keeps its recent steps by their hash, so that it seldom needs the builder.
#[derive(Default)]
struct Worker {
    recent: Vec<Recent>,
    ancestors: Vec<usize>,
}

/// Gives each object its node.
struct Walk<'a, 'c> {
    builder: Mutex<Builder<'c>>,
    tree: &'a SearchTree,
    class: &'a Kept,
    shallow: &'a Kept,
    /// By class: the first of its name.
    namesake: Vec<ClassId>,
    class_objects: usize,
    /// By object, in units of 8 bytes, and how many of those are heavy.
    owned: &'a [u32],
    heavy: u32,
    /// 0 until it is known. Two workers that find it at once store the same.
    node_of: &'a [AtomicU32],
}

impl Walk<'_, '_> {
    /// `objects` are those from the place `first` on.
    fn visit(&self, worker: &mut Worker, first: usize, objects: &[u32]) {
        const MOST_RECENT: usize = 1 << 13;
        let (parent, level) = (&self.tree.parent[..], &self.tree.level[..]);
        if worker.recent.is_empty() {
            let unused = Recent { key: Key(u64::MAX, 0), node: 0, is_fold: false, count: Count::NONE };
            worker.recent = vec![unused; parent.len().next_power_of_two().min(MOST_RECENT)];
        }
        for (at, object) in objects.iter().map(|&object| object as usize).enumerate() {
            prefetch(self.node_of, objects.get(at + 32).map_or(0, |&later| parent[later as usize] as usize));
            if level[object] != 0 {
                continue;
            }
            let mut above = self.node_of[parent[object] as usize].load(Relaxed);
            if above == 0 && parent[object] != 0 {
                above = self.catch_up(worker, parent[object] as usize);
            }
            let (step, place) = (self.step(&mut worker.recent, above, object), (first + at) as u32);
            step.count.add(Count {
                objects: 1,
                entries: u32::from(!step.is_fold),
                bytes: self.shallow.get(object),
                first_place: place,
                largest: (self.owned[object], Reverse(place)),
            });
        }
    }

    /// The node of an object that another worker is still to visit.
    #[cold]
    fn catch_up(&self, worker: &mut Worker, mut object: usize) -> u32 {
        let mut node = 0;
        while node == 0 && object != 0 {
            worker.ancestors.push(object);
            object = self.tree.parent[object] as usize;
            node = self.node_of[object].load(Relaxed);
        }
        while let Some(below) = worker.ancestors.pop() {
            node = self.step(&mut worker.recent, node, below).node;
        }
        node
    }

    #[inline(always)]
    fn step<'r>(&self, recent: &'r mut [Recent], above: u32, object: usize) -> &'r mut Recent {
        let statics = object <= self.class_objects;
        let class = self.namesake[if statics { object } else { self.class.get(object) as usize }];
        let (slot, heavy) = (Slot(self.tree.slot[object]), self.owned[object] >= self.heavy);
        let key = Key::new(above, slot, class, statics, heavy);
        let hash = (key.0 ^ u64::from(key.1) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
        let step = &mut recent[hash as usize & (recent.len() - 1)];
        if step.key != key {
            let mut builder = self.builder.lock().unwrap();
            builder.counts[step.node as usize].add(step.count);
            let (node, is_fold) = builder.step(above, slot, class, statics, heavy);
            *step = Recent { key, node, is_fold, count: Count::NONE };
        }
        self.node_of[object].store(step.node, Relaxed);
        step
    }
}

/// Builds the tree, and stores each object's node.
pub fn build(
    memory: &Memory,
    writer: &Writer,
    classes: &Classes,
    (class, shallow): (&Kept, &Kept),
    tree: &SearchTree,
    order: &[u32],
) -> Vec<OwnerNode> {
    let (parent, level) = (&tree.parent[..], &tree.level[..]);
    let mut sizes = units(memory, shallow, parent.len(), |units| u32::try_from(units).unwrap_or(u32::MAX));
    let owned = &mut sizes[..];
    for object in order.iter().rev().map(|&object| object as usize).filter(|&object| level[object] == 0) {
        let above = parent[object] as usize;
        owned[above] = owned[above].saturating_add(owned[object]);
    }
    let heavy = (u64::from(std::mem::take(&mut owned[0])) / HEAVY).max(512) as u32;

    let mut by_name = FxHashMap::default();
    let namesake: Vec<ClassId> = (classes.iter())
        .map(|(id, class)| *by_name.entry((class.stable_name(), class.fields.len(), class.permanent)).or_insert(id))
        .collect();
    let (nodes, depths, counts) = (vec![OwnerNode::default()], vec![(0, 0)], vec![Count::NONE]);
    let builder = Mutex::new(Builder { classes, nodes, depths, steps: FxHashMap::default(), counts });
    let (mut node_of, class_objects) = (memory.zeroed::<u32>(parent.len()), classes.dumped as usize);
    let walk = Walk { builder, tree, class, shallow, namesake, class_objects, owned, heavy, node_of: node_of.atomic() };
    // The parts are taken in order, so an object's ancestors are done or in the hands of other workers.
    let parts = (0..).step_by(PART).zip(order.chunks(PART));
    let workers = in_turn(parts, |worker, (first, objects)| walk.visit(worker, first, objects));
    let mut builder = walk.builder.into_inner().unwrap();
    for step in workers.iter().flat_map(|worker: &Worker| &worker.recent) {
        builder.counts[step.node as usize].add(step.count);
    }
    drop((workers, sizes));

    let (nodes, sorted) = builder.finish(order);
    let (nodes, merged) = regroup(nodes, 0);
    let least = nodes[0].total / NEGLIGIBLE;
    let (nodes, summed_up) = regroup(nodes, least);
    let renumbered: Vec<u32> = sorted.iter().map(|&at| summed_up[merged[at as usize] as usize]).collect();
    node_of.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, owners)| {
        owners.iter_mut().for_each(|node| *node = renumbered[*node as usize]);
        writer.chunk(ColumnId::Owner, chunk as u64, owners);
    });
    nodes
}

/// Merges the heavy and the light node of each path, sums up those whose total is below `least`, and works out
/// the totals. Also returns where each node went.
fn regroup(old: Vec<OwnerNode>, least: u64) -> (Vec<OwnerNode>, Vec<u32>) {
    let (mut nodes, mut moved) = (vec![OwnerNode::default()], vec![0]);
    let mut by_key = FxHashMap::default();
    for node in &old[1..] {
        let mut place = (moved[node.parent as usize], if node.total < least { Slot::BELOW } else { node.slot });
        if let OwnerNode { slot: Slot::BELOW, parent, .. } = nodes[place.0 as usize] {
            place = (parent, Slot::BELOW);
        }
        let (parent, slot) = place;
        let at = *by_key.entry(Key::new(parent, slot, node.class, node.statics, false)).or_insert_with(|| {
            nodes.push(OwnerNode { parent, slot, class: node.class, statics: node.statics, ..OwnerNode::default() });
            nodes.len() as u32 - 1
        });
        let merged = &mut nodes[at as usize];
        merged.own += node.own;
        merged.entries += node.entries;
        if node.largest > merged.largest {
            (merged.sample, merged.largest) = (node.sample, node.largest);
        }
        moved.push(at);
    }
    for at in (1..nodes.len()).rev() {
        nodes[at].total += nodes[at].own.bytes;
        let OwnerNode { parent, total, .. } = nodes[at];
        nodes[parent as usize].total += total;
    }
    (nodes, moved)
}

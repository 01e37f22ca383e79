//! The *owner tree*: the strong part of the search tree, with like paths merged.
//!
//! A node stands for all objects that are reached through the same fields and classes, so a map of a million
//! entries is a handful of nodes, and so is one leak spread over many threads. Recursion folds back on itself:
//! a chain of any length is one node. Leak suspects, comparisons and waste by field are all read off this tree.
//!
//! The dominator tree would not do. An object with two owners hangs at its top, and so does a leaking map's
//! table while the failing thread has it in a local.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::edges::Kept;
use super::model::{Amount, ObjectId, Slot};
use super::retained::units;
use super::search::SearchTree;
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
                (self.nodes.len() as u32 - 1, false)
            }
        };
        self.steps.insert(Key::new(parent, slot, class, statics, heavy), step);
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
    let (parent, slot, level) = (&tree.parent[..], &tree.slot[..], &tree.level[..]);
    let mut owned = units(memory, shallow, parent.len(), |units| u32::try_from(units).unwrap_or(u32::MAX));
    let owned = &mut owned[..];
    for object in order.iter().rev().map(|&object| object as usize).filter(|&object| level[object] == 0) {
        let above = parent[object] as usize;
        owned[above] = owned[above].saturating_add(owned[object]);
    }
    let heavy = (u64::from(std::mem::take(&mut owned[0])) / HEAVY).max(512) as u32;

    let mut by_name = FxHashMap::default();
    let namesake: Vec<ClassId> = (classes.iter())
        .map(|(id, class)| *by_name.entry((class.stable_name(), class.fields.len(), class.permanent)).or_insert(id))
        .collect();
    let mut builder =
        Builder { classes, nodes: vec![OwnerNode::default()], depths: vec![(0, 0)], steps: FxHashMap::default() };
    // From the top down, each object's size gives way to its node.
    for (at, object) in order.iter().map(|&object| object as usize).enumerate() {
        prefetch(owned, order.get(at + 32).map_or(0, |&later| parent[later as usize] as usize));
        let size = std::mem::take(&mut owned[object]);
        if level[object] != 0 {
            continue;
        }
        let statics = object <= classes.dumped as usize;
        let class = namesake[if statics { object } else { class.get(object) as usize }];
        let (at, folded) =
            builder.step(owned[parent[object] as usize], Slot(slot[object]), class, statics, size >= heavy);
        owned[object] = at;
        let node = &mut builder.nodes[at as usize];
        node.own += Amount::one(shallow.get(object));
        node.entries += u64::from(!folded);
        if u64::from(size) * 8 > node.largest {
            (node.sample, node.largest) = (ObjectId(object as u32), u64::from(size) * 8);
        }
    }

    let (merged, first_step) = regroup(&builder.nodes, 0);
    drop(builder);
    let (nodes, second_step) = regroup(&merged, merged[0].total / NEGLIGIBLE);
    let renumbered: Vec<u32> = first_step.iter().map(|&at| second_step[at as usize]).collect();
    owned.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, owners)| {
        owners.iter_mut().for_each(|node| *node = renumbered[*node as usize]);
        writer.chunk(ColumnId::Owner, chunk as u64, owners);
    });
    nodes
}

/// Merges the heavy and the light node of each path, sums up those whose total is below `least`, and works out
/// the totals. Also returns where each node went.
fn regroup(old: &[OwnerNode], least: u64) -> (Vec<OwnerNode>, Vec<u32>) {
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

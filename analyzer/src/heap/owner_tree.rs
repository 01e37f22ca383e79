//! The owner tree (see `graph::owners`) with names, and with collections seen as wholes.

use std::ops::Index;

use super::Heap;
use super::collections::Role;
use super::values::Label;
use crate::graph::bits::Bits;
use crate::graph::model::{ObjectId, Slot};
use crate::graph::owners::OwnerNode;
use crate::store::CHUNK;

/// How far an object's own path is followed for its holder. A chain may have millions of links.
const FOLLOWED_REFERENCES: usize = 32;

/// Indexes the owner tree.
pub type NodeId = usize;

pub struct OwnerTree {
    pub nodes: Vec<OwnerNode>,
    /// Largest first.
    children: Vec<Vec<NodeId>>,
    /// The node is a part of a collection above it.
    inside: Vec<bool>,
}

impl Index<NodeId> for OwnerTree {
    type Output = OwnerNode;

    fn index(&self, node: NodeId) -> &OwnerNode {
        &self.nodes[node]
    }
}

impl OwnerTree {
    pub(super) fn new(heap: &Heap, nodes: Vec<OwnerNode>) -> Self {
        let mut tree = Self { children: vec![Vec::new(); nodes.len()], inside: vec![false; nodes.len()], nodes };
        for node in 1..tree.nodes.len() {
            let parent = tree.parent(node);
            tree.children[parent].push(node);
            let from = tree.role(heap, parent);
            tree.inside[node] = (tree.inside[parent] || from.is_collection())
                && heap.leads_inside(from, tree.label(heap, node), tree.role(heap, node));
        }
        for children in &mut tree.children {
            children.sort_by_key(|&child| std::cmp::Reverse(tree.nodes[child].total));
        }
        tree
    }

    pub fn parent(&self, node: NodeId) -> NodeId {
        self[node].parent as usize
    }

    pub fn children(&self, node: NodeId) -> &[NodeId] {
        &self.children[node]
    }

    pub fn is_inside(&self, node: NodeId) -> bool {
        self.inside[node]
    }

    pub fn role(&self, heap: &Heap, node: NodeId) -> Role {
        if self[node].statics || self[node].slot == Slot::BELOW { Role::Other } else { heap.role(self[node].class) }
    }

    /// How the parent holds the node's objects.
    pub fn label<'a>(&self, heap: &'a Heap, node: NodeId) -> Label<'a> {
        let (above, sample) = (&self[self.parent(node)], self[node].sample);
        match (self[node].slot, (self[node].slot == Slot::LATE_FIELD).then(|| heap.parent(sample)).flatten()) {
            (slot, Some(source)) => heap.label(source, sample, slot),
            (slot, None) => heap.slot_label(above.class, above.statics, slot),
        }
    }

    /// The node itself first, without the top.
    pub fn ancestors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&below| Some(self.parent(below))).take_while(|&node| node != 0)
    }

    /// For each node, whether it is one of `tops` or under one.
    pub fn under(&self, tops: &[NodeId]) -> Vec<bool> {
        let mut under = vec![false; self.nodes.len()];
        tops.iter().for_each(|&top| under[top] = true);
        (1..under.len()).for_each(|node| under[node] |= under[self.parent(node)]);
        under
    }

    /// A collection's node and those of its parts.
    pub fn parts(&self, collection: NodeId) -> Vec<NodeId> {
        let (mut parts, mut done) = (vec![collection], 0);
        while let Some(&part) = parts.get(done) {
            parts.extend(self.children(part).iter().filter(|&&child| self.inside[child]));
            done += 1;
        }
        parts
    }

    /// What a collection or an array holds, largest first.
    pub fn contents(&self, heap: &Heap, collection: NodeId) -> Vec<NodeId> {
        let stores = self.parts(collection).into_iter().filter(|&part| !self.role(heap, part).is_collection());
        let mut held: Vec<_> = stores.flat_map(|part| self.children(part)).copied().collect();
        held.retain(|&node| !self.inside[node] && ![Slot::BELOW, Slot::CLASS].contains(&self[node].slot));
        held.sort_by_key(|&node| std::cmp::Reverse(self[node].total));
        held
    }

    /// How many entries the collections or arrays of a node have, as far as they own them.
    pub fn entry_count(&self, heap: &Heap, collection: NodeId) -> u64 {
        let count = |nodes: Vec<NodeId>, test: &dyn Fn(NodeId) -> bool| {
            nodes.into_iter().filter(|&n| test(n)).map(|n| self[n].own.objects).sum::<u64>()
        };
        // A skip list has about half as many of these again, which hold no entries.
        let is_index = |part: NodeId| heap.classes()[self[part].class].name.ends_with("Index");
        let nodes = count(self.parts(collection), &|part| self.role(heap, part) == Role::Node && !is_index(part));
        nodes.max(count(self.contents(heap, collection), &|held| self[held].slot == Slot::ELEMENT))
    }

    /// The nearest field above the node's objects that is the application's, or failing that the JDK's.
    pub fn holding_field(&self, heap: &Heap, node: NodeId) -> String {
        most_telling(self.fields_above(heap, node))
    }

    /// Nearest first, and without those that collections are made of.
    fn fields_above<'a>(&self, heap: &'a Heap, node: NodeId) -> impl Iterator<Item = Label<'a>> {
        let outside = self.ancestors(node).filter(|&node| !self.inside[node] && !self.inside[self.parent(node)]);
        outside.map(|node| self.label(heap, node))
    }
}

/// The first of the application's fields, or failing that the first of the JDK's.
fn most_telling<'a>(labels: impl Iterator<Item = Label<'a>>) -> String {
    let mut found = None;
    for (class, name) in labels.filter_map(|label| Some((label.declared_in?, label.name))) {
        if !class.platform {
            found = Some((class, name));
            break;
        }
        if found.is_none() && class.name != "java.lang.String" {
            found = Some((class, name));
        }
    }
    found.map_or_else(|| "(a GC root)".into(), |(class, name)| format!("{}.{name}", class.stable_name()))
}

impl Heap {
    #[inline]
    pub fn owner(&self, object: ObjectId) -> NodeId {
        self.columns.owner.get(object.index()) as usize
    }

    /// [`OwnerTree::holding_field`] for one object. Where the tree has summed it up with others, its own path is followed.
    pub fn holding_field(&self, object: ObjectId) -> String {
        let (tree, mut object, mut nearest) = (self.owners(), object, Vec::new());
        for _ in 0..FOLLOWED_REFERENCES {
            let is_summed_up = tree[self.owner(object)].slot == Slot::BELOW;
            let Some(source) = self.parent(object).filter(|_| is_summed_up) else { break };
            let label = self.label(source, object, self.slot_between(source, object));
            if label.declared_in.is_some_and(|class| !class.platform) {
                return most_telling([label].into_iter());
            }
            if self.role(self.class_id(source)) == Role::Other {
                nearest.push(label);
            }
            object = source;
        }
        most_telling(nearest.into_iter().chain(tree.fields_above(self, self.owner(object))))
    }

    /// The objects of the nodes that are `wanted`.
    pub fn objects_of(&self, wanted: &[bool]) -> Bits {
        Bits::by_chunk(self.facts.objects, |chunk, words| {
            let nodes = self.columns.owner.chunk(chunk);
            nodes.for_each(|at, node| words[at / 64] |= u64::from(wanted[node as usize]) << (at % 64));
        })
    }

    /// All of a node's objects in a few chunks of the heap, in order: at least `wanted`, if it has so many.
    pub fn members(&self, node: NodeId, wanted: usize) -> Vec<ObjectId> {
        let (column, known) = (&self.columns.owner, &self.owners()[node]);
        let chunks = column.chunk_count();
        // Steps of a large prime visit every chunk, far apart.
        let scattered = (0..chunks).map(|step| (known.sample.index() / CHUNK + step * 65_537) % chunks);
        let (mut found, mut fruitful) = (Vec::new(), 0);
        for chunk in scattered {
            let here = column.find_in(chunk, |owner| owner as usize == node);
            fruitful += usize::from(!here.is_empty());
            found.extend(here.into_iter().map(ObjectId));
            if found.len() as u64 == known.own.objects || (found.len() >= wanted && fruitful >= 3) {
                break;
            }
        }
        found.sort_unstable();
        found
    }

    /// At most `count` of a node's objects, evenly spread.
    pub fn sample(&self, node: NodeId, count: usize) -> Vec<ObjectId> {
        spread(&self.members(node, count), count)
    }
}

pub fn spread<T: Copy>(all: &[T], count: usize) -> Vec<T> {
    let count = count.min(all.len());
    (0..count).map(|at| all[(2 * at + 1) * all.len() / (2 * count)]).collect()
}

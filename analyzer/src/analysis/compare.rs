//! What grew between two dumps. Addresses change with every collection, so owners are matched by their paths.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::graph::model::{Amount, Reachability, Slot};
use crate::graph::owners::OwnerNode;
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;

#[derive(Serialize)]
pub struct Comparison {
    /// What is strongly reachable in each dump.
    pub old: Amount,
    pub new: Amount,
    pub owners: Vec<OwnerGrowth>,
    pub classes: Vec<ClassGrowth>,
}

#[derive(Serialize)]
pub struct OwnerGrowth {
    pub holder: String,
    pub class: String,
    /// Without what other rows explain.
    pub growth_bytes: i64,
    pub old_bytes: u64,
    pub new_bytes: u64,
    pub path: Option<Path>,
}

#[derive(Serialize)]
pub struct ClassGrowth {
    pub class: String,
    pub growth_bytes: i64,
    pub growth_objects: i64,
    pub old: Amount,
    pub new: Amount,
}

/// A path's objects, and the bytes under it.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub objects: u64,
    pub bytes: u64,
}

/// Which places of two owner trees are the same. A place is a number, and is shared by the nodes on one path.
pub struct Counterparts<'a> {
    pub old: &'a Heap,
    old_places: Vec<usize>,
    new_places: Vec<usize>,
    /// For each node of the new tree, what the old heap had in its place.
    pub earlier: Vec<Held>,
}

/// How a node's objects are held: the field's name, their class, and whether they are class objects.
type Step<'a> = (&'a str, &'a str, bool);

fn step(heap: &Heap, node: NodeId) -> Step<'_> {
    let tree = heap.owners();
    (tree.label(heap, node).name, heap.classes()[tree[node].class].stable_name(), tree[node].statics)
}

/// The class that declares a node's field, and its step, unless that is the JDK's and so could be anywhere.
fn landmark(heap: &Heap, node: NodeId) -> Option<(&str, Step<'_>)> {
    let class = heap.owners().label(heap, node).declared_in.filter(|class| !class.platform)?;
    Some((class.stable_name(), step(heap, node)))
}

impl<'a> Counterparts<'a> {
    pub fn new(old: &'a Heap, new: &'a Heap) -> Self {
        let (old_tree, new_tree) = (old.owners(), new.owners());
        let (mut places, mut old_places) = (FxHashMap::default(), vec![0]);
        for node in 1..old_tree.nodes.len() {
            let next = places.len() + 1;
            old_places.push(*places.entry((old_places[old_tree.parent(node)], step(old, node))).or_insert(next));
        }
        let mut held = vec![Held::default(); places.len() + 2];
        for (node, &place) in old_tree.nodes.iter().zip(&old_places) {
            held[place] =
                Held { objects: held[place].objects + node.own.objects, bytes: held[place].bytes + node.total };
        }
        let nowhere = places.len() + 1;
        let follow = |moved: &FxHashMap<_, usize>| {
            let mut found = vec![0];
            for node in 1..new_tree.nodes.len() {
                let same_path = places.get(&(found[new_tree.parent(node)], step(new, node)));
                found.push(*same_path.or_else(|| moved.get(&landmark(new, node)?)).unwrap_or(&nowhere));
            }
            found
        };
        // The shortest path to a server's data changes with its load. So a field whose path is gone from the one dump
        // is the same as that field on a path that is new in the other.
        let (mut is_taken, mut moved) = (vec![false; held.len()], FxHashMap::default());
        follow(&moved).into_iter().for_each(|place| is_taken[place] = true);
        for (node, &place) in old_places.iter().enumerate().filter(|&(_, &place)| !is_taken[place]) {
            if let Some(landmark) = landmark(old, node) {
                let largest = moved.entry(landmark).or_insert(place);
                if held[place].bytes > held[*largest].bytes {
                    *largest = place;
                }
            }
        }
        let new_places = follow(&moved);

        // Where several new nodes have one place, as two lambdas of a class do, each takes its share.
        let mut totals = vec![0; held.len()];
        new_tree.nodes.iter().zip(&new_places).for_each(|(node, &place)| totals[place] += node.total);
        let share = |(node, &place): (&OwnerNode, &usize)| {
            let part =
                |whole: u64| (u128::from(whole) * u128::from(node.total) / u128::from(totals[place].max(1))) as u64;
            Held { objects: part(held[place].objects), bytes: part(held[place].bytes) }
        };
        let earlier = new_tree.nodes.iter().zip(&new_places).map(share).collect();
        Self { old, old_places, new_places, earlier }
    }

    /// For each node of the old tree, whether it is in or under the place of a node of the new one.
    pub fn under(&self, node: NodeId) -> Vec<bool> {
        let same = (1..self.old_places.len()).filter(|&old| self.old_places[old] == self.new_places[node]);
        self.old.owners().under(&same.collect::<Vec<_>>())
    }
}

impl Comparison {
    pub fn of(old: &Heap, new: &Heap, top: usize) -> Self {
        let (tree, earlier) = (new.owners(), Counterparts::new(old, new).earlier);
        let mut grown = Vec::new();
        attribute(new, &earlier, 0, (tree[0].total / 1000).max(4096) as i64, &mut grown);
        grown.sort_by_key(|&(node, growth)| (std::cmp::Reverse(growth), node));
        let owners = grown.into_iter().take(top).map(|(node, growth_bytes)| OwnerGrowth {
            holder: tree.holding_field(new, node),
            class: new.classes()[tree[node].class].stable_name().into(),
            growth_bytes,
            old_bytes: earlier[node].bytes,
            new_bytes: tree[node].total,
            path: new.path(tree[node].sample),
        });

        let mut amounts = BTreeMap::<&str, [Amount; 2]>::new();
        for (side, heap) in [old, new].into_iter().enumerate() {
            for tally in heap.facts.tallies.iter().filter(|tally| tally.reachability != Reachability::Unreachable) {
                amounts.entry(heap.classes()[tally.class].stable_name()).or_default()[side] += tally.amount;
            }
        }
        let classes = amounts.into_iter().filter(|(_, [old, new])| old != new).map(|(class, [old, new])| ClassGrowth {
            class: class.into(),
            growth_bytes: new.bytes as i64 - old.bytes as i64,
            growth_objects: new.objects as i64 - old.objects as i64,
            old,
            new,
        });
        let mut classes: Vec<_> = classes.collect();
        classes.sort_by_key(|class| std::cmp::Reverse(class.growth_bytes));
        classes.truncate(top);
        Self {
            old: old.total(Reachability::Strong),
            new: new.total(Reachability::Strong),
            owners: owners.collect(),
            classes,
        }
    }
}

/// Puts growth down to the deepest owners that have not themselves multiplied. Returns how much it placed.
fn attribute(heap: &Heap, earlier: &[Held], node: NodeId, least: i64, grown: &mut Vec<(NodeId, i64)>) -> i64 {
    let tree = heap.owners();
    let multiplied =
        |child: NodeId| tree[child].own.objects > (earlier[child].objects + earlier[child].objects / 8).max(1);
    let followed = |&&child: &&NodeId| {
        tree[child].slot != Slot::BELOW && (node == 0 || tree.is_inside(child) || !multiplied(child))
    };
    let children = tree.children(node).iter().filter(followed).filter(|&&child| tree[child].total as i64 >= least);
    let placed: i64 = children.map(|&child| attribute(heap, earlier, child, least, grown)).sum();
    let rest = tree[node].total as i64 - earlier[node].bytes as i64 - placed;
    // Entries that grew by a little are still growth of their collection, not of each entry's fields.
    let is_one_of_many = tree[node].own.objects > earlier[node].objects.max(1) && tree.parent(node) != 0;
    if node == 0 || tree.is_inside(node) || is_one_of_many || rest < least {
        return placed;
    }
    grown.push((node, rest));
    placed + rest
}

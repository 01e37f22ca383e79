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

/// For each node of the new heap's owner tree, what the old heap had on the same path.
pub fn earlier(old: &Heap, new: &Heap) -> Vec<Held> {
    let mut paths = FxHashMap::default();
    let [old_paths, new_paths] = [old, new].map(|heap| {
        let (tree, mut numbers) = (heap.owners(), vec![0]);
        for (at, node) in tree.nodes.iter().enumerate().skip(1) {
            let key = (
                numbers[tree.parent(at)],
                tree.label(heap, at).name,
                heap.classes()[node.class].stable_name(),
                node.statics,
            );
            let next = paths.len() + 1;
            numbers.push(*paths.entry(key).or_insert(next));
        }
        numbers
    });
    let mut held = vec![Held::default(); paths.len() + 1];
    for (node, &path) in old.owners().nodes.iter().zip(&old_paths) {
        held[path] = Held { objects: held[path].objects + node.own.objects, bytes: held[path].bytes + node.total };
    }
    // Where several new nodes have one path, as two lambdas of a class do, each takes its share.
    let mut totals = vec![0; held.len()];
    new.owners().nodes.iter().zip(&new_paths).for_each(|(node, &path)| totals[path] += node.total);
    let share = |(node, &path): (&OwnerNode, &usize)| {
        let part = |whole: u64| (u128::from(whole) * u128::from(node.total) / u128::from(totals[path].max(1))) as u64;
        Held { objects: part(held[path].objects), bytes: part(held[path].bytes) }
    };
    new.owners().nodes.iter().zip(&new_paths).map(share).collect()
}

impl Comparison {
    pub fn of(old: &Heap, new: &Heap, top: usize) -> Self {
        let (tree, earlier) = (new.owners(), earlier(old, new));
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

//! Root paths to one object, or merged for all instances of a class.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::graph::owners::OwnerNode;
use crate::heap::Heap;
use crate::heap::owner_tree::spread;
use crate::heap::paths::Path;

/// With more instances than this, those on one node of the owner tree share the path of one of them.
const ONE_BY_ONE: u64 = 1000;

#[derive(Serialize)]
pub struct Paths {
    pub target: String,
    /// The object, or the class's instances.
    pub total: Amount,
    pub unreachable: u64,
    pub paths: Vec<Counted>,
}

#[derive(Serialize)]
pub struct Counted {
    #[serde(flatten)]
    pub path: Path,
    /// The instances that are held this way.
    pub objects: u64,
    pub bytes: u64,
}

impl Paths {
    /// `target` is an object's id or a class's name.
    pub fn to(heap: &Heap, target: &str, top: usize) -> Result<Self> {
        if target.starts_with(|first: char| first.is_ascii_digit()) {
            let object = heap.find(target)?;
            let (total, paths) = (Amount::one(heap.shallow(object)), heap.paths(object, top));
            let paths: Vec<_> =
                paths.into_iter().map(|path| Counted { path, objects: 1, bytes: total.bytes }).collect();
            let target = format!("{} 0x{:x}", heap.class(object).name, heap.address(object));
            return Ok(Self { target, total, unreachable: paths.is_empty().into(), paths });
        }
        let (classes, mut wanted) = (heap.find_classes(target)?, vec![false; heap.classes().count()]);
        classes.iter().for_each(|class| wanted[class.0 as usize] = true);
        let tallies = || heap.facts.tallies.iter().filter(|tally| wanted[tally.class.0 as usize]);
        let total: Amount = tallies().map(|tally| tally.amount).sum();
        let unreachable =
            tallies().filter(|tally| tally.reachability == Reachability::Unreachable).map(|t| t.amount.objects).sum();
        let mut groups = if total.objects <= ONE_BY_ONE {
            heap.instances(&wanted).into_iter().map(|object| (object, Amount::one(heap.shallow(object)))).collect()
        } else {
            grouped(heap, &wanted)
        };
        groups.sort_by_key(|&(object, amount)| (std::cmp::Reverse(amount.bytes), object));

        let (mut paths, mut by_shape, mut budget) = (Vec::<Counted>::new(), FxHashMap::default(), 30_000_000_u64);
        for (object, Amount { objects, bytes }) in groups {
            let Some(path) = heap.path(object) else { continue };
            budget = budget.saturating_sub(path.length + 5000);
            let at = *by_shape.entry(path.shape()).or_insert(paths.len());
            match paths.get_mut(at) {
                Some(same) => (same.objects, same.bytes) = (same.objects + objects, same.bytes + bytes),
                None => paths.push(Counted { path, objects, bytes }),
            }
            if budget == 0 {
                break;
            }
        }
        paths.sort_by_key(|counted| (counted.path.strength, std::cmp::Reverse(counted.bytes)));
        paths.truncate(top);
        Ok(Self { target: heap.classes()[classes[0]].stable_name().into(), total, unreachable, paths })
    }
}

/// Instances that stand for others, with what they stand for.
fn grouped(heap: &Heap, wanted: &[bool]) -> Vec<(ObjectId, Amount)> {
    let (tree, classes) = (heap.owners(), heap.classes());
    let names: Vec<&str> =
        classes.iter().filter(|(id, _)| wanted[id.0 as usize]).map(|(_, class)| class.stable_name()).take(1).collect();
    let class_of = |node: &&OwnerNode| if node.statics { classes.class_class } else { node.class };
    let nodes = tree.nodes[1..].iter().filter(|node| names.contains(&classes[class_of(node)].stable_name()));
    let mut groups: Vec<_> = nodes.map(|node| (node.sample, node.own)).collect();
    // The owner tree has only the strongly reachable.
    for level in &Reachability::ALL[1..5] {
        let of_level =
            heap.facts.tallies.iter().filter(|tally| tally.reachability == *level && wanted[tally.class.0 as usize]);
        if of_level.count() == 0 {
            continue;
        }
        let found = heap.columns.level.find_all(|found| found == *level as u64).into_iter().map(ObjectId);
        let all: Vec<ObjectId> = found.filter(|&object| wanted[heap.class_id(object).0 as usize]).collect();
        for part in all.chunks(all.len().div_ceil(200)) {
            groups.push((spread(part, 1)[0], part.iter().map(|&object| Amount::one(heap.shallow(object))).sum()));
        }
    }
    groups
}

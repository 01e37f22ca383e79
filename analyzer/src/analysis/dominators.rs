//! A piece of the dominator tree.

use serde::{Deserialize, Serialize};

use super::Brief;
use crate::graph::model::ObjectId;
use crate::heap::Heap;

#[derive(Serialize, Deserialize)]
pub struct Dominators {
    /// What dominates the object asked for, from the top down, with that object last.
    pub ancestors: Vec<Brief>,
    /// The bytes of the object, or of all that is reachable.
    pub retained_bytes: u64,
    /// How many children there are, shown or not.
    pub child_count: u64,
    pub dominators: Vec<Node>,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub object: Brief,
    /// The field of its dominator that holds it, if one does.
    pub field: Option<String>,
    pub child_count: u64,
    pub children: Vec<Node>,
}

/// Below the first level, a child is shown if it retains this fraction of the whole.
const WORTH_SHOWING: u64 = 100;

impl Dominators {
    pub fn of(heap: &Heap, start: Option<ObjectId>, top: usize, depth: usize) -> Self {
        let above = std::iter::successors(start, |&object| heap.dominator(object)).take(40);
        let mut ancestors: Vec<_> = above.map(|object| Brief::of(heap, object)).collect();
        ancestors.reverse();
        let start = start.unwrap_or(ObjectId::NONE);
        let garbage = if start == ObjectId::NONE { heap.total(crate::Reachability::Unreachable).bytes } else { 0 };
        let retained_bytes = heap.retained(start) - garbage;
        let (child_count, dominators) = children(heap, start, top, depth, 0, retained_bytes / WORTH_SHOWING);
        Self { ancestors, retained_bytes, child_count, dominators }
    }
}

fn children(heap: &Heap, parent: ObjectId, top: usize, depth: usize, least: u64, least_below: u64) -> (u64, Vec<Node>) {
    let largest = heap.largest_dominated(parent, if depth == 0 { 0 } else { top });
    let nodes = largest.first.into_iter().filter(|&child| heap.retained(child) >= least).map(|child| {
        let held = heap.parent(child) == Some(parent);
        let field = held.then(|| heap.label(parent, child, heap.slot_between(parent, child)).name.to_owned());
        let (child_count, children) =
            children(heap, child, top.min(WORTH_SHOWING as usize), depth - 1, least_below, least_below);
        Node { object: Brief::of(heap, child), field, child_count, children }
    });
    (largest.children, nodes.collect())
}

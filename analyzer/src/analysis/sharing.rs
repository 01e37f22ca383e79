//! Why an object that leads to much memory retains little: something else holds its parts too.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::Heap;

/// Parts are looked for among so many of the nearest objects, and their other holders among so many referrers.
const NEAREST: usize = 256;
const REFERRERS: usize = 32;
/// Holders are followed up this far, to see whether they are the object's own.
const DEPTH: usize = 64;
/// A smaller difference needs no explanation.
const NOTABLE_BYTES: u64 = 64 << 10;

pub struct Sharing {
    /// The bytes whose first root paths pass the object, as far as that is known.
    pub owned_bytes: u64,
    /// Largest first.
    pub parts: Vec<SharedPart>,
}

pub struct SharedPart {
    pub part: ObjectId,
    /// For a local, its thread. None for a root of another kind.
    pub other_holder: Option<(ObjectId, Slot)>,
}

impl Sharing {
    /// Nothing, if the object retains most of what it leads to.
    pub fn of(heap: &Heap, object: ObjectId) -> Option<Self> {
        if heap.reachability(object) != Reachability::Strong {
            return None;
        }
        let mut parts = shared_parts(heap, object);
        parts.sort_by_key(|shared| Reverse(heap.retained(shared.part)));
        let node = &heap.owners()[heap.owner(object)];
        let in_parts: u64 = parts.iter().map(|shared| heap.retained(shared.part)).sum();
        let owned_bytes = if node.sample == object { node.largest } else { heap.retained(object) + in_parts };
        let is_notable = owned_bytes > heap.retained(object) + heap.retained(object) / 4 + NOTABLE_BYTES;
        is_notable.then_some(Self { owned_bytes, parts })
    }
}

fn shared_parts(heap: &Heap, object: ObjectId) -> Vec<SharedPart> {
    let is_under = |holder: ObjectId| {
        let mut above = std::iter::successors(Some(holder), |&below| heap.parent(below));
        above.by_ref().take(DEPTH).any(|link| link == object) || above.next().is_some()
    };
    let (mut pending, mut met, mut parts) = (VecDeque::from([object]), 0, Vec::new());
    while let Some(source) = pending.pop_front() {
        let mut targets: Vec<_> = heap.edges(source).take(NEAREST - met).map(|edge| edge.0).collect();
        met += targets.len();
        targets.sort_unstable();
        targets.dedup();
        for part in targets.into_iter().filter(|&target| heap.parent(target) == Some(source)) {
            if heap.dominator(part) == Some(source) {
                pending.push_back(part);
                continue;
            }
            let others = heap.referrers(part).take(REFERRERS).filter(|&holder| !is_under(holder));
            let other_holder =
                others.map(|holder| (holder, heap.slot_between(holder, part))).find(|&(holder, slot)| {
                    slot.strength() == Reachability::Strong && heap.reachability(holder) == Reachability::Strong
                });
            if other_holder.is_some() || !heap.roots_of(part).is_empty() {
                parts.push(SharedPart { part, other_holder });
            } else {
                pending.push_back(part);
            }
        }
    }
    parts
}

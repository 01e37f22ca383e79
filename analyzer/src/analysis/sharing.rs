//! Why an object that leads to much memory retains little: something else holds its parts too.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::graph::bits::Bits;
use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::{Heap, task};

/// Parts are looked for among so many of the nearest objects, and their other holders among so many referrers.
const NEAREST: usize = 2048;
const REFERRERS: usize = 32;
/// Only so many of one array's elements are among the nearest, so that the search gets past a map's table.
const ELEMENTS: usize = 256;
/// Holders are followed up this far, to see whether they are the object's own.
const DEPTH: usize = 64;
/// A smaller difference needs no explanation.
const NOTABLE_BYTES: u64 = 64 << 10;

pub struct Sharing {
    /// The bytes whose first root paths pass the object.
    pub owned_bytes: u64,
    /// Otherwise there may be more of those bytes.
    pub is_exact: bool,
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
        let whole = Whole { heap, object };
        let (mut parts, shared_indirectly) = whole.nearest_parts();
        parts.sort_by_key(|shared| Reverse(heap.retained(shared.part)));
        let node = &heap.owners()[heap.owner(object)];
        let (in_parts, is_exact) =
            (parts.iter().map(|shared| heap.retained(shared.part)).sum::<u64>(), node.sample == object);
        let owned_bytes = if is_exact { node.largest } else { heap.retained(object) + in_parts };
        if owned_bytes <= heap.retained(object) + heap.retained(object) / 4 + NOTABLE_BYTES {
            return None;
        }
        if parts.is_empty() {
            parts.extend(shared_indirectly.and_then(|part| whole.way_in(part)));
        }
        Some(Self { owned_bytes, is_exact, parts })
    }
}

/// An object whose parts are looked at.
struct Whole<'a> {
    heap: &'a Heap,
    object: ObjectId,
}

impl Whole<'_> {
    /// Whether the object is on the way up from `part`, as it may be if that way is too long to follow.
    fn is_above(&self, part: ObjectId, up: impl Fn(ObjectId) -> Option<ObjectId>) -> bool {
        let mut above = std::iter::successors(Some(part), |&below| up(below));
        above.by_ref().take(DEPTH).any(|link| link == self.object) || above.next().is_some()
    }

    fn holds_strongly(&self, holder: ObjectId, part: ObjectId) -> bool {
        self.heap.reachability(holder) == Reachability::Strong
            && self.heap.slot_between(holder, part).strength() == Reachability::Strong
    }

    /// The part, if it is a root or one of its first referrers is outside the object.
    fn shared(&self, part: ObjectId, referrers: usize) -> Option<SharedPart> {
        let heap = self.heap;
        let is_outside = |&holder: &ObjectId| !self.is_above(holder, |below| heap.parent(below));
        let mut others = heap.referrers(part).take(referrers).filter(is_outside);
        let other = others.find(|&holder| self.holds_strongly(holder, part));
        let other_holder = other.map(|holder| (holder, heap.slot_between(holder, part)));
        (other.is_some() || !heap.roots_of(part).is_empty()).then_some(SharedPart { part, other_holder })
    }

    /// The parts that are held from outside, and one that is held from there only through other parts.
    fn nearest_parts(&self) -> (Vec<SharedPart>, Option<ObjectId>) {
        let heap = self.heap;
        let (mut pending, mut met) = (VecDeque::from([self.object]), 0);
        let (mut parts, mut shared_indirectly) = (Vec::new(), None);
        while let Some(source) = pending.pop_front() {
            let mut targets: Vec<_> = heap.edges(source).take(ELEMENTS.min(NEAREST - met)).map(|edge| edge.0).collect();
            met += targets.len();
            targets.sort_unstable();
            targets.dedup();
            for part in targets.into_iter().filter(|&target| heap.parent(target) == Some(source)) {
                if heap.dominator(part) == Some(source) {
                    pending.push_back(part);
                } else if let Some(shared) = self.shared(part, REFERRERS) {
                    parts.push(shared);
                } else {
                    if shared_indirectly.is_none() && !self.is_above(part, |below| heap.dominator(below)) {
                        shared_indirectly = Some(part);
                    }
                    pending.push_back(part);
                }
            }
        }
        (parts, shared_indirectly)
    }

    /// Goes back from a part that the object doesn't retain, to one that is held from outside. Where a map's values are
    /// also linked into a list, that is an end of the list.
    fn way_in(&self, start: ObjectId) -> Option<SharedPart> {
        let (mut pending, mut is_met, mut done) = (VecDeque::from([start]), Bits::new(self.heap.facts.objects), 0);
        is_met.set(self.object.index());
        is_met.set(start.index());
        while let Some(part) = pending.pop_front() {
            task::step("Looking for the other holder", done, 0);
            done += 1;
            if let Some(shared) = self.shared(part, usize::MAX) {
                return Some(shared);
            }
            let holders = self.heap.referrers(part).filter(|&holder| self.holds_strongly(holder, part));
            pending.extend(holders.filter(|holder| is_met.insert(holder.index())));
        }
        None
    }
}

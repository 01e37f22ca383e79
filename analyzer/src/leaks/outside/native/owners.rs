//! Which Java objects own sampled blocks, and whether the program still has them.
//!
//! An owner has the block's address or its handle in a `long`. Where that object is only the state of a cleaning action,
//! the owner is the object that the cleaner watches.

use rjvm_hprof::native::Block as Sample;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::Heap;

/// How far above an object, and among how many of its referrers, a cleaner's reference is looked for.
const MOST_STEPS: usize = 5;
const MOST_REFERRERS: usize = 8;

/// Why memory has not been freed. Where several objects have a block, an earlier one of these outweighs a later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The program still has its owner.
    Reachable,
    /// Its owner is garbage, whose cleaner or finalizer runs after a collection.
    AwaitsCollection,
    /// No object has it, or only one that is garbage and has no cleaner.
    NeverFreed,
}

#[derive(Clone, Copy)]
pub struct Owner {
    pub cause: Cause,
    pub object: ObjectId,
    /// It is a `Long`, as in JNA's table of all its blocks.
    is_box: bool,
}

impl Owner {
    /// Of several objects that have a block, the lowest is its owner. A box doesn't keep a cleaner from freeing it.
    fn rank(self) -> (Cause, bool) {
        (if self.is_box { self.cause.max(Cause::AwaitsCollection) } else { self.cause }, self.is_box)
    }
}

pub struct Owners(FxHashMap<u64, Owner>);

impl Owners {
    /// It reads every `long` of the dump.
    pub fn find<'a>(heap: &Heap, samples: impl Iterator<Item = &'a Sample>) -> Self {
        let mut wanted: FxHashSet<u64> = samples.flat_map(|sample| [sample.address, sample.handle]).collect();
        wanted.remove(&0);
        let holders = if wanted.is_empty() { Vec::new() } else { heap.holders_of_longs(&wanted) };
        let mut found: Vec<_> =
            holders.into_iter().map(|(number, holder)| (number, holder, behind(heap, holder))).collect();
        // A buffer is a better answer than its views, and a segment than the nameless action that frees it.
        found.sort_by_cached_key(|&(_, holder, owner)| {
            (owner.rank(), owner.object == holder, heap.class(owner.object).name.contains('$'))
        });
        let mut by_number = FxHashMap::default();
        for (number, _, owner) in found {
            by_number.entry(number).or_insert(owner);
        }
        Self(by_number)
    }

    pub fn of(&self, sample: &Sample) -> Option<Owner> {
        let candidates = [sample.address, sample.handle].into_iter().filter_map(|number| self.0.get(&number));
        candidates.min_by_key(|owner| owner.rank()).copied()
    }
}

fn is_kept(heap: &Heap, object: ObjectId) -> bool {
    heap.reachability(object) <= Reachability::Soft
}

/// The phantom reference that is `holder`, or that has it for its cleaning action.
fn cleaner(heap: &Heap, holder: ObjectId) -> Option<ObjectId> {
    let holds = |&source: &ObjectId| heap.slot_between(source, holder) < Slot::LOCAL;
    let referrers = heap.referrers(holder).take(MOST_REFERRERS).filter(holds);
    let above = std::iter::successors(Some(holder), |&below| heap.parent(below)).take(MOST_STEPS);
    let mut near = above.filter(|_| is_kept(heap, holder)).chain(referrers);
    near.find(|&near| heap.is_a(near, "java.lang.ref.PhantomReference") && is_kept(heap, near))
}

fn behind(heap: &Heap, holder: ObjectId) -> Owner {
    let (cause, object) = match cleaner(heap, holder).map(|cleaner| heap.get(cleaner, "referent")) {
        Some(Some(watched)) if is_kept(heap, watched) => (Cause::Reachable, watched),
        Some(watched) => (Cause::AwaitsCollection, watched.unwrap_or(holder)),
        None if is_kept(heap, holder) => (Cause::Reachable, holder),
        None if heap.reachability(holder) == Reachability::Finalizer => (Cause::AwaitsCollection, holder),
        None => (Cause::NeverFreed, holder),
    };
    Owner { cause, object, is_box: heap.class(object).name == "java.lang.Long" }
}

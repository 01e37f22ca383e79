//! Who else holds a pile's contents, and how much would be freed with it.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::piles::{Form, MANY, Pile, Survey};
use crate::graph::bits::Bits;
use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::store::CHUNK;

const SAMPLE: usize = 24;

/// Whether `source` would keep `target` alive by itself.
fn holds(heap: &Heap, source: ObjectId, target: ObjectId) -> bool {
    heap.reachability(source) == Reachability::Strong && heap.slot_between(source, target) < Slot::LOCAL
}

/// Other piles that hold much of the same contents. Emptying one alone would free little.
pub fn co_owners(survey: &Survey, pile: &Pile) -> Vec<Pile> {
    let (heap, tree) = (survey.heap, survey.tree);
    let (under, on_stack) = (tree.under(&[pile.node]), survey.on_stack());
    let mut owners: Vec<Pile> = Vec::new();
    let itself = (pile.form == Form::Chain).then_some(pile.node);
    for node in itself
        .into_iter()
        .chain(survey.descent(pile).into_iter().take(3))
        .filter(|&node| tree[node].total >= pile.bytes / 4)
    {
        let (sample, mut votes) = (heap.sample(node, SAMPLE), BTreeMap::<NodeId, usize>::new());
        for &object in &sample {
            let others = heap
                .referrers(object)
                .take(16)
                .filter(|&source| holds(heap, source, object))
                .map(|source| heap.owner(source));
            others
                .filter(|&other| !under[other] && (!on_stack[other] || on_stack[pile.node]))
                .for_each(|other| *votes.entry(other).or_default() += 1);
        }
        for (other, _) in votes.into_iter().filter(|&(_, votes)| votes > 1 && 3 * votes >= sample.len()) {
            let owner = survey.enclosing(other, tree[node].own.objects).filter(|owner| owner.count >= MANY);
            let is_new = |owner: &Pile| {
                !tree.ancestors(pile.node).chain(owners.iter().map(|known| known.node)).any(|known| known == owner.node)
            };
            let owner = owner.filter(is_new);
            owners.extend(owner);
        }
    }
    owners
}

/// The bytes that go when the objects of `tops` do, given that methods return. `members` marks their nodes.
pub fn retained(survey: &Survey, tops: &[NodeId], members: &[bool]) -> u64 {
    let (heap, tree) = (survey.heap, survey.tree);
    let owned: u64 =
        tree.nodes.iter().zip(members).filter(|(_, member)| **member).map(|(node, _)| node.own.bytes).sum();
    // Mostly the dominator tree agrees with the owner tree, and then that settles it.
    if let [top] = *tops {
        let node = &tree[top];
        let holders = match node.entries {
            1 => vec![node.sample],
            few if few == node.own.objects && few <= 10_000 => heap.members(top, usize::MAX),
            _ => Vec::new(),
        };
        let dominated: u64 = holders.into_iter().map(|holder| heap.retained(holder)).sum();
        if owned == node.total && dominated >= owned - owned / 1000 {
            return dominated.min(owned);
        }
    }
    // Otherwise take away whatever something outside also holds.
    let (on_stack, shared) = (survey.on_stack(), &heap.columns.shared);
    let may_escape = |object: ObjectId| {
        let node = heap.owner(object);
        members[node] && !tops.contains(&node)
    };
    let outside = |source: ObjectId| {
        let node = heap.owner(source);
        !members[node] && !on_stack[node]
    };
    let held_outside = (0..shared.count()).into_par_iter().with_min_len(CHUNK).filter_map(|rank| {
        let object = Some(ObjectId(shared.get(rank) as u32)).filter(|&object| may_escape(object))?;
        heap.referrers_of_shared(rank).any(|source| outside(source) && holds(heap, source, object)).then_some(object)
    });
    let (mut reached, mut escaped, mut lost): (Vec<_>, _, _) =
        (held_outside.collect(), Bits::new(heap.facts.objects), 0);
    while !reached.is_empty() {
        reached.retain(|object| escaped.insert(object.index()));
        lost += reached.iter().map(|&object| heap.shallow(object)).sum::<u64>();
        let onward = |&object: &ObjectId| {
            let fresh = |&(target, slot): &(ObjectId, Slot)| {
                slot < Slot::LOCAL && !escaped.has(target.index()) && may_escape(target)
            };
            heap.edges(object).filter(fresh).map(|edge| edge.0)
        };
        // Along a chain there is one object at a time, and waking another thread would be all of the cost.
        reached = if reached.len() < 1024 {
            reached.iter().flat_map(onward).collect()
        } else {
            reached.par_iter().flat_map_iter(onward).collect()
        };
    }
    owned - lost
}

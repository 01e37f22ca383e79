//! Who else holds a pile's contents, and how much would be freed with it.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::piles::{Form, MANY, Pile};
use super::survey::Survey;
use crate::graph::bits::Bits;
use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::store::CHUNK;

const SAMPLE: usize = 24;
/// How many objects of one entry are looked at for other holders.
const MOST_PARTS: usize = 256;

/// Whether `source` would keep `target` alive by itself.
fn holds(heap: &Heap, source: ObjectId, target: ObjectId) -> bool {
    heap.reachability(source) == Reachability::Strong && heap.slot_between(source, target) < Slot::LOCAL
}

/// Other piles that hold much of the same contents. Emptying one alone would free little. `tops` are the nodes
/// that count as the pile's own.
pub fn co_owners(survey: &Survey, pile: &Pile, tops: &[NodeId]) -> Vec<Pile> {
    let (heap, tree) = (survey.heap, survey.tree);
    let under = tree.under(tops);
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
                .filter(|&other| !under[other] && !survey.is_transient(other, pile.node))
                .for_each(|other| *votes.entry(other).or_default() += 1);
        }
        elect(survey, pile, node, sample.len(), votes, &mut owners);
    }
    // Entries that keep little by themselves are held somewhere further in, as a statement is by its connection.
    let entries = survey.descent(pile).first().copied().filter(|_| owners.is_empty() && pile.form == Form::Container);
    if let Some(node) = entries.filter(|&node| tree[node].own.objects >= MANY && tree[node].total >= pile.bytes / 2) {
        let (sample, mut votes) = (heap.sample(node, SAMPLE), BTreeMap::<NodeId, usize>::new());
        let kept = sample.iter().map(|&entry| heap.retained(entry)).sum::<u64>() / sample.len().max(1) as u64;
        if 4 * kept < tree[node].total / tree[node].own.objects {
            for other in sample.iter().flat_map(|&entry| holders_of_parts(survey, entry, &under)) {
                *votes.entry(other).or_default() += usize::from(!survey.is_transient(other, pile.node));
            }
            elect(survey, pile, node, sample.len(), votes, &mut owners);
        }
    }
    owners
}

/// Adds the piles around the nodes that hold a third of a sample from `node`.
fn elect(
    survey: &Survey,
    pile: &Pile,
    node: NodeId,
    sampled: usize,
    votes: BTreeMap<NodeId, usize>,
    owners: &mut Vec<Pile>,
) {
    let tree = survey.tree;
    for (other, _) in votes.into_iter().filter(|&(_, votes)| votes > 1 && 3 * votes >= sampled) {
        let owner = survey.enclosing(other, tree[node].own.objects).filter(|owner| owner.count >= MANY);
        let is_new = |owner: &Pile| {
            !tree.ancestors(pile.node).chain(owners.iter().map(|known| known.node)).any(|known| known == owner.node)
        };
        let owner = owner.filter(is_new);
        owners.extend(owner);
    }
}

/// The nodes that are not `under` the pile and hold one of an entry's nearest parts. A shared string or box is no part.
fn holders_of_parts(survey: &Survey, entry: ObjectId, under: &[bool]) -> BTreeSet<NodeId> {
    let (heap, mut parts, mut holders) = (survey.heap, vec![entry], BTreeSet::new());
    let mut at = 0;
    while let Some(&part) = parts.get(at).filter(|_| at < MOST_PARTS) {
        let held = heap.edges(part).take(MOST_PARTS).map(|(held, _)| held);
        parts.extend(held.filter(|&held| heap.parent(held) == Some(part) && heap.as_class(held).is_none()));
        if survey.is_application(heap.owner(part)) {
            let sources = heap.referrers(part).take(16).filter(|&source| holds(heap, source, part));
            holders.extend(sources.map(|source| heap.owner(source)).filter(|&other| !under[other]));
        }
        at += 1;
    }
    holders
}

/// For each node, whether it is a part or an entry of one of the piles, or lies on the way to one.
fn dropped(survey: &Survey, piles: &[&Pile]) -> Vec<bool> {
    let (tree, mut dropped) = (survey.tree, vec![false; survey.tree.nodes.len()]);
    for pile in piles {
        // A loader's classes go with it, though what pins it also has an instance of one.
        for &class in tree.children(pile.node).iter().filter(|&&child| tree[child].slot == Slot::DEFINED) {
            dropped[class] = true;
        }
        let containers = std::iter::once(pile.node).chain(pile.alike.iter().copied());
        for container in containers {
            let whole = Pile { node: container, ..(*pile).clone() };
            let entries = if pile.form == Form::Container { survey.entries(&whole) } else { Vec::new() };
            let entries = entries.into_iter().filter(|&held| tree[held].own.objects >= MANY.min(pile.count));
            for node in tree.parts(container).into_iter().chain(entries).flat_map(|node| tree.ancestors(node)) {
                dropped[node] = true;
            }
        }
    }
    dropped
}

/// The bytes that go when the piles under `tops` are emptied, given that requests end. `members` marks their nodes.
///
/// A container often has second links to its entries, such as a queue or a parent's list of children, and the search
/// may have come by them from elsewhere. So the entries count as gone, and only what they share with others stays.
pub fn retained(survey: &Survey, tops: &[NodeId], piles: &[&Pile], members: &[bool]) -> u64 {
    let (heap, tree) = (survey.heap, survey.tree);
    let owned: u64 =
        tree.nodes.iter().zip(members).filter(|(_, member)| **member).map(|(node, _)| node.own.bytes).sum();
    // Mostly the dominator tree agrees with the owner tree, and then that settles it.
    let holders = tops.iter().flat_map(|&top| match tree[top].entries {
        1 => vec![tree[top].sample],
        few if few == tree[top].own.objects && few <= 10_000 => heap.members(top, usize::MAX),
        _ => Vec::new(),
    });
    let dominated: u64 = holders.map(|holder| heap.retained(holder)).sum();
    let total: u64 = tops.iter().map(|&top| tree[top].total).sum();
    if total.saturating_sub(dominated) <= owned / 1000 {
        return owned - total.saturating_sub(dominated);
    }
    // Otherwise take away whatever something outside also holds.
    let nodes = |test: &dyn Fn(NodeId) -> bool| heap.objects_of(&(0..members.len()).map(test).collect::<Vec<_>>());
    let (dropped, under) = (dropped(survey, piles), tree.under(tops));
    let mut inside = nodes(&|node| members[node] && !dropped[node]);
    let outside =
        nodes(&|node| node != 0 && !under[node] && !survey.on_stack[node] && !survey.is_transient(node, tops[0]));
    let chunks = (0..heap.columns.referrers.len()).into_par_iter().filter(|&chunk| inside.has_any_in(chunk));
    let mut reached: Vec<_> = chunks.flat_map_iter(|chunk| held_from(heap, &outside, &inside, chunk)).collect();
    let mut lost = 0;
    while !reached.is_empty() {
        reached.retain(|object| inside.remove(object.index()));
        lost += reached.iter().map(|&object| heap.shallow(object)).sum::<u64>();
        let onward = |&object: &ObjectId| {
            heap.edges(object)
                .filter(|&(target, slot)| slot < Slot::LOCAL && inside.has(target.index()))
                .map(|edge| edge.0)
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

/// The shared objects of a chunk that are among `targets`, and that one of `sources` holds.
fn held_from(heap: &Heap, sources: &Bits, targets: &Bits, chunk: usize) -> Vec<ObjectId> {
    let (referrers, mut held) = (&heap.columns.referrers[chunk], Vec::new());
    if referrers.count() == 0 {
        return held;
    }
    let (ends, mut at) = (heap.columns.referrer_end.chunk(chunk), 0);
    for piece in 0..referrers.chunk_count() {
        referrers.chunk(piece).for_each(|position, source| {
            if sources.has(source as usize) {
                while ends.get(at) as usize <= piece * CHUNK + position {
                    at += 1;
                }
                let target = ObjectId((chunk * CHUNK + at) as u32);
                if targets.has(target.index())
                    && held.last() != Some(&target)
                    && holds(heap, ObjectId(source as u32), target)
                {
                    held.push(target);
                }
            }
        });
    }
    held
}

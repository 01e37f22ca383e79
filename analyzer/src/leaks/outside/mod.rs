//! Suspects that may take little of the heap, because what they use up is Metaspace, direct or native memory, threads or
//! descriptors. Each module counts its own kind of thing, and this one finds the piles that hold them.

mod classes;
mod direct;
pub mod native;
pub mod resources;
mod segments;
mod threads;

use std::collections::BTreeMap;

pub use direct::lost_heap_buffers;

use super::finding::{Finding, Outside};
use super::kind::Kind;
use super::piles::{Form, MANY, Pile};
use super::survey::Survey;
use crate::evidence::{MemoryKind, Usage};
use crate::graph::model::{ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::NodeId;

/// The suspects, and what each of these memories holds in all.
pub fn find(survey: &Survey) -> (Vec<Finding>, Vec<Usage>) {
    let (mut findings, mut usage) = (Vec::new(), Vec::new());
    for find in [classes::find, direct::find, threads::find] {
        let (found, all) = find(survey);
        findings.extend(found);
        usage.push(all);
    }
    // Threads that pin class loaders are one fault, and the loaders say more.
    let pinning: Vec<_> = findings
        .iter()
        .filter(|finding| finding.kind == Kind::ClassLoader)
        .map(|finding| finding.stack.clone())
        .collect();
    findings.retain(|finding| {
        finding.kind != Kind::Threads || finding.stack.is_empty() || !pinning.contains(&finding.stack)
    });
    findings.extend(resources::find(survey).chain(segments::find(survey)));
    (findings, usage)
}

/// An object, and the bytes that it stands for outside the heap.
#[derive(Clone, Copy)]
struct Block {
    object: ObjectId,
    bytes: u64,
}

fn total(blocks: &[Block]) -> u64 {
    blocks.iter().map(|block| block.bytes).sum()
}

/// The blocks that one pile holds.
struct Held {
    pile: Pile,
    blocks: Vec<Block>,
}

/// The piles that hold most of `blocks`, largest first.
fn by_pile(survey: &Survey, blocks: &[Block]) -> Vec<Held> {
    const MOST_PLACES: usize = 32;
    let (heap, tree) = (survey.heap, survey.tree);
    let mut under = BTreeMap::<NodeId, u64>::new();
    let mut by_owner = BTreeMap::<NodeId, Vec<Block>>::new();
    for &block in blocks {
        by_owner.entry(heap.owner(block.object)).or_default().push(block);
    }
    for (&node, blocks) in &by_owner {
        tree.ancestors(node).for_each(|above| *under.entry(above).or_default() += blocks.len() as u64);
    }
    // Objects of classes that each have a name of their own, as generated ones do, have a node each.
    let mut by_node = BTreeMap::<NodeId, Vec<Block>>::new();
    for (node, blocks) in by_owner {
        let shared = tree.ancestors(node).find(|above| under[above] >= MANY);
        let container = shared.filter(|&shared| tree.is_inside(shared) || tree.role(heap, shared) != Role::Other);
        by_node.entry(container.unwrap_or(node)).or_default().extend(blocks);
    }
    let mut places: Vec<_> = by_node.into_iter().collect();
    places.sort_by_key(|(_, blocks)| std::cmp::Reverse(total(blocks)));
    let mut piles = BTreeMap::<NodeId, Held>::new();
    for (node, blocks) in places.into_iter().take(MOST_PLACES) {
        let count = blocks.len() as u64;
        // Any collection above would have room for just a few.
        let around = survey.enclosing(node, count).filter(|pile| count >= MANY || survey.library(pile.node).is_some());
        let mut pile = around.unwrap_or_else(|| survey.measure(node));
        // Where threads hold them, the pile is not all that threads hold, but what leads to these.
        if pile.form == Form::Scattered && survey.is_a(pile.node, "java.lang.Thread") {
            let below: Vec<_> = survey.tree.ancestors(node).take_while(|&above| above != pile.node).collect();
            let is_value = |&&node: &&NodeId| !survey.is_thread_local_map(node) && !survey.tree.is_inside(node);
            pile = below.iter().rfind(is_value).map_or(pile, |&first| survey.measure(first));
        }
        piles.entry(pile.node).or_insert(Held { pile, blocks: Vec::new() }).blocks.extend(blocks);
    }
    let mut piles: Vec<Held> = piles.into_values().collect();
    piles.sort_by_key(|held| std::cmp::Reverse(total(&held.blocks)));
    piles
}

impl Held {
    /// `earlier` are all the blocks of the earlier dump, and `least` is the growth that matters.
    fn outside(&self, survey: &Survey, memory: MemoryKind, earlier: &[Block], least: u64) -> Outside {
        let bytes = total(&self.blocks);
        let change = survey.older.as_ref().map(|older| {
            let under = older.under(self.pile.node);
            let same_place = earlier.iter().filter(|block| under[older.old.owner(block.object)]);
            let before = match same_place.map(|block| block.bytes).sum() {
                // They may have had another path.
                0 if older.earlier[self.pile.node].objects == 0 => total(earlier).min(bytes) / 4 * 3,
                before => before,
            };
            survey.change_between_dumps(bytes, bytes as i64 - before as i64, least)
        });
        Outside { memory, bytes, change }
    }
}

/// The strongly reachable instances of the `wanted` classes, unless they are fewer than `least`.
fn strong_instances(heap: &Heap, wanted: &[bool], least: u64) -> Vec<ObjectId> {
    let tallies = heap.facts.tallies.iter().filter(|tally| wanted[tally.class.0 as usize]);
    let strong = tallies.filter(|tally| tally.reachability == Reachability::Strong);
    if strong.map(|tally| tally.amount.objects).sum::<u64>() < least {
        return Vec::new();
    }
    let mut found = heap.instances(wanted);
    found.retain(|&object| heap.reachability(object) == Reachability::Strong);
    found
}

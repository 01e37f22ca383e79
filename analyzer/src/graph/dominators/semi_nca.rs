//! The Semi-NCA algorithm of Georgiadis, Tarjan and Werneck, for the dominators of any graph.

use anyhow::Context;

use super::Tie;
use crate::failure::OrAbandon;
use crate::memory::{Memory, Scratch, prefetch};

/// Its arrays serve one graph after another.
#[derive(Default)]
pub struct Solver {
    lists: Scratch<u32>,
    pairs: Scratch<u32>,
    node_at: Scratch<u32>,
    above: Scratch<u32>,
    semi: Scratch<u32>,
}

/// A list of numbers for each number.
struct Lists<'a> {
    starts: &'a mut [u32],
    entries: &'a mut [u32],
}

impl<'a> Lists<'a> {
    /// `pairs` yields a list's number and an entry for it.
    #[inline(always)]
    fn new(room: &'a mut [u32], count: usize, pairs: impl Iterator<Item = [u32; 2]> + Clone) -> Self {
        let (starts, entries) = room.split_at_mut(count + 1);
        starts.fill(0);
        pairs.clone().for_each(|[list, _]| starts[list as usize] += 1);
        let mut end = 0;
        for start in starts.iter_mut() {
            end += *start;
            *start = end;
        }
        pairs.for_each(|[list, entry]| {
            starts[list as usize] -= 1;
            entries[starts[list as usize] as usize] = entry;
        });
        Self { starts, entries }
    }

    #[inline(always)]
    fn of(&self, list: usize) -> &[u32] {
        &self.entries[self.starts[list] as usize..self.starts[list + 1] as usize]
    }
}

impl Solver {
    /// The graph is a tree under node 0, given as `parents`, and the further edges in `ties`, which are overwritten.
    /// `visit` gets each other node and its immediate dominator.
    pub fn solve(
        &mut self,
        memory: &Memory,
        parents: &[u32],
        ties: &mut [&mut [Tie]],
        mut visit: impl FnMut(usize, u32),
    ) {
        let count = parents.len();
        let edges = count + ties.iter().map(|ties| ties.len()).sum::<usize>();
        u32::try_from(edges).context("over 4 billion references are in one tangle").or_abandon("the heap is too large");
        let room = self.lists.take(memory, count + 1 + edges);
        let pairs = self.pairs.take(memory, 2 * count);
        let (node_at, above) = (self.node_at.take(memory, count), self.above.take(memory, count));
        let semi = self.semi.take(memory, count);

        let tree = || (1..count).map(|node| [parents[node], node as u32]);
        let successors = Lists::new(room, count, tree().chain(ties.iter().flat_map(|ties| ties.iter().copied())));
        let (number, resume) = pairs.split_at_mut(count);
        depth_first(&successors, number, node_at, above, resume);

        // From here on, a node goes by its number. An edge from a lower one is a candidate for the semidominator.
        semi.copy_from_slice(above);
        for [source, target] in tree() {
            let least = &mut semi[number[target as usize] as usize];
            *least = number[source as usize].min(*least);
        }
        for tie in ties.iter_mut().flat_map(|ties| ties.iter_mut()) {
            let [source, target] = tie.map(|node| number[node as usize]);
            semi[target as usize] = source.min(semi[target as usize]);
            *tie = [target, source];
        }
        let tree = tree().map(|[source, target]| [number[target as usize], number[source as usize]]);
        let backwards = tree.chain(ties.iter().flat_map(|ties| ties.iter().copied()));
        let later_sources = Lists::new(room, count, backwards.filter(|[target, source]| source > target));

        let links = pairs.as_chunks_mut().0;
        semidominators(above, &later_sources, semi, links);
        nearest_common_ancestors(above, semi, links);
        for (&node, &dominator) in node_at.iter().zip(&*above).skip(1) {
            visit(node as usize, node_at[dominator as usize]);
        }
    }
}

/// Gives each node its `number`, and each number its node and its parent. The parents serve as the stack, with how many
/// of each one's successors are done in `resume`.
fn depth_first(successors: &Lists, number: &mut [u32], node_at: &mut [u32], parent: &mut [u32], resume: &mut [u32]) {
    number.fill(0);
    (node_at[0], parent[0], resume[0]) = (0, 0, 0);
    let (mut current, mut last) = (0, 0);
    while last + 1 < number.len() {
        let targets = &successors.of(node_at[current] as usize)[resume[current] as usize..];
        let Some(at) = targets.iter().position(|&target| number[target as usize] == 0) else {
            current = parent[current] as usize;
            continue;
        };
        resume[current] += at as u32 + 1;
        last += 1;
        number[targets[at] as usize] = last as u32;
        (node_at[last], parent[last], resume[last]) = (targets[at], current as u32, 0);
        current = last;
    }
}

/// `links` holds the forest of numbers already done: an ancestor, and the least semidominator up to there.
fn semidominators(parent: &[u32], later_sources: &Lists, semi: &mut [u32], links: &mut [[u32; 2]]) {
    for current in (1..parent.len() as u32).rev() {
        let ahead = later_sources.starts[current as usize].saturating_sub(16);
        prefetch(links, later_sources.entries[ahead as usize] as usize);
        let mut least = semi[current as usize];
        for &source in later_sources.of(current as usize) {
            let mut climber = source;
            // Path halving, which needs no stack.
            while climber > current {
                let [mut ancestor, mut label] = links[climber as usize];
                if ancestor > current {
                    let [next, its_label] = links[ancestor as usize];
                    (ancestor, label) = (next, label.min(its_label));
                    links[climber as usize] = [ancestor, label];
                }
                least = least.min(label);
                climber = ancestor;
            }
        }
        semi[current as usize] = least;
        links[current as usize] = [parent[current as usize], least];
    }
}

/// Turns each parent into the dominator: its nearest ancestor in the dominator tree that is not after the
/// semidominator. Skew-binary jump pointers keep the climb logarithmic on a long chain.
fn nearest_common_ancestors(dominator: &mut [u32], semi: &[u32], jumps: &mut [[u32; 2]]) {
    jumps[0] = [0, 0];
    for current in 1..dominator.len() {
        let mut above = dominator[current];
        while above > semi[current] {
            let [jump, _] = jumps[above as usize];
            above = if jump > semi[current] { jump } else { dominator[above as usize] };
        }
        dominator[current] = above;
        let [jump, length] = jumps[above as usize];
        let [further, its_length] = jumps[jump as usize];
        jumps[current] = if length == its_length { [further, 2 * length + 1] } else { [above, 1] };
    }
}

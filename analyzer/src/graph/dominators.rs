//! Immediate dominators, by Semi-NCA on as few objects as possible.
//!
//! An object with one referrer is dominated by it. A *top* is an object known to have no dominator: references
//! to it change nothing, and are dropped. The *core* is what remains to be solved: the other shared objects,
//! their referrers, and the paths to those in the search tree.

use super::bits::Bits;
use super::edges::Edges;
use super::model::{Reachability, Root, Slot};
use super::referrers::Referrers;
use super::search::SearchTree;
use crate::memory::{Array, Memory, prefetch};

/// `dominator << 32 | object` for each reachable object whose dominator is not its parent, or is none.
pub struct Far {
    pairs: Array<u64>,
    count: usize,
}

impl Far {
    fn push(&mut self, dominator: u32, object: u32) {
        self.pairs[self.count] = u64::from(dominator) << 32 | u64::from(object);
        self.count += 1;
    }

    pub fn pairs(&mut self) -> &mut [u64] {
        &mut self.pairs[..self.count]
    }
}

/// Frees the edges as soon as it can.
pub fn solve(memory: &Memory, edges: Edges, tree: &SearchTree, referrers: &Referrers, roots: &[Root]) -> Far {
    let tops = find_tops(tree, referrers, roots);
    let core = find_core(tree, referrers, &tops);
    let mut far = Far { pairs: memory.zeroed(tops.count() + referrers.shared.bits.count()), count: 0 };
    tops.iter().for_each(|top| far.push(0, top as u32));

    let mut numbering = number(memory, &edges, tree, &tops, core);
    drop(edges);
    let mut links = memory.zeroed::<[u32; 2]>(numbering.object.len());
    semidominators(&mut numbering, &mut links, referrers, &tops);
    let Numbering { number, object, parent: mut dominator, scratch: semi } = numbering;
    drop(number);
    nearest_common_ancestors(&mut dominator, &semi, &mut links);
    for (at, (&child, &dominator)) in object.iter().zip(dominator.iter()).enumerate().skip(1) {
        prefetch(&tree.parent, object.get(at + 32).map_or(0, |&later| later as usize));
        let (index, dominator) = (child as usize, object[dominator as usize]);
        if referrers.shared.bits.has(index) && !tops.has(index) && dominator != tree.parent[index] {
            far.push(dominator, child);
        }
    }
    far
}

/// The roots, and popular objects that two root paths reach with nothing in common. Without the latter, a
/// constant such as `Boolean.TRUE` would pull everything that refers to it into the core.
fn find_tops(tree: &SearchTree, referrers: &Referrers, roots: &[Root]) -> Bits {
    const POPULAR: u64 = 32;
    const PATIENCE: usize = 64;
    let mut tops = Bits::new(tree.parent.len());
    roots.iter().filter(|root| !root.is_local()).for_each(|root| tops.set(root.object.index()));
    for (rank, object) in referrers.shared.bits.iter().enumerate().filter(|&(rank, _)| referrers.count(rank) >= POPULAR)
    {
        let root_above = |mut climber: usize| {
            for _ in 0..PATIENCE {
                match tree.parent[climber] as usize {
                    0 => return Some(climber),
                    parent => climber = parent,
                }
            }
            None
        };
        let mut some = referrers.owners(rank).take(4).chain(referrers.owners(rank).rev().take(4));
        if root_above(object).is_some_and(|own| some.any(|source| root_above(source).is_some_and(|other| other != own)))
        {
            tops.set(object);
        }
    }
    tops
}

fn find_core(tree: &SearchTree, referrers: &Referrers, tops: &Bits) -> Bits {
    let mut core = Bits::new(tree.parent.len());
    let unsolved = |object: usize| !tops.has(object) && tree.level[object] != Reachability::Unreachable as u8;
    for (rank, object) in referrers.shared.bits.iter().enumerate().filter(|shared| unsolved(shared.1)) {
        // A weak reference makes an object shared, but gives it no second owner.
        if referrers.owners(rank).all(|source| source == tree.parent[object] as usize) {
            continue;
        }
        referrers.owners(rank).chain([object]).for_each(|member| core.set(member));
    }
    // In the order of the objects, so that most parents are read in sequence and are members already.
    for mut climber in core.clone().iter() {
        while !tops.has(climber) && core.insert(tree.parent[climber] as usize) {
            climber = tree.parent[climber] as usize;
        }
    }
    core
}

/// The core in depth-first order. Number 0 is a root above all tops.
struct Numbering {
    /// By object.
    number: Array<u32>,
    // By number.
    object: Array<u32>,
    parent: Array<u32>,
    scratch: Array<u32>,
}

fn number(memory: &Memory, edges: &Edges, tree: &SearchTree, tops: &Bits, core: Bits) -> Numbering {
    const FINISHED: u32 = u32::MAX;
    let size = core.count() + 1;
    let mut result = Numbering {
        number: memory.zeroed(edges.objects()),
        object: memory.zeroed(size),
        parent: memory.zeroed(size),
        scratch: memory.zeroed(size),
    };
    // The parents serve as the stack, with the position in each object's references beside them.
    let (number, object) = (&mut result.number[..], &mut result.object[..]);
    let (parent, resume) = (&mut result.parent[..], &mut result.scratch[..]);
    let starts: Vec<usize> = tops.iter().filter(|&top| core.has(top)).collect();
    let mut unvisited = core;
    starts.iter().for_each(|&top| unvisited.unset(top));
    let (mut count, landmarks) = (0, edges.landmarks());
    for top in starts {
        count += 1;
        object[count] = top as u32;
        let mut current = count;
        while current != 0 {
            let source = object[current] as usize;
            if resume[current] == FINISHED {
                current = parent[current] as usize;
                continue;
            }
            let (targets, slots) = edges.of(source);
            if resume[current] == 0 {
                targets.iter().take(4).for_each(|&target| edges.prefetch(target as usize, &landmarks));
            } else {
                // On the way back up a deep path, the ancestors have the numbers just before.
                edges.prefetch(object[current.saturating_sub(6)] as usize, &landmarks);
            }
            let fresh = |&at: &usize| {
                unvisited.has(targets[at] as usize) && tree.owns(source, targets[at] as usize, Slot(slots[at]))
            };
            let Some(at) = (resume[current] as usize..targets.len()).find(fresh) else {
                current = parent[current] as usize;
                continue;
            };
            resume[current] = if at + 1 == targets.len() { FINISHED } else { at as u32 + 1 };
            count += 1;
            unvisited.unset(targets[at] as usize);
            (object[count], parent[count]) = (targets[at], current as u32);
            current = count;
        }
    }
    debug_assert_eq!(count + 1, size);
    for at in 1..size {
        prefetch(number, object.get(at + 32).map_or(0, |&later| later as usize));
        number[object[at] as usize] = at as u32;
    }
    result
}

/// `links` holds the forest of numbers already done: an ancestor, and the least semidominator up to there.
fn semidominators(numbering: &mut Numbering, links: &mut [[u32; 2]], referrers: &Referrers, tops: &Bits) {
    const BATCH: usize = 128;
    let (number, object) = (&numbering.number[..], &numbering.object[..]);
    let (parent, semi) = (&numbering.parent[..], &mut numbering.scratch[..]);
    let (mut ranks, mut sources) = (Vec::new(), Vec::<(u32, u32)>::new());
    for end in (2..=object.len()).rev().step_by(BATCH) {
        let batch = end.saturating_sub(BATCH).max(1)..end;
        ranks.clear();
        for current in batch.clone().rev() {
            (semi[current], links[current]) = (parent[current], [parent[current]; 2]);
            let rank = referrers.shared.rank(object[current] as usize).filter(|_| !tops.has(object[current] as usize));
            ranks.extend(rank.map(|rank| (current as u32, rank)));
        }
        referrers.prefetch(ranks.iter().map(|shared| shared.1));
        sources.clear();
        for &(current, rank) in &ranks {
            referrers.owners(rank).for_each(|source| {
                prefetch(number, source);
                sources.push((current, source as u32));
            });
        }
        for (_, source) in &mut sources {
            *source = number[*source as usize];
            prefetch(links, *source as usize);
        }
        for &(current, source) in sources.iter().filter(|(current, source)| source > current) {
            prefetch(links, links[source as usize][0].max(current) as usize);
        }
        for &(current, mut climber) in &sources {
            let mut least = semi[current as usize];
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
            semi[current as usize] = least.min(climber);
            links[current as usize][1] = least.min(climber);
        }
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

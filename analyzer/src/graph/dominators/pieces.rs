//! Solves the territories that have ties. They are dealt into *pieces*, which share no object and are small enough for
//! the cache, unless one territory is large.

use std::cmp::Reverse;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::Tie;
use super::hub::Hub;
use super::semi_nca::Solver;
use super::territories::Territories;
use crate::graph::bits::SharedBits;
use crate::graph::workers::{beside, in_turn};
use crate::memory::{Memory, SharedArray, prefetch};

const TIES_IN_A_PIECE: usize = 1 << 14;
const MOST_PIECES: usize = 1024;

/// Its ties, from each chunk of sources that has any.
type Piece<'a> = Vec<&'a mut [Tie]>;

/// Adds to the `heads`, and returns `dominator << 32 | object` for the other objects whose dominator is not their parent.
pub fn solve(
    memory: &Memory,
    parent: &[u32],
    hub: &Hub,
    mut ties: Vec<Vec<Tie>>,
    territories: Territories,
    heads: &SharedBits,
) -> Vec<u64> {
    let count = ties.iter().map(Vec::len).sum::<usize>().div_ceil(TIES_IN_A_PIECE).clamp(2, MOST_PIECES);
    // A hash evens the pieces out. But spilled arrays must be read nearly in sequence, so then neighbours stay together.
    let spread = if memory.is_spilling() { u32::MAX / parent.len() as u32 } else { 0x9e37_79b9 };
    let sizes: Vec<_> = ties.par_iter_mut().map(|ties| deal(ties, count, spread, &territories, heads)).collect();
    drop(territories);
    let mut pieces: Vec<Piece> = (0..count).map(|_| Piece::new()).collect();
    for (ties, sizes) in ties.iter_mut().zip(sizes) {
        let mut rest = &mut ties[..];
        for (piece, size) in pieces.iter_mut().zip(sizes).filter(|&(_, size)| size > 0) {
            piece.extend(rest.split_off_mut(..size));
        }
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces.sort_by_cached_key(|piece| Reverse(piece.iter().map(|ties| ties.len()).sum::<usize>()));

    let node_of: SharedArray = memory.zeroed(parent.len()).into();
    let graph = Graph { memory, parent, hub, heads, node_of: &node_of };
    let mut pieces = pieces.into_iter();
    let Some(largest) = pieces.next() else { return Vec::new() };
    let solve_largest = || {
        let mut worker = Worker::default();
        worker.solve(&graph, largest);
        worker.far
    };
    let (mut far, workers) =
        beside(solve_largest, || in_turn(pieces, |worker: &mut Worker, piece| worker.solve(&graph, piece)));
    for worker in workers {
        far.extend(worker.far);
    }
    far
}

/// Adds to the `heads` those that `ties` alone show to be some. The ties may lead from one territory to another.
pub fn find_heads(memory: &Memory, parent: &[u32], hub: &Hub, mut ties: Vec<Tie>, heads: &SharedBits) {
    ties.retain(|&[_, target]| !heads.has(target as usize));
    let node_of: SharedArray = memory.zeroed(parent.len()).into();
    Worker::default().solve(&Graph { memory, parent, hub, heads, node_of: &node_of }, vec![&mut ties]);
}

/// Drops the ties to heads, and sorts the rest by piece. Returns how many each piece has. Multiplying a head
/// by `spread` gives its place among all 32-bit numbers, of which each piece has a range.
fn deal(ties: &mut Vec<Tie>, pieces: usize, spread: u32, territories: &Territories, heads: &SharedBits) -> Vec<usize> {
    ties.retain(|&[_, target]| !heads.has(target as usize));
    if ties.is_empty() {
        return Vec::new();
    }
    let piece_of = |&[source, _]: &Tie| {
        let place = territories.of(source).wrapping_mul(spread);
        ((u64::from(place) * pieces as u64) >> 32) as usize
    };
    let mut sizes = vec![0; pieces];
    for tie in &*ties {
        sizes[piece_of(tie)] += 1;
    }
    let mut cursors: Vec<usize> = sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
    let mut sorted = vec![[0; 2]; ties.len()];
    for tie in &*ties {
        let cursor = &mut cursors[piece_of(tie)];
        sorted[*cursor] = *tie;
        *cursor += 1;
    }
    *ties = sorted;
    sizes
}

struct Graph<'a> {
    memory: &'a Memory,
    parent: &'a [u32],
    hub: &'a Hub,
    heads: &'a SharedBits,
    /// An object's number in its piece, or 0.
    node_of: &'a [AtomicU32],
}

/// The *nodes* of a piece are the ends of its ties, and the paths to them from their heads. Node 0 is above all heads.
#[derive(Default)]
struct Worker {
    objects: Vec<u32>,
    parents: Vec<u32>,
    solver: Solver,
    far: Vec<u64>,
}

impl Worker {
    fn solve(&mut self, graph: &Graph, mut piece: Piece) {
        for list in [&mut self.objects, &mut self.parents] {
            list.clear();
            list.push(0);
        }
        for ties in &mut piece {
            for at in 0..ties.len() {
                for &later in ties.get(at + 8).into_iter().flatten() {
                    prefetch(graph.node_of, later as usize);
                    prefetch(graph.parent, later as usize);
                }
                ties[at] = ties[at].map(|object| self.node(graph, object));
            }
        }
        let (objects, parents) = (&self.objects, &self.parents);
        self.solver.solve(graph.memory, parents, &mut piece, |node, dominator| {
            let object = objects[node];
            if dominator == parents[node] {
                return;
            }
            match objects[dominator as usize] {
                0 => graph.heads.set(object as usize),
                dominator => self.far.push(u64::from(dominator) << 32 | u64::from(object)),
            }
        });
    }

    #[inline(always)]
    fn node(&mut self, graph: &Graph, object: u32) -> u32 {
        let known = graph.node_of[object as usize].load(Relaxed);
        if known != 0 {
            return known;
        }
        let (first, mut climber) = (self.objects.len() as u32, object);
        loop {
            let node = self.objects.len() as u32;
            graph.node_of[climber as usize].store(node, Relaxed);
            self.objects.push(climber);
            let above = graph.hub.stand_in(graph.parent[climber as usize], climber);
            if above == 0 || graph.heads.has(climber as usize) {
                self.parents.push(0);
                return first;
            }
            let known = graph.node_of[above as usize].load(Relaxed);
            if known != 0 {
                self.parents.push(known);
                return first;
            }
            self.parents.push(node + 1);
            climber = above;
        }
    }
}

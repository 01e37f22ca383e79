//! Which hub is chosen decides only the speed, so no test of a whole dump can see it.

use std::collections::VecDeque;

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};

use super::hub::Hub;
use crate::graph::bits::Bits;
use crate::graph::edges::Edges;
use crate::graph::model::{Root, RootKind};
use crate::graph::search::SearchTree;
use crate::memory::Memory;

const ROOTS: [u32; 2] = [1, 2];
const COMPILER: u32 = 3;
const CONTEXT: u32 = 4;
const TABLE: u32 = 5;
/// A second way to the symbols, which is too long to be on their root paths.
const DETOUR: [u32; 4] = [6, 7, 8, 9];
const SYMBOLS: std::ops::Range<u32> = 10..10_000;

/// A compiler's context has a table of symbols, which refer to each other. `detour_from` leads to the first `bypassed`.
fn compiler(detour_from: u32, bypassed: u32) -> Vec<Vec<u32>> {
    let (mut random, mut lists) = (fastrand::Rng::with_seed(1), vec![Vec::new(); SYMBOLS.end as usize]);
    for path in [&[ROOTS[0], COMPILER, CONTEXT, TABLE][..], &[detour_from, DETOUR[0]], &DETOUR] {
        for pair in path.windows(2) {
            lists[pair[0] as usize].push(pair[1]);
        }
    }
    lists[DETOUR[3] as usize].push(SYMBOLS.start);
    lists[TABLE as usize].extend(SYMBOLS);
    let boundary = SYMBOLS.start + bypassed;
    for symbol in SYMBOLS {
        let group = if symbol < boundary { SYMBOLS.start..boundary } else { boundary..SYMBOLS.end };
        lists[symbol as usize].extend((0..3).map(|_| random.u32(group.clone())));
    }
    lists
}

fn search(lists: &[Vec<u32>]) -> SearchTree {
    let (memory, count) = (Memory::default(), lists.len());
    let (mut parent, mut queue) = (memory.zeroed::<u32>(count), VecDeque::from(ROOTS));
    while let Some(source) = queue.pop_front() {
        for &target in &lists[source as usize] {
            if parent[target as usize] == 0 {
                parent[target as usize] = source;
                queue.push_back(target);
            }
        }
    }
    let (slot, level) = (memory.zeroed(count), memory.zeroed(count));
    SearchTree { parent, slot, level, shared: Bits::where_true(count, |_| true), upper: (1..100).collect() }
}

/// Checks all dominators against petgraph's, and returns the hub.
fn hub_of(lists: &[Vec<u32>]) -> u32 {
    let (memory, edges, tree) = (Memory::default(), Edges::from_lists(lists), search(lists));
    let references = (0..).zip(lists).flat_map(|(source, list)| list.iter().map(move |&target| (source, target)));
    let ties = references.clone().filter(|&(source, target)| tree.parent[target as usize] != source);
    let sample: Vec<_> = ties.step_by(10).map(<[u32; 2]>::from).collect();
    let tops = Bits::where_true(lists.len(), |object| ROOTS.contains(&(object as u32)));
    let hub = Hub::choose(&memory, &edges, &tree, &tops, &sample).object;

    let roots = ROOTS.map(|root| Root::plain(root, RootKind::Jvm));
    let mut found = tree.parent.to_vec();
    for &pair in super::find(&memory, edges, &tree, &roots, &sample).iter() {
        found[pair as u32 as usize] = (pair >> 32) as u32;
    }
    let graph = DiGraph::<(), ()>::from_edges(references.chain(ROOTS.map(|root| (0, root))));
    let expected = simple_fast(&graph, NodeIndex::new(0));
    for node in graph.node_indices().skip(1) {
        assert_eq!(Some(NodeIndex::new(found[node.index()] as usize)), expected.immediate_dominator(node), "{node:?}");
    }
    hub
}

#[test]
fn a_hub_that_is_bypassed_gives_way_to_the_fork_above_it() {
    let all = SYMBOLS.len() as u32;
    assert_eq!(hub_of(&compiler(CONTEXT, all)), CONTEXT);
    assert_eq!(hub_of(&compiler(COMPILER, all)), COMPILER);
    assert_eq!(hub_of(&compiler(ROOTS[1], all)), 0);
}

#[test]
fn a_hub_stays_if_only_a_part_is_bypassed() {
    assert_eq!(hub_of(&compiler(COMPILER, 100)), TABLE);
    assert_eq!(hub_of(&compiler(ROOTS[1], 1000)), TABLE);
}

/// Trees under a trunk, with further references that are mostly near, and a few that lead anywhere.
#[test]
fn random_tangles_have_the_right_dominators_whatever_the_hub() {
    let mut with_a_hub = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, trunk, reach) = (random.u32(200..1500), random.u32(3..12), random.u32(2..100));
        let mut lists = vec![Vec::new(); count as usize];
        lists[ROOTS[0] as usize].push(3);
        for object in 4..count {
            let parent = match random.u32(..8) {
                _ if object <= trunk => object - 1,
                0 => trunk,
                _ => random.u32(object.saturating_sub(reach).max(trunk)..object),
            };
            lists[parent as usize].push(object);
        }
        for _ in 0..random.u32(..count) {
            let source = random.u32(trunk..count);
            let near = source.saturating_sub(reach).max(3)..count.min(source + reach);
            lists[source as usize].push(random.u32(near));
        }
        for _ in 0..random.u32(..4) {
            lists[random.usize(1..=trunk as usize)].push(random.u32(3..count));
        }
        with_a_hub += u32::from(hub_of(&lists) != 0);
    }
    assert!(with_a_hub > 100, "only {with_a_hub} had a hub");
}

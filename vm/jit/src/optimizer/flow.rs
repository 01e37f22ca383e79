//! The dominators and the loops of a graph.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;

use super::graph::{BlockId, ENTRY, Graph, Location};

pub struct Loop {
    pub head: BlockId,
    /// In order.
    pub blocks: Vec<BlockId>,
    members: FixedBitSet,
    pub is_innermost: bool,
    /// `None` if it may write anything.
    written: Option<Vec<Location>>,
}

impl Loop {
    pub fn contains(&self, block: BlockId) -> bool {
        self.members.contains(block.index())
    }

    pub fn may_write(&self, location: Location) -> bool {
        self.written.as_ref().is_none_or(|written| written.contains(&location))
    }
}

pub struct Flow {
    /// The blocks that can be reached, in order.
    pub blocks: Vec<BlockId>,
    /// Outer loops come before their inner ones.
    pub loops: Vec<Loop>,
    innermost: SecondaryMap<BlockId, Option<usize>>,
    /// Each block's immediate dominator.
    pub parents: SecondaryMap<BlockId, BlockId>,
    /// Each block's first number and count in a preorder of the dominator tree.
    spans: SecondaryMap<BlockId, (u32, u32)>,
}

impl Flow {
    pub fn new(graph: &Graph) -> Flow {
        let blocks = graph.live_blocks();
        let mut parents = SecondaryMap::with_default(ENTRY);
        for &block in &blocks[1..] {
            let forward = graph[block].predecessors.iter().copied().filter(|&from| from < block);
            let common = forward.reduce(|mut first, mut second| {
                while first != second {
                    (first, second) = (parents[first.max(second)], first.min(second));
                }
                first
            });
            parents[block] = common.expect("a block that is reached");
        }
        let (mut spans, mut next) = (SecondaryMap::with_default((0, 1)), SecondaryMap::with_default(1));
        blocks[1..].iter().rev().for_each(|&block| spans[parents[block]].1 += spans[block].1);
        for &block in &blocks[1..] {
            spans[block].0 = next[parents[block]];
            next[parents[block]] += spans[block].1;
            next[block] = spans[block].0 + 1;
        }
        let mut flow = Flow { blocks, loops: Vec::new(), innermost: SecondaryMap::new(), parents, spans };
        flow.blocks.clone().into_iter().for_each(|head| flow.add_loop(graph, head));
        flow
    }

    fn add_loop(&mut self, graph: &Graph, head: BlockId) {
        let mut work: Vec<_> = graph[head].predecessors.iter().copied().filter(|&from| from >= head).collect();
        if work.is_empty() {
            return;
        }
        let mut members = FixedBitSet::with_capacity(graph.blocks.len());
        members.insert(head.index());
        while let Some(block) = work.pop() {
            if !members.put(block.index()) {
                work.extend(&graph[block].predecessors);
            }
        }
        let blocks: Vec<_> = members.ones().map(BlockId::new).collect();
        let nodes = blocks.iter().flat_map(|&block| &graph[block].body).map(|&id| &graph[id]);
        let has_barrier = nodes.clone().any(|node| node.op.is_barrier());
        let written = (!has_barrier).then(|| nodes.filter_map(|node| node.written()).collect());
        self.innermost[head].into_iter().for_each(|outer| self.loops[outer].is_innermost = false);
        blocks.iter().for_each(|&block| self.innermost[block] = Some(self.loops.len()));
        self.loops.push(Loop { head, blocks, members, is_innermost: true, written });
    }

    /// A block dominates itself.
    pub fn dominates(&self, first: BlockId, second: BlockId) -> bool {
        let (start, count) = self.spans[first];
        (start..start + count).contains(&self.spans[second].0)
    }

    pub fn loop_around(&self, block: BlockId) -> Option<&Loop> {
        self.innermost[block].map(|index| &self.loops[index])
    }

    pub fn loop_at(&self, head: BlockId) -> Option<&Loop> {
        self.loop_around(head).filter(|found| found.head == head)
    }
}

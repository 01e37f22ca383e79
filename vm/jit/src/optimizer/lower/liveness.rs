//! Which values are live where. Constants don't count, since code makes them anew for each use.

use cranelift_codegen::entity::SecondaryMap;
use fixedbitset::FixedBitSet;
use rjvm_classfile::descriptor::Kind;

use crate::optimizer::graph::{BlockId, Graph, Id, Op};

pub struct Liveness<'g, 'a> {
    graph: &'g Graph<'a>,
    /// By their numbers in the sets.
    values: Vec<Id>,
    numbers: SecondaryMap<Id, Option<u32>>,
    references: FixedBitSet,
    /// Without the block's own phis.
    at_start: SecondaryMap<BlockId, FixedBitSet>,
    /// What the site of each frame must give.
    in_frame: SecondaryMap<Id, FixedBitSet>,
}

impl<'g, 'a> Liveness<'g, 'a> {
    pub fn new(graph: &'g Graph<'a>, blocks: &[BlockId]) -> Liveness<'g, 'a> {
        let nodes = || blocks.iter().flat_map(|&block| graph[block].phis.iter().chain(&graph[block].body)).copied();
        let values: Vec<_> = nodes().filter(|&id| graph[id].kind != Kind::Void && has_code(graph, id)).collect();
        let (numbers, at_start, in_frame) = Default::default();
        let mut this = Liveness {
            graph,
            references: FixedBitSet::with_capacity(values.len()),
            values,
            numbers,
            at_start,
            in_frame,
        };
        for (&id, number) in this.values.iter().zip(0..) {
            this.numbers[id] = Some(number);
            this.references.set(number as usize, graph[id].kind == Kind::Reference);
        }
        let frames: Vec<_> = nodes().filter(|&id| matches!(graph[id].op, Op::Frame(_))).collect();
        for &frame in &frames {
            let mut held = this.empty();
            this.add_uses(frame, &mut held);
            this.in_frame[frame] = held;
        }
        let of_stops = nodes().filter(|&id| graph[id].may_stop()).filter_map(|id| graph[id].frame);
        for frame in of_stops.filter(|&frame| !graph.frame_info(frame).is_resumable()) {
            let mut held = &this.in_frame[frame] & &this.references;
            let for_handlers = graph.scopes(frame).flat_map(|scope| scope.1).filter(|held| held.serves_handler);
            for_handlers.for_each(|needed| this.add_value(needed.value, &mut held));
            this.in_frame[frame] = held;
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &block in blocks.iter().rev() {
                let mut live = this.walk_back(block, |_, _| {});
                graph[block].phis.iter().for_each(|&phi| this.remove(phi, &mut live));
                let has_grown = live.count_ones(..) != this.at_start[block].count_ones(..);
                has_changed |= has_grown && graph[block].predecessors.iter().any(|&from| from >= block);
                this.at_start[block] = live;
            }
        }
        this
    }

    pub fn empty(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.values.len())
    }

    fn remove(&self, id: Id, set: &mut FixedBitSet) {
        self.numbers[id].into_iter().for_each(|number| set.remove(number as usize));
    }

    pub fn contains(&self, set: &FixedBitSet, id: Id) -> bool {
        self.numbers[id].is_some_and(|number| set.contains(number as usize))
    }

    pub fn members(&self, set: &FixedBitSet) -> Vec<Id> {
        set.ones().map(|number| self.values[number]).collect()
    }

    pub fn references_among(&self, set: &FixedBitSet) -> Vec<Id> {
        self.members(&(set & &self.references))
    }

    /// Adds what code must have at hand to use a value.
    pub fn add_value(&self, value: Id, set: &mut FixedBitSet) {
        let (root, graph) = (self.graph.root(value), self.graph);
        match self.numbers[root] {
            Some(number) => set.insert(number as usize),
            None if graph[root].kind == Kind::Boolean || matches!(graph[root].op, Op::Snapshot(_)) => {
                self.add_uses(root, set)
            }
            None => {}
        }
    }

    fn add_uses(&self, id: Id, set: &mut FixedBitSet) {
        self.graph[id].arguments.iter().for_each(|&value| self.add_value(value, set));
        self.graph[id].frame.into_iter().for_each(|frame| set.union_with(&self.in_frame[frame]));
    }

    pub fn at_start(&self, block: BlockId) -> &FixedBitSet {
        &self.at_start[block]
    }

    pub fn in_frame(&self, frame: Id) -> &FixedBitSet {
        &self.in_frame[frame]
    }

    pub fn at_end(&self, block: BlockId) -> FixedBitSet {
        let (graph, mut live) = (self.graph, self.empty());
        for &next in &graph[block].successors {
            live.union_with(&self.at_start[next]);
            let way = graph[next].predecessors.iter().position(|&from| from == block).expect("an edge has two ends");
            graph[next].phis.iter().for_each(|&phi| self.add_value(graph[phi].arguments[way], &mut live));
        }
        live
    }

    /// Shows what is live across each node that has code, last first. Returns what is live before them all.
    pub fn walk_back(&self, block: BlockId, mut visit: impl FnMut(Id, &FixedBitSet)) -> FixedBitSet {
        let mut live = self.at_end(block);
        for &id in self.graph[block].body.iter().rev().filter(|&&id| has_code(self.graph, id)) {
            self.remove(id, &mut live);
            visit(id, &live);
            self.add_uses(id, &mut live);
        }
        live
    }
}

pub fn has_code(graph: &Graph, id: Id) -> bool {
    graph[id].kind != Kind::Boolean
        && !matches!(graph[id].op, Op::Refined | Op::Anchor | Op::Frame(_) | Op::Snapshot(_) | Op::Virtual(_))
}

//! Removing what is known already: values that were computed, cells that were read or written, and
//! conditions that were tested. Then what nothing needs.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;
use smallvec::SmallVec;

use super::flow::Flow;
use super::graph::{Arguments, BlockId, ENTRY, Facts, Graph, Id, Location, Node, Op, Test};

/// The most cells whose values are remembered. The oldest go first.
const MAX_CELLS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
struct Cell {
    location: Location,
    object: Id,
    index: Option<Id>,
}

type Memory = Vec<(Cell, Id)>;

struct Simplifier<'g, 'a> {
    graph: &'g mut Graph<'a>,
    flow: Flow,
    computed: HashMap<(Op, Kind, Arguments), SmallVec<[Id; 1]>>,
    /// By condition: its answer, and the guard or anchor after which that holds.
    answers: HashMap<Id, SmallVec<[(bool, Id); 2]>>,
    memory: Memory,
    block: BlockId,
}

pub fn simplify(graph: &mut Graph) {
    remove_needless_phis(graph);
    let flow = Flow::new(graph);
    let (computed, answers, memory) = Default::default();
    let mut this = Simplifier { graph, flow, computed, answers, memory, block: ENTRY };
    let mut memories = SecondaryMap::<BlockId, Memory>::new();
    for block in this.flow.blocks.clone() {
        let forward: Vec<_> = this.graph[block].predecessors.iter().copied().filter(|&from| from < block).collect();
        if block != ENTRY && forward.is_empty() {
            this.graph.disconnect_successors(block);
            this.graph[block].body.clear();
            continue;
        }
        this.memory = forward.first().map_or(Memory::new(), |&from| memories[from].clone());
        this.memory.retain(|entry| forward[1..].iter().all(|&from| memories[from].contains(entry)));
        if let Some(current) = this.flow.loop_at(block) {
            this.memory.retain(|(cell, _)| !current.may_write(cell.location));
        }
        this.visit_block(block);
        memories[block] = std::mem::take(&mut this.memory);
    }
    graph.update_all();
    remove_needless_phis(graph);
    remove_unused(graph);
}

impl Simplifier<'_, '_> {
    fn visit_block(&mut self, block: BlockId) {
        self.block = block;
        let body = std::mem::take(&mut self.graph[block].body);
        if let [from] = self.graph[block].predecessors[..] {
            for phi in std::mem::take(&mut self.graph[block].phis) {
                self.graph.replace(phi, self.graph[phi].arguments[0]);
            }
            let end = &self.graph[self.graph.last(from)];
            if end.op == Op::Branch {
                let (condition, answer) = (end.arguments[0], self.graph[from].successors[0] == block);
                let anchor = self.graph.append(block, Node::new(Op::Anchor, Kind::Void, &[]));
                self.answers.entry(condition).or_default().push((answer, anchor));
            }
        }
        for id in body {
            self.graph.update(id);
            match self.visit(id) {
                Some(other) => self.graph.replace(id, other),
                None => self.graph[block].body.push(id),
            }
            if let Op::Guard { expected, .. } = self.graph[id].op
                && self.answer(self.graph[id].arguments[0]).is_some_and(|answer| answer.0 != expected)
            {
                self.graph.append(block, Node::new(Op::Unreachable, Kind::Void, &[]));
                return self.graph.disconnect_successors(block);
            }
        }
    }

    /// The answer to a condition here, and the proof of it.
    fn answer(&self, condition: Id) -> Option<(bool, Id)> {
        let holds_here = |&(_, proof): &(bool, Id)| self.flow.dominates(self.graph[proof].block, self.block);
        let tested = || self.answers.get(&condition)?.iter().copied().find(holds_here);
        self.graph.integer(condition).map(|answer| (answer != 0, condition)).or_else(tested)
    }

    fn simplest_test(&mut self, id: Id, expected: bool) -> Test {
        let test = self.graph.simplest((self.graph[id].arguments[0], expected));
        self.graph[id].arguments[0] = test.0;
        test
    }

    /// Returns what replaces the node.
    fn visit(&mut self, id: Id) -> Option<Id> {
        match self.graph[id].op {
            Op::Guard { expected, blame } => {
                let (condition, expected) = self.simplest_test(id, expected);
                self.graph[id].op = Op::Guard { expected, blame };
                match self.answer(condition) {
                    Some((answer, proof)) if answer == expected => return Some(proof),
                    _ => self.answers.entry(condition).or_default().push((expected, id)),
                }
            }
            Op::Refined => return self.settle_refinement(id),
            Op::Branch => {
                let (condition, is_same) = self.simplest_test(id, true);
                self.graph[self.block].successors.swap(0, usize::from(!is_same));
                if let Some((answer, _)) = self.answer(condition) {
                    self.keep_way(id, usize::from(!answer));
                }
            }
            Op::Switch(table) => {
                let key = self.graph.integer(self.graph[id].arguments[0])?;
                let case = self.graph.switches[table as usize].iter().find(|case| i64::from(case.0) == key);
                self.keep_way(id, case.map_or(0, |case| case.1));
            }
            op if op.is_pure() => return self.number(id),
            Op::Load(location) if !location.is_volatile => {
                if let Some(number) = self.graph.fold(&mut self.graph[id].clone()) {
                    return Some(self.graph.current(number));
                }
                let cell = self.cell(id, location);
                let known = self.memory.iter().find(|entry| entry.0 == cell).map(|entry| entry.1);
                if known.is_none() {
                    self.remember(cell, id);
                }
                return known;
            }
            op if op.is_barrier() => self.memory.clear(),
            Op::Store(location) => {
                let (cell, graph) = (self.cell(id, location), &*self.graph);
                self.memory.retain(|&(other, _)| are_distinct(graph, cell, other));
                self.remember(cell, *self.graph[id].arguments.last()?);
            }
            _ => {
                let written = self.graph[id].written()?;
                self.memory.retain(|(cell, _)| cell.location != written);
            }
        }
        None
    }

    /// A guard may have been settled by the facts of another copy of the object, which hold only here.
    fn settle_refinement(&mut self, id: Id) -> Option<Id> {
        let (&[object, proof], facts) = (&*self.graph[id].arguments, self.graph[id].facts) else { return None };
        if self.graph.integer(proof).is_none() || facts == Facts::default() {
            return None;
        }
        if self.graph.knows(object, facts) {
            return Some(object);
        }
        self.graph[id].arguments.truncate(1);
        None
    }

    fn keep_way(&mut self, end: Id, way: usize) {
        let ways = self.graph[self.block].successors.clone();
        for &other in ways.iter().filter(|&&other| other != ways[way]) {
            self.graph.disconnect(self.block, other);
        }
        (self.graph[end].op, self.graph[end].arguments) = (Op::Jump, Arguments::new());
    }

    /// Global value numbering.
    fn number(&mut self, id: Id) -> Option<Id> {
        let mut node = self.graph[id].clone();
        if let Some(value) = self.graph.fold(&mut node) {
            return Some(value);
        }
        let key = (node.op, node.kind, node.arguments.iter().map(|&argument| self.graph.root(argument)).collect());
        self.graph[id] = node;
        let earlier = self.computed.entry(key).or_default();
        let found = earlier.iter().copied().find(|&other| self.flow.dominates(self.graph[other].block, self.block));
        if found.is_none() {
            earlier.push(id);
        }
        found
    }

    fn cell(&self, access: Id, location: Location) -> Cell {
        let argument = |index: usize| self.graph.root(self.graph[access].arguments[index]);
        Cell { location, object: argument(0), index: location.field.is_none().then(|| argument(1)) }
    }

    fn remember(&mut self, cell: Cell, value: Id) {
        self.memory.drain(..self.memory.len().saturating_sub(MAX_CELLS));
        self.memory.push((cell, value));
    }
}

fn are_distinct(graph: &Graph, first: Cell, second: Cell) -> bool {
    let is_unique = |id: Id| matches!(graph[id].op, Op::New(_) | Op::Object(_));
    let indexes = [first, second].map(|cell| cell.index.and_then(|index| graph.integer(index)));
    first.location != second.location
        || (first.object != second.object && is_unique(first.object) && is_unique(second.object))
        || matches!(indexes, [Some(first), Some(second)] if first != second)
}

/// Removes each phi that merges one value, apart from itself.
fn remove_needless_phis(graph: &mut Graph) {
    let blocks = graph.live_blocks();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &blocks {
            for phi in std::mem::take(&mut graph[block].phis) {
                graph.update(phi);
                let is_itself = |value: Id| {
                    let inner = |&id: &Id| (graph[id].op == Op::Refined).then(|| graph.current(graph[id].arguments[0]));
                    std::iter::successors(Some(value), inner).any(|id| id == phi)
                };
                let mut others = graph[phi].arguments.iter().copied().filter(|&value| !is_itself(value));
                match others.next().filter(|&first| others.all(|other| other == first)) {
                    Some(only) => {
                        graph.replace(phi, only);
                        has_changed = true;
                    }
                    None => graph[block].phis.push(phi),
                }
            }
        }
    }
    graph.update_all();
}

pub fn remove_unused(graph: &mut Graph) {
    let blocks = graph.live_blocks();
    let has_effect = |node: &Node| match node.op {
        Op::Load(location) => location.is_volatile,
        Op::Char => node.written().is_some(),
        Op::CurrentThread
        | Op::Reread(_)
        | Op::SameBytes
        | Op::Refined
        | Op::Anchor
        | Op::Frame(_)
        | Op::Snapshot(_)
        | Op::Virtual(_) => false,
        op => !op.is_pure(),
    };
    let mut work: Vec<_> =
        blocks.iter().flat_map(|&block| &graph[block].body).copied().filter(|&id| has_effect(&graph[id])).collect();
    let mut used = FixedBitSet::with_capacity(graph.size());
    while let Some(id) = work.pop() {
        if !used.put(id.index()) {
            work.extend(graph[id].inputs());
        }
    }
    for block in blocks {
        graph[block].phis.retain(|id| used.contains(id.index()));
        graph[block].body.retain(|id| used.contains(id.index()));
    }
}

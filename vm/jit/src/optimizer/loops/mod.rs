//! Moving work out of loops: what doesn't vary, and the checks of a counter's range.
//!
//! A guard that is moved fails before the loop where it might never have failed inside. The loop is
//! blamed then, and its guards stay where they are in the next compilation.

mod counters;
mod invariants;

use rjvm_classfile::descriptor::Kind;

use super::flow::{Flow, Loop};
use super::graph::{BlockId, Graph, Id, Node, Op, Test};
use crate::profile::{Blame, Guess};

/// A block that runs in a smaller share of a loop's rounds keeps its work.
const WORTH_MOVING: f32 = 0.05;

struct Mover<'g, 'a> {
    graph: &'g mut Graph<'a>,
    flow: &'g Flow,
    current: &'g Loop,
    /// The block before the loop.
    before: BlockId,
    checkpoint: Option<Id>,
    counters: Vec<counters::Counter>,
}

/// Says whether there are any loops.
pub fn optimize(graph: &mut Graph) -> bool {
    let flow = Flow::new(graph);
    for current in flow.loops.iter().rev() {
        let before = graph[current.head].predecessors[0];
        let Op::Enter(blame) = graph[graph.last(before)].op else { unreachable!("a loop has one way in") };
        let end = graph[before].body.pop().expect("a block has an end");
        let checkpoint = graph[end].frame.take();
        let mut mover = Mover { graph, flow: &flow, current, before, checkpoint, counters: Vec::new() };
        let unless_wrong = |guess| blame.map(|blame| blame.of(guess)).filter(|blame| !blame.was_wrong());
        mover.move_invariants(unless_wrong(Guess::Invariant));
        mover.move_range_checks(unless_wrong(Guess::InRange));
        if !mover.graph.objects.engine.tiers.polls_every_loop {
            mover.remove_poll(unless_wrong(Guess::Short));
        }
        graph[before].body.push(end);
        graph.update_all();
    }
    // Some loops turned out never to go round.
    for &block in &flow.blocks {
        let end = graph.last(block);
        graph[end].frame = None;
    }
    !flow.loops.is_empty()
}

impl Mover<'_, '_> {
    fn is_invariant(&self, id: Id) -> bool {
        !self.current.contains(self.graph[id].block)
    }

    fn is_frequent(&self, block: BlockId) -> bool {
        self.graph[block].frequency >= WORTH_MOVING * self.graph[self.current.head].frequency
    }

    /// Computes a value before the loop.
    fn add(&mut self, op: Op, kind: Kind, arguments: &[Id]) -> Id {
        let mut node = Node::new(op, kind, arguments);
        self.graph.fold(&mut node).unwrap_or_else(|| self.graph.append(self.before, node))
    }

    /// Enters the loop only where the test holds, and returns the proof of that.
    fn guard(&mut self, (condition, expected): Test, blame: Blame) -> Id {
        let guard = Node::new(Op::Guard { expected, blame: Some(blame) }, Kind::Void, &[condition]);
        self.graph.append(self.before, Node { frame: self.checkpoint, ..guard })
    }
}

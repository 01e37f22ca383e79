//! Moving work out of loops: what doesn't vary, and the checks of a counter's range.
//!
//! A guard that is moved fails before the loop where it might never have failed inside. The loop is
//! blamed then, and its guards stay where they are in the next compilation.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::flow::{Flow, Loop};
use super::graph::{BlockId, Graph, Id, Node, Op, Relation, Test};
use crate::profile::{Blame, Guess};

/// A block that runs in a smaller share of a loop's rounds keeps its work.
const WORTH_MOVING: f32 = 0.05;
/// With fewer rounds, checking a range costs more than checking each index.
const WORTH_RANGES: f32 = 3.0;

/// An int that moves toward a limit, against which it is tested in every round.
#[derive(Clone, Copy)]
struct Counter {
    phi: Id,
    step: Id,
    limit: Id,
    rises: bool,
    /// Whether it may equal the limit.
    reaches: bool,
    /// From here on in a round, it is within the limit.
    tested_in: BlockId,
}

/// A counter's first and last values, as longs, and whether it takes any.
#[derive(Clone, Copy)]
struct Span {
    ends: [Id; 2],
    is_empty: Id,
}

struct Mover<'g, 'a> {
    graph: &'g mut Graph<'a>,
    flow: &'g Flow,
    current: &'g Loop,
    /// The block before the loop.
    before: BlockId,
    checkpoint: Option<Id>,
    counters: Vec<(Counter, Option<Span>)>,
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
        graph[before].body.push(end);
        graph.update_all();
    }
    // Some loops turned out never to go round.
    for end in flow.blocks.iter().map(|&block| graph.last(block)).collect::<Vec<_>>() {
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

    fn runs_every_round(&self, block: BlockId) -> bool {
        self.graph[self.current.head].predecessors[1..].iter().all(|&latch| self.flow.dominates(block, latch))
    }

    fn move_invariants(&mut self, blame: Option<Blame>) {
        for &block in &self.current.blocks {
            let is_frequent = self.is_frequent(block);
            for id in std::mem::take(&mut self.graph[block].body) {
                let node = &self.graph[id];
                let may_move = match node.op {
                    // One whose condition is a constant always fails.
                    Op::Guard { .. } => blame.is_some() && self.graph.integer(node.arguments[0]).is_none(),
                    Op::Load(location) => !self.current.may_write(location),
                    Op::Refined => node.arguments.len() > 1,
                    op => op.is_pure(),
                };
                let moves = is_frequent && may_move && node.arguments.iter().all(|&value| self.is_invariant(value));
                if let (Op::Guard { expected, .. }, true) = (node.op, moves) {
                    (self.graph[id].op, self.graph[id].frame) = (Op::Guard { expected, blame }, self.checkpoint);
                }
                let home = if moves { self.before } else { block };
                self.graph[id].block = home;
                self.graph[home].body.push(id);
            }
        }
    }

    /// The counter that a test, made in every round, keeps within a limit.
    fn counter(&self, (condition, expected): Test, tested_in: BlockId) -> Option<Counter> {
        let (Op::Compare(Relation::Less), &[left, right]) =
            (self.graph[condition].op, &*self.graph[condition].arguments)
        else {
            return None;
        };
        let (phi, limit) = if self.is_invariant(right) { (left, right) } else { (right, left) };
        let node = &self.graph[phi];
        let is_counter = node.op == Op::Phi && node.block == self.current.head && node.kind == Kind::Int;
        let next = *node.arguments.get(1).filter(|_| is_counter && self.is_invariant(limit))?;
        let step = self.offset_from(phi, next).filter(|_| node.arguments[1..].iter().all(|&other| other == next))?;
        let rises = (phi == left) == expected;
        let goes_there = self.graph.integer(step).map_or(rises, |step| step != 0 && rises == (step > 0));
        goes_there.then_some(Counter { phi, step, limit, rises, reaches: !expected, tested_in })
    }

    /// The invariant that `sum` adds to `phi`.
    fn offset_from(&self, phi: Id, sum: Id) -> Option<Id> {
        self.graph.addend(phi, sum).filter(|&offset| self.is_invariant(offset))
    }

    fn note_test(&mut self, test: Test, block: BlockId, tested_in: BlockId) {
        let is_new = |found: &Counter| self.counters.iter().all(|known| known.0.phi != found.phi);
        let found = self.counter(test, tested_in).filter(is_new).filter(|_| self.runs_every_round(block));
        self.counters.extend(found.map(|found| (found, None)));
    }

    fn move_range_checks(&mut self, blame: Option<Blame>) {
        let head = self.current.head;
        let blame = blame.filter(|_| self.graph[head].frequency >= WORTH_RANGES * self.graph[self.before].frequency);
        for &block in &self.current.blocks {
            for id in std::mem::take(&mut self.graph[block].body) {
                match (self.graph[id].op, self.graph[id].arguments.first().copied()) {
                    (Op::Guard { expected, .. }, Some(condition)) => {
                        if self.is_implied((condition, expected), block) {
                            let proof = self.graph.append(block, Node::new(Op::Anchor, Kind::Void, &[]));
                            self.graph.replace(id, proof);
                            continue;
                        }
                        let blame = blame.filter(|_| self.is_frequent(block));
                        if let Some(proof) =
                            blame.and_then(|blame| self.check_range((condition, expected), block, blame))
                        {
                            self.graph.replace(id, proof);
                            continue;
                        }
                        self.note_test((condition, expected), block, block);
                    }
                    (Op::Branch, Some(condition)) => {
                        let ways = [0, 1].map(|way| self.graph[block].successors[way]);
                        let stays = ways.map(|way| self.current.contains(way));
                        if stays[0] != stays[1] {
                            self.note_test((condition, stays[0]), block, ways[usize::from(stays[1])]);
                        }
                    }
                    _ => {}
                }
                self.graph[block].body.push(id);
            }
        }
        // As on HotSpot with these collectors, a collection waits for the end of a counted inner loop.
        let cannot_wrap = |(counter, span): &(Counter, Option<Span>)| {
            span.is_some() || (!counter.reaches && matches!(self.graph.integer(counter.step), Some(1 | -1)))
        };
        if self.current.is_innermost && self.counters.iter().any(cannot_wrap) {
            let body = std::mem::take(&mut self.graph[head].body);
            self.graph[head].body = body.into_iter().filter(|&id| self.graph[id].op != Op::Poll).collect();
        }
    }

    fn add(&mut self, op: Op, kind: Kind, arguments: &[Id]) -> Id {
        let mut node = Node::new(op, kind, arguments);
        self.graph.fold(&mut node).unwrap_or_else(|| self.graph.append(self.before, node))
    }

    fn wide(&mut self, int: Id) -> Id {
        self.add(Op::Convert(op::I2L), Kind::Long, &[int])
    }

    fn compute(&mut self, operation: u8, left: Id, right: Id) -> Id {
        self.add(Op::Arithmetic(operation), Kind::Long, &[left, right])
    }

    fn compare(&mut self, relation: Relation, left: Id, right: Id) -> Id {
        self.add(Op::Compare(relation), Kind::Boolean, &[left, right])
    }

    /// Guards the loop with a test that matters only if the counter takes any value.
    fn require(&mut self, (condition, expected): Test, is_empty: Id, blame: Blame) -> Id {
        let either = self.add(Op::Either([expected, true]), Kind::Boolean, &[condition, is_empty]);
        let guard = Node::new(Op::Guard { expected: true, blame: Some(blame) }, Kind::Void, &[either]);
        self.graph.append(self.before, Node { frame: self.checkpoint, ..guard })
    }

    fn require_int(&mut self, long: Id, is_empty: Id, blame: Blame) {
        let int = self.add(Op::Convert(op::L2I), Kind::Int, &[long]);
        let again = self.wide(int);
        let fits = self.compare(Relation::Equal, long, again);
        self.require((fits, true), is_empty, blame);
    }

    fn span(&mut self, counter: Counter, blame: Blame) -> Span {
        let [first, limit, step] =
            [self.graph[counter.phi].arguments[0], counter.limit, counter.step].map(|int| self.wide(int));
        let (direction, known_step) = (if counter.rises { 1 } else { -1i64 }, self.graph.integer(step));
        let short = self.graph.constant(Kind::Long, if counter.reaches { 0 } else { direction as u64 });
        let mut last = self.compute(op::ISUB, limit, short);
        let (low, high) = if counter.rises { (first, last) } else { (last, first) };
        let is_empty = self.compare(Relation::Less, high, low);
        if known_step.is_none() {
            let zero = self.graph.constant(Kind::Long, 0);
            let rises = self.compare(Relation::Less, zero, step);
            self.require((rises, true), is_empty, blame);
        } else if known_step != Some(direction) {
            let distance = self.compute(op::ISUB, last, first);
            let excess = self.compute(op::IREM, distance, step);
            last = self.compute(op::ISUB, last, excess);
        }
        let beyond = self.compute(op::IADD, last, step);
        self.require_int(beyond, is_empty, blame);
        Span { ends: [first, last], is_empty }
    }

    /// Whether the test only asks that a counter, which rises by ones, is within zero and its own limit.
    fn is_implied(&self, (condition, expected): Test, block: BlockId) -> bool {
        let node = &self.graph[condition];
        self.counters.iter().any(|(counter, _)| {
            let starts_in_range = self.graph.range(self.graph[counter.phi].arguments[0]).0 >= 0;
            let is_plain = self.graph.integer(counter.step) == Some(1) && !counter.reaches && starts_in_range;
            let asks = match (node.op, &*node.arguments, expected) {
                (Op::Compare(Relation::Below), &[index, bound], true) => (index, bound) == (counter.phi, counter.limit),
                (Op::Compare(Relation::Less), &[index, bound], false) => {
                    index == counter.phi && self.graph.integer(bound) == Some(0)
                }
                _ => false,
            };
            is_plain && asks && self.flow.dominates(counter.tested_in, block)
        })
    }

    /// A test of a counter against an invariant holds throughout if it holds at both ends.
    fn check_range(&mut self, (condition, expected): Test, block: BlockId, blame: Blame) -> Option<Id> {
        let (Op::Compare(relation), &[left, right]) = (self.graph[condition].op, &*self.graph[condition].arguments)
        else {
            return None;
        };
        let is_left = self.is_invariant(right);
        let (index, bound) = if is_left { (left, right) } else { (right, left) };
        let is_index_check = relation == Relation::Below && is_left && expected;
        (self.is_invariant(bound) && (is_index_check || relation == Relation::Less)).then_some(())?;
        let which = self.counters.iter().position(|(counter, _)| {
            self.flow.dominates(counter.tested_in, block)
                && (index == counter.phi || self.offset_from(counter.phi, index).is_some())
        })?;
        let (counter, span) = self.counters[which];
        let span = span.unwrap_or_else(|| self.span(counter, blame));
        self.counters[which].1 = Some(span);

        let offset = self.offset_from(counter.phi, index).unwrap_or_else(|| self.graph.int(0));
        let (offset, bound) = (self.wide(offset), self.wide(bound));
        let proofs = span.ends.map(|end| {
            let value = self.compute(op::IADD, end, offset);
            if !is_index_check && value != end {
                self.require_int(value, span.is_empty, blame);
            }
            let (left, right) = if is_left { (value, bound) } else { (bound, value) };
            let condition = self.compare(relation, left, right);
            self.require((condition, expected), span.is_empty, blame)
        });
        Some(proofs[1])
    }
}

//! Counted loops: checking a counter's whole range before the loop, and doing without the poll.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::Mover;
use crate::optimizer::graph::{BlockId, Id, Node, Op, Relation, Test};
use crate::profile::Blame;

/// With fewer rounds, checking a range costs more than checking each index.
const WORTH_RANGES: f32 = 3.0;
/// The most nodes that a loop runs with no poll. They take some milliseconds, for which a collection may wait.
const UNPOLLED_NODES: usize = 1 << 25;

/// An int that moves toward a limit, against which it is tested in every round.
#[derive(Clone, Copy)]
pub struct Counter {
    phi: Id,
    step: Id,
    limit: Id,
    rises: bool,
    /// Whether it may equal the limit.
    reaches: bool,
    /// From here on in a round, it is within the limit.
    tested_in: BlockId,
    /// Once a guard has made sure that it doesn't wrap round.
    span: Option<Span>,
}

/// A counter's first and last values, as longs, and whether it takes any.
#[derive(Clone, Copy)]
struct Span {
    ends: [Id; 2],
    is_empty: Id,
}

impl Mover<'_, '_> {
    fn runs_every_round(&self, block: BlockId) -> bool {
        self.graph[self.current.head].predecessors[1..].iter().all(|&latch| self.flow.dominates(block, latch))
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
        goes_there.then_some(Counter { phi, step, limit, rises, reaches: !expected, tested_in, span: None })
    }

    /// The invariant that `sum` adds to `phi`.
    fn offset_from(&self, phi: Id, sum: Id) -> Option<Id> {
        self.graph.addend(phi, sum).filter(|&offset| self.is_invariant(offset))
    }

    fn note_test(&mut self, test: Test, block: BlockId, tested_in: BlockId) {
        let is_new = |found: &Counter| self.counters.iter().all(|known| known.phi != found.phi);
        let found = self.counter(test, tested_in).filter(is_new).filter(|_| self.runs_every_round(block));
        self.counters.extend(found);
    }

    pub fn move_range_checks(&mut self, blame: Option<Blame>) {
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
    }

    /// An innermost loop needs no poll if a guard before it shows that it has few rounds, and each is quick.
    pub fn remove_poll(&mut self, blame: Option<Blame>) {
        let cannot_wrap = |counter: &Counter| {
            counter.span.is_some() || (!counter.reaches && matches!(self.graph.integer(counter.step), Some(1 | -1)))
        };
        let counter = self.counters.iter().copied().find(cannot_wrap).filter(|_| self.current.is_innermost);
        let Some((counter, blame)) = counter.zip(blame) else { return };
        let nodes = self.current.blocks.iter().flat_map(|&block| &self.graph[block].body);
        let may_take_long =
            |&id: &Id| matches!(self.graph[id].op, Op::Call | Op::CallLeaf(_) | Op::Copy(_) | Op::SameBytes);
        if nodes.clone().any(may_take_long) {
            return;
        }
        let most_rounds = self.graph.int((UNPOLLED_NODES / nodes.count()) as i32);
        let first = self.graph[counter.phi].arguments[0];
        let (low, high) = if counter.rises { (first, counter.limit) } else { (counter.limit, first) };
        let distance = self.add(Op::Arithmetic(op::ISUB), Kind::Int, &[high, low]);
        let (is_near, is_empty) =
            (self.compare(Relation::Below, distance, most_rounds), self.compare(Relation::Less, high, low));
        if self.graph.integer(is_near) == Some(0) {
            return;
        }
        self.require((is_near, true), is_empty, blame);
        let body = std::mem::take(&mut self.graph[self.current.head].body);
        self.graph[self.current.head].body = body.into_iter().filter(|&id| self.graph[id].op != Op::Poll).collect();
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
        self.guard((either, true), blame)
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
        self.counters.iter().any(|counter| {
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
        let which = self.counters.iter().position(|counter| {
            self.flow.dominates(counter.tested_in, block)
                && (index == counter.phi || self.offset_from(counter.phi, index).is_some())
        })?;
        let counter = self.counters[which];
        let span = counter.span.unwrap_or_else(|| self.span(counter, blame));
        self.counters[which].span = Some(span);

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

//! Giving most rounds of a simple loop to [vector code](crate::x64::vectors), which runs before it.
//!
//! A loop is simple if a counter rises by ones to a limit, and each round runs the same arithmetic on
//! the elements at that counter, with no guard left. It may also add up one int.

use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::metadata::Metadata;

use super::flow::{Flow, Loop};
use super::graph::{Graph, Id, Node, Op, Relation};
use crate::Intrinsic;
use crate::intrinsic::Function;
use crate::x64::vectors::{self, Step, Stream};

/// With fewer rounds, or less than two vectors, the call costs more than it saves.
const WORTH_CALLING: usize = 24;

struct Plan<'g, 'a> {
    graph: &'g mut Graph<'a>,
    current: &'g Loop,
    counter: Id,
    sum: Option<Id>,
    /// The bytes in a lane.
    width: usize,
    arguments: Vec<Id>,
    steps: Vec<Step>,
    /// The step that gives each value.
    results: HashMap<Id, u8>,
}

pub fn vectorize(graph: &mut Graph, owner: &Metadata) {
    for current in Flow::new(graph).loops.iter().filter(|current| current.is_innermost) {
        Plan::new(graph, current).and_then(|plan| plan.carry_out(owner));
    }
}

fn body(graph: &Graph, current: &Loop) -> Vec<Id> {
    current.blocks[1..].iter().flat_map(|&block| &graph[block].body).copied().collect()
}

impl<'g, 'a> Plan<'g, 'a> {
    fn new(graph: &'g mut Graph<'a>, current: &'g Loop) -> Option<Plan<'g, 'a>> {
        let head = &graph[current.head];
        let polls = |id: &Id| matches!(graph[*id].op, Op::Poll | Op::Frame(_) | Op::Snapshot(_));
        let test: Vec<_> = head.body.iter().copied().skip_while(polls).collect();
        let (&[condition, end], &[before, _], &[stays, _]) = (&*test, &*head.predecessors, &*head.successors) else {
            return None;
        };
        let (Op::Compare(Relation::Less), &[left, right]) = (graph[condition].op, &*graph[condition].arguments) else {
            return None;
        };
        (graph[end].op == Op::Branch && graph[end].arguments[0] == condition).then_some(())?;
        // A counter that may reach its limit leaves that round to the loop itself.
        let (counter, limit) = if current.contains(stays) { (left, right) } else { (right, left) };
        let next = &graph[*graph[counter].arguments.get(1).filter(|_| head.phis.contains(&counter))?];
        let rises = next.op == Op::Arithmetic(op::IADD) && next.arguments[0] == counter && next.kind == Kind::Int;
        (rises && graph.integer(next.arguments[1]) == Some(1) && !current.contains(graph[limit].block)).then_some(())?;

        let sum = head.phis.iter().copied().find(|&phi| phi != counter);
        let stored = body(graph, current).into_iter().find_map(|id| graph[id].written());
        let width = stored.map_or(4, |location| location.kind.size());
        let rounds = WORTH_CALLING.max(2 * vectors::BYTES / width) as f32;
        (head.phis.len() <= 2 && head.frequency >= rounds * graph[before].frequency).then_some(())?;
        let (arguments, (steps, results)) = (vec![graph[counter].arguments[0], limit], Default::default());
        Some(Plan { graph, current, counter, sum, width, arguments, steps, results })
    }

    fn is_invariant(&self, id: Id) -> bool {
        !self.current.contains(self.graph[self.graph.root(id)].block)
    }

    fn argument(&mut self, id: Id) -> Option<usize> {
        let root = Some(self.graph.root(id)).filter(|&root| self.is_invariant(root))?;
        self.arguments.extend(Some(root).filter(|root| !self.arguments.contains(root)));
        self.arguments.iter().position(|&known| known == root)
    }

    fn push(&mut self, id: Id, step: Step) -> Option<u8> {
        let index = u8::try_from(self.steps.len()).ok()?;
        self.steps.push(step);
        self.results.insert(id, index);
        Some(index)
    }

    fn fits_lane(&self, id: Id) -> bool {
        let kind = self.graph[id].kind;
        kind != Kind::Reference && (kind.size() == self.width || (kind == Kind::Int && self.width < 4))
    }

    fn operand(&mut self, id: Id) -> Option<u8> {
        self.fits_lane(id).then_some(())?;
        self.results.get(&id).copied().or_else(|| {
            let index = self.argument(id)?;
            self.push(id, Step::Invariant(index))
        })
    }

    fn stream(&mut self, kind: Kind, array: Id, index: Id) -> Option<Stream> {
        let offset = if index == self.counter { self.graph.int(0) } else { self.graph.addend(self.counter, index)? };
        (kind != Kind::Reference).then_some(Stream {
            kind,
            array: self.argument(array)?,
            offset: self.argument(offset)?,
        })
    }

    /// `None` if the node can't be done in lanes. The counter and the sum are no steps' results, so
    /// only indexes and the sum's own addition can use them.
    fn add(&mut self, id: Id) -> Option<()> {
        let Node { op, kind, arguments, .. } = self.graph[id].clone();
        let step = match (op, &*arguments) {
            (Op::Jump | Op::Anchor | Op::Refined, _) => return Some(()),
            _ if self.graph.addend(self.counter, id).is_some_and(|offset| self.is_invariant(offset)) => return Some(()),
            _ if self.sum.is_some_and(|sum| self.graph[sum].arguments[1] == id) => {
                let value = self.graph.addend(self.sum?, id).filter(|_| kind == Kind::Int)?;
                let step = Step::AddToSum(self.operand(value)?);
                self.steps.push(step);
                return Some(());
            }
            (Op::Load(location), &[array, index]) => Step::Load(self.stream(location.kind, array, index)?),
            (Op::Store(location), &[array, index, value]) => {
                Step::Store(self.stream(location.kind, array, index)?, self.operand(value)?)
            }
            (Op::Arithmetic(operation @ op::ISHL..=op::IUSHR), &[value, distance]) => {
                let distance = self.graph.integer(distance)? & (8 * kind.size() as i64 - 1);
                let distance = self.graph.constant(kind, distance as u64);
                Step::Binary(operation, kind, self.operand(value)?, self.operand(distance)?)
            }
            (Op::Arithmetic(operation), &[left, right]) => {
                Step::Binary(operation, kind, self.operand(left)?, self.operand(right)?)
            }
            (Op::Math(Function::Shared(Intrinsic::Min)), &[left, right]) => {
                Step::Min(self.operand(left)?, self.operand(right)?)
            }
            (Op::Math(Function::Shared(Intrinsic::Max)), &[left, right]) => {
                Step::Max(self.operand(left)?, self.operand(right)?)
            }
            (Op::Math(Function::Shared(Intrinsic::SquareRoot)), &[value]) => Step::SquareRoot(self.operand(value)?),
            (Op::Convert(op::I2F), &[value]) => Step::IntToFloat(self.operand(value)?),
            // It changes only bits that the lane doesn't hold.
            (Op::Convert(opcode @ op::I2B..=op::I2S), &[value]) if self.width <= 1 + usize::from(opcode != op::I2B) => {
                let same = self.operand(value)?;
                self.results.insert(id, same);
                return Some(());
            }
            _ => return None,
        };
        self.push(id, step).map(drop)
    }

    fn carry_out(mut self, owner: &Metadata) -> Option<()> {
        body(self.graph, self.current).into_iter().try_for_each(|id| self.add(id))?;
        let sums = self.steps.iter().any(|step| matches!(step, Step::AddToSum(_)));
        (sums == self.sum.is_some() && !self.steps.is_empty()).then_some(())?;
        let code = vectors::compile(self.width, &self.steps, owner)?;

        let graph = self.graph;
        let before = graph[self.current.head].predecessors[0];
        let end = graph[before].body.pop().expect("a block has an end");
        let both = graph.append(before, Node::new(Op::Vector(code), Kind::Long, &self.arguments));
        for (phi, shift) in [(Some(self.counter), 0), (self.sum, 32)] {
            let (Some(phi), shift) = (phi, graph.int(shift)) else { continue };
            let half = graph.append(before, Node::new(Op::Arithmetic(op::IUSHR), Kind::Long, &[both, shift]));
            let half = graph.append(before, Node::new(Op::Convert(op::L2I), Kind::Int, &[half]));
            let start = Node::new(Op::Arithmetic(op::IADD), Kind::Int, &[graph[phi].arguments[0], half]);
            graph[phi].arguments[0] = graph.append(before, start);
        }
        graph[before].body.push(end);
        Some(())
    }
}

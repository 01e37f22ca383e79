//! Moving what doesn't vary to the block before a loop.

use rjvm_classfile::descriptor::Kind;

use super::Mover;
use crate::optimizer::graph::{Facts, Id, Node, Op};
use crate::optimizer::safety::Need;
use crate::profile::Blame;

impl Mover<'_, '_> {
    /// With no blame, no guard is moved or added.
    pub fn move_invariants(&mut self, blame: Option<Blame>) {
        for &block in &self.current.blocks {
            let is_frequent = self.is_frequent(block);
            for id in std::mem::take(&mut self.graph[block].body) {
                if is_frequent && self.may_move(id, blame) && self.make_safe(id, blame) {
                    self.move_out(id, blame);
                } else {
                    self.graph[block].body.push(id);
                }
            }
        }
    }

    fn may_move(&self, id: Id, blame: Option<Blame>) -> bool {
        let node = &self.graph[id];
        let is_movable = match node.op {
            // One whose condition is a constant always fails.
            Op::Guard { .. } => blame.is_some() && self.graph.open_test(id).is_some(),
            Op::Load(location) => !self.current.may_write(location),
            Op::Refined => node.arguments.len() > 1,
            op => op.is_pure(),
        };
        is_movable && node.arguments.iter().all(|&value| self.is_invariant(value))
    }

    /// Says whether the node is safe before the loop. It checks a class there that only the bytecode's types gave.
    fn make_safe(&mut self, id: Id, blame: Option<Blame>) -> bool {
        let mut needs = self.graph.needs(&self.graph[id]);
        needs.retain(|need| !self.graph.meets(*need));
        let (object, class) = match needs[..] {
            [] => return true,
            [Need::InstanceOf(object, class)] => (object, Some(class)),
            [Need::ArrayOf(array, kind)] => (array, self.graph.objects.array_class(kind)),
            _ => return false,
        };
        let Some((class, blame)) = class.zip(blame).filter(|_| !self.graph.facts(object).is_exact) else {
            return false;
        };
        let address = self.graph.address(class);
        let is_instance = self.add(Op::IsInstance { of_null: true }, Kind::Boolean, &[object, address]);
        let proof = self.guard((is_instance, true), blame);
        let copy = Node { facts: Facts::subtype(class), ..Node::new(Op::Refined, Kind::Reference, &[object, proof]) };
        let copy = self.graph.append(self.before, copy);
        for argument in self.graph[id].arguments.iter_mut().filter(|argument| **argument == object) {
            *argument = copy;
        }
        true
    }

    fn move_out(&mut self, id: Id, blame: Option<Blame>) {
        match self.graph[id].op {
            Op::Guard { expected, blame: own } => {
                // That one fails once the class is initialized, which is no fault of the loop's.
                let is_temporary = matches!(self.graph[self.graph[id].arguments[0]].op, Op::IsInitializer(_));
                let blame = if is_temporary { own } else { blame };
                self.graph[id].op = Op::Guard { expected, blame };
                self.graph[id].frame = self.checkpoint;
            }
            // What was known of the element may rest on what was known of the array only where it was.
            Op::Load(location) if location.field.is_none() => {
                self.graph[id].facts = self.graph.element_facts(self.graph[id].arguments[0]);
            }
            _ => {}
        }
        self.graph[id].block = self.before;
        self.graph[self.before].body.push(id);
    }
}

//! From bytecode to a [`Graph`], by abstract interpretation. Calls are inlined on the way, and what
//! the profile has never seen becomes a guard.
//!
//! This module has the abstract frame, and the ways to split and join it.

mod arithmetic;
mod boxes;
mod calls;
mod control;
mod copies;
mod exceptions;
mod library;
mod objects;

use std::rc::Rc;

use foldhash::HashMap;
use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::Kind;

use super::analysis::{Analysis, Locals, Order};
use super::graph::{Block, BlockId, ENTRY, Facts, FrameInfo, Graph, Id, LOCK, Node, Op, Relation, Test, stack_kind};
use crate::metadata::Readiness;
use crate::optimized::Resumption;
use crate::profile::{Blame, Guess, Profile};
use crate::{Engine, MethodCode};

/// The method has something that this compiler doesn't handle, and stays in baseline code.
pub struct GaveUp;

type Built<T = ()> = Result<T, GaveUp>;

/// A method that is being built, on its own or inlined.
struct Activation {
    method: &'static MethodCode,
    analysis: Rc<(Analysis, Order)>,
    profile: Option<Profile>,
    /// The caller's frame, and its state with the arguments popped.
    caller: Option<Id>,
    called_from: Option<Edge>,
    /// The ways from its current block to its handlers.
    caught: Vec<Edge>,
    /// A block's frequency for each of its counts in the profile.
    scale: f32,
}

/// A block that isn't ended yet, and the innermost activation's state at its end.
#[derive(Clone)]
pub struct Edge {
    block: BlockId,
    bci: Option<usize>,
    /// By position: see [`LOCK`]. A long or a double is followed by `None`.
    slots: Vec<Option<Id>>,
    checkpoint: Option<Id>,
}

pub struct Builder<'g, 'a> {
    graph: &'g mut Graph<'a>,
    engine: &'a Engine,
    /// Outermost first.
    activations: Vec<Activation>,
    here: Edge,
    analyses: HashMap<&'static MethodCode, Option<Rc<(Analysis, Order)>>>,
    /// Whether code that has never run is left out.
    prunes: bool,
}

impl<'g, 'a> Builder<'g, 'a> {
    pub fn new(graph: &'g mut Graph<'a>, prunes: bool) -> Builder<'g, 'a> {
        graph.blocks.push(Block { frequency: 1.0, ..Block::default() });
        let here = Edge { block: ENTRY, bci: None, slots: Vec::new(), checkpoint: None };
        let engine = graph.objects.engine;
        Builder { graph, engine, activations: Vec::new(), here, analyses: HashMap::default(), prunes }
    }

    fn top(&self) -> &Activation {
        self.activations.last().expect("a method is being built")
    }

    fn analysis(&mut self, method: &'static MethodCode) -> Option<Rc<(Analysis, Order)>> {
        let analyze = || {
            let analysis = Analysis::new(method.source.filter(|_| !method.needs_own_frame)?.code)?;
            let has_run = |&bci: &usize| Profile::of(method).is_some_and(|profile| profile.count(bci) > 0);
            let handlers = analysis.code.handlers.iter().map(|handler| handler.handler.into()).filter(has_run);
            let order = analysis.order(0, handlers.collect()).or_else(|| analysis.order(0, Vec::new()));
            order.map(|order| Rc::new((analysis, order)))
        };
        self.analyses.entry(method).or_insert_with(analyze).clone()
    }

    fn begin_activation(&mut self, method: &'static MethodCode, analysis: Rc<(Analysis, Order)>) {
        let caller = (!self.activations.is_empty()).then(|| self.frame(Resumption::Never, false));
        let profile = Profile::of(method);
        let scale = self.frequency() / profile.map_or(1, |profile| profile.count(0).max(1)) as f32;
        let called_from = caller.map(|_| self.here.clone());
        self.activations.push(Activation { method, analysis, profile, caller, called_from, caught: Vec::new(), scale });
        (self.here.bci, self.here.slots) = (None, vec![None; 1 + method.max_locals as usize]);
    }

    fn frequency(&self) -> f32 {
        self.graph[self.here.block].frequency
    }

    /// For a guess about the current instruction, unless that was wrong before.
    fn blame(&self) -> Option<Blame> {
        let blame = self.top().profile?.blame(self.here.bci?, Guess::AsSeen);
        (!blame.was_wrong()).then_some(blame)
    }

    fn push(&mut self, value: Id) {
        self.here.slots.extend([Some(value), None].into_iter().take(self.graph[value].kind.slots()));
    }

    fn pop(&mut self, kind: Kind) -> Id {
        let position = self.here.slots.len() - kind.slots();
        self.here.slots.drain(position..).next().flatten().expect("verified code has its operands")
    }

    fn pop_slots(&mut self, count: usize) -> Vec<Id> {
        self.here.slots.drain(self.here.slots.len() - count..).flatten().collect()
    }

    fn add_node(&mut self, mut node: Node) -> Id {
        self.graph.fold(&mut node).unwrap_or_else(|| self.graph.append(self.here.block, node))
    }

    /// An operation with no visible effect.
    fn add(&mut self, op: Op, kind: Kind, arguments: &[Id]) -> Id {
        self.add_node(Node::new(op, stack_kind(kind), arguments))
    }

    fn add_effect(&mut self, op: Op, kind: Kind, arguments: &[Id]) -> Id {
        self.here.checkpoint = None;
        self.add(op, kind, arguments)
    }

    /// An operation during which the stack may be walked. Its operands have been popped.
    fn add_stop(&mut self, op: Op, kind: Kind, arguments: &[Id]) -> Id {
        let resumption = match op {
            Op::Poll if self.here.bci.is_some() => Resumption::AtInstruction,
            Op::Call | Op::Monitor { enters: true, .. } => Resumption::AfterInstruction,
            _ => Resumption::Never,
        };
        let frame = Some(self.frame(resumption, false));
        if op.is_barrier() {
            self.here.checkpoint = None;
        }
        self.add_node(Node { frame, ..Node::new(op, stack_kind(kind), arguments) })
    }

    fn condition(&mut self, op: Op, arguments: &[Id]) -> Test {
        let condition = self.add_node(Node::new(op, Kind::Boolean, arguments));
        self.graph.simplest((condition, true))
    }

    fn compare(&mut self, relation: Relation, left: Id, right: Id) -> Test {
        self.condition(Op::Compare(relation), &[left, right])
    }

    fn is_zero(&mut self, value: Id) -> Test {
        let zero = self.graph.constant(self.graph[value].kind, 0);
        self.compare(Relation::Equal, value, zero)
    }

    fn select(&mut self, (condition, expected): Test, yes: Id, no: Id) -> Id {
        let (yes, no) = if expected { (yes, no) } else { (no, yes) };
        self.add(Op::Select, self.graph[yes].kind, &[condition, yes, no])
    }

    /// A test's answer as an int.
    fn answer(&mut self, test: Test) -> Id {
        let [yes, no] = [1, 0].map(|value| self.graph.int(value));
        self.select(test, yes, no)
    }

    fn known_answer(&self, (condition, expected): Test) -> Option<bool> {
        self.graph.integer(condition).map(|answer| (answer != 0) == expected)
    }

    fn prune_locals(&self, edge: &mut Edge) {
        let Activation { method, analysis, .. } = self.top();
        let is_dead = |local: &usize| edge.bci.is_some_and(|bci| analysis.0.live_kind(bci, *local).is_none());
        for local in (0..method.max_locals as usize).filter(is_dead) {
            edge.slots[1 + local] = None;
        }
    }

    fn frame(&mut self, resumption: Resumption, is_checkpoint: bool) -> Id {
        let mut state = self.here.clone();
        self.prune_locals(&mut state);
        let Activation { method, analysis, caller, .. } = self.top();
        let live = || state.slots.iter().zip(0..).filter_map(|(slot, position)| Some((position, (*slot)?)));
        let info = FrameInfo {
            method,
            bci: state.bci.map(|bci| bci as u16),
            length: state.slots.len() as u32,
            positions: live().map(|slot| slot.0).collect(),
            handled: state.bci.and_then(|bci| analysis.0.handled(bci)),
            is_checkpoint,
            resumption,
        };
        let values: Vec<_> = live().map(|slot| self.graph.root(slot.1)).collect();
        let node = Node { frame: *caller, ..Node::new(Op::Frame(self.graph.frames.len() as u32), Kind::Void, &values) };
        self.graph.frames.push(info);
        self.graph.append(state.block, node)
    }

    /// An instruction that may have guards asks for one before it pops its operands.
    fn checkpoint(&mut self) -> Id {
        let checkpoint = self.here.checkpoint.unwrap_or_else(|| self.frame(Resumption::AtInstruction, true));
        *self.here.checkpoint.insert(checkpoint)
    }

    /// Goes on only where the test holds, and returns the proof of that.
    fn guard(&mut self, test: Test, blame: Option<Blame>) -> Id {
        if self.known_answer(test) == Some(true) {
            return test.0;
        }
        let frame = Some(self.here.checkpoint.expect("the instruction has a checkpoint"));
        self.add_node(Node { frame, ..Node::new(Op::Guard { expected: test.1, blame }, Kind::Void, &[test.0]) })
    }

    /// Ends the block by going back to the interpreter.
    fn leave(&mut self, blame: Option<Blame>) {
        self.checkpoint();
        let never = self.graph.truth(false);
        self.guard((never, true), blame);
        self.add(Op::Unreachable, Kind::Void, &[]);
    }

    /// Whether the instruction's link can be used. While its class is being initialized, only one thread may do that.
    fn is_linked(&mut self, instruction: Instruction) -> bool {
        match self.top().method.link(instruction).readiness(instruction.opcode()) {
            Readiness::Unresolved => false,
            Readiness::Ready => true,
            Readiness::ForInitializerOf(class) => {
                self.checkpoint();
                let is_initializer = self.condition(Op::IsInitializer(class), &[]);
                self.guard(is_initializer, Some(Blame::NOBODY));
                true
            }
        }
    }

    /// A copy of the value with more facts, which the slots that hold it get too.
    fn refine(&mut self, value: Id, facts: Facts, proof: Option<Id>) -> Id {
        if self.graph.integer(value).is_some() {
            return value;
        }
        // A test that was settled by the facts of one copy proves nothing of another, except in this place.
        let proof = proof.filter(|&proof| self.graph.integer(proof).is_none());
        let (root, mut copies) = (self.graph.root(value), HashMap::<Id, Id>::default());
        let mut copy_of = |this: &mut Self, old: Id| {
            if this.graph.knows(old, facts) {
                return old;
            }
            let arguments: Vec<_> = std::iter::once(old).chain(proof).collect();
            let copy = Node { facts, ..Node::new(Op::Refined, Kind::Reference, &arguments) };
            *copies.entry(old).or_insert_with(|| this.add_node(copy))
        };
        for position in 0..self.here.slots.len() {
            if let Some(old) = self.here.slots[position].filter(|&old| self.graph.root(old) == root) {
                self.here.slots[position] = Some(copy_of(self, old));
            }
        }
        copy_of(self, value)
    }

    /// Records what a test that holds says of an object.
    fn learn(&mut self, test: Test, proof: Option<Id>) {
        if let Some((object, facts)) = self.graph.lesson(test) {
            self.refine(object, facts, proof);
        }
    }

    fn new_block(&mut self, frequency: f32) -> BlockId {
        self.graph.blocks.push(Block { frequency, ..Block::default() })
    }

    /// A way out of the block that was just ended, with this share of its runs.
    fn way(&mut self, share: f32) -> Edge {
        let block = self.new_block(self.frequency() * share);
        self.graph.connect(self.here.block, block);
        Edge { block, ..self.here.clone() }
    }

    /// Goes on where the test holds, as it does with this probability, and returns the other way.
    fn fork(&mut self, (condition, expected): Test, probability: f32) -> Edge {
        self.add(Op::Branch, Kind::Void, &[condition]);
        let shares = if expected { [probability, 1.0 - probability] } else { [1.0 - probability, probability] };
        let [yes, no] = shares.map(|share| self.way(share));
        let other;
        (self.here, other) = if expected { (yes, no) } else { (no, yes) };
        other
    }

    fn jump(&mut self, from: BlockId, end: Node, to: BlockId) {
        self.graph.append(from, end);
        self.graph.connect(from, to);
    }

    /// Goes on where the edges meet, and says whether there are any.
    fn merge(&mut self, mut edges: Vec<Edge>) -> bool {
        if edges.len() <= 1 {
            let Some(only) = edges.pop() else { return false };
            self.here = only;
            return true;
        }
        let block = self.new_block(edges.iter().map(|edge| self.graph[edge.block].frequency).sum());
        for edge in &mut edges {
            self.prune_locals(edge);
            self.jump(edge.block, Node::new(Op::Jump, Kind::Void, &[]), block);
        }
        let checkpoint =
            edges[0].checkpoint.filter(|_| edges.iter().all(|edge| edge.checkpoint == edges[0].checkpoint));
        self.here = Edge { block, checkpoint, ..edges[0].clone() };
        for position in 0..self.here.slots.len() {
            let values: Option<Vec<_>> = edges.iter().map(|edge| edge.slots[position]).collect();
            self.here.slots[position] = values.map(|values| self.merge_values(&values));
        }
        self.graph.finish_phis(block);
        true
    }

    fn merge_values(&mut self, values: &[Id]) -> Id {
        let graph = &*self.graph;
        let is_shared = |&id: &Id| values.iter().all(|&value| graph.refinements(value).any(|other| other == id));
        let (shared, facts) = (graph.refinements(values[0]).find(is_shared), graph.common_facts(values));
        // Code after a cast may rely on it without another, even where only null took the other way.
        let mut lost = values.iter().flat_map(|&value| graph.refinements(value).take_while(|&id| Some(id) != shared));
        let follows_cast = lost.any(|id| graph[id].facts.class.is_some());
        drop(lost);
        let Some(shared) = shared else {
            let phi = self.graph.add_unfinished_phi(self.here.block, self.graph[values[0]].kind, values);
            self.graph[phi].facts = facts;
            return phi;
        };
        if follows_cast {
            return self.add_node(Node { facts, ..Node::new(Op::Refined, Kind::Reference, &[shared]) });
        }
        shared
    }

    /// Starts a loop here. Returns its head, with a phi in each slot that varies.
    fn begin_loop(&mut self, stored: Locals, frequency: f32) -> Edge {
        let blame = self.top().profile.zip(self.here.bci).map(|(profile, bci)| profile.blame(bci, Guess::Invariant));
        let (frame, head) = (Some(self.checkpoint()), self.new_block(frequency));
        self.jump(self.here.block, Node { frame, ..Node::new(Op::Enter(blame), Kind::Void, &[]) }, head);
        let mut state = Edge { block: head, checkpoint: None, ..self.here.clone() };
        self.prune_locals(&mut state);
        let locals = self.top().method.max_locals as usize;
        let mut phis = Edge { slots: vec![None; state.slots.len()], ..state.clone() };
        for (position, slot) in state.slots.iter_mut().enumerate().skip(1 + LOCK) {
            if let Some(value) = slot.as_mut().filter(|_| position > locals || stored >> (position - 1) & 1 != 0) {
                *value = self.graph.add_unfinished_phi(head, self.graph[*value].kind, &[*value]);
                phis.slots[position] = Some(*value);
            }
        }
        self.here = state;
        phis
    }

    fn repeat_loop(&mut self, phis: &Edge) -> Built {
        for (&phi, value) in
            phis.slots.iter().zip(&self.here.slots).filter_map(|(phi, value)| Some((phi.as_ref()?, value)))
        {
            let value = value.filter(|&value| self.graph[value].kind == self.graph[phi].kind).ok_or(GaveUp)?;
            self.graph[phi].arguments.push(value);
        }
        self.jump(self.here.block, Node::new(Op::Jump, Kind::Void, &[]), phis.block);
        Ok(())
    }
}

fn not((condition, expected): Test) -> Test {
    (condition, !expected)
}

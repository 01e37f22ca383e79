//! Calls: binding them by what is known, by the class hierarchy or by what was seen, and inlining.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::op;

use super::{Builder, Built, Edge};
use crate::assumptions::Assumption;
use crate::optimizer::analysis::{Analysis, Order};
use crate::optimizer::graph::{Facts, Id, Op, Relation, stack_kind};
use crate::profile::{Profile, Receivers};
use crate::reference_map::effect;
use crate::{CallKind, Dispatch, Inlining, MethodCode};

/// In bytes of bytecode that have run: a callee that is no larger than a call, one that is
/// inlined at any call that is made now and then, and one that is at a hot call.
const TINY: usize = 12;
const SMALL: usize = 35;
const LARGE: usize = 325;
/// A hot call is made this often for each run of the compiled method, and at least so many times in all.
const HOT_FREQUENCY: f32 = 0.1;
const HOT_COUNT: u32 = 100;
const RARE_FREQUENCY: f32 = 0.005;
/// A callee whose optimized code is larger than this gains little, and would be compiled twice.
const LARGE_CODE: usize = 4000;
/// In nodes: where a graph takes no more large callees. Smaller ones have some multiple of it.
const BUDGET: usize = 2500;
const MAX_DEPTH: usize = 15;

/// A call whose arguments have been popped.
#[derive(Clone)]
pub struct Call {
    pub arguments: Vec<Id>,
    pub result: Kind,
    /// How often it has run.
    count: u32,
    seen: Receivers,
}

impl Builder<'_, '_> {
    /// Returns the ways on from the call, each with its result pushed.
    pub fn invoke(&mut self, instruction: Instruction, count: u32) -> Built<Vec<Edge>> {
        let (method, opcode) = (self.top().method, instruction.opcode());
        let link = method.link(instruction);
        let (kind, target) = link.target(opcode).expect("the link is ready");
        let (slots, result) = effect(instruction, method.source.expect("a method with code").constants);
        let seen = match kind {
            CallKind::Virtual | CallKind::Interface => self.graph.objects.receivers(method, instruction.bci),
            _ => None,
        };
        let seen = seen.unwrap_or_default();
        let mut call = Call { arguments: self.pop_slots(slots), result, count, seen };
        if !matches!(opcode, op::INVOKESTATIC | op::INVOKEDYNAMIC) {
            call.arguments[0] = self.non_null(call.arguments[0]);
        }
        if kind == CallKind::Appendix {
            call.arguments.push(self.object_in_root(link.third.load(Relaxed)));
        }
        self.bind(kind, target, call)
    }

    pub fn bind(&mut self, kind: CallKind, target: &'static MethodCode, call: Call) -> Built<Vec<Edge>> {
        if matches!(kind, CallKind::Direct | CallKind::Appendix) {
            return self.call_bound(target, call);
        }
        let (receiver, blame) = (call.arguments[0], self.blame());
        let facts = self.graph.facts(receiver);
        if let Some(selected) = facts.exact_class().and_then(|class| self.select_method(class, target)) {
            return self.call_bound(selected, call);
        }
        // A call in a library sees the receivers of all its callers, so what is known of this one counts for more.
        let declared = facts.class.filter(|_| target.vtable_index().is_some());
        let nearest = declared.and_then(|class| self.select_method(class, target)).unwrap_or(target);
        if nearest.is_never_overridden() && matches!(self.graph[self.graph.root(receiver)].op, Op::Parameter(_)) {
            self.graph.assumptions.push(Assumption::NotOverridden(nearest));
            return self.call_bound(nearest, call);
        }
        if nearest.is_never_overridden() && blame.is_some() {
            let holds = self.condition(Op::IsNotOverridden(nearest), &[receiver]);
            self.guard(holds, blame);
            return self.call_bound(nearest, call);
        }
        let only = facts.class.filter(|class| !class.has_subclasses.load(Relaxed));
        let guesses: Vec<_> = only
            .as_ref()
            .map_or(&*call.seen.classes, std::slice::from_ref)
            .iter()
            .filter(|_| !facts.is_exact)
            .filter_map(|&class| Some((class, self.select_method(class, target)?)))
            .collect();
        let blame = blame.filter(|_| only.is_some() || !call.seen.has_others);
        let (class, mut edges) = (self.class_of(receiver), Vec::new());
        for (index, &(guess, selected)) in guesses.iter().enumerate() {
            let address = self.graph.address(guess);
            let is_right = self.compare(Relation::Equal, class, address);
            let (proof, otherwise) = match blame.filter(|_| index + 1 == guesses.len()) {
                Some(blame) => (Some(self.guard(is_right, Some(blame))), None),
                None => (None, Some(self.fork(is_right, if index + 1 == guesses.len() { 0.9 } else { 0.5 }))),
            };
            let mut call = call.clone();
            call.arguments[0] = self.refine(receiver, Facts::exactly(guess), proof);
            edges.extend(self.call_bound(selected, call)?);
            let Some(otherwise) = otherwise else { return Ok(edges) };
            self.here = otherwise;
        }
        let op = match target.vtable_index() {
            Some(_) => Op::VirtualMethod(target),
            None => Op::InterfaceMethod(target),
        };
        let selected = self.add(op, Kind::Long, &[class, receiver]);
        let result = self.add_stop(Op::Call, call.result, &[&[selected], &*call.arguments].concat());
        edges.extend(self.returning(result));
        Ok(edges)
    }

    fn select_method(&self, class: &'static Dispatch, method: &'static MethodCode) -> Option<&'static MethodCode> {
        (self.engine.queries.is_subtype)(class, method.holder).then_some(())?;
        let selected = method
            .vtable_index()
            .map_or_else(|| Some((self.engine.queries.select)(class, method)), |index| class.virtual_method(index));
        // Otherwise it is a method that throws the error of a failed selection.
        selected.filter(|selected| !selected.is_static())
    }

    /// The one way on, with a result that may be void.
    pub fn returning(&mut self, result: Id) -> Vec<Edge> {
        self.push(result);
        vec![self.here.clone()]
    }

    fn worth_inlining(&mut self, callee: &'static MethodCode, call: &Call) -> Option<Rc<(Analysis, Order)>> {
        let (length, profile) =
            (callee.source.filter(|_| callee.leaf.is_none())?.code.bytes.len(), Profile::of(callee));
        let (size, frequency) = (self.graph.size(), self.frequency());
        let recursion = self.activations.iter().filter(|activation| activation.method == callee).count();
        let is_forced = |method| (self.engine.queries.inlining)(method) == Inlining::Always;
        let depth = self.activations.iter().filter(|activation| !is_forced(activation.method)).count();
        let is_hot = frequency >= HOT_FREQUENCY && (call.count >= HOT_COUNT || self.top().profile.is_none());
        let limit = match (self.engine.queries.inlining)(callee) {
            Inlining::Never => return None,
            Inlining::Always if size < 4 * BUDGET && self.activations.len() < 4 * MAX_DEPTH => usize::MAX,
            _ if recursion > 1 || depth > MAX_DEPTH || size > 3 * BUDGET => return None,
            _ if is_hot && size < BUDGET && profile.is_some() && callee.progress().code_size() < LARGE_CODE => LARGE,
            _ if frequency >= RARE_FREQUENCY && size < 2 * BUDGET => SMALL,
            _ => TINY,
        };
        let analysis = self.analysis(callee).filter(|_| length / 4 <= limit);
        analysis.filter(|analysis| {
            let has_run = |&&bci: &&usize| profile.is_none_or(|profile| !self.prunes || profile.count(bci) > 0);
            let bytes = |&bci: &usize| analysis.0.block(bci).last().map_or(0, |last| last.next_bci() - bci);
            analysis.1.blocks.iter().filter(has_run).map(bytes).sum::<usize>() <= limit
        })
    }

    pub fn call_bound(&mut self, callee: &'static MethodCode, call: Call) -> Built<Vec<Edge>> {
        // An invoker's erased types can differ from those of its call site.
        let kinds = call.arguments.iter().map(|&argument| self.graph[argument].kind);
        let agrees = stack_kind(callee.result) == stack_kind(call.result)
            && callee.arguments().map(|argument| stack_kind(argument.1)).eq(kinds);
        // What the VM knows of a method holds only of its first version.
        let version = callee.current();
        let is_known = agrees && version == callee;
        if is_known && let Some(edges) = self.library_call(callee, &call)? {
            self.graph.assumptions.push(Assumption::Body(version));
            return Ok(edges);
        }
        let Some(analysis) = self.worth_inlining(version, &call).filter(|_| agrees) else {
            let (op, method) = if is_known && callee.leaf.is_some() {
                self.graph.assumptions.push(Assumption::Body(version));
                (Op::CallLeaf(callee), None)
            } else {
                (Op::Call, Some(self.graph.address(callee)))
            };
            let result = self.add_stop(op, call.result, &[method.as_slice(), &*call.arguments].concat());
            if agrees {
                self.graph[result].facts = self.declared(callee.holder, descriptor::result(callee.descriptor));
            }
            return Ok(self.returning(result));
        };
        self.graph.assumptions.push(Assumption::Body(version));
        self.begin_activation(version, analysis);
        for ((slot, _), value) in callee.arguments().zip(call.arguments) {
            self.here.slots[1 + slot] = Some(value);
        }
        let returns = self.activation(None)?;
        let caller = self.activations.pop().and_then(|callee| callee.called_from).expect("it was inlined");
        let resume = |edge: Edge| {
            self.here = Edge { block: edge.block, checkpoint: edge.checkpoint, ..caller.clone() };
            if let Some(result) = edge.slots[0] {
                self.push(result);
            }
            self.here.clone()
        };
        Ok(returns.into_iter().map(resume).collect())
    }
}

//! Calls: binding them by what is known or was seen, and inlining.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::memory::low_address;

use super::Built;
use super::analysis::Analysis;
use super::control::Continues;
use super::objects::FIXED;
use super::state::{Builder, Facts, Operand};
use crate::optimized::Purpose;
use crate::profile::Profile;
use crate::reference_map::effect;
use crate::x64::offsets::ENTRY;
use crate::{CallKind, Dispatch, MethodCode};

/// In bytes of bytecode: for a whole compilation, for any callee, and for one at a hot call.
pub const INLINING_BUDGET: usize = 1500;
const SMALL: usize = 35;
const LARGE: usize = 220;
const MAX_DEPTH: usize = 10;
const IN_REGISTERS: usize = 4;

/// A call whose arguments are on the stack.
#[derive(Clone, Copy)]
struct Call {
    slots: usize,
    result: Kind,
    is_hot: bool,
}

impl Builder<'_> {
    pub fn invoke(&mut self, instruction: Instruction, count: Option<u32>) -> Built<Continues> {
        let (method, opcode) = (self.top().method, instruction.opcode());
        let (link, profile) = (method.link(instruction), Profile::of(method));
        let (kind, target) = link.call(opcode).expect("the link is ready");
        let (slots, result) = effect(instruction, method.source.expect("a method with code").constants);
        let is_hot = profile.zip(count).is_some_and(|(profile, count)| count >= (profile.count(0) / 4).max(1));
        let mut call = Call { slots, result, is_hot };
        if !matches!(opcode, op::INVOKESTATIC | op::INVOKEDYNAMIC) {
            self.non_null(slots);
        }
        if kind == CallKind::Appendix {
            let appendix = self.load_root(link.third.load(Relaxed));
            self.push(Kind::Reference, appendix);
            call.slots += 1;
        }
        if matches!(kind, CallKind::Direct | CallKind::Appendix) {
            return self.call_bound(target, call);
        }
        let (receiver, operand) = self.peek(slots);
        if let Some(selected) =
            operand.facts.class.filter(|_| operand.facts.is_exact).and_then(|class| self.select(class, target))
        {
            return self.call_bound(selected, call);
        }

        let seen = profile.and_then(|profile| profile.receivers(instruction.bci)).unwrap_or_default();
        let guesses: Vec<_> = seen.into_iter().filter_map(|class| Some((class, self.select(class, target)?))).collect();
        let expects_no_other =
            !guesses.is_empty() && profile.is_some_and(|profile| !profile.has_failed(instruction.bci));
        let (class, mut edges) = (self.class_of(receiver), Vec::new());
        for (guess, selected) in guesses {
            let is_right = self.is(IntCC::Equal, class, low_address(guess).into());
            let otherwise = self.fork(is_right, false);
            self.learn(operand, |facts| *facts = Facts::exactly(guess));
            if self.call_bound(selected, call)? {
                edges.push(self.suspend());
            }
            self.enter(otherwise);
        }
        if expects_no_other {
            self.leave(Purpose::WrongGuess);
        } else {
            let selected = self.dispatch(kind, class, target);
            self.call(selected, call);
            edges.push(self.suspend());
        }
        Ok((!edges.is_empty()).then(|| self.merge(edges, false)).is_some())
    }

    fn select(&self, class: &'static Dispatch, method: &'static MethodCode) -> Option<&'static MethodCode> {
        (self.engine.queries.is_subtype)(class, method.holder).then_some(())?;
        let selected = method
            .vtable_index()
            .map_or_else(|| Some((self.engine.queries.select)(class, method)), |index| class.virtual_method(index));
        // Otherwise it is a method that throws the error of a failed selection.
        selected.filter(|selected| !selected.is_static())
    }

    fn dispatch(&mut self, kind: CallKind, class: Value, method: &'static MethodCode) -> Value {
        if kind == CallKind::Virtual {
            return self.b.ins().uload32(FIXED, class, method.vtable_offset as i32);
        }
        let (miss, done, wanted) =
            (self.new_block(true), self.new_block(false), self.word(low_address(method) as usize));
        let entry = self.b.ins().load(types::I64, MemFlagsData::trusted(), class, method.itable_offsets[0] as i32);
        let (key, cached) = (self.b.ins().band_imm_u(entry, 0xffff_ffff), self.b.ins().ushr_imm_u(entry, 32));
        let is_hit = self.b.ins().icmp(IntCC::Equal, key, wanted);
        let selected = self.b.append_block_param(done, types::I64);
        self.b.ins().brif(is_hit, done, &[cached.into()], miss, &[]);
        self.b.switch_to_block(miss);
        let found = self.call_rust(self.engine.queries.select as usize, &[class, wanted], types::I64);
        self.b.ins().jump(done, &[found.into()]);
        self.b.switch_to_block(done);
        selected
    }

    /// One entry for each slot.
    pub fn pop_arguments(&mut self, slots: usize) -> Vec<Option<Operand>> {
        let base = self.top().slots.len() - slots;
        let arguments = (base..base + slots).map(|position| self.copy(position)).collect();
        self.drop_slots(slots);
        arguments
    }

    /// Stores the slots from `first` on as the convention lays them out, and returns the address of slot 0.
    pub fn pass_in_memory(&mut self, slots: &[Option<Operand>], first: usize) -> Value {
        self.grow(self.outgoing, slots.len());
        let offset = |index: usize| 8 * (slots.len() - 1 - index) as i32;
        for (index, operand) in slots.iter().enumerate().skip(first).filter_map(|(index, slot)| Some((index, (*slot)?)))
        {
            let bits = self.encode_slot(operand.kind, operand.value());
            self.b.ins().stack_store(types::I64, bits, self.outgoing, offset(index));
        }
        self.b.ins().stack_addr(types::I64, self.outgoing, offset(0))
    }

    fn call(&mut self, method: Value, call: Call) {
        let slots = self.pop_arguments(call.slots);
        let mut arguments =
            vec![method, if slots.len() > IN_REGISTERS { self.pass_in_memory(&slots, IN_REGISTERS) } else { method }];
        arguments.extend(
            slots
                .iter()
                .take(IN_REGISTERS)
                .map(|slot| slot.map_or(method, |operand| self.encode_slot(operand.kind, operand.value()))),
        );
        let entry = self.b.ins().load(types::I64, MemFlagsData::trusted(), method, ENTRY);
        let bits = self.safepoint(entry, &arguments);
        if call.result != Kind::Void {
            let result = self.decode_slot(call.result, bits);
            self.push(call.result, result);
        }
    }

    fn worth_inlining(&self, callee: &'static MethodCode, call: Call) -> Option<Analysis> {
        let code = callee.source.filter(|_| callee.leaf.is_none() && !callee.needs_own_frame)?.code;
        let is_large_allowed = call.is_hot && Profile::of(callee).is_some();
        let recursion = self.state.iter().filter(|activation| std::ptr::eq(activation.method, callee)).count();
        // Accessors are smaller than a call.
        let limit = self.budget.min(if is_large_allowed { LARGE } else { SMALL }).max(6);
        // An invoker's erased result can differ from that of its call site.
        let agrees = callee.result == call.result && usize::from(callee.argument_slots) == call.slots;
        (code.bytes.len() <= limit && self.state.len() < MAX_DEPTH && recursion < 2 && agrees)
            .then(|| Analysis::new(code))?
    }

    fn call_bound(&mut self, callee: &'static MethodCode, call: Call) -> Built<Continues> {
        if let Some(intrinsic) = callee.intrinsic {
            self.intrinsic(intrinsic, call.slots, call.result);
            return Ok(true);
        }
        let Some(analysis) = self.worth_inlining(callee, call) else {
            let method = self.word(low_address(callee) as usize);
            self.call(method, call);
            return Ok(true);
        };
        self.budget = self.budget.saturating_sub(analysis.code.bytes.len());
        let arguments = self.pop_arguments(call.slots);
        self.begin_activation(callee, Rc::new(analysis));
        self.top().slots[1..][..call.slots].copy_from_slice(&arguments);
        let returns = self.activation(None)?;
        Ok((!returns.is_empty()).then(|| self.merge(returns, false)).is_some())
    }
}

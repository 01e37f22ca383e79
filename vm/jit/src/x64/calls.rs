//! Templates for calls and returns.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{access, op};
use rjvm_heap::memory::low_address;

use super::assembler::*;
use super::emitter::{Emitter, Site, Tier};
use super::offsets::*;
use super::operands::{Value, local};
use crate::assumptions::Assumption;
use crate::frame::{FLOATING_RESULT, INSTRUCTION, LOCK, METHOD, SAVED_TOP};
use crate::inlining::{Inlinable, inlinable};
use crate::reference_map::effect;
use crate::{CallKind, Intrinsic, MethodCode, SlowPath};

impl Emitter<'_> {
    fn has_receiver(&self) -> bool {
        !matches!(self.opcode, op::INVOKESTATIC | op::INVOKEDYNAMIC)
    }

    pub fn invoke(&mut self) {
        let source = self.baseline().and_then(|baseline| baseline.reading.source);
        let Some((slots, result)) = source.zip(self.instruction()).map(|(source, call)| effect(call, source.constants))
        else {
            return self.invoke_interpreted();
        };
        let (site, base) = (self.site(), self.stack.len() - slots);
        match self.known_link().filter(|_| matches!(site, Site::Known(_))).and_then(|link| link.call(self.opcode)) {
            Some((kind, target)) => self.invoke_known(site, kind, target, base, result),
            None => {
                let Address(register, offset) = self.slot(base);
                x64!(self.a; lea rsi, [Rq(register) + offset]);
                self.call_linked();
                self.take_result(result);
                self.push_result(base, result);
            }
        }
    }

    fn invoke_interpreted(&mut self) {
        self.site();
        // The result's tag rides in the low bits of the saved operand pointer.
        x64!(self.a
            ; movzx eax, BYTE [rbx + DETAIL]; lea rsi, [r13 + rax * 8]
            ; movzx eax, BYTE [rbx + RESULT_TAG]; or rax, rsi; mov [rbp + SAVED_TOP], rax
        );
        self.call_linked();
        self.after_call = self.a.offset();
        x64!(self.a
            ; mov r14, [rbp + INSTRUCTION]; mov r13, [rbp + SAVED_TOP]
            ; mov ecx, r13d; and ecx, 7; sub r13, rcx
            ; movq rdx, xmm0; test cl, FLOATING_RESULT as i8; cmovnz rax, rdx; and ecx, 3
            ; mov [r13], rax; shl ecx, 3; sub r13, rcx
        );
    }

    /// Calls through the link in `rbx`, with the arguments at `rsi`.
    fn call_linked(&mut self) {
        if self.has_receiver() {
            let null = self.throwing(SlowPath::NullPointer);
            x64!(self.a; cmp DWORD [rsi], 0; je =>null);
            if self.opcode != op::INVOKESPECIAL && !self.is_interpreter() {
                x64!(self.a; mov eax, [rsi]);
                self.a.load_class(RAX, RAX);
                self.profile_receiver();
            }
        }
        if matches!(self.opcode, op::INVOKESTATIC | op::INVOKESPECIAL) {
            self.a.load_arguments();
            x64!(self.a; mov edi, [rbx + FIRST]);
            self.call_method();
        } else {
            let stub = self.stubs.call_linked;
            self.at_safepoint(|a| a.call(stub));
        }
    }

    fn call_method(&mut self) {
        self.at_safepoint(|a| x64!(a; call QWORD [rdi + ENTRY]));
    }

    /// Puts the result of a call in `rax`.
    fn take_result(&mut self, result: Kind) {
        if result.is_floating() {
            x64!(self.a; movq rax, xmm0);
        }
    }

    fn push_result(&mut self, base: usize, result: Kind) {
        self.stack.truncate(base);
        self.reserved.clear();
        self.push_from(result, RAX);
    }

    fn invoke_known(&mut self, site: Site, kind: CallKind, target: &'static MethodCode, base: usize, result: Kind) {
        let is_direct = kind == CallKind::Direct && !target.is_replaced();
        let intrinsic = target.intrinsic.filter(|&intrinsic| intrinsic != Intrinsic::ObjectInit && is_direct);
        let may_inline = matches!(kind, CallKind::Direct | CallKind::Virtual) && self.has_room_to_inline(target);
        let inlined = may_inline.then(|| inlinable(target)).flatten();
        if kind == CallKind::Appendix {
            self.load_root(site, THIRD, RAX);
            self.push_from(Kind::Reference, RAX);
        }
        if intrinsic.is_none() && inlined.is_none() {
            return self.call_known(kind, target, base, result);
        }
        if let Tier::Baseline(baseline) = &mut self.tier {
            let methods = inlined.as_ref().map_or(std::slice::from_ref(&target), |inlined| &inlined.methods);
            baseline.assumptions.extend(methods.iter().copied().map(Assumption::Body));
        }
        if kind == CallKind::Virtual {
            self.spill();
        }
        if self.has_receiver() {
            let receiver = self.stack[base];
            let register = self.in_register_or(receiver, RAX);
            self.check_not_null(receiver, register);
        }
        match (intrinsic, inlined) {
            (Some(intrinsic), _) => self.intrinsic(intrinsic, base, result),
            (_, Some(inlined)) if kind == CallKind::Direct => self.inline(target, inlined, base),
            (_, inlined) => {
                // The receiver's class may override the method, now or once it is loaded.
                let (stack, opcode) = (self.stack.clone(), self.opcode);
                let (overridden, done) = self.detour(move |e| {
                    (e.stack, e.opcode) = (stack, opcode);
                    e.call_known(kind, target, base, Kind::Void);
                    e.take_result(result);
                });
                self.a.load_class(RAX, RAX);
                self.profile_receiver();
                x64!(self.a; cmp DWORD [rax + target.vtable_offset as i32], low_address(target) as i32; jne =>overridden);
                inlined.into_iter().for_each(|inlined| self.inline(target, inlined, base));
                self.stack.get(base).copied().into_iter().for_each(|value| self.load_into(RAX, value));
                self.a.bind(done);
                self.push_result(base, result);
            }
        }
    }

    fn call_known(&mut self, kind: CallKind, target: &'static MethodCode, base: usize, result: Kind) {
        let in_registers = base..(base + ARGUMENTS.len()).min(self.stack.len());
        self.spill_where(|index, _| !in_registers.contains(&index));
        in_registers.clone().zip(ARGUMENTS).for_each(|(index, register)| self.load_into(register, self.stack[index]));
        if in_registers.end < self.stack.len() {
            let Address(register, offset) = self.slot(base);
            x64!(self.a; lea rsi, [Rq(register) + offset]);
        }
        // A signature-polymorphic method has no code, and doesn't share the call's descriptor.
        if target.source.is_none() || target.arguments().any(|(_, kind)| kind.is_floating()) {
            self.a.copy_arguments_to_vectors();
        }
        if self.has_receiver() {
            self.check_not_null(self.stack[base], RDX);
        }
        let method = low_address(target) as i32;
        match kind {
            CallKind::Direct | CallKind::Appendix => x64!(self.a; mov edi, method),
            CallKind::Virtual => {
                self.a.load_class(RAX, RDX);
                self.profile_receiver();
                x64!(self.a; mov edi, [rax + target.vtable_offset as i32]);
            }
            CallKind::Interface => {
                let (miss, found) = self.detour(move |e| {
                    x64!(e.a; mov edi, method);
                    e.a.call(e.stubs.select);
                });
                self.a.load_class(RAX, RDX);
                self.profile_receiver();
                x64!(self.a; mov rdi, [rax + target.itable_offsets[0] as i32]; cmp edi, method; jne =>miss; shr rdi, 32; =>found);
            }
        }
        self.call_method();
        self.take_result(result);
        self.push_result(base, result);
    }

    /// Runs the callee's templates, with its arguments on the operand stack as its locals.
    fn inline(&mut self, callee: &'static MethodCode, inlined: Inlinable, base: usize) {
        if inlined.initializes_object {
            self.register_finalizer(self.stack[base]);
        }
        let Tier::Baseline(baseline) = &mut self.tier else { return };
        let caller = (std::mem::replace(&mut baseline.reading, callee), baseline.instruction);
        baseline.inlined_arguments = Some(base);
        for &instruction in &inlined.body[..inlined.body.len() - 1] {
            self.compile_instruction(instruction);
        }
        self.reserved.clear();
        let result = (callee.result != Kind::Void).then(|| match callee.result.size() {
            1 | 2 => {
                let register = self.pop_owned(callee.result);
                self.a.narrow(callee.result, register);
                Value::Register(register)
            }
            _ => self.movable(self.stack.len() - callee.result.slots()),
        });
        self.stack.truncate(base);
        result.into_iter().for_each(|value| self.push(callee.result, value));
        let Tier::Baseline(baseline) = &mut self.tier else { return };
        ((baseline.reading, baseline.instruction), baseline.inlined_arguments) = (caller, None);
    }

    /// What `Object.<init>` does. The cold path spills and reloads, so the hot one keeps its registers.
    pub fn register_finalizer(&mut self, object: Value) {
        let stack = self.stack.clone();
        let (slow, back) = self.detour(move |e| {
            e.stack.clone_from(&stack);
            e.load_into(RAX, object);
            e.spill();
            e.slow_path(SlowPath::RegisterFinalizer);
            for (index, value) in stack.into_iter().enumerate() {
                match value {
                    Value::Register(register) => e.load_into(register, Value::Slot(index)),
                    Value::Vector(vector) => _ = e.in_vector_or(Value::Slot(index), vector),
                    _ => {}
                }
            }
        });
        let register = self.in_register_or(object, RAX);
        self.a.load_class(RAX, register);
        x64!(self.a; cmp BYTE [rax + NEEDS_FINALIZER], 0; jne =>slow; =>back);
    }

    /// Locks the receiver or the class of a synchronized method.
    pub fn lock_method(&mut self) {
        x64!(self.a
            ; mov ecx, [rbp + METHOD]; mov eax, [rbp + local(0).1]
            ; test BYTE [rcx + ACCESS], access::STATIC as i8; jz >chosen
            ; mov rax, [rcx + HOLDER]; mov eax, [rax + MIRROR]
            ; chosen:; mov [rbp + LOCK], eax
        );
        let stub = self.stubs.lock;
        self.at_safepoint(|a| a.call(stub));
    }

    fn unlock_method(&mut self) {
        x64!(self.a; mov eax, [rbp + LOCK]; mov DWORD [rbp + LOCK], 0);
        let stub = self.stubs.unlock;
        self.at_safepoint(|a| a.call(stub));
    }

    pub fn return_value(&mut self, kind: Kind) {
        let method = self.baseline().map(|baseline| baseline.method);
        match method {
            Some(method) if method.access & access::SYNCHRONIZED == 0 => {}
            Some(_) => {
                self.spill();
                self.unlock_method();
            }
            None => {
                let (locked, back) = self.detour(Self::unlock_method);
                x64!(self.a; cmp DWORD [rbp + LOCK], 0; jne =>locked; =>back; mov ecx, [rbp + METHOD]);
            }
        }
        let narrow = [Kind::Int, Kind::Boolean, Kind::Byte, Kind::Char, Kind::Short];
        let declared = if kind == Kind::Int { method.map(|method| method.result) } else { Some(kind) };
        self.for_kind(declared, &narrow, Address(RCX, RESULT), |e, declared| {
            if kind != Kind::Void {
                let value = e.pop(kind);
                e.load_into(RAX, value);
                e.a.narrow(declared, RAX);
            }
            if kind.is_floating() {
                x64!(e.a; movq xmm0, rax);
            }
            x64!(e.a; leave; ret);
        });
    }
}

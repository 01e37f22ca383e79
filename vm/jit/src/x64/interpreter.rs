//! The interpreter: each opcode's template, generated once, and the code between them.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::{access, op};
use rjvm_heap::memory::low_address;
use rjvm_heap::metadata::PERMANENT;

use super::assembler::*;
use super::emitter::{Emitter, Tier};
use super::offsets::*;
use super::operands::{Value, local};
use super::stubs::Stubs;
use crate::frame::{METHOD, SLOTS};
use crate::{Intrinsic, SlowPath};

/// A template starts as if this many operands were on the stack, which is more than any pops.
const MODELLED_DEPTH: usize = 4;
/// Where the templates of the instructions that follow `wide` start in the dispatch table.
const WIDE: usize = 256;

pub struct Interpreter {
    pub code: Range<usize>,
    pub entry: usize,
    pub native_entry: usize,
    /// The same once the frame is built.
    pub native_call: usize,
    /// The entry of `Object.<init>`.
    pub object_init_entry: usize,
    /// Goes on at the instruction in `r14`.
    pub resume: usize,
    /// The same without a poll.
    pub dispatch: usize,
    /// Throws the pending exception from that instruction.
    pub rethrow: usize,
    /// Where a call returns to, for an instruction of three bytes and of five.
    pub after_call: [usize; 2],
}

impl Interpreter {
    pub fn generate(stubs: &Stubs) -> Interpreter {
        let targets = PERMANENT.keep([const { AtomicUsize::new(0) }; 2 * WIDE]);
        let table = low_address(targets) as i32;
        let mut a = Assembler::new();
        let branch = a.label();
        let mut e = Emitter::new(a, stubs, Tier::Interpreter { depth: 0, is_wide: false, table, branch });

        let entry = e.a.offset();
        e.enter_method(None);
        let object_init_entry = e.a.offset();
        e.enter_method(Some(Intrinsic::ObjectInit));
        let native_entry = e.a.offset();
        e.build_frame();
        let native_call = e.a.offset();
        x64!(e.a; mov eax, [rbp + METHOD]; lea rcx, [rbp + SLOTS]);
        e.slow_path(SlowPath::Native);
        x64!(e.a; movq xmm0, rax; leave; ret);

        x64!(e.a; =>branch; add r14, rax; test rax, rax; jle >backward);
        e.dispatch(0);
        x64!(e.a; backward:);
        let resume = e.a.offset();
        e.poll();
        e.count_down();
        let dispatch = e.a.offset();
        e.dispatch(0);
        let rethrow = e.a.offset();
        x64!(e.a; mov eax, [r15 + EXCEPTION]);
        e.slow_path(SlowPath::Throw);

        let widened = (op::ILOAD..=op::ALOAD).chain(op::ISTORE..=op::ASTORE).chain([op::IINC, op::RET]);
        let opcodes =
            (0..op::TABLE.len() as u8).map(|opcode| (opcode, false)).chain(widened.map(|opcode| (opcode, true)));
        let (mut offsets, mut after_call) = (Vec::new(), [0; 2]);
        for (opcode, is_wide) in opcodes {
            x64!(e.a; .align 16);
            offsets.push((usize::from(opcode) + usize::from(is_wide) * WIDE, e.a.offset()));
            if opcode == op::WIDE {
                x64!(e.a; movzx eax, BYTE [r14 + 1]; jmp QWORD [rax * 8 + table + 8 * WIDE as i32]);
                continue;
            }
            e.tier = Tier::Interpreter { depth: MODELLED_DEPTH, is_wide, table, branch };
            e.reset_stack(MODELLED_DEPTH);
            e.template(opcode);
            if matches!(opcode, op::INVOKEVIRTUAL | op::INVOKEINTERFACE) {
                after_call[usize::from(opcode == op::INVOKEINTERFACE)] = e.after_call;
            }
            e.dispatch_next();
            e.emit_cold_paths();
        }

        let size = e.a.offset();
        let start = e.a.install();
        offsets.into_iter().for_each(|(index, offset)| targets[index].store(start + offset, Relaxed));
        Interpreter {
            code: start..start + size,
            entry: start + entry,
            native_entry: start + native_entry,
            native_call: start + native_call,
            object_init_entry: start + object_init_entry,
            resume: start + resume,
            dispatch: start + dispatch,
            rethrow: start + rethrow,
            after_call: after_call.map(|offset| start + offset),
        }
    }
}

impl Emitter<'_> {
    fn build_frame(&mut self) {
        x64!(self.a; mov eax, [rdi + FRAME_SIZE]; mov r10, rsp; sub r10, rax; cmp r10, [r15 + STACK_LIMIT]; jae >fits);
        self.a.jump(self.stubs.slow_paths[SlowPath::StackOverflow as usize]);
        x64!(self.a; fits:; push rbp; mov rbp, rsp; sub rsp, rax; mov [rbp + METHOD], rdi; xor r14d, r14d);
        // Past a small frame, these land in the red zone.
        ARGUMENTS.into_iter().enumerate().for_each(|(slot, register)| self.a.store_slot(local(slot), register));
        x64!(self.a
            ; movzx ecx, WORD [rdi + ARGUMENT_SLOTS]; neg rcx; mov rdx, -(ARGUMENTS.len() as i32)
            ; copy:; cmp rdx, rcx; jle >copied
            ; mov rax, [rsi + rdx * 8]; mov [rbp + rdx * 8 + SLOTS], rax; dec rdx; jmp <copy
            ; copied:
        );
        // The other locals are cleared so that no stale word looks like a subroutine's return address.
        x64!(self.a
            ; mov edx, [rdi + MAX_LOCALS]; neg rdx; lea r13, [rbp + rdx * 8 + SLOTS]
            ; clear:; cmp rcx, rdx; jle >cleared
            ; mov QWORD [rbp + rcx * 8 + SLOTS], 0; dec rcx; jmp <clear
            ; cleared:
        );
        self.poll();
    }

    fn enter_method(&mut self, intrinsic: Option<Intrinsic>) {
        self.build_frame();
        let (synchronized, back) = self.detour(Self::lock_method);
        x64!(self.a
            ; mov eax, [rbp + METHOD]; test BYTE [rax + ACCESS], access::SYNCHRONIZED as i8; jnz =>synchronized; =>back
            ; mov eax, [rbp + METHOD]; mov r14, [rax + BYTECODE]
        );
        self.count_down();
        if intrinsic == Some(Intrinsic::ObjectInit) {
            self.register_finalizer(Value::Local(0));
        }
        self.dispatch(0);
    }

    fn count_down(&mut self) {
        let (hot, back) = self.detour(|e| e.slow_path(SlowPath::Hot));
        x64!(self.a; mov eax, [rbp + METHOD]; sub DWORD [rax + COUNTDOWN], 1; js =>hot; =>back);
    }

    /// Spills, and moves the interpreter's operand pointer. Leaves the flags alone.
    pub fn commit_stack(&mut self) {
        self.spill();
        let Address(_, offset) = self.slot(self.stack.len());
        if let Tier::Interpreter { depth, .. } = &mut self.tier
            && offset != 0
        {
            x64!(self.a; lea r13, [r13 + offset]);
            *depth = self.stack.len();
            self.reset_stack(self.stack.len());
        }
    }

    /// Goes on to the instruction `distance` bytes ahead.
    pub fn dispatch(&mut self, distance: i32) {
        let Tier::Interpreter { table, .. } = self.tier else { return };
        x64!(self.a; movzx eax, BYTE [r14 + distance]);
        if distance != 0 {
            x64!(self.a; add r14, distance);
        }
        x64!(self.a; jmp QWORD [rax * 8 + table]);
    }

    /// Ends a template, or one of its copies.
    pub fn dispatch_next(&mut self) {
        let Tier::Interpreter { depth: before, is_wide, .. } = self.tier else { return };
        self.commit_stack();
        self.dispatch(i32::from(op::TABLE[usize::from(self.opcode)].length) << u8::from(is_wide));
        if let Tier::Interpreter { depth, .. } = &mut self.tier {
            *depth = before;
        }
    }
}

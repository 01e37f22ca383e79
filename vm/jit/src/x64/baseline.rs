//! The baseline compiler: one pass of templates over a method.

use dynasmrt::DynamicLabel;
use rjvm_classfile::bytecode::{self, Instruction, instructions};
use rjvm_classfile::{access, op};

use super::assembler::*;
use super::emitter::{Emitter, Tier};
use super::offsets::*;
use super::operands::{Value, local};
use super::stubs::Stubs;
use crate::assumptions::{Assumption, Dependent};
use crate::engine::BaselineCode;
use crate::frame::METHOD;
use crate::optimizer::analysis::block_starts;
use crate::profile::Profile;
use crate::reference_map::Flow;
use crate::{Intrinsic, MethodCode, SlowPath};

/// A frame up to this size is built before the stack is checked: the reserve below the limit has room.
const UNCHECKED_FRAME: u32 = 4096;
/// Inlined methods spill operands past the caller's own; this many slots below the stack pointer are
/// safe from signal handlers.
const RED_ZONE_SLOTS: usize = 16;

pub struct Baseline<'a> {
    pub method: &'a MethodCode,
    /// The method whose instructions are being compiled: another one while it is inlined.
    pub reading: &'a MethodCode,
    pub instruction: Option<Instruction<'static>>,
    /// The operand index of an inlined method's first argument.
    pub inlined_arguments: Option<usize>,
    pub calls: Vec<(u32, u16)>,
    /// For each bci that is jumped to.
    labels: Vec<Option<DynamicLabel>>,
    keeps_this: bool,
    pub profile: Option<Profile>,
    pub assumptions: Vec<Assumption>,
}

impl<'a> Baseline<'a> {
    fn new(method: &'a MethodCode) -> Baseline<'a> {
        let code = method.source.map_or(&[][..], |source| source.code.bytes);
        let stores_to_0 = |store: Instruction| bytecode::stored_kind(store.opcode()).is_some() && store.local() == 0;
        Baseline {
            method,
            reading: method,
            instruction: None,
            inlined_arguments: None,
            calls: Vec::new(),
            profile: None,
            assumptions: Vec::new(),
            labels: vec![None; code.len()],
            keeps_this: !method.is_static() && !instructions(code).any(stores_to_0),
        }
    }

    /// An inlined method only dereferences its receiver, which its caller has checked.
    pub fn is_never_null(&self, value: Value) -> bool {
        self.inlined_arguments.is_some() || (self.keeps_this && value == Value::Local(0))
    }
}

/// Some of the code cache is kept for the stubs that method handles may yet need.
pub fn has_room_for_code() -> bool {
    let usage = rjvm_heap::memory::CODE_CACHE.usage();
    usage.capacity + (512 << 10) < usage.reserved
}

/// `None` for a method with subroutines, and when the code cache is full.
pub fn compile(stubs: &Stubs, method: &'static MethodCode, profile: Option<Profile>) -> Option<BaselineCode> {
    let source = method.source?;
    let code = source.code;
    if !has_room_for_code() {
        return None;
    }
    let mut a = Assembler::new();
    let mut baseline = Baseline::new(method);
    // Running frames enter at the start, at handlers and at the heads of loops. The last two poll.
    let mut polls = vec![false; code.bytes.len()];
    code.handlers.iter().for_each(|handler| polls[usize::from(handler.handler)] = true);
    for instruction in instructions(code.bytes) {
        if matches!(instruction.opcode(), op::JSR | op::JSR_W) {
            return None;
        }
        for target in instruction.targets() {
            baseline.labels[target].get_or_insert_with(|| a.label());
            polls[target] |= target <= instruction.bci;
        }
    }
    let starts_block = block_starts(code);
    baseline.profile = profile;
    let labels = baseline.labels.clone();
    let flow = Flow::solve(method, source);

    let mut e = Emitter::new(a, stubs, Tier::Baseline(baseline));
    e.prologue(method);
    e.poll();
    profile.into_iter().for_each(|_| e.count_toward_optimizing(method));
    if method.access & access::SYNCHRONIZED != 0 {
        e.lock_method();
    }
    let mut entries = Vec::new();
    let (mut bci, mut is_reached) = (0, true);
    while bci < code.bytes.len() {
        let mut instruction = Instruction::at(code.bytes, bci);
        e.bci = Some(bci);
        if bci == 0 || polls[bci] || labels[bci].is_some() {
            if is_reached {
                e.spill();
            }
            labels[bci].into_iter().for_each(|label| e.a.bind(label));
            is_reached = flow.depth_at(bci).inspect(|&depth| e.reset_stack(depth)).is_some();
            if is_reached && (bci == 0 || polls[bci]) {
                entries.push((bci as u16, e.a.offset() as u32));
            }
            if is_reached && polls[bci] {
                e.poll();
                // Optimized code is entered only with an empty operand stack.
                if profile.is_some() && e.stack.is_empty() {
                    e.count_toward_optimizing(method);
                }
            }
        }
        if let Some(profile) = profile.filter(|_| is_reached && starts_block[bci]) {
            x64!(e.a; inc DWORD [profile.address(bci)]);
        }
        if is_reached {
            if bci == 0 && method.intrinsic == Some(Intrinsic::ObjectInit) {
                e.register_finalizer(Value::Local(0));
            }
            e.compile_instruction(instruction);
            instruction = e.instruction()?;
            is_reached = instruction.falls_through();
        }
        bci = instruction.next_bci();
    }
    e.emit_cold_paths();

    let Tier::Baseline(baseline) = e.tier else { return None };
    let size = e.a.offset();
    Some(BaselineCode {
        start: e.a.try_install(method.holder.shape.metadata)?,
        size,
        calls: baseline.calls.into(),
        entries: entries.into(),
        dependent: Dependent::new(method, baseline.assumptions, &[]),
        next: Default::default(),
    })
}

/// The body of a native method that is an intrinsic. It never stops, so no one sees its frame.
pub fn compile_intrinsic(stubs: &Stubs, method: &MethodCode, intrinsic: Intrinsic) -> usize {
    let mut e = Emitter::new(Assembler::new(), stubs, Tier::Baseline(Baseline::new(method)));
    e.prologue(method);
    method.arguments().for_each(|(slot, kind)| e.push(kind, Value::Local(slot)));
    e.intrinsic(intrinsic, 0, method.result);
    e.return_value(method.result);
    e.a.install()
}

impl Emitter<'_> {
    fn prologue(&mut self, method: &MethodCode) {
        let size = method.frame_size as i32;
        if method.frame_size > UNCHECKED_FRAME {
            x64!(self.a; lea rax, [rsp - size]; cmp rax, [r15 + STACK_LIMIT]; jae >fits);
            self.a.jump(self.stubs.slow_paths[SlowPath::StackOverflow as usize]);
            x64!(self.a; fits:);
        }
        x64!(self.a; push rbp; mov rbp, rsp; sub rsp, size; mov [rbp + METHOD], rdi);
        for (slot, _) in method.arguments() {
            let register = ARGUMENTS.get(slot).copied().unwrap_or_else(|| {
                self.a.load_slot(RAX, Address(RSI, -8 * slot as i32));
                RAX
            });
            self.a.store_slot(local(slot), register);
        }
    }

    fn count_toward_optimizing(&mut self, method: &MethodCode) {
        let (hot, back) = self.detour(|e| e.slow_path(SlowPath::Optimize));
        let counter = rjvm_heap::memory::low_address(method) as i32 + OPTIMIZE_COUNTDOWN;
        x64!(self.a; sub DWORD [counter], 1; js =>hot; =>back);
    }

    /// Records the class in `eax` as a receiver of the current call. Spoils `r10` and `r11`.
    pub fn profile_receiver(&mut self) {
        let Some(words) = self
            .baseline()
            .and_then(|baseline| baseline.profile)
            .zip(self.bci)
            .map(|(profile, bci)| profile.address(bci + 1))
        else {
            return;
        };
        let (new, back) = self.detour(move |e| {
            x64!(e.a; mov r10d, words);
            e.a.call(e.stubs.record_receiver);
        });
        x64!(self.a
            ; cmp eax, [words]; je =>back
            ; cmp eax, [words + 4]; jne =>new
            ; =>back
        );
    }

    pub fn compile_instruction(&mut self, instruction: Instruction<'static>) {
        if let Tier::Baseline(baseline) = &mut self.tier {
            baseline.instruction = Some(instruction);
        }
        self.template(instruction.opcode());
    }

    /// Whether the operands of a method inlined now would all have a safe slot.
    pub fn has_room_to_inline(&self, callee: &MethodCode) -> bool {
        callee.source.is_some_and(|source| usize::from(source.code.max_stack) <= RED_ZONE_SLOTS)
    }

    pub fn label_at(&self, bci: usize) -> DynamicLabel {
        self.baseline().and_then(|baseline| baseline.labels[bci]).expect("a branch target has a label")
    }

    pub fn target_label(&self) -> DynamicLabel {
        self.label_at(self.instruction().and_then(Instruction::target).expect("a branch"))
    }

    /// Makes an `if` that only this instruction leads to the current one, and returns its opcode.
    pub fn take_following_if(&mut self) -> Option<u8> {
        let Tier::Baseline(baseline) = &mut self.tier else { return None };
        let next = Instruction::at(baseline.method.source?.code.bytes, baseline.instruction?.next_bci());
        (matches!(next.opcode(), op::IFEQ..=op::IFLE) && baseline.labels[next.bci].is_none()).then(|| {
            baseline.instruction = Some(next);
            next.opcode()
        })
    }
}

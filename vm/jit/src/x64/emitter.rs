//! The template of each opcode. The baseline compiler runs one for each instruction of a method,
//! knowing its operands. The interpreter is each one run once, reading operands from the bytecode.

use dynasmrt::DynamicLabel;
use rjvm_classfile::bytecode::{self, Instruction, TYPED};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::memory::low_address;

use super::assembler::*;
use super::baseline::Baseline;
use super::offsets::*;
use super::operands::{Value, local};
use super::stubs::Stubs;
use crate::frame::{INSTRUCTION, METHOD, SLOTS};
use crate::reference_map::effect;
use crate::{Link, SlowPath};

pub enum Tier<'a> {
    Interpreter {
        /// How many of the modelled operands lie above `r13`.
        depth: usize,
        is_wide: bool,
        /// The address of the dispatch table.
        table: i32,
        /// Adds `rax` to the instruction pointer, and goes on there.
        branch: DynamicLabel,
    },
    Baseline(Baseline<'a>),
}

/// An instruction's link: resolved when the code was generated, or to be read through `rbx`.
#[derive(Clone, Copy)]
pub enum Site {
    Known(&'static Link),
    Dynamic,
}

type ColdPath<'a> = Box<dyn FnOnce(&mut Emitter<'a>) + 'a>;

pub struct Emitter<'a> {
    pub a: Assembler,
    pub stubs: &'a Stubs,
    pub tier: Tier<'a>,
    pub opcode: u8,
    /// The baseline compiler's current instruction, or `None` in the prologue.
    pub bci: Option<usize>,
    pub stack: Vec<Value>,
    /// The registers that the current template uses.
    pub reserved: Vec<Value>,
    /// Where the last call of the interpreter returns to.
    pub after_call: usize,
    cold_paths: Vec<(DynamicLabel, Option<usize>, ColdPath<'a>)>,
}

impl<'a> Emitter<'a> {
    pub fn new(a: Assembler, stubs: &'a Stubs, tier: Tier<'a>) -> Emitter<'a> {
        Emitter {
            a,
            stubs,
            tier,
            opcode: op::NOP,
            bci: None,
            stack: Vec::new(),
            reserved: Vec::new(),
            after_call: 0,
            cold_paths: Vec::new(),
        }
    }

    pub fn is_interpreter(&self) -> bool {
        matches!(self.tier, Tier::Interpreter { .. })
    }

    pub fn baseline(&self) -> Option<&Baseline<'a>> {
        if let Tier::Baseline(baseline) = &self.tier { Some(baseline) } else { None }
    }

    /// The instruction being compiled. The interpreter has none.
    pub fn instruction(&self) -> Option<Instruction<'static>> {
        self.baseline()?.instruction
    }

    /// A label for code that goes after the hot paths.
    pub fn cold(&mut self, emit: impl FnOnce(&mut Emitter<'a>) + 'a) -> DynamicLabel {
        let label = self.a.label();
        self.cold_paths.push((label, self.bci, Box::new(emit)));
        label
    }

    /// A cold path, and the label to which it returns, which the caller binds.
    pub fn detour(&mut self, emit: impl FnOnce(&mut Emitter<'a>) + 'a) -> (DynamicLabel, DynamicLabel) {
        let back = self.a.label();
        let cold = self.cold(move |e| {
            emit(e);
            x64!(e.a; jmp =>back);
        });
        (cold, back)
    }

    pub fn emit_cold_paths(&mut self) {
        while let Some((label, bci, emit)) = self.cold_paths.pop() {
            self.a.bind(label);
            self.bci = bci;
            emit(self);
        }
    }

    /// Emits a call during which the stack may be walked.
    pub fn at_safepoint(&mut self, call: impl FnOnce(&mut Assembler)) {
        if self.is_interpreter() {
            x64!(self.a; mov [rbp + INSTRUCTION], r14);
        }
        call(&mut self.a);
        if let (Tier::Baseline(baseline), Some(bci)) = (&mut self.tier, self.bci) {
            baseline.calls.push((self.a.offset() as u32, bci as u16));
        }
    }

    pub fn slow_path(&mut self, path: SlowPath) {
        let stub = self.stubs.slow_paths[path as usize];
        self.at_safepoint(|a| a.call(stub));
    }

    pub fn throwing(&mut self, path: SlowPath) -> DynamicLabel {
        self.cold(move |e| e.slow_path(path))
    }

    /// Checks for stack overflow and for a request to stop. The operands are in their slots.
    pub fn poll(&mut self) {
        let (slow, back) = self.detour(|e| e.slow_path(SlowPath::Poll));
        x64!(self.a; cmp rsp, [r15 + POLL_LIMIT]; jb =>slow; =>back);
    }

    pub fn known_link(&self) -> Option<&'static Link> {
        let baseline = self.baseline()?;
        Some(baseline.reading.link(baseline.instruction?)).filter(|link| link.is_ready(self.opcode))
    }

    /// The current instruction's link, resolved first if need be.
    pub fn site(&mut self) -> Site {
        if let Some(link) = self.known_link() {
            return Site::Known(link);
        }
        self.spill();
        if let Some((baseline, instruction)) = self.baseline().zip(self.instruction()) {
            let link = baseline.reading.link(instruction);
            self.a.constant(RBX, low_address(link).into());
        } else {
            match self.opcode {
                op::LDC => x64!(self.a; movzx ebx, BYTE [r14 + 1]),
                op::INVOKEDYNAMIC => x64!(self.a; movzx ebx, WORD [r14 + 3]),
                _ => x64!(self.a; movzx ebx, WORD [r14 + 1]; rol bx, 8),
            }
            let table = if self.opcode == op::INVOKEDYNAMIC { SITES } else { LINKS };
            x64!(self.a; mov eax, [rbp + METHOD]; shl ebx, size_of::<Link>().ilog2() as i8; add rbx, [rax + table]);
        }
        let (opcode, back) = (self.opcode, self.a.label());
        let slow = self.cold(move |e| {
            e.jump_if_initializer(opcode, back);
            e.a.copy(RAX, RBX);
            e.slow_path(SlowPath::Link);
            x64!(e.a; jmp =>back);
        });
        x64!(self.a; test BYTE [rbx + READY], Link::ready_bit(opcode) as i8; jz =>slow; =>back);
        Site::Dynamic
    }

    /// Jumps if the link in `rbx` is ready for the thread that initializes its class, and this is that thread.
    fn jump_if_initializer(&mut self, opcode: u8, target: DynamicLabel) {
        let Some(bit) = Link::initializer_bit(opcode) else { return };
        let otherwise = self.a.label();
        x64!(self.a; test BYTE [rbx + READY], bit as i8; jz =>otherwise);
        match opcode {
            op::NEW => x64!(self.a; mov eax, [rbx + FIRST]),
            op::INVOKESTATIC => x64!(self.a; mov eax, [rbx + FIRST]; mov rax, [rax + HOLDER]),
            _ => x64!(self.a; mov eax, [rbx + SECOND]; sub eax, MIRROR),
        }
        x64!(self.a; cmp r15, [rax + INITIALIZER]; je =>target; =>otherwise);
    }

    /// The link's word at `offset`: a constant, or loaded into `scratch`.
    pub fn link_word(&mut self, site: Site, offset: i32, scratch: Register) -> Value {
        match site {
            Site::Known(link) => {
                let word = [&link.first, &link.second, &link.third][((offset - FIRST) / 4) as usize];
                Value::Constant(word.load(std::sync::atomic::Ordering::Relaxed).into())
            }
            Site::Dynamic => {
                x64!(self.a; mov Rd(scratch), [rbx + offset]);
                Value::Register(scratch)
            }
        }
    }

    /// The kind that the instruction being compiled pushes.
    pub fn pushed_kind(&self) -> Option<Kind> {
        Some(effect(self.instruction()?, self.baseline()?.reading.source?.constants).1)
    }

    /// Runs `template` for the `known` kind. The interpreter has one copy for each of `kinds`, and
    /// chooses by the byte at `selector`.
    pub fn for_kind(
        &mut self,
        known: Option<Kind>,
        kinds: &[Kind],
        selector: Address,
        template: impl Fn(&mut Self, Kind),
    ) {
        if let Some(kind) = known {
            return template(self, kind);
        }
        let Some((&last, others)) = kinds.split_last() else { return };
        let stack = self.stack.clone();
        for &kind in others {
            let (next, Address(base, offset)) = (self.a.label(), selector);
            x64!(self.a; cmp BYTE [Rq(base) + offset], kind as i8; jne =>next);
            template(self, kind);
            self.dispatch_next();
            self.a.bind(next);
            self.stack.clone_from(&stack);
            self.reserved.clear();
        }
        template(self, last);
    }

    /// The local variable operand: its index if that is known, and its address, which may use `rcx`.
    pub fn local_operand(&mut self) -> (Option<usize>, Address) {
        let implicit = [self.opcode];
        let known = match self.opcode {
            op::ILOAD_0..=op::ALOAD_3 | op::ISTORE_0..=op::ASTORE_3 => Some(Instruction::at(&implicit, 0).local()),
            _ => self.instruction().map(Instruction::local),
        };
        if let Some(index) = known {
            return (known, local(index));
        }
        match self.tier {
            Tier::Interpreter { is_wide: true, .. } => x64!(self.a; movzx ecx, WORD [r14 + 2]; rol cx, 8),
            _ => x64!(self.a; movzx ecx, BYTE [r14 + 1]),
        }
        x64!(self.a; neg rcx; lea rcx, [rbp + rcx * 8]);
        (None, Address(RCX, SLOTS))
    }

    fn load_local(&mut self, kind: Kind) {
        let inlined = self.baseline().and_then(|baseline| baseline.inlined_arguments);
        match (self.local_operand(), inlined) {
            ((Some(index), _), Some(base)) => {
                let argument = self.movable(base + index);
                self.push(kind, argument);
            }
            ((Some(index), _), None) => self.push(kind, Value::Local(index)),
            ((None, address), _) => {
                let register = self.free_register();
                self.a.load_slot(register, address);
                self.push(kind, Value::Register(register));
            }
        }
    }

    fn store_local(&mut self, kind: Kind) {
        let value = self.pop(kind);
        let (index, address) = self.local_operand();
        index.into_iter().for_each(|index| self.before_changing_local(index));
        self.store_to(address, value);
    }

    fn increment(&mut self) {
        let (index, address) = self.local_operand();
        index.into_iter().for_each(|index| self.before_changing_local(index));
        self.a.load_slot(RAX, address);
        match (self.instruction(), &self.tier) {
            (Some(instruction), _) => x64!(self.a; add eax, instruction.increment()),
            (_, Tier::Interpreter { is_wide: true, .. }) => {
                x64!(self.a; movzx edx, WORD [r14 + 4]; rol dx, 8; movsx edx, dx; add eax, edx)
            }
            _ => x64!(self.a; movsx edx, BYTE [r14 + 2]; add eax, edx),
        }
        self.a.store_slot(address, RAX);
    }

    fn push_int(&mut self, value: i32) {
        self.push(Kind::Int, Value::Constant((value as u32).into()));
    }

    fn push_immediate(&mut self) {
        match (self.instruction(), self.opcode) {
            (Some(instruction), op::BIPUSH) => return self.push_int((instruction.u8_at(1) as i8).into()),
            (Some(instruction), _) => return self.push_int((instruction.u16_at(1) as i16).into()),
            (None, op::BIPUSH) => x64!(self.a; movsx eax, BYTE [r14 + 1]),
            (None, _) => x64!(self.a; movzx eax, WORD [r14 + 1]; rol ax, 8; movsx eax, ax),
        }
        self.push_from(Kind::Int, RAX);
    }

    pub fn template(&mut self, opcode: u8) {
        self.opcode = opcode;
        self.reserved.clear();
        let from = |first: u8| opcode - first;
        match opcode {
            op::NOP => {}
            op::ACONST_NULL => self.push(Kind::Reference, Value::Constant(0)),
            op::ICONST_M1..=op::ICONST_5 => self.push_int(i32::from(from(op::ICONST_M1)) - 1),
            op::LCONST_0..=op::LCONST_1 => self.push(Kind::Long, Value::Constant(from(op::LCONST_0).into())),
            op::FCONST_0..=op::FCONST_2 => {
                self.push(Kind::Float, Value::Constant(f32::from(from(op::FCONST_0)).to_bits().into()))
            }
            op::DCONST_0..=op::DCONST_1 => {
                self.push(Kind::Double, Value::Constant(f64::from(from(op::DCONST_0)).to_bits()))
            }
            op::BIPUSH | op::SIPUSH => self.push_immediate(),
            op::LDC..=op::LDC2_W => self.load_constant(),
            op::ILOAD..=op::ALOAD_3 => self.load_local(bytecode::loaded_kind(opcode).expect("a load")),
            op::IALOAD..=op::SALOAD => self.load_element(TYPED[usize::from(from(op::IALOAD))]),
            op::ISTORE..=op::ASTORE_3 => self.store_local(bytecode::stored_kind(opcode).expect("a store")),
            op::IASTORE..=op::SASTORE => self.store_element(TYPED[usize::from(from(op::IASTORE))]),
            op::POP..=op::SWAP => self.shuffle(opcode),
            op::IADD..=op::LXOR => self.arithmetic(),
            op::IINC => self.increment(),
            op::I2L..=op::I2S => self.convert(),
            op::LCMP..=op::DCMPG => self.compare(),
            op::IFEQ..=op::IF_ACMPNE | op::IFNULL | op::IFNONNULL => self.conditional_branch(),
            op::GOTO | op::GOTO_W => self.branch(None),
            op::JSR | op::JSR_W => self.jump_to_subroutine(),
            op::RET => self.return_from_subroutine(),
            op::TABLESWITCH | op::LOOKUPSWITCH => self.switch(),
            op::IRETURN..=op::ARETURN => self.return_value(TYPED[usize::from(from(op::IRETURN))]),
            op::RETURN => self.return_value(Kind::Void),
            op::GETSTATIC..=op::PUTFIELD => self.access_field(),
            op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => self.invoke(),
            op::NEW => self.new_instance(),
            op::NEWARRAY | op::ANEWARRAY => self.new_array(),
            op::MULTIANEWARRAY => self.new_multi_array(),
            op::ARRAYLENGTH => self.array_length(),
            op::ATHROW => self.throw(),
            op::CHECKCAST | op::INSTANCEOF => self.check_type(),
            op::MONITORENTER | op::MONITOREXIT => self.monitor(),
            _ => unreachable!("opcode {opcode} has no template"),
        }
    }
}

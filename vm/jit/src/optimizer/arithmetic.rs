//! Numbers: constants, arithmetic, conversions and comparisons.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, Signature, Value, types};
use cranelift_codegen::isa::CallConv;
use rjvm_classfile::bytecode::{Instruction, TYPED};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::state::{Builder, machine_type};
use crate::optimized::Purpose;
use crate::x64::{double_remainder, float_remainder};

impl Builder<'_> {
    /// A constant from the bits of a slot.
    pub fn number(&mut self, kind: Kind, bits: u64) -> Value {
        match kind {
            Kind::Float => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            Kind::Double => self.b.ins().f64const(Ieee64::with_bits(bits)),
            Kind::Long | Kind::Reference => self.word(bits as usize),
            _ => self.int(bits as i32),
        }
    }

    pub fn zero(&mut self, kind: Kind) -> Value {
        self.number(kind, 0)
    }

    pub fn bitcast(&mut self, to: ir::Type, value: Value) -> Value {
        self.b.ins().bitcast(to, MemFlagsData::new(), value)
    }

    pub fn decode_slot(&mut self, kind: Kind, bits: Value) -> Value {
        let bits =
            if kind.slots() == 1 && kind != Kind::Reference { self.b.ins().ireduce(types::I32, bits) } else { bits };
        if matches!(kind, Kind::Float | Kind::Double) { self.bitcast(machine_type(kind), bits) } else { bits }
    }

    pub fn encode_slot(&mut self, kind: Kind, value: Value) -> Value {
        let bits = if matches!(kind, Kind::Float | Kind::Double) {
            self.bitcast(machine_type(kind).as_int(), value)
        } else {
            value
        };
        if kind.slots() == 1 && kind != Kind::Reference { self.b.ins().uextend(types::I64, bits) } else { bits }
    }

    /// Cuts an int down to a smaller kind.
    pub fn narrow(&mut self, kind: Kind, int: Value) -> Value {
        match (kind, self.constant(int)) {
            (Kind::Boolean, Some(0 | 1)) => int,
            (Kind::Boolean, _) => self.b.ins().band_imm_u(int, 1),
            (Kind::Char, _) => self.b.ins().band_imm_u(int, 0xffff),
            _ => {
                let short = self.b.ins().ireduce(if kind == Kind::Byte { types::I8 } else { types::I16 }, int);
                self.b.ins().sextend(types::I32, short)
            }
        }
    }

    /// Calls a Rust function that reaches no safepoint.
    pub fn call_rust(&mut self, function: usize, arguments: &[Value], result: ir::Type) -> Value {
        let params = arguments.iter().map(|&argument| AbiParam::new(self.b.func.dfg.value_type(argument))).collect();
        let signature = self.b.import_signature(Signature {
            params,
            returns: vec![AbiParam::new(result)],
            call_conv: CallConv::SystemV,
        });
        let target = self.word(function);
        let call = self.b.ins().call_indirect(signature, target, arguments);
        self.b.inst_results(call)[0]
    }

    pub fn literal(&mut self, instruction: Instruction) {
        let from = |first: u8| instruction.opcode() - first;
        let (kind, bits) = match instruction.opcode() {
            op::ACONST_NULL => (Kind::Reference, 0),
            op::ICONST_M1..=op::ICONST_5 => (Kind::Int, u64::from(from(op::ICONST_M1)).wrapping_sub(1)),
            op::LCONST_0..=op::LCONST_1 => (Kind::Long, from(op::LCONST_0).into()),
            op::FCONST_0..=op::FCONST_2 => (Kind::Float, f32::from(from(op::FCONST_0)).to_bits().into()),
            op::DCONST_0..=op::DCONST_1 => (Kind::Double, f64::from(from(op::DCONST_0)).to_bits()),
            op::BIPUSH => (Kind::Int, instruction.u8_at(1) as i8 as u64),
            _ => (Kind::Int, instruction.u16_at(1) as i16 as u64),
        };
        let value = self.number(kind, bits);
        self.push(kind, value);
    }

    pub fn arithmetic(&mut self, opcode: u8) {
        // Each operation's variants follow the int one.
        let variant = (opcode - op::IADD) % if opcode < op::ISHL { 4 } else { 2 };
        let (operation, kind) = (opcode - variant, TYPED[usize::from(variant)]);
        let is_integer = variant < 2;
        if is_integer && matches!(operation, op::IDIV | op::IREM) {
            return self.divide(operation == op::IREM, kind);
        }
        let right = self.pop(if matches!(operation, op::ISHL..=op::IUSHR) { Kind::Int } else { kind });
        let left = if operation == op::INEG { right } else { self.pop(kind) };
        let remainder = if kind == Kind::Float { float_remainder as *const () } else { double_remainder as *const () };
        let ins = self.b.ins();
        let result = match (operation, is_integer) {
            (op::IADD, true) => ins.iadd(left, right),
            (op::ISUB, true) => ins.isub(left, right),
            (op::IMUL, true) => ins.imul(left, right),
            (op::INEG, true) => ins.ineg(left),
            (op::IADD, false) => ins.fadd(left, right),
            (op::ISUB, false) => ins.fsub(left, right),
            (op::IMUL, false) => ins.fmul(left, right),
            (op::IDIV, _) => ins.fdiv(left, right),
            (op::IREM, _) => self.call_rust(remainder as usize, &[left, right], machine_type(kind)),
            (op::INEG, false) => ins.fneg(left),
            (op::ISHL, _) => ins.ishl(left, right),
            (op::ISHR, _) => ins.sshr(left, right),
            (op::IUSHR, _) => ins.ushr(left, right),
            (op::IAND, _) => ins.band(left, right),
            (op::IOR, _) => ins.bor(left, right),
            _ => ins.bxor(left, right),
        };
        self.push(kind, result);
    }

    fn divide(&mut self, wants_remainder: bool, kind: Kind) {
        let (divisor, _) = self.peek(kind.slots());
        let minus_one = self.number(kind, u64::MAX);
        let is_plain = self.constant(divisor).is_some_and(|bits| bits != 0 && Some(bits) != self.constant(minus_one));
        if !is_plain {
            self.guard(divisor, Purpose::Throws);
        }
        self.drop_slots(kind.slots());
        let dividend = self.pop(kind);
        let result = match (wants_remainder, is_plain) {
            (true, _) => self.b.ins().srem(dividend, divisor),
            (false, true) => self.b.ins().sdiv(dividend, divisor),
            // The smallest value over -1 traps, so that becomes its negation over 1.
            (false, false) => {
                let (is_minus_one, one) = (self.b.ins().icmp(IntCC::Equal, divisor, minus_one), self.number(kind, 1));
                let negated = self.b.ins().ineg(dividend);
                let (dividend, divisor) = (
                    self.b.ins().select(is_minus_one, negated, dividend),
                    self.b.ins().select(is_minus_one, one, divisor),
                );
                self.b.ins().sdiv(dividend, divisor)
            }
        };
        self.push(kind, result);
    }

    pub fn convert(&mut self, opcode: u8) {
        let effect = op::TABLE[usize::from(opcode)].effect;
        let (from, to) = (Kind::of(effect), Kind::of(&effect[2..]));
        let (value, target) = (self.pop(from), machine_type(to));
        let result = match opcode {
            op::I2B => self.narrow(Kind::Byte, value),
            op::I2C => self.narrow(Kind::Char, value),
            op::I2S => self.narrow(Kind::Short, value),
            op::I2L => self.b.ins().sextend(target, value),
            op::L2I => self.b.ins().ireduce(target, value),
            op::F2D => self.b.ins().fpromote(target, value),
            op::D2F => self.b.ins().fdemote(target, value),
            _ if target.is_float() => self.b.ins().fcvt_from_sint(target, value),
            _ => self.b.ins().fcvt_to_sint_sat(target, value),
        };
        self.push(to, result);
    }

    /// Pushes `greater - less`, a form that [`Builder::fused_comparison`] knows again.
    pub fn compare(&mut self, opcode: u8) {
        let kind = Kind::of(op::TABLE[usize::from(opcode)].effect);
        let (right, left) = (self.pop(kind), self.pop(kind));
        let tests = match opcode {
            op::LCMP => {
                [IntCC::SignedGreaterThan, IntCC::SignedLessThan].map(|test| self.b.ins().icmp(test, left, right))
            }
            op::FCMPL | op::DCMPL => {
                [FloatCC::GreaterThan, FloatCC::UnorderedOrLessThan].map(|test| self.b.ins().fcmp(test, left, right))
            }
            _ => [FloatCC::UnorderedOrGreaterThan, FloatCC::LessThan].map(|test| self.b.ins().fcmp(test, left, right)),
        };
        let difference = self.b.ins().isub(tests[0], tests[1]);
        let result = self.b.ins().sextend(types::I32, difference);
        self.comparisons.insert(result, tests);
        self.push(Kind::Int, result);
    }

    /// The test of a comparison's result against zero, as one test of what was compared.
    pub fn fused_comparison(&mut self, condition: IntCC, result: Value) -> Option<Value> {
        let [greater, less] = *self.comparisons.get(&result)?;
        let dfg = &self.b.func.dfg;
        let test =
            if matches!(condition, IntCC::SignedGreaterThan | IntCC::SignedLessThanOrEqual) { greater } else { less };
        match dfg.insts[dfg.value_def(test).inst()?] {
            ir::InstructionData::IntCompare { args: [left, right], .. } => {
                Some(self.b.ins().icmp(condition, left, right))
            }
            ir::InstructionData::FloatCompare { args: [left, right], cond, .. } => {
                let test = match condition {
                    IntCC::Equal => FloatCC::Equal,
                    IntCC::NotEqual => FloatCC::NotEqual,
                    IntCC::SignedGreaterThan | IntCC::SignedLessThan => cond,
                    _ => ir::condcodes::CondCode::complement(cond),
                };
                Some(self.b.ins().fcmp(test, left, right))
            }
            _ => None,
        }
    }
}

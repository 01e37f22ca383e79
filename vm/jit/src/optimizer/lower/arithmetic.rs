//! Operations on numbers.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, Value, types};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::{Lowerer, machine_type};
use crate::Intrinsic;
use crate::intrinsic::Function;
use crate::optimizer::graph::Id;
use crate::x64::{double_remainder, float_remainder};

impl Lowerer<'_, '_> {
    pub fn bitcast(&mut self, to: ir::Type, value: Value) -> Value {
        self.ins().bitcast(to, MemFlagsData::new(), value)
    }

    pub fn arithmetic(&mut self, operation: u8, id: Id) -> Value {
        let (kind, left) = (self.graph[id].kind, self.argument(id, 0));
        let is_integer = matches!(kind, Kind::Int | Kind::Long);
        if is_integer && matches!(operation, op::IDIV | op::IREM) {
            return self.divide(operation == op::IREM, kind, left, self.graph[id].arguments[1]);
        }
        let right = if operation == op::INEG { left } else { self.argument(id, 1) };
        let remainder = if kind == Kind::Float { float_remainder as *const () } else { double_remainder as *const () };
        let ins = self.cursor.ins();
        match (operation, is_integer) {
            (op::IADD, true) => ins.iadd(left, right),
            (op::ISUB, true) => ins.isub(left, right),
            (op::IMUL, true) => ins.imul(left, right),
            (op::INEG, true) => ins.ineg(left),
            (op::IADD, false) => ins.fadd(left, right),
            (op::ISUB, false) => ins.fsub(left, right),
            (op::IMUL, false) => ins.fmul(left, right),
            (op::IDIV, _) => ins.fdiv(left, right),
            (op::IREM, _) => self.call_c(remainder as usize, &[left, right], &[machine_type(kind)])[0],
            (op::INEG, false) => ins.fneg(left),
            (op::ISHL, _) => ins.ishl(left, right),
            (op::ISHR, _) => ins.sshr(left, right),
            (op::IUSHR, _) => ins.ushr(left, right),
            (op::IAND, _) => ins.band(left, right),
            (op::IOR, _) => ins.bor(left, right),
            _ => ins.bxor(left, right),
        }
    }

    fn divide(&mut self, wants_remainder: bool, kind: Kind, dividend: Value, divisor: Id) -> Value {
        if let Some(divisor) = self.graph.integer(divisor).filter(|divisor| divisor.unsigned_abs() > 1) {
            let quotient = self.divide_by(kind, dividend, divisor.unsigned_abs());
            if wants_remainder {
                let magnitude = self.number(kind, divisor.unsigned_abs());
                let product = self.ins().imul(quotient, magnitude);
                return self.ins().isub(dividend, product);
            }
            return if divisor < 0 { self.ins().ineg(quotient) } else { quotient };
        }
        let divisor = self.value(divisor);
        if wants_remainder {
            return self.ins().srem(dividend, divisor);
        }
        // The smallest value over -1 traps, so that becomes its negation over 1.
        let (is_minus_one, one) = (self.is(IntCC::Equal, divisor, -1), self.number(kind, 1));
        let negated = self.ins().ineg(dividend);
        let dividend = self.ins().select(is_minus_one, negated, dividend);
        let divisor = self.ins().select(is_minus_one, one, divisor);
        self.ins().sdiv(dividend, divisor)
    }

    /// Multiplies by the reciprocal, as in Granlund and Montgomery's "Division by invariant integers".
    fn divide_by(&mut self, kind: Kind, dividend: Value, divisor: u64) -> Value {
        let (width, log) = (8 * kind.size() as i64, i64::from((divisor - 1).ilog2()) + 1);
        let sign = self.ins().sshr_imm_u(dividend, width - 1);
        if divisor.is_power_of_two() {
            let bias = self.ins().ushr_imm_u(sign, width - log);
            let biased = self.ins().iadd(dividend, bias);
            return self.ins().sshr_imm_u(biased, log);
        }
        let reciprocal = self.word(((1u128 << (width - 1 + log)) / u128::from(divisor) + 1) as usize);
        let rounded_down = if kind == Kind::Int {
            let wide = self.ins().sextend(types::I64, dividend);
            let product = self.ins().imul(wide, reciprocal);
            let high = self.ins().sshr_imm_u(product, width - 1 + log);
            self.ins().ireduce(types::I32, high)
        } else {
            let high = self.ins().smulhi(dividend, reciprocal);
            let high = self.ins().iadd(high, dividend);
            self.ins().sshr_imm_u(high, log - 1)
        };
        self.ins().isub(rounded_down, sign)
    }

    pub fn convert(&mut self, opcode: u8, id: Id) -> Value {
        let (value, target) = (self.argument(id, 0), machine_type(self.graph[id].kind));
        match opcode {
            op::I2C => self.ins().band_imm_u(value, 0xffff),
            op::I2B | op::I2S => {
                let short = self.ins().ireduce(if opcode == op::I2B { types::I8 } else { types::I16 }, value);
                self.ins().sextend(target, short)
            }
            op::I2L => self.ins().sextend(target, value),
            op::L2I => self.ins().ireduce(target, value),
            op::F2D => self.ins().fpromote(target, value),
            op::D2F => self.ins().fdemote(target, value),
            _ if target.is_float() => self.ins().fcvt_from_sint(target, value),
            _ => self.ins().fcvt_to_sint_sat(target, value),
        }
    }

    pub fn order(&mut self, opcode: u8, id: Id) -> Value {
        let [left, right] = [0, 1].map(|index| self.argument(id, index));
        let [greater, less] = match opcode {
            op::LCMP => {
                [IntCC::SignedGreaterThan, IntCC::SignedLessThan].map(|test| self.ins().icmp(test, left, right))
            }
            op::FCMPL | op::DCMPL => {
                [FloatCC::GreaterThan, FloatCC::UnorderedOrLessThan].map(|test| self.ins().fcmp(test, left, right))
            }
            _ => [FloatCC::UnorderedOrGreaterThan, FloatCC::LessThan].map(|test| self.ins().fcmp(test, left, right)),
        };
        let difference = self.ins().isub(greater, less);
        self.ins().sextend(types::I32, difference)
    }

    pub fn math(&mut self, function: Function, id: Id) -> Value {
        use Intrinsic::*;
        let values: Vec<_> = (0..self.graph[id].arguments.len()).map(|index| self.argument(id, index)).collect();
        let (result, ins) = (machine_type(self.graph[id].kind), self.cursor.ins());
        let value = match function {
            Function::Absolute => ins.fabs(values[0]),
            Function::FloatingMin => ins.fmin(values[0], values[1]),
            Function::FloatingMax => ins.fmax(values[0], values[1]),
            Function::Floor => ins.floor(values[0]),
            Function::Ceiling => ins.ceil(values[0]),
            Function::Nearest => ins.nearest(values[0]),
            Function::MultiplyAdd => ins.fma(values[0], values[1], values[2]),
            Function::ReverseBytes => ins.bswap(values[0]),
            Function::RotateLeft => ins.rotl(values[0], values[1]),
            Function::RotateRight => ins.rotr(values[0], values[1]),
            Function::Shared(Reinterpret) => self.bitcast(result, values[0]),
            Function::Shared(SquareRoot) => ins.sqrt(values[0]),
            Function::Shared(Min) => ins.smin(values[0], values[1]),
            Function::Shared(Max) => ins.smax(values[0], values[1]),
            Function::Shared(MultiplyHigh) => ins.smulhi(values[0], values[1]),
            Function::Shared(BitCount(_)) => ins.popcnt(values[0]),
            Function::Shared(LeadingZeros(_)) => ins.clz(values[0]),
            Function::Shared(TrailingZeros(_)) => ins.ctz(values[0]),
            Function::Shared(other) => unreachable!("{other:?} is no function of numbers"),
        };
        if self.cursor.func.dfg.value_type(value) == result { value } else { self.ins().ireduce(result, value) }
    }
}

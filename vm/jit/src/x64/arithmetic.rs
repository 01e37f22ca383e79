//! Templates for arithmetic and conversions.

use rjvm_classfile::bytecode::TYPED;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::assembler::*;
use super::emitter::Emitter;
use super::operands::Value;
use crate::SlowPath;

/// Emits `$mnemonic $left, $right` for an int or a long.
macro_rules! integer {
    ($e:expr, $kind:expr, $mnemonic:ident $left:expr, $right:expr) => {{
        let (left, right) = ($left, $right);
        match ($kind == Kind::Long, $crate::x64::arithmetic::immediate($kind, right)) {
            (false, Some(number)) => x64!($e.a; $mnemonic Rd(left), number),
            (true, Some(number)) => x64!($e.a; $mnemonic Rq(left), number),
            (is_long, None) => {
                let right = $e.in_register_or(right, RCX);
                if is_long { x64!($e.a; $mnemonic Rq(left), Rq(right)) } else { x64!($e.a; $mnemonic Rd(left), Rd(right)) }
            }
        }
    }};
}
pub(super) use integer;

/// Emits an instruction on the 32-bit or the 64-bit form of its first operand.
macro_rules! sized {
    ($e:expr, $kind:expr, $mnemonic:ident $register:expr $(, $($rest:tt)*)?) => {
        if $kind == Kind::Long {
            x64!($e.a; $mnemonic Rq($register) $(, $($rest)*)?)
        } else {
            x64!($e.a; $mnemonic Rd($register) $(, $($rest)*)?)
        }
    };
}

pub fn immediate(kind: Kind, value: Value) -> Option<i32> {
    match value {
        Value::Constant(bits) if kind == Kind::Long => i32::try_from(bits as i64).ok(),
        Value::Constant(bits) => Some(bits as i32),
        _ => None,
    }
}

pub extern "C" fn float_remainder(left: f32, right: f32) -> f32 {
    left % right
}

pub extern "C" fn double_remainder(left: f64, right: f64) -> f64 {
    // Scripts keep their integers in doubles, and dividing those takes a tenth of the time.
    let (dividend, divisor) = (left as i32, right as i32);
    if f64::from(dividend) == left && f64::from(divisor) == right && divisor > 0 {
        return f64::from(dividend % divisor).copysign(left);
    }
    left % right
}

impl Emitter<'_> {
    pub fn arithmetic(&mut self) {
        // Each operation's variants follow the int one.
        let variant = (self.opcode - op::IADD) % if self.opcode < op::ISHL { 4 } else { 2 };
        let (operation, kind) = (self.opcode - variant, TYPED[usize::from(variant)]);
        match (operation, kind) {
            (_, Kind::Float | Kind::Double) => self.floating(operation, kind),
            (op::IDIV | op::IREM, _) => self.divide(operation == op::IREM, kind),
            (op::ISHL | op::ISHR | op::IUSHR, _) => self.shift(operation, kind),
            (op::INEG, _) => {
                let register = self.pop_owned(kind);
                sized!(self, kind, neg register);
                self.push(kind, Value::Register(register));
            }
            _ => {
                let right = self.pop(kind);
                let left = self.pop_owned(kind);
                match operation {
                    op::IADD => integer!(self, kind, add left, right),
                    op::ISUB => integer!(self, kind, sub left, right),
                    op::IAND => integer!(self, kind, and left, right),
                    op::IOR => integer!(self, kind, or left, right),
                    op::IXOR => integer!(self, kind, xor left, right),
                    _ => match (self.in_register_or(right, RCX), kind) {
                        (right, Kind::Long) => x64!(self.a; imul Rq(left), Rq(right)),
                        (right, _) => x64!(self.a; imul Rd(left), Rd(right)),
                    },
                }
                self.push(kind, Value::Register(left));
            }
        }
    }

    fn shift(&mut self, operation: u8, kind: Kind) {
        let distance = self.pop(Kind::Int);
        let register = self.pop_owned(kind);
        if let Value::Constant(bits) = distance {
            let distance = (bits as usize & (8 * kind.size() - 1)) as i8;
            match operation {
                op::ISHL => sized!(self, kind, shl register, distance),
                op::ISHR => sized!(self, kind, sar register, distance),
                _ => sized!(self, kind, shr register, distance),
            }
        } else {
            self.load_into(RCX, distance);
            match operation {
                op::ISHL => sized!(self, kind, shl register, cl),
                op::ISHR => sized!(self, kind, sar register, cl),
                _ => sized!(self, kind, shr register, cl),
            }
        }
        self.push(kind, Value::Register(register));
    }

    fn divide(&mut self, wants_remainder: bool, kind: Kind) {
        let divisor = self.pop(kind);
        let dividend = self.pop(kind);
        self.load_into(RAX, dividend);
        if let (Kind::Int, Some(divisor @ 2..)) = (kind, immediate(kind, divisor)) {
            // Multiplies by a rounded-up reciprocal, and corrects a negative quotient toward zero.
            let shift = 32 + (divisor - 1).ilog2();
            self.a.constant(RCX, (1u64 << shift) / divisor as u64 + 1);
            x64!(self.a; movsxd rdx, eax; imul rcx, rdx; sar rcx, shift as i8; sar edx, 31; sub ecx, edx);
            if wants_remainder {
                x64!(self.a; imul ecx, ecx, divisor; sub eax, ecx);
            }
            return self.push_from(kind, if wants_remainder { RAX } else { RCX });
        }
        self.load_into(RCX, divisor);
        // The processor traps on the smallest value over -1.
        let (by_minus_one, done) = self.detour(move |e| {
            sized!(e, kind, neg RAX);
            x64!(e.a; xor edx, edx);
        });
        let by_zero = self.throwing(SlowPath::DivisionByZero);
        sized!(self, kind, cmp RCX, 0);
        x64!(self.a; je =>by_zero);
        sized!(self, kind, cmp RCX, -1);
        x64!(self.a; je =>by_minus_one);
        if kind == Kind::Long {
            x64!(self.a; cqo; idiv rcx)
        } else {
            x64!(self.a; cdq; idiv ecx)
        }
        self.a.bind(done);
        self.push_from(kind, if wants_remainder { RDX } else { RAX });
    }

    fn floating(&mut self, operation: u8, kind: Kind) {
        let is_float = kind == Kind::Float;
        if operation == op::INEG {
            let register = self.pop_owned(kind);
            x64!(self.a; btc Rq(register), BYTE 8 * kind.size() as i8 - 1);
            return self.push(kind, Value::Register(register));
        }
        if operation == op::IREM {
            self.spill();
            for scratch in [1, 0] {
                let value = self.pop(kind);
                self.in_vector_or(value, scratch);
            }
            self.a.call_rust(if is_float { float_remainder as *const () } else { double_remainder as *const () });
            x64!(self.a; movq rax, xmm0);
            return self.push_from(kind, RAX);
        }
        let right = self.pop(kind);
        let left = self.pop_owned_vector(kind);
        let right = self.in_vector_or(right, 0);
        match (operation, is_float) {
            (op::IADD, true) => x64!(self.a; addss Rx(left), Rx(right)),
            (op::IADD, false) => x64!(self.a; addsd Rx(left), Rx(right)),
            (op::ISUB, true) => x64!(self.a; subss Rx(left), Rx(right)),
            (op::ISUB, false) => x64!(self.a; subsd Rx(left), Rx(right)),
            (op::IMUL, true) => x64!(self.a; mulss Rx(left), Rx(right)),
            (op::IMUL, false) => x64!(self.a; mulsd Rx(left), Rx(right)),
            (_, true) => x64!(self.a; divss Rx(left), Rx(right)),
            (_, false) => x64!(self.a; divsd Rx(left), Rx(right)),
        }
        self.push(kind, Value::Vector(left));
    }

    pub fn convert(&mut self) {
        let effect = op::TABLE[usize::from(self.opcode)].effect;
        let from = Kind::of(effect);
        let to = match self.opcode {
            op::I2B => Kind::Byte,
            op::I2C => Kind::Char,
            op::I2S => Kind::Short,
            _ => Kind::of(&effect[2..]),
        };
        match (matches!(from, Kind::Float | Kind::Double), matches!(to, Kind::Float | Kind::Double)) {
            (false, false) => {
                let register = self.pop_owned(from);
                match to {
                    Kind::Long => x64!(self.a; movsxd Rq(register), Rd(register)),
                    Kind::Int => x64!(self.a; mov Rd(register), Rd(register)),
                    _ => self.a.narrow(to, register),
                }
                self.push(to, Value::Register(register));
            }
            (false, true) => {
                let value = self.pop(from);
                let (register, vector) = (self.in_register_or(value, RAX), self.free_vector());
                x64!(self.a; xorps Rx(vector), Rx(vector));
                match (from, to) {
                    (Kind::Int, Kind::Float) => x64!(self.a; cvtsi2ss Rx(vector), Rd(register)),
                    (Kind::Int, _) => x64!(self.a; cvtsi2sd Rx(vector), Rd(register)),
                    (_, Kind::Float) => x64!(self.a; cvtsi2ss Rx(vector), Rq(register)),
                    _ => x64!(self.a; cvtsi2sd Rx(vector), Rq(register)),
                }
                self.push(to, Value::Vector(vector));
            }
            (true, true) => {
                let vector = self.pop_owned_vector(from);
                match to {
                    Kind::Double => x64!(self.a; cvtss2sd Rx(vector), Rx(vector)),
                    _ => x64!(self.a; cvtsd2ss Rx(vector), Rx(vector)),
                }
                self.push(to, Value::Vector(vector));
            }
            (true, false) => self.truncate(from, to),
        }
    }

    /// The processor gives the smallest integer for NaN and on overflow, where Java wants 0 or a bound.
    fn truncate(&mut self, from: Kind, to: Kind) {
        let value = self.pop(from);
        let (vector, result) = (self.in_vector_or(value, 0), self.free_register());
        match from {
            Kind::Float => sized!(self, to, cvttss2si result, Rx(vector)),
            _ => sized!(self, to, cvttsd2si result, Rx(vector)),
        }
        let (special, done) = self.detour(move |e| {
            x64!(e.a; xorps xmm1, xmm1);
            e.compare_floating(from, vector, 1);
            x64!(e.a; jp >nan; jb >fixed);
            sized!(e, to, not result);
            x64!(e.a; jmp >fixed; nan:; xor Rd(result), Rd(result); fixed:);
        });
        sized!(self, to, cmp result, 1);
        x64!(self.a; jo =>special; =>done);
        self.push(to, Value::Register(result));
    }

    pub fn compare_floating(&mut self, kind: Kind, left: Register, right: Register) {
        match kind {
            Kind::Float => x64!(self.a; ucomiss Rx(left), Rx(right)),
            _ => x64!(self.a; ucomisd Rx(left), Rx(right)),
        }
    }
}

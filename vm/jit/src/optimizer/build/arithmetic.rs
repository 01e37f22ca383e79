//! Numbers: constants, arithmetic, conversions and comparisons.

use rjvm_classfile::bytecode::{Instruction, TYPED};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::{Builder, not};
use crate::optimizer::graph::{Id, Op};

impl Builder<'_, '_> {
    /// Cuts an int down to a smaller kind. Other kinds stay as they are.
    pub fn narrow(&mut self, kind: Kind, value: Id) -> Id {
        let opcode = match kind {
            Kind::Boolean => {
                let one = self.graph.int(1);
                return self.add(Op::Arithmetic(op::IAND), kind, &[value, one]);
            }
            Kind::Byte => op::I2B,
            Kind::Char => op::I2C,
            Kind::Short => op::I2S,
            _ => return value,
        };
        self.add(Op::Convert(opcode), kind, &[value])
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
        let value = self.graph.constant(kind, bits);
        self.push(value);
    }

    pub fn arithmetic(&mut self, opcode: u8) {
        // Each operation's variants follow the int one.
        let variant = (opcode - op::IADD) % if opcode < op::ISHL { 4 } else { 2 };
        let (operation, kind) = (opcode - variant, TYPED[usize::from(variant)]);
        let right = if matches!(operation, op::ISHL..=op::IUSHR) { Kind::Int } else { kind };
        let mut operands = self.pop_slots(if operation == op::INEG { 0 } else { kind.slots() } + right.slots());
        if matches!(opcode, op::IDIV | op::LDIV | op::IREM | op::LREM) {
            let is_zero = self.is_zero(operands[1]);
            if self.known_answer(is_zero) != Some(false) {
                // The division must not move above its guard.
                operands.push(self.guard(not(is_zero), None));
            }
        }
        let result = self.add(Op::Arithmetic(operation), kind, &operands);
        self.push(result);
    }

    pub fn convert_or_order(&mut self, opcode: u8) {
        let effect = op::TABLE[usize::from(opcode)].effect;
        let (op, count) = if opcode < op::LCMP { (Op::Convert(opcode), 1) } else { (Op::Order(opcode), 2) };
        let operands = self.pop_slots(count * Kind::of(effect).slots());
        let result = self.add(op, Kind::of(&effect[count + 1..]), &operands);
        self.push(result);
    }
}

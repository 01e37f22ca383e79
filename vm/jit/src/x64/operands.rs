//! The operand stack as the code generator sees it. A value stays a constant, a local variable or a
//! register for as long as it can, and reaches its slot in the frame only when it must.

use rjvm_classfile::bytecode;
use rjvm_classfile::descriptor::Kind;

use super::assembler::*;
use super::emitter::{Emitter, Tier};
use crate::frame::SLOTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Constant(u64),
    Local(usize),
    Register(Register),
    /// A float or a double. A float's upper half is unspecified, here and in a slot.
    Vector(Register),
    /// In the operand slot of this index.
    Slot(usize),
    /// The second slot of a long or a double.
    Padding,
}

const VECTORS: [Register; 6] = [2, 3, 4, 5, 6, 7];

pub fn local(index: usize) -> Address {
    Address(RBP, SLOTS - 8 * index as i32)
}

impl Emitter<'_> {
    pub fn slot(&self, index: usize) -> Address {
        match &self.tier {
            Tier::Interpreter { depth, .. } => Address(R13, 8 * (*depth as i32 - index as i32)),
            Tier::Baseline(baseline) => local(baseline.method.max_locals as usize + index),
        }
    }

    /// Forgets all but that `depth` operands are in their slots.
    pub fn reset_stack(&mut self, depth: usize) {
        self.stack.clear();
        self.stack.extend((0..depth).map(Value::Slot));
    }

    pub fn push(&mut self, kind: Kind, value: Value) {
        self.stack.extend([value, Value::Padding].into_iter().take(kind.slots()));
    }

    /// The registers of a popped value stay reserved until the next instruction.
    pub fn pop(&mut self, kind: Kind) -> Value {
        let index = self.stack.len() - kind.slots();
        let value = self.stack[index];
        self.stack.truncate(index);
        self.reserved.push(value);
        value
    }

    fn take(&mut self, pool: &[Register], wrap: fn(Register) -> Value) -> Register {
        let available = || pool.iter().copied().filter(|&register| !self.reserved.contains(&wrap(register)));
        let free = available().find(|&register| !self.stack.contains(&wrap(register)));
        let deepest =
            || available().min_by_key(|&register| self.stack.iter().position(|&value| value == wrap(register)));
        let register = free.or_else(deepest).expect("no template needs so many registers");
        if free.is_none() {
            self.spill_where(|_, value| value == wrap(register));
        }
        self.reserved.push(wrap(register));
        register
    }

    pub fn free_register(&mut self) -> Register {
        let pool = [RSI, RDI, 10, 11, 12, 13, 14];
        self.take(&pool[..if self.is_interpreter() { 5 } else { 7 }], Value::Register)
    }

    pub fn free_vector(&mut self) -> Register {
        self.take(&VECTORS, Value::Vector)
    }

    pub fn address_of(&self, value: Value) -> Option<Address> {
        match value {
            Value::Local(index) => Some(local(index)),
            Value::Slot(index) => Some(self.slot(index)),
            _ => None,
        }
    }

    /// Like all moves of operands, this leaves the flags alone.
    pub fn load_into(&mut self, register: Register, value: Value) {
        match (value, self.address_of(value)) {
            (_, Some(address)) => self.a.load_slot(register, address),
            (Value::Constant(bits), _) => self.a.constant(register, bits),
            (Value::Register(from), _) => self.a.copy(register, from),
            (Value::Vector(from), _) => x64!(self.a; movq Rq(register), Rx(from)),
            _ => {}
        }
    }

    fn load_into_vector(&mut self, vector: Register, value: Value) {
        match (value, self.address_of(value)) {
            (_, Some(Address(base, offset))) => x64!(self.a; movq Rx(vector), QWORD [Rq(base) + offset]),
            (Value::Vector(from), _) => x64!(self.a; movaps Rx(vector), Rx(from)),
            _ => {
                let register = self.in_register_or(value, R9);
                x64!(self.a; movq Rx(vector), Rq(register));
            }
        }
    }

    /// The value's register, which must not be changed; or `scratch`, loaded with it.
    pub fn in_register_or(&mut self, value: Value, scratch: Register) -> Register {
        if let Value::Register(register) = value {
            return register;
        }
        self.load_into(scratch, value);
        scratch
    }

    pub fn in_vector_or(&mut self, value: Value, scratch: Register) -> Register {
        if let Value::Vector(vector) = value {
            return vector;
        }
        self.load_into_vector(scratch, value);
        scratch
    }

    fn is_unshared(&self, popped: Value) -> bool {
        !self.stack.contains(&popped) && self.reserved.iter().filter(|&&value| value == popped).count() == 1
    }

    /// Pops into a register that the template may change.
    pub fn pop_owned(&mut self, kind: Kind) -> Register {
        match self.pop(kind) {
            value @ Value::Register(register) if self.is_unshared(value) => register,
            value => {
                let register = self.free_register();
                self.load_into(register, value);
                register
            }
        }
    }

    pub fn pop_owned_vector(&mut self, kind: Kind) -> Register {
        match self.pop(kind) {
            value @ Value::Vector(vector) if self.is_unshared(value) => vector,
            value => {
                let vector = self.free_vector();
                self.load_into_vector(vector, value);
                vector
            }
        }
    }

    pub fn push_from(&mut self, kind: Kind, scratch: Register) {
        if kind != Kind::Void {
            let register = self.free_register();
            self.a.copy(register, scratch);
            self.push(kind, Value::Register(register));
        }
    }

    /// Loads a field or an element, and pushes it.
    pub fn push_loaded(&mut self, kind: Kind, address: Address) {
        let Address(base, offset) = address;
        if matches!(kind, Kind::Float | Kind::Double) && !self.is_interpreter() {
            let vector = self.free_vector();
            match kind {
                Kind::Float => x64!(self.a; movss Rx(vector), DWORD [Rq(base) + offset]),
                _ => x64!(self.a; movsd Rx(vector), QWORD [Rq(base) + offset]),
            }
            return self.push(kind, Value::Vector(vector));
        }
        let register = self.free_register();
        self.a.load(kind, register, address);
        self.push(kind, Value::Register(register));
    }

    pub fn store_to(&mut self, address: Address, value: Value) {
        let Address(base, offset) = address;
        match value {
            Value::Padding => {}
            Value::Vector(vector) => x64!(self.a; movq QWORD [Rq(base) + offset], Rx(vector)),
            Value::Constant(bits) if i32::try_from(bits as i64).is_ok() => {
                x64!(self.a; mov QWORD [Rq(base) + offset], bits as i32)
            }
            _ => {
                let register = self.in_register_or(value, R9);
                self.a.store_slot(address, register);
            }
        }
    }

    /// Moves the operands that `chosen` picks, by index and value, to their slots.
    pub fn spill_where(&mut self, chosen: impl Fn(usize, Value) -> bool) {
        for index in 0..self.stack.len() {
            let value = self.stack[index];
            if !matches!(value, Value::Slot(_) | Value::Padding) && chosen(index, value) {
                self.store_to(self.slot(index), value);
                self.stack[index] = Value::Slot(index);
            }
        }
    }

    /// Makes the frame match the reference map, as branches, calls and slow paths need.
    pub fn spill(&mut self) {
        self.spill_where(|_, _| true);
    }

    /// The operand at `index`, in a form that may stand at another index.
    pub fn movable(&mut self, index: usize) -> Value {
        let value = self.stack[index];
        if !matches!(value, Value::Slot(_)) {
            self.reserved.push(value);
            return value;
        }
        let register = self.free_register();
        self.load_into(register, value);
        Value::Register(register)
    }

    /// `pop`, `dup`, `swap` and their variants.
    pub fn shuffle(&mut self, opcode: u8) {
        let (taken, order) = bytecode::shuffle(opcode).expect("a shuffle");
        let base = self.stack.len() - taken;
        let moves = |source: usize| order.iter().enumerate().any(|(place, &from)| from == source && place != source);
        let moved: Vec<_> = (0..taken).map(|source| moves(source).then(|| self.movable(base + source))).collect();
        let before = self.stack.split_off(base);
        let value =
            |(place, &source): (usize, &usize)| moved[source].filter(|_| place != source).unwrap_or(before[source]);
        self.stack.extend(order.iter().enumerate().map(value));
    }

    /// Keeps operands that stand for a local variable from seeing a store to it.
    pub fn before_changing_local(&mut self, index: usize) {
        self.spill_where(|_, value| value == Value::Local(index));
    }
}

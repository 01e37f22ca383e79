//! Objects: constants, fields, arrays, allocation, type checks and locks.

use std::sync::atomic::Ordering::Relaxed;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, BlockArg, InstBuilder, MemFlagsData, Value, types};
use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{Constant, op};
use rjvm_heap::memory::low_address;
use rjvm_heap::object;
use rjvm_heap::{Shape, cards};

use super::Built;
use super::control::Continues;
use super::state::{Builder, Facts, LOCK, Operand, machine_type};
use crate::optimized::Purpose;
use crate::reference_map::effect;
use crate::x64::offsets::*;
use crate::{Dispatch, FinalValue, SlowPath};

const PLAIN: MemFlagsData = MemFlagsData::new().with_notrap();
/// For what never changes once it can be reached.
pub const FIXED: MemFlagsData = MemFlagsData::trusted().with_readonly();

/// The integer type that holds a kind in an object.
pub fn stored_type(kind: Kind) -> ir::Type {
    ir::Type::int_with_byte_size(kind.size() as u16).expect("a kind that has a size")
}

fn class_at(address: u32) -> &'static Dispatch {
    // SAFETY: callers pass link words and table entries that hold classes.
    unsafe { &*(address as usize as *const Dispatch) }
}

impl Builder<'_> {
    /// The reference `slots` from the top of the stack, checked for null and left there.
    pub fn non_null(&mut self, slots: usize) -> Value {
        let (object, operand) = self.peek(slots);
        if !operand.facts.is_non_null {
            self.guard(object, Purpose::Throws);
            self.learn(operand, |facts| facts.is_non_null = true);
        }
        object
    }

    pub fn decode(&mut self, object: Value) -> Value {
        self.b.ins().ishl_imm_u(object, i64::from(object::shift()))
    }

    pub fn class_word(&mut self, class: &Dispatch) -> Value {
        self.word(low_address(class) as usize)
    }

    pub fn class_of(&mut self, object: Value) -> Value {
        let address = self.decode(object);
        let word = self.b.ins().uload32(FIXED, address, CLASS_WORD);
        self.b.ins().band_imm_s(word, -(Shape::ALIGNMENT as i64))
    }

    pub fn length(&mut self, array: Value) -> Value {
        let address = self.decode(array);
        self.b.ins().load(types::I32, FIXED, address, LENGTH)
    }

    pub fn load_root(&mut self, address: u32) -> Value {
        let address = self.word(address as usize);
        self.b.ins().uload32(PLAIN, address, 0)
    }

    /// From the form that a value has in an object.
    pub fn widen(&mut self, kind: Kind, stored: Value) -> Value {
        match kind {
            Kind::Boolean | Kind::Char | Kind::Reference => self.b.ins().uextend(machine_type(kind), stored),
            Kind::Byte | Kind::Short => self.b.ins().sextend(types::I32, stored),
            Kind::Float | Kind::Double => self.bitcast(machine_type(kind), stored),
            _ => stored,
        }
    }

    pub fn shrink(&mut self, kind: Kind, value: Value) -> Value {
        let value = if kind == Kind::Boolean { self.narrow(kind, value) } else { value };
        match kind {
            Kind::Int | Kind::Long => value,
            Kind::Float | Kind::Double => self.bitcast(stored_type(kind), value),
            _ => self.b.ins().ireduce(stored_type(kind), value),
        }
    }

    pub fn load(&mut self, kind: Kind, base: Value, offset: i32, is_volatile: bool) -> Value {
        let stored = match kind {
            _ if is_volatile => {
                let address = self.b.ins().iadd_imm_s(base, i64::from(offset));
                self.b.ins().atomic_load(stored_type(kind), PLAIN, address)
            }
            Kind::Float | Kind::Double => return self.b.ins().load(machine_type(kind), PLAIN, base, offset),
            _ => self.b.ins().load(stored_type(kind), PLAIN, base, offset),
        };
        self.widen(kind, stored)
    }

    pub fn store(&mut self, kind: Kind, base: Value, offset: i32, value: Value, is_volatile: bool) {
        let is_floating = matches!(kind, Kind::Float | Kind::Double);
        let stored = if is_floating && !is_volatile { value } else { self.shrink(kind, value) };
        let address = self.b.ins().iadd_imm_s(base, i64::from(offset));
        if is_volatile {
            self.b.ins().atomic_rmw(stored_type(kind), PLAIN, AtomicRmwOp::Xchg, address, stored);
        } else {
            self.b.ins().store(PLAIN, stored, base, offset);
        }
        if kind == Kind::Reference && self.constant(value).is_none() {
            self.mark_card(address);
        }
    }

    pub fn mark_card(&mut self, address: Value) {
        let (card, dirty) = (
            self.b.ins().ushr_imm_u(address, i64::from(cards::SHIFT)),
            self.b.ins().iconst(types::I8, i64::from(cards::DIRTY)),
        );
        self.b.ins().store(PLAIN, dirty, card, cards::base() as i32);
    }

    pub fn load_constant(&mut self, instruction: Instruction) -> Built<Continues> {
        let method = self.top().method;
        let (constants, link) = (method.source.expect("a method with code").constants, method.link(instruction));
        let (kind, constant) = (effect(instruction, constants).1, constants.get(instruction.constant()));
        let value = match constant.number() {
            Some((_, bits)) => self.number(kind, bits),
            None if !link.is_ready(instruction.opcode()) => return self.leave_unresolved(),
            None if kind == Kind::Reference => self.load_root(link.second.load(Relaxed)),
            None => self.number(kind, link.number()),
        };
        self.push_known(
            kind,
            value,
            Facts { is_non_null: !matches!(constant, Constant::Dynamic { .. }), ..Facts::default() },
        );
        Ok(true)
    }

    pub fn access_field(&mut self, instruction: Instruction) {
        let (method, opcode) = (self.top().method, instruction.opcode());
        let field = method.source.and_then(|source| source.constants.member(instruction.constant())).expect("a field");
        let (link, kind) = (method.link(instruction), Kind::of(field.descriptor));
        let (offset, is_volatile) = (link.first.load(Relaxed) as i32, link.detail.load(Relaxed) != 0);
        let guess = match link.final_value().filter(|_| opcode == op::GETSTATIC) {
            Some(&FinalValue::Bits(bits)) => {
                let value = self.number(kind, bits);
                return self.push(kind, value);
            }
            Some(&FinalValue::InstanceOf(class)) => Some(class).filter(|_| self.prunes),
            None => None,
        };
        let (is_static, value_slots) =
            (opcode <= op::PUTSTATIC, if matches!(opcode, op::PUTSTATIC | op::PUTFIELD) { kind.slots() } else { 0 });
        let object = if is_static { self.load_root(link.second.load(Relaxed)) } else { self.non_null(value_slots + 1) };
        let (base, value) = (self.decode(object), (value_slots > 0).then(|| self.pop(kind)));
        self.drop_slots(usize::from(!is_static));
        match value {
            Some(value) => self.store(kind, base, offset, value, is_volatile),
            None => {
                let value = self.load(kind, base, offset, is_volatile);
                if let Some(guess) = guess {
                    self.guard(value, Purpose::WrongGuess);
                    let class = self.class_of(value);
                    let is_right = self.is(IntCC::Equal, class, low_address(guess).into());
                    self.guard(is_right, Purpose::WrongGuess);
                }
                self.push_known(kind, value, guess.map_or(Facts::default(), Facts::exactly));
            }
        }
    }

    /// Checks the array and the index below `above` slots. Returns the array, and the element's address less `ELEMENTS`.
    fn element(&mut self, kind: Kind, above: usize) -> (Value, Value) {
        let (array, (index, _)) = (self.non_null(above + 2), self.peek(above + 1));
        let length = self.length(array);
        let is_within = self.b.ins().icmp(IntCC::UnsignedLessThan, index, length);
        self.guard(is_within, Purpose::Throws);
        let (base, index) = (self.decode(array), self.b.ins().uextend(types::I64, index));
        let offset = self.b.ins().ishl_imm_u(index, i64::from(kind.size().ilog2()));
        (array, self.b.ins().iadd(base, offset))
    }

    pub fn load_element(&mut self, kind: Kind) {
        let (_, address) = self.element(kind, 0);
        self.drop_slots(2);
        let value = self.load(kind, address, ELEMENTS, false);
        self.push(kind, value);
    }

    pub fn store_element(&mut self, kind: Kind) {
        let ((array, address), (mut value, operand)) = (self.element(kind, kind.slots()), self.peek(kind.slots()));
        if kind == Kind::Byte && !matches!(self.constant(value), Some(0 | 1)) {
            let class = self.class_of(array);
            let mask = self.b.ins().uload8(types::I32, FIXED, class, BYTE_MASK);
            value = self.b.ins().band(value, mask);
        } else if kind == Kind::Reference && self.constant(value).is_none() {
            let class = self.class_of(array);
            let component = self.b.ins().uload32(FIXED, class, COMPONENT);
            let fits = self.is_instance(operand, component, None, true);
            self.guard(fits, Purpose::Throws);
        }
        self.drop_slots(2 + kind.slots());
        self.store(kind, address, ELEMENTS, value, false);
    }

    /// Whether the object is of the class `target`, which may be `known`. The answer for null is given.
    fn is_instance(
        &mut self,
        object: Operand,
        target: Value,
        known: Option<&'static Dispatch>,
        for_null: bool,
    ) -> Value {
        let done = self.new_block(false);
        let answer = self.b.append_block_param(done, types::I8);
        let [yes, null] =
            [true, for_null].map(|answer| BlockArg::Value(self.b.ins().iconst(types::I8, i64::from(answer))));
        if !object.facts.is_non_null {
            let present = self.new_block(false);
            self.b.ins().brif(object.value(), present, &[], done, &[null]);
            self.b.switch_to_block(present);
        }
        let class = self.class_of(object.value());
        let found = match known {
            Some(known) if known.is_final => class,
            Some(known) => self.b.ins().uload32(PLAIN, class, known.check_offset as i32),
            None => {
                let offset = self.b.ins().uload32(FIXED, target, CHECK_OFFSET);
                let entry = self.b.ins().iadd(class, offset);
                self.b.ins().uload32(PLAIN, entry, 0)
            }
        };
        let mut is_found = self.b.ins().icmp(IntCC::Equal, found, target);
        if known.is_none_or(|known| known.filter_bits != 0 && !known.is_final) {
            let (filter, search) = (self.new_block(false), self.new_block(true));
            self.b.ins().brif(is_found, done, &[yes], filter, &[]);
            self.b.switch_to_block(filter);
            let (ours, theirs) = (
                self.b.ins().load(types::I64, FIXED, class, FILTER),
                self.b.ins().load(types::I64, FIXED, target, FILTER_BITS),
            );
            let is_possible = self.b.ins().band(ours, theirs);
            self.b.ins().brif(is_possible, search, &[], done, &[is_found.into()]);
            self.b.switch_to_block(search);
            is_found = self.call_rust(self.engine.queries.is_subtype as usize, &[class, target], types::I8);
        }
        self.b.ins().jump(done, &[is_found.into()]);
        self.b.switch_to_block(done);
        answer
    }

    /// `checkcast` and `instanceof`.
    pub fn check_type(&mut self, instruction: Instruction) {
        let (link, is_cast) = (self.top().method.link(instruction), instruction.opcode() == op::CHECKCAST);
        let (object, operand) = self.peek(1);
        let target = link.class().filter(|_| link.is_ready(instruction.opcode()));
        let is_known_instance = operand
            .facts
            .class
            .zip(target)
            .is_some_and(|(class, target)| (self.engine.queries.is_subtype)(class, target));
        let answer = match target {
            Some(_) if is_known_instance && is_cast => return,
            Some(_) if is_known_instance && operand.facts.is_non_null => self.int(1),
            Some(_) if !is_known_instance && operand.facts.is_exact && !is_cast => self.int(0),
            Some(target) => {
                let word = self.class_word(target);
                let answer = self.is_instance(operand, word, Some(target), is_cast);
                self.b.ins().uextend(types::I32, answer)
            }
            // Only null has come here so far.
            None => {
                let is_null = self.is(IntCC::Equal, object, 0);
                self.guard(is_null, Purpose::WrongGuess);
                self.int(is_cast.into())
            }
        };
        if !is_cast {
            self.drop_slots(1);
            return self.push(Kind::Int, answer);
        }
        self.guard(answer, Purpose::Throws);
        if let Some(target) = target.filter(|_| !operand.facts.is_exact) {
            self.learn(operand, |facts| (facts.class, facts.is_exact) = (Some(target), target.is_final));
        }
    }

    pub fn allocate(&mut self, instruction: Instruction) {
        let (method, opcode) = (self.top().method, instruction.opcode());
        let class = class_at(match opcode {
            op::NEWARRAY => self.engine.stubs.array_classes[usize::from(instruction.u8_at(1))].load(Relaxed),
            op::ANEWARRAY => method.link(instruction).third.load(Relaxed),
            _ => method.link(instruction).first.load(Relaxed),
        });
        let word = self.class_word(class);
        if opcode == op::MULTIANEWARRAY {
            let lengths = self.pop_arguments(instruction.u8_at(3).into());
            let address = self.pass_in_memory(&lengths, 0);
            let array = self.slow_path(SlowPath::NewMultiArray, &[word, address]);
            return self.push_known(Kind::Reference, array, Facts::exactly(class));
        }
        // A negative length reads as a huge one, which only the slow path has to tell apart.
        let length =
            (opcode != op::NEW).then(|| self.pop(Kind::Int)).map(|length| self.b.ins().uextend(types::I64, length));
        let size = match length {
            Some(length) => {
                let (bytes, alignment) =
                    (self.b.ins().ishl_imm_u(length, i64::from(class.shape.element_shift)), object::align(1) as i64);
                let padded = self.b.ins().iadd_imm_s(bytes, i64::from(ELEMENTS) + alignment - 1);
                self.b.ins().band_imm_s(padded, -alignment)
            }
            None => self.word(class.shape.size as usize),
        };
        let (thread, own) = (self.b.ins().get_pinned_reg(types::I64), self.own_memory);
        let [top, end] = [TLAB_TOP, TLAB_END].map(|offset| self.b.ins().load(types::I64, own, thread, offset));
        let new_top = self.b.ins().iadd(top, size);
        let fits = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, new_top, end);
        let slow = self.fork(fits, true);
        self.b.ins().store(own, new_top, thread, TLAB_TOP);
        let header = self.word((self.engine.queries.allocation_mark)(method, instruction.bci) as usize);
        self.b.ins().store(PLAIN, header, top, 0);
        self.b.ins().istore32(PLAIN, word, top, CLASS_WORD);
        length.into_iter().for_each(|length| _ = self.b.ins().istore32(PLAIN, length, top, LENGTH));
        let object = self.b.ins().ushr_imm_u(top, i64::from(object::shift()));
        self.push_known(Kind::Reference, object, Facts::exactly(class));
        let fast = self.suspend();

        self.enter(slow);
        let object = self.slow_path(
            if length.is_some() { SlowPath::NewArray } else { SlowPath::NewInstance },
            &[word, length.unwrap_or(word)],
        );
        self.push_known(Kind::Reference, object, Facts::exactly(class));
        let slow = self.suspend_cold();
        self.merge(vec![fast, slow], false);
    }

    pub fn monitor(&mut self, enters: bool, object: Value) {
        let path = if enters { SlowPath::MonitorEnter } else { SlowPath::MonitorExit };
        let stub = self.word(self.engine.stubs.shims[path as usize]);
        self.safepoint(stub, &[object]);
    }

    pub fn lock_method(&mut self) {
        let method = self.top().method;
        let object = if method.is_static() { None } else { self.copy(1) };
        let object = object.unwrap_or_else(|| {
            let mirror = self.load_root(low_address(&method.holder.shape.mirror));
            self.operand(Kind::Reference, mirror, Facts::NON_NULL)
        });
        self.top().slots[LOCK] = Some(object);
        self.monitor(true, object.value());
    }

    pub fn unlock_method(&mut self) {
        let object = self.copy(LOCK).expect("a lock").value();
        self.top().slots[LOCK] = None;
        self.monitor(false, object);
    }
}

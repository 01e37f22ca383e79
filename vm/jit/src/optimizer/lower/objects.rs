//! Operations on memory: fields, elements, `Unsafe`, allocation and locks.

use std::sync::atomic::AtomicU64;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, Value, types};
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::memory::low_address;
use rjvm_heap::object::{self, mark};
use rjvm_heap::{Shape, barrier};

use super::{FLAGS, Lowerer, machine_type};
use crate::optimized::{LEAST_CACHED, boxed_offset};
use crate::optimizer::graph::{Allocation, Id, Location, Op};
use crate::x64::offsets::*;
use crate::{Intrinsic, LockStack, MethodCode, SlowPath};

/// The integer type that holds a kind in an object.
fn stored_type(kind: Kind) -> ir::Type {
    ir::Type::int_with_byte_size(kind.size() as u16).expect("a kind that has a size")
}

impl Lowerer<'_, '_> {
    pub fn object_operation(&mut self, id: Id) -> Option<Value> {
        let node = &self.graph[id];
        Some(match node.op {
            Op::Length => {
                let array = self.argument(id, 0);
                self.ins().load(types::I32, FLAGS, array, LENGTH)
            }
            Op::ClassOf => {
                let object = self.argument(id, 0);
                self.class_of(object)
            }
            Op::Mirrored(_) => {
                let mirror = self.argument(id, 0);
                self.ins().uload32(FLAGS, mirror, MIRRORED)
            }
            Op::ClassField(offset, kind) => {
                let class = self.argument(id, 0);
                if node.kind == Kind::Long {
                    self.ins().uload32(FLAGS, class, offset)
                } else {
                    self.load(kind, class, offset)
                }
            }
            Op::VirtualMethod(method) => {
                let class = self.argument(id, 0);
                self.ins().uload32(FLAGS, class, method.vtable_offset as i32)
            }
            Op::InterfaceMethod(method) => {
                let class = self.argument(id, 0);
                self.interface_method(class, method)
            }
            Op::CurrentThread => {
                let thread = self.thread();
                self.load_reference(thread, THREAD_OBJECT)
            }
            Op::Load(location) | Op::Reread(location) => {
                let (base, offset) = self.cell(id, location);
                self.load(location.kind, base, offset)
            }
            Op::Store(location) => {
                let (base, offset) = self.cell(id, location);
                self.store(location.kind, base, offset, *node.arguments.last()?, location.is_volatile);
                return None;
            }
            Op::Char => {
                let (base, offset) = self.element(Kind::Char, node.arguments[0], node.arguments[1]);
                let Some(&value) = node.arguments.get(2) else { return Some(self.load(Kind::Char, base, offset)) };
                self.store(Kind::Char, base, offset, value, false);
                return None;
            }
            Op::SameBytes => self.same_bytes(id),
            Op::Access(intrinsic) | Op::PlainAccess(intrinsic) => return self.access(intrinsic, id),
            Op::Copy(kind) => {
                self.copy(kind, id);
                return None;
            }
            Op::New(allocation) => self.allocate(allocation, id),
            Op::Box(allocation) => self.box_number(allocation, id),
            Op::Monitor { enters, .. } => {
                self.monitor(enters, id);
                return None;
            }
            Op::Tick => {
                static COUNTER: AtomicU64 = AtomicU64::new(0);
                let (address, one) = (self.word(COUNTER.as_ptr() as usize), self.number(Kind::Int, 1));
                self.ins().atomic_rmw(types::I32, FLAGS, AtomicRmwOp::Add, address, one)
            }
            other => unreachable!("{other:?} has no code"),
        })
    }

    pub fn class_of(&mut self, object: Value) -> Value {
        let word = self.ins().uload32(FLAGS, object, CLASS_WORD);
        self.ins().band_imm_s(word, -(Shape::ALIGNMENT as i64))
    }

    fn interface_method(&mut self, class: Value, method: &'static MethodCode) -> Value {
        let (done, wanted) = (self.next_block(), low_address(method));
        for (probe, offset) in method.itable_offsets.into_iter().enumerate() {
            let (entry, miss) = (self.ins().load(types::I64, FLAGS, class, offset as i32), self.new_block(true));
            let key = self.ins().ireduce(types::I32, entry);
            let is_hit = self.is(IntCC::Equal, key, wanted.into());
            let hit = self.new_block(self.is_cold || probe > 0);
            self.branch_on(is_hit, hit, miss);
            self.cursor.goto_bottom(hit);
            let cached = self.ins().ushr_imm_u(entry, 32);
            self.jump(done, &[cached]);
            self.cursor.goto_bottom(miss);
        }
        let wanted = self.word(wanted as usize);
        let found = self.ask(self.engine.stubs.preserving_select, class, wanted);
        self.jump(done, &[found]);
        self.cursor.goto_bottom(done);
        self.parameter(done, Kind::Long)
    }

    /// The index has been checked.
    fn element(&mut self, kind: Kind, array: Id, index: Id) -> (Value, i32) {
        let (array, shift) = (self.value(array), kind.size().ilog2());
        if let Some(index @ 0..0x100_0000) = self.graph.integer(index) {
            return (array, ELEMENTS + ((index as i32) << shift));
        }
        let index = self.value(index);
        let offset = self.bytes(index, shift);
        (self.ins().iadd(offset, array), ELEMENTS)
    }

    /// A count that isn't negative, as a word, times a power of two.
    fn bytes(&mut self, count: Value, shift: u32) -> Value {
        let count = self.ins().uextend(types::I64, count);
        if shift == 0 { count } else { self.ins().ishl_imm_u(count, i64::from(shift)) }
    }

    fn cell(&mut self, id: Id, location: Location) -> (Value, i32) {
        let arguments = &self.graph[id].arguments;
        match location.field {
            Some(field) => (self.value(arguments[0]), field.offset as i32),
            None => self.element(location.kind, arguments[0], arguments[1]),
        }
    }

    /// Cranelift keeps loads in order, and so does the processor, so a volatile one is no different.
    pub fn load(&mut self, kind: Kind, base: Value, offset: i32) -> Value {
        match kind {
            Kind::Reference => self.load_reference(base, offset),
            Kind::Boolean => self.ins().uload8(types::I32, FLAGS, base, offset),
            Kind::Byte => self.ins().sload8(types::I32, FLAGS, base, offset),
            Kind::Char => self.ins().uload16(types::I32, FLAGS, base, offset),
            Kind::Short => self.ins().sload16(types::I32, FLAGS, base, offset),
            _ => self.ins().load(machine_type(kind), FLAGS, base, offset),
        }
    }

    /// A value as the integer that an object holds.
    fn stored(&mut self, kind: Kind, id: Id) -> Value {
        let value = self.value(id);
        match kind {
            Kind::Int | Kind::Long => value,
            Kind::Float | Kind::Double => self.bitcast(stored_type(kind), value),
            Kind::Reference => {
                let compressed = self.encode(value);
                self.ins().ireduce(types::I32, compressed)
            }
            _ => self.ins().ireduce(stored_type(kind), value),
        }
    }

    fn store(&mut self, kind: Kind, base: Value, offset: i32, id: Id, is_volatile: bool) {
        let stored = match self.graph.integer(id) {
            Some(bits) => {
                self.ins().iconst(stored_type(kind), (bits as u64 & u64::MAX >> (64 - 8 * kind.size())) as i64)
            }
            None if matches!(kind, Kind::Float | Kind::Double) && !is_volatile => self.value(id),
            None => self.stored(kind, id),
        };
        if is_volatile {
            let address = self.ins().iadd_imm_s(base, i64::from(offset));
            self.ins().atomic_rmw(stored_type(kind), FLAGS, AtomicRmwOp::Xchg, address, stored);
        } else {
            self.ins().store(FLAGS, stored, base, offset);
        }
        if kind == Kind::Reference && self.graph.integer(id).is_none() {
            let address = self.ins().iadd_imm_s(base, i64::from(offset));
            barrier::after_store(self, address);
        }
    }

    fn access(&mut self, intrinsic: Intrinsic, id: Id) -> Option<Value> {
        let node = &self.graph[id];
        if let Intrinsic::Fence { is_full } = intrinsic {
            is_full.then(|| self.ins().fence());
            return None;
        }
        let [object, offset] = [0, 1].map(|index| self.argument(id, index));
        let address = self.ins().iadd(object, offset);
        Some(match intrinsic {
            Intrinsic::Load(Kind::Boolean) => {
                let byte = self.load(Kind::Boolean, address, 0);
                let is_set = self.is(IntCC::NotEqual, byte, 0);
                self.ins().uextend(types::I32, is_set)
            }
            Intrinsic::Load(kind) => self.load(kind, address, 0),
            Intrinsic::Store { kind, is_volatile } => {
                self.store(kind, address, 0, node.arguments[2], is_volatile);
                return None;
            }
            Intrinsic::GetAndAdd(kind) => {
                let amount = self.argument(id, 2);
                self.ins().atomic_rmw(stored_type(kind), FLAGS, AtomicRmwOp::Add, address, amount)
            }
            Intrinsic::CompareAndSet(kind) | Intrinsic::CompareAndExchange(kind) => {
                let [expected, new] = [2, 3].map(|index| self.stored(kind, node.arguments[index]));
                let found = self.ins().atomic_cas(FLAGS, address, expected, new);
                (kind == Kind::Reference).then(|| barrier::after_store(self, address));
                if intrinsic == Intrinsic::CompareAndSet(kind) {
                    let was_set = self.ins().icmp(IntCC::Equal, found, expected);
                    self.ins().uextend(types::I32, was_set)
                } else if kind == Kind::Reference {
                    let compressed = self.ins().uextend(types::I64, found);
                    self.decode(compressed)
                } else {
                    found
                }
            }
            other => unreachable!("{other:?} is no access"),
        })
    }

    /// Compares whole words, from the last back to the first. What follows an array's last element is zero.
    fn same_bytes(&mut self, id: Id) -> Value {
        let [first, second] = [0, 1].map(|index| self.argument(id, index));
        let [compares, differs, same, done] = [(); 4].map(|()| self.next_block());
        let [length, other] = [first, second].map(|array| self.ins().uload32(FLAGS, array, LENGTH));
        let is_as_long = self.ins().icmp(IntCC::Equal, length, other);
        self.unless(is_as_long, differs);
        let padded = self.ins().iadd_imm_s(length, 7);
        let end = self.ins().band_imm_s(padded, -8);
        self.jump(compares, &[end]);
        self.cursor.goto_bottom(compares);
        let end = self.parameter(compares, Kind::Long);
        self.unless(end, same);
        let [ours, theirs] = [first, second].map(|array| {
            let address = self.ins().iadd(array, end);
            self.ins().load(types::I64, FLAGS, address, ELEMENTS - 8)
        });
        let is_equal = self.ins().icmp(IntCC::Equal, ours, theirs);
        self.unless(is_equal, differs);
        let rest = self.ins().iadd_imm_s(end, -8);
        self.jump(compares, &[rest]);
        for (block, answer) in [(differs, 0), (same, 1)] {
            self.cursor.goto_bottom(block);
            let answer = self.number(Kind::Int, answer);
            self.jump(done, &[answer]);
        }
        self.cursor.goto_bottom(done);
        self.parameter(done, Kind::Int)
    }

    fn copy(&mut self, kind: Kind, id: Id) {
        extern "C" fn move_bytes(to: *mut u8, from: *const u8, size: usize) {
            // SAFETY: the code has checked both ranges. `memmove` never tears an aligned element.
            unsafe { std::ptr::copy(from, to, size) }
        }
        extern "C" fn move_references(to: *mut u8, from: *const u8, size: usize) {
            move_bytes(to, from, size);
            barrier::stored_in(to as usize..to as usize + size);
        }
        let arguments = &self.graph[id].arguments;
        let [from, to] = [0, 2].map(|array| {
            let (base, offset) = self.element(kind, arguments[array], arguments[array + 1]);
            self.ins().iadd_imm_s(base, i64::from(offset))
        });
        let length = self.argument(id, 4);
        let size = self.bytes(length, kind.size().ilog2());
        let function = if kind == Kind::Reference { move_references } else { move_bytes };
        self.call_c(function as usize, &[to, from, size], &[]);
    }

    /// Takes memory from the thread's buffer and gives it a header, or goes to `slow`.
    fn bump(&mut self, Allocation { class, mark, .. }: Allocation, size: Value, slow: ir::Block) -> Value {
        let thread = self.thread();
        let top = self.ins().load(types::I64, FLAGS, thread, TLAB_TOP);
        let new_top = self.ins().iadd(top, size);
        let end = self.ins().load(types::I64, FLAGS, thread, TLAB_END);
        let fits = self.ins().icmp(IntCC::UnsignedLessThanOrEqual, new_top, end);
        self.unless(fits, slow);
        let (thread, header) = (self.thread(), self.word(mark as usize));
        self.ins().store(FLAGS, new_top, thread, TLAB_TOP);
        self.ins().store(FLAGS, header, top, 0);
        let word = self.number(Kind::Int, low_address(class).into());
        self.ins().store(FLAGS, word, top, CLASS_WORD);
        top
    }

    /// If the thread's buffer is full, the runtime calls the method that boxes.
    fn box_number(&mut self, allocation: Allocation, id: Id) -> Value {
        let (argument, root) = (self.graph[id].arguments[0], allocation.cache.expect("a box has a cache"));
        let (kind, number) = (self.graph[argument].kind, self.value(argument));
        let (slow, cached, done) = (self.new_block(true), self.next_block(), self.next_block());
        let index = self.ins().iadd_imm_s(number, -LEAST_CACHED);
        let count = self.graph.objects[root].length.expect("a cache is an array");
        let is_new = self.is(IntCC::UnsignedGreaterThanOrEqual, index, count as i64);
        self.unless(is_new, cached);
        let size = self.word(allocation.class.shape.size as usize);
        let new = self.bump(allocation, size, slow);
        self.ins().store(FLAGS, number, new, boxed_offset(kind) as i32);
        self.jump(done, &[new]);

        self.cursor.goto_bottom(cached);
        let root = self.word(root as usize);
        let array = self.load_reference(root, 0);
        let offset = if kind == Kind::Long { self.ins().ishl_imm_u(index, 2) } else { self.bytes(index, 2) };
        let element = self.ins().iadd(offset, array);
        let old = self.load_reference(element, ELEMENTS);
        self.jump(done, &[old]);

        self.cursor.goto_bottom(done);
        let boxed = self.parameter(done, Kind::Reference);
        let operands = |this: &mut Self| {
            let slots = this.slots_of(&[argument]);
            vec![this.argument(id, 1), this.pass_in_memory(&slots, 0)]
        };
        self.rarely(id, slow, Some(boxed), SlowPath::Invoke, operands).expect("a box is a result")
    }

    fn allocate(&mut self, allocation: Allocation, id: Id) -> Value {
        let class = allocation.class;
        let length = self.graph[id].arguments.first().copied();
        let fixed = length.and_then(|length| usize::try_from(self.graph.integer(length)?).ok());
        let length = length.map(|length| self.value(length));
        let size = match (length, fixed) {
            (None, _) => self.word(class.shape.size as usize),
            (_, Some(length)) => self.word(class.shape.array_size(length)),
            // A negative length reads as a huge one, which only the slow path has to tell apart.
            (Some(length), _) => {
                let (bytes, alignment) =
                    (self.bytes(length, class.shape.element_shift.into()), object::align(1) as i64);
                let padded = self.ins().iadd_imm_s(bytes, i64::from(ELEMENTS) + alignment - 1);
                self.ins().band_imm_s(padded, -alignment)
            }
        };
        let slow = self.new_block(true);
        let top = self.bump(allocation, size, slow);
        length.into_iter().for_each(|length| _ = self.ins().store(FLAGS, length, top, LENGTH));
        let path = if length.is_some() { SlowPath::NewArray } else { SlowPath::NewInstance };
        let operands = |this: &mut Self| {
            let length = length.map(|length| this.bytes(length, 0));
            [this.word(low_address(class) as usize)].into_iter().chain(length).collect()
        };
        self.rarely(id, slow, Some(top), path, operands).expect("an allocation has a result")
    }

    /// The common cases of the lock stack: an object that is on top of it, or that no one holds.
    fn monitor(&mut self, enters: bool, id: Id) {
        let (object, thread, slow, done) =
            (self.argument(id, 0), self.thread(), self.new_block(true), self.next_block());
        let compressed = self.encode(object);
        let compressed = self.ins().ireduce(types::I32, compressed);
        let top = self.ins().uload32(FLAGS, thread, LOCK_TOP);
        let offset = self.ins().ishl_imm_u(top, 2);
        let entry = self.ins().iadd(thread, offset);
        let may_go_on = if enters {
            self.is(IntCC::UnsignedLessThan, top, LockStack::CAPACITY as i64)
        } else {
            let last = self.ins().load(types::I32, FLAGS, entry, LOCKS);
            self.ins().icmp(IntCC::Equal, last, compressed)
        };
        self.unless(may_go_on, slow);
        let below = self.ins().load(types::I32, FLAGS, entry, if enters { LOCKS } else { LOCKS - 4 });
        let is_outermost = self.ins().icmp(IntCC::NotEqual, below, compressed);
        self.unless(is_outermost, done);
        let header = self.ins().load(types::I64, FLAGS, object, 0);
        let rest = self.ins().band_imm_s(header, !mark::LOCK_MASK as i64);
        let states = if enters { [mark::UNLOCKED, mark::LOCKED] } else { [mark::LOCKED, mark::UNLOCKED] };
        let [from, to] = states.map(|state| self.ins().iadd_imm_s(rest, state as i64));
        let found = self.ins().atomic_cas(FLAGS, object, from, to);
        let was_swapped = self.ins().icmp(IntCC::Equal, found, from);
        self.branch_on(was_swapped, done, slow);
        self.cursor.goto_bottom(done);
        enters.then(|| self.ins().store(FLAGS, compressed, entry, LOCKS + 4));
        let (thread, top) = (self.thread(), self.ins().iadd_imm_s(top, if enters { 1 } else { -1 }));
        self.ins().istore32(FLAGS, top, thread, LOCK_TOP);
        let path = if enters { SlowPath::MonitorEnter } else { SlowPath::MonitorExit };
        self.rarely(id, slow, None, path, |this| vec![this.encode(object)]);
    }
}

impl barrier::Machine for Lowerer<'_, '_> {
    type Word = Value;

    fn shift_right(&mut self, word: Value, bits: u8) -> Value {
        self.ins().ushr_imm_u(word, i64::from(bits))
    }

    fn store_byte(&mut self, word: Value, offset: i32, byte: u8) {
        let byte = self.ins().iconst(types::I8, i64::from(byte));
        self.ins().store(FLAGS, byte, word, offset);
    }
}

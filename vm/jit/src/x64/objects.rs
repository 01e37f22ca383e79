//! Templates for constants, fields, arrays, allocation, type checks and monitors.

use std::sync::atomic::Ordering::Relaxed;

use dynasmrt::DynamicLabel;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::memory::low_address;
use rjvm_heap::object::{self, mark};

use super::assembler::*;
use super::emitter::{Emitter, Site};
use super::offsets::*;
use super::operands::Value;
use crate::frame::METHOD;
use crate::{Dispatch, MethodCode, SlowPath};

/// Commonest first, since the interpreter tries them in turn.
const FIELD_KINDS: [Kind; 9] = {
    use Kind::*;
    [Reference, Int, Boolean, Byte, Long, Char, Double, Float, Short]
};

/// The class that a link word holds, if that is known.
fn known_class(class: Value) -> Option<&'static Dispatch> {
    // SAFETY: templates pass link words that hold classes.
    if let Value::Constant(address) = class { unsafe { crate::metadata::from_low(address as u32) } } else { None }
}

impl Emitter<'_> {
    pub fn check_not_null(&mut self, value: Value, register: Register) {
        if !self.baseline().is_some_and(|baseline| baseline.is_never_null(value)) {
            let null = self.throwing(SlowPath::NullPointer);
            x64!(self.a; test Rd(register), Rd(register); jz =>null);
        }
    }

    /// Pops a reference that must not be null.
    pub fn pop_object(&mut self, scratch: Register) -> Register {
        let value = self.pop(Kind::Reference);
        let register = self.in_register_or(value, scratch);
        self.check_not_null(value, register);
        register
    }

    /// Loads the reference in the class root whose address is in a link word.
    pub fn load_root(&mut self, site: Site, word: i32, to: Register) {
        match self.link_word(site, word, to) {
            Value::Constant(address) => x64!(self.a; mov Rd(to), DWORD [address as i32]),
            _ => x64!(self.a; mov Rd(to), [Rq(to)]),
        }
    }

    pub fn load_constant(&mut self) {
        let kind = self.pushed_kind();
        let source = self.baseline().and_then(|baseline| baseline.reading.source);
        let number =
            source.zip(self.instruction()).and_then(|(source, ldc)| source.constants.get(ldc.constant()).number());
        if let Some((kind, bits)) = number {
            return self.push(kind, Value::Constant(bits));
        }
        let site = self.site();
        let kinds: &[Kind] = if self.opcode == op::LDC2_W { &[Kind::Long] } else { &[Kind::Reference, Kind::Int] };
        self.for_kind(kind, kinds, Address(RBX, KIND), |e, kind| {
            let register = e.free_register();
            match (kind, site) {
                (Kind::Reference, _) => e.load_root(site, SECOND, register),
                (_, Site::Dynamic) => e.a.load_slot(register, Address(RBX, SECOND)),
                (_, Site::Known(link)) => e.a.constant(register, link.number()),
            }
            e.push(kind, Value::Register(register));
        });
    }

    pub fn access_field(&mut self) {
        let is_static = matches!(self.opcode, op::GETSTATIC | op::PUTSTATIC);
        let is_store = matches!(self.opcode, op::PUTSTATIC | op::PUTFIELD);
        let source = self.baseline().and_then(|baseline| baseline.reading.source);
        let field =
            source.zip(self.instruction()).and_then(|(source, access)| source.constants.member(access.constant()));
        let site = self.site();
        self.for_kind(field.map(|field| Kind::of(field.descriptor)), &FIELD_KINDS, Address(RBX, KIND), |e, kind| {
            let value = is_store.then(|| e.pop(kind));
            let object = if is_static {
                e.load_root(site, SECOND, RAX);
                RAX
            } else {
                e.pop_object(RAX)
            };
            e.a.decode(RAX, object);
            let address = match e.link_word(site, FIRST, RCX) {
                Value::Constant(offset) => Address(RAX, offset as i32),
                _ => {
                    x64!(e.a; add rax, rcx);
                    Address(RAX, 0)
                }
            };
            let Some(value) = value else { return e.push_loaded(kind, address) };
            e.store_value(kind, address, value);
            match site {
                Site::Known(link) if link.detail.load(Relaxed) == 0 => {}
                Site::Known(_) => e.a.fence(),
                Site::Dynamic => {
                    let (volatile, back) = e.detour(|e| e.a.fence());
                    x64!(e.a; cmp BYTE [rbx + DETAIL], 0; jne =>volatile; =>back);
                }
            }
        });
    }

    /// Uses `rdx`.
    pub fn store_value(&mut self, kind: Kind, address: Address, value: Value) {
        let Address(base, offset) = address;
        match (kind, value) {
            (Kind::Reference, Value::Constant(0)) => x64!(self.a; mov DWORD [Rq(base) + offset], 0),
            (Kind::Double, Value::Vector(vector)) => x64!(self.a; movsd QWORD [Rq(base) + offset], Rx(vector)),
            (Kind::Boolean, _) => {
                self.load_into(RDX, value);
                self.a.narrow(kind, RDX);
                self.a.store(kind, address, RDX);
            }
            _ => {
                let register = self.in_register_or(value, RDX);
                self.a.store(kind, address, register);
            }
        }
    }

    /// Pops an index and an array, and checks both. The array's address is left in `r8`.
    fn pop_element(&mut self) -> Register {
        let index = self.pop(Kind::Int);
        let array = self.pop_object(R8);
        let index = self.in_register_or(index, RAX);
        self.a.decode(R8, array);
        let outside = self.cold(move |e| {
            x64!(e.a; mov eax, Rd(index); mov ecx, [r8 + LENGTH]);
            e.slow_path(SlowPath::IndexOutOfBounds);
        });
        x64!(self.a; cmp Rd(index), [r8 + LENGTH]; jae =>outside);
        index
    }

    fn element_address(&mut self, kind: Kind, to: Register, index: Register) -> Address {
        match kind.size() {
            1 => x64!(self.a; lea Rq(to), [r8 + Rq(index) * 1]),
            2 => x64!(self.a; lea Rq(to), [r8 + Rq(index) * 2]),
            4 => x64!(self.a; lea Rq(to), [r8 + Rq(index) * 4]),
            _ => x64!(self.a; lea Rq(to), [r8 + Rq(index) * 8]),
        }
        Address(to, ELEMENTS)
    }

    pub fn load_element(&mut self, kind: Kind) {
        let index = self.pop_element();
        let address = self.element_address(kind, RAX, index);
        self.push_loaded(kind, address);
    }

    pub fn store_element(&mut self, kind: Kind) {
        let mut value = self.pop(kind);
        let index = self.pop_element();
        let needs_check = kind == Kind::Reference && value != Value::Constant(0);
        if needs_check || kind == Kind::Byte {
            x64!(self.a; mov ecx, [r8 + CLASS_WORD]; and ecx, -(rjvm_heap::Shape::ALIGNMENT as i32));
        }
        let address = self.element_address(kind, R8, index);
        if kind == Kind::Byte {
            self.load_into(RDX, value);
            x64!(self.a; and dl, [rcx + BYTE_MASK]);
            value = Value::Register(RDX);
        } else if needs_check {
            let (object, fits) = (self.in_register_or(value, R9), self.a.label());
            let misfit = self.cold(move |e| {
                e.a.copy(RAX, object);
                e.slow_path(SlowPath::ArrayStore);
            });
            x64!(self.a; test Rd(object), Rd(object); jz =>fits; mov ecx, [rcx + COMPONENT]);
            self.check_subtype(object, Value::Register(RCX), misfit);
            self.a.bind(fits);
            value = Value::Register(object);
        }
        self.store_value(kind, address, value);
    }

    pub fn array_length(&mut self) {
        let (array, length) = (self.pop_object(RAX), self.free_register());
        self.a.load_word(length, array, LENGTH);
        self.push(Kind::Int, Value::Register(length));
    }

    /// Goes to `failure` unless the object is of the class, which is a constant or in `rcx`.
    fn check_subtype(&mut self, object: Register, class: Value, failure: DynamicLabel) {
        self.a.load_class(RAX, object);
        let known = known_class(class);
        match (known, class) {
            (Some(known), Value::Constant(address)) => {
                x64!(self.a; cmp DWORD [rax + known.check_offset as i32], address as i32)
            }
            _ => x64!(self.a; mov edx, [rcx + CHECK_OFFSET]; cmp [rax + rdx], ecx),
        }
        if known.is_some_and(|known| known.filter_bits == 0) {
            return x64!(self.a; jne =>failure);
        }
        let (search, back) = self.detour(move |e| {
            e.load_into(RCX, class);
            e.a.call(e.stubs.is_subtype);
            x64!(e.a; jne =>failure);
        });
        x64!(self.a; jne =>search; =>back);
    }

    /// `checkcast` and `instanceof`. Neither resolves its class for null.
    pub fn check_type(&mut self) {
        let is_known = self.known_link().is_some();
        if !is_known {
            self.spill();
        }
        let (value, done) = (self.stack[self.stack.len() - 1], self.a.label());
        let object = self.in_register_or(value, R8);
        // Nothing may be spilled from here on, since the null path would skip it.
        let failure = self.a.label();
        x64!(self.a; test Rd(object), Rd(object); jz =>if self.opcode == op::CHECKCAST { done } else { failure });
        let site = self.site();
        if !is_known {
            self.load_into(object, value);
        }
        let class = self.link_word(site, FIRST, RCX);
        if self.opcode == op::CHECKCAST {
            let failure = self.cold(move |e| {
                e.a.copy(RAX, object);
                e.load_into(RCX, class);
                e.slow_path(SlowPath::ClassCast);
            });
            self.check_subtype(object, class, failure);
            return self.a.bind(done);
        }
        self.check_subtype(object, class, failure);
        x64!(self.a; mov eax, 1; jmp =>done; =>failure; xor eax, eax; =>done);
        self.pop(Kind::Reference);
        self.push_from(Kind::Int, RAX);
    }

    /// Puts a new object's mark word in `r9`. The interpreter leaves an instruction's first object to
    /// the slow path, which numbers the site.
    fn load_mark(&mut self, slow: DynamicLabel) {
        if let Some((baseline, instruction)) = self.baseline().zip(self.instruction()) {
            // SAFETY: a method that is being compiled lives in its class's metadata.
            let method = unsafe { MethodCode::at(low_address(baseline.reading)) }.expect("a method");
            let queries = self.stubs.queries.expect("the stubs are generated");
            return self.a.constant(R9, (queries.allocation_mark)(method, instruction.bci));
        }
        x64!(self.a
            ; mov eax, [rbp + METHOD]; mov r9, r14; sub r9, [rax + BYTECODE]
            ; mov eax, [rax + ALLOCATION_SITES]; test eax, eax; jz =>slow
            ; mov r9d, [rax + r9 * 4]; test r9d, r9d; jz =>slow
            ; shl r9, mark::SITE_SHIFT as i8; or r9, mark::UNLOCKED as i32
        );
    }

    /// Takes `rdx` bytes from the thread's buffer, which is already zeroed. The new object is in `eax`.
    fn allocate(&mut self, class: Value, length: Option<Register>, slow: DynamicLabel) {
        self.load_mark(slow);
        x64!(self.a
            ; mov rax, [r15 + TLAB_TOP]; add rdx, rax; cmp rdx, [r15 + TLAB_END]; ja =>slow
            ; mov [r15 + TLAB_TOP], rdx; mov [rax], r9
        );
        let class = self.in_register_or(class, RDX);
        x64!(self.a; mov [rax + CLASS_WORD], Rd(class));
        if let Some(length) = length {
            x64!(self.a; mov [rax + LENGTH], Rd(length));
        }
        if object::shift() != 0 {
            x64!(self.a; shr rax, object::shift() as i8);
        }
    }

    fn allocation_detour(&mut self, path: SlowPath, class: Value) -> (DynamicLabel, DynamicLabel) {
        self.detour(move |e| {
            e.load_into(RAX, class);
            e.slow_path(path);
        })
    }

    pub fn new_instance(&mut self) {
        self.spill();
        let site = self.site();
        let class = self.link_word(site, FIRST, R8);
        match known_class(class) {
            Some(known) => self.a.constant(RDX, known.shape.size.into()),
            None => x64!(self.a; mov edx, [r8 + INSTANCE_SIZE]),
        }
        let (slow, done) = self.allocation_detour(SlowPath::NewInstance, class);
        self.allocate(class, None, slow);
        self.a.bind(done);
        self.push_from(Kind::Reference, RAX);
    }

    pub fn new_array(&mut self) {
        self.spill();
        let classes = self.stubs.array_classes;
        let class = match (self.opcode, self.instruction()) {
            (op::NEWARRAY, Some(new)) => Value::Constant(classes[usize::from(new.u8_at(1))].load(Relaxed).into()),
            (op::NEWARRAY, None) => {
                x64!(self.a; movzx eax, BYTE [r14 + 1]; mov r8d, [rax * 4 + classes.as_ptr() as i32]);
                Value::Register(R8)
            }
            _ => {
                let site = self.site();
                self.link_word(site, THIRD, R8)
            }
        };
        // A negative length reads as a huge one, which only the slow path has to tell apart.
        let length = self.pop(Kind::Int);
        self.load_into(RDX, length);
        match known_class(class) {
            Some(known) => x64!(self.a; shl rdx, known.shape.element_shift as i8),
            None => x64!(self.a; movzx ecx, BYTE [r8 + ELEMENT_SHIFT]; shl rdx, cl),
        }
        self.load_into(RCX, length);
        let alignment = object::align(1) as i32;
        x64!(self.a; add rdx, ELEMENTS + alignment - 1; and rdx, -alignment);
        let (slow, done) = self.allocation_detour(SlowPath::NewArray, class);
        self.allocate(class, Some(RCX), slow);
        self.a.bind(done);
        self.push_from(Kind::Reference, RAX);
    }

    pub fn new_multi_array(&mut self) {
        self.spill();
        let site = self.site();
        let class = self.link_word(site, FIRST, RAX);
        self.load_into(RAX, class);
        match self.instruction() {
            Some(new) => self.stack.truncate(self.stack.len() - usize::from(new.u8_at(3))),
            // The slow path still finds the lengths, since it goes by the reference map.
            None => x64!(self.a; movzx ecx, BYTE [r14 + 3]; lea r13, [r13 + rcx * 8]),
        }
        let Address(base, offset) = self.slot(self.stack.len());
        x64!(self.a; lea rcx, [Rq(base) + offset]);
        self.slow_path(SlowPath::NewMultiArray);
        self.push_from(Kind::Reference, RAX);
    }

    pub fn monitor(&mut self) {
        self.spill();
        self.pop_object(RAX);
        let stub = if self.opcode == op::MONITORENTER { self.stubs.lock } else { self.stubs.unlock };
        self.at_safepoint(|a| a.call(stub));
    }
}

//! A code buffer, and the instruction sequences that stubs and templates share.

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, VecAssembler};
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::metadata::Metadata;
use rjvm_heap::{Shape, barrier, object};

use super::offsets::*;

pub type Register = u8;
pub const RAX: Register = 0;
pub const RCX: Register = 1;
pub const RDX: Register = 2;
pub const RBX: Register = 3;
pub const RBP: Register = 5;
pub const RSI: Register = 6;
pub const RDI: Register = 7;
pub const R8: Register = 8;
pub const R9: Register = 9;
pub const R10: Register = 10;
pub const R13: Register = 13;

/// The registers of the first four argument slots.
pub const ARGUMENTS: [Register; 4] = [RDX, RCX, R8, R9];

/// A base register and a displacement.
#[derive(Clone, Copy)]
pub struct Address(pub Register, pub i32);

/// In the order of the `if` opcodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
    Greater,
    LessOrEqual,
}

pub struct Assembler {
    pub code: VecAssembler<X64Relocation>,
    /// The ends of 32-bit displacements, with the addresses in the code cache that they lead to.
    far_targets: Vec<(usize, usize)>,
}

impl Assembler {
    pub fn new() -> Assembler {
        Assembler { code: VecAssembler::new(0), far_targets: Vec::new() }
    }

    pub fn offset(&self) -> usize {
        self.code.offset().0
    }

    pub fn label(&mut self) -> DynamicLabel {
        self.code.new_dynamic_label()
    }

    pub fn bind(&mut self, label: DynamicLabel) {
        x64!(self; =>label);
    }

    /// Copies the code to the code cache. `None` if that is full.
    pub fn try_install(self, owner: &Metadata) -> Option<usize> {
        self.try_install_aligned(owner, 32)
    }

    pub fn try_install_aligned(self, owner: &Metadata, alignment: usize) -> Option<usize> {
        let mut bytes = self.code.finalize().expect("every label is bound");
        let start = owner.allocate_code(bytes.len(), alignment)?;
        for (end, target) in self.far_targets {
            bytes[end - 4..end].copy_from_slice(&(target.wrapping_sub(start + end) as u32).to_le_bytes());
        }
        // SAFETY: the memory is fresh, and no thread runs it until its address is published.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), start as *mut u8, bytes.len()) };
        Some(start)
    }

    pub fn install(self) -> usize {
        // Stubs have chunks of their own, so that compiled methods can't use up their room.
        static STUBS: std::sync::LazyLock<&Metadata> = std::sync::LazyLock::new(Metadata::create);
        self.try_install(&STUBS).expect("the code cache is full")
    }

    fn far(&mut self, opcode: u8, target: usize) {
        self.code.extend([opcode, 0, 0, 0, 0]);
        self.far_targets.push((self.offset(), target));
    }

    pub fn call(&mut self, stub: usize) {
        self.far(0xe8, stub);
    }

    pub fn jump(&mut self, stub: usize) {
        self.far(0xe9, stub);
    }

    pub fn call_rust(&mut self, function: *const ()) {
        x64!(self; mov rax, QWORD function as i64; call rax);
    }

    pub fn jump_if(&mut self, condition: Condition, label: DynamicLabel) {
        match condition {
            Condition::Equal => x64!(self; je =>label),
            Condition::NotEqual => x64!(self; jne =>label),
            Condition::Less => x64!(self; jl =>label),
            Condition::GreaterOrEqual => x64!(self; jge =>label),
            Condition::Greater => x64!(self; jg =>label),
            Condition::LessOrEqual => x64!(self; jle =>label),
        }
    }

    /// A 64-bit move between a register and memory, in its shortest form: most code is these.
    fn transfer(&mut self, opcode: u8, register: Register, Address(base, offset): Address) {
        debug_assert!(base & 7 != 4, "this base needs an index byte");
        self.code.extend([0x48 | (register >> 3) << 2 | base >> 3, opcode]);
        let operands = (register & 7) << 3 | base & 7;
        match i8::try_from(offset) {
            Ok(short) => self.code.extend([0x40 | operands, short as u8]),
            Err(_) => {
                self.code.push(0x80 | operands);
                self.code.push_i32(offset);
            }
        }
    }

    pub fn load_slot(&mut self, register: Register, address: Address) {
        self.transfer(0x8b, register, address);
    }

    pub fn store_slot(&mut self, address: Address, register: Register) {
        self.transfer(0x89, register, address);
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        if to != from {
            x64!(self; mov Rq(to), Rq(from));
        }
    }

    /// Leaves the flags alone.
    pub fn constant(&mut self, register: Register, bits: u64) {
        match u32::try_from(bits) {
            Ok(short) => x64!(self; mov Rd(register), short as i32),
            Err(_) => x64!(self; mov Rq(register), QWORD bits as i64),
        }
    }

    /// Turns a reference into an address.
    pub fn decode(&mut self, to: Register, reference: Register) {
        match object::shift() {
            0 => self.copy(to, reference),
            3 => x64!(self; lea Rq(to), [Rq(reference) * 8]),
            shift => {
                self.copy(to, reference);
                x64!(self; shl Rq(to), shift as i8);
            }
        }
    }

    /// Loads a 32-bit field of the object that `reference` refers to.
    pub fn load_word(&mut self, to: Register, reference: Register, offset: i32) {
        match object::shift() {
            0 => x64!(self; mov Rd(to), [Rq(reference) + offset]),
            3 => x64!(self; mov Rd(to), [Rq(reference) * 8 + offset]),
            _ => {
                self.decode(to, reference);
                x64!(self; mov Rd(to), [Rq(to) + offset]);
            }
        }
    }

    pub fn load_class(&mut self, to: Register, reference: Register) {
        self.load_word(to, reference, CLASS_WORD);
        x64!(self; and Rd(to), -(Shape::ALIGNMENT as i32));
    }

    pub fn load(&mut self, kind: Kind, to: Register, Address(base, offset): Address) {
        match kind {
            Kind::Boolean => x64!(self; movzx Rd(to), BYTE [Rq(base) + offset]),
            Kind::Byte => x64!(self; movsx Rd(to), BYTE [Rq(base) + offset]),
            Kind::Char => x64!(self; movzx Rd(to), WORD [Rq(base) + offset]),
            Kind::Short => x64!(self; movsx Rd(to), WORD [Rq(base) + offset]),
            Kind::Long | Kind::Double => x64!(self; mov Rq(to), [Rq(base) + offset]),
            _ => x64!(self; mov Rd(to), [Rq(base) + offset]),
        }
    }

    /// Stores into an object, with the write barrier, which spoils the base register.
    pub fn store(&mut self, kind: Kind, address: Address, value: Register) {
        let Address(base, offset) = address;
        match kind.size() {
            1 => x64!(self; mov [Rq(base) + offset], Rb(value)),
            2 => x64!(self; mov [Rq(base) + offset], Rw(value)),
            4 => x64!(self; mov [Rq(base) + offset], Rd(value)),
            _ => x64!(self; mov [Rq(base) + offset], Rq(value)),
        }
        if kind == Kind::Reference {
            self.mark_card(address);
        }
    }

    pub fn mark_card(&mut self, Address(base, offset): Address) {
        if offset != 0 {
            x64!(self; add Rq(base), offset);
        }
        barrier::after_store(self, base);
    }

    /// Orders earlier stores before later loads. A locked add is cheaper than `mfence`.
    pub fn fence(&mut self) {
        x64!(self; lock add DWORD [rsp - 64], 0);
    }

    /// Cuts an int down to a smaller kind.
    pub fn narrow(&mut self, kind: Kind, register: Register) {
        match kind {
            Kind::Boolean => x64!(self; and Rd(register), 1),
            Kind::Byte => x64!(self; movsx Rd(register), Rb(register)),
            Kind::Char => x64!(self; movzx Rd(register), Rw(register)),
            Kind::Short => x64!(self; movsx Rd(register), Rw(register)),
            _ => {}
        }
    }

    /// Loads the argument registers from the slots at `rsi`.
    pub fn load_arguments(&mut self) {
        for (register, slot) in ARGUMENTS.into_iter().zip(0..) {
            self.load_slot(register, Address(RSI, -8 * slot));
        }
        self.copy_arguments_to_vectors();
    }

    /// For a caller that doesn't know which of them are floating-point.
    pub fn copy_arguments_to_vectors(&mut self) {
        for (register, vector) in ARGUMENTS.into_iter().zip(0u8..) {
            x64!(self; movq Rx(vector), Rq(register));
        }
    }
}

impl barrier::Machine for Assembler {
    type Word = u8;

    fn shift_right(&mut self, register: u8, bits: u8) -> u8 {
        x64!(self; shr Rq(register), bits as i8);
        register
    }

    fn store_byte(&mut self, register: u8, offset: i32, byte: u8) {
        x64!(self; mov BYTE [Rq(register) + offset], byte as i8);
    }
}

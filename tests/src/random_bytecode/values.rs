//! Code that pushes a value, and code that consumes one.

use rjvm_classfile::descriptor::Kind::{self, Double, Float, Int, Long, Reference};
use rjvm_classfile::op;

use super::{CELLS, DESCRIPTOR, Generator, KINDS, local, typed};

const EDGES: [i32; 12] = [0, 1, -1, 2, 7, 31, 32, 255, 256, 65536, i32::MAX, i32::MIN];

/// The loads and stores of the arrays of [`CELLS`], as distances from those for ints.
const ELEMENT_OPCODES: [u8; 9] = [5, 5, 6, 7, 0, 1, 2, 3, 4];

impl Generator<'_> {
    pub fn variable(&mut self, kind: Kind) -> u16 {
        match kind {
            Int => self.pick(&local::INTS),
            Long => local::LONG,
            Float => local::FLOAT,
            Double => local::DOUBLE,
            _ => local::OBJECT,
        }
    }

    /// An index of [`CELLS`] that holds this kind.
    fn cell(&mut self, kind: Kind) -> usize {
        match kind {
            Int => self.random.usize(..5),
            _ => 4 + usize::from(typed(0, kind)),
        }
    }

    /// Between numbers.
    pub fn convert(&mut self, from: Kind, to: Kind) {
        if from != to {
            let (from, to) = (typed(0, from), typed(0, to));
            self.emit(&[op::I2L + 3 * from + to - u8::from(to > from)]);
        }
    }

    /// An array and an index, which is seldom out of bounds.
    fn element(&mut self, cell: usize, depth: u32) {
        self.emit_member(op::GETSTATIC, &format!("array{cell}"), &format!("[{}", CELLS[cell]));
        self.value(Int, depth);
        let mask = if self.random.u8(..20) == 0 { 8 } else { 7 };
        self.emit(&[op::BIPUSH, mask, op::IAND]);
    }

    pub fn value(&mut self, kind: Kind, depth: u32) {
        let (cell, below) = (self.cell(kind), depth.saturating_sub(1));
        match self.random.u8(..if depth == 0 { 4 } else { 16 }) {
            0..3 => {
                let index = self.variable(kind);
                self.emit_local(op::ILOAD, kind, index);
            }
            3 if kind == Reference => self.emit(&[op::ACONST_NULL]),
            3 => {
                let edge = self.pick(&EDGES);
                let constant = self.file.integer(edge);
                self.emit_with(op::LDC_W, constant);
                self.convert(Int, kind);
            }
            4 => {
                self.emit_local(op::ILOAD, Reference, local::OWN);
                self.emit_member(op::GETFIELD, &format!("field{cell}"), CELLS[cell]);
            }
            5 => {
                self.element(cell, below);
                self.emit(&[op::IALOAD + ELEMENT_OPCODES[cell]]);
            }
            6 => {
                let (other, end) = (self.label(), self.label());
                self.jump_if(other, below);
                self.value(kind, below);
                self.branch(op::GOTO, end);
                self.place(other);
                self.value(kind, below);
                self.place(end);
            }
            7 => self.through_scratch(kind, below),
            _ if kind == Reference => self.object(below),
            8 | 9 => self.shuffled(kind, below),
            10 => {
                let from = self.pick(&KINDS[..4]);
                self.value(from, below);
                self.convert(from, kind);
            }
            11 | 12 if kind == Int => self.odd_int(below),
            _ => {
                self.value(kind, below);
                self.combine(kind, below);
            }
        }
    }

    fn object(&mut self, depth: u32) {
        match self.random.u8(..4) {
            0 => self.emit_local(op::ILOAD, Reference, local::OWN),
            1 => {
                let element = self.pick(&[Kind::Boolean, Kind::Byte, Int]);
                self.emit(&[op::ICONST_2, op::NEWARRAY, element as u8]);
            }
            _ => {
                self.emit_class(op::NEW, self.name);
                self.value(Int, depth);
                self.emit(&[op::SWAP, op::DUP_X1, op::SWAP]);
                self.emit_member(op::INVOKESPECIAL, "<init>", "(I)V");
            }
        }
    }

    /// The slots that it passes through have held other kinds, and halves of them.
    fn through_scratch(&mut self, kind: Kind, depth: u32) {
        let index = local::SCRATCH + self.random.u16(..2);
        self.value(kind, depth);
        self.emit_local(op::ISTORE, kind, index);
        self.emit_local(op::ILOAD, kind, index);
    }

    /// Changes the number on top of the stack by another.
    pub fn combine(&mut self, kind: Kind, depth: u32) {
        let is_integer = matches!(kind, Int | Long);
        match self.random.u8(..if is_integer { 8 } else { 5 }) {
            0..3 => {
                self.value(kind, depth);
                let operation = self.pick(&[op::IADD, op::ISUB, op::IMUL]);
                self.emit(&[typed(operation, kind)]);
            }
            3 => self.emit(&[typed(op::INEG, kind)]),
            4 => {
                self.value(Int, depth);
                if self.random.u8(..10) > 0 {
                    self.emit(&[op::ICONST_1, op::IOR]);
                }
                self.convert(Int, kind);
                let operation = self.pick(&[op::IDIV, op::IREM]);
                self.emit(&[typed(operation, kind)]);
            }
            5 => {
                self.value(Int, depth);
                let operation = self.pick(&[op::ISHL, op::ISHR, op::IUSHR]);
                self.emit(&[typed(operation, kind)]);
            }
            _ => {
                self.value(kind, depth);
                let operation = self.pick(&[op::IAND, op::IOR, op::IXOR]);
                self.emit(&[typed(operation, kind)]);
            }
        }
    }

    /// Copies a value under one of another kind, and consumes both that are then above it.
    fn shuffled(&mut self, kind: Kind, depth: u32) {
        let other = self.pick(&KINDS);
        self.value(other, depth);
        self.value(kind, depth);
        let first = if kind.slots() == 1 { op::DUP } else { op::DUP2 };
        self.emit(&[first + other.slots() as u8]);
        self.consume(kind);
        self.consume(other);
    }

    /// Ints that Java can't write.
    fn odd_int(&mut self, depth: u32) {
        match self.random.u8(..5) {
            0 => self.order(depth),
            1 => {
                self.value(Int, depth);
                let cell = self.pick(&CELLS[..4]);
                self.emit_member(op::INVOKESTATIC, "narrow", &format!("(I){cell}"));
            }
            2 => {
                self.value(Reference, depth);
                let class = self.pick(&[self.name, "[I", "[Z", "java/lang/Number", "java/io/Serializable"]);
                self.emit_class(op::INSTANCEOF, class);
            }
            3 => self.cast_if_it_fits(),
            _ if self.method > 0 && self.loops == 0 => {
                self.value(Int, depth);
                self.emit(&[op::ICONST_2, op::LLOAD_2]);
                self.value(Reference, depth);
                let callee = self.random.usize(..self.method);
                self.emit_member(op::INVOKESTATIC, &format!("m{callee}"), DESCRIPTOR);
                self.emit(&[op::L2I]);
            }
            _ => self.value(Int, depth),
        }
    }

    /// `lcmp` or its kin.
    fn order(&mut self, depth: u32) {
        let (kind, opcode) = self.pick(&[
            (Long, op::LCMP),
            (Float, op::FCMPL),
            (Float, op::FCMPG),
            (Double, op::DCMPL),
            (Double, op::DCMPG),
        ]);
        self.value(kind, depth);
        self.value(kind, depth);
        self.emit(&[opcode]);
    }

    /// Tests one copy of an object, and casts another.
    fn cast_if_it_fits(&mut self) {
        let (other, end) = (self.label(), self.label());
        let class = self.pick(&[self.name, "[I", "[Z", "[B"]);
        self.emit(&[op::ALOAD, local::OBJECT as u8, op::DUP]);
        self.emit_class(op::INSTANCEOF, class);
        self.branch(op::IFEQ, other);
        self.emit_class(op::CHECKCAST, class);
        match class {
            "[I" => self.emit(&[op::ICONST_1, op::IALOAD]),
            "[Z" | "[B" => self.emit(&[op::ICONST_1, op::DUP2, op::ILOAD_0, op::BASTORE, op::BALOAD]),
            _ => self.emit_member(op::GETFIELD, "field4", "I"),
        }
        self.branch(op::GOTO, end);
        self.place(other);
        self.emit(&[op::POP, op::ICONST_M1]);
        self.place(end);
    }

    /// Jumps on a random condition.
    pub fn jump_if(&mut self, label: super::Label, depth: u32) {
        let relation = self.random.u8(..6);
        let opcode = match self.random.u8(..6) {
            0 => {
                self.order(depth);
                op::IFEQ + relation
            }
            1 => {
                self.value(Reference, depth);
                op::IFNULL + relation % 2
            }
            2 => {
                self.value(Reference, depth);
                self.value(Reference, 0);
                op::IF_ACMPEQ + relation % 2
            }
            3 => {
                self.value(Int, depth);
                self.value(Int, depth);
                op::IF_ICMPEQ + relation
            }
            _ => {
                self.value(Int, depth);
                self.emit(&[op::ICONST_3, op::IAND]);
                op::IFEQ + relation % 2
            }
        };
        self.branch(opcode, label);
    }

    /// Takes the value off the stack, into a variable.
    pub fn consume(&mut self, kind: Kind) {
        let index = self.variable(kind);
        if kind != Reference && self.random.u8(..4) > 0 {
            self.emit_local(op::ILOAD, kind, index);
            self.emit(&[typed(op::IADD, kind)]);
        }
        self.emit_local(op::ISTORE, kind, index);
    }

    /// A value is stored as it is, though the cell may be narrower.
    pub fn assignment(&mut self) {
        let kind = self.pick(&[Int, Int, Int, Long, Float, Double, Reference]);
        let cell = self.cell(kind);
        match self.random.u8(..6) {
            0 => {
                self.emit_local(op::ILOAD, Reference, local::OWN);
                self.value(kind, 2);
                self.emit_member(op::PUTFIELD, &format!("field{cell}"), CELLS[cell]);
            }
            1 => {
                self.element(cell, 1);
                self.value(kind, 2);
                self.emit(&[op::IASTORE + ELEMENT_OPCODES[cell]]);
            }
            2 => {
                let (index, step) = (self.variable(Int), self.random.u8(..));
                self.emit(&[op::IINC, index as u8, step]);
            }
            _ => {
                self.value(kind, 3);
                self.consume(kind);
            }
        }
    }
}

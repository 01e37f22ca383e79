//! Seeded random classes in shapes that javac never emits, to compare the tiers with HotSpot.
//!
//! Operands rest on the stack across loops, handlers and the making of objects. Loops have many back edges,
//! and some a second way in. Code is laid out in any order. Variables change their types, locks are released
//! out of order, and narrow cells are given whole ints. `tests/fixtures/random/RunBytecode.java` runs the classes.

mod class_file;
mod control;
mod values;

use class_file::{ClassFile, Handler, Item, Label};
use fastrand::Rng;
use rjvm_classfile::bytecode::TYPED;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{access, op};

const METHODS: usize = 12;
/// An input, the rounds of an outermost loop, and two more inputs.
const DESCRIPTOR: &str = "(IIJLjava/lang/Object;)J";
const KINDS: [Kind; 5] = [Kind::Int, Kind::Long, Kind::Float, Kind::Double, Kind::Reference];
/// The class has an instance field and a static array of each.
const CELLS: [&str; 9] = ["Z", "B", "C", "S", "I", "J", "F", "D", "Ljava/lang/Object;"];

/// The local variables.
mod local {
    pub const INTS: [u16; 2] = [0, 5];
    pub const ROUNDS: u16 = 1;
    pub const LONG: u16 = 2;
    pub const OBJECT: u16 = 4;
    /// An instance of the class itself.
    pub const OWN: u16 = 6;
    pub const FLOAT: u16 = 7;
    pub const DOUBLE: u16 = 8;
    /// Three slots that hold anything, within one statement.
    pub const SCRATCH: u16 = 10;
    pub const RETURN_ADDRESS: u16 = 13;
    /// One for each depth of loops.
    pub const COUNTERS: u16 = 14;
    pub const COUNT: u16 = 20;
}

/// A place to which nested code may jump.
#[derive(Clone, Copy)]
struct Target {
    label: Label,
    /// How many operands rest there.
    operands: usize,
}

struct Generator<'n> {
    random: Rng,
    name: &'n str,
    file: ClassFile,
    /// The methods before this one may be called.
    method: usize,
    labels: usize,
    code: Vec<Item>,
    /// Code that is reached only by jumps.
    outlying: Vec<Item>,
    handlers: Vec<Handler>,
    /// The operands that rest on the stack between statements.
    resting: Vec<Kind>,
    targets: Vec<Target>,
    loops: u16,
    /// Whether an object waits for its constructor, which rules out handlers and backward jumps.
    is_constructing: bool,
    /// Whether the method may have what the optimizing compiler declines.
    is_wild: bool,
}

/// The variant for a kind of an opcode for ints.
fn typed(opcode: u8, kind: Kind) -> u8 {
    opcode + TYPED.iter().position(|&typed| typed == kind).expect("a kind of the stack") as u8
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn emit(&mut self, bytes: &[u8]) {
        self.code.push(Item::Bytes(bytes.into()));
    }

    fn emit_with(&mut self, opcode: u8, constant: u16) {
        self.emit(&[&[opcode][..], &constant.to_be_bytes()].concat());
    }

    fn emit_local(&mut self, opcode: u8, kind: Kind, index: u16) {
        if self.random.u8(..10) == 0 {
            self.emit(&[op::WIDE]);
            self.emit_with(typed(opcode, kind), index);
        } else {
            self.emit(&[typed(opcode, kind), index as u8]);
        }
    }

    fn emit_member(&mut self, opcode: u8, name: &str, descriptor: &str) {
        let constant = self.file.member(self.name, name, descriptor);
        self.emit_with(opcode, constant);
    }

    fn emit_class(&mut self, opcode: u8, class: &str) {
        let constant = self.file.class(class);
        self.emit_with(opcode, constant);
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    fn place(&mut self, label: Label) {
        self.code.push(Item::Label(label));
    }

    fn branch(&mut self, opcode: u8, label: Label) {
        self.code.push(Item::Branch(opcode, label));
    }

    fn finish_method(&mut self, access: u16, name: &str, descriptor: &str) {
        let (code, handlers) = (std::mem::take(&mut self.code), std::mem::take(&mut self.handlers));
        self.file.add_method(access, name, descriptor, local::COUNT, &code, &handlers);
    }

    /// Its fields, its constructor, and for each narrow type a method that returns a whole int as that.
    fn add_support(&mut self) {
        for (index, cell) in CELLS.into_iter().enumerate() {
            let array = format!("[{cell}");
            self.file.add_field(0, &format!("field{index}"), cell);
            self.file.add_field(access::STATIC, &format!("array{index}"), &array);
            self.emit(&[op::BIPUSH, 8]);
            self.emit_class(op::MULTIANEWARRAY, &array);
            self.emit(&[1]);
            self.emit_member(op::PUTSTATIC, &format!("array{index}"), &array);
        }
        self.emit(&[op::RETURN]);
        self.finish_method(access::STATIC, "<clinit>", "()V");

        self.emit(&[op::ALOAD_0, op::ILOAD_1]);
        self.emit_member(op::PUTFIELD, "field4", "I");
        let constructor = self.file.member("java/lang/Object", "<init>", "()V");
        self.emit(&[op::ALOAD_0]);
        self.emit_with(op::INVOKESPECIAL, constructor);
        self.emit(&[op::RETURN]);
        self.finish_method(0, "<init>", "(I)V");

        for cell in &CELLS[..4] {
            self.emit(&[op::ILOAD_0, op::IRETURN]);
            self.finish_method(access::STATIC, "narrow", &format!("(I){cell}"));
        }
    }

    fn add_random_method(&mut self) {
        self.is_wild = self.random.u8(..8) == 0;
        self.emit(&[op::ILOAD_0, op::ICONST_3, op::ISHR, op::DUP, op::ISTORE, local::INTS[1] as u8]);
        self.emit(&[op::I2F, op::DUP, op::FSTORE, local::FLOAT as u8, op::F2D, op::DSTORE, local::DOUBLE as u8]);
        self.emit_class(op::NEW, self.name);
        self.emit(&[op::DUP, op::ILOAD_0]);
        self.emit_member(op::INVOKESPECIAL, "<init>", "(I)V");
        self.emit_local(op::ISTORE, Kind::Reference, local::OWN);
        self.statements(3);

        self.emit_local(op::ILOAD, Kind::Long, local::LONG);
        for (kind, index) in
            [(Kind::Int, 0), (Kind::Int, 5), (Kind::Float, local::FLOAT), (Kind::Double, local::DOUBLE)]
        {
            self.emit_local(op::ILOAD, kind, index);
            self.convert(kind, Kind::Long);
            self.emit(&[op::LADD]);
        }
        self.emit(&[op::LRETURN]);
        self.code.append(&mut self.outlying);
        self.finish_method(access::PUBLIC | access::STATIC, &format!("m{}", self.method), DESCRIPTOR);
    }
}

/// A class file whose public static methods take [`DESCRIPTOR`].
pub fn generate(name: &str, seed: u64) -> Vec<u8> {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        name,
        file: ClassFile::default(),
        method: 0,
        labels: 0,
        code: Vec::new(),
        outlying: Vec::new(),
        handlers: Vec::new(),
        resting: Vec::new(),
        targets: Vec::new(),
        loops: 0,
        is_constructing: false,
        is_wild: false,
    };
    generator.add_support();
    for method in 0..METHODS {
        generator.method = method;
        generator.add_random_method();
    }
    generator.file.finish(name)
}

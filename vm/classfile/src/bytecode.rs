//! Decoding of instructions. Apart from [`Instruction::checked`], all expects verified code.

use crate::descriptor::Kind;
use crate::op;

/// The instruction at a bytecode index (*bci*).
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    code: &'a [u8],
    pub bci: usize,
}

/// The order of the typed variants of the load, store, array and return opcodes.
pub const TYPED: [Kind; 8] =
    [Kind::Int, Kind::Long, Kind::Float, Kind::Double, Kind::Reference, Kind::Byte, Kind::Char, Kind::Short];

pub fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction<'_>> {
    std::iter::successors(Instruction::checked(code, 0), |previous| Instruction::checked(code, previous.next_bci()))
}

impl<'a> Instruction<'a> {
    pub fn at(code: &'a [u8], bci: usize) -> Self {
        Instruction { code, bci }
    }

    /// The instruction at `bci`, if its opcode is known and it lies wholly within `code`.
    pub fn checked(code: &'a [u8], bci: usize) -> Option<Self> {
        let this = Instruction { code, bci };
        (bci + this.length()? <= code.len()).then_some(this)
    }

    fn length(self) -> Option<usize> {
        let opcode = *self.code.get(self.bci)?;
        let table = self.switch_table();
        let word = |index: usize| self.code.get(table + 4 * index + 3).map(|_| i64::from(self.word(table + 4 * index)));
        let words = match opcode {
            op::WIDE => return Some(if *self.code.get(self.bci + 1)? == op::IINC { 6 } else { 4 }),
            op::TABLESWITCH => 4 + usize::try_from(word(2)? - word(1)?).ok()?,
            op::LOOKUPSWITCH => 2 + 2 * usize::try_from(word(1)?).ok()?,
            _ => return op::TABLE.get(usize::from(opcode)).map(|known| usize::from(known.length)),
        };
        Some(table + 4 * words - self.bci)
    }

    fn switch_table(self) -> usize {
        (self.bci + 4) & !3
    }

    fn word(self, at: usize) -> i32 {
        i32::from_be_bytes([self.code[at], self.code[at + 1], self.code[at + 2], self.code[at + 3]])
    }

    pub fn next_bci(self) -> usize {
        self.length().map_or(self.code.len(), |length| self.bci + length)
    }

    pub fn is_wide(self) -> bool {
        self.code[self.bci] == op::WIDE
    }

    /// The opcode, looking through `wide`.
    pub fn opcode(self) -> u8 {
        self.code[self.bci + usize::from(self.is_wide())]
    }

    pub fn u8_at(self, offset: usize) -> u8 {
        self.code[self.bci + offset]
    }

    pub fn u16_at(self, offset: usize) -> u16 {
        u16::from_be_bytes([self.u8_at(offset), self.u8_at(offset + 1)])
    }

    /// The constant pool index of an instruction that has one.
    pub fn constant(self) -> u16 {
        if self.opcode() == op::LDC { self.u8_at(1).into() } else { self.u16_at(1) }
    }

    /// The local variable of a load, a store, `iinc` or `ret`.
    pub fn local(self) -> usize {
        match self.opcode() {
            opcode @ op::ILOAD_0..=op::ALOAD_3 => usize::from(opcode - op::ILOAD_0) % 4,
            opcode @ op::ISTORE_0..=op::ASTORE_3 => usize::from(opcode - op::ISTORE_0) % 4,
            _ if self.is_wide() => self.u16_at(2).into(),
            _ => self.u8_at(1).into(),
        }
    }

    /// What `iinc` adds.
    pub fn increment(self) -> i32 {
        if self.is_wide() { (self.u16_at(4) as i16).into() } else { (self.u8_at(2) as i8).into() }
    }

    fn relative(self, offset: i32) -> usize {
        self.bci.wrapping_add_signed(offset as isize)
    }

    /// Where a conditional branch, `goto` or `jsr` leads.
    pub fn target(self) -> Option<usize> {
        match self.opcode() {
            op::IFEQ..=op::JSR | op::IFNULL | op::IFNONNULL => Some(self.relative((self.u16_at(1) as i16).into())),
            op::GOTO_W | op::JSR_W => Some(self.relative(self.word(self.bci + 1))),
            _ => None,
        }
    }

    /// A switch's default target, and its keys with their targets.
    pub fn switch(self) -> Option<(usize, Vec<(i32, usize)>)> {
        let table = self.switch_table();
        let word = |index: usize| self.word(table + 4 * index);
        let cases = match self.opcode() {
            op::TABLESWITCH => (word(1)..=word(2)).zip(3..).map(|(key, at)| (key, self.relative(word(at)))).collect(),
            op::LOOKUPSWITCH => {
                (1..=word(1) as usize).map(|pair| (word(2 * pair), self.relative(word(2 * pair + 1)))).collect()
            }
            _ => return None,
        };
        Some((self.relative(word(0)), cases))
    }

    /// Every target of a branch or a switch.
    pub fn targets(self) -> impl Iterator<Item = usize> {
        let switch = self.switch().map(|(default, cases)| cases.into_iter().map(|case| case.1).chain([default]));
        self.target().into_iter().chain(switch.into_iter().flatten())
    }

    /// Whether the next instruction can run straight after this one.
    pub fn falls_through(self) -> bool {
        !matches!(self.opcode(), op::GOTO..=op::RETURN | op::ATHROW | op::GOTO_W | op::JSR_W)
    }
}

/// The kind that a load opcode pushes from a local variable.
pub fn loaded_kind(opcode: u8) -> Option<Kind> {
    local_kind(opcode, op::ILOAD, op::ILOAD_0)
}

/// The kind that a store opcode pops into a local variable.
pub fn stored_kind(opcode: u8) -> Option<Kind> {
    local_kind(opcode, op::ISTORE, op::ISTORE_0)
}

fn local_kind(opcode: u8, explicit: u8, implicit: u8) -> Option<Kind> {
    match (opcode.wrapping_sub(explicit), opcode.wrapping_sub(implicit)) {
        (index @ 0..5, _) => Some(TYPED[usize::from(index)]),
        (_, index @ 0..20) => Some(TYPED[usize::from(index / 4)]),
        _ => None,
    }
}

/// How `pop`, `dup` or `swap` and their variants rearrange the stack: the number of slots taken,
/// and which of those (deepest first) are put back.
pub fn shuffle(opcode: u8) -> Option<(usize, &'static [usize])> {
    Some(match opcode {
        op::POP => (1, &[]),
        op::POP2 => (2, &[]),
        op::DUP => (1, &[0, 0]),
        op::DUP_X1 => (2, &[1, 0, 1]),
        op::DUP_X2 => (3, &[2, 0, 1, 2]),
        op::DUP2 => (2, &[0, 1, 0, 1]),
        op::DUP2_X1 => (3, &[1, 2, 0, 1, 2]),
        op::DUP2_X2 => (4, &[2, 3, 0, 1, 2, 3]),
        op::SWAP => (2, &[1, 0]),
        _ => return None,
    })
}

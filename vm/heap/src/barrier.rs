//! The write barrier: what follows each store of a reference into an object. It is written here once, over two
//! operations that Rust performs and each compiler emits. Nothing outside this crate can reach the card table.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::cards;

/// Performs the barrier's operations, or emits code that does.
pub trait Machine {
    /// An unsigned number of 64 bits.
    type Word;
    fn shift_right(&mut self, word: Self::Word, bits: u8) -> Self::Word;
    /// Stores at the address `word + offset`.
    fn store_byte(&mut self, word: Self::Word, offset: i32, byte: u8);
}

/// A reference has been stored at `address`.
#[inline(always)]
pub fn after_store<M: Machine>(machine: &mut M, address: M::Word) {
    let card = machine.shift_right(address, cards::SHIFT as u8);
    machine.store_byte(card, cards::base() as i32, cards::DIRTY);
}

/// Performs them now.
struct Directly;

impl Machine for Directly {
    type Word = usize;

    #[inline(always)]
    fn shift_right(&mut self, word: usize, bits: u8) -> usize {
        word >> bits
    }

    #[inline(always)]
    fn store_byte(&mut self, word: usize, offset: i32, byte: u8) {
        // SAFETY: `stored_at` has checked that this is a card of the table, which is never unmapped.
        unsafe { AtomicU8::from_ptr((word + offset as usize) as *mut u8) }.store(byte, Relaxed);
    }
}

/// Rust code has stored a reference at `address`.
#[inline(always)]
pub fn stored_at(address: usize) {
    assert!(address < cards::COVERED);
    after_store(&mut Directly, address);
}

/// Rust code has stored references throughout `range`.
#[inline]
pub fn stored_in(range: Range<usize>) {
    let mut address = range.start & !(cards::SIZE - 1);
    while address < range.end {
        stored_at(address);
        address += cards::SIZE;
    }
}

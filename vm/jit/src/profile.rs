//! What baseline code records for the optimizing compiler: a word for each byte of bytecode.
//!
//! The word at the start of a block counts its runs. The two words after a virtual call's opcode
//! hold its receivers' classes. Once it has had more, the second is [`MANY`], and the first has the class that seems
//! to be the commonest, with a *score* in its low bits. The top bits of an instruction's word say which guesses were wrong there.
//! Threads update them without synchronizing, since every use of a profile is only a guess.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_heap::Shape;

use crate::metadata::from_low;
use crate::{Dispatch, MethodCode};

const COUNT_BITS: usize = 27;
/// In place of the second class: there were more, or one that has been unloaded.
pub(crate) const MANY: u32 = 1;
/// A score gains one when its class is the receiver, up to the most, and loses the penalty when another is. So it stays
/// high if the class has over three quarters of the calls. The class gives way when the score runs out.
pub(crate) const MOST_SCORE: u32 = 255;
pub(crate) const PENALTY: u32 = 3;
const HIGH_SCORE: u32 = 128;

/// The classes that a call is guessed to go to.
#[derive(Clone, Default)]
pub(crate) struct Receivers {
    pub classes: Vec<&'static Dispatch>,
    /// Whether it has had others too.
    pub has_others: bool,
}

/// The class in a word of a call's profile.
///
/// # Safety
/// Collections are held off for as long as nothing else keeps the class alive.
pub(crate) unsafe fn receiver_in(word: u32) -> Option<&'static Dispatch> {
    // SAFETY: a class leaves every profile in the pause that finds it dead, before its memory is freed.
    unsafe { from_low(word & !(Shape::ALIGNMENT as u32 - 1)) }
}

#[derive(Clone, Copy)]
pub(crate) enum Guess {
    /// The block never runs, or the call has no other receivers.
    AsSeen,
    /// The instruction will be resolved once it has run.
    Unresolved,
    /// The loop's guards of what doesn't vary can be checked before it.
    Invariant,
    /// So can the range of its counter.
    InRange,
    /// The loop ends so soon that it needs no poll.
    Short,
}

/// The bits of a [`Blame`] that hold its guess.
const GUESS_MASK: u32 = 7;

/// A guess at an instruction: twice the address of its word, plus the [`Guess`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blame(u32);

impl Blame {
    /// For code that is to be compiled again with nothing noted.
    pub const NOBODY: Blame = Blame(1);
    /// For a guess about a call site or a method handle. Those keep their own record, since their bytecode is shared.
    pub const CHANGE: Blame = Blame(2);

    pub fn of(self, guess: Guess) -> Blame {
        Blame(self.0 & !GUESS_MASK | guess as u32)
    }

    pub fn encode(blame: Option<Blame>) -> usize {
        blame.map_or(0, |blame| blame.0 as usize)
    }

    /// # Safety
    /// `bits` came from [`Blame::encode`], in code that is still running.
    pub unsafe fn decode(bits: u64) -> Option<Blame> {
        (bits != 0).then_some(Blame(bits as u32))
    }

    fn word(self) -> Option<(&'static AtomicU32, u32)> {
        // SAFETY: a profile outlives the code into which its method is inlined.
        let word = unsafe { (((self.0 & !GUESS_MASK) as usize / 2) as *const AtomicU32).as_ref() };
        word.map(|word| (word, 1 << COUNT_BITS << (self.0 & GUESS_MASK)))
    }

    pub fn was_wrong(self) -> bool {
        self.word().is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    pub fn note_wrong(self) {
        if let Some((word, bit)) = self.word() {
            word.fetch_or(bit, Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Profile(pub &'static [AtomicU32]);

impl Profile {
    pub fn new(method: &MethodCode) -> Option<Profile> {
        let words = method.source?.code.bytes.iter().map(|_| AtomicU32::new(0));
        Some(Profile(method.holder.shape.metadata.keep_all(words)))
    }

    pub fn of(method: &MethodCode) -> Option<Profile> {
        method.compiled.get()?.as_ref()?.profile
    }

    pub fn address(self, index: usize) -> i32 {
        self.0[index].as_ptr() as i32
    }

    pub fn blame(self, bci: usize, guess: Guess) -> Blame {
        Blame(2 * self.address(bci) as u32).of(guess)
    }

    /// Not zero once a guess has been wrong at the block's start.
    pub fn count(self, bci: usize) -> u32 {
        let word = self.0[bci].load(Relaxed);
        (word & ((1 << COUNT_BITS) - 1)).max(word.min(1))
    }

    /// Of the call at `bci`.
    ///
    /// # Safety
    /// As for [`receiver_in`].
    pub unsafe fn receivers(self, bci: usize) -> Receivers {
        let words = [1, 2].map(|offset| self.0[bci + offset].load(Relaxed));
        let has_others = words[1] == MANY;
        let is_likely = |word: &u32| !has_others || word % Shape::ALIGNMENT as u32 >= HIGH_SCORE;
        // SAFETY: the caller's promise.
        let classes = words.into_iter().filter(is_likely).filter_map(|word| unsafe { receiver_in(word) }).collect();
        Receivers { classes, has_others }
    }
}

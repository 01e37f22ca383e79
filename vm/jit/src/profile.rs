//! What baseline code records for the optimizing compiler: a word for each byte of bytecode.
//!
//! The word at the start of a block counts its runs. The two words after a virtual call's opcode
//! hold its receivers' classes. The top bit of an instruction's word says that a guess failed there.
//! Threads update them without synchronizing, since every use of a profile is only a guess.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Dispatch, MethodCode};

const GUESS_FAILED: u32 = 1 << 31;
/// In place of the second class: there were more, or one that may be unloaded before the method.
pub(crate) const MANY: u32 = 1;

#[derive(Clone, Copy)]
pub(crate) struct Profile(pub &'static [AtomicU32]);

impl Profile {
    pub fn of(method: &MethodCode) -> Option<Profile> {
        method.compiled.get()?.as_ref()?.profile
    }

    pub fn address(self, index: usize) -> i32 {
        self.0[index].as_ptr() as i32
    }

    /// Not zero once a guess has failed at the block's start.
    pub fn count(self, bci: usize) -> u32 {
        let word = self.0[bci].load(Relaxed);
        (word & !GUESS_FAILED).max(word >> 31)
    }

    pub fn has_failed(self, bci: usize) -> bool {
        self.0[bci].load(Relaxed) & GUESS_FAILED != 0
    }

    pub fn note_failure(self, bci: usize) {
        self.0[bci].fetch_or(GUESS_FAILED, Relaxed);
    }

    /// The receivers of the call at `bci`, unless there were too many.
    pub fn receivers(self, bci: usize) -> Option<Vec<&'static Dispatch>> {
        let words = [1, 2].map(|offset| self.0[bci + offset].load(Relaxed));
        // SAFETY: a class is recorded only if it lives as long as the method.
        (words[1] != MANY).then(|| {
            words.iter().filter_map(|&class| unsafe { (class as usize as *const Dispatch).as_ref() }).collect()
        })
    }
}

//! A method's table from a bci to the allocation site there, which the interpreter reads.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::MethodCode;

/// Set in every entry that is filled in. Shifting the site into a mark word drops it.
const KNOWN: u32 = 1 << 31;

impl MethodCode {
    /// The number that `choose` gave when this bci was first asked for. A native method has only bci 0.
    #[inline]
    pub fn allocation_site(&self, bci: usize, choose: impl FnOnce() -> u32) -> u32 {
        let length = self.source.map_or(1, |source| source.code.bytes.len());
        if self.allocation_sites.load(Acquire) == 0 {
            let table = self.holder.shape.metadata.allocate(4 * length, 4);
            _ = self.allocation_sites.compare_exchange(0, table as u32, AcqRel, Acquire);
        }
        let start = self.allocation_sites.load(Acquire) as usize as *const AtomicU32;
        // SAFETY: the table was allocated above, zeroed, and lasts as long as the method.
        let entry = &unsafe { std::slice::from_raw_parts(start, length) }[bci];
        if entry.load(Relaxed) == 0 {
            _ = entry.compare_exchange(0, KNOWN | choose(), Relaxed, Relaxed);
        }
        entry.load(Relaxed) & !KNOWN
    }
}

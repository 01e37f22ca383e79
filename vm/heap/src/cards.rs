//! The card table: a byte for every 512 bytes of address space, set by each reference store, which
//! tells a scavenge where old objects may refer to young ones.

use std::io;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory;

pub const SHIFT: u32 = 9;
pub const SIZE: usize = 1 << SHIFT;
pub const DIRTY: u8 = 1;
/// The table covers the addresses below this.
pub(crate) const COVERED: usize = 256 << 30;

static TABLE: LazyLock<io::Result<Range<usize>>> = LazyLock::new(|| memory::reserve_low(COVERED >> SHIFT));

pub(crate) fn reserve() -> io::Result<()> {
    TABLE.as_ref().map(drop).map_err(|error| error.kind().into())
}

/// The address of card 0, which is below 2 GiB.
#[inline(always)]
pub fn base() -> usize {
    TABLE.as_ref().expect("a heap has reserved the card table").start
}

/// Makes the cards of all addresses up to the end of a heap usable, with a few more for reading ahead.
pub(crate) fn open_below(end: usize) -> io::Result<()> {
    reserve()?;
    memory::open(base()..base() + ((end >> SHIFT) + 32).min(COVERED >> SHIFT), false);
    Ok(())
}

#[inline(always)]
fn card(address: usize) -> &'static AtomicU8 {
    assert!(address < COVERED);
    // SAFETY: the table covers the address and is never unmapped.
    unsafe { &*((base() + (address >> SHIFT)) as *const AtomicU8) }
}

/// `range` is whole cards.
pub(crate) fn clean(range: Range<usize>) {
    range.step_by(SIZE).for_each(|address| card(address).store(0, Relaxed));
}

pub(crate) fn is_dirty(address: usize) -> bool {
    card(address).load(Relaxed) == DIRTY
}

/// Cleans each run of dirty cards in `range`, which starts on a card, and then visits its addresses.
pub(crate) fn take_dirty(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    let mut address = range.start;
    while address < range.end {
        // SAFETY: the world is stopped, and 32 cards past any heap are still in the table.
        if unsafe { card(address).as_ptr().cast::<[u64; 4]>().read_unaligned() } == [0; 4] {
            address += 32 * SIZE;
            continue;
        }
        while !is_dirty(address) {
            address += SIZE;
        }
        let start = address;
        while address < range.end && is_dirty(address) {
            card(address).store(0, Relaxed);
            address += SIZE;
        }
        if start < address {
            visit(start..address.min(range.end));
        }
    }
}

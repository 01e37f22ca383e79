//! A run of numbers in few bytes, any of which can be read without unpacking the rest.
//!
//! ```text
//! count:u32  (base:u64  start<<4|width:u32) per block   values, as `width` bytes above `base`   8 spare bytes
//! ```
//!
//! Widths are whole bytes. Bit widths would save a quarter, but cost more to pack than that costs to write.

use crate::platform::with_newer_instructions;

pub const BLOCK: usize = 128;
const ENTRY: usize = 12;

pub struct Packed<Bytes = Box<[u8]>>(Bytes);

impl Packed {
    pub fn new<T: Copy + Ord + Into<u64>>(values: &[T]) -> Self {
        with_newer_instructions(
            #[inline(always)]
            || Self::pack(values),
        )
    }

    #[inline(always)]
    fn pack<T: Copy + Ord + Into<u64>>(values: &[T]) -> Self {
        let mut directory = Vec::with_capacity(values.len().div_ceil(BLOCK));
        let mut end = 4 + ENTRY * values.len().div_ceil(BLOCK);
        for block in values.chunks(BLOCK) {
            let (low, high) = block.iter().fold((block[0], block[0]), |(low, high), &v| (low.min(v), high.max(v)));
            let width = (64 - (high.into() - low.into()).leading_zeros()).div_ceil(8) as usize;
            directory.push((low.into(), end, width));
            end += width * block.len();
        }
        let mut bytes = vec![0; end + 8].into_boxed_slice();
        bytes[..4].copy_from_slice(&(values.len() as u32).to_le_bytes());
        for (number, (block, (base, start, width))) in values.chunks(BLOCK).zip(directory).enumerate() {
            let entry = &mut bytes[4 + ENTRY * number..][..ENTRY];
            entry[..8].copy_from_slice(&u64::to_le_bytes(base));
            entry[8..].copy_from_slice(&((start << 4 | width) as u32).to_le_bytes());
            let (out, above) = (&mut bytes[start..], block.iter().map(|&value| value.into() - base));
            match width {
                0 => {}
                1 => out.iter_mut().zip(above).for_each(|(out, value)| *out = value as u8),
                2 => out.as_chunks_mut().0.iter_mut().zip(above).for_each(|(out, v)| *out = (v as u16).to_le_bytes()),
                3 if block.len() == BLOCK => {
                    // Two values to a write.
                    for (at, &[first, second]) in block.as_chunks().0.iter().enumerate() {
                        let both = (first.into() - base) | (second.into() - base) << 24;
                        out[..3 * BLOCK + 2][6 * at..][..8].copy_from_slice(&both.to_le_bytes());
                    }
                }
                4 => out.as_chunks_mut().0.iter_mut().zip(above).for_each(|(out, v)| *out = (v as u32).to_le_bytes()),
                _ => above.enumerate().for_each(|(at, v)| out[at * width..][..8].copy_from_slice(&v.to_le_bytes())),
            }
        }
        Self(bytes)
    }
}

impl<Bytes: std::ops::Deref<Target = [u8]>> Packed<Bytes> {
    /// `bytes` must have come from [`Self::bytes`].
    #[inline(always)]
    pub fn from_bytes(bytes: Bytes) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn count(&self) -> usize {
        u32::from_le_bytes(load(&self.0, 0)) as usize
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        Block::of(&self.0, index / BLOCK).get(index % BLOCK)
    }

    pub fn append_to(&self, values: &mut Vec<u64>) {
        let count = self.count();
        for first in (0..count).step_by(BLOCK) {
            let block = Block::of(&self.0, first / BLOCK);
            values.extend((0..BLOCK.min(count - first)).map(|at| block.get(at)));
        }
    }

    /// Passes on every value with its index.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, u64)) {
        let count = self.count();
        for first in (0..count).step_by(BLOCK) {
            let block = Block::of(&self.0, first / BLOCK);
            for at in 0..BLOCK.min(count - first) {
                visit(first + at, block.get(at));
            }
        }
    }
}

#[inline(always)]
fn load<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the range has N bytes")
}

#[derive(Default)]
pub struct Block<'a> {
    base: u64,
    values: &'a [u8],
    width: usize,
    mask: u64,
}

impl<'a> Block<'a> {
    /// `packed` must have come from [`Packed::bytes`].
    #[inline(always)]
    pub fn of(packed: &'a [u8], number: usize) -> Self {
        const MASKS: [u64; 16] = {
            let (mut masks, mut width) = ([u64::MAX; 16], 0);
            while width < 8 {
                masks[width] = (1 << (8 * width)) - 1;
                width += 1;
            }
            masks
        };
        let [base @ .., a, b, c, d] = load::<ENTRY>(packed, 4 + ENTRY * number);
        let place = u32::from_le_bytes([a, b, c, d]) as usize;
        Self {
            base: u64::from_le_bytes(base),
            values: &packed[place >> 4..],
            width: place & 15,
            mask: MASKS[place & 15],
        }
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> u64 {
        self.base + (u64::from_le_bytes(load(self.values, at * self.width)) & self.mask)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_width_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in 0..=64 {
            let mask = u64::MAX.checked_shr(64 - bits).unwrap_or(0);
            let values: Vec<u64> =
                (0..random.usize(..700)).map(|_| (random.u64(..) & mask).saturating_add(77)).collect();
            let packed = super::Packed::new(&values);
            assert_eq!((0..packed.count()).map(|at| packed.get(at)).collect::<Vec<_>>(), values);
            packed.for_each(|at, value| assert_eq!(values[at], value));
        }
    }
}

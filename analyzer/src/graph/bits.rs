//! A set of indexes, at one bit each.

#[derive(Clone)]
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn new(count: usize) -> Self {
        Self(vec![0; count.div_ceil(64)])
    }

    #[inline(always)]
    pub fn has(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    #[inline(always)]
    pub fn unset(&mut self, index: usize) {
        self.0[index / 64] &= !(1 << (index % 64));
    }

    /// Whether `index` is new.
    #[inline(always)]
    pub fn insert(&mut self, index: usize) -> bool {
        let new = !self.has(index);
        if new {
            self.set(index);
        }
        new
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(at, &word)| ones(at, word))
    }

    /// The first member that is `start` or more.
    #[inline]
    pub fn next_from(&self, start: usize) -> Option<usize> {
        let first = self.0.get(start / 64)? >> (start % 64);
        if first != 0 {
            return Some(start + first.trailing_zeros() as usize);
        }
        let at = (start / 64 + 1..self.0.len()).find(|&at| self.0[at] != 0)?;
        Some(at * 64 + self.0[at].trailing_zeros() as usize)
    }

    /// The indexes below `count` that are not in the set.
    pub fn others(&self, count: usize) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(at, &word)| ones(at, !word)).take_while(move |&index| index < count)
    }
}

#[inline(always)]
fn ones(at: usize, mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(at * 64 + bit as usize)
    })
}

/// A set that numbers its members densely, in order.
pub struct Ranked {
    pub bits: Bits,
    before: Vec<u32>,
}

impl Ranked {
    pub fn new(bits: Bits) -> Self {
        let before =
            bits.0.iter().scan(0, |sum, word| Some(std::mem::replace(sum, *sum + word.count_ones()))).collect();
        Self { bits, before }
    }

    #[inline(always)]
    pub fn rank(&self, index: usize) -> Option<usize> {
        let (word, bit) = (self.bits.0[index / 64], 1 << (index % 64));
        (word & bit != 0).then(|| (self.before[index / 64] + (word & (bit - 1)).count_ones()) as usize)
    }
}

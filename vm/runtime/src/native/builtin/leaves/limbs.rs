//! `BigInteger`'s multiplications, on 64-bit limbs. Its magnitudes are ints, the most significant first.

use smallvec::SmallVec;

/// The least significant first.
type Limbs = SmallVec<[u64; 64]>;

fn limbs(magnitude: &[u32]) -> Limbs {
    magnitude.rchunks(2).map(|halves| halves.iter().fold(0, |limb, &half| limb << 32 | u64::from(half))).collect()
}

fn store(limbs: &[u64], magnitude: &mut [u32]) {
    let halves = limbs.iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32]);
    magnitude.iter_mut().rev().zip(halves).for_each(|(int, half)| *int = half);
}

/// Adds `limbs * factor` to the start of `sum`, and returns the carry.
fn add_multiple(sum: &mut [u64], limbs: &[u64], factor: u64) -> u64 {
    sum.iter_mut().zip(limbs).fold(0, |carry, (sum, &limb)| {
        let (low, high) = limb.carrying_mul_add(factor, carry, *sum);
        *sum = low;
        high
    })
}

fn product(first: &[u32], second: &[u32]) -> Limbs {
    let (first, second) = (limbs(first), limbs(second));
    let (short, long) = if first.len() < second.len() { (&first, &second) } else { (&second, &first) };
    let mut product = Limbs::from_elem(0, short.len() + long.len());
    for (place, &factor) in short.iter().enumerate() {
        product[place + long.len()] = add_multiple(&mut product[place..], long, factor);
    }
    product
}

/// A product that has yet to be stored, since its place may be that of a factor.
pub struct Product(Limbs);

impl Product {
    pub fn of(first: &[u32], second: &[u32]) -> Product {
        Product(product(first, second))
    }

    /// Divides by 2 to the power of the modulus's bits, modulo that. `inverse` is minus its inverse modulo 2⁶⁴.
    pub fn montgomery_reduced(mut self, modulus: &[u32], inverse: u64) -> Product {
        let (modulus, mut overflows) = (limbs(modulus), false);
        let length = modulus.len();
        for place in 0..length {
            let factor = self.0[place].wrapping_mul(inverse);
            let carry = add_multiple(&mut self.0[place..], &modulus, factor);
            (self.0[place + length], overflows) = self.0[place + length].carrying_add(carry, overflows);
        }
        self.0.drain(..length);
        while overflows || self.0.iter().rev().ge(modulus.iter().rev()) {
            overflows ^= self.0.iter_mut().zip(&modulus).fold(false, |borrow, (limb, &subtracted)| {
                let borrows;
                (*limb, borrows) = limb.borrowing_sub(subtracted, borrow);
                borrows
            });
        }
        self
    }

    pub fn store(&self, magnitude: &mut [u32]) {
        store(&self.0, magnitude);
    }
}

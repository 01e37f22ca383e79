//! Comparing, filling, hashing and sorting arrays of primitives.

use std::cmp::Ordering;

use rjvm_classfile::descriptor::Kind;

use super::arguments::Arguments;

/// Sorting this many takes under a millisecond, for which a collection may wait. The class library splits longer ranges.
const MOST_SORTED: usize = 1 << 16;

/// Compiles `work`, which must be inlined, for AVX2 as well, and runs that where the processor has it.
#[inline(always)]
pub fn in_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2")]
    fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    // SAFETY: the processor has the instructions.
    if is_x86_feature_detected!("avx2") { unsafe { with_avx2(work) } } else { work() }
}

pub fn position(found: Option<usize>, start: usize) -> u32 {
    found.map_or(u32::MAX, |at| (start + at) as u32)
}

/// The index of the first element that differs, or -1: the whole range has been compared.
pub fn mismatch(arguments: &Arguments) -> u32 {
    let shift = arguments.int(7);
    let size = (arguments.int(6) as usize) << shift;
    if size == 0 {
        return u32::MAX;
    }
    let mut found = None;
    // SAFETY: a comparison has nothing to drop.
    unsafe {
        arguments.access([0, 3], || found = first_difference(arguments.memory(0, size), arguments.memory(3, size)))
    };
    position(found.map(|at| at >> shift), 0)
}

pub fn first_difference(first: &[u8], second: &[u8]) -> Option<usize> {
    let blocks = first.as_chunks::<16>().0.iter().zip(second.as_chunks::<16>().0);
    let equal = 16 * blocks.take_while(|(ours, theirs)| ours == theirs).count();
    first[equal..].iter().zip(&second[equal..]).position(|(ours, theirs)| ours != theirs).map(|at| equal + at)
}

/// `Arrays.fill` for primitives, of the whole array or with a range before the value.
pub fn fill(arguments: &Arguments, has_range: bool) -> Option<u32> {
    let (array, bits) = (arguments.object(0)?, arguments.bits(if has_range { 3 } else { 1 }));
    let range = if has_range { arguments.index(1)?..arguments.index(2)? } else { 0..array.length() };
    match array.shape().element_shift {
        0 => arguments.elements(0)?.get_mut(range)?.fill(bits as u8),
        1 => arguments.elements(0)?.get_mut(range)?.fill(bits as u16),
        2 => arguments.elements(0)?.get_mut(range)?.fill(bits as u32),
        _ => arguments.elements(0)?.get_mut(range)?.fill(bits),
    }
    Some(0)
}

/// Goes on from `hash` as `String.hashCode` does.
#[inline(always)]
pub fn hash<Unit: Copy + Into<i32>>(hash: i32, units: &[Unit]) -> u32 {
    const LANES: usize = 32;
    /// Falling from 31 to the power of `LANES - 1`.
    const POWERS: [i32; LANES] = {
        let (mut powers, mut lane) = ([0; LANES], 0);
        while lane < LANES {
            powers[lane] = 31i32.wrapping_pow((LANES - 1 - lane) as u32);
            lane += 1;
        }
        powers
    };
    let (chunks, rest) = units.as_chunks::<LANES>();
    let of_chunks = || {
        // Each lane sums every 32nd unit. The last has a weight of one, so the hash so far starts there.
        let mut sums = [0i32; LANES];
        sums[LANES - 1] = hash;
        for chunk in chunks {
            for (sum, &unit) in sums.iter_mut().zip(chunk) {
                *sum = sum.wrapping_mul(POWERS[0].wrapping_mul(31)).wrapping_add(unit.into());
            }
        }
        sums.iter().zip(&POWERS).fold(0i32, |hash, (sum, &power)| hash.wrapping_add(sum.wrapping_mul(power)))
    };
    let hash = if chunks.is_empty() { hash } else { in_wide_vectors(of_chunks) };
    let weigh = |hash: i32, units: &[Unit]| {
        let powers = &POWERS[LANES - 1 - units.len()..];
        let sum = units
            .iter()
            .zip(&powers[1..])
            .fold(0i32, |sum, (&unit, &power)| sum.wrapping_add(power.wrapping_mul(unit.into())));
        hash.wrapping_mul(powers[0]).wrapping_add(sum)
    };
    let (fours, last) = rest.as_chunks::<4>();
    weigh(fours.iter().fold(hash, |hash, four| weigh(hash, four)), last) as u32
}

/// The arguments are an array with an offset and a length, the hash so far, and the type to read. `boolean` stands for
/// bytes with no sign.
pub fn hash_range(arguments: &Arguments) -> Option<u32> {
    let start = arguments.int(3);
    Some(match Kind::from_array_type(arguments.int(4) as u8)? {
        Kind::Boolean => hash::<u8>(start, arguments.part(0, 1, 2)?),
        Kind::Byte => hash::<i8>(start, arguments.part(0, 1, 2)?),
        Kind::Char => hash::<u16>(start, arguments.part(0, 1, 2)?),
        Kind::Short => hash::<i16>(start, arguments.part(0, 1, 2)?),
        Kind::Int => hash::<i32>(start, arguments.part(0, 1, 2)?),
        _ => return None,
    })
}

/// The arguments are a parallel sort's task or null, an array, a depth, and a range. The caller has dealt with NaN and -0.0.
pub fn sort<T: Copy>(arguments: &Arguments, order: impl Fn(&T, &T) -> Ordering) -> Option<u32> {
    let range = arguments.elements::<T>(1)?.get_mut(arguments.index(3)?..arguments.index(4)?)?;
    if arguments.object(0).is_some() || range.len() > MOST_SORTED {
        return None;
    }
    // Another thread may be writing to the array, which Rust's sort need not survive.
    let mut copy = smallvec::SmallVec::<[T; 256]>::from_slice(range);
    copy.sort_unstable_by(order);
    range.copy_from_slice(&copy);
    Some(0)
}

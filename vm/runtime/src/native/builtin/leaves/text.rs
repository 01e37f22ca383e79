//! Strings' comparisons, searches and changes of width.

use super::arguments::Arguments;
use super::arrays::{first_difference, in_wide_vectors, position};

/// So many characters are tested with no early exit, which lets that be done in vectors.
const CHUNK: usize = 16;

/// Copies characters to another width, if they all fit. The arguments are as `System.arraycopy`'s.
pub fn recode<From: Copy + Into<u16>, To>(
    arguments: &Arguments,
    most: u16,
    convert: impl Fn(u16) -> To,
) -> Option<u32> {
    let (source, target) = (arguments.part::<From>(0, 1, 4)?, arguments.part::<To>(2, 3, 4)?);
    let fits = size_of::<To>() > 1 || source.iter().fold(0, |all, &unit| all | unit.into()) <= most;
    (fits && arguments.object(0) != arguments.object(2)).then_some(())?;
    target.iter_mut().zip(&*source).for_each(|(to, &from)| *to = convert(from.into()));
    Some(source.len() as u32)
}

pub fn compare<Unit: bytemuck::Pod + Into<i32>>(first: &[Unit], second: &[Unit]) -> u32 {
    let place = first_difference(bytemuck::cast_slice(first), bytemuck::cast_slice(second));
    let differing = place.map(|at| at / size_of::<Unit>()).map(|at| first[at].into() - second[at].into());
    differing.unwrap_or(first.len() as i32 - second.len() as i32) as u32
}

pub fn compare_widths(narrow: &[u8], wide: &[u16]) -> u32 {
    let difference = |(&ours, &theirs): (&u8, &u16)| i32::from(ours) - i32::from(theirs);
    let is_same = |(ours, theirs): &(&[u8; CHUNK], &[u16; CHUNK])| {
        ours.iter().zip(*theirs).fold(0, |bits, (&ours, &theirs)| bits | u16::from(ours) ^ theirs) == 0
    };
    let equal = CHUNK * narrow.as_chunks().0.iter().zip(wide.as_chunks().0).take_while(is_same).count();
    let differing = narrow[equal..].iter().zip(&wide[equal..]).map(difference).find(|&difference| difference != 0);
    differing.unwrap_or(narrow.len() as i32 - wide.len() as i32) as u32
}

/// The first index at which `text` has `wanted`, which isn't empty. Only where both ends match is the rest compared.
pub fn find_in_wide<Unit: Copy + Into<u16>>(text: &[u16], wanted: &[Unit]) -> Option<usize> {
    let (first, last) = (wanted[0].into(), wanted[wanted.len() - 1].into());
    let (starts, ends) = (&text[..(text.len() + 1).checked_sub(wanted.len())?], &text[wanted.len() - 1..]);
    let is_at = |&start: &usize| text[start..].iter().zip(wanted).all(|(&ours, &theirs)| ours == theirs.into());
    in_wide_vectors(
        #[inline(always)]
        || {
            let chunks = starts.as_chunks::<CHUNK>().0.iter().zip(ends.as_chunks::<CHUNK>().0);
            for ((starts, ends), offset) in chunks.zip((0..).step_by(CHUNK)) {
                let may_match =
                    starts.iter().zip(ends).fold(false, |any, (&start, &end)| any | (start == first) & (end == last));
                if may_match && let Some(start) = (offset..offset + CHUNK).find(is_at) {
                    return Some(start);
                }
            }
            (starts.len() / CHUNK * CHUNK..starts.len()).find(is_at)
        },
    )
}

/// The arguments are a wide string's array and length, those of the one that is looked for, and an index to start at.
pub fn index_in_wide<Unit: Copy + Into<u16>>(arguments: &Arguments) -> Option<u32> {
    let (start, wanted) = (arguments.index(4)?, arguments.prefix::<Unit>(2, 3).filter(|wanted| !wanted.is_empty())?);
    Some(position(find_in_wide(arguments.prefix(0, 1)?.get(start..)?, wanted), start))
}

/// The same with just the two arrays.
pub fn index_in_all_wide<Unit: Copy + Into<u16>>(arguments: &Arguments) -> Option<u32> {
    let wanted = arguments.elements::<Unit>(1).filter(|wanted| !wanted.is_empty())?;
    Some(position(find_in_wide(arguments.elements(0)?, wanted), 0))
}

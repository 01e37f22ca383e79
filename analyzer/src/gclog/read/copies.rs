//! A log often lies both in an archive and beside it, and may have grown since it was packed.

use std::cmp::Ordering;
use std::io::{self, BufRead, BufReader};

use crate::intake::{Item, Skipped};

/// Many logs start at one time only if they have no times. Each is then compared with no more than these.
const MOST_COMPARED: usize = 16;

/// Returns `log` if it is no copy of one of the `earlier`. If it is, the longer of the two stays among them.
pub fn resolve(earlier: &mut [Item], mut log: Item) -> Result<Item, Skipped> {
    for other in earlier.iter_mut().rev().take(MOST_COMPARED).filter(|other| other.can_reopen()) {
        let Ok(Some(length)) = compare(&mut log, other) else { continue };
        if length.then(log.is_named.cmp(&other.is_named)).is_gt() {
            std::mem::swap(&mut log, other);
        }
        let part = if length.is_eq() { "" } else { "the start of " };
        return Err(Skipped { is_harmless: true, ..log.skipped(format!("is a copy of {part}{}", other.name())) });
    }
    Ok(log)
}

/// How their lengths compare, if one is the start of the other.
fn compare(log: &mut Item, other: &mut Item) -> io::Result<Option<Ordering>> {
    if !log.can_reopen() {
        return Ok(None);
    }
    let (mut log, mut other) = (BufReader::new(log.text()?), BufReader::new(other.text()?));
    loop {
        let (ours, theirs) = (log.fill_buf()?, other.fill_buf()?);
        let count = ours.len().min(theirs.len());
        if count == 0 {
            return Ok(Some(ours.len().cmp(&theirs.len())));
        } else if ours[..count] != theirs[..count] {
            return Ok(None);
        }
        log.consume(count);
        other.consume(count);
    }
}

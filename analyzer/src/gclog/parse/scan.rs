//! The numbers and sizes that all formats share. Each reader takes its text off the front of a slice.

use std::sync::OnceLock;

use memchr::memmem::Finder;

use crate::gclog::event::Usage;

/// A substring searcher that is built once.
pub struct Needle(&'static str, OnceLock<Finder<'static>>);

impl Needle {
    pub const fn new(text: &'static str) -> Self {
        Needle(text, OnceLock::new())
    }

    pub fn find(&self, text: &[u8]) -> Option<usize> {
        self.1.get_or_init(|| Finder::new(self.0)).find(text)
    }

    pub fn after<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        Some(&text[self.find(text)? + self.0.len()..])
    }
}

pub fn after<'a>(text: &'a [u8], needle: &str) -> Option<&'a [u8]> {
    let (&first, rest) = needle.as_bytes().split_first()?;
    memchr::memchr_iter(first, text).find_map(|at| text[at + 1..].strip_prefix(rest))
}

pub fn contains(text: &[u8], needle: &str) -> bool {
    after(text, needle).is_some()
}

#[inline]
pub fn eat(text: &mut &[u8], prefix: &str) -> bool {
    text.strip_prefix(prefix.as_bytes()).map(|rest| *text = rest).is_some()
}

pub fn starts_with_any(text: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.first() == prefix.as_bytes().first() && text.starts_with(prefix.as_bytes()))
}

#[inline]
pub fn integer(text: &mut &[u8]) -> Option<u64> {
    let (mut value, mut length) = (0u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        length += 1;
    }
    *text = &text[length..];
    (1..=19).contains(&length).then_some(value)
}

/// A number with a decimal point or a decimal comma.
#[inline]
pub fn decimal(text: &mut &[u8]) -> Option<f64> {
    const POWERS: [f64; 10] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    let whole = integer(text)? as f64;
    let [b'.' | b',', b'0'..=b'9', ..] = text else { return Some(whole) };
    *text = &text[1..];
    let length = text.len();
    let fraction = integer(text)? as f64;
    let scale = POWERS.get(length - text.len())?;
    Some((whole * scale + fraction) / scale)
}

/// Splits the number off the end of `text`.
pub fn trailing_decimal(text: &[u8]) -> Option<(&[u8], f64)> {
    let digits_from = |end: usize| text[..end].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    let mut start = digits_from(text.len());
    if let [.., b'0'..=b'9', b'.' | b','] = text[..start] {
        start = digits_from(start - 1);
    }
    Some((&text[..start], decimal(&mut &text[start..])?))
}

/// `512K`, `1.5G`, `0.0B`. No heap reaches a petabyte, and refusing one keeps sums from overflowing.
#[inline]
pub fn size(text: &mut &[u8]) -> Option<u64> {
    let value = decimal(text)?;
    let unit: u64 = match text.first()? {
        b'B' => 1,
        b'K' => 1 << 10,
        b'M' => 1 << 20,
        b'G' => 1 << 30,
        b'T' => 1 << 40,
        _ => return None,
    };
    *text = &text[1..];
    let bytes = value * unit as f64;
    (bytes < 1e15).then_some(bytes as i64 as u64)
}

/// `a->b`, where each side may be followed by its capacity or its percentage in brackets.
#[inline]
pub fn change(text: &mut &[u8], amount: impl Fn(&mut &[u8]) -> Option<u64>) -> Option<Usage> {
    let bracketed = |text: &mut &[u8]| {
        if !eat(text, "(") {
            return Some(0);
        }
        let capacity = amount(text).unwrap_or(0);
        *text = &text[text.iter().position(|&byte| byte == b')')? + 1..];
        Some(capacity)
    };
    let before = amount(text)?;
    bracketed(text)?;
    eat(text, "->").then_some(())?;
    Some(Usage { before, after: amount(text)?, capacity: bracketed(text)? })
}

pub fn usage(mut text: &[u8]) -> Option<Usage> {
    change(&mut text, size)
}

/// The first `a->b` anywhere in `text`, and what precedes it.
pub fn find_usage(text: &[u8]) -> Option<(&[u8], Usage)> {
    let arrow = memchr::memchr(b'>', text)?;
    let start = text[..arrow].iter().rposition(|&byte| byte == b' ').map_or(0, |at| at + 1);
    Some((&text[..start], usage(&text[start..])?))
}

/// The inside of a leading `(...)`, which may hold brackets of its own, as `(System.gc())` does.
pub fn parenthesized<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let inside = text.trim_ascii_start().strip_prefix(b"(")?;
    let mut depth = 1;
    let end = memchr::memchr2_iter(b'(', b')', inside).find(|&at| {
        depth += if inside[at] == b'(' { 1 } else { -1 };
        depth == 0
    })?;
    *text = &inside[end + 1..];
    Some(&inside[..end])
}

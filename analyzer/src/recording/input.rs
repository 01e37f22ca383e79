//! The numbers and strings that a recording is made of.

use std::borrow::Cow;

/// The bytes that are still to be read. Every method returns `None` where they end too soon.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a [u8]);

pub enum Text<'a> {
    Null,
    /// The key of a constant of the type `java.lang.String`.
    Constant(u64),
    Given(Cow<'a, str>),
}

// The byte with which a string starts.
const NULL: u8 = 0;
const EMPTY: u8 = 1;
const CONSTANT: u8 = 2;
const UTF_8: u8 = 3;
const UTF_16: u8 = 4;
const LATIN_1: u8 = 5;

impl<'a> Input<'a> {
    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Seven bits to a byte, the lowest first. A ninth byte has eight.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        Some(value | u64::from(self.byte()?) << 56)
    }

    /// How many things follow. Each takes a byte at least.
    #[inline]
    pub fn count(&mut self) -> Option<usize> {
        let count = self.number()?;
        (count <= self.0.len() as u64).then_some(count as usize)
    }

    pub fn text(&mut self) -> Option<Text<'a>> {
        let text = match self.byte()? {
            NULL => return Some(Text::Null),
            CONSTANT => return self.number().map(Text::Constant),
            EMPTY => "".into(),
            UTF_8 => {
                let bytes = self.counted_bytes()?;
                cesu8::from_java_cesu8(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes))
            }
            UTF_16 => {
                let units: Option<Vec<u16>> = (0..self.count()?).map(|_| Some(self.number()? as u16)).collect();
                String::from_utf16_lossy(&units?).into()
            }
            LATIN_1 => self.counted_bytes()?.iter().map(|&byte| char::from(byte)).collect(),
            _ => return None,
        };
        Some(Text::Given(text))
    }

    #[inline]
    pub fn skip_text(&mut self) -> Option<()> {
        match self.byte()? {
            NULL | EMPTY => Some(()),
            CONSTANT => self.number().map(drop),
            UTF_8 | LATIN_1 => self.counted_bytes().map(drop),
            UTF_16 => (0..self.count()?).try_for_each(|_| self.number().map(drop)),
            _ => None,
        }
    }

    fn counted_bytes(&mut self) -> Option<&'a [u8]> {
        let count = self.count()?;
        self.take(count)
    }
}

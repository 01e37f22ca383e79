//! A look at the start of a text, which leaves a pipe as it was.

use std::io::{self, Cursor, Read};

use super::{Item, Place};

impl Item {
    /// Up to `length` bytes of [`Item::text`], and whether that is all of it.
    pub fn peek(&mut self, length: usize) -> io::Result<(Vec<u8>, bool)> {
        let mut start = Vec::new();
        let Place::Pipe(pipe) = &mut self.place else {
            // What comes before a cut is good.
            _ = self.text()?.take(length as u64).read_to_end(&mut start);
            let is_all = start.len() < length;
            return Ok((start, is_all));
        };
        let (mut saved, mut rest) = (Vec::new(), pipe.take().unwrap_or_else(|| Box::new(io::empty())));
        rest.by_ref().take(length as u64).read_to_end(&mut saved)?;
        self.place = Place::Pipe(Some(Box::new(Cursor::new(saved.clone()))));
        _ = self.text()?.take(length as u64).read_to_end(&mut start);
        let is_all = start.len() < length && saved.len() < length;
        self.place = Place::Pipe(Some(Box::new(Cursor::new(saved).chain(rest))));
        Ok((start, is_all))
    }
}

//! Walks the objects in a dump's heap segments.

use rjvm_hprof::IdSize;
use rjvm_hprof::read::{self, Item, ObjectHeader, Shape};
use serde::{Deserialize, Serialize};

use super::source::{Source, Window};

/// A stretch of the file that holds whole items.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    /// The file ends here, perhaps inside an item.
    pub cut: bool,
}

/// An object's record, and where it and its values are.
#[derive(Clone, Copy)]
pub struct Record {
    pub offset: u64,
    pub body: u64,
    pub header: ObjectHeader,
}

/// Yields the same objects each time, damage or not: at a broken item it goes on with the next span.
pub struct Items<'a> {
    pub window: Window<'a>,
    ids: IdSize,
    later: &'a [Span],
    span: Span,
    at: u64,
    /// The stretches given up on, as offsets.
    pub skipped: Vec<(u64, u64)>,
}

impl<'a> Items<'a> {
    /// Starts at `offset`, which is that of an item, or 0 for the first.
    pub fn new(source: &'a Source, ids: IdSize, spans: &'a [Span], offset: u64) -> Self {
        let (span, later) = match spans[spans.partition_point(|span| span.end <= offset)..].split_first() {
            Some((span, later)) => (*span, later),
            None => (Span { start: 0, end: 0, cut: false }, &[][..]),
        };
        let window = Window::new(source, Window::STREAM);
        Self { window, ids, later, span, at: offset.max(span.start), skipped: Vec::new() }
    }

    /// The next instance or array. Classes and roots on the way go to `other`.
    #[inline(always)]
    pub fn next(&mut self, other: &mut impl FnMut(Item)) -> Option<Record> {
        if self.at < self.span.end
            && let Ok((header, used)) = read::object_header(self.window.at(self.at, ObjectHeader::MAX_SIZE), self.ids)
            && self.at + used as u64 + header.body <= self.span.end
        {
            let record = Record { offset: self.at, body: self.at + used as u64, header };
            self.at = record.body + header.body;
            return Some(record);
        }
        self.next_slowly(other)
    }

    #[cold]
    fn next_slowly(&mut self, other: &mut dyn FnMut(Item)) -> Option<Record> {
        let mut wanted = 256;
        loop {
            while self.at >= self.span.end {
                (self.span, self.later) = self.later.split_first().map(|(span, later)| (*span, later))?;
                self.at = self.span.start;
            }
            let (offset, left) = (self.at, self.span.end - self.at);
            let bytes = self.window.at(offset, wanted);
            let bytes = &bytes[..(bytes.len() as u64).min(left) as usize];
            match read::item(bytes, self.ids) {
                Ok((Item::Object(mut header), used)) => {
                    let room = left - used as u64;
                    // What is left of a cut array still tells who holds its first elements.
                    if header.body <= room || (self.span.cut && !matches!(header.shape, Shape::Instance { .. })) {
                        header.body = header.body.min(room);
                        self.at += used as u64 + header.body;
                        return Some(Record { offset, body: offset + used as u64, header });
                    }
                }
                Ok((item, used)) => {
                    other(item);
                    self.at += used as u64;
                    wanted = 256;
                    continue;
                }
                Err(read::Error::Incomplete) if bytes.len() >= wanted && (bytes.len() as u64) < left => {
                    wanted = bytes.len() * 2;
                    continue;
                }
                Err(_) => {}
            }
            self.skipped.push((offset, self.span.end));
            self.at = self.span.end;
        }
    }
}

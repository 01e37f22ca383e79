//! Turns log text into items. A chunk is parsed without knowing what came before it, so that chunks can be
//! parsed on all cores. The format is told line by line, which lets the program's own output pass through.

pub(super) mod container;
mod legacy;
mod openj9;
mod scan;
mod unified;

use rustc_hash::FxHashSet;

use super::event::{Event, Signs, Stamp, Trouble, Usage};
use super::report::GrowingSite;
use super::words;
use crate::evidence::{Exhaustion, MemoryKind};
use scan::Needle;

/// Tells apart the JVMs that write to one stream, by container name and process id. 0 where unknown.
pub type Writer = u32;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "events are the common case, and a box would cost an allocation each")]
pub enum Item {
    Event(Event),
    /// A line that belongs to the unified record with this id, which ends later.
    Detail(u32, Detail),
    Fact(Fact),
    /// One of rjava's growing sites, with its rank from 1.
    Site(Stamp, u64, Box<GrowingSite>),
    /// The outline of a GC line that was not understood.
    Unread(String),
    /// The name of the writer's container, once in each chunk.
    Container(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Detail {
    Young(Usage, Signs),
    Old(Usage, Signs),
    YoungRegions(Usage),
    OldRegions(Usage),
    Metaspace(Usage),
    Trouble(Trouble),
    /// The heading of ZGC's table for one generation, whose `Used` row follows.
    GenerationTable,
    Used {
        old: bool,
        usage: Usage,
    },
    Live {
        old: bool,
        bytes: u64,
    },
    Allocated(u64),
    Promoted(u64),
}

/// What a log says of the JVM rather than of one collection.
#[derive(Clone, Copy, Debug)]
pub enum Fact {
    Started(Stamp),
    /// A legacy log moved on to a new file, which repeats the start-up banner.
    Rotated,
    Collector(Signs),
    MaxHeap(u64),
    MaxMetaspace(u64),
    RegionSize(u64),
    Metaspace(Usage),
    /// Shenandoah says on a line of its own that the program has asked for its next cycle.
    Requested,
    OutOfMemory(MemoryKind),
    Exited,
}

/// Where the parsers put what they find.
struct Output<'a> {
    items: &'a mut Vec<(Writer, Item)>,
    writer: Writer,
}

impl Output<'_> {
    fn push(&mut self, item: Item) {
        self.items.push((self.writer, item));
    }

    fn fact(&mut self, fact: Fact) {
        self.push(Item::Fact(fact));
    }

    fn unread(&mut self, line: &[u8]) {
        self.push(Item::Unread(words::quote(line)));
    }
}

static OUT_OF_MEMORY: Needle = Needle::new("java.lang.OutOfMemoryError: ");

/// Appends the items of whole lines of text.
pub fn parse(text: &[u8], items: &mut Vec<(Writer, Item)>) {
    let mut out = Output { items, writer: 0 };
    let mut legacy = legacy::Parser::default();
    let mut openj9 = openj9::Parser::default();
    let mut unwrapped = String::new();
    let mut named = FxHashSet::default();
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
        let line = container::unwrap(&text[start..end], &mut unwrapped);
        start = end + 1;
        if line.text.is_empty() {
            continue;
        }
        out.writer = line.container;
        let understood = unified::record(&line, &mut out)
            || openj9.line(line.text, &mut out)
            || legacy.line(&line, &mut out)
            || unified::unnumbered(&line, &mut out);
        if let Some(name) = line.name.filter(|_| understood && named.insert(out.writer)) {
            out.push(Item::Container(String::from_utf8_lossy(name).trim_matches(['[', ']']).into()));
        }
        if !understood && let Some(error) = OUT_OF_MEMORY.after(line.text).and_then(Exhaustion::from_message) {
            out.fact(Fact::OutOfMemory(error.memory));
        }
    }
    legacy.abandon(&mut out);
    openj9.abandon(&mut out);
}

/// The last place where `text` can be cut with no record on both sides, or failing that its last line end.
pub fn last_boundary(text: &[u8]) -> Option<usize> {
    let mut unwrapped = String::new();
    let mut starts = memchr::memchr2_iter(b'\n', b'\r', text).rev().map(|end| end + 1);
    let last = starts.next()?;
    let mut end = last;
    let boundary = starts.find(|&start| {
        let line = container::unwrap(&text[start..std::mem::replace(&mut end, start)], &mut unwrapped).text;
        unified::is_record(line) || openj9::starts_record(line) || legacy::starts_outer_record(line)
    });
    Some(boundary.unwrap_or(last))
}

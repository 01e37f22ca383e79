//! OpenJ9's verbose XML. It is read a line at a time rather than as a document: the JVM writes one element a
//! line, and real files lack their end, start in the middle or have the program's output in between.

use super::scan;
use super::{Fact, Item, Output};
use crate::evidence::MemoryKind;
use crate::gclog::event::{Date, Event, Kind, Signs, Stamp, Trouble, Usage, cause};

#[derive(Default)]
pub struct Parser {
    /// The exclusive-access interval that is open.
    pause: Option<Event>,
    collections: u32,
    side: Option<Side>,
}

/// Which end of a collection the `mem` elements describe.
#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

pub fn starts_record(line: &[u8]) -> bool {
    line.starts_with(b"<exclusive-start")
}

fn attribute<'a>(element: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut quotes = memchr::memchr_iter(b'"', element);
    loop {
        let (open, close) = (quotes.next()?, quotes.next()?);
        let before = element[..open].strip_suffix(b"=").and_then(|text| text.strip_suffix(name.as_bytes()));
        if before.is_some_and(|text| text.ends_with(b" ")) {
            return Some(&element[open + 1..close]);
        }
    }
}

fn number(element: &[u8], name: &str) -> Option<u64> {
    scan::integer(&mut attribute(element, name)?).filter(|&bytes| bytes < 1 << 50)
}

fn stamp(element: &[u8]) -> Stamp {
    Stamp { uptime: None, date: attribute(element, "timestamp").and_then(Date::parse) }
}

impl Parser {
    pub fn line(&mut self, line: &[u8], out: &mut Output) -> bool {
        let Some(element) = line.trim_ascii_start().strip_prefix(b"<") else { return false };
        let name = element.split(|&byte| byte == b' ' || byte == b'>').next().unwrap_or_default();
        match name {
            b"initialized" => {
                out.fact(Fact::Started(stamp(element)));
                out.fact(Fact::Collector(Signs::OPENJ9));
            }
            b"attribute" if attribute(element, "name") == Some(b"maxHeapSize") => {
                let digits =
                    attribute(element, "value").and_then(|value| str::from_utf8(value.strip_prefix(b"0x")?).ok());
                match digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
                    Some(bytes) => out.fact(Fact::MaxHeap(bytes)),
                    None => out.unread(line),
                }
            }
            b"/verbosegc" => out.fact(Fact::Exited),
            b"out-of-memory" => out.fact(Fact::OutOfMemory(MemoryKind::Heap)),
            // The records of IBM Java 6 and earlier, and of the Metronome collector.
            b"af" | b"sys" | b"con" => out.unread(line),
            b"gc-op" if attribute(element, "type") == Some(b"heartbeat") => out.unread(line),
            b"exclusive-start" => {
                self.abandon(out);
                self.pause = Some(Event { stamp: stamp(element), signs: Signs::OPENJ9, ..Event::default() });
            }
            b"exclusive-end" => {
                let millis = attribute(element, "durationms").and_then(|mut value| scan::decimal(&mut value));
                match (self.pause.take(), millis) {
                    (Some(_), _) if self.collections == 0 => {}
                    (Some(event), Some(millis)) => out.push(Item::Event(Event { seconds: millis / 1e3, ..event })),
                    _ => out.unread(line),
                }
                self.collections = 0;
            }
            _ => return self.inside_pause(name, element),
        }
        true
    }

    /// Reports the open pause, if any, as torn.
    pub fn abandon(&mut self, out: &mut Output) {
        if let Some(event) = self.pause.take() {
            let when = event.stamp.date.and_then(Date::iso).unwrap_or_default();
            out.unread(format!("{when}: <exclusive-start> with no end").as_bytes());
        }
        self.collections = 0;
    }

    fn inside_pause(&mut self, name: &[u8], element: &[u8]) -> bool {
        let Some(event) = &mut self.pause else { return false };
        match name {
            b"af-start" => event.cause = cause(b"Allocation Failure"),
            b"concurrent-collection-start" | b"concurrent-global-final" => event.cause = cause(b"Concurrent Mark"),
            b"sys-start" => {
                event.cause = cause(
                    attribute(element, "reason").filter(|&reason| reason != b"explicit").unwrap_or(b"System.gc()"),
                );
            }
            b"copy-failed" if attribute(element, "type") == Some(b"tenure") => {
                event.trouble |= Trouble::PROMOTION_FAILURE
            }
            b"gc-start" => {
                let kind = match attribute(element, "type").unwrap_or_default() {
                    b"global" | b"global garbage collect" => Kind::Full,
                    b"partial gc" => Kind::Mixed,
                    b"global mark phase" => Kind::Remark,
                    _ => Kind::Young,
                };
                if event.kind != Kind::Full {
                    event.kind = kind;
                }
                // Of several collections in one pause, the first has the sizes before and the last those after.
                self.side = (self.collections == 0).then_some(Side::Before);
                self.collections += 1;
            }
            b"gc-end" => {
                self.side = Some(Side::After);
                self.collections = self.collections.max(1);
            }
            b"/gc-start" | b"/gc-end" => self.side = None,
            b"mem-info" | b"mem" => {
                let area = match attribute(element, "type") {
                    None => &mut event.heap,
                    Some(b"tenure") => &mut event.old,
                    Some(_) => return true,
                };
                if let (Some(side), Some(free), Some(capacity)) =
                    (self.side, number(element, "free"), number(element, "total"))
                {
                    let used = capacity.saturating_sub(free);
                    let before = if let (Side::After, Some(usage)) = (side, *area) { usage.before } else { used };
                    *area = Some(Usage { before, after: used, capacity });
                }
            }
            _ => {}
        }
        true
    }
}

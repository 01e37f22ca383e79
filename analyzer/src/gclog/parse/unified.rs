//! Unified logging (`-Xlog:gc`, Java 9 and later): `[decorator]...[decorator] GC(id) message`.
//!
//! The message is found first and the decorators are read backwards from it. So a record may start anywhere
//! in a line, and the many lines that say nothing of use cost no more than a glance.

use super::container::Line;
use super::scan::{self, eat};
use super::{Detail, Fact, Item, Output, Writer};
use crate::evidence::MemoryKind;
use crate::gclog::event::{Date, Event, Kind, Signs, Stamp, Trouble, Usage, cause};
use crate::gclog::report::GrowingSite;

/// Splits a line into its decorators, its id and its message.
fn split(line: &[u8]) -> Option<(&[u8], u32, &[u8])> {
    memchr::memchr_iter(b'(', line).find_map(|at| {
        let decorators = line[..at].strip_suffix(b"GC")?;
        let mut message = &line[at + 1..];
        let id = scan::integer(&mut message)?.try_into().ok()?;
        eat(&mut message, ")").then(|| (decorators, id, message.trim_ascii_start()))
    })
}

pub fn is_record(line: &[u8]) -> bool {
    split(line).is_some()
}

/// The insides of the brackets that `text` ends with, last first.
fn decorators(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut text = text.trim_ascii_end();
    std::iter::from_fn(move || {
        let inside = text.strip_suffix(b"]")?;
        let open = inside.iter().rposition(|&byte| byte == b'[')?;
        text = &inside[..open];
        Some(inside[open + 1..].trim_ascii_end())
    })
}

/// The time, and the process id if there is one.
fn read_decorators(text: &[u8]) -> (Stamp, Writer) {
    let mut stamp = Stamp::default();
    let (mut nanoseconds, mut ids, mut pid) = (None, 0, 0);
    for mut decorator in decorators(text).filter(|decorator| decorator.first().is_some_and(u8::is_ascii_digit)) {
        if decorator.get(10) == Some(&b'T') {
            stamp.date = Date::parse(decorator).or(stamp.date);
            continue;
        }
        match (scan::decimal(&mut decorator), decorator) {
            (Some(seconds), b"s") => stamp.uptime = stamp.uptime.or(Some(seconds)),
            (Some(millis), b"ms") if millis > 5e11 => stamp.date = Some(Date { epoch: millis / 1e3, offset_s: 0 }),
            (Some(millis), b"ms") => stamp.uptime = Some(millis / 1e3),
            (Some(nanos), b"ns") if nanos > 5e17 => stamp.date = Some(Date { epoch: nanos / 1e9, offset_s: 0 }),
            (Some(nanos), b"ns") => nanoseconds = nanoseconds.or(Some(nanos / 1e9)),
            // A lone number may be a thread's id, which differs within one JVM.
            (Some(id), b"") => {
                ids += 1;
                pid = if ids == 2 { id as Writer } else { pid };
            }
            _ => {}
        }
    }
    stamp.uptime = stamp.uptime.or(nanoseconds);
    (stamp, pid)
}

/// Whether the line is one of the summaries that plain `-Xlog:gc` prints.
fn is_summary(prefix: &[u8]) -> bool {
    let mut last = decorators(prefix);
    last.next() == Some(b"gc") && !matches!(last.next(), Some(b"debug" | b"trace"))
}

fn emit(mut item: Item, prefix: &[u8], line: &Line, out: &mut Output) {
    let (stamp, pid) = read_decorators(prefix);
    if let Item::Event(Event { stamp: slot, .. }) | Item::Fact(Fact::Started(slot)) | Item::Site(slot, ..) = &mut item {
        *slot = line.or_received(stamp);
    }
    out.writer ^= pid;
    out.push(item);
}

/// Reads a line that has a `GC(id)`.
pub fn record(line: &Line, out: &mut Output) -> bool {
    let Some((prefix, id, mut message)) = split(line.text) else { return false };
    let mut old = true;
    if let [generation @ (b'y' | b'Y' | b'O'), b':', rest @ ..] = message {
        old = *generation == b'O';
        message = rest.trim_ascii_start();
    }
    let mut event = Event { id: Some(id), stamped_at_end: true, ..Event::default() };
    let reading = if eat(&mut message, "Pause ") {
        pause(message, &mut event)
    } else if eat(&mut message, "Growing site ") {
        growing_site(message).map_or(Reading::Broken, |site| {
            emit(site, prefix, line, out);
            Reading::Irrelevant
        })
    } else if let Some(detail) = detail(message, old) {
        emit(Item::Detail(id, detail), prefix, line, out);
        return true;
    } else if let Some(bytes) = message.strip_prefix(b"Max Capacity: ").and_then(|mut rest| scan::size(&mut rest)) {
        emit(Item::Fact(Fact::MaxHeap(bytes)), prefix, line, out);
        return true;
    } else {
        cycle(message, &mut event)
    };
    match reading {
        Reading::Event => emit(Item::Event(event), prefix, line, out),
        Reading::Broken => out.unread(line.text),
        Reading::Unknown if is_summary(prefix) => out.unread(line.text),
        Reading::Unknown | Reading::Irrelevant => {}
    }
    true
}

pub(super) enum Reading {
    Event,
    Irrelevant,
    /// Harmless among the detailed lines, but every summary line should be known.
    Unknown,
    Broken,
}

/// Reads `1: +1234K in 30.512s, 5678K live in 41234 objects, at com.acme.Cart.add(Cart.java:42)`.
fn growing_site(mut message: &[u8]) -> Option<Item> {
    fn before<T>(text: &mut &[u8], read: fn(&mut &[u8]) -> Option<T>, words: &str) -> Option<T> {
        read(text).filter(|_| eat(text, words))
    }
    let text = &mut message;
    let rank = before(text, scan::integer, ": +")?;
    let (growth_bytes, over_s) = (before(text, scan::size, " in ")?, before(text, scan::decimal, "s, ")?);
    let (live_bytes, objects) = (before(text, scan::size, " live in ")?, before(text, scan::integer, " objects, at ")?);
    let frame = String::from_utf8_lossy(frame(text)?).into_owned();
    let site = GrowingSite { frame, growth_bytes, over_s, live_bytes, objects, uptime_s: None };
    Some(Item::Site(Stamp::default(), rank, Box::new(site)))
}

/// The frame at the start of `text`, without what the program may have printed after it or into it.
fn frame(text: &[u8]) -> Option<&[u8]> {
    let frame = &text[..=memchr::memchr(b')', &text[..text.len().min(1000)])?];
    let (method, place) = frame.split_at(memchr::memchr(b'(', frame)?);
    let is_name = |text: &[u8]| !text.iter().any(|byte| b" \t=".contains(byte));
    (is_name(method) && (is_name(place) || place == b"(Native Method)" || place == b"(Unknown Source)"))
        .then_some(frame)
}

/// Splits `... 1.234ms` into the text before and the seconds.
fn duration(message: &[u8]) -> Option<(&[u8], f64)> {
    let (text, per_second) =
        message.strip_suffix(b"ms").map(|text| (text, 1e3)).or_else(|| Some((message.strip_suffix(b"s")?, 1.0)))?;
    let (text, value) = scan::trailing_decimal(text)?;
    Some((text.strip_suffix(b" ")?, value / per_second))
}

fn pause(message: &[u8], event: &mut Event) -> Reading {
    let Some((text, seconds)) = duration(message) else {
        // With no duration it is the line that announces the pause, unless figures had begun.
        let figures = message
            .rsplit(|&byte| byte == b' ')
            .next()
            .is_some_and(|word| word.first().is_some_and(u8::is_ascii_digit));
        return if figures { Reading::Broken } else { Reading::Unknown };
    };
    event.seconds = seconds;
    describe_pause(text, event);
    Reading::Event
}

/// Reads `Young (Normal) (G1 Evacuation Pause) 24M->11M(256M)`.
pub(super) fn describe_pause(mut text: &[u8], event: &mut Event) {
    if let Some((before, usage)) = scan::find_usage(text) {
        (text, event.heap) = (before, Some(usage));
    }
    let (name, mut rest) = text.split_at(memchr::memchr(b'(', text).unwrap_or(text.len()));
    let name = name.trim_ascii_end();
    (event.kind, event.signs) = match name {
        b"Young" => (Kind::Young, Signs::empty()),
        b"Full" => (Kind::Full, Signs::empty()),
        b"Mixed" => (Kind::Mixed, Signs::G1),
        // G1's, before Java 11, is a young collection and has a cause. CMS's has none.
        b"Initial Mark" if rest.is_empty() => (Kind::InitialMark, Signs::CMS),
        b"Initial Mark" => (Kind::Young, Signs::G1),
        b"Remark" => (Kind::Remark, Signs::empty()),
        b"Cleanup" => (Kind::Cleanup, Signs::G1),
        b"Degenerated GC" => (Kind::Degenerated, Signs::SHENANDOAH),
        b"Mark Start" | b"Mark End" | b"Relocate Start" => (Kind::Phase, Signs::ZGC),
        _ if scan::starts_with_any(name, &["Init ", "Final "]) => (Kind::Phase, Signs::SHENANDOAH),
        _ => (Kind::Phase, Signs::empty()),
    };
    if event.kind == Kind::Phase {
        event.cause = cause(name);
        return;
    }
    while let Some(note) = scan::parenthesized(&mut rest) {
        match note {
            b"Normal" | b"Concurrent Start" | b"Prepare Mixed" | b"Concurrent End" => event.signs |= Signs::G1,
            b"Mixed" => (event.kind, event.signs) = (Kind::Mixed, Signs::G1),
            _ if note.starts_with(b"Evacuation Failure") => {
                // A pinned region stays in place by design.
                event.trouble.set(Trouble::EVACUATION_FAILURE, note != b"Evacuation Failure: Pinned");
            }
            _ if event.cause.is_empty() => event.cause = cause(note),
            _ => {}
        }
    }
    if event.cause.starts_with("G1 ") {
        event.signs |= Signs::G1;
    }
}

/// Reads the line that ends a cycle of ZGC or Shenandoah.
fn cycle(mut message: &[u8], event: &mut Event) -> Reading {
    if eat(&mut message, "Concurrent cleanup") {
        event.seconds = duration(message).map_or(0.0, |(_, seconds)| seconds);
        return describe_cleanup(message, event);
    }
    event.kind = if eat(&mut message, "Garbage Collection") || eat(&mut message, "Major Collection") {
        Kind::MajorCycle
    } else if eat(&mut message, "Minor Collection") {
        Kind::MinorCycle
    } else {
        let known = [
            "Concurrent ",
            "Cancel",
            "Trigger",
            "Coalescing",
            "Using ",
            "Failed to ",
            "Attempt",
            "Bootstrap",
            "Relocation Stall",
            "Clearing ",
            "Terminating ",
        ];
        return if scan::starts_with_any(message, &known) { Reading::Irrelevant } else { Reading::Unknown };
    };
    let Some(reason) = scan::parenthesized(&mut message) else { return Reading::Broken };
    if message.is_empty() || message == b" Aborted" {
        return Reading::Irrelevant;
    }
    event.cause = cause(reason);
    event.signs = Signs::ZGC;
    event.seconds = duration(message).map_or(0.0, |(_, seconds)| seconds);
    event.heap = scan::usage(message.trim_ascii_start());
    if event.heap.is_some() { Reading::Event } else { Reading::Broken }
}

/// Shenandoah has no line for a whole cycle: its cleanups are where memory is freed.
pub(super) fn describe_cleanup(text: &[u8], event: &mut Event) -> Reading {
    let Some((notes, usage)) = scan::find_usage(text) else { return Reading::Irrelevant };
    event.kind = if scan::contains(notes, "(Old)") {
        Kind::OldMarking
    } else if scan::contains(notes, "(Young)") || scan::contains(notes, "(Bootstrap") {
        Kind::MinorCycle
    } else {
        Kind::MajorCycle
    };
    (event.heap, event.signs) = (Some(usage), Signs::SHENANDOAH);
    Reading::Event
}

fn detail(message: &[u8], old: bool) -> Option<Detail> {
    let Some(colon) = memchr::memchr(b':', message) else {
        return match message {
            b"To-space exhausted" => Some(Detail::Trouble(Trouble::EVACUATION_FAILURE)),
            b"Promotion failed" => Some(Detail::Trouble(Trouble::PROMOTION_FAILURE)),
            b"Concurrent mode failure" => Some(Detail::Trouble(Trouble::CONCURRENT_MODE_FAILURE)),
            _ => None,
        };
    };
    let mut value = message[colon + 1..].trim_ascii_start();
    Some(match &message[..colon] {
        b"DefNew" => Detail::Young(scan::usage(value)?, Signs::DEF_NEW),
        b"ParNew" => Detail::Young(scan::usage(value)?, Signs::PAR_NEW),
        b"PSYoungGen" => Detail::Young(scan::usage(value)?, Signs::PARALLEL),
        b"Tenured" => Detail::Old(scan::usage(value)?, Signs::TENURED),
        b"CMS" => Detail::Old(scan::usage(value)?, Signs::CMS),
        b"ParOldGen" | b"PSOldGen" => Detail::Old(scan::usage(value)?, Signs::PARALLEL),
        b"Eden regions" | b"Survivor regions" => Detail::YoungRegions(scan::change(&mut value, scan::integer)?),
        b"Old regions" | b"Humongous regions" | b"Archive regions" => {
            Detail::OldRegions(scan::change(&mut value, scan::integer)?)
        }
        b"Metaspace" => Detail::Metaspace(metaspace(value)?),
        b"Young Generation Statistics" | b"Old Generation Statistics" => Detail::GenerationTable,
        b"Used" => {
            let mut row = table_row(value);
            Detail::Used { old, usage: Usage { before: row.next()?, after: row.nth(2)?, capacity: 0 } }
        }
        b"Live" => Detail::Live { old, bytes: table_row(value).next()? },
        b"Allocated" => Detail::Allocated(table_row(value).last()?),
        b"Promoted" => Detail::Promoted(table_row(value).last()?),
        _ => return None,
    })
}

/// The sizes in a row of one of ZGC's tables.
fn table_row(row: &[u8]) -> impl Iterator<Item = u64> {
    memchr::memchr_iter(b'M', row).filter_map(|at| Some((scan::trailing_decimal(&row[..at])?.1.min(1e9) as u64) << 20))
}

/// `21698K->21698K(1069056K)`, or ZGC's `21M used, ...`.
fn metaspace(mut text: &[u8]) -> Option<Usage> {
    scan::usage(text).or_else(|| scan::size(&mut text).map(|used| Usage { before: used, after: used, capacity: 0 }))
}

/// Reads a line that belongs to no one collection.
pub fn unnumbered(line: &Line, out: &mut Output) -> bool {
    let text = line.text;
    let starts = memchr::memchr_iter(b']', text).filter(|&at| text.get(at + 1) == Some(&b' ')).map(|at| at + 2);
    for start in [0].into_iter().chain(starts.take(4)) {
        let (prefix, message) = text.split_at(start);
        if let Some(signs) = message.strip_prefix(b"Using ").and_then(collector) {
            emit(Item::Fact(Fact::Started(Stamp::default())), prefix, line, out);
            out.fact(Fact::Collector(signs));
            return true;
        }
        // The program's own output can say such things too, but not under these tags.
        let tags = decorators(prefix).next().unwrap_or_default();
        let item = if tags.starts_with(b"gc,") && tags.ends_with(b"exit") {
            Some(Item::Fact(Fact::Exited))
        } else {
            notice(message)
        };
        if let Some(item) = item {
            emit(item, prefix, line, out);
            return true;
        }
    }
    false
}

fn collector(name: &[u8]) -> Option<Signs> {
    Some(match name {
        b"Serial" => Signs::DEF_NEW,
        b"Parallel" => Signs::PARALLEL,
        b"Concurrent Mark Sweep" => Signs::CMS,
        b"G1" => Signs::G1,
        b"The Z Garbage Collector" => Signs::ZGC,
        b"Shenandoah" => Signs::SHENANDOAH,
        b"Epsilon" => Signs::EPSILON,
        _ => return None,
    })
}

fn notice(mut message: &[u8]) -> Option<Item> {
    let text = &mut message;
    let fact = if eat(text, "Heap Max Capacity: ") || eat(text, "Max Capacity: ") {
        Fact::MaxHeap(scan::size(text)?)
    } else if eat(text, "Heap address: ") {
        // The reservation, which is all that Java 9 to 14 say of the maximum.
        Fact::MaxHeap(scan::integer(&mut scan::after(text, "size: ")?)?.checked_mul(1 << 20)?)
    } else if eat(text, "Heap Region Size: ") || eat(text, "Heap region size: ") {
        Fact::RegionSize(scan::size(text)?)
    } else if eat(text, "MaxMetaspaceSize: ") {
        // `20.00 MB`, where all other sizes have no space.
        Fact::MaxMetaspace(scan::size(&mut &Vec::from_iter(text.iter().copied().filter(|&byte| byte != b' '))[..])?)
    } else if eat(text, "Metaspace: ") {
        Fact::Metaspace(scan::usage(text)?)
    } else if eat(text, "Trigger") && text.ends_with(b"GC request (System.gc())") {
        Fact::Requested
    } else if eat(text, "Out Of Memory (") {
        Fact::OutOfMemory(MemoryKind::Heap)
    } else if eat(text, "Allocation Stall (") {
        let (_, seconds) = duration(text)?;
        return Some(Item::Event(Event { kind: Kind::Stall, seconds, stamped_at_end: true, ..Event::default() }));
    } else {
        return None;
    };
    Some(Item::Fact(fact))
}

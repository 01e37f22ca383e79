//! The logs of Java 8 and earlier (`-verbose:gc`, `-XX:+PrintGCDetails`).
//!
//! A record is a pair of square brackets with more pairs inside. It can span lines, and other threads write
//! into the middle of it, so brackets are matched on a stack and text counts only for the innermost one.

use super::container::Line;
use super::scan::{self, eat};
use super::unified::{self, Reading};
use super::{Fact, Item, Output};
use crate::gclog::event::{Date, Event, Kind, Signs, Stamp, Trouble, Usage, cause};

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    Record,
    /// The scavenge inside a CMS remark.
    InnerRecord,
    Young,
    Old,
    Metaspace,
    /// `[1 CMS-remark: old(capacity)]`.
    Occupancy,
    /// A timed step of no interest, which may span lines.
    Step,
    /// Anything else. It may be the program's output and never close, so it ends with its line.
    Foreign,
}

/// Deeper than any record nests.
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub struct Parser {
    open: Vec<Bracket>,
    event: Event,
    /// The record's first line, to show if the record is torn.
    first_line: Vec<u8>,
}

/// Whether `line` begins with a record that can't be the inside of another, as a remark's scavenge is.
pub fn starts_outer_record(line: &[u8]) -> bool {
    memchr::memchr(b'[', line).is_some_and(|at| starts_record(&line[at + 1..]) && !scan::contains(line, "Remark"))
}

fn starts_record(label: &[u8]) -> bool {
    match label {
        [b'G', b'C', b' ', rest @ ..] => {
            !scan::starts_with_any(rest, &["concurrent-", "ref-proc", "Worker", "Termination", "locker"])
        }
        [b'G', b'C'] | [b'G', b'C', b'[' | b'-' | b'0'..=b'9', ..] => true,
        // With details, Shenandoah announces each phase in brackets of its own.
        [b'P' | b'C', ..] if label.split(|&byte| byte == b']').next().is_some_and(|it| it.ends_with(b", start")) => {
            false
        }
        _ => scan::starts_with_any(label, &["Full GC", "GCAdaptiveSizePolicy", "Pause ", "Concurrent cleanup"]),
    }
}

impl Parser {
    pub fn line(&mut self, line: &Line, out: &mut Output) -> bool {
        let text = line.text;
        if self.open.is_empty() && (banner(text, out) || g1_sizes(text.trim_ascii_start(), out)) {
            return true;
        }
        let mut understood = !self.open.is_empty();
        let mut start = 0;
        for at in memchr::memchr2_iter(b'[', b']', text) {
            let segment = &text[start..at];
            start = at + 1;
            if text[at] == b']' {
                self.close(segment, out);
                continue;
            }
            self.read(segment);
            let label = &text[start..];
            if !starts_record(label) {
                self.enter(label);
            } else if self.open == [Bracket::Record]
                && self.event.kind == Kind::Remark
                && self.event.heap.is_none()
                && self.event.signs == Signs::CMS
            {
                self.open.push(Bracket::InnerRecord);
            } else {
                self.abandon(out);
                self.begin(label, line.or_received(stamp(segment)));
                self.first_line.clear();
                self.first_line.extend_from_slice(&text[..text.len().min(200)]);
                understood = true;
            }
        }
        self.read(&text[start..]);
        if let Some(foreign) = self.open.iter().position(|&bracket| bracket == Bracket::Foreign) {
            self.open.truncate(foreign);
        }
        if !understood && text.ends_with(b" secs]") && scan::find_usage(text).is_some() {
            // The end of a record whose start is lost.
            out.unread(text);
        }
        understood
    }

    /// Reports the open record, if any, as torn.
    pub fn abandon(&mut self, out: &mut Output) {
        if !self.open.is_empty() {
            out.unread(&self.first_line);
            self.open.clear();
        }
    }

    fn begin(&mut self, mut label: &[u8], stamp: Stamp) {
        self.open.push(Bracket::Record);
        self.event = Event { stamp, ..Event::default() };
        let (event, label) = (&mut self.event, &mut label);
        (event.kind, event.signs) = if eat(label, "Full GC") {
            (Kind::Full, Signs::empty())
        } else if !eat(label, "GC") {
            (Kind::Phase, Signs::SHENANDOAH)
        } else if eat(label, " pause") {
            (Kind::Young, Signs::G1)
        } else if eat(label, " remark") {
            (Kind::Remark, Signs::G1)
        } else if eat(label, " cleanup") {
            (Kind::Cleanup, Signs::G1)
        } else {
            (Kind::Young, Signs::empty())
        };
        while let Some(note) = scan::parenthesized(label) {
            match note {
                b"mixed" | b"partial" => event.kind = Kind::Mixed,
                b"CMS Initial Mark" => (event.kind, event.signs) = (Kind::InitialMark, Signs::CMS),
                b"CMS Final Remark" => (event.kind, event.signs) = (Kind::Remark, Signs::CMS),
                b"System" => event.cause = cause(b"System.gc()"),
                [b'A'..=b'Z', ..] => event.cause = cause(note),
                _ => {}
            }
        }
    }

    fn enter(&mut self, label: &[u8]) {
        if self.open.is_empty() || self.open.len() == MAX_DEPTH {
            return;
        }
        let starts = |prefixes: &[&str]| scan::starts_with_any(label, prefixes);
        let (bracket, signs) = match () {
            () if starts(&["PSYoungGen"]) => (Bracket::Young, Signs::PARALLEL),
            () if starts(&["ParNew", "ASParNew"]) => (Bracket::Young, Signs::PAR_NEW),
            () if starts(&["DefNew"]) => (Bracket::Young, Signs::DEF_NEW),
            () if starts(&["ParOldGen", "PSOldGen"]) => (Bracket::Old, Signs::PARALLEL),
            () if starts(&["Tenured"]) => (Bracket::Old, Signs::TENURED),
            () if starts(&["Metaspace", "PSPermGen", "CMS Perm", "Perm"]) => (Bracket::Metaspace, Signs::empty()),
            () if starts(&["CMS-"]) => (Bracket::Foreign, Signs::CMS),
            () if starts(&["CMS", "ASCMS"]) => (Bracket::Old, Signs::CMS),
            () if starts(&["1 CMS-", "1 ASCMS-"]) => (Bracket::Occupancy, Signs::CMS),
            () if starts(&["YG occupancy"]) => (Bracket::Foreign, Signs::CMS),
            () if starts(&["weak refs", "GC ref-proc", "Rescan", "class unl", "Class Histogram", "Heap Dump"]) => {
                (Bracket::Step, Signs::empty())
            }
            () => (Bracket::Foreign, Signs::empty()),
        };
        let event = &mut self.event;
        event.signs |= signs;
        if bracket == Bracket::Old {
            event.kind = Kind::Full;
        } else if event.kind == Kind::Young && signs == Signs::CMS {
            if starts(&["YG occupancy", "1 CMS-remark"]) {
                event.kind = Kind::Remark;
            } else if bracket == Bracket::Occupancy {
                event.kind = Kind::InitialMark;
            }
        }
        self.open.push(bracket);
    }

    /// Takes what a stretch of text between brackets says for the innermost open one.
    fn read(&mut self, text: &[u8]) {
        let event = &mut self.event;
        let area = match self.open.last() {
            Some(Bracket::Record | Bracket::InnerRecord) => &mut event.heap,
            Some(Bracket::Young) => &mut event.young,
            Some(Bracket::Old) => &mut event.old,
            Some(Bracket::Metaspace) => &mut event.metaspace,
            _ => return,
        };
        let mut words = text;
        if let Some((before, usage)) = scan::find_usage(text) {
            (words, *area) = (before, Some(usage));
        }
        for at in memchr::memchr2_iter(b'(', b'-', words) {
            event.trouble |= match &words[at..] {
                [b'-', b'-', b'-', ..] => break,
                [b'-', b'-', ..] if event.signs == Signs::G1 => Trouble::EVACUATION_FAILURE,
                [b'-', b'-', ..]
                    if words[at + 2..].trim_ascii().iter().all(|byte| !byte.is_ascii_alphabetic() || *byte == b'T') =>
                {
                    Trouble::PROMOTION_FAILURE
                }
                note if note.starts_with(b"(to-space ") => Trouble::EVACUATION_FAILURE,
                note if note.starts_with(b"(promotion failed") => Trouble::PROMOTION_FAILURE,
                note if note.starts_with(b"(concurrent mode failure") => Trouble::CONCURRENT_MODE_FAILURE,
                _ => continue,
            };
        }
    }

    fn close(&mut self, text: &[u8], out: &mut Output) {
        let Some(&bracket) = self.open.last() else { return };
        self.read(text);
        match bracket {
            Bracket::Foreign | Bracket::Occupancy | Bracket::Metaspace => {}
            Bracket::Young | Bracket::Old if text.ends_with(b")") => {}
            // Any other bracket ends in a duration, so one without is not ours.
            _ => {
                let Some((before, seconds)) = duration(text) else { return };
                if bracket == Bracket::Record {
                    self.event.seconds = seconds;
                    self.finish(before, out);
                }
            }
        }
        self.open.pop();
    }

    fn finish(&mut self, mut text: &[u8], out: &mut Output) {
        let event = &mut self.event;
        if event.signs == Signs::SHENANDOAH {
            if eat(&mut text, "Pause ") {
                unified::describe_pause(text, event);
            } else if !matches!(unified::describe_cleanup(text, event), Reading::Event) {
                return;
            }
        } else if event.kind == Kind::Young && event.heap.is_none() && event.signs.is_empty() {
            // Plain `-verbose:gc` prints both pauses of CMS as `[GC 47513K(83008K), 0.002 secs]`.
            event.kind = Kind::Remark;
        }
        if event.kind == Kind::Full && event.old.is_some() && event.signs.intersects(Signs::DEF_NEW | Signs::PAR_NEW) {
            // These figures are the scavenge's, and the full collection that followed emptied the generation.
            event.young = None;
        }
        out.push(Item::Event(*event));
    }
}

/// Splits `..., 0.0123 secs` into the text before and the seconds.
fn duration(text: &[u8]) -> Option<(&[u8], f64)> {
    let (text, per_second) =
        text.strip_suffix(b" secs").map(|text| (text, 1.0)).or_else(|| Some((text.strip_suffix(b" ms")?, 1e3)))?;
    let (text, value) = scan::trailing_decimal(text)?;
    Some((text.strip_suffix(b", ").unwrap_or(text), value / per_second))
}

/// Reads `date: uptime: #id: ` backwards from a record. Each part may be absent.
fn stamp(mut text: &[u8]) -> Stamp {
    const DATE_LENGTH: usize = "2016-03-22T10:02:41.962-0100".len();
    let mut stamp = Stamp::default();
    while let Some(field) = text.strip_suffix(b": ") {
        let (before, date) = field.split_at(field.len().saturating_sub(DATE_LENGTH));
        if date.get(10) == Some(&b'T') && matches!(date.get(23), Some(b'+' | b'-')) {
            (text, stamp.date) = (before, stamp.date.or_else(|| Date::parse(date)));
            continue;
        }
        match scan::trailing_decimal(field) {
            Some(([before @ .., b'#'], _)) => text = before,
            // Two threads' stamps run together as `132.743132.743`.
            Some(([.., b'0'..=b'9', b'.' | b','], _)) | None => break,
            Some((before, uptime)) if matches!(field, [.., b'.' | b',', _, _, _]) => {
                (text, stamp.uptime) = (before, stamp.uptime.or(Some(uptime)));
            }
            Some(_) => break,
        }
    }
    stamp
}

/// Reads the lines that open and close a log.
fn banner(line: &[u8], out: &mut Output) -> bool {
    if line == b"Heap" {
        out.fact(Fact::Exited);
    } else if scan::starts_with_any(line, &["Java HotSpot(TM) ", "OpenJDK "]) && scan::contains(line, " JRE (") {
        out.fact(Fact::Started(Stamp::default()));
    } else if line.get(19..).is_some_and(|rest| rest.starts_with(b" GC log file created")) {
        out.fact(Fact::Rotated);
    } else if let Some(flags) = line.strip_prefix(b"CommandLine flags:") {
        for flag in flags.split(|&byte| byte == b' ').filter_map(|flag| flag.strip_prefix(b"-XX:")) {
            let value = || scan::integer(&mut scan::after(flag, "=")?);
            let fact = match flag {
                b"+UseSerialGC" => Some(Fact::Collector(Signs::DEF_NEW)),
                b"+UseParallelGC" | b"+UseParallelOldGC" => Some(Fact::Collector(Signs::PARALLEL)),
                b"+UseConcMarkSweepGC" => Some(Fact::Collector(Signs::CMS)),
                b"+UseG1GC" => Some(Fact::Collector(Signs::G1)),
                b"+UseShenandoahGC" => Some(Fact::Collector(Signs::SHENANDOAH)),
                _ if flag.starts_with(b"MaxHeapSize=") => value().map(Fact::MaxHeap),
                _ if scan::starts_with_any(flag, &["MaxMetaspaceSize=", "MaxPermSize="]) => {
                    value().map(Fact::MaxMetaspace)
                }
                _ => None,
            };
            fact.into_iter().for_each(|fact| out.fact(fact));
        }
    } else {
        return false;
    }
    true
}

/// G1 gives a pause's sizes on a line of their own, after the record has closed.
fn g1_sizes(mut line: &[u8], out: &mut Output) -> bool {
    let whole = line;
    let (eden, heap) = if eat(&mut line, "[Eden: ") {
        (scan::usage(line), scan::after(line, "Heap: ").and_then(scan::usage))
    } else if eat(&mut line, "[ ")
        && let Some(heap) = scan::usage(line.trim_ascii_start())
    {
        (None, Some(heap))
    } else {
        return false;
    };
    match out.items.last_mut() {
        Some((_, Item::Event(event))) if heap.is_some() => {
            let survivors = scan::after(line, "Survivors: ").and_then(scan::usage).unwrap_or_default();
            event.signs |= Signs::G1;
            event.heap = heap;
            event.young = eden.map(|eden| eden.plus(Usage { capacity: survivors.after, ..survivors }));
            event.metaspace =
                scan::after(line, "[Metaspace: ").or_else(|| scan::after(line, "[Perm: ")).and_then(scan::usage);
        }
        _ => out.unread(whole),
    }
    true
}

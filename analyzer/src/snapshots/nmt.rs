//! Native memory tracking: `jcmd VM.native_memory` with `summary`, `detail` or their diffs, in any scale.

use std::collections::BTreeMap;
use std::ops::Range;

use super::scanner::{Context, Reader};
use super::{Content, threads, words};
use crate::evidence::{Limit, LimitKind, Part};
use crate::graph::model::Frame;

/// The categories that are not the JVM's own tables. rjava adds the last.
const CATEGORIES: [(&str, Part); 11] = [
    ("Java Heap", Part::Heap),
    ("Class", Part::Metaspace),
    ("Metaspace", Part::Metaspace),
    ("Code", Part::Code),
    ("Thread", Part::Stacks),
    ("Thread Stack", Part::Stacks),
    ("GC", Part::Collector),
    ("GCCardSet", Part::Collector),
    // What `Unsafe` allocates, for direct buffers above all.
    ("Other", Part::Direct),
    ("Shared class space", Part::MappedFiles),
    ("Libraries", Part::Libraries),
];
/// rjava goes on to say what is resident.
const RESIDENT: [(&str, Part); 10] = [
    ("Java heap", Part::Heap),
    ("Metaspace", Part::Metaspace),
    ("Compiled code", Part::Code),
    ("Thread stacks", Part::Stacks),
    ("Collector tables", Part::Collector),
    ("JVM's own", Part::Vm),
    ("Direct buffers", Part::Direct),
    ("Libraries", Part::Libraries),
    ("Kept by the allocator", Part::Allocator),
    ("Mapped files", Part::MappedFiles),
];
/// Frames that only pass an allocation on.
const ALLOCATORS: [&str; 6] = ["os::", "AllocateHeap", "ReallocateHeap", "Arena::", "Chunk", "CHeapObj"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nmt {
    committed: BTreeMap<Part, Figure>,
    /// Only rjava has these three.
    resident_parts: BTreeMap<Part, Figure>,
    resident: Option<Figure>,
    pub limit: Option<Limit>,
    /// It is a diff, so each figure has its baseline.
    pub is_diff: bool,
    /// The bytes in one unit of its scale.
    pub unit: u64,
    pub threads: Option<u64>,
    pub threads_at_baseline: Option<u64>,
    pub max_heap_bytes: Option<u64>,
    /// What the JVM itself has from `malloc`.
    pub malloc_bytes: u64,
    /// Only `detail` has these.
    pub heap: Option<Range<u64>>,
    pub callers: Vec<Caller>,
}

/// A function of the JVM, or on rjava a line of Java, that has native memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub part: Part,
    pub frame: Frame,
    /// In a diff, what it gained.
    pub bytes: u64,
}

/// `12KB`, or in a diff `12KB +3KB`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Figure {
    now: u64,
    gain: i64,
}

impl Figure {
    fn parse(text: &str) -> Option<Self> {
        let size = words::size(text)?;
        // A caller's line has its category between the two.
        let change = size.rest.split([',', ')', '#']).next()?.split_whitespace().find_map(|word| {
            let sign = match word.as_bytes()[0] {
                b'+' => 1,
                b'-' => -1,
                _ => return None,
            };
            Some(sign * words::size(&word[1..])?.bytes as i64)
        });
        Some(Self { now: size.bytes, gain: change.unwrap_or(0) })
    }

    fn telling(self, is_diff: bool) -> u64 {
        if is_diff { self.gain.max(0) as u64 } else { self.now }
    }

    fn baseline(self) -> u64 {
        self.now.saturating_add_signed(-self.gain)
    }
}

impl Nmt {
    fn figures(&self) -> &BTreeMap<Part, Figure> {
        if self.resident.is_some() { &self.resident_parts } else { &self.committed }
    }

    /// At the baseline, and now.
    pub fn resident(&self) -> Option<[u64; 2]> {
        self.resident.map(|figure| [figure.baseline(), figure.now])
    }

    /// Resident bytes where [`Self::resident`] is known, and else committed bytes.
    pub fn parts(&self) -> Vec<(Part, u64)> {
        self.figures().iter().map(|(&part, figure)| (part, figure.now)).collect()
    }

    pub fn parts_at_baseline(&self) -> Vec<(Part, u64)> {
        self.figures().iter().map(|(&part, figure)| (part, figure.baseline())).collect()
    }
}

#[derive(Default)]
pub struct NmtReader {
    nmt: Nmt,
    total: u64,
    categories: Vec<(String, Figure)>,
    /// Before JDK 11, what `Unsafe` allocates counts as `Internal`.
    is_modern: bool,
    /// The summary is over.
    is_in_details: bool,
    /// Of the stack that is being read.
    function: Option<String>,
    by_caller: BTreeMap<(String, String), Figure>,
}

impl NmtReader {
    pub fn start(line: &str) -> Option<Self> {
        let committed =
            words::after(line.strip_prefix("Total:")?.trim_start().strip_prefix("reserved=")?, "committed=")?;
        let (total, unit) = (Figure::parse(committed)?, words::size(committed)?.unit);
        let nmt = Nmt { is_diff: total.gain != 0, unit, ..Nmt::default() };
        Some(Self { nmt, total: total.now, ..Self::default() })
    }

    /// `-   Java Heap (reserved=262144KB, committed=106496KB)`
    fn category(&mut self, line: &str) -> Option<()> {
        let (name, figures) = line.strip_prefix(['-', '*'])?.split_once("(reserved=")?;
        let (name, committed) = (name.trim(), Figure::parse(words::after(figures, "committed=")?)?);
        figures.contains(')').then_some(())?;
        if name == "Java Heap" {
            // In too coarse a scale it is mostly rounding.
            let reserved = words::size(figures)?.bytes;
            self.nmt.max_heap_bytes = Some(reserved).filter(|&reserved| reserved >= 16 * self.nmt.unit);
        }
        self.nmt.is_diff |= committed.gain != 0;
        self.is_modern |= name == "Other";
        self.categories.push((name.into(), committed));
        Some(())
    }

    fn remark(&mut self, line: &str) {
        if let Some(threads) = words::after(line, "#").filter(|_| line.starts_with("(thread")).and_then(Figure::parse) {
            self.nmt.threads = Some(threads.now);
            self.nmt.threads_at_baseline = Some(threads.baseline());
        }
        self.is_modern |= line.contains("instance classes");
        if line.starts_with("(malloc=") || line.starts_with("(arena=") {
            self.nmt.malloc_bytes = self.nmt.malloc_bytes.saturating_add(words::bytes_after(line, "=").unwrap_or(0));
        }
    }

    /// `[0x00007f3c626d7f1c] Unsafe_AllocateMemory0+0x7c`, or a region: `[0xf0000000 - 0x100000000] reserved ...`
    fn frame(&mut self, line: &str) -> Option<()> {
        let (addresses, rest) = line.strip_prefix('[')?.split_once(']')?;
        if let Some((start, end)) = addresses.split_once(" - ") {
            if rest.contains("for Java Heap") && self.nmt.heap.is_none() {
                self.nmt.heap = Some(words::address(start)?..words::address(end)?);
            }
            self.function = None;
        } else if self.function.is_none() {
            let name = rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c)).next()?;
            let is_telling = !name.is_empty() && !ALLOCATORS.iter().any(|allocator| name.starts_with(allocator));
            self.function = is_telling.then(|| name.into());
        }
        Some(())
    }

    /// `(malloc=122880KB type=Other +81920KB #120 +80)`
    fn caller(&mut self, line: &str) -> Option<()> {
        let function = self.function.take()?;
        let figures = line.strip_prefix("(malloc=")?;
        let category = words::after(figures, "type=").or_else(|| words::after(figures, "tag="))?;
        let category = category.split(['+', '-', '#', ')']).next()?.trim();
        let (figure, sum) = (Figure::parse(figures)?, self.by_caller.entry((category.into(), function)).or_default());
        *sum = Figure { now: sum.now.saturating_add(figure.now), gain: sum.gain.saturating_add(figure.gain) };
        Some(())
    }

    /// `Resident memory: 196370KB, and MaxRAM is 262144KB`, `Libraries: 9120KB` or `9000KB  libzip.so at A.b(A.java:1)`
    fn rjavas_line(&mut self, line: &str) -> Option<()> {
        if let Some(figures) = line.strip_prefix("Resident memory:") {
            self.nmt.resident = Figure::parse(figures.trim_start());
            let set_by = if line.contains("MaxRAM") { LimitKind::MaxRam } else { LimitKind::Container };
            self.nmt.limit = words::bytes_after(line, " is ").map(|bytes| Limit { bytes, set_by });
            return Some(());
        }
        self.nmt.resident?;
        if let Some((size, frame)) = line.split_once(" at ") {
            let part = if size.contains("irect") { Part::Direct } else { Part::Libraries };
            let bytes = Figure::parse(size)?.telling(self.nmt.is_diff);
            self.nmt.callers.push(Caller { part, frame: threads::frame(frame)?, bytes });
        } else {
            let (name, figure) = line.split_once(':')?;
            let &(_, part) = RESIDENT.iter().find(|(known, _)| *known == name)?;
            self.nmt.resident_parts.insert(part, Figure::parse(figure.trim_start())?);
        }
        Some(())
    }

    fn part(&self, category: &str) -> Part {
        if category == "Internal" && !self.is_modern { Part::Direct } else { part_of_category(category) }
    }
}

/// From JDK 11 on.
pub fn part_of_category(category: &str) -> Part {
    CATEGORIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(category)).map_or(Part::Vm, |&(_, part)| part)
}

impl Reader for NmtReader {
    fn line(&mut self, line: &str) -> bool {
        /// The JVM has under 40.
        const MOST_CATEGORIES: usize = 100;
        if line.starts_with("[0x") {
            self.is_in_details = true;
            self.frame(line);
        } else if !line.starts_with('(') {
            let has_room = !self.is_in_details && self.categories.len() < MOST_CATEGORIES;
            return (has_room && self.category(line).is_some()) || self.rjavas_line(line).is_some();
        } else if self.is_in_details {
            self.caller(line);
        } else {
            self.remark(line);
        }
        true
    }

    fn finish(mut self: Box<Self>, context: &mut Context) -> Result<Option<Content>, &'static str> {
        const MOST_CALLERS: usize = 20;
        // Each category may be rounded by half a unit, or left out if it is less than one.
        let listed: u64 = self.categories.iter().map(|(_, figure)| figure.now).sum();
        let is_whole = listed + 16 * self.nmt.unit + (4 << 20) >= self.total;
        let has_metaspace = !self.is_modern || self.categories.iter().any(|(name, _)| name == "Metaspace");
        for (category, figure) in std::mem::take(&mut self.categories) {
            let part = self.part(&category);
            // An excerpt may have only some of the categories that these parts are made of.
            if is_whole || (part != Part::Vm && (part != Part::Metaspace || has_metaspace)) {
                let sum = self.nmt.committed.entry(part).or_default();
                *sum = Figure { now: sum.now + figure.now, gain: sum.gain + figure.gain };
            }
        }
        if self.nmt.committed.is_empty() {
            return Err("has a native memory summary that is cut short");
        }
        if is_whole {
            // It is left out until the first buffer is made.
            self.nmt.committed.entry(Part::Direct).or_default();
        }
        let callers = self.by_caller.iter().map(|((category, function), figure)| Caller {
            part: self.part(category),
            frame: Frame {
                class: "libjvm".into(),
                method: function.clone(),
                file: String::new(),
                line: 0,
                native: true,
            },
            bytes: figure.telling(self.nmt.is_diff),
        });
        let mut callers: Vec<Caller> = callers.chain(self.nmt.callers.iter().cloned()).collect();
        callers.sort_by_key(|caller| std::cmp::Reverse(caller.bytes));
        callers.truncate(MOST_CALLERS);
        // ZGC reserves 16 or 48 times its heap, so such a reservation tells nothing of the limit.
        let committed = self.nmt.committed.get(&Part::Heap).map_or(0, |heap| heap.now);
        self.nmt.max_heap_bytes.take_if(|reserved| *reserved >= 15 * committed);
        context.jvm.max_heap_bytes = self.nmt.max_heap_bytes;
        Ok(Some(Content::Nmt(Nmt { callers, ..self.nmt })))
    }
}

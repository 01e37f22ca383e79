//! `VM.native_memory`: where the process's memory goes.
//!
//! It starts with HotSpot's table, which scripts read. There, a mapping's committed size is what the kernel has in memory
//! of it, except the heap's and the metadata's, which the VM decides. Then come the resident memory by part, and the
//! lines that hold most.

use std::fmt::Write;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use parking_lot::Mutex;
use rjvm_heap::memory::{ArenaUsage, CLASS_SPACE, CODE_CACHE, METASPACE, side_tables};
use rjvm_hprof::native::{Part, Process};
use rjvm_malloc::Kind;

use crate::base::console;
use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::memory::sites::{self, Names, Place};
use crate::model::thread::Thread;
use crate::native::builtin::unsafe_memory::UNSAFE_BYTES;
use crate::watch::process::mappings::Mappings;
use crate::watch::process::{self, blocks};

const SHOWN_LINES: usize = 10;
/// Less is lost in the noise of sampling.
const LEAST_SHOWN: u64 = 256 << 10;

static BASELINE: Mutex<Option<Census>> = Mutex::new(None);

struct Category {
    name: &'static str,
    /// Each with its committed size.
    mappings: Vec<(Range<usize>, usize)>,
    allocated: usize,
    /// What it counts, and how many.
    count: Option<(&'static str, usize)>,
}

impl Category {
    fn reserved(&self) -> usize {
        self.allocated + self.mappings.iter().map(|(range, _)| range.len()).sum::<usize>()
    }

    fn committed(&self) -> usize {
        self.allocated + self.mappings.iter().map(|(_, committed)| committed).sum::<usize>()
    }
}

/// The live blocks that one library took for one line.
#[derive(Default)]
struct Line {
    bytes: u64,
    /// Of its largest site.
    stack: Vec<String>,
}

struct Census {
    categories: [Category; 8],
    process: Process,
    lines: HashMap<String, Line>,
}

fn categories(mappings: &Mappings) -> [Category; 8] {
    let mapped = |name, mappings, count| Category { name, mappings, allocated: 0, count };
    let allocated = |name, allocated| Category { name, mappings: Vec::new(), allocated, count: None };
    let arena = |usage: ArenaUsage| (usage.start..usage.start + usage.reserved, usage.committed);
    let resident = |range: Range<usize>| (range.clone(), mappings.resident_bytes(range));
    let (heap, threads) = (vm().heap.usage(), Thread::all());
    let spaces =
        [heap.old, heap.eden, heap.from, heap.to].map(|space| (space.start..space.start + space.max, space.capacity));
    let stacks = threads.iter().filter_map(|thread| thread.stack.get().cloned()).map(resident).collect();
    let classes = Class::all().filter(|class| !class.is_primitive()).count();
    let (samples, from_unsafe) = (rjvm_malloc::samples(), UNSAFE_BYTES.load(Relaxed).max(0) as usize);
    let live = |kind: Kind| -> usize {
        samples.iter().filter(|sample| sample.kind == kind).map(|sample| sample.scaled(sample.size)).sum()
    };
    [
        mapped("Java Heap", spaces.into(), None),
        mapped("Class", vec![arena(METASPACE.usage()), arena(CLASS_SPACE.usage())], Some(("classes", classes))),
        mapped("Thread", stacks, Some(("thread", threads.len()))),
        mapped("Code", vec![arena(CODE_CACHE.usage())], None),
        mapped("GC", side_tables().into_iter().map(resident).collect(), None),
        // Class files lie in the C heap, but count as metadata.
        allocated("Internal", live(Kind::Own).saturating_sub(METASPACE.adopted())),
        allocated("Other", from_unsafe),
        allocated("Libraries", live(Kind::Malloc).saturating_sub(from_unsafe)),
    ]
}

/// The innermost frame that is not the JDK's, nor in the packages that wrap the native method.
fn calling_line(stack: &[Place]) -> Option<Names<&str>> {
    let organization =
        |place| Place::names(place).class.rsplit_once('/').map(|(package, _)| package.split('/').take(2).collect());
    let wrapper: Option<Vec<&str>> = stack.first().and_then(organization);
    let mut outside = stack.iter().skip(1).filter(|place| wrapper.is_none() || organization(place) != wrapper);
    outside.find_map(|place| Some(place.names()).filter(|frame| !frame.is_platform)).or_else(|| sites::own_line(stack))
}

/// The calling thread is running, so no class is unloaded meanwhile.
fn lines(mappings: &Mappings) -> HashMap<String, Line> {
    let mut lines = HashMap::<String, Line>::default();
    for site in blocks::by_site(mappings) {
        let Some((taker, stack)) = site.stack.split_first() else { continue };
        let at = calling_line(stack).map_or("with no Java frames".into(), |line| format!("at {line}"));
        let taker = taker.names().method.trim_matches(['<', '>']).replace(char::is_control, "?");
        let new = || Line { bytes: 0, stack: stack.iter().map(|place| Place::names(place).to_string()).collect() };
        lines.entry(format!("{taker} {at}")).or_insert_with(new).bytes += site.bytes();
    }
    lines
}

impl Census {
    fn take() -> Census {
        let mappings = Mappings::read();
        Census { categories: categories(&mappings), process: process::describe(&mappings), lines: lines(&mappings) }
    }
}

/// The unit in which a command shows sizes.
#[derive(Clone, Copy)]
pub struct Scale {
    name: &'static str,
    shift: u32,
}

impl Scale {
    pub fn parse(text: Option<&str>) -> Result<Scale, String> {
        let (name, shift) = match &*text.unwrap_or("kb").to_ascii_lowercase() {
            "1" | "b" => ("", 0),
            "kb" | "k" => ("KB", 10),
            "mb" | "m" => ("MB", 20),
            "gb" | "g" => ("GB", 30),
            other => return Err(format!("Incorrect scale value: {other}")),
        };
        Ok(Scale { name, shift })
    }

    fn units(self, bytes: usize) -> usize {
        bytes.saturating_add((1 << self.shift) / 2) >> self.shift
    }

    pub fn show(self, bytes: usize) -> String {
        format!("{}{}", self.units(bytes), self.name)
    }
}

/// Words one census, with its changes since another.
struct Printer<'a> {
    now: &'a Census,
    baseline: Option<&'a Census>,
    scale: Scale,
    is_detailed: bool,
}

impl Printer<'_> {
    fn figure(&self, scale: Scale, read: impl Fn(&Census) -> usize) -> String {
        let units = |census: &Census| scale.units(read(census)) as i64;
        match self.baseline.map_or(0, |baseline| units(self.now) - units(baseline)) {
            0 => scale.show(read(self.now)),
            change => format!("{} {change:+}{}", scale.show(read(self.now)), scale.name),
        }
    }

    fn size(&self, read: impl Fn(&Census) -> usize) -> String {
        self.figure(self.scale, read)
    }

    /// Of the categories in this range.
    fn sizes(&self, range: Range<usize>) -> String {
        let sum =
            |read: fn(&Category) -> usize| self.size(|census| census.categories[range.clone()].iter().map(read).sum());
        format!("reserved={}, committed={}", sum(Category::reserved), sum(Category::committed))
    }

    fn categories(&self, text: &mut String) {
        _ = writeln!(text, "\nNative Memory Tracking:\n\nTotal: {}\n", self.sizes(0..self.now.categories.len()));
        for (at, category) in self.now.categories.iter().enumerate() {
            _ = writeln!(text, "-{:>26} ({})", category.name, self.sizes(at..at + 1));
            if let Some((counted, _)) = category.count {
                let count = |census: &Census| census.categories[at].count.map_or(0, |(_, count)| count);
                _ = writeln!(text, "{:28}({counted} #{})", "", self.figure(Scale { name: "", shift: 0 }, count));
            }
            _ = match category.mappings.is_empty() {
                true => writeln!(text, "{:28}(malloc={})\n", "", self.size(|census| census.categories[at].allocated)),
                false => writeln!(text, "{:28}(mmap: {})\n", "", self.sizes(at..at + 1)),
            };
        }
    }

    fn resident(&self, text: &mut String) {
        let last = |census: &Census| census.process.readings.last().copied().unwrap_or_default();
        let limit = self.now.process.limit.map(|limit| {
            let name = if limit.is_container { "the container's limit" } else { "MaxRAM" };
            format!(", and {name} is {}", self.scale.show(limit.bytes as usize))
        });
        let all = self.size(|census| last(census).resident_bytes as usize);
        _ = writeln!(text, "Resident memory: {all}{}\n", limit.unwrap_or_default());
        for part in Part::ALL {
            _ = writeln!(text, "{:>27}: {}", part.name(), self.size(|census| last(census).parts[part] as usize));
        }
    }

    /// Since a baseline, those that have grown most.
    fn lines(&self, text: &mut String) {
        let bytes = |census: &Census, name: &str| census.lines.get(name).map_or(0, |line| line.bytes);
        let weight = |name: &str| bytes(self.now, name).saturating_sub(self.baseline.map_or(0, |old| bytes(old, name)));
        let mut lines: Vec<_> = self.now.lines.iter().filter(|(name, _)| weight(name) >= LEAST_SHOWN).collect();
        lines.sort_by_key(|(name, _)| (std::cmp::Reverse(weight(name)), *name));
        _ = writeln!(text, "\nNot freed, by the line that allocated it (estimated from samples):\n");
        for (name, line) in lines.into_iter().take(SHOWN_LINES) {
            _ = writeln!(text, "{:>27}  {name}", self.size(|census| bytes(census, name) as usize));
            for frame in line.stack.iter().filter(|_| self.is_detailed) {
                _ = writeln!(text, "{:33}at {frame}", "");
            }
        }
        text.push('\n');
    }

    fn mappings(&self, text: &mut String) {
        text.push_str("Virtual memory map:\n\n");
        for category in &self.now.categories {
            for (range, committed) in &category.mappings {
                let (reserved, committed) = (self.scale.show(range.len()), self.scale.show(*committed));
                let (start, end, name) = (range.start, range.end, category.name);
                _ = writeln!(
                    text,
                    "[{start:#018x} - {end:#018x}] reserved {reserved}, committed {committed} for {name}"
                );
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Report { is_detailed: bool, is_since_baseline: bool },
    Baseline,
}

pub fn answer(request: Request, scale: Option<&str>) -> Result<String, String> {
    if !rjvm_malloc::is_on() {
        return Ok("Native memory tracking is not enabled\n".into());
    }
    let (scale, now) = (Scale::parse(scale)?, Census::take());
    let mut baseline = BASELINE.lock();
    let Request::Report { is_detailed, is_since_baseline } = request else {
        *baseline = Some(now);
        return Ok("Baseline taken\n".into());
    };
    if is_detailed && vm().options.flags.native_memory_tracking.text() == "summary" {
        return Ok("Detail tracking is not enabled\n".into());
    }
    if is_since_baseline && baseline.is_none() {
        return Ok("No baseline for comparison\n".into());
    }
    let printer = Printer { now: &now, baseline: baseline.as_ref().filter(|_| is_since_baseline), scale, is_detailed };
    let mut text = String::new();
    printer.categories(&mut text);
    printer.resident(&mut text);
    printer.lines(&mut text);
    if is_detailed && !is_since_baseline {
        printer.mappings(&mut text);
    }
    Ok(text)
}

pub fn print_at_exit() {
    let flags = &vm().options.flags;
    if flags.print_nmt_statistics.is_on() && rjvm_malloc::is_on() {
        let is_detailed = flags.native_memory_tracking.text() == "detail";
        let report = answer(Request::Report { is_detailed, is_since_baseline: false }, Some("1"));
        _ = write!(console::output(), "{}", report.unwrap_or_default());
    }
}

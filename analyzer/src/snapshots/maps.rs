//! The kernel's account of a process: `/proc/PID/smaps`, `pmap -x`, and the totals in `smaps_rollup` and `status`.
//!
//! The kernel doesn't name a JVM's mappings, so the heap, the code cache and the stacks are told by their layout.

use std::collections::BTreeMap;
use std::ops::Range;

use super::scanner::{Context, Reader};
use super::{Content, words};
use crate::evidence::Part;

const MB: u64 = 1 << 20;
/// A JVM puts a heap with compressed references as low as it can. Linux puts all else far above this.
const LOW: u64 = 1 << 40;
const LEAST_HEAP: u64 = 2 * MB;
/// The JVM reserves this much for classes by default, and a heap that is not low is far larger.
const CLASS_SPACE: u64 = 1 << 30;
/// glibc gives threads their arenas in aligned blocks of this size.
const ARENA: u64 = 64 * MB;
const LARGEST_GUARD: u64 = 256 << 10;
const STACK_SIZES: Range<u64> = 100 << 10..17 * MB;

/// The fullest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MapsFormat {
    Smaps,
    Pmap,
    Rollup,
    Status,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Maps {
    pub format: MapsFormat,
    /// By address. The totals of a rollup or a status are one anonymous mapping and one of a file.
    mappings: Vec<Mapping>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Mapping {
    start: u64,
    end: u64,
    resident: u64,
    access: Access,
    backing: Backing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    None,
    Data,
    Code,
}

/// All that is kept of a mapping's name.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Backing {
    Anonymous,
    /// ZGC's heap, which older releases map three times.
    HeapFile,
    /// The JDK's archive of classes, of which a part is mapped into the heap.
    Archive,
    Jvm,
    File,
    FirstStack,
    /// The allocator's first arena.
    Break,
}

impl Mapping {
    fn new(start: u64, end: u64, mode: &str, name: &str) -> Self {
        let access = match mode.as_bytes() {
            [b'-', b'-', b'-', ..] => Access::None,
            [_, _, b'x', ..] => Access::Code,
            _ => Access::Data,
        };
        let file = name.rsplit('/').next().unwrap_or(name);
        let backing = match name {
            "[stack]" | "[ stack ]" => Backing::FirstStack,
            "[heap]" => Backing::Break,
            _ if name.is_empty() || name.starts_with('[') || name.contains("anon_hugepage") => Backing::Anonymous,
            _ if file.contains("java_heap") => Backing::HeapFile,
            _ if file.contains(".jsa") || file.ends_with(".aot") => Backing::Archive,
            _ if file.starts_with("libjvm.") || file.starts_with("libjava.") => Backing::Jvm,
            _ => Backing::File,
        };
        Self { start, end: end.max(start), resident: 0, access, backing }
    }

    fn size(&self) -> u64 {
        self.end - self.start
    }

    fn is(&self, access: Access) -> bool {
        self.backing == Backing::Anonymous && self.access == access
    }
}

impl Maps {
    pub fn resident(&self) -> u64 {
        let all: u64 = self.mappings.iter().map(|mapping| mapping.resident).sum();
        let views = || self.mappings.iter().filter(|mapping| mapping.backing == Backing::HeapFile);
        all - views().map(|view| view.resident).sum::<u64>() + self.heap_file()
    }

    /// The most that any one view of ZGC's heap has resident. The views are terabytes apart.
    fn heap_file(&self) -> u64 {
        let mut views = BTreeMap::<u64, u64>::new();
        for mapping in self.mappings.iter().filter(|mapping| mapping.backing == Backing::HeapFile) {
            *views.entry(mapping.start.checked_ilog2().unwrap_or(0).into()).or_default() += mapping.resident;
        }
        if views.len() == 3 { views.into_values().max().unwrap_or(0) } else { views.into_values().sum() }
    }

    /// Resident bytes of the parts that can be told apart. Where the `heap`'s addresses are not known, they are worked
    /// out, with the help of `max_heap` if that is known.
    pub fn parts(&self, heap: Option<Range<u64>>, max_heap: Option<u64>) -> Vec<(Part, u64)> {
        let has_heap_file = self.mappings.iter().any(|mapping| mapping.backing == Backing::HeapFile);
        let is_mapped = self.format <= MapsFormat::Pmap;
        let heap = heap.or_else(|| self.likely_heap(max_heap)).filter(|_| is_mapped && !has_heap_file);
        let mut parts = BTreeMap::<Part, u64>::new();
        if has_heap_file {
            parts.insert(Part::Heap, self.heap_file());
        }
        for (at, mapping) in self.mappings.iter().enumerate() {
            // The kernel may have joined the heap to a neighbour.
            let in_heap =
                heap.as_ref().map_or(0, |heap| mapping.end.min(heap.end).saturating_sub(mapping.start.max(heap.start)));
            let part = match mapping.backing {
                _ if in_heap > 0 => Part::Heap,
                Backing::Archive | Backing::Jvm | Backing::File => Part::MappedFiles,
                Backing::FirstStack => Part::Stacks,
                Backing::Anonymous if mapping.access == Access::Code => Part::Code,
                Backing::Anonymous if self.is_stack(at) => Part::Stacks,
                Backing::Anonymous | Backing::Break | Backing::HeapFile => continue,
            };
            *parts.entry(part).or_default() +=
                if in_heap > 0 { mapping.resident.min(in_heap) } else { mapping.resident };
        }
        parts.into_iter().collect()
    }

    /// A stack lies just above its guard pages.
    fn is_stack(&self, at: usize) -> bool {
        let [.., guard, stack] = self.mappings[..=at] else { return false };
        let is_guard = guard.is(Access::None) && guard.size() <= LARGEST_GUARD && guard.end == stack.start;
        // One that the kernel has joined to a block from `malloc` has an odd size.
        let is_round = (guard.size() + stack.size()) % (64 << 10) <= 4 << 10;
        is_guard && is_round && stack.is(Access::Data) && STACK_SIZES.contains(&stack.size()) && stack.start > LOW
    }

    fn is_in_arena(&self, at: usize) -> bool {
        let is_arena = |used: usize| match self.mappings[used..] {
            [used, rest, ..] => {
                let is_block = used.start % ARENA == 0 && used.end == rest.start && rest.end - used.start == ARENA;
                is_block && used.start > LOW && used.is(Access::Data) && rest.is(Access::None)
            }
            _ => false,
        };
        is_arena(at) || at.checked_sub(1).is_some_and(is_arena)
    }

    /// The heap is one stretch of addresses, of which parts are committed.
    fn likely_heap(&self, max_heap: Option<u64>) -> Option<Range<u64>> {
        let may_be_heap = |&(at, mapping): &(usize, &Mapping)| {
            let is_plain = matches!(mapping.backing, Backing::Anonymous | Backing::Archive);
            is_plain && mapping.access != Access::Code && !self.is_stack(at) && !self.is_in_arena(at)
        };
        let candidates: Vec<Mapping> =
            self.mappings.iter().enumerate().filter(may_be_heap).map(|(_, it)| *it).collect();
        let span = |stretch: &[Mapping]| stretch[0].start..stretch[stretch.len() - 1].end;
        let size = |stretch: &[Mapping]| span(stretch).end - span(stretch).start;
        let is_for_classes = |stretch: &[Mapping]| {
            let has_archive = stretch.iter().take(2).any(|mapping| mapping.backing == Backing::Archive);
            let is_default = (CLASS_SPACE..CLASS_SPACE + 32 * MB).contains(&size(stretch));
            is_default && (has_archive || stretch[0].start == 32 << 30)
        };
        let stretches = candidates.chunk_by(|below, above| below.end == above.start);
        let stretches =
            stretches.filter(|stretch| !is_for_classes(stretch) && size(stretch) >= max_heap.unwrap_or(LEAST_HEAP));
        let (low, high): (Vec<_>, Vec<_>) = stretches.partition(|stretch| stretch[0].start < LOW);
        // The allocator's first arena may be low too, but at no round address.
        let low = low.into_iter().filter(|stretch| stretch.iter().any(|mapping| mapping.start % MB == 0));
        let resident = |stretch: &&[Mapping]| stretch.iter().map(|mapping| mapping.resident).sum::<u64>();
        let high = || match max_heap {
            Some(_) => high.iter().copied().min_by_key(|stretch| size(stretch)),
            None => high
                .iter()
                .copied()
                .max_by_key(|stretch| size(stretch))
                .filter(|stretch| size(stretch) > 2 * CLASS_SPACE),
        };
        low.max_by_key(resident).or_else(high).map(span)
    }
}

pub struct MapsReader {
    format: MapsFormat,
    mappings: Vec<Mapping>,
    /// Of a rollup or a status.
    anonymous: Option<u64>,
    pid: Option<u32>,
}

/// `f0000000-f5f00000 rw-p 00000000 00:00 0    NAME`
fn smaps_heading(line: &str) -> Option<(Mapping, &str)> {
    let mut columns = line.split_whitespace();
    let (start, end) = columns.next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mode = columns.next().filter(|mode| mode.len() == 4 && mode.ends_with(['p', 's']))?;
    columns.nth(2)?;
    let name = columns.next().map_or("", |first| &line[first.as_ptr().addr() - line.as_ptr().addr()..]);
    Some((Mapping::new(start, end, mode, name), name))
}

/// `00000000f0000000   97280   35060   35060 rw---   [ anon ]`
fn pmap_row(line: &str) -> Option<Mapping> {
    let mut columns = line.split_whitespace();
    let start = u64::from_str_radix(columns.next().filter(|address| matches!(address.len(), 8 | 16))?, 16).ok()?;
    let mut kilobytes = || Some(u64::from(columns.next()?.parse::<u32>().ok()?) << 10);
    let (size, resident, _dirty) = (kilobytes()?, kilobytes()?, kilobytes()?);
    let mode = columns.next().filter(|mode| mode.len() >= 4 && mode.starts_with(['r', '-']))?;
    Some(Mapping { resident, ..Mapping::new(start, start.checked_add(size)?, mode, words::after(line, mode)?) })
}

impl MapsReader {
    pub fn start(line: &str) -> Option<Self> {
        let reader = |format, mapping| Self { format, mappings: vec![mapping], anonymous: None, pid: None };
        if let Some(pid) = line.strip_prefix("Tgid:") {
            let pid = pid.trim().parse().ok();
            return Some(Self { pid, ..reader(MapsFormat::Status, Mapping::new(0, 0, "rw-p", "")) });
        }
        line.as_bytes().get(..8).filter(|address| address.iter().all(u8::is_ascii_hexdigit))?;
        match smaps_heading(line) {
            Some((mapping, "[rollup]")) => Some(reader(MapsFormat::Rollup, mapping)),
            Some((mapping, _)) => Some(reader(MapsFormat::Smaps, mapping)),
            None => Some(reader(MapsFormat::Pmap, pmap_row(line)?)),
        }
    }

    fn add(&mut self, mapping: Mapping) -> bool {
        // The next snapshot starts lower than this one ended.
        if self.mappings.last().is_none_or(|last| mapping.end <= last.end) {
            return false;
        }
        // The kernel lists a mapping again if it has grown, or joined a neighbour, between two reads of the file.
        self.mappings.truncate(self.mappings.partition_point(|listed| listed.start < mapping.start));
        if let Some(last) = self.mappings.last_mut().filter(|last| last.end > mapping.start) {
            last.end = mapping.start;
            last.resident = last.resident.min(last.size());
        }
        self.mappings.push(mapping);
        true
    }

    fn field(&mut self, line: &str) -> Option<()> {
        let (name, value) = line.split_once(':')?;
        let size = || Some(words::size(value.trim_start())?.bytes);
        match name {
            "Rss" | "VmRSS" => {
                let mapping = self.mappings.last_mut()?;
                mapping.resident = if self.format == MapsFormat::Smaps { size()?.min(mapping.size()) } else { size()? };
            }
            "Anonymous" | "RssAnon" => self.anonymous = size(),
            _ => return None,
        }
        Some(())
    }
}

impl Reader for MapsReader {
    fn line(&mut self, line: &str) -> bool {
        match self.format {
            MapsFormat::Pmap => pmap_row(line).is_some_and(|mapping| self.add(mapping)),
            MapsFormat::Smaps if let Some((mapping, name)) = smaps_heading(line) => {
                name != "[rollup]" && self.add(mapping)
            }
            _ => self.field(line).is_some(),
        }
    }

    fn finish(self: Box<Self>, context: &mut Context) -> Result<Option<Content>, &'static str> {
        let Self { format, mut mappings, anonymous, pid } = *self;
        let find = |backing| mappings.iter().find(|mapping| mapping.backing == backing);
        // A plain list of mappings, as an hs_err file has one.
        if mappings.iter().all(|mapping| mapping.resident == 0) {
            return Ok(None);
        }
        if format <= MapsFormat::Pmap {
            let stack = find(Backing::FirstStack).ok_or("has a memory map that is cut short, filtered or sorted")?;
            find(Backing::Jvm).ok_or("has the memory map of a process that is no JVM")?;
            context.jvm.stack_end = Some(stack.end);
        } else {
            let all = Mapping { backing: Backing::Anonymous, access: Access::Data, ..mappings[0] };
            let anonymous = anonymous.ok_or("has a total of resident memory that is cut short")?.min(all.resident);
            let files = Mapping { resident: all.resident - anonymous, backing: Backing::File, ..all };
            mappings = vec![Mapping { resident: anonymous, ..all }, files];
            context.jvm.pid = pid.or(context.jvm.pid);
        }
        Ok(Some(Content::Maps(Maps { format, mappings })))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mapping_that_is_listed_again_counts_once() {
        let entry = |(start, end, name): (u64, u64, &str)| {
            format!("{start:08x}-{end:08x} rw-p 00000000 00:00 0 {name}\nRss: {} kB\n", (end - start) >> 10)
        };
        let grown = [(0x10000, 0x14000, ""), (0x14000, 0x15000, ""), (0x10000, 0x18000, ""), (0x17000, 0x19000, "")];
        let others = [(0x20000, 0x21000, "/jdk/libjvm.so"), (0x30000, 0x32000, "[stack]")];
        let text = grown.map(entry).concat() + &others.map(entry).concat();
        let snapshots = crate::snapshots::parse(&text.repeat(2));
        let resident: Vec<_> = snapshots.iter().map(|snapshot| snapshot.content.maps().unwrap().resident()).collect();
        assert_eq!(resident, [0xc000; 2]);
    }
}

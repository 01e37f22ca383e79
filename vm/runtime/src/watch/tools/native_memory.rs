//! Native memory tracking: where the process's memory goes. A mapping's committed size is what the
//! kernel has in memory of it, except the heap's and the metadata's, which the VM decides.

use std::fmt::Write;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_heap::memory::{ArenaUsage, CLASS_SPACE, CODE_CACHE, METASPACE, side_tables};

use crate::base::vm::vm;
use crate::base::{console, machine};
use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::thread::Thread;
use crate::native::builtin::unsafe_memory::UNSAFE_BYTES;

struct Category {
    name: &'static str,
    /// Each with its committed size.
    mappings: Vec<(Range<usize>, usize)>,
    allocated: usize,
    note: String,
}

fn resident(range: Range<usize>) -> (Range<usize>, usize) {
    let page = machine::page_size();
    let range = range.start.next_multiple_of(page)..range.end / page * page;
    let mut pages = vec![0u8; range.len() / page];
    // SAFETY: there is a byte for each page. For a range that is no longer mapped, they stay zero.
    unsafe { libc::mincore(range.start as _, range.len(), pages.as_mut_ptr()) };
    (range, page * pages.iter().filter(|&&state| state & 1 != 0).count())
}

fn categories() -> [Category; 7] {
    let mapped = |name, mappings, note| Category { name, mappings, allocated: 0, note };
    let allocated = |name, allocated| Category { name, mappings: Vec::new(), allocated, note: String::new() };
    let arena = |usage: ArenaUsage| (usage.start..usage.start + usage.reserved, usage.committed);
    let (heap, threads) = (vm().heap.usage(), Thread::all());
    let spaces =
        [heap.old, heap.eden, heap.from, heap.to].map(|space| (space.start..space.start + space.max, space.capacity));
    let stacks = threads.iter().filter_map(|thread| thread.stack.get().cloned()).map(resident).collect();
    let classes = Class::all().filter(|class| !class.is_primitive()).count();
    // SAFETY: `mallinfo2` has no preconditions.
    let (malloc, other) = (unsafe { libc::mallinfo2() }, UNSAFE_BYTES.load(Relaxed).max(0) as usize);
    // Class files lie in the C heap, but count as metadata.
    let counted = other + METASPACE.adopted();
    [
        mapped("Java Heap", spaces.into(), String::new()),
        mapped("Class", vec![arena(METASPACE.usage()), arena(CLASS_SPACE.usage())], format!("classes #{classes}")),
        mapped("Thread", stacks, format!("thread #{}", threads.len())),
        mapped("Code", vec![arena(CODE_CACHE.usage())], String::new()),
        mapped("GC", side_tables().into_iter().map(resident).collect(), String::new()),
        allocated("Internal", (malloc.uordblks + malloc.hblkhd).saturating_sub(counted)),
        allocated("Other", other),
    ]
}

fn level() -> Option<String> {
    Some(vm().options.flags.native_memory_tracking.text()).filter(|level| !level.is_empty() && level != "off")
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

    pub fn show(self, bytes: usize) -> String {
        format!("{}{}", bytes.saturating_add((1 << self.shift) / 2) >> self.shift, self.name)
    }
}

pub fn report(is_detailed: bool, scale: Option<&str>) -> Result<String, String> {
    let Some(level) = level() else { return Ok("Native memory tracking is not enabled\n".into()) };
    if is_detailed && level != "detail" {
        return Ok("Detail tracking is not enabled\n".into());
    }
    let scale = Scale::parse(scale)?;
    let size = |bytes: usize| scale.show(bytes);
    let pair =
        |(reserved, committed): (usize, usize)| format!("reserved={}, committed={}", size(reserved), size(committed));
    let add = |sum: (usize, usize), part: (usize, usize)| (sum.0 + part.0, sum.1 + part.1);
    let total = |category: &Category| {
        category
            .mappings
            .iter()
            .map(|(range, committed)| (range.len(), *committed))
            .fold((category.allocated, category.allocated), add)
    };
    let categories = categories();
    let mut text =
        format!("\nNative Memory Tracking:\n\nTotal: {}\n\n", pair(categories.iter().map(total).fold((0, 0), add)));
    for category in &categories {
        _ = writeln!(text, "-{:>26} ({})", category.name, pair(total(category)));
        let source = if category.mappings.is_empty() {
            format!("malloc={}", size(category.allocated))
        } else {
            format!("mmap: {}", pair(total(category)))
        };
        [&category.note, &source]
            .into_iter()
            .filter(|line| !line.is_empty())
            .for_each(|line| _ = writeln!(text, "{:28}({line})", ""));
        text.push('\n');
    }
    if is_detailed {
        text.push_str("Virtual memory map:\n\n");
        for (name, (range, committed)) in
            categories.iter().flat_map(|category| category.mappings.iter().map(|mapping| (category.name, mapping)))
        {
            _ = writeln!(
                text,
                "[{:#018x} - {:#018x}] reserved {}, committed {} for {name}",
                range.start,
                range.end,
                size(range.len()),
                size(*committed)
            );
        }
    }
    Ok(text)
}

pub fn print_at_exit() {
    if let Some(level) = level().filter(|_| vm().options.flags.print_nmt_statistics.is_on()) {
        _ = write!(console::output(), "{}", report(level == "detail", Some("1")).unwrap_or_default());
    }
}

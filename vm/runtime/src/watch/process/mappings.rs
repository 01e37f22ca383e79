//! The process's mappings as the kernel lists them, and how much of any range of addresses is resident.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use rjvm_hprof::native::Part;

use crate::base::machine;

/// The C library's arenas, but for the first, are reservations of this size and alignment.
const ARENA_SIZE: usize = 64 << 20;
/// An inaccessible mapping that is no larger is the guard below a stack.
const LARGEST_GUARD: usize = 64 << 10;
const PAGES_AT_ONCE: usize = 4096;

pub struct Mapping {
    range: Range<usize>,
    pub resident: usize,
    /// What it is, by its name and its shape alone.
    pub part: Part,
}

/// In the order of their addresses.
pub struct Mappings(pub Vec<Mapping>);

impl Mappings {
    /// The kernel walks the page tables for this, which takes milliseconds for each gigabyte of small pages.
    pub fn read() -> Mappings {
        File::open("/proc/self/smaps").map_or(Mappings(Vec::new()), |file| Mappings::parse(BufReader::new(file)))
    }

    fn parse(mut lines: impl BufRead) -> Mappings {
        let (mut all, mut guard_end, mut bytes) = (Vec::<Mapping>::new(), 0, Vec::new());
        while lines.read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            let line = String::from_utf8_lossy(&bytes);
            let mut words = line.split_ascii_whitespace();
            match (words.next().unwrap_or_default(), all.last_mut()) {
                ("Rss:", Some(last)) => {
                    last.resident = words.next().and_then(|kib| kib.parse().ok()).unwrap_or(0) << 10
                }
                // An arena may have merged with a table below it, and neither reserves swap space. The unused end of a
                // full one may look like a guard.
                ("VmFlags:", Some(last)) if last.part != Part::Files && last.has_arena_start() => {
                    if words.any(|flag| flag == "nr") || last.range.start.is_multiple_of(ARENA_SIZE) {
                        last.part = Part::Allocator;
                    }
                }
                (first, _) => {
                    if let Some(range) = range_of(first) {
                        let (access, name) = (words.next(), words.nth(3).unwrap_or_default());
                        let mapping = Mapping { part: part_of(name, range.start == guard_end), range, resident: 0 };
                        if access == Some("---p") && mapping.range.len() <= LARGEST_GUARD {
                            guard_end = mapping.range.end;
                        }
                        forget_from(&mut all, mapping.range.start);
                        all.push(mapping);
                    }
                }
            }
            bytes.clear();
        }
        Mappings(all)
    }

    /// The resident bytes of `range` in each mapping that it touches, with that mapping's part.
    pub fn resident(&self, range: Range<usize>) -> impl Iterator<Item = (Part, usize)> {
        let first = self.0.partition_point(|mapping| mapping.range.end <= range.start);
        let touched = self.0[first..].iter().take_while(move |mapping| mapping.range.start < range.end);
        touched.map(move |mapping| {
            let within = range.start.max(mapping.range.start)..range.end.min(mapping.range.end);
            (mapping.part, mapping.resident_in(within))
        })
    }

    pub fn resident_bytes(&self, range: Range<usize>) -> usize {
        self.resident(range).map(|(_, bytes)| bytes).sum()
    }
}

/// The kernel lists a mapping again if it has grown, or joined a neighbour, between two reads of the file.
fn forget_from(listed: &mut Vec<Mapping>, address: usize) {
    listed.truncate(listed.partition_point(|mapping| mapping.range.start < address));
    if let Some(last) = listed.last_mut().filter(|last| last.range.end > address) {
        last.range.end = address;
        last.resident = last.resident.min(last.range.len());
    }
}

fn range_of(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

fn part_of(name: &str, is_above_guard: bool) -> Part {
    match name {
        "[heap]" => Part::Allocator,
        "[stack]" => Part::Stacks,
        _ if name.starts_with('/') => Part::Files,
        _ if is_above_guard => Part::Stacks,
        _ => Part::Other,
    }
}

impl Mapping {
    fn has_arena_start(&self) -> bool {
        self.range.start.checked_next_multiple_of(ARENA_SIZE).is_some_and(|start| start < self.range.end)
    }

    fn resident_in(&self, range: Range<usize>) -> usize {
        let page = machine::page_size();
        // Of a file, `mincore` would tell what is cached, and not what the process has touched.
        let is_even = self.resident == 0 || self.resident >= self.range.len() / 50 * 49;
        if range == self.range || is_even || self.part == Part::Files {
            return (range.len() as f64 * self.resident as f64 / self.range.len() as f64) as usize;
        }
        // Whoever takes a small block writes to it.
        if range.len() <= page {
            return range.len();
        }
        let pages = range.start / page..range.end.div_ceil(page);
        let mut present = 0;
        for first in pages.clone().step_by(PAGES_AT_ONCE) {
            let mut states = vec![0u8; PAGES_AT_ONCE.min(pages.end - first)];
            // SAFETY: there is a byte for each page. For a range that is no longer mapped, they stay zero.
            unsafe { libc::mincore((first * page) as _, states.len() * page, states.as_mut_ptr()) };
            for (number, _) in (first..).zip(states).filter(|(_, state)| state & 1 != 0) {
                present += range.end.min((number + 1) * page) - range.start.max(number * page);
            }
        }
        present.min(self.resident)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_that_is_listed_again_counts_once() {
        let listed = [(0x1000, 0x3000), (0x10000, 0x14000), (0x14000, 0x15000), (0x10000, 0x18000), (0x17000, 0x19000)];
        let entry = |(start, end): (usize, usize)| {
            format!("{start:x}-{end:x} rw-p 00000000 00:00 0\nRss: {} kB\n", (end - start) >> 10)
        };
        let mappings = Mappings::parse(listed.map(entry).concat().as_bytes());
        let kept: Vec<_> = mappings.0.into_iter().map(|mapping| (mapping.range, mapping.resident)).collect();
        assert_eq!(kept, [(0x1000..0x3000, 0x2000), (0x10000..0x17000, 0x7000), (0x17000..0x19000, 0x2000)]);
    }
}

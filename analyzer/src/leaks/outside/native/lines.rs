//! The sampled native blocks of an rjava dump, gathered by the user's line, and how each line's bytes changed.

use std::collections::BTreeMap;

use rjvm_hprof::native::{Block as Sample, Blocks, Call, Taker};

use crate::analysis::sites::{self, Birth, Site};
use crate::evidence::{Change, MemoryKind};
use crate::graph::model::{Amount, Frame};
use crate::heap::Heap;
use crate::leaks::history::{Curve, Run, STEPS};

/// One stack, with its live samples.
pub struct NativeSite {
    pub taker: Taker,
    /// The numbers of the taker's made-up frame, and of the Java frames.
    numbers: Vec<u32>,
    frames: Vec<Frame>,
    pub blocks: Blocks,
}

pub fn sites(heap: &Heap) -> Vec<NativeSite> {
    let stacks = heap.stacks();
    let read = |(numbers, blocks): &(Vec<u32>, String)| {
        let mut frames = numbers.iter().map(|&number| &stacks.frames[number as usize]);
        let taker = Taker::parse(&frames.next()?.method)?;
        Some(NativeSite {
            taker,
            numbers: numbers.clone(),
            frames: frames.cloned().collect(),
            blocks: Blocks::parse(blocks)?,
        })
    };
    stacks.native_sites.iter().filter_map(read).collect()
}

fn amount<'a>(samples: impl Iterator<Item = &'a Sample>) -> Amount {
    let (mut blocks, mut bytes) = (0.0, 0);
    for sample in samples {
        blocks += sample.bytes as f64 / sample.size.max(1) as f64;
        bytes += sample.bytes;
    }
    Amount { objects: blocks.round() as u64, bytes }
}

impl NativeSite {
    fn amount(&self) -> Amount {
        amount(self.blocks.samples.iter())
    }

    /// The JDK counts only its own buffers, but Netty's and others' serve the same end.
    fn is_direct(&self) -> bool {
        let makes_buffer = |frame: &Frame| {
            frame.class == "java.nio.DirectByteBuffer"
                || ["allocateDirect", "newDirectBuffer"].iter().any(|name| frame.method.starts_with(name))
        };
        self.taker.call == Call::Malloc && self.frames.iter().any(makes_buffer)
    }
}

/// Sites that are judged together. The largest is first.
pub struct Line<'a>(Vec<&'a NativeSite>);

/// The largest first.
pub fn gather<'a, Key: Ord>(
    sites: impl Iterator<Item = &'a NativeSite>,
    key: impl Fn(&'a NativeSite) -> Key,
) -> Vec<Line<'a>> {
    let mut by_key = BTreeMap::<_, Vec<&NativeSite>>::new();
    for site in sites {
        by_key.entry((key(site), site.is_direct(), site.taker.call == Call::FileMapping)).or_default().push(site);
    }
    let mut lines: Vec<Line> = by_key.into_values().map(Line).collect();
    for line in &mut lines {
        line.0.sort_by_cached_key(|site| std::cmp::Reverse(site.amount().bytes));
    }
    lines.sort_by_cached_key(|line| std::cmp::Reverse(line.amount().bytes));
    lines
}

/// A library's own threads have no line, and are told apart by their library.
pub fn by_own_line<'a>(heap: &Heap, sites: &'a [NativeSite]) -> Vec<Line<'a>> {
    gather(sites.iter(), |site| {
        site.frames.get(sites::own_line(site.frames.iter(), heap.application())).ok_or(&site.taker.library)
    })
}

impl<'a> Line<'a> {
    pub fn sites(&self) -> impl Iterator<Item = &'a NativeSite> {
        self.0.iter().copied()
    }

    pub fn samples(&self) -> impl Iterator<Item = &'a Sample> {
        self.sites().flat_map(|site| &site.blocks.samples)
    }

    pub fn amount(&self) -> Amount {
        amount(self.samples())
    }

    pub fn resident_bytes(&self) -> u64 {
        self.sites().map(|site| site.blocks.resident_bytes).sum()
    }

    pub fn taker(&self) -> &'a Taker {
        &self.0[0].taker
    }

    pub fn memory(&self) -> MemoryKind {
        if self.0[0].is_direct() { MemoryKind::Direct } else { MemoryKind::Native }
    }

    /// The same in a redacted copy.
    pub fn name(&self) -> String {
        let site = self.0[0];
        let frames: Vec<String> = site.frames.iter().map(Frame::to_string).collect();
        format!("{} at {}", site.taker, frames.join(" "))
    }

    pub fn absorb(&mut self, other: &Line<'a>) {
        self.0.extend(other.sites());
    }

    pub fn allocated_at(&self, heap: &Heap) -> Vec<Site> {
        sites::of_samples(self.sites().map(|site| (&site.frames[..], site.amount())), heap.application())
    }

    /// The bytes that were made by each step of the run.
    pub fn living(&self, run: Run) -> Curve {
        let mut curve = [0.0; STEPS + 1];
        for sample in self.samples() {
            let first = (0..STEPS).find(|&step| sample.born_ms as f64 / 1e3 <= run.time_s(step)).unwrap_or(STEPS);
            curve[first..].iter_mut().for_each(|bytes| *bytes += sample.bytes as f64);
        }
        curve
    }

    pub fn births(&self, run: Run) -> Vec<Birth> {
        let living = self.living(run);
        let birth = |step: usize| Birth {
            uptime_s: run.time_s(step),
            until_s: run.time_s(step + 1),
            bytes: (living[step + 1] - if step == 0 { 0.0 } else { living[step] }) as u64,
        };
        (0..STEPS).map(birth).filter(|birth| birth.bytes > 0).collect()
    }

    /// As for a pile in the heap: what it held earlier is what it still has from then, and at most what it has freed since.
    pub fn change(&self, heap: &Heap, run: Run, least: u64) -> Option<Change> {
        let living = self.living(run);
        let losses = heap.stacks().history.iter().flatten();
        let losses: Vec<_> = losses
            .filter(|lost| {
                self.sites().any(|site| site.numbers[0] == lost.allocating && site.numbers.contains(&lost.line))
            })
            .collect();
        let at_most = std::array::from_fn(|step| {
            let lost: f64 =
                losses.iter().map(|lost| lost.departed.bytes_at((run.time_s(step) * 1e3) as u64) as f64).sum();
            (living[step] + lost).min(living[STEPS])
        });
        let is_level = living[STEPS] - at_most[STEPS / 2] < (least as f64).max(living[STEPS] / 20.0);
        run.change(&living, &at_most, least).or(is_level.then_some(Change::Level))
    }
}

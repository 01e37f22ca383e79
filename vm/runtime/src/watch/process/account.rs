//! Puts every resident page of the process down to a part.
//!
//! Each mapping starts in the part that its name and shape suggest. Then the ranges that the VM knows, and the sampled
//! blocks, are moved to their own parts. So what stays in the C library's arenas is what it keeps after `free`.

use std::ops::Range;

use foldhash::HashSet;
use rjvm_heap::memory::{Arena, CLASS_SPACE, CODE_CACHE, METASPACE, side_tables};
use rjvm_hprof::native::{Part, Reading};
use rjvm_malloc::{Kind, Sample};

use super::mappings::Mappings;
use crate::base::vm::vm;
use crate::model::memory::sites::native;
use crate::model::thread::Thread;

pub fn reservation(arena: &Arena) -> Range<usize> {
    let start = arena.usage().start;
    start..start + arena.capacity()
}

/// Bytes by part. A part from which estimates are moved may fall below zero.
struct Ledger([i64; Part::ALL.len()]);

impl Ledger {
    fn transfer(&mut self, from: Part, to: Part, bytes: usize) {
        self.0[from as usize] -= bytes as i64;
        self.0[to as usize] += bytes as i64;
    }

    fn get(&self, part: Part) -> usize {
        self.0[part as usize].max(0) as usize
    }
}

/// The C library adds a word to each block, and rounds it up.
fn extent(sample: &Sample) -> Range<usize> {
    let size = match sample.kind {
        Kind::Own | Kind::Malloc => (sample.size + 8).next_multiple_of(16).max(32),
        Kind::AnonymousMapping | Kind::FileMapping => sample.size,
    };
    sample.address..sample.address + size
}

/// Of all that a sample stands for.
pub fn resident_bytes(sample: &Sample, mappings: &Mappings) -> usize {
    sample.scaled(mappings.resident_bytes(extent(sample)))
}

pub fn take(mappings: &Mappings) -> Reading {
    let mut ledger = Ledger([0; _]);
    for mapping in &mappings.0 {
        ledger.0[mapping.part as usize] += mapping.resident as i64;
    }

    let threads = Thread::all();
    let mut known = vec![
        (Part::Heap, vm().heap.reservation()),
        (Part::Metaspace, reservation(&METASPACE)),
        (Part::Metaspace, reservation(&CLASS_SPACE)),
        (Part::Code, reservation(&CODE_CACHE)),
    ];
    known.extend(side_tables().into_iter().map(|table| (Part::Collector, table)));
    known.extend(threads.iter().filter_map(|thread| Some((Part::Stacks, thread.stack.get()?.clone()))));
    for (part, range) in known {
        for (from, bytes) in mappings.resident(range) {
            ledger.transfer(from, part, bytes);
        }
    }

    let samples = rjvm_malloc::samples();
    let direct: HashSet<u64> =
        native::lock().all.iter().filter(|(_, site)| site.is_direct_buffer).map(|(&key, _)| key).collect();
    for sample in &samples {
        let part = match sample.kind {
            Kind::FileMapping => continue,
            Kind::Own => Part::Vm,
            _ if direct.contains(&sample.label.site) => Part::Direct,
            _ => Part::Libraries,
        };
        for (from, bytes) in mappings.resident(extent(sample)) {
            ledger.transfer(from, part, sample.scaled(bytes));
        }
    }
    // Class files lie in the C heap, but count as metadata.
    ledger.transfer(Part::Vm, Part::Metaspace, METASPACE.adopted().min(ledger.get(Part::Vm)));
    account_for_preloaded(&mut ledger, &samples);

    let mut reading = Reading {
        uptime_ms: vm().uptime().as_millis() as u64,
        resident_bytes: mappings.0.iter().map(|mapping| mapping.resident as u64).sum(),
        threads: threads.len() as u64,
        parts: Default::default(),
    };
    for part in Part::ALL {
        reading.parts[part] = ledger.get(part) as u64;
    }
    reading
}

/// A preloaded allocator's mappings have no shape to know them by, and C++ code calls it past the sampler. So what is
/// left over is told apart only if the allocator says how much is live.
fn account_for_preloaded(ledger: &mut Ledger, samples: &[Sample]) {
    let Some(allocator) = rjvm_malloc::preloaded_allocator() else { return };
    ledger.0[Part::Other as usize] += std::mem::take(&mut ledger.0[Part::Allocator as usize]);
    if let Some(live) = allocator.live_bytes {
        let blocks = samples.iter().filter(|sample| matches!(sample.kind, Kind::Own | Kind::Malloc));
        let unseen = live.saturating_sub(blocks.map(|sample| sample.scaled(sample.size)).sum());
        ledger.transfer(Part::Other, Part::Libraries, unseen.min(ledger.get(Part::Other)));
        ledger.transfer(Part::Other, Part::Allocator, ledger.get(Part::Other));
    }
}

/// A library can reach the C library's `malloc` past the executable's, as with `RTLD_DEEPBIND`. Its blocks would pass
/// for freed, so the last reading is checked against what the C library says is free, and the earlier ones follow in
/// proportion. That walks every free list under the arenas' locks, and so is not done for each reading.
pub fn correct_for_unseen(readings: &mut [Reading]) {
    /// Less may be the error of sampling.
    const LEAST_KEPT: u64 = 8 << 20;
    let kept = readings.last().map_or(0, |last| last.parts[Part::Allocator]);
    if kept < LEAST_KEPT || rjvm_malloc::preloaded_allocator().is_some() {
        return;
    }
    // SAFETY: `mallinfo2` has no preconditions.
    let free = unsafe { libc::mallinfo2() }.fordblks as u64;
    let share = kept.saturating_sub(free) as f64 / kept as f64;
    for Reading { parts, .. } in readings {
        let unseen = (share * parts[Part::Allocator] as f64) as u64;
        parts[Part::Allocator] -= unseen;
        parts[Part::Libraries] += unseen;
    }
}

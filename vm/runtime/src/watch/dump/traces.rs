//! Which trace each object names: one for each pair of a site and an epoch that some object has.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rjvm_heap::ObjectRef;
use rjvm_hprof::origin::Origin;

use super::output::Output;
use crate::base::vm::vm;
use crate::model::guard::NoCollection;
use crate::model::memory::sites::Sites;

/// Births are merged into as many epochs as a word has bits, or down to half of that.
#[derive(Clone, Copy)]
struct Epochs {
    uptime_ms: u64,
    /// The logarithm of an epoch's milliseconds. Births are aligned likewise, so none lies in two.
    shift: u32,
}

impl Epochs {
    #[inline]
    fn bit_of(self, object: ObjectRef) -> u64 {
        1 << (vm().heap.birth(object).map_or(0, |birth| birth.start_ms().min(self.uptime_ms)) >> self.shift)
    }
}

pub struct Traces {
    epochs: Epochs,
    /// For each site: a bit for each of its epochs, and the first one's serial.
    by_site: Vec<(u64, u32)>,
}

impl Traces {
    /// Walks the heap, since traces come before it in the file.
    ///
    /// # Safety
    /// No other thread uses the heap, whose `parts` these are.
    pub unsafe fn find(
        sites: &Sites,
        parts: &[Range<usize>],
        uptime_ms: u64,
        first: u32,
        output: &Output,
        guard: &NoCollection,
    ) -> Traces {
        let epochs = Epochs { uptime_ms, shift: (uptime_ms.max(1).ilog2() + 1).saturating_sub(u64::BITS.ilog2()) };
        let (next, seen) =
            (AtomicUsize::new(0), Vec::from_iter((0..sites.all.len().max(1)).map(|_| AtomicU64::new(0))));
        output.on_all_workers(|| {
            while let Some(part) = parts.get(next.fetch_add(1, Relaxed)) {
                // SAFETY: the caller's promise.
                for object in unsafe { vm().heap.objects_of(part.clone(), guard) } {
                    let (bits, bit) = (&seen[object.site() as usize], epochs.bit_of(object));
                    if bits.load(Relaxed) & bit == 0 {
                        bits.fetch_or(bit, Relaxed);
                    }
                }
            }
        });
        let by_site = seen.into_iter().map(AtomicU64::into_inner).scan(first, |serial, bits| {
            *serial += bits.count_ones();
            Some((bits, *serial - bits.count_ones()))
        });
        Traces { epochs, by_site: by_site.collect() }
    }

    #[inline]
    pub fn serial(&self, object: ObjectRef) -> u32 {
        let (bits, first) = self.by_site[object.site() as usize];
        first + (bits & (self.epochs.bit_of(object) - 1)).count_ones()
    }

    /// The first serial that no object names.
    pub fn next_serial(&self) -> u32 {
        self.by_site.last().map_or(0, |(bits, first)| first + bits.count_ones())
    }

    /// Each site that objects have, with the serial and the origin of each of its traces.
    pub fn all<'a>(&'a self, sites: &'a Sites) -> impl Iterator<Item = (usize, impl Iterator<Item = (u32, Origin)>)> {
        let Epochs { uptime_ms, shift } = self.epochs;
        self.by_site.iter().enumerate().filter(|(_, (bits, _))| *bits != 0).map(move |(site, &(bits, first))| {
            let is_sampled = sites.all.get(site).is_some_and(|site| site.sample_of.is_some());
            let origin = move |epoch: u64| Origin {
                from_ms: epoch << shift,
                to_ms: uptime_ms.min((epoch + 1) << shift),
                is_sampled,
            };
            (site, (first..).zip((0..u64::BITS.into()).filter(move |epoch| bits >> epoch & 1 != 0).map(origin)))
        })
    }
}

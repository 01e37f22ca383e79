//! What each line of the program had alive earlier in the run, and has lost since.
//!
//! A dump has the births of the living, and those alone look the same for a leak as for a full cache that replaces
//! its entries. So a sample that dies is added to the epochs that it lived through. That takes no walk of the heap,
//! and nearly all samples die too young to count.

use std::collections::BTreeMap;

use rjvm_hprof::origin::Departed;

use super::{Names, Place, own_line};

const EPOCHS: usize = 64;
/// Beyond this many lines, the half that held least is forgotten.
const MAX_LINES: usize = 4096;

/// The allocating frame, and the innermost one outside the JDK. They own their names, so they outlive their classes.
pub type Line = [Names<Box<str>>; 2];

#[derive(Clone)]
pub struct History {
    /// It doubles as the run grows.
    epoch_ms: u64,
    lines: BTreeMap<Line, [u64; EPOCHS]>,
}

impl History {
    pub(super) const fn new() -> Self {
        Self { epoch_ms: 16, lines: BTreeMap::new() }
    }

    /// Notes a sample that stood for `bytes`, and was found dead at `now_ms`.
    pub(super) fn add(&mut self, stack: &[Place], bytes: u64, born_ms: u64, now_ms: u64) {
        while now_ms >= self.epoch_ms * EPOCHS as u64 {
            self.merge_epochs();
        }
        let lived_through = born_ms.div_ceil(self.epoch_ms) as usize..(now_ms / self.epoch_ms) as usize;
        let Some(top) = stack.first().filter(|_| !lived_through.is_empty()).map(Place::names) else { return };
        let own = own_line(stack).unwrap_or(top);
        if self.lines.len() >= MAX_LINES {
            self.forget_small_lines();
        }
        let epochs = self.lines.entry([top, own].map(|frame| frame.map(Box::from))).or_insert([0; EPOCHS]);
        for epoch in &mut epochs[lived_through] {
            *epoch += bytes;
        }
    }

    /// No more can have lived through two epochs than through either.
    fn merge_epochs(&mut self) {
        self.epoch_ms *= 2;
        self.lines.retain(|_, epochs| {
            *epochs = std::array::from_fn(|at| epochs.get(2 * at..2 * at + 2).map_or(0, |two| two[0].min(two[1])));
            epochs.iter().any(|&bytes| bytes > 0)
        });
    }

    fn forget_small_lines(&mut self) {
        let mut sums: Vec<u64> = self.lines.values().map(|epochs| epochs.iter().sum()).collect();
        let median = *sums.select_nth_unstable(self.lines.len() / 2).1;
        self.lines.retain(|_, epochs| epochs.iter().sum::<u64>() > median);
    }

    /// As a dump has them. The first has no frames, and says only that there is a history.
    pub fn traces(&self) -> impl Iterator<Item = (&[Names<Box<str>>], Departed)> {
        let departed = |epochs: &[u64]| {
            let used = epochs.iter().rposition(|&bytes| bytes > 0).map_or(0, |last| last + 1);
            Departed { epoch_ms: self.epoch_ms, bytes: epochs[..used].to_vec() }
        };
        let marker = (&[][..], departed(&[]));
        [marker].into_iter().chain(self.lines.iter().map(move |(line, epochs)| (&line[..], departed(epochs))))
    }
}

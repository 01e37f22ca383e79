//! Evidence with no graph: what class histograms, thread dumps, recordings or a watch say of one JVM.
//!
//! Each kind of file becomes an [`Observation`], in the same terms as a dump's suspects. Beside a dump, it lends those
//! its growth and its lines (`lending`). What it saw and no suspect of the dump holds is a suspect of its own.

mod footprints;
mod histograms;
mod jvms;
mod lending;
mod recorded;
mod series;
mod threads;
mod timeline;
mod watched;

pub use jvms::{Anchor, Sorted, sort_out};
pub use lending::lend;
pub use recorded::{fits, of_recording};
pub use watched::of_watch;

use crate::analysis::sites::Site;
use crate::evidence::{Change, Footprint, Holding, Jvm, MemoryKind, Part, Reading, Source, Usage};
use crate::leaks::{Kind, Sampling, Sign, Suspect};
use crate::watch::Account;

/// All that one source says.
#[derive(Clone, Default)]
pub struct Observation {
    pub source: Source,
    /// Oldest first. What was gathered in memory has one name, such as `process 1234`.
    pub files: Vec<String>,
    /// For the command that would decide.
    pub pid: Option<u32>,
    /// What it shows of the JVM, by which other files are matched to it.
    pub jvm: Jvm,
    /// The JVM is dead.
    pub has_ended: bool,
    /// Of the heap this is live data. Growth of a footprint's parts needs no statement here.
    pub usage: Vec<Usage>,
    pub footprint: Option<Footprint>,
    /// Who allocated in the footprint's parts, largest first.
    pub callers: Vec<(Part, Site)>,
    /// Made by [`suspect`].
    pub suspects: Vec<Suspect>,
    /// What is to be placed in a dump's own piles.
    pub sampling: Option<Sampling>,
    /// How a watch went.
    pub watch: Option<Account>,
    /// What `usage` and `suspects` were judged by.
    pub courses: Vec<Course>,
}

/// A size over time, kept for a picture.
#[derive(Clone)]
pub struct Course {
    pub source: Source,
    pub counted: Counted,
    /// Oldest first. Threads are counted by the stacks that they reserve.
    pub readings: Vec<Reading>,
    /// If not, a reading's time is only its place in the series.
    pub is_timed: bool,
    pub limit_bytes: Option<u64>,
    pub change: Option<Change>,
}

#[derive(Clone)]
pub enum Counted {
    Heap,
    RisingClasses,
    /// What a suspect still has of this memory, from before each time.
    Suspect(MemoryKind),
    /// Those whose names have this pattern, or all.
    Threads(Option<String>),
}

impl Course {
    pub fn new(source: Source, counted: Counted, readings: Vec<Reading>, change: Option<Change>) -> Self {
        Self { source, counted, readings, is_timed: true, limit_bytes: None, change }
    }

    pub fn memory(&self) -> MemoryKind {
        match self.counted {
            Counted::Heap | Counted::RisingClasses => MemoryKind::Heap,
            Counted::Suspect(memory) => memory,
            Counted::Threads(_) => MemoryKind::Threads,
        }
    }
}

/// The first that has any. A recording's takes in the count of a histogram.
pub fn sampling(observations: &[Observation]) -> Option<Sampling> {
    let mut all = observations.iter().filter_map(|observation| observation.sampling.as_ref());
    let first = all.next()?.clone();
    let count = first.count.clone().or_else(|| all.find_map(|other| other.count.clone()));
    Some(Sampling { count, ..first })
}

/// A suspect with no holder, address or paths. Its `contents` say which classes pile up, and match it to a dump's.
pub fn suspect(source: Source, kind: Kind, sign: Sign, holding: Holding) -> Suspect {
    Suspect::bare(kind, sign, Holding { source, ..holding })
}

//! For collections that come from no text, such as a flight recording's. They get the figures and the verdict of a log.

pub use super::event::{Event, Kind, Signs, Trouble, Usage, cause};
pub use super::figures::{Merge, Thinned};

use super::event::{Date, Stamp};
use super::parse::{Fact, Item};
use super::runs::Runs;
use super::{Error, Options, RunReport};
use crate::evidence::MemoryKind;

/// The collections of one JVM.
pub struct Feed<'a>(Runs<'a>);

impl<'a> Feed<'a> {
    pub fn new(name: &str, options: &'a Options) -> Self {
        let mut runs = Runs::new(options, None);
        runs.begin_file(name);
        Self(runs)
    }

    /// It holds from the next collection on.
    pub fn limit(&mut self, memory: MemoryKind, bytes: u64) -> Result<(), Error> {
        let fact = if memory == MemoryKind::Heap { Fact::MaxHeap(bytes) } else { Fact::MaxMetaspace(bytes) };
        self.0.take(0, &mut Item::Fact(fact))
    }

    /// In order of time. `date_s` is in seconds since 1970.
    pub fn add(&mut self, event: Event, uptime_s: f64, date_s: f64) -> Result<(), Error> {
        let stamp = Stamp { uptime: Some(uptime_s), date: Some(Date { epoch: date_s, offset_s: 0 }) };
        self.0.take(0, &mut Item::Event(Event { stamp, ..event }))
    }

    pub fn ran_out_of(&mut self, memory: MemoryKind) -> Result<(), Error> {
        self.0.take(0, &mut Item::Fact(Fact::OutOfMemory(memory)))
    }

    /// None if there was no collection between `--since` and `--until`.
    pub fn finish(mut self) -> Option<RunReport> {
        self.0.end_file(false).ok()?;
        self.0.finish().ok()?.0.pop()
    }
}

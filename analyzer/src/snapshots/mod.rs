//! The small evidence that people paste into tickets. A *snapshot* is one command's account of one moment.
//!
//! Text goes line by line through one scanner, so a file may hold any number of snapshots of any kinds, among other
//! output. A reader starts at a line that only its format has, and keeps numbers and the names of classes, methods and
//! threads. So arguments, properties and the environment never get further than this module.

mod clock;
mod crash;
mod files;
mod histogram;
mod maps;
mod nmt;
mod scanner;
mod threads;
mod words;

pub use crash::{Crash, Ending};
pub use files::{Filed, read};
pub use histogram::{Histogram, Row};
pub use maps::{Maps, MapsFormat};
pub use nmt::{Caller, Nmt, part_of_category};
pub use threads::{Group, Threads};

use crate::evidence::{Jvm, Source};

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// In seconds since 1970, perhaps in a local time, where the text says.
    pub time_s: Option<f64>,
    pub jvm: Jvm,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Histogram(Histogram),
    Nmt(Nmt),
    Maps(Maps),
    Threads(Threads),
    Crash(Crash),
}

impl Content {
    pub fn source(&self) -> Source {
        match self {
            Self::Histogram(_) => Source::Histograms,
            Self::Nmt(_) => Source::Nmt,
            Self::Maps(_) => Source::Smaps,
            Self::Threads(_) => Source::ThreadDumps,
            Self::Crash(_) => Source::CrashLog,
        }
    }
}

/// The snapshots in a text, in its order.
pub fn parse(text: &str) -> Vec<Snapshot> {
    scanner::scan(text.as_bytes()).snapshots
}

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
pub use files::{Filed, has_any, read};
pub use histogram::{Histogram, Row, is_own_class};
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
    pub fn histogram(&self) -> Option<&Histogram> {
        if let Self::Histogram(histogram) = self { Some(histogram) } else { None }
    }

    pub fn nmt(&self) -> Option<&Nmt> {
        if let Self::Nmt(nmt) = self { Some(nmt) } else { None }
    }

    pub fn maps(&self) -> Option<&Maps> {
        if let Self::Maps(maps) = self { Some(maps) } else { None }
    }

    pub fn threads(&self) -> Option<&Threads> {
        if let Self::Threads(threads) = self { Some(threads) } else { None }
    }

    pub fn crash(&self) -> Option<&Crash> {
        if let Self::Crash(crash) = self { Some(crash) } else { None }
    }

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

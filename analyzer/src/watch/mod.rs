//! Observes a running JVM, and returns what it saw as data and as open files.
//!
//! | From | Comes | Which costs the JVM |
//! |---|---|---|
//! | `/proc` | The process's memory, by mapping | Nothing to speak of |
//! | Its counters (`hsperfdata`) | The heap, Metaspace and collections | Nothing |
//! | Its attach socket | A flight recording, and native memory tracking if that is on | The recorder's start |
//! | The same, with `--dump` | A count of the objects first, and a dump last | A stop for each |
//!
//! Whatever can't be had is an [`Obstacle`], and the rest is still gathered.

#[cfg(target_os = "linux")]
mod linux;
mod signals;

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

#[cfg(target_os = "linux")]
pub use linux::observe;
pub use signals::survives;

#[cfg(not(target_os = "linux"))]
pub fn observe(_: &Plan) -> anyhow::Result<Watched> {
    anyhow::bail!("`watch` works only on Linux")
}

pub struct Plan {
    pub pid: u32,
    pub length: Duration,
    pub with_dump: bool,
    /// Where the JVM is to write the dump, as it finds that folder.
    pub work_dir: Option<PathBuf>,
}

/// Times are seconds since 1970.
#[derive(Default)]
pub struct Watched {
    pub account: Account,
    pub jvm_start_s: Option<f64>,
    /// The first word of the JVM's command. It only helps to tell whose code is the user's, and is never shown.
    pub launched: Option<String>,
    pub max_heap_bytes: Option<u64>,
    pub max_metaspace_bytes: Option<u64>,
    pub container_limit_bytes: Option<u64>,
    /// The heap's reserved addresses, where the JVM said.
    pub heap_range: Option<Range<u64>>,
    pub glances: Vec<Glance>,
    /// `/proc/PID/smaps`, and `VM.native_memory summary`, a few times each.
    pub maps: Vec<Printed>,
    pub tracked: Vec<Printed>,
    /// The class histogram.
    pub count: Option<Printed>,
    /// One file, or the chunks of a JVM that ended.
    pub recording: Vec<File>,
    pub dump: Option<File>,
}

pub struct Printed {
    pub time_s: f64,
    pub text: String,
}

/// The figures that cost nothing to read, at one time.
#[derive(Clone, Copy)]
pub struct Glance {
    pub time_s: f64,
    /// That the process has used so far.
    pub cpu_s: f64,
    /// Of the process: what no file on a disk backs.
    pub private_bytes: u64,
    pub threads: u64,
    pub heap: Option<HeapGlance>,
}

#[derive(Clone, Copy)]
pub struct HeapGlance {
    pub used_bytes: u64,
    /// All but Eden, and so about what the last collection left.
    pub survived_bytes: u64,
    pub metaspace_bytes: u64,
    /// Those that are loaded now.
    pub classes: u64,
    /// So far.
    pub collections: u64,
    pub full_collections: u64,
}

/// How a watch went.
#[derive(Clone, Default)]
pub struct Account {
    pub pid: u32,
    pub seconds: f64,
    pub ending: Ending,
    pub with_dump: bool,
    /// For the count, and for the dump.
    pub count_stop: Option<Stop>,
    pub dump_stop: Option<Stop>,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Time,
    Interrupt,
    /// Of the JVM.
    Exit,
}

/// A time for which the program stood still.
#[derive(Clone, Copy)]
pub struct Stop {
    pub seconds: f64,
    /// By the JVM's own counter. Otherwise it is how long the whole command took.
    pub is_measured: bool,
}

/// Why some of the evidence is missing. A text is the system's or the JVM's own reason.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    OtherUser {
        user: u32,
    },
    NotHotSpot,
    AttachDisabled,
    Suspended,
    NotReady,
    AttachFailed(String),
    NoCounters,
    Rjava,
    NoRecorder(String),
    /// The recorder's start might have taken the last of this memory.
    NoRoomForRecorder(&'static str),
    /// The JVM was busy, the recorder's start would have slowed it, and its heap did not rise.
    RecorderSpared,
    RecordingLost(String),
    NoDump(String),
    /// It allocated next to nothing.
    Idle,
}

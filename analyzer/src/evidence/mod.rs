//! The terms in which readers and analyses tell the diagnosis what they have seen.
//!
//! There are three kinds of statement. A [`Holding`] is about one suspect, a [`Usage`] is about one memory, and a
//! [`Footprint`] is about the process as a whole. A new kind of file adds a [`Source`], and makes such statements.

mod footprint;
mod jvm;

use serde::{Deserialize, Serialize};

pub use footprint::{Footprint, Limit, LimitKind, Measure, Part, Portion, Reading};
pub use jvm::{Difference, Jvm};

/// What a thread reserves for its stack by default, on 64-bit systems. Threads are counted in these.
pub const THREAD_BYTES: u64 = 1 << 20;
/// What a class commonly takes of Metaspace, which is estimated from this where only classes are counted.
pub const CLASS_BYTES: u64 = 4 << 10;

/// No request takes longer, so what grows for longer is not one request's data.
pub const LONGEST_REQUEST_S: f64 = 300.0;

/// Each has its own limit, its own holders and its own fixes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    #[default]
    Heap,
    Metaspace,
    Direct,
    Native,
    Threads,
}

/// A kind of `OutOfMemoryError`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exhaustion {
    pub name: &'static str,
    pub memory: MemoryKind,
}

/// How each message starts, its usual name, and its memory. The first for a memory is the commonest.
const MESSAGES: [(&str, &str, MemoryKind); 11] = [
    ("Java heap", "Java heap space", MemoryKind::Heap),
    ("GC overhead", "GC overhead limit exceeded", MemoryKind::Heap),
    ("Requested array size", "Requested array size exceeds VM limit", MemoryKind::Heap),
    ("Metaspace", "Metaspace", MemoryKind::Metaspace),
    ("Compressed class space", "Compressed class space", MemoryKind::Metaspace),
    ("PermGen space", "PermGen space", MemoryKind::Metaspace),
    ("Direct buffer memory", "Direct buffer memory", MemoryKind::Direct),
    ("Cannot reserve ", "Direct buffer memory", MemoryKind::Direct),
    // Netty counts its direct memory itself.
    ("failed to allocate ", "Direct buffer memory", MemoryKind::Direct),
    ("unable to create ", "unable to create native thread", MemoryKind::Threads),
    ("Unable to allocate ", "native memory", MemoryKind::Native),
];

impl Exhaustion {
    /// Any other message is the application's own text, and stays out of reports.
    pub fn from_message(message: &[u8]) -> Option<Self> {
        let &(_, name, memory) = MESSAGES.iter().find(|(start, ..)| message.starts_with(start.as_bytes()))?;
        Some(Self { name, memory })
    }

    pub fn of(memory: MemoryKind) -> Self {
        let name = MESSAGES.iter().find(|(.., known)| *known == memory).map_or("", |(_, name, _)| name);
        Self { name, memory }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Dump,
    /// The difference between the oldest dump and the newest.
    TwoDumps,
    /// The births and the losses that an rjava dump records.
    History,
    Log,
    /// A flight recording.
    Recording,
    /// What `watch` read of a running JVM.
    Watch,
    Histograms,
    /// Native memory tracking.
    Nmt,
    /// The kernel's account of the process: `smaps`, `smaps_rollup` or `pmap -x`.
    Smaps,
    ThreadDumps,
    /// An `hs_err` file.
    CrashLog,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub bytes: u64,
    pub bytes_per_s: Option<f64>,
    /// How long it went on.
    pub seconds: Option<f64>,
    /// It went on for most of the run, beside much work whose data did die.
    pub is_gradual: bool,
}

impl Growth {
    /// The `bytes` of a rise that came after the dump. Nothing in the dump is large enough to explain it.
    pub const AFTER_THE_DUMP: u64 = u64::MAX >> 8;

    /// At an even pace.
    pub fn by(gain: i64, seconds: Option<f64>) -> Self {
        let bytes_per_s = seconds.filter(|&seconds| seconds > 0.0).map(|seconds| gain as f64 / seconds);
        Self { bytes: gain.max(0) as u64, bytes_per_s, seconds, is_gradual: false }
    }

    /// Whether it is this many times `other`: by their rates, or by their sizes where one has no rate.
    pub fn is_at_least(self, times: f64, other: Self) -> bool {
        let (own, other) = self.bytes_per_s.zip(other.bytes_per_s).unwrap_or((self.bytes as f64, other.bytes as f64));
        own >= times * other
    }
}

/// What a size did over time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// It grew by an amount that matters, and went on doing so.
    Grew(Growth),
    /// It rose, but by too little or for too short a time to tell a leak from a start-up or a cache that fills.
    Rose(Growth),
    Level,
}

impl Change {
    pub fn growth(self) -> Option<Growth> {
        match self {
            Self::Grew(growth) | Self::Rose(growth) => Some(growth),
            Self::Level => None,
        }
    }
}

/// For how long a suspect's holder lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tenure {
    /// It would remain if every request ended.
    #[default]
    Lasting,
    /// It is a local of a thread's outermost method, which may be one job or an endless loop.
    Loop,
    /// Only a running request holds it.
    Request,
}

/// What is wrong by construction, whether or not more of it is coming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    CancelledTimers,
    ValuesHoldKeys,
    EqualKeys,
    StaleThreadLocals,
    EvictionBroken,
    UndrainedReferences,
    FinalizerBacklog,
    ExitHooks,
    StoppedLoader,
    AbandonedPools,
    UnreleasedBuffers,
    UnendedStreams,
}

/// A limit that the suspect is within.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// What sets it, as the user would search for it.
    pub setting: String,
    /// None where only the code says, as for an LRU map.
    pub limit: Option<u64>,
    pub unit: Unit,
    /// What the suspect would take at the limit, if its entries stay as large as they are.
    pub full_bytes: Option<u64>,
}

impl Bound {
    pub fn new(setting: impl Into<String>, limit: Option<u64>, unit: Unit) -> Self {
        Self { setting: setting.into(), limit, unit, full_bytes: None }
    }

    /// With `full_bytes`, given that so many entries take so many bytes.
    pub fn projected(self, entries: u64, bytes: u64) -> Self {
        let limit = self.limit.filter(|_| self.unit == Unit::Entries && entries > 0);
        Self { full_bytes: limit.map(|limit| (bytes as f64 * limit as f64 / entries as f64) as u64), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Entries,
    /// Whatever the cache's weigher counts.
    Weight,
    Megabytes,
}

/// What is known of one suspect.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holding {
    /// Where it was found.
    pub source: Source,
    /// The memory that it takes most of.
    pub memory: MemoryKind,
    pub heap_bytes: u64,
    /// Of `memory`, where that is not the heap.
    pub native_bytes: u64,
    pub tenure: Tenure,
    pub fault: Option<Fault>,
    pub bound: Option<Bound>,
    /// The best source first.
    pub changes: Vec<(Source, Change)>,
    /// The user has said that it is no leak.
    pub is_accepted: bool,
}

impl Holding {
    /// Without one, nothing is known of its holder: neither its tenure, nor that it has no bound.
    pub fn has_graph(&self) -> bool {
        self.source == Source::Dump
    }

    pub fn bytes_of(&self, memory: MemoryKind) -> u64 {
        match memory {
            MemoryKind::Heap => self.heap_bytes,
            _ if memory == self.memory => self.native_bytes,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pressure {
    /// So full that the program barely runs.
    Crowded,
    /// Some memory ran out, and the failing stack suggests this one.
    ProbablyExhausted,
    Exhausted,
}

/// What one source says of one memory of the process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub source: Source,
    pub memory: MemoryKind,
    pub bytes: Option<u64>,
    /// `bytes` was worked out from counts.
    pub is_estimate: bool,
    pub limit_bytes: Option<u64>,
    pub change: Option<Change>,
    /// What was in use a third of the way through a rise, when what is loaded at the start had been.
    #[serde(skip)]
    pub settled_bytes: Option<u64>,
    pub pressure: Option<Pressure>,
}

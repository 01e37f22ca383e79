//! What the analysis says of one JVM run. Times are seconds of uptime, or since the first record where the log
//! has only dates. `None` means that the log doesn't say.

use serde::Serialize;

use super::event::Collector;
use crate::evidence::{Jvm, MemoryKind, Source};
use crate::trend::slope::Line;

#[derive(Clone, Debug, Serialize)]
pub struct RunReport {
    /// The run's number in the events file.
    pub run: usize,
    pub files: Vec<String>,
    /// As `kubectl logs --prefix` or Compose names it in front of each line.
    #[serde(skip)]
    pub container: Option<String>,
    /// A log, or a flight recording.
    pub source: Source,
    pub collector: Option<Collector>,
    /// The date at which uptime was 0.
    pub started: Option<String>,
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
    /// Whether the log ends with the JVM's own exit record.
    pub exited: bool,
    /// `--until` left out the end.
    #[serde(skip)]
    pub cut_short: bool,
    pub verdict: Verdict,
    /// The area that the verdict is about.
    #[serde(skip)]
    pub memory: MemoryKind,
    /// The one that the log says ran out.
    pub out_of_memory: Option<MemoryKind>,
    /// If the run ends in thrashing: the share of the time that it takes.
    pub thrashing: Option<f64>,
    #[serde(skip)]
    pub thrashing_since_s: Option<f64>,
    pub max_heap_bytes: Option<u64>,
    pub max_heap_source: Option<MaxHeapSource>,
    pub max_metaspace_bytes: Option<u64>,
    /// An `-Xmx` that fits the steady state.
    pub suggested_max_heap_bytes: Option<u64>,
    /// The live set: what the heap holds just after old garbage was reclaimed.
    pub old_gen: Trend,
    pub metaspace: Option<Trend>,
    /// From the last old collection after which rjava listed real growth, fastest first.
    pub growing_sites: Vec<GrowingSite>,
    pub pauses: u64,
    pub full_gcs: u64,
    pub total_pause_s: f64,
    pub max_pause_s: f64,
    /// The share of the time in which the program was not paused or stalled, from 0 to 1.
    pub throughput: Option<f64>,
    pub allocation_bytes_per_s: Option<f64>,
    pub promotion_bytes_per_s: Option<f64>,
    /// All pauses, then each kind followed by its causes.
    pub pause_groups: Vec<PauseGroup>,
    pub failures: Vec<Failure>,
    pub unread: Unread,
    /// The heap over time, thinned to at most 512 samples.
    pub series: Vec<Sample>,
    /// The collections that came with a heap dump.
    #[serde(skip)]
    pub dumps: Vec<FloorPoint>,
}

impl RunReport {
    /// Whether this is the same JVM, by its start, and has at least that stretch of its run.
    pub fn covers(&self, other: &Self) -> bool {
        const SLACK_S: f64 = 1.0;
        let started = |run: &Self| run.started.as_ref()?.parse::<jiff::Timestamp>().ok();
        let apart = started(self).zip(started(other)).map(|(own, its)| own.duration_since(its).as_secs_f64().abs());
        let lies_within =
            self.from_s <= other.from_s.map(|from| from + SLACK_S) && self.to_s >= other.to_s.map(|to| to - SLACK_S);
        apart.is_some_and(|apart| apart < SLACK_S) && lies_within
    }

    pub fn jvm(&self) -> Jvm {
        // A log with no uptimes starts at its first record, and not with its JVM.
        let started = self.started.as_ref().filter(|_| self.from_s > Some(0.0));
        let started = started.and_then(|date| date.parse::<jiff::Timestamp>().ok());
        Jvm {
            started_s: started.map(|date| date.as_second() as f64),
            max_heap_bytes: self.max_heap_bytes.filter(|_| self.max_heap_source == Some(MaxHeapSource::Log)),
            ..Jvm::default()
        }
    }

    pub fn deciding_trend(&self) -> &Trend {
        self.metaspace.as_ref().filter(|_| self.memory == MemoryKind::Metaspace).unwrap_or(&self.old_gen)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Leak,
    HeapTooSmall,
    WarmingUp,
    Steady,
    #[default]
    Inconclusive,
}

impl Verdict {
    pub fn title(self) -> &'static str {
        match self {
            Verdict::Leak => "leak",
            Verdict::HeapTooSmall => "heap too small",
            Verdict::WarmingUp => "warming up",
            Verdict::Steady => "steady",
            Verdict::Inconclusive => "inconclusive",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MaxHeapSource {
    Option,
    Log,
    /// A stand-in: the real maximum may be higher.
    LargestCapacity,
}

/// How the live data of one area develops.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trend {
    pub verdict: Verdict,
    /// The level, where it is flat.
    pub steady_bytes: Option<u64>,
    /// The slope since `growth_began_s` for a leak, and over the later part of the run otherwise.
    pub growth_bytes_per_s: Option<f64>,
    pub growth_began_s: Option<f64>,
    /// The soonest and the latest that a leak reaches the limit, in seconds after the log's end.
    pub exhaustion_s: Option<[f64; 2]>,
    /// How many collections reclaimed this area's garbage.
    pub collections: u64,
    /// The estimates that the verdict rests on.
    pub floor: Vec<FloorPoint>,
    #[serde(skip)]
    pub basis: Basis,
    /// The live set at the start and the end of the stretch that decided.
    #[serde(skip)]
    pub from_bytes: f64,
    #[serde(skip)]
    pub to_bytes: f64,
    /// Since when it has been at `steady_bytes`.
    #[serde(skip)]
    pub level_since_s: Option<f64>,
    #[serde(skip)]
    pub fit: Option<Fit>,
}

/// The line that a leak's rate and time left come from, in bytes by uptime.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub line: Line,
    /// The time of the last estimate that it was fitted to.
    pub until_s: f64,
    /// What is taken to be alive at the log's end. The time left counts from there.
    pub end_bytes: f64,
}

/// What a trend's verdict rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Basis {
    #[default]
    TooFew,
    /// Old garbage was reclaimed only near the start or the end.
    Bunched,
    Shape,
    /// The area filled up.
    RanOut,
    /// Young collections alone, which left nothing behind.
    Ceiling,
    /// Classes are still being loaded.
    StartingUp,
    /// Live data rose no faster than the load.
    Load,
    /// Live data was high for a while, and has long been low.
    BurstPassed,
    /// The collector takes most of the time, with live data as it always was.
    Thrashing,
    /// The same, after a sudden rise.
    Collapse,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct FloorPoint {
    pub uptime_s: Option<f64>,
    /// What the program had allocated by then: a clock that stands still while it idles or is paused.
    pub allocated_bytes: f64,
    pub live_bytes: u64,
    /// From a full collection or a count of live objects. The other estimates include some garbage.
    pub exact: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct GrowingSite {
    /// As in a stack trace.
    pub frame: String,
    /// What its live bytes gained in the `over_s` seconds up to `uptime_s`.
    pub growth_bytes: u64,
    pub over_s: f64,
    pub uptime_s: Option<f64>,
    pub live_bytes: u64,
    pub objects: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct PauseGroup {
    /// `all`, `young`, `mixed`, `full`, `initial_mark`, `remark`, `cleanup`, `phase` or `degenerated`.
    pub kind: &'static str,
    /// `None` for the kind as a whole.
    pub cause: Option<String>,
    pub count: u64,
    pub total_s: f64,
    pub p50_s: f64,
    pub p90_s: f64,
    pub p99_s: f64,
    pub max_s: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub kind: &'static str,
    pub title: &'static str,
    pub count: u64,
    pub total_s: f64,
    pub first_s: Option<f64>,
    pub advice: &'static str,
}

/// GC lines that were not understood.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Unread {
    pub lines: u64,
    /// The first few.
    pub examples: Vec<String>,
}

impl Unread {
    const EXAMPLES: usize = 5;

    pub(super) fn add(&mut self, line: &str) {
        self.lines += 1;
        if self.examples.len() < Self::EXAMPLES {
            self.examples.push(line.to_owned());
        }
    }

    pub(super) fn append(&mut self, other: Unread) {
        self.lines += other.lines;
        self.examples.extend(other.examples.into_iter().take(Self::EXAMPLES - self.examples.len()));
    }
}

/// One collection, or several neighbours: then the highest `before`, the lowest `after` and the longest pause.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sample {
    pub uptime_s: Option<f64>,
    pub heap_before_bytes: u64,
    pub heap_after_bytes: u64,
    pub heap_capacity_bytes: Option<u64>,
    pub young_before_bytes: Option<u64>,
    pub young_after_bytes: Option<u64>,
    pub old_after_bytes: Option<u64>,
    pub old_capacity_bytes: Option<u64>,
    pub metaspace_bytes: Option<u64>,
    /// In all, up to `uptime_s`.
    pub allocated_bytes: f64,
    pub promoted_bytes: Option<f64>,
    pub max_pause_s: f64,
}

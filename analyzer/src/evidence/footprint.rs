//! The memory of the process as a whole: its parts, their courses over time, and its limit.

use serde::{Deserialize, Serialize};

use super::{MemoryKind, Pressure, Source};

/// The parts don't overlap. Those that are one [`MemoryKind`] have its name in the JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Heap,
    Metaspace,
    Code,
    #[serde(rename = "threads")]
    Stacks,
    /// Card tables, bitmaps and remembered sets.
    Collector,
    Direct,
    /// What libraries have allocated and not freed.
    #[serde(rename = "native")]
    Libraries,
    /// What the allocator keeps after `free`.
    Allocator,
    MappedFiles,
    /// Symbols, compilers' arenas and the JVM's other tables.
    Vm,
    /// Whatever the source can't tell apart.
    Other,
}

impl Part {
    pub const ALL: [Self; 11] = [
        Self::Heap,
        Self::Metaspace,
        Self::Code,
        Self::Stacks,
        Self::Collector,
        Self::Direct,
        Self::Libraries,
        Self::Allocator,
        Self::MappedFiles,
        Self::Vm,
        Self::Other,
    ];

    pub fn of(memory: MemoryKind) -> Self {
        match memory {
            MemoryKind::Heap => Self::Heap,
            MemoryKind::Metaspace => Self::Metaspace,
            MemoryKind::Direct => Self::Direct,
            MemoryKind::Native => Self::Libraries,
            MemoryKind::Threads => Self::Stacks,
        }
    }

    /// The memory that leaks if this part grows. None where growth is bounded, reclaimable or no program's doing.
    pub fn memory(self) -> Option<MemoryKind> {
        match self {
            Self::Heap => Some(MemoryKind::Heap),
            Self::Metaspace => Some(MemoryKind::Metaspace),
            Self::Stacks => Some(MemoryKind::Threads),
            Self::Direct => Some(MemoryKind::Direct),
            Self::Libraries | Self::Vm | Self::Other => Some(MemoryKind::Native),
            Self::Code | Self::Collector | Self::Allocator | Self::MappedFiles => None,
        }
    }
}

/// A size at a time. The readings of one footprint are on one clock, which may start anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub seconds: f64,
    pub bytes: u64,
}

impl Reading {
    /// The size at about that time. `course` is oldest first.
    pub fn nearest(course: &[Self], seconds: f64) -> Option<u64> {
        let after = course.partition_point(|reading| reading.seconds < seconds);
        let around = &course[after.saturating_sub(1)..course.len().min(after + 1)];
        let distance = |reading: &Self| (reading.seconds - seconds).abs();
        around.iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|reading| reading.bytes)
    }
}

/// What one source says of one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Portion {
    pub part: Part,
    pub bytes: u64,
    pub limit_bytes: Option<u64>,
    /// Oldest first. It may be empty.
    pub course: Vec<Reading>,
    /// Whatever it gained has been put down to lines, and is judged with those.
    pub is_explained: bool,
}

impl Portion {
    pub fn new(part: Part, bytes: u64) -> Self {
        Self { part, bytes, limit_bytes: None, course: Vec::new(), is_explained: false }
    }

    /// By the nearest reading.
    pub fn bytes_at(&self, seconds: f64) -> u64 {
        Reading::nearest(&self.course, seconds).unwrap_or(self.bytes)
    }
}

/// What a size counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Resident,
    /// As a JVM counts. Pages that were never touched are committed, and not resident.
    Committed,
    /// Data in use, without garbage or free room.
    Live,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub bytes: u64,
    pub set_by: LimitKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    Container,
    MaxRam,
    Machine,
}

/// What one source says of the process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    pub source: Source,
    /// Of `parts`.
    pub measure: Measure,
    /// Each at most once. What they leave of resident memory is taken for [`Part::Other`].
    pub parts: Vec<Portion>,
    pub resident_bytes: Option<u64>,
    /// Oldest first.
    pub resident: Vec<Reading>,
    /// The stacks that its threads reserve, by which they are counted. Only a dump states them here.
    pub threads: Vec<Reading>,
    /// The readings' `seconds` give only their order.
    pub is_untimed: bool,
    /// At the last reading.
    pub uptime_s: Option<f64>,
    pub limit: Option<Limit>,
    /// `Crowded` if it was about to meet the limit, and `Exhausted` if it died for lack of memory.
    pub pressure: Option<Pressure>,
}

impl Footprint {
    pub fn portion(&self, part: Part) -> Option<&Portion> {
        self.parts.iter().find(|portion| portion.part == part)
    }

    /// Adds a later reading of a part, which becomes its size.
    pub fn record(&mut self, part: Part, reading: Reading) -> &mut Portion {
        let at = self.parts.iter().position(|portion| portion.part == part).unwrap_or_else(|| {
            self.parts.push(Portion::new(part, 0));
            self.parts.len() - 1
        });
        let portion = &mut self.parts[at];
        portion.bytes = reading.bytes;
        portion.course.push(reading);
        portion
    }

    pub fn record_resident(&mut self, reading: Reading) {
        self.resident_bytes = Some(reading.bytes);
        self.resident.push(reading);
    }
}

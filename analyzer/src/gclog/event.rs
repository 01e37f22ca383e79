//! What every log format is reduced to.

use arrayvec::ArrayString;
use serde::Serialize;

/// When a record was logged, as far as its line says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    /// Seconds since the JVM started.
    pub uptime: Option<f64>,
    pub date: Option<Date>,
}

impl Stamp {
    /// Seconds on the best clock there is. Only differences mean anything.
    pub fn clock(&self) -> Option<f64> {
        self.uptime.or(self.date.map(|date| date.epoch))
    }

    /// When the JVM started, in seconds since 1970.
    pub fn jvm_start(&self) -> Option<f64> {
        Some(self.date?.epoch - self.uptime?)
    }
}

/// A wall-clock time, with the offset from UTC that the log wrote it in.
#[derive(Clone, Copy, Debug)]
pub struct Date {
    pub epoch: f64,
    pub offset_s: i32,
}

impl Date {
    /// Reads ISO 8601. A time without an offset is taken as UTC.
    pub fn parse(text: &[u8]) -> Option<Date> {
        static PARSER: jiff::fmt::temporal::DateTimeParser = jiff::fmt::temporal::DateTimeParser::new();
        let pieces = PARSER.parse_pieces(text).ok()?;
        let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
        let instant = offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).ok()?;
        let epoch = instant.as_second() as f64 + f64::from(instant.subsec_nanosecond()) / 1e9;
        Some(Date { epoch, offset_s: offset.seconds() })
    }

    pub fn iso(self) -> Option<String> {
        let instant = jiff::Timestamp::from_millisecond((self.epoch * 1e3).round() as i64).ok()?;
        Some(format!("{:.3}", instant.display_with_offset(jiff::tz::Offset::from_seconds(self.offset_s).ok()?)))
    }
}

/// The bytes in use in one area around a collection. `capacity` is 0 where the log omits it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub before: u64,
    pub after: u64,
    pub capacity: u64,
}

impl Usage {
    pub fn plus(self, other: Usage) -> Usage {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Usage) -> Usage {
        self.combine(other, u64::saturating_sub)
    }

    pub fn times(self, factor: u64) -> Usage {
        self.combine(self, |size, _| size.saturating_mul(factor))
    }

    fn combine(self, other: Usage, op: impl Fn(u64, u64) -> u64) -> Usage {
        Usage {
            before: op(self.before, other.before),
            after: op(self.after, other.after),
            capacity: op(self.capacity, other.capacity),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    #[default]
    Young,
    /// The young generation and some old regions.
    Mixed,
    Full,
    InitialMark,
    Remark,
    Cleanup,
    /// A short pause of ZGC or Shenandoah. Its cause is the phase's name.
    Phase,
    Degenerated,
    /// A concurrent collection of the young generation. This and the kinds below are not pauses.
    MinorCycle,
    /// A concurrent collection of the whole heap.
    MajorCycle,
    /// A concurrent marking of the old generation, whose garbage later minor cycles reclaim.
    OldMarking,
    /// One thread waited for memory.
    Stall,
}

impl Kind {
    pub fn is_pause(self) -> bool {
        self < Kind::MinorCycle
    }

    pub fn name(self) -> &'static str {
        match self {
            Kind::Young => "young",
            Kind::Mixed => "mixed",
            Kind::Full => "full",
            Kind::InitialMark => "initial_mark",
            Kind::Remark => "remark",
            Kind::Cleanup => "cleanup",
            Kind::Phase => "phase",
            Kind::Degenerated => "degenerated",
            Kind::MinorCycle => "minor_cycle",
            Kind::MajorCycle => "major_cycle",
            Kind::OldMarking => "old_marking",
            Kind::Stall => "allocation_stall",
        }
    }
}

bitflags::bitflags! {
    /// What went wrong in a collection, in the log's own words.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Trouble: u8 {
        const PROMOTION_FAILURE = 1;
        const CONCURRENT_MODE_FAILURE = 2;
        const EVACUATION_FAILURE = 4;
    }

    /// Names in a log that point to its collector.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Signs: u16 {
        const DEF_NEW = 1;
        const TENURED = 2;
        const PAR_NEW = 4;
        const CMS = 8;
        const PARALLEL = 16;
        const G1 = 32;
        const ZGC = 64;
        const SHENANDOAH = 128;
        const OPENJ9 = 256;
        const EPSILON = 512;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Collector {
    Serial,
    Parallel,
    /// ParNew over the serial old generation.
    ParNew,
    Cms,
    G1,
    Zgc,
    Shenandoah,
    OpenJ9,
    Epsilon,
}

impl Collector {
    pub fn title(self) -> &'static str {
        match self {
            Collector::Serial => "Serial",
            Collector::Parallel => "Parallel",
            Collector::ParNew => "ParNew",
            Collector::Cms => "CMS",
            Collector::G1 => "G1",
            Collector::Zgc => "ZGC",
            Collector::Shenandoah => "Shenandoah",
            Collector::OpenJ9 => "OpenJ9",
            Collector::Epsilon => "Epsilon",
        }
    }
}

impl Signs {
    pub fn collector(self) -> Option<Collector> {
        const STRONGEST_FIRST: [(Signs, Collector); 11] = [
            (Signs::OPENJ9, Collector::OpenJ9),
            (Signs::EPSILON, Collector::Epsilon),
            (Signs::ZGC, Collector::Zgc),
            (Signs::SHENANDOAH, Collector::Shenandoah),
            (Signs::G1, Collector::G1),
            (Signs::CMS, Collector::Cms),
            (Signs::PARALLEL, Collector::Parallel),
            (Signs::PAR_NEW.union(Signs::TENURED), Collector::ParNew),
            (Signs::PAR_NEW, Collector::Cms),
            (Signs::DEF_NEW, Collector::Serial),
            (Signs::TENURED, Collector::Serial),
        ];
        STRONGEST_FIRST.iter().find(|(signs, _)| self.contains(*signs)).map(|&(_, collector)| collector)
    }
}

/// Why a collection ran. Held inline, since a log has millions of them.
pub type Cause = ArrayString<44>;

/// Makes a cause of log text, cut to fit and with nothing that a terminal would act on.
pub fn cause(text: &[u8]) -> Cause {
    let mut bytes = [0; 44];
    let length = text.len().min(bytes.len());
    for (to, &from) in bytes.iter_mut().zip(text) {
        *to = if (b' '..=b'~').contains(&from) { from } else { b'?' };
    }
    let mut cause = Cause::from_byte_string(&bytes).unwrap_or_default();
    cause.truncate(length);
    cause
}

/// One pause, concurrent cycle or stall.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event {
    pub stamp: Stamp,
    /// Unified logs stamp a record when it ends, the others when it starts.
    pub stamped_at_end: bool,
    /// The number in `GC(n)`.
    pub id: Option<u32>,
    pub kind: Kind,
    pub cause: Cause,
    pub seconds: f64,
    pub trouble: Trouble,
    pub signs: Signs,
    pub heap: Option<Usage>,
    pub young: Option<Usage>,
    pub old: Option<Usage>,
    /// Metaspace, or the permanent generation before Java 8.
    pub metaspace: Option<Usage>,
    /// What marking found alive, where the collector says.
    pub live: Option<u64>,
    /// What the program allocated while a concurrent cycle ran.
    pub allocated_meanwhile: Option<u64>,
    /// What moved to the old generation, where the collector says.
    pub promoted: Option<u64>,
}

impl Event {
    /// Whether someone asked for this collection, so that it says nothing of memory pressure.
    pub fn is_requested(&self) -> bool {
        ["System", "Heap ", "Diagnostic", "Jvmti", "WhiteBox"].iter().any(|word| self.cause.starts_with(word))
    }

    /// Derives the generation that the log leaves out from the other and the whole heap.
    pub fn complete_generations(&mut self) {
        match (self.heap, self.young, self.old) {
            (Some(heap), Some(young), None) => self.old = Some(heap.minus(young)),
            (Some(heap), None, Some(old)) => self.young = Some(heap.minus(old)),
            _ => {}
        }
    }
}

//! The process's memory by part and against its limit: as the JSON has it, as a table, and in words.

use serde::Serialize;

use super::charts;
use super::document::Document;
use crate::diagnosis::process::{Budget, Cause, Judged, Process};
use crate::evidence::{Change, LimitKind, Measure, MemoryKind, Part, Pressure, Reading, Usage};
use crate::units::{bytes, percent, rate};

/// One part, as far as the evidence says.
#[derive(Serialize)]
pub struct Row {
    pub name: Part,
    pub bytes: u64,
    pub limit_bytes: Option<u64>,
    growth_bytes_per_s: Option<f64>,
    /// What `bytes` counts.
    pub measure: Measure,
    #[serde(skip)]
    pub change: Option<Change>,
    #[serde(skip)]
    pub course: Vec<Reading>,
}

#[derive(Serialize)]
pub struct Whole {
    pub resident_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    pub limit_set_by: Option<LimitKind>,
    growth_bytes_per_s: Option<f64>,
    /// It was about to meet its limit, or died of it.
    at_limit: bool,
    /// Where that is more than it is given.
    limits_sum_bytes: Option<u64>,
    #[serde(skip)]
    pub resident: Vec<Reading>,
    #[serde(skip)]
    pub change: Option<Change>,
    #[serde(skip)]
    advice: Option<String>,
}

pub fn title(part: Part) -> &'static str {
    match part {
        Part::Heap => "heap",
        Part::Metaspace => "Metaspace",
        Part::Code => "compiled code",
        Part::Stacks => "thread stacks",
        Part::Collector => "the collector's tables",
        Part::Direct => "direct buffers",
        Part::Libraries => "libraries' live allocations",
        Part::Allocator => "freed, and kept by the allocator",
        Part::MappedFiles => "mapped files",
        Part::Vm => "the JVM's own tables",
        Part::Other => "other native memory",
    }
}

/// What to do about a part that grows, where nothing shows who holds it.
pub fn advice(part: Part) -> &'static str {
    match part {
        Part::Metaspace => "Classes are loaded and never unloaded. A heap dump shows what makes them or pins them.",
        Part::Stacks => "Threads are started and never end. A heap dump or two thread dumps show which.",
        Part::Direct => {
            "Direct buffers, or memory from Unsafe, are never released. A heap dump shows what holds the buffers."
        }
        Part::Vm => {
            "The JVM keeps these for interned strings, method handles, JNI references and agents. With \
             -XX:NativeMemoryTracking=detail, `jcmd PID VM.native_memory detail.diff` names the caller."
        }
        _ => {
            "Look for Inflaters, Deflaters and their streams that are never closed, and for JNI libraries' objects. \
             Run the program on rjava to get the Java line. If MALLOC_ARENA_MAX=2 stops the growth, it was memory \
             that the allocator keeps after free."
        }
    }
}

/// Where no footprint gives a part, the first source that knows a figure does.
pub fn rows(process: Option<&Process>, usage: &[Usage]) -> Vec<Row> {
    let row = |name: Part| {
        let is_its = |usage: &&Usage| Part::of(usage.memory) == name && !usage.is_estimate;
        let sources = || usage.iter().filter(is_its);
        let stated = sources().find_map(|usage| usage.change.filter(|change| change.growth().is_some()));
        let (bytes, limit_bytes, measure, change, course) = match process.and_then(|process| process.part(name)) {
            Some(Judged { portion, measure, change, .. }) => {
                // A heap's pages are touched bit by bit, so only its live data tells whether it grows.
                let own = change.map(|(_, change)| change).filter(|_| name != Part::Heap);
                let change = own.or(stated).or(sources().find_map(|usage| usage.change));
                (portion.bytes, portion.limit_bytes, *measure, change, portion.course.clone())
            }
            // It is counted in another part.
            None if process.is_some_and(|process| !process.parts.is_empty()) && name != Part::Heap => return None,
            None => {
                let limit = sources().find_map(|usage| usage.limit_bytes);
                (sources().find_map(|usage| usage.bytes)?, limit, Measure::Live, stated, Vec::new())
            }
        };
        let growth_bytes_per_s = change.and_then(|change| change.growth()?.bytes_per_s);
        Some(Row { name, bytes, limit_bytes, growth_bytes_per_s, measure, change, course })
    };
    Part::ALL.into_iter().filter_map(row).collect()
}

const TITLES: [&str; 4] = [">Bytes", ">Limit", ">Course", "Part"];

fn size(size: Option<u64>) -> String {
    size.map_or(String::new(), bytes)
}

fn cells(row: &Row) -> [String; 4] {
    let course = match row.change {
        Some(Change::Level) => "level".into(),
        Some(Change::Grew(growth)) => growth.bytes_per_s.map_or("grows".into(), |pace| format!("+{}", rate(pace))),
        Some(Change::Rose(_)) => "rose".into(),
        None => String::new(),
    };
    let note = match row.measure {
        Measure::Resident => "",
        Measure::Committed => " (committed)",
        Measure::Live => " (live)",
    };
    [bytes(row.bytes), size(row.limit_bytes), course, format!("{}{note}", title(row.name))]
}

/// Where nothing is known of the process as a whole. One part with no limit would only repeat the live heap.
pub fn show_parts_alone(rows: &[Row], page: &mut Document) {
    if rows.len() > 1 || rows.iter().any(|row| row.limit_bytes.is_some()) {
        page.heading("Memory by part");
        page.table(TITLES, rows.iter().map(|row| cells(row).map(Into::into)));
    }
}

impl Whole {
    pub fn of(process: &Process, usage: &[Usage]) -> Self {
        let live = usage.iter().filter(|usage| usage.memory == MemoryKind::Heap).find_map(|usage| usage.bytes);
        let budget = process.overdrawn(live);
        Self {
            resident_bytes: process.resident_bytes,
            limit_bytes: process.limit.map(|limit| limit.bytes),
            limit_set_by: process.limit.map(|limit| limit.set_by),
            growth_bytes_per_s: process.resident_change.and_then(|change| change.growth()?.bytes_per_s),
            at_limit: process.pressure.is_some(),
            limits_sum_bytes: budget.map(|budget| budget.sum()),
            resident: process.resident.clone(),
            change: process.resident_change,
            advice: budget.map(|budget| format!("Mind that {}. {}", overdraft(&budget), flags(&budget))),
        }
    }

    /// `is_concluded` says that the first paragraph has the sum of the limits already, or a better answer.
    pub fn show(&self, rows: &[Row], is_concluded: bool, page: &mut Document) {
        if rows.is_empty() && self.resident_bytes.is_none() {
            return;
        }
        page.heading("The process's memory");
        page.figure(|| charts::parts(rows, self));
        let total = self.resident_bytes.unwrap_or_else(|| rows.iter().map(|row| row.bytes).sum());
        let name = if self.resident_bytes.is_some() { "resident in all" } else { "in all" };
        let name = match self.limit_bytes.zip(self.limit_set_by) {
            Some((limit, set_by)) => format!("{name}: {} of {}", percent(total, limit), limit_name(set_by)),
            None => name.into(),
        };
        let pace = self.growth_bytes_per_s.map_or(String::new(), |pace| format!("+{}", rate(pace)));
        let all = rows.iter().map(cells).chain([[bytes(total), size(self.limit_bytes), pace, name]]);
        page.table(TITLES, all.map(|cells| cells.map(Into::into)));
        if rows.iter().any(|row| row.measure == Measure::Committed)
            && rows.iter().map(|row| row.bytes).sum::<u64>() > total
        {
            page.paragraph(
                "The parts add up to more than that, since what is committed is resident only once it is used.",
            );
        }
        if let Some(advice) = self.advice.as_ref().filter(|_| !is_concluded) {
            page.paragraph(advice);
        }
        page.figure(|| charts::whole(rows, self));
    }
}

pub fn limit_name(set_by: LimitKind) -> &'static str {
    match set_by {
        LimitKind::Container => "the container's limit",
        LimitKind::MaxRam => "-XX:MaxRAM",
        LimitKind::Machine => "the machine's memory",
    }
}

fn overdraft(budget: &Budget) -> String {
    let direct = budget.max_direct.map_or(String::new(), |most| format!(", {} of direct memory", bytes(most)));
    let relation = if budget.sum() > budget.limit.bytes { "more than" } else { "too near to" };
    format!(
        "the limits add up to {}, which is {relation} {} of {}: a heap of up to {}{direct} and {} for the rest of the process",
        bytes(budget.sum()),
        limit_name(budget.limit.set_by),
        bytes(budget.limit.bytes),
        bytes(budget.max_heap),
        bytes(budget.rest)
    )
}

fn flags(budget: &Budget) -> String {
    let raise = format!("raise {} to {}", limit_name(budget.limit.set_by), bytes(budget.fitting_limit()));
    let Some(heap) = budget.fitting_heap else {
        return format!("A lower -Xmx would leave the live data too little room, so {raise}.");
    };
    let heap = (heap < budget.max_heap).then(|| format!("-Xmx{}m", heap >> 20));
    let direct = budget.fitting_direct.filter(|&direct| Some(direct) < budget.max_direct);
    let direct = direct.map(|direct| format!("-XX:MaxDirectMemorySize={}m", direct >> 20));
    let flags: Vec<String> = heap.into_iter().chain(direct).collect();
    if flags.is_empty() { format!("To fix it, {raise}.") } else { format!("Set {}, or {raise}.", flags.join(" and ")) }
}

/// The headline and the fix.
pub fn cause_in_words(cause: Cause, process: &Process) -> String {
    match cause {
        Cause::Limits(budget) => format!("No leak: {}. {}", overdraft(&budget), flags(&budget)),
        Cause::KeptByAllocator { bytes: kept } => format!(
            "No leak: {} of native memory, {} of the process, was freed, and is kept by the allocator. Set \
             MALLOC_ARENA_MAX=2 in the environment, give it back at intervals (-XX:TrimNativeHeapInterval=5000, or \
             `jcmd PID System.trim_native_heap`), or preload jemalloc.",
            bytes(kept),
            percent(kept, process.total())
        ),
    }
}

pub fn pressure_in_words(process: &Process) -> Option<String> {
    let limit = process.limit.map(|limit| format!("{} of {}", limit_name(limit.set_by), bytes(limit.bytes)));
    let held = process.resident_bytes.map_or(String::new(), |resident| {
        let is_over = process.limit.is_some_and(|limit| resident > limit.bytes);
        let files = if is_over { ", counting mapped files that the kernel can drop" } else { "" };
        format!(", with {} resident{files}", bytes(resident))
    });
    Some(match (process.pressure?.1, limit) {
        (Pressure::Crowded, Some(limit)) => format!("The process was about to reach {limit}{held}."),
        (Pressure::Crowded, None) => format!("The process was about to run out of memory{held}."),
        (_, Some(limit)) => format!("The process ran out of memory under {limit}{held}."),
        (_, None) => format!("The system refused the process more memory{held}."),
    })
}

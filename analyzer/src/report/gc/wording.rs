//! The evidence for a verdict, and what to do next.

use super::units::{bytes, rate, seconds};
use crate::evidence::{Exhaustion, MemoryKind, Source};
use crate::gclog::{Basis, Collector, MaxHeapSource, RunReport, Trend, Verdict};
use crate::units::count;

const DUMP_AT_ERROR: &str = "Run with -XX:+HeapDumpOnOutOfMemoryError, and analyze the dump with this log.";
const COLLECT_MORE: &str = "Log a longer run with -Xlog:gc* (Java 8: -XX:+PrintGCDetails), or run `jcmd PID GC.run` \
    eight or more times, spread over a period of normal load.";
const RECORD_MORE: &str = "Record for longer, or put a heap dump beside the recording, as `watch --dump` does.";

/// The evidence and the advice.
pub fn of(run: &RunReport) -> (String, String) {
    let (evidence, advice) = if run.memory == MemoryKind::Metaspace { metaspace(run) } else { heap(run) };
    let advice = if run.source == Source::Log { advice } else { advice.replace(COLLECT_MORE, RECORD_MORE) };
    let Some(other) = run.out_of_memory.filter(|&memory| memory != run.memory) else { return (evidence, advice) };
    let advice = match other {
        MemoryKind::Threads => {
            "Take a heap dump while the threads pile up (jcmd PID GC.heap_dump FILE), and analyze it."
        }
        MemoryKind::Direct => {
            "Take a heap dump (jcmd PID GC.heap_dump FILE) and analyze it to find what holds the direct buffers."
        }
        MemoryKind::Native => {
            "Run with -XX:NativeMemoryTracking=summary, and compare two outputs of `jcmd PID VM.native_memory`."
        }
        MemoryKind::Heap | MemoryKind::Metaspace => DUMP_AT_ERROR,
    };
    (format!("{evidence} The error was OutOfMemoryError: {}.", Exhaustion::of(other).name), advice.into())
}

fn heap(run: &RunReport) -> (String, String) {
    let (trend, fitting_heap) = (&run.old_gen, run.suggested_max_heap_bytes);
    let (from, to) = (bytes(trend.from_bytes), bytes(trend.to_bytes));
    let collections = count(trend.collections, "old-generation collection");
    let thrashing =
        format!("the collector stops the program for {:.0}% of the time", 100.0 * run.thrashing.unwrap_or(0.0));
    let limit = match run.max_heap_bytes.zip(run.max_heap_source) {
        Some((size, MaxHeapSource::LargestCapacity)) => {
            format!("the {} heap (the largest capacity seen)", bytes(size as f64))
        }
        Some((size, _)) => format!("the {} heap", bytes(size as f64)),
        None => "the heap".to_owned(),
    };
    let xmx = fitting_heap.map_or(String::new(), |size| match size >> 20 {
        megabytes if megabytes % 1024 == 0 => format!("-Xmx{}g", megabytes / 1024),
        megabytes => format!("-Xmx{megabytes}m"),
    });
    let pace = trend
        .growth_bytes_per_s
        .filter(|&pace| pace > 0.0)
        .map_or(String::new(), |pace| format!(" (lately {})", rate(pace)));
    match (trend.verdict, trend.basis) {
        (Verdict::Leak, _) => (
            growth("live data", trend, &limit),
            "A larger heap only delays the failure. Take a heap dump (jcmd PID GC.heap_dump FILE, or \
             -XX:+HeapDumpOnOutOfMemoryError) and analyze it to find the field that holds the leak."
                .to_owned(),
        ),
        (Verdict::HeapTooSmall, Basis::Collapse) => (
            format!("live data was near {from}, then jumped to {to}, and at the end {thrashing}: {limit} has run out."),
            format!("That is a late leak or one huge request. {DUMP_AT_ERROR}"),
        ),
        (Verdict::HeapTooSmall, Basis::Thrashing) => (
            format!("{thrashing}, since live data of {to} leaves it too little room in {limit}."),
            format!("Raise the maximum heap, to {xmx} if there is room, and let the old generation grow into it."),
        ),
        (Verdict::Steady, Basis::BurstPassed) => (
            format!("a burst to {from} has passed, and live data has been near {to} for most of the run."),
            format!("If such a burst can come again, {xmx} would fit it.{}", if_it_died(run)),
        ),
        (Verdict::WarmingUp, Basis::Load) => (
            format!("live data rose from {from} to {to} over {collections}, but the load rose as much."),
            "Look again when the load has been level for a while; --since leaves the ramp out.".to_owned(),
        ),
        (Verdict::HeapTooSmall, _) => (
            format!(
                "live data stays near {to} over {collections}, which leaves too little of {limit} for collections to free."
            ),
            format!(
                "Raise the maximum heap, to {xmx} if there is room, and check that the live data then stays level."
            ),
        ),
        (Verdict::Steady, basis) => {
            let evidence = if basis == Basis::Ceiling {
                format!("young collections alone keep the heap level, at {to} of {limit}.")
            } else {
                format!("live data is level at {to} of {limit}, over {collections}.")
            };
            (evidence, format!("{xmx} fits this load.{}", if_it_died(run)))
        }
        (Verdict::WarmingUp, Basis::StartingUp) => (
            format!(
                "live data grew from {from} to {to} over only {collections}, while classes were still being loaded."
            ),
            "Let the program run longer, then look again; --since leaves the start-up out.".to_owned(),
        ),
        (Verdict::WarmingUp, _) => (
            format!(
                "live data grew from {from} to {to} over {collections}, but ever more slowly{pace}, as when a cache fills."
            ),
            "Let the program run until it levels off, then look again.".to_owned(),
        ),
        (Verdict::Inconclusive, basis) => {
            let evidence = match (basis, trend.collections) {
                (Basis::Shape, _) => {
                    format!("live data went from {from} to {to} over {collections}, which could be growth or noise.")
                }
                (Basis::Bunched, _) => format!("its {collections} cover too little of the run to show a trend."),
                (_, 0) => "old garbage was never reclaimed, so live data can't be told from garbage.".to_owned(),
                _ => format!("it has {collections}, the last of which left {to}, and a trend takes at least 3."),
            };
            let epsilon = run.collector == Some(Collector::Epsilon);
            (evidence, if epsilon { "Epsilon never collects: use another collector." } else { COLLECT_MORE }.to_owned())
        }
    }
}

fn metaspace(run: &RunReport) -> (String, String) {
    let trend = run.deciding_trend();
    let limit = match run.max_metaspace_bytes.map(|size| size as f64) {
        Some(size) if run.out_of_memory == Some(MemoryKind::Metaspace) && trend.to_bytes < 0.9 * size => {
            format!("its limit of {}, which also counts each class loader's spare room", bytes(size))
        }
        Some(size) => format!("its limit of {}", bytes(size)),
        None => "its limit".to_owned(),
    };
    if trend.verdict != Verdict::Leak {
        let evidence = format!("Metaspace has exhausted {limit}, with no steady rise before that.");
        return (evidence, "Raise -XX:MaxMetaspaceSize, and check that Metaspace then stays level.".into());
    }
    let advice = "Classes are loaded and never unloaded. Take a heap dump (jcmd PID GC.heap_dump FILE) and analyze it \
        to find what makes them, or what keeps their class loaders alive.";
    (growth("Metaspace", trend, &limit), advice.to_owned())
}

fn growth(area: &str, trend: &Trend, limit: &str) -> String {
    let pace = trend.growth_bytes_per_s.map_or(String::new(), |pace| format!(" at {}", rate(pace)));
    let since =
        trend.growth_began_s.map_or(String::new(), |began| format!(", starting {} into the run", seconds(began)));
    let outlook = match trend.exhaustion_s {
        Some([_, 0.0]) => format!(", and has exhausted {limit}"),
        Some([0.0, latest]) => format!(", and will fill {limit} within {}", seconds(latest)),
        Some([soonest, latest]) => format!(", and will fill {limit} in {} to {}", seconds(soonest), seconds(latest)),
        None => String::new(),
    };
    let collections = count(trend.collections, "collection");
    format!(
        "{area} grew from {} to {}{pace} despite {collections}{since}{outlook}.",
        bytes(trend.from_bytes),
        bytes(trend.to_bytes)
    )
}

/// The soonest and the latest that a leak reaches its limit.
pub fn time_left(exhaustion_s: [f64; 2]) -> String {
    match exhaustion_s {
        [_, 0.0] => "none".into(),
        [0.0, latest] => format!("at most {}", seconds(latest)),
        [soonest, latest] => format!("{} to {}", seconds(soonest), seconds(latest)),
    }
}

fn if_it_died(run: &RunReport) -> &'static str {
    if run.out_of_memory.is_some() {
        " The OutOfMemoryError came from something sudden, such as one huge request, or from outside the heap: \
         a heap dump taken at the error shows which."
    } else if !run.exited && !run.cut_short && run.source == Source::Log {
        " The log just ends, with no sign of a full heap. If the process died, look at native memory \
         (-XX:NativeMemoryTracking=summary: threads, direct buffers, Metaspace) and at the container's memory \
         limit (exit status 137, OOMKilled), which must leave room above -Xmx."
    } else {
        ""
    }
}

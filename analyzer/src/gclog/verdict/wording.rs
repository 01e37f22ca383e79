//! The evidence for a verdict, and what to do next.

use super::{Basis, Finding, Observations};
use crate::gclog::event::Collector;
use crate::gclog::render::units::{bytes, rate, seconds};
use crate::gclog::report::{MaxHeapSource, Verdict};
use crate::report::units::count;

const COLLECT_MORE: &str = "Log a longer run with -Xlog:gc* (Java 8: -XX:+PrintGCDetails), or run `jcmd PID GC.run` \
    eight or more times, spread over a period of normal load.";

pub fn heap(finding: &Finding, seen: &Observations, fitting_heap: Option<u64>) -> (String, String) {
    let (from, to) = (bytes(finding.from), bytes(finding.to));
    let collections = count(finding.trend.collections, "old-generation collection");
    let limit = match seen.max_heap {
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
    let pace = finding
        .trend
        .growth_bytes_per_s
        .filter(|&pace| pace > 0.0)
        .map_or(String::new(), |pace| format!(" (lately {})", rate(pace)));
    match (finding.trend.verdict, finding.basis) {
        (Verdict::Leak, _) => (
            growth("the old generation's live data", finding, &limit),
            "A larger heap only delays the failure. Take a heap dump (jcmd PID GC.heap_dump FILE, or \
             -XX:+HeapDumpOnOutOfMemoryError) and analyze it to find the field that holds the leak."
                .to_owned(),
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
            (evidence, format!("{xmx} fits this load.{}", if_it_died(seen)))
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
            let evidence = match (basis, finding.trend.collections) {
                (Basis::Shape, _) => {
                    format!("live data went from {from} to {to} over {collections}, which could be growth or noise.")
                }
                (Basis::Bunched, _) => format!("its {collections} cover too little of the run to show a trend."),
                (_, 0) => "old garbage was never reclaimed, so live data can't be told from garbage.".to_owned(),
                _ => format!("it has {collections}, the last of which left {to}, and a trend takes at least 3."),
            };
            let epsilon = seen.collector == Some(Collector::Epsilon);
            (evidence, if epsilon { "Epsilon never collects: use another collector." } else { COLLECT_MORE }.to_owned())
        }
    }
}

pub fn metaspace_leak(finding: &Finding, seen: &Observations) -> (String, String) {
    let limit =
        seen.max_metaspace.map_or("its limit".to_owned(), |size| format!("its limit of {}", bytes(size as f64)));
    let advice = "Classes are loaded and never unloaded. Take a heap dump (jcmd PID GC.heap_dump FILE) and run \
        `rjvm-analyze loaders` on it to find what keeps their class loaders alive.";
    (growth("Metaspace", finding, &limit), advice.to_owned())
}

fn growth(area: &str, finding: &Finding, limit: &str) -> String {
    let trend = &finding.trend;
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
        bytes(finding.from),
        bytes(finding.to)
    )
}

fn if_it_died(seen: &Observations) -> &'static str {
    if seen.out_of_memory {
        " The OutOfMemoryError came from something sudden, such as one huge request, or from outside the heap: \
         a heap dump taken at the error shows which."
    } else if seen.just_ends {
        " The log just ends, with no sign of a full heap. If the process died, look at native memory \
         (-XX:NativeMemoryTracking=summary: threads, direct buffers, Metaspace) and at the container's memory \
         limit (exit status 137, OOMKilled), which must leave room above -Xmx."
    } else {
        ""
    }
}

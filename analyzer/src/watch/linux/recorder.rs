//! Whether the Flight Recorder can be started with no harm, and when.
//!
//! Its first start takes some memory. Before JDK 25 it also redefines classes, at which a JVM throws away all its
//! compiled code. A busy server is then slow for some seconds, which is worth it only if there is a leak to sample.

use super::jvm::Jvm;
use crate::watch::{Glance, Obstacle, Watched};

/// What the recorder takes when it starts, with a margin: its classes, their objects, and its buffers.
const METASPACE_BYTES: u64 = 10 << 20;
const HEAP_BYTES: u64 = 6 << 20;
const MEMORY_BYTES: u64 = 48 << 20;

const FIRST_TO_KEEP_CODE: u32 = 25;
/// What took the compilers less time than this is soon made again.
const LITTLE_CODE_S: f64 = 1.0;
/// A JVM that uses less than this share of a processor has time to spare.
const BUSY: f64 = 0.05;
/// What collections leave must rise by this much.
const RISE_BYTES: u64 = 1 << 20;

pub fn has_run(jvm: &Jvm) -> bool {
    jvm.process.has_thread("JFR Recorder Thread")
}

pub fn lack_of_room(jvm: &Jvm, seen: &Watched, now: Glance) -> Option<Obstacle> {
    let lacks = |used: Option<u64>, needed: u64, limit: Option<u64>| {
        used.zip(limit).is_some_and(|(used, limit)| used + needed > limit)
    };
    let memory = if has_run(jvm) {
        return None;
    } else if lacks(now.heap.map(|heap| heap.metaspace_bytes), METASPACE_BYTES, seen.max_metaspace_bytes) {
        "Metaspace"
    } else if lacks(now.heap.map(|heap| heap.survived_bytes), HEAP_BYTES, seen.max_heap_bytes) {
        "heap"
    } else if (rjvm_limits::spare_memory_of(jvm.process.pid) as u64) < MEMORY_BYTES {
        "container"
    } else {
        return None;
    };
    Some(Obstacle::NoRoomForRecorder(memory))
}

/// Whether the start would cost the JVM much compiled code.
pub fn is_costly(jvm: &Jvm) -> bool {
    let Some(counters) = jvm.counters() else { return false };
    let release = counters.text("java.property.java.vm.specification.version").and_then(|release| release.parse().ok());
    release < Some(FIRST_TO_KEEP_CODE) && counters.seconds("java.ci.totalTime") > Some(LITTLE_CODE_S) && !has_run(jvm)
}

/// Whether a costly start is right after these glances: the JVM is not busy, or more and more survives in its heap.
pub fn is_called_for(glances: &[Glance]) -> bool {
    let [first, .., last] = glances else { return false };
    let seconds = last.time_s - first.time_s;
    let mut left: Vec<_> = glances.iter().filter_map(|glance| glance.heap).collect();
    left.dedup_by_key(|heap| heap.collections);
    // What one collection leaves may be the requests that were under way.
    let has_risen = match left[..] {
        [first, .., before, last] => {
            before.survived_bytes.min(last.survived_bytes) >= first.survived_bytes + RISE_BYTES
        }
        _ => false,
    };
    has_risen || (seconds >= 1.0 && last.cpu_s - first.cpu_s < BUSY * seconds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::HeapGlance;

    /// One glance a second, each after a collection that left so many megabytes.
    fn after(cpu_share: f64, left: &[u64]) -> bool {
        let glance = |(at, left): (usize, &u64)| {
            let heap = HeapGlance {
                used_bytes: 0,
                survived_bytes: left << 20,
                metaspace_bytes: 0,
                classes: 0,
                collections: at as u64,
                full_collections: 0,
            };
            Glance { time_s: at as f64, cpu_s: cpu_share * at as f64, private_bytes: 0, threads: 0, heap: Some(heap) }
        };
        is_called_for(&left.iter().enumerate().map(glance).collect::<Vec<_>>())
    }

    #[test]
    fn a_busy_jvm_is_spared_until_its_heap_rises() {
        assert!(!after(1.5, &[50, 50, 50, 50]) && !after(1.5, &[50, 50, 50, 70]));
        assert!(after(1.5, &[50, 51, 52]) && after(0.01, &[50, 50]));
    }
}

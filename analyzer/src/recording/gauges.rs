//! What a recording measures now and then of the memory outside the heap.

use std::collections::BTreeMap;

use super::chunk::Value;
use crate::evidence::Reading;
use crate::gclog::feed::{Merge, Thinned};

pub const EVENTS: [&str; 5] = [
    "jdk.NativeMemoryUsage",
    "jdk.ResidentSetSize",
    "jdk.DirectBufferStatistics",
    "jdk.JavaThreadStatistics",
    "jdk.ClassLoadingStatistics",
];

/// Native memory tracking has about 30 categories.
const MOST_GAUGES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gauge {
    /// The whole process, from JDK 21.
    Resident,
    /// What the collector has taken from the system.
    HeapCommitted,
    /// From JDK 15.
    DirectBuffers,
    /// A count, not bytes.
    Threads,
    /// A count of all that have been loaded.
    Classes,
    /// What is committed in one category of native memory tracking, from JDK 20.
    Tracked(String),
}

impl Merge for Reading {
    fn merge(&mut self, later: &Self) {
        *self = *later;
    }
}

#[derive(Default)]
pub struct Gauges {
    series: BTreeMap<Gauge, Thinned<Reading, 256>>,
    /// Of the current chunk, whose events are in no order.
    unsorted: Vec<(Gauge, Reading)>,
}

impl Gauges {
    pub fn add(&mut self, name: &str, event: Value) -> Option<()> {
        let (gauge, field) = match name {
            "jdk.NativeMemoryUsage" => (Gauge::Tracked(event.text("type")?.into()), "committed"),
            "jdk.ResidentSetSize" => (Gauge::Resident, "size"),
            "jdk.DirectBufferStatistics" => (Gauge::DirectBuffers, "memoryUsed"),
            "jdk.ClassLoadingStatistics" => (Gauge::Classes, "loadedClassCount"),
            _ => (Gauge::Threads, "activeCount"),
        };
        self.push(gauge, Reading { seconds: event.date("startTime")?, bytes: event.size(field)? });
        Some(())
    }

    pub fn push(&mut self, gauge: Gauge, reading: Reading) {
        self.unsorted.push((gauge, reading));
    }

    pub fn end_chunk(&mut self) {
        self.unsorted.sort_by(|(_, a), (_, b)| a.seconds.total_cmp(&b.seconds));
        for (gauge, reading) in self.unsorted.drain(..) {
            if self.series.len() < MOST_GAUGES || self.series.contains_key(&gauge) {
                self.series.entry(gauge).or_default().push(reading.seconds, reading);
            }
        }
    }

    pub fn finish(self) -> BTreeMap<Gauge, Vec<Reading>> {
        self.series.into_iter().map(|(gauge, readings)| (gauge, readings.iter().copied().collect())).collect()
    }
}

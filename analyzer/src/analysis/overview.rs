//! What the top of a report says of a dump.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::finalizers::Finalizers;
use super::{ClassAmount, by_class, threads};
use crate::dump::census::Records;
use crate::dump::layout::Layout;
use crate::graph::model::{Amount, Frame, ObjectId, Reachability};
use crate::heap::Heap;

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub file: String,
    pub time: Option<String>,
    /// Only rjava says it.
    pub uptime_s: Option<f64>,
    pub java_version: Option<String>,
    pub truncated: bool,
    pub roots_assumed: bool,
    pub damage: Vec<String>,
    pub dumps_in_file: usize,
    pub records: Records,
    pub layout: Layout,
    pub threads: usize,
    pub out_of_memory: Option<OutOfMemory>,
    pub finalizers: FinalizerCounts,
    pub reachability: BTreeMap<Reachability, Amount>,
    /// Of the strongly reachable objects.
    pub classes: Vec<ClassAmount>,
}

#[derive(Serialize, Deserialize)]
pub struct FinalizerCounts {
    pub registered: u64,
    pub queued: u64,
}

#[derive(Serialize, Deserialize)]
pub struct OutOfMemory {
    pub kind: String,
    /// The JVM dumps before it makes the error, so the kind is mostly told from the stack.
    pub kind_inferred: bool,
    pub thread: String,
    pub stack: Vec<Frame>,
}

/// How the JDK's own messages start. Any other is the application's text, and stays out of reports.
const MESSAGES: [(&str, &str); 9] = [
    ("Java heap space", "Java heap space"),
    ("GC overhead limit exceeded", "GC overhead limit exceeded"),
    ("Metaspace", "Metaspace"),
    ("Compressed class space", "Compressed class space"),
    ("PermGen space", "PermGen space"),
    ("Requested array size exceeds VM limit", "Requested array size exceeds VM limit"),
    ("Direct buffer memory", "Direct buffer memory"),
    ("Cannot reserve ", "Direct buffer memory"),
    ("unable to create ", "unable to create native thread"),
];

impl Overview {
    pub fn of(heap: &Heap, top: usize) -> Self {
        let (facts, finalizers) = (&heap.facts, Finalizers::of(heap, 0));
        let time = i64::try_from(facts.time_ms)
            .ok()
            .filter(|&ms| ms > 0)
            .and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
        let strong = facts.tallies.iter().filter(|tally| tally.reachability == Reachability::Strong);
        Self {
            file: heap.path.display().to_string(),
            time: time.map(|time| time.to_string()),
            uptime_s: facts.uptime_ms.map(|ms| ms as f64 / 1e3),
            java_version: version_string(heap).and_then(|version| heap.string(version, 60)),
            truncated: facts.truncated,
            roots_assumed: facts.roots_assumed,
            damage: facts.damage.clone(),
            dumps_in_file: facts.heaps,
            records: facts.records,
            layout: facts.classes.layout,
            threads: facts.threads.len(),
            out_of_memory: out_of_memory(heap),
            finalizers: FinalizerCounts { registered: finalizers.registered, queued: finalizers.queued },
            reachability: Reachability::ALL.map(|level| (level, heap.total(level))).into(),
            classes: by_class(strong.map(|tally| (heap.classes()[tally.class].name.as_str(), tally.amount)), top),
        }
    }
}

pub fn version_string(heap: &Heap) -> Option<ObjectId> {
    let constant = |class, name| heap.get(heap.statics_of(class)?, name);
    let constants = [
        ("java.lang.VersionProps", "JAVA_RUNTIME_VERSION"),
        ("java.lang.VersionProps", "VERSION"),
        ("sun.misc.Version", "java_runtime_version"),
    ];
    constants.into_iter().find_map(|(class, name)| constant(class, name)).or_else(|| {
        let properties = heap.entries(constant("java.lang.System", "props")?, 1000)?;
        properties
            .into_iter()
            .find(|entry| entry.key.and_then(|key| heap.string(key, 20)).as_deref() == Some("java.version"))?
            .value
    })
}

/// An error that a thread has in hand: that thread, its message, and the kind which that names.
pub fn thrown_error(heap: &Heap) -> Option<(usize, ObjectId, &'static str)> {
    let error = heap.classes().named("java.lang.OutOfMemoryError")?;
    heap.roots().iter().filter(|root| root.is_local() && heap.class_id(root.object) == error).find_map(|root| {
        let message = heap.get(root.object, "detailMessage")?;
        let text = heap.string(message, 60)?;
        Some((root.thread? as usize, message, MESSAGES.iter().find(|known| text.starts_with(known.0))?.1))
    })
}

pub fn out_of_memory(heap: &Heap) -> Option<OutOfMemory> {
    let thrown = thrown_error(heap);
    let thread = threads::failing(heap).or_else(|| Some(&heap.facts.threads[thrown?.0]))?;
    let stack: Vec<Frame> =
        heap.stacks().trace(thread.trace).skip(threads::is_failing(heap, thread).into()).cloned().collect();
    let defining = stack.first().is_some_and(|top| top.native && top.method.starts_with("define"));
    let kind = thrown.map_or(if defining { "Metaspace" } else { "Java heap space" }, |thrown| thrown.2);
    Some(OutOfMemory {
        kind: kind.into(),
        kind_inferred: thrown.is_none(),
        thread: heap.thread_name(thread.object),
        stack,
    })
}

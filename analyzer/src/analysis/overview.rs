//! What the top of a report says of a dump.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::finalizers::Finalizers;
use super::{ClassAmount, by_class, threads};
use crate::dump::census::Records;
use crate::dump::layout::Layout;
use crate::evidence::{Exhaustion, Jvm, MemoryKind};
use crate::graph::model::{Amount, Frame, ObjectId, Reachability};
use crate::heap::Heap;
use crate::snapshots::is_own_class;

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
    /// Where the class library has noted it.
    pub max_heap_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct FinalizerCounts {
    pub registered: u64,
    pub queued: u64,
}

#[derive(Serialize, Deserialize)]
pub struct OutOfMemory {
    pub kind: String,
    pub memory: MemoryKind,
    /// The JVM dumps before it makes the error, so the kind is mostly told from the stack.
    pub kind_inferred: bool,
    pub thread: String,
    pub stack: Vec<Frame>,
}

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
            java_version: java_version(heap),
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
            max_heap_bytes: max_heap_bytes(heap),
        }
    }
}

/// What a dump shows of its JVM. The pid is known only from the name that a JVM gives its dump.
pub fn jvm(heap: &Heap) -> Jvm {
    let name = heap.path.file_name().unwrap_or_default().to_string_lossy();
    let pid = name.strip_prefix("java_pid").and_then(|rest| rest.split('.').next()?.parse().ok());
    let started_ms = heap.facts.uptime_ms.map(|uptime| heap.facts.time_ms.saturating_sub(uptime));
    let mut jvm = Jvm {
        pid,
        started_s: started_ms.map(|ms| ms as f64 / 1e3),
        version: java_version(heap).as_deref().and_then(Jvm::release),
        max_heap_bytes: max_heap_bytes(heap),
        ..Jvm::default()
    };
    for (_, class) in heap.classes().dumped().filter(|(_, class)| is_own_class(&class.name)) {
        jvm.add_class(&class.name);
    }
    jvm
}

fn java_version(heap: &Heap) -> Option<String> {
    heap.concluded(|| "Java version".into(), || heap.string(version_string(heap)?, 60))
}

fn max_heap_bytes(heap: &Heap) -> Option<u64> {
    heap.concluded(|| "maximum heap".into(), || max_heap(heap))
}

fn version_string(heap: &Heap) -> Option<ObjectId> {
    let constant = |class, name| heap.get(heap.statics_of(class)?, name);
    let constants = [
        ("java.lang.VersionProps", "JAVA_RUNTIME_VERSION"),
        ("java.lang.VersionProps", "VERSION"),
        ("sun.misc.Version", "java_runtime_version"),
    ];
    let property = || property(heap, constant("java.lang.System", "props")?, "java.version");
    constants.into_iter().find_map(|(class, name)| constant(class, name)).or_else(property)
}

fn property(heap: &Heap, properties: ObjectId, name: &str) -> Option<ObjectId> {
    let is_named = |key| heap.string(key, name.len() + 1).as_deref() == Some(name);
    heap.entries(properties, 1000)?.into_iter().find(|entry| entry.key.is_some_and(is_named))?.value
}

/// The limit of direct memory is the maximum heap, unless it was set.
fn max_heap(heap: &Heap) -> Option<u64> {
    let vm = heap.statics_of("jdk.internal.misc.VM").or_else(|| heap.statics_of("sun.misc.VM"))?;
    let properties = heap.get(vm, "savedProps")?;
    // Properties that can't be read don't show that one is absent.
    property(heap, properties, "java.home")?;
    let setting = property(heap, properties, "sun.nio.MaxDirectMemorySize").and_then(|value| heap.string(value, 3));
    let limit = heap.integer(vm, "directMemory").filter(|_| setting.is_none_or(|value| value == "-1"))?;
    u64::try_from(limit).ok().filter(|&limit| limit > 0)
}

/// An `OutOfMemoryError` that a thread has in hand, itself or as the cause of another exception.
#[derive(Serialize, Deserialize)]
struct Thrown {
    thread: usize,
    /// The usual name of its kind, and nothing more of its message.
    kind: String,
    memory: MemoryKind,
}

fn thrown_error(heap: &Heap) -> Option<Thrown> {
    const MOST_CAUSES: usize = 8;
    let is_throwable = heap.classes().extending(&["java.lang.Throwable"]);
    let locals = heap.roots().iter().filter(|root| root.is_local());
    locals.filter(|root| is_throwable[heap.class_id(root.object).0 as usize]).find_map(|root| {
        let causes = std::iter::successors(Some(root.object), |&thrown| heap.get(thrown, "Throwable.cause"));
        let error = causes.take(MOST_CAUSES).find(|&cause| heap.is_a(cause, "java.lang.OutOfMemoryError"))?;
        let message = heap.get(error, "detailMessage")?;
        let error = Exhaustion::from_message(heap.string(message, 60)?.as_bytes())?;
        Some(Thrown { thread: root.thread? as usize, kind: error.name.into(), memory: error.memory })
    })
}

pub fn out_of_memory(heap: &Heap) -> Option<OutOfMemory> {
    let thrown = heap.concluded(|| "thrown error".into(), || thrown_error(heap));
    let thread = threads::failing(heap).or_else(|| heap.facts.threads.get(thrown.as_ref()?.thread))?;
    let stack: Vec<Frame> =
        heap.stacks().trace(thread.trace).skip(threads::is_failing(heap, thread).into()).cloned().collect();
    let defining = stack.first().is_some_and(|top| top.native && top.method.starts_with("define"));
    let guess = Exhaustion::of(if defining { MemoryKind::Metaspace } else { MemoryKind::Heap });
    Some(OutOfMemory {
        kind: thrown.as_ref().map_or(guess.name, |thrown| &thrown.kind).into(),
        memory: thrown.as_ref().map_or(guess.memory, |thrown| thrown.memory),
        kind_inferred: thrown.is_none(),
        thread: heap.thread_name(thread.object),
        stack,
    })
}

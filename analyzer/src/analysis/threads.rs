//! Threads, their stacks, and what each local keeps alive.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Brief;
use crate::graph::model::{Frame, ObjectId, Root, RootKind, Thread};
use crate::heap::Heap;

#[derive(Serialize)]
pub struct Threads {
    pub count: usize,
    /// The failing thread first, then by retained size.
    pub threads: Vec<ThreadFacts>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ThreadFacts {
    pub name: String,
    pub object: Brief,
    pub state: Option<String>,
    pub daemon: bool,
    /// It ran out of memory.
    pub failing: bool,
    /// The thread's own fields and locals.
    pub retained_bytes: u64,
    pub frames: Vec<FrameFacts>,
    /// What native code holds, outside any frame.
    pub other_locals: Vec<Brief>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FrameFacts {
    pub frame: Frame,
    pub locals: Vec<Brief>,
}

#[derive(Serialize)]
pub struct RootFacts {
    pub kind: RootKind,
    pub thread: Option<String>,
    pub frame: Option<Frame>,
}

impl RootFacts {
    pub fn of(heap: &Heap, root: &Root) -> Self {
        let thread = root.thread.map(|at| heap.facts.threads[at as usize]);
        let frame = thread.zip(root.frame).and_then(|(thread, at)| heap.stacks().trace(thread.trace).nth(at as usize));
        Self { kind: root.kind, thread: thread.map(|thread| heap.thread_name(thread.object)), frame: frame.cloned() }
    }
}

/// A JVM marks the thread that ran out of memory with a made-up frame on top.
pub fn is_failing(heap: &Heap, thread: &Thread) -> bool {
    heap.stacks()
        .trace(thread.trace)
        .next()
        .is_some_and(|top| top.class == "java.lang.OutOfMemoryError" && top.method == "<init>")
}

pub fn failing(heap: &Heap) -> Option<&Thread> {
    heap.facts.threads.iter().find(|thread| is_failing(heap, thread))
}

/// Since JDK 19 most of a thread's fields are in a holder.
pub fn field_holder(heap: &Heap, thread: ObjectId) -> ObjectId {
    heap.get(thread, "java.lang.Thread.holder").unwrap_or(thread)
}

pub fn state(heap: &Heap, thread: ObjectId) -> Option<&'static str> {
    // The bits are JVMTI's.
    const STATES: [(i64, &str); 5] =
        [(0x4, "runnable"), (0x400, "blocked"), (0x10, "waiting"), (0x20, "timed waiting"), (0x2, "terminated")];
    let status = heap.integer(field_holder(heap, thread), "threadStatus")?;
    STATES.into_iter().find(|(bit, _)| status & bit != 0).map(|(_, name)| name)
}

impl Threads {
    pub fn of(heap: &Heap, top: usize) -> Self {
        let mut numbers: Vec<usize> = (0..heap.facts.threads.len()).collect();
        numbers.sort_by_cached_key(|&at| {
            Reverse((is_failing(heap, &heap.facts.threads[at]), heap.retained(heap.facts.threads[at].object)))
        });
        numbers.truncate(top);
        Self { count: heap.facts.threads.len(), threads: describe(heap, &numbers) }
    }
}

/// `numbers` index the dump's threads.
pub fn describe(heap: &Heap, numbers: &[usize]) -> Vec<ThreadFacts> {
    let mut locals = vec![Vec::new(); heap.facts.threads.len()];
    heap.roots()
        .iter()
        .filter(|root| root.is_local())
        .for_each(|root| locals[root.thread.unwrap_or_default() as usize].push(root));
    let describe = |&number: &usize| {
        let thread = &heap.facts.threads[number];
        let mut frames: Vec<_> = heap
            .stacks()
            .trace(thread.trace)
            .map(|frame| FrameFacts { frame: frame.clone(), locals: Vec::new() })
            .collect();
        let mut other_locals = Vec::new();
        locals[number].sort_by_key(|root| Reverse(heap.retained(root.object)));
        for root in &locals[number] {
            let frame = root.frame.and_then(|at| frames.get_mut(at as usize));
            frame.map_or(&mut other_locals, |frame| &mut frame.locals).push(Brief::of(heap, root.object));
        }
        ThreadFacts {
            name: heap.thread_name(thread.object),
            object: Brief::of(heap, thread.object),
            state: state(heap, thread.object).map(Into::into),
            daemon: heap.integer(field_holder(heap, thread.object), "daemon") == Some(1),
            failing: is_failing(heap, thread),
            retained_bytes: heap.retained(thread.object),
            frames,
            other_locals,
        }
    };
    numbers.iter().map(describe).collect()
}

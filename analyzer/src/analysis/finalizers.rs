//! Objects with a `finalize` method: registered, waiting in the queue, and being finalized.

use serde::{Deserialize, Serialize};

use super::threads::{self, ThreadFacts};
use super::{ClassAmount, by_class};
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::Heap;

#[derive(Clone, Serialize, Deserialize)]
pub struct Finalizers {
    /// Not finalized yet, whether dead or alive.
    pub registered: u64,
    pub queued: u64,
    /// Dead, and not in the queue yet.
    pub pending: u64,
    pub finalizing: u64,
    /// All that only finalization keeps alive.
    pub kept_bytes: u64,
    /// In these, `bytes` is what the objects retain.
    pub registered_classes: Vec<ClassAmount>,
    pub queued_classes: Vec<ClassAmount>,
    pub finalizing_classes: Vec<ClassAmount>,
    pub thread: Option<ThreadFacts>,
}

const REFERENCES: [&str; 2] = ["java.lang.ref.Finalizer", "java.lang.ref.FinalizerReference"];

impl Finalizers {
    pub fn of(heap: &Heap, top: usize) -> Self {
        let mut all = heap.store.remembered("finalizers", || Self::count(heap));
        for classes in [&mut all.registered_classes, &mut all.queued_classes, &mut all.finalizing_classes] {
            classes.truncate(top);
        }
        all
    }

    fn count(heap: &Heap) -> Self {
        let marker = |name| heap.get(heap.statics_of("java.lang.ref.ReferenceQueue")?, name);
        let (enqueued, dequeued) = (marker("ENQUEUED"), marker("NULL"));
        let (mut registered, mut queued, mut finalizing, mut pending) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for reference in heap.instances(&heap.classes().extending(&REFERENCES)) {
            let Some(referent) = heap.get(reference, "referent") else { continue };
            let queue = heap.get(reference, "queue");
            if heap.reachability(reference) == Reachability::Unreachable {
                continue;
            } else if queue.is_some() && queue == dequeued {
                finalizing.push(referent);
                continue;
            }
            registered.push(referent);
            // Android moves a queued referent to another field, and has no markers.
            if (queue.is_some() && queue == enqueued) || heap.get(reference, "zombie").is_some() {
                queued.push(referent);
            } else if heap.reachability(referent) == Reachability::Finalizer {
                pending += 1;
            }
        }
        let classes = |objects: &[ObjectId]| {
            by_class(objects.iter().map(|&o| (heap.class(o).name.as_str(), Amount::one(heap.retained(o)))), usize::MAX)
        };
        let is_finalizer = |object| {
            heap.class(object).name == "java.lang.ref.Finalizer$FinalizerThread"
                || heap.thread_name(object) == "FinalizerDaemon"
        };
        let thread = heap.facts.threads.iter().take(64).position(|thread| is_finalizer(thread.object));
        Self {
            registered: registered.len() as u64,
            queued: queued.len() as u64,
            pending,
            finalizing: finalizing.len() as u64,
            kept_bytes: heap.total(Reachability::Finalizer).bytes,
            registered_classes: classes(&registered),
            queued_classes: classes(&queued),
            finalizing_classes: classes(&finalizing),
            thread: thread.and_then(|number| threads::describe(heap, &[number]).pop()),
        }
    }
}

//! Platform threads that pile up.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::analysis::{by_class, threads};
use crate::evidence::{Change, Fault, MemoryKind, Usage};
use crate::graph::model::{Amount, ObjectId, Slot, Thread};
use crate::heap::Heap;
use crate::heap::thread_names::name_pattern;
use crate::leaks::finding::{Activity, Finding, Outside, Sign};
use crate::leaks::holders::Holder;
use crate::leaks::kind::Kind;
use crate::leaks::piles::Pile;
use crate::leaks::survey::Survey;

/// What a thread reserves for its stack by default, on 64-bit systems.
const STACK_BYTES: u64 = 1 << 20;
const MANY_THREADS: usize = 100;
/// A pool that is not known to be bounded may gain fewer than this with the load.
const LEAST_GROWTH: usize = 50;
/// The fields in which pools keep their most threads, and the most that anyone means as a limit.
const POOL_LIMITS: [&str; 4] = ["maximumPoolSize", "_maxThreads", "maxThreads", "maxSize"];
const HIGHEST_LIMIT: i64 = 10_000;

pub fn find(survey: &Survey) -> (Vec<Finding>, Usage) {
    let bytes = Some(survey.heap.facts.threads.len() as u64 * STACK_BYTES);
    let usage = Usage { memory: MemoryKind::Threads, bytes, is_estimate: true, ..Usage::default() };
    (largest_group(survey).into_iter().collect(), usage)
}

/// The pool that a thread works for: what its task, or a task inside that, is an inner object of.
fn pool(heap: &Heap, thread: ObjectId) -> Option<ObjectId> {
    let fields = threads::field_holder(heap, thread);
    let task = heap.get(fields, "task").or_else(|| heap.get(fields, "target"))?;
    let has_limit = |&pool: &ObjectId| POOL_LIMITS.iter().any(|limit| heap.integer(pool, limit).is_some());
    let mut workers = std::iter::once(task).chain(heap.edges(task).take(4).map(|(inner, _)| inner));
    workers.find_map(|worker| heap.get(worker, "this$0").filter(has_limit))
}

/// Whether most of the threads are the workers of a few bounded pools, and so as many as they were meant to be.
fn are_pooled(heap: &Heap, members: &[&Thread]) -> bool {
    let is_bounded = |&pool: &ObjectId| {
        // A scheduler never has more than its core size.
        heap.is_a(pool, "java.util.concurrent.ScheduledThreadPoolExecutor")
            || POOL_LIMITS.iter().find_map(|limit| heap.integer(pool, limit)).is_some_and(|most| most <= HIGHEST_LIMIT)
    };
    let bounded = |thread: &&Thread| match heap.get(thread.object, "ForkJoinWorkerThread.pool") {
        Some(pool) => Some(pool),
        None => pool(heap, thread.object).filter(is_bounded),
    };
    let first = bounded(&members[0]);
    first.is_some() && members.iter().filter(|thread| bounded(thread) == first).count() >= members.len() / 8
}

/// Whether nothing but its own workers refers to a pool, so that nobody can shut it down.
fn is_abandoned(heap: &Heap, pool: ObjectId) -> bool {
    let holds = |source| heap.owner(source) != 0 && heap.slot_between(source, pool) < Slot::LOCAL;
    let times_out =
        heap.integer(pool, "corePoolSize") == Some(0) || heap.integer(pool, "allowCoreThreadTimeOut") == Some(1);
    let is_scheduler = heap.get(pool, "workQueue").and_then(|queue| heap.stored_size(queue)) > Some(0);
    !times_out
        && !is_scheduler
        && heap.referrers(pool).all(|source| heap.get(source, "this$0") == Some(pool) || !holds(source))
}

fn largest_group(survey: &Survey) -> Option<Finding> {
    let heap = survey.heap;
    let least = if survey.older.is_some() { LEAST_GROWTH } else { MANY_THREADS };
    if heap.facts.threads.len() < least {
        return None;
    }
    let mut groups = BTreeMap::<_, Vec<&Thread>>::new();
    for thread in &heap.facts.threads {
        let key = (name_pattern(&heap.thread_name(thread.object)), heap.stacks().get(thread.trace).stack);
        groups.entry(key).or_default().push(thread);
    }
    groups.retain(|_, members| members.len() >= least && !are_pooled(heap, members));
    let ((name, _), members) = groups.into_iter().max_by_key(|(_, members)| members.len())?;
    let (count, first) = (members.len() as u64, members[0].object);
    let change = survey.older.as_ref().map(|older| {
        let named_alike = |heap: &Heap| {
            heap.facts.threads.iter().filter(|thread| name_pattern(&heap.thread_name(thread.object)) == name).count()
                as i64
        };
        let gain = (named_alike(heap) - named_alike(older.old)).min(count as i64) * STACK_BYTES as i64;
        survey.change_between_dumps(count * STACK_BYTES, gain, LEAST_GROWTH as u64 * STACK_BYTES)
    });
    if members.len() < MANY_THREADS && !matches!(change, Some(Change::Grew(_))) {
        return None;
    }
    let pools: FxHashSet<ObjectId> = members.iter().filter_map(|thread| pool(heap, thread.object)).collect();
    let abandoned_pools = pools.iter().filter(|&&pool| is_abandoned(heap, pool)).count() as u64;
    let stack: Vec<_> = heap.stacks().trace(members[0].trace).cloned().collect();
    let doing = Activity {
        threads: count,
        state: threads::state(heap, first).unwrap_or("alive").into(),
        frame: stack.iter().find(|frame| frame.is_application()).or(stack.first()).cloned(),
    };
    let sizes =
        members.iter().map(|thread| (&*heap.class(thread.object).name, Amount::one(heap.retained(thread.object))));
    let bytes = members.iter().map(|thread| heap.retained(thread.object)).sum();
    let pile = Pile { count, bytes, ..survey.measure(heap.owner(first)) };
    let holder = Holder { field: None, nearest: None, chain: vec![first], ..Holder::of(survey, &pile) };
    Some(Finding {
        shown: Some(first),
        fault: (abandoned_pools >= 8.max(pools.len() as u64 / 2)).then_some(Fault::AbandonedPools),
        stack,
        contents: Some(by_class(sizes, 5)),
        outside: Some(Outside { memory: MemoryKind::Threads, bytes: count * STACK_BYTES, change }),
        ..Finding::new(Kind::Threads, pile, holder, Some(Sign::Threads { pattern: name, doing, abandoned_pools }))
    })
}

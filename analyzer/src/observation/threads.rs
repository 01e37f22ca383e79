//! Which threads pile up from one thread dump to the next.

use super::timeline::Timeline;
use super::{Counted, Course, Observation, suspect};
use crate::evidence::{Change, Holding, MemoryKind, Source, THREAD_BYTES, Usage};
use crate::leaks::{Activity, Kind, Sign, Suspect};
use crate::snapshots::{Group, Threads};

/// As for a heap dump: a group is large from this many threads on, and may gain fewer than these with the load.
const MANY: u64 = 100;
pub const LEAST_GROWTH: u64 = 50;
/// A thread dump doesn't show a pool's limit. Few are set higher than this.
const LARGEST_POOL: u64 = 1000;

pub fn observe(timeline: &Timeline<Threads>) -> Observation {
    let judged = |(pattern, group): (&String, &Group)| {
        let count = |threads: &Threads| threads.groups.get(pattern).map_or(0, |group| group.threads);
        let course = timeline.course(|threads| (!threads.is_cut).then(|| count(threads) * THREAD_BYTES));
        let is_pool = group.is_one_pool && group.threads <= LARGEST_POOL;
        let change = match timeline.judge(&course, LEAST_GROWTH * THREAD_BYTES) {
            Some(Change::Grew(growth)) if is_pool => Some(Change::Rose(growth)),
            change => change,
        };
        let is_moving = change.is_some_and(|change| change != Change::Level);
        let course = Course::new(Source::ThreadDumps, Counted::Threads(Some(pattern.clone())), course, change);
        let course = Course { is_timed: timeline.is_timed, ..course };
        (is_moving || (group.threads >= MANY && !is_pool)).then(|| (pile(pattern, group, change), course))
    };
    let last = timeline.last();
    // A name that few threads share may be a request's, and stays out of reports.
    let groups = last.groups.iter().filter(|(_, group)| group.threads >= LEAST_GROWTH / 2);
    let (source, memory) = (Source::ThreadDumps, MemoryKind::Threads);
    let (suspects, courses) = groups.filter_map(judged).unzip();
    Observation {
        source,
        files: timeline.files(),
        usage: vec![Usage {
            source,
            memory,
            bytes: Some(last.count * THREAD_BYTES),
            is_estimate: true,
            ..Usage::default()
        }],
        suspects,
        courses,
        ..Observation::default()
    }
}

fn pile(pattern: &str, group: &Group, change: Option<Change>) -> Suspect {
    let frame = group.stack.iter().find(|frame| frame.is_written()).or(group.stack.first()).cloned();
    let doing = Activity { threads: group.alike, state: group.state.into(), frame };
    let holding = Holding {
        memory: MemoryKind::Threads,
        native_bytes: group.threads * THREAD_BYTES,
        changes: change.map(|change| (Source::ThreadDumps, change)).into_iter().collect(),
        ..Holding::default()
    };
    let sign = Sign::Threads { pattern: pattern.into(), doing, abandoned_pools: 0 };
    Suspect {
        count: group.threads,
        stack: group.stack.clone(),
        ..suspect(Source::ThreadDumps, Kind::Threads, sign, holding)
    }
}

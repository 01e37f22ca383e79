//! The verdicts on the process as a whole, as data. Sizes are megabytes.

use super::case::Case;
use super::process::Cause;
use super::{Diagnosis, Outcome};
use crate::evidence::{
    Change, Footprint, Limit, LimitKind, Measure, MemoryKind, Part, Pressure, Reading, Source, Usage,
};
use crate::leaks::Suspects;
use crate::observation::Observation;

/// A minute of readings, in which each part goes evenly from one size to another. The heap may reach 400.
fn minute(parts: &[(Part, u64, u64)]) -> Footprint {
    let mut footprint = Footprint { source: Source::Watch, ..Footprint::default() };
    for second in 0..=60 {
        let reading = |bytes| Reading { seconds: second as f64, bytes };
        let size = |&(_, from, to): &(Part, u64, u64)| (from << 20) + ((to - from) << 20) * second / 60;
        for part in parts.iter().filter(|(part, ..)| *part != Part::Other) {
            footprint.record(part.0, reading(size(part))).limit_bytes = (part.0 == Part::Heap).then_some(400 << 20);
        }
        footprint.record_resident(reading(parts.iter().map(size).sum()));
    }
    footprint
}

fn near(limit: u64, footprint: Footprint) -> Footprint {
    let limit = Some(Limit { bytes: limit << 20, set_by: LimitKind::Container });
    Footprint { limit, pressure: Some(Pressure::Crowded), ..footprint }
}

/// Beside a heap whose live data is level at 50.
#[track_caller]
fn check(footprint: Footprint, outcome: Outcome, memory: Option<MemoryKind>) -> Diagnosis {
    let heap = Usage { source: Source::Watch, bytes: Some(50 << 20), change: Some(Change::Level), ..Usage::default() };
    let seen = [Observation { usage: vec![heap], footprint: Some(footprint), ..Observation::default() }];
    let mut case = Case::new(None, &[], &seen);
    case.add(&mut Suspects::default(), &seen, &[]);
    let (diagnosis, _) = case.decide(&[]);
    assert_eq!((diagnosis.outcome, diagnosis.memory), (outcome, memory), "{diagnosis:#?}");
    diagnosis
}

#[test]
fn growth_outside_the_heap_names_its_memory() {
    let heap = (Part::Heap, 100, 300);
    check(minute(&[heap, (Part::Other, 40, 42)]), Outcome::NoLeak, None);
    check(minute(&[heap, (Part::Direct, 10, 70)]), Outcome::Leak, Some(MemoryKind::Direct));
    check(minute(&[heap, (Part::Stacks, 10, 70)]), Outcome::Leak, Some(MemoryKind::Threads));
    let native =
        check(minute(&[heap, (Part::Direct, 10, 30), (Part::Other, 40, 160)]), Outcome::Leak, Some(MemoryKind::Native));
    assert!((native.growth.unwrap().bytes_per_s.unwrap() / f64::from(2 << 20) - 1.0).abs() < 0.05);
}

#[test]
fn a_heap_that_is_touched_bit_by_bit_is_no_native_leak() {
    let mut committed = Footprint { measure: Measure::Committed, ..minute(&[(Part::Heap, 400, 400)]) };
    for (second, reading) in (0..).zip(&mut committed.resident) {
        reading.bytes = (140 + 5 * second) << 20;
    }
    check(committed, Outcome::NoLeak, None);
}

#[test]
fn a_young_jvms_native_growth_is_neither_cleared_nor_convicted() {
    let rising = || minute(&[(Part::Heap, 100, 100), (Part::Other, 40, 66)]);
    check(Footprint { uptime_s: Some(90.0), ..rising() }, Outcome::Undecided, None);
    check(Footprint { uptime_s: Some(9000.0), ..rising() }, Outcome::Leak, Some(MemoryKind::Native));
}

#[test]
fn what_the_allocator_keeps_is_no_leak() {
    let kept =
        check(minute(&[(Part::Heap, 100, 100), (Part::Allocator, 20, 200)]), Outcome::NoLeak, Some(MemoryKind::Native));
    assert_eq!(kept.cause, Some(Cause::KeptByAllocator { bytes: 200 << 20 }));
}

#[test]
fn limits_that_add_up_to_too_much_are_no_leak() {
    let full = near(320, minute(&[(Part::Heap, 100, 240), (Part::Metaspace, 60, 60)]));
    let Some(Cause::Limits(budget)) = check(full, Outcome::HeapTooSmall, Some(MemoryKind::Native)).cause else {
        panic!()
    };
    assert_eq!((budget.sum() >> 20, budget.fitting_heap), (460, Some(224 << 20)));
    let leaking = near(320, minute(&[(Part::Heap, 100, 100), (Part::Libraries, 20, 200)]));
    assert_eq!(check(leaking, Outcome::Leak, Some(MemoryKind::Native)).cause, None);
}

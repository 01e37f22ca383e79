//! The table of verdicts, as data. Sizes are megabytes, in a heap that holds 100 of at most 110.

use super::Outcome::{HeapTooSmall, Leak, NoLeak, Spike, Undecided};
use super::*;
use crate::evidence::MemoryKind::{Direct, Heap, Metaspace};
use crate::evidence::{Bound, Fault, Unit};

fn pile(size: u64) -> Holding {
    Holding { heap_bytes: size << 20, ..Holding::default() }
}

fn growth(size: u64, seconds: f64) -> Growth {
    Growth { bytes: size << 20, bytes_per_s: None, seconds: Some(seconds), is_gradual: false }
}

fn grown(holding: Holding, size: u64) -> Holding {
    Holding { changes: vec![(Source::TwoDumps, Change::Grew(growth(size, 60.0)))], ..holding }
}

fn level(holding: Holding) -> Holding {
    Holding { changes: vec![(Source::History, Change::Level)], ..holding }
}

fn bounded(holding: Holding) -> Holding {
    Holding { bound: Some(Bound::new("max", Some(9), Unit::Entries)), ..holding }
}

fn request(holding: Holding) -> Holding {
    Holding { tenure: Tenure::Request, ..holding }
}

fn outside(memory: MemoryKind, size: u64) -> Holding {
    Holding { memory, native_bytes: size << 20, heap_bytes: 1 << 10, ..Holding::default() }
}

fn dump(memory: MemoryKind, size: u64, pressure: Option<Pressure>) -> Usage {
    Usage { memory, bytes: Some(size << 20), limit_bytes: Some(110 << 20), pressure, ..Usage::default() }
}

fn calm() -> Usage {
    dump(Heap, 100, None)
}

fn full() -> Usage {
    dump(Heap, 100, Some(Pressure::ProbablyExhausted))
}

fn log(change: Change) -> Usage {
    Usage { source: Source::Log, change: Some(change), ..calm() }
}

#[track_caller]
fn check(holdings: &[Holding], usage: &[Usage], outcome: Outcome, subject: Option<usize>) -> Diagnosis {
    let diagnosis = diagnose(&Evidence { holdings: holdings.into(), usage: usage.into(), process: None });
    assert_eq!((diagnosis.outcome, diagnosis.subject), (outcome, subject), "{diagnosis:#?}");
    assert!(subject.is_none() || diagnosis.ranking.first().copied() == subject);
    diagnosis
}

#[test]
fn size_alone_is_no_leak() {
    check(&[], &[calm()], NoLeak, None);
    assert_eq!(check(&[pile(20), pile(70)], &[calm()], Undecided, Some(1)).memory, None);
    check(&[bounded(pile(70)), pile(20)], &[calm()], Undecided, Some(1));
    check(&[bounded(pile(70)), level(pile(20))], &[calm()], NoLeak, Some(0));
    check(&[pile(70)], &[calm(), log(Change::Level)], NoLeak, Some(0));
}

#[test]
fn growth_or_a_fault_is_a_leak_unless_it_is_bounded_or_accepted() {
    assert_eq!(check(&[level(pile(70)), grown(pile(5), 3)], &[calm()], Leak, Some(1)).memory, Some(Heap));
    check(&[pile(70), level(Holding { fault: Some(Fault::CancelledTimers), ..pile(12) })], &[calm()], Leak, Some(1));
    check(&[grown(bounded(pile(70)), 40)], &[calm()], NoLeak, Some(0));
    check(&[grown(Holding { is_accepted: true, ..pile(70) }, 40)], &[calm()], NoLeak, Some(0));
    let too_high = Bound::new("max", Some(9), Unit::Entries).projected(3, 70 << 20);
    check(&[grown(Holding { bound: Some(too_high), ..pile(70) }, 40)], &[calm()], HeapTooSmall, Some(0));
    check(&[grown(request(pile(70)), 40)], &[calm()], Undecided, Some(0));
}

#[test]
fn a_heap_that_ran_out_is_judged_by_its_largest_holders() {
    check(&[pile(70), request(pile(20))], &[full()], Leak, Some(0));
    check(&[pile(20), request(pile(70))], &[full()], Spike, Some(1));
    check(&[pile(20), bounded(pile(70))], &[full()], HeapTooSmall, Some(1));
    check(&[level(pile(90))], &[full()], HeapTooSmall, Some(0));
    check(&[pile(8), pile(9)], &[full()], Undecided, Some(1));
    check(&[pile(9)], &[dump(Heap, 10, Some(Pressure::ProbablyExhausted))], Spike, None);
}

#[test]
fn a_local_is_a_leak_only_if_it_grew_slowly() {
    check(&[request(pile(90))], &[full(), log(Change::Grew(growth(85, 20.0)))], Spike, Some(0));
    check(&[request(pile(90))], &[full(), log(Change::Grew(growth(85, 9000.0)))], Leak, Some(0));
    let gradual = Growth { is_gradual: true, ..growth(85, 20.0) };
    check(&[request(pile(90))], &[full(), log(Change::Grew(gradual))], Leak, Some(0));
}

#[test]
fn a_logs_growth_convicts_only_a_holder_that_is_large_enough() {
    let rise = || [calm(), log(Change::Grew(growth(40, 9000.0)))];
    check(&[pile(8), pile(42)], &rise(), Leak, Some(1));
    assert_eq!(check(&[pile(30), pile(42)], &rise(), Leak, None).ranking, [1, 0]);
    let from = |settled: u64| [calm(), Usage { settled_bytes: Some(settled << 20), ..rise()[1].clone() }];
    check(&[pile(12), pile(42)], &from(30), Leak, Some(1));
    check(&[pile(12), pile(42)], &from(50), Leak, None);
    check(&[pile(12)], &rise(), Leak, None);
    check(&[level(pile(42))], &rise(), Leak, None);
    assert!(check(&[bounded(pile(42))], &rise(), NoLeak, Some(0)).explanation.unwrap().is_harmless);
}

#[test]
fn only_holders_of_the_memory_that_ran_out_answer_it() {
    let holdings = [pile(30), outside(Direct, 100), outside(Metaspace, 60)];
    let direct = check(&holdings, &[calm(), dump(Direct, 105, Some(Pressure::Exhausted))], Leak, Some(1));
    assert_eq!(direct.memory, Some(Direct));
    // A guess from the stack gives way to a heap with room, and to a log that states the error.
    let roomy = dump(Heap, 40, Some(Pressure::ProbablyExhausted));
    assert_eq!(check(&holdings, &[roomy, dump(Metaspace, 70, None)], Leak, Some(2)).memory, Some(Metaspace));
    let stated = Usage { source: Source::Log, ..dump(Metaspace, 70, Some(Pressure::Exhausted)) };
    check(&holdings, &[full(), dump(Metaspace, 70, None), stated.clone()], Leak, Some(2));
    check(&[pile(90)], &[full(), dump(Metaspace, 70, None), stated], HeapTooSmall, None);
}

#[test]
fn a_log_alone() {
    check(&[], &[log(Change::Grew(growth(40, 9000.0)))], Leak, None);
    check(&[], &[log(Change::Level)], NoLeak, None);
    check(&[], &[Usage { change: None, ..log(Change::Level) }], Undecided, None);
    check(&[], &[Usage { pressure: Some(Pressure::Crowded), ..log(Change::Level) }], HeapTooSmall, None);
}

#[test]
fn with_no_dump_a_level_heap_clears_no_samples_that_stay() {
    let changes = vec![(Source::Recording, Change::Rose(growth(8, 60.0)))];
    let sampled = Holding { source: Source::Recording, changes, ..pile(8) };
    check(&[sampled], &[log(Change::Level)], Undecided, Some(0));
}

#[test]
fn with_no_dump_classes_that_pile_up_come_before_the_heap_that_they_hold() {
    let seen = |holding: Holding, size| Holding { source: Source::Watch, ..grown(holding, size) };
    let suspects = [seen(pile(50), 30), seen(outside(Metaspace, 20), 2)];
    assert_eq!(check(&suspects, &[log(Change::Grew(growth(30, 60.0)))], Leak, Some(1)).memory, Some(Metaspace));
}

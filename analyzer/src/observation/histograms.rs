//! Which classes grow from one histogram to the next, and whether the heap does.

use std::cmp::Reverse;

use super::timeline::Timeline;
use super::{Counted, Course, Observation, suspect};
use crate::analysis::ClassAmount;
use crate::evidence::{CLASS_BYTES, Change, Growth, Holding, LONGEST_REQUEST_S, MemoryKind, Reading, Source, Usage};
use crate::leaks::{Count, Kind, Sampling, Sign, Suspect, is_start_up};
use crate::snapshots::{Histogram, Row, is_own_class};

/// Growth matters from this share of the heap on, within these bounds. The JDK's own caches gain up to the higher least
/// as a program warms up.
const LEAST_SHARE: u64 = 50;
const LEAST_OF_PROGRAM: u64 = 1 << 20;
const LEAST_OF_JDK: u64 = 4 << 20;
const ALWAYS_ENOUGH: u64 = 64 << 20;
/// Only so many of the largest classes are followed.
const FOLLOWED: usize = 200;
/// A class with less than this share of a pile is no part of it.
const MEMBER_SHARE: u64 = 200;
/// More new class loaders than this are no start-up's.
const MANY_LOADERS: u64 = 20;
/// A histogram and a dump that are closer than this are of one moment.
const SAME_MOMENT_S: f64 = 2.0;

fn row<'a>(histogram: &'a Histogram, class: &str) -> Option<&'a Row> {
    histogram.rows.iter().find(|row| row.class == class)
}

/// Whether histograms that may be of `jmap` without `:live` differ as garbage does: by what only builds a string, or by
/// more objects than anything has room to refer to.
fn differ_by_garbage(timeline: &Timeline<Histogram>) -> bool {
    const MANY_BUILDERS: u64 = 1000;
    const REFERENCE_BYTES: u64 = 4;
    /// A class with this share of the gain counts the entries, or parts of each.
    const TELLING_SHARE: u64 = 50;
    let all = || timeline.entries.iter().map(|entry| entry.content);
    if all().all(|histogram| histogram.is_live.is_some()) {
        return false;
    }
    let builders = || all().map(|histogram| row(histogram, "java.lang.StringBuilder").map_or(0, |row| row.objects));
    if builders().max() >= builders().min().map(|least| least + MANY_BUILDERS) {
        return true;
    }
    let last = timeline.last();
    let gains: Vec<ClassAmount> = last.rows.iter().take(FOLLOWED).map(|now| follow(timeline, now).gain).collect();
    let gained: u64 = gains.iter().map(|gain| gain.bytes).sum();
    // Before JDK 19, what fills the gaps in a heap is counted as `int[]`.
    let telling = gains.iter().filter(|gain| gain.bytes > gained / TELLING_SHARE && gain.class != "int[]");
    let entries = telling.map(|gain| gain.objects).min().unwrap_or(0);
    // An array may have had its room before, and a node is made with its entry.
    let is_of_references =
        |class: &str| class.ends_with("[][]") || (class.ends_with("[]") && class.contains(char::is_uppercase));
    let slots = last.rows.iter().filter(|row| is_of_references(&row.class)).map(|row| row.bytes / REFERENCE_BYTES);
    let is_node = |class: &str| ["Node", "Entry", "Link"].iter().any(|word| class.contains(word));
    let nodes = gains.iter().filter(|gain| is_node(&gain.class)).map(|gain| gain.objects);
    last.total_bytes.is_some() && slots.chain(nodes).sum::<u64>() < entries
}

/// A class, with what it took at each time.
struct Followed<'a> {
    now: &'a Row,
    course: Vec<Reading>,
    gain: ClassAmount,
}

/// `dumped_s` is when the heap was dumped, if it was.
pub fn observe(timeline: &Timeline<Histogram>, dumped_s: Option<f64>) -> Observation {
    let last = timeline.last();
    let size = last.total_bytes.unwrap_or_else(|| last.rows.iter().map(|row| row.bytes).sum());
    let least = |floor: u64| (size / LEAST_SHARE).clamp(floor, ALWAYS_ENOUGH);
    let has_garbage = timeline.entries.iter().any(|entry| entry.content.shows_garbage()) || differ_by_garbage(timeline);
    let classes = |histogram| row(histogram, "java.lang.Class").map(|row| row.objects);
    let loaded = classes(timeline.entries[0].content).zip(classes(last));
    let span_s = timeline.entries[timeline.entries.len() - 1].seconds - timeline.entries[0].seconds;
    let is_starting =
        span_s < LONGEST_REQUEST_S && loaded.is_some_and(|(then, now)| is_start_up(now.saturating_sub(then), now));
    let judge = |course: &[Reading], least| match timeline.judge(course, least)? {
        Change::Grew(growth) if has_garbage || is_starting => Some(Change::Rose(growth)),
        Change::Level if has_garbage => None,
        change => Some(change),
    };

    let course = |counted, sizes, change| Course {
        is_timed: timeline.is_timed,
        ..Course::new(Source::Histograms, counted, sizes, change)
    };

    let followed: Vec<Followed> = last.rows.iter().take(FOLLOWED).map(|now| follow(timeline, now)).collect();
    let pile = |is_member: fn(Change) -> bool| {
        let least_each = least(LEAST_OF_PROGRAM) / 16;
        let is_member = |class: &&Followed| judge(&class.course, least_each).is_some_and(is_member);
        let members: Vec<&Followed> = followed.iter().filter(is_member).collect();
        let has_own = members.iter().any(|class| is_own_class(&class.now.class));
        let sizes = sum(&members)?;
        let change = judge(&sizes, least(if has_own { LEAST_OF_PROGRAM } else { LEAST_OF_JDK }));
        let pile = growing(&members, change.filter(|change| *change != Change::Level)?);
        Some((pile, course(Counted::RisingClasses, sizes, change)))
    };
    let (mut rising, rising_course) =
        pile(|change| matches!(change, Change::Grew(_))).or_else(|| pile(|change| change != Change::Level)).unzip();

    if let Some(pile) = &mut rising {
        // Class loaders are small, but tell whose the rest is.
        let loaders = last.rows.iter().filter(|row| row.objects >= MANY_LOADERS && row.class.contains("Loader"));
        let has_grown = |loader: &Followed| {
            matches!(judge(&loader.course, MANY_LOADERS * loader.now.bytes / loader.now.objects), Some(Change::Grew(_)))
        };
        let loaders: Vec<Followed> = loaders.map(|row| follow(timeline, row)).filter(has_grown).collect();
        let is_unlisted = |gain: &&ClassAmount| pile.contents.iter().all(|listed| listed.class != gain.class);
        let gains: Vec<ClassAmount> = loaders.iter().map(|loader| &loader.gain).filter(is_unlisted).cloned().collect();
        pile.contents.extend(gains);
        // A dump has the loaders themselves.
        if dumped_s.is_none() {
            put_down_to_loaders(pile, &loaders, timeline);
        }
    }

    let totals = timeline.course(|histogram| histogram.total_bytes);
    let whole = judge(&totals, least(LEAST_OF_JDK));
    let change = match whole {
        // A small leak in a large heap.
        Some(Change::Level) if rising.is_some() => None,
        whole => whole,
    };
    // Where the series shows that a rise has ended, its two ends must not be taken for growth.
    let has_grown = |pile: &Suspect| matches!(pile.holding.changes[..], [(_, Change::Grew(_))]);
    let is_open = timeline.entries.len() == 1 || rising.as_ref().is_some_and(has_grown);
    let bytes = last.total_bytes.filter(|_| !has_garbage);
    Observation {
        source: Source::Histograms,
        files: timeline.files(),
        usage: vec![Usage { source: Source::Histograms, bytes, change, ..Usage::default() }],
        suspects: Vec::from_iter(rising.or_else(|| largest(last, size).filter(|_| change != Some(Change::Level)))),
        courses: rising_course.into_iter().chain([course(Counted::Heap, totals, change)]).collect(),
        // Garbage in a count would hide growth, and so would clear a leak.
        sampling: dumped_s.filter(|_| is_open && !has_garbage).and_then(|dumped_s| count_before(timeline, dumped_s)),
        ..Observation::default()
    }
}

/// Where loaders pile up and classes with them, the heap's growth is theirs, and the leak is one of classes.
fn put_down_to_loaders(pile: &mut Suspect, loaders: &[Followed], timeline: &Timeline<Histogram>) -> Option<()> {
    // The JDK makes a loader for each method that reflection calls often.
    let is_loader = |class: &str| class.ends_with("Loader") && !class.contains(".reflect.");
    let loader = loaders.iter().filter(|it| is_loader(&it.now.class)).max_by_key(|it| it.gain.objects)?;
    let course = timeline.course(|histogram| Some(row(histogram, "java.lang.Class")?.objects * CLASS_BYTES));
    let gained = course.last()?.bytes.checked_sub(course[0].bytes)?;
    (gained >= loader.gain.objects * CLASS_BYTES).then_some(())?;
    (pile.kind, pile.count) = (Kind::ClassLoader, loader.now.objects);
    pile.sign = Some(Sign::Instances { class: loader.now.class.clone() });
    (pile.holding.memory, pile.holding.native_bytes) = (MemoryKind::Metaspace, gained);
    for (_, change) in &mut pile.holding.changes {
        if let Change::Grew(growth) | Change::Rose(growth) = change {
            *growth = Growth::by(gained as i64, growth.seconds);
        }
    }
    Some(())
}

/// The dump is then a later count, which knows the holders.
fn count_before(timeline: &Timeline<Histogram>, dumped_s: f64) -> Option<Sampling> {
    let first = &timeline.entries[0];
    let time_s = first.filed.snapshot.time_s.or(first.filed.written_s).filter(|&at| dumped_s - at >= SAME_MOMENT_S)?;
    first.content.total_bytes?;
    let count = Count { time_s, classes: first.content.rows.iter().map(amount).collect() };
    Some(Sampling { source: Source::Histograms, from_s: time_s, count: Some(count), ..Sampling::default() })
}

fn amount(row: &Row) -> ClassAmount {
    ClassAmount { class: row.class.clone(), objects: row.objects, bytes: row.bytes }
}

fn follow<'a>(timeline: &Timeline<Histogram>, now: &'a Row) -> Followed<'a> {
    let bytes = |histogram: &Histogram| row(histogram, &now.class).map_or(histogram.unlisted_bytes, |row| row.bytes);
    let course = timeline.course(|histogram| Some(bytes(histogram)));
    let objects_before = row(timeline.entries[0].content, &now.class).map_or(0, |row| row.objects);
    let (objects, bytes) = (now.objects.saturating_sub(objects_before), now.bytes.saturating_sub(course[0].bytes));
    Followed { now, course, gain: ClassAmount { class: now.class.clone(), objects, bytes } }
}

fn sum(classes: &[&Followed]) -> Option<Vec<Reading>> {
    let total = |(at, reading): (usize, &Reading)| Reading {
        bytes: classes.iter().map(|class| class.course[at].bytes).sum(),
        ..*reading
    };
    Some(classes.first()?.course.iter().enumerate().map(total).collect())
}

/// Its contents are what was gained, so that a fixed table of the same classes is not taken for it.
fn growing(members: &[&Followed], change: Change) -> Suspect {
    let mut gains: Vec<ClassAmount> = members.iter().map(|class| class.gain.clone()).collect();
    gains.sort_by_key(|gain| Reverse(gain.bytes));
    let gained: u64 = gains.iter().map(|gain| gain.bytes).sum();
    gains.retain(|gain| gain.bytes >= gained / MEMBER_SHARE);
    let mut pile = pile(gains, members.iter().map(|class| class.now.bytes).sum());
    let is_named =
        |class: &&&Followed| matches!(&pile.sign, Some(Sign::Instances { class: name }) if *name == class.now.class);
    pile.count = members.iter().find(is_named).map_or(pile.count, |class| class.now.objects);
    pile.holding.changes.push((Source::Histograms, change));
    Suspect { growth_bytes: i64::try_from(gained).ok(), ..pile }
}

/// The classes that take most of a heap that is not tiny.
fn largest(histogram: &Histogram, size: u64) -> Option<Suspect> {
    const SHOWN: usize = 8;
    let large = histogram.rows.iter().take(SHOWN).filter(|row| row.bytes >= size / LEAST_SHARE);
    let contents: Vec<ClassAmount> = large.map(amount).collect();
    let bytes = contents.iter().map(|amount| amount.bytes).sum();
    (bytes >= LEAST_OF_JDK).then(|| pile(contents, bytes))
}

/// It is named after the program's own class, which says more than the arrays and nodes around it.
fn pile(contents: Vec<ClassAmount>, heap_bytes: u64) -> Suspect {
    let named = contents.iter().find(|amount| is_own_class(&amount.class)).or(contents.first());
    let (class, count) = named.map(|amount| (amount.class.clone(), amount.objects)).unwrap_or_default();
    let holding = Holding { heap_bytes, ..Holding::default() };
    Suspect { count, contents, ..suspect(Source::Histograms, Kind::Instances, Sign::Instances { class }, holding) }
}

//! What a flight recording says. Beside a dump its samples go to the dump's piles. Alone, they are grouped by the line
//! that made them, or by the field that holds them where the JVM looked for root paths.

use std::collections::{BTreeMap, BTreeSet};

use super::{Counted, Course, Observation, suspect};
use crate::analysis::{by_class, sites};
use crate::dump::classes::is_platform_name;
use crate::evidence::{
    Change, Footprint, Growth, Holding, Jvm, LONGEST_REQUEST_S, Limit, LimitKind, Measure, MemoryKind, Part, Reading,
    Source, THREAD_BYTES,
};
use crate::gclog::Verdict;
use crate::graph::model::Amount;
use crate::heap::Heap;
use crate::heap::application::Application;
use crate::leaks::{Kind, Sampling, Sign, Suspect, is_start_up};
use crate::recording::{Gauge, Recording, Sample, is_sustained};
use crate::snapshots::part_of_category;
use crate::trend;

/// A group with fewer samples than this, or less than this share of them, is no suspect.
const LEAST_SAMPLES: usize = 4;
const LEAST_SHARE: f64 = 0.1;
/// A recording that misses no more than this share of a JVM's life has seen its start.
const AT_THE_START: f64 = 0.1;
/// Less growth than this doesn't matter.
const LEAST_GROWTH: u64 = 2 << 20;

/// `app` are the user's packages, if they gave any.
pub fn of_recording(recording: &Recording, app: &[String], has_dump: bool) -> Observation {
    let ceilings = ceilings(recording);
    let application = Application::launched(app, recording.launched.as_deref());
    let mut suspects = if has_dump { Vec::new() } else { suspects(recording, &ceilings, &application) };
    let counts = recording.gauges.get(&Gauge::Threads).filter(|_| !has_dump);
    let (threads, course) = counts.and_then(|counts| threads(counts, Source::Recording)).unzip();
    suspects.extend(threads);
    let sampling = Sampling {
        source: Source::Recording,
        samples: recording.samples.clone(),
        from_s: recording.from_s,
        jvm_start_s: Some(recording.jvm_start_s),
        ceilings,
        count: None,
    };
    Observation {
        source: Source::Recording,
        files: recording.files.clone(),
        pid: recording.pid.and_then(|pid| pid.try_into().ok()),
        jvm: Jvm { started_s: Some(recording.jvm_start_s), ..Jvm::default() },
        footprint: footprint(recording),
        suspects,
        sampling: Some(sampling),
        courses: Vec::from_iter(course),
        ..Observation::default()
    }
}

/// Whether a dump is of the recorded JVM, and from about then.
pub fn fits(recording: &Recording, dump: &Heap) -> bool {
    /// A dump may be taken this long after a short recording.
    const SOON_S: f64 = 600.0;
    let dumped_s = dump.facts.time_ms as f64 / 1e3;
    let latest_s = recording.to_s + (recording.to_s - recording.from_s).max(SOON_S);
    let frames = recording.samples.all.iter().flat_map(|sample| sample.stack.iter());
    let classes: BTreeSet<&str> = frames.filter(|frame| frame.is_written()).map(|frame| frame.class.as_str()).collect();
    let dumped: BTreeSet<&str> = dump.classes().iter().map(|(_, class)| class.stable_name()).collect();
    (recording.jvm_start_s..=latest_s).contains(&dumped_s) && 2 * classes.intersection(&dumped).count() >= classes.len()
}

/// The process's threads as a whole, if their counts rose. A dump says more of them.
pub fn threads(counts: &[Reading], source: Source) -> Option<(Suspect, Course)> {
    const LEAST_THREADS: u64 = 50;
    /// A count alone can't tell threads that leak from a pool that fills, and a web server's has this many by default.
    const USUAL_POOL: u64 = 200;
    let stacks = |count: &Reading| Reading { bytes: count.bytes.min(1 << 30) * THREAD_BYTES, ..*count };
    let course: Vec<Reading> = counts.iter().map(stacks).collect();
    let change = match trend::judge(&course, LEAST_THREADS * THREAD_BYTES)? {
        Change::Grew(growth) if growth.bytes > USUAL_POOL * THREAD_BYTES => Change::Grew(growth),
        change => Change::Rose(change.growth().filter(|growth| growth.bytes >= LEAST_THREADS * THREAD_BYTES)?),
    };
    let (memory, native_bytes) = (MemoryKind::Threads, course.last()?.bytes);
    let holding = Holding { memory, native_bytes, changes: vec![(source, change)], ..Holding::default() };
    let pile =
        Suspect { count: counts.last()?.bytes, ..suspect(source, Kind::Threads, Sign::Part(Part::Stacks), holding) };
    Some((pile, Course::new(source, Counted::Threads(None), course, Some(change))))
}

fn ceilings(recording: &Recording) -> Vec<Reading> {
    let series = recording.run.iter().flat_map(|run| &run.series);
    let left = |sample: &crate::gclog::Sample| {
        Some(Reading { seconds: recording.jvm_start_s + sample.uptime_s?, bytes: sample.heap_after_bytes })
    };
    series.filter_map(left).collect()
}

fn footprint(recording: &Recording) -> Option<Footprint> {
    let mut footprint = Footprint {
        source: Source::Recording,
        measure: Measure::Committed,
        uptime_s: Some(recording.to_s - recording.jvm_start_s),
        limit: recording.container_limit_bytes.map(|bytes| Limit { bytes, set_by: LimitKind::Container }),
        ..Footprint::default()
    };
    let is_tracked = recording.gauges.keys().any(|gauge| matches!(gauge, Gauge::Tracked(_)));
    let mut gauges = BTreeMap::<Part, Vec<&[Reading]>>::new();
    for (gauge, course) in &recording.gauges {
        let part = match gauge {
            Gauge::Resident => {
                course.iter().for_each(|&reading| footprint.record_resident(reading));
                continue;
            }
            Gauge::Tracked(category) => part_of_category(category),
            Gauge::HeapCommitted if !is_tracked => Part::Heap,
            Gauge::DirectBuffers if !is_tracked => Part::Direct,
            _ => continue,
        };
        gauges.entry(part).or_default().push(course);
    }
    for (part, courses) in gauges {
        let limit_bytes = match part {
            Part::Heap => recording.max_heap_bytes,
            Part::Metaspace => recording.max_metaspace_bytes,
            Part::Direct => recording.max_direct_bytes,
            _ => None,
        };
        for &Reading { seconds, .. } in courses[0] {
            let bytes = courses.iter().filter_map(|course| Reading::nearest(course, seconds)).sum();
            footprint.record(part, Reading { seconds, bytes }).limit_bytes = limit_bytes;
        }
    }
    let knows_more =
        footprint.resident_bytes.is_some() || footprint.parts.iter().any(|portion| portion.part != Part::Heap);
    knows_more.then_some(footprint)
}

fn suspects(recording: &Recording, ceilings: &[Reading], application: &Application) -> Vec<Suspect> {
    let has_paths = recording.samples.all.iter().any(|sample| !sample.path.is_empty());
    let samples =
        recording.samples.all.iter().filter(|sample| !sample.is_recorders() && sample.path.is_empty() != has_paths);
    let samples: Vec<&Sample> = samples.collect();
    let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return Vec::new() };
    let from_s = recording.from_s.min(first.born_s);
    let to_s = if recording.is_out_of_memory { last.born_s } else { recording.samples.until_s(ceilings) };

    let mut groups = BTreeMap::<(Option<String>, String), Vec<&Sample>>::new();
    for &sample in &samples {
        let field = holding_field(sample, application);
        let line = sample.stack.get(sites::own_line(sample.stack.iter(), application)).filter(|_| field.is_none());
        let line = line
            .map_or_else(|| if field.is_none() { sample.class.clone() } else { String::new() }, ToString::to_string);
        groups.entry((field, line)).or_default().push(sample);
    }
    // What the samples stand for together: all that collections have left in the heap since sampling began.
    let lowest =
        if from_s - recording.jvm_start_s < 2.0 { Some(0) } else { ceilings.iter().map(|left| left.bytes).min() };
    let risen = ceilings.last().zip(lowest).map_or(0, |(last, lowest)| last.bytes - lowest);
    // An array that is larger than its share stands for itself.
    let is_huge = |sample: &&&Sample| sample.bytes > risen / samples.len() as u64;
    let huge: Vec<u64> = samples.iter().filter(is_huge).map(|sample| sample.bytes).collect();
    let weight = risen.saturating_sub(huge.iter().sum()) / (samples.len() - huge.len()).max(1) as u64;
    // A sample may be garbage that no collection has looked at yet.
    let is_alive = |sample: &&&Sample| has_paths || recording.last_marking_s > Some(sample.born_s);
    // What has objects from all of the JVM's life can't have been replacing older ones.
    let saw_the_start = from_s - recording.jvm_start_s <= AT_THE_START * (to_s - recording.jvm_start_s);
    let matters = LEAST_GROWTH.max(ceilings.last().map_or(0, |last| last.bytes / 10));
    let third = (to_s - from_s) / 3.0;
    let has_risen_since_start = risen_since_start(recording, ceilings, from_s + third, to_s - third) >= Some(matters);
    let verdict = recording.run.as_ref().map(|run| run.old_gen.verdict);

    let judged = |((field, _), group): ((Option<String>, String), Vec<&Sample>)| {
        let births: Vec<f64> = group.iter().map(|sample| sample.born_s).collect();
        let alive: Vec<f64> = group.iter().filter(is_alive).map(|sample| sample.born_s).collect();
        let bytes = group.iter().map(|sample| sample.bytes.max(weight)).sum::<u64>();
        let growth = Growth::by(bytes as i64, Some(to_s - births[0]));
        let is_early = alive.first() < Some(&(from_s + third));
        let change = match verdict {
            _ if group.len() < LEAST_SAMPLES || (group.len() as f64) < LEAST_SHARE * samples.len() as f64 => {
                return None;
            }
            _ if births.last() < Some(&(to_s - third)) || bytes < LEAST_GROWTH / 2 => return None,
            // In a few minutes, a leak gains no more than collections differ by.
            Some(Verdict::Steady) if to_s - from_s < LONGEST_REQUEST_S && is_sustained(&alive, from_s, to_s) => {
                Change::Rose(growth)
            }
            Some(Verdict::Steady | Verdict::HeapTooSmall) => return None,
            Some(Verdict::Leak) if is_sustained(&births, from_s, to_s) => Change::Grew(growth),
            _ if saw_the_start
                && has_risen_since_start
                && is_early
                && bytes >= matters
                && is_sustained(&alive, from_s, to_s) =>
            {
                Change::Grew(growth)
            }
            _ => Change::Rose(growth),
        };
        let amount = |sample: &Sample| {
            let bytes = sample.bytes.max(weight);
            Amount { bytes, objects: bytes / sample.bytes.max(1) }
        };
        let contents = by_class(group.iter().map(|sample| (sample.class.as_str(), amount(sample))), 8);
        let (class, count) = contents.first().map(|most| (most.class.clone(), most.objects))?;
        let holding = Holding { heap_bytes: bytes, changes: vec![(Source::Recording, change)], ..Holding::default() };
        Some(Suspect {
            held_in: field,
            count,
            contents,
            allocated_at: sites::of_samples(group.iter().map(|sample| (&*sample.stack, amount(sample))), application),
            ..suspect(Source::Recording, Kind::Instances, Sign::Instances { class }, holding)
        })
    };
    groups.into_iter().filter_map(judged).collect()
}

/// What collections have left since the first one between two times. None if the program was still starting then, as
/// all that it makes at its start stays too.
fn risen_since_start(recording: &Recording, ceilings: &[Reading], from_s: f64, to_s: f64) -> Option<u64> {
    let then = ceilings.iter().find(|left| (from_s..to_s).contains(&left.seconds))?;
    let classes = recording.gauges.get(&Gauge::Classes).map_or(&[][..], Vec::as_slice);
    let loaded = Reading::nearest(classes, then.seconds).zip(classes.last());
    let is_starting = loaded.is_some_and(|(then, now)| is_start_up(now.bytes.saturating_sub(then), now.bytes));
    ceilings.last()?.bytes.checked_sub(then.bytes).filter(|_| !is_starting)
}

/// On a sample's root path, the user's field that is nearest to the collection that it is in. Failing that, a library's.
fn holding_field(sample: &Sample, application: &Application) -> Option<String> {
    let is_collections = |class: &str| class.starts_with("java.util.") || class.ends_with("[]");
    let innermost = sample.path.iter().position(|link| is_collections(&link.class)).unwrap_or(0);
    let fields = || sample.path[innermost..].iter().filter(|link| link.field.is_some());
    let link = fields().find(|link| application.owns(&link.class));
    let link = link.or_else(|| fields().find(|link| !is_platform_name(&link.class)))?;
    Some(format!("{}.{}", link.class, link.field.as_ref()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Samples;

    const MB: u64 = 1 << 20;

    /// A JVM's first minute, with one surviving sample a second, of which the first is a buffer of 128 MB. Collections
    /// come every 10 s, and leave so many megabytes.
    fn first_minute(left: [u64; 6], classes: [u64; 6]) -> Suspect {
        let sample = |second: u32| Sample {
            class: "byte[]".into(),
            address: 0,
            length: None,
            bytes: if second == 0 { 128 * MB } else { 100 },
            born_s: second.into(),
            stack: Default::default(),
            path: Vec::new(),
        };
        let course = |sizes: [u64; 6]| -> Vec<Reading> {
            (1..).zip(sizes).map(|(step, bytes)| Reading { seconds: 10.0 * f64::from(step), bytes }).collect()
        };
        let recording = Recording {
            samples: Samples { taken_s: 61.0, all: (0..60).map(sample).collect() },
            last_marking_s: Some(60.0),
            gauges: [(Gauge::Classes, course(classes))].into(),
            ..Recording::default()
        };
        suspects(&recording, &course(left.map(|size| size * MB)), &Application::launched(&[], None)).remove(0)
    }

    #[test]
    fn what_a_program_keeps_from_its_start_is_no_leak() {
        let grows = |suspect: Suspect| matches!(suspect.holding.changes[..], [(_, Change::Grew(_))]);
        let (level, rising) = ([150, 152, 153, 153, 154, 154], [150, 170, 190, 210, 230, 250]);
        assert!(grows(first_minute(rising, [5000; 6])));
        assert!(!grows(first_minute(rising, [2000, 3000, 4000, 5000, 6000, 7000])));
        assert!(!grows(first_minute(level, [5000; 6])));
        assert!(first_minute(level, [5000; 6]).holding.heap_bytes <= 154 * MB);
    }
}

//! Flight recordings: old-object samples, collections, and the memory outside the heap.
//!
//! A recording is a row of *chunks*, in one file or, in a JVM's repository, one to a file. Each chunk describes its own
//! types and has its own constants. They are read one at a time, and only the wanted events are decoded, so memory
//! doesn't grow with the file. The environment, properties and arguments are among those that are passed over.
//!
//! The parser is ours because the one crate, `jfrs`, needs finished chunks, and the recording of a JVM that ran out
//! of memory is seldom finished.

mod chunk;
mod collections;
mod file;
mod gauges;
mod input;
mod samples;
mod types;

use std::collections::BTreeMap;

use anyhow::Result;

pub use collections::EVENTS as COLLECTION_EVENTS;
pub use gauges::Gauge;
pub use samples::{Link, Sample, Samples, is_sustained};

use crate::evidence::{MemoryKind, Reading, Source};
use crate::gclog::feed::Feed;
use crate::gclog::{self, RunReport};
use crate::intake::{Bytes, Item, Skipped};
use chunk::{Chunk, Metadata, Value};
use collections::Collections;
use file::{Clock, File, Place};
use gauges::Gauges;

/// The events that are read besides samples, collections and gauges.
const FACTS: [&str; 5] = [
    "jdk.JVMInformation",
    "jdk.GCHeapConfiguration",
    "jdk.ContainerConfiguration",
    "jdk.UnsignedLongFlag",
    "jdk.DumpReason",
];
/// Each costs memory, and nobody can read a report on more.
const MOST_JVMS: usize = 100;

/// All that the chunks of one JVM say. Times are seconds since 1970.
#[derive(Default)]
pub struct Recording {
    pub files: Vec<String>,
    pub pid: Option<u64>,
    pub jvm_start_s: f64,
    pub from_s: f64,
    pub to_s: f64,
    /// The first word of the JVM's command. It only helps to tell whose code is the user's, and is never shown.
    pub launched: Option<String>,
    pub max_heap_bytes: Option<u64>,
    pub max_metaspace_bytes: Option<u64>,
    pub max_direct_bytes: Option<u64>,
    pub container_limit_bytes: Option<u64>,
    /// The JVM wrote it as it ended for lack of memory.
    pub is_out_of_memory: bool,
    pub samples: Samples,
    /// When the last collection that looked at the old generation began. An older sample was alive then.
    pub last_marking_s: Option<f64>,
    pub gauges: BTreeMap<Gauge, Vec<Reading>>,
    /// Its collections, judged as those of a GC log are.
    pub run: Option<RunReport>,
}

/// One for each JVM, the one that was recorded last at the end. What is of no use, or not whole, is added to `skipped`.
pub fn read(items: &[Item], options: &gclog::Options, skipped: &mut Vec<Skipped>) -> Vec<Recording> {
    let mut found = Vec::new();
    for item in items {
        if let Err(error) = find_chunks(item, &mut found, skipped) {
            skipped.push(item.skipped(format!("cannot be read: {error:#}")));
        }
    }
    let jvms = by_jvm(found, skipped);
    let mut recordings: Vec<_> = jvms.iter().filter_map(|chunks| read_jvm(chunks, options, skipped)).collect();
    recordings.sort_by(|a, b| a.to_s.total_cmp(&b.to_s));
    recordings
}

struct Found<'a> {
    item: &'a Item,
    place: Place,
}

impl Found<'_> {
    fn bytes(&self) -> u64 {
        self.place.events.end - self.place.events.start
    }
}

fn bytes_of(item: &Item) -> Result<Bytes> {
    Ok(item.pieces()?.swap_remove(0))
}

/// The rest of the file is still of use.
fn warning(item: &Item, reason: String) -> Skipped {
    Skipped { is_harmless: true, ..item.skipped(reason) }
}

fn find_chunks<'a>(item: &'a Item, found: &mut Vec<Found<'a>>, skipped: &mut Vec<Skipped>) -> Result<()> {
    let bytes = bytes_of(item)?;
    let (mut file, mut at) = (File::new(&bytes), 0);
    while at < bytes.length {
        match file.chunk(at)? {
            Ok(place) => {
                at = place.events.end;
                found.push(Found { item, place });
            }
            // A chunk that was cut ends in half an event, and is reported when it is read.
            Err(_) if at > 0 && found.last().is_some_and(|last| !last.place.is_whole) => break,
            Err(reason) => {
                let in_part = || warning(item, format!("{reason}; what came before was read"));
                skipped.push(if at == 0 { item.skipped(&reason) } else { in_part() });
                break;
            }
        }
    }
    Ok(())
}

/// Each JVM's chunks in order, with their clocks. A recording and its repository have the same chunks, which count once.
fn by_jvm<'a>(found: Vec<Found<'a>>, skipped: &mut Vec<Skipped>) -> Vec<Vec<(Clock, Found<'a>)>> {
    /// A header's date and its ticks are not read at quite the same moment, and wall clocks are corrected.
    const SLACK_S: f64 = 0.05;
    const DRIFT: f64 = 1e-3;
    let mut dated: Vec<(Clock, Found)> = Vec::new();
    for chunk in found {
        // A repository's files are named by their time, so a chunk with a blank header goes on from the one before.
        let before = dated.last().filter(|(_, before)| before.item.path.parent() == chunk.item.path.parent());
        match chunk.place.clock.or(before.map(|(clock, before)| clock.later_by(before.place.seconds))) {
            Some(clock) => dated.push((clock, chunk)),
            None => skipped.push(chunk.item.skipped(
                "is a chunk that JDK 11 never finished, which can be read only after an earlier one of its repository",
            )),
        }
    }
    dated.sort_by(|(a, _), (b, _)| a.start_s.total_cmp(&b.start_s));
    let mut jvms: Vec<Vec<(Clock, Found)>> = Vec::new();
    for (clock, chunk) in dated {
        let follows = |(last, before): &(Clock, Found)| {
            let gap = clock.start_s - last.start_s;
            (clock.jvm_start_s() - last.jvm_start_s()).abs() <= SLACK_S + DRIFT * gap
                && (gap == 0.0 || gap >= before.place.seconds - SLACK_S)
        };
        let is_full = jvms.len() == MOST_JVMS;
        match jvms.iter_mut().find(|chunks| chunks.last().is_some_and(follows)) {
            Some(chunks) => match chunks.last_mut().filter(|(last, _)| last.start_s == clock.start_s) {
                Some((_, copy)) if copy.bytes() < chunk.bytes() => *copy = chunk,
                Some(_) => {}
                None => chunks.push((clock, chunk)),
            },
            None if is_full => {
                skipped.push(chunk.item.skipped(format!("is past the limit of {MOST_JVMS} recorded JVMs")))
            }
            None => jvms.push(vec![(clock, chunk)]),
        }
    }
    jvms
}

fn read_jvm(chunks: &[(Clock, Found)], options: &gclog::Options, skipped: &mut Vec<Skipped>) -> Option<Recording> {
    let (clock, first) = chunks.first()?;
    let mut reader = Reader {
        recording: Recording { jvm_start_s: clock.jvm_start_s(), from_s: clock.start_s, ..Recording::default() },
        metadata: Metadata::default(),
        collections: Collections::default(),
        gauges: Gauges::default(),
        feed: Feed::new(&first.item.name(), options),
    };
    for (clock, found) in chunks {
        let (item, name) = (found.item, found.item.name());
        let read = reader.chunk(*clock, found);
        let files = &mut reader.recording.files;
        if read.is_ok() && files.last() != Some(&name) {
            files.push(name.clone());
        }
        let problem = match read {
            Ok(Chunk { is_corrupt: true, .. }) => warning(item, "is corrupt in places; the rest of it was read".into()),
            Ok(_) if found.place.is_whole => continue,
            Ok(_) => warning(item, "is cut short or was never finished; what it has was read".into()),
            Err(error) if files.contains(&name) => warning(item, format!("has a chunk that cannot be read: {error:#}")),
            Err(error) => item.skipped(format!("cannot be read: {error:#}")),
        };
        if skipped.last().is_none_or(|last| last.file != name) {
            skipped.push(problem);
        }
    }
    let recording = reader.finish()?;
    if recording.samples.all.is_empty() && recording.run.is_none() && recording.gauges.is_empty() {
        let reason = "has no old-object samples, collections or memory events; record with `settings=profile`";
        skipped.push(first.item.skipped(reason));
        return None;
    }
    Some(recording)
}

struct Reader<'a> {
    recording: Recording,
    metadata: Metadata,
    collections: Collections,
    gauges: Gauges,
    feed: Feed<'a>,
}

impl Reader<'_> {
    fn chunk(&mut self, clock: Clock, found: &Found) -> Result<Chunk> {
        let is_wanted = |name: &str| {
            name == samples::EVENT
                || [&FACTS[..], &collections::EVENTS, &gauges::EVENTS].iter().any(|all| all.contains(&name))
        };
        let bytes = bytes_of(found.item)?;
        let mut chunk = Chunk::read(&mut File::new(&bytes), &found.place, clock, &mut self.metadata, is_wanted)?;
        for (name, event) in chunk.events() {
            if collections::EVENTS.contains(&name) {
                self.collections.add(name, event);
            } else if gauges::EVENTS.contains(&name) {
                self.gauges.add(name, event);
            } else {
                self.recording.note(name, event);
            }
        }
        let (recording, samples) = (&mut self.recording, Samples::last_of(&chunk));
        if !samples.all.is_empty() {
            recording.samples = samples;
        }
        recording.to_s = recording.to_s.max(clock.start_s + found.place.seconds);
        self.end_chunk()?;
        chunk.is_corrupt |= chunk.spend(0).is_none();
        Ok(chunk)
    }

    fn end_chunk(&mut self) -> Result<()> {
        let recording = &mut self.recording;
        let limits =
            [(MemoryKind::Heap, recording.max_heap_bytes), (MemoryKind::Metaspace, recording.max_metaspace_bytes)];
        for (memory, limit) in limits {
            if let Some(bytes) = limit {
                self.feed.limit(memory, bytes)?;
            }
        }
        for collection in self.collections.take_ended() {
            if let Some(heap) = collection.event.heap {
                self.gauges.push(Gauge::HeapCommitted, Reading { seconds: collection.end_s, bytes: heap.capacity });
            }
            if collection.is_marking() {
                recording.last_marking_s = Some(collection.start_s);
            }
            recording.to_s = recording.to_s.max(collection.end_s);
            self.feed.add(collection.event, collection.end_s - recording.jvm_start_s, collection.end_s)?;
        }
        self.gauges.end_chunk();
        Ok(())
    }

    fn finish(mut self) -> Option<Recording> {
        let mut recording = Some(self.recording).filter(|recording| !recording.files.is_empty())?;
        if recording.is_out_of_memory {
            self.feed.ran_out_of(MemoryKind::Heap).ok()?;
        }
        recording.run = self.feed.finish().map(|run| RunReport {
            files: recording.files.clone(),
            source: Source::Recording,
            ..run
        });
        recording.gauges = self.gauges.finish();
        Some(recording)
    }
}

impl Recording {
    fn note(&mut self, name: &str, event: Value) -> Option<()> {
        match name {
            "jdk.JVMInformation" => {
                self.pid = event.size("pid");
                self.launched = event.text("javaArguments")?.split(' ').next().map(Into::into);
            }
            "jdk.GCHeapConfiguration" => self.max_heap_bytes = event.size("maxSize"),
            "jdk.ContainerConfiguration" => self.container_limit_bytes = event.size("memoryLimit"),
            "jdk.UnsignedLongFlag" if event.text("name")? == "MaxMetaspaceSize" => {
                self.max_metaspace_bytes = event.size("value");
            }
            "jdk.UnsignedLongFlag" if event.text("name")? == "MaxDirectMemorySize" => {
                self.max_direct_bytes = event.size("value").filter(|&bytes| bytes > 0);
            }
            "jdk.DumpReason" => self.is_out_of_memory |= event.text("reason")? == "Out of Memory",
            _ => {}
        }
        Some(())
    }
}

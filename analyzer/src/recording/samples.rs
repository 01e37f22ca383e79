//! Old-object samples: a few hundred objects that were alive when the recording was written.
//!
//! HotSpot samples the object for which a thread takes a new allocation buffer, and forgets it when a collection finds
//! it dead. So a line's share of the samples is about its share of the bytes that were made and have survived.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::chunk::{Chunk, Value};
use crate::dump::classes::{source_name, stable_name};
use crate::evidence::Reading;
use crate::graph::model::Frame;

pub const EVENT: &str = "jdk.OldObjectSample";

/// HotSpot keeps 256 unless it is told otherwise.
const MOST_SAMPLES: usize = 1 << 16;
/// HotSpot writes the first hundred links of a path and the last hundred.
const MOST_LINKS: usize = 256;

#[derive(Clone, Debug)]
pub struct Sample {
    /// As in source code.
    pub class: String,
    /// When the recording was written.
    pub address: u64,
    /// Of an array.
    pub length: Option<u32>,
    /// Before JDK 21 it is a guess.
    pub bytes: u64,
    /// In seconds since 1970.
    pub born_s: f64,
    /// Innermost first. Empty where stacks were not recorded.
    pub stack: Arc<[Frame]>,
    /// From the object to a root. Empty where paths were not looked for, or not found.
    pub path: Vec<Link>,
}

impl Sample {
    /// Whether the Flight Recorder made it for itself.
    pub fn is_recorders(&self) -> bool {
        self.stack.iter().any(|frame| frame.class.starts_with("jdk.jfr.internal."))
    }
}

/// Whether births, oldest first, went on to the end of a stretch from its first third on, with no long pause.
pub fn is_sustained(births: &[f64], from_s: f64, to_s: f64) -> bool {
    /// Fewer may lie like that by chance.
    const LEAST_BIRTHS: usize = 4;
    let births = &births[births.partition_point(|&born_s| born_s < from_s)..];
    let is_spread = |start_s: f64| {
        let later = &births[births.partition_point(|&born_s| born_s < start_s)..];
        let third = |born_s: f64| ((3.0 * (born_s - start_s) / (to_s - start_s)) as usize).min(2);
        let has_its_part = |which| later.iter().filter(|&&born_s| third(born_s) == which).count() > later.len() / 12;
        later.len() >= LEAST_BIRTHS && (0..3).all(has_its_part)
    };
    is_spread(from_s) || is_spread(from_s + (to_s - from_s) / 3.0)
}

/// An object on a root path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// Its class, or for a static field the class that has it.
    pub class: String,
    /// By which it holds the object before it. None for an array.
    pub field: Option<String>,
}

/// All the samples that were written at one time.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// In seconds since 1970.
    pub taken_s: f64,
    /// Oldest first.
    pub all: Vec<Sample>,
}

impl Samples {
    /// Until when an object had to be made to be among them, given the collections. HotSpot leaves out those that are
    /// younger than the last collection that found a sample dead.
    pub fn until_s(&self, collections: &[Reading]) -> f64 {
        /// No more than so many in a row find every sample alive.
        const MOST_WITH_NO_DEAD: usize = 3;
        let last_birth_s = self.all.last().map_or(self.taken_s, |last| last.born_s);
        let mut later =
            collections.iter().map(|left| left.seconds).filter(|at| (last_birth_s..self.taken_s).contains(at));
        match later.next() {
            Some(first_s) if later.count() <= MOST_WITH_NO_DEAD => first_s,
            _ => self.taken_s,
        }
    }

    /// Each `JFR.dump` writes them all anew, so only the last set counts.
    pub(super) fn last_of(chunk: &Chunk) -> Self {
        let events = || chunk.events().filter(|(name, _)| *name == EVENT).map(|(_, event)| event);
        let last = events().filter_map(|event| event.long("startTime")).max();
        let mut stacks = FxHashMap::default();
        let of_last = events().filter(|event| event.long("startTime") == last);
        let mut all: Vec<_> = of_last.filter_map(|event| sample(event, &mut stacks)).take(MOST_SAMPLES).collect();
        all.sort_by(|a, b| a.born_s.total_cmp(&b.born_s));
        Self { taken_s: last.map_or(0.0, |ticks| chunk.clock.date(ticks)), all }
    }
}

fn sample(event: Value, stacks: &mut FxHashMap<usize, Arc<[Frame]>>) -> Option<Sample> {
    let object = event.get("object")?;
    let stack = event.get("stackTrace").map(|trace| {
        let frames = || trace.elements("frames").into_iter().flatten().filter_map(frame).collect();
        stacks.entry(trace.identity()).or_insert_with(frames).clone()
    });
    let (class, length) = (class_of(object)?, event.int("arrayElements"));
    Some(Sample {
        bytes: event.size("objectSize").map_or_else(|| likely_size(&class, length), |size| size.min(1 << 35)),
        class,
        address: object.long("address")? as u64,
        length,
        born_s: event.date("allocationTime")?,
        stack: stack.unwrap_or_default(),
        path: path(object),
    })
}

fn likely_size(class: &str, length: Option<u32>) -> u64 {
    const HEADER: u64 = 16;
    let element = match class {
        "byte[]" | "boolean[]" => 1,
        "char[]" | "short[]" => 2,
        "long[]" | "double[]" => 8,
        _ => 4,
    };
    length.map_or(2 * HEADER, |length| (HEADER + element * u64::from(length)).next_multiple_of(8))
}

/// Of an object or a method.
fn class_of(value: Value) -> Option<String> {
    Some(stable_name(&source_name(&value.get("type")?.text("name")?)).into())
}

/// None for the JVM's own hidden frames, which stack traces leave out too.
fn frame(frame: Value) -> Option<Frame> {
    const NATIVE: i64 = 0x100;
    let method = frame.get("method").filter(|method| method.long("hidden") != Some(1))?;
    let (class, line) = (class_of(method)?, frame.int("lineNumber").unwrap_or(0));
    // A recording has no names of source files. This is right for Java's public classes and those in them.
    let outermost = class.rsplit('.').next()?.split('$').next()?;
    let file = if line > 0 { format!("{outermost}.java") } else { String::new() };
    let native = method.long("modifiers").is_some_and(|modifiers| modifiers & NATIVE != 0);
    Some(Frame { method: method.text("name")?.into(), class, file, line, native })
}

fn path(object: Value) -> Vec<Link> {
    let references =
        std::iter::successors(object.get("referrer"), |reference| reference.get("object")?.get("referrer"));
    let link = |reference: Value| {
        let holder = reference.get("object")?;
        let mut class = class_of(holder)?;
        // Any other description may have the program's own text, such as a thread's name.
        if class == "java.lang.Class"
            && let Some(named) =
                holder.text("description").as_deref().and_then(|text| text.strip_prefix("Class Name: "))
        {
            class = stable_name(named).into();
        }
        Some(Link { class, field: reference.get("field").and_then(|field| field.text("name")).map(Into::into) })
    };
    references.take(MOST_LINKS).map_while(link).collect()
}

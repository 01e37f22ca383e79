//! The dump's traces: the stacks of threads, and where and when objects were allocated.

use rjvm_hprof::native::{self, Blocks, Process, Taker};
use rjvm_hprof::origin::{self, Departed, Origin};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::model::Frame;
use crate::dump::classes::source_name;
use crate::dump::outline::Outline;

/// rjava writes a trace for each pair of site and epoch, so traces share their stacks.
#[derive(Default, Serialize, Deserialize)]
pub struct Stacks {
    pub frames: Vec<Frame>,
    /// Indexes of frames, innermost first. Stack 0 is empty.
    pub stacks: Vec<Vec<u32>>,
    /// By serial.
    traces: FxHashMap<u32, Trace>,
    /// Only rjava writes one.
    pub history: Option<Vec<Losses>>,
    /// So it is with these, of which [`rjvm_hprof::native`] has the terms: each stack's frames with its `Blocks`, and the
    /// `Process`, both as their text.
    pub native_sites: Vec<(Vec<u32>, String)>,
    pub process: Option<String>,
    /// Some of those could not be read. The dump's facts keep that.
    #[serde(skip)]
    pub has_lost_native_records: bool,
}

/// What one line had alive earlier in the run, and has lost since. See [`Departed`].
#[derive(Serialize, Deserialize)]
pub struct Losses {
    /// The allocating frame, and the innermost one outside the JDK.
    pub allocating: u32,
    pub line: u32,
    #[serde(with = "StoredDeparted")]
    pub departed: Departed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Departed")]
struct StoredDeparted {
    epoch_ms: u64,
    bytes: Vec<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Trace {
    pub stack: u32,
    /// The uptimes in milliseconds between which the object was made.
    pub born: Option<(u64, u64)>,
    /// The object is one of those that rjava chose to record the whole stack of.
    pub is_sampled: bool,
}

impl Stacks {
    pub fn new(outline: &Outline) -> Self {
        let class_names: FxHashMap<u32, u64> = outline.loaded.iter().map(|class| (class.serial, class.name)).collect();
        let class_name = |frame: &rjvm_hprof::Frame| outline.string(*class_names.get(&frame.class_serial)?);
        let method = |frame: &rjvm_hprof::Frame| str::from_utf8(outline.bytes(frame.method)?).ok();
        let made_up = (outline.frames.values())
            .filter_map(|frame| Some((frame, method(frame).filter(|name| name.starts_with('<'))?)))
            .filter(|(frame, _)| class_name(frame).is_some_and(|name| name == origin::CLASS));
        let (mut origins, mut departures) = (FxHashMap::default(), FxHashMap::default());
        let (mut blocks, mut processes) = (FxHashMap::default(), FxHashMap::default());
        for (frame, name) in made_up {
            blocks.extend(Blocks::parse(name).map(|_| (frame.id, name)));
            processes.extend(Process::parse(name).map(|_| (frame.id, name)));
            origins.extend(Origin::parse(name).map(|origin| (frame.id, origin)));
            departures.extend(Departed::parse(name).map(|departed| (frame.id, departed)));
        }
        let names = outline.frames.values().filter_map(|frame| outline.bytes(frame.method));
        let native_records = names.filter(|name| native::is_record(name)).count();
        let has_lost_native_records =
            blocks.len() + processes.len() < native_records || (processes.is_empty() && !blocks.is_empty());
        let mut all = Self { stacks: vec![Vec::new()], has_lost_native_records, ..Self::default() };
        // Many ids stand for one frame, and two ids of strings may stand for one text.
        let (mut by_names, mut by_value) = (FxHashMap::default(), FxHashMap::default());
        let mut stack_numbers = FxHashMap::from_iter([(Vec::new(), 0)]);
        for trace in &outline.traces {
            let origin = trace.frames.last().and_then(|last| origins.get(last));
            let departed = trace.frames.last().and_then(|last| departures.remove(last));
            let sampled = trace.frames.last().and_then(|last| blocks.remove(last));
            if let Some(process) = trace.frames.last().and_then(|last| processes.remove(last)) {
                all.process = Some(process.into());
                continue;
            }
            let ends_made_up = origin.is_some() || departed.is_some() || sampled.is_some();
            let frames = trace.frames[..trace.frames.len() - usize::from(ends_made_up)].iter().map(|&id| {
                let dumped = outline.frames.get(&id).copied().unwrap_or_default();
                *by_names.entry((dumped.class_serial, dumped.method, dumped.file, dumped.line)).or_insert_with(|| {
                    let frame = Frame {
                        class: class_name(&dumped).map_or_else(|| "?".into(), |name| source_name(&name)),
                        method: outline.string(dumped.method).unwrap_or_else(|| "?".into()),
                        file: outline.string(dumped.file).filter(|file| file != "Unknown Source").unwrap_or_default(),
                        line: dumped.line.max(0) as u32,
                        native: dumped.line == rjvm_hprof::Frame::NATIVE_LINE,
                    };
                    *by_value.entry(frame).or_insert_with_key(|frame| numbered(&mut all.frames, frame))
                })
            });
            let frames: Vec<u32> = frames.collect();
            if let Some(departed) = departed {
                let history = all.history.get_or_insert_default();
                if let [allocating, line] = frames[..] {
                    history.push(Losses { allocating, line, departed });
                }
                continue;
            }
            if let Some(sampled) = sampled {
                let taker = frames.first().and_then(|&first| Taker::parse(&all.frames[first as usize].method));
                all.has_lost_native_records |= taker.is_none();
                all.native_sites.push((frames, sampled.into()));
                continue;
            }
            let stack = *stack_numbers.entry(frames).or_insert_with_key(|stack| numbered(&mut all.stacks, stack));
            let born = origin.map(|origin| (origin.from_ms, origin.to_ms));
            all.traces.insert(trace.serial, Trace { stack, born, is_sampled: origin.is_some_and(|o| o.is_sampled) });
        }
        all
    }

    /// An unknown serial has the empty stack.
    #[inline]
    pub fn get(&self, serial: u32) -> Trace {
        self.traces.get(&serial).copied().unwrap_or_default()
    }

    pub fn stack(&self, stack: u32) -> impl Iterator<Item = &Frame> {
        Walk { numbers: self.stacks[stack as usize].iter(), frames: &self.frames }
    }

    pub fn trace(&self, serial: u32) -> impl Iterator<Item = &Frame> {
        self.stack(self.get(serial).stack)
    }
}

/// Unlike `map`, it skips to a frame at once. Each local of a deep stack asks for its own.
struct Walk<'a> {
    numbers: std::slice::Iter<'a, u32>,
    frames: &'a [Frame],
}

impl<'a> Iterator for Walk<'a> {
    type Item = &'a Frame;

    fn next(&mut self) -> Option<&'a Frame> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<&'a Frame> {
        self.numbers.nth(skipped).map(|&number| &self.frames[number as usize])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.numbers.size_hint()
    }
}

fn numbered<T: Clone>(all: &mut Vec<T>, new: &T) -> u32 {
    all.push(new.clone());
    all.len() as u32 - 1
}

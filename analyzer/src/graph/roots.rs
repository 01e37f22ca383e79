//! The dump's roots, threads and stacks, in the graph's terms.

use rjvm_hprof::RootKind as Dumped;
use rustc_hash::FxHashMap;

use super::addresses::AddressMap;
use super::model::{Frame, ObjectId, Root, RootKind, Stacks, Thread};
use crate::dump::census::Census;
use crate::dump::classes::{Classes, source_name};
use crate::dump::outline::Outline;

pub fn stacks(outline: &Outline) -> Stacks {
    let class_names: FxHashMap<u32, u64> = outline.loaded.iter().map(|class| (class.serial, class.name)).collect();
    let (mut stacks, mut numbers, mut by_id) = (Stacks::default(), FxHashMap::default(), FxHashMap::default());
    for trace in &outline.traces {
        let frames = trace.frames.iter().map(|&id| {
            *by_id.entry(id).or_insert_with(|| {
                // HotSpot gives every frame of every thread an id of its own.
                let dumped = outline.frames.get(&id).copied().unwrap_or_default();
                *numbers.entry((dumped.class_serial, dumped.method, dumped.line)).or_insert_with(|| {
                    let class = class_names.get(&dumped.class_serial).and_then(|&name| outline.string(name));
                    stacks.frames.push(Frame {
                        class: class.map_or_else(|| "?".into(), |name| source_name(&name)),
                        method: outline.string(dumped.method).unwrap_or_else(|| "?".into()),
                        file: outline.string(dumped.file).filter(|file| file != "Unknown Source").unwrap_or_default(),
                        line: dumped.line.max(0) as u32,
                        native: dumped.line == rjvm_hprof::Frame::NATIVE_LINE,
                    });
                    stacks.frames.len() as u32 - 1
                })
            })
        });
        let frames = frames.collect();
        stacks.traces.insert(trace.serial, frames);
    }
    stacks
}

/// The roots, sorted and without repeats. Permanent classes are among them, whatever the dump says: nothing
/// can free them, and a path that starts at a static field is the one that people look for.
pub fn resolve(census: &Census, classes: &Classes, map: &AddressMap) -> (Vec<Root>, Vec<Thread>) {
    let (mut threads, mut by_serial) = (Vec::new(), FxHashMap::default());
    for root in &census.roots {
        if let (Dumped::Thread { thread, trace }, Some(object)) = (root.kind, ObjectId(map.object(root.object)).some())
        {
            by_serial.entry(thread).or_insert_with(|| {
                threads.push(Thread { object, trace });
                threads.len() as u32 - 1
            });
        }
    }
    let dumped = census.roots.iter().filter_map(|root| {
        let (kind, thread, frame) = match root.kind {
            Dumped::StickyClass => (RootKind::SystemClass, None, None),
            Dumped::Thread { thread, .. } => (RootKind::Thread, Some(thread), None),
            Dumped::JavaFrame { thread, frame } => (RootKind::StackLocal, Some(thread), Some(frame)),
            Dumped::JniLocal { thread, frame } => (RootKind::JniLocal, Some(thread), Some(frame)),
            Dumped::NativeStack { thread } => (RootKind::JniLocal, Some(thread), None),
            Dumped::JniGlobal { .. } => (RootKind::JniGlobal, None, None),
            Dumped::Monitor => (RootKind::Monitor, None, None),
            Dumped::JniMonitor { thread, frame } => (RootKind::Monitor, Some(thread), Some(frame)),
            Dumped::ThreadBlock { thread } => (RootKind::Monitor, Some(thread), None),
            Dumped::Unreachable => return None,
            _ => (RootKind::Jvm, None, None),
        };
        let thread = thread.and_then(|serial| by_serial.get(&serial).copied());
        let frame = frame.filter(|&frame| frame != u32::MAX && thread.is_some());
        Some(Root { object: ObjectId(map.object(root.object)).some()?, kind, thread, frame })
    });
    let kind = if census.roots.is_empty() { RootKind::Assumed } else { RootKind::SystemClass };
    let permanent = classes.dumped().filter(|(_, class)| class.permanent);
    let mut roots: Vec<Root> = dumped.chain(permanent.map(|(id, _)| Root::plain(id.0, kind))).collect();
    roots.sort_unstable();
    roots.dedup();
    (roots, threads)
}

impl Root {
    pub(super) fn plain(object: u32, kind: RootKind) -> Self {
        Self { object: ObjectId(object), kind, thread: None, frame: None }
    }

    /// Whether it is a reference from its thread, and no root of the graph.
    pub fn is_local(&self) -> bool {
        self.thread.is_some() && self.kind != RootKind::Thread
    }
}

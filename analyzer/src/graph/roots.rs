//! The dump's roots and threads, in the graph's terms.

use rjvm_hprof::RootKind as Dumped;
use rustc_hash::FxHashMap;

use super::addresses::AddressMap;
use super::model::{ObjectId, Root, RootKind, Thread};
use crate::dump::census::Census;
use crate::dump::classes::Classes;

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

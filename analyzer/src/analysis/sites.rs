//! Where objects were allocated, in a dump that says so.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::dump::classes::is_platform_name;
use crate::graph::model::{Amount, Frame, ObjectId};
use crate::heap::Heap;
use crate::store::CHUNK;

#[derive(Serialize)]
pub struct Sites {
    pub sites: Vec<Site>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub bytes: u64,
    pub objects: u64,
    /// From the application's innermost frame outwards, where the trace reaches one.
    pub frames: Vec<Frame>,
}

/// The sites of the objects that pass `test`, largest first.
pub fn sites(heap: &Heap, top: usize, test: impl Fn(ObjectId) -> bool) -> Vec<Site> {
    if !heap.facts.has_allocation_traces {
        return Vec::new();
    }
    let mut by_trace = FxHashMap::<u64, Amount>::default();
    for chunk in 0..heap.columns.trace.chunk_count() {
        heap.columns.trace.with_chunk(chunk, |traces| {
            traces.for_each(|at, trace| {
                let object = ObjectId((chunk * CHUNK + at) as u32);
                if test(object) {
                    *by_trace.entry(trace).or_default() += Amount::one(heap.shallow(object));
                }
            });
        });
    }
    let mut by_stack = FxHashMap::<Vec<&Frame>, Amount>::default();
    for (trace, amount) in by_trace {
        let mut frames: Vec<&Frame> = heap.stacks().trace(trace as u32).collect();
        frames.drain(..frames.iter().position(|frame| !is_platform_name(&frame.class)).unwrap_or(0));
        *by_stack.entry(frames).or_default() += amount;
    }
    let mut all: Vec<_> = by_stack.into_iter().filter(|(frames, _)| !frames.is_empty()).collect();
    all.sort_by(|a, b| (b.1.bytes, &a.0).cmp(&(a.1.bytes, &b.0)));
    let site = |(frames, Amount { objects, bytes }): (Vec<&Frame>, _)| Site {
        bytes,
        objects,
        frames: frames.into_iter().cloned().collect(),
    };
    all.into_iter().take(top).map(site).collect()
}

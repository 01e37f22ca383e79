//! Where and when objects were allocated, in a dump that says so.
//!
//! rjava gives every object its allocating frame, and a sample of them the whole stack. A frame such as
//! `HashMap.newNode` tells nothing, so its exact total is shared among the user's lines that its sampled
//! stacks pass. Only samples among the objects in question count: any others would name someone else's line.

use std::collections::BTreeMap;
use std::hash::Hash;

use rayon::prelude::*;
use rjvm_hprof::origin::Run;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::graph::model::{Amount, Frame, Reachability};
use crate::graph::stacks::Stacks;
use crate::heap::Heap;
use crate::heap::application::Application;
use crate::heap::owner_tree::NodeId;
use crate::store::Column;

#[derive(Serialize)]
pub struct Sites {
    pub count: usize,
    pub sites: Vec<Site>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub bytes: u64,
    pub objects: u64,
    /// The user's innermost line where a stack reaches one, or else a library's, and then the callers that most bytes
    /// came through.
    pub frames: Vec<Frame>,
    /// The frame of the JDK or of a library that allocated most of it on that line's behalf.
    pub inside: Option<Frame>,
    /// Some of it is a share worked out from samples.
    pub estimated: bool,
    /// Only the JDK's frame is known, since none of the objects was sampled.
    pub caller_unknown: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Birth {
    pub uptime_s: f64,
    pub until_s: f64,
    pub bytes: u64,
}

impl Sites {
    pub fn of(heap: &Heap, top: usize) -> Self {
        let mut sites: Vec<Site> =
            heap.store.remembered(&format!("lines of {:?}", heap.app), || Allocations::of(heap).sites(|_| true));
        let count = sites.len();
        sites.truncate(top);
        Self { count, sites }
    }
}

/// The objects that have one trace, one place in the owner tree and one reachability.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub node: NodeId,
    pub reachability: Reachability,
    pub trace: u32,
}

/// What a group's objects take, and the bytes that they would stand for as samples.
#[derive(Clone, Copy, Default)]
pub(super) struct Mass {
    pub amount: Amount,
    pub weight: Amount,
}

impl std::ops::AddAssign for Mass {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        self.weight += other.weight;
    }
}

/// The heap summed by group, in one pass that serves any number of questions.
pub struct Allocations<'a> {
    heap: &'a Heap,
    groups: Vec<(Group, Mass)>,
    /// The same for unreachable objects.
    garbage: Vec<(Group, Mass)>,
}

/// The objects of one line of the result.
#[derive(Default)]
struct Line<'a> {
    bytes: f64,
    objects: f64,
    estimated: bool,
    caller_known: bool,
    /// Stacks from the line outwards, with their bytes.
    stacks: Vec<(&'a [u32], f64)>,
    inside: BTreeMap<u32, f64>,
}

impl<'a> Allocations<'a> {
    pub fn of(heap: &'a Heap) -> Self {
        let group = |node, reachability, trace| Group { node: node as NodeId, reachability, trace };
        let sums = masses(heap, &heap.columns.owner, group);
        let mut groups: Vec<_> = sums.into_iter().collect();
        groups.sort_unstable_by_key(|&(group, _)| group);
        let garbage = groups.extract_if(.., |(group, _)| group.reachability == Reachability::Unreachable).collect();
        Self { heap, groups, garbage }
    }

    /// Each group of reachable objects, with what they take.
    pub fn groups(&self) -> impl Iterator<Item = (Group, Amount)> {
        self.groups.iter().map(|(group, mass)| (*group, mass.amount))
    }

    /// The traces of the samples that are dead but not yet collected, with the bytes that they stand for.
    pub fn dead_samples(&self) -> impl Iterator<Item = (u32, u64)> {
        self.garbage.iter().map(|(group, mass)| (group.trace, mass.weight.bytes)).filter(|&(_, bytes)| bytes > 0)
    }

    /// The bytes of the chosen groups by epoch, oldest first.
    pub fn births(&self, chosen: impl Fn(Group) -> bool) -> Vec<Birth> {
        let mut by_epoch = BTreeMap::<(u64, u64), u64>::new();
        for (group, mass) in self.groups.iter().filter(|(group, _)| chosen(*group)) {
            if let Some(epoch) = self.heap.stacks().get(group.trace).born {
                *by_epoch.entry(epoch).or_default() += mass.amount.bytes;
            }
        }
        let birth = |((from, to), bytes)| Birth { uptime_s: from as f64 / 1e3, until_s: to as f64 / 1e3, bytes };
        by_epoch.into_iter().map(birth).collect()
    }

    /// The lines that allocated the chosen groups, largest first.
    pub fn sites(&self, chosen: impl Fn(Group) -> bool) -> Vec<Site> {
        if self.groups.is_empty() {
            return Vec::new();
        }
        let (stacks, application) = (self.heap.stacks(), self.heap.application());
        let mut by_frame = ByFrame::new();
        for (group, mass) in self.groups.iter().filter(|(group, _)| chosen(*group)) {
            let trace = stacks.get(group.trace);
            let Some(&first) = stacks.stacks[trace.stack as usize].first() else { continue };
            let (total, whole) = by_frame.entry(first).or_default();
            *total += mass.amount;
            if mass.weight.bytes > 0 {
                *whole.entry(trace.stack).or_default() += mass.weight;
            }
        }
        lines(by_frame, stacks, application)
    }
}

/// By allocating frame: its total, and its whole stacks with their weights.
type ByFrame = BTreeMap<u32, (Amount, BTreeMap<u32, Amount>)>;

fn lines(by_frame: ByFrame, stacks: &Stacks, application: &Application) -> Vec<Site> {
    let mut lines = BTreeMap::<u32, Line>::new();
    for (first, (total, whole)) in by_frame {
        if whole.is_empty() {
            let line = lines.entry(first).or_default();
            (line.bytes, line.objects) = (line.bytes + total.bytes as f64, line.objects + total.objects as f64);
        }
        let weights: Amount = whole.values().copied().sum();
        let own_line_of = |stack: u32| {
            own_line(stacks.stacks[stack as usize].iter().map(|&frame| &stacks.frames[frame as usize]), application)
        };
        // Once callers take shares, what is left to the frame itself is an estimate too.
        let is_divided = weights != total && whole.keys().any(|&stack| own_line_of(stack) > 0);
        for (&stack, weight) in &whole {
            let (own, stack) = (own_line_of(stack), &stacks.stacks[stack as usize]);
            let line = lines.entry(stack[own]).or_default();
            let bytes = total.bytes as f64 * weight.bytes as f64 / weights.bytes as f64;
            line.bytes += bytes;
            line.objects += total.objects as f64 * weight.objects as f64 / weights.objects as f64;
            line.caller_known = true;
            line.stacks.push((&stack[own..], bytes));
            line.estimated |= is_divided;
            if own > 0 {
                *line.inside.entry(first).or_default() += bytes;
            }
        }
    }
    let mut sites: Vec<Site> = lines.into_iter().map(|(frame, line)| line.site(frame, stacks)).collect();
    sites.sort_by(|a, b| (b.bytes, &a.frames).cmp(&(a.bytes, &b.frames)));
    sites
}

/// The place in a stack of the user's innermost line, or else of a library's, or else 0.
pub fn own_line<'a>(mut frames: impl Iterator<Item = &'a Frame> + Clone, application: &Application) -> usize {
    let own = frames.clone().position(|frame| application.owns_line(frame));
    own.or_else(|| frames.position(Frame::is_written)).unwrap_or(0)
}

/// The lines of a flight recording's samples, largest first. Each is a stack, with the objects that it stands for.
pub fn of_samples<'a>(samples: impl Iterator<Item = (&'a [Frame], Amount)>, application: &Application) -> Vec<Site> {
    let (mut stacks, mut numbers, mut by_frame) = (Stacks::default(), FxHashMap::default(), ByFrame::new());
    for (frames, weight) in samples.filter(|(frames, _)| !frames.is_empty()) {
        let number = |frame: &'a Frame| {
            *numbers.entry(frame).or_insert_with(|| {
                stacks.frames.push(frame.clone());
                stacks.frames.len() as u32 - 1
            })
        };
        let stack: Vec<u32> = frames.iter().map(number).collect();
        let weight = Amount { objects: weight.objects.max(1), bytes: weight.bytes.max(1) };
        let (total, whole) = by_frame.entry(stack[0]).or_default();
        *total += weight;
        whole.insert(stacks.stacks.len() as u32, weight);
        stacks.stacks.push(stack);
    }
    lines(by_frame, &stacks, application).into_iter().map(|site| Site { estimated: true, ..site }).collect()
}

/// Sums all objects by a key, which is made of an object's value in `column`, its reachability and its trace.
pub(super) fn masses<Key: Hash + Eq + Send>(
    heap: &Heap,
    column: &Column,
    key: impl Fn(u64, Reachability, u32) -> Key + Sync,
) -> FxHashMap<Key, Mass> {
    let chunks = if heap.facts.has_allocation_traces { heap.columns.trace.chunk_count() } else { 0 };
    let add = |sums, chunk| add_chunk(heap, column, &key, chunk, sums);
    (0..chunks).into_par_iter().fold(FxHashMap::default, add).reduce(FxHashMap::default, |mut all, some| {
        for (key, mass) in some {
            *all.entry(key).or_default() += mass;
        }
        all
    })
}

fn add_chunk<Key: Hash + Eq>(
    heap: &Heap,
    column: &Column,
    key: &impl Fn(u64, Reachability, u32) -> Key,
    chunk: usize,
    mut sums: FxHashMap<Key, Mass>,
) -> FxHashMap<Key, Mass> {
    let (columns, stacks) = (&heap.columns, heap.stacks());
    let run = heap.facts.sampling_bytes.map(|sampling_bytes| Run { uptime_ms: 0, sampling_bytes });
    let [traces, values, levels, sizes] =
        [&columns.trace, column, &columns.level, &columns.shallow].map(|column| column.chunk(chunk));
    traces.for_each(|at, trace| {
        let (reachability, size) = (Reachability::ALL[levels.get(at) as usize], sizes.get(at));
        let mass = sums.entry(key(values.get(at), reachability, trace as u32)).or_default();
        mass.amount += Amount::one(size);
        match run {
            // Other JVMs that record sites give every object its whole stack.
            None => mass.weight += Amount::one(size),
            Some(run) if stacks.get(trace as u32).is_sampled => {
                let bytes = (run.weight(size) as u64).min(1 << 36).max(size);
                mass.weight += Amount { objects: (bytes / size.max(1)).max(1), bytes };
            }
            Some(_) => {}
        }
    });
    sums
}

fn heaviest(weights: BTreeMap<u32, f64>) -> Option<(u32, f64)> {
    weights.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}

impl Line<'_> {
    fn site(mut self, frame: u32, stacks: &Stacks) -> Site {
        let (mut frames, half) = (vec![frame], self.stacks.iter().map(|stack| stack.1).sum::<f64>() / 2.0);
        loop {
            let (depth, mut callers) = (frames.len(), BTreeMap::new());
            self.stacks.retain(|(stack, _)| stack.len() > depth && stack[depth - 1] == frames[depth - 1]);
            self.stacks.iter().for_each(|(stack, bytes)| *callers.entry(stack[depth]).or_default() += bytes);
            let Some((caller, _)) = heaviest(callers).filter(|&(_, bytes)| bytes > half) else { break };
            frames.push(caller);
        }
        let named = |frame: u32| stacks.frames[frame as usize].clone();
        Site {
            bytes: self.bytes.round() as u64,
            objects: (self.objects.round() as u64).max(1),
            inside: heaviest(self.inside).filter(|&(_, bytes)| 2.0 * bytes > self.bytes).map(|inside| named(inside.0)),
            estimated: self.estimated,
            caller_unknown: !self.caller_known && !named(frame).is_written(),
            frames: frames.into_iter().map(named).collect(),
        }
    }
}

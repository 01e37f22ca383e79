//! A breadth-first search from the roots, which gives each object its reachability and a shortest root path.
//!
//! It runs in *stages*, from what lasts longest: static fields and the JVM's own roots, threads' fields, thread-local
//! values, stacks, and then each kind of `Reference` from the strongest to the weakest. So an object has the path that
//! would remain if every request ended, even while a request has it closer at hand. The paths form the *search tree*.
//!
//! All cores read the references of a *wave* of objects, and leave out those to objects already seen. One core then follows
//! the rest in order, so the tree is the same on any number of cores.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::bits::{Bits, SharedBits};
use super::edges::Edges;
use super::model::{Reachability, Root, RootKind, Slot};
use crate::dump::classes::{ClassId, Classes};
use crate::memory::{Array, Memory, prefetch};
use crate::store::CHUNK;

/// Other threads may make this much garbage between the last collection and the dump of an `OutOfMemoryError`.
const STRAY_GARBAGE: usize = 16;

/// Objects in a wave, and in the part of it that one worker reads.
const WAVE: usize = 64 * PART;
const PART: usize = 512;
/// Fewer objects than these are not worth the other cores' waking, and not worth a wave at all.
const FEW_FOR_ALL_CORES: usize = 4 * PART;
const FEW_FOR_A_WAVE: usize = 8;
/// The references that a part has room for. The rest are read as they are followed.
const PART_ROOM: usize = 16 * PART;
/// A stage adds at most one object in this many to the upper ones.
const UPPER: usize = 128;

pub struct SearchTree {
    /// 0 for roots and for unreachable objects.
    pub parent: Array<u32>,
    /// The slot of the parent's reference.
    pub slot: Array<u8>,
    pub level: Array<u8>,
    /// Objects that have a reference to them besides the one from their parent.
    pub shared: Bits,
    /// The first objects of each stage.
    pub upper: Vec<u32>,
}

impl SearchTree {
    /// Whether a reference is as strong as its target. Only those count towards ownership.
    #[inline(always)]
    pub fn owns(&self, source: usize, target: usize, slot: Slot) -> bool {
        let through = self.level[source].max(slot.strength() as u8);
        through == 0 || (through == self.level[target] && through != Reachability::Unreachable as u8)
    }
}

/// The objects to expand next. Many are kept as bits, which sorts them: the search then streams through the
/// arrays instead of jumping about, which matters in memory and decides everything once they are spilled.
struct Frontier {
    few: Vec<u32>,
    many: Bits,
    overflowed: bool,
    limit: usize,
}

impl Frontier {
    fn new(objects: usize) -> Self {
        Self { few: Vec::new(), many: Bits::new(objects), overflowed: false, limit: objects / 512 + 64 }
    }

    #[inline(always)]
    fn push(&mut self, object: u32) {
        if self.few.len() < self.limit {
            self.few.push(object);
        } else {
            self.overflowed = true;
            self.many.set(object as usize);
        }
    }

    #[inline(always)]
    fn drain(&mut self, mut visit: impl FnMut(usize)) {
        if std::mem::take(&mut self.overflowed) {
            self.few.iter().for_each(|&object| self.many.set(object as usize));
            self.many.iter().for_each(visit);
            self.many.clear();
        } else {
            self.few.iter().for_each(|&object| visit(object as usize));
        }
        self.few.clear();
    }
}

/// The references to follow from one part of a wave. A target of 0 stands for all references of the source.
#[derive(Default)]
struct Part {
    room: Vec<Reference>,
    count: usize,
}

impl Part {
    fn read(&mut self, sources: &[u32], edges: &Edges, seen: &Bits, shared: &SharedBits, weakest: Slot) {
        let mut count = 0;
        for (at, &source) in sources.iter().enumerate() {
            edges.prefetch(&sources[at..]);
            let (mut targets, mut slots) = edges.of(source as usize);
            let fits = count + targets.len() <= PART_ROOM;
            if !fits {
                (targets, slots) = (&[], &[]);
            }
            if self.room.len() <= count + targets.len() {
                self.room.resize(count + targets.len() + PART, Reference::default());
            }
            let room = &mut self.room[..];
            room[count] = Reference { source, target: 0, slot: 0 };
            count += usize::from(!fits);
            for (&target, &slot) in targets.iter().zip(slots) {
                let is_known = seen.has(target as usize) & (slot <= weakest.0);
                room[count] = Reference { source, target, slot };
                count += usize::from(!is_known);
                if is_known & !shared.has(target as usize) {
                    shared.set(target as usize);
                }
            }
        }
        self.count = count;
    }
}

struct Search<'a> {
    edges: &'a Edges,
    tree: SearchTree,
    seen: Bits,
    /// It goes to `tree` at the end.
    shared: SharedBits,
    parts: Vec<Part>,
    /// How many upper objects there may be by the end of this stage.
    most_upper: usize,
    next: Frontier,
    /// References left for a later stage, by their slot from [`Slot::LOCAL`] on.
    deferred: [Vec<(u32, u32)>; 5],
}

impl Search<'_> {
    #[inline(always)]
    fn reach(&mut self, source: u32, target: u32, slot: u8) {
        if self.seen.insert(target as usize) {
            self.tree.parent[target as usize] = source;
            self.tree.slot[target as usize] = slot;
            self.next.push(target);
        } else {
            self.shared.set_alone(target as usize);
        }
    }

    fn root(&mut self, object: u32) {
        if !self.seen.has(object as usize) {
            self.reach(0, object, Slot::ROOT.0);
        }
    }

    /// Follows references up to the slot `weakest` until nothing new is found.
    fn expand(&mut self, current: &mut Frontier, weakest: Slot) {
        let in_a_stage = 16 + self.edges.objects() / UPPER;
        self.most_upper = (self.tree.upper.len() + in_a_stage).min(4 * in_a_stage);
        while !self.next.few.is_empty() {
            self.step(current, weakest);
        }
    }

    /// The first three stages.
    fn expand_durable(&mut self, current: &mut Frontier, roots: &[Root], thread_locals: &[Reference]) {
        // A thread is a root of its own, whatever static field leads to it.
        let threads = roots.iter().filter(|root| root.kind == RootKind::Thread).map(|root| root.object.0);
        let threads: Vec<u32> = threads.filter(|&thread| self.seen.insert(thread as usize)).collect();
        let is_first = |reference: &&Reference| self.seen.insert(reference.target as usize);
        let thread_locals: Vec<&Reference> = thread_locals.iter().filter(is_first).collect();
        for root in roots.iter().filter(|root| root.kind.is_durable() || root.kind == RootKind::Assumed) {
            self.root(root.object.0);
        }
        self.expand(current, Slot::DEFINED);
        for thread in threads {
            self.tree.slot[thread as usize] = Slot::ROOT.0;
            self.next.push(thread);
        }
        self.expand(current, Slot::DEFINED);
        for &Reference { source, target, slot } in thread_locals {
            (self.tree.parent[target as usize], self.tree.slot[target as usize]) = (source, slot);
            self.next.push(target);
        }
        self.expand(current, Slot::DEFINED);
    }

    #[inline(always)]
    fn step(&mut self, current: &mut Frontier, weakest: Slot) {
        if self.next.overflowed {
            std::mem::swap(current, &mut self.next);
        } else {
            std::mem::swap(&mut current.few, &mut self.next.few);
        }
        if current.few.len() >= FEW_FOR_A_WAVE {
            return self.step_in_waves(current, weakest);
        }
        for &source in &current.few {
            self.note(&[source], weakest);
            self.follow_all(source, weakest);
        }
        current.few.clear();
    }

    #[inline(never)]
    fn step_in_waves(&mut self, current: &mut Frontier, weakest: Slot) {
        let mut wave = Vec::with_capacity(if current.overflowed { WAVE } else { current.few.len() });
        current.drain(|source| {
            wave.push(source as u32);
            if wave.len() == WAVE {
                self.follow_wave(&wave, weakest);
                wave.clear();
            }
        });
        self.follow_wave(&wave, weakest);
    }

    #[inline(never)]
    fn follow_wave(&mut self, wave: &[u32], weakest: Slot) {
        let mut all_parts = std::mem::take(&mut self.parts);
        let parts = &mut all_parts[..wave.len().div_ceil(PART)];
        let read = |(part, sources): (&mut Part, _)| part.read(sources, self.edges, &self.seen, &self.shared, weakest);
        if wave.len() < FEW_FOR_ALL_CORES {
            parts.iter_mut().zip(wave.chunks(PART)).for_each(read);
        } else {
            parts.par_iter_mut().zip(wave.par_chunks(PART)).for_each(read);
        }
        self.note(wave, weakest);
        for part in &*parts {
            let references = &part.room[..part.count];
            for (at, &reference) in references.iter().enumerate() {
                if let Some(later) = references.get(at + 24) {
                    prefetch(&self.tree.parent, later.target as usize);
                    prefetch(&self.tree.slot, later.target as usize);
                }
                if reference.target == 0 {
                    self.follow_all(reference.source, weakest);
                } else {
                    self.follow(reference, weakest);
                }
            }
        }
        self.parts = all_parts;
    }

    /// For objects whose references are being followed.
    #[inline(always)]
    fn note(&mut self, objects: &[u32], weakest: Slot) {
        if weakest > Slot::LOCAL {
            for &object in objects {
                self.tree.level[object as usize] = weakest.strength() as u8;
            }
        } else if self.tree.upper.len() < self.most_upper {
            self.tree.upper.extend(objects.iter().take(self.most_upper - self.tree.upper.len()));
        }
    }

    #[inline(always)]
    fn follow_all(&mut self, source: u32, weakest: Slot) {
        let (targets, slots) = self.edges.of(source as usize);
        for (&target, &slot) in targets.iter().zip(slots) {
            self.follow(Reference { source, target, slot }, weakest);
        }
    }

    #[inline(always)]
    fn follow(&mut self, Reference { source, target, slot }: Reference, weakest: Slot) {
        if slot <= weakest.0 {
            self.reach(source, target, slot);
        } else {
            self.deferred[usize::from(slot - Slot::LOCAL.0)].push((source, target));
        }
    }

    /// Makes a root of each of `orphans` that nothing reaches, unless that would revive a class. Returns those that
    /// would, each with its classes.
    fn adopt(&mut self, missing: Missing, current: &mut Frontier, roots: &mut Vec<Root>) -> Vec<Refused> {
        const PATIENCE: usize = 1000;
        let mut refused = Vec::new();
        for &orphan in missing.orphans {
            if self.seen.has(orphan as usize) {
                continue;
            }
            // A value that pins its own class does so within a few steps.
            let (mut near, mut done) = (vec![orphan], 0);
            while done < near.len() && near.len() < PATIENCE {
                let (targets, slots) = self.edges.of(near[done] as usize);
                let strong = targets.iter().zip(slots).take(PATIENCE / 16).filter(|edge| *edge.1 < Slot::SOFT.0);
                near.extend(strong.map(|edge| *edge.0).filter(|&target| !self.seen.has(target as usize)));
                done += 1;
            }
            near.retain(|&object| object <= missing.classes.dumped);
            if near.is_empty() {
                roots.push(Root::plain(orphan, RootKind::Jvm));
                self.root(orphan);
            } else {
                refused.push(Refused { orphan, classes: near });
            }
        }
        self.expand(current, Slot::DEFINED);
        refused
    }

    /// For a dump that lost its roots: makes roots of what nothing refers to, and then of the cycles left.
    fn assume_roots(&mut self, current: &mut Frontier, roots: &mut Vec<Root>) {
        let objects = self.edges.objects();
        let mut referred = Bits::new(objects);
        self.edges.all_targets().iter().for_each(|&target| referred.set(target as usize));
        for object in referred.others(objects).filter(|&object| !self.seen.has(object)).collect::<Vec<_>>() {
            roots.push(Root::plain(object as u32, RootKind::Assumed));
            self.root(object as u32);
        }
        self.expand(current, Slot::LOCAL);
        let mut weakly_held = Bits::new(objects);
        let mut pending: Vec<u32> = self.deferred.iter().flatten().map(|edge| edge.1).collect();
        while let Some(object) = pending.pop() {
            if !self.seen.has(object as usize) && weakly_held.insert(object as usize) {
                pending.extend(self.edges.of(object as usize).0);
            }
        }
        for object in weakly_held.others(objects) {
            if !self.seen.has(object) {
                roots.push(Root::plain(object as u32, RootKind::Assumed));
                self.root(object as u32);
                self.expand(current, Slot::LOCAL);
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Reference {
    pub source: u32,
    pub target: u32,
    pub slot: u8,
}

/// An orphan that would keep classes alive.
struct Refused {
    orphan: u32,
    classes: Vec<u32>,
}

/// What a dump leaves out.
#[derive(Clone, Copy)]
pub struct Missing<'a> {
    pub roots: bool,
    /// Objects that a class object holds, with no record of that.
    pub orphans: &'a [u32],
    pub classes: &'a Classes,
    /// Whether an object can be unreachable only as garbage, and never because the JVM holds it with no record.
    pub is_garbage: &'a (dyn Fn(usize) -> bool + Sync),
}

/// `roots` gains those that make up for what is `missing`. `thread_locals` lead from threads to their maps of such values.
pub fn search(
    memory: &Memory,
    edges: &Edges,
    roots: &mut Vec<Root>,
    thread_locals: &[Reference],
    missing: Missing,
) -> SearchTree {
    let (tree, refused) = search_once(memory, edges, roots, thread_locals, missing);
    let pinning = alive_after_all(edges, &tree, refused, missing);
    if pinning.is_empty() {
        return tree;
    }
    drop(tree);
    roots.extend(pinning.into_iter().map(|orphan| Root::plain(orphan, RootKind::Jvm)));
    search_once(memory, edges, roots, thread_locals, missing).0
}

/// The orphans that are alive, though they keep classes alive that nothing else does. The dump doesn't say which class
/// object holds an orphan, and the class may be one of those that it would revive.
fn alive_after_all(edges: &Edges, tree: &SearchTree, mut refused: Vec<Refused>, missing: Missing) -> Vec<u32> {
    let looks_dead = |object: u32| tree.level[object as usize] > Reachability::Soft as u8;
    refused.iter_mut().for_each(|refused| refused.classes.retain(|&class| looks_dead(class)));
    refused.retain(|refused| !refused.classes.is_empty());
    if refused.is_empty() {
        return Vec::new();
    }
    let (mut explained, mut pending) = (Bits::new(edges.objects()), Vec::from_iter(refused.iter().map(|it| it.orphan)));
    while let Some(object) = pending.pop() {
        if looks_dead(object) && explained.insert(object as usize) {
            pending.extend(edges.of(object as usize).0);
        }
    }
    let is_unreachable = |&object: &usize| tree.level[object] == Reachability::Unreachable as u8;
    let mut garbage = explained.others(edges.objects()).filter(is_unreachable).filter(|&at| (missing.is_garbage)(at));
    // A dump of live objects has no dead classes. In any other, a class that has seen several copies of another come
    // and go outlives them.
    let has_garbage = garbage.nth(STRAY_GARBAGE).is_some();
    refused.retain(|refused| !has_garbage || has_copies(missing.classes, &refused.classes));
    refused.into_iter().map(|refused| refused.orphan).collect()
}

/// Whether two of the class objects have the same name.
fn has_copies(classes: &Classes, objects: &[u32]) -> bool {
    let mut by_name = FxHashMap::default();
    objects.iter().any(|&object| *by_name.entry(&classes[ClassId(object)].name).or_insert(object) != object)
}

fn search_once(
    memory: &Memory,
    edges: &Edges,
    roots: &mut Vec<Root>,
    thread_locals: &[Reference],
    missing: Missing,
) -> (SearchTree, Vec<Refused>) {
    let objects = edges.objects();
    let (parent, slot, level) = (memory.zeroed(objects), memory.zeroed(objects), memory.zeroed(objects));
    let tree = SearchTree { parent, slot, level, shared: Bits::new(0), upper: Vec::new() };
    let (shared, parts) = (SharedBits::new(Bits::new(objects)), (0..WAVE / PART).map(|_| Part::default()).collect());
    let (seen, next, mut current) = (Bits::new(objects), Frontier::new(objects), Frontier::new(objects));
    let mut search = Search { edges, tree, seen, shared, parts, most_upper: 0, next, deferred: Default::default() };
    search.seen.set(0);

    search.expand_durable(&mut current, roots, thread_locals);
    let refused = search.adopt(missing, &mut current, roots);
    for (stage, slot) in [Slot::LOCAL, Slot::SOFT, Slot::WEAK, Slot::FINAL, Slot::PHANTOM].into_iter().enumerate() {
        for (source, target) in std::mem::take(&mut search.deferred[stage]) {
            search.reach(source, target, slot.0);
        }
        search.expand(&mut current, slot);
        if slot == Slot::LOCAL {
            roots.iter().for_each(|root| search.root(root.object.0));
            search.expand(&mut current, slot);

            if missing.roots {
                search.assume_roots(&mut current, roots);
            }
        }
    }
    let Search { mut tree, seen, shared, .. } = search;
    tree.level.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, levels)| {
        for garbage in seen.others_in(chunk, objects) {
            levels[garbage % CHUNK] = Reachability::Unreachable as u8;
            edges.of(garbage).0.iter().for_each(|&target| shared.set(target as usize));
        }
    });
    tree.shared = shared.finish();
    (tree, refused)
}

/// The objects, each after its parent and otherwise in their own order, so that a pass over them is nearly
/// sequential. A dominator is an ancestor in the search tree, so it comes before what it dominates too.
pub fn top_down(memory: &Memory, parent: &[u32]) -> Array<u32> {
    let (mut order, mut placed) = (memory.zeroed::<u32>(parent.len() - 1), Bits::new(parent.len()));
    placed.set(0);
    let (out, mut end) = (&mut order[..], 0);
    for object in 1..parent.len() {
        let (start, mut climber) = (end, object);
        while placed.insert(climber) {
            out[end] = climber as u32;
            end += 1;
            climber = parent[climber] as usize;
        }
        if end - start > 1 {
            out[start..end].reverse();
        }
    }
    order
}

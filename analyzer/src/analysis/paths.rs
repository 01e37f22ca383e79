//! Root paths to one object, or merged for all instances of a class.

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::threads::RootFacts;
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::paths::Path;
use crate::heap::routes::{Origin, Route, Routes};
use crate::heap::{Heap, task};
use crate::memory::Memory;

/// The paths of so many of the largest routes are worked out even if fewer are shown, since some turn out alike.
const ROUTES_TO_MERGE: usize = 20_000;
/// How many references are followed for them, in all. One chain may have millions.
const MOST_REFERENCES: u64 = 30_000_000;

#[derive(Default, Serialize)]
pub struct Paths {
    pub target: String,
    /// The object, or the class's instances.
    pub total: Amount,
    pub unreachable: u64,
    pub paths: Vec<Counted>,
    /// The reachable instances that are on none of `paths`.
    pub on_other_paths: Amount,
    /// The reachable instances by root, thread and method, largest first.
    pub roots: Vec<CountedRoot>,
    /// The reachable instances that are under none of `roots`.
    pub under_other_roots: Amount,
}

#[derive(Serialize)]
pub struct Counted {
    #[serde(flatten)]
    pub path: Path,
    /// The instances that are held this way.
    pub objects: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct CountedRoot {
    #[serde(flatten)]
    pub root: RootFacts,
    pub objects: u64,
    pub bytes: u64,
}

/// The instances on one route.
struct Group {
    route: Route,
    first: ObjectId,
    amount: Amount,
}

impl Paths {
    /// `target` is an object's id or a class's name.
    pub fn to(heap: &Heap, target: &str, top: usize) -> Result<Self> {
        if heap.is_object_id(target) {
            let object = heap.find(target)?;
            let (total, paths) = (Amount::one(heap.shallow(object)), heap.paths(object, top));
            let paths: Vec<_> =
                paths.into_iter().map(|path| Counted { path, objects: 1, bytes: total.bytes }).collect();
            let target = format!("{} 0x{:x}", heap.class(object).name, heap.address(object));
            return Ok(Self { target, total, unreachable: paths.is_empty().into(), paths, ..Self::default() });
        }
        let (classes, mut wanted) = (heap.find_classes(target)?, vec![false; heap.classes().count()]);
        classes.iter().for_each(|class| wanted[class.0 as usize] = true);
        let tallies = || heap.facts.tallies.iter().filter(|tally| wanted[tally.class.0 as usize]);
        let total: Amount = tallies().map(|tally| tally.amount).sum();
        let unreachable =
            tallies().filter(|tally| tally.reachability == Reachability::Unreachable).map(|t| t.amount.objects).sum();
        let groups = by_route(heap, &wanted, &Memory::default());
        let (paths, on_other_paths) = merged_paths(heap, &groups, top);
        let (roots, under_other_roots) = by_root(heap, &groups, top);
        let target = heap.classes()[classes[0]].stable_name().into();
        Ok(Self { target, total, unreachable, paths, on_other_paths, roots, under_other_roots })
    }
}

/// Largest first.
fn by_route(heap: &Heap, wanted: &[bool], memory: &Memory) -> Vec<Group> {
    let (mut routes, mut groups) = (Routes::new(heap, memory), FxHashMap::default());
    for chunk in 0..heap.columns.class.chunk_count() {
        task::advance("Following root paths", chunk, heap.columns.class.chunk_count());
        let found = heap.columns.class.find_in(chunk, |class| wanted[class as usize]);
        let instances = found.into_iter().filter_map(|at| ObjectId(at).some());
        for object in instances.filter(|&object| heap.reachability(object) != Reachability::Unreachable) {
            let id = routes.to(object);
            let new = || Group { route: routes.all[id as usize], first: object, amount: Amount::default() };
            groups.entry(id).or_insert_with(new).amount += Amount::one(heap.shallow(object));
        }
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_key(|group| (Reverse(group.amount.bytes), group.first));
    groups
}

/// The first `top` paths, and what is on all others.
fn merged_paths(heap: &Heap, groups: &[Group], top: usize) -> (Vec<Counted>, Amount) {
    let (mut paths, mut by_shape) = (Vec::<Counted>::new(), FxHashMap::default());
    let (mut others, mut followed) = (Amount::default(), 0);
    for (rank, &Group { route, first, amount }) in groups.iter().enumerate() {
        task::step("Merging root paths", rank, groups.len());
        let is_wanted = route.is_exact && rank < top.max(ROUTES_TO_MERGE) && followed < MOST_REFERENCES;
        let Some(path) = is_wanted.then(|| heap.path(first)).flatten() else {
            others += amount;
            continue;
        };
        followed += path.length;
        let at = *by_shape.entry((route.origin, path.strength, path.shape())).or_insert(paths.len());
        match paths.get_mut(at) {
            Some(same) => (same.objects, same.bytes) = (same.objects + amount.objects, same.bytes + amount.bytes),
            None => paths.push(Counted { path, objects: amount.objects, bytes: amount.bytes }),
        }
    }
    paths.sort_by_key(|counted| (counted.path.strength, Reverse(counted.bytes)));
    others += paths.drain(top.min(paths.len())..).map(|Counted { objects, bytes, .. }| Amount { objects, bytes }).sum();
    (paths, others)
}

/// The first `top` roots, and what is under all others.
fn by_root(heap: &Heap, groups: &[Group], top: usize) -> (Vec<CountedRoot>, Amount) {
    let mut amounts = FxHashMap::<Origin, Amount>::default();
    for group in groups {
        *amounts.entry(group.route.origin).or_default() += group.amount;
    }
    let mut amounts = Vec::from_iter(amounts);
    amounts.sort_by_key(|(origin, amount)| (Reverse(amount.bytes), origin.kind, origin.thread, origin.frame));
    let others = amounts.drain(top.min(amounts.len())..).map(|(_, amount)| amount).sum();
    let counted = |(origin, Amount { objects, bytes }): (Origin, Amount)| {
        let thread = origin.thread.map(|at| heap.thread_name(heap.facts.threads[at as usize].object));
        let frame = origin.frame.map(|at| heap.stacks().frames[at as usize].clone());
        CountedRoot { root: RootFacts { kind: origin.kind, thread, frame }, objects, bytes }
    };
    (amounts.into_iter().map(counted).collect(), others)
}

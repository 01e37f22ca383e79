//! Sorts objects by how they are held: from which root, and through which classes and fields.
//!
//! The owner tree does that too, but it merges all threads, and sums up what is small. Here every object counts.

use rustc_hash::FxHashMap;

use super::Heap;
use super::collections::Role;
use crate::graph::model::{ObjectId, Root, RootKind, Slot};
use crate::memory::{Array, Memory};

/// Beyond so many routes, or so many steps on one, objects are told apart only by their roots.
const MOST_ROUTES: usize = 1 << 20;
const MOST_STEPS: u16 = 1024;
/// How far back a step is looked for, to see that a route goes round in a recursive structure.
const LONGEST_ROUNDS: usize = 16;

/// Where a path starts. Locals of one thread at one line are one origin.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub kind: RootKind,
    /// Indexes the threads.
    pub thread: Option<u32>,
    /// Indexes the frames of [`Heap::stacks`].
    pub frame: Option<u32>,
}

/// A reference: its source's class, its slot, and its target's class.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Hop {
    from: u32,
    slot: Slot,
    to: u32,
}

/// Indexes the routes. 0 is none.
pub type RouteId = u32;

/// A path without its objects, and without the lengths of its chains.
#[derive(Clone, Copy)]
pub struct Route {
    pub origin: Origin,
    /// False for the one route of an origin that stands for all its paths beyond the limits.
    pub is_exact: bool,
    before: RouteId,
    hop: Hop,
    steps: u16,
}

pub struct Routes<'a> {
    heap: &'a Heap,
    pub all: Vec<Route>,
    /// By object, once it is known.
    of_object: Array<RouteId>,
    /// By class: a number that is equal for classes of one name.
    names: Vec<u32>,
    starts: FxHashMap<(Origin, Option<u32>), RouteId>,
    continuations: FxHashMap<(RouteId, Hop), RouteId>,
    unknown: Vec<ObjectId>,
}

impl<'a> Routes<'a> {
    pub fn new(heap: &'a Heap, memory: &Memory) -> Self {
        let mut by_name = FxHashMap::default();
        let names = heap.classes().iter().map(|(id, class)| *by_name.entry(class.stable_name()).or_insert(id.0));
        let origin = Origin { kind: RootKind::Assumed, thread: None, frame: None };
        Self {
            heap,
            all: vec![Route { origin, is_exact: false, before: 0, hop: Hop::default(), steps: 0 }],
            of_object: memory.zeroed(heap.facts.objects),
            names: names.collect(),
            starts: FxHashMap::default(),
            continuations: FxHashMap::default(),
            unknown: Vec::new(),
        }
    }

    /// The route of [`Heap::path`] to an object that is reachable.
    pub fn to(&mut self, object: ObjectId) -> RouteId {
        let mut above = Some(object);
        while let Some(link) = above.filter(|link| self.of_object[link.index()] == 0) {
            self.unknown.push(link);
            above = self.heap.parent(link);
        }
        while let Some(link) = self.unknown.pop() {
            self.of_object[link.index()] = self.step(above, link);
            above = Some(link);
        }
        self.of_object[object.index()]
    }

    /// Class objects get numbers of their own.
    fn name(&self, object: ObjectId) -> u32 {
        match self.heap.as_class(object) {
            Some(class) => !self.names[class.0 as usize],
            None => self.names[self.heap.class_id(object).0 as usize],
        }
    }

    fn step(&mut self, parent: Option<ObjectId>, object: ObjectId) -> RouteId {
        let heap = self.heap;
        let slot = parent.map_or(Slot::ROOT, |parent| heap.slot_between(parent, object));
        let Some(parent) = parent.filter(|_| slot != Slot::LOCAL) else {
            let origin = heap.root_of(object, parent).map_or(self.all[0].origin, |root| self.origin(root));
            return self.start(origin, Some(self.name(object)));
        };
        let (before, hop) =
            (self.of_object[parent.index()], Hop { from: self.name(parent), slot, to: self.name(object) });
        if let Some(&known) = self.continuations.get(&(before, hop)) {
            return known;
        }
        let so_far = self.all[before as usize];
        if !so_far.is_exact || so_far.steps == MOST_STEPS || self.all.len() >= MOST_ROUTES {
            return self.start(so_far.origin, None);
        }
        let [from, to] = [parent, object].map(|end| heap.role(heap.class_id(end)));
        let is_next_node =
            from == Role::Node && to == from && heap.leads_inside(from, heap.label(parent, object, slot), to);
        let earlier =
            std::iter::successors(Some(before), |&at| Some(self.all[at as usize].before)).take(LONGEST_ROUNDS);
        let mut rounds = earlier.filter(|&at| self.all[at as usize].hop == hop);
        // Collections nest without being recursive, so only a step that has been taken twice is folded.
        let folded = if is_next_node { Some(before) } else { rounds.next().filter(|_| rounds.next().is_some()) };
        let route = folded.unwrap_or_else(|| self.add(Route { before, hop, steps: so_far.steps + 1, ..so_far }));
        self.continuations.insert((before, hop), route);
        route
    }

    fn origin(&self, root: &Root) -> Origin {
        let (heap, stacks) = (self.heap, self.heap.stacks());
        let frame = root.thread.zip(root.frame).and_then(|(thread, depth)| {
            let stack = stacks.get(heap.facts.threads[thread as usize].trace).stack;
            stacks.stacks[stack as usize].get(depth as usize).copied()
        });
        Origin { kind: root.kind, thread: root.thread, frame }
    }

    /// With no `name`, the route that is not exact.
    fn start(&mut self, origin: Origin, name: Option<u32>) -> RouteId {
        if let Some(&known) = self.starts.get(&(origin, name)) {
            return known;
        }
        let route = self.add(Route { origin, is_exact: name.is_some(), ..self.all[0] });
        self.starts.insert((origin, name), route);
        route
    }

    fn add(&mut self, route: Route) -> RouteId {
        self.all.push(route);
        self.all.len() as RouteId - 1
    }
}

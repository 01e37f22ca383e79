//! The collectors against a model of the object graph, with no JDK.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rjvm_heap::metadata::PERMANENT;
use rjvm_heap::object::{ELEMENTS_OFFSET, reference};
use rjvm_heap::*;

const ROOTS: usize = 64;

/// Serial, Parallel, ParNew, and the concurrent collector under each young one.
fn collectors() -> [Config; 5] {
    [(1, 1, None), (3, 3, None), (3, 1, None), (3, 1, Some(50)), (1, 1, Some(50))].map(
        |(young_workers, full_workers, initiating_percent)| Config {
            young_workers,
            full_workers,
            initiating_percent,
            ..Config::default()
        },
    )
}

type Object = ObjectRef<'static>;

/// The mock decides when to collect, and reads its roots again afterwards.
fn no_collection() -> &'static NoCollection {
    unsafe { NoCollection::assumed() }
}

#[derive(Default)]
struct Counts {
    cycles: usize,
    abandoned_cycles: usize,
    young: usize,
    full: usize,
    promotion_failures: usize,
}

impl Observer for Counts {
    fn promotion_failed(&mut self) {
        self.promotion_failures += 1;
    }

    fn cycle_abandoned(&mut self) {
        self.abandoned_cycles += 1;
    }

    fn ended(&mut self, collection: Collection, _: &Usage) {
        *if collection == Collection::Young { &mut self.young } else { &mut self.full } += 1;
    }
}

struct Roots(Vec<Slot>);

impl Host for Roots {
    fn strong_roots(&mut self, _: rjvm_heap::Extent, visit: &mut dyn FnMut(Slot)) {
        self.0.iter().copied().for_each(visit);
    }

    fn weak_roots(&mut self, _: rjvm_heap::Extent, _: &mut dyn FnMut(Slot)) {}

    fn soft_clock(&self) -> i64 {
        0
    }
}

struct MockVm {
    heap: Heap,
    tlab: Tlab,
    roots: Roots,
    counts: Counts,
}

impl MockVm {
    fn new(max_size: usize, max_tenuring_threshold: usize, collector: Config) -> MockVm {
        let config = Config {
            initial_size: max_size / 2,
            max_size,
            survivor_ratio: 4,
            max_tenuring_threshold,
            verify: true,
            ..collector
        };
        let cells = Vec::leak(vec![0u32; ROOTS + 1]);
        let roots =
            Roots(cells.iter_mut().map(|cell| unsafe { Slot::at(std::ptr::from_mut(cell) as usize) }).collect());
        MockVm { heap: Heap::new(config).unwrap(), tlab: Tlab::default(), roots, counts: Counts::default() }
    }

    fn shape(&self, kind: ShapeKind, size: usize, references: Option<Range<u32>>) -> &'static Shape {
        let place = PERMANENT.allocate_shape(size_of::<Shape>()) as *mut Shape;
        let shape = unsafe {
            place.write(Shape::new(kind, size, Vec::leak(references.into_iter().collect())));
            &*place
        };
        self.heap.add_shape(shape, rjvm_heap::Lifespan::Permanent);
        shape
    }

    /// Puts a new object in a root.
    fn allocate(&mut self, root: usize, shape: &'static Shape, length: usize) -> Option<Object> {
        let size = if length > 0 { shape.array_size(length) } else { shape.size as usize };
        let address = self.heap.allocate(&self.tlab, size).or_else(|| {
            self.tlab.retire();
            unsafe { self.heap.collect_and_allocate(size, &mut self.roots, &mut self.counts) }.ok()
        })?;
        self.roots.0[root].set(Some(unsafe { ObjectRef::initialize(address, shape, length, no_collection()) }));
        self.root(root)
    }

    fn collect(&mut self, collection: Collection) {
        self.tlab.retire();
        unsafe { self.heap.collect(collection, &mut self.roots, &mut self.counts) }
    }

    /// One step of a concurrent cycle, if the collector has them.
    fn step(&mut self) {
        if self.heap.is_marking() {
            if !self.heap.mark_some() {
                self.tlab.retire();
                unsafe { self.heap.remark(&mut self.roots, &mut self.counts) };
                self.counts.cycles += 1;
            }
        } else if !self.heap.sweep_some() && self.heap.config().initiating_percent.is_some() {
            self.tlab.retire();
            unsafe { self.heap.initial_mark(&mut self.roots) };
        }
    }

    fn root(&self, index: usize) -> Option<Object> {
        self.roots.0[index].object(no_collection())
    }
}

fn slot(object: Object, offset: usize) -> Slot {
    unsafe { object.slot(offset) }
}

/// A node's identity travels in its hash bits, which collections must preserve.
fn id(node: Object) -> u64 {
    node.mark().load(std::sync::atomic::Ordering::Relaxed) >> object::mark::HASH_SHIFT
}

fn edge(node: Object, index: usize) -> Slot {
    slot(node, ELEMENTS_OFFSET + 4 * index)
}

/// Checks every reachable node against the model, and returns their total size.
fn check(vm: &MockVm, model: &HashMap<u64, Vec<Option<u64>>>) -> usize {
    let mut work: Vec<_> = (0..=ROOTS).filter_map(|root| vm.root(root)).collect();
    let mut seen = HashMap::new();
    while let Some(node) = work.pop() {
        if let Some(earlier) = seen.insert(id(node), node) {
            assert_eq!(earlier, node, "a node was copied twice");
            continue;
        }
        for (index, expected) in model[&id(node)].iter().enumerate() {
            assert_eq!(edge(node, index).object(no_collection()).map(id), *expected);
            work.extend(edge(node, index).object(no_collection()));
        }
    }
    seen.values().map(|node| node.size()).sum()
}

#[test]
fn random_graphs_survive_collections() {
    let (mut failures, mut exhaustions, mut cycles, mut abandoned) = (0, 0, 0, 0);
    for (seed, collector) in (0..20).zip(collectors().into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut vm = MockVm::new(1 << 20, [0, 1, 3, 15][seed as usize % 4], collector);
        let pair = vm.shape(ShapeKind::Instance, 24, Some(16..24));
        let array = vm.shape(ShapeKind::ObjectArray, 4, None);
        let mut model = HashMap::new();
        for next in 1..40_000 {
            let length = match random.u32(..1000) {
                0 => random.usize(1..60_000),
                1..300 => random.usize(1..200),
                _ => 0,
            };
            let Some(node) = vm.allocate(ROOTS, if length > 0 { array } else { pair }, length) else {
                assert!(check(&vm, &model) + array.array_size(length) > 600 << 10, "out of memory too early");
                exhaustions += 1;
                vm.roots.0.iter().for_each(|root| root.set(None));
                continue;
            };
            node.mark().fetch_or(next << object::mark::HASH_SHIFT, std::sync::atomic::Ordering::Relaxed);
            model.insert(next, vec![None; if length > 0 { length } else { 2 }]);
            for (from, to) in [(ROOTS, random.usize(..ROOTS)), (random.usize(..ROOTS), random.usize(..=ROOTS))] {
                let Some(source) = vm.root(from) else { continue };
                let edges = model.get_mut(&id(source)).unwrap();
                let index = random.usize(..edges.len());
                edges[index] = vm.root(to).map(id);
                edge(source, index).write(vm.root(to));
            }
            if random.u32(..4) == 0 {
                vm.roots.0[random.usize(..ROOTS)].set(Some(node));
            }
            if random.u32(..100) == 0 {
                vm.step();
            }
            if next % 500 == 0 {
                check(&vm, &model);
            }
        }
        vm.collect(Collection::Full);
        assert_eq!(check(&vm, &model), vm.heap.usage().total().used, "a full collection leaves only what is live");
        assert!(vm.counts.young > 5 && vm.counts.full > 1);
        failures += vm.counts.promotion_failures;
        (cycles, abandoned) = (cycles + vm.counts.cycles, abandoned + vm.counts.abandoned_cycles);
    }
    assert!(cycles > 100 && abandoned > 0, "{cycles} cycles, {abandoned} abandoned");
    assert!(failures > 0 && exhaustions > 0, "the hard paths ran: {failures} failures, {exhaustions} exhaustions");
}

/// Large enough that workers share the work, and race for the same objects.
#[test]
fn wide_graphs_survive_collections() {
    const WIDTH: usize = 40_000;
    for (seed, collector) in (0..).zip(collectors()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut vm = MockVm::new(24 << 20, 2, collector);
        let array = vm.shape(ShapeKind::ObjectArray, 4, None);
        let mut model = HashMap::from([(0, vec![None; WIDTH])]);
        vm.allocate(0, array, WIDTH);
        for next in 1..300_000 {
            let length = if random.u32(..500) == 0 { random.usize(1..3000) } else { random.usize(1..12) };
            let node = vm.allocate(1, array, length).unwrap();
            node.mark().fetch_or(next << object::mark::HASH_SHIFT, std::sync::atomic::Ordering::Relaxed);
            model.insert(next, vec![None; length]);
            let table = vm.root(0).unwrap();
            let [other, third] = [(); 2].map(|()| edge(table, random.usize(..WIDTH)).object(no_collection()));
            let links =
                [(Some(table), Some(node)), (Some(table), Some(node)), (other, third.filter(|_| next % 2 == 0))];
            for (source, target) in links.into_iter().filter_map(|(source, target)| Some((source?, target))) {
                let index = random.usize(..source.length());
                model.get_mut(&id(source)).unwrap()[index] = target.map(id);
                edge(source, index).write(target);
            }
            if next % 100 == 0 {
                vm.step();
            }
            if next % 30_000 == 0 {
                vm.collect(if next % 120_000 == 0 { Collection::Full } else { Collection::Young });
                check(&vm, &model);
            }
        }
        vm.collect(Collection::Full);
        assert_eq!(check(&vm, &model), vm.heap.usage().total().used);
    }
}

#[test]
fn every_element_of_a_huge_array_is_traced() {
    const LENGTH: usize = 6 << 20;
    for collector in collectors() {
        let mut vm = MockVm::new(128 << 20, 1, collector);
        let (array, leaf) = (vm.shape(ShapeKind::ObjectArray, 4, None), vm.shape(ShapeKind::Instance, 16, None));
        vm.allocate(0, array, LENGTH);
        for index in (0..LENGTH).step_by(1024) {
            let element = vm.allocate(1, leaf, 0);
            edge(vm.root(0).unwrap(), index).write(element);
        }
        for collection in [Collection::Young, Collection::Full] {
            vm.collect(collection);
            (0..300).for_each(|_| vm.step());
        }
        vm.collect(Collection::Full);
        assert_eq!(vm.heap.usage().total().used, array.array_size(LENGTH) + LENGTH / 1024 * 16);
    }
}

#[test]
fn a_cycle_frees_old_objects_for_reuse() {
    let mut vm = MockVm::new(1 << 20, 0, collectors()[4].clone());
    let bytes = vm.shape(ShapeKind::PrimitiveArray, 1, None);
    for round in 0..50 {
        vm.allocate(round % 2, bytes, 100_000);
        vm.collect(Collection::Young);
        (0..20).for_each(|_| vm.step());
        assert!(vm.heap.usage().old.used < 250_000);
    }
    assert_eq!(vm.counts.full, 0);
}

#[test]
fn the_heap_shrinks_back_to_its_first_size() {
    let mut vm = MockVm::new(16 << 20, 15, Config::default());
    let (bytes, first) = (vm.shape(ShapeKind::PrimitiveArray, 1, None), vm.heap.usage().total().capacity);
    (0..ROOTS).for_each(|root| _ = vm.allocate(root, bytes, 200_000).unwrap());
    assert!(vm.heap.usage().total().capacity > first);
    vm.roots.0.iter().for_each(|root| root.set(None));
    (0..4).for_each(|_| vm.collect(Collection::Full));
    assert_eq!(vm.heap.usage().total().capacity, first);
}

#[test]
fn objects_are_promoted_at_the_tenuring_threshold() {
    let mut vm = MockVm::new(1 << 20, 3, Config::default());
    let shape = vm.shape(ShapeKind::Instance, 16, None);
    vm.allocate(0, shape, 0);
    for expected in [true, true, true, false] {
        vm.collect(Collection::Young);
        assert_eq!(vm.heap.is_young(vm.root(0).unwrap()), expected);
    }
}

#[test]
fn references_are_cleared_by_strength() {
    for collection in [Collection::Young, Collection::Full] {
        let mut vm = MockVm::new(1 << 20, 15, Config::default());
        let plain = vm.shape(ShapeKind::Instance, 16, None);
        let strengths = [Strength::Soft, Strength::Weak, Strength::Final, Strength::Phantom];
        // The soft reference has a referent of its own; the other three share one.
        for (root, strength) in strengths.into_iter().enumerate() {
            if root < 2 {
                vm.allocate(ROOTS, plain, 0);
            }
            let shape = vm.shape(ShapeKind::Reference(strength), 40, Some(16..28));
            slot(vm.allocate(root, shape, 0).unwrap(), reference::REFERENT).write(vm.root(ROOTS));
        }
        vm.roots.0[ROOTS].set(None);
        let held = |vm: &MockVm| {
            [0, 1, 2, 3].map(|root| slot(vm.root(root).unwrap(), reference::REFERENT).object(no_collection()).is_some())
        };

        vm.collect(collection);
        assert_eq!(held(&vm), [true, false, true, true]);
        let pending: HashSet<_> = std::iter::successors(vm.heap.pending().object(no_collection()), |&entry| {
            slot(entry, reference::DISCOVERED).object(no_collection())
        })
        .collect();
        assert_eq!(pending, [1, 2].map(|root| vm.root(root).unwrap()).into());

        slot(vm.root(2).unwrap(), reference::REFERENT).set(None);
        vm.collect(collection);
        assert_eq!(held(&vm), [true, false, false, false]);

        let array = vm.shape(ShapeKind::PrimitiveArray, 1, None);
        assert_eq!(vm.allocate(ROOTS, array, 2 << 20), None);
        assert_eq!(held(&vm), [false; 4], "soft references go before memory runs out");
    }
}

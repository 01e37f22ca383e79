//! The collectors against a model of the object graph, with no JDK.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rjvm_heap::memory::CLASS_SPACE;
use rjvm_heap::object::{ELEMENTS_OFFSET, reference};
use rjvm_heap::*;

const ROOTS: usize = 64;

#[derive(Default)]
struct Counts {
    young: usize,
    full: usize,
    promotion_failures: usize,
}

impl Observer for Counts {
    fn promotion_failed(&mut self) {
        self.promotion_failures += 1;
    }

    fn ended(&mut self, collection: Collection, _: &Usage) {
        *if collection == Collection::Young { &mut self.young } else { &mut self.full } += 1;
    }
}

struct Roots(Vec<Slot>);

impl Host for Roots {
    fn strong_roots(&mut self, visit: &mut dyn FnMut(Slot)) {
        self.0.iter().copied().for_each(visit);
    }

    fn weak_roots(&mut self, _: &mut dyn FnMut(Slot)) {}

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
    fn new(max_size: usize, max_tenuring_threshold: usize) -> MockVm {
        let config = Config {
            initial_size: max_size / 2,
            max_size,
            young_size: None,
            new_ratio: 2,
            survivor_ratio: 4,
            max_tenuring_threshold,
            verify: true,
        };
        let cells = Vec::leak(vec![0u32; ROOTS + 1]);
        let roots =
            Roots(cells.iter_mut().map(|cell| unsafe { Slot::at(std::ptr::from_mut(cell) as usize) }).collect());
        MockVm { heap: Heap::new(config).unwrap(), tlab: Tlab::default(), roots, counts: Counts::default() }
    }

    fn shape(&self, kind: ShapeKind, size: usize, references: Option<Range<u32>>) -> &'static Shape {
        let place = CLASS_SPACE.allocate(size_of::<Shape>(), Shape::ALIGNMENT) as *mut Shape;
        let shape = unsafe {
            place.write(Shape::new(kind, size, Vec::leak(references.into_iter().collect())));
            &*place
        };
        self.heap.add_shape(shape);
        shape
    }

    /// Puts a new object in a root.
    fn allocate(&mut self, root: usize, shape: &'static Shape, length: usize) -> Option<ObjectRef> {
        let size = if length > 0 { shape.array_size(length) } else { shape.size as usize };
        let address = self.heap.allocate(&self.tlab, size).or_else(|| {
            self.tlab.retire();
            unsafe { self.heap.collect_and_allocate(size, &mut self.roots, &mut self.counts) }
        })?;
        self.roots.0[root].set(Some(unsafe { ObjectRef::initialize(address, shape, length) }));
        self.root(root)
    }

    fn collect(&mut self, collection: Collection) {
        self.tlab.retire();
        unsafe { self.heap.collect(collection, &mut self.roots, &mut self.counts) }
    }

    fn root(&self, index: usize) -> Option<ObjectRef> {
        self.roots.0[index].get()
    }
}

fn slot(object: ObjectRef, offset: usize) -> Slot {
    unsafe { object.slot(offset) }
}

/// A node's identity travels in its hash bits, which collections must preserve.
fn id(node: ObjectRef) -> u64 {
    node.mark().load(std::sync::atomic::Ordering::Relaxed) >> object::mark::HASH_SHIFT
}

fn edge(node: ObjectRef, index: usize) -> Slot {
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
            assert_eq!(edge(node, index).get().map(id), *expected);
            work.extend(edge(node, index).get());
        }
    }
    seen.values().map(|node| node.size()).sum()
}

#[test]
fn random_graphs_survive_collections() {
    let (mut failures, mut exhaustions) = (0, 0);
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut vm = MockVm::new(1 << 20, [0, 1, 3, 15][seed as usize % 4]);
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
            if next % 500 == 0 {
                check(&vm, &model);
            }
        }
        vm.collect(Collection::Full);
        assert_eq!(check(&vm, &model), vm.heap.usage().total().used, "a full collection leaves only what is live");
        assert!(vm.counts.young > 5 && vm.counts.full > 1);
        failures += vm.counts.promotion_failures;
    }
    assert!(failures > 0 && exhaustions > 0, "the hard paths ran: {failures} failures, {exhaustions} exhaustions");
}

#[test]
fn objects_are_promoted_at_the_tenuring_threshold() {
    let mut vm = MockVm::new(1 << 20, 3);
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
        let mut vm = MockVm::new(1 << 20, 15);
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
        let held =
            |vm: &MockVm| [0, 1, 2, 3].map(|root| slot(vm.root(root).unwrap(), reference::REFERENT).get().is_some());

        vm.collect(collection);
        assert_eq!(held(&vm), [true, false, true, true]);
        let pending: HashSet<_> =
            std::iter::successors(vm.heap.pending().get(), |&entry| slot(entry, reference::DISCOVERED).get()).collect();
        assert_eq!(pending, [1, 2].map(|root| vm.root(root).unwrap()).into());

        slot(vm.root(2).unwrap(), reference::REFERENT).set(None);
        vm.collect(collection);
        assert_eq!(held(&vm), [true, false, false, false]);

        let array = vm.shape(ShapeKind::PrimitiveArray, 1, None);
        assert_eq!(vm.allocate(ROOTS, array, 2 << 20), None);
        assert_eq!(held(&vm), [false; 4], "soft references go before memory runs out");
    }
}

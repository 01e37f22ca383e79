//! Reachability, dominators and retained sizes on seeded random graphs, against petgraph and brute force.

use std::collections::BTreeSet;

use petgraph::graphmap::DiGraphMap;
use rjvm_analyze::{Heap, ObjectId, Settings};
use rjvm_hprof::{RootKind, Writer};

use crate::dumps::{Body, Dump};

const UNREACHABLE: usize = 5;

/// Node 0 stands above the roots. An edge is a source, a target and a strength.
struct Graph {
    edges: Vec<(usize, usize, usize)>,
    addresses: Vec<u64>,
}

impl Graph {
    fn random(seed: u64) -> (Self, Dump) {
        let (mut random, mut dump) = (fastrand::Rng::with_seed(seed), Dump::new());
        let plain = ["A", "B", "C"].map(|name| dump.class(name, dump.object, &["a", "b", "c"]));
        let reference = dump.class("java/lang/ref/Reference", dump.object, &["referent", "queue"]);
        let weak = ["Soft", "Weak", "Final", "Phantom"]
            .map(|kind| dump.class(&format!("java/lang/ref/{kind}Reference"), reference, &[]));
        let (count, nulls, reach) = (random.usize(2..300), random.f64() * 0.7, [3, 10, 1000][random.usize(..3)]);
        // Every fourth graph has ids too scattered for the address bitmap.
        let mut addresses: Vec<u64> =
            (0..=count).map(|_| if seed % 4 == 3 { random.u64(1 << 32..) } else { dump.address() }).collect();
        random.shuffle(&mut addresses);
        let (mut edges, popular) = (Vec::new(), random.usize(1..=count));
        for node in 1..=count {
            let kind = random.usize(..24);
            let slots = (0..[2, 2, 2, 2, 12].get(kind).copied().unwrap_or(3)).map(|slot| {
                let target = if random.usize(..6) == 0 {
                    popular
                } else if seed.is_multiple_of(3) && node >= count / 8 && random.usize(..50) > 0 {
                    // A tangle with few ways in and out, so that one object dominates most of it.
                    random.usize((count / 8).max(1)..=count)
                } else if seed.is_multiple_of(3) && random.usize(..20) > 0 {
                    random.usize(1..=(count / 8).max(1))
                } else {
                    random.usize(node.saturating_sub(reach / 2).max(1)..=count.min(node + reach))
                };
                if random.f64() < nulls {
                    // Null, or dangling.
                    return [0, 8][random.usize(..2)];
                }
                edges.push((node, target, if kind < 4 && slot == 0 { kind + 1 } else { 0 }));
                addresses[target]
            });
            let slots = slots.collect();
            let body = if kind == 4 {
                Body::Array(slots)
            } else {
                Body::Instance(weak.get(kind).copied().unwrap_or(plain[kind % 3]), slots)
            };
            dump.objects.push((addresses[node], body));
        }
        for root in [1].into_iter().chain((0..random.usize(..4)).map(|_| random.usize(1..=count))) {
            edges.push((0, root, 0));
            dump.roots.push((addresses[root], [RootKind::Unknown, RootKind::Monitor][root % 2]));
        }
        (Self { edges, addresses }, dump)
    }

    fn levels(&self) -> Vec<usize> {
        let mut levels = vec![UNREACHABLE; self.addresses.len()];
        levels[0] = 0;
        while let Some(&(from, to, strength)) =
            self.edges.iter().find(|&&(from, to, strength)| levels[from].max(strength) < levels[to])
        {
            levels[to] = levels[from].max(strength);
        }
        levels
    }

    fn owning(&self, levels: &[usize]) -> DiGraphMap<usize, ()> {
        let owns = |&&(from, to, strength): &&(usize, usize, usize)| {
            levels[from].max(strength) == levels[to] && levels[to] != UNREACHABLE
        };
        self.edges.iter().filter(owns).map(|edge| (edge.0, edge.1)).collect()
    }
}

fn reached(graph: &DiGraphMap<usize, ()>, without: impl Fn(usize) -> bool) -> BTreeSet<usize> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![0]);
    while let Some(node) = pending.pop() {
        pending.extend(graph.neighbors(node).filter(|&next| !without(next) && seen.insert(next)));
    }
    seen
}

#[test]
fn random_graphs_agree_with_the_oracles() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..450 {
        let ((graph, dump), file) = (Graph::random(seed), folder.path().join(format!("{seed}.hprof")));
        std::fs::write(
            &file,
            if seed % 4 == 1 { dump.write(Writer::<_, 4>::with_id_size(Vec::new(), 0)) } else { dump.bytes() },
        )
        .unwrap();
        let heap = Heap::open(&file, &Settings::default()).unwrap();
        let object: Vec<ObjectId> =
            graph.addresses.iter().map(|&address| heap.at(address).unwrap_or_default()).collect();
        let levels = graph.levels();
        let owning = graph.owning(&levels);
        let (dominators, alive) = (petgraph::algo::dominators::simple_fast(&owning, 0), reached(&owning, |_| false));
        let freed = |gone: &dyn Fn(usize) -> bool| {
            let left = reached(&owning, gone);
            let lost = (1..object.len()).filter(|node| gone(*node) || (alive.contains(node) && !left.contains(node)));
            lost.map(|node| heap.shallow(object[node])).sum::<u64>()
        };
        for node in 1..object.len() {
            let (this, case) = (object[node], format!("seed {seed}, node {node}"));
            assert_eq!(heap.reachability(this) as usize, levels[node], "{case}");
            assert_eq!(
                heap.dominator(this),
                dominators.immediate_dominator(node).and_then(|above| object[above].some()),
                "{case}"
            );
            assert_eq!(heap.retained(this), freed(&|other| other == node), "{case}");
            let below: BTreeSet<_> = dominators.immediately_dominated_by(node).map(|child| object[child]).collect();
            assert!(heap.dominated(this).into_iter().eq(below), "{case}");
            let sources: BTreeSet<_> =
                graph.edges.iter().filter(|edge| edge.1 == node && edge.0 != 0).map(|edge| object[edge.0]).collect();
            assert!(heap.referrers(this).eq(sources), "{case}");
            let paths = heap.paths(this, 2);
            assert_eq!(paths.first().map_or(UNREACHABLE, |path| path.strength as usize), levels[node], "{case}");
            assert!(paths.iter().all(|path| path.steps.last().unwrap().id == this), "{case}");
        }
        let by_class = heap.retained_by(heap.classes().count(), |object| Some(heap.class_id(object).0));
        for (class, _) in heap.classes().iter().filter(|(id, _)| *id != heap.classes().class_class) {
            assert_eq!(
                by_class[class.0 as usize].bytes,
                freed(&|node| heap.class_id(object[node]) == class),
                "seed {seed}"
            );
        }
        assert_eq!(
            heap.retained_by_all(object.iter().copied().skip(7).step_by(7)).bytes,
            freed(&|node| node % 7 == 0),
            "seed {seed}"
        );
    }
}

#[test]
fn a_weak_reference_takes_nothing_from_the_owner() {
    let (folder, mut dump) = (tempfile::tempdir().unwrap(), Dump::new());
    let reference = dump.class("java/lang/ref/Reference", dump.object, &["referent"]);
    let weak = dump.class("java/lang/ref/WeakReference", reference, &[]);
    let (owner, data) = (dump.class("Owner", dump.object, &["data"]), dump.add(Body::Bytes(vec![0; 3000])));
    let held = [owner, weak].map(|class| dump.add(Body::Instance(class, vec![data])));
    dump.roots.extend(held.map(|object| (object, RootKind::Unknown)));
    dump.save(&folder.path().join("a.hprof"));
    let heap = Heap::open(&folder.path().join("a.hprof"), &Settings::default()).unwrap();
    assert_eq!(held.map(|address| heap.retained(heap.at(address).unwrap())), [16 + 3016, 16]);
}

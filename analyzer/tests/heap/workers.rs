//! A heap that is large enough to be shared out gets the right answers, and the same ones, from any number of workers.

use std::path::Path;
use std::process::Command;

use petgraph::graph::{DiGraph, NodeIndex};
use rjvm_analyze::{Heap, Settings};
use rjvm_hprof::RootKind;

use crate::ANALYZER;
use crate::dumps::{Body, Dump};
use crate::origins::saved;

const DOCUMENTS: usize = 3000;
const NODES_IN_A_DOCUMENT: usize = 70;
const NODES: usize = DOCUMENTS * NODES_IN_A_DOCUMENT;

/// Documents in one array, each a tree with cross-references, a few of which lead to other documents. Two more roots
/// hold nodes of their own. Returns the addresses too: node 0 of the graph is above the roots, and node 1 is the array.
fn library() -> (Dump, DiGraph<(), ()>, Vec<u64>) {
    let (mut random, mut dump) = (fastrand::Rng::with_seed(1), Dump::new());
    let classes = ["A", "B", "C", "D"].map(|name| dump.class(name, dump.object, &["left", "right", "link"]));
    let mut addresses: Vec<u64> = (0..NODES + 2).map(|_| dump.address()).collect();
    addresses[0] = 0;
    let (mut edges, mut objects) = (Vec::new(), Vec::new());
    let firsts: Vec<usize> = (0..DOCUMENTS).map(|document| 2 + document * NODES_IN_A_DOCUMENT).collect();
    for &first in &firsts {
        edges.push((1, first));
        for place in 0..NODES_IN_A_DOCUMENT {
            let children = [1, 2].map(|side| Some(2 * place + side).filter(|&child| child < NODES_IN_A_DOCUMENT));
            let [left, right] = children.map(|child| child.map_or(0, |child| first + child));
            let link = match random.usize(..300) {
                0 => random.usize(2..NODES + 2),
                1..100 => first + random.usize(..NODES_IN_A_DOCUMENT),
                _ => 0,
            };
            let targets = [left, right, link];
            edges.extend(targets.into_iter().filter(|&target| target != 0).map(|target| (first + place, target)));
            let body = Body::Instance(classes[random.usize(..4)], targets.map(|target| addresses[target]).into());
            objects.push((addresses[first + place], body));
        }
    }
    // Half lie in order, and half anywhere.
    random.shuffle(&mut objects[NODES / 2..]);
    dump.objects = objects;
    dump.objects.push((addresses[1], Body::Array(firsts.iter().map(|&first| addresses[first]).collect())));
    for root in [1, firsts[7] + 1, firsts[DOCUMENTS - 7] + 2] {
        edges.push((0, root));
        dump.roots.push((addresses[root], RootKind::Unknown));
    }
    (dump, DiGraph::from_edges(edges.into_iter().map(|(from, to)| (from as u32, to as u32))), addresses)
}

/// The report, and all that the database says of each object.
fn answers(folder: &Path, workers: &str) -> (Vec<u8>, Vec<impl PartialEq + use<>>) {
    let _ = std::fs::remove_file(folder.join("a.hprof.db"));
    let mut analyzer = Command::new(ANALYZER);
    analyzer.current_dir(folder).env("RAYON_NUM_THREADS", workers);
    let output = analyzer.args(["a.hprof", "--format", "json"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let heap = Heap::open(&folder.join("a.hprof"), &Settings::default()).unwrap();
    let facts = |object| {
        let node = &heap.owners()[heap.owner(object)];
        let owner = (heap.owner(object), node.own, node.entries, node.sample);
        let referrers: Vec<_> = heap.referrers(object).collect();
        (heap.parent(object), heap.dominator(object), heap.retained(object), owner, referrers)
    };
    (output.stdout, heap.objects().map(facts).collect())
}

#[test]
fn one_worker_and_thirty_two_agree_with_each_other_and_with_petgraph() {
    let (dump, graph, addresses) = library();
    let folder = saved(&dump);
    assert!(answers(folder.path(), "1") == answers(folder.path(), "32"));

    let heap = Heap::open(&folder.path().join("a.hprof"), &Settings::default()).unwrap();
    let dominators = petgraph::algo::dominators::simple_fast(&graph, NodeIndex::new(0));
    let object: Vec<_> = addresses.iter().map(|&address| heap.at(address)).collect();
    for node in graph.node_indices().skip(1) {
        let expected = object[dominators.immediate_dominator(node).unwrap().index()];
        assert_eq!(heap.dominator(object[node.index()].unwrap()), expected, "{node:?}");
    }
}

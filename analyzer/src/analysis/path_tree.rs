//! The root paths of a class's instances, merged into a tree where they start alike.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::paths::Paths;
use crate::dump::classes::stable_name;
use crate::graph::model::Amount;
use crate::heap::paths::{Path, Step};

/// Node 0 is the top. Its children are the roots, and theirs are steps.
pub struct PathTree<'a> {
    pub nodes: Vec<Node<'a>>,
}

#[derive(Default)]
pub struct Node<'a> {
    /// The largest path that passes here, with its step unless this is its root.
    pub example: Option<(&'a Path, Option<&'a Step>)>,
    /// The instances here and below.
    pub amount: Amount,
    /// Largest first.
    pub children: Vec<usize>,
}

impl<'a> PathTree<'a> {
    pub fn of(paths: &'a Paths) -> Self {
        let mut nodes = vec![Node::default()];
        let (mut roots, mut steps) = (FxHashMap::default(), FxHashMap::default());
        for counted in &paths.paths {
            let (path, amount) = (&counted.path, Amount { objects: counted.objects, bytes: counted.bytes });
            let mut at = *roots.entry((path.root, &path.thread, &path.frame)).or_insert(nodes.len());
            nodes[0].amount += amount;
            add(&mut nodes, 0, at, (path, None), amount);
            for step in &path.steps {
                let key = (at, stable_name(&step.class), &step.field, step.is_class, step.strength);
                let child = *steps.entry(key).or_insert(nodes.len());
                add(&mut nodes, at, child, (path, Some(step)), amount);
                at = child;
            }
        }
        let sizes: Vec<u64> = nodes.iter().map(|node| node.amount.bytes).collect();
        for node in &mut nodes {
            node.children.sort_by_key(|&child| Reverse(sizes[child]));
        }
        Self { nodes }
    }
}

/// `child` is new if it is one past the last node.
fn add<'a>(
    nodes: &mut Vec<Node<'a>>,
    parent: usize,
    child: usize,
    example: (&'a Path, Option<&'a Step>),
    amount: Amount,
) {
    if child == nodes.len() {
        nodes.push(Node { example: Some(example), ..Node::default() });
        nodes[parent].children.push(child);
    }
    nodes[child].amount += amount;
}

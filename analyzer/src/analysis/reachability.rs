//! Every byte by how strongly it is held, and the roots by kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::threads::RootFacts;
use super::{Brief, ClassAmount, by_class};
use crate::graph::model::{Reachability, Root, RootKind};
use crate::heap::Heap;

#[derive(Serialize)]
pub struct Scopes {
    pub reachability: BTreeMap<Reachability, Scope>,
    pub roots: Vec<RootsOfKind>,
}

#[derive(Serialize)]
pub struct Scope {
    pub objects: u64,
    pub bytes: u64,
    pub classes: Vec<ClassAmount>,
}

#[derive(Serialize)]
pub struct RootsOfKind {
    pub kind: RootKind,
    pub count: usize,
    pub largest: Vec<RootedObject>,
}

#[derive(Serialize)]
pub struct RootedObject {
    #[serde(flatten)]
    pub object: Brief,
    #[serde(flatten)]
    pub root: RootFacts,
}

impl Scopes {
    pub fn of(heap: &Heap, top: usize) -> Self {
        let scope = |level| {
            let (total, tallies) =
                (heap.total(level), heap.facts.tallies.iter().filter(|tally| tally.reachability == level));
            let classes = by_class(tallies.map(|tally| (heap.classes()[tally.class].name.as_str(), tally.amount)), top);
            (level, Scope { objects: total.objects, bytes: total.bytes, classes })
        };
        let mut roots: Vec<&Root> = heap.roots().iter().collect();
        roots.sort_by_cached_key(|root| (root.kind, Reverse(heap.retained(root.object))));
        let of_kind = |roots: &[&Root]| RootsOfKind {
            kind: roots[0].kind,
            count: roots.len(),
            largest: roots
                .iter()
                .take(top)
                .map(|root| RootedObject { object: Brief::of(heap, root.object), root: RootFacts::of(heap, root) })
                .collect(),
        };
        Self {
            reachability: Reachability::ALL.map(scope).into(),
            roots: roots.chunk_by(|a, b| a.kind == b.kind).map(of_kind).collect(),
        }
    }
}

//! Memory that holds nothing new: duplicates, empty and sparse collections, and boxes.

use rayon::prelude::*;
use rjvm_hprof::BasicType;
use rjvm_hprof::read::Shape;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::dump::items::{Items, Record};
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::NodeId;
use crate::heap::values::BOXES;
use crate::store::CHUNK;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    DuplicateStrings,
    DuplicateArrays,
    EmptyCollections,
    SparseCollections,
    Boxing,
}

impl Kind {
    pub fn in_words(self) -> &'static str {
        ["duplicate strings", "duplicate arrays", "empty collections", "sparse collections", "boxing"][self as usize]
    }
}

#[derive(Serialize, Deserialize)]
pub struct Waste {
    pub saving_bytes: u64,
    pub kinds: Vec<Total>,
    pub findings: Vec<Finding>,
    /// The dump has no values, so duplicates are not known.
    pub redacted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Total {
    pub kind: Kind,
    pub objects: u64,
    pub saving_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// The field that holds the objects, perhaps through a collection.
    pub owner: String,
    pub class: String,
    pub objects: u64,
    pub saving_bytes: u64,
    pub example: ObjectId,
    /// The example's contents, if they were asked for.
    pub value: Option<String>,
}

/// Savings by kind and by place in the owner tree, each with its first object.
#[derive(Default)]
struct Savings(FxHashMap<(Kind, NodeId), (Amount, ObjectId)>);

impl Savings {
    fn add(&mut self, heap: &Heap, kind: Kind, object: ObjectId, bytes: u64) {
        self.merge_one((kind, heap.owner(object)), (Amount::one(bytes), object));
    }

    fn merge_one(&mut self, key: (Kind, NodeId), (amount, example): (Amount, ObjectId)) {
        let entry = self.0.entry(key).or_insert((Amount::default(), example));
        entry.0 += amount;
        entry.1 = entry.1.min(example);
    }

    fn merge(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(key, value)| self.merge_one(key, value));
        self
    }
}

impl Waste {
    pub fn of(heap: &Heap, top: usize, show_values: bool) -> Self {
        let mut waste = heap.store.remembered("waste", || Self::find(heap));
        waste.findings.truncate(top);
        for finding in waste.findings.iter_mut().filter(|_| show_values) {
            finding.value = heap.literal(finding.example, 60);
        }
        waste
    }

    fn find(heap: &Heap) -> Self {
        let tree = heap.owners();
        let savings = if heap.is_redacted() { Savings::default() } else { duplicates(heap) };
        let savings = savings.merge(collections(heap)).merge(boxes(heap));
        let mut by_field = std::collections::BTreeMap::<_, (Amount, ObjectId)>::new();
        for ((kind, node), (amount, example)) in savings.0 {
            let entry = by_field.entry((kind, tree.holding_field(heap, node), &heap.classes()[tree[node].class].name));
            let entry = entry.or_insert((Amount::default(), example));
            entry.0 += amount;
            entry.1 = entry.1.min(example);
        }
        let findings = by_field.into_iter().map(|((kind, owner, class), (amount, example))| Finding {
            kind,
            owner,
            class: class.clone(),
            objects: amount.objects,
            saving_bytes: amount.bytes,
            example,
            value: None,
        });
        let mut findings: Vec<_> = findings.collect();
        let total = |same: &[Finding]| Total {
            kind: same[0].kind,
            objects: same.iter().map(|finding| finding.objects).sum(),
            saving_bytes: same.iter().map(|finding| finding.saving_bytes).sum(),
        };
        let kinds: Vec<_> = findings.chunk_by(|a, b| a.kind == b.kind).map(total).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.saving_bytes));
        Self {
            saving_bytes: kinds.iter().map(|kind| kind.saving_bytes).sum(),
            kinds,
            findings,
            redacted: heap.is_redacted(),
        }
    }
}

/// Passes each primitive array of a chunk of objects to `visit`, reading the dump in order.
pub fn primitive_arrays(heap: &Heap, chunk: usize, mut visit: impl FnMut(ObjectId, BasicType, &Record, &mut Items)) {
    let objects =
        (chunk * CHUNK).max(heap.classes().dumped as usize + 1)..((chunk + 1) * CHUNK).min(heap.facts.objects);
    if objects.is_empty() {
        return;
    }
    let offset = heap.columns.offset.chunk(chunk).get(objects.start % CHUNK);
    let mut items = Items::new(&heap.source, heap.classes().ids(), &heap.facts.spans, offset);
    for object in objects {
        let Some(record) = items.next(&mut drop) else { return };
        if let Shape::PrimitiveArray { element, .. } = record.header.shape {
            visit(ObjectId(object as u32), element, &record, &mut items);
        }
    }
}

fn duplicates(heap: &Heap) -> Savings {
    let string = heap.classes().named("java.lang.String");
    let hashed = (0..heap.columns.class.chunk_count()).into_par_iter().flat_map_iter(|chunk| {
        let mut hashes = Vec::new();
        primitive_arrays(heap, chunk, |array, element, record, items| {
            // Android leaves some arrays' contents out.
            let has_data =
                record.header.body > 0 || matches!(record.header.shape, Shape::PrimitiveArray { length: 0, .. });
            if has_data && heap.reachability(array) == Reachability::Strong {
                let text = heap.parent(array).filter(|&parent| Some(heap.class_id(parent)) == string);
                let mut hash = element as u64 * 2 + u64::from(text.is_some());
                items.window.pieces(record.body, record.header.body, |bytes| hash = xxh3_64_with_seed(bytes, hash));
                hashes.push((hash, array, text.unwrap_or_default()));
            }
        });
        hashes
    });
    let mut hashed: Vec<(u64, ObjectId, ObjectId)> = hashed.collect();
    hashed.par_sort_unstable();
    let mut savings = Savings::default();
    for &(_, array, text) in hashed.chunk_by(|a, b| a.0 == b.0).flat_map(|same| &same[1..]) {
        match text.some() {
            Some(text) => savings.add(heap, Kind::DuplicateStrings, text, heap.shallow(text) + heap.shallow(array)),
            None => savings.add(heap, Kind::DuplicateArrays, array, heap.shallow(array)),
        }
    }
    savings
}

fn each_strong(heap: &Heap, wanted: &[bool], visit: impl Fn(&mut Savings, ObjectId) + Sync) -> Savings {
    let strong =
        heap.instances(wanted).into_par_iter().filter(|&object| heap.reachability(object) == Reachability::Strong);
    let parts = strong.fold(Savings::default, |mut savings, object| {
        visit(&mut savings, object);
        savings
    });
    parts.reduce(Savings::default, Savings::merge)
}

fn collections(heap: &Heap) -> Savings {
    let (classes, tree) = (heap.classes(), heap.owners());
    let wanted: Vec<bool> =
        classes.iter().map(|(id, _)| heap.role(id).is_collection() && !heap.is_partial_view(id)).collect();
    each_strong(heap, &wanted, |savings, collection| {
        let size = || heap.quick_size(collection);
        // A set's map is counted with the set.
        let Some(size) = (!tree.is_inside(heap.owner(collection))).then(size).flatten() else {
            return;
        };
        let store = heap.delegate(collection).unwrap_or(collection);
        let is_own_array = |&array: &ObjectId| {
            heap.role(heap.class_id(array)) == Role::ObjectArray && heap.dominator(array) == Some(store)
        };
        let array = heap.edges(store).map(|edge| edge.0).find(is_own_array).map_or(0, |array| heap.shallow(array));
        let capacity = array.saturating_sub(classes.layout.array_header_bytes) / classes.layout.reference_bytes;
        if size == 0 {
            let inner = if heap.dominator(store) == Some(collection) {
                heap.shallow(store) + array
            } else if store == collection {
                array
            } else {
                0
            };
            savings.add(heap, Kind::EmptyCollections, collection, heap.shallow(collection) + inner);
        } else if capacity / 4 >= size {
            // A hash table needs room to spare.
            let needed = if heap.role(heap.class_id(store)) == Role::Map { 2 * size } else { size };
            savings.add(
                heap,
                Kind::SparseCollections,
                collection,
                (capacity - needed) * classes.layout.reference_bytes,
            );
        }
    })
}

fn boxes(heap: &Heap) -> Savings {
    let (classes, tree) = (heap.classes(), heap.owners());
    let is_cache =
        |node: NodeId| tree[node].statics && BOXES.iter().any(|name| classes[tree[node].class].name.starts_with(name));
    let cached = tree.under(&(1..tree.nodes.len()).filter(|&node| is_cache(node)).collect::<Vec<_>>());
    each_strong(heap, &classes.extending(&BOXES), |savings, boxed| {
        let value = heap.class(boxed).fields.first().map_or(0, |field| classes.layout.value_size(field.kind));
        if !cached[heap.owner(boxed)] {
            savings.add(
                heap,
                Kind::Boxing,
                boxed,
                (heap.shallow(boxed) + classes.layout.reference_bytes).saturating_sub(value),
            );
        }
    })
}

//! Places that values decide: a hash table's bucket is part of a key's hash, and a place in a tree is its rank among
//! the keys. Each structure keeps all its nodes, in an order that is drawn at random.

use anyhow::Result;
use rjvm_hprof::BasicType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dump::classes::{ClassId, Classes, PlacedField};
use crate::graph::model::{ObjectId, Slot};
use crate::heap::Heap;
use crate::memory::{Array, Memory};

/// In [`Order::next`]: the node is the last of its chain.
const END: u32 = u32::MAX;

/// Numbers that nobody can predict from others of them, or draw again.
pub struct Dice {
    stream: blake3::OutputReader,
    drawn: [u8; 1024],
    used: usize,
}

impl Dice {
    pub fn new() -> Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key)?;
        Ok(Self { stream: blake3::Hasher::new_keyed(&key).finalize_xof(), drawn: [0; 1024], used: 1024 })
    }

    fn below(&mut self, bound: usize) -> usize {
        if self.used == self.drawn.len() {
            self.stream.fill(&mut self.drawn);
            self.used = 0;
        }
        let word = u64::from_le_bytes(self.drawn.as_chunks().0[self.used / 8]);
        self.used += 8;
        ((u128::from(word) * bound as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// What a reference field has to do with the order of a structure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    None,
    /// To the next node of a bucket.
    Chain,
    /// Within a bucket that has become a tree.
    Tree,
    /// To a node's key, value or item.
    Content,
}

impl Link {
    pub fn of(classes: &Classes, class: ClassId, placed: PlacedField) -> Self {
        let owner = &classes[placed.owner].name;
        let is_jdks = owner.starts_with("java.util.");
        match placed.field.name.as_str() {
            _ if chain_field(classes, class).is_some_and(|chain| chain.offset == placed.offset) => Self::Chain,
            "parent" | "left" | "right" | "prev" if is_jdks && owner.ends_with("$TreeNode") => Self::Tree,
            "root" | "first" if is_jdks && owner.ends_with("$TreeBin") => Self::Tree,
            "key" | "value" | "val" | "item" | "element" if is_jdks => Self::Content,
            _ => Self::None,
        }
    }
}

/// The link of a hash table's node, in the JDK or in a library. Such a node has its key's hash beside it.
fn chain_field(classes: &Classes, class: ClassId) -> Option<PlacedField<'_>> {
    let named = |names: [&str; 2], kind| {
        classes.fields(class).find(|placed| placed.field.kind == kind && names.contains(&placed.field.name.as_str()))
    };
    named(["hash", "_hash"], BasicType::Int)?;
    // One such node stands in all the buckets that have moved to a larger table.
    named(["next", "_next"], BasicType::Object).filter(|_| !classes[class].name.ends_with("$ForwardingNode"))
}

pub struct Order {
    /// By node of a hash table: the new next node, or [`END`]. It is 0 for all other objects.
    next: Array<u32>,
    /// The new elements of the hash tables that had chains.
    tables: FxHashMap<ObjectId, Vec<ObjectId>>,
    /// By node of a list or a tree: the node whose contents it gets. It is 0 for all other objects.
    donor: Array<u32>,
    /// Arrays in which keys and values take turns.
    paired: FxHashSet<ObjectId>,
}

impl Order {
    /// `length` gives an array's.
    pub fn draw(heap: &Heap, memory: &Memory, dice: &mut Dice, length: impl FnMut(ObjectId) -> usize) -> Self {
        let with_pairs =
            heap.classes().extending(&["java.util.IdentityHashMap", "java.util.ImmutableCollections$MapN"]);
        let mut order = Self {
            next: memory.zeroed(heap.facts.objects),
            tables: FxHashMap::default(),
            donor: memory.zeroed(heap.facts.objects),
            paired: heap.instances(&with_pairs).into_iter().filter_map(|map| heap.get(map, "table")).collect(),
        };
        order.deal_hash_tables(heap, dice, length);
        order.swap_contents(heap, dice);
        order
    }

    /// Spreads each table's nodes evenly, so that no two are in one chain because their hashes are alike.
    fn deal_hash_tables(&mut self, heap: &Heap, dice: &mut Dice, mut length: impl FnMut(ObjectId) -> usize) {
        let classes = heap.classes();
        let chain_slot = |class| heap.slot_of(class, chain_field(classes, class)?);
        let chain_slots: Vec<Option<Slot>> = classes.iter().map(|(class, _)| chain_slot(class)).collect();
        let node_names: FxHashSet<&str> = classes
            .iter()
            .filter(|(id, _)| chain_slots[id.0 as usize].is_some())
            .map(|(_, node)| &*node.name)
            .collect();
        let is_table = |name: &str| name.strip_suffix("[]").is_some_and(|element| node_names.contains(element));
        let tables: Vec<bool> = classes.iter().map(|(_, class)| is_table(&class.name)).collect();
        let tree_bins = classes.extending(&["java.util.concurrent.ConcurrentHashMap$TreeBin"]);

        let (mut nodes, mut others) = (Vec::new(), Vec::new());
        for table in heap.instances(&tables) {
            let elements = heap.edges(table).filter(|edge| edge.1 == Slot::ELEMENT);
            let mut occupied = 0;
            for (first, _) in elements {
                let (mut link, before) = (Some(first), nodes.len());
                while let Some(node) = link {
                    let class = heap.class_id(node).0 as usize;
                    // A table that is being replaced shares nodes with the new one, and a dead one with the living.
                    let is_own = self.next[node.index()] == 0 && heap.reachability(node) == heap.reachability(table);
                    let Some(slot) = chain_slots[class].filter(|_| is_own) else { break };
                    self.next[node.index()] = END;
                    nodes.push(node);
                    let chained = heap.edges(node).find(|edge| edge.1 == slot).map(|edge| edge.0);
                    link = chained.or_else(|| heap.get(Some(node).filter(|_| tree_bins[class])?, "first"));
                }
                occupied += 1;
                others.extend((nodes.len() == before).then_some(first));
            }
            if nodes.len() + others.len() > occupied {
                dice.shuffle(&mut nodes);
                let buckets = (length(table).max(occupied) - others.len()).min(nodes.len());
                for (node, next) in nodes.iter().zip(&nodes[buckets..]) {
                    self.next[node.index()] = next.0;
                }
                self.tables.insert(table, [&nodes[..buckets], &others].concat());
            }
            nodes.clear();
            others.clear();
        }
    }

    /// Leaves the links of lists and trees as they are, and deals their contents out anew among their nodes.
    fn swap_contents(&mut self, heap: &Heap, dice: &mut Dice) {
        let linked: Vec<bool> = heap.classes().iter().map(|(class, _)| heap.has_ordered_nodes(class)).collect();
        for collection in heap.instances(&linked) {
            let mut nodes = heap.ordered_nodes(collection);
            nodes.retain(|&node| {
                self.donor[node.index()] == 0 && heap.reachability(node) == heap.reachability(collection)
            });
            nodes.sort_unstable_by_key(|&node| (heap.class_id(node), node));
            nodes.dedup();
            for alike in nodes.chunk_by(|&a, &b| heap.class_id(a) == heap.class_id(b)) {
                let mut donors = alike.to_vec();
                dice.shuffle(&mut donors);
                for (node, donor) in alike.iter().zip(donors) {
                    self.donor[node.index()] = donor.0;
                }
            }
        }
    }

    /// For a node that was dealt anew: what follows it now.
    pub fn next(&self, node: ObjectId) -> Option<Option<ObjectId>> {
        let next = ObjectId(self.next[node.index()]).some()?;
        Some(Some(next).filter(|next| next.0 != END))
    }

    /// The object whose contents, site and birth `object` is written with.
    pub fn donor(&self, object: ObjectId) -> ObjectId {
        ObjectId(self.donor[object.index()]).some().unwrap_or(object)
    }

    pub fn take_table(&mut self, array: ObjectId) -> Option<Vec<ObjectId>> {
        self.tables.remove(&array)
    }

    pub fn is_paired(&self, array: ObjectId) -> bool {
        self.paired.contains(&array)
    }
}

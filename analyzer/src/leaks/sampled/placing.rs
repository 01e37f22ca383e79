//! Finds the node of the owner tree that each old-object sample is in.
//!
//! A recording that was written just after the dump has the dump's addresses, since the dump's collection has put the
//! samples where young collections leave them alone. Otherwise they have moved, and are told by their root paths, or by
//! their class and shape.

use rustc_hash::FxHashMap;

use crate::graph::model::Slot;
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::recording::{Link, Sample};

/// Fewer addresses than this may fit by chance.
const LEAST_FOUND: usize = 3;
/// Nodes with less than this share of their class are not worth a look.
const LEAST_SHARE: f64 = 0.002;
/// Of a node's arrays, so many are looked at for their lengths.
const ARRAYS_SEEN: usize = 24;

/// The nodes that a sample may be in, with chances that add up to 1. None for a sample that the dump doesn't have.
pub type Chances = Vec<(NodeId, f64)>;

pub struct Placed {
    /// By sample.
    pub chances: Vec<Chances>,
    /// Those that have a place are known to be alive. Otherwise some may be garbage that looks like what is alive.
    pub are_alive: bool,
}

pub fn place(heap: &Heap, samples: &[&Sample]) -> Placed {
    let by_address: Vec<Option<NodeId>> = samples.iter().map(|sample| at_its_address(heap, sample)).collect();
    let found = by_address.iter().flatten().count();
    if 3 * found >= 2 * samples.len() && (found >= LEAST_FOUND || found == samples.len()) {
        let certain = |node: Option<NodeId>| node.filter(|&node| node != 0).map(|node| (node, 1.0));
        let chances = by_address.into_iter().map(|node| Vec::from_iter(certain(node))).collect();
        return Placed { chances, are_alive: true };
    }
    let tree = heap.owners();
    let mut by_class = FxHashMap::<&str, Vec<NodeId>>::default();
    for node in (1..tree.nodes.len()).filter(|&node| !tree[node].statics) {
        by_class.entry(heap.classes()[tree[node].class].stable_name()).or_default().push(node);
    }
    // Where the JVM looked for paths, a sample with none was garbage.
    let has_paths = samples.iter().any(|sample| !sample.path.is_empty());
    let mut matcher = Matcher { heap, lengths: FxHashMap::default() };
    let chances = |sample: &&Sample| match by_class.get(sample.class.as_str()) {
        Some(nodes) if !has_paths || !sample.path.is_empty() => matcher.chances(sample, nodes),
        _ => Vec::new(),
    };
    Placed { chances: samples.iter().map(chances).collect(), are_alive: has_paths }
}

fn at_its_address(heap: &Heap, sample: &Sample) -> Option<NodeId> {
    let object = heap.at(sample.address)?;
    let length = heap.array(object).map(|(_, length, _)| length);
    let is_same =
        heap.class(object).stable_name() == sample.class && sample.length.is_none_or(|own| Some(own) == length);
    is_same.then(|| heap.owner(object))
}

struct Matcher<'a> {
    heap: &'a Heap,
    /// Of a few arrays of each node that has been looked at.
    lengths: FxHashMap<NodeId, Vec<u32>>,
}

impl Matcher<'_> {
    /// `nodes` are those of the sample's class.
    fn chances(&mut self, sample: &Sample, nodes: &[NodeId]) -> Chances {
        let tree = self.heap.owners();
        let all: u64 = nodes.iter().map(|&node| tree[node].own.bytes).sum();
        let large = nodes.iter().copied().filter(|&node| tree[node].own.bytes as f64 >= LEAST_SHARE * all as f64);
        let on_path: Vec<(NodeId, usize)> =
            large.map(|node| (node, self.fields_in_common(node, &sample.path))).collect();
        let most = on_path.iter().map(|&(_, fields)| fields).max().unwrap_or(0);
        let best = on_path.into_iter().filter(|&(_, fields)| fields == most);
        let mut chances: Chances =
            best.map(|(node, _)| (node, tree[node].own.bytes as f64 * self.share_like(node, sample.length))).collect();
        chances.retain(|&(_, weight)| weight > 0.0);
        let sum: f64 = chances.iter().map(|(_, weight)| weight).sum();
        chances.into_iter().map(|(node, weight)| (node, weight / sum)).collect()
    }

    /// How many of the fields above a node are on a sample's path.
    fn fields_in_common(&self, node: NodeId, path: &[Link]) -> usize {
        let (heap, tree) = (self.heap, self.heap.owners());
        let is_on_path = |&above: &NodeId| {
            let class = heap.classes()[tree[tree.parent(above)].class].stable_name();
            let field = tree.label(heap, above).name;
            path.iter().any(|link| link.field.as_deref() == Some(field) && link.class == class)
        };
        let fields = tree.ancestors(node).filter(|&above| !path.is_empty() && tree[above].slot <= Slot::LATE_FIELD);
        fields.filter(is_on_path).count()
    }

    /// The share of a node's arrays that are about so long. Those of just that length count for more.
    fn share_like(&mut self, node: NodeId, length: Option<u32>) -> f64 {
        let (heap, Some(length)) = (self.heap, length) else { return 1.0 };
        let lengths = self.lengths.entry(node).or_insert_with(|| {
            heap.sample(node, ARRAYS_SEEN).into_iter().filter_map(|array| Some(heap.array(array)?.1)).collect()
        });
        let (shortest, longest) = (lengths.iter().min(), lengths.iter().max());
        // Arrays that are all of one length say for certain that another is not among them.
        let is_varied = shortest != longest;
        let likeness = |&other: &u32| match other.abs_diff(length) {
            0 => 1.0,
            apart if is_varied && apart <= length / 4 + 2 => 0.1,
            _ => 0.0,
        };
        lengths.iter().map(likeness).sum::<f64>() / lengths.len().max(1) as f64
    }
}

//! Where memory piles up: places in the owner tree at which a few objects hold many.

use super::age::Timeline;
use crate::analysis::sites::Allocations;
use crate::graph::model::Slot;
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::{NodeId, OwnerTree};

/// Fewer entries than this are no pile.
pub const MANY: u64 = 8;

const GROWING_BUFFERS: [&str; 3] =
    ["java.lang.AbstractStringBuilder", "java.io.ByteArrayOutputStream", "java.io.CharArrayWriter"];
pub const THREAD_LOCAL_MAP: &str = "java.lang.ThreadLocal$ThreadLocalMap";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A collection or an array, with its entries.
    Container,
    /// Objects that hold others of their class.
    Chain,
    /// Many objects held by roots, or by something that is no collection.
    Crowd,
    /// A few large objects.
    Lump,
}

#[derive(Clone)]
pub struct Pile {
    pub node: NodeId,
    pub form: Form,
    /// Entries, in all of the node's containers.
    pub count: u64,
    /// Entries to each holder.
    pub fan: u64,
    /// Without those of `inner`.
    pub bytes: u64,
    /// Piles under this one that are reported by themselves.
    pub inner: Vec<NodeId>,
}

pub struct Survey<'a> {
    pub heap: &'a Heap,
    pub tree: &'a OwnerTree,
    /// Smaller piles are of no interest.
    pub least: u64,
    pub out_of_memory: bool,
    pub allocations: &'a Allocations<'a>,
    /// Where the dump has times of birth.
    pub timeline: Option<&'a Timeline>,
}

impl Survey<'_> {
    pub fn class_name(&self, node: NodeId) -> &str {
        self.heap.classes()[self.tree[node].class].stable_name()
    }

    pub fn is_a(&self, node: NodeId, class: &str) -> bool {
        !self.tree[node].statics && self.heap.classes().extends(self.tree[node].class, class)
    }

    pub fn is_application(&self, node: NodeId) -> bool {
        !self.heap.classes()[self.tree[node].class].platform
    }

    pub fn is_on_stack(&self, node: NodeId) -> bool {
        self.tree.ancestors(node).any(|above| self.tree[above].slot == Slot::LOCAL)
    }

    /// For each node, whether it is under one of `tops` and in none of the piles inside `pile`.
    pub fn members(&self, pile: &Pile, tops: &[NodeId]) -> Vec<bool> {
        let (under, elsewhere) = (self.tree.under(tops), self.tree.under(&pile.inner));
        under.into_iter().zip(elsewhere).map(|(under, elsewhere)| under && !elsewhere).collect()
    }

    /// For each node, whether only stacks hold its objects.
    pub fn on_stack(&self) -> Vec<bool> {
        let locals: Vec<_> = (1..self.tree.nodes.len()).filter(|&node| self.tree[node].slot == Slot::LOCAL).collect();
        self.tree.under(&locals)
    }

    /// The node as a pile, however small.
    pub fn measure(&self, node: NodeId) -> Pile {
        let (heap, tree, this) = (self.heap, self.tree, &self.tree[node]);
        let pile = |form, count: u64, holders: u64| Pile {
            node,
            form,
            count,
            fan: count / holders.max(1),
            bytes: this.total,
            inner: Vec::new(),
        };
        let role = tree.role(heap, node);
        if role.is_collection() || role == Role::ObjectArray {
            // A collection's own count includes what another owner reached first. An array's length may be spare room.
            let largest = if role == Role::ObjectArray {
                heap.edges(this.sample).len() as u64
            } else {
                heap.size(this.sample).unwrap_or(0)
            };
            let count =
                if this.own.objects == 1 && largest > 0 { largest } else { tree.entry_count(heap, node).max(largest) };
            let container = pile(Form::Container, count, this.own.objects);
            if container.fan >= MANY || this.own.objects < MANY * this.entries {
                return container;
            }
        }
        let parent = tree.parent(node);
        let in_container = tree.is_inside(parent) || tree.role(heap, parent) == Role::ObjectArray;
        if this.own.objects >= MANY * this.entries {
            pile(Form::Chain, this.own.objects, this.entries)
        } else if !in_container && this.entries >= MANY * tree[parent].own.objects.max(1) {
            pile(Form::Crowd, this.own.objects, tree[parent].own.objects)
        } else {
            pile(Form::Lump, this.own.objects, u64::MAX)
        }
    }

    /// The piles at and under `node`.
    pub fn piles(&self, node: NodeId) -> Vec<Pile> {
        let tree = self.tree;
        let large = tree.children(node).iter().take_while(|&&child| tree[child].total >= self.least);
        let mut inner: Vec<Pile> =
            large.filter(|&&child| tree[child].slot != Slot::BELOW).flat_map(|&child| self.piles(child)).collect();
        if node == 0 || tree.is_inside(node) {
            return inner;
        }
        let mut pile = self.measure(node);
        if pile.fan >= MANY {
            // Which is the leak, many sessions or each session's long list? The one that multiplies more.
            let few = pile.form == Form::Crowd && self.is_a(node, "java.lang.Thread") || pile.fan < 64;
            inner.retain(|other| {
                let concentrated = tree[other.node].largest >= other.bytes / 2;
                concentrated || (other.form != Form::Lump && other.fan > pile.fan * if few { 1 } else { 50 })
            });
        } else if !self.is_lump(&pile, &inner) {
            return inner;
        } else {
            inner.retain(|other| other.form != Form::Lump);
        }
        pile.bytes -= inner.iter().map(|other| other.bytes).sum::<u64>();
        pile.inner = inner.iter().map(|other| other.node).collect();
        inner.extend((pile.bytes >= self.least).then_some(pile));
        inner
    }

    /// One large array is no leak, unless it is of a kind that grows or memory did run out.
    fn is_lump(&self, pile: &Pile, inner: &[Pile]) -> bool {
        let node = &self.tree[pile.node];
        let grows = GROWING_BUFFERS.iter().any(|class| self.is_a(pile.node, class));
        let per_thread = self.is_a(pile.node, THREAD_LOCAL_MAP) && node.largest < node.total / 3 * 2;
        let fatal =
            self.out_of_memory && (node.own.bytes >= self.least || (pile.form == Form::Container && pile.count > 1));
        (grows || per_thread || fatal) && inner.iter().all(|other| other.form == Form::Lump)
    }

    /// The nearest pile around the node's objects that has room for `count` of them.
    pub fn enclosing(&self, node: NodeId, count: u64) -> Option<Pile> {
        let candidates = self
            .tree
            .ancestors(node)
            .filter(|&above| !self.tree.is_inside(above) && self.tree[above].slot != Slot::BELOW);
        candidates
            .map(|above| self.measure(above))
            .find(|pile| pile.fan >= 2 && pile.count >= count / 8 && pile.fan * pile.fan >= count / 8)
    }

    /// The nodes under a pile that most of its bytes are reached through, outermost first.
    pub fn descent(&self, pile: &Pile) -> Vec<NodeId> {
        let tree = self.tree;
        let next = |&node: &NodeId| {
            let role = tree.role(self.heap, node);
            let is_container = role.is_collection() || role == Role::ObjectArray;
            let below = if is_container { tree.contents(self.heap, node) } else { tree.children(node).to_vec() };
            let counts = |child: &NodeId| !pile.inner.contains(child) && tree[*child].slot != Slot::BELOW;
            below
                .into_iter()
                .find(counts)
                .filter(|&child| node == pile.node || tree[child].total >= tree[node].total / 3)
        };
        std::iter::successors(Some(pile.node), next).skip(1).collect()
    }
}

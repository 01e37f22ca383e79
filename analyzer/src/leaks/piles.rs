//! Where memory piles up: places in the owner tree at which a few objects hold many.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::libraries;
use super::survey::Survey;
use crate::graph::model::Slot;
use crate::heap::collections::{Role, VALUES};
use crate::heap::owner_tree::NodeId;

/// Fewer entries than this are no pile.
pub const MANY: u64 = 8;
/// Fewer piles than this may be alike by chance.
const LEAST_ALIKE: usize = 3;
/// With this many holders of a list each, the holders are what piles up, unless each list is [`FAR_MORE`] times as long.
const MANY_HOLDERS: u64 = 64;
const FAR_MORE: u64 = 50;

const GROWING_BUFFERS: [&str; 3] =
    ["java.lang.AbstractStringBuilder", "java.io.ByteArrayOutputStream", "java.io.CharArrayWriter"];

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// A collection or an array, with its entries.
    Container,
    /// Objects that hold others of their class.
    Chain,
    /// Many objects held by roots, or by something that is no collection.
    Scattered,
    /// A few large objects.
    Single,
}

#[derive(Clone)]
pub struct Pile {
    pub node: NodeId,
    pub form: Form,
    /// Entries, in all of the node's containers.
    pub count: u64,
    /// Entries to each holder.
    pub fan: u64,
    /// With those of `alike`, and without those of `inner`.
    pub bytes: u64,
    /// Piles under this one that are reported by themselves.
    pub inner: Vec<NodeId>,
    /// Other piles of the same owner, with the same contents.
    pub alike: Vec<NodeId>,
}

impl Survey<'_> {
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
            alike: Vec::new(),
        };
        if let Some(count) = self.library_count(node) {
            return pile(Form::Container, count, this.own.objects);
        }
        let role = tree.role(heap, node);
        if role.is_collection() || role == Role::ObjectArray {
            // A collection's own count includes what another owner reached first. An array's length may be spare room.
            let largest = if role == Role::ObjectArray {
                heap.edges(this.sample).len() as u64
            } else {
                heap.stored_size(this.sample).or_else(|| heap.size(this.sample)).unwrap_or(0).min(u32::MAX.into())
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
            pile(Form::Scattered, this.own.objects, tree[parent].own.objects)
        } else {
            pile(Form::Single, this.own.objects, u64::MAX)
        }
    }

    /// The entries of a container whose size the table of libraries can read, if they are many.
    fn library_count(&self, node: NodeId) -> Option<u64> {
        const SAMPLE: usize = 32;
        let (path, this) = (self.library(node)?.size?, &self.tree[node]);
        let sample = if this.own.objects == 1 { vec![this.sample] } else { self.heap.sample(node, SAMPLE) };
        let sum: f64 = sample.iter().filter_map(|&container| libraries::read(self.heap, container, path)).sum();
        let largest = libraries::read(self.heap, this.sample, path)?;
        let count = (sum * this.own.objects as f64 / sample.len().max(1) as f64).max(largest) as u64;
        // A size that passes what the objects could hold was scrambled, or is not a size.
        (MANY * this.own.objects..=self.live() / 8).contains(&count).then_some(count)
    }

    /// All piles that have a hundredth of the heap, or that grew by what matters.
    pub fn piles(&self) -> Vec<Pile> {
        self.piles_under(0)
    }

    fn is_notable(&self, pile: &Pile) -> bool {
        pile.bytes >= (self.live() / 100).min(self.least_growth())
    }

    /// The piles at and under `node`.
    fn piles_under(&self, node: NodeId) -> Vec<Pile> {
        // Piles that are each this small may still be many alike.
        let (tree, least) = (self.tree, (self.live() / 1000).clamp(1, self.least_growth()));
        let large = tree.children(node).iter().take_while(|&&child| tree[child].total >= least);
        let large = large.filter(|&&child| tree[child].slot != Slot::BELOW);
        let mut inner = self.join_alike(node, large.flat_map(|&child| self.piles_under(child)).collect());
        inner.retain(|pile| self.is_notable(pile));
        if node == 0 || tree.is_inside(node) {
            return inner;
        }
        let mut pile = self.measure(node);
        if self.is_library_container(&pile) {
            if pile.fan < MANY {
                self.take_entries_from(&mut pile, &inner);
            }
            inner.retain(|other| !self.is_inside_of(other, &pile) && self.stands_alone(other, &pile));
        } else if pile.fan >= MANY {
            inner.retain(|other| self.stands_alone(other, &pile));
        } else if self.is_large_single(&pile, &inner) {
            inner.clear();
        } else {
            return inner;
        }
        pile.bytes = pile.bytes.saturating_sub(inner.iter().map(|other| other.bytes).sum());
        pile.inner = inner.iter().map(|other| other.node).collect();
        inner.extend((pile.bytes >= least).then_some(pile));
        inner
    }

    fn is_library_container(&self, pile: &Pile) -> bool {
        self.library(pile.node).is_some_and(|library| library.size.is_none() || pile.fan >= MANY)
    }

    /// For a container with no size of its own: it has as many entries as the longest pile inside it.
    fn take_entries_from(&self, container: &mut Pile, inner: &[Pile]) {
        let insides = inner.iter().filter(|other| other.fan >= MANY && self.is_inside_of(other, container));
        if let Some(longest) = insides.max_by_key(|other| other.count) {
            (container.form, container.count, container.fan) = (Form::Container, longest.count, longest.fan);
        }
    }

    /// Whether a pile is one of a library container's tables or queues, and not something that the container holds.
    fn is_inside_of(&self, pile: &Pile, container: &Pile) -> bool {
        let has_size = self.library(container.node).is_some_and(|library| library.size.is_some());
        let has_its_entries = has_size && pile.count.abs_diff(container.count) <= container.count / 16;
        has_its_entries
            || (!has_size || pile.count <= 4 * container.count) && self.is_part_of(pile.node, container.node)
    }

    fn is_part_of(&self, node: NodeId, container: NodeId) -> bool {
        let has_values = self.library(container).is_some_and(|library| library.size.is_some())
            || self.tree.role(self.heap, container).is_collection();
        let is_value = |part| has_values && VALUES.contains(&self.tree.label(self.heap, part).name);
        let mut between = self.tree.ancestors(node).take_while(|&above| above != container);
        !between.any(|part| is_value(part) || self.is_users(part))
    }

    /// Which is the leak, many sessions or each session's long list? The one that multiplies more.
    fn stands_alone(&self, inner: &Pile, outer: &Pile) -> bool {
        let this = &self.tree[inner.node];
        if this.largest >= this.total / 2 {
            return true;
        }
        let holders = (inner.count / inner.fan.max(1)).max(1);
        if inner.form == Form::Single {
            false
        } else if let Some(older) = self.older.as_ref().filter(|_| self.is_rising(inner.node))
            && self.tree[outer.node].own.objects == 1
            && inner.form == Form::Container
            && !self.is_a(outer.node, "java.lang.Thread")
        {
            // With two dumps there is no need to guess.
            let more_holders = this.own.objects as f64 / older.earlier[inner.node].objects.max(1) as f64;
            let more_bytes = this.total as f64 / older.earlier[inner.node].bytes.max(1) as f64;
            older.earlier[inner.node].objects > 0 && more_holders < more_bytes.sqrt()
        } else {
            let is_few = self.is_a(outer.node, "java.lang.Thread")
                || (holders < MANY_HOLDERS && self.library(outer.node).is_none());
            inner.fan > holders * if is_few { 1 } else { FAR_MORE }
        }
    }

    /// One large array is no leak, unless it is of a kind that grows or memory did run out.
    fn is_large_single(&self, pile: &Pile, inner: &[Pile]) -> bool {
        let (node, large) = (&self.tree[pile.node], self.live() / 10);
        let grows = GROWING_BUFFERS.iter().any(|class| self.is_a(pile.node, class));
        let per_thread = self.is_thread_local_map(pile.node) && node.largest < node.total / 3 * 2;
        let is_most = (node.own.bytes >= large && node.own.objects < MANY_HOLDERS)
            || (pile.form == Form::Container && pile.count > 1 && node.total >= large);
        let in_piles: u64 = inner
            .iter()
            .filter(|other| other.form != Form::Single || self.library(other.node).is_some())
            .map(|other| other.bytes)
            .sum();
        (grows || per_thread || (self.out_of_memory && is_most)) && in_piles < node.total / 4
    }

    /// Makes one pile of each set in `owner`'s fields that have one class, one content, like sizes and like growth.
    fn join_alike(&self, owner: NodeId, piles: Vec<Pile>) -> Vec<Pile> {
        let tree = self.tree;
        let (mut own, mut joined): (Vec<_>, Vec<_>) = piles.into_iter().partition(|pile| {
            tree.parent(pile.node) == owner && tree[pile.node].slot <= Slot::LATE_FIELD && pile.inner.is_empty()
        });
        if own.len() < LEAST_ALIKE {
            joined.append(&mut own);
        }
        own.sort_by_key(|pile| (std::cmp::Reverse(pile.bytes), tree[pile.node].slot));
        let mut sets = BTreeMap::<_, Vec<Vec<Pile>>>::new();
        for pile in own {
            let content = self.descent(&pile).first().map(|&held| tree[held].class);
            let by_size = sets.entry((tree[pile.node].class, content, self.is_rising(pile.node))).or_default();
            match by_size.last_mut().filter(|set| set[0].bytes <= 4 * pile.bytes) {
                Some(set) => set.push(pile),
                None => by_size.push(vec![pile]),
            }
        }
        for mut set in sets.into_values().flatten() {
            if set.len() < LEAST_ALIKE {
                joined.extend(set);
                continue;
            }
            // Which of them is the largest may be chance.
            let largest = set[0].bytes;
            set.sort_by_key(|pile| (4 * pile.bytes < 3 * largest, tree.label(self.heap, pile.node).name));
            joined.push(Pile {
                count: set.iter().map(|pile| pile.count).sum(),
                bytes: set.iter().map(|pile| pile.bytes).sum(),
                alike: set[1..].iter().map(|pile| pile.node).collect(),
                ..set[0].clone()
            });
        }
        joined
    }

    /// The nearest pile around the node's objects that has room for `count` of them.
    pub fn enclosing(&self, node: NodeId, count: u64) -> Option<Pile> {
        let tree = self.tree;
        let candidates =
            tree.ancestors(node).filter(|&above| !tree.is_inside(above) && tree[above].slot != Slot::BELOW);
        let has_room =
            |pile: &Pile| pile.fan >= 2 && pile.count >= count / 8 && pile.fan.saturating_mul(pile.fan) >= count / 8;
        let pile = candidates.map(|above| self.measure(above)).find(has_room);
        let part = pile.as_ref().map_or(node, |pile| pile.node);
        // Of a library's container, that is only a table or a segment.
        let near = tree.ancestors(node).take_while(|&above| above != part).chain(tree.ancestors(part).take(8));
        let containers = near.filter(|&above| self.library(above).is_some()).map(|above| self.measure(above));
        let whole = containers.filter(|container| self.is_library_container(container)).find(|container| {
            container.count >= count / 8 && self.is_part_of(part, container.node)
                || self.library(container.node).is_some_and(|library| library.size.is_none())
                    && self.is_part_of(node, container.node)
        });
        whole.or(pile)
    }

    /// Where the largest part of the heap gathers, whatever its shape: the last node down which most bytes go one way.
    pub fn accumulation_point(&self) -> Option<Pile> {
        let tree = self.tree;
        let largest = |node: NodeId| tree.children(node).iter().copied().find(|&child| tree[child].slot != Slot::BELOW);
        let next = |&node: &NodeId| {
            let has_most = |&child: &NodeId| tree[child].total >= tree[node].total / 3 * 2 && !tree.is_inside(child);
            largest(node).filter(has_most)
        };
        std::iter::successors(largest(0), next).last().map(|node| self.measure(node))
    }

    /// The nodes under a pile that most of its bytes are reached through, outermost first.
    pub fn descent(&self, pile: &Pile) -> Vec<NodeId> {
        let tree = self.tree;
        let next = |&node: &NodeId| {
            let role = tree.role(self.heap, node);
            let contents = if role.is_collection() || role == Role::ObjectArray {
                tree.contents(self.heap, node)
            } else {
                Vec::new()
            };
            let is_own_kind = contents.is_empty() || (self.library(node).is_some() && self.is_application(node));
            let below = if is_own_kind { tree.children(node).to_vec() } else { contents };
            let counts = |child: &NodeId| {
                !pile.inner.contains(child) && tree[*child].slot != Slot::BELOW && !tree.is_inside(*child)
            };
            below
                .into_iter()
                .find(counts)
                .filter(|&child| node == pile.node || tree[child].total >= tree[node].total / 3)
        };
        std::iter::successors(Some(pile.node), next).skip(1).collect()
    }

    /// The nodes of a container's entries: the first below its own parts that have about as many objects. Those outside
    /// the JDK come first, and then the largest.
    pub fn entries(&self, pile: &Pile) -> Vec<NodeId> {
        const DEEPEST_PART: usize = 8;
        let (heap, tree) = (self.heap, self.tree);
        let containers = 1 + pile.alike.len() as u64;
        let is_many = |node: NodeId| tree[node].own.objects * containers * 4 >= pile.count.max(MANY);
        let (mut entries, mut parts) = (tree.contents(heap, pile.node), vec![(pile.node, 0)]);
        if self.library(pile.node).is_some() {
            entries.clear();
            while let Some((part, depth)) = parts.pop() {
                for &child in tree.children(part).iter().filter(|&&child| tree[child].slot <= Slot::ELEMENT) {
                    let is_plain = !tree.is_inside(child) && tree.role(heap, child) != Role::ObjectArray;
                    if is_plain && is_many(child) {
                        entries.push(child);
                    } else if depth < DEEPEST_PART && !self.is_users(child) {
                        parts.push((child, depth + 1));
                    }
                }
            }
        }
        let largest = entries.iter().map(|&node| tree[node].total).max().unwrap_or(0);
        entries.sort_by_key(|&node| {
            (!self.is_application(node) || tree[node].total < largest / 8, std::cmp::Reverse(tree[node].total))
        });
        entries
    }
}

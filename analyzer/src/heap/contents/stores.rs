//! Walks the collections that keep their own entries, each in the order of its iterator.

use std::ops::Range;

use super::forms::Form;
use super::{Collection, Contents, Entry, Link, present};
use crate::dump::classes::ClassId;
use crate::graph::model::{ObjectId, Slot};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::values::Value;

/// How many elements of an array are read at a time.
const PIECE: u64 = 4096;
/// `nCopies` takes no memory for its elements, so it can have more than could be listed.
const MOST_COPIES: usize = 1 << 24;

/// Gathers entries up to a limit.
struct Walk<'a> {
    heap: &'a Heap,
    limit: usize,
    entries: Vec<Entry>,
    next: Link<'a>,
    key: Link<'a>,
    value: Link<'a>,
}

/// Notices that a walk goes round in a circle, as it can in a collection that threads have used without a lock.
#[derive(Default)]
struct CircleGuard {
    steps: u64,
    mark: ObjectId,
}

impl CircleGuard {
    fn pass(&mut self, node: ObjectId) -> Option<()> {
        let is_new = node != self.mark;
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.mark = node;
        }
        is_new.then_some(())
    }
}

impl Walk<'_> {
    fn is_full(&self) -> bool {
        self.entries.len() >= self.limit
    }

    fn add_pair(&mut self, key: Option<ObjectId>, value: Option<ObjectId>) {
        self.entries.push(Entry { key, value, node: None });
    }

    fn add_node(&mut self, node: ObjectId) -> Option<()> {
        self.entries.push(Entry { key: self.key.of(node)?, value: self.value.of(node)?, node: Some(node) });
        Some(())
    }

    fn add_item(&mut self, node: ObjectId) -> Option<()> {
        self.entries.push(Entry { key: None, value: self.value.of(node)?, node: Some(node) });
        Some(())
    }

    /// Visits the nodes from `first` on, up to a null or to `end`.
    fn follow(
        &mut self,
        first: Option<ObjectId>,
        end: Option<ObjectId>,
        mut visit: impl FnMut(&mut Self, ObjectId) -> Option<()>,
    ) -> Option<()> {
        let (mut link, mut guard) = (first, CircleGuard::default());
        while let Some(node) = link.filter(|_| link != end && !self.is_full()) {
            guard.pass(node)?;
            visit(self, node)?;
            link = self.next.of(node)?;
        }
        Some(())
    }

    /// Part of an array, with its nulls.
    fn add_elements(&mut self, array: ObjectId, range: Range<u64>) -> Option<()> {
        let room = self.limit.saturating_sub(self.entries.len()) as u64;
        let elements = slots(self.heap, array, range.start..range.end.min(range.start.saturating_add(room)))?;
        self.entries.extend(elements.into_iter().map(Entry::element));
        Some(())
    }

    /// `count` elements from `start` on, going on at the array's beginning.
    fn add_ring(&mut self, array: ObjectId, start: u64, count: u64) -> Option<()> {
        let before_the_end = count.min(length(self.heap, array)?.checked_sub(start)?);
        self.add_elements(array, start..start + before_the_end)?;
        self.add_elements(array, 0..count - before_the_end)
    }

    /// Visits the elements of an array that are not null.
    fn each_element(
        &mut self,
        array: Option<ObjectId>,
        from_the_end: bool,
        mut visit: impl FnMut(&mut Self, ObjectId) -> Option<()>,
    ) -> Option<()> {
        let (heap, Some(array)) = (self.heap, array) else { return Some(()) };
        if heap.facts.roots_assumed {
            slots(heap, array, 0..length(heap, array)?)?;
        }
        let count = heap.edges(array).len();
        for step in 0..count {
            let (element, slot) = heap.edges_from(array, if from_the_end { count - 1 - step } else { step }).next()?;
            if self.is_full() {
                break;
            } else if slot == Slot::ELEMENT {
                visit(self, element)?;
            }
        }
        Some(())
    }

    fn add_table(&mut self, table: Option<ObjectId>, from_the_end: bool) -> Option<()> {
        self.each_element(table, from_the_end, |walk, first| walk.follow(Some(first), None, Self::add_node))
    }

    /// One bin of a `ConcurrentHashMap`. A node with no key stands for a tree, or reserves the place.
    fn add_bin(&mut self, first: Option<ObjectId>) -> Option<()> {
        self.follow(first, None, |walk, node| match walk.key.of(node)? {
            Some(_) => walk.add_node(node),
            None => walk.follow(walk.heap.get(node, "first"), None, Self::add_node),
        })
    }

    /// While a `ConcurrentHashMap` grows, each bin that has moved is two bins of the new table.
    fn add_growing_table(&mut self, old: ObjectId, new: ObjectId) -> Option<()> {
        let (heap, bins) = (self.heap, length(self.heap, old)?);
        for start in (0..bins).step_by(PIECE as usize) {
            let piece = |table, offset| slots(heap, table, offset + start..offset + (start + PIECE).min(bins));
            let (low, high) = (piece(new, 0)?, piece(new, bins)?);
            for (at, bin) in piece(old, 0)?.into_iter().enumerate() {
                if bin.is_some_and(|node| heap.class(node).name.ends_with("$ForwardingNode")) {
                    self.add_bin(low[at])?;
                    self.add_bin(high[at])?;
                } else {
                    self.add_bin(bin)?;
                }
            }
            if self.is_full() {
                break;
            }
        }
        Some(())
    }

    fn add_tree(&mut self, root: Option<ObjectId>) -> Option<()> {
        // No balanced tree is so deep, so this one has a circle.
        const DEEPEST: usize = 128;
        let (mut left, mut right) = (Link::new(self.heap, &["left"]), Link::new(self.heap, &["right"]));
        let (mut above, mut link, mut guard) = (Vec::new(), root, CircleGuard::default());
        while !self.is_full() {
            while let Some(node) = link {
                above.push(Some(node).filter(|_| above.len() < DEEPEST)?);
                link = left.of(node)?;
            }
            let Some(node) = above.pop() else { break };
            guard.pass(node)?;
            self.add_node(node)?;
            link = right.of(node)?;
        }
        Some(())
    }

    /// Puts nulls in place of the object that a map keeps for them, in one of its static fields.
    fn unmask(&mut self, class: ClassId, field: &str) {
        let mask = self.heap.class_object(class).and_then(|class| self.heap.get(class, field));
        for entry in &mut self.entries {
            entry.key.take_if(|&mut key| Some(key) == mask);
            entry.value.take_if(|&mut value| Some(value) == mask);
        }
    }
}

fn length(heap: &Heap, array: ObjectId) -> Option<u64> {
    heap.array(array).map(|(_, length, _)| length.into())
}

/// Part of an array of objects, if the dump has all of that.
fn slots(heap: &Heap, array: ObjectId, range: Range<u64>) -> Option<Vec<Option<ObjectId>>> {
    let elements = heap.elements(array, range.clone());
    (elements.len() as u64 == range.end.saturating_sub(range.start)).then_some(())?;
    elements.into_iter().map(present).collect()
}

impl Collection<'_> {
    /// At least the first `limit` entries, if it has so many.
    pub(super) fn stored(&self, limit: usize) -> Option<Contents> {
        let heap = self.heap;
        let mut walk = Walk {
            heap,
            limit,
            entries: Vec::new(),
            next: Link::new(heap, &["next"]),
            key: Link::new(heap, &["key", "referent"]),
            value: Link::new(heap, &["value", "val", "item", "element"]),
        };
        match self.inherited.form {
            Form::Empty => {}
            Form::Array { array, .. } => walk.add_elements(self.get(array)??, 0..self.count()?)?,
            Form::Sparse(array) => walk.each_element(self.get(array)?, false, |walk, element| {
                walk.add_pair(None, Some(element));
                Some(())
            })?,
            Form::ArrayDeque => {
                walk.add_ring(self.get("elements")??, self.number("head")?.try_into().ok()?, self.count()?)?;
            }
            Form::ArrayBlockingQueue => {
                walk.add_ring(self.get("items")??, self.number("takeIndex")?.try_into().ok()?, self.count()?)?;
            }
            Form::LinkedList => self.list(&mut walk, "first", Walk::add_item)?,
            Form::LinkedHash => {
                walk.next = Link::new(heap, &["after", "nxt"]);
                self.list(&mut walk, "head", Walk::add_node)?;
            }
            Form::Queue { first } => self.queue(&mut walk, first)?,
            Form::Element => walk.add_pair(None, self.get("element")?),
            Form::Copies => {
                let count = Some(limit.min(self.count()? as usize)).filter(|&count| count <= MOST_COPIES)?;
                walk.entries = vec![Entry::element(self.get("element")?); count];
            }
            Form::Pair { key, value } => walk.add_pair(self.get(key)?, self.get(value)?),
            Form::OneOrTwo { is_set } => self.one_or_two(&mut walk, is_set)?,
            Form::Salted { array, width } => self.salted(&mut walk, self.get(array)??, width)?,
            Form::Hash { from_the_end } => walk.add_table(self.get("table")?, from_the_end)?,
            Form::ConcurrentHash => self.concurrent_hash(&mut walk)?,
            Form::WeakHash => {
                walk.each_element(self.get("table")?, true, |walk, first| {
                    walk.follow(Some(first), None, |walk, node| match walk.key.of(node)? {
                        Some(_) => walk.add_node(node),
                        None => Some(()),
                    })
                })?;
                walk.unmask(self.inherited.from, "NULL_KEY");
            }
            Form::IdentityHash => {
                self.pairs(&mut walk, self.get("table")??)?;
                walk.unmask(self.inherited.from, "NULL_KEY");
            }
            Form::ThreadLocals => walk.each_element(self.get("table")?, false, Walk::add_node)?,
            Form::Tree => walk.add_tree(self.get("root")?)?,
            Form::SkipList => self.skip_list(&mut walk)?,
            Form::EnumMap => self.enum_map(&mut walk)?,
            Form::EnumSet => self.enum_set(&mut walk)?,
            Form::View { .. } | Form::Reversed(_) | Form::SubList(_) | Form::Range => return None,
        }
        let has_keys = heap.role(self.inherited.from) == Role::Map;
        Some(Contents { has_keys, entries: walk.entries })
    }

    /// Older releases have a ring with a `header` in place of a field for the first node.
    fn list<'w>(&self, walk: &mut Walk<'w>, first: &str, add: fn(&mut Walk<'w>, ObjectId) -> Option<()>) -> Option<()> {
        if self.placed(first).is_some() {
            return walk.follow(self.get(first)?, None, add);
        }
        let header = self.get("header")??;
        let first = walk.next.of(header)?;
        walk.follow(first, Some(header), add)
    }

    fn queue(&self, walk: &mut Walk, first: &str) -> Option<()> {
        let (heap, mut first) = (self.heap, self.get(first)?);
        // A `ConcurrentLinkedDeque` moves its head only now and then.
        if self.placed("tail").is_some() {
            let (mut previous, mut guard) = (Link::new(heap, &["prev"]), CircleGuard::default());
            while let Some(before) = first.and_then(|node| previous.of(node)?) {
                guard.pass(before)?;
                first = Some(before);
            }
        }
        // A `LinkedTransferQueue` also has nodes for those who wait to take.
        let has_requests = first.is_some_and(|node| heap.classes().field(heap.class_id(node), "isData").is_some());
        walk.follow(first, None, |walk, node| {
            let has_item = walk.value.of(node)?.is_some_and(|item| item != node);
            if has_item && (!has_requests || heap.integer(node, "isData")? == 1) {
                walk.add_item(node)
            } else {
                Some(())
            }
        })
    }

    fn immutables(&self) -> Option<ObjectId> {
        self.heap.class_object(self.heap.forms().immutables?)
    }

    /// Each run of a JVM draws its own order for `Set.of` and `Map.of`. This gives the place beside which an iterator
    /// starts in a table of so many, and whether it goes upwards.
    fn drawn_order(&self, places: usize) -> Option<(usize, bool)> {
        let (heap, class) = (self.heap, self.immutables()?);
        if let Some(salt) = heap.integer(class, "SALT32L") {
            let start = (salt as u64).wrapping_mul(places as u64) >> 32;
            return Some((start as usize, heap.integer(class, "REVERSE")? == 1));
        }
        let salt = heap.integer(class, "SALT").filter(|_| heap.forms().is_jdk_11)?;
        Some((salt.rem_euclid(places.max(1) as i64) as usize, salt >= 0))
    }

    fn one_or_two(&self, walk: &mut Walk, is_set: bool) -> Option<()> {
        // Where there is no second element, there is a null or this mark.
        let mark = self.immutables().and_then(|class| self.heap.get(class, "EMPTY"));
        walk.add_pair(None, self.get("e0")?);
        if let Some(second) = self.get("e1")?.filter(|&second| Some(second) != mark) {
            walk.add_pair(None, Some(second));
            if is_set && self.drawn_order(2)?.1 {
                walk.entries.reverse();
            }
        }
        Some(())
    }

    /// The iterator goes once round the table.
    fn salted(&self, walk: &mut Walk, array: ObjectId, width: usize) -> Option<()> {
        let table = slots(self.heap, array, 0..length(self.heap, array)?)?;
        let places = table.len() / width;
        let (start, is_upwards) = self.drawn_order(places)?;
        for step in 1..=places {
            let place = (if is_upwards { start + step } else { start + places - step }) % places;
            match table[place * width..][..width] {
                [Some(element)] => walk.add_pair(None, Some(element)),
                [Some(key), value] => walk.add_pair(Some(key), value),
                _ => {}
            }
        }
        Some(())
    }

    /// A table in which keys and values take turns.
    fn pairs(&self, walk: &mut Walk, table: ObjectId) -> Option<()> {
        let length = length(self.heap, table)?;
        for start in (0..length).step_by(PIECE as usize) {
            for &[key, value] in slots(self.heap, table, start..length.min(start + PIECE))?.as_chunks().0 {
                if key.is_some() {
                    walk.add_pair(key, value);
                }
            }
            if walk.is_full() {
                break;
            }
        }
        Some(())
    }

    fn concurrent_hash(&self, walk: &mut Walk) -> Option<()> {
        // Before JDK 8 it was an array of small maps.
        if self.placed("segments").is_some() {
            let mut table = Link::new(self.heap, &["table"]);
            return walk
                .each_element(self.get("segments")?, true, |walk, segment| walk.add_table(table.of(segment)?, true));
        }
        match (self.get("table")?, self.get("nextTable")?) {
            (_, Some(_)) if self.heap.is_redacted() => None,
            (Some(old), Some(new)) => walk.add_growing_table(old, new),
            (table, _) => walk.each_element(table, false, |walk, first| walk.add_bin(Some(first))),
        }
    }

    fn skip_list(&self, walk: &mut Walk) -> Option<()> {
        let Some(index) = self.get("head")? else { return Some(()) };
        let header = Link::new(self.heap, &["node"]).of(index)?;
        // The header and the marks of removal have no key, and a removed entry has no value.
        walk.follow(header, None, |walk, node| match (walk.key.of(node)?, walk.value.of(node)?) {
            (Some(_), Some(_)) => walk.add_node(node),
            _ => Some(()),
        })
    }

    fn enum_map(&self, walk: &mut Walk) -> Option<()> {
        let (keys, values) = (self.get("keyUniverse")??, self.get("vals")??);
        let all = 0..length(self.heap, values)?;
        for (key, value) in slots(self.heap, keys, all.clone())?.into_iter().zip(slots(self.heap, values, all)?) {
            if value.is_some() {
                walk.add_pair(key, value);
            }
        }
        walk.unmask(self.inherited.from, "NULL");
        Some(())
    }

    fn enum_set(&self, walk: &mut Walk) -> Option<()> {
        let (heap, universe) = (self.heap, self.get("universe")?.filter(|_| !self.heap.is_redacted())?);
        let words = match heap.field_at(self.object, self.placed("elements")?)? {
            Value::Object(words) => heap.elements(words, 0..u64::MAX),
            word => vec![word],
        };
        for (ordinal, constant) in slots(heap, universe, 0..length(heap, universe)?)?.into_iter().enumerate() {
            let &Value::Integer(word) = words.get(ordinal / 64)? else { return None };
            if word >> (ordinal % 64) & 1 == 1 {
                walk.add_pair(None, constant);
            }
        }
        Some(())
    }
}

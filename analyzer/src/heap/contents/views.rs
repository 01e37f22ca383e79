//! Collections that show another's entries: some part of each, a stretch of them, or all of them backwards.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::forms::Part;
use super::walks::Sorted;
use super::{Collection, Contents, Entry};
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::heap::values::{BOXES, Value};

impl Collection<'_> {
    pub(super) fn view(&self, part: Part, limit: usize) -> Option<Contents> {
        let inner = self.viewed()?;
        // Since JDK 21 a `LinkedHashMap`'s views may run backwards.
        let is_reversed = self.number("reversed") == Some(1);
        let mut contents = if is_reversed { inner.backwards()? } else { inner.contents(limit)? };
        if part != Part::Whole {
            contents.has_keys = false;
            for entry in &mut contents.entries {
                *entry = Entry::element(if part == Part::Keys { entry.key } else { entry.value });
            }
        }
        Some(contents)
    }

    pub(super) fn backwards(&self) -> Option<Contents> {
        let mut contents = self.contents(usize::MAX)?;
        contents.entries.reverse();
        Some(contents)
    }

    /// The list of a sublist, unless that has changed behind its back. Its iterator would throw.
    pub(super) fn backing_list(&self, names: &[&str]) -> Option<Self> {
        let list = self.inner(names)?;
        let is_current = match self.get("expectedArray") {
            Some(expected) => list.get("array") == Some(expected),
            None => self.number("modCount") == list.number("modCount"),
        };
        is_current.then_some(list)
    }

    pub(super) fn sub_list(&self, names: &[&str], limit: usize) -> Option<Contents> {
        let start = usize::try_from(self.number("offset")?).ok()?;
        let end = start + limit.min(self.count()? as usize);
        let entries = self.backing_list(names)?.contents(end)?.entries.get(start..end)?.to_vec();
        Some(Contents { has_keys: false, entries })
    }

    pub(super) fn range(&self, limit: usize) -> Option<Contents> {
        let (sorted, stretch) = self.stretch()?;
        let shown = sorted.entries[stretch].iter().copied();
        let is_descending =
            self.number("isDescending") == Some(1) || self.heap.is_a(self.object, "java.util.TreeMap$DescendingSubMap");
        let entries = if is_descending { shown.rev().take(limit).collect() } else { shown.take(limit).collect() };
        Some(Contents { has_keys: true, entries })
    }

    /// The map that a range is of, and the places of the range's entries in it.
    pub(super) fn stretch(&self) -> Option<(Arc<Sorted>, Range<usize>)> {
        let (heap, map) = (self.heap, self.inner(&["m"])?);
        let sorted = map.sorted()?;
        let entries = &sorted.entries;
        let is_natural = map.get("comparator")?.is_none();
        // How many entries come before a bound, or with `past` up to and with it.
        let rank = |bound: Option<ObjectId>, past: bool| {
            if heap.is_redacted() {
                return None;
            }
            if let Some(&at) = sorted.places.get(&bound) {
                return Some(at + usize::from(past));
            }
            let bound = bound.filter(|_| is_natural)?;
            let (mut low, mut high) = (0, entries.len());
            while low < high {
                let middle = low.midpoint(high);
                match natural_order(heap, entries[middle].key?, bound)? {
                    Ordering::Less => low = middle + 1,
                    Ordering::Equal if past => low = middle + 1,
                    _ => high = middle,
                }
            }
            Some(low)
        };
        // A `TreeMap` has a flag for an open end, since null may be a key. A skip list has a null bound.
        let is_open = |flag, bound: Option<ObjectId>| self.number(flag).map_or(bound.is_none(), |is_set| is_set == 1);
        let (low, high) = (self.get("lo")?, self.get("hi")?);
        let start = if is_open("fromStart", low) { 0 } else { rank(low, self.number("loInclusive")? == 0)? };
        let end = if is_open("toEnd", high) { entries.len() } else { rank(high, self.number("hiInclusive")? == 1)? };
        Some((sorted, start.min(end)..end))
    }
}

/// `compareTo`, for the classes whose code is known.
fn natural_order(heap: &Heap, a: ObjectId, b: ObjectId) -> Option<Ordering> {
    let class = heap.class(a).name.as_str();
    if heap.is_a(a, "java.lang.Enum") {
        return Some(heap.integer(a, "Enum.ordinal")?.cmp(&heap.integer(b, "Enum.ordinal")?));
    } else if class != heap.class(b).name {
        return None;
    } else if class == "java.lang.String" {
        return Some(heap.code_units(a, 0..usize::MAX)?.cmp(&heap.code_units(b, 0..usize::MAX)?));
    } else if !BOXES.contains(&class) {
        return None;
    }
    // To Java all NaNs are equal, and above every number.
    let reals = |a: f64, b: f64| if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) };
    Some(match (heap.field(a, "value")?, heap.field(b, "value")?) {
        (Value::Integer(a), Value::Integer(b)) => a.cmp(&b),
        (Value::Char(a), Value::Char(b)) => a.cmp(&b),
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(&b),
        (Value::Float(a), Value::Float(b)) => reals(a.into(), b.into()),
        (Value::Double(a), Value::Double(b)) => reals(a, b),
        _ => return None,
    })
}

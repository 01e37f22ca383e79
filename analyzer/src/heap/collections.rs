//! The JDK's collections, seen as what they hold.
//!
//! Their insides differ from class to class and from release to release, but all are made of arrays, nodes
//! and other collections, with the same few field names. So one walk reads them all.

use rustc_hash::FxHashSet;

use super::Heap;
use super::values::{Label, Value};
use crate::dump::classes::{ClassId, PlacedField};
use crate::graph::model::{ObjectId, Slot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Collection,
    Map,
    Node,
    ObjectArray,
    Other,
}

impl Role {
    pub fn is_collection(self) -> bool {
        matches!(self, Self::Collection | Self::Map)
    }
}

const MAPS: [&str; 6] = [
    "java.util.AbstractMap",
    "java.util.Dictionary",
    "java.util.Collections$UnmodifiableMap",
    "java.util.Collections$SynchronizedMap",
    "java.util.Collections$CheckedMap",
    "java.lang.ThreadLocal$ThreadLocalMap",
];
const COLLECTIONS: [&str; 7] = [
    "java.util.AbstractCollection",
    "java.util.Collections$UnmodifiableCollection",
    "java.util.Collections$SynchronizedCollection",
    "java.util.Collections$CheckedCollection",
    "java.util.TaskQueue",
    "java.util.concurrent.CopyOnWriteArrayList",
    "java.util.concurrent.ConcurrentHashMap$CollectionView",
];
const KEYS: [&str; 3] = ["key", "referent", "k0"];
pub const VALUES: [&str; 7] = ["value", "val", "item", "element", "v0", "e0", "e1"];
/// Fields that lead backwards, or to something other than the contents.
const SIDEWAYS: [&str; 19] = [
    "prev",
    "previous",
    "last",
    "tail",
    "parent",
    "before",
    "after",
    "keySet",
    "values",
    "entrySet",
    "navigableKeySet",
    "descendingMap",
    "keySetView",
    "entrySetView",
    "valuesView",
    "nextTable",
    "counterCells",
    "keyUniverse",
    "universe",
];

/// An element, or a key and its value. `None` is null.
#[derive(Clone, Copy)]
pub struct Entry {
    pub key: Option<ObjectId>,
    pub value: Option<ObjectId>,
}

impl Heap {
    #[inline]
    pub fn role(&self, class: ClassId) -> Role {
        let roles = self.roles.get_or_init(|| {
            let classes = self.classes();
            let (maps, collections) = (classes.extending(&MAPS), classes.extending(&COLLECTIONS));
            let role = |id: ClassId| {
                let name = &classes[id].name;
                let nested = name.contains('$')
                    && (name.starts_with("java.util.") || name.starts_with("java.lang.ThreadLocal$"));
                match () {
                    () if maps[id.0 as usize] => Role::Map,
                    () if collections[id.0 as usize] => Role::Collection,
                    () if classes[id].is_array() && !classes.is_primitive_array(id) => Role::ObjectArray,
                    () if nested
                        && !name.contains("locks.")
                        && !name.contains("AbstractMap$")
                        && ["Node", "Entry", "Segment", "TreeBin", "Index"].iter().any(|end| name.ends_with(end)) =>
                    {
                        Role::Node
                    }
                    () => Role::Other,
                }
            };
            classes.iter().map(|(id, _)| role(id)).collect()
        });
        roles[class.0 as usize]
    }

    /// Whether a reference from a collection, or from a part of one, leads to another of its parts.
    pub fn leads_inside(&self, from: Role, label: Label, to: Role) -> bool {
        match from {
            Role::Other => false,
            Role::ObjectArray => to == Role::Node,
            _ if KEYS.contains(&label.name) || VALUES.contains(&label.name) => false,
            _ => to != Role::Other && label.declared_in.is_some_and(|class| class.platform),
        }
    }

    /// The collection that a wrapper, a view or a set keeps its contents in.
    pub fn delegate(&self, collection: ObjectId) -> Option<ObjectId> {
        ["c", "m", "map", "al", "backingMap", "q"].into_iter().find_map(|name| {
            let declared = self.classes().field(self.class_id(collection), name)?.owner;
            self.get(collection, name)
                .filter(|&inner| self.classes()[declared].platform && self.role(self.class_id(inner)).is_collection())
        })
    }

    /// The number of entries of one of the JDK's collections, or the length of an array or a string.
    pub fn size(&self, object: ObjectId) -> Option<u64> {
        self.stored_size(object).or_else(|| self.entries(object, usize::MAX).map(|entries| entries.len() as u64))
    }

    /// [`Self::size`] where that takes no walk of the entries.
    pub fn stored_size(&self, mut object: ObjectId) -> Option<u64> {
        if self.class(object).is_array() {
            return self.array(object).map(|array| array.1.into());
        }
        if !self.role(self.class_id(object)).is_collection() {
            return self.string(object, usize::MAX).map(|text| text.encode_utf16().count() as u64);
        }
        for _ in 0..16 {
            let counter = ["size", "elementCount", "count", "baseCount"].into_iter().find(|name| {
                self.classes().field(self.class_id(object), name).is_some_and(|p| self.classes()[p.owner].platform)
            });
            match (self.delegate(object), counter) {
                (Some(inner), _) => object = inner,
                (None, Some(name)) => {
                    let cells = self.get(object, "counterCells").into_iter().flat_map(|cells| self.edges(cells));
                    let counts = cells.filter_map(|cell| self.integer(cell.0, "value"));
                    return counts.fold(self.integer(object, name)?, i64::wrapping_add).try_into().ok();
                }
                (None, None) => break,
            }
        }
        None
    }

    /// The first entries of one of the JDK's collections. A list's nulls are left out.
    pub fn entries(&self, collection: ObjectId, limit: usize) -> Option<Vec<Entry>> {
        let role = self.role(self.class_id(collection));
        let has_jdk_storage = |p: PlacedField| self.classes()[p.owner].platform && !SIDEWAYS.contains(&&*p.field.name);
        if !role.is_collection()
            || !(self.class(collection).platform
                || self.classes().reference_fields(self.class_id(collection)).any(has_jdk_storage))
        {
            return None;
        }
        let (mut entries, mut seen) = (Vec::new(), FxHashSet::default());
        // An object, and how many of its references are done.
        let mut pending = vec![(collection, 0)];
        let mut alternating = false;
        while let Some((part, done)) = pending.pop().filter(|_| entries.len() < limit) {
            let from = self.role(self.class_id(part));
            if from == Role::ObjectArray {
                let Some((target, slot)) = self.edges_from(part, done).next() else { continue };
                pending.push((part, done + 1));
                if self.role(self.class_id(target)) == Role::Node {
                    pending.push((target, 0));
                } else if alternating {
                    let values = self.elements(part, 0..u64::MAX);
                    let object = |value| if let Value::Object(object) = value { Some(object) } else { None };
                    let pairs = values
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&[key, value]| Entry { key: object(key), value: object(value) });
                    entries.extend(pairs.filter(|entry| entry.key.is_some()).take(limit - entries.len()));
                    pending.pop();
                } else if slot == Slot::ELEMENT {
                    entries.push(Entry { key: None, value: Some(target) });
                }
                continue;
            }
            if !seen.insert(part) {
                continue;
            }
            alternating |= from == Role::Map
                && (self.is_a(part, "java.util.IdentityHashMap") || self.class(part).name.ends_with("$MapN"));
            let mut entry = Entry { key: None, value: None };
            for (target, slot) in self.edges(part) {
                let label = self.label(part, target, slot);
                if KEYS.contains(&label.name) {
                    entry.key = Some(target);
                } else if VALUES.contains(&label.name) && label.declared_in.is_some_and(|class| class.platform) {
                    // `List.of(x)` fills its second place with a marker.
                    let marker = label.name == "e1" && self.class(target).name == "java.lang.Object";
                    if (from == Role::Node || label.name.len() == 2) && !marker {
                        entries
                            .extend(entry.value.replace(target).map(|first| Entry { key: None, value: Some(first) }));
                    }
                } else if !SIDEWAYS.contains(&label.name)
                    && self.leads_inside(from, label, self.role(self.class_id(target)))
                {
                    pending.push((target, 0));
                }
            }
            entries.extend((entry.key.is_some() || entry.value.is_some()).then_some(entry));
        }
        if role == Role::Collection {
            // A set keeps its elements as the keys of a map.
            entries.iter_mut().for_each(|entry| *entry = Entry { key: None, value: entry.key.or(entry.value) });
        }
        entries.truncate(limit);
        Some(entries)
    }
}

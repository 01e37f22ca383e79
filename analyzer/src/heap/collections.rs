//! Which objects are collections, and which are their parts.
//!
//! Their insides differ from class to class and from release to release, but all are made of arrays, nodes
//! and other collections, with the same few field names. What each holds, exactly, is read in [`super::contents`].

use super::Heap;
use super::values::Label;
use crate::dump::classes::ClassId;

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
}

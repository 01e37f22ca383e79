//! What the JDK's collections hold: the size, the elements and the order that their own iterators give.
//!
//! Where that can't be known, there is no answer, and the collection is shown as a plain object.

mod forms;
mod stores;
mod views;
mod walks;

use rjvm_hprof::BasicType;

use super::Heap;
use super::collections::Role;
use super::values::Value;
use crate::dump::classes::{ClassId, PlacedField};
use crate::graph::model::{ObjectId, Slot};
pub(super) use forms::Forms;
use forms::{Form, Inherited};
pub(super) use walks::Walks;

/// Views of views may be stacked without end, or in a circle.
const MOST_VIEWS: usize = 64;

/// An element, or a key and its value. `None` is null.
#[derive(Clone, Copy)]
pub struct Entry {
    pub key: Option<ObjectId>,
    pub value: Option<ObjectId>,
    /// The object that holds them, in a linked structure.
    pub node: Option<ObjectId>,
}

impl Entry {
    fn element(value: Option<ObjectId>) -> Self {
        Self { key: None, value, node: None }
    }
}

pub struct Contents {
    /// It is a map, or a map's set of entries.
    pub has_keys: bool,
    pub entries: Vec<Entry>,
}

/// One collection, read as the class of the JDK that it is or extends.
#[derive(Clone, Copy)]
struct Collection<'a> {
    heap: &'a Heap,
    object: ObjectId,
    inherited: Inherited,
    /// How many views lie around it.
    depth: usize,
}

impl Heap {
    fn forms(&self) -> &Forms {
        self.forms.get_or_init(|| Forms::new(self.classes()))
    }

    fn inherited_form(&self, class: ClassId) -> Option<Inherited> {
        self.forms().by_class[class.0 as usize]
    }

    fn collection(&self, object: ObjectId) -> Option<Collection<'_>> {
        Some(Collection { heap: self, object, inherited: self.inherited_form(self.class_id(object))?, depth: 0 })
    }

    /// The first entries of one of the JDK's collections.
    pub fn contents(&self, collection: ObjectId, limit: usize) -> Option<Contents> {
        self.collection(collection)?.contents(limit)
    }

    pub fn entries(&self, collection: ObjectId, limit: usize) -> Option<Vec<Entry>> {
        self.contents(collection, limit).map(|contents| contents.entries)
    }

    /// The number of entries of one of the JDK's collections, or the length of an array or a string.
    pub fn size(&self, object: ObjectId) -> Option<u64> {
        match self.collection(object) {
            Some(collection) => collection.size(),
            None => self.stored_size(object),
        }
    }

    /// How many entries an array or a collection has room taken for, where that takes no walk of them. Unlike
    /// [`Self::size`], it counts a weak map's dead entries, and whatever a subclass's inherited part holds.
    pub fn stored_size(&self, object: ObjectId) -> Option<u64> {
        if self.class(object).is_array() {
            return self.array(object).map(|array| array.1.into());
        }
        match self.collection(object) {
            Some(collection) => collection.innermost().count(),
            None => self.text_length(object),
        }
    }

    /// A collection's [`Self::stored_size`], if a field says that or it is empty.
    /// It takes no longer for a large collection.
    pub fn quick_size(&self, collection: ObjectId) -> Option<u64> {
        let store = self.collection(collection).filter(|outer| !outer.has_other_storage())?.innermost();
        store.count().or_else(|| store.stored(1)?.entries.is_empty().then_some(0))
    }

    /// [`Self::quick_size`], but a weak map is walked, since its field also counts the entries whose keys are gone.
    pub fn shown_size(&self, collection: ObjectId) -> Option<u64> {
        match self.collection(collection)?.innermost().inherited.form {
            Form::WeakHash => self.size(collection),
            _ => self.quick_size(collection),
        }
    }

    /// The collection that a wrapper, a view or a set keeps all its contents in.
    pub fn delegate(&self, collection: ObjectId) -> Option<ObjectId> {
        self.collection(collection)?.viewed().map(|inner| inner.object)
    }

    pub fn is_jdk_collection(&self, class: ClassId) -> bool {
        self.inherited_form(class).is_some_and(|inherited| inherited.from == class)
    }

    /// Whether the class shows part of another collection, or shows it backwards.
    pub fn is_partial_view(&self, class: ClassId) -> bool {
        let form = self.inherited_form(class).map(|inherited| inherited.form);
        matches!(form, Some(Form::SubList(_) | Form::Range | Form::Reversed(_)))
    }

    /// Whether the class keeps its entries in nodes that are linked in some order.
    pub fn has_ordered_nodes(&self, class: ClassId) -> bool {
        let form = self.inherited_form(class).map(|inherited| inherited.form);
        matches!(form, Some(Form::LinkedList | Form::Queue { .. } | Form::LinkedHash | Form::Tree | Form::SkipList))
    }

    /// The nodes of a collection that [has them in order](Self::has_ordered_nodes).
    pub fn ordered_nodes(&self, collection: ObjectId) -> Vec<ObjectId> {
        let contents = self.collection(collection).and_then(|collection| collection.stored(usize::MAX));
        contents.into_iter().flat_map(|contents| contents.entries).filter_map(|entry| entry.node).collect()
    }
}

impl<'a> Collection<'a> {
    fn contents(&self, limit: usize) -> Option<Contents> {
        if self.has_other_storage() {
            return None;
        }
        let mut contents = match self.inherited.form {
            Form::View { part, .. } => self.view(part, limit),
            Form::Reversed(_) => self.viewed()?.backwards(),
            Form::SubList(of) => self.sub_list(of, limit),
            Form::Range => self.range(limit),
            _ => self.stored(limit),
        }?;
        contents.entries.truncate(limit);
        Some(contents)
    }

    fn size(&self) -> Option<u64> {
        if self.has_other_storage() {
            return None;
        }
        if let Some(inner) = self.viewed() {
            return inner.size();
        }
        match self.inherited.form {
            // It counts entries whose keys are gone.
            Form::WeakHash => self.walked_size(),
            Form::SubList(of) => self.backing_list(of).and(self.count()),
            Form::Range => self.stretch().map(|(_, stretch)| stretch.len() as u64),
            _ => self.count().or_else(|| self.walked_size()),
        }
    }

    /// The number of entries, where a few fields say it.
    fn count(&self) -> Option<u64> {
        let heap = self.heap;
        let count = match self.inherited.form {
            Form::Empty => 0,
            Form::Element | Form::Pair { .. } => 1,
            Form::Copies => self.number("n")?,
            Form::Array { array, size: None } => heap.array(self.get(array)??)?.1.into(),
            Form::Array { size: Some(size), .. } => self.number(size)?,
            Form::ArrayDeque => heap.edges(self.get("elements")??).len() as i64,
            Form::ConcurrentHash => {
                let cells = self.get("counterCells")?.into_iter().flat_map(|cells| heap.edges(cells));
                let counts = cells.filter_map(|(cell, _)| heap.integer(cell, "value"));
                counts.fold(self.number("baseCount")?, i64::wrapping_add)
            }
            Form::View { .. } | Form::Reversed(_) | Form::Range => return None,
            _ => self.number("size").or_else(|| self.number("count"))?,
        };
        count.try_into().ok()
    }

    /// A dump has no methods, so nothing says whether a subclass has an iterator of its own. One that has a
    /// collection or an array of its own may, and is not read.
    fn has_other_storage(&self) -> bool {
        let (heap, class) = (self.heap, self.heap.class_id(self.object));
        if class == self.inherited.from || heap.class(self.object).name.starts_with("java.util.Collections$") {
            return false;
        }
        let classes = heap.classes();
        let added = classes.reference_fields(class).count() - classes.reference_fields(self.inherited.from).count();
        // An outer object and a captured variable are no storage, and a subclass's fields come first.
        let mut own = heap.edges(self.object).filter(|&(target, slot)| {
            usize::from(slot.0) < added
                && slot < Slot::LATE_FIELD
                && !heap.label(self.object, target, slot).name.contains('$')
        });
        own.any(|(held, _)| heap.role(heap.class_id(held)) != Role::Other)
    }

    /// The collection whose entries are all this one's, and no more.
    fn viewed(&self) -> Option<Self> {
        match self.inherited.form {
            Form::View { of, .. } => self.inner(of),
            Form::Reversed(of) => self.inner(&[of]),
            _ => None,
        }
    }

    fn innermost(self) -> Self {
        std::iter::successors(Some(self), Self::viewed).last().unwrap_or(self)
    }

    /// The collection in the first of these fields that there is.
    fn inner(&self, names: &[&str]) -> Option<Self> {
        let inner = self.heap.collection(names.iter().find_map(|name| self.get(name))??)?;
        (self.depth < MOST_VIEWS).then_some(Self { depth: self.depth + 1, ..inner })
    }

    /// A field of the JDK's class, even if a subclass has another of that name.
    fn placed(&self, name: &str) -> Option<PlacedField<'a>> {
        let (classes, class) = (self.heap.classes(), self.heap.class_id(self.object));
        let owner = classes.field(self.inherited.from, name)?.owner;
        classes.fields(class).find(|placed| placed.owner == owner && placed.field.name == name)
    }

    /// The outer `None` is for a field that the class lacks, or whose object the dump has lost.
    fn get(&self, name: &str) -> Option<Option<ObjectId>> {
        Link::to(self.heap, self.object, self.placed(name)?)
    }

    fn number(&self, name: &str) -> Option<i64> {
        match self.heap.field_at(self.object, self.placed(name)?)? {
            Value::Integer(number) => Some(number),
            Value::Boolean(flag) => Some(flag.into()),
            Value::Object(atomic) => self.heap.integer(atomic, "value"),
            _ => None,
        }
    }
}

/// Reads one reference field of many nodes, and looks it up only when their class changes.
struct Link<'a> {
    heap: &'a Heap,
    /// Its name in different releases.
    names: &'a [&'a str],
    known: Option<(ClassId, PlacedField<'a>, Slot)>,
}

impl<'a> Link<'a> {
    fn new(heap: &'a Heap, names: &'a [&'a str]) -> Self {
        Self { heap, names, known: None }
    }

    /// As [`Collection::get`].
    fn of(&mut self, node: ObjectId) -> Option<Option<ObjectId>> {
        let (heap, class) = (self.heap, self.heap.class_id(node));
        if self.known.is_none_or(|(known, ..)| known != class) {
            let placed = self.names.iter().find_map(|name| heap.classes().field(class, name))?;
            self.known = Some((class, placed, heap.slot_of(class, placed)?));
        }
        let (_, placed, slot) = self.known?;
        Self::through(heap, node, placed, slot)
    }

    fn to(heap: &Heap, object: ObjectId, placed: PlacedField) -> Option<Option<ObjectId>> {
        Self::through(heap, object, placed, heap.slot_of(heap.class_id(object), placed)?)
    }

    fn through(heap: &Heap, object: ObjectId, placed: PlacedField, slot: Slot) -> Option<Option<ObjectId>> {
        debug_assert!(placed.field.kind == BasicType::Object);
        // The graph doesn't tell a null from an object that a damaged dump has lost.
        if slot == Slot::LATE_FIELD || heap.facts.roots_assumed {
            return present(heap.field_at(object, placed)?);
        }
        Some(heap.edge_in(object, placed, slot))
    }
}

/// An object or a null, but nothing for an object that the dump lacks.
fn present(value: Value) -> Option<Option<ObjectId>> {
    match value {
        Value::Null => Some(None),
        Value::Object(object) => Some(Some(object)),
        _ => None,
    }
}

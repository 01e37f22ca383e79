//! One object: its fields, its contents and its referrers.

use std::ops::Range;

use serde::Serialize;

use super::Brief;
use super::threads::RootFacts;
use crate::graph::model::{Frame, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::contents::Entry;
use crate::heap::values::Value;

/// Characters shown of the object's own text, and of that of an object it refers to.
const OWN_TEXT: usize = 4096;
const OTHER_TEXT: usize = 120;

#[derive(Serialize)]
pub struct Inspection {
    #[serde(flatten)]
    pub object: Brief,
    pub reachability: Reachability,
    /// Of a string, a box or an enum constant.
    pub value: Option<String>,
    /// Of an array, a string or a collection.
    pub size: Option<u64>,
    pub dominator: Option<Brief>,
    pub roots: Vec<RootFacts>,
    pub allocated_at: Vec<Frame>,
    /// The uptimes between which it was made.
    pub born_s: Option<[f64; 2]>,
    pub fields: Vec<Member>,
    pub contents: Vec<Content>,
    pub referrer_count: u64,
    pub referrers: Vec<Referrer>,
}

/// A value in words, and the object if it is one.
#[derive(Serialize)]
pub struct Shown {
    pub value: Option<String>,
    pub object: Option<Brief>,
}

#[derive(Serialize)]
pub struct Member {
    pub name: String,
    pub declared_in: String,
    #[serde(flatten)]
    pub shown: Shown,
}

#[derive(Serialize)]
pub struct Content {
    pub key: Option<Shown>,
    /// Of the element, or of the key and the value together.
    pub retained_bytes: u64,
    #[serde(flatten)]
    pub shown: Shown,
}

#[derive(Serialize)]
pub struct Referrer {
    #[serde(flatten)]
    pub object: Brief,
    pub field: String,
    pub strength: Reachability,
}

impl Shown {
    fn of(heap: &Heap, value: Value) -> Self {
        let Value::Object(object) = value else { return Self { value: Some(value.to_string()), object: None } };
        let size = || heap.size(object).map(|size| format!("size {size}"));
        Self { value: heap.literal(object, OTHER_TEXT).or_else(size), object: Some(Brief::of(heap, object)) }
    }
}

impl Content {
    fn of_element(shown: Shown) -> Self {
        Self { key: None, retained_bytes: shown.object.as_ref().map_or(0, |object| object.retained_bytes), shown }
    }

    fn of_entry(heap: &Heap, entry: Entry, has_key: bool) -> Self {
        let show = |object: Option<ObjectId>| Shown::of(heap, object.map_or(Value::Null, Value::Object));
        let mut content = Self::of_element(show(entry.value));
        if has_key {
            content.key = Some(show(entry.key));
            content.retained_bytes +=
                entry.key.filter(|_| entry.key != entry.value).map_or(0, |key| heap.retained(key));
        }
        content
    }
}

impl Inspection {
    /// `page` selects among the contents and among the referrers.
    pub fn of(heap: &Heap, object: ObjectId, page: Range<usize>) -> Self {
        let members = heap.fields(object).into_iter().map(|(owner, field, bits)| Member {
            name: field.name.clone(),
            declared_in: heap.classes()[owner].name.clone(),
            shown: Shown::of(heap, heap.value(field.kind, bits)),
        });
        let contents = match heap.contents(object, page.end) {
            Some(contents) => {
                let entries = contents.entries.into_iter().skip(page.start);
                entries.map(|entry| Content::of_entry(heap, entry, contents.has_keys)).collect()
            }
            None => {
                let elements = heap.elements(object, page.start as u64..page.end as u64);
                elements.into_iter().map(|value| Content::of_element(Shown::of(heap, value))).collect()
            }
        };
        let referrers = heap.referrers(object).take(page.end).skip(page.start).map(|source| {
            let slot = heap.slot_between(source, object);
            Referrer {
                object: Brief::of(heap, source),
                field: heap.label(source, object, slot).name.into(),
                strength: slot.strength(),
            }
        });
        let origin = heap.origin(object);
        Self {
            object: Brief::of(heap, object),
            reachability: heap.reachability(object),
            value: heap.literal(object, if page.end == usize::MAX { usize::MAX } else { OWN_TEXT }),
            size: heap.size(object),
            dominator: heap.dominator(object).map(|dominator| Brief::of(heap, dominator)),
            roots: heap.roots_of(object).iter().take(page.end).map(|root| RootFacts::of(heap, root)).collect(),
            allocated_at: heap.stacks().stack(origin.stack).cloned().collect(),
            born_s: origin.born.map(|(from, to)| [from, to].map(|ms| ms as f64 / 1e3)),
            fields: members.collect(),
            contents,
            referrer_count: heap.referrers(object).count() as u64,
            referrers: referrers.collect(),
        }
    }
}

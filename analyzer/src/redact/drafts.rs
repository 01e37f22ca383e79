//! Works out what an object's new record holds. That only reads, so many objects are drafted at once.

use anyhow::{Context, Result};
use rjvm_hprof::BasicType;
use rjvm_hprof::read::{self, ObjectHeader, Shape, value_bits};
use rustc_hash::FxHashSet;

use super::addresses::Addresses;
use super::constants::{self, Constants};
use super::numbers::{self, Number};
use super::order::{Link, Order};
use crate::dump::classes::{ClassId, PlacedField};
use crate::dump::source::{Source, Window};
use crate::graph::model::{ObjectId, Slot};
use crate::heap::Heap;

/// Records are read one by one, far apart.
const SMALL_RECORD: usize = 256;
/// Android leaves some arrays' contents out, so nothing but their headers vouches for their lengths.
const MOST_UNSEEN_BYTES: u64 = 1 << 28;

/// How to write one field of a class's instances.
pub struct FieldPlan {
    pub kind: BasicType,
    offset: usize,
    source: FieldSource,
}

enum FieldSource {
    Number(Number),
    Reference { slot: Slot, is_referent: bool, link: Link, is_told: bool },
}

impl FieldPlan {
    pub fn of_class(heap: &Heap, class: ClassId) -> Vec<Self> {
        let classes = heap.classes();
        let mut references = 0;
        let plan = |placed: PlacedField| {
            let (owner, name) = (&classes[placed.owner].name, placed.field.name.as_str());
            let source = if placed.field.kind == BasicType::Object {
                references += 1;
                FieldSource::Reference {
                    slot: Slot::field(references - 1),
                    is_referent: name == "referent" && owner.starts_with("java.lang.ref."),
                    link: Link::of(classes, class, placed),
                    is_told: constants::is_told(owner, name),
                }
            } else {
                FieldSource::Number(numbers::treatment(heap, placed.owner, name))
            };
            Self { kind: placed.field.kind, offset: placed.offset, source }
        };
        classes.fields(class).map(plan).collect()
    }
}

/// An object that is ready to be written, but for the addresses of what it refers to.
#[derive(Clone, Copy)]
pub struct Draft {
    pub address: u64,
    pub class: ClassId,
    pub trace: u32,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Body {
    /// `first` indexes the values that were drafted with it.
    Fields {
        first: usize,
    },
    Elements {
        length: usize,
    },
    Primitives {
        element: BasicType,
        bytes: usize,
    },
}

#[derive(Clone, Copy)]
pub enum DraftValue {
    Bits(u64),
    /// An object that had no address yet, and its size.
    Unplaced(ObjectId, u64),
}

/// Reads single records of the old dump.
pub struct OldRecords<'a> {
    heap: &'a Heap,
    pub source: &'a Source,
    window: Window<'a>,
}

impl<'a> OldRecords<'a> {
    pub fn new(heap: &'a Heap, source: &'a Source) -> Self {
        Self { heap, source, window: Window::new(source, SMALL_RECORD) }
    }

    /// Also returns where the values start.
    pub fn header(&mut self, object: ObjectId) -> Option<(ObjectHeader, u64)> {
        let offset = self.heap.columns.offset.get(object.index());
        let bytes = self.window.at(offset, ObjectHeader::MAX_SIZE);
        let (header, used) = read::object_header(bytes, self.heap.classes().ids()).ok()?;
        Some((header, offset + used as u64))
    }

    pub fn length(&mut self, array: ObjectId) -> usize {
        self.header(array).map_or(0, |(header, _)| header.body as usize / self.heap.classes().ids().bytes())
    }

    /// The bits of a field.
    fn bits(&mut self, object: ObjectId, field: &FieldPlan) -> u64 {
        let size = field.kind.size(self.heap.classes().ids());
        let header = self.header(object).filter(|(header, _)| (field.offset + size) as u64 <= header.body);
        let bytes = header.and_then(|(_, body)| self.window.at(body + field.offset as u64, size).get(..size));
        bytes.map_or(0, value_bits)
    }
}

pub struct Drafter<'a> {
    pub heap: &'a Heap,
    pub old: OldRecords<'a>,
    pub addresses: &'a Addresses<'a>,
    pub constants: &'a Constants,
    pub order: &'a Order,
    /// The `AtomicInteger`s in which queues count their elements.
    pub counters: &'a FxHashSet<ObjectId>,
    /// By class: whether it is `String` or one of its builders.
    pub is_text: &'a [bool],
    /// The last object whose references were read, and those.
    pub edges: (ObjectId, Vec<(ObjectId, Slot)>),
}

impl Drafter<'_> {
    pub fn draft(&mut self, object: ObjectId, plans: &[Vec<FieldPlan>], values: &mut Vec<DraftValue>) -> Result<Draft> {
        let (heap, class) = (self.heap, self.heap.class_id(object));
        // A damaged dump may have lost an array's class.
        let may_be_array = heap.classes()[class].is_array() || class == ClassId::default();
        let header = if may_be_array { Some(self.old.header(object).context("the dump has changed")?.0) } else { None };
        let body = match header.map(|header| (header.shape, header.body)) {
            Some((Shape::PrimitiveArray { element, length }, body)) => {
                Body::Primitives { element, bytes: self.blank_bytes(object, element, length, body) as usize }
            }
            Some((Shape::ObjectArray { .. }, body)) => {
                Body::Elements { length: body as usize / heap.classes().ids().bytes() }
            }
            _ => {
                let first = values.len();
                values.extend(plans[class.0 as usize].iter().map(|field| self.value(object, field)));
                Body::Fields { first }
            }
        };
        let trace = heap.columns.trace.get(self.order.donor(object).index()) as u32;
        Ok(Draft { address: self.addresses.known(object).unwrap_or_default(), class, trace, body })
    }

    fn value(&mut self, object: ObjectId, field: &FieldPlan) -> DraftValue {
        let heap = self.heap;
        let (slot, is_referent, link, is_told) = match field.source {
            FieldSource::Number(Number::Zero) if field.kind == BasicType::Int && self.counters.contains(&object) => {
                return DraftValue::Bits(self.old.bits(object, field));
            }
            FieldSource::Number(Number::Zero) => return DraftValue::Bits(0),
            FieldSource::Number(number) => return DraftValue::Bits(number.of(self.old.bits(object, field))),
            FieldSource::Reference { slot, is_referent, link, is_told } => (slot, is_referent, link, is_told),
        };
        let source = if link == Link::Content { self.order.donor(object) } else { object };
        let dealt = if matches!(link, Link::Chain | Link::Tree) { self.order.next(object) } else { None };
        let target = match (link, dealt) {
            (Link::Chain, Some(next)) => next,
            (Link::Tree, Some(_)) => None,
            _ if slot == Slot::LATE_FIELD && !is_referent => heap.at(self.old.bits(source, field)),
            _ => {
                let (known, edges) = &mut self.edges;
                if std::mem::replace(known, source) != source {
                    edges.clear();
                    edges.extend(heap.edges(source).take_while(|edge| !edge.1.is_implied()));
                }
                let mut recorded = edges.iter();
                recorded.find(|edge| edge.1 == slot || (is_referent && edge.1 >= Slot::SOFT)).map(|edge| edge.0)
            }
        };
        let Some(target) = target else { return DraftValue::Bits(0) };
        let target = if is_told { target } else { self.constants.disguise(target) };
        self.addresses
            .known(target)
            .map_or_else(|| DraftValue::Unplaced(target, heap.shallow(target)), DraftValue::Bits)
    }

    /// How many bytes a primitive array gets. `body` is how many the old record has.
    fn blank_bytes(&self, array: ObjectId, element: BasicType, length: u32, body: u64) -> u64 {
        let (heap, layout) = (self.heap, &self.heap.classes().layout);
        let whole = u64::from(length) * layout.value_size(element);
        let is_text = element == BasicType::Char
            || heap.referrers(array).next().is_some_and(|holder| self.is_text[heap.class_id(holder).0 as usize]);
        match body {
            0 if !heap.facts.truncated && whole > 0 => whole.min(MOST_UNSEEN_BYTES),
            // Text is as long as its array could be in the same memory, which hides most of a short one's length.
            _ if is_text && body == whole => heap.shallow(array) - layout.array_header_bytes,
            _ => body,
        }
    }
}

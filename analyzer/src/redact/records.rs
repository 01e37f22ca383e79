//! Writes the heap's records, in a new order and under new addresses.

use std::io::{self, Write};

use anyhow::{Context, Result};
use rjvm_hprof::read::{self, Item, ObjectHeader, Shape, value_bits};
use rjvm_hprof::{BasicType, ClassDump, Root, RootKind, Writer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::Addresses;
use super::constants::{self, Constants};
use super::names::Names;
use super::numbers::{self, Number};
use super::order::{Dice, Link, Order};
use crate::dump::classes::{ClassId, PlacedField};
use crate::dump::items::Items;
use crate::dump::source::{Source, Window};
use crate::graph::model::{ObjectId, Slot};
use crate::heap::collections::Role;
use crate::heap::{Heap, Unpacked};
use crate::memory::Memory;

/// So many objects are read in their old order, and then written in the new. Read one by one, nearly each would be a
/// miss of the cache, and under a limit on memory a read from the disk.
const BATCH: usize = 1 << 18;
/// Records are read one by one, far apart.
const SMALL_RECORD: usize = 256;
/// Android leaves some arrays' contents out, so nothing but their headers vouches for their lengths.
const MOST_UNSEEN_BYTES: u64 = 1 << 28;

/// How to write one field of a class's instances.
struct FieldPlan {
    kind: BasicType,
    offset: usize,
    source: FieldSource,
}

enum FieldSource {
    Number(Number),
    Reference { slot: Slot, is_referent: bool, link: Link, is_told: bool },
}

/// An object that is ready to be written, but for the addresses of what it refers to.
#[derive(Clone, Copy)]
struct Draft {
    address: u64,
    class: ClassId,
    trace: u32,
    body: Body,
}

#[derive(Clone, Copy)]
enum Body {
    /// `first` indexes the batch's values.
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
enum DraftValue {
    Bits(u64),
    /// An object that had no address yet, and its size.
    Unplaced(ObjectId, u64),
}

/// Reads single records of the old dump.
struct OldRecords<'a> {
    heap: &'a Heap,
    source: &'a Source,
    window: Window<'a>,
}

impl OldRecords<'_> {
    /// Also returns where the values start.
    fn header(&mut self, object: ObjectId) -> Option<(ObjectHeader, u64)> {
        let offset = self.heap.columns.offset.get(object.index());
        let bytes = self.window.at(offset, ObjectHeader::MAX_SIZE);
        let (header, used) = read::object_header(bytes, self.heap.classes().ids()).ok()?;
        Some((header, offset + used as u64))
    }

    fn length(&mut self, array: ObjectId) -> usize {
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

struct Rewriter<'a, W: Write, const ID: usize> {
    heap: &'a Heap,
    old: OldRecords<'a>,
    writer: Writer<W, ID>,
    addresses: Addresses<'a>,
    /// By class.
    class_addresses: Vec<u64>,
    constants: Constants,
    order: Order,
    dice: Dice,
    /// The arrays of threads' names, each with what is left of its name.
    texts: FxHashMap<ObjectId, String>,
    /// The `AtomicInteger`s in which queues count their elements.
    counters: FxHashSet<ObjectId>,
    /// By class: whether it is `String` or one of its builders.
    is_text: Vec<bool>,
}

pub fn write<W: Write, const ID: usize>(
    heap: &Heap,
    dump: &Unpacked,
    notes: &str,
    memory: &Memory,
    writer: Writer<W, ID>,
) -> Result<()> {
    let (mut dumps, mut roots) = (Vec::new(), Vec::new());
    let mut items = Items::new(&dump.source, heap.classes().ids(), &dump.outline.spans, 0);
    let mut gather = |item| match item {
        Item::Class(class) => dumps.push(*class),
        Item::Root(root) => roots.push(root),
        _ => {}
    };
    while items.next(&mut gather).is_some() {}

    let (mut rewriter, mut names) = (Rewriter::new(heap, dump, memory, writer)?, Names::new(&dump.outline));
    for ((class, _), dump) in heap.classes().dumped().zip(&mut dumps) {
        rewriter.rewrite_class(class, dump, &mut names);
    }
    names.write(notes, |old| rewriter.class_addresses[heap.classes().at(old).0 as usize], &mut rewriter.writer)?;
    dumps.iter().try_for_each(|dump| rewriter.writer.class(dump))?;
    roots.retain_mut(|root| rewriter.rewrite_root(root));
    rewriter.write_objects(memory)?;
    roots.iter().try_for_each(|root| rewriter.writer.root(root.object, root.kind))?;
    // That is how a reader knows to make up for lost roots.
    if heap.facts.truncated || (heap.facts.roots_assumed && !roots.is_empty()) {
        rewriter.writer.finish_cut_short()?;
    } else {
        rewriter.writer.finish()?;
    }
    Ok(())
}

/// One object of each place through which a hundredth of the heap is held, largest first. Of equally short paths a
/// reader takes the one whose objects come first, so these do, and a diagnosis names the same fields as before.
fn on_the_way_to_much(heap: &Heap) -> Vec<ObjectId> {
    let tree = heap.owners();
    // Which of a structure's nodes lead to an entry would tell its old place.
    let is_on_the_way = |&node: &usize| tree[node].total >= tree[0].total / 100 && tree.role(heap, node) != Role::Node;
    let mut nodes: Vec<usize> = (1..tree.nodes.len()).filter(is_on_the_way).collect();
    nodes.sort_by_key(|&node| std::cmp::Reverse(tree[node].total));
    nodes.into_iter().filter_map(|node| tree[node].sample.some()).collect()
}

impl<'a, W: Write, const ID: usize> Rewriter<'a, W, ID> {
    fn new(heap: &'a Heap, dump: &'a Unpacked, memory: &Memory, writer: Writer<W, ID>) -> Result<Self> {
        let (classes, mut addresses) = (heap.classes(), Addresses::new(heap, memory));
        let class_address = |(id, _)| match heap.class_object(id) {
            None if id != ClassId::default() => addresses.reserve(0),
            object => addresses.of(object),
        };
        let class_addresses = classes.iter().map(class_address).collect();

        for object in on_the_way_to_much(heap) {
            addresses.of(Some(object));
        }

        let mut texts = FxHashMap::default();
        for thread in &heap.facts.threads {
            let name = heap.thread_name_object(thread.object);
            let array = name.map(|name| heap.get(name, "value").unwrap_or(name));
            texts.extend(array.map(|array| (array, heap.thread_name(thread.object))));
        }
        let constants = Constants::of(heap, |text| heap.get(text, "value").is_some_and(|at| texts.contains_key(&at)));
        let queues = heap.instances(&classes.extending(&["java.util.concurrent.LinkedBlockingQueue"]));
        let counters = queues.into_iter().filter_map(|queue| heap.get(queue, "LinkedBlockingQueue.count")).collect();
        let is_text = classes.extending(&["java.lang.String", "java.lang.AbstractStringBuilder"]);

        let mut old = OldRecords { heap, source: &dump.source, window: Window::new(&dump.source, SMALL_RECORD) };
        let mut dice = Dice::new()?;
        let order = Order::draw(heap, memory, &mut dice, |table| old.length(table));
        Ok(Self { heap, old, writer, addresses, class_addresses, constants, order, dice, texts, counters, is_text })
    }

    fn disguised(&mut self, target: Option<ObjectId>) -> u64 {
        self.addresses.of(target.map(|target| self.constants.disguise(target)))
    }

    fn rewrite_class(&mut self, class: ClassId, dump: &mut ClassDump, names: &mut Names) {
        let heap = self.heap;
        dump.id = self.class_addresses[class.0 as usize];
        for held in [&mut dump.superclass, &mut dump.loader, &mut dump.signers, &mut dump.protection_domain] {
            *held = self.addresses.of(heap.at(*held));
        }
        for (number, (field, named)) in dump.statics.iter_mut().zip(&heap.classes()[class].statics).enumerate() {
            field.name = names.id(field.name);
            field.value = match field.kind {
                BasicType::Object if self.constants.is_home_field(class, number) => {
                    self.addresses.of(heap.at(field.value))
                }
                BasicType::Object => self.disguised(heap.at(field.value)),
                _ => numbers::treatment(heap, class, &named.name).of(field.value),
            };
        }
        for constant in &mut dump.constants {
            constant.value =
                if constant.kind == BasicType::Object { self.disguised(heap.at(constant.value)) } else { 0 };
        }
        for field in &mut dump.fields {
            field.name = names.id(field.name);
        }
    }

    /// Returns whether the dump has the root's object.
    fn rewrite_root(&mut self, root: &mut Root) -> bool {
        root.object = self.disguised(self.heap.at(root.object));
        if let RootKind::JniGlobal { handle } = &mut root.kind {
            *handle = 0;
        }
        root.object != 0
    }

    fn plan(&self, class: ClassId) -> Vec<FieldPlan> {
        let (heap, classes) = (self.heap, self.heap.classes());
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
            FieldPlan { kind: placed.field.kind, offset: placed.offset, source }
        };
        classes.fields(class).map(plan).collect()
    }

    fn write_objects(&mut self, memory: &Memory) -> Result<()> {
        let heap = self.heap;
        let plans: Vec<_> = heap.classes().iter().map(|(class, _)| self.plan(class)).collect();
        let mut written = heap.classes().dumped as usize;
        self.write_placed(&mut written, &plans)?;
        // What is left is garbage, and what roots that the dump doesn't record hold.
        let mut left = memory.zeroed::<u32>(heap.facts.objects - 1 - written);
        let unplaced = heap.objects().filter(|&object| self.addresses.known(object).is_none());
        left.iter_mut().zip(unplaced).for_each(|(place, object)| *place = object.0);
        self.dice.shuffle(&mut left);
        for &object in left.iter() {
            self.addresses.of(Some(ObjectId(object)));
        }
        self.write_placed(&mut written, &plans)
    }

    /// Writes all objects that have addresses, and so also all that they lead to.
    fn write_placed(&mut self, written: &mut usize, plans: &[Vec<FieldPlan>]) -> Result<()> {
        let (mut batch, mut drafts, mut values) = (Vec::new(), Vec::new(), Vec::new());
        while *written < self.addresses.placed().len() {
            batch.extend(self.addresses.placed()[*written..].iter().copied().take(BATCH).zip(0_u32..));
            batch.sort_unstable();
            drafts.resize(batch.len(), None);
            values.clear();
            for (object, place) in batch.drain(..) {
                drafts[place as usize] = Some(self.draft(ObjectId(object), plans, &mut values)?);
            }
            for draft in drafts.drain(..).flatten() {
                let object = ObjectId(self.addresses.placed()[*written]);
                self.write_object(object, draft, &plans[draft.class.0 as usize], &values)?;
                *written += 1;
            }
        }
        Ok(())
    }

    fn draft(&mut self, object: ObjectId, plans: &[Vec<FieldPlan>], values: &mut Vec<DraftValue>) -> Result<Draft> {
        let (heap, class) = (self.heap, self.heap.class_id(object));
        // A damaged dump may have lost an array's class.
        let may_be_array = heap.classes()[class].is_array() || class == ClassId::default();
        let header = if may_be_array { Some(self.old.header(object).context("the dump has changed")?.0) } else { None };
        let body = match header.map(|header| (header.shape, header.body)) {
            Some((Shape::PrimitiveArray { element, length }, body)) => {
                Body::Primitives { element, bytes: self.blank_bytes(object, element, length, body) as usize }
            }
            Some((Shape::ObjectArray { .. }, body)) => Body::Elements { length: body as usize / ID },
            _ => {
                let first = values.len();
                values.extend(plans[class.0 as usize].iter().map(|field| self.value(object, field)));
                Body::Fields { first }
            }
        };
        let trace = heap.columns.trace.get(self.order.donor(object).index()) as u32;
        Ok(Draft { address: self.addresses.of(Some(object)), class, trace, body })
    }

    fn write_object(
        &mut self,
        object: ObjectId,
        draft: Draft,
        plan: &[FieldPlan],
        values: &[DraftValue],
    ) -> io::Result<()> {
        let (Draft { address, trace, .. }, class) = (draft, self.class_addresses[draft.class.0 as usize]);
        match draft.body {
            Body::Primitives { element, bytes } => {
                let contents = self.blank_contents(object, element, bytes);
                self.writer.primitive_array(address, trace, element, &contents)
            }
            Body::Elements { length } => {
                let (elements, is_home) = (self.shuffled_elements(object), self.constants.is_home_array(object));
                let (addresses, constants) = (&mut self.addresses, &self.constants);
                let element_address = |at: usize| {
                    let element = elements.get(at).and_then(|element| element.some());
                    addresses.of(element.map(|target| if is_home { target } else { constants.disguise(target) }))
                };
                self.writer.object_array(address, trace, class, (0..length).map(element_address))
            }
            Body::Fields { first } => self.writer.instance(address, trace, class, |record| {
                for (field, &value) in plan.iter().zip(&values[first..]) {
                    let bits = match value {
                        DraftValue::Bits(bits) => bits,
                        DraftValue::Unplaced(target, bytes) => self.addresses.place(target, bytes),
                    };
                    record.value(field.kind, bits);
                }
            }),
        }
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
                let mut recorded = heap.edges(source).take_while(|edge| !edge.1.is_implied());
                recorded.find(|edge| edge.1 == slot || (is_referent && edge.1 >= Slot::SOFT)).map(|edge| edge.0)
            }
        };
        let Some(target) = target else { return DraftValue::Bits(0) };
        let target = if is_told { target } else { self.constants.disguise(target) };
        self.addresses
            .known(target)
            .map_or_else(|| DraftValue::Unplaced(target, heap.shallow(target)), DraftValue::Bits)
    }

    /// An array's elements in a random order, without its nulls.
    fn shuffled_elements(&mut self, array: ObjectId) -> Vec<ObjectId> {
        let heap = self.heap;
        if self.order.is_paired(array) {
            let mut ids = Vec::new();
            if let Some((header, body)) = self.old.header(array) {
                Window::new(self.old.source, 0)
                    .pieces(body, header.body, |bytes| ids.extend(bytes.chunks_exact(ID).map(value_bits)));
            }
            let pairs = ids.as_chunks::<2>().0.iter().filter(|&&pair| pair != [0, 0]);
            let mut pairs: Vec<_> = pairs.map(|pair| pair.map(|id| heap.at(id).unwrap_or_default())).collect();
            self.dice.shuffle(&mut pairs);
            return pairs.into_flattened();
        }
        let as_dumped = || heap.edges(array).filter(|edge| edge.1 == Slot::ELEMENT).map(|edge| edge.0).collect();
        let mut elements = self.order.take_table(array).unwrap_or_else(as_dumped);
        self.dice.shuffle(&mut elements);
        elements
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

    /// Zeros, or a thread's name.
    fn blank_contents(&self, array: ObjectId, element: BasicType, bytes: usize) -> Vec<u8> {
        let mut contents = vec![0; bytes];
        if let Some(name) = self.texts.get(&array) {
            let unit =
                |byte: u8| if element == BasicType::Char { u16::from(byte).to_ne_bytes().to_vec() } else { vec![byte] };
            contents.iter_mut().zip(name.bytes().flat_map(unit)).for_each(|(to, from)| *to = from);
        }
        contents
    }
}

//! Writes the heap's records, in a new order and under new addresses.

use std::io::{self, Write};

use anyhow::Result;
use rayon::prelude::*;
use rjvm_hprof::read::{Item, value_bits};
use rjvm_hprof::{BasicType, ClassDump, Root, RootKind, Writer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::Addresses;
use super::constants::Constants;
use super::drafts::{Body, Draft, DraftValue, Drafter, FieldPlan, OldRecords};
use super::names::Names;
use super::numbers;
use super::order::{Dice, Order};
use crate::dump::classes::ClassId;
use crate::dump::items::Items;
use crate::dump::source::Window;
use crate::graph::model::{ObjectId, Slot};
use crate::heap::collections::Role;
use crate::heap::{Heap, Unpacked};
use crate::memory::{Memory, prefetch};

/// So many objects are read in their old order, and then written in the new. Read one by one, nearly each would be a
/// miss of the cache, and under a limit on memory a read from the disk.
const BATCH: usize = 1 << 18;
/// One thread drafts so many of a batch at a time.
const SHARE: usize = 1 << 13;
/// What writing an object will read is asked for this many objects before.
const AHEAD: usize = 8;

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
    /// These two are for the [`Drafter`].
    counters: FxHashSet<ObjectId>,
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

        let mut old = OldRecords::new(heap, &dump.source);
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

    fn write_objects(&mut self, memory: &Memory) -> Result<()> {
        let heap = self.heap;
        let plans: Vec<_> = heap.classes().iter().map(|(class, _)| FieldPlan::of_class(heap, class)).collect();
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
        let (mut batch, mut drafts) = (Vec::new(), Vec::new());
        while *written < self.addresses.placed().len() {
            batch.clear();
            batch.extend(self.addresses.placed()[*written..].iter().copied().take(BATCH).zip(0_u32..));
            batch.sort_unstable();
            let (old, addresses, counters) = (&self.old, &self.addresses, &self.counters);
            let (heap, constants, order, is_text) = (self.heap, &self.constants, &self.order, &self.is_text[..]);
            let draft_all = |share: &[(u32, u32)]| {
                let (old, edges, mut values) = (OldRecords::new(heap, old.source), Default::default(), Vec::new());
                let mut drafter = Drafter { heap, old, addresses, constants, order, counters, is_text, edges };
                let drafts = share.iter().map(|&(object, _)| drafter.draft(ObjectId(object), plans, &mut values));
                Ok((drafts.collect::<Result<Vec<_>>>()?, values))
            };
            // A long chain is written one object at a time.
            let shares: Vec<_> = match batch.len() {
                ..=SHARE => vec![draft_all(&batch)?],
                _ => batch.par_chunks(SHARE).map(draft_all).collect::<Result<_>>()?,
            };
            drafts.clear();
            drafts.resize(batch.len(), None);
            for (share, (drafted, _)) in shares.iter().enumerate() {
                for (&(_, place), &draft) in batch[share * SHARE..].iter().zip(drafted) {
                    drafts[place as usize] = Some((draft, share));
                }
            }
            let values_of = |&(draft, share): &(Draft, usize)| match draft.body {
                Body::Fields { first } => &shares[share].1[first..][..plans[draft.class.0 as usize].len()],
                _ => &[],
            };
            for (at, drafted) in drafts.iter().flatten().enumerate() {
                if let Some(Some(later)) = drafts.get(at + 2 * AHEAD) {
                    prefetch(values_of(later), 0);
                }
                for value in drafts.get(at + AHEAD).into_iter().flatten().flat_map(values_of) {
                    if let DraftValue::Unplaced(target, _) = *value {
                        self.addresses.prefetch(target);
                    }
                }
                let (object, draft) = (ObjectId(self.addresses.placed()[*written]), drafted.0);
                self.write_object(object, draft, &plans[draft.class.0 as usize], values_of(drafted))?;
                *written += 1;
            }
        }
        Ok(())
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
            Body::Fields { .. } => self.writer.instance(address, trace, class, |record| {
                for (field, &value) in plan.iter().zip(values) {
                    let bits = match value {
                        DraftValue::Bits(bits) => bits,
                        DraftValue::Unplaced(target, bytes) => self.addresses.place(target, bytes),
                    };
                    record.value(field.kind, bits);
                }
            }),
        }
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

//! Objects: constants, fields, arrays, allocation, type checks and locks.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::control::Continues;
use super::{Builder, Built, not};
use crate::optimizer::graph::{Allocation, Facts, Field, Id, LOCK, Location, Op, Relation, Test, stack_kind};
use crate::optimizer::objects::Content;
use crate::profile::Blame;
use crate::reference_map::effect;
use crate::x64::offsets::{BYTE_MASK, COMPONENT};
use crate::{Constancy, Dispatch, SlowPath};

/// An array of up to this many is filled or copied one element at a time.
pub const FEW_ELEMENTS: i64 = 8;

fn class_at(address: u32) -> Option<&'static Dispatch> {
    // SAFETY: callers pass link words and table entries that hold classes.
    unsafe { crate::metadata::from_low(address) }
}

impl Builder<'_, '_> {
    /// What a descriptor says to the code of a class.
    pub fn declared(&self, referrer: &'static Dispatch, descriptor: &str) -> Facts {
        let class = (Kind::of(descriptor) == Kind::Reference)
            .then(|| (self.engine.queries.declared_class)(referrer, descriptor));
        class.flatten().filter(|class| !class.is_object()).map_or(Facts::default(), Facts::subtype)
    }

    pub fn non_null(&mut self, object: Id) -> Id {
        let is_null = self.is_zero(object);
        let proof = self.guard(not(is_null), None);
        if self.graph.integer(object).is_some() {
            // This is never reached, and what is done with the null must not move to where it is.
            return self.add(Op::Refined, Kind::Reference, &[object]);
        }
        self.refine(object, Facts::NON_NULL, Some(proof))
    }

    pub fn pop_non_null(&mut self) -> Id {
        let object = self.pop(Kind::Reference);
        self.non_null(object)
    }

    pub fn class_of(&mut self, object: Id) -> Id {
        self.add(Op::ClassOf, Kind::Long, &[object])
    }

    pub fn object_in_root(&mut self, root: u32) -> Id {
        let root = self.graph.objects.in_root(root);
        self.graph.object(root)
    }

    pub fn load_constant(&mut self, instruction: Instruction) -> Built<Continues> {
        let method = self.top().method;
        let (constants, link) = (method.source.expect("a method with code").constants, method.link(instruction));
        let kind = stack_kind(effect(instruction, constants).1);
        let value = match constants.get(instruction.constant()).number() {
            Some((_, bits)) => self.graph.constant(kind, bits),
            None if !link.is_ready(instruction.opcode()) => return self.leave_unresolved(),
            None if kind == Kind::Reference => self.object_in_root(link.second.load(Relaxed)),
            None => self.graph.constant(kind, link.number()),
        };
        self.push(value);
        Ok(true)
    }

    /// The constant for what a cell holds, unless the cell is stable and may yet be set.
    fn settled(&mut self, content: Content, kind: Kind, is_stable: bool) -> Option<Id> {
        Some(match content {
            Content::Bits(0) | Content::Object(None) if is_stable => return None,
            Content::Bits(bits) => self.graph.constant(stack_kind(kind), bits),
            Content::Object(root) => self.graph.object(root),
        })
    }

    pub fn store(&mut self, location: Location, arguments: &[Id]) {
        // Going back to the checkpoint forgets an object that was made since.
        let object = self.graph.root(arguments[0]);
        let is_newer = matches!(self.graph[object].op, Op::New(_)) && self.here.checkpoint < Some(object);
        if !is_newer || location.is_volatile {
            self.here.checkpoint = None;
        }
        self.add(Op::Store(location), Kind::Void, arguments);
    }

    pub fn access_field(&mut self, instruction: Instruction) {
        let (method, opcode) = (self.top().method, instruction.opcode());
        let field = method.source.and_then(|source| source.constants.member(instruction.constant())).expect("a field");
        let (link, kind) = (method.link(instruction), Kind::of(field.descriptor));
        let (offset, holder, is_static) = (link.first.load(Relaxed), link.holder(), opcode <= op::PUTSTATIC);
        // The initializer may not have set a final field yet.
        let constancy = if is_static && !holder.is_initialized() { Constancy::Variable } else { link.constancy() };
        let is_volatile = link.detail.load(Relaxed) != 0;
        let location = Location { kind, field: Some(Field { holder, offset, is_static }), is_volatile };
        let stored = matches!(opcode, op::PUTSTATIC | op::PUTFIELD).then(|| self.pop(kind));
        let object = if is_static { self.graph.mirror(holder) } else { self.pop_non_null() };
        if let Some(value) = stored {
            let value = self.narrow(kind, value);
            return self.store(location, &[object, value]);
        }
        if constancy == Constancy::Target
            && let Some(target) = self.guess_target(object, location, offset)
        {
            return self.push(target);
        }
        let is_stable = constancy == Constancy::Stable;
        let fixed = self.graph.object_root(object).filter(|_| is_stable || constancy == Constancy::Final);
        let content = fixed.map(|root| self.graph.objects.field(root, offset as usize, kind, is_stable));
        let value = content.and_then(|content| self.settled(content, kind, is_stable)).unwrap_or_else(|| {
            let is_restless = matches!(constancy, Constancy::Collected | Constancy::Target);
            let op = if is_restless { Op::Reread(location) } else { Op::Load(location) };
            let load = self.add(op, kind, &[object]);
            self.graph[load].facts = self.declared(method.holder, field.descriptor);
            load
        });
        self.push(value);
    }

    /// The target of a constant call site as a constant, behind a guard that it still is the target.
    fn guess_target(&mut self, site: Id, location: Location, offset: u32) -> Option<Id> {
        let root = self.graph.object_root(site)?;
        let target = self.graph.objects.target(root, offset as usize)?;
        let [expected, actual] =
            [self.graph.object(Some(target)), self.add(Op::Reread(location), Kind::Reference, &[site])];
        let is_same = self.compare(Relation::Equal, actual, expected);
        self.guard(is_same, Some(Blame::CHANGE));
        Some(expected)
    }

    /// Pops an index and an array, and checks both.
    fn pop_element(&mut self) -> [Id; 2] {
        let (index, array) = (self.pop(Kind::Int), self.pop_non_null());
        let length = self.add(Op::Length, Kind::Int, &[array]);
        let is_within = self.compare(Relation::Below, index, length);
        let proof = self.guard(is_within, None);
        [self.add(Op::Refined, Kind::Reference, &[array, proof]), index]
    }

    pub fn load_element(&mut self, kind: Kind) {
        let [array, index] = self.pop_element();
        let place = self.graph.object_root(array).zip(self.graph.integer(index));
        let content = place.and_then(|(root, index)| self.graph.objects.element(root, index, kind));
        let value = content.and_then(|content| self.settled(content, kind, true));
        let value = value.unwrap_or_else(|| {
            let load = self.add(Op::Load(Location::element(kind)), kind, &[array, index]);
            self.graph[load].facts = self.graph.element_facts(array);
            load
        });
        self.push(value);
    }

    pub fn store_element(&mut self, kind: Kind) {
        let (mut value, [array, index]) = (self.pop(kind), self.pop_element());
        let (location, source) = (Location::element(kind), &self.graph[self.graph.root(value)]);
        let is_own = source.op == Op::Load(location) && self.graph.root(source.arguments[0]) == self.graph.root(array);
        // Its class is known without the check of the index, which would keep that in a loop.
        let unchecked = self.graph[array].arguments[0];
        if kind == Kind::Byte && !self.graph.is_zero_or_one(value) {
            let class = self.class_of(unchecked);
            let mask = self.add(Op::ClassField(BYTE_MASK, Kind::Byte), Kind::Int, &[class]);
            value = self.add(Op::Arithmetic(op::IAND), Kind::Int, &[value, mask]);
        } else if kind == Kind::Reference && !is_own {
            let class = self.class_of(unchecked);
            let component = self.add(Op::ClassField(COMPONENT, Kind::Int), Kind::Long, &[class, unchecked]);
            let mut fits = self.condition(Op::IsInstance { of_null: true }, &[value, component]);
            // Most arrays are of just the class that is declared.
            if let Some(declared) = self.graph.facts(array).class
                && let Some(element) = declared.component()
            {
                let [declared, element] = [declared, element].map(|class| self.graph.address(class));
                let suits = self.condition(Op::IsInstance { of_null: true }, &[value, element]);
                if self.known_answer(suits) == Some(true) {
                    let is_declared = self.compare(Relation::Equal, class, declared);
                    fits = self.condition(Op::Either([true; 2]), &[is_declared.0, fits.0]);
                }
            }
            self.guard(fits, None);
        }
        let value = self.narrow(kind, value);
        self.store(location, &[array, index, value]);
    }

    /// `checkcast` and `instanceof`.
    pub fn check_type(&mut self, instruction: Instruction) {
        let (link, is_cast) = (self.top().method.link(instruction), instruction.opcode() == op::CHECKCAST);
        let object = self.pop(Kind::Reference);
        let result = match link.class().filter(|_| link.is_ready(instruction.opcode())) {
            Some(target) => {
                let class = self.graph.address(target);
                let test = self.condition(Op::IsInstance { of_null: is_cast }, &[object, class]);
                match is_cast {
                    true => self.cast(object, target, test),
                    false => self.answer(test),
                }
            }
            // Only null has come here so far.
            None => {
                let is_null = self.is_zero(object);
                self.guard(is_null, Some(Blame::NOBODY));
                self.graph.constant(if is_cast { Kind::Reference } else { Kind::Int }, 0)
            }
        };
        self.push(result);
    }

    pub fn cast(&mut self, object: Id, target: &'static Dispatch, test: Test) -> Id {
        match self.known_answer(test) {
            Some(true) => object,
            // Nothing may be concluded from what is never reached.
            Some(false) => {
                self.guard(test, None);
                self.graph.constant(Kind::Reference, 0)
            }
            None => {
                let proof = self.guard(test, None);
                self.refine(object, Facts::subtype(target), Some(proof))
            }
        }
    }

    pub fn new_object(&mut self, class: &'static Dispatch, length: Option<Id>) -> Id {
        let mark = (self.engine.queries.allocation_mark)(self.top().method, self.here.bci.unwrap_or(0));
        let object =
            self.add_stop(Op::New(Allocation { class, mark, cache: None }), Kind::Reference, length.as_slice());
        self.graph[object].facts = Facts::exactly(class);
        // A checkpoint must not keep what has died since alive through a large allocation.
        if length.is_some_and(|length| self.graph.integer(length).is_none_or(|length| length > 64)) {
            self.here.checkpoint = None;
        }
        object
    }

    fn new_multi_array(&mut self, class: &'static Dispatch, lengths: &[Id]) -> Id {
        let rows = self.graph.integer(lengths[0]).filter(|rows| (1..=FEW_ELEMENTS).contains(rows));
        let (Some(rows), &[_, columns], Some(row_class)) = (rows, lengths, class.component()) else {
            let operands = [&[self.graph.address(class)], lengths].concat();
            let array = self.add_stop(Op::Slow(SlowPath::NewMultiArray), Kind::Reference, &operands);
            self.graph[array].facts = Facts::exactly(class);
            return array;
        };
        let array = self.new_object(class, Some(lengths[0]));
        for index in 0..rows {
            let [index, row] = [self.graph.int(index as i32), self.new_object(row_class, Some(columns))];
            self.store(Location::element(Kind::Reference), &[array, index, row]);
        }
        array
    }

    pub fn allocate(&mut self, instruction: Instruction) {
        let (method, opcode) = (self.top().method, instruction.opcode());
        let class = match opcode {
            op::NEWARRAY => {
                Kind::from_array_type(instruction.u8_at(1)).and_then(|kind| self.graph.objects.primitive_array(kind))
            }
            op::ANEWARRAY => class_at(method.link(instruction).third.load(Relaxed)),
            _ => method.link(instruction).class(),
        };
        let class = class.expect("the link is ready");
        let object = if opcode == op::MULTIANEWARRAY {
            let lengths = self.pop_slots(instruction.u8_at(3).into());
            self.new_multi_array(class, &lengths)
        } else {
            let length = (opcode != op::NEW).then(|| self.pop(Kind::Int));
            self.new_object(class, length)
        };
        self.push(object);
    }

    pub fn lock_method(&mut self) {
        let method = self.top().method;
        let object = self.here.slots.get(1).copied().flatten().filter(|_| !method.is_static());
        let object = object.unwrap_or_else(|| self.graph.mirror(method.holder));
        self.here.slots[LOCK] = Some(object);
        self.add_stop(Op::Monitor { enters: true, is_method: true }, Kind::Void, &[object]);
    }
}

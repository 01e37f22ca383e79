//! Fields, and where they lie in an instance or a mirror.

use std::cmp::Reverse;
use std::ops::Range;

use rjvm_classfile::bytecode::instructions;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{ClassFile, Member, access, op};
use rjvm_heap::object::FIELDS_OFFSET;
use rjvm_jit::Dispatch;

use super::annotations::contended_group;
use crate::base::vm::vm;
use crate::model::class::{Class, Loader};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{known, release};

pub struct Field {
    pub holder: &'static Dispatch,
    pub name: &'static str,
    pub descriptor: &'static str,
    pub kind: Kind,
    pub access: u16,
    /// In an instance, or for a static field in the mirror.
    pub offset: usize,
    /// `None` for a field that the VM adds.
    pub member: Option<&'static Member<'static>>,
}

/// The free space of a class's instances, which subclasses go on filling.
#[derive(Clone)]
pub struct Layout {
    pub end: usize,
    /// Where the last field ends, in a class with `@Contended` fields and in its subclasses.
    contended_end: Option<usize>,
    holes: Vec<Range<usize>>,
    /// The runs of reference fields, inherited ones too.
    pub references: Vec<Range<u32>>,
    /// Where the static fields end in the mirror, and how many of them are references.
    pub mirror_size: usize,
    pub static_references: usize,
}

impl Layout {
    pub fn starting_at(end: usize, mirror_size: usize) -> Layout {
        Layout {
            end,
            contended_end: None,
            holes: Vec::new(),
            references: Vec::new(),
            mirror_size,
            static_references: 0,
        }
    }

    /// Keeps what comes next off the cache lines of the fields so far.
    fn pad(&mut self) {
        let last = self.contended_end.get_or_insert(self.end);
        self.end = *last + vm().options.flags.contended_padding_width.get();
    }

    /// Takes the first hole that fits, or else the end.
    fn place(&mut self, kind: Kind) -> usize {
        let size = kind.size();
        if self.contended_end.is_some() {
            self.holes.clear();
        }
        let hole = self.holes.iter().position(|hole| hole.start.next_multiple_of(size) + size <= hole.end);
        let space = hole.map_or(self.end..self.end.next_multiple_of(size) + size, |index| self.holes.remove(index));
        let offset = space.start.next_multiple_of(size);
        self.holes.extend([space.start..offset, offset + size..space.end].into_iter().filter(|hole| !hole.is_empty()));
        self.end = self.end.max(space.end);
        self.contended_end = self.contended_end.map(|_| self.end);
        if kind == Kind::Reference {
            match self.references.last_mut() {
                Some(run) if run.end as usize == offset => run.end += 4,
                _ => self.references.push(offset as u32..offset as u32 + 4),
            }
        }
        offset
    }
}

/// A field before its class has a [`Dispatch`].
pub struct Planned {
    name: &'static str,
    descriptor: &'static str,
    member: Option<&'static Member<'static>>,
    offset: usize,
}

/// Lays fields out as HotSpot does, so that objects have the same sizes: the largest primitives
/// first, then references, each in the first gap that fits.
pub fn lay_out(file: &'static ClassFile, inherited: Option<&Layout>, loader: &Loader) -> (Vec<Planned>, Layout) {
    let is_boot = loader.is_boot();
    let text = |index| file.constants.utf8(index).unwrap_or_default();
    let declared = file.fields.iter().map(|member| (text(member.name), text(member.descriptor), Some(member)));
    let hidden = if is_boot { release::hidden_fields(file.name()) } else { &[] };
    let all = declared.chain(hidden.iter().map(|&(name, descriptor)| (name, descriptor, None)));
    let mut fields: Vec<_> =
        all.map(|(name, descriptor, member)| Planned { name, descriptor, member, offset: 0 }).collect();
    let is_static = |field: &Planned| field.member.is_some_and(|member| member.access & access::STATIC != 0);
    let (mut statics, mut instance): (Vec<_>, Vec<_>) = fields.iter_mut().partition(|field| is_static(field));

    let mut layout = inherited.cloned().unwrap_or_else(|| Layout::starting_at(FIELDS_OFFSET, 0));
    instance.sort_by_key(|field| {
        let kind = Kind::of(field.descriptor);
        (field.member.is_some(), kind == Kind::Reference, Reverse(kind.size()))
    });
    place_instance_fields(instance, &mut layout, file, loader);

    // The few classes that are loaded before `Class` have no static fields.
    let is_class = is_boot && file.name() == known::CLASS.0;
    let start = if is_class { rjvm_heap::object::align(layout.end) } else { super::mirror::base_size() };
    let mut mirror = Layout::starting_at(start, 0);
    statics.sort_by_key(|field| {
        let kind = Kind::of(field.descriptor);
        (kind != Kind::Reference, Reverse(kind.size()))
    });
    layout.static_references = statics.iter().filter(|field| Kind::of(field.descriptor) == Kind::Reference).count();
    statics.into_iter().for_each(|field| field.offset = mirror.place(Kind::of(field.descriptor)));
    layout.mirror_size = mirror.end;
    (fields, layout)
}

/// Those of a `@Contended` class or group get padding on both sides.
fn place_instance_fields(fields: Vec<&mut Planned>, layout: &mut Layout, file: &ClassFile, loader: &Loader) {
    let flags = &vm().options.flags;
    let may_pad = flags.enable_contended.is_on() && (loader.is_privileged() || !flags.restrict_contended.is_on());
    let group_of = |attributes| if may_pad { contended_group(attributes, &file.constants) } else { None };
    let is_class_contended = group_of(file.attributes).is_some();
    if is_class_contended || layout.contended_end.is_some() {
        layout.pad();
    }
    let mut groups: Vec<(&str, Vec<&mut Planned>)> = Vec::new();
    for field in fields {
        let Some(name) = field.member.and_then(|member| group_of(member.attributes)) else {
            field.offset = layout.place(Kind::of(field.descriptor));
            continue;
        };
        // A field whose group has no name stands alone.
        match groups.iter_mut().find(|(known, _)| *known == name && !name.is_empty()) {
            Some((_, members)) => members.push(field),
            None => groups.push((name, vec![field])),
        }
    }
    let needs_tail = is_class_contended || !groups.is_empty();
    for (_, members) in groups {
        layout.pad();
        for field in members {
            field.offset = layout.place(Kind::of(field.descriptor));
        }
    }
    if needs_tail {
        layout.pad();
    }
}

impl Planned {
    pub fn finish(self, holder: &'static Dispatch) -> Field {
        let Planned { name, descriptor, member, offset } = self;
        let access = member.map_or(access::PRIVATE, |member| member.access & 0x50df);
        Field { holder, name, descriptor, kind: Kind::of(descriptor), access, offset, member }
    }
}

impl Field {
    pub fn class(&self) -> Live<Class> {
        Class::of(self.holder)
    }

    pub fn is_static(&self) -> bool {
        self.access & access::STATIC != 0
    }

    /// Whether not even reflection may change it.
    pub fn is_trusted_final(&self) -> bool {
        self.access & access::FINAL != 0 && (self.is_static() || self.class().is_hidden || self.class().is_record())
    }

    fn base(&self, object: Option<Handle>) -> Handle {
        object.filter(|_| !self.is_static()).unwrap_or_else(|| self.class().mirror())
    }

    /// # Safety
    /// Unless the field is static, `object` is an instance of its class.
    pub unsafe fn get(&self, object: Option<Handle>) -> Value {
        // SAFETY: the caller's promise.
        unsafe { self.base(object).read(self.offset, self.kind) }
    }

    /// # Safety
    /// As for [`Field::get`], and the value suits the field.
    pub unsafe fn set(&self, object: Option<Handle>, value: Value) {
        // SAFETY: the caller's promise.
        unsafe { self.base(object).write(self.offset, self.kind, value) }
    }
}

impl Class {
    /// Whether a method other than an initializer has a store to this final field of the class. javac emits none.
    pub fn stores_late_to(&self, field: &Field) -> bool {
        let stores = self.late_stores.get_or_init(|| self.find_late_stores());
        stores.iter().any(|&index| self.constants().name_and_type(index) == Some((field.name, field.descriptor)))
    }

    /// The constants of stores outside the initializers that may be to the class's final fields.
    fn find_late_stores(&self) -> Box<[u16]> {
        let mut stores = Vec::new();
        for method in self.methods.iter() {
            let Some(source) = method.code.source else { continue };
            let is_late = |opcode: u8| match opcode {
                op::PUTSTATIC => method.name != "<clinit>",
                op::PUTFIELD => method.name != "<init>",
                _ => false,
            };
            if source.code.bytes.iter().copied().any(is_late) {
                let late = instructions(source.code.bytes).filter(|instruction| is_late(instruction.opcode()));
                stores.extend(late.map(|store| store.constant()));
            }
        }
        stores.sort_unstable();
        stores.dedup();
        stores.retain(|&index| {
            let is_named =
                |field: &Field| self.constants().name_and_type(index) == Some((field.name, field.descriptor));
            self.all_fields.iter().any(|field| field.access & access::FINAL != 0 && is_named(field))
        });
        stores.into()
    }
}

//! The class files that a class has had. An agent may [redefine](super::redefine) it with a new one.
//!
//! Fields, supertypes and the identities of methods come from the first for good. Each method resolves its constants
//! in the file that its code came from. Reflection shows the latest.

use std::borrow::Cow;

use parking_lot::{Mutex, MutexGuard};
use rjvm_classfile::{Attributes, ClassFile, Constant, ConstantPool, Member, annotation};
use rjvm_jit::Link;

use crate::model::class::{Class, Method};
use crate::model::live::Live;

/// One class file of a class, with what its constants have been resolved to.
#[derive(Clone, Copy)]
pub struct Referrer {
    pub class: Live<Class>,
    pub file: Option<&'static ClassFile<'static>>,
    pub links: &'static [Link],
}

/// The first.
impl From<Live<Class>> for Referrer {
    fn from(class: Live<Class>) -> Referrer {
        Referrer { class, file: class.file, links: class.links }
    }
}

impl Referrer {
    pub fn constants(&self) -> &'static ConstantPool<'static> {
        constants_of(self.file)
    }
}

pub(super) fn constants_of(file: Option<&'static ClassFile<'static>>) -> &'static ConstantPool<'static> {
    static NONE: ConstantPool = ConstantPool::EMPTY;
    file.map_or(&NONE, |file| &file.constants)
}

/// Of a class that an agent has changed.
pub(super) struct History {
    pub file: &'static ClassFile<'static>,
    pub links: &'static [Link],
    /// What retransforming starts from.
    pub base: &'static [u8],
    /// The methods that the first file didn't have.
    pub added: Vec<Live<Method>>,
    /// Reflection parses annotations late, so its indexes must never change their meaning. They are those of the
    /// first file, and then these.
    later_constants: Vec<Constant<'static>>,
}

impl Class {
    /// Starts the history if need be.
    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        let start = || {
            let file = self.file.expect("only a class with a file has versions");
            let history =
                History { file, links: self.links, base: file.bytes, added: Vec::new(), later_constants: Vec::new() };
            Box::new(Mutex::new(history))
        };
        self.history.get_or_init(start).lock()
    }

    pub(super) fn added_method(&self, name: &str, descriptor: &str) -> Option<Live<Method>> {
        let history = self.history.get()?.lock();
        history.added.iter().copied().find(|method| method.name == name && method.code.descriptor == descriptor)
    }

    /// The class file that a transformer gets when the class is retransformed.
    pub fn retransformation_base(&self) -> Option<&'static [u8]> {
        self.history.get().map(|history| history.lock().base).or(self.file.map(|file| file.bytes))
    }

    /// By the index that [`Live::annotations`] gives it.
    pub fn reflected_constant(&self, index: u16) -> Option<Constant<'static>> {
        match usize::from(index).checked_sub(self.constants().count()) {
            None => Some(self.constants().get(index)),
            Some(later) => self.history.get()?.lock().later_constants.get(later).copied(),
        }
    }

    fn reflected_index(&self, constant: Constant<'static>) -> u16 {
        let first = self.constants();
        first.indexes().find(|&index| first.get(index) == constant).unwrap_or_else(|| {
            let later = &mut self.history().later_constants;
            let place = later.iter().position(|&known| known == constant).unwrap_or_else(|| {
                later.push(constant);
                later.len() - 1
            });
            // Reflection refuses index 0.
            u16::try_from(first.count() + place).unwrap_or(0)
        })
    }
}

/// What has attributes, as the class's first file has it.
#[derive(Clone, Copy)]
pub enum Declaration<'a> {
    Class,
    Field(&'a Member<'static>),
    Method(&'a Method),
    RecordComponent(&'a Member<'static>),
}

impl Live<Class> {
    pub fn latest(self) -> Referrer {
        let Some(history) = self.history.get().map(|history| history.lock()) else { return self.into() };
        Referrer { class: self, file: Some(history.file), links: history.links }
    }

    /// A declaration's attributes in the latest class file.
    pub fn latest_attributes(self, declaration: Declaration) -> Option<(Referrer, Attributes<'static>)> {
        let (latest, first) = (self.latest(), self.file?);
        let file = latest.file?;
        let (member, members, home) = match declaration {
            Declaration::Class => return Some((latest, file.attributes)),
            Declaration::Field(member) => (member, &*file.fields, first),
            Declaration::Method(method) => (method.member?, &*file.methods, method.file?),
            Declaration::RecordComponent(member) => (member, file.record_components.as_deref()?, first),
        };
        let member = if std::ptr::eq(file, home) { member } else { file.find(members, home.signature_of(member))? };
        Some((latest, member.attributes))
    }

    /// The contents of an attribute that holds annotations, for reflection.
    pub fn annotations(self, declaration: Declaration, name: &str) -> Option<Cow<'static, [u8]>> {
        let (latest, attributes) = self.latest_attributes(declaration)?;
        let bytes = attributes.find(latest.constants(), name)?;
        if std::ptr::eq(latest.constants(), self.constants()) {
            return Some(bytes.into());
        }
        let renumbered = annotation::renumber(name, bytes, |index| self.reflected_index(latest.constants().get(index)));
        Some(renumbered.map_or(bytes.into(), Cow::Owned))
    }
}

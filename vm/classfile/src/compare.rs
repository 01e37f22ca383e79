//! Comparing two versions of a class: whether one may replace the other, and which methods it would change.

use crate::bytecode::{Instruction, instructions};
use crate::{ClassFile, Code, Constant, Member, access, op};

/// What a new version changes that a running program can't follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incompatibility {
    Supertypes,
    ClassModifiers,
    /// The nest, the record components or the permitted subclasses.
    ClassAttributes,
    Fields,
    MethodModifiers,
    AddedMethod,
    DeletedMethod,
}

/// Dynamic constants may be each other's arguments, even in a cycle.
const MAX_DEPTH: usize = 16;

impl<'a> ClassFile<'a> {
    /// A member's name and descriptor.
    pub fn signature_of(&self, member: &Member) -> (&str, &str) {
        let text = |index| self.constants.utf8(index).unwrap_or_default();
        (text(member.name), text(member.descriptor))
    }

    /// The field, method or record component among `members` that has this name and descriptor.
    pub fn find<'m>(&self, members: &'m [Member<'a>], signature: (&str, &str)) -> Option<&'m Member<'a>> {
        members.iter().find(|member| self.signature_of(member) == signature)
    }

    fn class_names(&self, indexes: &[u16]) -> Vec<Option<&str>> {
        indexes.iter().map(|&index| self.constants.class_name(index)).collect()
    }

    fn sorted_names(&self, indexes: &[u16]) -> Vec<Option<&str>> {
        let mut names = self.class_names(indexes);
        names.sort_unstable();
        names
    }

    fn outline(&self, members: &[Member]) -> Vec<(u16, (&str, &str))> {
        members.iter().map(|member| (member.access, self.signature_of(member))).collect()
    }
}

/// With `may_add_or_delete`, methods that are private, and also static or final, may come and go.
pub fn check_replacement(old: &ClassFile, new: &ClassFile, may_add_or_delete: bool) -> Result<(), Incompatibility> {
    let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
    let [before, after] = [old, new].map(|file| file.class_names(&[&[file.super_class], &*file.interfaces].concat()));
    require(before == after, Incompatibility::Supertypes)?;
    require(old.access == new.access, Incompatibility::ClassModifiers)?;
    let [before, after] = [old, new].map(|file| {
        let permitted = file.permitted_subclasses.as_ref().map(|indexes| file.sorted_names(indexes));
        let describe = |component: &Member| {
            let generic = component.attributes.index(&file.constants, "Signature");
            (file.signature_of(component), generic.and_then(|index| file.constants.utf8(index)))
        };
        let components = file.record_components.as_ref().map(|all| all.iter().map(describe).collect::<Vec<_>>());
        (file.constants.class_name(file.nest_host), file.sorted_names(&file.nest_members), permitted, components)
    });
    require(before == after, Incompatibility::ClassAttributes)?;
    require(old.outline(&old.fields) == new.outline(&new.fields), Incompatibility::Fields)?;

    let is_optional = |method: &Member| {
        may_add_or_delete
            && method.access & access::PRIVATE != 0
            && method.access & (access::STATIC | access::FINAL) != 0
    };
    let mut remaining: rustc_hash::FxHashMap<_, _> =
        old.methods.iter().map(|method| (old.signature_of(method), method)).collect();
    for method in &new.methods {
        match remaining.remove(&new.signature_of(method)) {
            Some(was) => {
                require((was.access ^ method.access) & !access::NATIVE == 0, Incompatibility::MethodModifiers)?
            }
            None => require(is_optional(method), Incompatibility::AddedMethod)?,
        }
    }
    require(remaining.into_values().all(is_optional), Incompatibility::DeletedMethod)
}

/// Two class files, whose constants are compared by what they mean.
#[derive(Clone, Copy)]
pub struct Versions<'v> {
    pub old: &'v ClassFile<'v>,
    pub new: &'v ClassFile<'v>,
}

impl Versions<'_> {
    /// Whether a method of the old file does what one of the new does, with the same stack traces and messages.
    pub fn are_equivalent(self, old: &Member, new: &Member) -> bool {
        match (&old.code, &new.code) {
            (Some(old), Some(new)) => self.have_same_code(old, new),
            (old, new) => old.is_none() && new.is_none(),
        }
    }

    fn have_same_code(self, old: &Code, new: &Code) -> bool {
        let [before, after] = [(self.old, old), (self.new, new)].map(|(file, code)| {
            let handlers =
                code.handlers.iter().map(|it| (it.start, it.end, it.handler, file.constants.class_name(it.catch_type)));
            let lines = code.rows::<2>(&file.constants, "LineNumberTable");
            // A `NullPointerException` names them.
            let locals = code.rows::<5>(&file.constants, "LocalVariableTable");
            let locals = locals.map(|[start, length, name, _, slot]| (start, length, file.constants.utf8(name), slot));
            (
                code.bytes.len(),
                handlers.collect::<Vec<_>>(),
                lines.collect::<Vec<_>>(),
                locals.collect::<Vec<_>>(),
                file.constants.utf8(file.source_file),
            )
        });
        let bytes =
            |code: &Code, instruction: Instruction| code.bytes[instruction.bci..instruction.next_bci()].to_vec();
        let is_same = |(ours, theirs): (Instruction, Instruction)| {
            let (our_bytes, their_bytes) = (bytes(old, ours), bytes(new, theirs));
            let rest = match ours.opcode() {
                _ if ours.opcode() != theirs.opcode() => return false,
                op::LDC => 2,
                op::LDC_W | op::LDC2_W | op::GETSTATIC..=op::NEW | op::ANEWARRAY => 3,
                op::CHECKCAST | op::INSTANCEOF | op::MULTIANEWARRAY => 3,
                _ => return our_bytes == their_bytes,
            };
            our_bytes[rest..] == their_bytes[rest..] && self.mean_the_same(ours.constant(), theirs.constant(), 0)
        };
        before == after && instructions(old.bytes).zip(instructions(new.bytes)).all(is_same)
    }

    fn mean_the_same(self, old: u16, new: u16, depth: usize) -> bool {
        use Constant::*;
        let same = |old: u16, new: u16| depth < MAX_DEPTH && self.mean_the_same(old, new, depth + 1);
        match (self.old.constants.get(old), self.new.constants.get(new)) {
            (Class(old), Class(new)) | (String(old), String(new)) | (MethodType(old), MethodType(new)) => {
                same(old, new)
            }
            (Field { class: a, name_and_type: b }, Field { class: c, name_and_type: d })
            | (Method { class: a, name_and_type: b }, Method { class: c, name_and_type: d })
            | (InterfaceMethod { class: a, name_and_type: b }, InterfaceMethod { class: c, name_and_type: d })
            | (NameAndType { name: a, descriptor: b }, NameAndType { name: c, descriptor: d }) => {
                same(a, c) && same(b, d)
            }
            (MethodHandle { kind: a, member: b }, MethodHandle { kind: c, member: d }) => a == c && same(b, d),
            (Dynamic { bootstrap: a, name_and_type: b }, Dynamic { bootstrap: c, name_and_type: d })
            | (InvokeDynamic { bootstrap: a, name_and_type: b }, InvokeDynamic { bootstrap: c, name_and_type: d }) => {
                let old = &self.old.bootstrap_methods[usize::from(a)];
                let new = &self.new.bootstrap_methods[usize::from(c)];
                let mut arguments = old.arguments.iter().zip(&new.arguments);
                same(b, d)
                    && same(old.method, new.method)
                    && old.arguments.len() == new.arguments.len()
                    && arguments.all(|(&old, &new)| same(old, new))
            }
            (old, new) => old == new,
        }
    }
}

//! `MemberName`: the class library's reference to a resolved method or field.

use rjvm_heap::memory::low_address;
use rjvm_jit::{CallKind, MethodCode};

use crate::model::class::selection::call_kind;
use crate::model::class::{Class, Field, Method};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::{known, string};

const IS_METHOD: i32 = 0x1_0000;
const IS_CONSTRUCTOR: i32 = 0x2_0000;
const IS_FIELD: i32 = 0x4_0000;
pub const CALLER_SENSITIVE: i32 = 0x10_0000;
const TRUSTED_FINAL: i32 = 0x20_0000;
const KIND_SHIFT: i32 = 24;

const GET_FIELD: i32 = 1;
pub const PUT_FIELD: i32 = 3;
pub const INVOKE_VIRTUAL: i32 = 5;
pub const INVOKE_STATIC: i32 = 6;
const INVOKE_SPECIAL: i32 = 7;
pub const INVOKE_INTERFACE: i32 = 9;

pub fn target(member: Handle) -> Option<Live<Method>> {
    // SAFETY: the hidden field holds zero or a method's address.
    unsafe { MethodCode::at(member.get(&known::MEMBER_TARGET) as u32) }.map(Method::of)
}

pub fn reference_kind(member: Handle) -> i32 {
    member.get(&known::MEMBER_FLAGS) >> KIND_SHIFT & 0xf
}

/// A field's offset; for a method, negative unless calling it dispatches.
pub fn index(member: Handle) -> i64 {
    match reference_kind(member) {
        ..INVOKE_VIRTUAL => member.get(&known::MEMBER_OFFSET).into(),
        INVOKE_VIRTUAL | INVOKE_INTERFACE => {
            target(member).and_then(|method| method.code.vtable_index()).unwrap_or(0) as i64
        }
        _ => -2,
    }
}

/// `named` is the class through which the method was found.
pub fn set_method(member: Handle, method: Live<Method>, kind: CallKind, named: Live<Class>) {
    let (reference_kind, class) = match kind {
        _ if method.is_static() => (INVOKE_STATIC, method.class()),
        CallKind::Direct | CallKind::Appendix => (INVOKE_SPECIAL, method.class()),
        CallKind::Virtual => (INVOKE_VIRTUAL, method.class()),
        CallKind::Interface if named.is_interface() => (INVOKE_INTERFACE, method.class()),
        CallKind::Interface => (INVOKE_VIRTUAL, named),
    };
    let sort = if method.is_constructor() { IS_CONSTRUCTOR } else { IS_METHOD };
    let sensitivity = if method.is_caller_sensitive() { CALLER_SENSITIVE } else { 0 };
    member.set(&known::MEMBER_FLAGS, i32::from(method.code.access) | sort | sensitivity | reference_kind << KIND_SHIFT);
    member.set(&known::MEMBER_TARGET, low_address(&*method) as i32);
    member.set(&known::MEMBER_CLASS, class.mirror());
}

pub fn set_declared_method(member: Handle, method: Live<Method>) {
    set_method(member, method, call_kind(&method), method.class());
}

pub fn set_field(member: Handle, field: &Field, is_setter: bool) {
    let reference_kind = if is_setter { PUT_FIELD } else { GET_FIELD } + i32::from(field.is_static());
    let trust = if field.is_trusted_final() { TRUSTED_FINAL } else { 0 };
    member.set(&known::MEMBER_FLAGS, i32::from(field.access) | IS_FIELD | trust | reference_kind << KIND_SHIFT);
    member.set(&known::MEMBER_OFFSET, field.offset as i32);
    member.set(&known::MEMBER_CLASS, field.class().mirror());
}

/// Fills in the name and type of a member that was made from a stack frame or by reflection.
pub fn expand(member: Handle) -> Result<()> {
    let is_static = reference_kind(member) % 2 == 0;
    let is_meant = |field: &Live<Field>| {
        field.offset == member.get(&known::MEMBER_OFFSET) as usize && field.is_static() == is_static
    };
    let field = || member.get(&known::MEMBER_CLASS)?.as_class().fields().into_iter().find(is_meant);
    let described = target(member)
        .map(|method| (method.name, method.code.descriptor))
        .or_else(|| field().map(|field| (field.name, field.descriptor)));
    let Some((name, descriptor)) = described else { throw!("InternalError", "nothing to expand") };
    for (field, text) in [(&known::MEMBER_NAME_TEXT, name), (&known::MEMBER_TYPE, descriptor)] {
        if member.get(field).is_none() {
            member.set(field, string::interned(text)?);
        }
    }
    Ok(())
}

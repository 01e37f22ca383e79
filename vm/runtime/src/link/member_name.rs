//! `MemberName`: the class library's reference to a resolved method or field.

use rjvm_classfile::op;
use rjvm_heap::memory::low_address;
use rjvm_jit::{CallKind, MethodCode};

use super::members::{Lookup, call_kind};
use crate::class::access_control;
use crate::prelude::*;

const IS_METHOD: i32 = 0x1_0000;
const IS_CONSTRUCTOR: i32 = 0x2_0000;
const IS_FIELD: i32 = 0x4_0000;
pub const CALLER_SENSITIVE: i32 = 0x10_0000;
const TRUSTED_FINAL: i32 = 0x20_0000;
const KIND_SHIFT: i32 = 24;

const GET_FIELD: i32 = 1;
const PUT_FIELD: i32 = 3;
pub const INVOKE_VIRTUAL: i32 = 5;
const INVOKE_STATIC: i32 = 6;
const INVOKE_SPECIAL: i32 = 7;
const INVOKE_INTERFACE: i32 = 9;

pub fn target(member: Handle) -> Option<&'static Method> {
    // SAFETY: the hidden field holds zero or a method's address.
    unsafe { MethodCode::at(member.get(&known::MEMBER_TARGET) as u32) }.map(Method::of)
}

fn reference_kind(member: Handle) -> i32 {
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
pub fn set_method(member: Handle, method: &'static Method, kind: CallKind, named: &'static Class) {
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
    member.set(&known::MEMBER_TARGET, low_address(method) as i32);
    member.set(&known::MEMBER_CLASS, class.mirror());
}

pub fn set_declared_method(member: Handle, method: &'static Method) {
    set_method(member, method, call_kind(method), method.class());
}

pub fn set_field(member: Handle, field: &Field, is_setter: bool) {
    let reference_kind = if is_setter { PUT_FIELD } else { GET_FIELD } + i32::from(field.is_static());
    let trust = if field.is_trusted_final() { TRUSTED_FINAL } else { 0 };
    member.set(&known::MEMBER_FLAGS, i32::from(field.access) | IS_FIELD | trust | reference_kind << KIND_SHIFT);
    member.set(&known::MEMBER_OFFSET, field.offset as i32);
    member.set(&known::MEMBER_CLASS, field.class().mirror());
}

/// The descriptor of a `MethodType`, a `Class` or a `String`.
fn descriptor_of(member_type: Handle) -> String {
    match member_type.class() {
        class if known::CLASS.is(class) => member_type.as_class().descriptor(),
        class if known::METHOD_TYPE.is(class) => {
            let parameters: String = member_type
                .get(&known::TYPE_PARAMETERS)
                .into_iter()
                .flat_map(Handle::objects)
                .map(descriptor_of)
                .collect();
            format!("({parameters}){}", member_type.get(&known::TYPE_RESULT).map(descriptor_of).unwrap_or_default())
        }
        _ => string::to_rust(member_type),
    }
}

pub fn resolve(member: Handle, caller: Option<&'static Class>) -> Result<()> {
    if target(member).is_some() {
        return Ok(());
    }
    let parts = [&known::MEMBER_CLASS, &known::MEMBER_NAME_TEXT, &known::MEMBER_TYPE].map(|field| member.get(field));
    let [Some(named), Some(name), Some(member_type)] = parts else {
        throw!("IllegalArgumentException", "nothing to resolve")
    };
    let (named, name, descriptor) = (named.as_class(), string::to_rust(name), descriptor_of(member_type));
    caller.into_iter().try_for_each(|caller| access_control::check_class(caller, named))?;
    named.link()?;
    let lookup = Lookup { caller, named, name: &name, descriptor: &descriptor };
    let opcode = match reference_kind(member) {
        // The class library checks access to fields itself.
        kind @ ..INVOKE_VIRTUAL => {
            return Lookup { caller: None, ..lookup }.field().map(|field| set_field(member, field, kind >= PUT_FIELD));
        }
        INVOKE_STATIC => op::INVOKESTATIC,
        INVOKE_VIRTUAL => op::INVOKEVIRTUAL,
        INVOKE_INTERFACE => op::INVOKEINTERFACE,
        _ => op::INVOKESPECIAL,
    };
    if name == "<clinit>" {
        throw!("NoSuchMethodError", "{named}.{name}{descriptor}");
    }
    let is_interface = opcode == op::INVOKEINTERFACE || (opcode != op::INVOKEVIRTUAL && named.is_interface());
    let (kind, method) = lookup.method_for(opcode, is_interface)?;
    if let Some((error, message)) = method.failure.as_deref() {
        throw!(error, "{message}");
    }
    set_method(member, method, kind, named);
    Ok(())
}

/// Fills in the name and type of a member that was made from a stack frame or by reflection.
pub fn expand(member: Handle) -> Result<()> {
    let is_static = reference_kind(member) % 2 == 0;
    let is_meant =
        |field: &&Field| field.offset == member.get(&known::MEMBER_OFFSET) as usize && field.is_static() == is_static;
    let field = || member.get(&known::MEMBER_CLASS)?.as_class().fields().iter().find(is_meant);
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

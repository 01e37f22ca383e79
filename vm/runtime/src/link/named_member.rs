//! Resolving a `MemberName`, as the instruction that it stands for would be.

use rjvm_classfile::op;

use super::members::Lookup;
use crate::model::class::{Class, access_control};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::member_name::{
    INVOKE_INTERFACE, INVOKE_STATIC, INVOKE_VIRTUAL, PUT_FIELD, reference_kind, set_field, set_method, target,
};
use crate::model::{known, string};

/// The descriptor of a `MethodType`, a `Class` or a `String`.
fn descriptor_of(member_type: Handle) -> String {
    match member_type.class() {
        class if known::CLASS.is(&class) => member_type.as_class().descriptor(),
        class if known::METHOD_TYPE.is(&class) => {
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

pub fn resolve(member: Handle, caller: Option<Live<Class>>) -> Result<()> {
    if target(member).is_some() {
        return Ok(());
    }
    let parts = [&known::MEMBER_CLASS, &known::MEMBER_NAME_TEXT, &known::MEMBER_TYPE].map(|field| member.get(field));
    let [Some(named), Some(name), Some(member_type)] = parts else {
        throw!("IllegalArgumentException", "nothing to resolve")
    };
    let (named, name, descriptor) = (named.as_class(), string::to_rust(name), descriptor_of(member_type));
    caller.into_iter().try_for_each(|caller| access_control::check_class(caller, &named))?;
    named.link()?;
    let lookup = Lookup { caller, named, name: &name, descriptor: &descriptor };
    let opcode = match reference_kind(member) {
        // The class library checks access to fields itself.
        kind @ ..INVOKE_VIRTUAL => {
            return Lookup { caller: None, ..lookup }.field().map(|field| set_field(member, &field, kind >= PUT_FIELD));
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

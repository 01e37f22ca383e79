//! Class constants, and the constants that `ldc` and bootstrap methods take.

use rjvm_classfile::Constant;
use rjvm_heap::ClassRoot;

use super::dynamic;
use crate::class::access_control;
use crate::execute::boxing;
use crate::prelude::*;

pub fn class(referrer: &'static Class, index: u16) -> Result<&'static Class> {
    let link = &referrer.links[usize::from(index)];
    if let Some(known) = link.class() {
        return Ok(Class::of(known));
    }
    referrer.check_earlier_failure(link)?;
    let name = referrer.constants().class_name(index).unwrap_or_default();
    // No loader finds a hidden class, so it is known only by its own constant.
    let found = match referrer.file {
        Some(file) if index == file.this_class || (!referrer.is_hidden && name == referrer.name) => Ok(referrer),
        _ => referrer.loader.load(name).and_then(|class| access_control::check_class(referrer, class).map(|()| class)),
    };
    found.iter().for_each(|class| referrer.keep_alive(Class::of(class.element().dispatch)));
    referrer.settle_class(link, found)
}

fn number(constant: Constant) -> Option<(Kind, Value)> {
    constant.number().map(|(kind, bits)| (kind, Value::Bits(bits)))
}

/// A number or a string.
pub fn literal(class: &Class, index: u16) -> Result<Value> {
    match class.constants().get(index) {
        Constant::String(text) => {
            Ok(string::intern(string::from_modified_utf8(class.constants().utf8_bytes(text).unwrap_or_default())?)
                .into())
        }
        other => Ok(number(other).map_or(Value::Bits(0), |(_, value)| value)),
    }
}

/// A loadable constant's value, if it is a primitive.
pub fn primitive(class: &'static Class, index: u16) -> Result<Option<(Kind, Value)>> {
    match (class.constants().get(index), class.constants().name_and_type(index)) {
        (Constant::Dynamic { .. }, Some((_, descriptor))) if Kind::of(descriptor) != Kind::Reference => {
            Ok(Handle::from_slot(object(class, index)?.slot()).and_then(boxing::unbox))
        }
        (other, _) => Ok(number(other)),
    }
}

/// A method type, a method handle or a dynamic constant, which is boxed if it is a primitive.
pub fn object(referrer: &'static Class, index: u16) -> Result<&'static ClassRoot> {
    let constants = referrer.constants();
    let resolve = || match constants.get(index) {
        Constant::MethodType(descriptor) => {
            dynamic::method_type(referrer, constants.utf8(descriptor).unwrap_or_default()).map(Some)
        }
        Constant::MethodHandle { kind, member } => dynamic::method_handle(referrer, kind, member),
        _ => dynamic::dynamic_constant(referrer, index),
    };
    Ok(referrer.resolve_once(&referrer.links[usize::from(index)], || Ok((resolve()?, None)))?.object)
}

/// Any loadable constant, as an object.
pub fn boxed(referrer: &'static Class, index: u16) -> Result<Option<Handle>> {
    let constant = referrer.constants().get(index);
    match (constant, number(constant)) {
        (_, Some((kind, value))) => boxing::to_object(kind, value),
        (Constant::Class(_), _) => Ok(Some(class(referrer, index)?.mirror())),
        (Constant::String(_), _) => Ok(literal(referrer, index)?.object()),
        _ => Ok(Handle::from_slot(object(referrer, index)?.slot())),
    }
}

//! The constants that `ldc` and bootstrap methods take.

use rjvm_classfile::Constant;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::ClassRoot;

use super::dynamic;
use crate::model::boxing;
use crate::model::class::Referrer;
use crate::model::class::resolution::{class, literal, number};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::value::Value;

/// A loadable constant's value, if it is a primitive.
pub fn primitive(referrer: Referrer, index: u16) -> Result<Option<(Kind, Value)>> {
    match (referrer.constants().get(index), referrer.constants().name_and_type(index)) {
        (Constant::Dynamic { .. }, Some((_, descriptor))) if Kind::of(descriptor) != Kind::Reference => {
            Ok(Handle::from_slot(object(referrer, index)?.slot()).and_then(boxing::unbox))
        }
        (other, _) => Ok(number(other)),
    }
}

/// A method type, a method handle or a dynamic constant, which is boxed if it is a primitive.
pub fn object(referrer: Referrer, index: u16) -> Result<&'static ClassRoot> {
    let constants = referrer.constants();
    let resolve = || match constants.get(index) {
        Constant::MethodType(descriptor) => {
            dynamic::method_type(referrer.class, constants.utf8(descriptor).unwrap_or_default()).map(Some)
        }
        Constant::MethodHandle { kind, member } => dynamic::method_handle(referrer, kind, member),
        _ => dynamic::dynamic_constant(referrer, index),
    };
    Ok(referrer.class.resolve_once(&referrer.links[usize::from(index)], || Ok((resolve()?, None)))?.object)
}

/// Any loadable constant, as an object.
pub fn boxed(referrer: Referrer, index: u16) -> Result<Option<Handle>> {
    let constant = referrer.constants().get(index);
    match (constant, number(constant)) {
        (_, Some((kind, value))) => boxing::to_object(kind, value),
        (Constant::Class(_), _) => Ok(Some(class(referrer, index)?.mirror())),
        (Constant::String(_), _) => Ok(literal(referrer.constants(), index)?.object()),
        _ => Ok(Handle::from_slot(object(referrer, index)?.slot())),
    }
}

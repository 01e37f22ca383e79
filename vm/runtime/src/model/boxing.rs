//! Boxing, unboxing and widening, for reflection and bootstrap methods.

use rjvm_classfile::descriptor::Kind;

use crate::model::class::{Class, Field, Loader};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{known, memory};

fn value_field(box_class: &Class) -> Live<Field> {
    box_class.fields().into_iter().find(|field| !field.is_static()).expect("a box has a value")
}

/// A reference stays as it is, and `void` is null.
pub fn to_object(kind: Kind, value: Value) -> Result<Option<Handle>> {
    if matches!(kind, Kind::Reference | Kind::Void) {
        return Ok(value.object());
    }
    let class = Loader::boot().load(known::box_class(kind))?;
    class.initialize()?;
    let object = memory::new_instance(class)?;
    // SAFETY: the field is this class's, and of this kind.
    unsafe { value_field(&class).set(Some(object), value) };
    Ok(Some(object))
}

pub fn unbox(object: Handle) -> Option<(Kind, Value)> {
    let class = object.class();
    let kind =
        Kind::PRIMITIVES.into_iter().find(|&kind| class.loader.is_boot() && class.name == known::box_class(kind))?;
    // SAFETY: the field is the object's class's.
    Some((kind, unsafe { value_field(&class).get(Some(object)) }))
}

/// A widening primitive conversion (JLS 5.1.2), or the identity.
pub fn widen(value: Value, from: Kind, to: Kind) -> Option<Value> {
    use Kind::*;
    let integer = if from == Long { value.bits() as i64 } else { (value.bits() as i32).into() };
    Some(match (from, to) {
        _ if from == to => value,
        (Byte, Short) | (Byte | Short | Char, Int) => value,
        (Byte | Short | Char | Int, Long) => integer.into(),
        (Byte | Short | Char | Int | Long, Float) => Value::Bits((integer as f32).to_bits().into()),
        (Byte | Short | Char | Int | Long, Double) => Value::Bits((integer as f64).to_bits()),
        (Float, Double) => Value::Bits(f64::from(f32::from_bits(value.bits() as u32)).to_bits()),
        _ => return None,
    })
}

/// An object as a value of `target`, as reflection converts it.
pub fn convert(object: Option<Handle>, target: Live<Class>) -> Option<Value> {
    if target.is_primitive() {
        return unbox(object?).and_then(|(kind, value)| widen(value, kind, target.kind));
    }
    object.is_none_or(|object| object.class().is_subtype_of(target)).then(|| object.into())
}

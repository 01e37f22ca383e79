//! `java.lang.reflect.Array`, and `System.arraycopy`.

use rjvm_classfile::descriptor::Kind;

use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{boxing, memory};
use crate::native::boundary::{Object, Unused};

const ILLEGAL: &str = "IllegalArgumentException";

fn component(array: Handle) -> Result<Live<Class>> {
    let Some(component) = array.class().component else { throw!(ILLEGAL, "Argument is not an array") };
    Ok(component)
}

fn primitive_component(array: Handle) -> Result<Kind> {
    match component(array)?.kind {
        Kind::Reference => throw!(ILLEGAL, "Argument is not an array of primitive type"),
        kind => Ok(kind),
    }
}

fn checked_index(array: Handle, index: i32) -> Result<usize> {
    let Some(index) = usize::try_from(index).ok().filter(|&index| index < array.length()) else {
        throw!("ArrayIndexOutOfBoundsException")
    };
    Ok(index)
}

fn widen(value: Value, from: Option<Kind>, to: Option<Kind>) -> Result<Value> {
    let Some(widened) = from.zip(to).and_then(|(from, to)| boxing::widen(value, from, to)) else {
        throw!(ILLEGAL, "argument type mismatch")
    };
    Ok(widened)
}

fn array_class(element: Live<Class>, dimensions: usize) -> Result<Live<Class>> {
    if element.kind == Kind::Void {
        throw!(ILLEGAL);
    }
    (0..dimensions).try_fold(element, |class, _| class.array())
}

exports!(
    fn JVM_GetArrayLength(array: Handle) -> Result<i32> {
        component(array).map(|_| array.length() as i32)
    }

    fn JVM_GetArrayElement(array: Handle, index: i32) -> Result<Object> {
        boxing::to_object(component(array)?.kind, array.element(checked_index(array, index)?))
    }

    /// Returns a `jvalue`.
    fn JVM_GetPrimitiveArrayElement(array: Handle, index: i32, wanted: i32) -> Result<Value> {
        let kind = primitive_component(array)?;
        widen(array.element(checked_index(array, index)?), Some(kind), Kind::from_array_type(wanted as u8))
    }

    fn JVM_SetArrayElement(array: Handle, index: i32, value: Object) -> Result<()> {
        let (component, index) = (component(array)?, checked_index(array, index)?);
        let Some(value) = boxing::convert(value, component) else {
            throw!(ILLEGAL, "{} type mismatch", if component.is_primitive() { "argument" } else { "array element" })
        };
        array.set_element(index, value);
        Ok(())
    }

    fn JVM_SetPrimitiveArrayElement(array: Handle, index: i32, bits: u64, given: u8) -> Result<()> {
        let (kind, index, given) =
            (primitive_component(array)?, checked_index(array, index)?, Kind::from_array_type(given));
        array.set_element(index, widen(Value::narrowed(given.unwrap_or(kind), bits), given, Some(kind))?);
        Ok(())
    }

    fn JVM_NewArray(element: Live<Class>, length: i32) -> Result<Handle> {
        let length = memory::array_length(length)?;
        memory::new_array(array_class(element, 1)?, length)
    }

    fn JVM_NewMultiArray(element: Live<Class>, lengths: Handle) -> Result<Handle> {
        if !(1..=255).contains(&lengths.length()) {
            throw!(ILLEGAL, "Wrong number of dimensions");
        }
        let lengths: Vec<_> = (0..lengths.length()).map(|index| lengths.element(index).bits() as i32).collect();
        memory::new_multi_array(array_class(element, lengths.len())?, &lengths)
    }

    fn JVM_ArrayCopy(_: Unused, source: Handle, from: i32, target: Handle, to: i32, length: i32) -> Result<()> {
        memory::copy::array_copy(source, from, target, to, length)
    }
);

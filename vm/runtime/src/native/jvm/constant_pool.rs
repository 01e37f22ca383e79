//! `jdk.internal.reflect.ConstantPool`, through which annotations are read.

use rjvm_classfile::Constant;

use crate::link::members::Lookup;
use crate::model::class::{Class, resolution};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{known, string};
use crate::native::boundary::{Object, Unused};
use crate::native::reflection;

/// What `pick` makes of a constant, which is `None` if it is of the wrong type.
fn constant<T>(class: Live<Class>, index: i32, pick: impl FnOnce(u16, Constant<'static>) -> Option<T>) -> Result<T> {
    let index = u16::try_from(index).ok().filter(|&index| index != 0);
    let Some((index, found)) = index.and_then(|index| Some((index, class.reflected_constant(index)?))) else {
        throw!("IllegalArgumentException", "Constant pool index out of bounds")
    };
    let Some(picked) = pick(index, found) else {
        throw!("IllegalArgumentException", "Wrong type at constant pool index")
    };
    Ok(picked)
}

fn literal(class: Live<Class>, index: i32, is_wanted: fn(Constant) -> bool) -> Result<Value> {
    let (index, found) = constant(class, index, |index, found| is_wanted(found).then_some((index, found)))?;
    resolution::number(found).map_or_else(|| resolution::literal(class.constants(), index), |(_, value)| Ok(value))
}

fn class_at(class: Live<Class>, index: i32, may_load: bool) -> Result<Option<Live<Class>>> {
    let (index, name) = constant(class, index, |index, _| Some((index, class.constants().class_name(index)?)))?;
    (may_load || class.loader.loaded(name).is_some()).then(|| resolution::class(class, index)).transpose()
}

fn member_at(class: Live<Class>, index: i32, is_field: bool, may_load: bool) -> Result<Object> {
    let member = constant(class, index, |index, constant| {
        class.constants().member(index).filter(|_| matches!(constant, Constant::Field { .. }) == is_field)
    })?;
    let Some(named) = class_at(class, member.class.into(), may_load)? else { return Ok(None) };
    if is_field {
        return reflection::field_object(
            Lookup { caller: None, named, name: member.name, descriptor: member.descriptor }.field()?,
        )
        .map(Some);
    }
    let Some(method) = named.method(member.name, member.descriptor) else {
        throw!("RuntimeException", "Unable to look up method in target class")
    };
    reflection::method_object(method).map(Some)
}

exports!(
    fn JVM_GetClassConstantPool(class: Live<Class>) -> Result<Object> {
        let Some(_) = class.file else { return Ok(None) };
        let pool = known::CONSTANT_POOL.load()?.instantiate()?;
        pool.set(&known::POOL_CLASS, class.mirror());
        Ok(Some(pool))
    }

    fn JVM_ConstantPoolGetSize(_: Unused, class: Live<Class>) -> Result<i32> {
        Ok(class.constants().count() as i32)
    }

    fn JVM_ConstantPoolGetClassAt(_: Unused, class: Live<Class>, index: i32) -> Result<Option<Live<Class>>> {
        class_at(class, index, true)
    }

    fn JVM_ConstantPoolGetClassAtIfLoaded(_: Unused, class: Live<Class>, index: i32) -> Result<Option<Live<Class>>> {
        class_at(class, index, false)
    }

    fn JVM_ConstantPoolGetMethodAt(_: Unused, class: Live<Class>, index: i32) -> Result<Object> {
        member_at(class, index, false, true)
    }

    fn JVM_ConstantPoolGetMethodAtIfLoaded(_: Unused, class: Live<Class>, index: i32) -> Result<Object> {
        member_at(class, index, false, false)
    }

    fn JVM_ConstantPoolGetFieldAt(_: Unused, class: Live<Class>, index: i32) -> Result<Object> {
        member_at(class, index, true, true)
    }

    fn JVM_ConstantPoolGetFieldAtIfLoaded(_: Unused, class: Live<Class>, index: i32) -> Result<Object> {
        member_at(class, index, true, false)
    }

    fn JVM_ConstantPoolGetMemberRefInfoAt(_: Unused, class: Live<Class>, index: i32) -> Result<Handle> {
        let member = constant(class, index, |index, _| class.constants().member(index))?;
        string::array(&[class.constants().class_name(member.class).unwrap_or_default(), member.name, member.descriptor])
    }

    fn JVM_ConstantPoolGetClassRefIndexAt(_: Unused, class: Live<Class>, index: i32) -> Result<i32> {
        constant(class, index, |index, _| Some(class.constants().member(index)?.class.into()))
    }

    fn JVM_ConstantPoolGetNameAndTypeRefIndexAt(_: Unused, class: Live<Class>, index: i32) -> Result<i32> {
        constant(class, index, |_, constant| match constant {
            Constant::Field { name_and_type, .. }
            | Constant::Method { name_and_type, .. }
            | Constant::InterfaceMethod { name_and_type, .. }
            | Constant::InvokeDynamic { name_and_type, .. } => Some(name_and_type.into()),
            _ => None,
        })
    }

    fn JVM_ConstantPoolGetNameAndTypeRefInfoAt(_: Unused, class: Live<Class>, index: i32) -> Result<Handle> {
        let (name, descriptor) = constant(class, index, |index, constant| {
            class.constants().name_and_type(index).filter(|_| matches!(constant, Constant::NameAndType { .. }))
        })?;
        string::array(&[name, descriptor])
    }

    fn JVM_ConstantPoolGetIntAt(_: Unused, class: Live<Class>, index: i32) -> Result<Value> {
        literal(class, index, |constant| matches!(constant, Constant::Integer(_)))
    }

    fn JVM_ConstantPoolGetLongAt(_: Unused, class: Live<Class>, index: i32) -> Result<Value> {
        literal(class, index, |constant| matches!(constant, Constant::Long(_)))
    }

    fn JVM_ConstantPoolGetFloatAt(_: Unused, class: Live<Class>, index: i32) -> Result<Value> {
        literal(class, index, |constant| matches!(constant, Constant::Float(_)))
    }

    fn JVM_ConstantPoolGetDoubleAt(_: Unused, class: Live<Class>, index: i32) -> Result<Value> {
        literal(class, index, |constant| matches!(constant, Constant::Double(_)))
    }

    fn JVM_ConstantPoolGetStringAt(_: Unused, class: Live<Class>, index: i32) -> Result<Value> {
        literal(class, index, |constant| matches!(constant, Constant::String(_)))
    }

    fn JVM_ConstantPoolGetUTF8At(_: Unused, class: Live<Class>, index: i32) -> Result<Handle> {
        let text = |_, found| if let Constant::Utf8(bytes) = found { Some(bytes) } else { None };
        string::from_modified_utf8(constant(class, index, text)?)
    }

    fn JVM_ConstantPoolGetTagAt(_: Unused, class: Live<Class>, index: i32) -> Result<i32> {
        constant(class, index, |_, constant| {
            Some(match constant {
                Constant::Unusable => 0,
                Constant::Utf8(_) => 1,
                Constant::Integer(_) => 3,
                Constant::Float(_) => 4,
                Constant::Long(_) => 5,
                Constant::Double(_) => 6,
                Constant::Class(_) => 7,
                Constant::String(_) => 8,
                Constant::Field { .. } => 9,
                Constant::Method { .. } => 10,
                Constant::InterfaceMethod { .. } => 11,
                Constant::NameAndType { .. } => 12,
                Constant::MethodHandle { .. } => 15,
                Constant::MethodType(_) => 16,
                Constant::Dynamic { .. } => 17,
                Constant::InvokeDynamic { .. } => 18,
            })
        })
    }
);

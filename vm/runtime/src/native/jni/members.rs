//! JNI: fields, calls and registering natives. A `jfieldID` or `jmethodID` is the record's address.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Release;

use rjvm_classfile::access;
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_jit::{VaList, variadic};

use crate::model::class::{Class, Field, Method, selection};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::native::boundary::{self, Buffer, FromNative, Name, Object, Unused};
use crate::native::jvmti;
use crate::native::reflection;

#[repr(C)]
pub struct NativeMethod {
    name: *const c_char,
    descriptor: *const c_char,
    function: usize,
}

fn method_id(class: Live<Class>, name: &str, descriptor: &str, is_static: bool) -> Result<Live<Method>> {
    class.initialize()?;
    let found = if name.starts_with('<') {
        class.method(name, descriptor)
    } else {
        selection::find_method(class, name, descriptor)
    };
    let Some(method) = found.filter(|method| method.is_static() == is_static) else {
        throw!("NoSuchMethodError", "{name}")
    };
    Ok(method)
}

fn field_id(class: Live<Class>, name: &str, descriptor: &str, is_static: bool) -> Result<Live<Field>> {
    class.initialize()?;
    match selection::find_field(class, name, descriptor).filter(|field| field.is_static() == is_static) {
        Some(field) => Ok(field),
        None if is_static => throw!("NoSuchFieldError", "{name}"),
        None => throw!("NoSuchFieldError", "{class}.{name} {descriptor}"),
    }
}

/// The receiver, unless the method is static, and then what `next` gives for each parameter.
fn arguments(method: &Method, receiver: Object, mut next: impl FnMut(Kind) -> u64) -> Vec<Value> {
    // SAFETY: JNI's callers pass arguments that match the method.
    let parameters = descriptor::parameters(method.code.descriptor)
        .map(Kind::of)
        .map(|kind| unsafe { boundary::from_bits(kind, next(kind)) });
    (!method.is_static()).then(|| receiver.into()).into_iter().chain(parameters).collect()
}

fn from_list(method: &Method, receiver: Object, list: Buffer<VaList>) -> Vec<Value> {
    // SAFETY: a `va_list` is one element, and has the method's arguments.
    unsafe {
        let mut list = list.slice(1)[0].clone();
        arguments(method, receiver, |kind| list.next(kind))
    }
}

fn from_array(method: &Method, receiver: Object, values: Buffer<u64>) -> Vec<Value> {
    // SAFETY: there is a `jvalue` for each parameter.
    let mut values = unsafe { values.slice(descriptor::parameters(method.code.descriptor).count()) }.iter();
    arguments(method, receiver, |_| values.next().copied().unwrap_or_default())
}

variadic!(pub fn call(3, ...) => call_v);
variadic!(pub fn call_nonvirtual(4, ...) => call_nonvirtual_v);
variadic!(pub fn new_object(3, ...) => new_object_v);

natives!(
    fn get_method_id(class: Live<Class>, name: Name, descriptor: Name) -> Result<Live<Method>> {
        method_id(class, &name, &descriptor, false)
    }

    fn get_static_method_id(class: Live<Class>, name: Name, descriptor: Name) -> Result<Live<Method>> {
        method_id(class, &name, &descriptor, true)
    }

    fn get_field_id(class: Live<Class>, name: Name, descriptor: Name) -> Result<Live<Field>> {
        field_id(class, &name, &descriptor, false)
    }

    fn get_static_field_id(class: Live<Class>, name: Name, descriptor: Name) -> Result<Live<Field>> {
        field_id(class, &name, &descriptor, true)
    }

    fn from_reflected_method(executable: Handle) -> Result<Live<Method>> {
        let (method, _) = reflection::method_of(executable);
        method.class().initialize().map(|()| method)
    }

    fn from_reflected_field(object: Handle) -> Result<Live<Field>> {
        let field = reflection::field_of(object);
        field.class().initialize().map(|()| field)
    }

    fn to_reflected_method(_: Unused, method: Live<Method>) -> Result<Handle> {
        reflection::method_object(method)
    }

    fn to_reflected_field(_: Unused, field: Live<Field>) -> Result<Handle> {
        reflection::field_object(field)
    }

    fn get_field(object: Object, field: Live<Field>) -> Result<Value> {
        // SAFETY: JNI's callers pass an instance of the field's class.
        Ok(unsafe { field.get(if field.is_static() { None } else { Some(Value::from(object).non_null()?) }) })
    }

    /// The value is in one of two registers, according to the field's type.
    fn set_field(object: Object, field: Live<Field>, integer: u64, float: f64) -> Result<()> {
        let object = if field.is_static() { None } else { Some(Value::from(object).non_null()?) };
        let bits = if matches!(field.kind, Kind::Float | Kind::Double) { float.to_bits() } else { integer };
        // SAFETY: JNI's callers pass an instance of the field's class, and a value of its type.
        unsafe { field.set(object, boundary::from_bits(field.kind, bits)) };
        Ok(())
    }

    fn call_v(receiver: Object, method: Live<Method>, list: Buffer<VaList>) -> Result<Value> {
        method.call_virtual(&from_list(&method, receiver, list))
    }

    fn call_a(receiver: Object, method: Live<Method>, values: Buffer<u64>) -> Result<Value> {
        method.call_virtual(&from_array(&method, receiver, values))
    }

    fn call_nonvirtual_v(receiver: Handle, _: Unused, method: Live<Method>, list: Buffer<VaList>) -> Result<Value> {
        method.call(&from_list(&method, Some(receiver), list))
    }

    fn call_nonvirtual_a(receiver: Handle, _: Unused, method: Live<Method>, values: Buffer<u64>) -> Result<Value> {
        method.call(&from_array(&method, Some(receiver), values))
    }

    fn new_object_v(class: Live<Class>, constructor: Live<Method>, list: Buffer<VaList>) -> Result<Handle> {
        let object = class.instantiate()?;
        constructor.call(&from_list(&constructor, Some(object), list)).map(|_| object)
    }

    fn new_object_a(class: Live<Class>, constructor: Live<Method>, values: Buffer<u64>) -> Result<Handle> {
        let object = class.instantiate()?;
        constructor.call(&from_array(&constructor, Some(object), values)).map(|_| object)
    }

    fn register_natives(class: Live<Class>, methods: Buffer<NativeMethod>, count: i32) -> Result<i32> {
        // SAFETY: the caller gives the table's length.
        for entry in unsafe { methods.slice(count as usize) } {
            // SAFETY: an entry holds two C strings.
            let (name, descriptor) = unsafe { (Name::from_native(entry.name)?, Name::from_native(entry.descriptor)?) };
            let spelled = || Method::spell(&format!("{class}.{}", &*name), &descriptor);
            let find = |name: &str| selection::find_in_classes(class, name, &descriptor).map(Live::current);
            let wrapper = find(&name);
            // An agent may have wrapped the native method in an ordinary one of its name.
            let names = jvmti::native_prefixes().into_iter().scan(name.0.clone(), |name, prefix| {
                *name = Some(prefix + name).filter(|longer| find(longer).is_some()).unwrap_or(name.clone());
                Some(find(name))
            });
            let native = [wrapper].into_iter().chain(names).flatten().find(|method| method.has(access::NATIVE));
            match native.or(wrapper) {
                Some(method) if method.has(access::NATIVE) => method.native.store(entry.function, Release),
                Some(_) => throw!("NoSuchMethodError", "Method '{}' is not declared as native", spelled()),
                None => throw!("NoSuchMethodError", "Method '{}' name or signature does not match", spelled()),
            }
        }
        Ok(0)
    }

    fn unregister_natives(class: Live<Class>) -> Result<i32> {
        class.methods.iter().for_each(|method| method.native.store(0, Release));
        Ok(0)
    }
);

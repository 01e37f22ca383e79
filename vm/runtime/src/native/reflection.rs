//! `java.lang.reflect`'s objects for the VM's fields and methods, and calls through them.

use rjvm_classfile::{Attributes, descriptor, words};

use crate::model::class::versions::Declaration;
use crate::model::class::{Class, Field, Method, Referrer, resolution};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{boxing, known, memory, string};

pub const ANNOTATIONS: &str = "RuntimeVisibleAnnotations";
pub const TYPE_ANNOTATIONS: &str = "RuntimeVisibleTypeAnnotations";

/// The contents of an attribute that holds annotations, as a `byte[]`.
pub fn attribute(class: Live<Class>, declaration: Declaration, name: &str) -> Result<Option<Handle>> {
    class.annotations(declaration, name).map(|bytes| memory::new_bytes(&bytes)).transpose()
}

/// The generic signature.
pub fn signature(class: Live<Class>, declaration: Declaration) -> Result<Option<Handle>> {
    let find = |(latest, attributes): (Referrer, Attributes)| {
        latest.constants().utf8(attributes.index(latest.constants(), "Signature")?)
    };
    class.latest_attributes(declaration).and_then(find).map(string::interned).transpose()
}

/// The contents of one of a method's attributes, with the constants that it refers to.
pub fn method_attribute(method: &Method, name: &str) -> Option<(Referrer, &'static [u8])> {
    let (latest, attributes) = method.class().latest_attributes(Declaration::Method(method))?;
    Some((latest, attributes.find(latest.constants(), name)?))
}

pub fn declaration_of(field: &Field) -> Declaration<'static> {
    Declaration::Field(field.member.expect("reflection shows no field that the VM adds"))
}

pub fn field_object(field: Live<Field>) -> Result<Handle> {
    let class = field.class();
    let slot = class.fields().into_iter().position(|declared| declared == field).unwrap_or_default();
    known::NEW_FIELD.construct(args![
        class,
        string::interned(field.name)?,
        class.loader.load_type(field.descriptor)?,
        i32::from(field.access),
        field.is_trusted_final(),
        slot as i32,
        signature(class, declaration_of(&field))?,
        attribute(class, declaration_of(&field), ANNOTATIONS)?,
    ])
}

/// A `Method` or a `Constructor`.
pub fn method_object(method: Live<Method>) -> Result<Handle> {
    let (class, declaration) = (method.class(), Declaration::Method(&method));
    let parameters: Vec<_> = descriptor::parameters(method.code.descriptor).collect();
    let parameters = memory::array_of(known::CLASS.get(), &parameters, |parameter| class.loader.load_type(parameter))?;
    let (latest, exceptions) = method_attribute(&method, "Exceptions").unwrap_or((class.into(), &[]));
    let exceptions: Vec<_> = words(exceptions).skip(1).collect();
    let common = args![
        memory::array_of(known::CLASS.get(), &exceptions, |&index| resolution::class(latest, index))?,
        i32::from(method.code.access),
        method.index() as i32,
        signature(class, declaration)?,
        attribute(class, declaration, ANNOTATIONS)?,
        attribute(class, declaration, "RuntimeVisibleParameterAnnotations")?,
    ];
    if method.is_constructor() {
        return known::NEW_CONSTRUCTOR.construct(&[&args![class, parameters][..], common].concat());
    }
    let result = class.loader.load_type(descriptor::result(method.code.descriptor))?;
    let head = args![class, string::interned(method.name)?, parameters, result];
    known::NEW_METHOD
        .construct(&[&head[..], common, args![attribute(class, declaration, "AnnotationDefault")?]].concat())
}

pub fn field_of(object: Handle) -> Live<Field> {
    let class = object.get(&known::FIELD_CLASS).expect("a field has a class").as_class();
    class.fields().part(|fields| &fields[object.get(&known::FIELD_SLOT) as usize])
}

/// The method of a `Method` or a `Constructor`, and its `Class[]` of parameter types.
pub fn method_of(object: Handle) -> (Live<Method>, Option<Handle>) {
    let (class, slot, parameters) = match known::REFLECT_METHOD.is(&object.class()) {
        true => (&known::METHOD_CLASS, &known::METHOD_SLOT, &known::METHOD_PARAMETERS),
        false => (&known::CONSTRUCTOR_CLASS, &known::CONSTRUCTOR_SLOT, &known::CONSTRUCTOR_PARAMETERS),
    };
    let class = object.get(class).expect("a method has a class").as_class();
    (class.methods.part(|methods| &methods[object.get(slot) as usize]), object.get(parameters))
}

/// Calls a `Method`, or makes an object with a `Constructor`.
pub fn invoke(executable: Handle, receiver: Option<Handle>, arguments: Option<Handle>) -> Result<Option<Handle>> {
    const ILLEGAL: &str = "IllegalArgumentException";
    let (method, parameters) = method_of(executable);
    let class = method.class();
    class.initialize()?;
    let receiver = match () {
        _ if method.is_static() => None,
        _ if method.is_constructor() => Some(class.instantiate()?),
        _ => Some(Value::from(receiver).non_null()?),
    };
    if receiver.is_some_and(|receiver| !receiver.class().is_subtype_of(class)) {
        throw!(ILLEGAL, "object is not an instance of declaring class");
    }
    if arguments.map_or(0, Handle::length) != parameters.map_or(0, Handle::length) {
        throw!(ILLEGAL, "wrong number of arguments");
    }
    let mut values: Vec<Value> = receiver.map(Value::from).into_iter().collect();
    for (index, parameter) in parameters.into_iter().flat_map(Handle::objects).enumerate() {
        let argument = arguments.and_then(|arguments| arguments.element(index).object());
        match boxing::convert(argument, parameter.as_class()) {
            Some(value) => values.push(value),
            None if argument.is_none() => throw!(ILLEGAL),
            None => throw!(ILLEGAL, "argument type mismatch"),
        }
    }
    let result =
        method.call_virtual(&values).map_err(|_| exception::wrap("java/lang/reflect/InvocationTargetException"))?;
    if method.is_constructor() { Ok(receiver) } else { boxing::to_object(method.code.result, result) }
}

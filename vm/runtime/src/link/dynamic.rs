//! `invokedynamic`, method handles and dynamic constants, all of which the class library links.

use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use rjvm_classfile::{Constant, access, descriptor};
use rjvm_heap::metadata::PERMANENT;
use rjvm_jit::{Body, CallKind, Link, MemberOffsets};

use super::constants;
use super::members::Lookup;
use crate::model::class::resolution::{self, Resolved};
use crate::model::class::{Class, Method, Referrer, access_control};
use crate::model::exception::{self, Result, Thrown};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{call, known, member_name, memory, release, string};

const LINKERS: [(&str, Option<CallKind>); 5] = [
    ("invokeBasic", None),
    ("linkToStatic", Some(CallKind::Direct)),
    ("linkToSpecial", Some(CallKind::Direct)),
    ("linkToVirtual", Some(CallKind::Virtual)),
    ("linkToInterface", Some(CallKind::Interface)),
];

/// Whether the method is signature polymorphic, and is linked to an invoker that Java code makes.
pub fn needs_invoker(class: &Class, name: &str) -> bool {
    (known::METHOD_HANDLE.is(class) || known::VAR_HANDLE.is(class))
        && !LINKERS.iter().any(|linker| linker.0 == name)
        && class
            .methods
            .iter()
            .any(|method| method.name == name && method.has(access::NATIVE) && method.has(access::VARARGS))
}

/// The frameless method behind `MethodHandle.invokeBasic` or one of its `linkTo` methods.
pub fn linker(class: Live<Class>, name: &str, descriptor: &str) -> Result<Option<Live<Method>>> {
    type Made = HashMap<(&'static str, String), &'static Method>;
    static MADE: LazyLock<Mutex<Made>> = LazyLock::new(Mutex::default);
    if !known::METHOD_HANDLE.is(&class) {
        return Ok(None);
    }
    if name == "linkToNative" {
        throw!("UnsupportedOperationException", "rjava does not support the foreign function API");
    }
    let Some(&(name, kind)) = LINKERS.iter().find(|linker| linker.0 == name) else { return Ok(None) };
    let (form, member) = (known::LAMBDA_FORM.load()?, known::MEMBER_NAME.load()?);
    let offsets = MemberOffsets {
        form: known::HANDLE_FORM.offset_in(|| class),
        entry: known::FORM_ENTRY.offset_in(|| form),
        target: known::MEMBER_TARGET.offset_in(|| member),
    };
    let (access, body) =
        kind.map_or((0, Body::InvokeBasic(offsets)), |kind| (access::STATIC, Body::LinkTo(kind, offsets)));
    let make = || PERMANENT.keep(Method::synthesize(&class, name, PERMANENT.keep_text(descriptor), access, body));
    Ok(Some(Live::from(*MADE.lock().entry((name, descriptor.to_owned())).or_insert_with(make))))
}

fn accessible_type(referrer: Live<Class>, descriptor: &str) -> Result<Handle> {
    let class = referrer.loader.load_type(descriptor)?;
    access_control::check_class(referrer, &class).map(|()| class.mirror())
}

pub fn method_type(referrer: Live<Class>, method: &str) -> Result<Handle> {
    let parameters: Vec<_> = descriptor::parameters(method).collect();
    let parameters =
        memory::array_of(known::CLASS.get(), &parameters, |parameter| accessible_type(referrer, parameter))?;
    known::FIND_METHOD_TYPE.call(args![accessible_type(referrer, descriptor::result(method))?, parameters])?.non_null()
}

pub fn method_handle(referrer: Referrer, kind: u8, member: u16) -> Result<Option<Handle>> {
    let member = referrer.constants().member(member).expect("the format checks saw a member");
    let named = resolution::class(referrer, member.class)?;
    let is_method = member.descriptor.starts_with('(');
    if is_method && member.is_interface != named.is_interface() {
        let expected = if member.is_interface { "CONSTANT_MethodRef" } else { "CONSTANT_InterfaceMethodRef" };
        throw!(
            "IncompatibleClassChangeError",
            "Inconsistent constant pool data in classfile for class {named}. Method '{}' should be {expected}",
            member.name
        );
    }
    let member_type = if is_method {
        method_type(referrer.class, member.descriptor)
    } else {
        referrer.class.loader.load_type(member.descriptor).map(Live::mirror)
    };
    if member_type.is_err() && !needs_invoker(&named, member.name) {
        // The lack of the member counts before the lack of a class in its type.
        let lookup = Lookup { caller: None, named, name: member.name, descriptor: member.descriptor };
        if is_method { lookup.method().map(drop) } else { lookup.field().map(drop) }?;
    }
    let member_type = member_type?;
    let arguments = args![referrer.class, i32::from(kind), named, string::interned(member.name)?, member_type];
    Ok(known::LINK_HANDLE_CONSTANT.call(arguments)?.object())
}

/// The arguments that linking a call site and a dynamic constant have in common.
fn bootstrap_arguments(referrer: Referrer, index: u16) -> Result<Vec<Value>> {
    let (Constant::Dynamic { bootstrap, .. } | Constant::InvokeDynamic { bootstrap, .. }) =
        referrer.constants().get(index)
    else {
        unreachable!("the verifier checked the constant")
    };
    // A dynamic constant may be its own argument.
    call::check_stack()?;
    let specifier = &referrer.file.expect("a class with constants").bootstrap_methods[usize::from(bootstrap)];
    let (name, descriptor) = referrer.constants().name_and_type(index).unwrap_or_default();
    let method = constants::boxed(referrer, specifier.method)?;
    let result_type = if descriptor.starts_with('(') {
        method_type(referrer.class, descriptor)?
    } else {
        accessible_type(referrer.class, descriptor)?
    };
    let statics =
        memory::array_of(known::OBJECT.get(), &specifier.arguments, |&argument| constants::boxed(referrer, argument))?;
    Ok([
        &release::bootstrap_referrer(referrer.class, index),
        &args![method, string::interned(name)?, result_type, statics][..],
    ]
    .concat())
}

/// What a bootstrap method throws becomes a `BootstrapMethodError`, unless it is an `Error`.
fn as_linkage_error(thrown: Thrown) -> Thrown {
    if exception::pending_is("java/lang/Error") { thrown } else { exception::wrap("BootstrapMethodError") }
}

pub fn dynamic_constant(referrer: Referrer, index: u16) -> Result<Option<Handle>> {
    known::LINK_DYNAMIC_CONSTANT
        .call(&bootstrap_arguments(referrer, index)?)
        .map(Value::object)
        .map_err(as_linkage_error)
}

/// Calls a linking method, which returns an invoker and leaves its appendix in an array.
fn link_with(
    referrer: Live<Class>,
    linker: &known::KnownMethod,
    mut arguments: Vec<Value>,
) -> Result<(Option<Handle>, Option<Live<Method>>)> {
    let appendix = memory::new_array_of(known::OBJECT.get(), 1)?;
    arguments.push(appendix.into());
    let invoker = member_name::target(linker.call(&arguments).map_err(as_linkage_error)?.non_null()?)
        .expect("an invoker is resolved");
    invoker.class().initialize()?;
    referrer.keep_alive(invoker.class());
    Ok((appendix.element(0).object(), Some(invoker)))
}

pub(super) fn link_call_site(referrer: Referrer, index: u16, link: &Link) -> Result<Resolved> {
    let class = referrer.class;
    class.resolve_once(link, || link_with(class, &known::LINK_CALL_SITE, bootstrap_arguments(referrer, index)?))
}

pub(super) fn link_invoker(
    referrer: Live<Class>,
    named: Live<Class>,
    name: &str,
    descriptor: &str,
    link: &Link,
) -> Result<Resolved> {
    referrer.resolve_once(link, || {
        let arguments = args![
            referrer,
            member_name::INVOKE_VIRTUAL,
            named,
            string::interned(name)?,
            method_type(referrer, descriptor)?
        ];
        link_with(referrer, &known::LINK_METHOD, arguments.to_vec())
    })
}

//! Looking members up (JVMS 5.4.3.2 to 5.4.3.4), and selecting the method that a call runs (5.4.6).

use rjvm_classfile::access;
use rjvm_jit::CallKind;

use super::access_control::kind_of;
use crate::model::class::{Class, Field, Method};
use crate::model::guard::no_collection;
use crate::model::live::Live;

pub fn find_field(class: Live<Class>, name: &str, descriptor: &str) -> Option<Live<Field>> {
    let own = class.fields().into_iter().find(|field| field.name == name && field.descriptor == descriptor);
    own.or_else(|| {
        class.interfaces.iter().chain(&class.superclass).find_map(|supertype| find_field(*supertype, name, descriptor))
    })
}

pub fn find_in_classes(class: Live<Class>, name: &str, descriptor: &str) -> Option<Live<Method>> {
    class.superclasses().find_map(|class| class.method(name, descriptor))
}

/// The methods of superinterfaces that no other such method overrides.
fn maximally_specific(class: &Class, name: &str, descriptor: &str) -> Vec<Live<Method>> {
    let declared = class.all_interfaces.iter().filter_map(|interface| interface.method(name, descriptor));
    let all: Vec<_> = declared.filter(|method| !method.has(access::PRIVATE | access::STATIC)).collect();
    let is_overridden =
        |method: &Method| all.iter().any(|other| other.class().all_interfaces.contains(&method.class()));
    all.iter().copied().filter(|method| !is_overridden(method)).collect()
}

/// Looks a method up in a class or an interface, and then in its superinterfaces.
pub fn find_method(class: Live<Class>, name: &str, descriptor: &str) -> Option<Live<Method>> {
    let inherited = |method: &Live<Method>| {
        !class.is_interface() || method.class() == class || (method.has(access::PUBLIC) && !method.is_static())
    };
    find_in_classes(class, name, descriptor).filter(inherited).or_else(|| {
        maximally_specific(&class, name, descriptor).into_iter().min_by_key(|method| method.has(access::ABSTRACT))
    })
}

/// The default method that `class` inherits, or one that throws.
pub fn select_default(class: Live<Class>, resolved: Live<Method>) -> Live<Method> {
    let mut candidates = maximally_specific(&class, resolved.name, resolved.code.descriptor);
    candidates.retain(|method| !method.has(access::ABSTRACT));
    match candidates[..] {
        [only] => only,
        [] => Method::failing(class, "AbstractMethodError", missing_implementation(&class, &resolved)),
        _ => {
            let names: Vec<_> =
                candidates.iter().map(|method| format!("{}.{}", method.class().name, method.name)).collect();
            Method::failing(
                class,
                "IncompatibleClassChangeError",
                format!("Conflicting default methods: {}", names.join(" ")),
            )
        }
    }
}

pub fn missing_implementation(receiver: &Class, resolved: &Method) -> String {
    format!(
        "Receiver class {receiver} does not define or inherit an implementation of the resolved method '{}{}' of {} {}.",
        if resolved.has(access::ABSTRACT) { "abstract " } else { "" },
        Method::spell(resolved.name, resolved.code.descriptor),
        kind_of(&resolved.class()),
        resolved.class()
    )
}

/// What `class` runs for an interface's method. Where that is an error, a method that throws it.
pub fn select_for_interface(class: Live<Class>, resolved: Live<Method>) -> Live<Method> {
    let interface = resolved.class();
    if !class.is_subtype_of(interface) {
        // The class caches this answer under the method's address, which must not come to mean another.
        no_collection(|guard| class.dispatch.shape.add_root(interface.raw_mirror(guard)));
        let message = format!("Class {class} does not implement the requested interface {interface}");
        return Method::failing(class, "IncompatibleClassChangeError", message);
    }
    let mut declared = class.superclasses().filter_map(|class| class.method(resolved.name, resolved.code.descriptor));
    match declared.find(|method| !method.has(access::PRIVATE | access::STATIC)) {
        Some(method) if !method.has(access::PUBLIC) => {
            Method::failing(class, "IllegalAccessError", format!("'{method}'"))
        }
        Some(method) => method,
        None => select_default(class, resolved),
    }
}

impl Class {
    pub fn virtual_methods(&self) -> impl Iterator<Item = Live<Method>> + use<> {
        let dispatch = self.dispatch;
        (0..).map_while(|slot| dispatch.virtual_method(slot)).map(Method::of)
    }
}

impl Live<Class> {
    /// What an instance of this class runs when `resolved` is called on it.
    pub fn select(self, resolved: Live<Method>) -> Live<Method> {
        Method::of(match resolved.code.vtable_index() {
            _ if resolved.is_statically_bound() => resolved.engine_code(),
            Some(slot) => self.dispatch.virtual_method(slot).expect("the receiver inherits the method"),
            None => self
                .dispatch
                .interface_method(resolved.engine_code(), || select_for_interface(self, resolved).engine_code()),
        })
    }
}

/// How a method is called on a receiver.
pub fn call_kind(method: &Method) -> CallKind {
    match method.code.vtable_index() {
        _ if method.is_statically_bound() => CallKind::Direct,
        Some(_) => CallKind::Virtual,
        None => CallKind::Interface,
    }
}

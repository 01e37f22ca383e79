//! Format checking (JVMS 4.8): all that can be said of a class file without other classes or its bytecode.
//! After it, every index in the model is of the right kind and every descriptor is well formed.

mod attributes;
mod constants;
mod names;

use rustc_hash::FxHashSet;

use crate::access::*;
use crate::{ClassFile, ConstantPool, Member, descriptor};

/// The error is a `ClassFormatError`'s message, without the name of the class.
type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*).into());
        }
    };
}
pub(crate) use require;

fn utf8<'a>(pool: &'a ConstantPool, index: u16) -> Checked<&'a str> {
    pool.utf8(index).ok_or_else(|| format!("Invalid constant pool index {index}"))
}

fn class_name<'a>(pool: &'a ConstantPool, index: u16) -> Checked<&'a str> {
    pool.class_name(index).ok_or_else(|| format!("Invalid constant pool index {index} for a class"))
}

/// The little that is checked even of a trusted class: it and its supertypes have names.
pub fn check_names_resolve(class: &ClassFile) -> Checked {
    let pool = &class.constants;
    let named = |index: u16| pool.class_name(index).filter(|name| !name.starts_with('['));
    require!(named(class.this_class).is_some(), "Invalid this class index {} in constant pool", class.this_class);
    let is_root = class.super_class == 0 && class.name() == "java/lang/Object";
    require!(is_root || named(class.super_class).is_some(), "Invalid superclass index {}", class.super_class);
    for &interface in &class.interfaces {
        require!(named(interface).is_some(), "Interface name has bad constant pool index {interface}");
    }
    Ok(())
}

pub fn check(class: &ClassFile) -> Checked {
    let pool = &class.constants;
    constants::check(class)?;
    class_flags(class.access, class.major_version)?;
    check_names_resolve(class)?;
    let extends_object = pool.class_name(class.super_class) == Some("java/lang/Object");
    require!(class.access & INTERFACE == 0 || extends_object, "Interfaces must have java.lang.Object as superclass");
    let mut interfaces = FxHashSet::default();
    for &interface in &class.interfaces {
        let name = class_name(pool, interface)?;
        require!(interfaces.insert(name), "Duplicate interface name \"{name}\"");
    }

    type Check = fn(&ClassFile, &Member, &str, &str) -> Checked;
    for (members, kind, check) in [(&class.fields, "field", field as Check), (&class.methods, "method", method)] {
        let mut seen = FxHashSet::with_capacity_and_hasher(members.len(), Default::default());
        for member in members {
            let (name, descriptor) = (utf8(pool, member.name)?, utf8(pool, member.descriptor)?);
            check(class, member, name, descriptor)?;
            require!(
                seen.insert((name, descriptor)),
                "Duplicate {kind} name \"{name}\" with signature \"{descriptor}\""
            );
        }
    }
    attributes::of_class(class)
}

fn class_flags(flags: u16, version: u16) -> Checked {
    let has = |any: u16| flags & any != 0;
    let illegal = if has(INTERFACE) {
        !has(ABSTRACT) || has(FINAL) || (version >= 49 && has(SUPER | ENUM))
    } else {
        (has(ABSTRACT) && has(FINAL)) || (version >= 49 && has(ANNOTATION))
    };
    require!(!illegal, "Illegal class modifiers 0x{flags:X}");
    Ok(())
}

fn has_one_visibility(flags: u16) -> bool {
    (flags & (PUBLIC | PRIVATE | PROTECTED)).count_ones() <= 1
}

fn field(class: &ClassFile, field: &Member, name: &str, descriptor: &str) -> Checked {
    let flags = field.access;
    let legal = if class.access & INTERFACE != 0 {
        let ignored = if class.major_version < 49 { SYNTHETIC | ENUM } else { SYNTHETIC };
        flags & !ignored == PUBLIC | STATIC | FINAL
    } else {
        has_one_visibility(flags) && flags & (FINAL | VOLATILE) != FINAL | VOLATILE
    };
    require!(legal, "Illegal field modifiers 0x{flags:X}");
    names::field(name, descriptor)?;
    if flags & STATIC == 0 {
        return attributes::table(class, field.attributes, attributes::FIELD);
    }
    attributes::table(class, field.attributes, attributes::FIELD | attributes::STATIC_FIELD)?;
    attributes::constant_value(&class.constants, field, descriptor)
}

fn method_flags_are_legal(class: &ClassFile, flags: u16, name: &str) -> bool {
    let version = class.major_version;
    let has = |any: u16| flags & any != 0;
    // Java 17 made every method strict, and the flag meaningless.
    let strict = if version < 61 { STRICT } else { 0 };
    if name == "<clinit>" {
        has(STATIC)
    } else if class.access & INTERFACE == 0 {
        let not_when_abstract =
            FINAL | NATIVE | PRIVATE | STATIC | if version >= 49 { SYNCHRONIZED | strict } else { 0 };
        let not_in_constructor =
            STATIC | FINAL | SYNCHRONIZED | NATIVE | ABSTRACT | if version >= 49 { BRIDGE } else { 0 };
        has_one_visibility(flags)
            && if name == "<init>" { !has(not_in_constructor) } else { !(has(ABSTRACT) && has(not_when_abstract)) }
    } else if version >= 52 {
        has(PUBLIC) != has(PRIVATE)
            && !has(NATIVE | PROTECTED | FINAL | SYNCHRONIZED)
            && !(has(ABSTRACT) && has(PRIVATE | STATIC | strict))
    } else {
        let forbidden =
            STATIC | FINAL | NATIVE | if version >= 49 { PRIVATE | PROTECTED | SYNCHRONIZED | STRICT } else { 0 };
        has(PUBLIC) && has(ABSTRACT) && !has(forbidden)
    }
}

fn method(class: &ClassFile, method: &Member, name: &str, descriptor: &str) -> Checked {
    let flags = method.access;
    require!(name != "<init>" || class.access & INTERFACE == 0, "Interface cannot have a method named <init>");
    names::method(name, descriptor)?;
    require!(method_flags_are_legal(class, flags, name), "Method {name} has illegal modifiers 0x{flags:X}");
    let takes_nothing = name != "<clinit>" || class.major_version < 51 || descriptor == "()V";
    require!(takes_nothing, "Method \"{name}\" has illegal signature \"{descriptor}\"");
    let slots = descriptor::parameter_slots(descriptor) + usize::from(flags & STATIC == 0);
    require!(slots <= 255, "Too many arguments in method signature");
    attributes::table(class, method.attributes, attributes::METHOD)?;
    match (&method.code, flags & (NATIVE | ABSTRACT) == 0) {
        (Some(code), true) => attributes::code(class, code, slots),
        (None, false) => Ok(()),
        (Some(_), false) => Err("Code attribute in native or abstract methods".into()),
        (None, true) => Err("Absent Code attribute in method that is not native or abstract".into()),
    }
}

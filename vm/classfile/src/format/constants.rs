//! The constant pool: every entry refers to entries of the right kind, with well-formed text.

use super::{Checked, class_name, names, require, utf8};
use crate::{ClassFile, Constant, MemberRef};

pub fn check(class: &ClassFile) -> Checked {
    let (pool, version) = (&class.constants, class.major_version);
    let since = |first: u16, tag: u8| -> Checked {
        require!(version >= first, "Class file version does not support constant tag {tag}");
        Ok(())
    };
    let name_and_type = |index: u16| {
        let found = pool.name_and_type(index).filter(|_| matches!(pool.get(index), Constant::NameAndType { .. }));
        found.ok_or_else(|| format!("Invalid constant pool index {index}"))
    };
    // A `NameAndType` is checked once, as what its descriptor makes it, and its users check which that is.
    let of_field = |index: u16| match name_and_type(index)? {
        (name, descriptor) if descriptor.starts_with('(') => names::field(name, descriptor),
        _ => Ok(()),
    };
    let of_method = |index: u16| match name_and_type(index)? {
        (name, descriptor) if !descriptor.starts_with('(') => names::method(name, descriptor),
        _ => Ok(()),
    };
    for index in pool.indexes() {
        let constant = pool.get(index);
        match constant {
            Constant::Utf8(bytes) => {
                require!(names::is_modified_utf8(bytes, version), "Illegal UTF8 string in constant pool");
            }
            Constant::Unusable
            | Constant::Integer(_)
            | Constant::Float(_)
            | Constant::Long(_)
            | Constant::Double(_) => {}
            Constant::Class(name) => names::class(utf8(pool, name)?)?,
            Constant::String(text) => drop(utf8(pool, text)?),
            Constant::NameAndType { name, descriptor } => match (utf8(pool, name)?, utf8(pool, descriptor)?) {
                (name, descriptor) if descriptor.starts_with('(') => names::method(name, descriptor)?,
                (name, descriptor) => names::field(name, descriptor)?,
            },
            Constant::Field { class, name_and_type } => {
                class_name(pool, class)?;
                of_field(name_and_type)?;
            }
            Constant::Method { class, name_and_type: pair }
            | Constant::InterfaceMethod { class, name_and_type: pair } => {
                class_name(pool, class)?;
                of_method(pair)?;
                let in_class = matches!(constant, Constant::Method { .. });
                require!(
                    !in_class || name_and_type(pair)?.0 != "<clinit>",
                    "Bad method name at constant pool index {pair}"
                );
            }
            Constant::MethodHandle { kind, member } => {
                since(51, 15)?;
                require!((1..=9).contains(&kind), "Bad method handle kind at constant pool index {index}");
                let fits = match pool.get(member) {
                    Constant::Field { .. } => kind <= 4,
                    Constant::Method { .. } => matches!(kind, 5..=8),
                    Constant::InterfaceMethod { .. } => kind == 9 || (matches!(kind, 6 | 7) && version >= 52),
                    _ => false,
                };
                require!(fits, "Invalid constant pool index {member}");
                let constructs = matches!(pool.member(member), Some(MemberRef { name: "<init>", .. }));
                require!(kind <= 4 || constructs == (kind == 8), "Bad method name at constant pool index {member}");
            }
            Constant::MethodType(descriptor) => {
                since(51, 16)?;
                names::method_descriptor("", utf8(pool, descriptor)?)?;
            }
            Constant::Dynamic { bootstrap, name_and_type } | Constant::InvokeDynamic { bootstrap, name_and_type } => {
                if matches!(constant, Constant::Dynamic { .. }) {
                    since(55, 17).and(of_field(name_and_type))?;
                } else {
                    since(51, 18).and(of_method(name_and_type))?;
                }
                let has_attribute = || class.attributes.find(pool, "BootstrapMethods").is_some();
                require!(!class.bootstrap_methods.is_empty() || has_attribute(), "Missing BootstrapMethods attribute");
                require!(
                    usize::from(bootstrap) < class.bootstrap_methods.len(),
                    "Missing bootstrap method {bootstrap}"
                );
            }
        }
    }
    Ok(())
}

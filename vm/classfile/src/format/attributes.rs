//! The attributes that the VM knows: where each counts, how often, and what it may refer to.

use rustc_hash::FxHashSet;

use super::{Checked, class_flags, class_name, names, require, utf8};
use crate::descriptor::Kind;
use crate::{Attributes, ClassFile, Code, Constant, ConstantPool, Member, access, words};

pub const CLASS: u8 = 1;
pub const FIELD: u8 = 2;
pub const METHOD: u8 = 4;
const CODE: u8 = 8;
const COMPONENT: u8 = 16;
/// Given together with `FIELD`.
pub const STATIC_FIELD: u8 = 32;
const DECLARATIONS: u8 = CLASS | FIELD | METHOD | COMPONENT;

enum Size {
    Any,
    Bytes(usize),
    /// A count of this many bytes, then rows of this many.
    Table(usize, usize),
}

/// Where an attribute counts, since which version, whether it may repeat, and its size.
fn rule(name: &str) -> Option<(u8, u16, bool, Size)> {
    Some(match name {
        "Code" => (METHOD, 45, false, Size::Any),
        "LineNumberTable" => (CODE, 45, true, Size::Table(2, 4)),
        "LocalVariableTable" => (CODE, 45, true, Size::Table(2, 10)),
        "LocalVariableTypeTable" => (CODE, 49, true, Size::Table(2, 10)),
        "StackMapTable" => (CODE, 50, false, Size::Any),
        "ConstantValue" => (STATIC_FIELD, 45, false, Size::Bytes(2)),
        "Exceptions" => (METHOD, 45, true, Size::Table(2, 2)),
        "MethodParameters" => (METHOD, 45, false, Size::Table(1, 4)),
        "Synthetic" | "Deprecated" => (CLASS | FIELD | METHOD, 45, true, Size::Bytes(0)),
        "Signature" => (DECLARATIONS, 49, false, Size::Bytes(2)),
        "RuntimeVisibleAnnotations"
        | "RuntimeInvisibleAnnotations"
        | "RuntimeVisibleTypeAnnotations"
        | "RuntimeInvisibleTypeAnnotations" => (DECLARATIONS, 49, false, Size::Any),
        "RuntimeVisibleParameterAnnotations" | "RuntimeInvisibleParameterAnnotations" | "AnnotationDefault" => {
            (METHOD, 49, false, Size::Any)
        }
        "SourceFile" | "SourceDebugExtension" | "InnerClasses" => (CLASS, 45, false, Size::Any),
        "EnclosingMethod" => (CLASS, 49, false, Size::Any),
        "BootstrapMethods" => (CLASS, 51, false, Size::Any),
        "NestHost" | "NestMembers" => (CLASS, 55, false, Size::Any),
        "Record" => (CLASS, 60, false, Size::Any),
        "PermittedSubclasses" => (CLASS, 61, false, Size::Any),
        _ => return None,
    })
}

fn owner_of(place: u8) -> &'static str {
    match place & DECLARATIONS {
        FIELD => " for field",
        METHOD => " for method",
        COMPONENT => " for Record component",
        _ => "",
    }
}

/// Checks the names, repeats and sizes in one attribute table, and the attributes that only list constants.
pub fn table(class: &ClassFile, attributes: Attributes, place: u8) -> Checked {
    let pool = &class.constants;
    let mut seen = Vec::new();
    for (name, bytes) in attributes.iter() {
        let name = utf8(pool, name)?;
        let Some((places, since, repeats, size)) = rule(name) else { continue };
        if places & place == 0 || class.major_version < since {
            continue;
        }
        if !repeats {
            // Those of Java 5 may stand in several places.
            let owner = if since == 49 { owner_of(place) } else { "" };
            require!(!seen.contains(&name), "Multiple {name} attributes{owner}");
            seen.push(name);
        }
        let fits = match size {
            Size::Any => true,
            Size::Bytes(length) => bytes.len() == length,
            Size::Table(head, row) => bytes.split_at_checked(head).is_some_and(|(count, rows)| {
                rows.len() == row * count.iter().fold(0, |count, &byte| count << 8 | usize::from(byte))
            }),
        };
        require!(fits, "Wrong {name} attribute length {}", bytes.len());
        match name {
            "Signature" | "SourceFile" => words(bytes).try_for_each(|index| utf8(pool, index).map(drop))?,
            "NestHost" => check_classes(pool, "Nest-host", bytes)?,
            "NestMembers" => check_classes(pool, "Nest member", &bytes[2..])?,
            "PermittedSubclasses" => check_classes(pool, "Permitted subclass", &bytes[2..])?,
            "Exceptions" => words(bytes).skip(1).try_for_each(|index| class_name(pool, index).map(drop))?,
            _ => {}
        }
    }
    Ok(())
}

fn check_classes(pool: &ConstantPool, role: &str, indexes: &[u8]) -> Checked {
    for index in words(indexes) {
        require!(pool.class_name(index).is_some(), "{role} class_info_index {index} has bad constant type");
    }
    Ok(())
}

pub fn constant_value(pool: &ConstantPool, field: &Member, descriptor: &str) -> Checked {
    let Some(index) = field.attributes.index(pool, "ConstantValue") else { return Ok(()) };
    let fits = match pool.get(index) {
        Constant::Integer(_) => matches!(descriptor, "I" | "S" | "C" | "B" | "Z"),
        Constant::Long(_) => descriptor == "J",
        Constant::Float(_) => descriptor == "F",
        Constant::Double(_) => descriptor == "D",
        Constant::String(_) => descriptor == "Ljava/lang/String;",
        _ => false,
    };
    require!(fits, "Inconsistent constant value type");
    Ok(())
}

pub fn code(class: &ClassFile, code: &Code, argument_slots: usize) -> Checked {
    let (pool, length) = (&class.constants, code.bytes.len());
    require!((1..=0xffff).contains(&length), "Invalid method Code length {length}");
    require!(argument_slots <= code.max_locals.into(), "Arguments can't fit into locals");
    for handler in &code.handlers {
        require!(handler.start < handler.end && usize::from(handler.end) <= length, "Illegal exception table range");
        require!(usize::from(handler.handler) < length, "Illegal exception table handler");
        let typed = handler.catch_type == 0 || pool.class_name(handler.catch_type).is_some();
        require!(typed, "Catch type in exception table has bad constant type");
    }
    table(class, code.attributes, CODE)?;
    for [start, _] in code.rows(pool, "LineNumberTable") {
        require!(usize::from(start) < length, "Invalid pc in LineNumberTable");
    }

    let variable = |table: &str, [start, span, name, descriptor, slot]: [u16; 5]| -> Checked<&str> {
        require!(usize::from(start) < length, "Invalid pc {start} in {table}");
        require!(usize::from(start) + usize::from(span) <= length, "Invalid length {span} in {table}");
        let (name, descriptor) = (utf8(pool, name)?, utf8(pool, descriptor)?);
        let slots = if table == "LocalVariableTable" {
            names::field(name, descriptor).map(|()| Kind::of(descriptor).slots())?
        } else {
            names::field_name(name).map(|()| 1)?
        };
        require!(usize::from(slot) + slots <= code.max_locals.into(), "Invalid index {slot} in {table}");
        Ok(name)
    };
    let identity = |[start, span, name, _, slot]: [u16; 5]| [start, span, name, slot];
    let (mut variables, mut typed) = (FxHashSet::default(), FxHashSet::default());
    for row in code.rows(pool, "LocalVariableTable") {
        let name = variable("LocalVariableTable", row)?;
        let new = variables.insert(identity(row));
        require!(new || class.major_version < 49, "Duplicated LocalVariableTable attribute entry for '{name}'");
    }
    for row in code.rows(pool, "LocalVariableTypeTable").filter(|_| class.major_version >= 49) {
        let name = variable("LocalVariableTypeTable", row)?;
        if !variables.is_empty() {
            require!(
                variables.contains(&identity(row)),
                "LVTT entry for '{name}' in class file {} does not match any LVT entry",
                class.name()
            );
            require!(typed.insert(identity(row)), "Duplicated LocalVariableTypeTable attribute entry for '{name}'");
        }
    }
    Ok(())
}

pub fn of_class(class: &ClassFile) -> Checked {
    let pool = &class.constants;
    table(class, class.attributes, CLASS)?;
    let mut seen = FxHashSet::default();
    for entry in &class.inner_classes {
        class_name(pool, entry.inner)?;
        require!(
            entry.outer == 0 || !class_name(pool, entry.outer)?.starts_with('['),
            "Outer class is an array class in InnerClasses attribute"
        );
        require!(
            entry.simple_name == 0 || pool.utf8(entry.simple_name).is_some(),
            "Invalid inner_name_index {} in InnerClasses attribute",
            entry.simple_name
        );
        require!(entry.inner != entry.outer, "Class is both outer and inner class");
        class_flags(entry.access, class.major_version)?;
        let new = seen.insert([entry.inner, entry.outer, entry.simple_name, entry.access]);
        require!(new || class.major_version < 49, "Duplicate entry in InnerClasses attribute");
    }
    if let Some((holder, method)) = class.enclosing_method {
        require!(pool.class_name(holder).is_some(), "Invalid or out-of-range class index in EnclosingMethod attribute");
        let named = method == 0 || matches!(pool.get(method), Constant::NameAndType { .. });
        require!(named, "Invalid or out-of-range method index in EnclosingMethod attribute");
    }
    for bootstrap in &class.bootstrap_methods {
        let handle = matches!(pool.get(bootstrap.method), Constant::MethodHandle { .. });
        require!(handle, "bootstrap_method_index {} has bad constant type", bootstrap.method);
        for &argument in &bootstrap.arguments {
            require!(pool.loadable(argument).is_some(), "argument_index {argument} has bad constant type");
        }
    }
    let names = class.attributes.iter().filter_map(|(name, _)| pool.utf8(name));
    let nest: Vec<_> = names.filter(|name| matches!(*name, "NestHost" | "NestMembers")).collect();
    require!(nest.len() < 2 || class.major_version < 55, "Conflicting {} and {} attributes", nest[0], nest[1]);
    require!(
        class.permitted_subclasses.is_none() || class.access & access::FINAL == 0,
        "PermittedSubclasses attribute in final class"
    );
    for component in class.record_components.iter().flatten() {
        names::field(utf8(pool, component.name)?, utf8(pool, component.descriptor)?)?;
        table(class, component.attributes, COMPONENT)?;
    }
    Ok(())
}

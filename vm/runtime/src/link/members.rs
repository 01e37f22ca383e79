//! Resolving fields and methods, with the checks that each instruction adds.

use rjvm_classfile::{access, descriptor, op};
use rjvm_jit::CallKind;

use super::dynamic;
use crate::model::class::access_control::{can_access_member, kind_of, locate_both, locate_with_parent};
use crate::model::class::{Class, Field, Method, constraints, resolution, selection};
use crate::model::exception::Result;
use crate::model::live::Live;
use crate::model::{known, release};

const INCOMPATIBLE: &str = "IncompatibleClassChangeError";

/// A reference to a member. With no caller, nothing is off limits.
pub struct Lookup<'a> {
    pub caller: Option<Live<Class>>,
    pub named: Live<Class>,
    pub name: &'a str,
    pub descriptor: &'a str,
}

impl Lookup<'_> {
    fn check_use(&self, what: &str, spelled: impl Fn() -> String, holder: Live<Class>, flags: u16) -> Result<()> {
        let Some(caller) = self.caller else { return Ok(()) };
        if !can_access_member(caller, self.named, holder, flags)? {
            let qualities =
                [(access::ABSTRACT, "abstract "), (access::PROTECTED, "protected "), (access::PRIVATE, "private ")];
            let quality: String =
                qualities.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, word)| *word).collect();
            let mut problems = Vec::new();
            if flags & access::PRIVATE != 0 {
                problems.extend(caller.nest_problem()?.into_iter().chain(holder.nest_problem()?));
            }
            let nests = if problems.is_empty() { String::new() } else { format!(", ({})", problems.join(", ")) };
            throw!(
                "IllegalAccessError",
                "class {caller} tried to access {quality}{what} {} ({}){nests}",
                spelled(),
                locate_both(&caller, &holder)
            );
        }
        match constraints::impose(self.descriptor, caller.loader, holder.loader) {
            Some(name) => throw!("LinkageError", "{}", self.describe_violation(caller, holder, name)),
            None => Ok(()),
        }
    }

    /// The loaders of the caller and of the member's holder take `name` for different classes.
    fn describe_violation(&self, caller: Live<Class>, holder: Live<Class>, name: &str) -> String {
        let name = name.replace('/', ".");
        let (member, declarer, culprit) = if self.descriptor.starts_with('(') {
            let what = if self.named.is_interface() { "interface method" } else { "method" };
            let culprit = format!("the type {name} used in the signature");
            (format!("{what} {}", self.spelled()), "method's defining class".to_owned(), culprit)
        } else {
            let member = format!("field \"{}\" of type {},", self.name, descriptor::source_name(self.descriptor));
            (member, format!("field's defining {}", kind_of(&holder)), format!("type {name}"))
        };
        format!(
            "loader constraint violation: when resolving {member} the class loader {} of the current class, {caller}, \
             and the class loader {} for the {declarer}, {holder}, have different Class objects for {culprit} ({}; {})",
            caller.loader,
            holder.loader,
            locate_with_parent(&caller),
            locate_with_parent(&holder)
        )
    }

    pub fn field(&self) -> Result<Live<Field>> {
        let Some(field) = selection::find_field(self.named, self.name, self.descriptor) else {
            throw!("NoSuchFieldError", "{}", release::missing_field(&self.named, self.name, self.descriptor))
        };
        self.check_use("field", || format!("{}.{}", field.class(), field.name), field.class(), field.access)?;
        Ok(field)
    }

    fn spelled(&self) -> String {
        format!("'{}'", Method::spell(&format!("{}.{}", self.named, self.name), self.descriptor))
    }

    pub fn method(&self) -> Result<Live<Method>> {
        if let Some(linker) = dynamic::linker(self.named, self.name, self.descriptor)? {
            return self
                .check_use("method", || self.spelled(), linker.class(), linker.code.access & !access::PUBLIC)
                .map(|()| linker);
        }
        let found = selection::find_method(self.named, self.name, self.descriptor);
        let Some(method) = found.filter(|method| !method.is_constructor() || method.class() == self.named) else {
            throw!("NoSuchMethodError", "{}", self.spelled())
        };
        // An array's `clone` is public, though it is `Object`'s.
        let opened = if self.named.is_array() && self.name == "clone" { access::PUBLIC } else { 0 };
        self.check_use("method", || format!("'{method}'"), method.class(), method.code.access | opened)?;
        Ok(method)
    }

    /// What an invoke instruction calls, and how. `is_interface` is what the constant claims.
    pub fn method_for(&self, opcode: u8, is_interface: bool) -> Result<(CallKind, Live<Method>)> {
        let named = self.named;
        match (named.is_interface(), is_interface, opcode) {
            (true, false, op::INVOKEVIRTUAL) => throw!(INCOMPATIBLE, "Found interface {named}, but class was expected"),
            (false, true, op::INVOKEINTERFACE) => {
                throw!(INCOMPATIBLE, "Found class {named}, but interface was expected")
            }
            (true, false, _) => throw!(INCOMPATIBLE, "Method {} must be InterfaceMethodref constant", self.spelled()),
            (false, true, _) => throw!(INCOMPATIBLE, "Method {} must be Methodref constant", self.spelled()),
            _ => {}
        }
        let method = self.method()?;
        match (method.is_static(), opcode) {
            (true, op::INVOKESTATIC) => Ok((CallKind::Direct, method)),
            (false, op::INVOKESTATIC) => throw!(INCOMPATIBLE, "Expected static method '{method}'"),
            (true, op::INVOKEVIRTUAL) => throw!(INCOMPATIBLE, "Expecting non-static method '{method}'"),
            (true, _) => throw!(INCOMPATIBLE, "Expected instance not static method '{method}'"),
            (false, op::INVOKESPECIAL) => Ok((CallKind::Direct, self.select_special(method)?)),
            (false, _) => Ok((selection::call_kind(&method), method)),
        }
    }

    fn select_special(&self, resolved: Live<Method>) -> Result<Live<Method>> {
        let mut start = self.named;
        if let Some(caller) = self.caller.filter(|&caller| caller != self.named && !resolved.is_constructor()) {
            if self.named.is_interface()
                && !caller.interfaces.contains(&self.named)
                && !caller.extends(known::MAGIC_ACCESSOR)
            {
                throw!(
                    INCOMPATIBLE,
                    "Interface method reference: {}, is in an indirect superinterface of {caller}",
                    self.spelled()
                );
            }
            start = caller
                .superclass
                .filter(|superclass| !self.named.is_interface() && superclass.is_subtype_of(self.named))
                .unwrap_or(start);
        }
        let found = if start == self.named {
            Some(resolved)
        } else {
            // A static method of the same name hides nothing.
            let mut declared = start.superclasses().filter_map(|class| class.method(self.name, self.descriptor));
            declared.find(|method| !method.is_static())
        };
        let selected = match found.unwrap_or(resolved) {
            inherited if inherited.class().is_interface() && inherited.class() != start => {
                selection::select_default(start, inherited)
            }
            declared => declared,
        };
        if selected.has(access::ABSTRACT) {
            throw!("AbstractMethodError", "{}", self.spelled());
        }
        Ok(selected)
    }
}

pub fn field_for_instruction(method: &Method, opcode: u8, index: u16) -> Result<Live<Field>> {
    let (class, referrer) = (method.class(), method.referrer());
    let reference = referrer.constants().member(index).expect("the verifier checked the constant");
    let (named, name) = (resolution::class(referrer, reference.class)?, reference.name);
    let field = Lookup { caller: Some(class), named, name, descriptor: reference.descriptor }.field()?;
    let wants_static = matches!(opcode, op::GETSTATIC | op::PUTSTATIC);
    let (quality, initializer) = if wants_static { ("static", "<clinit>") } else { ("non-static", "<init>") };
    if field.is_static() != wants_static {
        throw!(INCOMPATIBLE, "Expected {quality} field {named}.{name}");
    }
    if matches!(opcode, op::PUTSTATIC | op::PUTFIELD) && field.access & access::FINAL != 0 {
        let attempt = format!("Update to {quality} final field {named}.{name} attempted from a different");
        if field.class() != class {
            throw!("IllegalAccessError", "{attempt} class ({class}) than the field's declaring class");
        }
        if method.name != initializer && referrer.file.is_some_and(|file| file.major_version >= 53) {
            throw!(
                "IllegalAccessError",
                "{attempt} method ({}) than the initializer method {initializer} ",
                method.name
            );
        }
    }
    Ok(field)
}

//! Resolving symbolic references (JVMS 5.4.3), when an instruction first needs one.

pub mod constants;
mod dynamic;
pub mod members;
pub mod named_member;

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::{Constant, access, op};
use rjvm_jit::{CallKind, Constancy, Link};

use crate::model::class::annotations::{Mark, Marks};
use crate::model::class::resolution::{self, Resolved};
use crate::model::class::{Class, Field, Method, Referrer};
use crate::model::exception::Result;
use crate::model::known;
use crate::model::live::Live;

/// Fills in an instruction's link, and marks it ready: for this thread alone, while it is initializing the class.
pub fn link_instruction(method: Live<Method>, instruction: Instruction, link: &'static Link) -> Result<()> {
    let (referrer, opcode, index) = (method.referrer(), instruction.opcode(), instruction.constant());
    let mut is_for_all_methods = true;
    let to_initialize = match opcode {
        op::LDC..=op::LDC2_W => link_constant(referrer, index, link).map(|()| None)?,
        op::GETSTATIC..=op::PUTFIELD => {
            let field = members::field_for_instruction(&method, opcode, index)?;
            link.set_field(field.kind, field.offset, field.access & access::VOLATILE != 0, field.holder);
            if matches!(opcode, op::GETSTATIC | op::GETFIELD) {
                link.set_constancy(constancy(&field));
            }
            is_for_all_methods = !(matches!(opcode, op::PUTSTATIC | op::PUTFIELD) && has_illegal_store(&field));
            field.is_static().then(|| field.class())
        }
        op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => link_call(referrer, opcode, index, link)?,
        op::NEW => {
            let target = resolution::class(referrer, index)?;
            target.check_instantiable("InstantiationError")?;
            Some(target)
        }
        op::ANEWARRAY => resolution::class(referrer, index)?
            .array()
            .map(|array| link.set_array_class(array.dispatch))
            .map(|()| None)?,
        _ => resolution::class(referrer, index).map(|_| None)?,
    };
    to_initialize.into_iter().try_for_each(Live::initialize)?;
    // Methods share a link. If one of them may not use it, each must ask every time.
    if !is_for_all_methods {
        return Ok(());
    }
    if to_initialize.is_none_or(|class| class.is_initialized()) {
        link.publish(opcode);
    } else {
        link.publish_to_initializer(opcode);
    }
    Ok(())
}

/// Since Java 9, only an initializer may store to a final field.
fn has_illegal_store(field: &Field) -> bool {
    let holder = field.class();
    field.access & access::FINAL != 0
        && holder.loader.needs_verification()
        && holder.file.is_some_and(|file| file.major_version >= 53)
        && holder.stores_late_to(field)
}

/// Compiled code trusts the final fields that HotSpot's does. `System.setOut` and its kin change some.
fn constancy(field: &Field) -> Constancy {
    let holder = field.class();
    let is_trusted = || match holder.file.filter(|_| field.is_static()) {
        // Before Java 9, any method of the class could store to one.
        Some(file) => !known::SYSTEM.is(&holder) && (file.major_version >= 53 || !holder.stores_late_to(field)),
        None => {
            field.is_trusted_final() || (holder.loader.is_boot() && known::TRUSTED_PACKAGES.contains(&holder.package()))
        }
    };
    if known::CALL_SITE_TARGET.is(field) {
        Constancy::Target
    } else if known::REFERENT.is(field) || known::SESSION_STATE.is(field) {
        Constancy::Collected
    } else if field.member.is_some_and(|member| Marks::of(&holder, holder.constants(), member).has(Mark::Stable)) {
        Constancy::Stable
    } else if field.access & access::FINAL != 0 && is_trusted() {
        Constancy::Final
    } else {
        Constancy::Variable
    }
}

fn link_constant(referrer: Referrer, index: u16, link: &Link) -> Result<()> {
    match referrer.constants().get(index) {
        Constant::Class(_) => link.set_reference(&resolution::class(referrer, index)?.dispatch.shape.mirror),
        Constant::String(_) => {
            link.set_reference(referrer.class.add_root(resolution::literal(referrer.constants(), index)?.object()))
        }
        _ => match constants::primitive(referrer, index)? {
            Some((_, value)) => link.set_number(value.bits()),
            None => link.set_reference(constants::object(referrer, index)?),
        },
    }
    Ok(())
}

/// Returns the class that the call must initialize.
fn link_call(referrer: Referrer, opcode: u8, index: u16, link: &'static Link) -> Result<Option<Live<Class>>> {
    let class = referrer.class;
    let (name, descriptor) = referrer.constants().name_and_type(index).unwrap_or_default();
    let set_invoker = |resolved: Resolved| {
        link.set_appendix(resolved.object);
        resolved
            .invoker
            .into_iter()
            .for_each(|invoker| link.set_call(opcode, descriptor, CallKind::Appendix, invoker.engine_code()));
        None
    };
    let Some(reference) = referrer.constants().member(index) else {
        return dynamic::link_call_site(referrer, index, link).map(set_invoker);
    };
    let named = resolution::class(referrer, reference.class)?;
    if opcode == op::INVOKEVIRTUAL && dynamic::needs_invoker(&named, name) {
        return dynamic::link_invoker(class, named, name, descriptor, link).map(set_invoker);
    }
    let (kind, target) =
        members::Lookup { caller: Some(class), named, name, descriptor }.method_for(opcode, reference.is_interface)?;
    link.set_call(opcode, descriptor, kind, target.engine_code());
    Ok((opcode == op::INVOKESTATIC).then(|| target.class()))
}

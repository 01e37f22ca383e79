//! Natives of `MethodHandleNatives`.

use std::sync::atomic::Ordering::SeqCst;

use rjvm_classfile::access;
use rjvm_classfile::descriptor::Kind;

use crate::link::named_member;
use crate::model::class::Class;
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::Thread;
use crate::model::{boxing, known, member_name, memory};
use crate::native::boundary::{Object, Unused};
use crate::native::reflection;

const UNCONDITIONAL: i32 = 0x20;

natives!(
    fn init_member(_: Unused, member: Handle, reflected: Handle) -> Result<()> {
        if known::REFLECT_FIELD.is(&reflected.class()) {
            member_name::set_field(member, &reflection::field_of(reflected), false);
            return Ok(());
        }
        let (method, _) = reflection::method_of(reflected);
        let is_polymorphic = known::METHOD_HANDLE.is(&method.class()) || known::VAR_HANDLE.is(&method.class());
        // The class library deals with a signature-polymorphic method itself, if it is left unresolved.
        if !(is_polymorphic && method.has(access::NATIVE)) {
            member_name::set_declared_method(member, method);
        }
        Ok(())
    }

    fn expand_member(_: Unused, member: Handle) -> Result<()> {
        member_name::expand(member)
    }

    fn resolve_member(
        _: Unused,
        member: Handle,
        caller: Option<Live<Class>>,
        mode: i32,
        is_speculative: bool,
    ) -> Result<Object> {
        // The public lookup has no class of its own, and the class library has checked its access.
        let caller = caller.filter(|_| mode & UNCONDITIONAL == 0);
        match named_member::resolve(member, caller) {
            Err(_) if is_speculative && exception::pending_is("java/lang/LinkageError") => {
                Ok(exception::take().and(None))
            }
            outcome => outcome.map(|()| Some(member)),
        }
    }

    fn member_offset(_: Unused, member: Handle) -> Result<i64> {
        Ok(member_name::index(member))
    }

    fn member_base(_: Unused, member: Handle) -> Result<Object> {
        Ok(member.get(&known::MEMBER_CLASS))
    }

    /// Only the class library's assertions ask for this.
    fn member_info(_: Unused, member: Handle) -> Result<Handle> {
        let target =
            if member_name::target(member).is_some() { Some(member) } else { member.get(&known::MEMBER_CLASS) };
        let parts = [boxing::to_object(Kind::Long, member_name::index(member).into())?, target];
        memory::array_of(known::OBJECT.get(), &parts, |&part| Ok(part))
    }

    fn set_call_site_target(_: Unused, site: Handle, target: Object) -> Result<()> {
        site.set(&known::CALL_SITE_CHANGES, site.get(&known::CALL_SITE_CHANGES).saturating_add(1));
        site.set(&known::CALL_SITE_TARGET, target);
        std::sync::atomic::fence(SeqCst);
        Ok(())
    }

    fn invoked_reflectively() -> Result<()> {
        let name = Thread::current().frames().next().map_or("invoke", |(method, _)| method.name);
        throw!("UnsupportedOperationException", "MethodHandle.{name} cannot be invoked reflectively")
    }
);

//! Natives of `Object` and `Continuation`, and those of `Unsafe` that are about classes and threads.

use std::time::{Duration, UNIX_EPOCH};

use crate::model::class::define::Definition;
use crate::model::class::{Class, Loader};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::{Thread, continuation, monitor};
use crate::model::value::Value;
use crate::model::{known, memory};
use crate::native::boundary::{Object, Unused};
use crate::native::reflection;

fn component(array_class: &Class) -> Result<Live<Class>> {
    let Some(component) = array_class.component else {
        throw!("IllegalArgumentException", "{array_class} is not an array class")
    };
    Ok(component)
}

natives!(
    fn clone(object: Handle) -> Result<Handle> {
        memory::copy::clone(object)
    }

    fn wait(object: Handle, milliseconds: i64) -> Result<()> {
        let Ok(milliseconds) = u64::try_from(milliseconds) else {
            throw!("IllegalArgumentException", "timeout value is negative")
        };
        monitor::wait(object, (milliseconds > 0).then(|| Duration::from_millis(milliseconds)))
    }

    fn notify(object: Handle) -> Result<()> {
        monitor::notify(object, 1)
    }

    fn notify_all(object: Handle) -> Result<()> {
        monitor::notify(object, usize::MAX)
    }

    fn enter_continuation(_: Unused, entered: Handle, resumes: bool, is_virtual_thread: bool) -> Result<()> {
        continuation::enter(entered, resumes, is_virtual_thread)
    }

    fn yield_continuation() -> Result<i32> {
        continuation::yield_or_thaw()
    }

    fn why_pinned() -> Result<i32> {
        Ok(continuation::why_pinned())
    }

    fn pin() -> Result<()> {
        if continuation::pin(1) { Ok(()) } else { throw!("IllegalStateException", "Pin overflow") }
    }

    fn unpin() -> Result<()> {
        if continuation::pin(-1) { Ok(()) } else { throw!("IllegalStateException", "Not pinned") }
    }

    /// An absolute time is in milliseconds since 1970, and a relative one in nanoseconds.
    fn park(_: Unused, is_absolute: bool, time: i64) -> Result<()> {
        Thread::current().park(match (is_absolute, time.max(0) as u64) {
            (true, deadline) => {
                Some(Duration::from_millis(deadline).saturating_sub(UNIX_EPOCH.elapsed().unwrap_or_default()))
            }
            (false, nanoseconds) => (time != 0).then(|| Duration::from_nanos(nanoseconds)),
        });
        Ok(())
    }

    fn unpark(_: Unused, thread: Object) -> Result<()> {
        thread
            .filter(|thread| thread.class().is_subtype_of(known::THREAD.get()))
            .and_then(Thread::of)
            .into_iter()
            .for_each(Thread::unpark);
        Ok(())
    }

    fn allocate_instance(_: Unused, class: Live<Class>) -> Result<Handle> {
        class.instantiate()
    }

    fn define_class(
        _: Unused,
        name: Option<String>,
        bytes: Handle,
        start: i32,
        length: i32,
        loader: Live<Loader>,
        protection_domain: Object,
    ) -> Result<Live<Class>> {
        let range = start as usize..(start as usize).saturating_add(length as usize);
        let Some(bytes) = bytes.with_bytes(|bytes| bytes.get(range).map(<[u8]>::to_vec)) else {
            throw!("ArrayIndexOutOfBoundsException")
        };
        let name = name.map(|name| name.replace('.', "/"));
        Definition { loader, name: name.as_deref(), protection_domain, source: "__JVM_DefineClass__", hidden: None }
            .define(bytes)
    }

    fn throw_exception(_: Unused, throwable: Handle) -> Result<()> {
        Err(exception::rethrow(throwable))
    }

    fn field_offset(_: Unused, field: Handle) -> Result<usize> {
        Ok(reflection::field_of(field).offset)
    }

    fn named_field_offset(_: Unused, class: Live<Class>, name: String) -> Result<usize> {
        let Some(field) = class.fields().into_iter().find(|field| field.name == name) else {
            throw!("InternalError", "{class} has no field {name}")
        };
        Ok(field.offset)
    }

    fn static_field_base(_: Unused, field: Handle) -> Result<Live<Class>> {
        Ok(reflection::field_of(field).class())
    }

    fn should_be_initialized(_: Unused, class: Live<Class>) -> Result<bool> {
        Ok(!class.is_initialized())
    }

    fn ensure_initialized(_: Unused, class: Live<Class>) -> Result<()> {
        class.initialize()
    }

    fn array_base_offset(_: Unused, class: Live<Class>) -> Result<i32> {
        component(&class).map(|_| rjvm_heap::object::ELEMENTS_OFFSET as i32)
    }

    fn array_index_scale(_: Unused, class: Live<Class>) -> Result<i32> {
        Ok(component(&class)?.kind.size() as i32)
    }

    fn load_average(_: Unused, averages: Handle, count: i32) -> Result<i32> {
        let mut loads = [0.0; 3];
        // SAFETY: there is room for three.
        let found = unsafe { libc::getloadavg(loads.as_mut_ptr(), count.min(3)) };
        (0..found.max(0) as usize).for_each(|index| averages.set_element(index, Value::Bits(loads[index].to_bits())));
        Ok(found)
    }
);

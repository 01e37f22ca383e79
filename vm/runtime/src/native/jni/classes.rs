//! JNI: classes, objects, exceptions and monitors.

use crate::model::class::define::Definition;
use crate::model::class::{Class, Loader};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::{Thread, monitor};
use crate::model::{backtrace, known};
use crate::native::boundary::{Buffer, Name, Object};

/// The loader of the native method's class; in `JNI_OnLoad`, of the class that loads the library.
fn context_loader() -> Result<Live<Loader>> {
    Ok(match Thread::current().frames().next().map(|(method, _)| method.class()) {
        Some(class) if class.loader.is_boot() && class.name == known::LIBRARY_CALLER.class_name() => {
            known::LIBRARY_CALLER.call(args![])?.object().map_or(Loader::boot(), |caller| caller.as_class().loader)
        }
        Some(class) => class.loader,
        None => Loader::of(known::SYSTEM_CLASS_LOADER.call(args![])?.object()),
    })
}

natives!(
    fn define_class(name: Option<Name>, loader: Live<Loader>, bytes: Buffer<u8>, length: i32) -> Result<Live<Class>> {
        // SAFETY: the caller gives the buffer's length.
        let bytes = unsafe { bytes.slice(length as usize) }.to_vec();
        Definition {
            loader,
            name: name.as_deref(),
            protection_domain: None,
            source: "__JVM_DefineClass__",
            hidden: None,
        }
        .define(bytes)
    }

    fn find_class(name: Name) -> Result<Live<Class>> {
        let name = name.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')).unwrap_or(&name);
        let class = context_loader()?.load(name)?;
        class.initialize().map(|()| class)
    }

    fn get_superclass(class: Live<Class>) -> Result<Option<Live<Class>>> {
        Ok(class.superclass.filter(|_| !class.is_interface()))
    }

    fn is_assignable_from(class: Live<Class>, target: Live<Class>) -> Result<bool> {
        Ok(class.is_subtype_of(target))
    }

    fn is_virtual_thread(object: Object) -> Result<bool> {
        Ok(object.is_some_and(|object| object.class().extends(known::VIRTUAL_THREAD.0)))
    }

    fn get_module(class: Live<Class>) -> Result<Object> {
        Ok(class.module_object())
    }

    fn alloc_object(class: Live<Class>) -> Result<Handle> {
        class.instantiate()
    }

    fn get_object_class(object: Handle) -> Result<Live<Class>> {
        Ok(object.class())
    }

    fn is_instance_of(object: Object, class: Live<Class>) -> Result<bool> {
        Ok(object.is_none_or(|object| object.class().is_subtype_of(class)))
    }

    fn throw(throwable: Handle) -> Result<i32> {
        exception::rethrow(throwable);
        Ok(0)
    }

    fn throw_new(class: Live<Class>, message: Option<Name>) -> Result<i32> {
        exception::take();
        exception::raise_new(class, message.as_deref());
        Ok(0)
    }

    fn exception_occurred() -> Result<Object> {
        Ok(exception::pending())
    }

    fn exception_check() -> Result<bool> {
        Ok(exception::check().is_err())
    }

    fn exception_describe() -> Result<()> {
        if exception::check().is_err() {
            eprint!("Exception in thread \"{}\" ", Thread::current().name());
        }
        exception::describe();
        Ok(())
    }

    fn exception_clear() -> Result<()> {
        exception::take();
        Ok(())
    }

    fn fatal_error(message: Name) -> Result<()> {
        println!("FATAL ERROR in native method: {}", &*message);
        print!("{}", backtrace::stack_of(Thread::current()));
        std::process::abort()
    }

    fn monitor_enter(object: Handle) -> Result<i32> {
        monitor::enter(object);
        Ok(0)
    }

    fn monitor_exit(object: Handle) -> Result<i32> {
        monitor::exit(object).map(|()| 0)
    }
);

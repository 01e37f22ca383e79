//! What the class library learns from the stack: traces, callers and access control contexts.

use rjvm_heap::ObjectRef;
use rjvm_jit::CallKind;

use crate::execute::backtrace::{self, Location};
use crate::execute::null_message;
use crate::link::member_name;
use crate::native::boundary::{Object, Unused};
use crate::prelude::*;

const CLASSES_ONLY: i64 = 0x2;
const FOR_CALLER_CLASS: i64 = 0x4;
const SHOW_HIDDEN: i64 = 0x20;
const LIVE_FRAMES: i64 = 0x100;

fn methods() -> impl Iterator<Item = &'static Method> {
    Thread::current().frames().map(|(method, _)| method)
}

/// A `StackWalker`'s place in the stack. Its address is the anchor that Java code passes back.
type Walk<'a> = &'a mut dyn Iterator<Item = Location>;

/// Fills `frames` from index `start`, and returns the index after the last.
fn fill_batch(walk: Walk, mode: i64, count: i32, start: i32, frames: Handle) -> Result<i32> {
    let shows_hidden = mode & SHOW_HIDDEN != 0 && mode & FOR_CALLER_CLASS == 0;
    let mut index = start as usize;
    for location in walk.filter(|location| shows_hidden || location.is_shown()).take(count as usize) {
        let method = location.method;
        if mode & CLASSES_ONLY == 0 {
            let info = frames.element(index).non_null()?;
            member_name::set_method(
                Value::from(info.get(&known::FRAME_MEMBER)).non_null()?,
                method,
                CallKind::Direct,
                method.class(),
            );
            info.set(&known::FRAME_BCI, location.bci as i32);
        } else if mode & FOR_CALLER_CLASS != 0 && index == start as usize && method.is_caller_sensitive() {
            throw!(
                "UnsupportedOperationException",
                "StackWalker::getCallerClass called from @CallerSensitive '{method}' method"
            );
        } else {
            frames.set_element(index, method.class());
        }
        index += 1;
    }
    Ok(index as i32)
}

exports!(
    fn JVM_FillInStackTrace(throwable: Handle) -> Result<()> {
        // With no memory for a trace, the throwable does without one.
        backtrace::fill(throwable).or_else(|_| Ok(_ = crate::exception::take()))
    }

    fn JVM_InitStackTraceElementArray(elements: Handle, throwable: Handle) -> Result<()> {
        backtrace::locations(throwable)
            .into_iter()
            .zip(elements.objects())
            .try_for_each(|(location, element)| location.describe(element))
    }

    fn JVM_InitStackTraceElement(element: Handle, info: Handle) -> Result<()> {
        let method = info.get(&known::FRAME_MEMBER).and_then(member_name::target);
        method
            .into_iter()
            .try_for_each(|method| Location { method, bci: info.get(&known::FRAME_BCI) as usize }.describe(element))
    }

    fn JVM_GetExtendedNPEMessage(throwable: Handle) -> Result<Object> {
        let origin = backtrace::origin(throwable).filter(|_| vm().options.flags.show_code_details.is_on());
        string::optional(origin.and_then(null_message::explain).as_deref())
    }

    fn JVM_CallStackWalk(
        walker: Handle,
        mode: i64,
        skip: i32,
        count: i32,
        start: i32,
        frames: Handle,
    ) -> Result<Object> {
        if mode & LIVE_FRAMES != 0 {
            throw!("UnsupportedOperationException", "rjava does not support LiveStackFrame");
        }
        let base = known::STACK_WALKER_BASE.load()?;
        let is_walker =
            |class: &Class| class == base || class.superclass == Some(base) || known::STACK_WALKER.is(class);
        let locations = Thread::current().frames().map(Location::of);
        let mut walk: Walk =
            &mut locations.skip_while(|location| is_walker(location.method.class())).skip(skip as usize);
        let end = fill_batch(walk, mode, count, start, frames)?;
        Ok(known::DO_STACK_WALK.call(args![walker, &raw mut walk as i64, skip, count, start, end])?.object())
    }

    fn JVM_MoreStackWalk(_: Unused, mode: i64, anchor: usize, count: i32, start: i32, frames: Handle) -> Result<i32> {
        // SAFETY: the class library passes the anchor only on its thread, and while the walk is open.
        fill_batch(unsafe { &mut **(anchor as *mut Walk) }, mode, count, start, frames)
    }

    fn JVM_GetCallerClass() -> Result<Option<&'static Class>> {
        let mut callers = methods().skip(1);
        if !callers.next().is_some_and(Method::is_caller_sensitive) {
            throw!("InternalError", "CallerSensitive annotation expected at frame 1");
        }
        Ok(callers.find(|method| !method.is_call_plumbing()).map(Method::class))
    }

    fn JVM_GetClassContext() -> Result<Handle> {
        let shown = methods().filter(|method| !method.is_call_plumbing() && !method.has(access::NATIVE));
        memory::class_array(&shown.map(Method::class).collect::<Vec<_>>())
    }

    fn JVM_LatestUserDefinedLoader() -> Result<Object> {
        let callers = methods()
            .filter(|method| !method.is_call_plumbing() && !method.class().extends(known::CONSTRUCTOR_ACCESSOR));
        Ok(callers.map(|method| method.class().loader).find(|loader| !loader.is_privileged()).and_then(Loader::object))
    }

    fn JVM_GetInheritedAccessControlContext() -> Result<Object> {
        Ok(Thread::current().object().and_then(|thread| thread.get(&known::THREAD_ACCESS_CONTEXT)))
    }

    /// The protection domains on the stack, down to the caller of the nearest `doPrivileged`.
    fn JVM_GetStackAccessControlContext() -> Result<Object> {
        let (mut domains, mut privileged_context) = (Vec::<Handle>::new(), None);
        for (method, frame) in Thread::current().frames() {
            let mut class = method.class();
            if known::ACCESS_CONTROLLER.is(class) && method.name == "executePrivileged" {
                // SAFETY: its parameters are the action, the context and the caller, and stay unchanged.
                let parameter = |index| unsafe { ObjectRef::from_bits(frame.slot(index) as u32) }.map(Handle::new);
                privileged_context = Some(parameter(1));
                class = parameter(2).map_or(class, Handle::as_class);
            }
            let domain = class.protection_domain();
            domains.extend(domain.filter(|&domain| !domains.iter().any(|seen| seen.is(domain))));
            if privileged_context.is_some() {
                break;
            }
        }
        if domains.is_empty() && matches!(privileged_context, Some(None)) {
            return Ok(None);
        }
        let context = known::ACCESS_CONTEXT.load()?.instantiate()?;
        if !domains.is_empty() {
            context.set(
                &known::CONTEXT_DOMAINS,
                memory::array_of(known::PROTECTION_DOMAIN.load()?, &domains, |&domain| Ok(domain))?,
            );
        }
        context.set(&known::CONTEXT_PRIVILEGED_CONTEXT, privileged_context.flatten());
        context.set(&known::CONTEXT_IS_PRIVILEGED, privileged_context.is_some());
        context.set(&known::CONTEXT_IS_AUTHORIZED, true);
        Ok(Some(context))
    }
);

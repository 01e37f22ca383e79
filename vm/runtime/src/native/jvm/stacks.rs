//! What the class library learns from the stack: traces, callers and access control contexts.

use rjvm_classfile::access;

use crate::base::jdk::JavaRelease;
use crate::base::vm::vm;
use crate::model::backtrace::{self, Location};
use crate::model::class::{Class, Method};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::{Thread, continuation};
use crate::model::{known, memory, release, string};
use crate::native::boundary::{Object, Unused};
use crate::native::null_message;

const CLASSES_ONLY: i64 = 0x2;
const FOR_CALLER_CLASS: i64 = 0x4;
const SHOW_HIDDEN: i64 = 0x20;
const LIVE_FRAMES: i64 = 0x100;

fn methods() -> impl Iterator<Item = Live<Method>> {
    Thread::current().frames().map(|(method, _)| method)
}

/// A `StackWalker`'s place in the stack. Its address is the anchor that Java code passes back.
type Walk = Box<dyn Iterator<Item = Location>>;

/// Fills at most `count` of `frames` from index `start`, and returns how many.
fn fill_batch(walk: &mut Walk, mode: i64, count: i32, start: i32, frames: Handle) -> Result<i32> {
    let shows_hidden = mode & SHOW_HIDDEN != 0 && mode & FOR_CALLER_CLASS == 0;
    let mut filled = 0;
    for location in walk.filter(|location| shows_hidden || location.is_shown()).take(count as usize) {
        let method = location.method;
        if mode & FOR_CALLER_CLASS != 0 && filled == 0 && method.is_caller_sensitive() {
            throw!(
                "UnsupportedOperationException",
                "StackWalker::getCallerClass called from @CallerSensitive '{method}' method"
            );
        }
        let info = release::set_walked_frame(frames, (start + filled) as usize, method, mode & CLASSES_ONLY != 0)?;
        info.into_iter().for_each(|info| info.set(&known::FRAME_BCI, location.bci as i32));
        filled += 1;
    }
    Ok(filled)
}

fn start_walk(
    walker: Handle,
    mode: i64,
    skip: i32,
    frozen: Object,
    [size, start]: [i32; 2],
    frames: Handle,
) -> Result<Object> {
    if mode & LIVE_FRAMES != 0 {
        throw!("UnsupportedOperationException", "rjava does not support LiveStackFrame");
    }
    let base = known::STACK_WALKER_BASE.load()?;
    let is_walker =
        move |class: &Class| *class == *base || class.superclass == Some(base) || known::STACK_WALKER.is(class);
    let own = Thread::current()
        .mounted_frames()
        .map(Location::of)
        .skip_while(move |location| is_walker(&location.method.class()));
    let mut walk: Walk = match frozen {
        Some(frozen) => Box::new(continuation::frozen_frames(frozen).into_iter().skip(skip as usize)),
        None => Box::new(own.skip(skip as usize)),
    };
    // Since 25 the size includes the elements before the start, and the class library is told what was filled.
    let is_counted = release::since(JavaRelease::Java25);
    let filled = fill_batch(&mut walk, mode, if is_counted { size - start } else { size }, start, frames)?;
    let count = if is_counted { filled } else { size };
    Ok(known::DO_STACK_WALK.call(args![walker, &raw mut walk as i64, skip, count, start, start + filled])?.object())
}

/// # Safety
/// The class library passes the anchor only on its thread, and while the walk is open.
unsafe fn walk_at<'a>(anchor: usize) -> &'a mut Walk {
    // SAFETY: the caller's promise.
    unsafe { &mut *(anchor as *mut Walk) }
}

natives!(
    fn walk_in_17(walker: Handle, mode: i64, skip: i32, count: i32, start: i32, frames: Handle) -> Result<Object> {
        start_walk(walker, mode, skip, None, [count, start], frames)
    }

    fn walk_since_21(
        walker: Handle,
        mode: i32,
        skip: i32,
        _: Unused,
        frozen: Object,
        size: i32,
        start: i32,
        frames: Handle,
    ) -> Result<Object> {
        start_walk(walker, mode.into(), skip, frozen, [size, start], frames)
    }

    fn more_before_25(_: Unused, mode: i64, anchor: usize, count: i32, start: i32, frames: Handle) -> Result<i32> {
        // SAFETY: see `walk_at`.
        Ok(start + fill_batch(unsafe { walk_at(anchor) }, mode, count, start, frames)?)
    }

    fn more_since_25(
        _: Unused,
        mode: i32,
        anchor: usize,
        _: i32,
        size: i32,
        start: i32,
        frames: Handle,
    ) -> Result<i32> {
        // SAFETY: see `walk_at`.
        fill_batch(unsafe { walk_at(anchor) }, mode.into(), size - start, start, frames)
    }
);

/// The C function of a native method of `AbstractStackWalker`. Their parameters differ between releases.
pub fn walker_function(name: &str) -> Option<usize> {
    let functions = match name {
        "callStackWalk" => addresses![walk_in_17, walk_since_21, walk_since_21],
        "fetchStackFrames" => addresses![more_before_25, more_before_25, more_since_25],
        _ => return None,
    };
    Some(release::pick(functions))
}

// `libjava` imports these for the natives above, which are bound without it.
answers!(0: JVM_CallStackWalk JVM_MoreStackWalk);

exports!(
    fn JVM_FillInStackTrace(throwable: Handle) -> Result<()> {
        // With no memory for a trace, the throwable does without one.
        backtrace::fill(throwable).or_else(|_| Ok(_ = exception::take()))
    }

    /// `source` is the throwable, and since 21 its backtrace.
    fn JVM_InitStackTraceElementArray(elements: Handle, source: Object) -> Result<()> {
        let backtrace = source.and_then(|source| {
            if source.class().is_array() { Some(source) } else { source.get(&known::THROWABLE_BACKTRACE) }
        });
        backtrace::locations_in(backtrace)
            .into_iter()
            .zip(elements.objects())
            .try_for_each(|(location, element)| location.describe(element))
    }

    fn JVM_InitStackTraceElement(element: Handle, info: Handle) -> Result<()> {
        let describe = |method| Location { method, bci: info.get(&known::FRAME_BCI) as usize }.describe(element);
        release::walked_method(info).into_iter().try_for_each(describe)
    }

    fn JVM_ExpandStackFrameInfo(info: Handle) -> Result<()> {
        let Some(method) = release::walked_method(info) else { throw!("InternalError", "nothing to expand") };
        info.set(&known::FRAME_NAME, string::interned(method.name)?);
        if info.get(&known::FRAME_TYPE).is_none() {
            info.set(&known::FRAME_TYPE, string::new(method.code.descriptor)?);
        }
        Ok(())
    }

    fn JVM_SetStackWalkContinuation(_: Unused, anchor: usize, _: Unused, frozen: Handle) -> Result<()> {
        // SAFETY: see `walk_at`.
        *unsafe { walk_at(anchor) } = Box::new(continuation::frozen_frames(frozen).into_iter());
        Ok(())
    }

    fn JVM_GetExtendedNPEMessage(throwable: Handle) -> Result<Object> {
        let origin = backtrace::origin(throwable).filter(|_| vm().options.flags.show_code_details.is_on());
        string::optional(origin.and_then(null_message::explain).as_deref())
    }

    fn JVM_GetCallerClass() -> Result<Option<Live<Class>>> {
        let mut callers = methods().skip(1);
        if !callers.next().is_some_and(|method| method.is_caller_sensitive()) {
            throw!("InternalError", "CallerSensitive annotation expected at frame 1");
        }
        Ok(callers.find(|method| !method.is_call_plumbing()).map(|method| method.class()))
    }

    fn JVM_GetClassContext() -> Result<Handle> {
        let shown = methods().filter(|method| !method.is_call_plumbing() && !method.has(access::NATIVE));
        memory::class_array(&shown.map(|method| method.class()).collect::<Vec<_>>())
    }

    fn JVM_LatestUserDefinedLoader() -> Result<Object> {
        let callers = methods()
            .filter(|method| !method.is_call_plumbing() && !method.class().extends(known::CONSTRUCTOR_ACCESSOR));
        Ok(callers
            .map(|method| method.class().loader)
            .find(|loader| !loader.is_privileged())
            .and_then(|loader| loader.object()))
    }

    fn JVM_GetInheritedAccessControlContext() -> Result<Object> {
        Ok(Thread::current().mounted().and_then(|thread| thread.get(&known::THREAD_ACCESS_CONTEXT)))
    }

    /// The protection domains on the stack, down to the caller of the nearest `doPrivileged`.
    fn JVM_GetStackAccessControlContext() -> Result<Object> {
        let (mut domains, mut privileged_context) = (Vec::<Handle>::new(), None);
        for (method, frame) in Thread::current().mounted_frames() {
            let mut class = method.class();
            if known::ACCESS_CONTROLLER.is(&class) && method.name == "executePrivileged" {
                // SAFETY: its parameters are the action, the context and the caller, and stay unchanged.
                let parameter = |index| unsafe { Handle::from_bits(frame.slot(index)) };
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

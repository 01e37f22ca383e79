//! Finding the handler of an exception.

use crate::base::vm::vm;
use crate::model::class::{Method, resolution};
use crate::model::exception;
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::{Thread, continuation, monitor};

/// Pops frames until one catches the pending exception, or Java was entered, and resumes there.
pub fn unwind() {
    let (context, engine) = (&Thread::current().context, &vm().engine);
    let mut thrown = exception::take().expect("an exception is pending");
    if continuation::is_switch(thrown) {
        return;
    }
    let mut anchor = context.anchor();
    while !anchor.is_entry(engine) {
        context.unwind_to(anchor);
        match engine.unpack_to_catch(context, anchor) {
            Some(true) => {
                exception::rethrow(thrown);
                return;
            }
            Some(false) => {
                anchor = anchor.caller();
                continue;
            }
            None => {}
        }
        let frame = engine.frame(anchor);
        if let Some(handler) = frame.bci().and_then(|bci| find_handler(Method::of(frame.method), bci, &mut thrown)) {
            return context
                .resume_at(no_collection(|guard| engine.resume_in_handler(frame, handler, thrown.raw(guard))));
        }
        if let Some(locked) = Handle::from_slot(frame.lock())
            && monitor::exit(locked).is_err()
        {
            thrown = exception::take().unwrap_or(thrown);
        }
        anchor = anchor.caller();
    }
    exception::rethrow(thrown);
    context.resume_at(anchor.leave_java());
}

/// An error in resolving a handler's class replaces the exception.
fn find_handler(method: Live<Method>, bci: usize, thrown: &mut Handle) -> Option<usize> {
    let found = method.code.source?.code.handlers_at(bci).find(|handler| {
        handler.catch_type == 0
            || match resolution::class(method.referrer(), handler.catch_type) {
                Ok(caught) => thrown.class().is_subtype_of(caught),
                // With no stack or memory left to load it, a class can still be told by its name.
                Err(_) if exception::pending_is("java/lang/VirtualMachineError") => {
                    exception::take();
                    let name = method.referrer().constants().class_name(handler.catch_type);
                    thrown.class().superclasses().any(|class| Some(class.name) == name)
                }
                Err(_) => exception::take().map(|error| *thrown = error).is_none(),
            }
    });
    found.map(|handler| handler.handler.into())
}

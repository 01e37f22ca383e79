//! Calling agents back.

use std::ffi::{CString, c_char};

use rjvm_classfile::mutf8;

use super::agents::{self, Phase};
use super::environment::{CAN_RETRANSFORM, Environment, Event};
use crate::model::class::package_of;
use crate::model::events::{ClassFileEvent, Transformed};
use crate::model::live::Live;
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking};
use crate::model::{exception, known};
use crate::native::boundary::Object;

/// Runs an agent's code, which gets the thread's `JNIEnv*` and may make local references. It neither sees an exception
/// that was pending nor leaves one.
pub(super) fn call_agent<T: Send>(callback: impl FnOnce(usize) -> T + Send) -> T {
    scope(|| {
        let (thread, earlier) = (Thread::current(), exception::take());
        let result = blocking(|| callback(&raw const thread.jni_functions as usize));
        exception::take();
        earlier.map(exception::rethrow);
        result
    })
}

/// Of the VM's start or end.
pub(super) fn announce(event: Event) {
    for (environment, callback) in Environment::listening(event) {
        // SAFETY: the first of these events takes a thread, and the second ignores that argument.
        let callback = unsafe { std::mem::transmute::<usize, extern "C" fn(&Environment, usize, Object)>(callback) };
        let thread = &Thread::current().object();
        call_agent(|jni| callback(environment, jni, *thread));
    }
}

type ClassFileHook = extern "C" fn(
    environment: &Environment,
    jni: usize,
    redefined: Object,
    loader: Object,
    name: *const c_char,
    protection_domain: Object,
    length: i32,
    bytes: *const u8,
    new_length: &mut i32,
    new_bytes: &mut *mut u8,
);

/// Offers a class file to each agent in turn: first to those that can't retransform, unless that is what happens.
pub fn transform(event: &ClassFileEvent, bytes: Vec<u8>) -> Transformed {
    let mut transformed = Transformed { result: bytes, base: None };
    let mut hooks = Environment::listening(Event::ClassFileLoad);
    if hooks.is_empty() || agents::phase() != Phase::Live {
        return transformed;
    }
    hooks.sort_by_key(|(environment, _)| environment.has(CAN_RETRANSFORM));
    let mut has_changed = false;
    for (environment, hook) in hooks {
        let can_retransform = environment.has(CAN_RETRANSFORM);
        if event.is_retransformation && !can_retransform {
            continue;
        }
        if let Some(changed) = scope(|| offer(environment, hook, event, &transformed.result)) {
            let before = std::mem::replace(&mut transformed.result, changed);
            if can_retransform {
                transformed.base.get_or_insert(before);
            }
            has_changed = true;
        }
    }
    if has_changed {
        let_module_read_agents(event);
    }
    transformed
}

fn offer(environment: &Environment, hook: usize, event: &ClassFileEvent, bytes: &[u8]) -> Option<Vec<u8>> {
    // SAFETY: the agent gave this function for this event.
    let hook = unsafe { std::mem::transmute::<usize, ClassFileHook>(hook) };
    let name = event.name.and_then(|name| CString::new(mutf8::encode(&mutf8::units_from_name(name))).ok());
    let objects = &[event.redefined.map(Live::mirror), event.loader.object(), event.protection_domain];
    call_agent(|jni| {
        let [redefined, loader, domain] = *objects;
        let name = name.as_ref().map_or(std::ptr::null(), |name| name.as_ptr());
        let (mut length, mut new) = (0, std::ptr::null_mut());
        hook(
            environment,
            jni,
            redefined,
            loader,
            name,
            domain,
            bytes.len() as i32,
            bytes.as_ptr(),
            &mut length,
            &mut new,
        );
        // SAFETY: the agent hands over a block of this length from `Allocate`.
        (!new.is_null()).then(|| unsafe {
            let copy = std::slice::from_raw_parts(new, length as usize).to_vec();
            libc::free(new.cast());
            copy
        })
    })
}

/// An agent's classes are in the unnamed modules of the boot and the system loader.
fn let_module_read_agents(event: &ClassFileEvent) {
    let module = event.name.and_then(|name| event.loader.module_of(package_of(name)));
    if let Some(module) = module.filter(|module| module.note_transformed()).and_then(|module| module.object())
        && known::TRANSFORMED_BY_AGENT.call(args![module]).is_err()
    {
        exception::take();
    }
}

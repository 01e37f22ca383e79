//! JNI: local, global and weak references.

use rjvm_heap::Slot;

use crate::model::exception::Result;
use crate::model::handle::{JNI_GLOBALS, WEAK_ROOTS};
use crate::model::scope::OpenScope;
use crate::model::thread::Thread;
use crate::native::boundary::{Entered, Object};

natives!(
    fn new_global_ref(object: Object) -> Result<usize> {
        Ok(object.map_or(0, |object| JNI_GLOBALS.add(object).address()))
    }

    fn new_weak_ref(object: Object) -> Result<usize> {
        Ok(object.map_or(0, |object| WEAK_ROOTS.add(object).address()))
    }

    fn new_local_ref(object: Object) -> Result<Object> {
        Ok(object)
    }

    fn is_same_object(first: Object, second: Object) -> Result<bool> {
        Ok(first.zip(second).map_or(first.is_none() && second.is_none(), |(first, second)| first.is(second)))
    }

    fn ensure_local_capacity(capacity: i32) -> Result<i32> {
        Ok(if capacity < 0 { -1 } else { 0 })
    }
);

// The rest work on the references themselves, so they run in no scope of their own.

/// The root that a reference of any kind is.
fn root(reference: Object) -> Option<Slot> {
    // SAFETY: JNI lets C code pass only references that are still valid, and no caller keeps the slot.
    reference.map(|reference| unsafe { reference.slot() })
}

pub extern "C" fn delete_global_ref(_: usize, reference: Object) {
    let _entered = Entered::new();
    if let Some(root) = root(reference) {
        JNI_GLOBALS.remove(root);
    }
}

pub extern "C" fn delete_weak_ref(_: usize, reference: Object) {
    let _entered = Entered::new();
    if let Some(root) = root(reference) {
        WEAK_ROOTS.remove(root);
    }
}

pub extern "C" fn delete_local_ref(_: usize, reference: Object) {
    let _entered = Entered::new();
    if let Some(reference) = reference {
        // SAFETY: JNI forbids using a reference that has been deleted.
        unsafe { Thread::current().handles.delete(reference) };
    }
}

pub extern "C" fn push_local_frame(_: usize, capacity: i32) -> i32 {
    if capacity < 0 {
        return -1;
    }
    // SAFETY: JNI forbids using a frame's references once it has been popped.
    Thread::current().jni_frames.borrow_mut().push(unsafe { OpenScope::new() });
    0
}

pub extern "C" fn pop_local_frame(_: usize, result: Object) -> Object {
    let _entered = Entered::new();
    Thread::current().jni_frames.borrow_mut().pop().map_or(result, |scope| scope.end_with(result))
}

/// A `jobjectRefType`.
pub extern "C" fn get_ref_type(_: usize, reference: Object) -> i32 {
    let _entered = Entered::new();
    match root(reference) {
        None => 0,
        Some(slot) if JNI_GLOBALS.contains(slot) => 2,
        Some(slot) if WEAK_ROOTS.contains(slot) => 3,
        Some(_) => 1,
    }
}

//! Freeing the metadata of dead loaders, and of hidden classes, which may die before their loaders.

use parking_lot::Mutex;
use rjvm_heap::metadata::Metadata;

use crate::prelude::*;

static HIDDEN: Mutex<Vec<(&'static Metadata, Option<&'static Class>)>> = Mutex::new(Vec::new());

/// What a concurrent sweep may still need: the shapes of dead objects.
static RELEASED: Mutex<Vec<&'static Metadata>> = Mutex::new(Vec::new());

/// # Safety
/// As for [`Metadata::release`], once the heap holds no object of its classes.
pub unsafe fn release(metadata: &'static Metadata) {
    RELEASED.lock().push(metadata);
}

pub fn has_released() -> bool {
    !RELEASED.lock().is_empty()
}

/// In a pause, when no dead object is left from before the classes were found dead.
pub fn free_released() {
    // SAFETY: see `release`.
    std::mem::take(&mut *RELEASED.lock()).into_iter().for_each(|metadata| unsafe { metadata.release() });
}

/// `class` is `None` if it could not be defined.
pub fn watch(metadata: &'static Metadata, class: Option<&'static Class>) {
    HIDDEN.lock().push((metadata, class));
}

pub fn release_hidden() {
    for (metadata, _) in HIDDEN.lock().extract_if(.., |(_, class)| class.is_none_or(Class::is_unloaded)) {
        // SAFETY: no loader knows a hidden class, and whatever refers to it keeps its mirror alive.
        unsafe { release(metadata) };
    }
}

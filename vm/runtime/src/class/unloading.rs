//! Hidden classes that may die before their loaders, each of which has its metadata to itself.

use parking_lot::Mutex;
use rjvm_heap::metadata::Metadata;

use crate::prelude::*;

static HIDDEN: Mutex<Vec<(&'static Metadata, Option<&'static Class>)>> = Mutex::new(Vec::new());

/// `class` is `None` if it could not be defined.
pub fn watch(metadata: &'static Metadata, class: Option<&'static Class>) {
    HIDDEN.lock().push((metadata, class));
}

pub fn release_hidden() {
    for (metadata, _) in HIDDEN.lock().extract_if(.., |(_, class)| class.is_none_or(Class::is_unloaded)) {
        // SAFETY: no loader knows a hidden class, and whatever refers to it keeps its mirror alive.
        unsafe { metadata.release() };
    }
}

//! Freeing the metadata of dead loaders, and of hidden classes, which may die before their loaders.

use std::time::Duration;

use parking_lot::Mutex;
use rjvm_heap::metadata::Metadata;

use crate::base::machine;
use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::live::Live;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// A hidden class with memory of its own.
struct Hidden {
    metadata: &'static Metadata,
    /// `None` if it could not be defined.
    class: Option<Live<Class>>,
}

// SAFETY: the class's memory goes only when `release_hidden` removes this.
unsafe impl Send for Hidden {}

static HIDDEN: Mutex<Vec<Hidden>> = Mutex::new(Vec::new());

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
    let released = std::mem::take(&mut *RELEASED.lock());
    // SAFETY: see `release`.
    released.iter().for_each(|metadata| unsafe { metadata.release() });
    if !released.is_empty() {
        trim_c_heap();
    }
}

/// The C library keeps what is freed between blocks that live on, so a server that redeploys would
/// grow. Giving that back takes milliseconds, and need not be part of a pause.
fn trim_c_heap() {
    static LAST: Mutex<Duration> = Mutex::new(Duration::ZERO);
    let (now, mut last) = (vm().uptime(), LAST.lock());
    if now > *last + TRIM_INTERVAL {
        *last = now;
        _ = std::thread::Builder::new().name("trim".into()).spawn(machine::trim_native_heap);
    }
}

/// `class` is `None` if it could not be defined.
pub fn watch(metadata: &'static Metadata, class: Option<Live<Class>>) {
    HIDDEN.lock().push(Hidden { metadata, class });
}

pub fn release_hidden() {
    for Hidden { metadata, .. } in
        HIDDEN.lock().extract_if(.., |hidden| hidden.class.is_none_or(|class| class.is_unloaded()))
    {
        // SAFETY: no loader knows a hidden class, and whatever refers to it keeps its mirror alive.
        unsafe { release(metadata) };
    }
}

//! A class's `java.lang.Class` object, which holds its static fields and decides when it dies.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use parking_lot::Mutex;
use rjvm_heap::memory::low_address;
use rjvm_heap::{ClassRoot, Life};

use crate::model::class::{Class, Loader};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::{known, memory, release};

/// The size of a mirror without static fields; 0 until `java.lang.Class` is loaded.
static BASE_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The classes that were loaded before that.
static WAITING: Mutex<Vec<&'static Class>> = Mutex::new(Vec::new());

pub fn base_size() -> usize {
    BASE_SIZE.load(Relaxed)
}

/// Gives mirrors to `java.lang.Class` and the classes that were loaded for it.
pub fn create_first(class_class: &Class) -> Result<()> {
    BASE_SIZE.store(class_class.dispatch.shape.size as usize, Relaxed);
    let waiting = std::mem::take(&mut *WAITING.lock());
    for class in waiting {
        attach(class, allocate(class)?.expect("mirrors have a size now"), None);
    }
    Ok(())
}

/// A blank mirror with room for the class's static fields, unless `java.lang.Class` is yet to be loaded.
pub(super) fn allocate(class: &Class) -> Result<Option<Handle>> {
    if base_size() == 0 {
        return Ok(None);
    }
    memory::new_mirror(class.layout.mirror_size.max(base_size())).map(Some)
}

/// Leaves a class's mirror to [`create_first`].
pub(super) fn postpone(class: &'static Class) {
    WAITING.lock().push(class);
}

/// Ties a class and its blank mirror to each other. It reaches no safepoint.
pub(super) fn attach(class: &'static Class, mirror: Handle, protection_domain: Option<Handle>) {
    let shape = &class.dispatch.shape;
    // SAFETY: the reference goes straight into a root.
    shape.set_mirror(unsafe { mirror.raw() });
    mirror.set(&known::CLASS_SHAPE, low_address(shape) as i32);
    mirror.set(&known::CLASS_STATIC_REFERENCES, class.layout.static_references as i32);
    mirror.set(&known::CLASS_LOADER, class.loader.object());
    mirror.set(&known::CLASS_MODULE, class.module_object());
    mirror.set(&known::CLASS_COMPONENT, class.component.map(Class::mirror));
    mirror.set(&known::CLASS_PROTECTION_DOMAIN, protection_domain);
    release::complete_mirror(class, mirror);
    for supertype in class.superclass.iter().chain(&class.interfaces) {
        class.keep_alive(supertype);
    }
}

impl Class {
    pub fn mirror(&'static self) -> Handle {
        Handle::from_slot(self.dispatch.shape.mirror.slot()).expect("a class in use is alive")
    }

    /// Whether the class is never unloaded.
    pub fn is_permanent(&self) -> bool {
        self.dispatch.shape.life() == Life::Permanent
    }

    pub fn is_unloaded(&self) -> bool {
        self.dispatch.shape.life() == Life::Dead
    }

    /// Whether the class lives at least as long as `loader` does.
    pub fn lives_by(&self, loader: &Loader) -> bool {
        self.is_permanent() || (self.loader == loader && self.is_held_by_loader.load(Acquire))
    }

    /// Keeps an object alive for as long as the class is.
    pub fn add_root(&self, object: Option<Handle>) -> &'static ClassRoot {
        // SAFETY: the reference goes straight into a root.
        self.dispatch.shape.add_root(object.map(|object| unsafe { object.raw() }))
    }

    /// Keeps another class, to which this one's metadata points, alive for as long as this one is.
    pub fn keep_alive(&self, other: &'static Class) {
        if !other.lives_by(self.loader) && other != self {
            self.add_root(Some(other.mirror()));
        }
    }

    pub fn protection_domain(&'static self) -> Option<Handle> {
        self.element().mirror().get(&known::CLASS_PROTECTION_DOMAIN)
    }
}

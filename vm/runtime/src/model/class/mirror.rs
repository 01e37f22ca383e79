//! A class's `java.lang.Class` object, which holds its static fields and decides when it dies.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use parking_lot::Mutex;
use rjvm_heap::memory::low_address;
use rjvm_heap::{ClassRoot, Life, ObjectRef};

use crate::model::class::{Class, Loader};
use crate::model::exception::Result;
use crate::model::guard::{NoCollection, no_collection};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::{known, memory, release};

/// The size of a mirror without static fields; 0 until `java.lang.Class` is loaded.
static BASE_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The classes that were loaded before that.
static WAITING: Mutex<Vec<&'static Class>> = Mutex::new(Vec::new());

pub fn base_size() -> usize {
    BASE_SIZE.load(Relaxed)
}

/// Gives mirrors to `java.lang.Class` and the classes that were loaded for it.
pub fn create_first(class_class: Live<Class>) -> Result<()> {
    BASE_SIZE.store(class_class.dispatch.shape.size as usize, Relaxed);
    let waiting = std::mem::take(&mut *WAITING.lock());
    for class in waiting {
        attach(class.into(), allocate(class)?.expect("mirrors have a size now"), None);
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
pub(super) fn postpone(class: Live<Class>) {
    WAITING.lock().push(class.permanent().expect("a class of the boot loader"));
}

/// Ties a class and its blank mirror to each other. It reaches no safepoint.
pub(super) fn attach(class: Live<Class>, mirror: Handle, protection_domain: Option<Handle>) {
    let shape = &class.dispatch.shape;
    no_collection(|guard| shape.set_mirror(mirror.raw(guard)));
    mirror.set(&known::CLASS_SHAPE, low_address(shape) as i32);
    mirror.set(&known::CLASS_STATIC_REFERENCES, class.layout.static_references as i32);
    mirror.set(&known::CLASS_LOADER, class.loader.object());
    mirror.set(&known::CLASS_MODULE, class.module_object());
    mirror.set(&known::CLASS_COMPONENT, class.component.map(Live::mirror));
    mirror.set(&known::CLASS_PROTECTION_DOMAIN, protection_domain);
    release::complete_mirror(class, mirror);
    for supertype in class.superclass.iter().chain(&class.interfaces) {
        class.keep_alive(*supertype);
    }
}

impl Class {
    pub fn raw_mirror<'guard>(&self, guard: &'guard NoCollection) -> Option<ObjectRef<'guard>> {
        self.dispatch.shape.mirror.slot().object(guard)
    }

    /// Whether the class is never unloaded.
    #[inline]
    pub fn is_permanent(&self) -> bool {
        self.dispatch.shape.life() == Life::Permanent
    }

    pub fn is_unloaded(&self) -> bool {
        self.dispatch.shape.life() == Life::Dead
    }

    /// Whether the class lives at least as long as `loader` does.
    pub fn lives_by(&self, loader: &Loader) -> bool {
        self.is_permanent() || (*self.loader == *loader && self.is_held_by_loader.load(Acquire))
    }

    /// Keeps an object alive for as long as the class is.
    pub fn add_root(&self, object: Option<Handle>) -> &'static ClassRoot {
        no_collection(|guard| self.dispatch.shape.add_root(object.map(|object| object.raw(guard))))
    }

    /// Keeps another class, to which this one's metadata points, alive for as long as this one is.
    pub fn keep_alive(&self, other: Live<Class>) {
        if !other.lives_by(&self.loader) && *other != *self {
            self.add_root(Some(other.mirror()));
        }
    }
}

impl Live<Class> {
    pub fn mirror(self) -> Handle {
        Handle::from_slot(self.dispatch.shape.mirror.slot()).expect("a class in use is alive")
    }

    pub fn protection_domain(self) -> Option<Handle> {
        self.part(Class::element).mirror().get(&known::CLASS_PROTECTION_DOMAIN)
    }
}

//! A class's `java.lang.Class` object, which holds its static fields and decides when it dies.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rjvm_heap::ClassRoot;
use rjvm_heap::memory::low_address;

use crate::base::vm::vm;
use crate::model::class::Class;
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
    std::mem::take(&mut *WAITING.lock()).into_iter().try_for_each(|class| create(class, None))
}

pub fn create(class: &'static Class, protection_domain: Option<Handle>) -> Result<()> {
    if base_size() == 0 {
        WAITING.lock().push(class);
        return Ok(());
    }
    let mirror = memory::new_mirror(class.layout.mirror_size.max(base_size()))?;
    let shape = &class.dispatch.shape;
    vm().heap.add_shape(shape);
    // SAFETY: the reference goes straight into a root.
    shape.set_mirror(unsafe { mirror.raw() });
    mirror.set(&known::CLASS_SHAPE, low_address(shape) as i32);
    mirror.set(&known::CLASS_STATIC_REFERENCES, class.layout.static_references as i32);
    mirror.set(&known::CLASS_LOADER, class.loader.object());
    mirror.set(&known::CLASS_MODULE, class.module_object());
    mirror.set(&known::CLASS_COMPONENT, class.component.map(Class::mirror));
    mirror.set(&known::CLASS_PROTECTION_DOMAIN, protection_domain);
    release::complete_mirror(class, mirror);
    class.superclass.iter().chain(&class.interfaces).for_each(|supertype| class.keep_alive(supertype));
    Ok(())
}

impl Class {
    pub fn mirror(&'static self) -> Handle {
        Handle::from_slot(self.dispatch.shape.mirror.slot()).expect("a class in use is alive")
    }

    /// Whether the class is never unloaded.
    pub fn is_permanent(&self) -> bool {
        self.dispatch.shape.pinned.load(Relaxed)
    }

    pub fn is_unloaded(&'static self) -> bool {
        !self.is_permanent() && self.dispatch.shape.mirror.slot().get().is_none()
    }

    /// Keeps an object alive for as long as the class is.
    pub fn add_root(&self, object: Option<Handle>) -> &'static ClassRoot {
        // SAFETY: the reference goes straight into a root.
        self.dispatch.shape.add_root(object.map(|object| unsafe { object.raw() }))
    }

    /// Keeps another class, to which this one's metadata points, alive for as long as this one is.
    pub fn keep_alive(&self, other: &'static Class) {
        let lives_by_loader = other.loader == self.loader && !other.is_hidden && !other.is_array();
        if !other.is_permanent() && !lives_by_loader && other != self {
            self.add_root(Some(other.mirror()));
        }
    }

    pub fn protection_domain(&'static self) -> Option<Handle> {
        self.element().mirror().get(&known::CLASS_PROTECTION_DOMAIN)
    }
}

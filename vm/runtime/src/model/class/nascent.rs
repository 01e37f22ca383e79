//! The first stage of a class's [`Life`](rjvm_heap::Life): being defined.

use std::sync::atomic::Ordering::Release;

use rjvm_heap::Lifespan;

use super::mirror;
use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;

/// A class that is being defined. It can be looked at, but a loader, a link or another class can only be given what
/// [`Nascent::finish`] returns, so no other thread sees a class that is not whole. If it is dropped, the class
/// never existed.
pub struct Nascent {
    class: Live<Class>,
    /// Not yet tied to the class. The few classes that are loaded before `java.lang.Class` get theirs later.
    mirror: Option<Handle>,
}

impl Nascent {
    /// Does all that can fail or collect.
    pub(super) fn new(class: Class) -> Result<Nascent> {
        let mirror = mirror::allocate(&class)?;
        // SAFETY: its metadata lasts while its loader does, and then while the mirror's handle does.
        let class = unsafe { Live::new(class.metadata().keep(class)) };
        class.dispatch.owner.store(class.address(), Release);
        Ok(Nascent { class, mirror })
    }

    /// Makes the class whole, and live or permanent. It reaches no safepoint, so it may run under the lock that
    /// decides which of several threads' classes is published.
    pub fn finish(self, lifespan: Lifespan, protection_domain: Option<Handle>) -> Live<Class> {
        no_collection(|_| {
            vm().heap.add_shape(&self.class.dispatch.shape, lifespan);
            match self.mirror {
                Some(blank) => mirror::attach(self.class, blank, protection_domain),
                None => mirror::postpone(self.class),
            }
        });
        self.class
    }
}

impl std::ops::Deref for Nascent {
    type Target = Class;

    fn deref(&self) -> &Class {
        &self.class
    }
}

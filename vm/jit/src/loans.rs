//! What optimized code knows of objects and classes that may die before it.
//!
//! Code may guess a call site's target, or a receiver whose class belongs to another loader. It must not keep either
//! alive, or a server would leak each application that it undeploys. So it takes a *loan*: from then on its constants are
//! weak roots, and a collection that clears one makes the code [stale](crate::assumptions).
//!
//! A frame that is calling a method leaves stale code before it runs on, and so needs only the constants that it
//! holds. Any other frame keeps them all alive. If every frame did, a pool's idle thread would hold its last task's loader.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use rjvm_heap::{Life, Slot};

use crate::frame::{Frame, Operands};
use crate::optimized::{Optimized, Place, Resumption};
use crate::profile::{MANY, receiver_in};
use crate::{Dispatch, Engine, MethodCode};

/// The two words of a call's profile, of which one at least holds a class that may die first.
struct ForeignReceivers {
    words: &'static [AtomicU32; 2],
    /// The class whose method makes the call.
    holder: &'static Dispatch,
}

static FOREIGN: Mutex<Vec<ForeignReceivers>> = Mutex::new(Vec::new());

fn foreign() -> MutexGuard<'static, Vec<ForeignReceivers>> {
    FOREIGN.lock().expect("a panic ends the process")
}

impl Dispatch {
    /// Whether it is known to be alive for as long as `other` is. Baseline code has its own copy of this test.
    pub(crate) fn outlives(&self, other: &Dispatch) -> bool {
        self.shape.life() == Life::Permanent || std::ptr::eq(self.shape.metadata, other.shape.metadata)
    }

    fn is_dead(&self) -> bool {
        self.shape.life() == Life::Dead
    }
}

/// Puts a class that may die before the calling method into a call's profile.
///
/// # Safety
/// The high half of `method_and_class` is the address of the running method, and the low half that of a receiver's class.
pub(crate) unsafe extern "C" fn record_foreign_receiver(method_and_class: u64, words: &'static [AtomicU32; 2]) {
    let Some(free) = words.iter().find(|word| word.load(Relaxed) == 0) else {
        return words[1].store(MANY, Relaxed);
    };
    // SAFETY: the caller's promise.
    let method = unsafe { MethodCode::at((method_and_class >> 32) as u32) }.expect("a frame has a method");
    foreign().push(ForeignReceivers { words, holder: method.holder });
    free.store(method_and_class as u32, Relaxed);
}

impl ForeignReceivers {
    fn has_dead_class(&self) -> bool {
        // SAFETY: this runs in a pause.
        self.words.iter().filter_map(|word| unsafe { receiver_in(word.load(Relaxed)) }).any(Dispatch::is_dead)
    }
}

impl Engine {
    /// In a pause that has found which objects and classes are dead, before any class's memory is freed. If the
    /// answer is true, each thread must be told to [review its frames](crate::ThreadContext::request_review).
    pub fn forget_the_dead(&self) -> bool {
        foreign().retain(|receivers| {
            if receivers.holder.is_dead() {
                return false;
            }
            let has_lost = receivers.has_dead_class();
            if has_lost {
                // Another guess would have the method compiled again at each redeployment.
                receivers.words[0].store(0, Relaxed);
                receivers.words[1].store(MANY, Relaxed);
            }
            !has_lost
        });
        self.invalidate_broken_loans()
    }
}

impl Frame {
    /// Visits the weak constants that must stay alive for this frame's sake. The slots belong to classes, which
    /// update them.
    pub fn for_each_borrowed(self, mut visit: impl FnMut(Slot)) {
        let Some(inlined) = self.inlined.filter(|inlined| !inlined.code.dependent.loans.is_empty()) else { return };
        let (code, site) = Optimized::at(self.anchor.pc).expect("the frame is optimized");
        let can_leave = self.anchor.operands == Operands::Calling && site.resumption == Resumption::AfterInstruction;
        let is_outermost = std::ptr::eq(inlined.scope, &site.scopes[0]);
        if can_leave {
            // The objects that the code has not made are made when the frame leaves.
            let virtuals = if is_outermost { &*site.virtuals } else { &[] };
            virtuals.iter().for_each(|object| visit(object.class.shape.mirror.slot()));
            let in_fields = virtuals.iter().flat_map(|object| &object.fields).map(|&(_, _, place)| place);
            for place in inlined.scope.places.iter().map(|&(_, place)| place).chain(in_fields) {
                if let Place::Root(address) = place {
                    // SAFETY: the place names a root of the code's class.
                    visit(unsafe { Slot::at(address as usize) });
                }
            }
        } else if is_outermost {
            code.dependent.loans.iter().for_each(|root| visit(root.slot()));
        }
    }
}

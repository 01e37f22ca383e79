//! Objects, references and the heap.

use rjvm_heap::Collection;

use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::memory::collect;
use crate::model::thread::Thread;
use crate::model::{known, string};
use crate::native::boundary::{Entered, Object};

fn refers_to(reference: Handle, object: Object) -> Result<bool> {
    let referent = reference.get(&known::REFERENT);
    Ok(referent.zip(object).map_or(referent.is_none() && object.is_none(), |(referent, object)| referent.is(object)))
}

exports!(
    fn JVM_IHashCode(object: Object) -> Result<i32> {
        Ok(object.map_or(0, Handle::identity_hash))
    }

    fn JVM_InternString(text: Object) -> Result<Object> {
        Ok(text.map(string::intern))
    }

    fn JVM_ReferenceRefersTo(reference: Handle, object: Object) -> Result<bool> {
        refers_to(reference, object)
    }

    fn JVM_PhantomReferenceRefersTo(reference: Handle, object: Object) -> Result<bool> {
        refers_to(reference, object)
    }

    fn JVM_ReferenceClear(reference: Handle) -> Result<()> {
        reference.set(&known::REFERENT, None);
        Ok(())
    }

    fn JVM_GetAndClearReferencePendingList() -> Result<Object> {
        Ok(collect::take_pending_references())
    }

    fn JVM_HasReferencePendingList() -> Result<bool> {
        Ok(!vm().heap.pending().is_empty())
    }

    fn JVM_WaitForReferencePendingList() -> Result<()> {
        collect::wait_for_pending_references();
        Ok(())
    }
);

#[unsafe(no_mangle)]
extern "C" fn JVM_GC() {
    if !vm().options.flags.disable_explicit_gc.is_on() {
        let _entered = Entered::new();
        collect::collect(Collection::Full, "System.gc()");
    }
}

/// The heap's size, at a moment when no collection is changing it.
fn heap() -> rjvm_heap::SpaceUsage {
    let _entered = Entered::new();
    vm().heap.usage().total()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_TotalMemory() -> usize {
    heap().capacity
}

#[unsafe(no_mangle)]
extern "C" fn JVM_FreeMemory() -> usize {
    let (heap, tlab) = (heap(), &Thread::current().context.tlab);
    heap.capacity.saturating_sub(heap.used) + tlab.unused()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_MaxMemory() -> usize {
    heap().max
}

//! Virtual threads and scoped values.

use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;

use crate::model::backtrace::{self, Location};
use crate::model::exception::Result;
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::thread::safepoint::pause_threads;
use crate::model::thread::{Thread, monitor, unblocking};
use crate::model::{known, release};
use crate::native::boundary::{Object, Unused};

exports!(
    fn JVM_CurrentCarrierThread() -> Result<Object> {
        Ok(Thread::current().object())
    }

    fn JVM_SetCurrentThread(carrier: Handle, mounted: Handle) -> Result<()> {
        mounted.store_in(Thread::current().context.mounted_object());
        if release::unmounts_with_monitors() {
            monitor::lock_as((!mounted.is(carrier)).then(|| mounted.get(&known::THREAD_ID)));
        }
        Ok(())
    }

    /// The address of the counter.
    fn JVM_GetNextThreadIdOffset() -> Result<usize> {
        static NEXT: LazyLock<AtomicI64> = LazyLock::new(|| release::second_thread_id().into());
        Ok(NEXT.as_ptr() as usize)
    }

    /// Null for a virtual thread that isn't mounted.
    fn JVM_GetStackTrace(object: Handle) -> Result<Object> {
        let trace = pause_threads("ThreadDump", |world| {
            let of_virtual = || Some(backtrace::shown(world.carrier_of(object)?.mounted_frames().map(Location::of)));
            Thread::of(object).map(backtrace::of_thread).or_else(of_virtual)
        });
        trace.as_deref().map(backtrace::to_elements).transpose()
    }

    fn JVM_ScopedValueCache() -> Result<Object> {
        Ok(Handle::from_slot(Thread::current().context.scoped_values()))
    }

    fn JVM_SetScopedValueCache(_: Unused, cache: Object) -> Result<()> {
        no_collection(|guard| Thread::current().context.scoped_values().set(cache.map(|cache| cache.raw(guard))));
        Ok(())
    }

    fn JVM_TakeVirtualThreadListToUnblock() -> Result<Object> {
        Ok(unblocking::take_all())
    }
);

// The class library searches the stack for bindings only after a VM has cleared them, which this one never does.
answers!(0: JVM_FindScopedValueBindings JVM_EnsureMaterializedForStackWalk_func JVM_RegisterContinuationMethods);
// Events for JVMTI agents and JFR.
answers!(0:
    JVM_VirtualThreadStart JVM_VirtualThreadEnd JVM_VirtualThreadMount JVM_VirtualThreadUnmount JVM_VirtualThreadHideFrames
    JVM_VirtualThreadDisableSuspend JVM_VirtualThreadPinnedEvent JVM_ReportFinalizationComplete
);
answers!(1: JVM_IsContinuationsSupported);

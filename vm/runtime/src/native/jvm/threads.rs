//! `java.lang.Thread`.

use std::time::Duration;

use crate::model::exception::Result;
use crate::model::handle::{Global, Handle};
use crate::model::thread::safepoint::pause_threads;
use crate::model::thread::{Thread, blocking, lifecycle, monitor};
use crate::model::{backtrace, known, memory, release};
use crate::native::boundary::{Object, Unused};

fn sleep(time: i64, nanoseconds_each: u32) -> Result<()> {
    let Ok(time) = u64::try_from(time) else { throw!("IllegalArgumentException", "timeout value is negative") };
    Thread::current().sleep(Duration::from_nanos(time).saturating_mul(nanoseconds_each))
}

exports!(
    fn JVM_StartThread(object: Handle) -> Result<()> {
        Thread::start(object, |object| known::THREAD_RUN.call(args![object]).map(drop))
    }

    fn JVM_CurrentThread() -> Result<Object> {
        Ok(Thread::current().mounted())
    }

    fn JVM_Yield() -> Result<()> {
        blocking(std::thread::yield_now);
        Ok(())
    }

    fn JVM_Sleep(_: Unused, time: i64) -> Result<()> {
        sleep(time, release::sleep_unit())
    }

    fn JVM_SleepNanos(_: Unused, nanoseconds: i64) -> Result<()> {
        sleep(nanoseconds, 1)
    }

    fn JVM_Interrupt(object: Handle) -> Result<()> {
        Thread::of(object).into_iter().for_each(Thread::wake);
        Ok(())
    }

    fn JVM_HoldsLock(_: Unused, object: Handle) -> Result<bool> {
        Ok(monitor::holds(object))
    }

    /// As on HotSpot under Linux, the priority doesn't reach the scheduler.
    fn JVM_SetThreadPriority(object: Handle, priority: i32) -> Result<()> {
        lifecycle::fields_of(object).set(&known::THREAD_PRIORITY, priority);
        Ok(())
    }

    fn JVM_SetNativeThreadName(object: Handle, name: String) -> Result<()> {
        if Thread::current().object().is_some_and(|current| current.is(object)) {
            lifecycle::set_os_name(&name);
        }
        Ok(())
    }

    fn JVM_StopThread(object: Handle, exception: Handle) -> Result<()> {
        match Thread::of(object) {
            Some(thread) => {
                *thread.asynchronous_exception.lock() = Some(Global::strong(exception));
                thread.context.request_poll();
                thread.wake();
            }
            None => object.set(&known::THREAD_STILLBORN, true),
        }
        Thread::current().poll()
    }

    fn JVM_SuspendThread(object: Handle) -> Result<()> {
        // The safepoint makes sure that the thread has stopped by the time this returns.
        pause_threads("ThreadSuspend", |_| {
            Thread::of(object).into_iter().for_each(|thread| thread.set_suspended(true))
        });
        Thread::current().poll()
    }

    fn JVM_ResumeThread(object: Handle) -> Result<()> {
        Thread::of(object).into_iter().for_each(|thread| thread.set_suspended(false));
        Ok(())
    }

    fn JVM_GetAllThreads() -> Result<Handle> {
        let objects: Vec<_> = Thread::all().iter().filter_map(|thread| thread.object()).collect();
        memory::array_of(known::THREAD.get(), &objects, |&object| Ok(object))
    }

    fn JVM_DumpThreads(_: Unused, threads: Handle) -> Result<Handle> {
        let trace = |index| Thread::of(threads.element(index).object()?).map(backtrace::of_thread);
        let traces: Vec<_> = pause_threads("ThreadDump", |_| (0..threads.length()).map(trace).collect());
        memory::array_of(known::STACK_TRACE_ELEMENT.load()?.array()?, &traces, |trace| {
            trace.as_deref().map(backtrace::to_elements).transpose()
        })
    }
);

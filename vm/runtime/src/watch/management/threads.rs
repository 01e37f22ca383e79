//! `ThreadMXBean`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::descriptor::Kind;

use crate::base::machine;
use crate::base::vm::vm;
use crate::model::backtrace::{self, Location};
use crate::model::class::{Class, Loader};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::thread::Thread;
use crate::model::thread::safepoint::{World, stop_the_world};
use crate::model::{known, memory};
use crate::native::boundary::Object;
use crate::watch::thread_dump;

pub static MEASURES_CPU_TIME: AtomicBool = AtomicBool::new(true);

pub static MEASURES_CONTENTION: AtomicBool = AtomicBool::new(false);

struct Snapshot {
    thread: Handle,
    status: i32,
    obstacle: [Object; 2],
    /// Of blocking and of waiting: the count, and the milliseconds.
    tallies: [(i64, i64); 2],
    stack: Vec<Location>,
    monitors: Vec<(Handle, Option<usize>)>,
    synchronizers: Vec<Handle>,
}

#[derive(Clone, Copy)]
struct Wanted {
    depth: i32,
    monitors: bool,
    synchronizers: bool,
}

/// Zero is the current thread.
fn with_id(threads: &[Arc<Thread>], id: i64) -> Option<&Arc<Thread>> {
    threads.iter().find(|thread| match id {
        0 => thread.address() == Thread::current().address(),
        _ => thread.object().is_some_and(|object| object.get(&known::THREAD_ID) == id),
    })
}

fn ids(array: Handle) -> impl Iterator<Item = i64> {
    (0..array.length()).map(move |index| array.element(index).bits() as i64)
}

/// Each `java.util.concurrent` lock that is held, with its owner.
fn owned_synchronizers(_: &World) -> Vec<(Handle, Handle)> {
    let Some(base) = Loader::boot().loaded(known::OWNABLE_SYNCHRONIZER.0) else { return Vec::new() };
    // SAFETY: the world is stopped.
    let locks =
        unsafe { vm().heap.objects() }.filter(|&object| Class::of(rjvm_jit::Dispatch::of(object)).is_subtype_of(base));
    locks.map(Handle::new).filter_map(|lock| Some((lock, lock.get(&known::SYNCHRONIZER_OWNER)?))).collect()
}

fn snapshots(chosen: Object, wanted: Wanted) -> Vec<Option<Snapshot>> {
    stop_the_world(|world| {
        let synchronizers = if wanted.synchronizers { owned_synchronizers(world) } else { Vec::new() };
        let snapshot = |thread: &Arc<Thread>| {
            let (object, status) = (thread.object()?, thread_dump::status(thread));
            let obstacle = thread_dump::obstacle(world, thread)
                .filter(|_| status != crate::model::thread::Status::Runnable as i32);
            let mut stack = backtrace::of_thread(thread);
            stack.truncate(wanted.depth as u32 as usize);
            let is_in_stack =
                |lock: &(Handle, Option<usize>)| wanted.monitors && lock.1.is_none_or(|depth| depth < stack.len());
            Some(Snapshot {
                thread: object,
                status: status | if thread.is_suspended.load(Relaxed) { 0x10_0000 } else { 0 },
                obstacle: [obstacle.map(|(lock, _)| lock), obstacle.and_then(|(_, owner)| owner?.object())],
                tallies: [thread.blocked.read(), thread.waited.read()].map(|(count, time)| {
                    (count as i64, if MEASURES_CONTENTION.load(Relaxed) { time.as_millis() as i64 } else { -1 })
                }),
                monitors: thread_dump::locks(thread).into_iter().filter(is_in_stack).collect(),
                synchronizers: synchronizers
                    .iter()
                    .filter(|(_, owner)| owner.is(object))
                    .map(|&(lock, _)| lock)
                    .collect(),
                stack,
            })
        };
        match chosen {
            Some(chosen) => ids(chosen).map(|id| with_id(&world.threads, id).and_then(snapshot)).collect(),
            None => world.threads.iter().filter_map(snapshot).map(Some).collect(),
        }
    })
}

fn infos(chosen: Object, wanted: Wanted) -> Result<Handle> {
    let info = |snapshot: &Snapshot| {
        let objects = known::OBJECT.get();
        known::NEW_THREAD_INFO.construct(args![
            snapshot.thread,
            snapshot.status,
            snapshot.obstacle[0],
            snapshot.obstacle[1],
            snapshot.tallies[0].0,
            snapshot.tallies[0].1,
            snapshot.tallies[1].0,
            snapshot.tallies[1].1,
            backtrace::to_elements(&snapshot.stack)?,
            memory::array_of(objects, &snapshot.monitors, |lock| Ok(lock.0))?,
            memory::array_of(Class::primitive(Kind::Int), &snapshot.monitors, |lock| Ok(lock
                .1
                .map_or(-1, |depth| depth as i32)))?,
            memory::array_of(objects, &snapshot.synchronizers, |&lock| Ok(lock))?,
        ])
    };
    memory::array_of(known::THREAD_INFO.load()?, &snapshots(chosen, wanted), |snapshot| {
        snapshot.as_ref().map(info).transpose()
    })
}

fn deadlocks(with_synchronizers: bool) -> Result<Object> {
    let threads: Vec<_> = stop_the_world(|world| {
        thread_dump::deadlocked(world, with_synchronizers).iter().map(|thread| thread.object()).collect()
    });
    (!threads.is_empty()).then(|| memory::array_of(known::THREAD.get(), &threads, |&thread| Ok(thread))).transpose()
}

/// In nanoseconds, or -1 for a thread that has ended.
fn cpu_time(id: i64, with_system: bool) -> i64 {
    // Linux encodes a thread's clocks in its id: 2 is all of its time, 1 its user time, and 4 means a thread.
    let clock = |thread: &Arc<Thread>| !thread.os_id.load(Relaxed) << 3 | 4 | if with_system { 2 } else { 1 };
    with_id(&Thread::all(), id).map(clock).and_then(machine::clock).map_or(-1, |time| time.as_nanos() as i64)
}

natives!(
    fn get_thread_info(chosen: Handle, depth: i32, out: Handle) -> Result<i32> {
        let infos = infos(Some(chosen), Wanted { depth, monitors: false, synchronizers: false })?;
        memory::copy::array_copy(infos, 0, out, 0, infos.length() as i32).map(|()| 0)
    }

    fn dump_threads(chosen: Object, monitors: bool, synchronizers: bool, depth: i32) -> Result<Handle> {
        infos(chosen, Wanted { depth, monitors, synchronizers })
    }

    fn find_monitor_deadlocks() -> Result<Object> {
        deadlocks(false)
    }

    fn find_deadlocks(monitors_only: bool) -> Result<Object> {
        deadlocks(!monitors_only)
    }

    fn get_cpu_time(id: i64) -> Result<i64> {
        Ok(cpu_time(id, true))
    }

    fn get_cpu_time_of_kind(id: i64, with_system: bool) -> Result<i64> {
        Ok(cpu_time(id, with_system))
    }

    fn get_cpu_times(chosen: Handle, out: Handle, with_system: bool) -> Result<()> {
        ids(chosen).enumerate().for_each(|(index, id)| out.set_element(index, cpu_time(id, with_system)));
        Ok(())
    }
);

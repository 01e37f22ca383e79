//! What JDK 25's thread dumps to a file ask of the VM about one thread, which may be virtual.

use super::thread_dump::{self, Lock};
use crate::model::backtrace::{self, Location};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::thread::monitor::holders::Holders;
use crate::model::thread::safepoint::{World, pause_threads};
use crate::model::thread::{Status, Thread, continuation};
use crate::model::{known, memory};
use crate::native::boundary::Object;

/// The ordinals of the class library's `BlockerLockType`.
#[derive(Clone, Copy)]
enum Blocker {
    Park,
    Entering,
    Waiting,
}

#[derive(Default)]
struct Snapshot {
    stack: Vec<Location>,
    carrier: Option<Handle>,
    locks: Vec<Lock>,
    /// One that it is entering or waiting on.
    monitor: Option<Handle>,
}

fn contended(thread: &Thread) -> Option<Handle> {
    thread.contended.lock().as_ref().map(|monitor| monitor.object())
}

fn take(world: &World, object: Handle) -> Option<Snapshot> {
    if let Some(thread) = Thread::of(object) {
        let (stack, locks) = (backtrace::of_thread(thread), thread_dump::locks(&Holders::of(world), thread));
        return Some(Snapshot { stack, carrier: None, locks, monitor: contended(thread) });
    }
    if let Some(carrier) = world.carrier_of(object) {
        let stack = backtrace::shown(carrier.mounted_frames().map(Location::of));
        return Some(Snapshot { stack, carrier: carrier.object(), monitor: contended(carrier), locks: Vec::new() });
    }
    let frozen = known::MOUNTABLE_THREAD.is(&object.class()).then(|| object.get(&known::VIRTUAL_CONTINUATION))??;
    let monitor = frozen.get(&known::CONTINUATION_CHUNK).and_then(|chunk| chunk.get(&known::CHUNK_MONITOR));
    let stack = backtrace::shown(continuation::frozen_frames(frozen).into_iter());
    Some(Snapshot { stack, monitor, ..Snapshot::default() })
}

/// A `ThreadSnapshot`, unless the thread has ended.
fn of(object: Handle) -> Result<Option<Handle>> {
    use Status::*;
    let state = known::THREAD_STATE.call(args![object])?.non_null()?.get(&known::ENUM_ORDINAL);
    // By the ordinals of `Thread.State`, of which the first is for a new thread.
    let status = [Runnable, Runnable, Blocked, Waiting, TimedWaiting].get(state as usize).copied();
    let Some((status, taken)) = status.zip(pause_threads("ThreadDump", |world| take(world, object))) else {
        return Ok(None);
    };
    let on_monitor = if matches!(status, Blocked) { Blocker::Entering } else { Blocker::Waiting };
    let parked = object.get(&known::THREAD_PARK_BLOCKER).map(|blocker| (Blocker::Park, blocker));

    let snapshot = known::THREAD_SNAPSHOT.initialized()?.instantiate()?;
    snapshot.set(&known::SNAPSHOT_NAME, object.get(&known::THREAD_NAME));
    snapshot.set(&known::SNAPSHOT_STATUS, status as i32);
    snapshot.set(&known::SNAPSHOT_CARRIER, taken.carrier);
    snapshot.set(
        &known::SNAPSHOT_STACK,
        known::FORMAT_ELEMENTS.call(args![backtrace::to_elements(&taken.stack)?])?.object(),
    );
    if let Some((kind, blocker)) = taken.monitor.map(|monitor| (on_monitor, monitor)).or(parked) {
        snapshot.set(&known::SNAPSHOT_BLOCKER_KIND, kind as i32);
        snapshot.set(&known::SNAPSHOT_BLOCKER, blocker);
    }
    let class = known::SNAPSHOT_LOCK.initialized()?;
    let locks = memory::array_of(class, &taken.locks, |&Lock { object: locked, depth }| {
        let lock = class.instantiate()?;
        lock.set(&known::LOCK_DEPTH, depth.map_or(-1, |depth| depth as i32));
        lock.set(&known::LOCK_OBJECT, locked);
        Ok(lock)
    })?;
    snapshot.set(&known::SNAPSHOT_LOCKS, locks);
    Ok(Some(snapshot))
}

exports!(
    fn JVM_CreateThreadSnapshot(object: Handle) -> Result<Object> {
        of(object)
    }
);

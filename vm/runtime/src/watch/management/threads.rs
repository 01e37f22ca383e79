//! `ThreadMXBean`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;

use crate::base::machine;
use crate::model::backtrace::{self, Location};
use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::thread::monitor::holders::{Holders, NeedsPause};
use crate::model::thread::safepoint::pause_threads;
use crate::model::thread::waiting::Tally;
use crate::model::thread::{Status, Thread, lifecycle};
use crate::model::{known, memory};
use crate::native::boundary::Object;
use crate::watch::thread_dump::{self, Lock, Obstacle};

pub static MEASURES_CPU_TIME: AtomicBool = AtomicBool::new(true);

pub static MEASURES_ALLOCATION: AtomicBool = AtomicBool::new(true);

pub static MEASURES_CONTENTION: AtomicBool = AtomicBool::new(false);

/// The flag in a `ThreadInfo`'s state for a thread that `Thread.suspend` has stopped.
const SUSPENDED: i32 = 0x10_0000;
const IN_NATIVE: i32 = 0x40_0000;

struct Snapshot {
    thread: Handle,
    status: i32,
    obstacle: Object,
    obstacle_holder: Object,
    blocked: Pauses,
    waited: Pauses,
    stack: Vec<Location>,
    monitors: Vec<Lock>,
    synchronizers: Vec<Handle>,
}

struct Pauses {
    count: i64,
    /// -1 unless contention is measured.
    milliseconds: i64,
}

impl Pauses {
    fn of(tally: &Tally) -> Pauses {
        let (count, time) = tally.read();
        let milliseconds = if MEASURES_CONTENTION.load(Relaxed) { time.as_millis() as i64 } else { -1 };
        Pauses { count: count as i64, milliseconds }
    }
}

impl Snapshot {
    /// With no stack and no locks.
    fn brief(thread: &Thread, obstacle: Option<Obstacle>) -> Option<Snapshot> {
        let status = thread_dump::status(thread);
        let obstacle = obstacle.filter(|_| status != Status::Runnable as i32);
        let flag = |is_set: &AtomicBool, flag: i32| if is_set.load(Relaxed) { flag } else { 0 };
        Some(Snapshot {
            thread: thread.object()?,
            status: status | flag(&thread.is_suspended, SUSPENDED) | flag(&thread.is_in_native, IN_NATIVE),
            obstacle: obstacle.map(|obstacle| obstacle.object),
            obstacle_holder: obstacle.and_then(|obstacle| obstacle.holder?.object()),
            blocked: Pauses::of(&thread.blocked),
            waited: Pauses::of(&thread.waited),
            stack: Vec::new(),
            monitors: Vec::new(),
            synchronizers: Vec::new(),
        })
    }

    /// The same, while the thread runs.
    fn without_pause(id: i64) -> Result<Option<Snapshot>, NeedsPause> {
        let Some(thread) = with_id(id) else { return Ok(None) };
        let Some(monitor) = thread.contended.lock().clone() else {
            return Ok(Snapshot::brief(thread, thread_dump::park_obstacle(thread)));
        };
        let holder = monitor.holder()?;
        Ok(Snapshot::brief(thread, Some(Obstacle { object: monitor.object(), holder })))
    }
}

#[derive(Clone, Copy)]
struct Wanted {
    depth: i32,
    monitors: bool,
    synchronizers: bool,
}

/// Zero is the current thread.
fn with_id<'a>(id: i64) -> Option<&'a Thread> {
    if id == 0 { Some(Thread::current()) } else { Thread::with_id(id) }
}

fn ids(array: Handle) -> impl Iterator<Item = i64> {
    (0..array.length()).map(move |index| array.element(index).bits() as i64)
}

fn snapshots(chosen: Object, wanted: Wanted) -> Vec<Option<Snapshot>> {
    // Monitoring tools ask for each thread's state in turn, and a pause costs as much as there are threads.
    if let (Some(chosen), Wanted { depth: 0, monitors: false, synchronizers: false }) = (chosen, wanted)
        && let Ok(snapshots) = ids(chosen).map(Snapshot::without_pause).collect()
    {
        return snapshots;
    }
    pause_threads("ThreadDump", |world| {
        let holders = Holders::of(world);
        let synchronizers =
            if wanted.synchronizers { thread_dump::owned_synchronizers(world) } else { HashMap::default() };
        let snapshot = |thread: &Thread| {
            let mut snapshot = Snapshot::brief(thread, thread_dump::obstacle(&holders, thread))?;
            snapshot.stack = backtrace::of_thread(thread);
            snapshot.stack.truncate(wanted.depth as u32 as usize);
            if wanted.monitors {
                snapshot.monitors = thread_dump::locks(&holders, thread);
                snapshot.monitors.retain(|lock| lock.depth.is_none_or(|depth| depth < snapshot.stack.len()));
            }
            snapshot.synchronizers = synchronizers.get(&thread.address()).cloned().unwrap_or_default();
            Some(snapshot)
        };
        match chosen {
            Some(chosen) => ids(chosen).map(|id| with_id(id).and_then(snapshot)).collect(),
            None => world.threads.iter().filter_map(|thread| snapshot(thread)).map(Some).collect(),
        }
    })
}

fn infos(chosen: Object, wanted: Wanted) -> Result<Handle> {
    let info = |snapshot: &Snapshot| {
        let objects = known::OBJECT.get();
        let depth = |lock: &Lock| Ok(lock.depth.map_or(-1, |depth| depth as i32));
        known::NEW_THREAD_INFO.construct(args![
            snapshot.thread,
            snapshot.status,
            snapshot.obstacle,
            snapshot.obstacle_holder,
            snapshot.blocked.count,
            snapshot.blocked.milliseconds,
            snapshot.waited.count,
            snapshot.waited.milliseconds,
            backtrace::to_elements(&snapshot.stack)?,
            memory::array_of(objects, &snapshot.monitors, |lock| Ok(lock.object))?,
            memory::array_of(Class::primitive(Kind::Int), &snapshot.monitors, depth)?,
            memory::array_of(objects, &snapshot.synchronizers, |&lock| Ok(lock))?,
        ])
    };
    memory::array_of(known::THREAD_INFO.load()?, &snapshots(chosen, wanted), |snapshot| {
        snapshot.as_ref().map(info).transpose()
    })
}

fn deadlocks(with_synchronizers: bool) -> Result<Object> {
    let threads: Vec<_> = pause_threads("ThreadDump", |world| {
        thread_dump::deadlocked(world, &Holders::of(world), with_synchronizers)
            .iter()
            .map(|thread| thread.object())
            .collect()
    });
    (!threads.is_empty()).then(|| memory::array_of(known::THREAD.get(), &threads, |&thread| Ok(thread))).transpose()
}

/// In nanoseconds, or -1 for a thread that has ended.
fn cpu_time(id: i64, with_system: bool) -> i64 {
    // Linux encodes a thread's clocks in its id: 2 is all of its time, 1 its user time, and 4 means a thread.
    let clock = |thread: &Thread| !thread.os_id.load(Relaxed) << 3 | 4 | if with_system { 2 } else { 1 };
    with_id(id).map(clock).and_then(machine::clock).map_or(-1, |time| time.as_nanos() as i64)
}

/// -1 for a thread that has ended.
fn allocated_bytes(id: i64) -> i64 {
    with_id(id).map_or(-1, |thread| thread.context.tlab.allocated() as i64)
}

natives!(
    fn get_allocated_bytes(id: i64) -> Result<i64> {
        Ok(allocated_bytes(id))
    }

    fn get_each_allocated_bytes(chosen: Handle, out: Handle) -> Result<()> {
        ids(chosen).enumerate().for_each(|(index, id)| out.set_element(index, allocated_bytes(id)));
        Ok(())
    }

    fn get_total_allocated_bytes() -> Result<i64> {
        let by_live: usize = Thread::all().iter().map(|thread| thread.context.tlab.allocated()).sum();
        Ok((by_live + lifecycle::ALLOCATED_BY_ENDED.load(Relaxed)) as i64)
    }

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

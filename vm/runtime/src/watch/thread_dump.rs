//! Thread dumps, and who is waiting for whom.

use std::fmt::Write as _;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};
use rjvm_heap::{ObjectRef, Slot};
use rjvm_jit::Dispatch;

use crate::base::vm::{VM_NAME, vm};
use crate::model::backtrace::{self, Location};
use crate::model::class::{Class, Loader};
use crate::model::guard::{NoCollection, no_collection};
use crate::model::handle::Handle;
use crate::model::known;
use crate::model::thread::monitor::holders::Holders;
use crate::model::thread::safepoint::{World, pause_threads};
use crate::model::thread::{Status, Thread};

/// What a thread is blocked, waiting or parked on.
#[derive(Clone, Copy)]
pub struct Obstacle<'a> {
    pub object: Handle,
    pub holder: Option<&'a Thread>,
}

/// The blocker of a thread that is parked, and its owner if it is a lock of `java.util.concurrent`.
pub fn park_obstacle<'a>(thread: &Thread) -> Option<Obstacle<'a>> {
    let object = thread.object()?.get(&known::THREAD_PARK_BLOCKER)?;
    let is_lock = object.class().extends(known::OWNABLE_SYNCHRONIZER.0);
    let owner = if is_lock { object.get(&known::SYNCHRONIZER_OWNER) } else { None };
    Some(Obstacle { object, holder: owner.and_then(Thread::of) })
}

/// Of a stopped thread.
pub fn obstacle<'a>(holders: &Holders<'a>, thread: &Thread) -> Option<Obstacle<'a>> {
    let Some(monitor) = thread.contended.lock().clone() else { return park_obstacle(thread) };
    Some(Obstacle { object: monitor.object(), holder: holders.holder(&monitor) })
}

pub fn status(thread: &Thread) -> i32 {
    thread.fields().map_or(0, |fields| fields.get(&known::THREAD_STATUS))
}

/// The thread that must act before this one can go on.
fn waits_for<'a>(holders: &Holders<'a>, thread: &Thread, with_synchronizers: bool) -> Option<&'a Thread> {
    let holder = obstacle(holders, thread)?.holder?;
    let is_stuck = if thread.contended.lock().is_some() {
        // A thread that has just won a monitor is not waiting for itself.
        status(thread) == Status::Blocked as i32 && holder.address() != thread.address()
    } else {
        with_synchronizers
    };
    is_stuck.then_some(holder)
}

/// The threads that wait for each other in a cycle.
pub fn deadlocked<'a>(world: &'a World, holders: &Holders<'a>, with_synchronizers: bool) -> Vec<&'a Thread> {
    let (mut visited, mut in_cycles) = (HashSet::default(), HashSet::default());
    for start in &world.threads {
        // Each thread waits for one other at most. A path ends at a thread that this one or an earlier one has met.
        let (mut path, mut next) = (Vec::new(), Some(&**start));
        while let Some(thread) = next.filter(|thread| visited.insert(thread.address())) {
            path.push(thread.address());
            next = waits_for(holders, thread, with_synchronizers);
        }
        if let Some(again) = next {
            in_cycles.extend(path.into_iter().skip_while(|&address| address != again.address()));
        }
    }
    world.threads.iter().map(|thread| &**thread).filter(|thread| in_cycles.contains(&thread.address())).collect()
}

/// A monitor that a thread holds.
#[derive(Clone, Copy)]
pub struct Lock {
    pub object: Handle,
    /// Of the shown frame that took it, unless native code did.
    pub depth: Option<usize>,
}

/// Of a stopped thread.
pub fn locks(holders: &Holders, thread: &Thread) -> Vec<Lock> {
    let mut locks: Vec<_> = holders.held_by(thread).into_iter().map(|object| Lock { object, depth: None }).collect();
    no_collection(|guard| find_depths(&mut locks, thread, guard));
    locks
}

fn find_depths(locks: &mut [Lock], thread: &Thread, guard: &NoCollection) {
    let mut unplaced: HashMap<_, _> = locks.iter_mut().map(|lock| (Some(lock.object.raw(guard)), lock)).collect();
    for (depth, (method, frame)) in thread.own_frames().filter(|&frame| Location::of(frame).is_shown()).enumerate() {
        let mut place = |slot: Slot| {
            if let Some(lock) = unplaced.remove(&slot.object(guard)) {
                lock.depth = Some(depth);
            }
        };
        place(frame.lock());
        // A `synchronized` block keeps its object in a local variable.
        let has_block =
            method.code.source.is_some_and(|source| source.code.handlers.iter().any(|handler| handler.catch_type == 0));
        frame.for_each_reference(|index, slot| {
            if has_block && index >= method.code.argument_slots.into() {
                place(slot);
            }
        });
    }
}

/// The locks of `java.util.concurrent` that each thread holds, by its address.
pub fn owned_synchronizers(world: &World) -> HashMap<usize, Vec<Handle>> {
    let mut owned = HashMap::<_, Vec<_>>::default();
    let Some(base) = Loader::boot().loaded(known::OWNABLE_SYNCHRONIZER.0) else { return owned };
    let is_lock = |object: &ObjectRef| Class::of(Dispatch::of(*object)).is_subtype_of(base);
    let locks: Vec<_> = no_collection(|guard| world.objects(guard).filter(is_lock).map(Handle::new).collect());
    for lock in locks {
        if let Some(owner) = lock.get(&known::SYNCHRONIZER_OWNER).and_then(Thread::of) {
            owned.entry(owner.address()).or_default().push(lock);
        }
    }
    owned
}

fn identify(object: Handle) -> String {
    format!("<{:#018x}> (a {})", no_collection(|guard| object.raw(guard).address()), object.class())
}

fn describe(holders: &Holders, thread: &Thread, out: &mut String) -> Option<()> {
    let object = thread.object()?;
    let (state, activity, waiting) = match status(thread) {
        code if code == Status::Sleeping as i32 => ("TIMED_WAITING (sleeping)", "waiting on condition", ""),
        code if code == Status::Waiting as i32 => ("WAITING (on object monitor)", "in Object.wait()", "waiting on"),
        code if code == Status::TimedWaiting as i32 => {
            ("TIMED_WAITING (on object monitor)", "in Object.wait()", "waiting on")
        }
        code if code == Status::Parked as i32 => ("WAITING (parking)", "waiting on condition", "parking to wait for "),
        code if code == Status::TimedParked as i32 => {
            ("TIMED_WAITING (parking)", "waiting on condition", "parking to wait for ")
        }
        code if code == Status::Blocked as i32 => {
            ("BLOCKED (on object monitor)", "waiting for monitor entry", "waiting to lock")
        }
        _ if thread.awaited_class.get().is_some() => ("RUNNABLE", "in Object.wait()", ""),
        _ => ("RUNNABLE", "runnable", ""),
    };
    let fields = thread.fields()?;
    let (id, priority) = (object.get(&known::THREAD_ID), fields.get(&known::THREAD_PRIORITY));
    let daemon = if fields.get(&known::THREAD_DAEMON) { " daemon" } else { "" };
    let (address, os_id) = (thread.address(), thread.os_id.load(Relaxed));
    _ = writeln!(
        out,
        "\"{}\" #{id}{daemon} prio={priority} os_prio=0 tid={address:#018x} nid={os_id:#x} {activity}",
        thread.name()
    );
    _ = writeln!(out, "   java.lang.Thread.State: {state}");
    let mut locks = locks(holders, thread);
    locks.retain(|lock| lock.depth.is_some());
    locks.sort_by_key(|lock| lock.depth);
    let mut locks = locks.into_iter().peekable();
    for (depth, location) in thread.own_frames().map(Location::of).filter(Location::is_shown).enumerate() {
        out.push_str(&backtrace::frame_line(location));
        if depth == 0
            && !waiting.is_empty()
            && let Some(obstacle) = obstacle(holders, thread)
        {
            _ = writeln!(out, "\t- {waiting} {}", identify(obstacle.object));
        }
        if let Some(class) = thread.awaited_class.get().filter(|_| depth == 0) {
            _ = writeln!(out, "\t- waiting on the Class initialization monitor for {class}");
        }
        while let Some(lock) = locks.next_if(|lock| lock.depth == Some(depth)) {
            _ = writeln!(out, "\t- locked {}", identify(lock.object));
        }
    }
    writeln!(out).ok()
}

fn describe_synchronizers(owned: &[Handle], out: &mut String) {
    out.push_str("   Locked ownable synchronizers:\n");
    for &lock in owned {
        _ = writeln!(out, "\t- {}", identify(lock));
    }
    out.push_str(if owned.is_empty() { "\t- None\n\n" } else { "\n" });
}

/// Every thread's stack, and any deadlock. Finding the synchronizers takes a walk of the heap.
pub fn all_threads(with_synchronizers: bool) -> String {
    let mut out = format!(
        "{}\nFull thread dump {} ({}):\n\n",
        jiff::ZonedDateTime::now().strftime("%F %T"),
        VM_NAME,
        vm().jdk.version
    );
    pause_threads("PrintThreads", |world| {
        let holders = Holders::of(world);
        let synchronizers = with_synchronizers.then(|| owned_synchronizers(world));
        for thread in &world.threads {
            if let Some(((), owned)) = describe(&holders, thread, &mut out).zip(synchronizers.as_ref()) {
                describe_synchronizers(owned.get(&thread.address()).map_or(&[], Vec::as_slice), &mut out);
            }
        }
        let deadlocked = deadlocked(world, &holders, true);
        if !deadlocked.is_empty() {
            out.push_str("Found one Java-level deadlock:\n=============================\n");
        }
        for thread in deadlocked {
            if let Some(Obstacle { object, holder: Some(owner) }) = obstacle(&holders, thread) {
                _ = writeln!(
                    out,
                    "\"{}\":\n  waiting to lock {},\n  which is held by \"{}\"\n",
                    thread.name(),
                    identify(object),
                    owner.name()
                );
            }
        }
    });
    out
}

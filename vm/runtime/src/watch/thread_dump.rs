//! Thread dumps, and who is waiting for whom.

use std::fmt::Write as _;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::vm::{VM_NAME, vm};
use crate::model::backtrace::{self, Location};
use crate::model::handle::Handle;
use crate::model::known;
use crate::model::thread::safepoint::{World, stop_the_world};
use crate::model::thread::{Status, Thread, monitor};

/// The object that a stopped thread is blocked, waiting or parked on, and the thread that holds it.
pub fn obstacle<'a>(world: &'a World, thread: &Thread) -> Option<(Handle, Option<&'a Arc<Thread>>)> {
    if let Some(monitor) = thread.contended.lock().clone() {
        return Some((
            Handle::from_slot(monitor.slot())?,
            world.threads.iter().find(|other| monitor.is_held_by(other)),
        ));
    }
    let blocker = thread.object()?.get(&known::THREAD_PARK_BLOCKER)?;
    let owner = blocker
        .class()
        .extends(known::OWNABLE_SYNCHRONIZER.0)
        .then(|| blocker.get(&known::SYNCHRONIZER_OWNER))
        .flatten();
    Some((
        blocker,
        owner
            .and_then(|owner| world.threads.iter().find(|other| other.object().is_some_and(|object| object.is(owner)))),
    ))
}

pub fn status(thread: &Thread) -> i32 {
    thread.fields().map_or(0, |fields| fields.get(&known::THREAD_STATUS))
}

/// The threads that wait for each other in a cycle.
pub fn deadlocked(world: &World, with_synchronizers: bool) -> Vec<&Arc<Thread>> {
    let waits_for = |thread: &&Arc<Thread>| {
        let is_stuck = if thread.contended.lock().is_some() {
            status(thread) == Status::Blocked as i32
        } else {
            with_synchronizers
        };
        // A thread that has just won a monitor is not waiting for itself.
        let is_other = |owner: &&Arc<Thread>| thread.contended.lock().is_none() || !Arc::ptr_eq(owner, thread);
        obstacle(world, thread).filter(|_| is_stuck)?.1.filter(is_other)
    };
    let is_in_cycle = |start: &&Arc<Thread>| {
        std::iter::successors(waits_for(start), waits_for)
            .take(world.threads.len())
            .any(|thread| Arc::ptr_eq(thread, start))
    };
    world.threads.iter().filter(is_in_cycle).collect()
}

/// The monitors that a stopped thread holds, each with the depth of the shown frame that took it.
pub fn locks(thread: &Thread) -> Vec<(Handle, Option<usize>)> {
    let mut locks: Vec<_> = monitor::held_by(thread).into_iter().map(|object| (object, None)).collect();
    for (depth, (method, frame)) in thread.own_frames().filter(|&frame| Location::of(frame).is_shown()).enumerate() {
        // A `synchronized` block keeps its object in a local variable.
        let has_block =
            method.code.source.is_some_and(|source| source.code.handlers.iter().any(|handler| handler.catch_type == 0));
        let mut held = vec![frame.lock().get()];
        frame.for_each_reference(|index, slot| {
            held.extend((has_block && index >= method.code.argument_slots.into()).then(|| slot.get()))
        });
        for (_, place) in
            locks.iter_mut().filter(|(object, place)| place.is_none() && held.contains(&object.slot().get()))
        {
            *place = Some(depth);
        }
    }
    locks
}

fn identify(object: Handle) -> String {
    format!("<{:#018x}> (a {})", object.slot().get().map_or(0, |object| object.address()), object.class())
}

fn describe(world: &World, thread: &Thread, out: &mut String) -> Option<()> {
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
    let locks = locks(thread);
    for (depth, location) in thread.own_frames().map(Location::of).filter(Location::is_shown).enumerate() {
        out.push_str(&backtrace::frame_line(location));
        if let Some((object, _)) = obstacle(world, thread).filter(|_| depth == 0 && !waiting.is_empty()) {
            _ = writeln!(out, "\t- {waiting} {}", identify(object));
        }
        locks
            .iter()
            .filter(|lock| lock.1 == Some(depth))
            .for_each(|lock| _ = writeln!(out, "\t- locked {}", identify(lock.0)));
    }
    writeln!(out).ok()
}

/// Every thread's stack, and any deadlock.
pub fn all_threads() -> String {
    let mut out = format!(
        "{}\nFull thread dump {} ({}):\n\n",
        jiff::ZonedDateTime::now().strftime("%F %T"),
        VM_NAME,
        vm().jdk.version
    );
    stop_the_world(|world| {
        world.threads.iter().for_each(|thread| _ = describe(world, thread, &mut out));
        let deadlocked = deadlocked(world, true);
        if !deadlocked.is_empty() {
            out.push_str("Found one Java-level deadlock:\n=============================\n");
        }
        for thread in deadlocked {
            if let Some((object, Some(owner))) = obstacle(world, thread) {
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

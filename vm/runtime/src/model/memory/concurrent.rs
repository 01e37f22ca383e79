//! The thread that takes the concurrent collector through its cycles. It counts as running while it
//! works, and polls between steps, so that every safepoint finds the heap still.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rjvm_heap::{Collection, Heap, Usage};

use super::collect;
use super::collector::{Collector, Family};
use crate::base::vm::vm;
use crate::model::class::unloading;
use crate::model::events::{self, CyclePause, Recording};
use crate::model::exception::{self, Result};
use crate::model::thread::safepoint::stop_the_world_for;
use crate::model::thread::{Thread, blocking, monitor};

/// Large objects enter the old generation with no collection to announce them.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

static IS_CALLED: Mutex<bool> = Mutex::new(false);
static IS_DEMANDED: AtomicBool = AtomicBool::new(false);
static CALLED: Condvar = Condvar::new();

pub fn start() -> Result<()> {
    if Collector::current().family != Family::Concurrent {
        return Ok(());
    }
    Thread::start_service("CMS Main Thread", || {
        loop {
            blocking(|| {
                let mut is_called = IS_CALLED.lock();
                CALLED.wait_while_for(&mut is_called, |is_called| !*is_called, CHECK_INTERVAL);
                *is_called = false;
            });
            if IS_DEMANDED.swap(false, Relaxed) || vm().heap.wants_cycle() {
                cycle(&vm().heap);
            }
        }
    })
}

/// Has the thread look at the old generation.
pub fn call() {
    *IS_CALLED.lock() = true;
    CALLED.notify_one();
}

/// Has a cycle run, however empty the old generation is.
pub fn demand_cycle() {
    IS_DEMANDED.store(true, Relaxed);
    call();
}

fn cycle(heap: &Heap) {
    let steps = |step: fn(&Heap) -> bool| {
        while step(heap) {
            // A cycle that has begun must end, so this thread can't be stopped.
            if Thread::current().poll().is_err() {
                exception::take();
            }
        }
    };
    let mut recording = stop_the_world_for("CMS_Initial_Mark", |world| {
        (events::upper_floors().withdraw_compilations)();
        monitor::deflate_old(world);
        let mut recording = events::watcher().cycle_started();
        recording.pause(CyclePause::InitialMark, &mut |recording| {
            // SAFETY: the world is stopped, and `run` retires the buffers and shows every root.
            collect::run(world, recording, |host, _| unsafe { heap.initial_mark(host) })
        });
        recording
    });
    recording.concurrently("Mark", &|| steps(Heap::mark_some));
    let is_marked = heap.is_marking()
        && stop_the_world_for("CMS_Final_Remark", |world| {
            // All of Eden is a root of the remark. A scavenge pays if little of it tends to survive.
            let Usage { eden, from, .. } = heap.usage();
            if heap.is_marking() && eden.used > eden.capacity / 16 && from.used < from.capacity / 2 {
                collect::collect_in(world, Collection::Young, "CMS Final Remark");
            }
            let mut remark = |recording: &mut dyn Recording| {
                // SAFETY: as above.
                collect::run(world, recording, |host, observer| unsafe { heap.remark(host, observer) })
            };
            heap.is_marking().then(|| recording.pause(CyclePause::Remark, &mut remark)).is_some()
        });
    if is_marked {
        recording.concurrently("Sweep", &|| steps(Heap::sweep_some));
        if unloading::has_released() || recording.walks_old_generation() {
            stop_the_world_for("CMS_Purge", |world| {
                unloading::free_released();
                collect::review_sites(world, &*recording, false);
            });
        }
        recording.cycle_ended();
    }
}

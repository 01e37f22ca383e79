//! The one enumeration of roots, which serves the collectors and the dump writer.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_heap::{Extent, Host, Slot, Stacks};

use crate::base::vm::vm;
use crate::model::class::{loader, unloading};
use crate::model::handle::{JNI_GLOBALS, VM_ROOTS, WEAK_ROOTS};
use crate::model::thread::safepoint::World;
use crate::model::thread::{Thread, monitor};
use crate::model::{events, string};

/// Why an object is a root. A thread is named by its index in the [`World`].
#[derive(Clone, Copy)]
pub enum Root {
    Thread(usize),
    /// A local variable or an operand of the frame at this depth.
    Frame {
        thread: usize,
        depth: usize,
    },
    /// The class of a method that is running, or a weak constant of its code.
    RunningCode {
        thread: usize,
        depth: usize,
    },
    /// A handle of native code or the runtime, or a pending exception.
    Local(usize),
    Monitor,
    JniGlobal,
    Vm,
}

/// Classes that are never unloaded are roots too, but the heap knows those.
pub fn for_each_root(world: &World, extent: Extent, mut visit: impl FnMut(Root, Slot)) {
    for (index, thread) in world.threads.iter().enumerate() {
        for_each_root_of(thread, index, extent, &mut visit);
    }
    for_each_shared_root(extent, visit);
}

fn for_each_root_of(thread: &Thread, index: usize, extent: Extent, mut visit: impl FnMut(Root, Slot)) {
    let context = &thread.context;
    visit(Root::Thread(index), context.thread_object());
    for (depth, (method, frame)) in thread.frames().enumerate() {
        frame.for_each_reference(|_, slot| visit(Root::Frame { thread: index, depth }, slot));
        visit(Root::Monitor, frame.lock());
        // A class's own roots are updated with the class, so these are copies.
        let mut keep = |root: Slot| {
            let mut copy = root.bits();
            // SAFETY: the variable holds a reference for as long as the visit lasts.
            visit(Root::RunningCode { thread: index, depth }, unsafe { Slot::at(&raw mut copy as usize) });
        };
        if !method.class().is_permanent() {
            keep(method.code.holder.shape.mirror.slot());
        }
        if extent == Extent::All {
            frame.for_each_borrowed(keep);
        }
    }
    thread
        .handles
        .slots()
        .chain([context.exception(), context.mounted_object(), context.scoped_values()])
        .for_each(|slot| visit(Root::Local(index), slot));
    context.locks.slots().for_each(|slot| visit(Root::Monitor, slot));
}

fn for_each_shared_root(extent: Extent, mut visit: impl FnMut(Root, Slot)) {
    monitor::for_each_root(extent, |slot| visit(Root::Monitor, slot));
    JNI_GLOBALS.for_each(extent, |slot| visit(Root::JniGlobal, slot));
    VM_ROOTS.for_each(extent, |slot| visit(Root::Vm, slot));
}

impl Stacks for World {
    fn count(&self) -> usize {
        self.threads.len()
    }

    fn roots(&self, index: usize, extent: Extent, visit: &mut dyn FnMut(Slot)) {
        for_each_root_of(&self.threads[index], index, extent, |_, slot| visit(slot));
    }
}

pub struct Roots<'a> {
    pub world: &'a World,
    pub has_run_full: bool,
}

impl Host for Roots<'_> {
    fn strong_roots(&mut self, extent: Extent, visit: &mut dyn FnMut(Slot)) {
        for_each_shared_root(extent, |_, slot| visit(slot));
    }

    fn stacks(&self) -> &dyn Stacks {
        self.world
    }

    fn weak_roots(&mut self, extent: Extent, visit: &mut dyn FnMut(Slot)) {
        WEAK_ROOTS.for_each(extent, &mut *visit);
        super::sites::for_each_weak_root(extent, visit);
        string::for_each_interned(extent, visit);
    }

    fn soft_clock(&self) -> i64 {
        super::collect::SOFT_CLOCK.load(Relaxed)
    }

    fn free_percents(&self) -> [usize; 2] {
        let flags = &vm().options.flags;
        [flags.min_heap_free_ratio.get(), flags.max_heap_free_ratio.get()]
    }

    fn before_full(&mut self) {
        monitor::deflate_old(self.world);
        (events::upper_floors().withdraw_compilations)();
        events::watcher().before_full_collection(self.world);
    }

    fn unload_classes(&mut self, is_full: bool) {
        if vm().engine.forget_the_dead() {
            self.world.threads.iter().for_each(|thread| thread.context.request_review());
        }
        super::sites::keep_names_of_unloaded();
        loader::forget_unloaded();
        if is_full {
            unloading::free_released();
            super::metaspace::resize();
        }
    }

    fn after_full(&mut self) {
        self.has_run_full = true;
        events::watcher().after_full_collection(self.world);
    }
}

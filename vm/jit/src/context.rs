//! The part of a Java thread that machine code reads, through the thread register.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rjvm_heap::{ObjectRef, Slot, Tlab};

use crate::frame::{Anchor, Resume};

#[derive(Default)]
#[repr(C)]
pub struct ThreadContext {
    /// Compared with the stack pointer on entry to each method and in each loop. Raising it to the
    /// maximum asks the thread to stop, so one check serves overflow and safepoints.
    pub(crate) poll_limit: AtomicUsize,
    pub(crate) stack_limit: Cell<usize>,
    pub tlab: Tlab,
    /// Where Java code last called into Rust.
    pub(crate) anchor: Cell<Anchor>,
    pub(crate) exception: Cell<u32>,
    thread_object: Cell<u32>,
    pub(crate) mounted_object: Cell<u32>,
    scoped_values: Cell<u32>,
    pub locks: LockStack,
    pub(crate) resume: Cell<Resume>,
    /// What a slow path returned to optimized code.
    pub(crate) shim_result: Cell<u64>,
    /// Where `image` lies, and how many of its words go onto the stack when code resumes.
    pub(crate) image_place: Cell<[usize; 2]>,
    /// Frames that were unpacked, or the slots of one that enters optimized code.
    pub(crate) image: Cell<Vec<u64>>,
    /// The stack pointer at the start of [`Engine::access_mapped`](crate::Engine::access_mapped), or 0.
    pub(crate) landing: Cell<usize>,
    /// A slow path that ends with its frame at this address or above must [review](crate::stale_frames) the stack.
    pub(crate) review_from: AtomicUsize,
    pub(crate) has_faulted: AtomicBool,
}

fn slot(cell: &Cell<u32>) -> Slot {
    // SAFETY: the cell holds a reference, and the context outlives its thread's use of the slot.
    unsafe { Slot::at(cell.as_ptr() as usize) }
}

impl ThreadContext {
    /// Frames below this address overflow the stack.
    pub fn stack_limit(&self) -> usize {
        self.stack_limit.get()
    }

    pub fn set_stack_limit(&self, limit: usize) {
        self.stack_limit.set(limit);
        self.request_poll();
    }

    /// Makes the thread take [`SlowPath::Poll`](crate::SlowPath::Poll) soon. Any thread may ask.
    pub fn request_poll(&self) {
        self.poll_limit.store(usize::MAX, SeqCst);
    }

    /// The thread does this before it looks for requests, so that none is lost.
    pub fn acknowledge_poll(&self) {
        self.poll_limit.store(self.stack_limit(), SeqCst);
    }

    /// The pending exception.
    pub fn exception(&self) -> Slot {
        slot(&self.exception)
    }

    /// The `java.lang.Thread`.
    pub fn thread_object(&self) -> Slot {
        slot(&self.thread_object)
    }

    /// What `Thread.currentThread` returns: the same, or a virtual thread.
    pub fn mounted_object(&self) -> Slot {
        slot(&self.mounted_object)
    }

    /// The class library's cache of them.
    pub fn scoped_values(&self) -> Slot {
        slot(&self.scoped_values)
    }

    pub(crate) fn resume_with_image(&self, resume: Resume, image: Vec<u64>, goes_on_stack: bool) {
        self.image_place.set([image.as_ptr() as usize, if goes_on_stack { image.len() } else { 0 }]);
        self.image.set(image);
        self.resume_at(resume);
    }

    pub fn resume_at(&self, resume: Resume) {
        self.resume.set(resume);
    }
}

/// The objects that a thread has locked without a monitor. Recursive entries are adjacent.
#[derive(Default)]
#[repr(C)]
pub struct LockStack {
    pub(crate) top: Cell<u32>,
    /// Entry 0 stays null, so that machine code needs no test for an empty stack.
    pub(crate) entries: [Cell<u32>; LockStack::CAPACITY + 1],
}

impl LockStack {
    pub const CAPACITY: usize = 16;

    pub fn slots(&self) -> impl DoubleEndedIterator<Item = Slot> {
        self.entries[1..=self.top.get() as usize].iter().map(slot)
    }

    pub fn count(&self, object: ObjectRef) -> usize {
        self.slots().filter(|slot| slot.holds(object)).count()
    }

    pub fn has_on_top(&self, object: ObjectRef) -> bool {
        self.slots().next_back().is_some_and(|slot| slot.holds(object))
    }

    pub fn is_full(&self) -> bool {
        self.top.get() as usize == Self::CAPACITY
    }

    pub fn push(&self, object: ObjectRef) {
        self.push_bits(object.bits());
    }

    fn push_bits(&self, bits: u32) {
        self.top.update(|top| top + 1);
        self.entries[self.top.get() as usize].set(bits);
    }

    /// Removes every entry of `object`, and returns how many there were.
    pub fn remove(&self, object: ObjectRef) -> usize {
        let before = self.top.replace(0) as usize;
        for held in self.entries[1..=before].iter().map(Cell::get).filter(|&held| held != object.bits()) {
            self.push_bits(held);
        }
        before - self.top.get() as usize
    }
}

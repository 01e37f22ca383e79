//! Scopes: how long a thread's handles last, and with them the classes that those keep alive.
//!
//! A [`Handle`], a [`Live`](super::live::Live) reference and all that holds one are `Sync` but not `Send`. [`scope`]
//! demands `Send` of its closure and of its result. So the closure can read those of outer scopes, which it borrows,
//! but it can neither return one nor store one in anything outside, and no static can hold one.
//!
//! A lifetime on each handle would do the same, but every function that makes one would need its scope as an argument.

use std::cell::{Cell, RefCell, UnsafeCell};

use rjvm_heap::{ObjectRef, Slot};

use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::thread::Thread;

/// Runs `work`, and then frees the handles that it made.
#[inline]
pub fn scope<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // SAFETY: the bounds keep each handle that `work` makes inside it.
    let _scope = unsafe { OpenScope::new() };
    work()
}

/// A scope that C code ends, or whose result goes to C or to machine code. It ends when it is dropped.
pub struct OpenScope {
    handles: &'static LocalHandles,
    /// How many handles the thread had before.
    outer: usize,
}

impl OpenScope {
    /// # Safety
    /// No handle that is made during its life is used after it.
    #[inline]
    pub unsafe fn new() -> OpenScope {
        let handles = &Thread::current().handles;
        OpenScope { handles, outer: handles.top.get() }
    }

    /// Ends the scope, and makes a handle to one of its objects in the scope around it.
    #[inline]
    pub fn end_with(self, result: Option<Handle>) -> Option<Handle> {
        let result = result?;
        no_collection(|guard| {
            // SAFETY: the slot is read at once. C code may pass a reference that has been cleared.
            let object = unsafe { result.slot() }.object(guard);
            let handles = self.handles;
            drop(self);
            // SAFETY: the root is of this scope or of one around it.
            object.map(|object| unsafe { Handle::at(handles.reuse_or_push(object)) })
        })
    }
}

impl Drop for OpenScope {
    #[inline]
    fn drop(&mut self) {
        self.handles.top.update(|top| top.min(self.outer));
    }
}

const CHUNK: usize = 256;

/// A thread's local handles. Chunks never move, so that handles can be addresses.
#[derive(Default)]
pub struct LocalHandles {
    chunks: UnsafeCell<Vec<Box<[Cell<u32>]>>>,
    top: Cell<usize>,
    /// The indexes of handles that C code has deleted. Any may have been freed or taken since.
    deleted: RefCell<Vec<usize>>,
}

impl LocalHandles {
    #[inline]
    fn slot(&self, index: usize) -> Slot {
        // SAFETY: only the owner, or a thread that has stopped it, gets here. Cells hold references.
        unsafe { Slot::at((&*self.chunks.get())[index / CHUNK][index % CHUNK].as_ptr() as usize) }
    }

    /// A new root in the innermost scope.
    #[inline]
    pub(super) fn push(&self, object: ObjectRef) -> Slot {
        let index = self.top.replace(self.top.get() + 1);
        // SAFETY: as in `slot`, and no reference to the vector outlives a call.
        let chunks = unsafe { &mut *self.chunks.get() };
        if index == chunks.len() * CHUNK {
            chunks.push(Box::new([const { Cell::new(0) }; CHUNK]));
        }
        let slot = self.slot(index);
        slot.set(Some(object));
        slot
    }

    /// The same, but in the place of a deleted one if there is such a place, so that a long loop in C takes no more.
    #[inline]
    fn reuse_or_push(&self, object: ObjectRef) -> Slot {
        while let Some(index) = self.deleted.borrow_mut().pop() {
            if index < self.top.get() && self.slot(index).is_empty() {
                self.slot(index).set(Some(object));
                return self.slot(index);
            }
        }
        self.push(object)
    }

    /// `None` for a native method's argument, which lies in its frame.
    fn index_of(&self, slot: Slot) -> Option<usize> {
        let index_in = |chunk: usize| {
            let offset = slot.address().checked_sub(self.slot(chunk * CHUNK).address())? / size_of::<u32>();
            (offset < CHUNK).then_some(chunk * CHUNK + offset)
        };
        (0..self.top.get().div_ceil(CHUNK)).rev().find_map(index_in)
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.top.get()).map(|index| self.slot(index))
    }

    /// Frees a handle early.
    ///
    /// # Safety
    /// The handle is not used again.
    pub unsafe fn delete(&self, handle: Handle) {
        // SAFETY: the slot is not kept.
        let slot = unsafe { handle.slot() };
        slot.set(None);
        match self.index_of(slot) {
            Some(last) if last + 1 == self.top.get() => self.top.set(last),
            other => self.deleted.borrow_mut().extend(other),
        }
    }
}

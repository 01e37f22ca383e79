//! Hands out the new addresses.
//!
//! A collector leaves objects in the order in which it met them, so the old addresses would give away every order
//! that [`super::order`] hides. Here an object gets the next free address when the first reference to it is written,
//! and its record follows in that order. Both then depend only on what the file shows anyway.

use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::memory::{Array, Memory, prefetch};

const FIRST_ADDRESS: u64 = 0x1000;

pub struct Addresses<'a> {
    heap: &'a Heap,
    /// By object; 0 until it has one.
    new: Array<u64>,
    free: u64,
    /// The first `placed` are the objects that have addresses, in the order of those.
    queue: Array<u32>,
    placed: usize,
}

impl<'a> Addresses<'a> {
    pub fn new(heap: &'a Heap, memory: &Memory) -> Self {
        let (new, queue) = (memory.zeroed(heap.facts.objects), memory.zeroed(heap.facts.objects));
        Self { heap, new, free: FIRST_ADDRESS, queue, placed: 0 }
    }

    pub fn reserve(&mut self, bytes: u64) -> u64 {
        let address = self.free;
        self.free += bytes.max(self.heap.classes().layout.alignment);
        address
    }

    /// Gives the object an address if it has none. A null's is 0.
    pub fn of(&mut self, object: Option<ObjectId>) -> u64 {
        object.map_or(0, |object| self.known(object).unwrap_or_else(|| self.place(object, self.heap.shallow(object))))
    }

    /// [`Self::of`], where the object's size is at hand.
    pub fn place(&mut self, object: ObjectId, bytes: u64) -> u64 {
        if self.new[object.index()] == 0 {
            self.new[object.index()] = self.reserve(bytes);
            self.queue[self.placed] = object.0;
            self.placed += 1;
        }
        self.new[object.index()]
    }

    pub fn prefetch(&self, object: ObjectId) {
        prefetch(&self.new, object.index());
    }

    pub fn known(&self, object: ObjectId) -> Option<u64> {
        Some(self.new[object.index()]).filter(|&address| address != 0)
    }

    /// The objects that have addresses, in the order of those.
    pub fn placed(&self) -> &[u32] {
        &self.queue[..self.placed]
    }
}

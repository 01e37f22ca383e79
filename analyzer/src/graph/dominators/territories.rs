//! For each object, the nearest head above it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::hub::Hub;
use crate::graph::bits::Bits;
use crate::memory::{Memory, SharedArray, prefetch};

/// Answers are worked out when they are asked for. Two threads that do so at once store the same.
pub struct Territories<'a> {
    parent: &'a [u32],
    hub: &'a Hub,
    heads: Bits,
    /// 0 where it isn't known yet.
    head_of: SharedArray,
}

impl<'a> Territories<'a> {
    pub fn new(memory: &Memory, parent: &'a [u32], hub: &'a Hub, heads: Bits) -> Self {
        Self { parent, hub, heads, head_of: memory.zeroed(parent.len()).into() }
    }

    #[inline(always)]
    pub fn prefetch(&self, object: u32) {
        prefetch(&self.head_of, object as usize);
    }

    #[inline(always)]
    pub fn of(&self, object: u32) -> u32 {
        match self.head_of[object as usize].load(Relaxed) {
            0 => self.climb(object),
            head => head,
        }
    }

    #[inline]
    fn climb(&self, object: u32) -> u32 {
        let head_of: &[AtomicU32] = &self.head_of;
        let above = |below: u32| self.hub.stand_in(self.parent[below as usize], below);
        let mut last = object;
        let head = loop {
            let next = above(last);
            if next == 0 || self.heads.has(last as usize) {
                break last;
            }
            match head_of[next as usize].load(Relaxed) {
                0 => last = next,
                head => break head,
            }
        };
        let mut below = object;
        while below != last {
            head_of[below as usize].store(head, Relaxed);
            below = above(below);
        }
        head_of[last as usize].store(head, Relaxed);
        head
    }
}

//! Moving a run of frames off a stack and back onto one, at any address.
//!
//! Frames of every tier can move, since only three things in them point into the stack: the saved
//! frame pointers, an interpreted frame's saved operand pointer, and the interpreter's own, which the
//! slow path that may be interrupted keeps beside its other registers.
//!
//! ```text
//! a frozen run:   header | the frames' words | the offset of each reference among those
//! ```

use rjvm_heap::{ObjectRef, Slot};

use crate::frame::{Anchor, Frame, Resume, SAVED_TOP};
use crate::{Engine, ThreadContext};

/// The words of the header.
const BOTTOM: usize = 0;
const FRAME_POINTER: usize = 1;
/// Of the innermost frame.
const PC: usize = 2;
const WORDS: usize = 3;
/// Where the code goes on.
const RETRY: usize = 4;
const REFERENCES: usize = 5;
const HEADER: usize = 6;

/// What the innermost frame was doing. It does that again when it is thawed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interrupted {
    /// [`SlowPath::Native`](crate::SlowPath::Native).
    Native,
    /// [`SlowPath::MonitorEnter`](crate::SlowPath::MonitorEnter), which becomes `MonitorRetry`.
    MonitorEnter,
}

/// The running thread's frames down to where Rust last called Java.
pub struct Run<'a> {
    engine: &'a Engine,
    innermost: Anchor,
    outermost: Anchor,
    bottom: usize,
    retry: usize,
}

impl Engine {
    pub fn run(&self, context: &ThreadContext, interrupted: Interrupted) -> Run<'_> {
        let innermost = context.anchor();
        let outermost = self.anchors(context).find(|anchor| anchor.caller().is_entry(self)).expect("Rust called Java");
        let frame = self.frames(context).next().expect("Java code took the slow path");
        let (retry, room) = match interrupted {
            Interrupted::Native => (self.interpreter.native_call, 0),
            Interrupted::MonitorEnter => self.stubs.monitor_retries[usize::from(frame.is_optimized())],
        };
        Run { engine: self, innermost, outermost, bottom: frame.stack_pointer() - room, retry }
    }

    /// Makes a frozen run replace the innermost frame, which Rust has called. The caller must then
    /// have machine code resume, before any safepoint. False if the stack has no room.
    ///
    /// # Safety
    /// `frozen` and `references` are what [`Run::freeze`] gave, and the run's classes are still loaded.
    pub unsafe fn thaw<'guard>(
        &self,
        context: &ThreadContext,
        frozen: &[u64],
        references: impl Iterator<Item = Option<ObjectRef<'guard>>>,
    ) -> bool {
        let [old_bottom, old_fp, pc, words, retry] =
            [BOTTOM, FRAME_POINTER, PC, WORDS, RETRY].map(|word| frozen[word] as usize);
        let replaced = context.anchor();
        let Some(bottom) = (replaced.fp + 16).checked_sub(8 * words).filter(|&bottom| bottom >= context.stack_limit())
        else {
            return false;
        };
        let mut image = context.image.take();
        image.clear();
        image.extend_from_slice(&frozen[HEADER..][..words]);
        for (&offset, object) in frozen[HEADER + words..][..frozen[REFERENCES] as usize].iter().zip(references) {
            // SAFETY: a reference was there.
            unsafe { Slot::at(image.as_mut_ptr() as usize + offset as usize) }.set(object);
        }
        let shift = |word: &mut u64| *word = word.wrapping_add(bottom.wrapping_sub(old_bottom) as u64);
        let is_interpreted = |pc: usize| self.interpreter.code.contains(&pc);
        if retry != self.interpreter.native_call && is_interpreted(pc) {
            shift(&mut image[crate::x64::KEPT_OPERAND_TOP / 8]);
        }
        // From each frame's link to its caller's.
        let mut link = (old_fp - old_bottom) / 8;
        while link + 2 < words {
            let caller = (image[link] as usize - old_bottom) / 8;
            shift(&mut image[link]);
            if is_interpreted(image[link + 1] as usize) {
                shift(&mut image[caller.wrapping_add_signed(SAVED_TOP as isize / 8)]);
            }
            link = caller;
        }
        image[link] = replaced.caller().fp as u64;
        let resume = Resume { pc: retry, fp: old_fp - old_bottom + bottom, sp: bottom, ..Resume::default() };
        context.resume_with_image(resume, image, true);
        true
    }
}

impl Run<'_> {
    /// Innermost first.
    pub fn frames(&self, context: &ThreadContext) -> impl Iterator<Item = Frame> {
        self.engine.frames(context).take_while(|frame| frame.anchor.fp <= self.outermost.fp)
    }

    /// Returns the frozen run, and the slots that hold its references, in their order there.
    pub fn freeze(&self, context: &ThreadContext) -> (Vec<u64>, Vec<Slot>) {
        let extent = self.bottom..self.outermost.fp + 16;
        let mut slots = Vec::new();
        for frame in self.frames(context) {
            let mut keep =
                |slot: Slot| slots.extend((extent.contains(&slot.address()) && !slot.is_empty()).then_some(slot));
            frame.for_each_reference(|_, slot| keep(slot));
            keep(frame.lock());
        }
        // SAFETY: the words are those of this thread's own frames.
        let words = unsafe { std::slice::from_raw_parts(self.bottom as *const u64, extent.len() / 8) };
        let header = [self.bottom, self.innermost.fp, self.innermost.pc, words.len(), self.retry, slots.len()]
            .map(|word| word as u64);
        let offsets = slots.iter().map(|slot| (slot.address() - self.bottom) as u64);
        (header.into_iter().chain(words.iter().copied()).chain(offsets).collect(), slots)
    }

    /// Gives the frames up: machine code, once it resumes, returns to the Rust code that called them.
    pub fn abandon(&self, context: &ThreadContext) {
        context.resume_at(self.outermost.caller().leave_java());
    }
}

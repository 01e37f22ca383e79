//! Getting frames out of [stale](crate::assumptions) code. Each thread reviews its own stack, when it comes back from
//! a slow path.
//!
//! | A stale frame that is | in baseline code | in optimized code |
//! |---|---|---|
//! | calling a method | becomes an interpreted one now | gets a return address that leads to the interpreter |
//! | back from a loop's poll, from linking or from taking a lock | goes on in the interpreter | is unpacked |
//! | in the middle of any other instruction | runs on to its next call or poll | the same |

use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::op;

use crate::assumptions::Dependent;
use crate::frame::{self, Anchor, Frame, INSTRUCTION, Operands, SAVED_TOP};
use crate::optimized::{Optimized, Resumption};
use crate::reference_map::effect;
use crate::{Engine, SlowPath, ThreadContext};

/// What the slow path that has just ended must still do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Review {
    Nothing,
    /// Have machine code [resume](ThreadContext::resume_at).
    Resume,
    /// As for [`SlowPath::Deoptimize`], with no blame.
    Deoptimize,
}

impl ThreadContext {
    /// Makes the thread look for stale frames soon. It is the caller, or stopped.
    pub fn request_review(&self) {
        self.review_from.store(0, Relaxed);
        self.request_poll();
    }

    /// At the end of a slow path.
    #[inline]
    pub fn needs_review(&self) -> bool {
        self.anchor().fp >= self.review_from.load(Relaxed)
    }
}

/// # Safety
/// The word is in the header of a frame of the running thread.
unsafe fn write(fp: usize, offset: i32, word: usize) {
    // SAFETY: the caller's promise.
    unsafe { *(fp.wrapping_add_signed(offset as isize) as *mut usize) = word }
}

/// The offset of a frame's return address.
const RETURN_ADDRESS: i32 = 8;

impl Engine {
    /// Of the compiled code that a frame is in.
    pub(crate) fn dependent_at(&self, anchor: Anchor) -> Option<&'static Dependent> {
        match Optimized::at(anchor.pc) {
            Some((code, _)) => Some(&code.dependent),
            None => Some(&self.frame(anchor).baseline_code()?.dependent),
        }
    }

    /// `completed` is the slow path that the running thread is coming back from, unless that threw.
    #[cold]
    pub fn review(&self, context: &ThreadContext, completed: Option<SlowPath>) -> Review {
        context.review_from.store(usize::MAX, Relaxed);
        let (mut review, mut callee) = (Review::Nothing, None::<Anchor>);
        for anchor in self.anchors(context).take_while(|_| self.has_stale_code()) {
            let is_stale = self.dependent_at(anchor).is_some_and(Dependent::is_stale);
            match callee.replace(anchor) {
                _ if !is_stale => {}
                Some(callee) if anchor.operands == Operands::Calling => self.divert_return(callee, anchor),
                // It has called Java through a slow path, and has its turn when that ends.
                Some(_) => _ = context.review_from.fetch_min(anchor.fp, Relaxed),
                None => {
                    review = completed.map_or(Review::Nothing, |path| self.leave_now(context, anchor, path));
                    if review == Review::Nothing {
                        context.request_review();
                    }
                }
            }
        }
        review
    }

    fn leave_now(&self, context: &ThreadContext, anchor: Anchor, path: SlowPath) -> Review {
        if !matches!(path, SlowPath::Poll | SlowPath::Link | SlowPath::MonitorEnter | SlowPath::MonitorRetry) {
            return Review::Nothing;
        }
        if let Some((_, site)) = Optimized::at(anchor.pc) {
            return if site.resumption == Resumption::Never { Review::Nothing } else { Review::Deoptimize };
        }
        let frame = self.frame(anchor);
        let (bci, depth) = match (frame.bci(), path) {
            // A synchronized method has yet to take its lock.
            (None, SlowPath::Poll) => return Review::Nothing,
            (None, _) => (0, 0),
            (Some(bci), SlowPath::Poll | SlowPath::Link) => (bci, operand_count(frame, bci)),
            (Some(bci), _) => (bci + 1, operand_count(frame, bci) - 1),
        };
        context.resume_at(self.resume_interpreted(frame, bci, depth));
        Review::Resume
    }

    fn divert_return(&self, callee: Anchor, caller: Anchor) {
        let address = match Optimized::at(caller.pc) {
            Some((code, _)) => code.exit_for(caller.pc, self),
            None => self.make_interpreted(self.frame(caller)),
        };
        // SAFETY: the callee is on this thread's stack.
        unsafe { write(callee.fp, RETURN_ADDRESS, address) };
    }

    /// Gives a baseline frame in a call what the interpreter would have saved, and returns where that goes on.
    fn make_interpreted(&self, frame: Frame) -> usize {
        let (source, bci) = frame.method.source.zip(frame.bci()).expect("a call is an instruction");
        let call = Instruction::at(source.code.bytes, bci);
        let (arguments, result) = effect(call, source.constants);
        let top = frame.slot_address(frame.method.max_locals as usize + operand_count(frame, bci) - arguments);
        // SAFETY: baseline frames have these words too.
        unsafe {
            write(frame.anchor.fp, INSTRUCTION, frame.method.bytecode + bci);
            write(frame.anchor.fp, SAVED_TOP, top | usize::from(frame::result_tag(result)));
        }
        self.interpreter.after_call[usize::from(matches!(call.opcode(), op::INVOKEINTERFACE | op::INVOKEDYNAMIC))]
    }
}

fn operand_count(frame: Frame, bci: usize) -> usize {
    let source = frame.method.source.expect("a method with instructions");
    frame.method.maps(source).slot_count(bci) - frame.method.max_locals as usize
}

//! The frame of interpreted, baseline and native methods, and walking a stack of them.
//!
//! ```text
//! fp + 8     return address
//! fp         the caller's fp
//! fp - 4     the object that a synchronized method has locked, or 0
//! fp - 8     the method
//! fp - 16    interpreter: the current instruction's address, or 0 before the first
//! fp - 24    interpreter: the operand stack pointer across a call
//! fp - 32    local 0; further locals and then the operand stack follow downward
//! ```
//!
//! The stack pointer stays below the deepest operand. Since the tiers agree on all of this, moving
//! a running method from one to the other is a jump.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::{ObjectRef, Slot};

use crate::engine::BaselineCode;
use crate::optimized::{Inlined, Optimized, Scope};
use crate::{Engine, MethodCode, ThreadContext};

pub(crate) const LOCK: i32 = -4;
pub(crate) const METHOD: i32 = -8;
pub(crate) const INSTRUCTION: i32 = -16;
pub(crate) const SAVED_TOP: i32 = -24;
pub(crate) const SLOTS: i32 = -32;
/// In the frame through which Rust calls Java: the anchor that the call hides.
pub(crate) const SAVED_ANCHOR: i32 = -64;

/// In [`SAVED_TOP`], beside the number of a result's slots.
pub(crate) const FLOATING_RESULT: u8 = 4;

/// What the low bits of [`SAVED_TOP`] say of the result of the call in progress.
pub(crate) fn result_tag(result: Kind) -> u8 {
    result.slots() as u8 | if result.is_floating() { FLOATING_RESULT } else { 0 }
}

/// One spare slot takes a call's appendix, or a result that turns out to be void.
pub(crate) fn size(max_locals: usize, max_stack: usize) -> usize {
    (24 + 8 * (max_locals + max_stack + 1)).next_multiple_of(16)
}

/// Which part of a frame's operand stack holds values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(usize)]
pub(crate) enum Operands {
    /// All that the current instruction started with.
    #[default]
    Live,
    /// The frame is about to catch an exception or be popped.
    Dead,
    /// All but the arguments of the call in progress.
    Calling,
}

/// A place in a stack: a frame of any tier, or one through which Rust called Java.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Anchor {
    pub fp: usize,
    pub pc: usize,
    pub(crate) operands: Operands,
}

/// The registers with which machine code continues somewhere else.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Resume {
    pub pc: usize,
    pub fp: usize,
    pub sp: usize,
    /// For the interpreter.
    pub instruction: usize,
    pub operand_top: usize,
}

fn read<T: Copy>(fp: usize, offset: i32) -> T {
    // SAFETY: callers pass a live frame and one of the offsets above.
    unsafe { *(fp.wrapping_add_signed(offset as isize) as *const T) }
}

impl Anchor {
    /// A frame that was interrupted anywhere, as by a fault.
    pub fn at(fp: usize, pc: usize) -> Anchor {
        Anchor { fp, pc, operands: Operands::Dead }
    }

    pub fn caller(self) -> Anchor {
        Anchor { fp: read(self.fp, 0), pc: read(self.fp, 8), operands: Operands::Calling }
    }

    /// Whether this is where Rust called Java.
    pub fn is_entry(self, engine: &Engine) -> bool {
        self.pc == engine.stubs.entry_return
    }

    /// Returns to Rust with the pending exception.
    pub fn leave_java(self) -> Resume {
        Resume { pc: self.pc, fp: self.fp, sp: self.fp.wrapping_add_signed(SAVED_ANCHOR as isize), ..Resume::default() }
    }
}

impl ThreadContext {
    /// The innermost frame of a thread that is in Rust code.
    pub fn anchor(&self) -> Anchor {
        self.anchor.get()
    }

    /// Gives up the frames above `anchor`, and its operand stack.
    pub fn unwind_to(&self, anchor: Anchor) {
        self.anchor.set(Anchor { operands: Operands::Dead, ..anchor });
    }
}

impl Engine {
    /// The places of a thread's Java frames, innermost first. The thread is the caller, or stopped.
    #[inline]
    pub fn anchors(&self, context: &ThreadContext) -> impl Iterator<Item = Anchor> + use<'_> {
        let mut next = context.anchor();
        std::iter::from_fn(move || {
            while next.is_entry(self) {
                next = read(next.fp, SAVED_ANCHOR);
            }
            (next.fp != 0).then(|| {
                let caller = next.caller();
                std::mem::replace(&mut next, caller)
            })
        })
    }

    /// One for each method that is running, inlined or not.
    #[inline]
    pub fn frames(&self, context: &ThreadContext) -> impl Iterator<Item = Frame> + use<'_> {
        let mut anchors = self.anchors(context);
        // The optimized frame that is being listed, and its scopes that are still to come.
        let mut current: Option<(Anchor, &Optimized, &[Scope])> = None;
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (anchor, code, scopes) = match current.take() {
                    Some(unfinished) => unfinished,
                    None => {
                        let anchor = anchors.next()?;
                        let Some((code, site)) = Optimized::at(anchor.pc) else { return Some(self.frame(anchor)) };
                        (anchor, code, &*site.scopes)
                    }
                };
                let (scope, outer) = scopes.split_last().expect("a site has a scope");
                current = (!outer.is_empty()).then_some((anchor, code, outer));
                let inlined = Some(Inlined { code, scope, fp: anchor.fp });
                Some(Frame { anchor, method: scope.method, is_interpreted: false, inlined })
            },
        )
    }

    /// Of an anchor that is not in optimized code.
    #[inline]
    pub fn frame(&self, anchor: Anchor) -> Frame {
        // SAFETY: a frame starts with its method.
        let method = unsafe { MethodCode::at(read(anchor.fp, METHOD)) }.expect("a frame has a method");
        let is_interpreted = self.interpreter.code.contains(&anchor.pc);
        Frame { anchor, method, is_interpreted, inlined: None }
    }

    /// Continues a frame at `bci`, whose locals and `depth` operands are in place.
    pub fn resume_interpreted(&self, frame: Frame, bci: usize, depth: usize) -> Resume {
        Resume {
            pc: self.interpreter.resume,
            instruction: frame.method.bytecode + bci,
            operand_top: frame.slot_address(frame.method.max_locals as usize + depth),
            ..frame.resume_at(0)
        }
    }

    /// Continues a frame at a handler.
    pub fn resume_in_handler(&self, frame: Frame, bci: usize, exception: ObjectRef) -> Resume {
        frame.set_slot(frame.method.max_locals as usize, exception.bits().into());
        frame.resume_compiled(bci).unwrap_or_else(|| self.resume_interpreted(frame, bci, 1))
    }

    /// Makes the frame at `anchor`, whatever tier built it, an interpreted one of `method`.
    ///
    /// # Safety
    /// The frame is at least as large as the method's interpreted frame, and is not used again
    /// before its slots are filled.
    pub unsafe fn replace_frame(&self, anchor: Anchor, method: &'static MethodCode) -> Frame {
        let header = anchor.fp.wrapping_add_signed(METHOD as isize) as *mut u64;
        // SAFETY: the caller's promise.
        unsafe { header.write(std::ptr::from_ref(method) as u64) };
        Frame { anchor, method, is_interpreted: true, inlined: None }
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub anchor: Anchor,
    pub method: &'static MethodCode,
    pub is_interpreted: bool,
    /// In optimized code, whose frames have another layout.
    pub(crate) inlined: Option<Inlined>,
}

impl Frame {
    /// `None` in a native method, and before a method's first instruction.
    #[inline]
    pub fn bci(self) -> Option<usize> {
        if let Some(inlined) = self.inlined {
            return inlined.scope.bci.map(usize::from);
        }
        self.method.source?;
        if self.is_interpreted {
            return read::<usize>(self.anchor.fp, INSTRUCTION).checked_sub(self.method.bytecode);
        }
        self.baseline_code()?.bci_at(self.anchor.pc)
    }

    pub(crate) fn baseline_code(self) -> Option<&'static BaselineCode> {
        self.method.compiled.get()?.as_ref()?.all_code().find(|code| code.contains(self.anchor.pc))
    }

    pub(crate) fn is_optimized(self) -> bool {
        self.inlined.is_some()
    }

    pub fn stack_pointer(self) -> usize {
        self.anchor.fp - self.inlined.map_or(self.method.frame_size as usize, |inlined| inlined.code.frame_size)
    }

    pub(crate) fn slot_address(self, index: usize) -> usize {
        assert!(self.inlined.is_none(), "optimized code has no such slots");
        self.anchor.fp.wrapping_add_signed(SLOTS as isize) - 8 * index
    }

    /// The bits in a local variable's slot, or past those, an operand's.
    pub fn slot(self, index: usize) -> u64 {
        read(self.slot_address(index), 0)
    }

    pub fn set_slot(self, index: usize, bits: u64) {
        assert!(self.slot_address(index) >= self.stack_pointer());
        // SAFETY: the slot is within the frame.
        unsafe { *(self.slot_address(index) as *mut u64) = bits }
    }

    /// The object that a synchronized method has locked.
    pub fn lock(self) -> Slot {
        static NONE: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        if let Some(inlined) = self.inlined {
            // SAFETY: the cell stays null.
            return inlined.lock().unwrap_or(unsafe { Slot::at(NONE.as_ptr() as usize) });
        }
        // SAFETY: the prologue clears this word, and only a reference is stored in it.
        unsafe { Slot::at(self.anchor.fp.wrapping_add_signed(LOCK as isize)) }
    }

    /// Visits exactly the slots that hold references, with their indexes. A slot lasts only as long as its visit.
    pub fn for_each_reference(self, mut visit: impl FnMut(usize, Slot)) {
        if let Some(inlined) = self.inlined {
            return inlined.for_each_reference(visit);
        }
        // SAFETY: the descriptor or the reference map says that the slot holds a reference.
        let mut visit = |index: usize| visit(index, unsafe { Slot::at(self.slot_address(index)) });
        match (self.method.source, self.bci()) {
            (Some(source), Some(bci)) => {
                self.method.maps(source).references(bci, self.anchor.operands, |index| self.slot(index)).for_each(visit)
            }
            _ => {
                self.method.arguments().filter(|(_, kind)| *kind == Kind::Reference).for_each(|(index, _)| visit(index))
            }
        }
    }

    fn resume_at(self, pc: usize) -> Resume {
        Resume { pc, fp: self.anchor.fp, sp: self.stack_pointer(), ..Resume::default() }
    }

    /// Continues in compiled code at the method's start, a loop's head or a handler.
    pub fn resume_compiled(self, bci: usize) -> Option<Resume> {
        let resume = self.method.compiled.get().and_then(|compiled| compiled.as_ref()?.valid_code()?.entry_at(bci));
        if resume.is_some() {
            // Other frames of the method that are still interpreted move over at their next loop.
            self.method.countdown.store(0, Relaxed);
        }
        resume.map(|pc| self.resume_at(pc))
    }
}

//! Optimized code as the runtime sees it: its frames, and the way out of it.
//!
//! An optimized frame keeps values in registers, and saves them in its *area* only where someone may
//! look: live references at every call, and everything live where it may be left. It never throws
//! and never catches. It is *unpacked* into one interpreted frame for each inlined method instead,
//! and the interpreter does that. Every guess is checked where it is used, so code is never
//! invalidated under a running frame.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use rjvm_classfile::op;
use rjvm_heap::Slot;
use rjvm_heap::memory::{CODE_CACHE, low_address};

use crate::frame::{self, Anchor, Resume};
use crate::profile::Profile;
use crate::{Engine, MethodCode, ThreadContext};

/// Optimized code starts and ends on a multiple of this, so that a table leads from a pc to it.
pub(crate) const GRANULE: usize = 256;

static OWNERS: LazyLock<(usize, &[AtomicU32])> = LazyLock::new(|| {
    let table: &mut [u32] =
        rjvm_heap::memory::table(CODE_CACHE.capacity() / GRANULE).expect("a few megabytes of address space");
    // SAFETY: the table is zeroed, never freed, and not used otherwise.
    (CODE_CACHE.usage().start, unsafe { std::slice::from_raw_parts(table.as_mut_ptr().cast(), table.len()) })
});

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Constant(u64),
    /// At the slot's own position in the area.
    Reference,
    Wide,
    Narrow,
}

/// One method of a place in optimized code. Position 0 is its lock, and position `n` its slot `n - 1`.
pub(crate) struct Scope {
    pub method: &'static MethodCode,
    pub bci: Option<u16>,
    /// Where its positions start in the area, and how many there are.
    pub base: u32,
    pub length: u32,
    pub places: Box<[(u32, Place)]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A call. `catches` says whether an exception from it may be caught here, or must release a lock.
    Call {
        catches: bool,
    },
    /// The instruction is about to throw.
    Throws,
    WrongGuess,
}

pub(crate) struct Site {
    pub purpose: Purpose,
    /// Outermost first.
    pub scopes: Box<[Scope]>,
}

pub(crate) struct Optimized {
    pub method: &'static MethodCode,
    /// The loop at which it is entered, if not at the method's start.
    pub loop_head: Option<usize>,
    pub code: std::ops::Range<usize>,
    /// The distances below the frame pointer of the stack pointer and of the area.
    pub frame_size: usize,
    pub area: usize,
    /// By the offset after each call, in order.
    pub sites: Box<[(u32, Site)]>,
}

impl Optimized {
    fn owners(&self) -> &'static [AtomicU32] {
        &OWNERS.1[(self.code.start - OWNERS.0) / GRANULE..(self.code.end - OWNERS.0).div_ceil(GRANULE)]
    }

    /// Makes the code's frames walkable.
    pub(crate) fn register(&'static self) {
        self.owners().iter().for_each(|owner| owner.store(low_address(self), Release));
    }

    pub(crate) fn at(pc: usize) -> Option<(&'static Optimized, &'static Site)> {
        let owner = OWNERS.1.get(pc.checked_sub(OWNERS.0)? / GRANULE)?.load(Acquire);
        // SAFETY: the table holds a record's address for as long as the record lives.
        let code = unsafe { (owner as usize as *const Optimized).as_ref() }?;
        let index = code.sites.binary_search_by_key(&(pc - code.code.start), |site| site.0 as usize);
        Some((code, &code.sites[index.expect("optimized code stops only at its sites")].1))
    }
}

impl Drop for Optimized {
    fn drop(&mut self) {
        self.owners().iter().for_each(|owner| owner.store(0, Release));
    }
}

/// A scope of a frame on a stack.
#[derive(Clone, Copy)]
pub(crate) struct Inlined {
    pub code: &'static Optimized,
    pub scope: &'static Scope,
    pub fp: usize,
}

impl Inlined {
    fn address(self, position: u32) -> usize {
        self.fp - self.code.area + 8 * (self.scope.base + position) as usize
    }

    /// Each position that holds a reference.
    pub fn references(self) -> impl Iterator<Item = (usize, Slot)> {
        let saved = self.scope.places.iter().filter(|(_, place)| matches!(place, Place::Reference));
        // SAFETY: the site says that a reference is saved there.
        saved.map(move |&(position, _)| (position as usize, unsafe { Slot::at(self.address(position)) }))
    }

    /// Each position that is live, with its bits.
    fn values(self) -> impl Iterator<Item = (u32, u64)> {
        // SAFETY: the site says that a value of this width is saved there.
        self.scope.places.iter().map(move |&(position, place)| unsafe {
            let bits = match place {
                Place::Constant(bits) => bits,
                Place::Wide => *(self.address(position) as *const u64),
                Place::Narrow | Place::Reference => (*(self.address(position) as *const u32)).into(),
            };
            (position, bits)
        })
    }
}

impl Engine {
    /// Replaces the optimized frame at `anchor` with interpreted ones, which go on at `pc`.
    fn unpack(
        &self,
        context: &ThreadContext,
        anchor: Anchor,
        code: &'static Optimized,
        site: &'static Site,
        pc: usize,
    ) {
        let size = site.scopes.iter().map(|scope| scope.method.frame_size as usize + 16).sum::<usize>() - 16;
        let (mut image, bottom) = (context.image.take(), anchor.fp - size);
        image.clear();
        image.resize(size / 8, 0);
        let mut resume = Resume { pc, fp: anchor.fp, sp: bottom, ..Resume::default() };
        for (index, scope) in site.scopes.iter().enumerate() {
            let (method, fp) = (scope.method, resume.fp);
            let mut put =
                |offset: i64, bits: u64| image[(fp.wrapping_add_signed(offset as isize) - bottom) / 8] |= bits;
            let offset = |position: u32| i64::from(frame::SLOTS) - 8 * (i64::from(position) - 1);
            for (position, bits) in (Inlined { code, scope, fp: anchor.fp }).values() {
                if position == 0 { put(frame::METHOD.into(), bits << 32) } else { put(offset(position), bits) }
            }
            resume.instruction = scope.bci.map_or(0, |bci| method.bytecode + usize::from(bci));
            resume.operand_top = fp.wrapping_add_signed(offset(scope.length) as isize);
            put(frame::METHOD.into(), low_address(method).into());
            put(frame::INSTRUCTION.into(), resume.instruction as u64);
            if let Some(callee) = site.scopes.get(index + 1) {
                let call = method.source.zip(scope.bci).map(|(source, bci)| source.code.bytes[usize::from(bci)]);
                let is_long = matches!(call, Some(op::INVOKEINTERFACE | op::INVOKEDYNAMIC));
                put(frame::SAVED_TOP.into(), (resume.operand_top | callee.method.result.slots()) as u64);
                put(-i64::from(method.frame_size) - 8, self.interpreter.after_call[usize::from(is_long)] as u64);
                put(-i64::from(method.frame_size) - 16, fp as u64);
                resume.fp -= method.frame_size as usize + 16;
            }
        }
        context.resume_with_image(resume, image, true);
    }

    /// Leaves the innermost frame, which is optimized, for the interpreter.
    pub fn deoptimize(&self, context: &ThreadContext) {
        let anchor = context.anchor();
        let (code, site) = Optimized::at(anchor.pc).expect("optimized code asked");
        if site.purpose == Purpose::WrongGuess {
            let guess = site.scopes.last().and_then(|scope| Some((Profile::of(scope.method)?, scope.bci?)));
            guess.into_iter().for_each(|(profile, bci)| profile.note_failure(bci.into()));
            self.discard(code);
        }
        self.unpack(context, anchor, code, site, self.interpreter.dispatch);
    }

    /// For the unwinder: `None` unless the frame is optimized. If it may have to do with the pending
    /// exception, it is unpacked so as to throw that again, and the answer is true.
    pub fn unpack_to_catch(&self, context: &ThreadContext, anchor: Anchor) -> Option<bool> {
        let (code, site) = Optimized::at(anchor.pc)?;
        let catches = site.purpose == Purpose::Call { catches: true };
        if catches {
            self.unpack(context, anchor, code, site, self.interpreter.rethrow);
        }
        Some(catches)
    }
}

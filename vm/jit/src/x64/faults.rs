//! Going on after `SIGBUS`, which an access to a mapped file raises once the file has been truncated.
//!
//! The access is given up, and the thread throws an error at its next poll.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_heap::memory::CODE_CACHE;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::InstDecoder;

use super::assembler::Assembler;
use super::offsets::LANDING;
use crate::{Engine, ThreadContext};

/// In bytes.
const LONGEST_INSTRUCTION: usize = 15;

/// A call that can be ended from a signal handler.
#[derive(Default)]
pub struct AbandonableCall {
    /// `extern "C" fn(data, function, thread)`.
    start: usize,
    /// Returns from it, with the stack pointer at the thread's landing.
    end: usize,
}

impl AbandonableCall {
    pub fn generate() -> AbandonableCall {
        let mut a = Assembler::new();
        x64!(a; push rbp; push rbx; push r12; push r13; push r14; push r15; push rdx; mov [rdx + LANDING], rsp; call rsi);
        let end = a.offset();
        x64!(a; pop rdx; mov QWORD [rdx + LANDING], 0; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret);
        let start = a.install();
        AbandonableCall { start, end: start + end }
    }
}

impl Engine {
    /// Runs `access` until it ends or meets a truncated file.
    ///
    /// # Safety
    /// `context` is the running thread's. `access` has nothing to drop and holds no lock.
    #[inline]
    pub unsafe fn access_mapped<F: FnMut()>(&self, context: &ThreadContext, mut access: F) {
        extern "C" fn run<F: FnMut()>(access: &mut F) {
            access()
        }
        type Start<F> = extern "C" fn(&mut F, extern "C" fn(&mut F), &ThreadContext);
        // SAFETY: the stub has this signature.
        let start = unsafe { std::mem::transmute::<usize, Start<F>>(self.stubs.abandonable_call.start) };
        start(&mut access, run::<F>, context);
    }

    /// The `pc` and stack pointer with which a thread goes on after `SIGBUS` at these, if it was in Java code or
    /// in [`Engine::access_mapped`].
    pub fn after_bus_error(&self, context: &ThreadContext, pc: usize, sp: usize) -> Option<(usize, usize)> {
        let next = match context.landing.get() {
            0 if CODE_CACHE.contains(pc) => {
                // SAFETY: the code cache is one mapping, and no code ends it.
                let bytes = unsafe { std::slice::from_raw_parts(pc as *const u8, LONGEST_INSTRUCTION) };
                (pc + InstDecoder::default().decode_slice(bytes).ok()?.len().to_const() as usize, sp)
            }
            0 => return None,
            landing => (self.stubs.abandonable_call.end, landing),
        };
        context.has_faulted.store(true, Relaxed);
        context.request_poll();
        Some(next)
    }
}

impl ThreadContext {
    /// Whether an access was given up since this was last asked.
    pub fn take_fault(&self) -> bool {
        self.has_faulted.swap(false, Relaxed)
    }
}

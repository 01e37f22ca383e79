//! When baseline code gives way to optimized code, and when that is dropped again.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::frame::{Frame, Resume};
use crate::optimized::Optimized;
use crate::profile::{Blame, Profile};
use crate::{CompileFailure, Engine, Intrinsic, MethodCode, ThreadContext};

/// After so many failed guesses a method is compiled without guessing that code is never reached;
/// after three times as many it stays in baseline code.
const PATIENCE: u32 = 8;
/// After its code has been dropped so often because the program changed, a method takes no more [loans](crate::loans).
const MOST_CHANGES: u32 = 24;
/// How soon a loop that waits for its code looks again.
const RETRY: i32 = 2000;

/// A method's progress through the top tier.
#[derive(Default)]
pub(crate) struct Progress {
    /// For the method's start and for its loops.
    code: Mutex<Vec<&'static Optimized>>,
    pub is_queued: AtomicBool,
    /// How often its countdown has run out since it was queued.
    pub urgency: AtomicU32,
    failures: AtomicU32,
    changes: AtomicU32,
}

impl Progress {
    pub fn may_prune(&self) -> bool {
        self.failures.load(Relaxed) < PATIENCE
    }

    pub fn may_borrow(&self) -> bool {
        self.changes.load(Relaxed) < MOST_CHANGES
    }

    pub fn note_change(&self) {
        self.changes.fetch_add(1, Relaxed);
    }

    /// The bytes of the optimized code that calls run, or 0.
    pub fn code_size(&self) -> usize {
        self.find(None).map_or(0, |code| code.code.len())
    }

    fn with_code<T>(&self, access: impl FnOnce(&mut Vec<&'static Optimized>) -> T) -> T {
        access(&mut self.code.lock().expect("a panic ends the process"))
    }

    fn find(&self, loop_head: Option<usize>) -> Option<&'static Optimized> {
        self.with_code(|all| all.iter().copied().find(|code| code.loop_head == loop_head))
    }
}

impl MethodCode {
    /// Of a method that has baseline code, as each does that has a profile.
    pub(crate) fn progress(&self) -> &Progress {
        &self.compiled.get().and_then(Option::as_ref).expect("only baseline code is optimized").progress
    }

    /// In place of [`Engine::optimize`]: gives up what was planned.
    pub fn withdraw(&self) {
        self.progress().is_queued.store(false, Release);
    }
}

impl Engine {
    fn look_again_soon(&self, method: &MethodCode) {
        method
            .optimize_countdown
            .store(self.optimize_threshold().map_or(i32::MAX, |threshold| threshold.min(RETRY)), Relaxed);
    }

    /// Keeps new calls and loops out of code in which a guess was wrong. Frames that are in it go on.
    pub(crate) fn discard(&self, code: &Optimized, blame: Blame) {
        let (method, progress) = (code.method, code.method.progress());
        if progress.with_code(|all| all.extract_if(.., |&mut known| std::ptr::eq(known, code)).count()) > 0 {
            if blame == Blame::CHANGE {
                progress.note_change();
            } else {
                progress.failures.fetch_add(1, Relaxed);
            }
            method.optimize_countdown.store(self.optimize_threshold().unwrap_or(i32::MAX), Relaxed);
            self.choose_entry(method);
        }
    }

    /// The same for all of a method's code whose assumptions are broken, which is no failure of the method's.
    pub(crate) fn drop_stale_code(&self, method: &MethodCode) {
        method.progress().with_code(|all| all.retain(|code| !code.dependent.is_stale() && code.dependent.holds()));
        self.look_again_soon(method);
        self.choose_entry(method);
    }

    /// Sends the calls of a method that has been compiled to its best code.
    pub(crate) fn choose_entry(&self, method: &MethodCode) {
        method.progress().with_code(|all| {
            let optimized = all.iter().find(|code| code.loop_head.is_none()).map(|code| code.code.start);
            let baseline = || method.compiled.get()?.as_ref()?.valid_code().map(|code| code.start);
            let interpreter = match method.intrinsic {
                Some(Intrinsic::ObjectInit) => self.interpreter.object_init_entry,
                _ => self.interpreter.entry,
            };
            self.install(method, optimized.or_else(baseline).unwrap_or(interpreter));
        });
    }

    /// Moves a baseline frame at the head of a loop into optimized code, if there is some for that loop.
    pub fn enter_loop(&self, context: &ThreadContext, frame: Frame) -> bool {
        let Some(code) = frame.bci().and_then(|bci| frame.method.progress().find(Some(bci))) else { return false };
        self.look_again_soon(frame.method);
        let mut values = context.image.take();
        values.clear();
        values.push(frame.lock().bits().into());
        values.extend((0..frame.method.max_locals as usize).map(|index| frame.slot(index)));
        // The code builds its frame as if the method's caller had called it.
        let resume =
            Resume { pc: code.code.start, fp: frame.anchor.caller().fp, sp: frame.anchor.fp + 8, ..Resume::default() };
        context.resume_with_image(resume, values, false);
        true
    }

    /// What to compile for a baseline frame whose countdown ran out: the method, or one of its loops. Code
    /// that starts in a loop knows less of its values, so a method that is called again gets its own as well.
    /// The caller must then call [`Engine::optimize`].
    pub fn plan(&self, frame: Frame) -> Option<Option<usize>> {
        let (method, progress) = (frame.method, frame.method.progress());
        if progress.failures.load(Relaxed) >= 3 * PATIENCE {
            method.optimize_countdown.store(i32::MAX, Relaxed);
            return None;
        }
        self.look_again_soon(method);
        progress.urgency.fetch_add(1, Relaxed);
        let has_code = progress.find(None).is_some();
        let is_called_again = Profile::of(method).is_some_and(|profile| profile.count(0) > 1);
        let loop_head = frame.bci().filter(|_| has_code || !is_called_again);
        (progress.find(loop_head).is_none() && !progress.is_queued.swap(true, Acquire)).then_some(loop_head)
    }

    /// Compiles what was planned, on any thread; the method's class must be kept alive meanwhile.
    /// Returns the code's address and size.
    pub fn optimize(
        &self,
        method: &'static MethodCode,
        loop_head: Option<usize>,
    ) -> Result<(usize, usize), CompileFailure> {
        let progress = method.progress();
        let code =
            crate::optimizer::compile(self, method, loop_head).map(|code| method.holder.shape.metadata.keep(code));
        match code {
            Ok(code) => code.dependent.publish(|| {
                code.register(self);
                progress.with_code(|all| all.push(code));
                self.choose_entry(method);
            }),
            Err(_) => _ = progress.failures.fetch_add(PATIENCE, Relaxed),
        }
        progress.urgency.store(0, Relaxed);
        progress.is_queued.store(false, Release);
        code.map(|code| (code.code.start, code.code.len()))
    }
}

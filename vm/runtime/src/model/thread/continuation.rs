//! Continuations, on which virtual threads run.
//!
//! A continuation runs on its carrier's stack. When it yields, its frames are copied into a `long[]`
//! and their references into an `Object[]`, both held by its `StackChunk`. So the collectors and the
//! dump writer know nothing of continuations, and a parked thread costs what its frames take.
//!
//! To switch stacks, a function *throws the chunk*. Rust's frames then unwind as for any exception,
//! and machine code resumes where it was told to.

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::ELEMENTS_OFFSET;
use rjvm_heap::{ObjectRef, ShapeKind, Slot};
use rjvm_jit::Interrupted;

use super::monitor;
use crate::base::vm::vm;
use crate::model::backtrace::{self, Location};
use crate::model::class::{Class, Method};
use crate::model::exception::{self, Result, Thrown};
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::Thread;
use crate::model::{call, known, memory, release};

/// Why a continuation can't yield, as the class library numbers it.
const IN_CRITICAL_SECTION: i32 = 2;
const HAS_NATIVE_FRAME: i32 = 3;
const HOLDS_MONITOR: i32 = 4;

/// A continuation that a thread is running.
pub struct Entered {
    is_virtual_thread: bool,
    /// What the thread had locked before: entries of its lock stack, and monitors.
    locks: [usize; 2],
    pins: usize,
}

/// What a thawed continuation goes on with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pending {
    Nothing,
    Yield,
    /// Entering the chunk's monitor.
    Enter,
    /// Returning from `wait`, and then holding the monitor this many times. Whether it was notified is
    /// settled when it first runs again.
    Wait {
        entries: usize,
        was_notified: Option<bool>,
    },
}

impl Pending {
    fn encode(self) -> i64 {
        match self {
            Pending::Nothing => 0,
            Pending::Yield => 1,
            Pending::Enter => 2,
            Pending::Wait { entries, was_notified } => 4 * entries as i64 + was_notified.map_or(2, i64::from),
        }
    }

    fn decode(code: i64) -> Pending {
        let wait =
            || Pending::Wait { entries: code as usize / 4, was_notified: (code & 2 == 0).then_some(code & 1 != 0) };
        [Pending::Nothing, Pending::Yield, Pending::Enter].get(code as usize).copied().unwrap_or_else(wait)
    }
}

/// The innermost continuation of the running thread.
fn current() -> Option<Handle> {
    let thread = Thread::current();
    thread.object().filter(|_| !thread.continuations.borrow().is_empty())?.get(&known::THREAD_CONTINUATION)
}

fn held_locks() -> [usize; 2] {
    let thread = Thread::current();
    [thread.context.locks.slots().count(), thread.monitors_held.get()]
}

/// Runs a continuation until it yields or ends.
pub fn enter(continuation: Handle, resumes: bool, is_virtual_thread: bool) -> Result<()> {
    let entered = &Thread::current().continuations;
    entered.borrow_mut().push(Entered { is_virtual_thread, locks: held_locks(), pins: 0 });
    // The frame of `doYield` is a stand-in, which the frozen frames replace.
    let outcome = if resumes {
        known::CONTINUATION_YIELD.call(args![])
    } else {
        known::CONTINUATION_ENTER.call(args![continuation, false])
    };
    entered.borrow_mut().pop();
    outcome.map(drop)
}

/// Adds to the critical sections that keep the continuation mounted. False if that would leave fewer than none.
pub fn pin(sections: isize) -> bool {
    let mut entered = Thread::current().continuations.borrow_mut();
    entered.last_mut().is_none_or(|last| last.pins.checked_add_signed(sections).map(|pins| last.pins = pins).is_some())
}

/// Why the innermost continuation can't yield now, or 0.
pub fn why_pinned() -> i32 {
    let thread = Thread::current();
    let entered = thread.continuations.borrow();
    let Some(last) = entered.last() else { return 0 };
    let outermost = vm().engine.run(&thread.context, Interrupted::Native).frames(&thread.context).last();
    if last.pins > 0 {
        IN_CRITICAL_SECTION
    } else if held_locks() != last.locks && !(last.is_virtual_thread && release::unmounts_with_monitors()) {
        HOLDS_MONITOR
    } else if !outermost.is_some_and(|frame| known::CONTINUATION_ENTER.is(&Method::of(frame.method))) {
        HAS_NATIVE_FRAME
    } else {
        0
    }
}

/// The running virtual thread, if it may leave its carrier while it waits for a monitor.
pub fn preemptible() -> Option<Handle> {
    let thread = Thread::current();
    let is_virtual = thread.continuations.borrow().last().is_some_and(|last| last.is_virtual_thread);
    (is_virtual && release::unmounts_with_monitors() && why_pinned() == 0).then(|| thread.mounted())?
}

/// What the continuation that has just been thawed goes on with, and the object concerned.
pub fn take_pending() -> (Pending, Option<Handle>) {
    let Some(chunk) = current().and_then(|continuation| continuation.get(&known::CONTINUATION_CHUNK)) else {
        return (Pending::Nothing, None);
    };
    if vm().engine.has_stale_code() {
        // That may have happened while the frames were frozen.
        Thread::current().context.request_review();
    }
    let taken = (Pending::decode(chunk.get(&known::CHUNK_PENDING)), chunk.get(&known::CHUNK_MONITOR));
    chunk.set(&known::CHUNK_PENDING, 0);
    chunk.set(&known::CHUNK_MONITOR, None);
    taken
}

/// `Continuation.doYield`, which is called once to freeze, once to thaw, and then again by the thawed frames.
pub fn yield_or_thaw() -> Result<i32> {
    let chunk = current().and_then(|continuation| continuation.get(&known::CONTINUATION_CHUNK));
    if let Some(chunk) = chunk.filter(|chunk| chunk.get(&known::CHUNK_BOTTOM) != 0) {
        return Err(thaw(chunk));
    }
    if take_pending().0 == Pending::Yield {
        return Ok(0);
    }
    match why_pinned() {
        0 => Err(Frozen::new(Interrupted::Native)?.leave(Pending::Yield, None)),
        pinned => Ok(pinned),
    }
}

fn words_of<T>(array: Handle, access: impl FnOnce(&mut [u64]) -> T) -> T {
    // SAFETY: the elements of a `long[]` are aligned words.
    array.with_bytes(|bytes| access(unsafe { bytes.align_to_mut() }.1))
}

fn thaw(chunk: Handle) -> Thrown {
    let [frames, references] =
        [&known::CHUNK_FRAMES, &known::CHUNK_REFERENCES].map(|field| chunk.get(field).expect("a frozen chunk"));
    let has_room = no_collection(|guard| {
        let slots = || elements(references.raw(guard));
        // SAFETY: the chunk was frozen, and holds its classes. Nothing reaches a safepoint until machine code resumes.
        let has_room = words_of(frames, |words| unsafe {
            let objects = slots().map(|slot| slot.object(guard));
            vm().engine.thaw(&Thread::current().context, &words[1 + words[0] as usize..], objects)
        });
        if has_room {
            slots().for_each(|slot| slot.set(None));
        }
        has_room
    });
    if !has_room {
        return call::stack_overflow();
    }
    chunk.set(&known::CHUNK_BOTTOM, 0);
    exception::rethrow(chunk)
}

fn elements(array: ObjectRef<'_>) -> impl Iterator<Item = Slot> {
    assert!(array.shape().kind == ShapeKind::ObjectArray);
    // SAFETY: these are the array's elements.
    (0..array.length()).map(move |index| unsafe { array.slot(ELEMENTS_OFFSET + 4 * index) })
}

/// A copy of the running continuation's frames, with which it may leave its carrier.
pub struct Frozen {
    continuation: Handle,
    chunk: Handle,
}

impl Frozen {
    /// The continuation must not be pinned.
    pub fn new(interrupted: Interrupted) -> Result<Frozen> {
        let (context, continuation) = (&Thread::current().context, current().expect("a continuation is running"));
        let run = vm().engine.run(context, interrupted);
        let frames = run.frames(context).map(|frame| Location::of((Method::of(frame.method), frame)));
        let locations: Vec<_> = frames.filter(|location| !known::CONTINUATION_YIELD.is(&location.method)).collect();
        let mut kept = backtrace::mirrors_to_keep(&locations);
        for frame in run.frames(context) {
            frame.for_each_borrowed(|root| kept.extend(Handle::from_slot(root)));
        }
        // The slots are on the stack, so they follow any collection that making room takes.
        let (frozen, slots) = run.freeze(context);
        let chunk = continuation
            .get(&known::CONTINUATION_CHUNK)
            .map_or_else(|| known::STACK_CHUNK.load()?.instantiate(), Ok)?;
        let with_room = |field, component, length| {
            let suits = |old: &Handle| (length..=4 * length).contains(&old.length());
            let array = chunk
                .get::<Option<Handle>>(field)
                .filter(suits)
                .map_or_else(|| memory::new_array_of(component, length), Ok)?;
            chunk.set(field, array);
            Ok(array)
        };
        let frames = with_room(&known::CHUNK_FRAMES, Class::primitive(Kind::Long), 1 + locations.len() + frozen.len())?;
        let references = with_room(&known::CHUNK_REFERENCES, known::OBJECT.get(), slots.len() + kept.len())?;
        let trace = locations.iter().map(|location| location.encode());
        let words = [locations.len() as u64].into_iter().chain(trace).chain(frozen);
        words_of(frames, |all| all.iter_mut().zip(words).for_each(|(word, bits)| *word = bits));
        no_collection(|guard| {
            let locals = slots.iter().map(|slot| slot.object(guard));
            let mut objects = locals.chain(kept.iter().map(|object| Some(object.raw(guard))));
            for element in elements(references.raw(guard)) {
                element.write(objects.next().flatten());
            }
        });
        Ok(Frozen { continuation, chunk })
    }

    /// Returns to the carrier. `monitor` is for [`Pending::Enter`].
    pub fn leave(self, pending: Pending, monitor: Option<Handle>) -> Thrown {
        let thread = Thread::current();
        let earlier = thread.continuations.borrow().last().map_or(0, |last| last.locks[0]);
        monitor::inflate_locks_above(earlier);
        self.continuation.set(&known::CONTINUATION_CHUNK, self.chunk);
        self.chunk.set(&known::CHUNK_BOTTOM, 1);
        self.chunk.set(&known::CHUNK_PENDING, pending.encode());
        self.chunk.set(&known::CHUNK_MONITOR, monitor);
        vm().engine.run(&thread.context, Interrupted::Native).abandon(&thread.context);
        exception::rethrow(self.chunk)
    }
}

/// Whether what was thrown only asks for machine code to resume.
pub fn is_switch(thrown: Handle) -> bool {
    known::STACK_CHUNK.is(&thrown.class())
}

/// The frames of a continuation that isn't mounted, innermost first.
pub fn frozen_frames(continuation: Handle) -> Vec<Location> {
    let chunk = continuation.get(&known::CONTINUATION_CHUNK).filter(|chunk| chunk.get(&known::CHUNK_BOTTOM) != 0);
    let trace =
        |words: &mut [u64]| words[1..][..words[0] as usize].iter().copied().filter_map(Location::decode).collect();
    chunk.and_then(|chunk| chunk.get(&known::CHUNK_FRAMES)).map_or(Vec::new(), |frames| words_of(frames, trace))
}

impl Thread {
    /// The `java.lang.Thread` that the program sees: the mounted virtual thread, or else the thread's own.
    pub fn mounted(&self) -> Option<Handle> {
        Handle::from_slot(self.context.mounted_object())
    }

    /// How many of its innermost frames are a virtual thread's.
    fn virtual_depth(&self) -> usize {
        let entered = self.continuations.borrow();
        let Some(nested) = entered.iter().rev().position(|entered| entered.is_virtual_thread) else { return 0 };
        let is_entry = |(_, (method, _)): &(usize, (Live<Method>, _))| known::CONTINUATION_ENTER.is(method);
        self.frames().enumerate().filter(is_entry).nth(nested).map_or(0, |(depth, _)| depth + 1)
    }

    /// The frames that belong to [`Thread::mounted`]. The thread is the caller, or stopped.
    pub fn mounted_frames(&self) -> impl Iterator<Item = (Live<Method>, rjvm_jit::Frame)> + use<> {
        self.frames().take(Some(self.virtual_depth()).filter(|&depth| depth > 0).unwrap_or(usize::MAX))
    }

    /// The frames that belong to [`Thread::object`].
    pub fn own_frames(&self) -> impl Iterator<Item = (Live<Method>, rjvm_jit::Frame)> + use<> {
        self.frames().skip(self.virtual_depth())
    }
}

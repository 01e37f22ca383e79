//! The generated code that a VM shares, and the choice of how each method runs.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::ObjectRef;
use rjvm_heap::memory::low_address;
use rjvm_heap::metadata::PERMANENT;

use crate::assumptions::Dependent;
use crate::profile::Profile;
use crate::tiering::Progress;
use crate::x64::{self, Interpreter, Stubs};
use crate::{CallKind, ClassTraits, Dispatch, Inlining, Intrinsic, Leaf, MethodCode, Runtime, ThreadContext};

/// The offsets of the fields through which a method handle leads to its method.
#[derive(Clone, Copy)]
pub struct MemberOffsets {
    /// `MethodHandle.form`.
    pub form: usize,
    /// `LambdaForm.vmentry`.
    pub entry: usize,
    /// The hidden field of a `MemberName` that holds its [`MethodCode`].
    pub target: usize,
}

/// What a method does, if not just its bytecode or [`SlowPath::Native`](crate::SlowPath::Native).
#[derive(Clone, Copy)]
pub enum Body {
    Ordinary,
    /// Ordinary, but its arguments must stay in a frame of its own.
    Framed,
    Intrinsic(Intrinsic),
    Leaf(Leaf),
    /// Runs the receiver's lambda form.
    InvokeBasic(MemberOffsets),
    /// Runs the `MemberName` that is its last argument.
    LinkTo(CallKind, MemberOffsets),
}

/// What a method has once it has been compiled.
pub(crate) struct Compiled {
    pub profile: Option<Profile>,
    pub progress: Progress,
    first: BaselineCode,
}

impl Compiled {
    /// All but the last are stale.
    pub fn all_code(&self) -> impl Iterator<Item = &BaselineCode> {
        std::iter::successors(Some(&self.first), |code| code.next.get().and_then(Option::as_deref))
    }

    pub fn valid_code(&self) -> Option<&BaselineCode> {
        self.all_code().last().filter(|code| !code.dependent.is_stale())
    }
}

pub(crate) struct BaselineCode {
    pub start: usize,
    pub size: usize,
    /// The offset after each call, with its bci, in order. Calls in the prologue have none.
    pub calls: Box<[(u32, u16)]>,
    /// The bci of each place where a running frame can enter, with its offset, in order.
    pub entries: Box<[(u16, u32)]>,
    pub dependent: Box<Dependent>,
    /// What was compiled when this had become stale, if there was room.
    pub next: OnceLock<Option<Box<BaselineCode>>>,
}

impl BaselineCode {
    /// Of a return address, which may be the very end.
    pub fn contains(&self, pc: usize) -> bool {
        (self.start + 1..=self.start + self.size).contains(&pc)
    }

    pub fn bci_at(&self, pc: usize) -> Option<usize> {
        let index = self.calls.binary_search_by_key(&(pc - self.start), |call| call.0 as usize).ok()?;
        Some(self.calls[index].1.into())
    }

    pub fn entry_at(&self, bci: usize) -> Option<usize> {
        let index = self.entries.binary_search_by_key(&bci, |entry| entry.0.into()).ok()?;
        Some(self.start + self.entries[index].1 as usize)
    }
}

pub struct Engine {
    pub(crate) stubs: Stubs,
    pub(crate) interpreter: Interpreter,
    pub(crate) tiers: Tiers,
    pub(crate) queries: Queries,
    /// Known once a method handle has been linked.
    pub(crate) member_offsets: OnceLock<MemberOffsets>,
    pub(crate) has_stale_code: AtomicBool,
}

/// After how many calls and loop iterations a method moves up. `None` is never.
#[derive(Clone, Copy, Default)]
pub struct Tiers {
    pub baseline: Option<u32>,
    pub optimized: Option<u32>,
    /// For testing: optimized code often leaves its frame for no reason.
    pub deoptimizes_a_lot: bool,
    /// Otherwise a loop that is known to end within milliseconds has no poll.
    pub polls_every_loop: bool,
    /// Whether the optimizing compiler checks its work after each pass.
    pub verifies_graphs: bool,
}

/// The runtime's answers, cached in the classes' tables. Any thread may ask.
#[derive(Clone, Copy)]
pub(crate) struct Queries {
    pub is_subtype: extern "C" fn(&'static Dispatch, &'static Dispatch) -> bool,
    pub select: extern "C" fn(&'static Dispatch, &'static MethodCode) -> &'static MethodCode,
    pub allocation_mark: fn(&'static MethodCode, usize) -> u64,
    pub without_collections: fn(&mut dyn FnMut()),
    pub library_name: fn(&'static MethodCode) -> Option<(&'static str, &'static str)>,
    pub inlining: fn(&'static MethodCode) -> Inlining,
    pub caller_class: fn(&mut dyn Iterator<Item = &'static MethodCode>) -> Option<&'static Dispatch>,
    pub declared_class: fn(&'static Dispatch, &str) -> Option<&'static Dispatch>,
    pub traits: fn(&'static Dispatch) -> ClassTraits,
    pub targets_set: fn(ObjectRef) -> u32,
}

extern "C" fn is_subtype<R: Runtime>(class: &'static Dispatch, target: &'static Dispatch) -> bool {
    class.is_subtype_of(target, || R::is_subtype(class, target))
}

extern "C" fn select<R: Runtime>(class: &'static Dispatch, method: &'static MethodCode) -> &'static MethodCode {
    class.interface_method(method, || R::select(class, method))
}

/// The primitive array classes, by `newarray`'s operand.
pub(crate) type ArrayClasses = [AtomicU32; Kind::Long as usize + 1];

impl Engine {
    /// The heap must exist by now, since code depends on its reference shift.
    pub fn new<R: Runtime>(tiers: Tiers) -> Engine {
        let queries = Queries {
            is_subtype: is_subtype::<R>,
            select: select::<R>,
            allocation_mark: R::allocation_mark,
            without_collections: R::without_collections,
            library_name: R::library_name,
            inlining: R::inlining,
            caller_class: R::caller_class,
            declared_class: R::declared_class,
            traits: R::traits,
            targets_set: R::targets_set,
        };
        let stubs = Stubs::generate(R::slow_path as *const (), queries, PERMANENT.keep(ArrayClasses::default()));
        let interpreter = Interpreter::generate(&stubs);
        Engine { interpreter, stubs, tiers, queries, member_offsets: OnceLock::new(), has_stale_code: false.into() }
    }

    pub(crate) fn optimize_threshold(&self) -> Option<i32> {
        self.tiers.optimized.map(|threshold| threshold as i32)
    }

    pub fn set_array_class(&self, element: Kind, class: &'static Dispatch) {
        self.stubs.array_classes[element as usize].store(low_address(class), Relaxed);
    }

    /// Makes a new method callable.
    pub fn prepare(&self, method: &mut MethodCode, body: Body) {
        let ordinary = if method.source.is_some() { self.interpreter.entry } else { self.interpreter.native_entry };
        *method.countdown.get_mut() = self.tiers.baseline.map_or(i32::MAX, |threshold| threshold as i32);
        *method.optimize_countdown.get_mut() = self.optimize_threshold().unwrap_or(i32::MAX);
        *method.entry.get_mut() = match body {
            Body::Ordinary => ordinary,
            Body::Framed => {
                method.needs_own_frame = true;
                ordinary
            }
            Body::Intrinsic(intrinsic) => {
                method.intrinsic = Some(intrinsic);
                // Its bytecode lacks the registering, which only the lower tiers add.
                method.needs_own_frame = intrinsic == Intrinsic::ObjectInit;
                match (intrinsic, method.source) {
                    (Intrinsic::ObjectInit, _) => self.interpreter.object_init_entry,
                    (_, Some(_)) => ordinary,
                    (_, None) => x64::compile_intrinsic(&self.stubs, method, intrinsic),
                }
            }
            Body::Leaf(leaf) => {
                method.leaf = Some(leaf);
                *method.after_leaf.get_mut() = ordinary;
                self.stubs.leaf_entry
            }
            Body::InvokeBasic(offsets) => x64::invoke_basic(*self.member_offsets.get_or_init(|| offsets)),
            Body::LinkTo(kind, offsets) => x64::link_to(
                &self.stubs,
                kind,
                method.argument_slots.into(),
                *self.member_offsets.get_or_init(|| offsets),
            ),
        };
    }

    /// Compiles a hot method, unless it has valid code. Returns the code's address and size if this call made it.
    pub fn compile(&self, method: &'static MethodCode) -> Option<(usize, usize)> {
        let mut is_new = false;
        let mut compile = |profile| {
            let code = self.tiers.baseline.and_then(|_| x64::compile(&self.stubs, method, profile));
            is_new = code.is_some();
            code
        };
        let compiled = method.compiled.get_or_init(|| {
            let profile = self.tiers.optimized.and_then(|_| Profile::new(method));
            Some(Box::new(Compiled { profile, progress: Progress::default(), first: compile(profile)? }))
        });
        let code = compiled.as_deref().and_then(|compiled| {
            let last = compiled.all_code().last()?;
            if !last.dependent.is_stale() {
                return Some(last);
            }
            last.next.get_or_init(|| compile(compiled.profile).map(Box::new)).as_deref()
        });
        let Some(code) = code else {
            method.countdown.store(i32::MAX, Relaxed);
            return None;
        };
        if is_new {
            code.dependent.publish(|| self.choose_entry(method));
        }
        is_new.then_some((code.start, code.size))
    }

    /// Sends future calls of `method` to code that follows the Java calling convention.
    pub fn install(&self, method: &MethodCode, code: usize) {
        if !method.is_replaced() {
            if method.leaf.is_some() { &method.after_leaf } else { &method.entry }.store(code, Release);
        }
    }

    /// The stub through which code of any tier takes a slow path.
    pub fn slow_path_stub(&self, path: crate::SlowPath) -> usize {
        self.stubs.slow_paths[path as usize]
    }

    /// Calls a Java method. The result is meaningless if an exception is pending afterwards.
    ///
    /// # Safety
    /// `context` is the running thread's. `reversed` is the argument slots, last first, behind four
    /// slots of padding; they suit the method, whose class is linked.
    pub unsafe fn call(&self, context: &ThreadContext, method: &MethodCode, reversed: &[u64]) -> u64 {
        type CallJava = extern "C" fn(&MethodCode, *const u64, &ThreadContext) -> crate::NativeResult;
        // SAFETY: the stub has this signature.
        let call_java = unsafe { std::mem::transmute::<usize, CallJava>(self.stubs.call_java) };
        call_java(method, reversed.as_ptr_range().end.wrapping_sub(1), context).bits(method.result)
    }
}

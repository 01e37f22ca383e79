//! All that machine code asks of the rest of the VM.

use rjvm_heap::ObjectRef;

use crate::{Dispatch, MethodCode, ThreadContext};

macro_rules! slow_paths {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What machine code leaves to Rust, with up to two operands. Each may reach a safepoint,
        /// call Java code, and leave an exception pending.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
        #[repr(u32)]
        pub enum SlowPath { $($(#[$doc])* $name,)* }

        impl SlowPath {
            pub(crate) const ALL: &[SlowPath] = &[$(SlowPath::$name),*];
        }
    };
}

slow_paths! {
    /// Runs a native method. Operands: the method, and the address of its first argument slot.
    Native,
    /// The stack limit was passed, on entry to a method or in a loop: an overflow, or a request. Returns as `Hot` does.
    Poll,
    /// The method's countdown ran out. Returns 1 to continue at [`ThreadContext::resume_at`].
    Hot,
    /// Baseline code's countdown ran out. Returns as `Hot` does.
    Optimize,
    /// Optimized code leaves its frame to the interpreter. Operands: the blame, and the result of a call that has just
    /// returned. Always returns 1.
    Deoptimize,
    /// Calls a method whose leaf declined. Operands: as for `Native`, with at least four slots readable.
    Invoke,
    /// Resolves the current instruction's [`Link`](crate::Link), which is the operand. Returns as `Hot` does.
    Link,
    /// Operand: the class.
    NewInstance,
    /// Operands: the array class, and the length.
    NewArray,
    /// Operands: the array class, and the address of the slot with the first length.
    NewMultiArray,
    /// Operand: the object.
    RegisterFinalizer,
    /// Operand: the object. Returns as `Hot` does.
    MonitorEnter,
    /// The same again, in a continuation that was [interrupted](crate::Interrupted) there. No operand.
    MonitorRetry,
    /// Operand: the object.
    MonitorExit,
    /// Finds the handler of the pending exception, for [`ThreadContext::resume_at`].
    Unwind,
    /// Operand: the exception. This and all that follow always throw.
    Throw,
    NullPointer,
    DivisionByZero,
    /// Operands: the index, and the length.
    IndexOutOfBounds,
    /// Operands: the object, and the class.
    ClassCast,
    /// Operand: the object.
    ArrayStore,
    /// There is no room for the callee's frame.
    StackOverflow,
}

impl SlowPath {
    pub(crate) fn may_resume_elsewhere(self) -> bool {
        matches!(self, Self::Poll | Self::Hot | Self::Optimize | Self::Deoptimize | Self::Link | Self::MonitorEnter)
    }

    /// Whether the operand stack is dead, so that it need not be in memory.
    pub(crate) fn discards_operands(self) -> bool {
        self >= SlowPath::Unwind
    }
}

/// What the class library's annotations ask of the optimizing compiler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inlining {
    Always,
    Never,
    ByProfile,
}

/// What the optimizing compiler may take as fixed of a class.
#[derive(Clone, Copy, Default)]
pub struct ClassTraits {
    /// Whether an instance takes no more than memory and a header.
    pub is_instantiable: bool,
    /// The class of its arrays, if that exists.
    pub array: Option<&'static Dispatch>,
}

/// The optimizing compiler, whose thread is no Java thread, may call any method but `slow_path`.
pub trait Runtime {
    extern "C" fn slow_path(context: &'static ThreadContext, path: SlowPath, first: u64, second: u64) -> u64;

    /// Must not reach a safepoint.
    fn is_subtype(class: &'static Dispatch, target: &'static Dispatch) -> bool;

    /// The method that `class` runs for an interface's `method`. Where selection fails, it is one
    /// that throws the error. Must not reach a safepoint.
    fn select(class: &'static Dispatch, method: &'static MethodCode) -> &'static MethodCode;

    /// The mark word of the objects that an instruction makes. Any thread may ask, and reaches no safepoint.
    fn allocation_mark(_method: &'static MethodCode, _bci: usize) -> u64 {
        rjvm_heap::object::mark::UNLOCKED
    }

    /// Runs `access`, during which no object moves.
    fn without_collections(access: &mut dyn FnMut()) {
        access()
    }

    /// The class's and the method's name, if the boot loader defined them.
    fn library_name(_method: &'static MethodCode) -> Option<(&'static str, &'static str)> {
        None
    }

    fn inlining(_method: &'static MethodCode) -> Inlining {
        Inlining::ByProfile
    }

    /// What `Reflection.getCallerClass` answers to the first of these methods, if its callers here settle that.
    fn caller_class(_methods: &mut dyn Iterator<Item = &'static MethodCode>) -> Option<&'static Dispatch> {
        None
    }

    /// The class that verified code of `referrer` may assume for a descriptor, if it is loaded and lives as long.
    fn declared_class(_referrer: &'static Dispatch, _descriptor: &str) -> Option<&'static Dispatch> {
        None
    }

    fn traits(_class: &'static Dispatch) -> ClassTraits {
        ClassTraits::default()
    }

    /// How often a `CallSite`'s target has been set.
    fn targets_set(_site: ObjectRef) -> u32 {
        0
    }
}

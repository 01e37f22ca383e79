//! Turns bytecode into machine code. One set of templates yields both the interpreter and the
//! baseline compiler, which share a [frame layout](frame). An optimizing compiler
//! takes the hottest methods further. The rest of the VM is reached only
//! through [`Runtime`].
//!
//! # The Java calling convention
//!
//! Every method of every tier has one signature, which is also a legal one for Cranelift:
//!
//! ```text
//! fn(method, arguments, slot0, slot1, slot2, slot3) -> result
//! ```
//!
//! Arguments are counted in 64-bit slots, as local variables are. A `long` or `double` sits in the
//! first of its two slots, and an `int` or a reference is zero-extended. The first four slots
//! travel in registers; slot `n` beyond those is at `arguments - 8 * n`. The callee copies its
//! arguments before its first safepoint, and then owns them. It preserves only the frame pointer
//! and the thread register, so unwinding restores nothing else.
//!
//! A `float` or `double` in one of the first four slots travels in the vector register of that number
//! too, and such a result comes back in the first one. So between optimized methods it never waits for
//! a move to an integer register and back.
//!
//! A typed signature per method lost to this one: it needs adapters between the tiers and for
//! method handles, whereas here `linkToStatic` and its kin are a jump.

mod allocation_sites;
mod assumptions;
mod context;
mod continuation;
mod engine;
pub mod frame;
mod inlining;
mod intrinsic;
mod loans;
mod metadata;
mod optimized;
mod optimizer;
mod profile;
mod reference_map;
mod runtime;
mod stale_frames;
mod tiering;
mod x64;

pub use context::{LockStack, ThreadContext};
pub use continuation::Interrupted;
pub use engine::{Body, Engine, MemberOffsets, Tiers};
pub use frame::Frame;
pub use intrinsic::Intrinsic;
pub use metadata::{
    CallKind, Constancy, Description, Dispatch, Leaf, LeafResult, Link, MethodCode, MethodSource, Supertype,
};
pub use optimized::Virtual;
pub use optimizer::{CompileFailure, is_compiling};
pub use reference_map::effect;
pub use runtime::{ClassTraits, Inlining, Runtime, SlowPath};
pub use stale_frames::Review;
pub use x64::has_room_for_code;
pub use x64::native::{NativeArguments, NativeResult, VaList};

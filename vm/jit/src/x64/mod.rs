//! The machine code of the interpreter, the baseline compiler and the stubs, for x86-64.
//!
//! | Registers | Use |
//! |---|---|
//! | `r15`, `rbp` | the thread and the frame; the only ones that a call preserves |
//! | `rdi`, `rsi`, `rdx`, `rcx`, `r8`, `r9`; `rax` | the Java convention's arguments; its result |
//! | `r14`, `r13` | the interpreter's instruction and first free operand slot |
//! | `rbx` | the current instruction's link |
//! | `rsi`, `rdi`, `r10` to `r12`, `xmm2` to `xmm7` | operands; in baseline code, `r13` and `r14` too |
//! | `rax`, `rcx`, `rdx`, `r8`, `xmm0`, `xmm1` | scratch within a template; `rax` and `rcx` are a slow path's operands |
//! | `r9` | scratch for spilling operands |

// `dynasm!` converts every register operand, whatever its type.
#![allow(clippy::useless_conversion)]

macro_rules! x64 {
    ($assembler:expr; $($code:tt)*) => {{
        #[allow(unused_imports)]
        use dynasmrt::{DynasmApi, DynasmLabelApi};
        dynasmrt::dynasm!($assembler.code; .arch x64; $($code)*)
    }};
}

mod arithmetic;
mod assembler;
mod baseline;
mod calls;
mod control;
mod emitter;
mod faults;
mod interpreter;
mod intrinsics;
pub mod native;
mod objects;
pub(crate) mod offsets;
mod operands;
mod stubs;
pub(crate) mod vectors;

pub(crate) use arithmetic::{double_remainder, float_remainder};
pub use baseline::has_room_for_code;
pub(crate) use baseline::{compile, compile_intrinsic};
pub(crate) use interpreter::Interpreter;
pub(crate) use stubs::{EXIT_SIZE, KEPT_OPERAND_TOP, Stubs, exits, invoke_basic, link_to};

pub(crate) fn can_round_and_fuse() -> bool {
    is_x86_feature_detected!("sse4.1") && is_x86_feature_detected!("fma")
}

pub(crate) fn can_count_bits() -> bool {
    is_x86_feature_detected!("popcnt") && is_x86_feature_detected!("lzcnt") && is_x86_feature_detected!("bmi1")
}

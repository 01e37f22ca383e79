//! Java class files: bytes to a class model. This crate holds no VM state.

pub mod access;
pub mod annotation;
pub mod bytecode;
pub mod compare;
mod constant_pool;
pub mod descriptor;
mod format;
mod model;
pub mod mutf8;
pub mod op;
mod parse;
pub mod verify;

pub use constant_pool::{Constant, ConstantPool, MemberRef};
pub use model::*;
pub use parse::{Dialect, ParseError, parse, parse_dialect};

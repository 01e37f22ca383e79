//! The HPROF heap dump format: its vocabulary, a [reader](read) and a [`Writer`].
//!
//! ```text
//! file    = "JAVA PROFILE 1.0.x\0" id-size:u32 time:u64 record*
//! record  = tag:u8 time:u32 length:u32 body
//! segment = a record whose body is item*
//! item    = root | class | instance | object array | primitive array
//! ```
//!
//! Numbers are big-endian. An *id* names an object, a string or a frame, and 0 is null. A *serial* names a
//! class, a thread or a trace.

mod model;
pub mod native;
pub mod origin;
pub mod read;
mod tag;
mod write;

pub use model::{BasicType, ClassDump, Field, Frame, IdSize, LoadClass, Root, RootKind, StaticField, Trace};
pub use write::{FieldValues, Writer};

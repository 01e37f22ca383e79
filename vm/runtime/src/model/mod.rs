//! Objects, classes and threads. This floor is the runtime's one knot: defining a class allocates its mirror,
//! allocating may stop the threads, and a thread is an object of a class.
//!
//! A thread is *running*, and may touch the heap, except inside [`thread::blocking`] and in native code.

#[macro_use]
pub mod exception;

pub mod backtrace;
pub mod boxing;
pub mod call;
pub mod class;
pub mod events;
pub mod exit;
pub mod guard;
pub mod handle;
pub mod known;
pub mod live;
pub mod member_name;
pub mod memory;
pub mod release;
pub mod scope;
pub mod string;
pub mod thread;
pub mod value;

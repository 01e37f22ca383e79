//! The JVM's runtime, in floors. Each folder is one, and uses only those that are declared before it here.
//! `tests/floors.rs` fails on any other import.
//!
//! What only watches is reached from below through [`model::events`], never by name.

// Flags, logging, the machine and the installed JDK.
#[macro_use]
mod base;
// Objects, classes and threads, which need each other.
#[macro_use]
mod model;
// Resolving members, call sites and method handles.
mod link;
// JNI, the `JVM_*` functions and the built-in natives.
#[macro_use]
mod native;
// What machine code calls: slow paths, unwinding and the compilers' queue.
mod execute;
// What only watches: dumps, GC logs, MXBeans and tools.
mod watch;
// Putting the floors together, and running the program.
mod launch;

pub mod rules;

pub use base::options::{Agent, Assertions, Main, Options};
pub use base::{flags, log};
pub use launch::{launch, make_java_home};

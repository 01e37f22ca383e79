//! The JVM's runtime: loading, linking, threads, the native interfaces, dumps and logs.
//!
//! Rust code holds Java objects only through [`Handle`](handle::Handle)s, which collections update.
//! A thread is *running*, and may touch the heap, except inside [`thread::blocking`] and in native
//! code. No Rust lock is held across anything that can allocate, block or call Java.

#[macro_use]
mod exception;
#[macro_use]
mod native;

mod boot;
mod class;
mod crash;
mod execute;
pub mod flags;
mod handle;
pub mod jdk;
mod launch;
mod link;
pub mod log;
mod machine;
mod management;
mod memory;
mod options;
mod signals;
mod string;
mod thread;
mod tools;
mod vm;

pub use launch::launch;
pub use options::{Assertions, Main, Options};

/// What nearly every module needs.
mod prelude {
    pub(crate) use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

    pub(crate) use rjvm_classfile::access;
    pub(crate) use rjvm_classfile::descriptor::{self, Kind};

    pub(crate) use crate::class::{Class, Field, Loader, Method};
    pub(crate) use crate::exception::{Result, Thrown};
    pub(crate) use crate::execute::Value;
    pub(crate) use crate::handle::{Global, Handle};
    pub(crate) use crate::jdk::known;
    pub(crate) use crate::thread::Thread;
    pub(crate) use crate::vm::vm;
    pub(crate) use crate::{memory, string};
}

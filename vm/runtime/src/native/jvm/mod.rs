//! The `JVM_*` functions, which the JDK's native libraries import from `libjvm.so`.

#![allow(non_snake_case)]

mod arrays;
mod classes;
mod constant_pool;
mod loading;
mod modules;
mod objects;
pub mod stacks;
mod system;
mod threads;
mod virtual_threads;

//! What machine code calls: slow paths, unwinding and the compilers' queue.

pub mod compilation;
mod slow_paths;
mod unwind;

pub use slow_paths::SlowPaths;

//! Turns heap dumps and GC logs into a diagnosis.
//!
//! ```text
//! dump -> graph -> store -> heap -> analysis, leaks, sql -> report -> cli, explorer
//!                                                  gclog -> report
//! ```

pub mod analysis;
pub mod cli;
pub mod dump;
mod explorer;
mod failure;
pub mod gclog;
pub mod graph;
pub mod heap;
pub mod leaks;
mod memory;
mod platform;
mod progress;
mod redact;
pub mod report;
pub mod sql;
pub mod store;

pub use failure::catch;
pub use graph::model::{ObjectId, Reachability};
pub use heap::{Heap, Settings};

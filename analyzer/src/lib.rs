//! Turns heap dumps and GC logs into a diagnosis.

pub mod gclog;

//! Turns heap dumps and GC logs into a diagnosis.

//! The HPROF heap dump format.

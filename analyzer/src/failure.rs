//! Failed reads, carried past code that cannot fail otherwise.
//!
//! Analyses make millions of tiny look-ups in the dump and the database, and the only answer to an I/O error
//! in any of them is to give up. So look-ups return plain values, and an error unwinds to [`catch`].

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::{Error, Result};

pub(crate) trait OrAbandon<T> {
    fn or_abandon(self, what: &'static str) -> T;
}

impl<T, E: Into<Error>> OrAbandon<T> for Result<T, E> {
    fn or_abandon(self, what: &'static str) -> T {
        self.unwrap_or_else(|error| resume_unwind(Box::new(error.into().context(what))))
    }
}

/// Runs `work`, and returns the error of a read that failed inside it.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| match payload.downcast::<Error>() {
        Ok(error) => Err(*error),
        Err(panic) => resume_unwind(panic),
    })
}

//! GC logs: is it a leak, a steady state, or too small a heap?
//!
//! ```text
//! read -> parse (all cores) -> runs + assemble -> figures -> verdict -> report
//! ```
//!
//! Events stream through and are never stored. Each run keeps sums, histograms and series that thin out as
//! they grow, so memory does not depend on the length of a log.

mod assemble;
mod csv;
mod event;
mod figures;
mod options;
mod parse;
mod read;
mod report;
mod runs;
mod verdict;

use std::path::Path;

pub use event::Collector;
pub use options::{Moment, Options};
pub use report::*;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name}: {error}")]
    Io { name: String, error: std::io::Error },
    #[error(
        "{0}: no GC records found; write a log with -Xlog:gc*:file=gc.log (Java 8: -Xloggc:gc.log -XX:+PrintGCDetails)"
    )]
    NoRecords(String),
    #[error("{name}: none of its {lines} GC lines is in a supported format, such as: {example}")]
    Unsupported { name: String, lines: u64, example: String },
    #[error("no collection lies between --since and --until")]
    EmptyWindow,
    #[error("{0}: its records don't carry the kind of time given to --since or --until")]
    NoSuchClock(String),
    #[error("the logs hold more than {0} JVM runs; analyze fewer at a time")]
    TooManyRuns(usize),
    #[error("{0}: --events overwrites only a CSV file")]
    OverwritesInput(String),
}

impl Error {
    fn io(name: impl ToString, error: std::io::Error) -> Error {
        Error::Io { name: name.to_string(), error }
    }
}

/// Whether [`analyze`] would find a GC log in this file, archive or folder. Standard input (`-`) and other
/// pipes can't be looked at without consuming them, and are taken for logs.
pub fn is_log(path: &Path) -> bool {
    let is_pipe = path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
    path == "-" || is_pipe || read::holds_log(path)
}

/// Reads the logs at `paths` and gives one report for each JVM run in them, oldest first.
pub fn analyze(paths: &[impl AsRef<Path>], options: &Options) -> Result<Vec<RunReport>, Error> {
    let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    let sources = read::in_time_order(&paths)?;
    let mut events = options.events.as_deref().map(csv::EventFile::create).transpose()?;
    let mut runs = runs::Runs::new(options, events.as_mut());
    for mut source in sources {
        runs.begin_file(&source.name);
        let truncated = read::items(&mut source, |writer, item| runs.take(writer, item))?;
        runs.end_file(truncated)?;
    }
    let (reports, unread) = runs.finish()?;
    if reports.is_empty() {
        let name = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        return Err(match unread.examples.into_iter().next() {
            Some(example) => Error::Unsupported { name, lines: unread.lines, example },
            None => Error::NoRecords(name),
        });
    }
    events.map_or(Ok(()), csv::EventFile::finish)?;
    Ok(reports)
}

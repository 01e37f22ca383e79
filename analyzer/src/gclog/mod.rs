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
pub(crate) mod feed;
mod figures;
pub(crate) mod lines;
mod options;
mod parse;
mod read;
mod report;
mod runs;
mod verdict;
mod words;

use std::path::Path;

use crate::intake::{self, Intake, Item, Skipped};
pub use event::Collector;
pub use options::{Moment, Options};
pub use read::NO_LOG;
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

    fn no_runs(name: String, unread: Unread) -> Error {
        match unread.examples.into_iter().next() {
            Some(example) => Error::Unsupported { name, lines: unread.lines, example },
            None => Error::NoRecords(name),
        }
    }
}

/// Whether [`analyze`] would find a GC log in this file, archive or folder.
pub fn is_log(path: &Path) -> bool {
    logs_at(&[path]).is_ok_and(|logs| !logs.is_empty())
}

/// Reads the logs at `paths` and gives one report for each JVM run in them, oldest first. Other files are passed over.
pub fn analyze(paths: &[impl AsRef<Path>], options: &Options) -> Result<Vec<RunReport>, Error> {
    let name = paths.iter().map(|path| path.as_ref().display().to_string()).collect::<Vec<_>>().join(", ");
    let mut logs = logs_at(paths).map_err(|error| Error::io(&name, std::io::Error::other(error)))?;
    let (reports, unread) = read_runs(&mut logs, options, &mut Vec::new())?;
    if reports.is_empty() { Err(Error::no_runs(name, unread)) } else { Ok(reports) }
}

/// As [`analyze`], for the texts that an intake found. Those that are of no use are added to `skipped`.
pub fn analyze_items(texts: Vec<Item>, options: &Options, skipped: &mut Vec<Skipped>) -> Result<Vec<RunReport>, Error> {
    let mut logs = read::in_time_order(texts, skipped);
    if logs.is_empty() {
        return Ok(Vec::new());
    }
    let (reports, unread) = read_runs(&mut logs, options, skipped)?;
    if reports.is_empty() {
        let reason = format!("cannot be read{}", Error::no_runs(String::new(), unread));
        skipped.extend(logs.iter().map(|log| log.skipped(&reason)));
    }
    Ok(reports)
}

fn logs_at(paths: &[impl AsRef<Path>]) -> anyhow::Result<Vec<Item>> {
    let mut items = Intake::of(paths, None)?.items;
    items.retain(|item| item.kind == intake::Kind::Text);
    Ok(read::in_time_order(items, &mut Vec::new()))
}

/// What turns out to be no log moves from `logs` to `skipped`.
fn read_runs(
    logs: &mut Vec<Item>,
    options: &Options,
    skipped: &mut Vec<Skipped>,
) -> Result<(Vec<RunReport>, Unread), Error> {
    let mut events = options.events.as_deref().map(csv::EventFile::create).transpose()?;
    let mut runs = runs::Runs::new(options, events.as_mut());
    for mut log in std::mem::take(logs) {
        let text = match read::open(&mut log) {
            Ok(text) => text,
            Err(error) => {
                skipped.push(log.skipped(format!("cannot be read: {error}")));
                continue;
            }
        };
        runs.begin_file(&log.name());
        let mut has_records = false;
        let truncated = read::items(text, |writer, item| {
            has_records = true;
            runs.take(writer, item)
        })?;
        runs.end_file(truncated)?;
        if has_records { logs.push(log) } else { skipped.push(log.skipped(read::NO_LOG)) }
    }
    let (reports, unread) = runs.finish()?;
    if let Some(events) = events.filter(|_| !reports.is_empty()) {
        events.finish()?;
    }
    Ok((reports, unread))
}

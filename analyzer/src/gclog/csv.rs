//! Events as CSV, streamed to a temporary file that takes its name only when it is whole.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Error;
use super::event::{Date, Event, Usage};
use crate::temporary::Partial;

const COLUMNS: &str = "run,gc_id,uptime_s,date,kind,cause,pause,duration_s,\
    heap_before,heap_after,heap_capacity,young_before,young_after,young_capacity,\
    old_before,old_after,old_capacity,metaspace_before,metaspace_after,failures";

pub struct EventFile {
    path: PathBuf,
    writer: csv::Writer<Partial>,
}

impl EventFile {
    pub fn create(path: &Path) -> Result<EventFile, Error> {
        // A slip of the hand must not cost a log or a dump.
        let is_csv = || {
            path.is_file()
                && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
                && !super::is_log(path)
        };
        if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > 0) && !is_csv() {
            return Err(Error::OverwritesInput(path.display().to_string()));
        }
        let file = Partial::beside(path).map_err(|error| Error::io(path.display(), error))?;
        let writer = csv::WriterBuilder::new().has_headers(false).buffer_capacity(1 << 16).from_writer(file);
        let mut events = EventFile { path: path.to_owned(), writer };
        events.row(COLUMNS.split(',').collect::<Vec<_>>())?;
        Ok(events)
    }

    pub fn write(&mut self, run: usize, uptime: Option<f64>, event: &Event) -> Result<(), Error> {
        let sizes = |usage: Option<Usage>| {
            [
                usage.map(|it| it.before),
                usage.map(|it| it.after),
                usage.map(|it| it.capacity).filter(|&bytes| bytes > 0),
            ]
        };
        let plain = |seconds: f64| (seconds * 1e9).round() / 1e9;
        // A spreadsheet would run a cell that starts like a formula.
        let quote = if event.cause.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        let failures: Vec<_> = event.trouble.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        self.row((
            (run, event.id, uptime.map(plain), event.stamp.date.and_then(Date::iso)),
            (event.kind.name(), format!("{quote}{}", event.cause), event.kind.is_pause(), plain(event.seconds)),
            [sizes(event.heap), sizes(event.young), sizes(event.old)],
            &sizes(event.metaspace)[..2],
            failures.join(" "),
        ))
    }

    fn row(&mut self, row: impl Serialize) -> Result<(), Error> {
        self.writer.serialize(row).map_err(|error| Error::io(self.path.display(), io::Error::from(error)))
    }

    pub fn finish(self) -> Result<(), Error> {
        let file = self.writer.into_inner().map_err(|error| Error::io(self.path.display(), error.into_error()))?;
        file.finish(&self.path).map_err(|error| Error::io(self.path.display(), error))
    }
}

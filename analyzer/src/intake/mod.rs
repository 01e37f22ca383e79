//! From what the user named to the files that readers take.
//!
//! Files, folders, archives and pipes all pass through [`Intake::of`], which unpacks each once and tells what it holds
//! by content. Whatever is not passed on is [`Skipped`], with the reason, and doesn't stop the rest.
//!
//! To read a new binary format, give it a [`Kind`] in `format.rs`. A new text format needs nothing here: its reader
//! picks its own from the items of kind [`Kind::Text`].

mod bytes;
mod format;
mod peek;
mod spool;
mod walk;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::Serialize;

pub use bytes::Bytes;
pub use format::{DATABASE_ID, RECORDING_MAGIC, is_database, is_dump_or_archive};

pub struct Intake {
    pub items: Vec<Item>,
    pub skipped: Vec<Skipped>,
}

impl Intake {
    /// `-` is standard input, and `ARCHIVE/MEMBER` is that part of an archive. Only a path that leads nowhere is an error.
    pub fn of(paths: &[impl AsRef<Path>], work_dir: Option<&Path>) -> Result<Self> {
        walk::all(paths.iter().map(AsRef::as_ref), work_dir)
    }

    /// Of a file that has no name but the one given here.
    pub fn of_open(file: &File, name: &Path) -> Result<Self> {
        let mut intake = Self::of(&[format!("/dev/fd/{}", file.as_raw_fd())], None)?;
        intake.items.iter_mut().for_each(|item| item.path = name.into());
        intake.skipped.iter_mut().for_each(|skipped| skipped.file = name_of(name));
        Ok(intake)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Dump {
        /// When it was taken, if its header is whole.
        time_ms: Option<u64>,
    },
    /// Of the Flight Recorder. It is never in gzip.
    Recording,
    /// Anything with no known signature.
    Text,
}

/// One file, which may still be in gzip.
pub struct Item {
    /// A path that leads to it, perhaps through archives.
    pub path: PathBuf,
    pub kind: Kind,
    /// Which of the given paths it came from.
    pub argument: usize,
    /// The user named it, and not a folder or an archive that it is in.
    pub is_named: bool,
    /// The path after which files derived from it are named. What came through a pipe has none.
    pub home: Option<PathBuf>,
    /// When it was last written, in seconds since 1970, also inside an archive.
    pub written_s: Option<f64>,
    is_gzip: bool,
    place: Place,
    /// The rest of a dump that its JVM didn't live to merge.
    parts: Vec<Place>,
}

enum Place {
    /// It is opened when it is read: a folder may hold more files than a process can have open.
    File(PathBuf),
    Open(Bytes),
    /// Text that can be read once.
    Pipe(Option<Box<dyn Read>>),
}

impl Place {
    fn bytes(&self) -> io::Result<Bytes> {
        match self {
            Self::File(path) => Bytes::of(File::open(path)?),
            Self::Open(bytes) => Ok(bytes.clone()),
            Self::Pipe(_) => Err(io::ErrorKind::NotSeekable.into()),
        }
    }
}

impl Item {
    pub fn name(&self) -> String {
        name_of(&self.path)
    }

    pub fn can_reopen(&self) -> bool {
        !matches!(self.place, Place::Pipe(_))
    }

    /// Its bytes as they were saved, followed by those of its parts.
    pub fn pieces(&self) -> io::Result<Vec<Bytes>> {
        std::iter::once(&self.place).chain(&self.parts).map(Place::bytes).collect()
    }

    /// The text, as UTF-8 where it has a byte order mark and as it is otherwise.
    pub fn text(&mut self) -> io::Result<Box<dyn Read>> {
        let mut stream: Box<dyn Read> = match &mut self.place {
            Place::Pipe(stream) => stream.take().unwrap_or_else(|| Box::new(io::empty())),
            place => Box::new(place.bytes()?.reader()),
        };
        if self.is_gzip {
            stream = Box::new(MultiGzDecoder::new(stream));
        }
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream)))
    }

    pub fn skipped(&self, reason: impl Into<String>) -> Skipped {
        Skipped { file: self.name(), reason: reason.into(), argument: self.argument, ..Skipped::default() }
    }
}

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// A file that was not read, or not to its end.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Skipped {
    pub file: String,
    /// It goes on from the file's name: "is empty".
    pub reason: String,
    #[serde(skip)]
    pub argument: usize,
    /// There is nothing wrong with naming such a file, as `gc.log*` names one that was just rotated.
    #[serde(skip)]
    pub is_harmless: bool,
    #[serde(skip)]
    pub is_of_another_jvm: bool,
}

impl Skipped {
    pub fn passed_over(file: &str, reason: impl Into<String>) -> Self {
        Self { file: file.into(), reason: reason.into(), is_harmless: true, ..Self::default() }
    }

    pub fn of_another_jvm(file: &str, reason: impl Into<String>) -> Self {
        Self { is_of_another_jvm: true, ..Self::passed_over(file, reason) }
    }
}

impl std::fmt::Display for Skipped {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}", self.file, self.reason)
    }
}

//! Tells what a file is by its first bytes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rjvm_hprof::read::{self, RecordKind};

use super::Kind;

/// "rjvm", in the header of every database of ours.
pub const DATABASE_ID: u32 = 0x726a_766d;

pub const RECORDING_MAGIC: &[u8] = b"FLR\0";
const GZIP: &[u8] = b"\x1f\x8b";
const SQLITE: &[u8] = b"SQLite format 3\0";
/// A tar header, which has the furthest signature.
const SIGNATURES: u64 = 512;
/// Enough of a gzip file to unpack that much.
const HEAD: u64 = 8 << 10;

/// Signatures of what is not read, and what to tell the user of each.
const FOREIGN: [(&[u8], &str); 9] = [
    (b"\0\x12portable heap dump", "is an OpenJ9 portable heap dump (PHD); only HPROF dumps can be read"),
    (b"YourKit", "is a YourKit snapshot; only HPROF dumps can be read, which YourKit can also capture"),
    (b"\x7fELF", "is a program or a core file; `jhsdb jmap --binaryheap` turns a JVM's core into a heap dump"),
    (b"\xca\xfe\xba\xbe", "is a class file"),
    (SQLITE, "is an SQLite database; give the heap dump itself"),
    (b"\xfd7zXZ\0", "is compressed with xz; unpack it first (gzip, zip and tar are read as they are)"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd; unpack it first (gzip, zip and tar are read as they are)"),
    (b"BZh91AY&SY", "is compressed with bzip2; unpack it first (gzip, zip and tar are read as they are)"),
    (b"7z\xbc\xaf\x27\x1c", "is a 7-Zip archive; unpack it first (gzip, zip and tar are read as they are)"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Readable(Kind),
    /// Heap segments with no header.
    DumpPart,
    Tar,
    Zip,
    /// Inside gzip, more gzip.
    Gzip,
    Empty,
    OwnDatabase,
    Foreign(&'static str),
}

/// The start of a stream, and what it shows.
pub struct Head {
    pub bytes: Vec<u8>,
    pub is_gzip: bool,
    /// Of what is inside the gzip, if there is any.
    pub format: Format,
}

impl Head {
    pub fn read(stream: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        stream.take(HEAD).read_to_end(&mut bytes)?;
        if !bytes.starts_with(GZIP) {
            return Ok(Self { format: format_of(&bytes), is_gzip: false, bytes });
        }
        let mut inside = Vec::new();
        // What a damaged stream yields before its error is enough to tell its kind.
        match flate2::read::MultiGzDecoder::new(&bytes[..]).take(SIGNATURES).read_to_end(&mut inside) {
            Err(error) if inside.is_empty() => Err(error),
            _ => Ok(Self { format: format_of(&inside), is_gzip: true, bytes }),
        }
    }
}

fn format_of(start: &[u8]) -> Format {
    if start.is_empty() {
        Format::Empty
    } else if start.starts_with(read::MAGIC) || (start.len() > 4 && read::MAGIC.starts_with(start)) {
        Format::Readable(Kind::Dump { time_ms: read::file_header(start).ok().map(|(header, _)| header.time_ms) })
    } else if read::record_header(start).is_ok_and(|(record, _)| record.kind == RecordKind::HeapSegment) {
        Format::DumpPart
    } else if start.starts_with(RECORDING_MAGIC) {
        Format::Readable(Kind::Recording)
    } else if start.starts_with(GZIP) {
        Format::Gzip
    } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
        Format::Zip
    } else if start.starts_with(SQLITE) && start.get(68..72) == Some(&DATABASE_ID.to_be_bytes()) {
        Format::OwnDatabase
    } else if start.get(257..262) == Some(b"ustar") {
        Format::Tar
    } else if let Some((_, what)) = FOREIGN.iter().find(|(signature, _)| start.starts_with(signature)) {
        Format::Foreign(what)
    } else {
        Format::Readable(Kind::Text)
    }
}

fn format_at(path: &Path) -> Option<Format> {
    // Opening a pipe would wait for its writer.
    let mut file = path.is_file().then(|| File::open(path))?.ok()?;
    Some(Head::read(&mut file).ok()?.format)
}

/// Whether it is a dump's database, of any version.
pub fn is_database(path: &Path) -> bool {
    format_at(path) == Some(Format::OwnDatabase)
}

pub fn is_dump_or_archive(path: &Path) -> bool {
    use Format::{DumpPart, Gzip, Readable, Tar, Zip};
    matches!(format_at(path), Some(Readable(Kind::Dump { .. } | Kind::Recording) | DumpPart | Tar | Zip | Gzip))
}

//! From a file to the records in it: decompression, damage, classes and their sizes. No graph yet.

pub mod census;
pub mod classes;
pub mod gzip;
pub mod items;
pub mod layout;
pub mod outline;
pub mod source;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rjvm_hprof::read::MAGIC;

/// Whether `path` is an HPROF file, compressed or not. Empty files and other dump formats are errors.
pub fn is_dump(path: &Path) -> Result<bool> {
    let name = path.display();
    let facts = path.metadata().with_context(|| format!("cannot open {name}"))?;
    if !facts.is_file() {
        return Ok(false);
    }
    let open = || File::open(path).with_context(|| format!("cannot open {name}"));
    let mut start = Vec::new();
    open()?.take(64).read_to_end(&mut start).with_context(|| format!("cannot read {name}"))?;
    if start.is_empty() {
        bail!("{name} is empty");
    }
    if start.starts_with(gzip::MAGIC) {
        start.clear();
        // What a damaged stream yields before its error is enough to tell its kind.
        let _ = flate2::read::MultiGzDecoder::new(open()?).take(64).read_to_end(&mut start);
    }
    const OTHERS: [(&[u8], &str); 7] = [
        (b"\0\x12portable heap dump", "an OpenJ9 portable heap dump (PHD); only HPROF dumps can be read"),
        (b"YourKit", "a YourKit snapshot; only HPROF dumps can be read, which YourKit can also capture"),
        (b"FLR\0", "a Flight Recorder file, not a heap dump; take one with `jcmd PID GC.heap_dump FILE`"),
        (b"\x7fELF", "a program or a core file; `jhsdb jmap --binaryheap` turns a JVM's core into a heap dump"),
        (b"SQLite format 3\0", "an SQLite database; give the heap dump itself"),
        (b"\xfd7zXZ\0", "compressed with xz; unpack it first (gzip is read as it is)"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first (gzip is read as it is)"),
    ];
    if let Some((_, what)) = OTHERS.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("{name} is {what}");
    }
    Ok(start.starts_with(MAGIC) || (start.len() > 4 && MAGIC.starts_with(&start)))
}

//! A stretch of an open file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

/// It can be read from any thread, and outlives the file's name.
#[derive(Clone)]
pub struct Bytes {
    pub(super) file: Arc<File>,
    pub(super) start: u64,
    pub length: u64,
    /// Changes when the contents do.
    pub version: u64,
}

impl Bytes {
    /// All that the file holds now.
    pub fn of(file: File) -> io::Result<Self> {
        let facts = file.metadata()?;
        // A copy can be given any time of modification, but not a time of change.
        let times = [facts.mtime(), facts.mtime_nsec(), facts.ctime(), facts.ctime_nsec()];
        let version = xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(&times));
        Ok(Self { file: Arc::new(file), start: 0, length: facts.len(), version })
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.length.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if wanted == 0 { Ok(0) } else { self.file.read_at(&mut buffer[..wanted], self.start + offset) }
    }

    pub(super) fn reader(self) -> Reader {
        Reader { bytes: self, at: 0 }
    }
}

pub(super) struct Reader {
    bytes: Bytes,
    at: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read_at(buffer, self.at)?;
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.bytes.length.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

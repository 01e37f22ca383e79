//! The bytes of a dump, at any offset and from any thread.

use std::io;

use super::gzip;
use crate::failure::OrAbandon;
use crate::intake::Bytes;

/// A dump's files, end to end. A JVM that dies during a parallel dump leaves `.p0`, `.p1`, ... unmerged.
#[derive(Clone)]
pub struct Files {
    files: Vec<Bytes>,
    /// The offset after each file.
    ends: Vec<u64>,
}

impl Files {
    pub fn new(files: Vec<Bytes>) -> Self {
        let mut ends = Vec::new();
        for file in &files {
            ends.push(ends.last().unwrap_or(&0) + file.length);
        }
        Self { files, ends }
    }

    /// `ends` are where the parts that `file` was made from end in it.
    pub(super) fn joined(file: std::fs::File, ends: Vec<u64>) -> io::Result<Self> {
        Ok(Self { files: vec![Bytes::of(file)?], ends })
    }

    pub fn ends(&self) -> &[u64] {
        &self.ends
    }

    pub fn size(&self) -> u64 {
        self.ends[self.ends.len() - 1]
    }

    pub fn is_gzip(&self) -> bool {
        let mut start = [0; 2];
        self.read(&mut start, 0);
        start == gzip::MAGIC
    }

    /// Changes when the files do.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        for file in &self.files {
            hash.update(bytemuck::bytes_of(&[file.length, file.version]));
        }
        let mut sample = [0; 4096];
        for sixteenth in 0..=16 {
            let length = self.read(&mut sample, (self.size() / 16 * sixteenth).saturating_sub(2048));
            hash.update(&sample[..length]);
        }
        hash.digest()
    }

    /// Fills `buffer`, except at the end of the dump, and returns the length read.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        let mut done = 0;
        while done < buffer.len() {
            let at = offset + done as u64;
            let part = self.ends.partition_point(|&end| end <= at).min(self.files.len() - 1);
            let start = if part == 0 { 0 } else { self.ends[part - 1] };
            match self.files[part].read_at(&mut buffer[done..], at - start) {
                Ok(0) => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => done += result.or_abandon("cannot read the dump"),
            }
        }
        done
    }
}

/// A dump's bytes after decompression.
pub enum Source {
    Plain(Files),
    Gzip(gzip::Seekable),
}

impl Source {
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        match self {
            Self::Plain(files) => files.read(buffer, offset),
            Self::Gzip(stream) => stream.read(buffer, offset),
        }
    }
}

/// A reused buffer over a [`Source`]. It is as fast as a mapping, whose pages would count as resident memory.
pub struct Window<'a> {
    source: &'a Source,
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
}

impl<'a> Window<'a> {
    /// For reading on and on: large enough to hide the system call, small enough for the CPU's cache.
    pub const STREAM: usize = 128 << 10;

    pub fn new(source: &'a Source, size: usize) -> Self {
        Self { source, buffer: vec![0; size], start: 0, filled: 0 }
    }

    /// The bytes at hand from `offset` on: at least `least`, unless the dump ends first.
    #[inline(always)]
    pub fn at(&mut self, offset: u64, least: usize) -> &[u8] {
        if offset < self.start || offset + least as u64 > self.start + self.filled as u64 {
            self.refill(offset, least);
        }
        &self.buffer[(offset - self.start) as usize..self.filled]
    }

    #[cold]
    fn refill(&mut self, offset: u64, least: usize) {
        if self.buffer.len() < least {
            self.buffer.resize(least, 0);
        }
        self.start = offset;
        self.filled = self.source.read(&mut self.buffer, offset);
    }

    /// Passes `length` bytes from `offset` on to `visit`, in pieces that never split a value.
    #[inline(always)]
    pub fn pieces(&mut self, mut offset: u64, length: u64, mut visit: impl FnMut(&[u8])) {
        let end = offset + length;
        while offset < end {
            let wanted = (end - offset).min(Self::STREAM as u64) as usize;
            let bytes = self.at(offset, wanted);
            visit(&bytes[..wanted.min(bytes.len())]);
            offset += wanted as u64;
        }
    }
}

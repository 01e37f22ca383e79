//! The nameless file that archives and pipes are unpacked into, and the limit on how much they may unpack to.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Bytes;
use crate::temporary::{self, Folders};

/// What any archive may unpack to, and how many times its own size on top of that. Logs pack about thirtyfold.
const ALLOWANCE: u64 = 256 << 20;
const RATIO: u64 = 200;
/// A dump of zeroed arrays packs as well as gzip can, about a thousandfold, so its bytes count for less.
const DUMP_DISCOUNT: u64 = 6;

/// Counts what one file or pipe unpacks to, through all archives in it.
#[derive(Default)]
pub struct Meter {
    packed: Cell<u64>,
    unpacked: Cell<u64>,
    pub is_in_dump: Cell<bool>,
}

impl Meter {
    pub fn add_packed(&self, bytes: u64) {
        self.packed.set(self.packed.get() + bytes);
    }

    pub fn packed_bytes(&self) -> u64 {
        self.packed.get()
    }

    pub fn check(&self) -> io::Result<()> {
        if self.unpacked.get() <= ALLOWANCE.saturating_add(RATIO.saturating_mul(self.packed.get())) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it unpacks to more than {} MB and {RATIO} times its size, which is the limit",
            ALLOWANCE >> 20
        )))
    }

    /// For a pipe, whose size is not known ahead.
    pub fn packed<R: Read>(self: &Rc<Self>, pipe: R) -> impl Read + use<R> {
        let meter = self.clone();
        Counted(pipe, move |bytes| {
            meter.add_packed(bytes);
            Ok(())
        })
    }

    pub fn unpacked<R: Read>(self: &Rc<Self>, decoder: R) -> impl Read + use<R> {
        let meter = self.clone();
        Counted(decoder, move |bytes: u64| {
            let cost = if meter.is_in_dump.get() { bytes / DUMP_DISCOUNT } else { bytes };
            meter.unpacked.set(meter.unpacked.get() + cost);
            meter.check()
        })
    }
}

struct Counted<R, F>(R, F);

impl<R: Read, F: Fn(u64) -> io::Result<()>> Read for Counted<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64).map(|()| count)
    }
}

pub struct Spool {
    folders: Folders,
    /// It is made when it is first needed.
    file: Option<Arc<File>>,
    end: u64,
    room: u64,
    buffer: Vec<u8>,
}

/// What could be read of a stream.
pub struct Spooled {
    pub bytes: Bytes,
    /// Why there is no more, if the stream didn't end well.
    pub cut: Option<io::Error>,
}

impl Spool {
    pub fn new(folders: Folders) -> Self {
        Self { folders, file: None, end: 0, room: 0, buffer: Vec::new() }
    }

    pub fn add(&mut self, stream: &mut dyn Read) -> Result<Spooled> {
        const NO_ROOM: &str = "there is no room to unpack it; --work-dir chooses another disk";
        const BLOCK: u64 = 128 << 10;
        if self.file.is_none() {
            let folder = self.folders.any()?;
            self.room = temporary::room_in(folder);
            self.file = Some(Arc::new(tempfile::tempfile_in(folder)?));
        }
        let (file, start) = (self.file.clone().context(NO_ROOM)?, self.end);
        let (mut end, mut room, mut hash) = (start, self.room, xxhash_rust::xxh3::Xxh3::new());
        // What an earlier stream left when it was given up.
        file.set_len(start)?;
        let cut = loop {
            self.buffer.clear();
            let read = stream.take(BLOCK).read_to_end(&mut self.buffer);
            hash.update(&self.buffer);
            // Zeros stay holes.
            if self.buffer.iter().any(|&byte| byte != 0) {
                ensure!(room >= BLOCK, NO_ROOM);
                room -= self.buffer.len() as u64;
                file.write_all_at(&self.buffer, end).context(NO_ROOM)?;
            }
            end += self.buffer.len() as u64;
            match read {
                Ok(count) if count as u64 == BLOCK => {}
                last => break last.err(),
            }
        };
        file.set_len(end).context(NO_ROOM)?;
        (self.end, self.room) = (end, room);
        Ok(Spooled { bytes: Bytes { file, start, length: end - start, version: hash.digest() }, cut })
    }
}

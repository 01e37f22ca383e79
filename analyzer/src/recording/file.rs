//! A file as a row of chunks, and a chunk as a row of events.
//!
//! ```text
//! chunk:  "FLR\0" version  size  constants at  metadata at  start and length in time  clock  state   event...
//! event:  size  type  field...
//! ```
//!
//! The header is written when a chunk is finished, and from JDK 14 also once a second. So in a dead JVM's last chunk it
//! is out of date or blank, and in a cut file it promises too much. Events are therefore followed by their sizes, as
//! far as they go.

use std::io;
use std::ops::Range;

use super::input::Input;
use crate::intake::{Bytes, RECORDING_MAGIC};

const HEADER_BYTES: u64 = 68;
/// So much of the file is in memory at a time.
const WINDOW_BYTES: usize = 256 << 10;
/// An event's size and its type.
const LONGEST_PREFIX: usize = 18;

/// The types of the two kinds of event that describe the others.
pub const METADATA: u64 = 0;
pub const CONSTANTS: u64 = 1;

/// Turns the ticks that events are stamped with into dates.
#[derive(Clone, Copy)]
pub struct Clock {
    /// In seconds since 1970.
    pub start_s: f64,
    start_ticks: i64,
    ticks_per_s: f64,
}

impl Clock {
    pub fn seconds(&self, ticks: i64) -> f64 {
        ticks as f64 / self.ticks_per_s
    }

    pub fn date(&self, ticks: i64) -> f64 {
        self.start_s + self.seconds(ticks.wrapping_sub(self.start_ticks))
    }

    pub fn later_by(&self, seconds: f64) -> Self {
        let start_ticks = self.start_ticks.wrapping_add((seconds * self.ticks_per_s) as i64);
        Self { start_s: self.start_s + seconds, start_ticks, ..*self }
    }

    /// Ticks are counted from the JVM's start.
    pub fn jvm_start_s(&self) -> f64 {
        self.date(0)
    }
}

/// Where a chunk is.
#[derive(Clone)]
pub struct Place {
    pub events: Range<u64>,
    /// Where its latest metadata is, if the header says.
    pub metadata: Option<u64>,
    /// None in a chunk that JDK 11 did not finish.
    pub clock: Option<Clock>,
    pub seconds: f64,
    /// It was finished, and all of it is there.
    pub is_whole: bool,
}

pub struct Event {
    pub of_type: u64,
    /// Of its fields.
    pub place: Range<u64>,
}

pub struct File<'a> {
    bytes: &'a Bytes,
    window: Vec<u8>,
    window_at: u64,
}

impl<'a> File<'a> {
    pub fn new(bytes: &'a Bytes) -> Self {
        Self { bytes, window: Vec::new(), window_at: 0 }
    }

    /// Fewer than `count` only at the end of the file.
    #[inline]
    fn read(&mut self, at: u64, count: usize) -> io::Result<&[u8]> {
        if at < self.window_at || at + count as u64 > self.window_at + self.window.len() as u64 {
            self.move_window(at, count)?;
        }
        let rest = &self.window[(at - self.window_at) as usize..];
        Ok(&rest[..count.min(rest.len())])
    }

    #[cold]
    fn move_window(&mut self, at: u64, count: usize) -> io::Result<()> {
        let left = self.bytes.length.saturating_sub(at);
        self.window.resize(left.min(count.max(WINDOW_BYTES) as u64) as usize, 0);
        let mut filled = 0;
        while let count @ 1.. = self.bytes.read_at(&mut self.window[filled..], at + filled as u64)? {
            filled += count;
        }
        self.window.truncate(filled);
        self.window_at = at;
        Ok(())
    }

    pub fn fields(&mut self, event: &Event) -> io::Result<&[u8]> {
        self.read(event.place.start, (event.place.end - event.place.start) as usize)
    }

    /// None where no whole event lies between `at` and `end`.
    #[inline]
    pub fn event(&mut self, at: u64, end: u64) -> io::Result<Option<Event>> {
        let prefix = self.read(at, LONGEST_PREFIX)?;
        let mut input = Input(prefix);
        let Some((size, of_type)) = input.number().zip(input.number()) else { return Ok(None) };
        let used = (prefix.len() - input.0.len()) as u64;
        let is_whole = (used..=end.saturating_sub(at)).contains(&size);
        Ok(is_whole.then(|| Event { of_type, place: at + used..at + size }))
    }

    /// The chunk that starts at `at`, or why there is none.
    pub fn chunk(&mut self, at: u64) -> io::Result<Result<Place, String>> {
        let Ok(header) = <[u8; HEADER_BYTES as usize]>::try_from(self.read(at, HEADER_BYTES as usize)?) else {
            return Ok(Err("is a Flight Recorder file that is cut short in a header".into()));
        };
        let major = u16::from_be_bytes([header[4], header[5]]);
        if !header.starts_with(RECORDING_MAGIC) {
            return Ok(Err(format!("is corrupt from byte {at} on")));
        } else if !(1..=2).contains(&major) {
            return Ok(Err(format!(
                "is in version {major} of the Flight Recorder's format; that of JDK 11 to 25 is read"
            )));
        }
        let words: [u64; 7] = bytemuck::pod_read_unaligned(&header[8..64]);
        let [size, _constants, metadata, start_ns, length_ns, start_ticks, ticks_per_s] = words.map(u64::from_be);
        let is_finished = header[64] == 0 && size > HEADER_BYTES;
        let is_whole = is_finished && size <= self.bytes.length - at;
        let first = at + HEADER_BYTES;
        let end = if is_whole { at + size } else { self.end_of_events(first)? };
        let clock =
            Clock { start_s: start_ns as f64 / 1e9, start_ticks: start_ticks as i64, ticks_per_s: ticks_per_s as f64 };
        Ok(Ok(Place {
            events: first..end,
            metadata: Some(at.saturating_add(metadata)).filter(|metadata| (first..end).contains(metadata)),
            clock: (start_ns > 0 && ticks_per_s > 0).then_some(clock),
            seconds: length_ns as f64 / 1e9,
            is_whole,
        }))
    }

    /// `jfr assemble` and `cat` may have put another chunk after one that was never finished.
    fn end_of_events(&mut self, mut at: u64) -> io::Result<u64> {
        while !self.read(at, RECORDING_MAGIC.len())?.starts_with(RECORDING_MAGIC)
            && let Some(event) = self.event(at, self.bytes.length)?
        {
            at = event.place.end;
        }
        Ok(at)
    }
}

//! Gzip, read once in full and afterwards at any offset.
//!
//! Building the graph takes several passes, so the dump is inflated once into a file with no name, which goes
//! with the process. On the way, *checkpoints* record where inflating can resume. They stay in the database.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use libz_rs_sys as zlib;
use rayon::prelude::*;
use rjvm_hprof::IdSize;
use rjvm_hprof::read::{self, RecordKind};
use serde::{Deserialize, Serialize};

use super::items::Items;
use super::outline::Outline;
use super::source::{Files, Source};

pub const MAGIC: &[u8] = b"\x1f\x8b";
/// How each of HotSpot's members after the first starts.
const MEMBER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0";
const BLOCK: usize = 1 << 20;
/// The most that is inflated for one read. Checkpoints lie further apart in a huge file or inside one huge block.
const PIECE: u64 = 2 << 20;
const HISTORY: usize = 32 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Checkpoint {
    input: u64,
    output: u64,
    /// Inside a member: how many bits of the byte before `input` are still unread.
    bits: Option<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoints {
    points: Vec<Checkpoint>,
    size: u64,
}

/// For each checkpoint inside a member, by its number: the output before it, which later data refers to.
pub type Histories = Vec<(usize, Vec<u8>)>;

pub struct Inflated {
    pub files: Files,
    pub checkpoints: Checkpoints,
    pub histories: Histories,
    pub damaged: bool,
}

/// zlib's inflater. flate2 can neither stop at a deflate block nor resume in the middle of a byte.
struct Inflater(Box<zlib::z_stream>);

impl Inflater {
    fn start(window_bits: i32) -> Self {
        let mut stream = Box::<zlib::z_stream>::default();
        // SAFETY: the stream is initialized, and boxed so that it stays where zlib saw it.
        unsafe {
            zlib::inflateInit2_(&mut *stream, window_bits, zlib::zlibVersion(), size_of::<zlib::z_stream>() as _)
        };
        Self(stream)
    }

    fn at_member() -> Self {
        Self::start(31)
    }

    fn resuming(bits: u8, byte: u8, history: &[u8]) -> Self {
        let mut inflater = Self::start(-15);
        // SAFETY: the stream is live, and zlib copies the history.
        unsafe {
            zlib::inflatePrime(&mut *inflater.0, bits.into(), i32::from(byte) >> (8 - bits));
            zlib::inflateSetDictionary(&mut *inflater.0, history.as_ptr(), history.len() as _);
        }
        inflater
    }

    /// Inflates up to the end of a deflate block. Returns zlib's status and the bytes read and written.
    fn step(&mut self, input: &[u8], output: &mut [u8]) -> (i32, usize, usize) {
        let stream = &mut *self.0;
        (stream.next_in, stream.avail_in) = (input.as_ptr(), input.len().min(BLOCK) as _);
        (stream.next_out, stream.avail_out) = (output.as_mut_ptr(), output.len().min(BLOCK) as _);
        let (had_in, had_out) = (stream.avail_in, stream.avail_out);
        // SAFETY: both buffers outlive the call, and are at least as long as stated.
        let status = unsafe { zlib::inflate(stream, zlib::Z_BLOCK) };
        (status, (had_in - stream.avail_in) as usize, (had_out - stream.avail_out) as usize)
    }

    /// Between two blocks: the unread bits, and the history.
    fn resume_point(&mut self) -> Option<(u8, Vec<u8>)> {
        if self.0.data_type & 0xc0 != 0x80 {
            return None;
        }
        let (mut history, mut length) = (vec![0; HISTORY], 0);
        // SAFETY: zlib writes at most its window, which is `HISTORY` bytes.
        unsafe { zlib::inflateGetDictionary(&*self.0, history.as_mut_ptr(), &mut length) };
        history.truncate(length as usize);
        Some(((self.0.data_type & 7) as u8, history))
    }
}

// SAFETY: zlib's state belongs to this stream alone, and its buffers are set anew for each call.
unsafe impl Send for Inflater {}

impl Clone for Inflater {
    fn clone(&self) -> Self {
        let mut copy = Box::<zlib::z_stream>::default();
        // SAFETY: the source is live, and the copy is boxed so that it stays where zlib saw it.
        unsafe { zlib::inflateCopy(&mut *copy, &*self.0) };
        Self(copy)
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: the stream was initialized, and is not used again.
        unsafe { zlib::inflateEnd(&mut *self.0) };
    }
}

/// Takes the inflated bytes. It leaves holes for zeros, and notices when they stop being HPROF, so that a
/// small file cannot fill the disk or take hours.
struct Output {
    file: File,
    size: u64,
    /// How much more may be written.
    room: u64,
    /// The next record and the id size, while record lengths can be trusted.
    next_record: Option<(u64, IdSize)>,
    /// The bytes from `next_record` on, until there are enough to judge it.
    pending: Vec<u8>,
    foreign: bool,
    /// The size at which to look again whether it is a bomb.
    next_look: u64,
}

impl Output {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.iter().any(|&byte| byte != 0) {
            const NO_ROOM: &str = "cannot unpack the dump; --work-dir chooses another disk";
            self.room = self.room.checked_sub(bytes.len() as u64).context(NO_ROOM)?;
            self.file.seek(SeekFrom::Start(self.size))?;
            self.file.write_all(bytes).context(NO_ROOM)?;
        }
        if self.size == 0 {
            self.next_record = read::file_header(bytes).ok().map(|(header, used)| (used as u64, header.ids));
        }
        let start = self.size;
        self.size += bytes.len() as u64;
        while let Some((at, ids)) = self.next_record.filter(|next| next.0 < self.size) {
            const ENOUGH: usize = read::RecordHeader::SIZE + 1;
            let rest = &bytes[at.saturating_sub(start) as usize..];
            self.pending.extend(rest.iter().take(ENOUGH - self.pending.len()));
            if self.pending.len() < ENOUGH {
                break;
            }
            self.next_record = None;
            match read::record_header(&self.pending) {
                Ok((header, used)) => {
                    let heap = matches!(header.kind, RecordKind::HeapDump | RecordKind::HeapSegment);
                    let first_item = read::item(&self.pending[used..], ids);
                    self.foreign = heap && header.length > 0 && first_item == Err(read::Error::Malformed);
                    let trusted = header.kind != RecordKind::HeapDump && header.length > 0;
                    self.next_record = trusted.then_some((at + used as u64 + u64::from(header.length), ids));
                }
                Err(_) => self.foreign = true,
            }
            self.pending.clear();
        }
        Ok(())
    }
}

impl Output {
    /// Arrays of one repeated value pack a thousandfold in an honest dump too. But each record has an id of its own,
    /// so those can't be more than the packed bytes, and names are never so alike.
    fn refuse_a_bomb(&mut self, packed: u64) -> Result<()> {
        if self.size < self.next_look || self.size < 100 * packed || self.foreign {
            return Ok(());
        }
        self.next_look = 2 * self.size;
        self.file.set_len(self.size)?;
        let source = Source::Plain(Files::joined(self.file.try_clone()?, vec![self.size])?);
        let is_honest = Outline::read(&source, &[self.size], 1).is_ok_and(|outline| {
            let (mut items, mut objects, mut others) =
                (Items::new(&source, outline.header.ids, &outline.spans, 0), 0, 0);
            while items.next(&mut |_| others += 1).is_some() {
                objects += 1;
            }
            outline.records + objects + others <= packed && outline.name_bytes <= 50 * packed
        });
        ensure!(
            is_honest,
            "this is a gzip bomb, not a dump: {packed} bytes unpack to {} that repeat records",
            self.size
        );
        Ok(())
    }
}

/// Inflates `files` into a nameless file in `folder`. A stream that is cut or corrupt yields what came before.
pub fn inflate(files: &Files, folder: &Path) -> Result<Inflated> {
    let file = tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut job = Job {
        files,
        output: Output {
            file,
            size: 0,
            room: crate::temporary::room_in(folder),
            next_record: None,
            pending: Vec::new(),
            foreign: false,
            next_look: 32 << 20,
        },
        points: Vec::new(),
        histories: Vec::new(),
        input: 0,
        buffer: vec![0; (4 * BLOCK).min(files.size() as usize)],
    };
    let (mut ends, mut damaged) = (Vec::new(), false);
    for &end in files.ends() {
        while job.input < end && !job.output.foreign {
            if !job.small_members(end)? && !job.member(end)? {
                damaged = true;
                break;
            }
        }
        job.input = end;
        job.output.next_record = None;
        ends.push(job.output.size);
    }
    let Output { file, size, foreign, .. } = job.output;
    file.set_len(size)?;
    let checkpoints = Checkpoints { points: job.points, size };
    Ok(Inflated {
        files: Files::joined(file, ends)?,
        checkpoints,
        histories: job.histories,
        damaged: damaged || foreign,
    })
}

struct Job<'a> {
    files: &'a Files,
    output: Output,
    points: Vec<Checkpoint>,
    histories: Histories,
    input: u64,
    buffer: Vec<u8>,
}

impl Job<'_> {
    fn fill(&mut self, end: u64) -> usize {
        let wanted = (end - self.input).min(self.buffer.len() as u64) as usize;
        self.files.read(&mut self.buffer[..wanted], self.input)
    }

    fn checkpoint(&mut self, bits: Option<u8>) {
        self.points.push(Checkpoint { input: self.input, output: self.output.size, bits });
    }

    /// Guesses where the next members start, inflates them in parallel, and keeps those that prove the guess.
    fn small_members(&mut self, end: u64) -> Result<bool> {
        let filled = self.fill(end);
        let later = memchr::memmem::find_iter(&self.buffer[..filled], MEMBER).filter(|&start| start > 0);
        let starts: Vec<usize> = std::iter::once(0).chain(later).take(17).collect();
        let members: Vec<_> = (starts.par_windows(2))
            .map(|range| {
                let mut input = &self.buffer[range[0]..range[1]];
                let mut data = Vec::with_capacity(BLOCK + 1);
                flate2::bufread::GzDecoder::new(&mut input).take(2 * BLOCK as u64).read_to_end(&mut data).ok()?;
                (input.is_empty() && data.len() < 2 * BLOCK).then_some((range[1] - range[0], data))
            })
            .collect();
        let before = self.input;
        for (length, data) in members.into_iter().map_while(|member| member) {
            self.checkpoint(None);
            self.output.append(&data)?;
            self.input += length as u64;
            self.output.refuse_a_bomb(self.input)?;
        }
        Ok(self.input > before)
    }

    /// Inflates one member of any size. False if it is cut or corrupt.
    fn member(&mut self, end: u64) -> Result<bool> {
        self.checkpoint(None);
        let (mut inflater, mut data) = (Inflater::at_member(), vec![0; BLOCK / 4]);
        let (mut at, mut filled, mut last) = (0, 0, self.output.size);
        while !self.output.foreign {
            if at == filled {
                (at, filled) = (0, self.fill(end));
            }
            let (status, used, made) = inflater.step(&self.buffer[at..filled], &mut data);
            at += used;
            self.input += used as u64;
            self.output.append(&data[..made])?;
            self.output.refuse_a_bomb(self.input)?;
            if status != zlib::Z_OK {
                return Ok(status == zlib::Z_STREAM_END);
            }
            // Checkpoints thin out in a huge file, to bound the memory that their histories take.
            if self.output.size - last >= (self.output.size >> 10).max(BLOCK as u64)
                && let Some((bits, history)) = inflater.resume_point()
            {
                self.histories.push((self.points.len(), history));
                self.checkpoint(Some(bits));
                last = self.output.size;
            }
        }
        Ok(false)
    }
}

/// Reads a gzip file at any offset, by inflating from the checkpoint before it.
pub struct Seekable {
    files: Files,
    checkpoints: Checkpoints,
    history: Box<dyn Fn(usize) -> Vec<u8> + Send + Sync>,
    /// The pieces read last, by their offset.
    recent: Mutex<VecDeque<(u64, Arc<Vec<u8>>)>>,
    /// Inflaters stopped between checkpoints, by their offset in the output, with that in the input.
    paused: Mutex<BTreeMap<u64, (Inflater, u64)>>,
}

impl Seekable {
    pub fn new(
        files: Files,
        checkpoints: Checkpoints,
        history: impl Fn(usize) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        Self { files, checkpoints, history: Box::new(history), recent: Mutex::default(), paused: Mutex::default() }
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        let mut done = 0;
        while done < buffer.len() && offset + (done as u64) < self.checkpoints.size {
            let at = offset + done as u64;
            let number = self.checkpoints.points.partition_point(|point| point.output <= at) - 1;
            let start = at - (at - self.checkpoints.points[number].output) % PIECE;
            let rest = &self.piece(number, start)[(at - start) as usize..];
            let length = rest.len().min(buffer.len() - done);
            buffer[done..][..length].copy_from_slice(&rest[..length]);
            done += length;
        }
        done
    }

    /// The output from `start`, which is a whole number of pieces after checkpoint `number`.
    fn piece(&self, number: usize, start: u64) -> Arc<Vec<u8>> {
        if let Some((_, data)) = self.recent.lock().unwrap().iter().find(|recent| recent.0 == start) {
            return data.clone();
        }
        let point = self.checkpoints.points[number];
        let end = self.checkpoints.points.get(number + 1).map_or(self.checkpoints.size, |next| next.output);
        let paused =
            self.paused.lock().unwrap().range(point.output..=start).next_back().map(|(&at, it)| (at, it.clone()));
        let (mut at, (mut inflater, mut input)) = paused.unwrap_or_else(|| {
            let inflater = point.bits.map_or_else(Inflater::at_member, |bits| {
                let mut byte = [0];
                self.files.read(&mut byte, point.input - 1);
                Inflater::resuming(bits, byte[0], &(self.history)(number))
            });
            (point.output, (inflater, point.input))
        });
        let mut data = Vec::new();
        while at <= start {
            data.resize((end - at).min(PIECE) as usize, 0);
            input = self.fill(&mut inflater, input, &mut data);
            at += PIECE;
            // Each costs 40 KB, so not every piece gets one.
            if at < end && (at > start || (at - point.output).is_multiple_of(8 * PIECE)) {
                let mut paused = self.paused.lock().unwrap();
                if !(start - point.output).is_multiple_of(8 * PIECE) && at > start {
                    paused.remove(&start);
                }
                paused.insert(at, (inflater.clone(), input));
            }
        }
        let data = Arc::new(data);
        let mut recent = self.recent.lock().unwrap();
        recent.truncate(15);
        recent.push_front((start, data.clone()));
        data
    }

    /// Fills `data` from the offset `input` on, and returns the offset after what that took.
    fn fill(&self, inflater: &mut Inflater, mut input: u64, mut data: &mut [u8]) -> u64 {
        let (mut buffer, mut unread, mut status) = (vec![0; BLOCK / 16], 0..0, zlib::Z_OK);
        while status == zlib::Z_OK && !data.is_empty() {
            if unread.is_empty() {
                unread = 0..self.files.read(&mut buffer, input);
            }
            let (now, used, made) = inflater.step(&buffer[unread.clone()], data);
            (status, unread.start, input, data) = (now, unread.start + used, input + used as u64, &mut data[made..]);
        }
        input
    }
}

/// Compresses each write as members of their own, as HotSpot does, so that they can be read in parallel.
pub struct Members<W>(pub W);

impl<W: Write> Write for Members<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK + BLOCK / 2)];
        let mut member = flate2::write::GzEncoder::new(&mut self.0, flate2::Compression::new(2));
        member.write_all(block)?;
        member.finish().map(|_| block.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

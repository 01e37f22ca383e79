//! Streams a version 1.0.2 dump.
//!
//! It never seeks, locks or starts a thread, and allocates only its one buffer, so it can write to a pipe or a
//! compressor, and in a forked child. Items are gathered in the buffer, which leaves as one segment. An item
//! too large for the buffer gets a segment of its own, whose length is known beforehand.

use std::io::{self, Write};

use crate::read::RecordHeader;
use crate::{BasicType, ClassDump, Frame, IdSize, LoadClass, RootKind, tag};

const BUFFER: usize = 1 << 20;
/// Beyond a full buffer: an instance of 65,535 long fields, or a class with as many statics, still fits.
const SLACK: usize = 2 << 20;

/// Writes records in the order of the calls. Readers expect strings, classes' names, frames and traces first,
/// and then the heap, with a thread's root before its locals. `ID` is the size of an id: 4 or 8.
pub struct Writer<W: Write, const ID: usize = 8> {
    out: W,
    buffer: Buffer,
    /// Where the body of the open segment starts in the buffer.
    segment: Option<usize>,
    max_segment: usize,
    flushed: u64,
}

/// Pushing to a `Vec` lost to this: its copies of a few bytes were calls.
struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        let start = self.length;
        match self.bytes.get_mut(start..).and_then(<[u8]>::first_chunk_mut) {
            Some(room) => *room = bytes,
            None => self.put_slice(&bytes),
        }
        self.length = start + N;
    }

    fn put_slice(&mut self, bytes: &[u8]) {
        let end = self.length + bytes.len();
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.bytes[self.length..end].copy_from_slice(bytes);
        self.length = end;
    }

    #[inline]
    fn filled(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }
}

/// Takes an instance's field values: its class's own, in the order of [`ClassDump::fields`], then each
/// superclass's.
pub struct FieldValues<'a, const ID: usize = 8>(&'a mut Buffer);

impl<const ID: usize> FieldValues<'_, ID> {
    const IDS: IdSize = if ID == 4 { IdSize::Four } else { IdSize::Eight };

    #[inline(always)]
    pub fn id(&mut self, id: u64) {
        self.value(BasicType::Object, id);
    }

    #[inline(always)]
    pub fn u8(&mut self, bits: u8) {
        self.0.put([bits]);
    }

    #[inline(always)]
    pub fn u16(&mut self, bits: u16) {
        self.0.put(bits.to_be_bytes());
    }

    #[inline(always)]
    pub fn u32(&mut self, bits: u32) {
        self.0.put(bits.to_be_bytes());
    }

    #[inline(always)]
    pub fn u64(&mut self, bits: u64) {
        self.0.put(bits.to_be_bytes());
    }

    /// A value of any type, from the low end of `bits`.
    #[inline(always)]
    pub fn value(&mut self, kind: BasicType, bits: u64) {
        match kind.size(Self::IDS) {
            1 => self.u8(bits as u8),
            2 => self.u16(bits as u16),
            4 => self.u32(bits as u32),
            _ => self.u64(bits),
        }
    }

    fn record_header(&mut self, tag: u8, length: u32) {
        self.u8(tag);
        self.u32(0);
        self.u32(length);
    }

    #[inline(always)]
    fn object_header(&mut self, tag: u8, id: u64, trace: u32) {
        self.u8(tag);
        self.id(id);
        self.u32(trace);
    }

    fn count(&mut self, count: usize) -> io::Result<()> {
        self.u16(count.try_into().map_err(|_| too_large("a class"))?);
        Ok(())
    }
}

fn too_large(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{what} is too large for HPROF"))
}

impl<W: Write> Writer<W> {
    /// `time_ms` is the time of the dump, in milliseconds since 1970. `out` needs no buffering.
    pub fn new(out: W, time_ms: u64) -> Self {
        Self::with_id_size(out, time_ms)
    }

    /// For records that go into a file which another writer has begun.
    pub fn continuing(out: W) -> Self {
        let mut writer = Self::new(out, 0);
        writer.buffer.length = 0;
        writer
    }
}

impl<W: Write, const ID: usize> Writer<W, ID> {
    /// As [`Writer::new`], for either size of id.
    pub fn with_id_size(out: W, time_ms: u64) -> Self {
        const { assert!(ID == 4 || ID == 8) };
        let mut buffer = Buffer { bytes: vec![0; BUFFER + SLACK], length: 0 };
        buffer.put_slice(b"JAVA PROFILE 1.0.2\0");
        let mut writer = Self { out, buffer, segment: None, max_segment: u32::MAX as usize, flushed: 0 };
        writer.put().u32(ID as u32);
        writer.put().u64(time_ms);
        writer
    }

    /// Lowers the length at which arrays are cut from the format's 4 GiB.
    pub fn with_max_segment(mut self, bytes: u32) -> Self {
        self.max_segment = (bytes as usize).max(BUFFER);
        self
    }

    /// `text` is modified UTF-8.
    pub fn string(&mut self, id: u64, text: &[u8]) -> io::Result<()> {
        self.record(tag::STRING, ID + text.len())?.id(id);
        self.buffer.put_slice(text);
        Ok(())
    }

    pub fn load_class(&mut self, class: &LoadClass) -> io::Result<()> {
        let mut put = self.record(tag::LOAD_CLASS, 8 + 2 * ID)?;
        put.u32(class.serial);
        put.id(class.class);
        put.u32(class.trace);
        put.id(class.name);
        Ok(())
    }

    pub fn frame(&mut self, frame: &Frame) -> io::Result<()> {
        let mut put = self.record(tag::FRAME, 8 + 4 * ID)?;
        for id in [frame.id, frame.method, frame.signature, frame.file] {
            put.id(id);
        }
        put.u32(frame.class_serial);
        put.u32(frame.line as u32);
        Ok(())
    }

    /// `frames` are frame ids, innermost first. An allocation trace has `thread` 0.
    pub fn trace(&mut self, serial: u32, thread: u32, frames: &[u64]) -> io::Result<()> {
        let mut put = self.record(tag::TRACE, 12 + ID * frames.len())?;
        put.u32(serial);
        put.u32(thread);
        put.u32(frames.len() as u32);
        frames.iter().for_each(|&frame| put.id(frame));
        Ok(())
    }

    pub fn root(&mut self, object: u64, kind: RootKind) -> io::Result<()> {
        let (tag, words): (u8, &[u32]) = match kind {
            RootKind::JniGlobal { handle } => {
                (RootKind::JNI_GLOBAL, &[(handle >> 32) as u32, handle as u32][2 - ID / 4..])
            }
            RootKind::JniLocal { thread, frame } => (RootKind::JNI_LOCAL, &[thread, frame]),
            RootKind::JavaFrame { thread, frame } => (RootKind::JAVA_FRAME, &[thread, frame]),
            RootKind::NativeStack { thread } => (RootKind::NATIVE_STACK, &[thread]),
            RootKind::ThreadBlock { thread } => (RootKind::THREAD_BLOCK, &[thread]),
            RootKind::Thread { thread, trace } => (RootKind::THREAD, &[thread, trace]),
            RootKind::JniMonitor { thread, frame } => (RootKind::JNI_MONITOR, &[thread, frame]),
            _ => (RootKind::PLAIN.iter().find(|plain| plain.1 == kind).expect("every other kind is plain").0, &[]),
        };
        let mut put = self.item()?;
        put.u8(tag);
        put.id(object);
        words.iter().for_each(|&word| put.u32(word));
        Ok(())
    }

    pub fn class(&mut self, class: &ClassDump) -> io::Result<()> {
        let mut put = self.item()?;
        put.object_header(tag::CLASS, class.id, class.trace);
        for id in [class.superclass, class.loader, class.signers, class.protection_domain, 0, 0] {
            put.id(id);
        }
        put.u32(class.instance_size);
        put.count(class.constants.len())?;
        for constant in &class.constants {
            put.u16(constant.name as u16);
            put.u8(constant.kind as u8);
            put.value(constant.kind, constant.value);
        }
        put.count(class.statics.len())?;
        for field in &class.statics {
            put.id(field.name);
            put.u8(field.kind as u8);
            put.value(field.kind, field.value);
        }
        put.count(class.fields.len())?;
        for field in &class.fields {
            put.id(field.name);
            put.u8(field.kind as u8);
        }
        Ok(())
    }

    #[inline]
    pub fn instance(
        &mut self,
        id: u64,
        trace: u32,
        class: u64,
        values: impl FnOnce(&mut FieldValues<ID>),
    ) -> io::Result<()> {
        let mut put = self.item()?;
        put.object_header(tag::INSTANCE, id, trace);
        put.id(class);
        put.u32(0);
        let start = put.0.length;
        values(&mut put);
        patch_length(self.buffer.filled(), start);
        Ok(())
    }

    /// An array too long for a segment loses its end.
    #[inline]
    pub fn object_array(
        &mut self,
        id: u64,
        trace: u32,
        class: u64,
        mut elements: impl ExactSizeIterator<Item = u64>,
    ) -> io::Result<()> {
        let length = self.array(9 + 2 * ID, ID, elements.len())?;
        let mut put = self.put();
        put.object_header(tag::OBJECT_ARRAY, id, trace);
        put.u32(length as u32);
        put.id(class);
        let mut left = length;
        while left > 0 {
            let batch = left.min(BUFFER / 8);
            let mut put = self.put();
            (0..batch).for_each(|_| put.id(elements.next().unwrap_or(0)));
            left -= batch;
            self.drain_array()?;
        }
        Ok(())
    }

    /// `data` holds the elements in this machine's byte order. An array too long for a segment loses its end.
    #[inline]
    pub fn primitive_array(&mut self, id: u64, trace: u32, element: BasicType, data: &[u8]) -> io::Result<()> {
        let size = element.size(FieldValues::<ID>::IDS);
        let length = self.array(10 + ID, size, data.len() >> size.trailing_zeros())?;
        let mut put = self.put();
        put.object_header(tag::PRIMITIVE_ARRAY, id, trace);
        put.u32(length as u32);
        put.u8(element as u8);
        for batch in data[..length * size].chunks(BUFFER) {
            let start = self.buffer.length;
            self.buffer.put_slice(batch);
            let copy = &mut self.buffer.filled()[start..];
            match size {
                2 => copy.as_chunks_mut().0.iter_mut().for_each(|e| *e = u16::from_ne_bytes(*e).to_be_bytes()),
                4 => copy.as_chunks_mut().0.iter_mut().for_each(|e| *e = u32::from_ne_bytes(*e).to_be_bytes()),
                8 => copy.as_chunks_mut().0.iter_mut().for_each(|e| *e = u64::from_ne_bytes(*e).to_be_bytes()),
                _ => {}
            }
            self.drain_array()?;
        }
        Ok(())
    }

    /// Ends the open segment, and passes on all that is buffered.
    pub fn drain(&mut self) -> io::Result<&mut W> {
        self.flush().map(|()| &mut self.out)
    }

    /// Ends the dump, and returns the flushed output and the number of bytes written to it.
    pub fn finish(mut self) -> io::Result<(W, u64)> {
        self.record(tag::HEAP_END, 0)?;
        self.finish_cut_short()
    }

    /// As [`Self::finish`], but leaves out the end, so that readers know the dump to be incomplete.
    pub fn finish_cut_short(mut self) -> io::Result<(W, u64)> {
        self.flush()?;
        self.out.flush()?;
        Ok((self.out, self.flushed))
    }

    #[inline]
    fn put(&mut self) -> FieldValues<'_, ID> {
        FieldValues(&mut self.buffer)
    }

    fn record(&mut self, tag: u8, length: usize) -> io::Result<FieldValues<'_, ID>> {
        let length = length.try_into().map_err(|_| too_large("a record"))?;
        if self.segment.is_some() || self.buffer.length >= BUFFER {
            self.flush()?;
        }
        self.put().record_header(tag, length);
        Ok(self.put())
    }

    /// Makes room for an item in an open segment.
    #[inline]
    fn item(&mut self) -> io::Result<FieldValues<'_, ID>> {
        if self.segment.is_none() || self.buffer.length >= BUFFER {
            self.open_segment()?;
        }
        Ok(self.put())
    }

    #[cold]
    fn open_segment(&mut self) -> io::Result<()> {
        self.flush()?;
        self.put().record_header(tag::HEAP_SEGMENT, 0);
        self.segment = Some(RecordHeader::SIZE);
        Ok(())
    }

    /// Makes room for an array, and returns how many of its elements fit.
    #[inline]
    fn array(&mut self, header: usize, size: usize, length: usize) -> io::Result<usize> {
        if length <= BUFFER / 8 {
            return self.item().map(|_| length);
        }
        let length = length.min((self.max_segment - header) / size);
        self.record(tag::HEAP_SEGMENT, header + length * size).map(|_| length)
    }

    /// Passes on part of an array that has a segment of its own.
    #[inline]
    fn drain_array(&mut self) -> io::Result<()> {
        if self.segment.is_none() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(start) = self.segment.take() {
            patch_length(self.buffer.filled(), start);
        }
        self.out.write_all(self.buffer.filled())?;
        self.flushed += self.buffer.length as u64;
        self.buffer.length = 0;
        Ok(())
    }
}

/// Stores the length of what follows `start` in the four bytes before it.
#[inline]
fn patch_length(buffer: &mut [u8], start: usize) {
    let length = (buffer.len() - start) as u32;
    buffer[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

//! The first, quick look at a dump: its names and stacks, and where its heap is.

use anyhow::{Result, anyhow, bail};
use rjvm_hprof::origin::Run;
use rjvm_hprof::read::{self, FileHeader, RecordHeader, RecordKind};
use rjvm_hprof::{IdSize, LoadClass, Trace};
use rustc_hash::FxHashMap;

use super::census::Census;
use super::frames::Frames;
use super::items::{Items, Span};
use super::source::{Source, Window};

/// Heap spans are cut to about this size, so that every core has work.
pub const SPAN_SIZE: u64 = 4 << 20;
/// A name or a stack longer than this is no JVM's.
const MAX_RECORD: u32 = 16 << 20;

/// How the first string of a redacted dump starts. Stored dumps hold these very words.
pub const REDACTED: &str = "<redacted by rjvm-analyze, format 1> ";

pub struct Outline {
    pub header: FileHeader,
    text: Vec<u8>,
    strings: FxHashMap<u64, (usize, u32)>,
    pub loaded: Vec<LoadClass>,
    pub frames: Frames,
    pub traces: Vec<Trace>,
    /// What rjava says of its run, with the id of that string.
    pub run: Option<(u64, Run)>,
    /// What follows [`REDACTED`] in a redacted dump.
    pub notes: Option<String>,
    /// Of the chosen heap.
    pub spans: Vec<Span>,
    /// How many records the file has outside its heaps, and the bytes of those that are not segments.
    pub records: u64,
    pub name_bytes: u64,
    /// How many heaps the file holds.
    pub heaps: usize,
    /// The heap's end is missing.
    pub truncated: bool,
    /// What is wrong with the file, in words.
    pub damage: Vec<String>,
}

impl Outline {
    /// `ends` are those of the file's parts. `chosen` counts heaps from 1.
    pub fn read(source: &Source, ends: &[u64], chosen: usize) -> Result<Self> {
        let mut window = Window::new(source, Window::STREAM);
        let (header, used) = read::file_header(window.at(0, 64)).map_err(|error| match error {
            read::Error::Incomplete => anyhow!("the dump is cut short inside its header"),
            read::Error::Malformed => anyhow!("the dump's header names an unknown HPROF version or id size"),
        })?;
        let mut outline = Self {
            header,
            text: Vec::new(),
            strings: FxHashMap::default(),
            loaded: Vec::new(),
            frames: Frames::default(),
            traces: Vec::new(),
            run: None,
            notes: None,
            spans: Vec::new(),
            records: 0,
            name_bytes: 0,
            heaps: 0,
            truncated: false,
            damage: Vec::new(),
        };
        let (mut at, mut in_heap, mut parts) = (used as u64, false, 0);
        // Between segments there is only a header to read.
        let mut narrow = Window::new(source, 64);
        for &end in ends {
            while at < end {
                let window = if in_heap { &mut narrow } else { &mut window };
                let body = at + RecordHeader::SIZE as u64;
                let record = match read::record_header(window.at(at, RecordHeader::SIZE)) {
                    Ok((record, _)) if body <= end => record,
                    Err(read::Error::Malformed) => {
                        outline.damage.push(format!("The {} bytes from offset {at} on are not HPROF.", end - at));
                        break;
                    }
                    _ => break,
                };
                at = body + u64::from(record.length);
                outline.records += 1;
                match record.kind {
                    RecordKind::HeapDump | RecordKind::HeapSegment => {
                        outline.heaps += usize::from(!in_heap);
                        in_heap = record.kind == RecordKind::HeapSegment;
                        if !in_heap && at < end {
                            // The one record of an old dump counts its length modulo 4 GiB.
                            at += (end - at) >> 32 << 32;
                        }
                        let unpatched = record.length == 0 && at == body && is_item(window.at(body, 1), header.ids);
                        if unpatched {
                            at = end_of_items(source, header.ids, Span { start: body, end, cut: true });
                            outline.damage.push("The writer died before it recorded a segment's length.".into());
                        }
                        if outline.heaps == chosen {
                            let cut = at > end || (unpatched && at == end);
                            outline.truncated |= cut;
                            outline.add_span(source, Span { start: body, end: at.min(end), cut });
                        }
                    }
                    RecordKind::HeapEnd => in_heap = false,
                    _ if at > end || record.length > MAX_RECORD => {}
                    kind => {
                        let length = record.length as usize;
                        outline.name_bytes += length as u64;
                        // One unreadable name or frame costs no more than itself.
                        let _ = outline.add(kind, window.at(body, length).get(..length).unwrap_or_default());
                    }
                }
            }
            at = end;
            parts += 1;
            // Parts beside a finished dump are left from some earlier one.
            if outline.heaps > 0 && !in_heap {
                break;
            }
        }
        outline.frames.sort();
        if parts > 1 {
            outline
                .damage
                .push(format!("The JVM died before it merged the dump; {} parts beside it were read.", parts - 1));
        }
        outline.truncated |= in_heap && outline.heaps == chosen;
        match outline.heaps {
            0 if outline.damage.is_empty() => {
                bail!("this HPROF file holds no heap dump: it is a profile, or was cut short before its heap")
            }
            0 => bail!("this HPROF file holds no readable heap dump. {}", outline.damage[0]),
            heaps if heaps < chosen => bail!("the file has no heap dump number {chosen}: it holds {heaps}"),
            _ => Ok(outline),
        }
    }

    fn add(&mut self, kind: RecordKind, body: &[u8]) -> Result<(), read::Error> {
        let ids = self.header.ids;
        match kind {
            RecordKind::String => {
                let (id, text) = read::string(body, ids)?;
                // Any later one may be a literal of the program's.
                if self.records == 1 {
                    self.notes =
                        text.strip_prefix(REDACTED.as_bytes()).map(|notes| String::from_utf8_lossy(notes).into());
                }
                self.run = self.run.or_else(|| Some((id, Run::parse(text).filter(|run| run.sampling_bytes > 0)?)));
                self.strings.insert(id, (self.text.len(), text.len() as u32));
                self.text.extend_from_slice(text);
            }
            RecordKind::LoadClass => self.loaded.push(read::load_class(body, ids)?.0),
            RecordKind::Frame => self.frames.push(read::frame(body, ids)?.0),
            RecordKind::Trace => self.traces.push(read::trace(body, ids)?.0),
            _ => {}
        }
        Ok(())
    }

    /// JDK 8 writes a heap as one segment, so a long span is skimmed for places to cut it.
    fn add_span(&mut self, source: &Source, mut span: Span) {
        if span.end - span.start > 2 * SPAN_SIZE {
            let whole = [span];
            let mut items = Items::new(source, self.header.ids, &whole, 0);
            while let Some(record) = items.next(&mut drop) {
                if record.offset - span.start >= SPAN_SIZE {
                    self.spans.push(Span { start: span.start, end: record.offset, cut: false });
                    span.start = record.offset;
                }
            }
        }
        self.spans.push(span);
    }

    /// All that is wrong with the file, now that its heap has been read.
    pub fn damage_with(&self, census: &Census) -> Vec<String> {
        let mut damage = self.damage.clone();
        if self.truncated {
            damage.insert(0, "The dump is cut short: the objects after the cut are missing.".into());
        }
        let is_cut = |end| self.spans.binary_search_by_key(&end, |span| span.end).is_ok_and(|at| self.spans[at].cut);
        let corrupt: Vec<_> = census.skipped.iter().filter(|&&(at, end)| !is_cut(end) || end - at > 1 << 20).collect();
        if let Some((first, _)) = corrupt.first() {
            let bytes: u64 = corrupt.iter().map(|(start, end)| end - start).sum();
            damage.push(format!("{bytes} bytes of the heap are corrupt and were skipped, first at offset {first}."));
        }
        if census.roots.is_empty() {
            damage.push("The dump has no GC roots.".into());
        }
        damage
    }

    pub fn bytes(&self, id: u64) -> Option<&[u8]> {
        self.strings.get(&id).map(|&(start, length)| &self.text[start..][..length as usize])
    }

    pub fn string(&self, id: u64) -> Option<String> {
        let bytes = self.bytes(id)?;
        Some(cesu8::from_java_cesu8(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes)).into_owned())
    }
}

fn is_item(bytes: &[u8], ids: IdSize) -> bool {
    !bytes.is_empty() && read::item(&bytes[..1], ids) == Err(read::Error::Incomplete)
}

/// Where the items that start `span` give way to a record. No item starts like a segment or like the heap's end.
fn end_of_items(source: &Source, ids: IdSize, span: Span) -> u64 {
    let spans = [span];
    let mut items = Items::new(source, ids, &spans, 0);
    while items.next(&mut drop).is_some() {}
    match items.skipped.first() {
        Some(&(at, _)) if !is_item(items.window.at(at, 1), ids) => at,
        _ => span.end,
    }
}

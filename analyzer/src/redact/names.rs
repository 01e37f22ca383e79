//! The records before the heap: the names that are in use, and the stacks.
//!
//! HotSpot dumps its whole table of symbols, string literals included, under their native addresses. So a name is
//! written only when something asks for its id, and the ids count from 1.

use std::io::{self, Write};

use rjvm_hprof::native::{self, Blocks, Process};
use rjvm_hprof::{Frame, LoadClass, Writer};
use rustc_hash::FxHashMap;

use crate::dump::outline::{Outline, REDACTED};

pub struct Names<'a> {
    outline: &'a Outline,
    new_ids: FxHashMap<u64, u64>,
    /// The old ids, in the order of the new.
    used: Vec<u64>,
}

/// The id of the string that marks the file and holds its notes.
const NOTES: u64 = 1;

/// If a name lists native blocks. A handle is a value of the program's, and a size may be a string's length. Of a damaged
/// list nothing is kept.
fn without_addresses(name: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(native::is_record(name).then_some(name)?);
    let Some(mut blocks) = Blocks::parse(&text) else {
        return Process::parse(&text).is_none().then(|| native::DAMAGED.into());
    };
    for block in &mut blocks.samples {
        (block.address, block.handle) = (0, 0);
        [block.size, block.bytes] = [block.size, block.bytes].map(|bytes| bytes.saturating_add(15) & !15);
    }
    Some(blocks.to_string())
}

impl<'a> Names<'a> {
    pub fn new(outline: &'a Outline) -> Self {
        Self { outline, new_ids: FxHashMap::from_iter([(0, 0)]), used: Vec::new() }
    }

    pub fn id(&mut self, old: u64) -> u64 {
        *self.new_ids.entry(old).or_insert_with(|| {
            self.used.push(old);
            NOTES + self.used.len() as u64
        })
    }

    /// Call it after [`Self::id`] for the names of all fields. `class_id` gives a class's new id for its old one.
    pub fn write<const ID: usize>(
        mut self,
        notes: &str,
        class_id: impl Fn(u64) -> u64,
        writer: &mut Writer<impl Write, ID>,
    ) -> io::Result<()> {
        let outline = self.outline;
        let rename =
            |class: &LoadClass| LoadClass { class: class_id(class.class), name: self.id(class.name), ..*class };
        let classes: Vec<LoadClass> = outline.loaded.iter().map(rename).collect();
        let (mut frames, mut frame_ids) = (Vec::new(), FxHashMap::default());
        for old in outline.traces.iter().flat_map(|trace| &trace.frames).filter_map(|id| outline.frames.get(id)) {
            frame_ids.entry(old.id).or_insert_with(|| {
                let [method, signature, file] = [old.method, old.signature, old.file].map(|name| self.id(name));
                frames.push(Frame { id: frames.len() as u64 + 1, method, signature, file, ..*old });
                frames.len() as u64
            });
        }
        if let Some((run, _)) = outline.run {
            self.id(run);
        }

        writer.string(NOTES, format!("{REDACTED}{notes}").as_bytes())?;
        for (new, &old) in (NOTES + 1..).zip(&self.used) {
            if let Some(text) = outline.bytes(old) {
                writer.string(new, without_addresses(text).as_ref().map_or(text, String::as_bytes))?;
            }
        }
        classes.iter().try_for_each(|class| writer.load_class(class))?;
        frames.iter().try_for_each(|frame| writer.frame(frame))?;
        outline.traces.iter().try_for_each(|trace| {
            let ids: Vec<u64> = trace.frames.iter().map(|old| frame_ids.get(old).copied().unwrap_or(0)).collect();
            writer.trace(trace.serial, trace.thread, &ids)
        })
    }
}

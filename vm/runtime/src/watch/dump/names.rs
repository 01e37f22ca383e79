//! The records that come before the heap: strings, classes' names, frames and traces.

use std::borrow::Cow;
use std::io::{self, Write};

use foldhash::HashMap;
use rjvm_classfile::mutf8;
use rjvm_hprof::origin::{self, Origin};
use rjvm_hprof::{Frame, LoadClass, Writer};

use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::live::Live;
use crate::model::memory::sites::history::History;
use crate::model::memory::sites::{Names, Place};

/// The trace of everything whose allocation is not recorded. Threads' traces follow it.
pub const EMPTY_TRACE: u32 = 1;

/// Gathers the records, since some readers need each kind in one piece.
#[derive(Default)]
pub struct Tables<'a> {
    strings: HashMap<Cow<'a, str>, u64>,
    classes: Vec<LoadClass>,
    /// A class's serial by its address, or if it has no class record, by its name.
    serials: HashMap<Result<usize, &'a str>, u32>,
    /// The address of a loaded class of each name.
    addresses: HashMap<&'a str, usize>,
    frames: Vec<Frame>,
    /// A frame's id by its class's serial.
    frame_ids: HashMap<(u32, Names<&'a str>), u64>,
    origin_ids: HashMap<Origin, u64>,
}

impl<'a> Tables<'a> {
    pub fn string(&mut self, text: impl Into<Cow<'a, str>>) -> u64 {
        let next = self.strings.len() as u64 + 1;
        *self.strings.entry(text.into()).or_insert(next)
    }

    /// Of a string that has been added.
    pub fn id_of(&self, text: &str) -> u64 {
        self.strings[text]
    }

    pub fn add_class(&mut self, class: Live<Class>, id: u64) {
        let address = class.address();
        self.addresses.insert(class.name, address);
        self.class(Ok(address), class.name, Some(id));
    }

    /// With no `id`, a new class gets one that is aligned, and lower than any object's.
    fn class(&mut self, key: Result<usize, &'a str>, name: &'a str, id: Option<u64>) -> u32 {
        let (name, next) = (self.string(name), self.classes.len() as u32 + 1);
        *self.serials.entry(key).or_insert_with(|| {
            let class = id.unwrap_or(64 * u64::from(next));
            self.classes.push(LoadClass { serial: next, class, trace: EMPTY_TRACE, name });
            next
        })
    }

    fn add_frame(&mut self, class_serial: u32, strings: [u64; 3], line: i32) -> u64 {
        let (id, [method, signature, file]) = (self.frames.len() as u64 + 1, strings);
        self.frames.push(Frame { id, method, signature, file, class_serial, line });
        id
    }

    pub fn frame(&mut self, place: &'a Place) -> u64 {
        let names = place.names();
        match place {
            Place::Loaded(location) => self.frame_in(Ok(location.method.class().address()), names),
            Place::Named(_) => self.named_frame(names),
        }
    }

    /// A frame whose class is known only by its name.
    pub fn named_frame(&mut self, names: Names<&'a str>) -> u64 {
        let loaded = self.addresses.get(names.class).copied();
        self.frame_in(loaded.ok_or(names.class), names)
    }

    fn frame_in(&mut self, class: Result<usize, &'a str>, names: Names<&'a str>) -> u64 {
        let serial = self.class(class, names.class, None);
        self.frame_ids.get(&(serial, names)).copied().unwrap_or_else(|| {
            let strings = [names.method, names.descriptor, names.file.unwrap_or("Unknown Source")];
            let strings = strings.map(|text| self.string(text));
            let id = self.add_frame(serial, strings, names.line);
            *self.frame_ids.entry((serial, names)).or_insert(id)
        })
    }

    pub fn origin_frame(&mut self, origin: Origin) -> u64 {
        self.origin_ids.get(&origin).copied().unwrap_or_else(|| {
            let id = self.made_up_frame(origin.to_string());
            *self.origin_ids.entry(origin).or_insert(id)
        })
    }

    pub fn made_up_frame(&mut self, method: String) -> u64 {
        let serial = self.class(Err(origin::CLASS), origin::CLASS, None);
        let strings = [self.string(method), self.string("()V"), self.string("Unknown Source")];
        self.add_frame(serial, strings, Frame::UNKNOWN_LINE)
    }

    /// The frames of each of its traces.
    pub fn history(&mut self, history: &'a History) -> Vec<Vec<u64>> {
        let mut traces = Vec::new();
        for (line, departed) in history.traces() {
            let mut frames: Vec<_> = line.iter().map(|names| self.named_frame(names.map(|text| text))).collect();
            frames.push(self.made_up_frame(departed.to_string()));
            traces.push(frames);
        }
        traces
    }

    pub fn write(&self, out: &mut Writer<impl Write>) -> io::Result<()> {
        self.strings
            .iter()
            .try_for_each(|(text, &id)| out.string(id, &mutf8::encode(&mutf8::units_from_name(text))))?;
        self.classes.iter().try_for_each(|class| out.load_class(class))?;
        self.frames.iter().try_for_each(|frame| out.frame(frame))?;
        out.trace(EMPTY_TRACE, 0, &[])
    }
}

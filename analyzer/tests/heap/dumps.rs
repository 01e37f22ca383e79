//! Builds small dumps by hand.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rjvm_hprof::origin::{self, Departed, Origin, Run};
use rjvm_hprof::{BasicType, ClassDump, Field, Frame, LoadClass, RootKind, StaticField, Writer};

pub enum Body {
    Instance(u64, Vec<u64>),
    Array(Vec<u64>),
    Bytes(Vec<u8>),
}

/// All fields are references.
#[derive(Default)]
pub struct Dump {
    strings: HashMap<String, u64>,
    pub classes: Vec<(u64, ClassDump)>,
    pub objects: Vec<(u64, Body)>,
    pub roots: Vec<(u64, RootKind)>,
    pub object: u64,
    /// The trace of the objects that are added next.
    pub trace: u32,
    /// From which address on each trace applies.
    trace_from: BTreeMap<u64, u32>,
    /// Serials count from 2. A frame is its class's name, its method's name and its line.
    traces: Vec<Vec<(u64, u64, i32)>>,
    array: u64,
    next: u64,
}

impl Dump {
    pub fn new() -> Self {
        let mut dump = Self { next: 0x10000, ..Self::default() };
        dump.object = dump.class("java/lang/Object", 0, &[]);
        dump.class("java/lang/Class", dump.object, &[]);
        dump.array = dump.class("[Ljava/lang/Object;", dump.object, &[]);
        dump
    }

    pub fn address(&mut self) -> u64 {
        self.next += 24;
        self.next
    }

    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64 + 1;
        *self.strings.entry(text.into()).or_insert(next)
    }

    pub fn class(&mut self, name: &str, superclass: u64, fields: &[&str]) -> u64 {
        let (id, name) = (self.address(), self.string(name));
        let fields = fields.iter().map(|field| Field { name: self.string(field), kind: BasicType::Object }).collect();
        self.classes.push((name, ClassDump { id, superclass, fields, ..ClassDump::default() }));
        id
    }

    /// Gives the class defined last a static field.
    pub fn hold(&mut self, field: &str, value: u64) {
        let name = self.string(field);
        self.classes.last_mut().unwrap().1.statics.push(StaticField { name, kind: BasicType::Object, value });
    }

    pub fn add(&mut self, body: Body) -> u64 {
        let address = self.address();
        if self.trace_of(address) != self.trace {
            self.trace_from.insert(address, self.trace);
        }
        self.objects.push((address, body));
        address
    }

    fn trace_of(&self, address: u64) -> u32 {
        self.trace_from.range(..=address).next_back().map_or(0, |(_, &trace)| trace)
    }

    /// Frames are written `a/Class::method:line`. Returns the serial.
    pub fn stack(&mut self, frames: &[&str]) -> u32 {
        let frames = frames.iter().map(|frame| {
            let (class, (method, line)) =
                frame.split_once("::").map(|(a, b)| (a, b.rsplit_once(':').unwrap())).unwrap();
            (self.string(class), self.string(method), line.parse().unwrap())
        });
        let frames: Vec<_> = frames.collect();
        2 + self.traces.iter().position(|known| *known == frames).unwrap_or_else(|| {
            self.traces.push(frames);
            self.traces.len() - 1
        }) as u32
    }

    /// Makes it a dump of rjava's, taken after 64 seconds.
    pub fn sampling_every(&mut self, sampling_bytes: u64) {
        self.string(&Run { uptime_ms: 64_000, sampling_bytes }.to_string());
        self.lost(&[], Vec::new());
    }

    /// The history of one line: its allocating frame and its own, and the bytes alive in each second that have died.
    pub fn lost(&mut self, frames: &[&str], bytes: Vec<u64>) {
        let last = format!("{}::{}:0", origin::CLASS, Departed { epoch_ms: 1000, bytes });
        self.stack(&[frames, &[&last]].concat());
    }

    /// The next objects are born in this second. Unless they are sampled, they keep only the first frame.
    pub fn allocate(&mut self, frames: &[&str], second: u64, is_sampled: bool) {
        let born = Origin { from_ms: 1000 * second, to_ms: 1000 * (second + 1), is_sampled };
        let last = format!("{}::{born}:0", origin::CLASS);
        self.trace = self.stack(&[&frames[..if is_sampled { frames.len() } else { 1 }], &[&last]].concat());
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.write(Writer::new(Vec::new(), 1_700_000_000_000))
    }

    pub fn write<const ID: usize>(&self, mut writer: Writer<Vec<u8>, ID>) -> Vec<u8> {
        self.strings.iter().for_each(|(text, &id)| writer.string(id, text.as_bytes()).unwrap());
        for (serial, (name, class)) in (1..).zip(&self.classes) {
            writer.load_class(&LoadClass { serial, class: class.id, trace: 0, name: *name }).unwrap();
        }
        let mut next = self.classes.len() as u32;
        for (serial, frames) in (2..).zip(&self.traces) {
            let ids = frames.iter().map(|&(name, method, line)| {
                next += 1;
                writer.load_class(&LoadClass { serial: next, class: name, trace: 0, name }).unwrap();
                writer.frame(&Frame { id: next.into(), method, class_serial: next, line, ..Frame::default() }).unwrap();
                u64::from(next)
            });
            let ids: Vec<u64> = ids.collect();
            writer.trace(serial, 0, &ids).unwrap();
        }
        self.classes.iter().for_each(|(_, class)| writer.class(class).unwrap());
        for (id, body) in &self.objects {
            let trace = self.trace_of(*id);
            match body {
                Body::Instance(class, fields) => {
                    writer.instance(*id, trace, *class, |put| fields.iter().for_each(|&to| put.id(to)))
                }
                Body::Array(elements) => writer.object_array(*id, trace, self.array, elements.iter().copied()),
                Body::Bytes(data) => writer.primitive_array(*id, trace, BasicType::Byte, data),
            }
            .unwrap();
        }
        writer.root(self.object, RootKind::StickyClass).unwrap();
        self.roots.iter().for_each(|&(object, kind)| writer.root(object, kind).unwrap());
        writer.finish().unwrap().0
    }

    pub fn save(&self, path: &Path) {
        std::fs::write(path, self.bytes()).unwrap();
    }

    /// `class.field` holds an array of `count` items, each with a different kilobyte.
    pub fn pile(&mut self, class: &str, field: &str, count: usize) {
        let item = self.class(&format!("{class}$Item"), self.object, &["data"]);
        let items = (0..count).map(|number| {
            let data = self.add(Body::Bytes(format!("{number:1000}").into()));
            self.add(Body::Instance(item, vec![data]))
        });
        let items = items.collect();
        let array = self.add(Body::Array(items));
        self.class(class, self.object, &[]);
        self.hold(field, array);
    }
}

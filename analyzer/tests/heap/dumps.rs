//! Builds small dumps by hand.

use std::collections::HashMap;
use std::path::Path;

use rjvm_hprof::{BasicType, ClassDump, Field, LoadClass, RootKind, StaticField, Writer};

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
        self.objects.push((address, body));
        address
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.write(Writer::new(Vec::new(), 1_700_000_000_000))
    }

    pub fn write<const ID: usize>(&self, mut writer: Writer<Vec<u8>, ID>) -> Vec<u8> {
        self.strings.iter().for_each(|(text, &id)| writer.string(id, text.as_bytes()).unwrap());
        for (serial, (name, class)) in (1..).zip(&self.classes) {
            writer.load_class(&LoadClass { serial, class: class.id, trace: 0, name: *name }).unwrap();
        }
        self.classes.iter().for_each(|(_, class)| writer.class(class).unwrap());
        for (id, body) in &self.objects {
            match body {
                Body::Instance(class, fields) => {
                    writer.instance(*id, 0, *class, |put| fields.iter().for_each(|&to| put.id(to)))
                }
                Body::Array(elements) => writer.object_array(*id, 0, self.array, elements.iter().copied()),
                Body::Bytes(data) => writer.primitive_array(*id, 0, BasicType::Byte, data),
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

//! Field values, array elements and strings, which are read from the dump itself.

use std::fmt;
use std::ops::Range;

use rjvm_hprof::BasicType;
use rjvm_hprof::read::{self, ObjectHeader, Shape};

use super::Heap;
use crate::dump::classes::{Class, ClassId, Field, PlacedField};
use crate::dump::items::Record;
use crate::graph::model::{ObjectId, Slot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Null,
    Object(ObjectId),
    /// An address that the dump has no record for.
    Dangling(u64),
    Boolean(bool),
    Char(u16),
    Integer(i64),
    Float(f32),
    Double(f64),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => write!(f, "null"),
            Self::Object(object) => write!(f, "#{}", object.0),
            Self::Dangling(address) => write!(f, "0x{address:x} (not in the dump)"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Char(unit) => write!(f, "{:?}", char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER)),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}

/// A reference's name in its source.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub name: &'a str,
    /// The class that declares it, if it is a field.
    pub declared_in: Option<&'a Class>,
}

/// Where a text is in its array.
struct Characters {
    record: Record,
    kind: BasicType,
    /// The bytes of one UTF-16 unit. `offset` and `count` are in such units.
    width: u64,
    offset: u64,
    count: u64,
}

pub const BOXES: [&str; 8] = [
    "java.lang.Boolean",
    "java.lang.Character",
    "java.lang.Float",
    "java.lang.Double",
    "java.lang.Byte",
    "java.lang.Short",
    "java.lang.Integer",
    "java.lang.Long",
];

/// As in a string literal. Unlike `{:?}`, it leaves combining marks on their letters.
pub fn escaped(text: &str) -> String {
    let pieces: Vec<String> = text.split('\'').map(|piece| piece.escape_debug().to_string()).collect();
    pieces.join("'")
}

impl Heap {
    fn read(&self, offset: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.source.read(&mut bytes, offset);
        bytes.truncate(read);
        bytes
    }

    /// Class objects have none.
    pub fn record(&self, object: ObjectId) -> Option<Record> {
        let offset = Some(self.columns.offset.get(object.index())).filter(|&offset| offset != 0)?;
        let (header, used) =
            read::object_header(&self.read(offset, ObjectHeader::MAX_SIZE), self.classes().ids()).ok()?;
        Some(Record { offset, body: offset + used as u64, header })
    }

    /// Part of a record's values, as far as it has them.
    pub fn body(&self, record: &Record, range: Range<u64>) -> Vec<u8> {
        self.read(record.body + range.start, range.end.min(record.header.body).saturating_sub(range.start) as usize)
    }

    pub fn value(&self, kind: BasicType, bits: u64) -> Value {
        match kind {
            BasicType::Object if bits == 0 => Value::Null,
            BasicType::Object => self.at(bits).map_or(Value::Dangling(bits), Value::Object),
            BasicType::Boolean => Value::Boolean(bits != 0),
            BasicType::Char => Value::Char(bits as u16),
            BasicType::Float => Value::Float(f32::from_bits(bits as u32)),
            BasicType::Double => Value::Double(f64::from_bits(bits)),
            BasicType::Byte => Value::Integer((bits as i8).into()),
            BasicType::Short => Value::Integer((bits as i16).into()),
            BasicType::Int => Value::Integer((bits as i32).into()),
            BasicType::Long => Value::Integer(bits as i64),
        }
    }

    /// An instance's fields or a class object's statics, each with its declaring class and its bits.
    pub fn fields(&self, object: ObjectId) -> Vec<(ClassId, &Field, u64)> {
        if let Some(class) = self.as_class(object) {
            return self.classes()[class].statics.iter().map(|field| (class, field, field.value)).collect();
        }
        let (class, ids) = (self.class_id(object), self.classes().ids());
        let length: usize = self.classes().fields(class).map(|placed| placed.field.kind.size(ids)).sum();
        let values = self.record(object).map(|record| self.body(&record, 0..length as u64)).unwrap_or_default();
        let bits =
            |offset: usize, field: &Field| values.get(offset..offset + field.kind.size(ids)).map(read::value_bits);
        self.classes().fields(class).map_while(|p| Some((p.owner, p.field, bits(p.offset, p.field)?))).collect()
    }

    pub fn field(&self, object: ObjectId, name: &str) -> Option<Value> {
        if let Some(class) = self.as_class(object) {
            return self.classes()[class].static_field(name).map(|field| self.value(field.kind, field.value));
        }
        self.field_at(object, self.classes().field(self.class_id(object), name)?)
    }

    pub(super) fn field_at(&self, object: ObjectId, placed: PlacedField) -> Option<Value> {
        let (ids, size) = (self.classes().ids(), placed.field.kind.size(self.classes().ids()));
        let bytes = self.read(self.columns.offset.get(object.index()), ObjectHeader::MAX_SIZE + placed.offset + size);
        let (header, used) = read::object_header(&bytes, ids).ok()?;
        let bits =
            bytes.get(used + placed.offset..)?.get(..size).filter(|_| (placed.offset + size) as u64 <= header.body)?;
        Some(self.value(placed.field.kind, read::value_bits(bits)))
    }

    /// The object in a field. The graph has that, so this seldom touches the dump.
    pub fn get(&self, object: ObjectId, name: &str) -> Option<ObjectId> {
        if self.as_class(object).is_none() {
            let placed = self.classes().field(self.class_id(object), name)?;
            let slot = self.slot_of(self.class_id(object), placed)?;
            if slot != Slot::LATE_FIELD {
                return self.edge_in(object, placed, slot);
            }
        }
        if let Value::Object(target) = self.field(object, name)? { Some(target) } else { None }
    }

    /// The slot of a reference field in the instances of a class.
    pub fn slot_of(&self, class: ClassId, placed: PlacedField) -> Option<Slot> {
        self.classes().reference_fields(class).position(|p| p.offset == placed.offset).map(Slot::field)
    }

    pub(super) fn edge_in(&self, object: ObjectId, placed: PlacedField, slot: Slot) -> Option<ObjectId> {
        let is_referent = placed.field.name == "referent" && self.classes()[placed.owner].platform;
        let mut fields = self.edges(object).take_while(|edge| !edge.1.is_implied());
        fields.find(|edge| edge.1 == slot || (is_referent && edge.1 >= Slot::SOFT)).map(|edge| edge.0)
    }

    /// A whole number or a flag in a field, also through an `AtomicInteger` or the like.
    pub fn integer(&self, object: ObjectId, name: &str) -> Option<i64> {
        let value = match self.get(object, name) {
            Some(holder) => self.field(holder, "value")?,
            None => self.field(object, name)?,
        };
        match value {
            Value::Integer(value) => Some(value),
            Value::Boolean(flag) => Some(flag.into()),
            _ => None,
        }
    }

    /// The class object of one of the JDK's classes.
    pub fn statics_of(&self, class: &str) -> Option<ObjectId> {
        self.class_object(self.classes().named(class)?)
    }

    /// The name of an enum constant, by the static field that holds it.
    pub fn constant_name(&self, constant: ObjectId) -> Option<&str> {
        let classes = self.classes();
        let mut fields = classes.lineage(self.class_id(constant)).flat_map(|class| classes[class].references());
        fields.find(|field| field.value == self.address(constant)).map(|field| field.name.as_str())
    }

    /// The element type and the length.
    pub fn array(&self, object: ObjectId) -> Option<(BasicType, u32, Record)> {
        let record = self.record(object)?;
        match record.header.shape {
            Shape::Instance { .. } => None,
            Shape::ObjectArray { length, .. } => Some((BasicType::Object, length, record)),
            Shape::PrimitiveArray { element, length } => Some((element, length, record)),
        }
    }

    pub fn elements(&self, array: ObjectId, range: Range<u64>) -> Vec<Value> {
        let Some((kind, _, record)) = self.array(array) else { return Vec::new() };
        let size = kind.size(self.classes().ids());
        let bytes = self.body(&record, range.start.saturating_mul(size as u64)..range.end.saturating_mul(size as u64));
        bytes.chunks_exact(size).map(|bytes| self.value(kind, read::value_bits(bytes))).collect()
    }

    /// Up to `limit` characters of a `String`, a `StringBuilder`, a `char[]`, or a `byte[]` taken as Latin-1.
    pub fn string(&self, object: ObjectId, limit: usize) -> Option<String> {
        self.code_units(object, 0..limit).map(|units| String::from_utf16_lossy(&units))
    }

    /// A part of [`Self::string`], but a `byte[]` is taken as UTF-8. The range counts UTF-16 units, or there bytes.
    pub fn readable(&self, object: ObjectId, range: Range<usize>) -> Option<String> {
        if self.class_id(object) != self.classes().array_of(BasicType::Byte) {
            return self.code_units(object, range).map(|units| String::from_utf16_lossy(&units));
        }
        let bytes = self.body(&self.record(object)?, range.start as u64..range.end as u64);
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Whether it is a `String` or a builder of one.
    pub fn is_text(&self, object: ObjectId) -> bool {
        let class = self.class(object);
        class.platform
            && ["java.lang.String", "java.lang.StringBuilder", "java.lang.StringBuffer"].contains(&&*class.name)
    }

    fn characters(&self, object: ObjectId) -> Option<Characters> {
        let is_text = self.is_text(object);
        let (kind, length, record) = self.array(if is_text { self.get(object, "value")? } else { object })?;
        let number =
            |name| if is_text { self.integer(object, name).and_then(|value| u64::try_from(value).ok()) } else { None };
        let (width, room) = match kind {
            BasicType::Char => (2, u64::from(length)),
            BasicType::Byte if number("coder") == Some(1) => (2, u64::from(length) / 2),
            BasicType::Byte => (1, u64::from(length)),
            _ => return None,
        };
        let offset = number("offset").unwrap_or(0).min(room);
        let count = number("count").unwrap_or(room).min(room - offset);
        Some(Characters { record, kind, width, offset, count })
    }

    /// The length of [`Self::string`] as Java counts it. The text is not read, since it may take gigabytes.
    pub(super) fn text_length(&self, object: ObjectId) -> Option<u64> {
        self.characters(object).map(|characters| characters.count)
    }

    /// A part of [`Self::string`], as Java has it.
    pub(super) fn code_units(&self, object: ObjectId, range: Range<usize>) -> Option<Vec<u16>> {
        let Characters { record, kind, width, offset, count } = self.characters(object)?;
        let place = |at: usize| (offset + count.min(at as u64)) * width;
        let bytes = self.body(&record, place(range.start)..place(range.end));
        if width == 1 {
            return Some(bytes.into_iter().map(u16::from).collect());
        }
        let decode =
            if kind == BasicType::Char || self.is_big_endian() { u16::from_be_bytes } else { u16::from_le_bytes };
        Some(bytes.as_chunks().0.iter().map(|&unit| decode(unit)).collect())
    }

    fn is_big_endian(&self) -> bool {
        *self.big_endian.get_or_init(|| {
            self.statics_of("java.lang.StringUTF16").and_then(|class| self.integer(class, "HI_BYTE_SHIFT")) == Some(8)
        })
    }

    /// What a string, a box or an enum constant is in source code, or what a value such as a `UUID` prints.
    pub fn literal(&self, object: ObjectId, limit: usize) -> Option<String> {
        let class = Some(self.class(object)).filter(|_| !self.is_redacted())?;
        if class.name == "java.util.concurrent.atomic.AtomicBoolean" {
            return self.integer(object, "value").map(|flag| (flag != 0).to_string());
        }
        if BOXES.contains(&&*class.name) || class.name.starts_with("java.util.concurrent.atomic.Atomic") {
            return self
                .field(object, "value")
                .filter(|value| !matches!(value, Value::Object(_)))
                .map(|value| value.to_string());
        }
        if self.is_a(object, "java.lang.Enum") {
            return self.string(self.get(object, "Enum.name")?, limit);
        }
        if let Some(printed) = self.printed(object, limit) {
            return Some(printed);
        }
        let text = self.string(object, limit.saturating_add(1)).filter(|_| class.name != "byte[]")?;
        let shown: String = text.chars().take(limit).collect();
        Some(format!("\"{}\"{}", escaped(&shown), if shown.len() < text.len() { "..." } else { "" }))
    }

    /// The name of a reference of an instance of `class`, or with `statics` of its class object.
    pub fn slot_label(&self, class: ClassId, statics: bool, slot: Slot) -> Label<'_> {
        let classes = self.classes();
        let field = match slot {
            _ if slot >= Slot::LATE_FIELD => None,
            _ if statics => classes[class].references().nth(slot.0.into()).map(|field| (class, field)),
            _ => classes.reference_fields(class).nth(slot.0.into()).map(|placed| (placed.owner, placed.field)),
        };
        let name = match slot {
            Slot::ELEMENT => "[]",
            Slot::CLASS => "<class>",
            Slot::DEFINED => "<defined class>",
            Slot::LOCAL => "<local>",
            Slot::ROOT => "",
            _ if slot >= Slot::SOFT => "referent",
            _ => field.map_or("...", |(_, field)| &field.name),
        };
        Label { name, declared_in: field.filter(|_| !name.starts_with('<')).map(|(owner, _)| &classes[owner]) }
    }

    pub fn label(&self, source: ObjectId, target: ObjectId, slot: Slot) -> Label<'_> {
        if slot == Slot::LATE_FIELD {
            let wanted =
                |found: &(_, &Field, u64)| found.1.kind == BasicType::Object && found.2 == self.address(target);
            if let Some((owner, field, _)) = self.fields(source).into_iter().rfind(wanted) {
                return Label { name: &field.name, declared_in: Some(&self.classes()[owner]) };
            }
        }
        let class = self.as_class(source);
        self.slot_label(class.unwrap_or_else(|| self.class_id(source)), class.is_some(), slot)
    }
}

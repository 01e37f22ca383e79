//! Parsers for the pieces of a dump. They do no I/O, so the caller chooses how to buffer and what to skip.
//!
//! Each takes the bytes at hand and returns what it read, with the number of bytes that took. The body of a
//! record or of an object is left to the caller, since it may be gigabytes long.

use std::fmt;

use nom::Parser;
use nom::bytes::streaming::{tag as literal, take};
use nom::combinator::map_opt;
use nom::multi::length_count;
use nom::number::streaming::{be_i32, be_u8, be_u16, be_u32, be_u64};

use crate::{BasicType, ClassDump, Field, Frame, IdSize, LoadClass, Root, RootKind, StaticField, Trace, tag};

/// How every dump starts.
pub const MAGIC: &[u8] = b"JAVA PROFILE 1.0.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The bytes end inside the piece: call again with more.
    Incomplete,
    Malformed,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Incomplete => "an HPROF record is cut short",
            Self::Malformed => "an HPROF record is malformed",
        })
    }
}

impl std::error::Error for Error {}

/// A piece and its length in bytes.
pub type Parsed<T> = Result<(T, usize), Error>;

type Step<'a, T> = nom::IResult<&'a [u8], T, ()>;

#[inline(always)]
fn finish<T>(input: &[u8], step: Step<'_, T>) -> Parsed<T> {
    match step {
        Ok((rest, piece)) => Ok((piece, input.len() - rest.len())),
        Err(nom::Err::Incomplete(_)) => Err(Error::Incomplete),
        Err(_) => Err(Error::Malformed),
    }
}

/// `N` bytes at once. nom's number parsers go a byte at a time, which shows on millions of objects.
#[inline(always)]
fn array<const N: usize>(input: &[u8]) -> Step<'_, [u8; N]> {
    input.split_first_chunk().map(|(bytes, rest)| (rest, *bytes)).ok_or(nom::Err::Incomplete(nom::Needed::Unknown))
}

#[inline(always)]
fn word(input: &[u8]) -> Step<'_, u32> {
    array(input).map(|(rest, bytes)| (rest, u32::from_be_bytes(bytes)))
}

#[inline(always)]
fn id_at(input: &[u8], ids: IdSize) -> Step<'_, u64> {
    match ids {
        IdSize::Four => word(input).map(|(rest, id)| (rest, id.into())),
        IdSize::Eight => array(input).map(|(rest, bytes)| (rest, u64::from_be_bytes(bytes))),
    }
}

fn id(ids: IdSize) -> impl Fn(&[u8]) -> Step<'_, u64> + Copy {
    move |input| id_at(input, ids)
}

fn basic_type(input: &[u8]) -> Step<'_, BasicType> {
    map_opt(be_u8, BasicType::from_code).parse(input)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileHeader {
    /// The last digit of the version: 1 for one heap record, 2 for segments, 3 for Android.
    pub revision: u8,
    pub ids: IdSize,
    /// Milliseconds since 1970.
    pub time_ms: u64,
}

pub fn file_header(input: &[u8]) -> Parsed<FileHeader> {
    let revision = map_opt(be_u8, |digit| (b'1'..=b'3').contains(&digit).then(|| digit - b'0'));
    let ids = map_opt(be_u32, |size| [IdSize::Four, IdSize::Eight].into_iter().find(|&ids| ids as u32 == size));
    let mut header = (literal(MAGIC), revision, literal(&[0][..]), ids, be_u64)
        .map(|(_, revision, _, ids, time_ms)| FileHeader { revision, ids, time_ms });
    finish(input, header.parse(input))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    String,
    LoadClass,
    Frame,
    Trace,
    StartThread,
    /// A whole heap, as items. Its length wraps at 4 GiB.
    HeapDump,
    /// Part of a heap, as items.
    HeapSegment,
    HeapEnd,
    /// The old agent's profiles and settings.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    pub kind: RecordKind,
    /// Of the body. A heap record has 0 if its writer died before patching it.
    pub length: u32,
}

impl RecordHeader {
    pub const SIZE: usize = 9;
}

#[inline]
pub fn record_header(input: &[u8]) -> Parsed<RecordHeader> {
    let kind = map_opt(be_u8, |tag| match tag {
        tag::STRING => Some(RecordKind::String),
        tag::LOAD_CLASS => Some(RecordKind::LoadClass),
        tag::FRAME => Some(RecordKind::Frame),
        tag::TRACE => Some(RecordKind::Trace),
        tag::START_THREAD => Some(RecordKind::StartThread),
        tag::HEAP_DUMP => Some(RecordKind::HeapDump),
        tag::HEAP_SEGMENT => Some(RecordKind::HeapSegment),
        tag::HEAP_END => Some(RecordKind::HeapEnd),
        _ => (tag::STRING..=tag::CONTROL_SETTINGS).contains(&tag).then_some(RecordKind::Other),
    });
    finish(input, (kind, word, word).map(|(kind, _, length)| RecordHeader { kind, length }).parse(input))
}

/// The id and the modified UTF-8 in the body of a string record.
pub fn string(body: &[u8], ids: IdSize) -> Result<(u64, &[u8]), Error> {
    finish(body, id_at(body, ids)).map(|(id, used)| (id, &body[used..]))
}

pub fn load_class(body: &[u8], ids: IdSize) -> Parsed<LoadClass> {
    let mut record =
        (be_u32, id(ids), be_u32, id(ids)).map(|(serial, class, trace, name)| LoadClass { serial, class, trace, name });
    finish(body, record.parse(body))
}

pub fn frame(body: &[u8], ids: IdSize) -> Parsed<Frame> {
    let id = id(ids);
    let mut record = (id, id, id, id, be_u32, be_i32).map(|(id, method, signature, file, class_serial, line)| Frame {
        id,
        method,
        signature,
        file,
        class_serial,
        line,
    });
    finish(body, record.parse(body))
}

pub fn trace(body: &[u8], ids: IdSize) -> Parsed<Trace> {
    let mut record = (be_u32, be_u32, length_count(be_u32, id(ids))).map(|(serial, thread, frames)| Trace {
        serial,
        thread,
        frames,
    });
    finish(body, record.parse(body))
}

/// What follows an object's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Field values: the class's own, then its superclass's.
    Instance {
        class: u64,
    },
    ObjectArray {
        class: u64,
        length: u32,
    },
    PrimitiveArray {
        element: BasicType,
        length: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectHeader {
    pub id: u64,
    pub trace: u32,
    pub shape: Shape,
    /// Bytes of values after the header. Android writes some arrays with none.
    pub body: u64,
}

impl ObjectHeader {
    pub const MAX_SIZE: usize = 25;
}

/// One entry of a heap segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Object(ObjectHeader),
    Class(Box<ClassDump>),
    Root(Root),
    /// On Android, the string id that names the heap of the objects that follow.
    HeapName(u64),
}

/// The header of an instance or an array. Any other item is [`Error::Malformed`] here: see [`item`].
#[inline(always)]
pub fn object_header(input: &[u8], ids: IdSize) -> Parsed<ObjectHeader> {
    finish(input, object(input, ids))
}

#[inline(always)]
fn object(input: &[u8], ids: IdSize) -> Step<'_, ObjectHeader> {
    let (input, [tag]) = array(input)?;
    if !matches!(tag, tag::INSTANCE | tag::OBJECT_ARRAY | tag::PRIMITIVE_ARRAY | tag::ANDROID_ARRAY_WITHOUT_DATA) {
        return Err(nom::Err::Error(()));
    }
    let (input, id) = id_at(input, ids)?;
    let (input, trace) = word(input)?;
    if tag == tag::INSTANCE {
        let (input, class) = id_at(input, ids)?;
        let (input, body) = word(input)?;
        return Ok((input, ObjectHeader { id, trace, shape: Shape::Instance { class }, body: body.into() }));
    }
    let (input, length) = word(input)?;
    if tag == tag::OBJECT_ARRAY {
        let (input, class) = id_at(input, ids)?;
        let body = u64::from(length) * ids as u64;
        return Ok((input, ObjectHeader { id, trace, shape: Shape::ObjectArray { class, length }, body }));
    }
    let (input, [code]) = array(input)?;
    let element = BasicType::from_code(code).filter(|&kind| kind != BasicType::Object).ok_or(nom::Err::Error(()))?;
    let body = if tag == tag::PRIMITIVE_ARRAY { u64::from(length) * element.size(ids) as u64 } else { 0 };
    Ok((input, ObjectHeader { id, trace, shape: Shape::PrimitiveArray { element, length }, body }))
}

/// Any item. Of an object it reads only the header.
pub fn item(input: &[u8], ids: IdSize) -> Parsed<Item> {
    let step = be_u8(input).and_then(|(rest, tag)| match tag {
        tag::INSTANCE | tag::OBJECT_ARRAY | tag::PRIMITIVE_ARRAY | tag::ANDROID_ARRAY_WITHOUT_DATA => {
            object(input, ids).map(|(rest, header)| (rest, Item::Object(header)))
        }
        tag::CLASS => class(rest, ids).map(|(rest, class)| (rest, Item::Class(Box::new(class)))),
        tag::ANDROID_HEAP_NAME => (be_u32, id(ids)).map(|(_, name)| Item::HeapName(name)).parse(rest),
        _ => root(rest, tag, ids).map(|(rest, root)| (rest, Item::Root(root))),
    });
    finish(input, step)
}

fn root(input: &[u8], tag: u8, ids: IdSize) -> Step<'_, Root> {
    let one = |kind: fn(u32) -> RootKind| (id(ids), be_u32).map(|(id, a)| (id, kind(a))).parse(input);
    let two =
        |kind: fn(u32, u32) -> RootKind| (id(ids), be_u32, be_u32).map(|(id, a, b)| (id, kind(a, b))).parse(input);
    let (rest, (object, kind)) = match tag {
        RootKind::JNI_GLOBAL => (id(ids), id(ids).map(|handle| RootKind::JniGlobal { handle })).parse(input),
        RootKind::JNI_LOCAL => two(|thread, frame| RootKind::JniLocal { thread, frame }),
        RootKind::JAVA_FRAME => two(|thread, frame| RootKind::JavaFrame { thread, frame }),
        RootKind::NATIVE_STACK => one(|thread| RootKind::NativeStack { thread }),
        RootKind::THREAD_BLOCK => one(|thread| RootKind::ThreadBlock { thread }),
        RootKind::THREAD => two(|thread, trace| RootKind::Thread { thread, trace }),
        RootKind::JNI_MONITOR => two(|thread, frame| RootKind::JniMonitor { thread, frame }),
        _ => match RootKind::PLAIN.iter().find(|plain| plain.0 == tag) {
            Some(&(_, kind)) => id(ids).map(|object| (object, kind)).parse(input),
            None => Err(nom::Err::Error(())),
        },
    }?;
    Ok((rest, Root { object, kind }))
}

fn class(input: &[u8], ids: IdSize) -> Step<'_, ClassDump> {
    let value = |input| {
        let (input, kind) = basic_type(input)?;
        take(kind.size(ids)).map(|bytes| (kind, value_bits(bytes))).parse(input)
    };
    let named = |(name, (kind, value))| StaticField { name, kind, value };
    let id = id(ids);
    let (input, (class, trace, superclass, loader, signers, protection_domain, _, _, instance_size)) =
        (id, be_u32, id, id, id, id, id, id, be_u32).parse(input)?;
    let (input, constants) = length_count(be_u16, (be_u16.map(u64::from), value).map(named)).parse(input)?;
    let (input, statics) = length_count(be_u16, (id, value).map(named)).parse(input)?;
    let (input, fields) =
        length_count(be_u16, (id, basic_type).map(|(name, kind)| Field { name, kind })).parse(input)?;
    let class = ClassDump {
        id: class,
        trace,
        superclass,
        loader,
        signers,
        protection_domain,
        instance_size,
        constants,
        statics,
        fields,
    };
    Ok((input, class))
}

/// The bits of one field value or array element.
#[inline]
pub fn value_bits(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

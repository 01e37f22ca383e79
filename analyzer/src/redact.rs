//! Copies a dump with its graph intact and its contents replaced by keyed hashes.
//!
//! Only what is listed here is kept, so a field that nobody thought of is hidden. The key is never stored.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use anyhow::Result;
use rjvm_hprof::read::{Item, Shape, value_bits};
use rjvm_hprof::{BasicType, IdSize, Writer};
use rustc_hash::FxHashSet;

use crate::analysis::overview;
use crate::dump::classes::{Class, ClassId};
use crate::dump::items::Items;
use crate::heap::{Heap, Unpacked};
use crate::leaks::libraries;
use crate::settings::Settings;

/// The fields that a diagnosis reads, by the start of the declaring class's name. Only the JDK's classes count.
const STRUCTURAL: [(&str, &[&str]); 15] = [
    ("java.util.", &["size", "count", "elementCount", "baseCount", "accessOrder", "maximumPoolSize"]),
    ("java.util.concurrent.ConcurrentHashMap$CounterCell", &["value"]),
    ("java.util.concurrent.FutureTask", &["state"]),
    ("java.util.TimerTask", &["state"]),
    ("java.util.zip.", &["address", "closed", "closeRequested"]),
    ("java.lang.Thread", &["threadStatus", "daemon", "size"]),
    ("java.lang.String", &["coder", "offset", "count", "HI_BYTE_SHIFT"]),
    ("java.lang.AbstractStringBuilder", &["coder", "count"]),
    ("java.io.", &["closed", "fd", "handle"]),
    ("java.net.", &["closed"]),
    ("java.nio.", &["capacity", "closed", "MAX_MEMORY", "maxMemory"]),
    ("sun.nio.", &["closed"]),
    ("jdk.internal.", &["closed", "directMemory"]),
    ("sun.misc.Unsafe", &["ARRAY_OBJECT_INDEX_SCALE", "ARRAY_BYTE_BASE_OFFSET"]),
    ("jdk.internal.misc.Unsafe", &["ARRAY_OBJECT_INDEX_SCALE", "ARRAY_BYTE_BASE_OFFSET"]),
];

fn is_structural(class: &Class, field: &str) -> bool {
    // A library's copy of the JDK's thread pool has the same field.
    field == "maximumPoolSize"
        || libraries::reads_number(&class.name, field)
        || (class.platform
            && STRUCTURAL.iter().any(|(prefix, fields)| class.name.starts_with(prefix) && fields.contains(&field)))
}

struct Scrambler {
    key: [u8; 32],
    scalars: RandomState,
    /// A random order of all 16-bit values, and of all bytes. Hashes so short would make unequal values equal.
    pairs: Vec<u16>,
    bytes: Vec<u8>,
}

impl Scrambler {
    fn new() -> Result<Self> {
        let (mut key, scalars) = ([0; 32], RandomState::new());
        getrandom::fill(&mut key)?;
        let (mut pairs, mut bytes): (Vec<u16>, Vec<u8>) = ((0..=u16::MAX).collect(), (0..=u8::MAX).collect());
        pairs.sort_by_cached_key(|&pair| scalars.hash_one(pair));
        bytes.sort_by_cached_key(|&byte| scalars.hash_one(byte));
        Ok(Self { key, scalars, pairs, bytes })
    }

    fn value(&self, kind: BasicType, bits: u64) -> u64 {
        match kind {
            BasicType::Object => bits,
            // A flag can't be both hidden and kept apart from its opposite.
            BasicType::Boolean => 0,
            BasicType::Byte => self.bytes[bits as usize].into(),
            BasicType::Char | BasicType::Short => self.pairs[bits as usize].into(),
            _ => self.scalars.hash_one((kind, bits)),
        }
    }

    fn array(&self, data: &mut [u8]) {
        match data {
            [byte] => *byte = self.bytes[usize::from(*byte)],
            [a, b] => [*a, *b] = self.pairs[usize::from(u16::from_le_bytes([*a, *b]))].to_le_bytes(),
            _ => blake3::Hasher::new_keyed(&self.key).update(data).finalize_xof().fill(data),
        }
    }
}

pub fn redact(heap: &Heap, settings: &Settings, out: impl Write) -> Result<()> {
    let dump = heap.unpack(settings)?;
    let time = dump.outline.header.time_ms;
    match heap.classes().ids() {
        IdSize::Four => copy(heap, &dump, Writer::<_, 4>::with_id_size(out, time)),
        IdSize::Eight => copy(heap, &dump, Writer::<_, 8>::with_id_size(out, time)),
    }
}

/// The addresses of the objects that stay as they are.
fn kept_objects(heap: &Heap) -> FxHashSet<u64> {
    let names = heap.facts.threads.iter().filter_map(|thread| heap.thread_name_object(thread.object));
    // A substring of JDK 6 shares its array with text that may be anything.
    let whole = |text| {
        heap.get(text, "value")
            .filter(|&array| heap.integer(text, "count").is_none_or(|count| heap.size(array) == Some(count as u64)))
    };
    let texts =
        names.chain(overview::version_string(heap)).chain(overview::thrown_error(heap).map(|thrown| thrown.message));
    let arrays = texts.filter_map(|text| if heap.class(text).is_array() { Some(text) } else { whole(text) });
    let queues = heap.instances(&heap.classes().extending(&["java.util.concurrent.LinkedBlockingQueue"]));
    let counts = queues.into_iter().filter_map(|queue| heap.get(queue, "LinkedBlockingQueue.count"));
    arrays.chain(counts).map(|object| heap.address(object)).collect()
}

fn copy<W: Write, const ID: usize>(
    heap: &Heap,
    Unpacked { source, outline, .. }: &Unpacked,
    mut writer: Writer<W, ID>,
) -> Result<()> {
    let (classes, ids, scrambler, kept) = (heap.classes(), heap.classes().ids(), Scrambler::new()?, kept_objects(heap));
    let (mut dumps, mut roots) = (Vec::new(), Vec::new());
    let mut items = Items::new(source, ids, &outline.spans, 0);
    let mut gather = |item| match item {
        Item::Class(class) => dumps.push(class),
        Item::Root(root) => roots.push(root),
        _ => {}
    };
    while items.next(&mut gather).is_some() {}

    // HotSpot dumps its whole symbol table, string literals included, so only names in use are copied.
    let mut frames: Vec<_> = outline.frames.values().collect();
    frames.sort_by_key(|frame| frame.id);
    let field_names =
        dumps.iter().flat_map(|class| class.fields.iter().map(|f| f.name).chain(class.statics.iter().map(|s| s.name)));
    let frame_names = frames.iter().flat_map(|frame| [frame.method, frame.signature, frame.file]);
    let names: std::collections::BTreeSet<u64> = field_names
        .chain(frame_names)
        .chain(outline.run.map(|(id, _)| id))
        .chain(outline.loaded.iter().map(|class| class.name))
        .collect();
    names.into_iter().try_for_each(|id| outline.bytes(id).map_or(Ok(()), |text| writer.string(id, text)))?;
    outline.loaded.iter().try_for_each(|class| writer.load_class(class))?;
    frames.into_iter().try_for_each(|frame| writer.frame(frame))?;
    outline.traces.iter().try_for_each(|trace| writer.trace(trace.serial, trace.thread, &trace.frames))?;
    for ((_, class), mut dump) in classes.dumped().zip(dumps) {
        let secret = dump
            .statics
            .iter_mut()
            .zip(&class.statics)
            .filter(|(_, named)| !is_structural(class, &named.name))
            .map(|pair| pair.0);
        secret.chain(&mut dump.constants).for_each(|field| field.value = scrambler.value(field.kind, field.value));
        writer.class(&dump)?;
    }

    let plan = |id: ClassId| {
        classes.fields(id).map(|p| (p.offset, p.field.kind, is_structural(&classes[p.owner], &p.field.name))).collect()
    };
    let plans: Vec<Vec<_>> = classes.iter().map(|(id, _)| plan(id)).collect();
    let (mut items, mut data) = (Items::new(source, ids, &outline.spans, 0), Vec::new());
    while let Some(record) = items.next(&mut drop) {
        let (id, trace) = (record.header.id, record.header.trace);
        data.clear();
        items.window.pieces(record.body, record.header.body, |bytes| data.extend_from_slice(bytes));
        match record.header.shape {
            Shape::Instance { class } => writer.instance(id, trace, class, |values| {
                let keep_all = kept.contains(&id);
                for &(offset, kind, keep) in &plans[classes.at(class).0 as usize] {
                    let bits = data.get(offset..offset + kind.size(ids)).map_or(0, value_bits);
                    values.value(kind, if keep || keep_all { bits } else { scrambler.value(kind, bits) });
                }
            })?,
            Shape::ObjectArray { class, .. } => {
                writer.object_array(id, trace, class, data.chunks_exact(ID).map(value_bits))?
            }
            Shape::PrimitiveArray { element, length } => {
                if data.is_empty() && !heap.facts.truncated {
                    data.resize((length as usize * element.size(ids)).min(1 << 28), 0);
                }
                if !kept.contains(&id) {
                    scrambler.array(&mut data);
                } else if cfg!(target_endian = "little") {
                    data.chunks_mut(element.size(ids)).for_each(<[u8]>::reverse);
                }
                writer.primitive_array(id, trace, element, &data)?;
            }
        }
    }
    roots.into_iter().try_for_each(|root| writer.root(root.object, root.kind))?;
    if heap.facts.truncated { writer.finish_cut_short() } else { writer.finish() }?;
    Ok(())
}

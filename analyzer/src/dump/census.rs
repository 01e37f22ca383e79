//! The first pass over the heap, on all cores: classes, roots, counts, and evidence of the JVM's layout.

use rayon::prelude::*;
use rjvm_hprof::read::{Item, Shape};
use rjvm_hprof::{ClassDump, Root};
use serde::{Deserialize, Serialize};

use super::items::{Items, Record, Span};
use super::outline::{Outline, SPAN_SIZE};
use super::source::Source;

/// The file's records, reachable or not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records {
    pub classes: u64,
    pub instances: u64,
    pub object_arrays: u64,
    pub primitive_arrays: u64,
}

impl Records {
    pub fn objects(&self) -> u64 {
        self.classes + self.instances + self.object_arrays + self.primitive_arrays
    }
}

/// More than the fields of a `StackChunk` take.
pub const CHUNK_VALUES: usize = 32;

#[derive(Default)]
pub struct Census {
    pub records: Records,
    pub classes: Vec<ClassDump>,
    pub roots: Vec<Root>,
    /// The instances of the JDK's platform and application loaders.
    pub builtin_loaders: Vec<u64>,
    /// The maps in which `ClassValue` keeps its values, in a field of `Class` that HotSpot doesn't dump.
    pub class_value_maps: Vec<u64>,
    /// The values of each `StackChunk`, whose size is among them.
    pub stack_chunks: Vec<[u8; CHUNK_VALUES]>,
    /// A bit is set where two objects' ids differ, so the lowest gives the alignment.
    pub differing_bits: u64,
    /// Object arrays that are followed too closely for 8-byte references, and others that could show it.
    pub narrow_arrays: u64,
    pub wide_arrays: u64,
    /// Bytes of instances' values and of object arrays, which bound the number of references.
    pub reference_bytes: u64,
    pub skipped: Vec<(u64, u64)>,
}

/// What a caller gathers besides, from one batch of spans.
pub trait Gather: Default {
    type Output: Send;
    fn object(&mut self, record: &Record);
    fn finish(self) -> Self::Output;
}

const BUILTIN_LOADERS: [&str; 4] = [
    "jdk/internal/loader/ClassLoaders$AppClassLoader",
    "jdk/internal/loader/ClassLoaders$PlatformClassLoader",
    "sun/misc/Launcher$AppClassLoader",
    "sun/misc/Launcher$ExtClassLoader",
];

impl Census {
    /// Also returns what `G` gathered, in the order of the file.
    pub fn take<G: Gather>(source: &Source, outline: &Outline) -> (Self, Vec<G::Output>) {
        let mut noted = [u64::MAX; 4];
        for class in &outline.loaded {
            let name = outline.bytes(class.name).unwrap_or_default();
            let same = |known: &&str| known.bytes().eq(name.iter().map(|&b| if b == b'.' { b'/' } else { b }));
            if let Some(at) = BUILTIN_LOADERS.iter().position(same) {
                noted[at % 2] = class.class;
            } else if same(&"java/lang/ClassValue$ClassValueMap") {
                noted[2] = class.class;
            } else if same(&"jdk/internal/vm/StackChunk") {
                noted[3] = class.class;
            }
        }
        let heap_size: u64 = outline.spans.iter().map(|span| span.end - span.start).sum();
        let batch_size = (heap_size / 8).clamp(1, SPAN_SIZE);
        let batches: Vec<&[Span]> =
            outline.spans.chunk_by(|a, b| a.start / batch_size == b.start / batch_size).collect();
        let parts: Vec<_> = (batches.into_par_iter().with_max_len(1))
            .map(|spans| Self::of_batch::<G>(Items::new(source, outline.header.ids, spans, 0), noted))
            .collect();

        let (mut all, mut gathered, mut some_id) = (Self::default(), Vec::new(), None);
        for (part, first_id, output) in parts {
            all.records.instances += part.records.instances;
            all.records.object_arrays += part.records.object_arrays;
            all.records.primitive_arrays += part.records.primitive_arrays;
            all.classes.extend(part.classes);
            all.roots.extend(part.roots);
            all.class_value_maps.extend(part.class_value_maps);
            all.stack_chunks.extend(part.stack_chunks);
            all.builtin_loaders.extend(part.builtin_loaders);
            if first_id != 0 {
                all.differing_bits |= part.differing_bits | (first_id ^ *some_id.get_or_insert(first_id));
            }
            all.narrow_arrays += part.narrow_arrays;
            all.wide_arrays += part.wide_arrays;
            all.reference_bytes += part.reference_bytes;
            all.skipped.extend(part.skipped);
            gathered.push(output);
        }
        all.records.classes = all.classes.len() as u64;
        (all, gathered)
    }

    /// `noted` are the classes of the two loaders, of the maps, and of the stack chunks.
    fn of_batch<G: Gather>(mut items: Items, noted: [u64; 4]) -> (Self, u64, G::Output) {
        let (mut census, mut gather) = (Self::default(), G::default());
        let (mut classes, mut roots) = (Vec::new(), Vec::new());
        let mut other = |item| match item {
            Item::Class(class) => classes.push(*class),
            Item::Root(root) => roots.push(root),
            Item::Object(_) | Item::HeapName(_) => {}
        };
        let (mut first_id, mut last_array) = (0, None);
        while let Some(record) = items.next(&mut other) {
            let id = record.header.id;
            if first_id == 0 {
                first_id = id;
            }
            census.differing_bits |= id ^ first_id;
            if let Some((array, length)) = last_array.take().filter(|&(array, _)| array < id) {
                *(if id - array < 16 + 8 * length { &mut census.narrow_arrays } else { &mut census.wide_arrays }) += 1;
            }
            match record.header.shape {
                Shape::Instance { class } => {
                    census.records.instances += 1;
                    census.reference_bytes += record.header.body;
                    if class == noted[0] || class == noted[1] {
                        census.builtin_loaders.push(id);
                    } else if class == noted[2] {
                        census.class_value_maps.push(id);
                    } else if class == noted[3] {
                        census.stack_chunks.extend(items.window.at(record.body, CHUNK_VALUES).first_chunk());
                    }
                }
                Shape::ObjectArray { length, .. } => {
                    census.records.object_arrays += 1;
                    census.reference_bytes += record.header.body;
                    last_array = (length >= 8).then_some((id, u64::from(length)));
                }
                Shape::PrimitiveArray { .. } => census.records.primitive_arrays += 1,
            }
            gather.object(&record);
        }
        (Self { classes, roots, skipped: items.skipped, ..census }, first_id, gather.finish())
    }
}

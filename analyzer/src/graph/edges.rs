//! The second pass over the heap, on all cores: each object's columns, and its references.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use rjvm_hprof::IdSize;
use rjvm_hprof::read::Shape;
use rustc_hash::FxHashMap;

use super::addresses::{AddressMap, Marks};
use super::model::{ObjectId, Root, Slot, Thread};
use crate::dump::census::CHUNK_VALUES;
use crate::dump::classes::{ClassId, Classes};
use crate::dump::items::{Items, Span};
use crate::dump::source::Source;
use crate::memory::{Array, Memory, prefetch};
use crate::store::packed::Packed;
use crate::store::writer::Writer;
use crate::store::{CHUNK, ColumnId};

/// How many references [`Edges::pieces`] shows at a time.
pub const PIECE: usize = 512;
const BULK: usize = 1024;
const CHANGED: &str = "the dump changed while it was being read";

/// The references, in compressed sparse rows. Offsets count from the start of an object's chunk, so that they
/// take 4 bytes though there may be more than 2^32 references.
pub struct Edges {
    starts: Vec<usize>,
    ends: Array<u32>,
    targets: Array<u32>,
    slots: Array<u8>,
}

impl Edges {
    pub fn objects(&self) -> usize {
        self.ends.len()
    }

    pub fn count(&self) -> usize {
        self.counts_by_chunk().into_iter().map(|count| count as usize).sum()
    }

    #[inline(always)]
    fn range(&self, object: usize) -> Range<usize> {
        let base = self.starts[object / CHUNK];
        let start = if object.is_multiple_of(CHUNK) { 0 } else { self.ends[object - 1] };
        base + start as usize..base + self.ends[object] as usize
    }

    #[inline(always)]
    pub fn of(&self, object: usize) -> (&[u32], &[u8]) {
        let range = self.range(object);
        (&self.targets[range.clone()], &self.slots[range])
    }

    /// Prepares for [`Self::of`] on the objects some way into `coming`. That would miss the cache twice in a row, first
    /// for the offset and then for the references.
    #[inline(always)]
    pub fn prefetch(&self, coming: &[u32]) {
        const AHEAD: usize = 16;
        if let Some(&later) = coming.get(2 * AHEAD) {
            prefetch(&self.ends, later as usize);
        }
        if let Some(&soon) = coming.get(AHEAD) {
            let start = self.range(soon as usize).start;
            prefetch(&self.targets, start);
            prefetch(&self.slots, start);
        }
    }

    /// The ends, targets and slots of one chunk of objects.
    pub fn chunk(&self, chunk: usize) -> (&[u32], &[u32], &[u8]) {
        let ends = &self.ends[chunk * CHUNK..((chunk + 1) * CHUNK).min(self.objects())];
        let range = self.starts[chunk]..self.starts[chunk] + ends[ends.len() - 1] as usize;
        (ends, &self.targets[range.clone()], &self.slots[range])
    }

    /// Passes on the sources, targets and slots of one chunk's references. A loop over each object's own would end where
    /// the processor can't foresee it.
    #[inline(always)]
    pub fn pieces(&self, chunk: usize, mut visit: impl FnMut(&[u32], &[u32], &[u8])) {
        let (ends, targets, slots) = self.chunk(chunk);
        let (first_source, mut ended) = ((chunk * CHUNK) as u32, 0);
        for (start, (targets, slots)) in (0..).step_by(PIECE).zip(targets.chunks(PIECE).zip(slots.chunks(PIECE))) {
            // Each source is noted at its first reference, and then spread over the rest.
            let (mut sources, mut source) = ([0; PIECE], first_source + ended as u32);
            while let Some(&end) = ends.get(ended).filter(|&&end| (end as usize) < start + PIECE) {
                ended += 1;
                sources[end as usize % PIECE] = first_source + ended as u32;
            }
            for noted in &mut sources {
                source = source.max(*noted);
                *noted = source;
            }
            visit(&sources[..targets.len()], targets, slots);
        }
    }

    /// The objects that have more than `least` references.
    pub fn wider_than(&self, least: usize) -> Vec<ObjectId> {
        let chunks = self.ends.par_chunks(CHUNK).enumerate().flat_map_iter(|(chunk, ends)| {
            let counts = ends.iter().scan(0, |start, &end| Some(end - std::mem::replace(start, end)));
            let wide = (chunk * CHUNK..).zip(counts).filter(move |&(_, count)| count as usize > least);
            wide.map(|(object, _)| ObjectId(object as u32))
        });
        chunks.collect()
    }

    pub fn counts_by_chunk(&self) -> Vec<u32> {
        self.ends.chunks(CHUNK).map(|ends| ends[ends.len() - 1]).collect()
    }

    pub fn all_targets(&self) -> &[u32] {
        &self.targets[..self.count()]
    }
}

#[cfg(test)]
impl Edges {
    /// `lists` has each object's targets, for at most a chunk of objects. All references are strong.
    pub fn from_lists(lists: &[Vec<u32>]) -> Self {
        let (memory, all) = (Memory::default(), lists.concat());
        let (mut ends, mut targets, mut end) = (memory.zeroed(lists.len()), memory.zeroed(all.len()), 0);
        for (object, list) in lists.iter().enumerate() {
            end += list.len() as u32;
            ends[object] = end;
        }
        targets.copy_from_slice(&all);
        Self { starts: vec![0], ends, targets, slots: memory.zeroed(all.len()) }
    }
}

/// A column that later phases read again, left packed.
pub struct Kept {
    chunks: Vec<Box<[u8]>>,
}

impl Kept {
    #[inline(always)]
    pub fn chunk(&self, chunk: usize) -> Packed<&[u8]> {
        Packed::from_bytes(&self.chunks[chunk])
    }

    pub fn chunks(&self) -> impl Iterator<Item = Packed<&[u8]>> {
        (0..self.chunks.len()).map(|chunk| self.chunk(chunk))
    }

    #[inline(always)]
    pub fn get(&self, object: usize) -> u64 {
        self.chunk(object / CHUNK).get(object % CHUNK)
    }
}

pub struct Linked {
    pub edges: Edges,
    pub class: Kept,
    pub shallow: Kept,
    pub has_allocation_traces: bool,
}

/// How to find the references of a class's objects.
struct Plan {
    fields: Box<[(u32, Slot)]>,
    /// The address of the class object, unless it is a root anyway; else 0.
    class_object: u64,
}

pub struct Linker<'a> {
    pub source: &'a Source,
    pub spans: &'a [Span],
    pub classes: &'a Classes,
    pub map: &'a AddressMap,
    pub marks: &'a Marks,
    pub writer: &'a Writer,
}

/// One chunk's columns, reused for the next.
#[derive(Default)]
struct Rows {
    address: Vec<u64>,
    offset: Vec<u64>,
    class: Vec<u32>,
    shallow: Vec<u64>,
    trace: Vec<u32>,
    targets: Vec<u32>,
    slots: Vec<u8>,
    unresolved: Box<Unresolved>,
}

/// The references that come after `targets` and `slots`, to be resolved in bulk.
struct Unresolved {
    addresses: [u64; BULK],
    slots: [u8; BULK],
    count: usize,
}

impl Default for Unresolved {
    fn default() -> Self {
        Self { addresses: [0; BULK], slots: [0; BULK], count: 0 }
    }
}

impl Rows {
    fn clear(&mut self) {
        let Self { address, offset, class, shallow, trace, targets, slots, unresolved } = self;
        [address, offset, shallow].into_iter().for_each(Vec::clear);
        unresolved.count = 0;
        [class, trace, targets].into_iter().for_each(Vec::clear);
        slots.clear();
    }

    #[inline(always)]
    fn object(&mut self, address: u64, offset: u64, class: ClassId, shallow: u64, trace: u32) {
        self.address.push(address);
        self.offset.push(offset);
        self.class.push(class.0);
        self.shallow.push(shallow);
        self.trace.push(trace);
    }

    /// Adds those that are not null, with no branch, since none could be predicted.
    #[inline(always)]
    fn edges(&mut self, map: &AddressMap, edges: impl IntoIterator<Item = (u64, Slot)>) {
        let mut count = self.unresolved.count;
        for (address, slot) in edges {
            if count >= BULK {
                self.unresolved.count = std::mem::take(&mut count);
                self.resolve(map);
            }
            self.unresolved.addresses[count] = address;
            self.unresolved.slots[count] = slot.0;
            count += usize::from(address != 0);
        }
        self.unresolved.count = count;
    }

    #[inline(never)]
    fn resolve(&mut self, map: &AddressMap) {
        let count = std::mem::take(&mut self.unresolved.count);
        map.resolve(&self.unresolved.addresses[..count], &mut self.targets);
        self.slots.extend_from_slice(&self.unresolved.slots[..count]);
    }

    fn remove_dangling(&mut self, ends: &mut [u32]) {
        let (mut read, mut kept) = (0, 0);
        for end in ends {
            for at in std::mem::replace(&mut read, *end as usize)..*end as usize {
                (self.targets[kept], self.slots[kept]) = (self.targets[at], self.slots[at]);
                kept += usize::from(self.targets[at] != 0);
            }
            *end = kept as u32;
        }
        self.targets.truncate(kept);
        self.slots.truncate(kept);
    }
}

/// References that no record holds, by source.
type Implied = FxHashMap<u32, Vec<(u32, Slot)>>;

impl Linker<'_> {
    /// `objects` counts object 0, and `most_dumped` bounds the references in objects' records.
    pub fn link(
        &self,
        memory: &Memory,
        objects: usize,
        most_dumped: usize,
        roots: &[Root],
        threads: &[Thread],
    ) -> Result<Linked> {
        let plans = self.plans();
        let mut implied = Implied::default();
        for (id, class) in self.classes.dumped().filter(|(_, class)| !class.permanent) {
            implied.entry(self.map.object(class.loader)).or_default().push((id.0, Slot::DEFINED));
        }
        for root in roots.iter().filter(|root| root.is_local()) {
            let thread = threads[root.thread.unwrap_or_default() as usize].object;
            implied.entry(thread.0).or_default().push((root.object.0, Slot::LOCAL));
        }
        implied.values_mut().for_each(Vec::dedup);
        implied.remove(&0);
        let mut with_implied: Vec<u32> = implied.keys().copied().collect();
        with_implied.sort_unstable();

        let statics: usize = self.classes.iter().map(|(_, class)| class.statics.len() + 1).sum();
        let most = most_dumped + statics + roots.len() + objects;
        let (mut ends, mut targets, mut slots) = (memory.zeroed(objects), memory.zeroed(most), memory.zeroed(most));
        let free = Mutex::new((0, &mut targets[..], &mut slots[..]));
        let spare = Mutex::new(Vec::new());
        let chunks = ends.par_chunks_mut(CHUNK).enumerate().with_max_len(1).map(|(chunk, ends)| {
            let mut rows: Rows = spare.lock().unwrap().pop().unwrap_or_default();
            rows.clear();
            self.read_chunk(chunk * CHUNK, ends, &mut rows, &plans, (&with_implied, &implied))?;
            let count = rows.targets.len();
            let mut free = free.lock().unwrap();
            let (start, room) = (free.0, free.1.split_off_mut(..count).zip(free.2.split_off_mut(..count)));
            free.0 += count;
            drop(free);
            let (targets, slots) = room.context(CHANGED)?;
            targets.copy_from_slice(&rows.targets);
            slots.copy_from_slice(&rows.slots);
            let (class, shallow) = self.store_chunk(chunk as u64, ends, &rows);
            let kept = (Box::from(class.bytes()), Box::from(shallow.bytes()));
            let stored = (start, kept, rows.trace.iter().any(|&trace| trace > 1));
            if count <= 16 * CHUNK {
                spare.lock().unwrap().push(rows);
            }
            Ok(stored)
        });
        let chunks = chunks.collect::<Result<Vec<_>>>()?;
        let has_allocation_traces = chunks.iter().any(|chunk| chunk.2);
        let (starts, (class, shallow)) = chunks.into_iter().map(|chunk| (chunk.0, chunk.1)).unzip();
        let edges = Edges { starts, ends, targets, slots };
        let (class, shallow) = (Kept { chunks: class }, Kept { chunks: shallow });
        Ok(Linked { edges, class, shallow, has_allocation_traces })
    }

    fn plans(&self) -> Vec<Plan> {
        let classes = self.classes;
        let kinds = [
            (Slot::SOFT, classes.extending(&["java.lang.ref.SoftReference"])),
            (Slot::WEAK, classes.extending(&["java.lang.ref.WeakReference"])),
            (Slot::FINAL, classes.extending(&["java.lang.ref.FinalReference", "java.lang.ref.FinalizerReference"])),
            (Slot::PHANTOM, classes.extending(&["java.lang.ref.PhantomReference"])),
        ];
        let plan = |id: ClassId| {
            let weak = kinds.iter().find(|kind| kind.1[id.0 as usize]).map(|kind| kind.0);
            let fields = classes.reference_fields(id).enumerate().filter_map(|(number, placed)| {
                let weak = weak.filter(|_| classes[placed.owner].name.starts_with("java.lang.ref."));
                match (weak, placed.field.name.as_str()) {
                    (Some(slot), "referent" | "zombie") => Some((placed.offset as u32, slot)),
                    // The collector's own list says nothing of who owns a reference.
                    (Some(_), "discovered" | "pendingNext") => None,
                    _ => Some((placed.offset as u32, Slot::field(number))),
                }
            });
            Plan { fields: fields.collect(), class_object: if classes[id].permanent { 0 } else { classes[id].address } }
        };
        classes.iter().map(|(id, _)| plan(id)).collect()
    }

    fn read_chunk(
        &self,
        first: usize,
        ends: &mut [u32],
        rows: &mut Rows,
        plans: &[Plan],
        implied: (&[u32], &Implied),
    ) -> Result<()> {
        let (classes, map, ids) = (self.classes, self.map, self.classes.ids());
        let first_in_file = first.max(classes.dumped as usize + 1);
        let (offset, skip) = self.marks.before(first_in_file).unwrap_or((u64::MAX, 0));
        let mut items = Items::new(self.source, ids, self.spans, offset);
        (0..skip).for_each(|_| _ = items.next(&mut drop));
        let mut with_implied = &implied.0[implied.0.partition_point(|&source| (source as usize) < first)..];

        for (object, end) in (first..).zip(ends.iter_mut()) {
            if object >= first_in_file {
                let Some(record) = items.next(&mut drop) else { bail!(CHANGED) };
                let header = record.header;
                let (class, mut shallow) = classes.measure(header.shape);
                if Some(class) == classes.stack_chunk {
                    shallow += classes.stack_bytes(items.window.at(record.body, CHUNK_VALUES));
                }
                rows.object(header.id, record.offset, class, shallow, header.trace);
                let plan = &plans[class.0 as usize];
                match header.shape {
                    Shape::Instance { .. } => {
                        if let Some(&(last, _)) = plan.fields.last() {
                            let wanted = (last as usize + ids.bytes()).min(header.body as usize);
                            let values = items.window.at(record.body, wanted);
                            let values = &values[..wanted.min(values.len())];
                            let read = |&(offset, slot)| Some((ids.read(values.get(offset as usize..)?)?, slot));
                            rows.edges(map, plan.fields.iter().map_while(read));
                        }
                    }
                    Shape::ObjectArray { .. } => items.window.pieces(record.body, header.body, |values| {
                        let narrow = |&id| (u32::from_be_bytes(id).into(), Slot::ELEMENT);
                        let wide = |&id| (u64::from_be_bytes(id), Slot::ELEMENT);
                        match ids {
                            IdSize::Four => rows.edges(map, values.as_chunks().0.iter().map(narrow)),
                            IdSize::Eight => rows.edges(map, values.as_chunks().0.iter().map(wide)),
                        }
                    }),
                    Shape::PrimitiveArray { .. } => {}
                }
                rows.edges(map, [(plan.class_object, Slot::CLASS)]);
            } else if object == 0 {
                rows.object(0, 0, ClassId(0), 0, 0);
            } else {
                let class = &classes[ClassId(object as u32)];
                rows.object(class.address, 0, classes.class_class, class.mirror_size, 0);
                rows.edges(
                    map,
                    class.references().enumerate().map(|(number, field)| (field.value, Slot::field(number))),
                );
            }
            if let [source, later @ ..] = with_implied
                && *source as usize == object
            {
                rows.resolve(map);
                rows.targets.extend(implied.1[source].iter().map(|edge| edge.0));
                rows.slots.extend(implied.1[source].iter().map(|edge| edge.1.0));
                with_implied = later;
            }
            *end = (rows.slots.len() + rows.unresolved.count) as u32;
        }
        rows.resolve(map);
        ensure!(rows.slots.len() <= u32::MAX as usize, "65,536 neighbouring objects hold over 4 billion references");
        if rows.targets.contains(&0) {
            rows.remove_dangling(ends);
        }
        Ok(())
    }

    /// Returns the class and shallow size columns.
    fn store_chunk(&self, chunk: u64, ends: &[u32], rows: &Rows) -> (Arc<Packed>, Arc<Packed>) {
        let writer = self.writer;
        writer.chunk(ColumnId::Address, chunk, &rows.address);
        writer.chunk(ColumnId::Offset, chunk, &rows.offset);
        writer.chunk(ColumnId::Trace, chunk, &rows.trace);
        writer.chunk(ColumnId::EdgeEnd, chunk, ends);
        for (key, (targets, slots)) in
            (first_edge_key(chunk)..).zip(rows.targets.chunks(CHUNK).zip(rows.slots.chunks(CHUNK)))
        {
            writer.chunk(ColumnId::Target, key, targets);
            writer.chunk(ColumnId::Slot, key, slots);
        }
        (writer.chunk(ColumnId::Class, chunk, &rows.class), writer.chunk(ColumnId::Shallow, chunk, &rows.shallow))
    }
}

/// The key of the first piece of the references of a chunk of objects.
pub fn first_edge_key(chunk: u64) -> u64 {
    chunk << 16
}

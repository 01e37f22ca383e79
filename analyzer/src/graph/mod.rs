//! Builds a dump's reference graph, and stores it. [`build`] reads top to bottom as its phases.
//!
//! Objects are dense `u32` indexes into flat arrays: there is no hash map and no allocation per object, and no
//! recursion. Each column goes to the database as soon as it is complete, while the next phase runs.

mod addresses;
pub mod bits;
mod dominators;
pub mod edges;
pub mod model;
pub mod owners;
pub mod plain;
mod referrers;
mod retained;
mod roots;
mod search;
pub mod stacks;
mod workers;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::dump::census::Census;
use crate::dump::classes::{ClassId, Classes};
use crate::dump::outline::Outline;
use crate::dump::source::Source;
use crate::memory::{Array, Memory};
use crate::platform;
use crate::progress::Progress;
use crate::settings::Settings;
use crate::store::ColumnId;
use crate::store::writer::Writer;
use crate::temporary::{Folders, require_room};
use crate::timing;
use addresses::{AddressMap, Addresses};
use edges::{Linked, Linker};
use model::{Facts, ObjectId, Root, RootKind, Slot, Thread};
use search::Reference;

pub const MAX_OBJECTS: u64 = u32::MAX as u64 - 1;

/// Every program drops such objects all the time, and the JVM keeps none of them.
const FLEETING: [&str; 5] = [
    "java.lang.AbstractStringBuilder",
    "java.util.ArrayList$Itr",
    "java.util.HashMap$HashIterator",
    "java.nio.HeapByteBuffer",
    "java.nio.HeapCharBuffer",
];

/// A dump that is ready to be read.
pub struct Input<'a> {
    pub source: &'a Source,
    pub outline: Outline,
    pub compressed: bool,
}

/// Writes all but the stamp of the database, which is in `folder`.
pub fn build(input: Input, folder: &Path, writer: &Writer, settings: &Settings, progress: &Progress) -> Result<()> {
    let Input { source, outline, compressed } = input;
    timing::phase_done("names");
    progress.phase(0, "finding objects");
    let (census, batches) = Census::take::<Addresses>(source, &outline);
    ensure!(census.records.objects() > 0, "the dump is cut short before its first object");
    ensure!(
        census.records.objects() <= MAX_OBJECTS,
        "the dump has more than {MAX_OBJECTS} objects, which is the limit"
    );
    let classes = Classes::new(&outline, &census)?;
    let objects = census.records.objects() as usize + 1;
    let most_references = census.reference_bytes as usize / classes.ids().bytes();
    let memory = plan_memory(objects as u64, most_references as u64, folder, settings)?;
    timing::phase_done("objects");

    progress.phase(15, "reading references");
    let class_addresses: Vec<u64> = classes.dumped().map(|(_, class)| class.address).collect();
    let (map, marks) = AddressMap::new(&memory, &class_addresses, batches, census.differing_bits);
    timing::phase_done("addresses");
    let (mut roots, threads) = roots::resolve(&census, &classes, &map);
    let linker = Linker { source, spans: &outline.spans, classes: &classes, map: &map, marks: &marks, writer };
    let Linked { edges, class, shallow, has_allocation_traces } =
        linker.link(&memory, objects, most_references, &roots, &threads)?;
    writer.column(ColumnId::ByAddress, map.in_address_order());
    let addresses = map.in_address_order().len();
    let loaders: Vec<ObjectId> = classes.iter().map(|(_, class)| ObjectId(map.object(class.loader))).collect();
    let orphans: Vec<u32> = census.class_value_maps.iter().map(|&address| map.object(address)).collect();
    drop(map);
    platform::release_free_memory();
    timing::phase_done("references");

    progress.phase(45, "finding root paths");
    let roots_assumed = outline.truncated || census.roots.is_empty() || !census.skipped.is_empty();
    if roots_assumed {
        assume_class_and_thread_roots(&classes, &class, &mut roots);
    }
    let is_fleeting = classes.extending(&FLEETING);
    let is_garbage = |object: usize| is_fleeting[class.get(object) as usize];
    let missing =
        search::Missing { roots: roots_assumed, orphans: &orphans, classes: &classes, is_garbage: &is_garbage };
    let thread_locals = thread_local_maps(&classes, &class, &edges, &threads);
    let tree = search::search(&memory, &edges, &mut roots, &thread_locals, missing);
    roots.sort_unstable();
    let (mut wide, edges_by_chunk) = (edges.wider_than(retained::WIDE), edges.counts_by_chunk());
    timing::phase_done("search");

    progress.phase(60, "finding dominators");
    let referrers = referrers::store(&memory, writer, &edges, &tree)?;
    platform::release_free_memory();
    timing::phase_done("referrers");
    let far = dominators::find(&memory, edges, &tree, &roots, &referrers.sample);
    platform::release_free_memory();

    progress.phase(80, "adding up sizes");
    let store_and_count = || {
        writer.column(ColumnId::Far, &far);
        writer.column(ColumnId::Level, &tree.level);
        writer.column(ColumnId::Parent, &tree.parent);
        retained::tally(classes.count(), &class, &shallow, &tree.level)
    };
    let (order, tallies) = workers::beside(|| search::top_down(&memory, &tree.parent), store_and_count);
    timing::phase_done("order");
    let owners = owners::build(&memory, writer, &classes, (&class, &shallow), &tree, &order);
    timing::phase_done("owners");
    let (mut dominator, level) = (tree.parent, tree.level);
    drop(tree.slot);
    parents_to_dominators(&memory, writer, &mut dominator, &far);
    let runs = far.chunk_by(|a, b| a >> 32 == b >> 32);
    wide.extend(runs.filter(|run| run.len() > retained::WIDE).map(|run| ObjectId((run[0] >> 32) as u32)));
    wide.sort_unstable();
    wide.dedup();
    let largest = if tallies.iter().map(|tally| tally.amount.bytes / 8).sum::<u64>() <= u32::MAX.into() {
        let sizes = retained::units(&memory, &shallow, objects, |units| units as u32);
        retained::store(writer, sizes, &dominator, &order, &level, &wide)
    } else {
        retained::store(
            writer,
            retained::units(&memory, &shallow, objects, |units| units),
            &dominator,
            &order,
            &level,
            &wide,
        )
    };
    timing::phase_done("retained sizes");

    progress.phase(95, "writing the database");
    for (object, largest) in wide.iter().zip(&largest) {
        writer.summary(format!("largest {}", object.0), largest);
    }
    let stacks = stacks::Stacks::new(&outline);
    writer.summary("owners", &owners);
    writer.summary("roots", &roots);
    writer.summary("stacks", &stacks);
    writer.run(plain::tables(&classes, &loaders, &roots, &threads, &stacks));
    let mut damage = outline.damage_with(&census);
    if stacks.has_lost_native_records {
        damage.push("Records of native memory are corrupt and were skipped.".into());
    }
    let facts = Facts {
        time_ms: outline.header.time_ms,
        heaps: outline.heaps,
        truncated: outline.truncated,
        roots_assumed,
        damage,
        records: census.records,
        classes,
        loaders,
        tallies,
        threads,
        spans: outline.spans,
        compressed,
        has_allocation_traces,
        uptime_ms: outline.run.map(|(_, run)| run.uptime_ms),
        sampling_bytes: outline.run.map(|(_, run)| run.sampling_bytes),
        notes: outline.notes,
        wide,
        objects,
        edges_by_chunk,
        addresses,
        referrers_by_chunk: referrers.counts,
        far: far.len(),
    };
    writer.summary("facts", &facts);
    Ok(())
}

/// Also stores how the two differ.
fn parents_to_dominators(memory: &Memory, writer: &Writer, above: &mut Array<u32>, far: &[u64]) {
    let mut differences = memory.zeroed::<u32>(above.len());
    let (above, shared) = (above.atomic(), differences.atomic());
    far.par_iter().with_min_len(crate::store::CHUNK).for_each(|&pair| {
        let (dominator, object) = ((pair >> 32) as u32, pair as u32 as usize);
        shared[object].store(above[object].load(Relaxed) ^ dominator, Relaxed);
        above[object].store(dominator, Relaxed);
    });
    writer.column(ColumnId::Dominator, &differences);
}

/// Decides whether to spill, and checks the disk before the long work starts.
fn plan_memory(objects: u64, most_references: u64, folder: &Path, settings: &Settings) -> Result<Memory> {
    // About half of the words that could be references are.
    let references = most_references / 2;
    let (in_memory, on_disk) = (44 * objects + 9 * references, 20 * objects + 6 * references);
    require_room(folder, on_disk)?;
    if settings.max_memory.is_none_or(|limit| in_memory <= limit) {
        return Ok(Memory::default());
    }
    let folders = Folders::new(settings.work_dir.as_deref(), Some(folder));
    let scratch = folders.on_disk()?;
    require_room(scratch, in_memory + 5 * references + if scratch == folder { on_disk } else { 0 })?;
    Ok(Memory::spilling(scratch.into()))
}

fn thread_local_maps(
    classes: &Classes,
    class: &edges::Kept,
    edges: &edges::Edges,
    threads: &[Thread],
) -> Vec<Reference> {
    let references = threads.iter().flat_map(|thread| {
        let (targets, slots) = edges.of(thread.object.index());
        targets.iter().zip(slots).map(|(&target, &slot)| Reference { source: thread.object.0, target, slot })
    });
    let is_map = |object: u32| classes[ClassId(class.get(object as usize) as u32)].is_thread_local_map();
    references.filter(|reference| reference.slot <= Slot::LATE_FIELD.0 && is_map(reference.target)).collect()
}

fn assume_class_and_thread_roots(classes: &Classes, class: &edges::Kept, roots: &mut Vec<Root>) {
    let is_thread = classes.extending(&["java.lang.Thread"]);
    let mut assumed: Vec<u32> = classes.dumped().map(|(id, _)| id.0).collect();
    for (first, chunk) in (0..).step_by(crate::store::CHUNK).zip(class.chunks()) {
        chunk.for_each(|at, class| assumed.extend(is_thread[class as usize].then_some(first + at as u32)));
    }
    assumed.retain(|&object| roots.binary_search_by_key(&object, |root| root.object.0).is_err());
    roots.extend(assumed.into_iter().map(|object| Root::plain(object, RootKind::Assumed)));
}

//! Mapped files, the foreign memory API's segments, and libraries' blocks. Their objects say how large they are, in any JVM's dump.

use super::{Block, by_pile, strong_instances};
use crate::evidence::{Change, MemoryKind};
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::leaks::finding::{Finding, Sign};
use crate::leaks::holders::Holder;
use crate::leaks::kind::Kind;
use crate::leaks::survey::Survey;

/// An index or a log maps each of its files, and has fewer.
const MANY: u64 = 200;
const MANY_BYTES: u64 = 64 << 20;
const LEAST_GROWTH: u64 = 8 << 20;
/// Classes that each own a block, with the fields that have its address and its size.
const OWNERS: [(&str, &str, &str); 2] = [
    ("com.sun.jna.Memory", "peer", "size"),
    ("org.apache.arrow.memory.unsafe.UnsafeAllocationManager", "allocatedAddress", "allocatedSize"),
];

pub fn find(survey: &Survey) -> impl Iterator<Item = Finding> {
    let files = largest_pile(survey, mapped_buffers, |buffers| Sign::Mapped { buffers });
    files.into_iter().chain(largest_pile(survey, segments, |segments| Sign::Segments { segments }))
}

fn sized(heap: &Heap, object: ObjectId, field: &str) -> Block {
    Block { object, bytes: heap.integer(object, field).map_or(0, |size| size.clamp(0, 1 << 40) as u64) }
}

fn mapped_buffers(heap: &Heap) -> Vec<Block> {
    let buffers = strong_instances(heap, &heap.classes().extending(&["java.nio.MappedByteBuffer"]), MANY).into_iter();
    // A view's memory is its original's.
    let is_mapped = |&buffer: &ObjectId| heap.get(buffer, "fd").is_some() && heap.get(buffer, "att").is_none();
    buffers.filter(is_mapped).map(|buffer| sized(heap, buffer, "capacity")).collect()
}

/// A block and where it starts.
fn located(heap: &Heap, object: ObjectId, address: &str, size: &str) -> Option<(u64, Block)> {
    Some((heap.integer(object, address).filter(|&start| start != 0)? as u64, sized(heap, object, size)))
}

/// Those that are open, without their slices.
fn segments(heap: &Heap) -> Vec<Block> {
    let all =
        strong_instances(heap, &heap.classes().extending(&["jdk.internal.foreign.NativeMemorySegmentImpl"]), MANY);
    let is_open =
        |&segment: &ObjectId| heap.get(segment, "scope").and_then(|scope| heap.integer(scope, "state")) >= Some(0);
    let mut blocks: Vec<(u64, Block)> =
        all.into_iter().filter(is_open).filter_map(|segment| located(heap, segment, "min", "length")).collect();
    for (class, address, size) in OWNERS {
        let owners = strong_instances(heap, &heap.classes().extending(&[class]), MANY);
        blocks.extend(owners.into_iter().filter_map(|owner| located(heap, owner, address, size)));
    }
    // One that was only reinterpreted may claim any length.
    blocks.retain(|(_, block)| block.bytes < 1 << 40);
    blocks.sort_by_key(|(start, block)| (*start, std::cmp::Reverse(block.bytes)));
    blocks.dedup_by(|later, earlier| later.0 - earlier.0 < earlier.1.bytes);
    blocks.into_iter().map(|(_, block)| block).collect()
}

fn largest_pile(survey: &Survey, blocks: fn(&Heap) -> Vec<Block>, sign: fn(u64) -> Sign) -> Option<Finding> {
    let held = by_pile(survey, &blocks(survey.heap)).into_iter().find(|held| held.blocks.len() as u64 >= MANY)?;
    let earlier = survey.older.as_ref().map_or(Vec::new(), |older| blocks(older.old));
    let outside = held.outside(survey, MemoryKind::Native, &earlier, LEAST_GROWTH);
    if outside.bytes < MANY_BYTES && !matches!(outside.change, Some(Change::Grew(_))) {
        return None;
    }
    let (holder, sign) = (Holder::of(survey, &held.pile), sign(held.blocks.len() as u64));
    Some(Finding { outside: Some(outside), ..Finding::new(Kind::NativeMemory, held.pile, holder, Some(sign)) })
}

//! Direct memory: the JDK's buffers, and those that Netty cuts from its pool.
//!
//! A pool's chunks all hang from the pool. So each piece in use is put down to the `ByteBuf` that has it, and the
//! pool answers only for pieces that no live `ByteBuf` has: those were never released.

use rustc_hash::FxHashSet;

use super::{Block, by_pile, strong_instances, total};
use crate::evidence::{Change, Fault, MemoryKind, Usage};
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::leaks::finding::{Finding, Sign};
use crate::leaks::holders::Holder;
use crate::leaks::kind::Kind;
use crate::leaks::piles::MANY;
use crate::leaks::survey::Survey;

/// Servers keep a few megabytes of buffers for their connections.
const LEAST_GROWTH: u64 = 4 << 20;
const MANY_BYTES: u64 = 16 << 20;

fn number(heap: &Heap, object: ObjectId, field: &str) -> u64 {
    heap.integer(object, field).map_or(0, |number| number.clamp(0, i32::MAX.into()) as u64)
}

/// What Netty's pools have of one kind of memory.
#[derive(Default)]
struct Pools {
    /// The chunks' memory, and its size.
    memories: FxHashSet<ObjectId>,
    bytes: u64,
    /// The live buffers.
    buffers: Vec<Block>,
    /// An arena, with what is in use and in no live buffer or cache.
    lost: Option<Block>,
}

impl Pools {
    fn of(heap: &Heap, is_direct: bool) -> Self {
        let classes = heap.classes();
        let instances = |end: &str| {
            let named = classes.iter().map(|(_, class)| class.name.as_str()).filter(|name| name.ends_with(end));
            let named: Vec<&str> = named.collect();
            if named.is_empty() { Vec::new() } else { strong_instances(heap, &classes.extending(&named), 1) }
        };
        let memory = |chunk| heap.get(chunk, "memory").filter(|&memory| heap.class(memory).is_array() != is_direct);
        let mut chunks = instances("netty.buffer.PoolChunk");
        chunks.retain(|&chunk| memory(chunk).is_some());
        let Some(&largest) = chunks.iter().max_by_key(|&&chunk| heap.get(chunk, "next").is_some()) else {
            return Self::default();
        };
        let in_chunks = |end: &str| {
            let is_ours =
                |&part: &ObjectId| heap.get(part, "chunk").is_some_and(|chunk| chunks.binary_search(&chunk).is_ok());
            instances(end).into_iter().filter(is_ours)
        };
        let block = |object| Block { object, bytes: number(heap, object, "maxLength") };
        let buffers: Vec<Block> = in_chunks("netty.buffer.PooledByteBuf").map(block).collect();
        let bytes: u64 = chunks.iter().map(|&chunk| number(heap, chunk, "chunkSize")).sum();
        let free: u64 = chunks.iter().map(|&chunk| number(heap, chunk, "freeBytes")).sum();
        let unused_slots = |page| number(heap, page, "numAvail") * number(heap, page, "elemSize");
        let in_pages: u64 = in_chunks("netty.buffer.PoolSubpage").map(unused_slots).sum();
        let cached = in_chunks("netty.buffer.PoolThreadCache$MemoryRegionCache$Entry");
        let cached: u64 = cached.map(|entry| number(heap, entry, "normCapacity")).sum();
        let lost = bytes.saturating_sub(free + in_pages + cached + total(&buffers));
        Self {
            memories: chunks.iter().filter_map(|&chunk| memory(chunk)).collect(),
            bytes,
            buffers,
            lost: heap.get(largest, "arena").map(|object| Block { object, bytes: lost }),
        }
    }

    /// Some always seems lost, in caches that older releases don't size.
    fn loses_most(&self) -> bool {
        self.lost.is_some_and(|lost| lost.bytes >= MANY_BYTES / 2 && lost.bytes >= self.bytes / 2)
    }

    fn sign(&self, limit_bytes: Option<u64>) -> Sign {
        Sign::LostBuffers { lost_bytes: self.lost.map_or(0, |lost| lost.bytes), pool_bytes: self.bytes, limit_bytes }
    }
}

/// If Netty's pool of heap buffers is mostly buffers that were never released.
pub fn lost_heap_buffers(heap: &Heap) -> Option<Sign> {
    Some(Pools::of(heap, false)).filter(Pools::loses_most).map(|pools| pools.sign(None))
}

/// All direct memory by who has it, and its total.
fn blocks(heap: &Heap, pools: &Pools) -> (Vec<Block>, u64) {
    let mut buffers = strong_instances(heap, &heap.classes().extending(&["java.nio.DirectByteBuffer"]), 1);
    // A view's memory is its original's, and a mapped file's is not counted against the limit.
    buffers.retain(|&buffer| {
        heap.get(buffer, "att").is_none() && heap.get(buffer, "fd").is_none() && !pools.memories.contains(&buffer)
    });
    // Nor is memory that the JDK's own native code has wrapped, such as its file of modules.
    buffers.retain(|&buffer| {
        heap.get(buffer, "cleaner").is_some()
            || heap.parent(buffer).is_some_and(|holder| heap.as_class(holder).is_none() && !heap.class(holder).platform)
    });
    let mut blocks: Vec<Block> =
        buffers.into_iter().map(|object| Block { object, bytes: number(heap, object, "capacity") }).collect();
    let all = total(&blocks) + pools.bytes;
    blocks.extend(pools.buffers.iter().chain(&pools.lost));
    (blocks, all)
}

pub fn find(survey: &Survey) -> (Vec<Finding>, Usage) {
    let (heap, pools) = (survey.heap, Pools::of(survey.heap, true));
    let (now, all) = blocks(heap, &pools);
    let limit = heap.statics_of("java.nio.Bits").and_then(|bits| {
        heap.integer(bits, "MAX_MEMORY").or_else(|| heap.integer(bits, "maxMemory")).map(|limit| limit.max(1) as u64)
    });
    let usage = Usage { memory: MemoryKind::Direct, bytes: Some(all), limit_bytes: limit, ..Usage::default() };
    let near_limit = limit.is_some_and(|limit| all >= limit / 2);
    if all < LEAST_GROWTH && !near_limit {
        return (Vec::new(), usage);
    }
    let earlier = survey.older.as_ref().map_or(Vec::new(), |older| blocks(older.old, &Pools::of(older.old, true)).0);
    let findings = by_pile(survey, &now).into_iter().take(3).filter_map(|held| {
        let outside = held.outside(survey, MemoryKind::Direct, &earlier, LEAST_GROWTH);
        let is_pool = pools.lost.is_some_and(|lost| held.blocks.iter().any(|block| block.object == lost.object));
        let is_faulty = is_pool && pools.loses_most();
        let is_large = (near_limit && outside.bytes >= all / 4) || outside.bytes >= MANY_BYTES.max(survey.live() / 2);
        let is_pile = is_pool || held.blocks.len() as u64 >= MANY || survey.out_of_memory;
        if !(is_faulty || is_pile && (is_large || matches!(outside.change, Some(Change::Grew(_))))) {
            return None;
        }
        let buffers = held.blocks.len() as u64;
        let sign = if is_pool { pools.sign(limit) } else { Sign::DirectBuffers { buffers, limit_bytes: limit } };
        let holder = Holder::of(survey, &held.pile);
        Some(Finding {
            fault: is_faulty.then_some(Fault::UnreleasedBuffers),
            outside: Some(outside),
            ..Finding::new(Kind::DirectBuffers, held.pile, holder, Some(sign))
        })
    });
    (findings.collect(), usage)
}

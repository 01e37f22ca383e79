//! Native memory that rjava has measured, in words.

use crate::evidence::MemoryKind;
use crate::leaks::{Cause, Measured};
use crate::units::{bytes, count};

pub const DROP_THEM: &str = "The memory is freed only when its buffer is collected or closed, or its Arena is. Drop the buffers from \
    this holder when done, or reuse a bounded number of them.";

pub fn title(measured: &Measured, memory: MemoryKind, is_leak: bool) -> &'static str {
    let is_direct = memory == MemoryKind::Direct;
    match measured.ownership.cause {
        Cause::AwaitsCollection if is_direct => "direct buffers that are garbage, and wait for a collection",
        Cause::AwaitsCollection if measured.is_mapped_file => "mapped files that wait for a collection",
        Cause::AwaitsCollection => "native memory whose owners are garbage, and wait for a collection",
        Cause::Reachable if is_direct && is_leak => "direct buffers that are never released",
        Cause::Reachable if is_direct => "many direct buffers",
        Cause::Reachable if measured.is_mapped_file => "mapped files whose buffers are still reachable",
        Cause::Reachable => "native memory whose owners are still reachable",
        Cause::NeverFreed if is_leak => "native memory that is never freed",
        Cause::NeverFreed => "native memory that no Java object owns",
    }
}

/// Who took `size` bytes, and who has them.
pub fn account(measured: &Measured, memory: MemoryKind, size: u64) -> String {
    let taker = match &measured.library {
        Some(library) => library,
        None if memory == MemoryKind::Direct => "The JVM",
        None => "Unsafe or the foreign memory API",
    };
    let (verb, unit) = if measured.is_mapped_file { ("mapped", "mapping") } else { ("allocated", "block") };
    let resident = match 10 * measured.resident_bytes < 9 * size {
        true => format!(", of which {} are resident", bytes(measured.resident_bytes)),
        false => String::new(),
    };
    let ownership = &measured.ownership;
    let owners = match (ownership.cause, &ownership.owner_class) {
        (Cause::Reachable, Some(class)) if ownership.has_few_owners => {
            format!("It belongs to a long-lived {class}, so it may be a cache or a buffer that the library bounds.")
        }
        (Cause::Reachable, Some(class)) => format!("Instances of {class} own it, and the program still has them."),
        (Cause::AwaitsCollection, Some(class)) => {
            format!("Instances of {class} own it. They are garbage, and it is freed only once a collection finds them.")
        }
        (_, Some(class)) => format!("Instances of {class} owned it, and were dropped without freeing it."),
        (_, None) => "No Java object has its address.".into(),
    };
    format!("{taker} {verb} about {} in {}{resident}. {owners}", bytes(size), count(measured.blocks, unit))
}

pub fn advice(measured: &Measured, memory: MemoryKind) -> &'static str {
    let is_direct = memory == MemoryKind::Direct;
    match measured.ownership.cause {
        Cause::AwaitsCollection if is_direct => {
            "The heap fills too slowly for collections to keep up. Reuse a bounded pool of buffers, or set \
             -XX:MaxDirectMemorySize, at which the JVM collects. -XX:+DisableExplicitGC prevents that."
        }
        Cause::AwaitsCollection if measured.is_mapped_file => {
            "A mapping ends only when its buffer is collected. Map each file once and share the buffer, or map it \
             into an Arena that you close."
        }
        Cause::AwaitsCollection => {
            "The heap fills too slowly for collections to keep up. Call close() or end() on each owner, in a \
             try-with-resources statement or a finally block. A stream that was given a Deflater or an Inflater \
             doesn't end it."
        }
        Cause::Reachable if measured.ownership.has_few_owners => {
            "Look for the library's setting that bounds its caches and buffers. If it has none, close the owner now \
             and then, and tell the library's makers."
        }
        Cause::Reachable if is_direct || measured.is_mapped_file => DROP_THEM,
        Cause::Reachable => "Call close() or end() on each owner when its work is over, and drop it from this holder.",
        Cause::NeverFreed if measured.library.is_none() => {
            "No collection frees it. Match each allocation on that line with a close(), a release() or a \
             freeMemory(), in a finally block."
        }
        Cause::NeverFreed => {
            "No collection frees it. If that line makes an object of the library's, close it in a try-with-resources \
             statement. If not, the library itself leaks: look for a newer release, and send its makers this stack."
        }
    }
}

//! Writes a dump that has the shape of a heap and none of its values. `docs/secrets.md` says why that is safe.
//!
//! Nothing is hashed or encrypted, since equal values must not look equal. Nor is any record copied: each is written
//! anew from the graph, so what nobody thought of is left out. A value could still show in three ways, and each has a
//! module: in a [number](numbers), in which of some [constants] is referred to, and in the [order] of things.

mod addresses;
mod constants;
mod drafts;
mod names;
mod numbers;
mod order;
mod records;

use std::io::Write;

use anyhow::Result;
use rjvm_hprof::{IdSize, Writer};

use crate::analysis::overview::Overview;
use crate::heap::Heap;
use crate::leaks;
use crate::memory::Memory;
use crate::settings::Settings;

pub fn redact(heap: &Heap, settings: &Settings, out: impl Write) -> Result<()> {
    let notes = heap.take_notes(|| {
        Overview::of(heap, 0);
        leaks::conclude_from_values(heap);
    });
    let dump = heap.unpack(settings)?;
    let (time, memory) = (dump.outline.header.time_ms, Memory::default());
    match heap.classes().ids() {
        IdSize::Four => records::write(heap, &dump, &notes, &memory, Writer::<_, 4>::with_id_size(out, time)),
        IdSize::Eight => records::write(heap, &dump, &notes, &memory, Writer::<_, 8>::with_id_size(out, time)),
    }
}

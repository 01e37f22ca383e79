//! Passes over all objects or references, a chunk at a time. Unlike single look-ups, they keep nothing in memory.

use super::Heap;
use crate::dump::classes::ClassId;
use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::graph::stacks::Trace;
use crate::store::CHUNK;

/// What the methods of [`Heap`] with these names say of one object.
pub struct Row {
    pub object: ObjectId,
    pub address: u64,
    pub class: ClassId,
    pub shallow: u64,
    pub retained: u64,
    pub dominator: Option<ObjectId>,
    pub reachability: Reachability,
    pub parent: Option<ObjectId>,
    pub origin: Trace,
}

impl Heap {
    #[inline(always)]
    pub fn each_row<E>(&self, mut visit: impl FnMut(Row) -> Result<(), E>) -> Result<(), E> {
        let all = &self.columns;
        let stacks = self.facts.has_allocation_traces.then(|| self.stacks());
        let wanted = [
            &all.address,
            &all.class,
            &all.shallow,
            &all.retained,
            &all.dominator,
            &all.level,
            &all.parent,
            &all.trace,
        ];
        let mut values = wanted.map(|_| Vec::new());
        for chunk in 0..all.address.chunk_count() {
            for (column, values) in wanted.iter().zip(&mut values) {
                values.clear();
                column.chunk(chunk).append_to(values);
            }
            let [address, class, shallow, retained, dominator, level, parent, trace] = &values;
            for at in usize::from(chunk == 0)..address.len() {
                visit(Row {
                    object: ObjectId((chunk * CHUNK + at) as u32),
                    address: address[at],
                    class: ClassId(class[at] as u32),
                    shallow: shallow[at],
                    retained: retained[at] * 8,
                    dominator: ObjectId((dominator[at] ^ parent[at]) as u32).some(),
                    reachability: Reachability::ALL[level[at] as usize],
                    parent: ObjectId(parent[at] as u32).some(),
                    origin: stacks.map(|stacks| stacks.get(trace[at] as u32)).unwrap_or_default(),
                })?;
            }
        }
        Ok(())
    }

    /// Passes on each reference as its source, the source's class, its target and its slot, in the order of
    /// [`Self::objects`] and [`Self::edges`].
    #[inline(always)]
    pub fn each_edge<E>(
        &self,
        mut visit: impl FnMut(ObjectId, ClassId, ObjectId, Slot) -> Result<(), E>,
    ) -> Result<(), E> {
        let [mut ends, mut classes, mut targets, mut slots] = <[Vec<u64>; 4]>::default();
        for (chunk, (target_column, slot_column)) in self.columns.edges.iter().enumerate() {
            ends.clear();
            classes.clear();
            self.columns.edge_end.chunk(chunk).append_to(&mut ends);
            self.columns.class.chunk(chunk).append_to(&mut classes);
            let mut source = 0;
            for piece in 0..target_column.chunk_count() {
                targets.clear();
                slots.clear();
                target_column.chunk(piece).append_to(&mut targets);
                slot_column.chunk(piece).append_to(&mut slots);
                for (edge, (&target, &slot)) in ((piece * CHUNK) as u64..).zip(targets.iter().zip(&slots)) {
                    while ends[source] <= edge {
                        source += 1;
                    }
                    let (object, class) = (ObjectId((chunk * CHUNK + source) as u32), ClassId(classes[source] as u32));
                    visit(object, class, ObjectId(target as u32), Slot(slot as u8))?;
                }
            }
        }
        Ok(())
    }

    /// Passes on only the targets of [`Self::each_edge`].
    #[inline(always)]
    pub fn each_target(&self, mut visit: impl FnMut(ObjectId)) {
        for (targets, _) in &self.columns.edges {
            for piece in 0..targets.chunk_count() {
                targets.chunk(piece).for_each(|_, target| visit(ObjectId(target as u32)));
            }
        }
    }
}

//! Whether a program is still starting, by the classes that it asks its loaders for. Generated classes don't count.

use crate::heap::Heap;

/// A program that lately looked up this many classes, and a fifth of all, is still starting.
const STARTING_CLASSES: u64 = 200;

/// A class loader makes a lock for each name that it is asked for.
pub struct Lookups {
    /// By node of the owner tree.
    pub is_lock: Vec<bool>,
    pub count: u64,
}

impl Lookups {
    pub fn of(heap: &Heap) -> Self {
        let tree = heap.owners();
        let tables = (1..tree.nodes.len()).filter(|&node| tree.label(heap, node).name == "parallelLockMap");
        let (mut is_lock, mut count) = (tree.under(&tables.collect::<Vec<_>>()), 0);
        for (node, is_lock) in is_lock.iter_mut().enumerate().filter(|(_, in_table)| **in_table) {
            *is_lock = heap.classes()[tree[node].class].name == "java.lang.Object";
            count += if *is_lock { tree[node].own.objects } else { 0 };
        }
        Self { is_lock, count }
    }

    /// `late` of them are recent.
    pub fn show_start_up(&self, late: u64) -> bool {
        is_start_up(late, self.count)
    }
}

/// `late` of `all` classes are recent.
pub fn is_start_up(late: u64, all: u64) -> bool {
    late >= STARTING_CLASSES.max(all / 5)
}

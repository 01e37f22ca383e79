//! Remembers what took a walk of a whole collection, which each of its many views would otherwise repeat.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{Collection, Entry};
use crate::graph::model::ObjectId;

/// A walk of fewer entries costs no more than to remember it.
const LONG_WALK: u64 = 64;

#[derive(Default)]
pub struct Walks {
    sizes: Memo<u64>,
    sorted: Memo<Arc<Sorted>>,
}

/// By collection. `None` is for one that can't be read.
type Memo<T> = Mutex<FxHashMap<ObjectId, Option<T>>>;

/// The entries of a sorted map.
pub struct Sorted {
    pub entries: Vec<Entry>,
    /// By key.
    pub places: FxHashMap<Option<ObjectId>, usize>,
}

impl Collection<'_> {
    pub(super) fn walked_size(&self) -> Option<u64> {
        let walk = || Some(self.stored(usize::MAX)?.entries.len() as u64);
        self.remembered(&self.heap.walks.sizes, walk, |&size| size)
    }

    pub(super) fn sorted(&self) -> Option<Arc<Sorted>> {
        let walk = || {
            let entries = self.contents(usize::MAX)?.entries;
            let places = entries.iter().map(|entry| entry.key).zip(0..).collect();
            Some(Arc::new(Sorted { entries, places }))
        };
        self.remembered(&self.heap.walks.sorted, walk, |sorted| sorted.entries.len() as u64)
    }

    fn remembered<T: Clone>(
        &self,
        memo: &Memo<T>,
        walk: impl FnOnce() -> Option<T>,
        length: impl FnOnce(&T) -> u64,
    ) -> Option<T> {
        if let Some(known) = memo.lock().unwrap().get(&self.object) {
            return known.clone();
        }
        let found = walk();
        if found.as_ref().is_none_or(|found| length(found) >= LONG_WALK) {
            memo.lock().unwrap().insert(self.object, found.clone());
        }
        found
    }
}

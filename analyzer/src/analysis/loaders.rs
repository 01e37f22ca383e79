//! Class loaders, the classes that several of them define, and what pins each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Brief;
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::paths::Path;
use crate::heap::{Heap, task};

#[derive(Serialize)]
pub struct Loaders {
    pub count: usize,
    pub loaders: Vec<Loader>,
    pub duplicate_count: usize,
    pub duplicate_classes: Vec<Duplicate>,
}

#[derive(Serialize)]
pub struct Loader {
    /// None for the boot loader.
    pub object: Option<Brief>,
    pub reachability: Reachability,
    pub classes: u64,
    pub instances: Amount,
    /// What the loader and each of its classes dominate.
    pub retained_bytes: u64,
    /// None for the JDK's own loaders, which live for good.
    pub pinned_by: Option<Path>,
}

#[derive(Serialize)]
pub struct Duplicate {
    pub class: String,
    pub loaders: usize,
}

/// The classes that several loaders define, with those loaders. The most often defined come first.
pub fn duplicates(heap: &Heap, counts: impl Fn(ObjectId) -> bool) -> Vec<(&str, Vec<ObjectId>)> {
    let mut by_name = BTreeMap::<&str, Vec<ObjectId>>::new();
    for (id, class) in heap.classes().dumped().filter(|(_, class)| !class.is_array()) {
        let loader = heap.facts.loaders[id.0 as usize];
        if counts(loader) {
            by_name.entry(&class.name).or_default().push(loader);
        }
    }
    by_name.values_mut().for_each(|loaders| {
        loaders.sort_unstable();
        loaders.dedup();
    });
    let mut duplicates: Vec<_> = by_name.into_iter().filter(|(_, loaders)| loaders.len() > 1).collect();
    duplicates.sort_by_key(|(_, loaders)| Reverse(loaders.len()));
    duplicates
}

impl Loaders {
    pub fn of(heap: &Heap, top: usize) -> Self {
        // Classes, instances, and whether it is permanent.
        let mut all = BTreeMap::<ObjectId, (u64, Amount, bool)>::new();
        for loader in heap.instances(&heap.classes().extending(&["java.lang.ClassLoader"])) {
            all.insert(
                loader,
                (0, Amount::default(), heap.class(loader).name.starts_with("jdk.internal.loader.ClassLoaders$")),
            );
        }
        for (id, class) in heap.classes().dumped() {
            let entry = all.entry(heap.facts.loaders[id.0 as usize]).or_default();
            (entry.0, entry.2) = (entry.0 + 1, class.permanent);
        }
        for tally in &heap.facts.tallies {
            all.entry(heap.facts.loaders[tally.class.0 as usize]).or_default().1 += tally.amount;
        }
        // An instance reaches its loader through its class, so a class may dominate its loader and not the reverse.
        let mut retained: BTreeMap<ObjectId, u64> = BTreeMap::new();
        let loader_of =
            |object: ObjectId| heap.as_class(object).map_or(object, |class| heap.facts.loaders[class.0 as usize]);
        for member in
            all.keys().copied().filter_map(ObjectId::some).chain(heap.classes().dumped().map(|(id, _)| ObjectId(id.0)))
        {
            let mut above = std::iter::successors(heap.dominator(member), |&object| heap.dominator(object)).take(64);
            if !above.any(|object| loader_of(object) == loader_of(member)) {
                *retained.entry(loader_of(member)).or_default() += heap.retained(member);
            }
        }
        let retained = |loader: ObjectId| retained.get(&loader).copied().unwrap_or(0);
        let mut all: Vec<_> = all.into_iter().collect();
        all.sort_by_cached_key(|&(loader, (classes, ..))| Reverse((retained(loader), classes)));
        let shown = all.iter().take(top).inspect(|_| task::advance("Following root paths", 0, 0));
        let loaders = shown.map(|&(loader, (classes, instances, permanent))| Loader {
            object: loader.some().map(|loader| Brief::of(heap, loader)),
            reachability: heap.reachability(loader),
            classes,
            instances,
            retained_bytes: retained(loader),
            pinned_by: loader.some().filter(|_| !permanent).and_then(|loader| heap.path(loader)),
        });
        let duplicates = duplicates(heap, |_| true);
        let duplicate_classes = duplicates
            .iter()
            .take(top)
            .map(|(class, loaders)| Duplicate { class: (*class).into(), loaders: loaders.len() });
        Self {
            count: all.len(),
            loaders: loaders.collect(),
            duplicate_count: duplicates.len(),
            duplicate_classes: duplicate_classes.collect(),
        }
    }
}

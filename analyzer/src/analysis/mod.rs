//! One module for each question about a heap. They return data, which `report` renders and JSON mirrors.

pub mod compare;
pub mod dominators;
pub mod finalizers;
pub mod histogram;
pub mod loaders;
pub mod object;
pub mod overview;
pub mod path_tree;
pub mod paths;
pub mod reachability;
pub mod shares;
pub mod sharing;
pub mod sites;
pub mod strings;
pub mod threads;
pub mod waste;

use serde::{Deserialize, Serialize};

use crate::graph::model::{Amount, ObjectId};
use crate::heap::Heap;

/// An object, as lists show it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    pub id: ObjectId,
    pub address: String,
    /// For a class object, the class that it stands for.
    pub class: String,
    pub is_class: bool,
    pub shallow_bytes: u64,
    pub retained_bytes: u64,
}

impl Brief {
    pub fn of(heap: &Heap, object: ObjectId) -> Self {
        let class = heap.as_class(object);
        Self {
            id: object,
            address: format!("0x{:x}", heap.address(object)),
            class: class.map_or_else(|| heap.class(object), |class| &heap.classes()[class]).name.clone(),
            is_class: class.is_some(),
            shallow_bytes: heap.shallow(object),
            retained_bytes: heap.retained(object),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassAmount {
    pub class: String,
    pub objects: u64,
    pub bytes: u64,
}

/// Sums by name, largest first, and keeps the first `top`.
pub fn by_class<'a>(amounts: impl IntoIterator<Item = (&'a str, Amount)>, top: usize) -> Vec<ClassAmount> {
    let mut sums = rustc_hash::FxHashMap::<&str, Amount>::default();
    amounts.into_iter().for_each(|(class, amount)| *sums.entry(class).or_default() += amount);
    let mut sums: Vec<_> = sums.into_iter().filter(|(_, amount)| amount.objects > 0).collect();
    sums.sort_by_key(|&(class, amount)| (std::cmp::Reverse(amount.bytes), class));
    sums.into_iter()
        .take(top)
        .map(|(class, Amount { objects, bytes })| ClassAmount { class: class.into(), objects, bytes })
        .collect()
}

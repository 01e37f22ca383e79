//! Objects and bytes by class, package or loader.

use std::cmp::Reverse;

use anyhow::Result;
use rjvm_hprof::BasicType;
use rjvm_hprof::read::Shape;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::dump::census::{Census, Gather};
use crate::dump::classes::{ClassId, Classes};
use crate::dump::items::Record;
use crate::graph::model::{Amount, Reachability};
use crate::heap::{Heap, Unpacked};
use crate::intake::Item;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Class,
    Package,
    Loader,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Shallow,
    Retained,
    Objects,
    Name,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What a row stands for
    pub by: Grouping,
    /// The column to sort by
    pub sort: Order,
    /// Only rows whose name contains this
    pub filter: Option<String>,
    /// Only objects of this reachability
    pub reachability: Option<Reachability>,
    /// Skip the graph and the retained sizes, and write no database
    pub shallow: bool,
}

#[derive(Serialize)]
pub struct Histogram {
    pub by: Grouping,
    /// Of all rows, shown or not.
    pub total: Amount,
    pub rows: usize,
    pub damage: Vec<String>,
    pub classes: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    /// The class, the package or the loader.
    pub class: String,
    pub objects: u64,
    pub shallow_bytes: u64,
    pub retained_bytes: Option<u64>,
}

/// The names of the rows, and the row of each class.
fn rows_of(classes: &Classes, by: Grouping, loader_name: impl Fn(ClassId) -> String) -> (Vec<String>, Vec<u32>) {
    let (mut names, mut numbers) = (Vec::new(), FxHashMap::default());
    let rows = classes.iter().map(|(id, class)| {
        let key = match by {
            Grouping::Class => (class.name.as_str(), 0),
            Grouping::Package => (class.package(), 0),
            Grouping::Loader => ("", class.loader),
        };
        *numbers.entry(key).or_insert_with(|| {
            names.push(match key {
                ("", 0) if by == Grouping::Loader => "<boot loader>".into(),
                ("", 0) => "<no package>".into(),
                (name, 0) => name.into(),
                (_, loader) => format!("{} 0x{loader:x}", loader_name(id)),
            });
            names.len() as u32 - 1
        })
    });
    let rows = rows.collect();
    (names, rows)
}

impl Histogram {
    pub fn of(heap: &Heap, options: &Options, top: usize) -> Self {
        let loader_name = |class: ClassId| {
            heap.facts.loaders[class.0 as usize].some().map_or("loader", |l| &heap.class(l).name).into()
        };
        let (names, row_of) = rows_of(heap.classes(), options.by, loader_name);
        let wanted = |reachability| options.reachability.is_none_or(|only| only == reachability);
        let mut amounts = vec![Amount::default(); names.len()];
        for tally in heap.facts.tallies.iter().filter(|tally| wanted(tally.reachability)) {
            amounts[row_of[tally.class.0 as usize] as usize] += tally.amount;
        }
        let retained =
            heap.store.remembered(&format!("retained by {:?} {:?}", options.by, options.reachability), || {
                // A row of one object has its answer in the dominator tree, and leaving it out keeps the sets small.
                let row = |object| {
                    (options.reachability.is_none() || wanted(heap.reachability(object)))
                        .then(|| row_of[heap.class_id(object).0 as usize])
                };
                let mut retained = if amounts.iter().any(|amount| amount.objects > 1) {
                    heap.retained_by(names.len(), |object| row(object).filter(|&row| amounts[row as usize].objects > 1))
                } else {
                    vec![Amount::default(); names.len()]
                };
                let alone: Vec<bool> = row_of.iter().map(|&row| amounts[row as usize].objects == 1).collect();
                for object in heap.instances(&alone) {
                    row(object).into_iter().for_each(|row| retained[row as usize].bytes = heap.retained(object));
                }
                retained
            });
        Self::new(names, &amounts, Some(&retained), heap.facts.damage.clone(), options, top)
    }

    /// Straight from the file, in one pass.
    pub fn shallow(dump: &Item, settings: &Settings, options: &Options, top: usize) -> Result<Self> {
        let Unpacked { source, outline, .. } = Unpacked::of(dump, settings)?;
        let (census, counters) = Census::take::<Counter>(&source, &outline);
        let classes = Classes::new(&outline, &census)?;
        let (names, row_of) = rows_of(&classes, options.by, |_| "loader".into());
        let mut amounts = vec![Amount::default(); names.len()];
        let mut add =
            |class: ClassId, objects, bytes| amounts[row_of[class.0 as usize] as usize] += Amount { objects, bytes };
        classes.dumped().for_each(|(_, class)| add(classes.class_class, 1, class.mirror_size));
        for values in &census.stack_chunks {
            add(classes.stack_chunk.unwrap_or_default(), 0, classes.stack_bytes(values));
        }
        for (shape, (objects, more_elements)) in counters.into_iter().flatten() {
            let (class, size) = classes.measure(shape);
            let element = if let Shape::PrimitiveArray { element, .. } = shape { element } else { BasicType::Object };
            add(class, objects, objects * size + more_elements * classes.layout.value_size(element));
        }
        Ok(Self::new(names, &amounts, None, outline.damage_with(&census), options, top))
    }

    fn new(
        names: Vec<String>,
        amounts: &[Amount],
        retained: Option<&[Amount]>,
        damage: Vec<String>,
        options: &Options,
        top: usize,
    ) -> Self {
        let rows = names.into_iter().zip(amounts).enumerate().map(|(at, (class, amount))| Row {
            class,
            objects: amount.objects,
            shallow_bytes: amount.bytes,
            retained_bytes: retained.map(|retained| retained[at].bytes),
        });
        let mut classes: Vec<Row> = rows
            .filter(|row| row.objects > 0 && options.filter.as_ref().is_none_or(|text| row.class.contains(text)))
            .collect();
        let key = |row: &Row| match options.sort {
            Order::Shallow => Reverse(row.shallow_bytes),
            Order::Retained => Reverse(row.retained_bytes.unwrap_or(row.shallow_bytes)),
            Order::Objects => Reverse(row.objects),
            Order::Name => Reverse(0),
        };
        classes.sort_by(|a, b| (key(a), &a.class).cmp(&(key(b), &b.class)));
        let (total, rows) =
            (classes.iter().map(|row| Amount { objects: row.objects, bytes: row.shallow_bytes }).sum(), classes.len());
        classes.truncate(top);
        Self { by: options.by, total, rows, damage, classes }
    }
}

/// Counts objects before their sizes are known. An array's padding depends only on its length modulo the
/// largest alignment, so arrays are counted by that, with the rest of their elements summed.
struct Counter {
    instances: FxHashMap<u64, u64>,
    object_arrays: FxHashMap<(u64, u8), (u64, u64)>,
    primitive_arrays: Vec<[(u64, u64); 256]>,
}

impl Default for Counter {
    fn default() -> Self {
        Self {
            instances: FxHashMap::default(),
            object_arrays: FxHashMap::default(),
            primitive_arrays: vec![[(0, 0); 256]; 8],
        }
    }
}

impl Gather for Counter {
    type Output = Vec<(Shape, (u64, u64))>;

    #[inline(always)]
    fn object(&mut self, record: &Record) {
        let (counts, length) = match record.header.shape {
            Shape::Instance { class } => return *self.instances.entry(class).or_default() += 1,
            Shape::ObjectArray { class, length } => {
                (self.object_arrays.entry((class, length as u8)).or_default(), length)
            }
            Shape::PrimitiveArray { element, length } => (
                &mut self.primitive_arrays[element as usize - BasicType::Boolean as usize][length as usize % 256],
                length,
            ),
        };
        *counts = (counts.0 + 1, counts.1 + u64::from(length / 256 * 256));
    }

    fn finish(self) -> Self::Output {
        let instances = self.instances.into_iter().map(|(class, count)| (Shape::Instance { class }, (count, 0)));
        let arrays = self
            .object_arrays
            .into_iter()
            .map(|((class, length), counts)| (Shape::ObjectArray { class, length: length.into() }, counts));
        let primitive =
            BasicType::PRIMITIVES.into_iter().zip(&self.primitive_arrays).flat_map(|(element, by_length)| {
                (0..).zip(by_length).map(move |(length, &counts)| (Shape::PrimitiveArray { element, length }, counts))
            });
        instances.chain(arrays).chain(primitive).filter(|(_, counts)| counts.0 > 0).collect()
    }
}

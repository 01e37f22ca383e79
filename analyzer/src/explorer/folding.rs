//! Lists of objects in which like rows fold into one. A folded row leads to the list of its members.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use maud::{Markup, html};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::phrase::Phrase;
use super::{Visit, links};
use crate::graph::model::ObjectId;
use crate::heap::{Heap, task};
use crate::units::number;

/// Fewer like objects than this each keep their row.
const LEAST_FOLDED: u32 = 5;
/// So does one that retains this fraction of the whole list, and several times as much as its like.
const STANDS_OUT: u64 = 50;
const TIMES_THE_MEAN: u64 = 4;

/// One object, or several that are alike.
#[derive(Clone, Copy)]
pub struct Row {
    /// The one that retains most.
    pub object: ObjectId,
    pub count: u32,
    pub likeness: u64,
    pub shallow: u64,
    pub retained: u64,
}

pub struct Folded<'a> {
    visit: &'a Visit<'a>,
    heap: &'a Heap,
    table: &'a str,
    pub rows: Arc<Vec<Row>>,
}

pub fn likeness(key: impl Hash) -> u64 {
    FxBuildHasher.hash_one(key)
}

/// Equal for the instances of a class. No two class objects are alike.
pub fn kind(heap: &Heap, object: ObjectId) -> u64 {
    likeness((heap.class_id(object), heap.as_class(object)))
}

impl<'a> Folded<'a> {
    /// `objects` gives each with its likeness. A filter must see them all, so under one nothing is folded.
    pub fn new(
        visit: &'a Visit,
        heap: &'a Heap,
        table: &'a str,
        objects: impl FnOnce() -> Vec<(ObjectId, u64)>,
    ) -> Self {
        let only = visit.address.get(&format!("{table}.like")).and_then(|like| like.parse::<u64>().ok());
        let is_filtered = visit.address.get(&format!("{table}.filter")).is_some_and(|text| !text.trim().is_empty());
        let key = format!("folded {} {table} {only:?} {is_filtered}", visit.address.without_tables());
        let rows = visit.explorer.lists.get(&key, || {
            let objects = objects();
            let rows = objects.iter().enumerate().map(|(at, &(object, likeness))| {
                task::step("Reading the objects", at, objects.len());
                Row { object, count: 1, likeness, shallow: heap.shallow(object), retained: heap.retained(object) }
            });
            match only {
                Some(only) => {
                    let is_folded = folding_rule(rows.clone());
                    rows.filter(|row| row.likeness == only && is_folded(row)).collect()
                }
                None if is_filtered => rows.collect(),
                None => fold(heap, rows),
            }
        });
        Self { visit, heap, table, rows }
    }

    /// The row's object, or the link that unfolds it.
    pub fn name(&self, row: &Row) -> Phrase {
        if row.count == 1 { links::described(self.heap, row.object) } else { self.unfolding(row) }
    }

    pub fn unfolding(&self, row: &Row) -> Phrase {
        let text = format!("{} × {}", number(row.count.into()), self.heap.class(row.object).stable_name());
        Phrase::link(text, self.members(row))
    }

    /// The address of the list of a folded row's members.
    pub fn members(&self, row: &Row) -> String {
        let address = self.visit.address.without_tables().with(&format!("{}.like", self.table), row.likeness);
        format!("{address}#{}", self.table)
    }

    /// The way back from the members of a folded row.
    pub fn notice(&self) -> Markup {
        html! { @if self.visit.address.get(&format!("{}.like", self.table)).is_some() {
            p.hint {
                "These are the members of one row. "
                a href={ (self.visit.address.without_tables()) "#" (self.table) } { "Show all rows" }
            }
        } }
    }
}

/// The test of whether an object of this list goes into the row of its like, and has none of its own.
fn folding_rule(rows: impl Iterator<Item = Row>) -> impl Fn(&Row) -> bool {
    let (mut groups, mut whole) = (FxHashMap::<u64, (u32, u64)>::default(), 0);
    for row in rows {
        let (count, retained) = groups.entry(row.likeness).or_default();
        *count += 1;
        *retained += row.retained;
        whole += row.retained;
    }
    move |row| {
        let (count, retained) = groups[&row.likeness];
        let stands_out =
            row.retained > whole / STANDS_OUT && row.retained > TIMES_THE_MEAN * (retained / u64::from(count));
        count >= LEAST_FOLDED && !stands_out
    }
}

fn fold(heap: &Heap, rows: impl Iterator<Item = Row> + Clone) -> Vec<Row> {
    let is_folded = folding_rule(rows.clone());
    // For each likeness: the place of its row, and its members.
    let (mut folded, mut groups) = (Vec::<Row>::new(), FxHashMap::<u64, (usize, Vec<ObjectId>)>::default());
    for row in rows {
        if !is_folded(&row) {
            folded.push(row);
            continue;
        }
        let (place, members) = groups.entry(row.likeness).or_insert((folded.len(), Vec::new()));
        members.push(row.object);
        let Some(sum) = folded.get_mut(*place) else {
            folded.push(row);
            continue;
        };
        sum.count += 1;
        sum.shallow += row.shallow;
        if row.retained > sum.retained {
            (sum.object, sum.retained) = (row.object, row.retained);
        }
    }
    // One member may retain another, as the nodes of a linked list do.
    for (place, members) in groups.into_values() {
        folded[place].retained = heap.dominated_bytes(members);
    }
    folded
}

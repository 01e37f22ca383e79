//! Writes the tables as plain rows, for any SQLite client.
//!
//! SQLite writes the schema and the small tables. `objects`, `refs` and their indexes are then written as pages.

use std::fs::File;
use std::io;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, params_from_iter};
use rustc_hash::FxHashMap;

use super::btree::{Index, PAGE, Pages, Table};
use super::tables::{Kind, birth, id_or_null, site};
use crate::dump::classes::ClassId;
use crate::graph::model::Slot;
use crate::graph::plain::class_key;
use crate::heap::Heap;
use crate::memory::Memory;
use crate::store::sqlite::{self, Access};

/// Fills the tree that has this root page.
type Fill = fn(&Heap, &Pages, u32) -> io::Result<()>;

/// The longest work comes first.
const TREES: [(&str, Fill); 5] = [
    ("objects", objects),
    ("refs_by_target", refs_by_target),
    ("refs", refs),
    ("objects_by_class", objects_by_class),
    ("refs_by_source", refs_by_source),
];

/// `file` is empty.
pub fn export(heap: &Arc<Heap>, file: &File) -> Result<()> {
    let out = sqlite::connect(file, Access::Create)?;
    out.execute_batch(&format!(
        "PRAGMA page_size = {PAGE}; BEGIN;
         CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT, super_id INTEGER, loader_id INTEGER, instance_bytes INTEGER);
         CREATE TABLE roots (object_id INTEGER, kind TEXT, thread TEXT, frame TEXT, thread_id INTEGER);
         CREATE TABLE objects ({});
         CREATE TABLE refs ({});
         CREATE TABLE sites ({});
         CREATE INDEX refs_by_source ON refs (source); CREATE INDEX refs_by_target ON refs (target);
         CREATE INDEX objects_by_class ON objects (class_id);",
        Kind::Objects.columns().replacen("INTEGER", "INTEGER PRIMARY KEY", 1),
        Kind::Refs.columns(),
        Kind::Sites.columns().replacen("INTEGER", "INTEGER PRIMARY KEY", 1),
    ))?;
    let source = super::connect(heap)?;
    for table in ["classes", "roots", "sites"] {
        copy(&source, &out, table)?;
    }
    out.execute_batch("COMMIT")?;
    let mut jobs = Vec::new();
    for (name, fill) in TREES {
        jobs.push((
            fill,
            out.query_row("SELECT rootpage FROM sqlite_schema WHERE name = ?", [name], |row| row.get(0))?,
        ));
    }
    drop(out);

    let pages = Pages::of(file)?;
    jobs.into_iter().par_bridge().try_for_each(|(fill, root)| fill(heap, &pages, root))?;
    Ok(pages.finish()?)
}

fn copy(source: &Connection, out: &Connection, table: &str) -> Result<()> {
    let mut query = source.prepare(&format!("SELECT * FROM {table}"))?;
    let columns = query.column_count();
    let mut insert = out.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))?;
    let mut rows = query.raw_query();
    while let Some(row) = rows.next()? {
        let values = (0..columns).map(|column| row.get(column)).collect::<Result<Vec<Value>, _>>()?;
        insert.execute(params_from_iter(values))?;
    }
    Ok(())
}

fn objects(heap: &Heap, pages: &Pages, root: u32) -> io::Result<()> {
    let mut table = Table::new(pages);
    heap.each_row(|row| {
        let values = [
            ValueRef::Null,
            ValueRef::Integer(row.address as i64),
            ValueRef::Integer(class_key(heap.classes(), row.class)),
            ValueRef::Integer(row.shallow as i64),
            ValueRef::Integer(row.retained as i64),
            id_or_null(row.dominator),
            row.reachability.name().into(),
            id_or_null(row.parent),
            site(row.origin),
            birth(row.origin),
        ];
        table.push(row.object.0.into(), values)
    })?;
    table.finish(root)
}

fn refs(heap: &Heap, pages: &Pages, root: u32) -> io::Result<()> {
    let (mut table, mut row, mut fields) = (Table::new(pages), 0, FxHashMap::default());
    heap.each_edge(|source, class, target, slot| {
        let look_up = || heap.label(source, target, slot).name;
        let is_by_class = slot != Slot::LATE_FIELD && heap.as_class(source).is_none();
        let field = if is_by_class { *fields.entry((class.0, slot)).or_insert_with(look_up) } else { look_up() };
        row += 1;
        let (source, target) = (ValueRef::Integer(source.0.into()), ValueRef::Integer(target.0.into()));
        table.push(row, [source, target, field.into(), slot.strength().name().into()])
    })?;
    table.finish(root)
}

fn refs_by_source(heap: &Heap, pages: &Pages, root: u32) -> io::Result<()> {
    let (mut index, mut row) = (Index::new(pages), 0);
    heap.each_edge(|source, _, _, _| {
        row += 1;
        index.push(source.0.into(), row)
    })?;
    index.finish(root)
}

fn refs_by_target(heap: &Heap, pages: &Pages, root: u32) -> io::Result<()> {
    let mut index = Index::new(pages);
    let targets = |visit: &mut dyn FnMut(usize)| heap.each_target(|target| visit(target.index()));
    in_order(heap.facts.objects, targets, |target, row| index.push(target as i64, row))?;
    index.finish(root)
}

fn objects_by_class(heap: &Heap, pages: &Pages, root: u32) -> io::Result<()> {
    let (mut index, classes, column) = (Index::new(pages), heap.classes(), &heap.columns.class);
    // Keys are above `-count`, and below `count`.
    let count = classes.count() as i64;
    let keys = |visit: &mut dyn FnMut(usize)| {
        for chunk in 0..column.chunk_count() {
            column.chunk(chunk).for_each(|at, class| {
                if (chunk, at) != (0, 0) {
                    visit((class_key(classes, ClassId(class as u32)) + count) as usize);
                }
            });
        }
    };
    in_order(2 * count as usize, keys, |key, row| index.push(key as i64 - count, row))?;
    index.finish(root)
}

/// Sorts the keys that `scan` passes on, which are below `limit`, and shows each to `visit` with its place in the scan,
/// counted from 1. They are first dealt into a few long runs, so that memory is written in sequence even if it is spilled.
fn in_order(
    limit: usize,
    scan: impl Fn(&mut dyn FnMut(usize)),
    mut visit: impl FnMut(usize, u64) -> io::Result<()>,
) -> io::Result<()> {
    const RUNS: usize = 2048;
    /// An entry has the key's place in its run above these bits.
    const ROW_BITS: u32 = 42;
    let shift = limit.div_ceil(RUNS).next_power_of_two().ilog2();
    let mut cursors = [0; RUNS];
    scan(&mut |key| cursors[key >> shift] += 1);
    let total = cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let (mut entries, mut row) = (Memory::default().zeroed::<u64>(total), 0);
    scan(&mut |key| {
        row += 1;
        entries[cursors[key >> shift]] = ((key & ((1 << shift) - 1)) as u64) << ROW_BITS | row;
        cursors[key >> shift] += 1;
    });
    let mut start = 0;
    for (number, end) in cursors.into_iter().enumerate() {
        let run = &mut entries[std::mem::replace(&mut start, end)..end];
        run.sort_unstable();
        for &entry in &*run {
            visit(number << shift | (entry >> ROW_BITS) as usize, entry & ((1 << ROW_BITS) - 1))?;
        }
    }
    Ok(())
}

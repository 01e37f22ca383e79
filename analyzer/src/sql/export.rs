//! Writes the tables as plain rows, for any SQLite client.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::types::{ToSql, Value};
use rusqlite::{Connection, params_from_iter};

use super::tables::{Kind, object_column, ref_column};
use crate::heap::Heap;
use crate::store::sqlite::{self, Access};

/// Rows to an `INSERT`. SQLite's cost is mostly by statement.
const BATCH: usize = 64;

/// `file` is empty.
pub fn export(heap: &Arc<Heap>, file: &File) -> Result<()> {
    let out = sqlite::connect(file, Access::Create)?;
    sqlite::sort_in(&out, heap.folders.any().ok())?;
    let objects = Kind::Objects.columns().replacen("INTEGER", "INTEGER PRIMARY KEY", 1);
    // Indexes are sorted in runs as large as the cache, and small runs stay in the CPU's.
    out.execute_batch(&format!(
        "PRAGMA page_size = 8192; PRAGMA cache_size = -1024; PRAGMA threads = 4; BEGIN;
         CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT, super_id INTEGER, loader_id INTEGER, instance_bytes INTEGER);
         CREATE TABLE roots (object_id INTEGER, kind TEXT, thread TEXT, frame TEXT, thread_id INTEGER);
         CREATE TABLE objects ({objects});
         CREATE TABLE refs ({});
         CREATE TABLE sites ({});",
        Kind::Refs.columns(),
        Kind::Sites.columns().replacen("INTEGER", "INTEGER PRIMARY KEY", 1),
    ))?;
    let source = super::connect(heap)?;
    for (table, columns) in [("classes", 5), ("roots", 5), ("sites", 4)] {
        let mut query = source.prepare(&format!("SELECT * FROM {table}"))?;
        let rows =
            query.query_map([], |row| (0..columns).map(|column| row.get(column)).collect::<Result<Vec<Value>, _>>())?;
        insert(&out, table, columns, rows.collect::<Result<Vec<_>, _>>()?.into_iter().flatten())?;
    }
    insert(
        &out,
        "objects",
        10,
        heap.objects().flat_map(|object| (0..10).map(move |column| object_column(heap, object, column))),
    )?;
    let edges = heap.objects().flat_map(|source| heap.edges(source).map(move |edge| (source, edge)));
    insert(
        &out,
        "refs",
        4,
        edges.flat_map(|(source, edge)| (0..4).map(move |column| ref_column(heap, source, edge, column))),
    )?;
    out.execute_batch(
        "CREATE INDEX refs_by_source ON refs (source); CREATE INDEX refs_by_target ON refs (target);
         CREATE INDEX objects_by_class ON objects (class_id); COMMIT;",
    )?;
    Ok(())
}

fn insert(out: &Connection, table: &str, columns: usize, mut values: impl Iterator<Item = impl ToSql>) -> Result<()> {
    let statement = |rows: usize| {
        let row = format!("({})", vec!["?"; columns].join(","));
        out.prepare(&format!("INSERT INTO {table} VALUES {}", vec![row; rows].join(",")))
    };
    let (mut full, mut batch) = (statement(BATCH)?, Vec::new());
    loop {
        batch.extend(values.by_ref().take(BATCH * columns));
        match batch.len() / columns {
            0 => return Ok(()),
            BATCH => full.execute(params_from_iter(batch.drain(..)))?,
            rows => statement(rows)?.execute(params_from_iter(batch.drain(..)))?,
        };
    }
}

//! The heap as SQL tables.

mod btree;
mod export;
mod functions;
mod tables;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::heap::Heap;
use crate::store::sqlite;
pub use export::export;

/// A failed read must not unwind into SQLite.
fn guarded<T>(work: impl FnOnce() -> T) -> rusqlite::Result<T> {
    crate::catch(|| Ok(work())).map_err(|error| rusqlite::Error::ModuleError(format!("{error:#}")))
}

fn connect(heap: &Arc<Heap>) -> Result<Connection> {
    let connection = heap.store.connect()?;
    sqlite::sort_in(&connection, heap.folders.any().ok())?;
    // With no disk to spill to, a query that is too large must fail before it ends the process.
    if let (Some(budget), Err(_)) = (crate::memory::budget(), heap.folders.on_disk()) {
        connection.pragma_update(None, "hard_heap_limit", budget as i64)?;
    }
    tables::register(&connection, heap)?;
    functions::register(&connection, heap)?;
    // The cache is also what a sort holds before it goes to a file.
    let cache_kib = crate::memory::budget().map_or(u64::MAX, |budget| budget >> 13).min(32 << 10);
    connection.pragma_update(None, "cache_size", -(cache_kib as i64))?;
    connection.execute_batch(
        "CREATE TEMP VIEW roots AS SELECT object_id, kind, thread_name(thread_id) AS thread, frame, thread_id FROM gc_roots",
    )?;
    Ok(connection)
}

pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// There were more than were asked for.
    pub cut: bool,
}

/// What a query from a page may take.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// A longer text is cut short in the result, but not while the query works on it.
    pub cell_bytes: usize,
}

/// Runs one statement, which can read the heap's tables and nothing else.
pub fn query(heap: &Arc<Heap>, text: &str, most_rows: usize, limits: Option<Limits>) -> Result<Rows> {
    let mut connection = connect(heap)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.authorizer(Some(|call: AuthContext| match call.action {
        AuthAction::Attach { .. } | AuthAction::Detach { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. } if !pragma_name.starts_with("table_") => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    if let Some(limits) = limits {
        // One step may work on a huge string.
        let deadline = Instant::now() + limits.time;
        connection.progress_handler(50, Some(move || Instant::now() > deadline))?;
    }
    let cell_bytes = limits.map_or(usize::MAX, |limits| limits.cell_bytes);
    let mut statement = connection.prepare(text)?;
    ensure!(statement.readonly() && statement.column_count() > 0, "only queries that read are allowed");
    let mut columns: Vec<String> = Vec::new();
    for name in statement.column_names() {
        // JSON has room for only one column of each name.
        let unique = (1..)
            .map(|n| if n == 1 { name.into() } else { format!("{name}:{n}") })
            .find(|name| !columns.contains(name));
        columns.extend(unique);
    }
    let (mut found, mut rows) = (statement.raw_query(), Vec::new());
    let explained = |error: rusqlite::Error| match (error.sqlite_error_code(), limits) {
        (Some(ErrorCode::OperationInterrupted), Some(limits)) => {
            anyhow!(
                "the query was stopped after {} seconds; `rjvm-analyze sql` has no such limit",
                limits.time.as_secs()
            )
        }
        (Some(ErrorCode::OutOfMemory | ErrorCode::DiskFull), _) => {
            anyhow!("the query needs more room than there is: name a folder on a larger disk with --work-dir")
        }
        _ => error.into(),
    };
    while let Some(row) = found.next().map_err(explained)? {
        if rows.len() == most_rows {
            return Ok(Rows { columns, rows, cut: true });
        }
        let value = |column| match row.get_ref_unwrap(column) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) if bytes.len() > cell_bytes => {
                let start = String::from_utf8_lossy(&bytes[..cell_bytes]);
                format!("{}... ({} bytes in all)", start.trim_end_matches('\u{fffd}'), bytes.len()).into()
            }
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        };
        rows.push((0..columns.len()).map(value).collect());
    }
    Ok(Rows { columns, rows, cut: false })
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Row<'a>(&'a [String], &'a [Value]);

        impl Serialize for Row<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().zip(self.1))
            }
        }

        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("rows", &self.rows.iter().map(|row| Row(&self.columns, row)).collect::<Vec<_>>())?;
        map.end()
    }
}

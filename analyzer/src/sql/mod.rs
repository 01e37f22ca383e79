//! The heap as SQL tables.

mod export;
mod functions;
mod tables;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::heap::Heap;
pub use export::export;

/// A failed read must not unwind into SQLite.
fn guarded<T>(work: impl FnOnce() -> T) -> rusqlite::Result<T> {
    crate::catch(|| Ok(work())).map_err(|error| rusqlite::Error::ModuleError(format!("{error:#}")))
}

fn connect(heap: &Arc<Heap>) -> Result<Connection> {
    let connection = crate::store::connect(heap.store.path(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    tables::register(&connection, heap)?;
    functions::register(&connection, heap)?;
    connection.execute_batch(
        "PRAGMA cache_size = -32768;
         CREATE TEMP VIEW roots AS SELECT object_id, kind, thread_name(thread_id) AS thread, frame, thread_id FROM gc_roots",
    )?;
    Ok(connection)
}

pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// There were more than were asked for.
    pub cut: bool,
}

/// Runs one statement, which can read the heap's tables and nothing else.
pub fn query(heap: &Arc<Heap>, text: &str, most_rows: usize, time_limit: Option<Duration>) -> Result<Rows> {
    let mut connection = connect(heap)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.authorizer(Some(|call: AuthContext| match call.action {
        AuthAction::Attach { .. } | AuthAction::Detach { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. } if !pragma_name.starts_with("table_") => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    if let Some(limit) = time_limit {
        let deadline = Instant::now() + limit;
        connection.progress_handler(1000, Some(move || Instant::now() > deadline))?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 1 << 20)?;
    }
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
    while let Some(row) = found.next()? {
        if rows.len() == most_rows {
            return Ok(Rows { columns, rows, cut: true });
        }
        let value = |column| match row.get_ref_unwrap(column) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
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

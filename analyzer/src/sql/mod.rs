//! The heap as SQL tables.

mod btree;
mod export;
mod functions;
mod meanings;
mod tables;

use std::ops::Range;
use std::sync::{Arc, Mutex};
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
use crate::heap::task::{self, Task};
use crate::store::sqlite;
pub use export::export;
pub use functions::functions;
pub use meanings::{Meaning, Returned};

const TABLES: [&str; 5] = ["objects", "classes", "refs", "roots", "sites"];

/// A failed read must not unwind into SQLite.
fn guarded<T>(work: impl FnOnce() -> T) -> rusqlite::Result<T> {
    crate::catch(|| Ok(work())).map_err(|error| rusqlite::Error::ModuleError(format!("{error:#}")))
}

fn connect(heap: &Arc<Heap>) -> Result<Connection> {
    connect_noting(heap, &Arc::new(Returned::new(heap)))
}

fn connect_noting(heap: &Arc<Heap>, returned: &Arc<Mutex<Returned>>) -> Result<Connection> {
    let connection = heap.store.connect()?;
    sqlite::sort_in(&connection, heap.folders.any().ok())?;
    // With no disk to spill to, a query that is too large must fail before it ends the process.
    if let (Some(budget), Err(_)) = (crate::memory::budget(), heap.folders.on_disk()) {
        connection.pragma_update(None, "hard_heap_limit", budget as i64)?;
    }
    tables::register(&connection, heap)?;
    functions::register(&connection, heap, returned)?;
    // The cache is also what a sort holds before it goes to a file.
    let cache_kib = crate::memory::budget().map_or(u64::MAX, |budget| budget >> 13).min(32 << 10);
    connection.pragma_update(None, "cache_size", -(cache_kib as i64))?;
    connection.execute_batch(
        "CREATE TEMP VIEW roots AS SELECT object_id, kind, thread_name(thread_id) AS thread, frame, thread_id FROM gc_roots",
    )?;
    Ok(connection)
}

/// Each table with its columns.
pub fn schema(heap: &Arc<Heap>) -> Result<Vec<(&'static str, Vec<String>)>> {
    let columns = |table| Ok((table, query(heap, &format!("SELECT * FROM {table} LIMIT 0"), 0, None)?.columns));
    TABLES.into_iter().map(columns).collect()
}

/// A query that SQLite refuses.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub message: String,
    /// The bytes of the query that are wrong, where that is known.
    pub place: Option<Range<usize>>,
}

impl Mistake {
    fn new(error: rusqlite::Error, query: &str) -> Self {
        let (message, offset) = match error {
            rusqlite::Error::SqlInputError { msg, offset, .. } => (msg, usize::try_from(offset).ok()),
            rusqlite::Error::SqliteFailure(_, Some(message)) => (message, None),
            rusqlite::Error::MultipleStatement => ("only one statement can be run at a time".into(), None),
            other => (other.to_string(), None),
        };
        // SQLite gives no offset for an unknown table, or for a query that ends too soon.
        let last_word = || query.trim_end().rfind(char::is_whitespace).map_or(0, |space| space + 1);
        let start = match message.strip_prefix("no such table: ") {
            Some(name) => offset.or_else(|| place_of_table(query, name)),
            None => offset.or_else(|| (message == "incomplete input").then(last_word)),
        };
        let place = start.and_then(|start| {
            let rest = query.get(start..)?;
            let word = rest.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).unwrap_or(rest.len());
            Some(start..start + word.max(rest.chars().next()?.len_utf8()))
        });
        Self { message, place }
    }
}

/// Where the query has this name as a whole word: after `FROM` or `JOIN`, or failing that for the last time.
fn place_of_table(query: &str, name: &str) -> Option<usize> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole =
        |&start: &usize| !query[..start].ends_with(is_in_word) && !query[start + name.len()..].starts_with(is_in_word);
    let places: Vec<usize> = query.match_indices(name).map(|(start, _)| start).filter(is_whole).collect();
    let follows_keyword = |&&start: &&usize| {
        let word = query[..start].split_whitespace().next_back().unwrap_or_default();
        word.eq_ignore_ascii_case("from") || word.eq_ignore_ascii_case("join")
    };
    places.iter().find(follows_keyword).or(places.last()).copied()
}

#[derive(Debug, thiserror::Error)]
#[error("the query was stopped after {} seconds", .0.as_secs())]
pub struct OutOfTime(Duration);

pub struct Rows {
    pub columns: Vec<String>,
    pub meanings: Vec<Meaning>,
    pub returned: Arc<Mutex<Returned>>,
    pub rows: Vec<Vec<Value>>,
    /// There were more than were asked for.
    pub cut: bool,
}

/// What a query from a page may take.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Option<Duration>,
    /// No row is added once the result has this much text.
    pub all_bytes: usize,
    /// A longer text is cut short in the result, but not while the query works on it.
    pub cell_bytes: usize,
}

/// Runs one statement, which can read the heap's tables and nothing else.
pub fn query(heap: &Arc<Heap>, text: &str, most_rows: usize, limits: Option<Limits>) -> Result<Rows> {
    let returned = Arc::new(Returned::new(heap));
    let mut connection = connect_noting(heap, &returned)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.authorizer(Some(|call: AuthContext| match call.action {
        AuthAction::Attach { .. } | AuthAction::Detach { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. } if !pragma_name.starts_with("table_") => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    if let Some(limits) = limits {
        // One step may work on a huge string.
        let (deadline, task) = (limits.time.map(|time| Instant::now() + time), Task::current());
        let must_stop = move || {
            deadline.is_some_and(|deadline| Instant::now() > deadline)
                || task.as_ref().is_some_and(|task| task.is_cancelled())
        };
        connection.progress_handler(50, Some(must_stop))?;
    }
    task::advance("Running the query", 0, 0);
    let cell_bytes = limits.map_or(usize::MAX, |limits| limits.cell_bytes);
    let mut room = limits.map_or(usize::MAX, |limits| limits.all_bytes);
    let mut statement = connection.prepare(text).map_err(|error| Mistake::new(error, text))?;
    ensure!(statement.readonly() && statement.column_count() > 0, "only queries that read are allowed");
    let mut columns: Vec<String> = Vec::new();
    for name in statement.column_names() {
        // JSON has room for only one column of each name.
        let unique = (1..)
            .map(|n| if n == 1 { name.into() } else { format!("{name}:{n}") })
            .find(|name| !columns.contains(name));
        columns.extend(unique);
    }
    let meanings = meanings::of_columns(&statement, text);
    let (mut found, mut rows) = (statement.raw_query(), Vec::new());
    let explained = |error: rusqlite::Error| match (error.sqlite_error_code(), limits.and_then(|limits| limits.time)) {
        (Some(ErrorCode::OperationInterrupted), Some(time)) => OutOfTime(time).into(),
        (Some(ErrorCode::OutOfMemory | ErrorCode::DiskFull), _) => {
            anyhow!("the query needs more room than there is: name a folder on a larger disk with --work-dir")
        }
        _ => Mistake::new(error, text).into(),
    };
    while let Some(row) = found.next().map_err(explained)? {
        if rows.len() == most_rows || room == 0 {
            return Ok(Rows { columns, meanings, returned, rows, cut: true });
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
        let values: Vec<Value> = (0..columns.len()).map(value).collect();
        room = room.saturating_sub(values.iter().filter_map(Value::as_str).map(str::len).sum());
        rows.push(values);
    }
    Ok(Rows { columns, meanings, returned, rows, cut: false })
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

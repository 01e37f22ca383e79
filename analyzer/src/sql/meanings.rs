//! What the numbers in a result's columns stand for, so that a page can link them.
//!
//! SQLite says which table's column a result comes from, through aliases, views and subqueries. It says nothing of
//! an expression, so a call of `field` or `element` is looked for in the query's text.

use std::sync::Mutex;

use rusqlite::Statement;

use crate::graph::bits::Bits;
use crate::heap::Heap;
use crate::heap::values::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Plain,
    /// An `objects.id`.
    Object,
    /// A `classes.id`.
    Class,
    /// A `sites.id`.
    Site,
    Address,
    /// What `field` or `element` gave: see [`Returned::is_object`].
    Member,
}

/// The values that `field` and `element` have returned, since a reference and a number look alike in SQL.
pub struct Returned {
    objects: Bits,
    numbers: Bits,
    limit: usize,
}

impl Returned {
    pub(super) fn new(heap: &Heap) -> Mutex<Self> {
        let limit = heap.facts.objects;
        Mutex::new(Self { objects: Bits::new(limit), numbers: Bits::new(limit), limit })
    }

    pub(super) fn note(&mut self, value: Value) {
        match value {
            Value::Object(object) => self.objects.set(object.index()),
            Value::Integer(number) if (0..self.limit as i64).contains(&number) => self.numbers.set(number as usize),
            Value::Boolean(flag) => self.numbers.set(flag.into()),
            _ => {}
        }
    }

    /// Whether the number was returned as a reference, and never as a number.
    pub fn is_object(&self, number: i64) -> bool {
        (0..self.limit as i64).contains(&number)
            && self.objects.has(number as usize)
            && !self.numbers.has(number as usize)
    }
}

pub(super) fn of_columns(statement: &Statement, query: &str) -> Vec<Meaning> {
    let query = query.to_ascii_lowercase();
    let columns = statement.columns_with_metadata();
    let meanings = columns.map(|column| match column.table_name().zip(column.origin_name()) {
        Some(("classes", "id" | "super_id") | ("objects", "class_id")) => Meaning::Class,
        Some(("sites", "id") | ("objects", "site_id")) => Meaning::Site,
        Some(("objects", "address")) => Meaning::Address,
        Some((_, "id" | "dominator_id" | "parent_id" | "loader_id" | "object_id" | "thread_id")) => {
            let is_ours = matches!(column.table_name(), Some("objects" | "classes" | "gc_roots"));
            if is_ours { Meaning::Object } else { Meaning::Plain }
        }
        Some(("refs", "source" | "target")) => Meaning::Object,
        None if is_member(&query, &column.name().to_ascii_lowercase()) => Meaning::Member,
        _ => Meaning::Plain,
    });
    meanings.collect()
}

/// Whether the column is a call of `field` or `element`, or the alias of one. Both texts are in lower case.
fn is_member(query: &str, column: &str) -> bool {
    let mut starts = query.match_indices("field").chain(query.match_indices("element"));
    starts.any(|(start, name)| {
        let Some(length) = parenthesized(&query[start + name.len()..]) else { return false };
        let (before, call) = (query[..start].trim_end(), &query[start..start + name.len() + length]);
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let after = query[start + call.len()..].trim_start();
        let after = after.strip_prefix("as").filter(|rest| !rest.starts_with(is_word)).unwrap_or(after);
        let alias = after.trim_start().trim_start_matches(['"', '`', '[', '\'']).strip_prefix(column);
        let stands_alone = [",", "select", "distinct"].iter().any(|end| before.ends_with(end));
        call == column || (stands_alone && alias.is_some_and(|rest| !rest.starts_with(is_word)))
    })
}

/// The length of the parentheses that `text` starts with, with all that is in them.
fn parenthesized(text: &str) -> Option<usize> {
    if !text.trim_start().starts_with('(') {
        return None;
    }
    let (mut depth, mut is_quoted) = (0, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'\'' => is_quoted = !is_quoted,
            b'(' if !is_quoted => depth += 1,
            b')' if !is_quoted && depth == 1 => return Some(at + 1),
            b')' if !is_quoted => depth -= 1,
            _ => {}
        }
    }
    None
}

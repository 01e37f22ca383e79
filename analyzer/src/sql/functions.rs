//! SQL functions that read values from the dump. Each takes an `objects.id` first, and gives NULL for NULL.

use std::sync::Arc;

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Result};

use super::guarded;
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::heap::values::Value;

type Function = fn(&Heap, ObjectId, &Context) -> Option<Sql>;

/// In characters, of up to three bytes each. SQLite fails a query on a value of over a billion bytes.
const LONGEST_STRING: usize = 300_000_000;

/// Name, number of arguments, and body.
const FUNCTIONS: [(&str, i32, Function); 9] = [
    ("field", 2, |heap, object, call| {
        let name = call.get_raw(1).as_str().ok()?;
        heap.get(object, name).map(Value::Object).or_else(|| heap.field(object, name)).map(to_sql)
    }),
    ("element", 2, |heap, array, call| {
        let index: u64 = call.get_raw(1).as_i64().ok()?.try_into().ok()?;
        heap.elements(array, index..index + 1).pop().map(to_sql)
    }),
    ("string", 1, |heap, object, _| {
        heap.string(object, LONGEST_STRING).or_else(|| heap.literal(object, LONGEST_STRING)).map(Sql::Text)
    }),
    ("size", 1, |heap, object, _| heap.size(object).map(|size| Sql::Integer(size as i64))),
    ("class_name", 1, |heap, object, _| Some(heap.class(object).name.clone().into())),
    ("instance_of", 2, |heap, object, call| Some(heap.is_a(object, call.get_raw(1).as_str().ok()?).into())),
    ("thread_name", 1, |heap, object, _| Some(heap.thread_name(object).into())),
    ("holder", 1, |heap, object, _| Some(heap.owners().holding_field(heap, heap.owner(object)).into())),
    ("path", 1, |heap, object, _| heap.path(object).map(|path| path.to_string().into())),
];

fn to_sql(value: Value) -> Sql {
    match value {
        Value::Null | Value::Dangling(_) => Sql::Null,
        Value::Object(object) => object.0.into(),
        Value::Boolean(flag) => flag.into(),
        Value::Char(unit) => String::from_utf16_lossy(&[unit]).into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) => f64::from(number).into(),
        Value::Double(number) => number.into(),
    }
}

/// `retained_set(id)`: the bytes that all the selected objects retain together.
struct RetainedSet(Arc<Heap>);

impl Aggregate<Vec<ObjectId>, i64> for RetainedSet {
    fn init(&self, _: &mut Context) -> Result<Vec<ObjectId>> {
        Ok(Vec::new())
    }

    fn step(&self, call: &mut Context, selected: &mut Vec<ObjectId>) -> Result<()> {
        selected.extend(first_argument(&self.0, call));
        Ok(())
    }

    fn finalize(&self, _: &mut Context, selected: Option<Vec<ObjectId>>) -> Result<i64> {
        guarded(|| selected.map_or(0, |selected| self.0.retained_by_all(selected).bytes as i64))
    }
}

fn first_argument(heap: &Heap, call: &Context) -> Option<ObjectId> {
    heap.numbered(call.get_raw(0).as_i64().ok()?)
}

pub fn register(connection: &Connection, heap: &Arc<Heap>) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, arguments, function) in FUNCTIONS {
        let heap = heap.clone();
        connection.create_scalar_function(name, arguments, flags, move |call| {
            guarded(|| first_argument(&heap, call).and_then(|object| function(&heap, object, call)))
        })?;
    }
    connection.create_aggregate_function("retained_set", 1, flags, RetainedSet(heap.clone()))
}

//! SQL functions that read values from the dump. Each takes an `objects.id` first, and gives NULL for NULL.

use std::sync::{Arc, Mutex};

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Result};

use super::guarded;
use super::meanings::Returned;
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::heap::values::Value;

type Function = fn(&Heap, ObjectId, &Context) -> Option<Sql>;
/// Reads a field or an element.
type Accessor = fn(&Heap, ObjectId, &Context) -> Option<Value>;

/// In characters, of up to three bytes each. SQLite fails a query on a value of over a billion bytes.
const LONGEST_STRING: usize = 300_000_000;

/// How each function is called, and what it gives. Its name and its number of arguments are read off the call.
const ACCESSORS: [(&str, &str, Accessor); 2] = [
    ("field(id, 'name')", "A field's value, or the object that it refers to", |heap, object, call| {
        let name = call.get_raw(1).as_str().ok()?;
        heap.get(object, name).map(Value::Object).or_else(|| heap.field(object, name))
    }),
    ("element(id, index)", "An array's element", |heap, array, call| {
        let index: u64 = call.get_raw(1).as_i64().ok()?.try_into().ok()?;
        heap.elements(array, index..index + 1).pop()
    }),
];
const FUNCTIONS: [(&str, &str, Function); 7] = [
    ("string(id)", "The text of a string or an array, or the value of a box, a UUID or the like", |heap, object, _| {
        heap.string(object, LONGEST_STRING).or_else(|| heap.literal(object, LONGEST_STRING)).map(Sql::Text)
    }),
    ("size(id)", "The length of a collection, an array or a string", |heap, object, _| {
        heap.size(object).map(|size| Sql::Integer(size as i64))
    }),
    ("class_name(id)", "The name of its class", |heap, object, _| Some(heap.class(object).name.clone().into())),
    ("instance_of(id, 'name')", "Whether its class is or extends that one", |heap, object, call| {
        Some(heap.is_a(object, call.get_raw(1).as_str().ok()?).into())
    }),
    ("thread_name(id)", "A thread's name", |heap, object, _| Some(heap.thread_name(object).into())),
    ("holder(id)", "The nearest of your fields above it", |heap, object, _| Some(heap.holding_field(object).into())),
    ("path(id)", "Its root path, on one line", |heap, object, _| heap.path(object).map(|path| path.to_string().into())),
];
const RETAINED_SET: (&str, &str) = ("retained_set(id)", "An aggregate: the bytes that the objects retain together");

/// How each function is called, and what it gives.
pub fn functions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let accessors = ACCESSORS.map(|(call, result, _)| (call, result));
    accessors.into_iter().chain(FUNCTIONS.map(|(call, result, _)| (call, result))).chain([RETAINED_SET])
}

fn name_and_arguments(call: &str) -> (&str, i32) {
    let (name, arguments) = call.split_once('(').expect("a call has parentheses");
    (name, arguments.split(',').count() as i32)
}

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

pub fn register(connection: &Connection, heap: &Arc<Heap>, returned: &Arc<Mutex<Returned>>) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (call, _, accessor) in ACCESSORS {
        let (heap, returned, (name, arguments)) = (heap.clone(), returned.clone(), name_and_arguments(call));
        connection.create_scalar_function(name, arguments, flags, move |call| {
            let value = guarded(|| first_argument(&heap, call).and_then(|object| accessor(&heap, object, call)))?;
            Ok(value.inspect(|&value| returned.lock().unwrap().note(value)).map(to_sql))
        })?;
    }
    for (call, _, function) in FUNCTIONS {
        let (heap, (name, arguments)) = (heap.clone(), name_and_arguments(call));
        connection.create_scalar_function(name, arguments, flags, move |call| {
            guarded(|| first_argument(&heap, call).and_then(|object| function(&heap, object, call)))
        })?;
    }
    let (name, arguments) = name_and_arguments(RETAINED_SET.0);
    connection.create_aggregate_function(name, arguments, flags, RetainedSet(heap.clone()))
}

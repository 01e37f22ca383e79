//! What a collection or an array holds: keys, values and sizes, whatever it keeps them in.

use maud::{Markup, html};
use rjvm_hprof::{BasicType, read};

use super::object::retained;
use crate::dump::items::Record;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, links};
use crate::graph::model::ObjectId;
use crate::heap::contents::Entry;
use crate::heap::values::Value;
use crate::heap::{Heap, task};
use crate::units::number;

const BYTES_IN_A_ROW: u64 = 16;
/// Bytes read at a time. It is a multiple of every row's length.
const PIECE: u64 = 1 << 16;
/// Fewer equal rows than this are not folded.
const SHORTEST_RUN: u32 = 4;

pub fn of(visit: &Visit, heap: &Heap, object: ObjectId) -> Markup {
    match heap.array(object) {
        Some((BasicType::Byte, _, record)) => bytes(visit, heap, object, &record),
        Some((kind, _, record)) => elements(visit, heap, object, kind, &record),
        None => entries(visit, heap, object, false).unwrap_or_default(),
    }
}

/// Nothing, unless it is a collection that can be read. `by_size` puts the largest first.
pub fn entries(visit: &Visit, heap: &Heap, collection: ObjectId, by_size: bool) -> Option<Markup> {
    heap.contents(collection, 0)?;
    let contents = visit.explorer.lists.get(&format!("entries {}", collection.0), || {
        task::advance("Reading the entries", 0, 0);
        heap.contents(collection, usize::MAX)
    });
    let contents = contents.as_ref().as_ref()?;
    let show = |object: Option<ObjectId>| links::value(heap, object.map_or(Value::Null, Value::Object));
    let size = |entry: &Entry| {
        let key = entry.key.filter(|_| entry.key != entry.value);
        key.into_iter().chain(entry.value).map(|object| heap.retained(object)).sum::<u64>()
    };
    let mut table = Table::computed("entries", contents.entries.len(), |at| (at, contents.entries[at]))
        .position("Index", |(at, _)| number(*at as u64))
        .bytes("Retained", |(_, entry)| size(entry));
    if by_size {
        table = table.sorted();
    }
    Some(if contents.has_keys {
        table
            .text("Key", |(_, entry)| show(entry.key))
            .text("Value", |(_, entry)| show(entry.value))
            .section(visit, "Entries")
    } else {
        table.text("Element", |(_, entry)| show(entry.value)).section(visit, "Elements")
    })
}

/// Rows of an array that follow each other and are equal, or else one row.
#[derive(Clone, Copy)]
struct Run {
    first: u32,
    count: u32,
}

/// An array's rows of some bytes each, with long runs of equal ones folded. Only those runs take memory.
struct Runs {
    /// Each long run, after the number of its row in the table.
    long: Vec<(usize, Run)>,
    count: usize,
}

impl Runs {
    fn of(heap: &Heap, record: &Record, row_bytes: u64) -> Self {
        let (mut runs, mut run, mut last) =
            (Self { long: Vec::new(), count: 0 }, Run { first: 0, count: 0 }, Vec::new());
        for start in (0..record.header.body).step_by(PIECE as usize) {
            task::advance("Reading the array", start as usize, record.header.body as usize);
            for row in heap.body(record, start..start + PIECE).chunks(row_bytes as usize) {
                if row != last {
                    runs.add(run);
                    run = Run { first: run.first + run.count, count: 0 };
                    row.clone_into(&mut last);
                }
                run.count += 1;
            }
        }
        runs.add(run);
        runs
    }

    fn add(&mut self, run: Run) {
        if run.count < SHORTEST_RUN {
            self.count += run.count as usize;
        } else {
            self.long.push((self.count, run));
            self.count += 1;
        }
    }

    fn get(&self, row: usize) -> Run {
        match self.long[..self.long.partition_point(|&(place, _)| place <= row)].last() {
            Some(&(place, run)) if place == row => run,
            Some(&(place, run)) => Run { first: run.first + run.count + (row - place - 1) as u32, count: 1 },
            None => Run { first: row as u32, count: 1 },
        }
    }
}

fn elements(visit: &Visit, heap: &Heap, array: ObjectId, kind: BasicType, record: &Record) -> Markup {
    let size = kind.size(heap.classes().ids()) as u64;
    let runs = visit.explorer.lists.get(&format!("runs {}", array.0), || Runs::of(heap, record, size));
    let value = |run: &Run| {
        let start = u64::from(run.first) * size;
        heap.value(kind, read::value_bits(&heap.body(record, start..start + size)))
    };
    let mut table =
        Table::computed("elements", runs.count, |row| runs.get(row)).position("Index", |run| match run.count {
            1 => number(run.first.into()),
            _ => format!("{}–{}", number(run.first.into()), number((run.first + run.count - 1).into())),
        });
    if kind == BasicType::Object {
        table = table.bytes("Retained", |run| retained(heap, value(run)));
    }
    table.text("Element", |run| links::value(heap, value(run))).section(visit, "Elements")
}

fn bytes(visit: &Visit, heap: &Heap, array: ObjectId, record: &Record) -> Markup {
    let runs = visit.explorer.lists.get(&format!("runs {}", array.0), || Runs::of(heap, record, BYTES_IN_A_ROW));
    let start = |run: &Run| u64::from(run.first) * BYTES_IN_A_ROW;
    let row = |run: &Run| heap.body(record, start(run)..start(run) + BYTES_IN_A_ROW);
    let letter = |byte: u8| if byte == b' ' || byte.is_ascii_graphic() { char::from(byte) } else { '·' };
    let table = Table::computed("bytes", runs.count, |row| runs.get(row))
        .position("Offset", |run| match u64::from(run.count) {
            1 => number(start(run)),
            rows => format!("{}–{}", number(start(run)), number(start(run) + rows * BYTES_IN_A_ROW - 1)),
        })
        .text("Text", |run| Phrase::value(row(run).into_iter().map(letter).collect::<String>()))
        .text("Hex", |run| {
            let hex: Vec<String> = row(run).iter().map(|byte| format!("{byte:02x}")).collect();
            let times = if run.count > 1 { format!(" × {}", number(run.count.into())) } else { String::new() };
            Phrase::from(hex.join(" ")) + Phrase::note(times)
        });
    html! { (table.section(visit, "Bytes")) }
}

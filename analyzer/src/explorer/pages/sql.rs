//! A query with its result, beside all that a query can use.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use maud::{Markup, html};
use serde_json::Value;

use crate::explorer::address::Address;
use crate::explorer::http::Page;
use crate::explorer::phrase::{Phrase, with_lines};
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::plain::class_of_key;
use crate::heap::Heap;
use crate::heap::task;
use crate::sql::{self, Limits, Meaning, Mistake, OutOfTime, Rows};
use crate::units::{bytes, number};

const MOST_ROWS: usize = 100_000;
const LIMITS: Limits = Limits { time: Some(Duration::from_secs(10)), all_bytes: 64 << 20, cell_bytes: 10_000 };
/// A spreadsheet takes about a million rows. The download has whole values, and runs until it is cancelled.
const MOST_CSV_ROWS: usize = 1_000_000;
const CSV_LIMITS: Limits = Limits { time: None, all_bytes: 256 << 20, cell_bytes: usize::MAX };
/// A longer text is not looked through for names to link.
const LONGEST_LINKED: usize = 200;

const EXAMPLES: [(&str, &str); 7] = [
    (
        "The largest objects",
        "SELECT id, retained_bytes FROM objects\nWHERE dominator_id IS NULL ORDER BY retained_bytes DESC LIMIT 100",
    ),
    (
        "The fullest hash maps, and who holds them",
        "SELECT o.id, size(o.id) AS entries, holder(o.id) AS holder\nFROM classes c JOIN objects o ON o.class_id = c.id\n\
         WHERE c.name = 'java.util.HashMap' ORDER BY entries DESC LIMIT 100",
    ),
    (
        "The strings that are repeated most",
        "SELECT string(o.id) AS text, count(*) AS copies, o.id AS example\nFROM classes c JOIN objects o ON o.class_id = c.id\n\
         WHERE c.name = 'java.lang.String' GROUP BY text ORDER BY copies DESC LIMIT 100",
    ),
    (
        "Which fields the byte arrays belong to",
        "SELECT holder(o.id) AS holder, count(*) AS arrays, sum(o.shallow_bytes) AS bytes\n\
         FROM classes c JOIN objects o ON o.class_id = c.id\n\
         WHERE c.name = 'byte[]' AND o.reachability = 'strong' GROUP BY holder ORDER BY bytes DESC",
    ),
    (
        "The static fields that retain most",
        "SELECT c.id AS class, r.field, o.id AS value, o.retained_bytes\n\
         FROM classes c JOIN refs r ON r.source = c.id JOIN objects o ON o.id = r.target\n\
         WHERE o.dominator_id = c.id ORDER BY o.retained_bytes DESC LIMIT 100",
    ),
    (
        "The locals that hold most",
        "SELECT id, retained_bytes, thread, frame FROM roots JOIN objects ON id = object_id\n\
         WHERE kind = 'stack_local' ORDER BY retained_bytes DESC LIMIT 100",
    ),
    (
        "A field of each thread",
        "SELECT object_id, field(object_id, 'contextClassLoader') AS loader\nFROM roots WHERE kind = 'thread'",
    ),
];

fn shared_heap<'a>(visit: &'a Visit) -> Result<&'a Arc<Heap>> {
    visit.explorer.heap.as_ref().context("this page needs a heap dump")
}

pub fn sql(visit: &Visit, heap: &Heap) -> Result<Page> {
    let (shared, query) = (shared_heap(visit)?, visit.address.get("q").filter(|query| !query.trim().is_empty()));
    let result = query.map(|query| {
        let limits = if visit.address.get("limit") == Some("none") { Limits { time: None, ..LIMITS } } else { LIMITS };
        visit.explorer.lists.get(&format!("query {:?} {query}", limits.time), || {
            let result = sql::query(shared, query, MOST_ROWS, Some(limits));
            // What a cancelled query gave must not be remembered.
            task::advance("Running the query", 0, 0);
            result
        })
    });
    let text = query.or(visit.address.get("draft")).unwrap_or_default();
    let body = html! { .workbench {
        div {
            form action="sql" {
                textarea name="q" rows=(text.lines().count().clamp(5, 20)) aria-label="Query" spellcheck="false" autocapitalize="off"
                    placeholder="SELECT id, retained_bytes FROM objects ORDER BY retained_bytes DESC LIMIT 10"
                    autofocus[query.is_none()] { "\n" (text) }
                button { "Run" }
                span.note { "or Ctrl+Enter. It is SQLite's SQL, and can only read." }
            }
            @match result.as_deref() {
                Some(Ok(rows)) => (table(visit, heap, text, rows)),
                Some(Err(error)) => (mistake(text, error)),
                None => {},
            }
        }
        (reference(&sql::schema(shared)?))
    } };
    let start: String = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(60).collect();
    let page =
        layout::titled(visit, &if query.is_some() { format!("SQL: {start}") } else { "SQL".into() }, "SQL", body);
    Ok(Page { status: if matches!(result.as_deref(), Some(Err(_))) { 400 } else { 200 }, ..page })
}

fn reference(schema: &[(&str, Vec<String>)]) -> Markup {
    let run = |query: &str| Address::to("sql").with("q", query);
    html! { aside {
        h2 { "Examples" }
        // They all end, but on a large dump not within the time limit.
        @for (title, query) in EXAMPLES { p { a href=(run(query).with("limit", "none")) { (title) } } }
        h2 { "Tables" }
        @for (table, columns) in schema {
            p { a href=(run(&format!("SELECT * FROM {table} LIMIT 100"))) { b { (table) } } " " code { (columns.join(", ")) } }
        }
        h2 { "Functions" }
        p.note { "Each takes an " code { "objects.id" } "." }
        @for (call, result) in sql::functions() { p { code { (call) } " " span.note { (result) } } }
    } }
}

fn mistake(query: &str, error: &Error) -> Markup {
    let place = error.downcast_ref::<Mistake>().and_then(|mistake| mistake.place.clone());
    html! {
        (layout::problem(error))
        @if let Some(place) = place {
            @let (before, after) = (&query[..place.start], &query[place.end..]);
            @let line_start = before.rfind('\n').map_or(0, |end| end + 1);
            p.hint { "In line " (before.matches('\n').count() + 1) ", at column " (before[line_start..].chars().count() + 1) ":" }
            pre.text { (with_lines(&before[line_start..])) mark { (with_lines(&query[place])) } (with_lines(after.lines().next().unwrap_or_default())) }
        }
        @if error.is::<OutOfTime>() {
            p { a href=(Address::to("sql").with("q", query).with("limit", "none")) { "Run it with no time limit" } ". You can cancel it." }
        }
    }
}

fn table(visit: &Visit, heap: &Heap, query: &str, rows: &Rows) -> Markup {
    let mut table = Table::of("result", &rows.rows);
    for (at, (title, &meaning)) in rows.columns.iter().zip(&rows.meanings).enumerate() {
        let has_numbers = rows.rows.iter().any(|row| row[at].is_number());
        let show = move |row: &&Vec<Value>| cell(visit, heap, rows, meaning, &row[at]);
        table = table.text(title, show).right_aligned(has_numbers && meaning == Meaning::Plain);
    }
    html! {
        p.hint {
            a href=(Address::to("sql.csv").with("q", query)) { "Download as CSV" }
            @if rows.cut { " · There are more rows than these " (number(rows.rows.len() as u64)) "." }
        }
        (table.show(visit))
    }
}

fn cell(visit: &Visit, heap: &Heap, rows: &Rows, meaning: Meaning, value: &Value) -> Phrase {
    let id = match value {
        Value::Null => return Phrase::note("NULL"),
        Value::String(text) if text.len() <= LONGEST_LINKED && !text.contains('\n') => {
            return links::prose(visit, text);
        }
        Value::String(text) => return Phrase::passage(text),
        other => match other.as_i64() {
            Some(id) => id,
            None => return other.to_string().into(),
        },
    };
    let numbered = |link: Phrase| Phrase::note(format!("{id} ")) + link;
    let object = || heap.numbered(id).map(|object| numbered(links::described(heap, object)));
    let link = match meaning {
        Meaning::Object => object(),
        Meaning::Member if rows.returned.lock().unwrap().is_object(id) => object(),
        Meaning::Class => {
            class_of_key(heap.classes(), id).map(|class| numbered(links::class(&heap.classes()[class].name)))
        }
        Meaning::Site => Some(Phrase::link(id.to_string(), Address::to("site").with("id", id))),
        Meaning::Address => {
            Some(Phrase::link(format!("0x{id:x}"), Address::to("object").with("id", format!("0x{id:x}"))))
        }
        Meaning::Member | Meaning::Plain => None,
    };
    link.unwrap_or_else(|| id.to_string().into())
}

pub fn csv(visit: &Visit, _: &Heap) -> Result<Page> {
    let rows = sql::query(shared_heap(visit)?, visit.address.require("q")?, MOST_CSV_ROWS, Some(CSV_LIMITS))?;
    ensure!(
        !rows.cut,
        "the result has more than {} rows or {} of text; `rjvm-analyze sql --format json` has no such limit",
        number(MOST_CSV_ROWS as u64),
        bytes(CSV_LIMITS.all_bytes as u64)
    );
    // Without the byte order mark, Excel doesn't read UTF-8. Without quotes, a semicolon may start a cell.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer("\u{feff}".as_bytes().to_vec());
    writer.write_record(rows.columns.iter().map(|title| as_text(title)))?;
    for row in &rows.rows {
        writer.write_record(row.iter().zip(&rows.meanings).map(|(value, meaning)| match (value, value.as_i64()) {
            (_, Some(address)) if *meaning == Meaning::Address => format!("0x{address:x}"),
            (Value::Null, _) => String::new(),
            (Value::String(text), _) => as_text(text),
            (number, _) => number.to_string(),
        }))?;
    }
    let header = Some(("Content-Disposition", "attachment; filename=\"query.csv\"".into()));
    Ok(Page { header, ..Page::new("text/csv", String::from_utf8(writer.into_inner()?)?) })
}

/// A spreadsheet would run a text that starts like a formula, and turn `007` or `1-2` into a number or a date.
fn as_text(text: &str) -> String {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let is_figures = start.contains(|c: char| c.is_ascii_digit())
        && start.chars().all(|c| c.is_ascii_digit() || " .,:/-+%eE".contains(c));
    if is_figures || start.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

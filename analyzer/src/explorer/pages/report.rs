//! The pages that are documents of `report`, with links and with the explorer's table.

use anyhow::Result;
use maud::{Markup, Render, html};

use crate::analysis::finalizers::Finalizers;
use crate::explorer::address::Address;
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::heap::Heap;
use crate::report::View;
use crate::report::document::{Cell, Document};
use crate::report::html::{Host, is_continued};

pub fn report(visit: &Visit) -> Page {
    let mut document = document(&visit.explorer.report);
    if let Some(heap) = &visit.explorer.heap {
        document.heading("Go deeper");
        document.figure(|| go_deeper(visit, heap));
    }
    layout::page(visit, "Memory report", document.html_in(visit))
}

pub fn finalizers(visit: &Visit, heap: &Heap) -> Result<Page> {
    Ok(layout::page(visit, "Finalizers", document(&Finalizers::of(heap, usize::MAX)).html_in(visit)))
}

fn go_deeper(visit: &Visit, heap: &Heap) -> Markup {
    let explorer = visit.explorer;
    let suspects = explorer.report.suspects().iter().zip(1..);
    let suspects = suspects.filter_map(|(suspect, rank)| Some((rank, heap.find(suspect.address.as_ref()?).ok()?)));
    html! {
        ul {
            @for (rank, object) in suspects { li {
                "Suspect " (rank) ": open " (links::object(heap, object)) ", or see "
                a href=(links::at("dominators", heap, object)) { "what it retains" } " and "
                a href=(links::at("paths", heap, object)) { "what keeps it alive" } "."
            } }
            @if explorer.older.is_some() { li { a href=(Address::to("growth")) { "See what grew between the dumps." } } }
            li { a href="owners" { "See the whole heap by owner." } }
            @if heap.facts.has_allocation_traces { li { a href="sites" { "See which lines allocated it." } } }
        }
    }
}

fn document(view: &impl View) -> Document {
    let mut document = Document::for_page();
    view.show(&mut document);
    document
}

impl Host for Visit<'_> {
    fn cell(&self, cell: &Cell) -> Markup {
        links::cell(self, cell).render()
    }

    fn table(&self, number: usize, titles: &[String], rows: &[Vec<Cell>]) -> Markup {
        table(self, &format!("table{number}"), titles, rows)
    }
}

fn table(visit: &Visit, name: &str, titles: &[String], rows: &[Vec<Cell>]) -> Markup {
    // A row that only continues another stays with that one.
    let groups: Vec<&[Vec<Cell>]> = rows.chunk_by(|_, next| is_continued(next)).collect();
    let mut table = Table::of(name, &groups);
    for (at, title) in titles.iter().enumerate() {
        let show = move |group: &&&[Vec<Cell>]| {
            let cells = group.iter().filter_map(|row| row.get(at)).filter(|cell| !cell.text.is_empty());
            Phrase::lines(cells.map(|cell| links::cell(visit, cell)))
        };
        table = match title.strip_prefix('>') {
            Some(title) => {
                table.number(title, move |group| group[0].get(at).map_or(0.0, |cell| magnitude(&cell.text)), show)
            }
            None => table.text(title, show),
        };
    }
    table.show(visit)
}

/// The value of a number as [`crate::units`] writes it, such as `~1,024` or `+3.5 MB/min`.
fn magnitude(text: &str) -> f64 {
    // A range counts by its start, and a time left that is "none" or "at most" something starts now.
    if text == "none" || text.starts_with("at most ") {
        return 0.0;
    }
    let text = text.split(" to ").next().unwrap_or_default().trim_start_matches('~').replace([',', '%'], "");
    let (number, units) = text.split_once(' ').unwrap_or((&text, ""));
    let (unit, period) = units.split_once('/').unwrap_or((units, ""));
    let factor = |unit: &str| match unit {
        "KB" => 1024.0,
        "MB" => 1024_f64.powi(2),
        "GB" => 1024_f64.powi(3),
        "TB" => 1024_f64.powi(4),
        "ms" => 0.001,
        "min" => 60.0,
        "h" => 3600.0,
        "day" | "days" => 86400.0,
        _ => 1.0,
    };
    number.parse().map_or(f64::NEG_INFINITY, |number: f64| number * factor(unit) / factor(period))
}

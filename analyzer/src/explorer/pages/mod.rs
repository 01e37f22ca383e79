//! The pages, and the table that finds them by name.

mod classes;
mod contents;
mod dominators;
mod loaders;
mod object;
mod owners;
mod paths;
mod report;
mod roots;
mod search;
mod sites;
mod sql;
mod threads;
mod waste;

use anyhow::{Context, Result};
use maud::html;

use super::http::Page;
use super::{Explorer, Visit, layout};
use crate::analysis::histogram::Grouping;
use crate::heap::Heap;

pub struct View {
    pub name: &'static str,
    /// Empty for one that is not in the menu.
    title: &'static str,
    show: fn(&Visit, &Heap) -> Result<Page>,
}

const fn view(name: &'static str, title: &'static str, show: fn(&Visit, &Heap) -> Result<Page>) -> View {
    View { name, title, show }
}

pub const VIEWS: &[View] = &[
    view("report", "Report", |visit, _| Ok(report::report(visit))),
    view("owners", "Owners", owners::owners),
    view("growth", "Growth", owners::growth),
    view("dominators", "Dominators", dominators::dominators),
    view("histogram", "Histogram", classes::histogram),
    view("sites", "Sites", sites::sites),
    view("stacks", "Stacks", sites::stacks),
    view("threads", "Threads", threads::threads),
    view("loaders", "Loaders", loaders::loaders),
    view("reachability", "Roots", roots::roots),
    view("finalizers", "Finalizers", report::finalizers),
    view("waste", "Waste", waste::waste),
    view("sql", "SQL", sql::sql),
    view("sql.csv", "", sql::csv),
    view("search", "", search::search),
    view("strings", "", search::strings),
    view("object", "", object::object),
    view("text", "", object::text),
    view("paths", "", paths::paths),
    view("class", "", classes::class),
    view("field", "", classes::field),
    view("boot-loader", "", loaders::boot_loader),
    view("owned", "", owners::owned),
    view("site", "", sites::site),
];

impl View {
    pub fn menu_title(&self, explorer: &Explorer) -> Option<&'static str> {
        let is_offered = match self.name {
            "growth" => explorer.older.is_some(),
            "stacks" => explorer.heap.as_ref().is_some_and(|heap| heap.facts.has_allocation_traces),
            _ => !self.title.is_empty(),
        };
        is_offered.then_some(self.title)
    }
}

pub fn show(visit: &Visit) -> Page {
    let view = VIEWS.iter().find(|view| view.name == visit.address.view);
    let page = crate::catch(|| match (view.context("there is no such page")?, &visit.explorer.heap) {
        (view, Some(heap)) => (view.show)(visit, heap),
        (View { name: "report", .. }, None) => Ok(report::report(visit)),
        (_, None) => anyhow::bail!("this page needs a heap dump"),
    });
    page.unwrap_or_else(|error| {
        let body = html! { (layout::problem(&error)) p { a href="report" { "Go to the report" } } };
        Page { status: if view.is_some() { 400 } else { 404 }, ..layout::page(visit, "Nothing to show", body) }
    })
}

/// Works out the slow summaries before anyone asks, those that are asked for soonest first.
pub fn prepare(explorer: &Explorer) {
    let Some(heap) = &explorer.heap else { return };
    classes::summed(explorer, heap, Grouping::Class, None);
    sites::all_shares(explorer, heap);
    waste::found(explorer, heap);
    classes::summed(explorer, heap, Grouping::Package, None);
    classes::summed(explorer, heap, Grouping::Loader, None);
}

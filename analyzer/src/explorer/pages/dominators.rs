//! One level of the dominator tree.

use anyhow::Result;
use maud::{Markup, html};

use super::{contents, object};
use crate::explorer::folding::{self, Folded, Row};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::{ObjectId, Reachability};
use crate::heap::collections::Role;
use crate::heap::{Heap, task};
use crate::units::{bytes, percent};

/// So many of the nearest dominators are shown above an object.
const MOST_ANCESTORS: usize = 12;

pub fn dominators(visit: &Visit, heap: &Heap) -> Result<Page> {
    let Some(id) = visit.address.get("id") else {
        let whole = heap.retained(ObjectId::NONE) - heap.total(Reachability::Unreachable).bytes;
        let body = html! {
            p.hint { "An object retains what would be freed with it. Click a retained size to see what that is made of." }
            (level(visit, heap, ObjectId::NONE, whole))
        };
        return Ok(layout::page(visit, "Dominators", body));
    };
    let object = heap.find(id)?;
    let here = links::at("dominators", heap, object);
    let collection = collection_of(heap, object);
    let entries = collection.filter(|_| visit.address.get("parts").is_none());
    let body = html! {
        (object::tabs(visit, heap, object))
        (ancestors(heap, object))
        (object::sharing(visit, heap, object))
        @match entries.and_then(|collection| Some((collection, contents::entries(visit, heap, collection, true)?))) {
            Some((collection, entries)) => {
                p.hint {
                    "This is shown as the contents of " (links::described(heap, collection)) ". "
                    a href=(here.with("parts", "yes")) { "Show its internal parts" }
                }
                (entries)
            },
            None => {
                @if collection.is_some() { p.hint { a href=(here) { "Show its contents" } } }
                (level(visit, heap, object, heap.retained(object)))
            },
        }
    };
    Ok(layout::page(visit, &format!("Retained by {}", links::object_name(heap, object)), body))
}

/// The collection that the object is, or whose array it is.
fn collection_of(heap: &Heap, object: ObjectId) -> Option<ObjectId> {
    let is_readable =
        |collection: &ObjectId| heap.contents(*collection, 1).is_some_and(|first| !first.entries.is_empty());
    if heap.role(heap.class_id(object)) != Role::ObjectArray {
        return Some(object).filter(is_readable);
    }
    let holder = heap.parent(object).filter(is_readable)?;
    let label = heap.label(holder, object, heap.slot_between(holder, object));
    heap.leads_inside(heap.role(heap.class_id(holder)), label, Role::ObjectArray).then_some(holder)
}

fn ancestors(heap: &Heap, object: ObjectId) -> Markup {
    let mut chain: Vec<_> =
        std::iter::successors(Some(object), |&below| heap.dominator(below)).take(MOST_ANCESTORS).collect();
    chain.reverse();
    html! { ol.path {
        li.root { a href="dominators" { "The whole heap" } @if heap.dominator(chain[0]).is_some() { " …" } }
        @for link in chain { li {
            b { (bytes(heap.retained(link))) } " "
            (Phrase::link(links::object_name(heap, link), links::at(if link == object { "object" } else { "dominators" }, heap, link)))
        } }
    } }
}

fn level(visit: &Visit, heap: &Heap, parent: ObjectId, whole: u64) -> Markup {
    let slot = |child: ObjectId| (heap.parent(child) == Some(parent)).then(|| heap.slot_between(parent, child));
    let folded = Folded::new(visit, heap, "children", || {
        task::advance("Reading the objects", 0, 0);
        let children = heap.dominated(parent).into_iter();
        children.map(|child| (child, folding::likeness((folding::kind(heap, child), slot(child))))).collect()
    });
    if folded.rows.is_empty() {
        return html! { p { "It retains no other object." } };
    }
    let retained = |row: &&Row| match row.count {
        1 if row.retained > row.shallow => Phrase::link(bytes(row.retained), links::at("dominators", heap, row.object)),
        1 => bytes(row.retained).into(),
        _ => Phrase::link(bytes(row.retained), folded.members(row)),
    };
    let mut table = Table::of("children", &folded.rows)
        .number("Retained", |row| row.retained as f64, retained)
        .sorted()
        .number("Share", |row| row.retained as f64, |row| percent(row.retained, whole).into())
        .with_bars(whole)
        .bytes("Shallow", |row| row.shallow);
    if parent != ObjectId::NONE {
        table = table.text("Field", |row| match slot(row.object) {
            Some(slot) => links::label(heap.label(parent, row.object, slot)),
            None => Phrase::note("(indirect)"),
        });
    }
    table = table.text("Object", |row| folded.name(row));
    // What several roots share is at the top, where only its holder tells one map from another.
    if parent == ObjectId::NONE {
        table = table.text("Held by", |row| match row.count {
            1 if heap.parent(row.object).is_some() => links::holder(heap, row.object),
            _ => Phrase::default(),
        });
    }
    html! { (folded.notice()) (table.show(visit)) }
}

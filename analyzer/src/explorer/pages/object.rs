//! One object: what it is, what it holds, and what holds it.

use anyhow::{Context, Result, ensure};
use maud::{Markup, html};

use super::{contents, loaders, owners, sites, threads};
use crate::analysis::sharing::{SharedPart, Sharing};
use crate::analysis::threads::RootFacts;
use crate::explorer::address::Address;
use crate::explorer::folding::{self, Folded};
use crate::explorer::http::Page;
use crate::explorer::phrase::{Phrase, with_lines};
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::{ObjectId, Slot};
use crate::heap::values::Value;
use crate::heap::{Heap, task};
use crate::units::{bytes, count, number, seconds};

/// Characters of the object's own text. The whole of it is a click away.
const OWN_TEXT: usize = 4096;
const LONGEST_TEXT: u64 = 200_000_000;
/// An object may be a root thousands of times, and have as many shared parts.
const MOST_ROOTS: usize = 8;
const MOST_PARTS: usize = 3;

pub fn object(visit: &Visit, heap: &Heap) -> Result<Page> {
    let object = heap.find(visit.address.require("id")?)?;
    let thread = heap.facts.threads.iter().position(|thread| thread.object == object);
    let title = match thread {
        Some(_) => format!("Thread \"{}\" {}", heap.whole_thread_name(object), links::hex(heap, object)),
        None => links::object_name(heap, object),
    };
    let body = html! {
        (tabs(visit, heap, object))
        (facts(visit, heap, object))
        (sharing(visit, heap, object))
        (own_text(heap, object))
        @if let Some(thread) = thread { (threads::stack(visit, heap, thread, "Stack")) }
        (referrers(visit, heap, object))
        (contents::of(visit, heap, object))
        (fields(visit, heap, object))
        @if heap.is_a(object, "java.lang.ClassLoader") { (loaders::defined(visit, heap, object)) }
    };
    Ok(layout::page(visit, &title, body))
}

/// The whole of a text, as a plain file.
pub fn text(visit: &Visit, heap: &Heap) -> Result<Page> {
    let object = heap.find(visit.address.require("id")?)?;
    ensure!(
        heap.size(object).is_none_or(|length| length <= LONGEST_TEXT),
        "a browser can't show more than {} characters; in SQL, substr(string(id), start, length) gives a part",
        number(LONGEST_TEXT)
    );
    Ok(Page::new("text/plain", heap.readable(object, 0..usize::MAX).context("that object has no text")?))
}

/// The views of one object.
pub fn tabs(visit: &Visit, heap: &Heap, object: ObjectId) -> Markup {
    let views = [("Object", "object"), ("What it retains", "dominators"), ("What keeps it alive", "paths")];
    links::tabs(visit, views.map(|(title, view)| (title, links::at(view, heap, object))))
}

fn facts(visit: &Visit, heap: &Heap, object: ObjectId) -> Markup {
    let (origin, roots) = (heap.origin(object), heap.roots_of(object));
    let class = heap.as_class(object).unwrap_or_else(|| heap.class_id(object));
    let has_text = heap.is_text(object) || heap.class(object).is_array();
    html! { dl {
        dt { "Class" } dd { (links::class(&heap.classes()[class].name)) }
        @if let Some(literal) = heap.literal(object, OWN_TEXT).filter(|_| !has_text) { dt { "Value" } dd { (Phrase::value(literal)) } }
        @if let Some(size) = heap.size(object) { dt { @if has_text { "Length" } @else { "Size" } } dd { (number(size)) } }
        dt { "Retained" } dd {
            a href=(links::at("dominators", heap, object)) { (bytes(heap.retained(object))) }
            span.note { ", of which " (bytes(heap.shallow(object))) " shallow" }
        }
        dt { "Reachability" } dd { (links::reachability(heap.reachability(object))) }
        @if heap.owner(object) != 0 && heap.parent(object).is_some() { dt { "Held by" } dd { (links::holder(heap, object)) } }
        @if let Some(dominator) = heap.dominator(object) { dt { "Dominator" } dd { (links::object(heap, dominator)) } }
        @if !roots.is_empty() { dt { "GC root" } dd {
            (Phrase::lines(roots.iter().take(MOST_ROOTS).map(|root| links::root(visit, &RootFacts::of(heap, root)))))
            @if roots.len() > MOST_ROOTS {
                br; a href=(Address::to("reachability").with("roots.filter", links::hex(heap, object))) { "and " (number((roots.len() - MOST_ROOTS) as u64)) " more" }
            }
        } }
        @if let Some((from, to)) = origin.born {
            dt { "Born" } dd { (seconds(from as f64 / 1e3)) " to " (seconds(to as f64 / 1e3)) " into the run" }
        }
        @if origin.stack != 0 { dt { "Allocated at" } dd { (sites::origin(heap, origin.stack)) } }
        dt { "Id in SQL" } dd { (object.0) }
    } }
}

/// Says why the report may give the object far more bytes than it retains.
pub fn sharing(visit: &Visit, heap: &Heap, object: ObjectId) -> Markup {
    let sharing = visit.explorer.lists.get(&format!("sharing {}", object.0), || Sharing::of(heap, object));
    let Some(Sharing { owned_bytes, is_exact, parts }) = &*sharing else { return html! {} };
    let other_holder = |shared: &SharedPart| match shared.other_holder {
        Some((holder, slot)) if slot != Slot::LOCAL => {
            links::object(heap, holder) + ", in " + links::label(heap.label(holder, shared.part, slot))
        }
        thread => {
            let root = heap.root_of(shared.part, thread.map(|(thread, _)| thread));
            root.map_or_else(|| "a GC root".into(), |root| links::root(visit, &RootFacts::of(heap, root)))
        }
    };
    html! { .notice {
        "It holds " @if !is_exact { "at least " } b { (bytes(*owned_bytes)) } ", but retains only " (bytes(heap.retained(object)))
        ", because something else holds the rest too. The report and " a href=(owners::page_of(visit, heap, object)) { "Owners" }
        " count shared objects under their most lasting holder."
        @for shared in parts.iter().take(MOST_PARTS) {
            br; "Its " (links::object(heap, shared.part)) ", which retains " (bytes(heap.retained(shared.part)))
            ", is also held by " (other_holder(shared)) "."
        }
    } }
}

fn own_text(heap: &Heap, object: ObjectId) -> Markup {
    let Some(text) = heap.readable(object, 0..OWN_TEXT + 1).filter(|_| !heap.is_redacted()) else { return html! {} };
    let is_bytes = heap.class(object).name == "byte[]";
    // Bytes that are no text are in the table, with what can be read of them.
    if is_bytes && !links::is_legible(&text) {
        return html! {};
    }
    let is_cut = if is_bytes { text.len() } else { text.encode_utf16().count() } > OWN_TEXT;
    html! {
        h2 { @if is_bytes { "As UTF-8 text" } @else { "Text" } }
        pre.text { "\n" (with_lines(text.trim_end_matches('\0'))) @if is_cut { "…" } }
        @if is_cut { p { a href=(links::at("text", heap, object)) { "Show the whole text" } } }
    }
}

pub fn retained(heap: &Heap, value: Value) -> Option<u64> {
    if let Value::Object(target) = value { Some(heap.retained(target)) } else { None }
}

pub fn fields(visit: &Visit, heap: &Heap, object: ObjectId) -> Markup {
    let fields = heap.fields(object);
    let table = Table::of("fields", &fields)
        .bytes("Retained", |(_, field, bits)| retained(heap, heap.value(field.kind, *bits)))
        .text("Field", |(owner, field, _)| links::field(&heap.classes()[*owner], &field.name))
        .text("Value", |(_, field, bits)| links::value(heap, heap.value(field.kind, *bits)));
    if heap.as_class(object).is_some() {
        return table.section(visit, "Static fields");
    }
    if fields.iter().all(|(owner, ..)| *owner == heap.class_id(object)) {
        return table.section(visit, "Fields");
    }
    table.text("Declared in", |(owner, ..)| links::class(&heap.classes()[*owner].name)).section(visit, "Fields")
}

/// Each field of `source` that refers to `target`.
pub fn fields_between(heap: &Heap, source: ObjectId, target: ObjectId) -> Phrase {
    let mut slots = vec![heap.slot_between(source, target)];
    if !heap.class(source).is_array() && !slots[0].is_implied() {
        let recorded = heap.edges(source).take_while(|(_, slot)| !slot.is_implied());
        slots = recorded.filter(|&(held, _)| held == target).map(|(_, slot)| slot).collect();
    }
    Phrase::list(slots.into_iter().map(|slot| links::label(heap.label(source, target, slot))))
}

fn referrers(visit: &Visit, heap: &Heap, object: ObjectId) -> Markup {
    let folded = Folded::new(visit, heap, "referrers", || {
        let sources = heap.referrers(object).enumerate().map(|(at, source)| {
            task::step("Reading the referrers", at, 0);
            (source, folding::likeness((folding::kind(heap, source), heap.slot_between(source, object))))
        });
        sources.collect()
    });
    let total: u64 = folded.rows.iter().map(|row| u64::from(row.count)).sum();
    let table = Table::of("referrers", &folded.rows)
        .bytes("Retained", |row| row.retained)
        .sorted()
        .text("Strength", |row| heap.slot_between(row.object, object).strength().name().into())
        .text("Field", |row| fields_between(heap, row.object, object))
        .text("Referrer", |row| folded.name(row))
        .brief();
    html! { (table.section(visit, &format!("Referred to by {}", count(total, "object")))) (folded.notice()) }
}

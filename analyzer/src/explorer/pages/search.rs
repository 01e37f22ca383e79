//! The one search box: an address, a class, a field, a thread, a line of code, or text.

use anyhow::Result;
use maud::{Markup, html};

use super::classes;
use crate::analysis::strings;
use crate::explorer::address::Address;
use crate::explorer::folding::{self, Folded, Row};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::heap::values::escaped;
use crate::units::{count, number};

const MOST_MATCHES: usize = 100_000;
/// Characters shown on each side of a match.
const CONTEXT: usize = 60;
/// In a heap of more objects, names that match don't wait for the search of all text.
const QUICKLY_SEARCHED: usize = 1_000_000;

pub fn search(visit: &Visit, heap: &Heap) -> Result<Page> {
    let text = visit.address.get("q").unwrap_or_default().trim();
    if text.is_empty() {
        return Ok(empty(visit));
    }
    // `Cart@7ff000a8` and `Cart 0x7ff000a8` are how other tools and our own write an object.
    let id = text.rsplit(['@', ' ']).next().unwrap_or(text);
    let object = heap.find(id).ok();
    let is_address = |object: &ObjectId| {
        id.to_lowercase().trim_start_matches("0x").trim_start_matches('0') == format!("{:x}", heap.address(*object))
    };
    if let Some(object) = object.filter(is_address) {
        return Ok(Page::redirect(links::at("object", heap, object).to_string()));
    }
    let object = object.filter(|_| id == text);
    let names = names(visit, heap, &text.replace('/', ".").to_lowercase());
    let has_names = !names.0.is_empty();
    let body = html! {
        @if let Some(object) = object { p { "That number stands for " (links::described(heap, object)) "." } }
        @else if text.to_lowercase().starts_with("0x") { p { "The dump has no object at that address." } }
        (names)
        @if has_names && heap.facts.objects > QUICKLY_SEARCHED {
            h2 { "Text" }
            p { a href=(Address::to("strings").with("q", text)) { "Search the heap's text too" } }
        } @else {
            @if !has_names { p.hint { "No class, field, thread or line has that in its name." } }
            (texts(visit, heap, text))
        }
    };
    Ok(layout::page(visit, &format!("Search for {text}"), body))
}

pub fn strings(visit: &Visit, heap: &Heap) -> Result<Page> {
    Ok(match visit.address.get("q") {
        Some(text) => layout::page(visit, &format!("Text that contains {text}"), texts(visit, heap, text)),
        None => empty(visit),
    })
}

fn empty(visit: &Visit) -> Page {
    layout::page(
        visit,
        "Search",
        html! { p { "Type an address, a part of a class's or a field's name, or text that the heap may hold." } },
    )
}

/// `wanted` is in lower case.
fn names(visit: &Visit, heap: &Heap, wanted: &str) -> Markup {
    let matches = |name: &str| name.to_lowercase().contains(wanted);
    let all = heap.classes();
    let found: Vec<_> = all.iter().skip(1).filter(|(_, class)| matches(&class.name)).map(|(id, _)| id).collect();

    // In `Cart.lines`, the part before the last dot is the end of the class's name.
    let (of_class, field_name) = wanted.rsplit_once('.').unwrap_or(("", wanted));
    let mut fields = Vec::new();
    for (_, class) in all.iter().filter(|(_, class)| class.stable_name().to_lowercase().ends_with(of_class)) {
        let own =
            class.fields.iter().map(|field| (field, false)).chain(class.statics.iter().map(|field| (field, true)));
        for (field, is_static) in own.filter(|(field, _)| !field.name.starts_with('<')) {
            if !field_name.is_empty() && field.name.to_lowercase().contains(field_name) {
                // The user's own come first.
                fields.push((!heap.application().owns(&class.name), class.stable_name(), &field.name, is_static));
            }
        }
    }
    fields.sort_unstable();
    fields.dedup();
    let fields = Table::of("fields", &fields)
        .text("Kind", |&&(.., is_static)| if is_static { "static" } else { "instance" }.into())
        .text("Field", |&&(_, class, name, _)| Phrase::link(format!("{class}.{name}"), links::field_page(class, name)));

    let threads = heap.facts.threads.iter().map(|thread| thread.object);
    let threads: Vec<_> =
        threads.filter(|&thread| matches(&heap.whole_thread_name(thread).replace('/', "."))).collect();
    let threads = Table::of("threads", &threads)
        .bytes("Retained", |&&thread| heap.retained(thread))
        .sorted()
        .text("Thread", |&&thread| links::described(heap, thread));

    // Each line of a class that matches would only repeat that class.
    let lines = heap.stacks().frames.iter().filter(|frame| !matches(&frame.class) && matches(&frame.to_string()));
    let lines: Vec<_> = lines.collect();
    let lines = Table::of("lines", &lines).text("Line", |frame| links::frame(heap, frame));
    html! {
        (classes::list(visit, heap, "classes", &found).brief().section(visit, "Classes"))
        (fields.brief().section(visit, "Fields"))
        (threads.brief().section(visit, "Threads"))
        (lines.brief().section(visit, "Lines of code"))
    }
}

fn texts(visit: &Visit, heap: &Heap, wanted: &str) -> Markup {
    let matches =
        visit.explorer.lists.get(&format!("text {wanted}"), || strings::search(heap, wanted, MOST_MATCHES + 1));
    let listed = &matches[..matches.len().min(MOST_MATCHES)];
    // Copies of a text in one place are alike.
    let folded = Folded::new(visit, heap, "texts", || {
        listed.iter().map(|found| (found.object, folding::likeness((found.hash, heap.owner(found.object))))).collect()
    });
    let object = |row: &&Row| if row.count == 1 { links::object(heap, row.object) } else { folded.unfolding(row) };
    let table = Table::of("texts", &folded.rows)
        .bytes("Retained", |row| row.retained)
        .sorted()
        .text("Text", |row| excerpt(&strings::piece_with(heap, row.object, wanted).unwrap_or_default(), wanted))
        .text("Object", object)
        .text("Held by", |row| links::holder(heap, row.object));
    html! {
        h2 { "Text" }
        p.hint {
            @if matches.len() > MOST_MATCHES { "More than " (number(MOST_MATCHES as u64)) " objects contain it, and only so many are listed." }
            @else { "It is in " (count(matches.len() as u64, "object")) "." }
            " Strings, builders and arrays of characters or bytes are searched, and case matters."
        }
        (folded.notice())
        @if !matches.is_empty() { (table.show(visit)) }
    }
}

/// The first match, with the text around it.
fn excerpt(text: &str, wanted: &str) -> Phrase {
    let (before, after) = text.split_once(wanted).unwrap_or((text, ""));
    // The unused end of a buffer is no text.
    let after = after.trim_end_matches('\0');
    let start = before.char_indices().nth_back(CONTEXT).map_or(0, |(at, _)| at);
    let end = after.char_indices().nth(CONTEXT).map_or(after.len(), |(at, _)| at);
    let dots = |is_cut: bool| Phrase::note(if is_cut { "…" } else { "" });
    let text = Phrase::value(escaped(&before[start..]))
        + Phrase::mark(escaped(wanted))
        + Phrase::value(escaped(&after[..end]));
    dots(start > 0) + text + dots(end < after.len())
}

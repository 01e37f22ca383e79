//! How each kind of thing is written and where it leads, the same on every page.

use std::collections::hash_map::Entry;

use maud::{Markup, html};
use rjvm_hprof::BasicType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Visit;
use super::address::Address;
use super::phrase::Phrase;
use crate::analysis::threads::RootFacts;
use crate::dump::classes::{Class, ClassId};
use crate::graph::model::{Frame, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::values::{Label, Value, escaped};
use crate::report::document::{Cell, Link};
use crate::report::html::section;
use crate::report::views::{class_in_words, root_facts};
use crate::units::number;

/// Characters of a text that a list shows, and of one that is a field of what it shows.
const PREVIEW: usize = 120;
const FIELD_PREVIEW: usize = 32;
const FIELDS_IN_PREVIEW: usize = 3;

pub fn hex(heap: &Heap, object: ObjectId) -> String {
    format!("0x{:x}", heap.address(object))
}

/// A view of one object.
pub fn at(view: &str, heap: &Heap, object: ObjectId) -> Address {
    Address::to(view).with("id", hex(heap, object))
}

pub fn object_name(heap: &Heap, object: ObjectId) -> String {
    let class = heap.as_class(object);
    let name = &heap.classes()[class.unwrap_or_else(|| heap.class_id(object))].name;
    format!("{} {}", class_in_words(name, class.is_some()), hex(heap, object))
}

/// `Cart$Line` for `com.acme.Cart$Line`.
pub fn simple_name(class: &str) -> &str {
    let stable = crate::dump::classes::stable_name(class);
    stable.rsplit_once('.').map_or(stable, |(_, name)| name)
}

pub fn object(heap: &Heap, object: ObjectId) -> Phrase {
    Phrase::link(object_name(heap, object), at("object", heap, object))
}

/// The object, after its value if it has one, and before what else tells it from others.
pub fn described(heap: &Heap, target: ObjectId) -> Phrase {
    match heap.literal(target, PREVIEW) {
        Some(literal) => Phrase::value(literal) + " " + object(heap, target),
        None => {
            object(heap, target)
                + summary(heap, target).map_or_else(Phrase::default, |text| Phrase::note(format!(" {text}")))
        }
    }
}

pub fn value(heap: &Heap, value: Value) -> Phrase {
    match value {
        Value::Object(target) => described(heap, target),
        Value::Null => Phrase::note("null"),
        other => Phrase::value(other.to_string()),
    }
}

fn summary(heap: &Heap, object: ObjectId) -> Option<String> {
    let class = heap.class(object);
    if heap.as_class(object).is_some() {
        return None;
    }
    if let Some((element, length, _)) = class.is_array().then(|| heap.array(object)).flatten() {
        let start = (element == BasicType::Byte).then(|| heap.readable(object, 0..PREVIEW / 2)).flatten();
        let text = start.filter(|start| is_legible(start)).map(|start| format!(", \"{}\"", escaped(&start)));
        let more = if text.is_some() && length as usize > PREVIEW / 2 { "..." } else { "" };
        return Some(format!("length {}{}{more}", number(length.into()), text.unwrap_or_default()));
    }
    if let Some(size) = heap.shown_size(object) {
        return Some(format!("size {}", number(size)));
    }
    if heap.is_a(object, "java.lang.Thread") {
        return Some(format!("\"{}\"", heap.whole_thread_name(object)));
    }
    if heap.is_redacted() || (class.platform && heap.role(heap.class_id(object)) != Role::Node) {
        return None;
    }
    let fields = heap.fields(object).into_iter().filter(|(_, field, _)| !class.platform || field.name != "hash");
    let shown = fields.filter_map(|(_, field, bits)| {
        let text = match heap.value(field.kind, bits) {
            Value::Object(target) => heap.literal(target, FIELD_PREVIEW)?,
            Value::Null => return None,
            other => other.to_string(),
        };
        Some(format!("{}={text}", field.name))
    });
    let shown: Vec<String> = shown.take(FIELDS_IN_PREVIEW).collect();
    (!shown.is_empty()).then(|| format!("{{{}}}", shown.join(", ")))
}

/// Whether bytes that were decoded as UTF-8 are text. The last character may have been cut.
pub fn is_legible(text: &str) -> bool {
    let text = text.trim_end_matches(['\0', char::REPLACEMENT_CHARACTER]);
    let is_noise = |c: char| c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    !text.is_empty() && !text.contains(is_noise)
}

pub fn class_page(name: &str) -> Address {
    Address::to("class").with("name", name)
}

pub fn class(name: &str) -> Phrase {
    Phrase::link(name, class_page(name))
}

pub fn loader(heap: &Heap, loader: ObjectId) -> Phrase {
    match loader.some() {
        Some(loader) => object(heap, loader),
        None => Phrase::link("<boot loader>", Address::to("boot-loader")),
    }
}

pub fn reachability(level: Reachability) -> Phrase {
    Phrase::link(level.name(), Address::to("histogram").with("reachability", level.name()))
}

pub fn field_page(class: &str, name: &str) -> Address {
    Address::to("field").with("class", class).with("name", name)
}

pub fn field(class: &Class, name: &str) -> Phrase {
    label(Label { name, declared_in: Some(class).filter(|_| !name.starts_with('<')) })
}

pub fn label(label: Label) -> Phrase {
    match label.declared_in {
        Some(class) => Phrase::link(label.name, field_page(&class.name, label.name)),
        None => label.name.into(),
    }
}

/// `com.acme.Cart.lines`, or a remark in its place.
pub fn qualified_field(name: &str) -> Phrase {
    match name.rsplit_once('.') {
        Some((class, field)) => Phrase::link(name, field_page(class, field)),
        None => Phrase::note(name),
    }
}

/// The nearest field above the object.
pub fn holder(heap: &Heap, object: ObjectId) -> Phrase {
    match heap.reachability(object) {
        Reachability::Strong => qualified_field(&heap.holding_field(object)),
        level => Phrase::note(format!("({})", level.name())),
    }
}

/// It leads to what the line allocated, if the dump says so, and otherwise to its class.
pub fn frame(heap: &Heap, frame: &Frame) -> Phrase {
    let line = frame.to_string();
    let page = if heap.facts.has_allocation_traces { line_page(&line) } else { class_page(&frame.class) };
    Phrase::link(line, page)
}

fn line_page(line: &str) -> Address {
    Address::to("site").with("at", line)
}

pub fn root(visit: &Visit, root: &RootFacts) -> Phrase {
    prose(visit, &root_facts(root))
}

/// The names that text may mention.
struct Names {
    classes: FxHashMap<String, ClassId>,
    /// None where classes of several packages have the name.
    simple: FxHashMap<String, Option<ClassId>>,
    /// None where several threads have the name.
    threads: FxHashMap<String, Option<ObjectId>>,
    /// Those that have a page.
    lines: FxHashSet<String>,
}

impl Names {
    fn of(heap: &Heap) -> Self {
        let (mut classes, mut simple, mut threads) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (id, class) in heap.classes().iter() {
            if let Entry::Vacant(new) = classes.entry(class.stable_name().to_owned()) {
                new.insert(id);
                let known = simple.entry(simple_name(&class.name).to_owned());
                known.and_modify(|known| *known = None).or_insert(Some(id));
            }
        }
        for thread in &heap.facts.threads {
            let known = threads.entry(heap.thread_name(thread.object));
            known.and_modify(|known| *known = None).or_insert(Some(thread.object));
        }
        let frames = heap.stacks().frames.iter().filter(|_| heap.facts.has_allocation_traces);
        Self { classes, simple, threads, lines: frames.map(Frame::to_string).collect() }
    }

    fn class<'a>(&self, heap: &'a Heap, name: &str) -> Option<&'a Class> {
        // `Thread` or `Error` may be a plain word, and `HashMap` is not.
        let has_humps = name.chars().filter(char::is_ascii_uppercase).count() > 1 && name.contains(char::is_lowercase);
        let by_simple_name = || *self.simple.get(name).filter(|_| has_humps)?;
        let exact = self.classes.get(crate::dump::classes::stable_name(name)).copied();
        Some(&heap.classes()[exact.or_else(by_simple_name)?])
    }

    /// The link for what `text` starts with, if that is a name, and the length of the name or else of the word.
    fn link(&self, heap: &Heap, text: &str) -> (Option<Address>, usize) {
        if let Some((name, _)) = text.strip_prefix('"').and_then(|rest| rest.split_once('"'))
            && let Some(thread) = self.threads.get(name)
        {
            let alike = || Address::to("threads").with("named", name);
            return (Some(thread.map_or_else(alike, |thread| at("object", heap, thread))), name.len() + 2);
        }
        let is_in_name = |c: char| c.is_alphanumeric() || "_$.+[]<>".contains(c);
        let word = text[..text.find(|c| !is_in_name(c)).unwrap_or(text.len())].trim_end_matches('.');
        if word.is_empty() {
            return (None, text.chars().next().map_or(0, char::len_utf8));
        }
        if word.starts_with("0x") {
            return (heap.find(word).ok().map(|object| at("object", heap, object)), word.len());
        }
        let member = word.rsplit_once('.').and_then(|(class, member)| Some((self.class(heap, class)?, member)));
        let Some((class, member)) = member.filter(|_| !self.classes.contains_key(word)) else {
            return (self.class(heap, word).map(|class| class_page(&class.name)), word.len());
        };
        let place = text[word.len()..].strip_prefix('(').and_then(|rest| rest.split_once(')'));
        if let Some((place, _)) = place.filter(|(place, _)| !place.is_empty()) {
            let length = word.len() + place.len() + 2;
            // A log or a recording may name a line that no stack of the dump has.
            let line = &text[..length];
            return (Some(if self.lines.contains(line) { line_page(line) } else { class_page(&class.name) }), length);
        }
        let is_field = class.fields.iter().chain(&class.statics).any(|field| field.name == member);
        (Some(if is_field { field_page(&class.name, member) } else { class_page(&class.name) }), word.len())
    }
}

/// Links each address, class, field, line and quoted thread that the text names.
pub fn prose(visit: &Visit, text: &str) -> Phrase {
    let Some(heap) = &visit.explorer.heap else { return text.into() };
    let names = visit.explorer.summaries.get("names", || Names::of(heap));
    let (mut phrase, mut plain_from, mut at) = (Phrase::default(), 0, 0);
    while at < text.len() {
        let (link, length) = names.link(heap, &text[at..]);
        if let Some(link) = link {
            phrase = phrase + &text[plain_from..at] + Phrase::link(&text[at..at + length], link);
            plain_from = at + length;
        }
        at += length;
    }
    phrase + &text[plain_from..]
}

/// A cell of a document, such as the report.
pub fn cell(visit: &Visit, cell: &Cell) -> Phrase {
    let address = match &cell.link {
        Some(Link::Section(heading)) => return Phrase::link(&cell.text, section(heading)),
        None => return prose(visit, &cell.text),
        _ if visit.explorer.heap.is_none() => return prose(visit, &cell.text),
        Some(Link::Reachability(level)) => return reachability(*level),
        Some(Link::Object(id)) => Address::to("object").with("id", id),
        Some(Link::Class(name)) => class_page(name),
    };
    Phrase::link(&cell.text, address)
}

/// A row of links to other views of the same thing. The one that is being shown is marked.
pub fn tabs<'a>(visit: &Visit, tabs: impl IntoIterator<Item = (&'a str, Address)>) -> Markup {
    let current = visit.address.without_tables().to_string();
    html! { p.tabs { @for (title, address) in tabs {
        @let address = address.to_string();
        a href=(address) aria-current=[(address == current).then_some("page")] { (title) }
    } } }
}

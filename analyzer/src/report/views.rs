//! Each analysis as a document.

use super::document::{Block, Cell, Document, Hop, Link};
use crate::analysis::compare::Comparison;
use crate::analysis::dominators::{self, Dominators};
use crate::analysis::finalizers::Finalizers;
use crate::analysis::histogram::{Grouping, Histogram};
use crate::analysis::loaders::Loaders;
use crate::analysis::object::{Inspection, Shown};
use crate::analysis::paths::{CountedRoot, Paths};
use crate::analysis::reachability::Scopes;
use crate::analysis::sites::{Site, Sites};
use crate::analysis::threads::{RootFacts, ThreadFacts, Threads};
use crate::analysis::waste::{self, Waste};
use crate::analysis::{Brief, ClassAmount};
use crate::graph::model::{Amount, RootKind};
use crate::heap::paths::{Path, Step};
use crate::sql::Rows;
use crate::units::{bytes, count, number, percent, seconds, signed};

/// A result that can be shown. Its JSON is its serialization.
pub trait View: serde::Serialize {
    fn show(&self, page: &mut Document);
}

pub fn class_in_words(class: &str, is_class: bool) -> String {
    if is_class { format!("class {class}") } else { class.into() }
}

fn brief(object: &Brief) -> Cell {
    Cell::linked(
        format!("{} {}", class_in_words(&object.class, object.is_class), object.address),
        Link::Object(object.address.clone()),
    )
}

fn class(name: &str) -> Cell {
    Cell::linked(name, Link::Class(name.into()))
}

pub fn root_facts(root: &RootFacts) -> String {
    let thread = root
        .thread
        .as_ref()
        .filter(|_| root.kind != RootKind::Thread)
        .map_or(String::new(), |name| format!(" of thread \"{name}\""));
    let kind = match root.kind {
        RootKind::SystemClass => "a class that is never unloaded".into(),
        RootKind::Thread => format!("thread \"{}\"", root.thread.as_deref().unwrap_or_default()),
        RootKind::JniGlobal => "a JNI global".into(),
        RootKind::Jvm => "held by the JVM".into(),
        RootKind::StackLocal => "a local".into(),
        RootKind::JniLocal => "a JNI local".into(),
        RootKind::Monitor => "a monitor".into(),
        RootKind::Assumed => "assumed, as the dump lacks its roots".to_owned(),
    };
    format!("{kind}{thread}{}", root.frame.as_ref().map_or(String::new(), |frame| format!(" in {frame}")))
}

pub fn root_in_words(path: &Path) -> String {
    format!(
        "GC root: {}",
        root_facts(&RootFacts { kind: path.root, thread: path.thread.clone(), frame: path.frame.clone() })
    )
}

/// `holder` is the field to point at.
pub fn path(path: &Path, holder: Option<&str>) -> Block {
    let hop = |step: &Step| Hop {
        through: step.reference(),
        object: Cell::linked(
            format!("{} {}", class_in_words(&step.class, step.is_class), step.address),
            Link::Object(step.address.clone()),
        ),
        guilty: holder.is_some() && step.qualified_field().as_deref() == holder,
    };
    Block::Path { root: root_in_words(path), hops: path.steps.iter().map(hop).collect() }
}

pub fn classes(page: &mut Document, [bytes_title, class_title]: [&str; 2], rows: &[ClassAmount]) {
    page.table(
        [">Objects", bytes_title, class_title],
        rows.iter().map(|row| [number(row.objects).into(), bytes(row.bytes).into(), class(&row.class)]),
    );
}

pub const ESTIMATES: &str = "~ marks an estimate from sampled stacks.";

/// Each site's line, under which come `callers` of its callers.
pub fn sites(page: &mut Document, title: &str, sites: &[Site], callers: usize) {
    let rows = sites.iter().flat_map(|site| {
        let about = if site.estimated { "~" } else { "" };
        let place = match (&site.inside, site.frames.first().map(ToString::to_string).unwrap_or_default()) {
            (Some(inside), line) => format!("{line}, in {}.{}", inside.class, inside.method),
            (None, line) if site.caller_unknown => format!("{line}, caller unknown"),
            (None, line) => line,
        };
        let first = [format!("{about}{}", number(site.objects)), format!("{about}{}", bytes(site.bytes)), place];
        let caller = |frame| [String::new(), String::new(), format!("  from {frame}")];
        std::iter::once(first).chain(site.frames.iter().skip(1).take(callers).map(caller))
    });
    page.table([">Objects", ">Bytes", title], rows.map(|row| row.map(Cell::from)));
    let is_explained = page.blocks.iter().any(|block| matches!(block, Block::Paragraph(text) if text == ESTIMATES));
    if sites.iter().any(|site| site.estimated) && !is_explained {
        page.paragraph(ESTIMATES);
    }
}

fn more(page: &mut Document, all: u64, shown: usize) {
    if all > shown as u64 {
        page.paragraph(format!("{} of {} are shown; --top 0 shows all.", number(shown as u64), number(all)));
    }
}

impl View for Histogram {
    fn show(&self, page: &mut Document) {
        self.damage.iter().for_each(|damage| page.add(Block::Callout(damage.clone())));
        page.paragraph(format!("{} take {}.", count(self.total.objects, "object"), bytes(self.total.bytes)));
        let rows = self.classes.iter().map(|row| {
            let name = if self.by == Grouping::Class { class(&row.class) } else { row.class.as_str().into() };
            [
                number(row.objects).into(),
                bytes(row.shallow_bytes).into(),
                row.retained_bytes.map_or("-".into(), bytes).into(),
                name,
            ]
        });
        page.table([">Objects", ">Shallow", ">Retained", &format!("{:?}", self.by)], rows);
        more(page, self.rows as u64, self.classes.len());
    }
}

impl Dominators {
    fn rows(&self, nodes: &[dominators::Node], depth: usize, rows: &mut Vec<[Cell; 4]>) {
        for node in nodes {
            let (object, field) =
                (&node.object, node.field.as_ref().map_or(String::new(), |field| format!("{field}: ")));
            let name = Cell { text: format!("{}{field}{}", "  ".repeat(depth), brief(object).text), ..brief(object) };
            rows.push([
                bytes(object.retained_bytes).into(),
                percent(object.retained_bytes, self.retained_bytes).into(),
                number(node.child_count).into(),
                name,
            ]);
            self.rows(&node.children, depth + 1, rows);
        }
    }
}

impl View for Dominators {
    fn show(&self, page: &mut Document) {
        let line = |object: &Brief| format!("{:>9}  {}", bytes(object.retained_bytes), brief(object).text);
        page.lines(self.ancestors.iter().map(line));
        let mut rows = Vec::new();
        self.rows(&self.dominators, 0, &mut rows);
        page.table([">Retained", ">Share", ">Children", "Object"], rows);
        if self.child_count == 0 {
            page.paragraph("It dominates no other object.");
        }
        more(page, self.child_count, self.dominators.len());
    }
}

impl View for Paths {
    fn show(&self, page: &mut Document) {
        let unreachable =
            if self.unreachable > 0 { format!(", {} unreachable", number(self.unreachable)) } else { String::new() };
        page.paragraph(format!(
            "{}: {}, {}{unreachable}.",
            self.target,
            count(self.total.objects, "object"),
            bytes(self.total.bytes)
        ));
        let left_out = |page: &mut Document, amount: Amount, place: &str| {
            if amount.objects > 0 {
                let (objects, size) = (count(amount.objects, "more object"), bytes(amount.bytes));
                page.paragraph(format!("... and {objects}, {size}, {place}. --top 0 lists them."));
            }
        };
        if self.roots.len() > 1 || self.under_other_roots.objects > 0 {
            let row = |root: &CountedRoot| {
                [number(root.objects).into(), bytes(root.bytes).into(), root_facts(&root.root).into()]
            };
            page.table([">Objects", ">Bytes", "GC root"], self.roots.iter().map(row));
            left_out(page, self.under_other_roots, "under other roots");
        }
        for counted in &self.paths {
            if self.total.objects > 1 {
                page.paragraph(format!(
                    "{}, {}, {}:",
                    count(counted.objects, "object"),
                    bytes(counted.bytes),
                    counted.path.strength.name()
                ));
            }
            page.add(path(&counted.path, None));
        }
        left_out(page, self.on_other_paths, "on other paths");
    }
}

fn shown(value: &Shown) -> Cell {
    match (&value.value, value.object.as_ref().map(brief)) {
        (Some(text), Some(object)) => Cell { text: format!("{text}  ({})", object.text), ..object },
        (text, object) => object.unwrap_or_else(|| text.clone().unwrap_or_default().into()),
    }
}

impl View for Inspection {
    fn show(&self, page: &mut Document) {
        let object = &self.object;
        page.heading(brief(object).text);
        let mut facts = vec![
            ("Id in SQL", object.id.0.to_string().into()),
            ("Shallow", bytes(object.shallow_bytes).into()),
            ("Retained", bytes(object.retained_bytes).into()),
            ("Reachability", self.reachability.name().into()),
        ];
        facts.extend(self.value.as_ref().map(|value| ("Value", value.into())));
        facts.extend(self.size.map(|size| ("Size", number(size).into())));
        facts.extend(self.dominator.as_ref().map(|dominator| ("Dominator", brief(dominator))));
        facts.extend(self.roots.iter().map(|root| ("GC root", root_facts(root).into())));
        let born = |[from, to]: [f64; 2]| format!("{} to {} into the run", seconds(from), seconds(to));
        facts.extend(self.born_s.map(|times| ("Born", born(times).into())));
        facts.extend(self.allocated_at.first().map(|frame| ("Allocated at", frame.to_string().into())));
        page.add(Block::Facts(facts));
        page.lines(self.allocated_at.iter().skip(1).map(|frame| format!("from {frame}")));
        let retained =
            |value: &Shown| value.object.as_ref().map_or(String::new(), |object| bytes(object.retained_bytes)).into();
        page.table(
            [">Retained", "Field", "Value"],
            self.fields.iter().map(|field| [retained(&field.shown), field.name.as_str().into(), shown(&field.shown)]),
        );
        let (entries, elements): (Vec<_>, Vec<_>) = self.contents.iter().partition(|content| content.key.is_some());
        page.table(
            [">Retained", "Key", "Value"],
            entries
                .iter()
                .filter_map(|e| Some([bytes(e.retained_bytes).into(), shown(e.key.as_ref()?), shown(&e.shown)])),
        );
        page.table(
            [">Retained", "Element"],
            elements.iter().map(|element| [retained(&element.shown), shown(&element.shown)]),
        );
        if !self.contents.is_empty() {
            more(page, self.size.unwrap_or(0), self.contents.len());
        }
        page.table(
            ["Strength", "Field", "Referrer"],
            self.referrers.iter().map(|r| [r.strength.name().into(), r.field.as_str().into(), brief(&r.object)]),
        );
        more(page, self.referrer_count, self.referrers.len());
    }
}

impl View for Scopes {
    fn show(&self, page: &mut Document) {
        for (level, scope) in &self.reachability {
            page.heading(format!(
                "Reachability {}: {}, {}",
                level.name(),
                count(scope.objects, "object"),
                bytes(scope.bytes)
            ));
            classes(page, [">Bytes", "Class"], &scope.classes);
        }
        for roots in &self.roots {
            page.heading(format!("Roots of kind {}: {}", roots.kind.name(), number(roots.count as u64)));
            let place = |root: &RootFacts| if root.thread.is_some() { root_facts(root) } else { String::new() };
            let rows = roots
                .largest
                .iter()
                .map(|root| [bytes(root.object.retained_bytes).into(), brief(&root.object), place(&root.root).into()]);
            page.table([">Retained", "Object", ""], rows);
        }
    }
}

fn thread(page: &mut Document, thread: &ThreadFacts) {
    let marks =
        [thread.failing.then_some("ran out of memory"), thread.daemon.then_some("daemon"), thread.state.as_deref()];
    let marks: String = marks.into_iter().flatten().map(|mark| format!("{mark}, ")).collect();
    let title = Cell {
        text: format!("\"{}\" {}: {marks}retains {}", thread.name, thread.object.address, bytes(thread.retained_bytes)),
        ..brief(&thread.object)
    };
    let local = |object: &Brief| Cell {
        text: format!("    {:>9}  {}", bytes(object.retained_bytes), brief(object).text),
        ..brief(object)
    };
    let frames = thread.frames.iter().flat_map(|frame| {
        std::iter::once(format!("  at {}", frame.frame).into()).chain(frame.locals.iter().map(local))
    });
    page.lines(std::iter::once(title).chain(thread.other_locals.iter().map(local)).chain(frames));
}

impl View for Threads {
    fn show(&self, page: &mut Document) {
        page.paragraph(format!(
            "{}. Under each frame are its locals, with what they retain.",
            count(self.count as u64, "thread")
        ));
        self.threads.iter().for_each(|facts| thread(page, facts));
        more(page, self.count as u64, self.threads.len());
    }
}

impl View for Finalizers {
    fn show(&self, page: &mut Document) {
        page.add(Block::Facts(vec![
            ("Registered", number(self.registered).into()),
            ("Dead, not yet queued", number(self.pending).into()),
            ("Queued", number(self.queued).into()),
            ("Being finalized", number(self.finalizing).into()),
            ("Alive only for finalization", bytes(self.kept_bytes).into()),
        ]));
        classes(page, [">Keep alive", "Being finalized"], &self.finalizing_classes);
        classes(page, [">Keep alive", "Queued"], &self.queued_classes);
        classes(page, [">Keep alive", "Registered"], &self.registered_classes);
        self.thread.iter().for_each(|facts| thread(page, facts));
    }
}

impl View for Loaders {
    fn show(&self, page: &mut Document) {
        let rows = self.loaders.iter().map(|loader| {
            let retained = bytes(loader.retained_bytes);
            let name = loader.object.as_ref().map_or("<boot loader>".into(), brief);
            [
                number(loader.classes).into(),
                number(loader.instances.objects).into(),
                retained.into(),
                loader.reachability.name().into(),
                name,
            ]
        });
        page.table([">Classes", ">Instances", ">Retained", "Reachability", "Loader"], rows);
        more(page, self.count as u64, self.loaders.len());
        page.table(
            [">Loaders", "Duplicate class"],
            self.duplicate_classes.iter().map(|d| [number(d.loaders as u64).into(), class(&d.class)]),
        );
        more(page, self.duplicate_count as u64, self.duplicate_classes.len());
        let mut alike: Vec<(&Path, u64)> = Vec::new();
        for pin in self.loaders.iter().filter_map(|loader| loader.pinned_by.as_ref()) {
            match alike.iter_mut().rev().take(20).find(|known| known.0.shape() == pin.shape()) {
                Some(known) => known.1 += 1,
                None => alike.push((pin, 1)),
            }
        }
        for (pin, loaders) in alike {
            page.paragraph(format!("This path pins {} of those shown:", count(loaders, "loader")));
            page.add(path(pin, None));
        }
    }
}

impl View for Waste {
    fn show(&self, page: &mut Document) {
        if self.redacted {
            page.paragraph("The dump is redacted, so it doesn't show which strings and arrays are duplicates.");
        }
        let kind = |kind: waste::Kind| kind.in_words().into();
        page.paragraph(format!("Up to {} could be saved.", bytes(self.saving_bytes)));
        page.table(
            [">Saving", ">Objects", "Kind"],
            self.kinds.iter().map(|t| [bytes(t.saving_bytes).into(), number(t.objects).into(), kind(t.kind)]),
        );
        let rows = self.findings.iter().map(|found| {
            let class = format!(
                "{}{}",
                found.class,
                found.value.as_ref().map_or(String::new(), |value| format!(", such as {value}"))
            );
            let class = Cell::linked(class, Link::Object(found.example.0.to_string()));
            [
                bytes(found.saving_bytes).into(),
                number(found.objects).into(),
                kind(found.kind),
                found.owner.as_str().into(),
                class,
            ]
        });
        page.table([">Saving", ">Objects", "Kind", "Held by", "Class"], rows);
    }
}

impl View for Sites {
    fn show(&self, page: &mut Document) {
        if self.sites.is_empty() {
            page.paragraph("This dump doesn't say where its objects were allocated. One from rjava does.");
        }
        sites(page, "Allocated at", &self.sites, 3);
        more(page, self.count as u64, self.sites.len());
    }
}

impl View for Comparison {
    fn show(&self, page: &mut Document) {
        let growth = signed(self.new.bytes as i64 - self.old.bytes as i64, bytes);
        page.paragraph(format!(
            "The live heap went from {} to {} ({growth}).",
            bytes(self.old.bytes),
            bytes(self.new.bytes)
        ));
        let owners = self.owners.iter().map(|o| {
            [
                signed(o.growth_bytes, bytes).into(),
                bytes(o.old_bytes).into(),
                bytes(o.new_bytes).into(),
                o.holder.as_str().into(),
                class(&o.class),
            ]
        });
        page.table([">Growth", ">Old", ">New", "Owner", "Class"], owners);
        self.owners
            .iter()
            .take(3)
            .for_each(|owner| page.blocks.extend(owner.path.as_ref().map(|held| path(held, Some(&owner.holder)))));
        let classes = self
            .classes
            .iter()
            .map(|c| [signed(c.growth_bytes, bytes).into(), signed(c.growth_objects, number).into(), class(&c.class)]);
        page.table([">Growth", ">Objects", "Class"], classes);
    }
}

impl View for Rows {
    fn show(&self, page: &mut Document) {
        let title = |(at, name): (usize, &String)| {
            format!("{}{name}", if self.rows.iter().any(|row| row[at].is_number()) { ">" } else { "" })
        };
        let cell = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), String::from).into();
        let rows = self.rows.iter().map(|row| row.iter().map(cell).collect());
        page.add(Block::Table(self.columns.iter().enumerate().map(title).collect(), rows.collect()));
        if self.cut {
            page.paragraph("There are more rows.");
        }
    }
}

//! The heap by owner as a flame graph, and what grew between two dumps.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result};
use maud::{Markup, html};
use rustc_hash::FxHashMap;

use super::classes;
use crate::analysis::compare::{Comparison, Counterparts};
use crate::dump::classes::ClassId;
use crate::explorer::address::Address;
use crate::explorer::flame::{self, Frame, Tone};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::{ObjectId, Slot};
use crate::heap::owner_tree::NodeId;
use crate::heap::{Heap, task};
use crate::report::views::class_in_words;
use crate::units::{bytes, count, number, percent, signed};

/// The owner tree as a person thinks of it: a collection's parts are merged into it, and so are like siblings.
struct Owners {
    /// Parents come first.
    branches: Vec<Branch>,
    /// By node of the owner tree.
    branch_of: Vec<usize>,
}

#[derive(Default)]
struct Branch {
    parent: usize,
    children: Vec<usize>,
    /// How the parent holds it, as in source code.
    reference: String,
    /// The class that declares that field.
    declared_in: Option<String>,
    class: ClassId,
    statics: bool,
    nodes: Vec<NodeId>,
    objects: u64,
    bytes: u64,
    /// In the older dump.
    old_bytes: u64,
    /// What it grew by, or what its children did, if that is more since others shrank.
    gained: u64,
}

impl Owners {
    fn of(visit: &Visit, heap: &Heap) -> Arc<Self> {
        visit.explorer.summaries.get("owners", || Self::new(heap, visit.explorer.older.as_ref()))
    }

    fn new(heap: &Heap, older: Option<&Heap>) -> Self {
        let tree = heap.owners();
        let earlier = older.map(|older| Counterparts::new(older, heap).earlier);
        let old_bytes = |node: NodeId| earlier.as_ref().map_or(0, |earlier| earlier[node].bytes);
        let mut branches = vec![Branch { bytes: tree[0].total, old_bytes: old_bytes(0), ..Branch::default() }];
        let (mut branch_of, mut known) = (vec![0], FxHashMap::default());
        for node in 1..tree.nodes.len() {
            let (parent, owner) = (branch_of[tree.parent(node)], &tree[node]);
            if tree.is_inside(node) {
                branch_of.push(parent);
                continue;
            }
            let (reference, declared_in) = reference(heap, node);
            let key = (parent, reference.clone(), owner.class, owner.statics);
            let at = *known.entry(key).or_insert(branches.len());
            if at == branches.len() {
                branches[parent].children.push(at);
                let (class, statics) = (owner.class, owner.statics);
                branches.push(Branch { parent, reference, declared_in, class, statics, ..Branch::default() });
            }
            branches[at].nodes.push(node);
            branches[at].objects += owner.own.objects;
            branches[at].bytes += owner.total;
            branches[at].old_bytes += old_bytes(node);
            branch_of.push(at);
        }
        for at in (0..branches.len()).rev() {
            let mut children = std::mem::take(&mut branches[at].children);
            children.sort_by_key(|&child| Reverse(branches[child].bytes));
            let below: u64 = children.iter().map(|&child| branches[child].gained).sum();
            branches[at].gained = below.max(branches[at].bytes.saturating_sub(branches[at].old_bytes));
            branches[at].children = children;
        }
        Self { branches, branch_of }
    }

    fn zoomed(&self, visit: &Visit) -> usize {
        visit.address.number("node").filter(|&node| node < self.branches.len()).unwrap_or(0)
    }
}

fn reference(heap: &Heap, node: NodeId) -> (String, Option<String>) {
    let tree = heap.owners();
    let (label, above) = (tree.label(heap, node), tree.parent(node));
    let is_content = tree.is_inside(above) && !tree.role(heap, above).is_collection();
    match label.name {
        _ if tree[node].slot == Slot::BELOW => ("(further down)".into(), None),
        "key" if is_content => ("[key]".into(), None),
        "value" | "val" if is_content => ("[value]".into(), None),
        "item" if is_content => ("[]".into(), None),
        name => match label.declared_in {
            Some(class) => (format!(".{name}"), Some(class.name.clone())),
            None => (name.into(), None),
        },
    }
}

impl Branch {
    fn label(&self, heap: &Heap) -> String {
        if self.nodes.is_empty() {
            return "The live heap".into();
        }
        let class = class_in_words(links::simple_name(&heap.classes()[self.class].name), self.statics);
        format!("{} {class}", self.reference).trim_start().into()
    }

    fn largest(&self, heap: &Heap) -> Option<ObjectId> {
        self.nodes.iter().map(|&node| &heap.owners()[node]).max_by_key(|node| node.largest).map(|node| node.sample)
    }

    fn growth(&self) -> i64 {
        self.bytes as i64 - self.old_bytes as i64
    }

    fn field(&self) -> Phrase {
        match &self.declared_in {
            Some(class) => Phrase::link(&self.reference, links::field_page(class, &self.reference[1..])),
            None if self.reference.is_empty() => Phrase::note("GC root"),
            None => self.reference.as_str().into(),
        }
    }

    /// Its one object, or the link to them all.
    fn objects(&self, heap: &Heap, at: usize) -> Phrase {
        match self.largest(heap).filter(|_| self.objects == 1) {
            Some(only) => links::described(heap, only),
            None => {
                let class = class_in_words(heap.classes()[self.class].stable_name(), self.statics);
                Phrase::link(format!("{} × {class}", number(self.objects)), Address::to("owned").with("node", at))
            }
        }
    }
}

struct Picture<'a> {
    heap: &'a Heap,
    branches: &'a [Branch],
    /// Widths are growth, and not size.
    by_growth: bool,
}

impl flame::Tree for Picture<'_> {
    fn parent(&self, node: usize) -> usize {
        self.branches[node].parent
    }

    fn children(&self, node: usize) -> &[usize] {
        &self.branches[node].children
    }

    fn frame(&self, node: usize) -> Frame {
        let (branch, heap) = (&self.branches[node], self.heap);
        let (size, figures, width) = if self.by_growth {
            let sizes = format!("from {} to {}", bytes(branch.old_bytes), bytes(branch.bytes));
            (signed(branch.growth(), bytes), sizes, branch.gained)
        } else {
            let share = format!("{} of the heap", percent(branch.bytes, self.branches[0].bytes));
            let objects =
                if node == 0 { String::new() } else { format!(", under {}", count(branch.objects, "object")) };
            (bytes(branch.bytes), share + &objects, branch.bytes)
        };
        // A collection in one of the user's fields is the user's.
        let tone = match branch.declared_in.as_deref().map(|class| Tone::of(heap, class)) {
            Some(Tone::Own) => Tone::Own,
            _ if node == 0 => Tone::Platform,
            _ => Tone::of(heap, &heap.classes()[branch.class].name),
        };
        Frame { label: format!("{} · {size}", branch.label(heap)), figures, width, tone }
    }
}

/// The flame graph, zoomed to where the object is.
pub fn page_of(visit: &Visit, heap: &Heap, object: ObjectId) -> Address {
    Address::to("owners").with("node", Owners::of(visit, heap).branch_of[heap.owner(object)])
}

fn title(heap: &Heap, view: &str, branches: &[Branch], node: usize) -> String {
    if node == 0 { view.into() } else { format!("{view}: {}", branches[node].label(heap)) }
}

fn zoomed_to(heap: &Heap, branches: &[Branch], node: usize) -> Markup {
    html! { @if node != 0 { p { "Zoomed to " (branches[node].field()) " → " (branches[node].objects(heap, node)) } } }
}

pub fn owners(visit: &Visit, heap: &Heap) -> Result<Page> {
    let owners = Owners::of(visit, heap);
    let (branches, node) = (&owners.branches, owners.zoomed(visit));
    let whole = branches[node].bytes;
    let zoom = |child: usize| Phrase::link(bytes(branches[child].bytes), Address::to("owners").with("node", child));
    let table = Table::of("owned", &branches[node].children)
        .number("Holds", |&&child| branches[child].bytes as f64, |&&child| zoom(child))
        .sorted()
        .number("Share", |&&child| branches[child].bytes as f64, |&&child| percent(branches[child].bytes, whole).into())
        .with_bars(whole)
        .text("Field", |&&child| branches[child].field())
        .text("Objects", |&&child| branches[child].objects(heap, child));
    let body = html! {
        p.hint {
            "Each frame is as wide as the memory that it keeps alive, and holds the frames under it. Click one to zoom. "
            "What is shared counts once, under its most lasting holder."
        }
        (flame::graph(&Picture { heap, branches, by_growth: false }, node, visit.address)?)
        (zoomed_to(heap, branches, node))
        (table.section(visit, "The next level"))
    };
    Ok(layout::page(visit, &title(heap, "Retained memory by owner", branches, node), body))
}

/// The objects of one frame of the graph.
pub fn owned(visit: &Visit, heap: &Heap) -> Result<Page> {
    let owners = Owners::of(visit, heap);
    let node = owners.zoomed(visit);
    let objects = visit.explorer.lists.get(&format!("owned {node}"), || {
        task::advance("Finding the objects", 0, 0);
        let mut wanted = vec![false; heap.owners().nodes.len()];
        for &part in &owners.branches[node].nodes {
            wanted[part] = true;
        }
        heap.objects_of(&wanted).iter().map(|object| ObjectId(object as u32)).collect::<Vec<_>>()
    });
    let body = html! {
        p.hint { "The objects of " a href=(Address::to("owners").with("node", node)) { "this frame of the flame graph" } "." }
        (classes::objects(heap, &objects).show(visit))
    };
    Ok(layout::page(visit, &title(heap, "Objects", &owners.branches, node), body))
}

/// Adds the columns of both dumps, side by side.
fn side_by_side<'a, Row>(
    table: Table<'a, Row>,
    whole: u64,
    sizes: impl Fn(&Row) -> (u64, u64) + Copy + Sync + 'a,
) -> Table<'a, Row> {
    table.bytes("Old", move |row| sizes(row).0).with_bars(whole).bytes("New", move |row| sizes(row).1).with_bars(whole)
}

pub fn growth(visit: &Visit, heap: &Heap) -> Result<Page> {
    let older = visit.explorer.older.as_ref();
    let older = older.context("this page needs two dumps of one program: `rjvm-analyze serve old.hprof new.hprof`")?;
    let owners = Owners::of(visit, heap);
    let (branches, node) = (&owners.branches, owners.zoomed(visit));
    let comparison = visit.explorer.summaries.get("comparison", || Comparison::of(older, heap, usize::MAX));
    let (old, new) = (comparison.old.bytes, comparison.new.bytes);

    let zoom =
        |child: usize| Phrase::link(signed(branches[child].growth(), bytes), Address::to("growth").with("node", child));
    let level = Table::of("level", &branches[node].children)
        .number("Growth", |&&child| branches[child].growth() as f64, |&&child| zoom(child))
        .sorted();
    let whole = branches[node].bytes.max(branches[node].old_bytes);
    let level = side_by_side(level, whole, |&&child| (branches[child].old_bytes, branches[child].bytes))
        .text("Field", |&&child| branches[child].field())
        .text("Objects", |&&child| branches[child].objects(heap, child));
    let body = html! {
        p {
            "The live heap went from " (bytes(old)) " in " (Phrase::from(older.path.display().to_string())) " to " (bytes(new))
            " in " (Phrase::from(heap.path.display().to_string())) " (" (signed(new as i64 - old as i64, bytes)) ")."
        }
        p.hint { "Each frame is as wide as what it gained. Click one to zoom. Links lead into the newer dump." }
        (flame::graph(&Picture { heap, branches, by_growth: true }, node, visit.address)?)
        (zoomed_to(heap, branches, node))
        @if node == 0 { (whole_comparison(visit, &comparison)) } @else { (level.section(visit, "The next level")) }
    };
    Ok(layout::page(visit, &title(heap, "What grew", branches, node), body))
}

fn whole_comparison(visit: &Visit, comparison: &Comparison) -> Markup {
    let whole = comparison.old.bytes.max(comparison.new.bytes);
    let owners = Table::of("owners", &comparison.owners)
        .number("Growth", |owner| owner.growth_bytes as f64, |owner| signed(owner.growth_bytes, bytes).into())
        .sorted();
    let owners = side_by_side(owners, whole, |owner| (owner.old_bytes, owner.new_bytes))
        .text("Owner", |owner| links::qualified_field(&owner.holder))
        .text("Object", |owner| match owner.path.as_ref().and_then(|path| path.steps.last()) {
            Some(step) => Phrase::link(
                format!("{} {}", owner.class, step.address),
                Address::to("object").with("id", &step.address),
            ),
            None => links::class(&owner.class),
        });
    let classes = Table::of("classes", &comparison.classes)
        .number("Growth", |class| class.growth_bytes as f64, |class| signed(class.growth_bytes, bytes).into())
        .sorted();
    let classes = side_by_side(classes, whole, |class| (class.old.bytes, class.new.bytes))
        .number("Objects", |class| class.growth_objects as f64, |class| signed(class.growth_objects, number).into())
        .text(
            "Class",
            |class| if class.new.objects > 0 { links::class(&class.class) } else { class.class.as_str().into() },
        );
    html! { (owners.section(visit, "By owner")) (classes.section(visit, "By class")) }
}

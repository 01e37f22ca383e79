//! Root paths: those of one object, or those of a class's instances as a tree.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Markup, html};

use super::{classes, object};
use crate::analysis::path_tree::{Node, PathTree};
use crate::analysis::paths::Paths;
use crate::analysis::threads::RootFacts;
use crate::explorer::address::Address;
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::{Amount, ObjectId};
use crate::heap::Heap;
use crate::report::views::{self, class_in_words};
use crate::units::{bytes, count, number};

const PATHS_OF_AN_OBJECT: usize = 10;
/// So many of a class's largest paths are in its tree.
const PATHS_OF_A_CLASS: usize = 300;
/// A branch with less than this fraction of the bytes is closed at first.
const OPEN_SHARE: u64 = 10;
/// The further branches of a fork fold into one.
const BRANCHES_SHOWN: usize = 8;

pub fn paths(visit: &Visit, heap: &Heap) -> Result<Page> {
    let target = visit.address.require("id")?.trim();
    if heap.is_object_id(target) {
        Ok(of_object(visit, heap, heap.find(target)?))
    } else {
        of_class(visit, heap, target)
    }
}

fn of_object(visit: &Visit, heap: &Heap, object: ObjectId) -> Page {
    let paths = heap.paths(object, PATHS_OF_AN_OBJECT);
    let body = html! {
        (object::tabs(visit, heap, object))
        p {
            "It retains " (bytes(heap.retained(object))) ", of which " (bytes(heap.shallow(object))) " shallow. "
            @if paths.is_empty() { "No GC root leads to it, so it is garbage that has not been collected yet." }
            @else { "These paths lead to it from GC roots, the strongest and shortest first." }
        }
        @for path in &paths { (views::path(path, None).html(visit, 0)) }
    };
    layout::page(visit, &format!("Paths to {}", links::object_name(heap, object)), body)
}

fn of_class(visit: &Visit, heap: &Heap, name: &str) -> Result<Page> {
    let name = classes::common_name(heap, &heap.find_classes(name)?);
    let paths = visit.explorer.lists.get(&format!("paths {name}"), || Paths::to(heap, name, PATHS_OF_A_CLASS));
    let paths = paths.as_ref().as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
    let (tree, others) = (PathTree::of(paths), paths.on_other_paths);
    // Roots that read alike, as those of unnamed threads do, share a row.
    let mut roots = BTreeMap::<String, Amount>::new();
    for root in &paths.roots {
        *roots.entry(views::root_facts(&root.root)).or_default() += Amount { objects: root.objects, bytes: root.bytes };
    }
    let (roots, under_others) = (Vec::from_iter(roots), paths.under_other_roots);
    let roots = Table::of("roots", &roots)
        .count("Instances", |(_, amount)| amount.objects)
        .bytes("Shallow", |(_, amount)| amount.bytes)
        .sorted()
        .with_bars(paths.total.bytes)
        .text("GC root", |(root, _)| links::prose(visit, root));
    let body = html! {
        (classes::tabs(visit, name))
        p {
            "The dump has " (count(paths.total.objects, "instance")) ", of " (bytes(paths.total.bytes)) " shallow. "
            @if paths.unreachable > 0 { "No GC root leads to " (number(paths.unreachable)) " of them. " }
            "Each branch says how many are held that way, and links to one example."
        }
        (branches(visit, &tree, 0))
        @if others.objects > 0 { p.hint { "Rarer paths hold " (count(others.objects, "more instance")) ", of " (bytes(others.bytes)) "." } }
        (roots.section(visit, "By GC root"))
        @if under_others.objects > 0 {
            p.hint { "Other roots hold " (count(under_others.objects, "more instance")) ", of " (bytes(under_others.bytes)) "." }
        }
    };
    Ok(layout::page(visit, &format!("Paths to instances of {name}"), body))
}

fn branches(visit: &Visit, tree: &PathTree, node: usize) -> Markup {
    let children = &tree.nodes[node].children;
    let (largest, others) = children.split_at(children.len().min(BRANCHES_SHOWN));
    let items = |nodes: &[usize]| html! { @for &child in nodes { li { (branch(visit, tree, child)) } } };
    html! { ul.tree[node == 0] {
        (items(largest))
        @if !others.is_empty() { li { details {
            summary { (figures(others.iter().map(|&child| tree.nodes[child].amount).sum())) " on " (count(others.len() as u64, "smaller path")) }
            ul { (items(others)) }
        } } }
    } }
}

fn figures(amount: Amount) -> Markup {
    html! { b { (number(amount.objects)) " · " (bytes(amount.bytes)) } }
}

/// Steps that all instances of the branch take are listed one under the other, so that only a fork indents.
fn branch(visit: &Visit, tree: &PathTree, first: usize) -> Markup {
    let only_child = |&node: &usize| match tree.nodes[node].children[..] {
        [child] if tree.nodes[child].amount == tree.nodes[node].amount => Some(child),
        _ => None,
    };
    let run: Vec<usize> = std::iter::successors(Some(first), only_child).collect();
    let (amount, last) = (tree.nodes[first].amount, run[run.len() - 1]);
    let is_open = amount.bytes >= tree.nodes[0].amount.bytes / OPEN_SHARE;
    let head = html! { (figures(amount)) " " (step(visit, &tree.nodes[first])) };
    html! {
        @if tree.nodes[first].children.is_empty() { .leaf { (head) } } @else {
            details open[is_open] {
                summary { (head) }
                @for &node in &run[1..] { div { (step(visit, &tree.nodes[node])) } }
                (branches(visit, tree, last))
            }
        }
    }
}

fn step(visit: &Visit, node: &Node) -> Phrase {
    let (path, step) = node.example.expect("only the top has no example");
    let Some(step) = step else {
        let root = RootFacts { kind: path.root, thread: path.thread.clone(), frame: path.frame.clone() };
        let class = path.steps.first().filter(|first| first.is_class && node.children.len() == 1);
        let class = class.map_or_else(Phrase::default, |class| Phrase::from(": ") + links::class(&class.class));
        return Phrase::note("GC root: ") + links::root(visit, &root) + class;
    };
    let reference = match &step.declared_in {
        Some(class) => Phrase::link(step.reference(), links::field_page(class, &step.field)),
        None => step.reference().into(),
    };
    let arrow = if step.field.is_empty() { "" } else { " → " };
    let example = Address::to("object").with("id", &step.address);
    reference + arrow + Phrase::link(class_in_words(&step.class, step.is_class), example)
}

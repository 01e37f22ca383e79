//! Live bytes by where they were allocated: by line, as a flame graph of whole stacks, and for one line.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result};
use maud::{Markup, html};
use rustc_hash::FxHashMap;

use super::classes;
use crate::analysis::shares::{Share, shares};
use crate::analysis::sites::own_line;
use crate::dump::classes::ClassId;
use crate::explorer::address::Address;
use crate::explorer::flame::{self, Frame, Tone};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Explorer, Visit, layout, links};
use crate::graph::model::{ObjectId, Reachability};
use crate::heap::{Heap, task};
use crate::report::views::ESTIMATES;
use crate::units::{bytes, number, percent};

const CLASSES_IN_A_ROW: usize = 3;

pub fn all_shares(explorer: &Explorer, heap: &Heap) -> Arc<Vec<Share>> {
    task::advance("Adding up the allocations", 0, 0);
    explorer.summaries.get("shares", || shares(heap))
}

fn frames(heap: &Heap, stack: u32) -> &[u32] {
    &heap.stacks().stacks[stack as usize]
}

fn frame_link(heap: &Heap, frame: u32) -> Phrase {
    links::frame(heap, &heap.stacks().frames[frame as usize])
}

/// Where one object was allocated: the user's line if its stack is known, and the way to all frames.
pub fn origin(heap: &Heap, stack: u32) -> Phrase {
    let (frames, all) = (frames(heap, stack), &heap.stacks().frames);
    let line = own_line(frames.iter().map(|&frame| &all[frame as usize]), heap.application());
    let whole = Phrase::from(" · ") + Phrase::link("whole stack", Address::to("site").with("id", stack));
    frame_link(heap, frames[line]) + if frames.len() > 1 { whole } else { Phrase::default() }
}

/// The shares that have one key.
#[derive(Default)]
struct Sum {
    key: u32,
    objects: f64,
    bytes: f64,
    estimated: bool,
    classes: FxHashMap<ClassId, f64>,
}

fn sums<'a>(shares: impl Iterator<Item = &'a Share>, key: impl Fn(&Share) -> Option<u32>) -> Vec<Sum> {
    let mut sums = FxHashMap::<u32, Sum>::default();
    for share in shares {
        let Some(key) = key(share) else { continue };
        let sum = sums.entry(key).or_insert_with(|| Sum { key, ..Sum::default() });
        sum.objects += share.objects;
        sum.bytes += share.bytes;
        sum.estimated |= share.estimated;
        *sum.classes.entry(share.class).or_default() += share.bytes;
    }
    sums.into_values().collect()
}

fn by_line<'a>(heap: &Heap, shares: impl Iterator<Item = &'a Share>) -> Vec<Sum> {
    sums(shares, |share| Some(frames(heap, share.stack)[share.line]))
}

impl Sum {
    fn figure(&self, text: String) -> Phrase {
        if self.estimated { format!("~{text}") } else { text }.into()
    }

    fn largest_classes(&self, heap: &Heap) -> Phrase {
        let mut classes = Vec::from_iter(&self.classes);
        classes.sort_by_key(|&(&class, &bytes)| (Reverse(bytes as u64), class));
        let links = classes.iter().take(CLASSES_IN_A_ROW).map(|&(&class, _)| {
            let name = &heap.classes()[class].name;
            Phrase::link(links::simple_name(name), links::class_page(name))
        });
        let more = classes.len().saturating_sub(CLASSES_IN_A_ROW);
        Phrase::list(links) + Phrase::note(if more > 0 { format!(" and {more} more") } else { String::new() })
    }
}

fn figures<'a>(name: &str, sums: &'a [Sum]) -> Table<'a, &'a Sum> {
    Table::of(name, sums)
        .number("Objects", |sum| sum.objects, |sum| sum.figure(number((sum.objects.round() as u64).max(1))))
        .number("Live bytes", |sum| sum.bytes, |sum| sum.figure(bytes(sum.bytes.round() as u64)))
        .sorted()
        .with_bars(sums.iter().map(|sum| sum.bytes).sum::<f64>() as u64)
}

fn lines<'a>(heap: &'a Heap, name: &str, title: &str, sums: &'a [Sum]) -> Table<'a, &'a Sum> {
    figures(name, sums).text(title, |sum| frame_link(heap, sum.key)).text("Classes", |sum| sum.largest_classes(heap))
}

fn legend(sums: &[Sum]) -> Markup {
    html! { @if sums.iter().any(|sum| sum.estimated) { p.hint { (ESTIMATES) } } }
}

/// The lines that allocated the classes that are `wanted`.
pub fn of_classes(visit: &Visit, heap: &Heap, wanted: &[bool]) -> Markup {
    let shares = all_shares(visit.explorer, heap);
    let sums = by_line(heap, shares.iter().filter(|share| wanted[share.class.0 as usize]));
    let table = figures("lines", &sums).text("Line", |sum| frame_link(heap, sum.key)).brief();
    html! { (table.section(visit, "Allocated at")) (legend(&sums)) }
}

fn unknown(visit: &Visit, title: &str) -> Page {
    layout::page(
        visit,
        title,
        html! {
            p { "This dump doesn't say where its objects were allocated. One from rjava does." }
            p { "To see which fields hold the memory, go to " a href="owners" { "Owners" } "." }
        },
    )
}

pub fn sites(visit: &Visit, heap: &Heap) -> Result<Page> {
    let sums = by_line(heap, all_shares(visit.explorer, heap).iter());
    if sums.is_empty() {
        return Ok(unknown(visit, "Allocation sites"));
    }
    let body = html! {
        p.hint {
            "Live bytes by the line that allocated them. What the JDK or a library allocated counts for the line of yours "
            "that called it. " (ESTIMATES)
        }
        (lines(heap, "lines", "Line", &sums).show(visit))
    };
    Ok(layout::page(visit, "Allocation sites", body))
}

/// One line with all that passes through it, or with `id` one whole stack.
pub fn site(visit: &Visit, heap: &Heap) -> Result<Page> {
    if let Some(stack) = visit.address.number("id") {
        return one_stack(visit, heap, stack);
    }
    let (stacks, text) = (heap.stacks(), visit.address.require("at")?);
    let frame = stacks.frames.iter().position(|frame| frame.to_string() == text);
    let frame = frame.with_context(|| format!("no stack in the dump has the line {text}"))? as u32;
    let place = |stack: u32| frames(heap, stack).iter().position(|&other| other == frame);
    let shares = all_shares(visit.explorer, heap);
    let passing = || shares.iter().filter(|share| place(share.stack).is_some());
    let own = || passing().filter(|share| frames(heap, share.stack)[share.line] == frame);
    let made = sums(own(), |share| Some(share.class.0));
    let below = by_line(heap, passing().filter(|share| frames(heap, share.stack)[share.line] != frame));
    let callers = sums(passing(), |share| frames(heap, share.stack).get(place(share.stack)? + 1).copied());
    let objects = allocated(visit, heap, |stack| place(stack).is_some());
    let made_table =
        figures("classes", &made).text("Class", |sum| links::class(&heap.classes()[ClassId(sum.key)].name));
    let class = &stacks.frames[frame as usize].class;
    // A dump keeps the name of an unloaded class for its frames, but has no class object for it.
    let is_loaded = heap.classes().dumped().any(|(_, dumped)| dumped.name == *class);
    let body = html! {
        p.hint {
            @if is_loaded { "A line of " (links::class(class)) ". " }
            @else { "A line of " (Phrase::from(class.as_str())) ", which is no longer loaded. " }
            @if passing().next().is_none() { "No live object is known to come from it." }
            @if passing().any(|share| share.estimated) { (ESTIMATES) " Only the sampled objects of an estimate can be listed." }
        }
        (made_table.brief().section(visit, "Allocated by this line"))
        (lines(heap, "below", "Line", &below).brief().section(visit, "Allocated through this line, and counted for another"))
        (lines(heap, "callers", "Caller", &callers).brief().section(visit, "Called from"))
        (classes::objects(heap, &objects).section(visit, "Live objects"))
    };
    Ok(layout::page(visit, &format!("Line {text}"), body))
}

fn one_stack(visit: &Visit, heap: &Heap, stack: usize) -> Result<Page> {
    let frames = heap.stacks().stacks.get(stack).with_context(|| format!("the dump has no site {stack}"))?;
    let objects = allocated(visit, heap, |other| other as usize == stack);
    let table = Table::computed("frames", frames.len(), |depth| depth)
        .position("Depth", usize::to_string)
        .text("Frame", |&depth| frame_link(heap, frames[depth]));
    let body =
        html! { (table.section(visit, "Stack")) (classes::objects(heap, &objects).section(visit, "Live objects")) };
    Ok(layout::page(visit, &format!("Site {stack}"), body))
}

/// The reachable objects whose stacks pass the test, which depends only on the page.
fn allocated(visit: &Visit, heap: &Heap, test: impl Fn(u32) -> bool) -> Arc<Vec<ObjectId>> {
    visit.explorer.lists.get(&format!("allocated {}", visit.address.without_tables()), || {
        if !heap.facts.has_allocation_traces {
            return Vec::new();
        }
        task::advance("Finding the objects", 0, 0);
        let stacks = heap.stacks();
        let wanted: Vec<bool> = (0..stacks.stacks.len() as u32).map(test).collect();
        let found = heap.columns.trace.find_all(|trace| wanted[stacks.get(trace as u32).stack as usize]);
        let objects = found.into_iter().filter_map(|object| ObjectId(object).some());
        objects.filter(|&object| heap.reachability(object) != Reachability::Unreachable).collect()
    })
}

/// All stacks, merged where they start alike.
struct Calls(Vec<Call>);

#[derive(Default)]
struct Call {
    parent: usize,
    children: Vec<usize>,
    frame: u32,
    bytes: f64,
    estimated: bool,
    /// The shares whose stacks end here.
    shares: Vec<usize>,
}

impl Calls {
    /// A stack starts at its thread's first frame, or with `from_line` at the user's line that allocated.
    fn new(heap: &Heap, shares: &[Share], from_line: bool) -> Self {
        let (mut calls, mut known) = (vec![Call::default()], FxHashMap::default());
        for (number, share) in shares.iter().enumerate() {
            task::step("Merging the stacks", number, shares.len());
            let stack = frames(heap, share.stack);
            let stack = if from_line { stack[share.line..].to_vec() } else { stack.iter().rev().copied().collect() };
            let mut at = 0;
            calls[0].bytes += share.bytes;
            for frame in stack {
                let parent = at;
                at = *known.entry((parent, frame)).or_insert(calls.len());
                if at == calls.len() {
                    calls.push(Call { parent, frame, ..Call::default() });
                    calls[parent].children.push(at);
                }
                calls[at].bytes += share.bytes;
                calls[at].estimated |= share.estimated;
            }
            calls[at].shares.push(number);
        }
        let sizes: Vec<u64> = calls.iter().map(|call| call.bytes as u64).collect();
        for call in &mut calls {
            call.children.sort_by_key(|&child| Reverse(sizes[child]));
        }
        Self(calls)
    }

    fn shares_under(&self, node: usize) -> Vec<usize> {
        let (mut pending, mut shares) = (vec![node], Vec::new());
        while let Some(node) = pending.pop() {
            shares.extend(&self.0[node].shares);
            pending.extend(&self.0[node].children);
        }
        shares
    }
}

struct Picture<'a> {
    heap: &'a Heap,
    calls: &'a [Call],
}

impl flame::Tree for Picture<'_> {
    fn parent(&self, node: usize) -> usize {
        self.calls[node].parent
    }

    fn children(&self, node: usize) -> &[usize] {
        &self.calls[node].children
    }

    fn frame(&self, node: usize) -> Frame {
        let (call, whole) = (&self.calls[node], self.calls[0].bytes as u64);
        let width = call.bytes as u64;
        let (name, tone) = match self.heap.stacks().frames.get(call.frame as usize).filter(|_| node != 0) {
            Some(frame) => {
                let line = if frame.line > 0 { format!(":{}", frame.line) } else { String::new() };
                (
                    format!("{}.{}{line}", links::simple_name(&frame.class), frame.method),
                    Tone::of(self.heap, &frame.class),
                )
            }
            None => ("The live heap".into(), Tone::Platform),
        };
        let label = format!("{name} · {}{}", if call.estimated { "~" } else { "" }, bytes(width));
        Frame { label, figures: format!("{} of the heap", percent(width, whole)), width, tone }
    }
}

pub fn stacks(visit: &Visit, heap: &Heap) -> Result<Page> {
    const TITLE: &str = "Live bytes by allocating stack";
    let shares = all_shares(visit.explorer, heap);
    if shares.is_empty() {
        return Ok(unknown(visit, TITLE));
    }
    let from_line = visit.address.get("from") == Some("line");
    let calls = visit.explorer.summaries.get(&format!("calls {from_line}"), || Calls::new(heap, &shares, from_line));
    let node = visit.address.number("node").filter(|&node| node < calls.0.len()).unwrap_or(0);
    let sums = by_line(heap, calls.shares_under(node).into_iter().map(|share| &shares[share]));
    let zoomed = Some(calls.0[node].frame).filter(|_| node != 0);
    let directions = [
        ("Callers first", Address::to("stacks")),
        ("Allocating lines first", Address::to("stacks").with("from", "line")),
    ];
    let body = html! {
        (links::tabs(visit, directions))
        p.hint { "Each frame is as wide as the live bytes that were allocated through it. Click one to zoom. " (ESTIMATES) }
        (flame::graph(&Picture { heap, calls: &calls.0 }, node, visit.address)?)
        @if let Some(frame) = zoomed { p { "Zoomed to " (frame_link(heap, frame)) } }
        (lines(heap, "lines", "Line", &sums).section(visit, "The lines that allocated it"))
    };
    let title = zoomed.map_or(TITLE.into(), |frame| format!("Stacks through {}", heap.stacks().frames[frame as usize]));
    Ok(layout::page(visit, &title, body))
}

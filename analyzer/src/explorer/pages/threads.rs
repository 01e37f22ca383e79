//! The threads, and one thread's stack with its locals.

use anyhow::Result;
use maud::{Markup, html};
use rustc_hash::FxHashMap;

use crate::analysis::Brief;
use crate::analysis::threads::{self, is_failing};
use crate::explorer::folding::{self, Folded};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::{Frame, ObjectId, Thread};
use crate::heap::Heap;
use crate::heap::thread_names::name_pattern;
use crate::units::{count, number};

pub fn threads(visit: &Visit, heap: &Heap) -> Result<Page> {
    let all = &heap.facts.threads;
    let by_object: FxHashMap<ObjectId, &Thread> = all.iter().map(|thread| (thread.object, thread)).collect();
    // A report cuts names short, so that several threads may have the one that it gives.
    let named = visit.address.get("named");
    let listed = || (0..all.len()).filter(|&at| named.is_none_or(|name| heap.thread_name(all[at].object) == name));
    let folded = Folded::new(visit, heap, "threads", || {
        let likeness = |thread: &Thread| {
            let name = name_pattern(&heap.thread_name(thread.object));
            folding::likeness((name, threads::state(heap, thread.object), heap.stacks().get(thread.trace).stack))
        };
        listed().map(|at| (all[at].object, likeness(&all[at]))).collect()
    });
    let state = |object: ObjectId| match threads::state(heap, object) {
        _ if is_failing(heap, by_object[&object]) => "out of memory",
        state => state.unwrap_or_default(),
    };
    // The innermost line outside the JDK tells more than the call that the thread waits in.
    let place = |object: ObjectId| {
        let stack = || heap.stacks().trace(by_object[&object].trace);
        let frame = stack().find(|frame| frame.is_written()).or_else(|| stack().next());
        frame.map_or_else(Phrase::default, |frame| links::frame(heap, frame))
    };
    let table = Table::of("threads", &folded.rows)
        .bytes("Retained", |row| row.retained)
        .sorted()
        .text("State", |row| state(row.object).into())
        .text("Thread", |row| match (row.count, heap.whole_thread_name(row.object)) {
            (1, name) => Phrase::link(format!("\"{name}\""), links::at("object", heap, row.object)),
            (alike, name) => Phrase::link(format!("{} like \"{name}\"", number(alike.into())), folded.members(row)),
        })
        .text("In", |row| place(row.object));
    let foremost = listed().max_by_key(|&at| (is_failing(heap, &all[at]), heap.retained(all[at].object)));
    let body = html! {
        p.hint { (count(listed().count() as u64, "thread")) ". Each leads to its stack, with the values of its locals." }
        (folded.notice())
        (table.show(visit))
        @if let Some(at) = foremost {
            @let why = if is_failing(heap, &all[at]) { "ran out of memory" } else { "retains most" };
            (stack(visit, heap, at, &format!("The stack of \"{}\", which {why}", heap.whole_thread_name(all[at].object))))
        }
    };
    Ok(layout::page(visit, &named.map_or("Threads".into(), |name| format!("Threads named \"{name}\"")), body))
}

/// `thread` indexes the dump's threads.
pub fn stack(visit: &Visit, heap: &Heap, thread: usize, heading: &str) -> Markup {
    let facts = threads::describe(heap, &[thread]).remove(0);
    let mut rows: Vec<(Option<&Frame>, &[Brief])> =
        facts.frames.iter().map(|at| (Some(&at.frame), &at.locals[..])).collect();
    if !facts.other_locals.is_empty() {
        rows.push((None, &facts.other_locals));
    }
    let retained = |locals: &[Brief]| {
        let mut distinct: Vec<_> = locals.iter().map(|local| (local.id, local.retained_bytes)).collect();
        distinct.sort_unstable();
        distinct.dedup();
        distinct.into_iter().map(|(_, bytes)| bytes).reduce(|sum, bytes| sum + bytes)
    };
    Table::computed("stack", rows.len(), |depth| (depth, rows[depth]))
        .position("Depth", |(depth, _)| depth.to_string())
        .bytes("Locals retain", |(_, (_, locals))| retained(locals))
        .text("Frame", |(_, (frame, _))| {
            frame.map_or_else(|| Phrase::note("(native code)"), |frame| links::frame(heap, frame))
        })
        .text("Locals", |(_, (_, locals))| Phrase::lines(locals.iter().map(|local| links::described(heap, local.id))))
        .section(visit, heading)
}

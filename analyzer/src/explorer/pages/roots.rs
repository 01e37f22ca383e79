//! The heap by how strongly it is held, and the GC roots.

use anyhow::Result;
use maud::html;
use rustc_hash::FxHashSet;

use crate::analysis::threads::RootFacts;
use crate::explorer::folding::{self, Folded, Row};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::{Reachability, Root, RootKind};
use crate::heap::Heap;
use crate::units::count;

pub fn roots(visit: &Visit, heap: &Heap) -> Result<Page> {
    let levels = Reachability::ALL.map(|level| (level, heap.total(level)));
    let by_level = Table::of("levels", &levels)
        .count("Objects", |(_, amount)| amount.objects)
        .bytes("Shallow", |(_, amount)| amount.bytes)
        .with_bars(levels.iter().map(|(_, amount)| amount.bytes).sum())
        .text("Reachability", |(level, _)| links::reachability(*level));

    // Like roots are of one kind, one class and one line. Here all class objects are alike.
    let likeness = |root: &Root| {
        let stack = root.thread.map(|thread| heap.stacks().get(heap.facts.threads[thread as usize].trace).stack);
        folding::likeness((root.kind, heap.class_id(root.object), stack.filter(|_| root.is_local()), root.frame))
    };
    let folded = Folded::new(visit, heap, "roots", || {
        let mut roots: Vec<_> = heap.roots().iter().map(|root| (root.object, likeness(root))).collect();
        // All threads of a pool may have one object in a local.
        roots.sort_unstable();
        roots.dedup();
        roots
    });
    let held_as = |row: &Row| {
        let roots = || heap.roots_of(row.object).iter().filter(|root| likeness(root) == row.likeness);
        let facts = RootFacts::of(heap, roots().next().expect("a row is made of a root"));
        let threads = roots().filter_map(|root| root.thread).collect::<FxHashSet<_>>().len();
        match row.count {
            1 if threads > 1 => {
                let in_threads = Phrase::note(format!(", in {}", count(threads as u64, "thread")));
                links::root(visit, &RootFacts { thread: None, ..facts }) + in_threads
            }
            1 => links::root(visit, &facts),
            _ if facts.kind == RootKind::Thread => "threads".into(),
            // They may be of many threads.
            _ => links::root(visit, &RootFacts { thread: None, ..facts }),
        }
    };
    let roots = Table::of("roots", &folded.rows)
        .bytes("Retained", |row| row.retained)
        .sorted()
        .text("Object", |row| folded.name(row))
        .text("Root", |row| held_as(row));
    let body = html! {
        p.hint { "An object's reachability is the weakest reference on its strongest path. Each level leads to its classes." }
        (by_level.show(visit))
        (roots.section(visit, "GC roots"))
        (folded.notice())
    };
    Ok(layout::page(visit, "Reachability and GC roots", body))
}

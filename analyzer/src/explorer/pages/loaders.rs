//! Class loaders, and the classes of each.

use anyhow::Result;
use maud::{Markup, html};
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes;
use crate::analysis::loaders::{Loader, Loaders};
use crate::explorer::folding::{self, Folded, Row};
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Visit, layout, links};
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::units::count;

pub fn loaders(visit: &Visit, heap: &Heap) -> Result<Page> {
    let all = visit.explorer.summaries.get("loaders", || Loaders::of(heap, usize::MAX));
    let id = |loader: &Loader| loader.object.as_ref().map_or(ObjectId::NONE, |object| object.id);
    let likeness = |loader: &Loader| {
        let class = loader.object.as_ref().map(|object| &object.class);
        folding::likeness((
            class,
            loader.reachability,
            loader.pinned_by.as_ref().and_then(|path| path.holder()?.qualified_field()),
        ))
    };
    let folded = Folded::new(visit, heap, "loaders", || {
        all.loaders.iter().map(|loader| (id(loader), likeness(loader))).collect()
    });
    let by_id: FxHashMap<ObjectId, &Loader> = all.loaders.iter().map(|loader| (id(loader), loader)).collect();
    // A folded row has the loaders of its likeness that have no row of their own.
    let alone: FxHashSet<ObjectId> = folded.rows.iter().filter(|row| row.count == 1).map(|row| row.object).collect();
    let mut members = FxHashMap::<u64, Vec<&Loader>>::default();
    for loader in all.loaders.iter().filter(|loader| !alone.contains(&id(loader))) {
        members.entry(likeness(loader)).or_default().push(loader);
    }
    let sum = |row: &Row, figure: fn(&Loader) -> u64| match row.count {
        1 => figure(by_id[&row.object]),
        _ => members[&row.likeness].iter().map(|loader| figure(loader)).sum(),
    };
    let pinned_by = |object: ObjectId| match &by_id[&object].pinned_by {
        Some(path) => {
            let field = path.holder().and_then(|step| step.qualified_field());
            Phrase::link(field.unwrap_or_else(|| "a GC root".into()), links::at("paths", heap, object))
        }
        None => Phrase::default(),
    };
    let table = Table::of("loaders", &folded.rows)
        .count("Classes", |row| sum(row, |loader| loader.classes))
        .count("Instances", |row| sum(row, |loader| loader.instances.objects))
        .bytes("Retained", |row| sum(row, |loader| loader.retained_bytes))
        .sorted()
        .text("Reachability", |row| by_id[&row.object].reachability.name().into())
        .text("Loader", |row| if row.count == 1 { links::loader(heap, row.object) } else { folded.unfolding(row) })
        .text("Kept alive by", |row| pinned_by(row.object));
    let duplicates = Table::of("duplicates", &all.duplicate_classes)
        .count("Loaders", |duplicate| duplicate.loaders as u64)
        .sorted()
        .text("Class", |duplicate| links::class(&duplicate.class));
    let body = html! {
        p.hint { (count(all.count as u64, "loader")) ". Each leads to the classes that it defined, and retains here what those do too." }
        (folded.notice())
        (table.show(visit))
        (duplicates.section(visit, "Classes that several loaders define"))
    };
    Ok(layout::page(visit, "Class loaders", body))
}

pub fn boot_loader(visit: &Visit, heap: &Heap) -> Result<Page> {
    Ok(layout::page(visit, "The boot loader", defined(visit, heap, ObjectId::NONE)))
}

pub fn defined(visit: &Visit, heap: &Heap, loader: ObjectId) -> Markup {
    let ids = heap.classes().dumped().map(|(id, _)| id);
    let defined: Vec<_> = ids.filter(|id| heap.facts.loaders[id.0 as usize] == loader).collect();
    classes::list(visit, heap, "defined", &defined).section(visit, "Classes that it defined")
}

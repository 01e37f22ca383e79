//! The histogram, one class with its instances, and one field with its values.

use std::sync::Arc;

use anyhow::{Context, Result};
use maud::{Markup, html};

use super::{object, sites};
use crate::analysis::histogram::{Grouping, Histogram, Options};
use crate::dump::classes::{ClassId, stable_name};
use crate::explorer::address::Address;
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Explorer, Visit, layout, links};
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::values::Value;
use crate::heap::{Heap, task};
use crate::units::{bytes, count};

const NO_PACKAGE: &str = "<no package>";

pub fn summed(explorer: &Explorer, heap: &Heap, by: Grouping, reachability: Option<Reachability>) -> Arc<Histogram> {
    task::advance("Adding up retained sizes", 0, 0);
    let options = Options { by, reachability, ..Options::default() };
    explorer.summaries.get(&format!("histogram {by:?} {reachability:?}"), || Histogram::of(heap, &options, usize::MAX))
}

pub fn histogram(visit: &Visit, heap: &Heap) -> Result<Page> {
    let address = visit.address;
    let by = address.get("by").and_then(|by| serde_json::from_value(by.into()).ok()).unwrap_or_default();
    let level = Reachability::ALL.into_iter().find(|level| address.get("reachability") == Some(level.name()));
    let (histogram, package) = (summed(visit.explorer, heap, by, level), address.get("package"));
    let package_of = |class| stable_name(class).rsplit_once('.').map_or(NO_PACKAGE, |(package, _)| package);
    let rows: Vec<_> =
        histogram.classes.iter().filter(|row| package.is_none_or(|only| package_of(&row.class) == only)).collect();
    let total: Amount = rows.iter().map(|row| Amount { objects: row.objects, bytes: row.shallow_bytes }).sum();
    let all = address.without_tables().without("by").without("package");
    let name = |name: &str| match by {
        Grouping::Class => links::class(name),
        Grouping::Package => Phrase::link(name, all.clone().with("package", name)),
        // A loader's name ends in its address.
        Grouping::Loader => {
            links::loader(heap, name.rsplit(' ').next().and_then(|id| heap.find(id).ok()).unwrap_or(ObjectId::NONE))
        }
    };
    let table = Table::of("classes", &rows)
        .count("Objects", |row| row.objects)
        .bytes("Shallow", |row| row.shallow_bytes)
        .sorted()
        .with_bars(total.bytes)
        .bytes("Retained", |row| row.retained_bytes)
        .with_bars(histogram.total.bytes)
        .text(&format!("{by:?}"), |row| name(&row.class));
    let title = match (package, by) {
        (Some(package), _) => format!("Classes of {package}"),
        (None, by) => format!("Histogram by {}", format!("{by:?}").to_lowercase()),
    };
    let groupings = [
        ("By class", all.clone()),
        ("By package", all.clone().with("by", "package")),
        ("By loader", all.clone().with("by", "loader")),
    ];
    let body = html! {
        (links::tabs(visit, groupings))
        p.hint {
            (count(total.objects, "object")) " take " (bytes(total.bytes)) ". "
            "A row retains what would be freed if all its objects went away, so those sizes overlap."
        }
        (table.show(visit))
    };
    Ok(layout::page(visit, &level.map_or(title.clone(), |level| format!("{title}: {} objects", level.name())), body))
}

/// The views of one class.
pub fn tabs(visit: &Visit, name: &str) -> Markup {
    let paths = Address::to("paths").with("id", name);
    links::tabs(visit, [("Class and instances", links::class_page(name)), ("What keeps them alive", paths)])
}

/// The instances of the classes that are `wanted`. `key` says which those are.
fn instances(visit: &Visit, heap: &Heap, key: &str, wanted: &[bool]) -> Arc<Vec<ObjectId>> {
    task::advance("Finding the instances", 0, 0);
    visit.explorer.lists.get(&format!("instances {key}"), || heap.instances(wanted))
}

/// A list of objects that are not folded.
pub fn objects<'a>(heap: &'a Heap, objects: &'a [ObjectId]) -> Table<'a, &'a ObjectId> {
    Table::of("instances", objects)
        .bytes("Retained", |&&object| heap.retained(object))
        .sorted()
        .bytes("Shallow", |&&object| heap.shallow(object))
        .text("Object", |&&object| links::described(heap, object))
        .text("Held by", |&&object| links::holder(heap, object))
}

/// The name of all that [`Heap::find_classes`] found. The lambdas of one class share only their stable name.
pub fn common_name<'a>(heap: &'a Heap, ids: &[ClassId]) -> &'a str {
    let (classes, first) = (heap.classes(), &heap.classes()[ids[0]]);
    if ids.iter().all(|&id| classes[id].name == first.name) { &first.name } else { first.stable_name() }
}

pub fn class(visit: &Visit, heap: &Heap) -> Result<Page> {
    let (classes, asked) = (heap.classes(), visit.address.require("name")?);
    let ids = heap.find_classes(asked.trim())?;
    let (class, name) = (&classes[ids[0]], common_name(heap, &ids));
    let mut wanted = vec![false; classes.count()];
    for id in &ids {
        wanted[id.0 as usize] = true;
    }
    let instances = instances(visit, heap, name, &wanted);
    let total: Amount =
        heap.facts.tallies.iter().filter(|tally| wanted[tally.class.0 as usize]).map(|tally| tally.amount).sum();
    let definitions: Vec<ClassId> = ids.iter().copied().filter(|&id| heap.class_object(id).is_some()).collect();
    let subclasses = classes.iter().filter(|(_, class)| class.superclass.is_some_and(|above| wanted[above.0 as usize]));
    let subclasses: Vec<ClassId> = subclasses.map(|(id, _)| id).collect();
    let fields: Vec<_> =
        classes.fields(ids[0]).map(|placed| links::field(&classes[placed.owner], &placed.field.name)).collect();
    let body = html! {
        (tabs(visit, name))
        dl {
            dt { "Instances" } dd { (count(total.objects, "object")) ", " (bytes(total.bytes)) " shallow" }
            @if let Some(above) = class.superclass { dt { "Extends" } dd { (links::class(&classes[above].name)) } }
            @if let [only] = definitions[..] {
                dt { "Loader" } dd { (links::loader(heap, heap.facts.loaders[only.0 as usize])) }
                dt { "Class object" } dd { (links::object(heap, ObjectId(only.0))) ", which retains " (bytes(heap.retained(ObjectId(only.0)))) }
            }
            @if !fields.is_empty() { dt { "Fields" } dd { (Phrase::list(fields)) } }
        }
        (sites::of_classes(visit, heap, &wanted))
        (objects(heap, &instances).section(visit, "Instances"))
        @match definitions[..] {
            [only] => (object::fields(visit, heap, ObjectId(only.0))),
            _ => (list(visit, heap, "definitions", &definitions).section(visit, "Definitions")),
        }
        (list(visit, heap, "subclasses", &subclasses).section(visit, "Subclasses"))
    };
    Ok(layout::page(visit, &format!("Class {name}"), body))
}

/// A table of classes, each as one loader defined it.
pub fn list<'a>(visit: &Visit, heap: &'a Heap, table: &str, classes: &'a [ClassId]) -> Table<'a, (ClassId, Amount)> {
    let amounts = visit.explorer.summaries.get("amounts by class", || {
        let mut amounts = vec![Amount::default(); heap.classes().count()];
        for tally in &heap.facts.tallies {
            amounts[tally.class.0 as usize] += tally.amount;
        }
        amounts
    });
    let statics = |class: ClassId| heap.class_object(class).map(|object| (object, heap.retained(object)));
    let class_object = move |&(class, _): &(ClassId, Amount)| match statics(class) {
        Some((object, retained)) => Phrase::link(bytes(retained), links::at("object", heap, object)),
        None => Phrase::default(),
    };
    let rows = Table::computed(table, classes.len(), move |at| (classes[at], amounts[classes[at].0 as usize]));
    rows.count("Instances", |(_, amount)| amount.objects)
        .bytes("Shallow", |(_, amount)| amount.bytes)
        .sorted()
        .number("Statics retain", move |(class, _)| statics(*class).map_or(0.0, |(_, size)| size as f64), class_object)
        .text("Class", |(class, _)| links::class(&heap.classes()[*class].name))
        .text("Loader", |(class, _)| links::loader(heap, heap.facts.loaders[class.0 as usize]))
}

pub fn field(visit: &Visit, heap: &Heap) -> Result<Page> {
    let (classes, name) = (heap.classes(), visit.address.require("name")?);
    let mut ids = heap.find_classes(visit.address.require("class")?)?;
    let class_name = common_name(heap, &ids);
    let qualified = format!("{class_name}.{name}");
    // Classes of one name may have different fields: two lambdas do, or two releases of a library.
    ids.retain(|&id| classes[id].static_field(name).is_some() || classes.field(id, name).is_some());
    let class = &classes[*ids.first().with_context(|| format!("the dump has no field {qualified}"))?];
    let is_static = class.static_field(name).is_some();
    let owners = if is_static {
        Arc::new(ids.iter().filter_map(|&id| heap.class_object(id)).collect())
    } else {
        let names: Vec<&str> = ids.iter().map(|&id| classes[id].name.as_str()).collect();
        instances(visit, heap, &format!("with {qualified}"), &classes.extending(&names))
    };
    // A subclass may have another field of this name.
    let shadowed = format!("{}.{name}", class.name);
    let name_in = |owner: ObjectId| if is_static || ids.contains(&heap.class_id(owner)) { name } else { &shadowed };
    let value = |owner: ObjectId| match heap.get(owner, name_in(owner)) {
        Some(target) => Value::Object(target),
        None => heap.field(owner, name_in(owner)).unwrap_or(Value::Null),
    };
    let table = Table::of("values", &owners)
        .bytes("Value retains", |&&owner| heap.get(owner, name_in(owner)).map(|target| heap.retained(target)))
        .sorted()
        .text("Value", |&&owner| links::value(heap, value(owner)))
        .text("In", |&&owner| links::object(heap, owner));
    let body = html! {
        p.hint { @if is_static { "A static field of " } @else { "Its value in each instance of " } (links::class(class_name)) "." }
        (table.show(visit))
    };
    Ok(layout::page(visit, &format!("Field {qualified}"), body))
}

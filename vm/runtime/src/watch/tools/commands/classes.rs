//! The commands that look at classes, their loaders and their memory. None reaches a safepoint once it has the list
//! of classes, so none of those is unloaded meanwhile.

use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::HashMap;
use rjvm_heap::memory::{ArenaUsage, CLASS_SPACE, CODE_CACHE, METASPACE};

use super::syntax::{Arguments, Outcome};
use crate::base::vm::vm;
use crate::model::class::{Class, Loader};
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::{known, string};
use crate::watch::tools::native_memory::Scale;

/// A loader, and the classes that it has defined.
struct Definer {
    loader: Live<Loader>,
    parent: Option<Live<Loader>>,
    classes: Vec<Live<Class>>,
}

impl Definer {
    fn class_name(&self) -> String {
        self.loader.object().map_or("<boot class loader>".into(), |object| object.class().to_string())
    }

    fn footprint(&self) -> usize {
        self.classes.iter().map(|class| class.footprint()).sum()
    }
}

/// By the loaders' addresses, and with every parent.
fn definers() -> BTreeMap<usize, Definer> {
    let parent_of = |loader: Live<Loader>| loader.object().map(|object| Loader::of(object.get(&known::LOADER_PARENT)));
    let mut all = BTreeMap::new();
    for class in Class::all().filter(|class| !class.is_primitive()) {
        let mut next = Some(class.loader);
        while let Some(loader) = next.filter(|loader| !all.contains_key(&loader.address())) {
            next = parent_of(loader);
            all.insert(loader.address(), Definer { loader, parent: next, classes: Vec::new() });
        }
        all.entry(class.loader.address()).and_modify(|definer| definer.classes.push(class));
    }
    all
}

fn address_of(object: Option<Handle>) -> usize {
    no_collection(|guard| object.map_or(0, |object| object.raw(guard).address()))
}

pub fn loader_statistics(_: &Arguments) -> Outcome {
    let mut text =
        "ClassLoader         Parent              CLD*               Classes   ChunkSz   BlockSz  Type\n".to_owned();
    let (all, mut totals) = (definers(), [0; 3]);
    for (record, definer) in &all {
        let [own, parent] =
            [Some(definer.loader), definer.parent].map(|loader| address_of(loader.and_then(|it| it.object())));
        let (classes, blocks) = (definer.classes.len(), definer.footprint());
        let chunks = definer.loader.own_chunk_bytes().max(blocks);
        _ = writeln!(
            text,
            "{own:#018x}  {parent:#018x}  {record:#018x}  {classes:6}  {chunks:8}  {blocks:8}  {}",
            definer.class_name()
        );
        totals = [totals[0] + classes, totals[1] + chunks, totals[2] + blocks];
    }
    let [classes, chunks, blocks] = totals;
    _ = writeln!(text, "Total = {:<52}{classes:6}  {chunks:8}  {blocks:8}", all.len());
    Ok(text + "ChunkSz: the metadata that the loader has taken\nBlockSz: what its classes use of that\n")
}

pub fn loader_tree(arguments: &Arguments) -> Outcome {
    let all = definers();
    let mut children = HashMap::<_, Vec<&Definer>>::default();
    for definer in all.values() {
        children.entry(definer.parent.map(Live::address)).or_default().push(definer);
    }
    let title = |definer: &Definer| match definer.loader.object().map(|object| object.get(&known::LOADER_NAME)) {
        None => "<bootstrap>".to_owned(),
        Some(None) => definer.class_name(),
        Some(Some(name)) => format!("\"{}\", {}", string::to_rust(name), definer.class_name()),
    };
    let shows_classes = arguments.is_on("show-classes");
    let folds = !shows_classes && (arguments.text("fold").is_none() || arguments.is_on("fold"));
    // Each with its depth, and the number of its like that were folded into it.
    let (mut work, mut text) = (vec![(&all[&Loader::boot().address()], 0, 0)], String::new());
    while let Some((definer, depth, others)) = work.pop() {
        let (margin, more) =
            ("      ".repeat(depth), if others > 0 { format!(" (+ {others} more)") } else { String::new() });
        _ = writeln!(text, "{margin}+-- {}{more}", title(definer));
        for class in definer.classes.iter().filter(|_| shows_classes) {
            _ = writeln!(text, "{margin}      |     {class}");
        }
        let mut places = HashMap::<String, usize>::default();
        for &child in children.get(&Some(definer.loader.address())).into_iter().flatten() {
            let is_leaf = !children.contains_key(&Some(child.loader.address()));
            let place = if folds && is_leaf { *places.entry(title(child)).or_insert(work.len()) } else { work.len() };
            match work.get_mut(place) {
                Some((_, _, others)) => *others += 1,
                None => work.push((child, depth + 1, 0)),
            }
        }
    }
    Ok(text)
}

pub fn hierarchy(arguments: &Arguments) -> Outcome {
    let classes: Vec<_> = Class::all().filter(|class| class.file.is_some()).collect();
    let wanted = arguments.text("classname");
    let named: Vec<_> = classes.iter().copied().filter(|class| Some(&*class.to_string()) == wanted).collect();
    let is_above = |class: &Class, other: &Class| other.superclasses().any(|superclass| superclass == class);
    let is_shown = |class: &Live<Class>| {
        let is_related =
            |named: &Live<Class>| is_above(class, named) || (arguments.is_on("-s") && is_above(named, class));
        wanted.is_none() || named.iter().any(is_related)
    };
    let mut subclasses = HashMap::<_, Vec<_>>::default();
    for class in classes.iter().copied().filter(is_shown) {
        subclasses.entry(class.superclass.map(Live::address)).or_default().push(class);
    }
    let spell = |class: Live<Class>| match class.loader.is_boot() {
        true => format!("{class}/null"),
        false => format!("{class}/{:#018x}", class.loader.address()),
    };
    let roots = subclasses.remove(&None).unwrap_or_default();
    let (mut work, mut text): (Vec<_>, _) = (roots.into_iter().map(|root| (root, 0usize)).collect(), String::new());
    while let Some((class, depth)) = work.pop() {
        let margin = depth.checked_sub(1).map_or(String::new(), |above| "|  ".repeat(above) + "|--");
        _ = writeln!(text, "{margin}{}{}", spell(class), if class.is_interface() { " (intf)" } else { "" });
        for &interface in class.all_interfaces.iter().filter(|_| arguments.is_on("-i")) {
            let how = if class.interfaces.contains(&interface) { "declared" } else { "inherited" };
            _ = writeln!(text, "{}implements {} ({how} intf)", "|  ".repeat(depth), spell(interface));
        }
        work.extend(subclasses.remove(&Some(class.address())).into_iter().flatten().map(|below| (below, depth + 1)));
    }
    Ok(text)
}

pub fn metaspace(arguments: &Arguments) -> Outcome {
    let (scale, all, mut text) = (Scale::parse(arguments.text("scale"))?, definers(), String::new());
    for definer in all.values().filter(|_| arguments.is_on("show-loaders")) {
        let (count, size) = (definer.classes.len(), scale.show(definer.footprint()));
        _ = writeln!(text, "{}, {}: {count} classes, {size} used", definer.loader, definer.class_name());
    }
    let classes: usize = all.values().map(|definer| definer.classes.len()).sum();
    _ = writeln!(text, "\nTotal Usage - {} loaders, {classes} classes:", all.len());
    let [other, class] = [&METASPACE, &CLASS_SPACE].map(|arena| arena.usage());
    for (name, parts) in [("Non-Class", &[other][..]), ("Class", &[class]), ("Both", &[other, class])] {
        let total = |part: fn(&ArenaUsage) -> usize| scale.show(parts.iter().map(part).sum());
        let [used, committed, reserved] = [total(|it| it.used), total(|it| it.committed), total(|it| it.reserved)];
        _ = writeln!(text, "{name:>11}: {used} used, {committed} committed, {reserved} reserved");
    }
    let flags = &vm().options.flags;
    let limit = Some(flags.max_metaspace_size.get()).filter(|&limit| limit > 0);
    _ = writeln!(text, "\nMaxMetaspaceSize: {}", limit.map_or("unlimited".into(), |limit| scale.show(limit)));
    _ = writeln!(text, "Initial GC threshold: {}", scale.show(flags.metaspace_size.get()));
    Ok(text)
}

pub fn code_cache(_: &Arguments) -> Outcome {
    let ArenaUsage { used, reserved, .. } = CODE_CACHE.usage();
    let [size, used, free] = [reserved, used, reserved.saturating_sub(used)].map(|bytes| bytes >> 10);
    let state =
        if rjvm_jit::has_room_for_code() { "enabled" } else { "disabled (not enough contiguous free space left)" };
    Ok(format!("CodeCache: size={size}Kb used={used}Kb free={free}Kb\n compilation: {state}\n"))
}

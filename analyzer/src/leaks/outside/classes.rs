//! Metaspace: class loaders that pile up, and classes that are generated without end.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Held, by_pile, total};
use crate::analysis::{ClassAmount, loaders};
use crate::dump::classes::Class;
use crate::evidence::{CLASS_BYTES, Change, Fault, MemoryKind, Usage};
use crate::graph::model::{ObjectId, Reachability, RootKind};
use crate::heap::Heap;
use crate::heap::thread_names::without_numbers;
use crate::leaks::finding::{Finding, Loaders, Outside, Sign};
use crate::leaks::holders::Holder;
use crate::leaks::kind::Kind;
use crate::leaks::piles::Pile;
use crate::leaks::survey::Survey;

/// A dump has no code, so Metaspace is estimated. A loader commonly takes this much beside its classes.
const LOADER_BYTES: u64 = 2 << 10;
/// A program that warms up loads this much without any fault.
const LEAST_GROWTH: u64 = 100 * CLASS_BYTES;
const MANY_LOADERS: usize = 10;
const MANY_CLASSES: u64 = 500;
/// Reflection makes a loader for each method that is called often, and large programs call hundreds.
const MANY_ACCESSORS: usize = 2000;

pub fn find(survey: &Survey) -> (Vec<Finding>, Usage) {
    let heap = survey.heap;
    let all = defined(heap).count() as u64 * CLASS_BYTES;
    let (now, earlier) = (blocks(heap), survey.older.as_ref().map_or(Vec::new(), |older| blocks(older.old)));
    let (stopped, running): (Vec<Block>, Vec<Block>) = now.iter().partition(|block| is_stopped(heap, block.object));
    let mut findings = Vec::new();
    for (loaders, are_stopped) in [(stopped, true), (running, false)] {
        let piles = by_pile(survey, &loaders).into_iter().take(3);
        findings.extend(piles.filter_map(|held| pinned_loaders(survey, held, are_stopped, &earlier, all)));
    }
    findings.extend(generated_classes(survey, all));
    let bytes = Some(all + now.len() as u64 * LOADER_BYTES);
    (findings, Usage { memory: MemoryKind::Metaspace, bytes, is_estimate: true, ..Usage::default() })
}

/// Each class with its loader.
fn defined(heap: &Heap) -> impl Iterator<Item = (&Class, ObjectId)> {
    let classes = heap.classes().dumped().filter(|(_, class)| !class.is_array());
    classes.map(|(id, class)| (class, heap.facts.loaders[id.0 as usize]))
}

/// The live loaders that could be unloaded, each with its classes' bytes.
fn blocks(heap: &Heap) -> Vec<Block> {
    let mut by_loader = BTreeMap::<ObjectId, u64>::new();
    for (_, loader) in defined(heap).filter(|(class, loader)| !class.permanent && *loader != ObjectId::NONE) {
        *by_loader.entry(loader).or_insert(LOADER_BYTES) += CLASS_BYTES;
    }
    by_loader.retain(|&loader, _| heap.reachability(loader) == Reachability::Strong);
    let is_accessors = |loader: ObjectId| heap.class(loader).name.ends_with(".reflect.DelegatingClassLoader");
    if by_loader.keys().filter(|&&loader| is_accessors(loader)).count() < MANY_ACCESSORS {
        by_loader.retain(|&loader, _| !is_accessors(loader));
    }
    by_loader.into_iter().map(|(object, bytes)| Block { object, bytes }).collect()
}

/// Whether it is the loader of a web application that Tomcat or Jetty has stopped.
fn is_stopped(heap: &Heap, loader: ObjectId) -> bool {
    let extends =
        |end: &str| heap.classes().lineage(heap.class_id(loader)).any(|id| heap.classes()[id].name.ends_with(end));
    if extends("catalina.loader.WebappClassLoaderBase") {
        matches!(heap.get(loader, "state").and_then(|state| heap.constant_name(state)), Some("STOPPED" | "DESTROYED"))
    } else {
        let is_closed = || heap.integer(heap.get(loader, "URLClassLoader.ucp")?, "closed");
        extends("webapp.WebAppClassLoader") && is_closed() == Some(1)
    }
}

fn pinned_loaders(survey: &Survey, held: Held, are_stopped: bool, earlier: &[Block], all: u64) -> Option<Finding> {
    let (heap, count) = (survey.heap, held.blocks.len());
    // A request that is stopping an application still has its loader in hand.
    let are_stopped = are_stopped && !survey.on_stack[held.pile.node];
    if count < 3 && !are_stopped {
        return None;
    }
    let members: FxHashSet<ObjectId> = held.blocks.iter().map(|block| block.object).collect();
    let duplicates = loaders::duplicates(heap, |loader| members.contains(&loader));
    let repeated = duplicates.first().filter(|(_, loaders)| 2 * loaders.len() > count).map(|(class, _)| *class);
    let least = if repeated.is_some() { LEAST_GROWTH / 10 } else { LEAST_GROWTH };
    let outside = held.outside(survey, MemoryKind::Metaspace, earlier, least);
    let is_large = outside.bytes >= all / 10 && count >= MANY_LOADERS;
    let are_copies = repeated.is_some() && (count >= MANY_LOADERS || held.pile.bytes >= survey.live() / 10);
    if !(are_stopped || is_large || are_copies || matches!(outside.change, Some(Change::Grew(_)))) {
        return None;
    }
    let shown = held.blocks[count / 2].object;
    let root = heap.chain(shown).first().copied();
    let thread = root.filter(|&root| heap.roots_of(root).iter().any(|root| root.kind == RootKind::Thread));
    let sign = Sign::Loaders(Loaders {
        loaders: count as u64,
        class: heap.class(shown).name.clone(),
        classes: (total(&held.blocks) - count as u64 * LOADER_BYTES) / CLASS_BYTES,
        repeated: repeated.map(Into::into),
        stopped: if are_stopped { count as u64 } else { 0 },
        thread: thread.map(|thread| heap.thread_name(thread)),
    });
    let holder = Holder::of(survey, &held.pile);
    // The search may have come to their classes, and so to their static fields, by another way.
    let (tree, covered) = (survey.tree, survey.tree.under(&[holder.top]));
    let is_defined_by_them = |object: ObjectId| {
        heap.as_class(object).is_some_and(|class| members.contains(&heap.facts.loaders[class.0 as usize]))
    };
    let is_theirs =
        |node: usize| tree[node].statics && !covered[node] && heap.sample(node, 4).into_iter().any(is_defined_by_them);
    let elsewhere = (1..covered.len()).filter(|&node| tree[node].total >= survey.live() / 100 && is_theirs(node));
    let siblings = elsewhere.map(|node| survey.measure(node)).collect();
    let running = heap.facts.threads.iter().find(|running| Some(running.object) == thread);
    let is_own_thread = holder.nearest.as_ref().is_some_and(|field| field.starts_with("java.lang.Thread"));
    Some(Finding {
        shown: Some(shown),
        siblings,
        fault: are_stopped.then_some(Fault::StoppedLoader),
        stack: running
            .filter(|_| is_own_thread)
            .into_iter()
            .flat_map(|thread| heap.stacks().trace(thread.trace))
            .cloned()
            .collect(),
        outside: Some(outside),
        ..Finding::new(Kind::ClassLoader, held.pile, holder, Some(sign))
    })
}

/// How many classes each loader has of each pattern of name.
fn families(heap: &Heap) -> FxHashMap<(ObjectId, String), u64> {
    let mut families = FxHashMap::default();
    // The JDK makes classes for its own method handles, which are unloaded one by one.
    for (class, loader) in defined(heap).filter(|(_, loader)| *loader != ObjectId::NONE) {
        let name = class.stable_name();
        // Generators end a name with a count, a hash or random letters.
        let ending = name
            .rfind(['$', '_'])
            .filter(|&at| name.len() - at > 8 && name[at..].contains(|c: char| c.is_ascii_digit()));
        let is_hash = |&at: &usize| name[..at].contains('$') || name[at + 1..].chars().all(|c| c.is_ascii_hexdigit());
        let family =
            ending.filter(is_hash).map_or_else(|| without_numbers(name), |at| without_numbers(&name[..=at]) + "#");
        if family.contains('#') || name.len() < class.name.len() {
            *families.entry((loader, family)).or_default() += 1;
        }
    }
    families
}

fn generated_classes(survey: &Survey, all: u64) -> Option<Finding> {
    let heap = survey.heap;
    let by_size = |((loader, family), classes): &((ObjectId, String), u64)| (*classes, *loader, family.clone());
    let ((loader, pattern), classes) = families(heap).into_iter().max_by_key(by_size)?;
    let bytes = classes * CLASS_BYTES;
    if bytes < LEAST_GROWTH || heap.reachability(loader) != Reachability::Strong {
        return None;
    }
    let change = survey.older.as_ref().map(|older| {
        let same = families(older.old).into_iter().filter(|((_, family), _)| *family == pattern);
        let before = same.map(|(_, classes)| classes).max().unwrap_or(0) * CLASS_BYTES;
        survey.change_between_dumps(bytes, bytes as i64 - before as i64, LEAST_GROWTH)
    });
    if (classes < MANY_CLASSES || bytes < all / 5) && !matches!(change, Some(Change::Grew(_))) {
        return None;
    }
    let pile = Pile { count: classes, bytes: 0, ..survey.measure(heap.owner(loader)) };
    let holder = Holder { field: None, nearest: None, chain: heap.chain(loader), ..Holder::of(survey, &pile) };
    let contents = vec![ClassAmount { class: "java.lang.Class".into(), objects: classes, bytes: 0 }];
    let sign = Sign::GeneratedClasses { pattern, classes, loader: heap.class(loader).name.clone() };
    Some(Finding {
        shown: Some(loader),
        contents: Some(contents),
        outside: Some(Outside { memory: MemoryKind::Metaspace, bytes, change }),
        ..Finding::new(Kind::GeneratedClasses, pile, holder, Some(sign))
    })
}

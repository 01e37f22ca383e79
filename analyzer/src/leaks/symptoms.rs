//! Leaks that may take little of the heap, because what they use up is Metaspace, native memory or descriptors.

use std::collections::BTreeMap;

use super::piles::{Form, Pile, Survey};
use super::{Finding, Kind};
use crate::analysis::finalizers::Finalizers;
use crate::analysis::{by_class, loaders, threads};
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::owner_tree::{NodeId, spread};
use crate::heap::values::Value;
use crate::report::units::{bytes, count};

/// The class, its field, and how many entries are too many.
pub const EXIT_HOOKS: [(&str, &str, u64); 2] =
    [("java.io.DeleteOnExitHook", "files", 5000), ("java.lang.ApplicationShutdownHooks", "hooks", 200)];
const MANY_LOADERS: usize = 10;
const LONG_QUEUE: u64 = 1000;
const MANY_THREADS: usize = 100;
const MANY_RESOURCES: usize = 200;
const MANY_DIRECT_BYTES: u64 = 32 << 20;
/// For ranking: about what a loader, a thread or an open resource takes outside the heap.
const NATIVE_BYTES: u64 = 64 << 10;

pub fn symptoms(survey: &Survey) -> Vec<Finding> {
    let single = [class_loaders, finalizer_backlog, direct_buffers, threads, unclosed_resources]
        .into_iter()
        .filter_map(|test| test(survey));
    single.chain(exit_hooks(survey)).collect()
}

fn strong_instances(heap: &Heap, classes: &[&str], least: usize) -> Vec<ObjectId> {
    let wanted = heap.classes().extending(classes);
    let strong = heap
        .facts
        .tallies
        .iter()
        .filter(|tally| wanted[tally.class.0 as usize] && tally.reachability == Reachability::Strong);
    let mut found = if strong.map(|tally| tally.amount.objects).sum::<u64>() < least as u64 {
        Vec::new()
    } else {
        heap.instances(&wanted)
    };
    found.retain(|&object| heap.reachability(object) == Reachability::Strong);
    found
}

/// The largest group of `objects` that are held in one way, and the pile that holds them.
fn commonest_holder(
    survey: &Survey,
    objects: &[ObjectId],
    weight: impl Fn(ObjectId) -> u64,
) -> Option<(Vec<ObjectId>, Pile)> {
    let mut by_node = BTreeMap::<NodeId, Vec<ObjectId>>::new();
    objects.iter().for_each(|&object| by_node.entry(survey.heap.owner(object)).or_default().push(object));
    let (node, members) =
        by_node.into_iter().max_by_key(|(_, members)| members.iter().map(|&member| weight(member)).sum::<u64>())?;
    let pile = survey.enclosing(node, members.len() as u64).unwrap_or_else(|| survey.measure(node));
    Some((members, pile))
}

fn class_loaders(survey: &Survey) -> Option<Finding> {
    let heap = survey.heap;
    let duplicates = loaders::duplicates(heap, |loader| {
        loader != ObjectId::NONE && heap.reachability(loader) == Reachability::Strong
    });
    let (class, loaders) = duplicates.first()?;
    let (members, mut pile) = commonest_holder(survey, loaders, |_| 1)?;
    let (shown, mut lead, mut key_path) = (spread(&members, 1)[0], None, None);
    // Where threads pin them, the pile is not all that threads hold, but what leads to the loaders.
    if pile.form == Form::Crowd && survey.is_a(pile.node, "java.lang.Thread") {
        let chain = heap.chain(shown);
        let entry = chain.iter().position(|&object| heap.is_a(object, "java.lang.ThreadLocal$ThreadLocalMap$Entry"));
        key_path = entry
            .and_then(|at| heap.path(heap.get(chain[at], "referent")?))
            .filter(|key| key.strength == Reachability::Strong);
        let (first, name) = (*chain.get(entry.map_or(1, |at| at + 1))?, heap.thread_name(chain[0]));
        let field = key_path
            .as_ref()
            .and_then(|path| path.holder()?.qualified_field())
            .map_or(String::new(), |field| format!(" of {field}"));
        let how = if entry.is_some() {
            format!("thread-local values{field}")
        } else {
            format!("their {}", heap.label(chain[0], first, heap.slot_between(chain[0], first)).name)
        };
        lead = Some(format!("Live threads such as \"{name}\" hold {} in {how}", heap.class(first).name));
        pile = survey.measure(heap.owner(first));
    }
    if loaders.len() < MANY_LOADERS && (loaders.len() < 3 || pile.bytes < survey.least || members.len() < 2) {
        return None;
    }
    let others = duplicates.iter().filter(|other| other.1.len() == loaders.len()).count() as u64 - 1;
    let others = if others > 0 { format!(" and {}", count(others, "other class")) } else { String::new() };
    let kind = &heap.class(members[0]).name;
    let detail = format!(
        "They pin {} ({kind}), which each define {class}{others}.",
        count(loaders.len() as u64, "class loader")
    );
    let weight = pile.bytes + loaders.len() as u64 * NATIVE_BYTES;
    let (holder, more_paths) =
        (key_path.as_ref().and_then(|path| path.holder()?.qualified_field()), key_path.into_iter().collect());
    Some(Finding { shown, weight, lead, holder, more_paths, ..Finding::new(Kind::ClassLoader, &pile, detail) })
}

fn finalizer_backlog(survey: &Survey) -> Option<Finding> {
    let (heap, finalizers) = (survey.heap, Finalizers::of(survey.heap, 5));
    let queued_bytes: u64 = finalizers.queued_classes.iter().map(|class| class.bytes).sum();
    if finalizers.queued < LONG_QUEUE && (finalizers.queued < 20 || queued_bytes < survey.least.max(4 << 20)) {
        return None;
    }
    let class =
        heap.statics_of("java.lang.ref.Finalizer").or_else(|| heap.statics_of("java.lang.ref.FinalizerReference"))?;
    let queue = heap.get(class, "queue")?;
    let mut summary = format!(
        "{} wait in the finalizer queue, mostly {}, and finalization keeps {} alive.",
        count(finalizers.queued, "object"),
        finalizers.queued_classes.first()?.class,
        bytes(finalizers.kept_bytes),
    );
    let stack: Vec<_> =
        finalizers.thread.iter().flat_map(|thread| &thread.frames).map(|frame| frame.frame.clone()).collect();
    if let Some((thread, frame)) =
        finalizers.thread.as_ref().zip(stack.iter().find(|frame| frame.is_application()).or(stack.first()))
    {
        summary += &format!(" The finalizer thread is {} in {frame}.", thread.state.as_deref().unwrap_or("running"));
    }
    let pile = Pile { count: finalizers.queued, bytes: finalizers.kept_bytes, ..survey.measure(heap.owner(queue)) };
    Some(Finding {
        shown: queue,
        stack,
        contents: Some(finalizers.queued_classes),
        ..Finding::new(Kind::FinalizerBacklog, &pile, summary)
    })
}

fn direct_buffers(survey: &Survey) -> Option<Finding> {
    let heap = survey.heap;
    let mut buffers = strong_instances(heap, &["java.nio.DirectByteBuffer"], 8);
    // A view's memory is its original's, and a mapped file's is not counted against the limit.
    buffers.retain(|&buffer| heap.get(buffer, "att").is_none() && heap.get(buffer, "fd").is_none());
    let capacity = |buffer| heap.integer(buffer, "capacity").unwrap_or(0).max(0) as u64;
    let (members, pile) = commonest_holder(survey, &buffers, capacity)?;
    let (held, all): (u64, u64) =
        (members.iter().map(|&buffer| capacity(buffer)).sum(), buffers.iter().map(|&buffer| capacity(buffer)).sum());
    let bits = heap.statics_of("java.nio.Bits");
    let limit = bits
        .and_then(|bits| heap.integer(bits, "MAX_MEMORY").or_else(|| heap.integer(bits, "maxMemory")))
        .map(|limit| limit.max(1) as u64);
    let near_limit = limit.is_some_and(|limit| all >= limit / 2 && held >= all / 4);
    if members.len() < 8 || !(near_limit || (held >= MANY_DIRECT_BYTES && held >= survey.tree[0].total)) {
        return None;
    }
    let limit = limit.map_or(String::new(), |limit| format!(", of a limit of {}", bytes(limit)));
    let detail =
        format!("Their {} take {} of native memory{limit}.", count(members.len() as u64, "direct buffer"), bytes(held));
    Some(Finding { weight: held, native_bytes: Some(held), ..Finding::new(Kind::DirectBuffers, &pile, detail) })
}

fn threads(survey: &Survey) -> Option<Finding> {
    let heap = survey.heap;
    if heap.facts.threads.len() < MANY_THREADS {
        return None;
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for thread in &heap.facts.threads {
        let mut pattern: Vec<char> =
            heap.thread_name(thread.object).chars().map(|c| if c.is_ascii_digit() { '#' } else { c }).collect();
        pattern.dedup_by(|a, b| *a == '#' && *b == '#');
        groups.entry((String::from_iter(pattern), heap.stacks().get(thread.trace).stack)).or_default().push(thread);
    }
    // The idle workers of one bounded pool are as many as it was meant to have.
    let pool = |thread: ObjectId| {
        let holder = threads::field_holder(heap, thread);
        let task = heap.get(holder, "task").or_else(|| heap.get(holder, "target"))?;
        let worker = std::iter::once(task)
            .chain(heap.edges(task).map(|edge| edge.0))
            .find(|&worker| heap.get(worker, "thread") == Some(thread))?;
        heap.get(worker, "this$0")
            .filter(|&pool| heap.integer(pool, "maximumPoolSize").is_some_and(|most| most <= 10_000))
    };
    groups.retain(|_, members| {
        members.len() >= MANY_THREADS
            && pool(members[0].object).is_none_or(|first| {
                members.iter().filter(|t| pool(t.object) == Some(first)).count() < members.len() / 8
            })
    });
    let ((pattern, _), members) = groups.into_iter().max_by_key(|(_, members)| members.len())?;
    let stack: Vec<_> = heap.stacks().trace(members[0].trace).cloned().collect();
    let place = stack
        .iter()
        .find(|frame| frame.is_application())
        .or(stack.first())
        .map_or(String::new(), |frame| format!(" in {frame}"));
    let retained = members.iter().map(|thread| heap.retained(thread.object)).sum();
    let state = threads::state(heap, members[0].object).unwrap_or("alive");
    let summary = format!(
        "{} named like \"{pattern}\" are all {state}{place}. They retain {}.",
        count(members.len() as u64, "thread"),
        bytes(retained)
    );
    let pile = Pile { count: members.len() as u64, bytes: retained, ..survey.measure(heap.owner(members[0].object)) };
    let contents =
        by_class(members.iter().map(|t| (&*heap.class(t.object).name, Amount::one(heap.retained(t.object)))), 5);
    let weight = retained + members.len() as u64 * NATIVE_BYTES;
    Some(Finding {
        shown: members[0].object,
        stack,
        weight,
        contents: Some(contents),
        ..Finding::new(Kind::Threads, &pile, summary)
    })
}

/// False only where the object says that it was closed.
pub fn is_open(heap: &Heap, resource: ObjectId) -> bool {
    let flagged = ["closed", "isClosed", "closeRequested"].iter().any(|flag| heap.integer(resource, flag) == Some(1));
    let no_descriptor = heap
        .get(resource, "fd")
        .is_some_and(|fd| heap.integer(fd, "fd") == Some(-1) && heap.integer(fd, "handle").is_none_or(|h| h == -1));
    let ended = heap.get(resource, "zsRef").is_some_and(|stream| heap.integer(stream, "address") == Some(0));
    let unwrapped = ["in", "buf", "cb"].iter().any(|&name| {
        heap.class(resource).name.starts_with("java.io.Buffered") && heap.field(resource, name) == Some(Value::Null)
    });
    !(flagged || no_descriptor || ended || unwrapped)
}

fn unclosed_resources(survey: &Survey) -> Option<Finding> {
    const NATIVE: [&str; 8] = [
        "java.io.FileInputStream",
        "java.io.FileOutputStream",
        "java.io.RandomAccessFile",
        "java.net.Socket",
        "java.util.zip.Inflater",
        "java.util.zip.Deflater",
        "sun.nio.ch.FileChannelImpl",
        "sun.nio.ch.SocketChannelImpl",
    ];
    let heap = survey.heap;
    let mut open = strong_instances(heap, &NATIVE, MANY_RESOURCES);
    // The class path's jars stay open by design, each with a file and a few inflaters.
    let is_jar = |object| {
        heap.class(object).name.starts_with("java.util.zip.ZipFile$") || heap.is_a(object, "java.util.zip.ZipFile")
    };
    let of_jar = |resource| std::iter::successors(Some(resource), |&below| heap.parent(below)).take(6).any(is_jar);
    open.retain(|&resource| !of_jar(resource) && is_open(heap, resource));
    let (members, pile) = commonest_holder(survey, &open, |_| 1)?;
    // A busy server has many connections, and its selectors hold them.
    let class = &heap.class(members[0]).name;
    if members.len() < MANY_RESOURCES * if class.contains("Socket") { 5 } else { 1 }
        || heap.get(members[0], "keys").is_some()
    {
        return None;
    }
    let detail = format!("Among them are {} of {class}, still open.", count(members.len() as u64, "instance"));
    Some(Finding {
        weight: pile.bytes + members.len() as u64 * NATIVE_BYTES / 8,
        ..Finding::new(Kind::UnclosedResources, &pile, detail)
    })
}

fn exit_hooks<'a>(survey: &'a Survey) -> impl Iterator<Item = Finding> + 'a {
    EXIT_HOOKS.into_iter().filter_map(|(class, field, many)| {
        let hooks = survey.heap.get(survey.heap.statics_of(class)?, field)?;
        survey.heap.size(hooks).filter(|&size| size >= many)?;
        Some(Finding::new(Kind::ExitHooks, &survey.measure(survey.heap.owner(hooks)), String::new()))
    })
}

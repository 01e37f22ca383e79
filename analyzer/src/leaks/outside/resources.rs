//! What waits to be cleaned up: open files and streams, objects to finalize, and work put off until the JVM exits.

use super::{Block, by_pile, strong_instances, total};
use crate::analysis::by_class;
use crate::analysis::finalizers::Finalizers;
use crate::evidence::{Fault, MemoryKind};
use crate::graph::model::{Amount, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::values::Value;
use crate::leaks::finding::{Activity, Finding, Outside, Sign};
use crate::leaks::holders::Holder;
use crate::leaks::kind::Kind;
use crate::leaks::piles::Pile;
use crate::leaks::survey::Survey;

/// The class, its field, and how many entries are too many.
pub const EXIT_HOOKS: [(&str, &str, u64); 2] =
    [("java.io.DeleteOnExitHook", "files", 5000), ("java.lang.ApplicationShutdownHooks", "hooks", 200)];
const LONG_QUEUE: u64 = 1000;
const MANY_RESOURCES: u64 = 200;
/// zlib's state for each stream, by its manual, and zstd's at its default level. Of the others a descriptor is what counts, for which a page stands.
const RESOURCES: [(&str, u64); 10] = [
    ("java.util.zip.Deflater", 256 << 10),
    ("java.util.zip.Inflater", 40 << 10),
    ("com.github.luben.zstd.ZstdOutputStreamNoFinalizer", 3580 << 10),
    ("com.github.luben.zstd.ZstdInputStreamNoFinalizer", 2500 << 10),
    ("java.io.FileInputStream", DESCRIPTOR_BYTES),
    ("java.io.FileOutputStream", DESCRIPTOR_BYTES),
    ("java.io.RandomAccessFile", DESCRIPTOR_BYTES),
    ("java.net.Socket", DESCRIPTOR_BYTES),
    ("sun.nio.ch.FileChannelImpl", DESCRIPTOR_BYTES),
    ("sun.nio.ch.SocketChannelImpl", DESCRIPTOR_BYTES),
];
const DESCRIPTOR_BYTES: u64 = 4 << 10;
/// Dead streams that hold less than this are gone with the next collection, and harm nobody.
const MANY_UNENDED_BYTES: u64 = 64 << 20;

pub fn find(survey: &Survey) -> impl Iterator<Item = Finding> {
    let single = [finalizer_backlog, still_open, never_ended].into_iter().filter_map(|test| test(survey));
    single.chain(exit_hooks(survey))
}

pub fn is_compressor(class: &str) -> bool {
    RESOURCES.iter().any(|&(known, bytes)| known == class && bytes > DESCRIPTOR_BYTES)
}

fn finalizer_backlog(survey: &Survey) -> Option<Finding> {
    let (heap, finalizers) = (survey.heap, Finalizers::of(survey.heap, 5));
    let queued_bytes: u64 = finalizers.queued_classes.iter().map(|class| class.bytes).sum();
    let is_large = finalizers.queued >= 20 && queued_bytes >= (survey.live() / 10).max(4 << 20);
    if finalizers.queued < LONG_QUEUE && !is_large {
        return None;
    }
    let class =
        heap.statics_of("java.lang.ref.Finalizer").or_else(|| heap.statics_of("java.lang.ref.FinalizerReference"))?;
    let queue = heap.get(class, "queue")?;
    let stack: Vec<_> =
        finalizers.thread.iter().flat_map(|thread| &thread.frames).map(|frame| frame.frame.clone()).collect();
    let thread = finalizers.thread.map(|thread| Activity {
        threads: 1,
        state: thread.state.unwrap_or_else(|| "running".into()),
        frame: stack.iter().find(|frame| frame.is_application()).or(stack.first()).cloned(),
    });
    let sign =
        Sign::Finalizers { queued: finalizers.queued, class: finalizers.queued_classes.first()?.class.clone(), thread };
    let pile = Pile { count: finalizers.queued, bytes: finalizers.kept_bytes, ..survey.measure(heap.owner(queue)) };
    let holder = Holder::of(survey, &pile);
    Some(Finding {
        shown: Some(queue),
        // Any collection queues a batch, which the finalizer thread then works off.
        fault: is_large.then_some(Fault::FinalizerBacklog),
        stack,
        contents: Some(finalizers.queued_classes),
        ..Finding::new(Kind::FinalizerBacklog, pile, holder, Some(sign))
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

fn block(heap: &Heap, object: ObjectId) -> Block {
    Block { object, bytes: RESOURCES.iter().find(|(class, _)| heap.is_a(object, class)).map_or(0, |(_, bytes)| *bytes) }
}

fn open_resources(heap: &Heap) -> Vec<Block> {
    let all = strong_instances(heap, &heap.classes().extending(&RESOURCES.map(|(class, _)| class)), MANY_RESOURCES);
    // The class path's jars stay open by design, each with a file and a few inflaters.
    let is_jar = |object| {
        heap.class(object).name.starts_with("java.util.zip.ZipFile$") || heap.is_a(object, "java.util.zip.ZipFile")
    };
    let of_jar = |resource| std::iter::successors(Some(resource), |&below| heap.parent(below)).take(6).any(is_jar);
    all.into_iter()
        .filter(|&resource| !of_jar(resource) && is_open(heap, resource))
        .map(|open| block(heap, open))
        .collect()
}

fn still_open(survey: &Survey) -> Option<Finding> {
    let heap = survey.heap;
    let held = by_pile(survey, &open_resources(heap)).into_iter().max_by_key(|held| held.blocks.len())?;
    let (first, objects) = (held.blocks[0], held.blocks.len() as u64);
    // A busy server has many connections, and its selectors hold them.
    let class = heap.class(first.object).name.clone();
    if objects < MANY_RESOURCES * if class.contains("Socket") { 5 } else { 1 }
        || heap.get(first.object, "keys").is_some()
    {
        return None;
    }
    let earlier = survey.older.as_ref().map_or(Vec::new(), |older| open_resources(older.old));
    let outside = held.outside(survey, MemoryKind::Native, &earlier, MANY_RESOURCES * first.bytes);
    let holder = Holder::of(survey, &held.pile);
    Some(Finding {
        outside: Some(outside),
        ..Finding::new(Kind::UnclosedResources, held.pile, holder, Some(Sign::StillOpen { class, objects }))
    })
}

/// Compressors that were dropped without `end()`. Only a dump that was taken with its garbage has them.
fn never_ended(survey: &Survey) -> Option<Finding> {
    let (heap, wanted) = (survey.heap, survey.heap.classes().extending(&[RESOURCES[0].0, RESOURCES[1].0]));
    let is_dead = |level: Reachability| level > Reachability::Soft;
    let tallies =
        heap.facts.tallies.iter().filter(|tally| wanted[tally.class.0 as usize] && is_dead(tally.reachability));
    if tallies.map(|tally| tally.amount.objects).sum::<u64>() < MANY_RESOURCES {
        return None;
    }
    let dead = heap
        .instances(&wanted)
        .into_iter()
        .filter(|&stream| is_dead(heap.reachability(stream)) && is_open(heap, stream));
    let dead: Vec<Block> = dead.map(|stream| block(heap, stream)).collect();
    let shown = dead.iter().max_by_key(|block| block.bytes).filter(|_| total(&dead) >= MANY_UNENDED_BYTES)?.object;
    let contents = by_class(
        dead.iter().map(|block| (&*heap.class(block.object).name, Amount::one(heap.shallow(block.object)))),
        2,
    );
    let (class, objects) = (heap.class(shown).name.clone(), dead.len() as u64);
    // What stands for each in the live heap is its entry in the cleaner's list.
    let node = heap.owner(heap.get(shown, "zsRef").unwrap_or(shown));
    let pile = Pile { count: objects, bytes: contents.iter().map(|class| class.bytes).sum(), ..survey.measure(node) };
    let holder = Holder { field: None, nearest: None, chain: Vec::new(), ..Holder::of(survey, &pile) };
    Some(Finding {
        shown: Some(shown),
        fault: Some(Fault::UnendedStreams),
        contents: Some(contents),
        outside: Some(Outside { memory: MemoryKind::Native, bytes: total(&dead), change: None }),
        ..Finding::new(Kind::NativeMemory, pile, holder, Some(Sign::NeverEnded { class, objects }))
    })
}

fn exit_hooks(survey: &Survey) -> impl Iterator<Item = Finding> {
    EXIT_HOOKS.into_iter().filter_map(|(class, field, many)| {
        let hooks = survey.heap.get(survey.heap.statics_of(class)?, field)?;
        survey.heap.size(hooks).filter(|&size| size >= many)?;
        let pile = survey.measure(survey.heap.owner(hooks));
        let holder = Holder::of(survey, &pile);
        Some(Finding { fault: Some(Fault::ExitHooks), ..Finding::new(Kind::ExitHooks, pile, holder, None) })
    })
}

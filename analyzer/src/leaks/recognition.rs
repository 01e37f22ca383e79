//! Tells what kind of leak a pile is, by its structure and the JDK's classes in it.

use std::hash::{Hash, Hasher};

use rjvm_hprof::BasicType;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::finding::{Activity, Finding, Sign};
use super::holders::Holder;
use super::kind::Kind;
use super::outside::{self, resources};
use super::piles::{Form, MANY, Pile};
use super::survey::Survey;
use crate::analysis::threads;
use crate::evidence::Fault;
use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::{NodeId, spread};
use crate::heap::values::BOXES;

const SAMPLE: usize = 100;
const KEY_SAMPLE: usize = 10_000;

/// A pile, with the nodes on the way to it and on through most of its bytes.
struct Scene<'a> {
    survey: &'a Survey<'a>,
    heap: &'a Heap,
    pile: &'a Pile,
    holder: &'a Holder,
    /// From the root down. The pile's own node is at `at`.
    spine: Vec<NodeId>,
    at: usize,
}

pub fn recognise(survey: &Survey, pile: Pile, holder: Holder) -> Finding {
    let mut spine: Vec<_> = survey.tree.ancestors(pile.node).collect();
    spine.reverse();
    let at = spine.len() - 1;
    spine.extend(survey.descent(&pile));
    let scene = Scene { survey, heap: survey.heap, pile: &pile, holder: &holder, spine, at };
    let tests = [
        Scene::exit_hooks,
        Scene::virtual_threads,
        Scene::cancelled_timers,
        Scene::executor_backlog,
        Scene::lost_buffers,
        Scene::thread_local,
        Scene::undrained_references,
        Scene::weak_map,
        Scene::listeners,
        Scene::unclosed_resources,
        Scene::broken_keys,
        Scene::linked_chain,
    ];
    let is_structure =
        pile.form == Form::Single && survey.is_application(pile.node) && survey.library(pile.node).is_none();
    let plain = if is_structure { Kind::LargeObject } else { Kind::Collection };
    let recognised = tests.into_iter().find_map(|test| test(&scene));
    recognised.unwrap_or_else(|| Finding::new(plain, pile, holder, None))
}

fn most_common<T: Hash + Ord>(items: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = FxHashMap::default();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_iter().max_by(|a, b| (a.1, &b.0).cmp(&(b.1, &a.0)))
}

impl Scene<'_> {
    fn finding(&self, kind: Kind, sign: Option<Sign>, fault: Option<Fault>) -> Option<Finding> {
        Some(Finding { fault, ..Finding::new(kind, self.pile.clone(), self.holder.clone(), sign) })
    }

    /// Above the holder, the spine is only the way by which the search came.
    fn on_spine(&self, class: &str) -> Option<NodeId> {
        self.near().iter().copied().rfind(|&node| self.survey.is_a(node, class))
    }

    fn near(&self) -> &[NodeId] {
        let top = self.spine.iter().position(|&node| node == self.holder.top).unwrap_or(self.at);
        // A pile that is one of many, in the entries of some collection, has that collection's fault.
        let is_one_of_many = self.survey.tree[self.pile.node].own.objects >= MANY;
        &self.spine[if is_one_of_many { 0 } else { top.min(self.at).saturating_sub(1) }..]
    }

    fn below(&self) -> &[NodeId] {
        &self.spine[self.at + 1..]
    }

    fn part(&self, container: NodeId, test: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let tree = self.survey.tree;
        tree.parts(container).into_iter().filter(|&part| test(part)).max_by_key(|&part| tree[part].own.objects)
    }

    fn exit_hooks(&self) -> Option<Finding> {
        let root = self.survey.class_name(self.spine[0]);
        resources::EXIT_HOOKS.iter().find(|hooks| hooks.0 == root)?;
        self.finding(Kind::ExitHooks, None, None)
    }

    /// What holds them is only the JDK's register of those that have not ended.
    fn virtual_threads(&self) -> Option<Finding> {
        let threads = self.below().iter().find(|&&node| self.survey.is_a(node, "java.lang.VirtualThread"))?;
        let threads = Some(self.survey.tree[*threads].own.objects).filter(|&threads| threads >= self.pile.fan / 2)?;
        self.finding(Kind::Threads, Some(Sign::VirtualThreads { threads }), None)
    }

    fn lost_buffers(&self) -> Option<Finding> {
        self.survey.library(self.pile.node).filter(|library| library.name == "Netty pool")?;
        self.finding(
            Kind::UnclosedResources,
            Some(outside::lost_heap_buffers(self.heap)?),
            Some(Fault::UnreleasedBuffers),
        )
    }

    /// A weak map drops its dead entries when it is next used, but only a thread that polls drops phantom ones.
    fn undrained_references(&self) -> Option<Finding> {
        let heap = self.heap;
        let is_phantom = |&&node: &&NodeId| self.survey.is_a(node, "java.lang.ref.PhantomReference");
        let references = *self.spine[self.at..].iter().take(3).find(is_phantom)?;
        let enqueued = heap.get(heap.statics_of("java.lang.ref.ReferenceQueue")?, "ENQUEUED")?;
        let sample = heap.sample(references, SAMPLE);
        let queued =
            sample.iter().filter(|&&reference| heap.get(reference, "Reference.queue") == Some(enqueued)).count();
        let percent = (100 * queued / sample.len().max(1)) as u64;
        let sign = Sign::Undrained { class: self.survey.class_name(references).into(), percent };
        self.finding(Kind::UndrainedReferences, Some(sign), Some(Fault::UndrainedReferences)).filter(|_| percent >= 50)
    }

    fn cancelled_timers(&self) -> Option<Finding> {
        let queues = ["java.util.concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue", "java.util.TaskQueue"];
        let queue = queues.into_iter().find_map(|class| self.on_spine(class))?;
        let tasks = self.heap.sample(*self.survey.tree.contents(self.heap, queue).first()?, SAMPLE);
        let is_cancelled = |&&task: &&ObjectId| {
            self.heap.integer(task, "java.util.TimerTask.state") == Some(3)
                || self.heap.integer(task, "java.util.concurrent.FutureTask.state") >= Some(4)
        };
        let percent = (100 * tasks.iter().filter(is_cancelled).count() / tasks.len().max(1)) as u64;
        let sign = Sign::CancelledTasks { percent };
        self.finding(Kind::CancelledTimers, Some(sign), Some(Fault::CancelledTimers)).filter(|_| percent >= 50)
    }

    fn executor_backlog(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let is_queue = |node: NodeId| self.survey.is_a(node, "java.util.AbstractQueue");
        let executor = self.near().iter().filter(|&&node| is_queue(node)).find_map(|&node| {
            let queue = tree[node].sample;
            heap.referrers(queue).take(SAMPLE).find(|&holder| heap.get(holder, "workQueue") == Some(queue))
        });
        let Some(executor) = executor else {
            return self
                .on_spine("java.util.concurrent.ForkJoinPool$WorkQueue")
                .and_then(|_| self.finding(Kind::ExecutorBacklog, None, None));
        };
        let workers =
            heap.get(executor, "workers").and_then(|workers| heap.entries(workers, 10_000)).unwrap_or_default();
        let workers: FxHashSet<_> =
            workers.into_iter().filter_map(|worker| heap.get(worker.value?, "thread")).collect();
        let doing = heap.facts.threads.iter().filter(|thread| workers.contains(&thread.object)).filter_map(|thread| {
            let stack = || heap.stacks().trace(thread.trace);
            let frame = stack().find(|frame| frame.is_application()).or_else(|| stack().next())?;
            Some((threads::state(heap, thread.object).unwrap_or("running"), frame))
        });
        let doing = most_common(doing).map(|((state, frame), same)| Activity {
            threads: same as u64,
            state: state.into(),
            frame: Some(frame.clone()),
        });
        let is_known = doing.is_some() || !heap.facts.roots_assumed;
        self.finding(
            Kind::ExecutorBacklog,
            is_known.then_some(Sign::Workers { workers: workers.len() as u64, doing }),
            None,
        )
    }

    fn thread_local(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let at = self.spine.iter().position(|&node| self.survey.is_thread_local_map(node))?;
        let map = Some(self.spine[at]).filter(|_| self.holder.is_thread_local)?;
        let value = *self.spine[at + 1..].iter().find(|&&node| !tree.is_inside(node))?;
        let entries: Vec<_> = heap.sample(value, SAMPLE).into_iter().filter_map(|value| heap.parent(value)).collect();
        let has_lost_key = |&&entry: &&ObjectId| {
            let key = heap.get(entry, "referent").filter(|&key| heap.reachability(key) <= Reachability::Soft);
            heap.is_a(entry, "java.lang.ref.Reference") && key.is_none()
        };
        let is_stale = 2 * entries.iter().filter(has_lost_key).count() > entries.len();
        let sign = Sign::ThreadLocal { threads: tree[map].own.objects, is_stale };
        self.finding(Kind::ThreadLocal, Some(sign), is_stale.then_some(Fault::StaleThreadLocals))
    }

    fn weak_map(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let is_entry = |part| self.survey.is_a(part, "java.util.WeakHashMap$Entry");
        let entries = self.near().iter().find_map(|&node| self.part(node, is_entry))?;
        let (sample, under) = (heap.sample(entries, SAMPLE), tree.under(&[entries]));
        let pinned: Vec<_> = sample
            .iter()
            .filter_map(|&entry| heap.get(entry, "referent"))
            .filter(|&key| under[heap.owner(key)])
            .collect();
        let key = *pinned.first().filter(|_| 2 * pinned.len() >= sample.len())?;
        let through = heap.path(key).and_then(|path| path.holder()?.qualified_field());
        let finding =
            self.finding(Kind::WeakMap, Some(Sign::ValueReachesKey { through }), Some(Fault::ValuesHoldKeys))?;
        Some(Finding { shown: Some(key), ..finding })
    }

    fn listeners(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let first_held = (1..=self.at + 1)
            .rfind(|&at| at < self.spine.len() && self.survey.measure(self.spine[at - 1]).form == Form::Container)?;
        // A registration object may stand between the list and the listener.
        let (listener, owner) = self.spine[first_held..].iter().take(2).find_map(|&listener| {
            let is_lambda = heap.classes()[tree[listener].class].is_lambda();
            let captured = |&&owner: &&NodeId| {
                self.survey.is_application(owner) && (is_lambda || tree.label(heap, owner).name.starts_with("this$"))
            };
            let owner = *tree.children(listener).iter().find(captured)?;
            (4 * tree[owner].own.objects >= tree[listener].own.objects && tree[owner].own.objects > 1)
                .then_some((listener, owner))
        })?;
        let [listener, owner] = [listener, owner].map(|node| self.survey.class_name(node).into());
        self.finding(Kind::Listeners, Some(Sign::Captures { listener, owner }), None)
    }

    fn unclosed_resources(&self) -> Option<Finding> {
        let is_resource = |&node: &NodeId| {
            let in_memory = ["ByteArray", "String", "CharArray"]
                .iter()
                .any(|prefix| self.survey.class_name(node).starts_with(&format!("java.io.{prefix}")));
            let streams = [
                "java.io.InputStream",
                "java.io.OutputStream",
                "java.io.Reader",
                "java.io.Writer",
                "java.util.zip.Inflater",
                "java.util.zip.Deflater",
            ];
            // A dump doesn't list interfaces, but JDBC drivers name their statements alike, and each has its connection.
            let has = |part: &str| {
                self.heap
                    .classes()
                    .fields(self.survey.tree[node].class)
                    .any(|p| p.field.name.to_lowercase().contains(part))
            };
            let statement = self.survey.class_name(node).ends_with("Statement") && has("conn");
            statement || (!in_memory && streams.iter().any(|class| self.survey.is_a(node, class)))
        };
        let resource = self.below().iter().copied().take(3).find(is_resource)?;
        let (objects, class) = (self.survey.tree[resource].own.objects, self.survey.class_name(resource));
        let open = self
            .heap
            .sample(resource, SAMPLE)
            .into_iter()
            .filter(|&object| resources::is_open(self.heap, object))
            .count();
        let sign = Sign::StillOpen { class: class.into(), objects };
        self.finding(Kind::UnclosedResources, Some(sign), None).filter(|_| 2 * open as u64 > objects.min(SAMPLE as u64))
    }

    fn broken_keys(&self) -> Option<Finding> {
        let (sign, is_certain) = self.survey.concluded("equal keys", self.pile, || self.equal_keys())?;
        self.finding(Kind::BrokenKeys, Some(sign), is_certain.then_some(Fault::EqualKeys))
    }

    /// Also says whether they are surely a fault.
    fn equal_keys(&self) -> Option<(Sign, bool)> {
        let heap = self.heap;
        let is_hashed = |part: NodeId| {
            self.survey.tree.role(heap, part) == Role::Node
                && heap.classes().field(self.survey.tree[part].class, "hash").is_some()
        };
        let entries = self.part(self.pile.node, is_hashed)?;
        let key_class = heap.class(heap.get(self.survey.tree[entries].sample, "key")?);
        if key_class.name == "java.lang.String" || BOXES.contains(&&*key_class.name) {
            return None;
        }
        let entries = spread(&heap.members(entries, KEY_SAMPLE), KEY_SAMPLE);
        // An object with no state or with a great deal is meant to be its own identity.
        let is_value = |&key: &ObjectId| {
            heap.retained(key) <= 1024
                && (heap.class(key).is_array() || heap.classes().fields(heap.class_id(key)).next().is_some())
        };
        let mut keys: Vec<_> = entries.iter().filter_map(|&entry| heap.get(entry, "key").filter(is_value)).collect();
        keys.sort_unstable();
        keys.dedup();
        let distinct: FxHashSet<u64> = keys.iter().map(|&key| content_hash(heap, key, 3)).collect();
        let repeats = keys.len() - distinct.len();
        // Equal keys in different maps are no fault.
        let maps = self.survey.tree[self.pile.node].own.objects as usize;
        let class = key_class.stable_name().into();
        let sign = Sign::EqualKeys { class, examined: keys.len() as u64, distinct: distinct.len() as u64 };
        // A library may mean its keys to be told apart by identity, and a few equal ones may be chance.
        let is_certain =
            2 * repeats >= entries.len() && (key_class.is_array() || heap.application().owns(&key_class.name));
        let are_many = repeats >= 5 && 50 * repeats >= entries.len();
        (are_many && (maps == 1 || keys.len() > maps * distinct.len())).then_some((sign, is_certain))
    }

    fn linked_chain(&self) -> Option<Finding> {
        let is_chain = self.pile.form == Form::Chain && self.survey.tree.role(self.heap, self.pile.node) == Role::Other;
        let (heap, node) = (self.heap, Some(self.pile.node).filter(|_| is_chain)?);
        let first = self.survey.tree[node].sample;
        let next = heap
            .edges(first)
            .filter(|edge| edge.1 < Slot::LATE_FIELD && heap.owner(edge.0) == node)
            .max_by_key(|edge| heap.parent(edge.0) == Some(first));
        let field =
            next.map(|(next, slot)| format!("{}.{}", self.survey.class_name(node), heap.label(first, next, slot).name));
        self.finding(Kind::LinkedChain, field.map(|field| Sign::Linked { field }), None)
    }
}

/// Equal for objects whose values are equal, down to `depth` references.
pub fn content_hash(heap: &Heap, object: ObjectId, depth: usize) -> u64 {
    let mut hasher = FxHasher::default();
    if depth == 0 || heap.as_class(object).is_some() || heap.retained(object) > 1024 {
        return object.0.into();
    }
    heap.class_id(object).hash(&mut hasher);
    match heap.array(object) {
        Some((BasicType::Object, ..)) => {}
        Some((_, _, record)) => heap.body(&record, 0..u64::MAX).hash(&mut hasher),
        None => {
            // A string fills in its hash when first asked.
            let is_string = heap.class(object).name == "java.lang.String";
            let values =
                heap.fields(object).into_iter().filter(|(_, field, _)| field.kind != BasicType::Object && !is_string);
            values.for_each(|(_, _, bits)| bits.hash(&mut hasher));
        }
    }
    if heap.class(object).name == "java.lang.Object" {
        object.hash(&mut hasher);
    }
    heap.edges(object)
        .take(32)
        .for_each(|(target, slot)| (slot, content_hash(heap, target, depth - 1)).hash(&mut hasher));
    hasher.finish()
}

//! Tells what kind of leak a pile is, by its structure and the JDK's classes in it.

use std::hash::{Hash, Hasher};

use rjvm_hprof::BasicType;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::piles::{Form, Pile, Survey, THREAD_LOCAL_MAP};
use super::{Finding, Kind};
use crate::analysis::threads;
use crate::graph::model::{ObjectId, Reachability, Slot};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::{NodeId, spread};
use crate::heap::values::BOXES;
use crate::report::units::count;

const SAMPLE: usize = 100;
const KEY_SAMPLE: usize = 10_000;

/// A pile, with the nodes on the way to it and on through most of its bytes.
struct Scene<'a> {
    survey: &'a Survey<'a>,
    heap: &'a Heap,
    pile: &'a Pile,
    /// From the root down. The pile's own node is at `at`.
    spine: Vec<NodeId>,
    at: usize,
}

pub fn recognise(survey: &Survey, pile: &Pile) -> Finding {
    let mut spine: Vec<_> = survey.tree.ancestors(pile.node).collect();
    spine.reverse();
    let at = spine.len() - 1;
    spine.extend(survey.descent(pile));
    let scene = Scene { survey, heap: survey.heap, pile, spine, at };
    let tests = [
        Scene::exit_hooks,
        Scene::virtual_threads,
        Scene::cancelled_timers,
        Scene::executor_backlog,
        Scene::thread_local,
        Scene::weak_map,
        Scene::listeners,
        Scene::unclosed_resources,
        Scene::broken_keys,
        Scene::linked_chain,
        Scene::spike,
    ];
    tests
        .into_iter()
        .find_map(|test| test(&scene))
        .unwrap_or_else(|| Finding::new(Kind::Collection, pile, String::new()))
}

fn most_common<T: Hash + Ord>(items: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = FxHashMap::default();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_iter().max_by(|a, b| (a.1, &b.0).cmp(&(b.1, &a.0)))
}

impl Scene<'_> {
    fn finding(&self, kind: Kind, detail: String) -> Option<Finding> {
        Some(Finding::new(kind, self.pile, detail))
    }

    fn on_spine(&self, class: &str) -> Option<NodeId> {
        self.spine.iter().copied().rfind(|&node| self.survey.is_a(node, class))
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
        super::symptoms::EXIT_HOOKS
            .iter()
            .find(|hooks| hooks.0 == root)
            .and_then(|_| self.finding(Kind::ExitHooks, String::new()))
    }

    /// What holds them is only the JDK's register of those that have not ended.
    fn virtual_threads(&self) -> Option<Finding> {
        let threads = self.below().iter().find(|&&node| self.survey.is_a(node, "java.lang.VirtualThread"))?;
        let threads = Some(self.survey.tree[*threads].own.objects).filter(|&threads| threads >= self.pile.fan / 2)?;
        let threads = count(threads, "virtual thread");
        self.finding(Kind::Threads, format!("{threads} have not ended, and each holds its local variables. Find what they wait for, and bound how many start."))
    }

    fn cancelled_timers(&self) -> Option<Finding> {
        let queues = ["java.util.concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue", "java.util.TaskQueue"];
        let queue = queues.into_iter().find_map(|class| self.on_spine(class))?;
        let tasks = self.heap.sample(*self.survey.tree.contents(self.heap, queue).first()?, SAMPLE);
        let is_cancelled = |&&task: &&ObjectId| {
            self.heap.integer(task, "java.util.TimerTask.state") == Some(3)
                || self.heap.integer(task, "java.util.concurrent.FutureTask.state") >= Some(4)
        };
        let percent = 100 * tasks.iter().filter(is_cancelled).count() / tasks.len().max(1);
        (percent >= 50).then(|| {
            Finding::new(
                Kind::CancelledTimers,
                self.pile,
                format!("{percent}% of a sample of the tasks are cancelled."),
            )
        })
    }

    fn executor_backlog(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let is_queue = |node: NodeId| self.survey.is_a(node, "java.util.AbstractQueue");
        let executor = self.spine.iter().filter(|&&node| is_queue(node)).find_map(|&node| {
            let queue = tree[node].sample;
            heap.referrers(queue).take(SAMPLE).find(|&holder| heap.get(holder, "workQueue") == Some(queue))
        });
        let Some(executor) = executor else {
            return self
                .on_spine("java.util.concurrent.ForkJoinPool$WorkQueue")
                .and_then(|_| self.finding(Kind::ExecutorBacklog, String::new()));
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
        let detail = match most_common(doing) {
            Some(((state, frame), same)) => format!(
                "The executor has {}, {same} of them {state} in {frame}.",
                count(workers.len() as u64, "worker")
            ),
            None if heap.facts.roots_assumed => String::new(),
            None => "The executor has no running worker.".into(),
        };
        self.finding(Kind::ExecutorBacklog, detail)
    }

    fn thread_local(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let map = self.on_spine(THREAD_LOCAL_MAP)?;
        let value = *self.spine.iter().skip_while(|&&node| node != map).skip(1).find(|&&node| !tree.is_inside(node))?;
        let values = heap.sample(value, SAMPLE);
        let keys: Vec<_> = values.iter().map(|&value| heap.get(heap.parent(value)?, "referent")).collect();
        let live = |key: &ObjectId| heap.reachability(*key) == Reachability::Strong;
        let stale = keys.iter().filter(|key| key.filter(live).is_none()).count();
        // Small values of the same class under other thread-locals must not outvote the large ones.
        let largest = heap.parent(tree[value].sample).and_then(|entry| heap.get(entry, "referent")).filter(live);
        let key_path = largest.filter(|_| 2 * stale < keys.len()).and_then(|key| heap.path(key));
        let holder = key_path.as_ref().and_then(|path| path.holder()?.qualified_field());
        let threads = count(tree[map].own.objects, "thread");
        let detail = match &holder {
            Some(field) => format!("They are values of the ThreadLocal in {field}, summed over {threads}."),
            None if stale > 0 => {
                format!("They are values of stale entries in {threads}: each ThreadLocal was dropped without remove().")
            }
            None => format!("They are thread-local values, summed over {threads}."),
        };
        let pile = if tree.ancestors(self.pile.node).any(|above| above == map) {
            self.pile.clone()
        } else {
            self.survey.measure(map)
        };
        let shown = if pile.node == map { value } else { pile.node };
        Some(Finding {
            shown: tree[shown].sample,
            holder,
            more_paths: key_path.into_iter().collect(),
            ..Finding::new(Kind::ThreadLocal, &pile, detail)
        })
    }

    fn weak_map(&self) -> Option<Finding> {
        let (heap, tree) = (self.heap, self.survey.tree);
        let is_entry = |part| self.survey.is_a(part, "java.util.WeakHashMap$Entry");
        let entries = self.spine.iter().find_map(|&node| self.part(node, is_entry))?;
        let (sample, under) = (heap.sample(entries, SAMPLE), tree.under(&[entries]));
        let pinned: Vec<_> = sample
            .iter()
            .filter_map(|&entry| heap.get(entry, "referent"))
            .filter(|&key| under[heap.owner(key)])
            .collect();
        let key = *pinned.first().filter(|_| 2 * pinned.len() >= sample.len())?;
        let way_back = heap
            .path(key)
            .and_then(|path| path.holder()?.qualified_field())
            .unwrap_or_else(|| "a chain of references".into());
        Some(Finding {
            shown: key,
            ..Finding::new(Kind::WeakMap, self.pile, format!("Each value reaches its own key through {way_back}."))
        })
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
        let detail = format!(
            "Each {} keeps alive a {} that nothing else holds.",
            self.survey.class_name(listener),
            self.survey.class_name(owner)
        );
        self.finding(Kind::Listeners, detail)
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
            .filter(|&object| super::symptoms::is_open(self.heap, object))
            .count();
        (2 * open as u64 > objects.min(SAMPLE as u64)).then(|| {
            Finding::new(
                Kind::UnclosedResources,
                self.pile,
                format!("Among them are {} of {class}, still open.", count(objects, "instance")),
            )
        })
    }

    fn broken_keys(&self) -> Option<Finding> {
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
        let detail = format!(
            "Of {} keys examined, all {}, only {} differ in their contents.",
            keys.len(),
            key_class.stable_name(),
            distinct.len()
        );
        (repeats >= 5 && 50 * repeats >= entries.len() && (maps == 1 || keys.len() > maps * distinct.len()))
            .then(|| Finding::new(Kind::BrokenKeys, self.pile, detail))
    }

    fn linked_chain(&self) -> Option<Finding> {
        let is_chain = self.pile.form == Form::Chain && self.survey.tree.role(self.heap, self.pile.node) == Role::Other;
        let link = is_chain.then(|| {
            let (heap, node) = (self.heap, self.pile.node);
            let first = self.survey.tree[node].sample;
            let next = heap
                .edges(first)
                .filter(|edge| edge.1 < Slot::LATE_FIELD && heap.owner(edge.0) == node)
                .max_by_key(|edge| heap.parent(edge.0) == Some(first));
            next.map(|(next, slot)| {
                format!(
                    "They are linked through {}.{}.",
                    self.survey.class_name(node),
                    heap.label(first, next, slot).name
                )
            })
        })?;
        self.finding(Kind::LinkedChain, link.unwrap_or_default())
    }

    fn spike(&self) -> Option<Finding> {
        let heap = self.heap;
        let thread = threads::failing(heap)?;
        let chain = heap.chain(self.survey.tree[self.pile.node].sample);
        if chain.first() != Some(&thread.object) || !self.survey.is_on_stack(self.pile.node) {
            return None;
        }
        // A field of an object that `main` or `run` keeps in a local lives as long as the thread does.
        let path = heap.fold(&chain)?;
        let outermost = heap.stacks().trace(thread.trace).filter(|frame| frame.is_application()).last();
        let lasts = path.frame.as_ref() == outermost || path.frame.as_ref().is_some_and(|frame| frame.method == "run");
        let long_lived = lasts && path.holder().is_some_and(|step| step.application);
        (!long_lived).then(|| {
            Finding::new(
                Kind::Spike,
                self.pile,
                "Only the failing thread holds it, so it may be one huge request.".into(),
            )
        })
    }
}

/// Equal for objects whose values are equal, down to `depth` references.
fn content_hash(heap: &Heap, object: ObjectId, depth: usize) -> u64 {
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

//! Which field holds a pile.
//!
//! The last field on some path would not do: in a busy server most paths run through whatever a request has in hand.
//! So the holder is looked for among the pile's *owners*, the objects that every path to it would pass if all requests
//! ended. It is the nearest field of the user's own that refers to an owner, and failing that the nearest field.

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::piles::{MANY, Pile};
use super::survey::Survey;
use crate::evidence::Tenure;
use crate::graph::model::{Frame, ObjectId, Reachability, Slot};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;
use crate::heap::values::Label;

/// How many objects above a pile may be its owners, and how many referrers of each are looked at.
const MOST_OWNERS: usize = 32;
const MOST_REFERRERS: usize = 20_000;
/// A pile that lies more fields than this inside what the holder refers to is only one of its many parts.
const NEAR: usize = 4;

#[derive(Clone)]
pub struct Holder {
    /// As `Class.field`.
    pub field: Option<String>,
    pub is_users: bool,
    /// The field nearest to the pile.
    pub nearest: Option<String>,
    /// What the suspect covers: the node that the field refers to, or the pile's own.
    pub top: NodeId,
    /// From a root, through the field, to the pile.
    pub chain: Vec<ObjectId>,
    /// Only one thread's `ThreadLocal` keeps it.
    pub is_thread_local: bool,
    /// To the `ThreadLocal` or the `ClassValue` that it is a value of.
    pub key_path: Option<Path>,
}

fn qualified(label: Label) -> Option<String> {
    // A compiler's own fields are not what anyone searches their code for.
    let class = label.declared_in.filter(|_| !label.name.contains('$'))?;
    Some(format!("{}.{}", class.stable_name(), label.name))
}

fn link(heap: &Heap, source: ObjectId, target: ObjectId) -> Label<'_> {
    heap.label(source, target, heap.slot_between(source, target))
}

impl Holder {
    pub fn of(survey: &Survey, pile: &Pile) -> Self {
        let (heap, tree) = (survey.heap, survey.tree);
        let chain = heap.chain(tree[pile.node].sample);
        let nearest = nearest_field(survey, pile, &chain);
        let plain = Self {
            field: nearest.clone(),
            is_users: false,
            nearest,
            top: pile.node,
            chain,
            is_thread_local: false,
            key_path: None,
        };
        plain.keyed(survey, pile).or_else(|| plain.users(survey, pile)).unwrap_or(plain)
    }

    /// For a value of a `ThreadLocal` or a `ClassValue`, whose holder is the field that has that key.
    fn keyed(&self, survey: &Survey, pile: &Pile) -> Option<Self> {
        let (heap, tree) = (survey.heap, survey.tree);
        let is_map = |object: ObjectId| {
            heap.class(object).is_thread_local_map() || heap.class(object).name == "java.lang.ClassValue$ClassValueMap"
        };
        let at = self.chain.iter().position(|&object| is_map(object))?;
        let mut owners = std::iter::successors(self.chain.last().copied(), |&object| heap.dominator(object));
        let is_thread_local = at > 0;
        // Data that other threads reach too would not be freed with this one's value.
        if is_thread_local && !owners.any(|owner| owner == self.chain[at - 1]) {
            return None;
        }
        let deepest = if at + 1 == self.chain.len() { survey.descent(pile).first().copied() } else { None };
        let chain = deepest.map_or_else(|| self.chain.clone(), |value| heap.chain(tree[value].sample));
        // An entry is a weak reference to its key, or in a recent JDK's `ClassValue` it has one.
        let reference_of = |object| match heap.class(object).name.as_str() {
            _ if heap.is_a(object, "java.lang.ref.Reference") => Some(object),
            "java.lang.ClassValue$Entry" => heap.get(object, "version"),
            _ => None,
        };
        let entry = chain.iter().skip(at).position(|&object| reference_of(object).is_some());
        let key = entry.and_then(|entry| heap.get(reference_of(chain[at + entry])?, "referent"));
        // A `ClassValue` is known in the map by a token.
        let key = key.filter(|&key| heap.reachability(key) == Reachability::Strong);
        let key = if is_thread_local { key } else { key.and_then(|token| heap.parent(token)) };
        let key_path = key.and_then(|key| heap.path(key));
        let step = key_path.as_ref().and_then(Path::holder);
        let value = entry.and_then(|entry| chain.get(at + entry + 1)).filter(|_| deepest.is_none());
        Some(Self {
            field: step.and_then(|step| step.qualified_field()).or_else(|| self.nearest.clone()),
            is_users: step
                .and_then(|step| step.declared_in.as_ref())
                .is_some_and(|class| heap.application().owns(class)),
            nearest: self.nearest.clone().filter(|_| self.chain.len() > at + 4),
            top: value.filter(|_| is_thread_local).map_or(pile.node, |&value| heap.owner(value)),
            chain,
            is_thread_local,
            key_path,
        })
    }

    /// By the nearest field of the user's that refers to an owner.
    fn users(&self, survey: &Survey, pile: &Pile) -> Option<Self> {
        let (heap, tree, chain) = (survey.heap, survey.tree, &self.chain);
        let last = chain.len().checked_sub(1)?;
        let by_parent =
            |at: usize| Some((chain[..at].to_vec(), users_field(heap, chain[at.checked_sub(1)?], chain[at])?));
        let found = |at: usize, (mut through, field): (Vec<ObjectId>, String)| {
            let depth = chain[at..last].iter().filter(|&&object| !tree.is_inside(heap.owner(object))).count();
            let covers_all = depth <= NEAR || tree[pile.node].own.objects >= MANY;
            through.extend(&chain[at..]);
            let top = if covers_all { heap.owner(chain[at]) } else { pile.node };
            Self { field: Some(field), is_users: true, top, chain: through, ..self.clone() }
        };
        if let Some(direct) = by_parent(last) {
            return Some(found(last, direct));
        }
        let owners = Owners::of(survey, pile, chain);
        for &at in &owners.positions {
            if let Some(field) = by_parent(at).or_else(|| owners.field_referring_to(at)) {
                return Some(found(at, field));
            }
            // A library's register of many things is owned by the user only as the whole program is.
            let node = heap.owner(chain[at]);
            let is_register =
                at < last && tree.role(heap, node).is_collection() && heap.stored_size(chain[at]) >= Some(MANY);
            if is_register && tree[pile.node].own.objects < MANY && !tree.is_inside(node) {
                break;
            }
        }
        None
    }

    pub fn tenure(&self, survey: &Survey) -> Tenure {
        let Some(frames) = self.holding_frames(survey) else { return Tenure::Lasting };
        let is_pooled = frames.iter().any(|frame| ["runWorker", "runJob", "runTask"].contains(&&*frame.method));
        let is_entry =
            |frame: &&&Frame| ["main", "run"].contains(&&*frame.method) || frame.method.starts_with("lambda$");
        let calls = frames.iter().filter(|frame| frame.is_written()).filter(|frame| !is_entry(frame)).count();
        match (self.is_in_a_field(survey), calls) {
            _ if is_pooled => Tenure::Request,
            // `new Server().serve()` leaves the server in no local of `main`.
            (true, 0 | 1) => Tenure::Lasting,
            (false, 0) => Tenure::Loop,
            _ => Tenure::Request,
        }
    }

    /// Whether a field outside the JDK is between the root and the pile.
    pub fn is_in_a_field(&self, survey: &Survey) -> bool {
        let fields = self.chain.windows(2).rev().take(MOST_OWNERS).map(|pair| link(survey.heap, pair[0], pair[1]));
        fields
            .filter(|&label| qualified(label).is_some())
            .any(|label| label.declared_in.is_some_and(|class| !class.platform))
    }

    /// Where only a stack holds the pile: the outermost frame that does, and its callers.
    pub fn holding_frames<'a>(&self, survey: &Survey<'a>) -> Option<Vec<&'a Frame>> {
        let heap = survey.heap;
        let at = self.chain.iter().position(|&object| survey.on_stack[heap.owner(object)])?;
        let of_thread = |thread: u32| at > 0 && heap.facts.threads[thread as usize].object == self.chain[at - 1];
        let roots = heap.roots_of(self.chain[at]).iter().filter(|root| root.thread.is_some_and(of_thread));
        let root = roots.max_by_key(|root| root.frame)?;
        let stack = heap.stacks().trace(heap.facts.threads[root.thread? as usize].trace);
        Some(stack.skip(root.frame.unwrap_or(0) as usize).collect())
    }
}

fn users_field(heap: &Heap, source: ObjectId, target: ObjectId) -> Option<String> {
    let application = heap.application();
    let class = heap.as_class(source).map_or_else(|| heap.class(source), |class| &heap.classes()[class]);
    let label = Some(source)
        .filter(|_| !class.platform || application.owns(&class.name))
        .map(|_| link(heap, source, target))?;
    let is_strong = heap.slot_between(source, target) < Slot::LOCAL;
    qualified(label).filter(|_| is_strong && label.declared_in.is_some_and(|class| application.owns(&class.name)))
}

/// The last field above the pile's container that is outside the JDK, or failing that any.
fn nearest_field(survey: &Survey, pile: &Pile, chain: &[ObjectId]) -> Option<String> {
    let heap = survey.heap;
    let own_field = survey.library(pile.node).and_then(|library| library.field);
    if let Some(placed) = own_field.and_then(|field| heap.classes().field(survey.tree[pile.node].class, field)) {
        return Some(format!("{}.{}", heap.classes()[placed.owner].name, placed.field.name));
    }
    let is_wrapper = |source: ObjectId, target: ObjectId| {
        let (outer, inner) = (heap.class(source), heap.class(target));
        let wraps_container = survey.library(heap.owner(target)).is_some() && outer.package() == inner.package();
        heap.role(heap.class_id(source)) != Role::Other || (wraps_container && outer.name.ends_with("Cache"))
    };
    let links = chain.windows(2).rev().take(MOST_OWNERS).filter(|pair| !is_wrapper(pair[0], pair[1]));
    let labels = links.map(|pair| link(heap, pair[0], pair[1]));
    let fields: Vec<Label> = labels.filter(|&label| qualified(label).is_some()).collect();
    let outside_jdk = fields.iter().find(|label| label.declared_in.is_some_and(|class| !class.platform));
    qualified(*outside_jdk.or(fields.first())?)
}

/// A pile's owners among the objects on its chain.
struct Owners<'a> {
    survey: &'a Survey<'a>,
    pile: &'a Pile,
    chain: &'a [ObjectId],
    /// In the chain, nearest to the pile first.
    positions: Vec<usize>,
    /// By position: one lasting referrer from each place in the owner tree that is not under the object itself.
    referrers: FxHashMap<usize, Vec<ObjectId>>,
}

impl<'a> Owners<'a> {
    /// They are the pile's dominators in a small graph: the chain, with an edge for each other reference into it. That
    /// edge starts where the referrer's own path leaves the chain.
    fn of(survey: &'a Survey<'a>, pile: &'a Pile, chain: &'a [ObjectId]) -> Self {
        let (heap, tree, first) = (survey.heap, survey.tree, chain.len().saturating_sub(MOST_OWNERS));
        let mut graph = DiGraph::<Option<usize>, ()>::new();
        let outside = graph.add_node(None);
        let vertices: Vec<NodeIndex> = (first..chain.len()).map(|at| graph.add_node(Some(at))).collect();
        let by_node: FxHashMap<NodeId, NodeIndex> =
            chain[first..].iter().map(|&object| heap.owner(object)).zip(vertices.iter().copied()).collect();
        let (mut referrers, mut above) = (FxHashMap::default(), outside);
        for (at, &vertex) in (first..).zip(&vertices) {
            graph.add_edge(above, vertex, ());
            above = vertex;
            let mut others = lasting_referrers(survey, pile, chain[at]);
            others.retain(|&source| {
                let fork = tree.ancestors(heap.owner(source)).find_map(|node| by_node.get(&node).copied());
                let fork = fork.unwrap_or(outside);
                graph.update_edge(fork, vertex, ());
                fork < vertex
            });
            referrers.insert(at, others);
        }
        let solved = dominators::simple_fast(&graph, outside);
        let positions = solved.dominators(above).into_iter().flatten().filter_map(|vertex| graph[vertex]).collect();
        Self { survey, pile, chain, positions, referrers }
    }

    /// A field of the user's that refers to an owner, or to a wrapper of it, with the chain that leads there.
    fn field_referring_to(&self, at: usize) -> Option<(Vec<ObjectId>, String)> {
        let (heap, tree, owner) = (self.survey.heap, self.survey.tree, self.chain[at]);
        let sources = &self.referrers[&at];
        let direct = sources.iter().find_map(|&source| Some((heap.chain(source), users_field(heap, source, owner)?)));
        // One of the pile's own entries, such as a logger, refers to the container without standing for it.
        let contents = [self.survey.descent(self.pile), self.survey.entries(self.pile)].concat();
        let is_entry = |object| contents.iter().any(|&node| tree[node].class == heap.class_id(object));
        let is_wrapper = |&&source: &&ObjectId| {
            let is_plain = heap.as_class(source).is_none() && !heap.class(source).is_array();
            is_plain
                && heap.edges(source).len() <= 2 * MANY as usize
                && !is_entry(source)
                && heap.class(source).package() == heap.class(owner).package()
        };
        direct.or_else(|| {
            sources.iter().filter(is_wrapper).find_map(|&wrapper| {
                let mut holders = lasting_referrers(self.survey, self.pile, wrapper).into_iter();
                let (holder, field) = holders.find_map(|holder| Some((holder, users_field(heap, holder, wrapper)?)))?;
                Some(([heap.chain(holder), vec![wrapper]].concat(), field))
            })
        })
    }
}

/// Those that would still hold `object` if every request ended, one from each place in the owner tree.
fn lasting_referrers(survey: &Survey, pile: &Pile, object: ObjectId) -> Vec<ObjectId> {
    let (heap, mut places) = (survey.heap, FxHashSet::default());
    let lasts = |&source: &ObjectId| {
        let node = heap.owner(source);
        node != 0
            && !survey.is_transient(node, pile.node)
            && places.insert(node)
            && heap.slot_between(source, object) < Slot::LOCAL
    };
    heap.referrers(object).take(MOST_REFERRERS).filter(lasts).collect()
}

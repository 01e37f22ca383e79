//! Gathers all that is known of a finding: its holders, its size, its bound, its growth and its origins.

use serde::{Deserialize, Serialize};

use super::age::Age;
use super::bounds::{self, Limited};
use super::common::{self, Common};
use super::finding::{Finding, Sign};
use super::holders::Holder;
use super::kind::Kind;
use super::piles::{Form, Pile};
use super::sizes;
use super::survey::Survey;
use crate::analysis::sites::{Birth, Group, Site};
use crate::analysis::{ClassAmount, by_class, threads};
use crate::evidence::{Change, Fault, Growth, Holding, MemoryKind, Source};
use crate::graph::model::{Frame, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;
use crate::heap::values::Value;

const MOST_SITES: usize = 5;
const MOST_CO_OWNERS: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Suspect {
    pub kind: Kind,
    /// The field to look for in the code, as `Class.field`.
    pub holder: Option<String>,
    /// The field nearest to the pile, where that is another.
    pub held_in: Option<String>,
    /// Fields of the same owner that hold like piles, and are counted in.
    pub alike: Vec<String>,
    /// Fields that hold the same entries, and must let go too.
    pub also_held_by: Vec<String>,
    /// Where only a stack holds it, with no field on the way.
    pub local: Option<Local>,
    /// The holding collection or the like, for `object` and `dominators`.
    pub address: String,
    pub count: u64,
    /// None where what piles up is in no container, as threads are.
    pub shape: Option<Shape>,
    pub sign: Option<Sign>,
    /// Its name in the table of libraries.
    pub library: Option<String>,
    pub common: Vec<Common>,
    pub holding: Holding,
    pub involves_application: bool,
    /// Since the oldest dump given.
    pub growth_bytes: Option<i64>,
    pub paths: Vec<Path>,
    pub contents: Vec<ClassAmount>,
    /// Of the threads at fault.
    pub stack: Vec<Frame>,
    pub allocated_at: Vec<Site>,
    /// The lines that put the entries in, known by the nodes and tables that the container made for them.
    pub added_at: Vec<Site>,
    pub births: Vec<Birth>,
    pub age: Option<Age>,
    /// A few entries, if heap contents were asked for.
    pub values: Vec<String>,
}

impl Suspect {
    /// With no holder, address or paths.
    pub fn bare(kind: Kind, sign: Sign, holding: Holding) -> Suspect {
        Suspect {
            kind,
            holder: None,
            held_in: None,
            alike: Vec::new(),
            also_held_by: Vec::new(),
            local: None,
            address: String::new(),
            count: 0,
            shape: None,
            sign: Some(sign),
            library: None,
            common: Vec::new(),
            holding,
            involves_application: true,
            growth_bytes: None,
            paths: Vec::new(),
            contents: Vec::new(),
            stack: Vec::new(),
            allocated_at: Vec::new(),
            added_at: Vec::new(),
            births: Vec::new(),
            age: None,
            values: Vec::new(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Local {
    pub thread: String,
    pub frame: Frame,
    /// The user's line that called it, if the frame is not theirs.
    pub caller: Option<Frame>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shape {
    pub form: Form,
    pub class: String,
    pub objects: u64,
    /// The class of a container's entries, or the first outside the JDK that other piles lead to.
    pub content: Option<String>,
}

/// Also returns the nodes of the piles that the suspect covers. `later` are the findings that it may take in,
/// `covered` the piles that larger suspects have, and `all_tops` the nodes at which other suspects begin.
pub fn describe(
    survey: &Survey,
    finding: &Finding,
    later: &[Finding],
    covered: &[NodeId],
    all_tops: &[NodeId],
) -> (Suspect, Vec<NodeId>) {
    let (heap, tree, pile) = (survey.heap, survey.tree, &finding.pile);
    let is_pile = finding.contents.is_none();
    let own_piles = || std::iter::once(pile).chain(&finding.siblings);
    let mut tops: Vec<NodeId> = own_piles().flat_map(|pile| pile.alike.iter().copied()).collect();
    tops.insert(0, finding.holder.top);
    tops.extend(finding.siblings.iter().map(|pile| pile.node));
    let mut co_owners = if is_pile { co_owners(survey, finding, later, &tops) } else { Vec::new() };
    // A small cache that shares a few strings with a large pile doesn't hold that pile.
    co_owners.retain(|owner| !covered.contains(&owner.node));
    let co_holders: Vec<Holder> =
        co_owners.iter().take(MOST_CO_OWNERS).map(|owner| Holder::of(survey, owner)).collect();
    tops.extend(co_owners.iter().map(|owner| owner.node));
    let nested = tops.clone();
    tops.retain(|&top| !tree.ancestors(top).skip(1).any(|above| nested.contains(&above)));
    let piles: Vec<&Pile> = own_piles().chain(&co_owners).collect();
    let members = members(survey, &nested, all_tops);

    // Of the fields that hold the same entries, the user's own is the one that they can act on.
    let mut holders: Vec<&Holder> = std::iter::once(&finding.holder).chain(&co_holders).collect();
    holders.sort_by_key(|holder| !holder.is_users);
    let (holder, local) = (holders[0], local(survey, holders[0]));
    let mut also_held_by: Vec<String> = holders[1..].iter().filter_map(|other| other.field.clone()).collect();
    also_held_by.retain(|field| Some(field) != holder.field.as_ref());
    also_held_by.dedup();

    let heap_bytes = if is_pile { sizes::retained(survey, &tops, &piles, &members) } else { pile.bytes };
    let chosen = |group: Group| match finding.kind {
        Kind::FinalizerBacklog => group.reachability == Reachability::Finalizer,
        Kind::GeneratedClasses => false,
        Kind::NativeMemory if !is_pile => group.node == pile.node,
        Kind::Threads if !is_pile => members[group.node] && !survey.on_stack[group.node],
        _ => members[group.node],
    };
    let (allocated_at, births) = (allocating_lines(survey, finding, &chosen), survey.allocations.births(chosen));
    let age = age(survey, finding, &allocated_at, &births, heap_bytes);
    let limited = if is_pile { bounds::of(survey, pile, &finding.holder.chain) } else { None };
    let (growth_bytes, mut changes) = changes(survey, finding, &members, heap_bytes, age);
    if is_pile
        && limited.is_none()
        && !survey.out_of_memory
        && bounds::may_be_filling(survey, pile, &finding.holder.chain)
    {
        changes.iter_mut().for_each(|(_, change)| *change = change.growth().map_or(*change, Change::Rose));
    }
    let outside = finding.outside;
    let holding = Holding {
        source: Source::Dump,
        memory: outside
            .filter(|outside| outside.memory != MemoryKind::Native || outside.bytes > heap_bytes)
            .map_or(MemoryKind::Heap, |outside| outside.memory),
        heap_bytes,
        native_bytes: outside.map_or(0, |outside| outside.bytes),
        tenure: holder.tenure(survey),
        fault: finding.fault.or(matches!(limited, Some(Limited::Broken)).then_some(Fault::EvictionBroken)),
        bound: if let Some(Limited::Within(bound)) = limited {
            Some(bound.projected(pile.fan, heap_bytes))
        } else {
            None
        },
        changes,
        is_accepted: false,
    };
    let object = finding.shown.filter(|_| !is_pile).or(own_collection(survey, pile)).unwrap_or(tree[pile.node].sample);
    let suspect = Suspect {
        kind: finding.kind,
        holder: holder.field.clone().filter(|_| local.is_none()),
        held_in: holder.nearest.clone().filter(|nearest| local.is_none() && Some(nearest) != holder.field.as_ref()),
        alike: pile.alike.iter().map(|&node| tree.holding_field(heap, node)).collect(),
        also_held_by,
        local,
        address: format!("0x{:x}", heap.address(object)),
        count: pile.count,
        shape: is_pile.then(|| shape(survey, pile)),
        sign: finding.sign.clone(),
        library: survey.library(pile.node).filter(|_| is_pile).map(|library| library.name.into()),
        common: if is_pile { common::of(survey, pile, &members) } else { Vec::new() },
        holding,
        involves_application: involves_application(survey, pile),
        growth_bytes,
        paths: paths(survey, finding, &holders),
        contents: finding.contents.clone().unwrap_or_else(|| contents(survey, &members)),
        stack: finding.stack.clone(),
        allocated_at,
        added_at: if is_pile { adding_lines(survey, pile, &members) } else { Vec::new() },
        births,
        age,
        values: Vec::new(),
    };
    (suspect, if is_pile { piles.iter().map(|pile| pile.node).collect() } else { Vec::new() })
}

fn co_owners(survey: &Survey, finding: &Finding, later: &[Finding], tops: &[NodeId]) -> Vec<Pile> {
    let mut owners = sizes::co_owners(survey, &finding.pile, tops);
    // A chain that is held at both ends is found as two halves.
    let is_same_chain = |other: &&Pile| {
        [other, &finding.pile].iter().all(|pile| pile.form == Form::Chain)
            && survey.tree[other.node].class == survey.tree[finding.pile.node].class
    };
    owners.extend(later.iter().map(|later| &later.pile).filter(is_same_chain).cloned());
    owners.sort_by_key(|owner| (std::cmp::Reverse(owner.bytes), owner.node));
    owners.dedup_by_key(|owner| owner.node);
    owners
}

/// For each node, whether the nearest suspect that begins above it is this one.
fn members(survey: &Survey, tops: &[NodeId], all_tops: &[NodeId]) -> Vec<bool> {
    let mut begins = vec![None; survey.tree.nodes.len()];
    all_tops.iter().for_each(|&top| begins[top] = Some(false));
    tops.iter().for_each(|&top| begins[top] = Some(true));
    let mut members = vec![false; begins.len()];
    for node in 1..members.len() {
        members[node] = begins[node].unwrap_or(members[survey.tree.parent(node)]);
    }
    members
}

/// Whether any class on the way to a pile, or in it, is not the JDK's.
pub fn involves_application(survey: &Survey, pile: &Pile) -> bool {
    let (tree, mut pending) = (survey.tree, vec![pile.node]);
    let mut under = std::iter::from_fn(|| pending.pop().inspect(|&node| pending.extend(tree.children(node))));
    tree.ancestors(pile.node).any(|node| survey.is_application(node)) || under.any(|node| survey.is_application(node))
}

fn contents(survey: &Survey, members: &[bool]) -> Vec<ClassAmount> {
    let tree = survey.tree;
    let class = |node: NodeId| if tree[node].statics { "java.lang.Class" } else { survey.class_name(node) };
    by_class((1..members.len()).filter(|&node| members[node]).map(|node| (class(node), tree[node].own)), 8)
}

fn shape(survey: &Survey, pile: &Pile) -> Shape {
    let is_telling = |&held: &NodeId| survey.is_application(held) && !survey.is_application(pile.node);
    let content = match pile.form {
        Form::Container => survey.entries(pile).first().copied(),
        _ => survey.descent(pile).into_iter().find(is_telling),
    };
    Shape {
        form: pile.form,
        class: survey.class_name(pile.node).into(),
        objects: survey.tree[pile.node].own.objects + pile.alike.len() as u64,
        content: content.map(|held| survey.class_name(held).into()),
    }
}

fn local(survey: &Survey, holder: &Holder) -> Option<Local> {
    let frames = holder.holding_frames(survey).filter(|_| !holder.is_in_a_field(survey))?;
    let frame = (*frames.first()?).clone();
    let own = frames.iter().find(|outer| survey.heap.application().owns_line(outer));
    let own = own.or_else(|| frames.iter().find(|outer| outer.is_written()));
    let caller = own.map(|&own| own.clone()).filter(|own| *own != frame);
    Some(Local { thread: survey.heap.thread_name(*holder.chain.first()?), frame, caller })
}

/// The JDK's collection in which a library's container keeps its entries.
fn own_collection(survey: &Survey, pile: &Pile) -> Option<ObjectId> {
    let (heap, library) = (survey.heap, survey.library(pile.node)?);
    let collection = heap.get(survey.tree[pile.node].sample, library.field.or(library.size)?)?;
    heap.role(heap.class_id(collection)).is_collection().then_some(collection)
}

/// One through each holder.
fn paths(survey: &Survey, finding: &Finding, holders: &[&Holder]) -> Vec<Path> {
    let heap = survey.heap;
    let path = |holder: &&Holder| {
        let is_main = std::ptr::eq(*holder, &finding.holder);
        let mut chain = holder.chain.clone();
        let collection = own_collection(survey, &finding.pile).filter(|_| is_main && finding.shown.is_none());
        chain.extend(collection.filter(|_| chain.last() == Some(&survey.tree[finding.pile.node].sample)));
        if let Some(shown) = finding.shown.filter(|_| is_main) {
            let to_shown = heap.chain(shown);
            match to_shown.iter().position(|object| Some(object) == chain.last()) {
                Some(at) => chain.extend(&to_shown[at + 1..]),
                None => chain = to_shown,
            }
        }
        let last = *chain.last()?;
        // Where a thread-local is only the way by which the search came, another way says more.
        if survey.in_thread_local[heap.owner(last)] && !holder.is_thread_local {
            let is_direct = |path: &Path| path.steps.iter().all(|step| !step.class.ends_with("ThreadLocalMap"));
            let mut others = heap.other_paths(last, 12).into_iter();
            if let Some(other) = others.find(|path| path.strength == Reachability::Strong && is_direct(path)) {
                return Some(other);
            }
        }
        heap.fold(&chain)
    };
    holders.iter().filter_map(path).chain(finding.holder.key_path.clone()).collect()
}

/// The bytes gained since the earlier dump, and what each source says of the suspect's growth.
fn changes(
    survey: &Survey,
    finding: &Finding,
    members: &[bool],
    heap_bytes: u64,
    age: Option<Age>,
) -> (Option<i64>, Vec<(Source, Change)>) {
    let (tree, least) = (survey.tree, survey.least_growth());
    let is_pile = finding.contents.is_none();
    let nodes = || (1..members.len()).filter(|&node| members[node]);
    let gain = survey.older.as_ref().filter(|_| is_pile).map(|_| nodes().map(|node| survey.gains[node]).sum::<i64>());
    // What it only shares with others is not its growth.
    let gain = gain.map(|gain| gain.min(heap_bytes as i64));
    let in_heap = gain.zip(survey.older.as_ref()).map(|(gain, older)| {
        let size = nodes().map(|node| tree[node].own.bytes).sum();
        // A pile with a new path, in a heap that is no larger, has more likely moved than grown.
        let has_moved = older.earlier[finding.holder.top].objects == 0 && 2 * survey.total_gain(0) < gain;
        match survey.change_between_dumps(size, gain, least) {
            Change::Grew(growth) if has_moved || survey.was_starting => Change::Rose(growth),
            change => change,
        }
    });
    let between_dumps = match (finding.outside.and_then(|outside| outside.change), in_heap) {
        (Some(grew @ Change::Grew(_)), _) | (_, Some(grew @ Change::Grew(_))) => Some(grew),
        (outside, in_heap) => outside.or(in_heap),
    };
    // `change` judges the objects in the heap, given the least growth that matters.
    let by_objects = |change: &dyn Fn(u64) -> Option<Change>| {
        if finding.kind == Kind::GeneratedClasses {
            return None;
        }
        let Some(outside) = finding.outside.filter(|_| is_pile || finding.kind == Kind::Threads) else {
            return change(least).filter(|_| is_pile && heap_bytes >= least);
        };
        // What stands for the other memory in the heap is small, and grows as that does.
        let scale = outside.bytes as f64 / nodes().map(|node| tree[node].own.bytes).sum::<u64>().max(1) as f64;
        let scaled = |growth: Growth| Growth {
            bytes: (growth.bytes as f64 * scale) as u64,
            bytes_per_s: growth.bytes_per_s.map(|rate| rate * scale),
            ..growth
        };
        Some(match change(0)? {
            Change::Grew(growth) => Change::Grew(scaled(growth)),
            Change::Rose(growth) => Change::Rose(scaled(growth)),
            // A pool's chunks, or a channel's queue, may stand still while what they lend out doesn't.
            Change::Level if finding.kind == Kind::DirectBuffers && survey.library(finding.pile.node).is_some() => {
                return None;
            }
            Change::Level => Change::Level,
        })
    };
    let by_history =
        survey.history.as_ref().and_then(|history| by_objects(&|least| history.change(survey, members, age, least)));
    let by_samples = survey.sampled.as_ref().map_or((Source::Recording, None), |sampled| {
        (sampled.source, by_objects(&|least| sampled.change(members, finding.pile.count, least)))
    });
    let changes = [(Source::TwoDumps, between_dumps), (Source::History, by_history), by_samples];
    (gain, changes.into_iter().filter_map(|(source, change)| Some((source, change?))).collect())
}

fn age(survey: &Survey, finding: &Finding, allocated_at: &[Site], births: &[Birth], bytes: u64) -> Option<Age> {
    let heap = survey.heap;
    let mut failed_in = threads::failing(heap).into_iter().flat_map(|thread| heap.stacks().trace(thread.trace));
    let own = failed_in.find(|frame| heap.application().owns_line(frame));
    let mut lines = allocated_at.iter().filter(|site| 20 * site.bytes >= bytes).filter_map(|site| site.frames.first());
    let was_adding =
        own.is_some_and(|failed| lines.any(|line| (&line.class, &line.method) == (&failed.class, &failed.method)));
    // One array that is replaced as it grows is only as old as its last copy.
    let is_replaced = finding.contents.is_none()
        && finding.pile.form == Form::Single
        && finding.pile.count == 1
        && finding.outside.is_none();
    survey.timeline.as_ref().filter(|_| !is_replaced)?.age(births, was_adding)
}

fn allocating_lines(survey: &Survey, finding: &Finding, chosen: &dyn Fn(Group) -> bool) -> Vec<Site> {
    let is_block = |group: Group| survey.is_a(group.node, "java.nio.DirectByteBuffer$Deallocator");
    let is_pooled = matches!(finding.sign, Some(Sign::LostBuffers { .. }));
    // Each block of direct memory has one of these, and a slice of it has none.
    let mut sites = match finding.kind {
        Kind::DirectBuffers if is_pooled || survey.library(finding.pile.node).is_none() => survey.sites(is_block),
        _ => Vec::new(),
    };
    if sites.is_empty() {
        sites = survey.sites(chosen);
    }
    // A frame of the JDK with no sample has little, and would only push aside the line that a user can act on.
    let (known, unknown): (Vec<_>, Vec<_>) = sites.iter().partition(|site| !site.caller_unknown);
    let [known, unknown] = [known, unknown].map(|sites| sites.iter().map(|site| site.bytes).sum::<u64>());
    sites.retain(|site| !site.caller_unknown || 50 * known < unknown);
    sites.truncate(MOST_SITES);
    sites
}

/// A container makes a node for each entry, and a new table now and then, in the call that adds the entry.
fn adding_lines(survey: &Survey, pile: &Pile, members: &[bool]) -> Vec<Site> {
    let (heap, tree) = (survey.heap, survey.tree);
    if (!heap.facts.has_allocation_traces && survey.sampled.is_none()) || pile.form == Form::Single {
        return Vec::new();
    }
    let package = heap.classes()[tree[pile.node].class].package();
    let is_library = survey.is_application(pile.node) && !survey.is_users(pile.node);
    let mut is_part = vec![false; members.len()];
    is_part[pile.node] = true;
    for node in (pile.node + 1..members.len()).filter(|&node| members[node]) {
        let is_librarys = is_library
            && (heap.classes()[tree[node].class].package() == package
                || survey.class_name(node) == "java.util.concurrent.atomic.AtomicReferenceArray"
                || (tree.role(heap, node) != Role::Other && tree[node].own.objects < pile.count / 2));
        is_part[node] = is_part[tree.parent(node)] && (tree.is_inside(node) || is_librarys);
    }
    // The container itself was made when it was set up, but a chain's links are what is added.
    is_part[pile.node] = pile.form != Form::Container;
    let mut sites = survey.sites(|group| is_part[group.node]);
    let all: u64 = sites.iter().map(|site| site.bytes).sum();
    sites.retain(|site| {
        site.inside.is_some() || site.frames.first().is_some_and(|line| heap.application().owns_line(line))
    });
    sites.retain(|site| !site.caller_unknown && 20 * site.bytes >= all);
    sites.truncate(MOST_SITES);
    sites
}

/// A few of the entries, for `--show-values`.
pub fn values(heap: &Heap, collection: ObjectId) -> Vec<String> {
    let show = |object: ObjectId| {
        heap.literal(object, 60).unwrap_or_else(|| {
            let fields =
                heap.fields(object).into_iter().filter_map(|(_, field, bits)| match heap.value(field.kind, bits) {
                    Value::Object(held) => Some(format!("{}={}", field.name, heap.literal(held, 40)?)),
                    value => Some(format!("{}={value}", field.name)),
                });
            format!("{}{{{}}}", heap.class(object).stable_name(), fields.take(6).collect::<Vec<_>>().join(", "))
        })
    };
    match heap.entries(collection, 3) {
        Some(entries) => entries
            .into_iter()
            .map(|entry| entry.key.into_iter().chain(entry.value).map(show).collect::<Vec<_>>().join(" = "))
            .collect(),
        None => vec![show(collection)],
    }
}

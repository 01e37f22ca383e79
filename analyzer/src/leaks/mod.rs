//! Leak suspects: what piles up, who holds it, and what kind of leak that is.
//!
//! `piles` finds the places and `recognition` their kinds, `symptoms` adds leaks that take little heap, and
//! `ownership` finds second owners and exact sizes. This module chooses among them, words them and ranks them.

mod kind;
mod ownership;
mod piles;
mod recognition;
mod symptoms;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::analysis::sites::{Site, sites};
use crate::analysis::{ClassAmount, by_class, compare, threads};
use crate::dump::classes::is_platform_name;
use crate::graph::model::{Frame, ObjectId, Reachability, RootKind};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;
use crate::heap::values::Value;
use crate::report::units::{bytes, count, percent};
pub use kind::Kind;
use piles::{Form, Pile, Survey};

#[derive(Clone, Serialize, Deserialize)]
pub struct Suspect {
    pub kind: Kind,
    pub summary: String,
    pub advice: String,
    /// The field to look for in the code, as `Class.field`.
    pub holder: Option<String>,
    /// The holding collection or the like, for `object` and `dominators`.
    pub address: String,
    pub count: u64,
    pub retained_bytes: u64,
    pub native_bytes: Option<u64>,
    /// Since the oldest dump given.
    pub growth_bytes: Option<i64>,
    pub paths: Vec<Path>,
    pub contents: Vec<ClassAmount>,
    /// Of the threads at fault.
    pub stack: Vec<Frame>,
    pub allocated_at: Vec<Site>,
    pub births: Vec<Birth>,
    /// A few entries, if heap contents were asked for.
    pub values: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Birth {
    pub uptime_s: f64,
    pub bytes: u64,
}

/// A pile whose kind is known.
struct Finding {
    kind: Kind,
    pile: Pile,
    /// What the kind adds to the summary, or with `contents` all of it.
    detail: String,
    /// How the summary starts, if not with the holder and the pile.
    lead: Option<String>,
    /// The object that the paths lead to, if not the pile's largest.
    shown: ObjectId,
    holder: Option<String>,
    more_paths: Vec<Path>,
    /// Where what piles up is not under the pile's node.
    contents: Option<Vec<ClassAmount>>,
    stack: Vec<Frame>,
    native_bytes: Option<u64>,
    /// For ranking.
    weight: u64,
}

impl Finding {
    fn new(kind: Kind, pile: &Pile, detail: String) -> Self {
        let (lead, shown, holder, more_paths, contents, stack, native_bytes) = Default::default();
        Self {
            kind,
            weight: pile.bytes,
            pile: pile.clone(),
            detail,
            lead,
            shown,
            holder,
            more_paths,
            contents,
            stack,
            native_bytes,
        }
    }
}

/// A suspect, and what only the ranking needs.
#[derive(Serialize, Deserialize)]
struct Candidate {
    suspect: Suspect,
    nodes: Vec<NodeId>,
    /// It is a suspect from one dump alone.
    convincing: bool,
}

/// Likeliest first. `older` is an earlier dump of the same program.
pub fn suspects(heap: &Heap, older: Option<&Heap>, show_values: bool) -> Vec<Suspect> {
    let strong = heap.total(Reachability::Strong).bytes;
    // Growth can convict a pile that is too small to stand out.
    let least = if older.is_some() { (strong / 100).max(256 << 10).min(strong / 10) } else { strong / 10 };
    let mut candidates = heap.store.remembered(&format!("suspects above {least}"), || candidates(heap, least));
    if let Some(older) = older {
        let earlier = compare::earlier(older, heap);
        for Candidate { suspect, nodes, convincing } in &mut candidates {
            let (now, before) = nodes
                .iter()
                .fold((0, 0), |sum, &node| (sum.0 + heap.owners()[node].total, sum.1 + earlier[node].bytes));
            let growth = now as i64 - before as i64;
            let grew = growth > (now / 20) as i64;
            *convincing |= growth >= least as i64 && grew;
            if !nodes.is_empty() {
                suspect.growth_bytes = Some(growth);
                suspect.summary += &if grew {
                    format!(" It grew by {} since the earlier dump.", bytes(growth as u64))
                } else {
                    " It has not grown since the earlier dump, so it may be a cache that is full.".into()
                };
            }
        }
        let growth = |suspect: &Suspect| suspect.growth_bytes.unwrap_or(suspect.retained_bytes as i64);
        candidates.sort_by_key(|candidate| Reverse(growth(&candidate.suspect)));
    }
    let mut suspects: Vec<_> =
        candidates.into_iter().filter(|candidate| candidate.convincing).map(|candidate| candidate.suspect).collect();
    for suspect in suspects.iter_mut().filter(|_| show_values) {
        suspect.values = heap.find(&suspect.address).map(|object| values(heap, object)).unwrap_or_default();
    }
    suspects
}

fn values(heap: &Heap, collection: ObjectId) -> Vec<String> {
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

fn candidates(heap: &Heap, least: u64) -> Vec<Candidate> {
    let survey =
        Survey { heap, tree: heap.owners(), least: least.max(1), out_of_memory: threads::failing(heap).is_some() };
    let symptoms = symptoms::symptoms(&survey);
    let mut piles = survey.piles(0);
    piles.retain(|pile| !is_bookkeeping(&survey, pile, !symptoms.is_empty()));
    let recognised = piles.iter().map(|pile| recognition::recognise(&survey, pile)).filter(|finding| {
        let explains = |symptom: &Finding| match symptom.kind {
            Kind::ClassLoader => {
                let on_the_way = |node| survey.tree.ancestors(node).any(|above| above == symptom.pile.node);
                on_the_way(finding.pile.node) || survey.descent(&finding.pile).into_iter().any(on_the_way)
            }
            _ => finding.pile.node == symptom.pile.node,
        };
        !symptoms.iter().any(explains)
    });
    let mut findings: Vec<_> = recognised.map(|finding| (is_convincing(&survey, &finding), finding)).collect();
    findings.extend(symptoms.into_iter().map(|symptom| (true, symptom)));
    // A request that happened to be running when a leak filled the heap is seldom the cause.
    findings.sort_by_key(|(_, finding)| {
        (Reverse(finding.weight / if finding.kind == Kind::Spike { 2 } else { 1 }), finding.pile.node)
    });

    let mut candidates: Vec<Candidate> = Vec::new();
    for (at, (convincing, finding)) in findings.iter().enumerate() {
        if candidates.iter().any(|earlier| earlier.nodes.contains(&finding.pile.node)) {
            continue;
        }
        let mut owners =
            if finding.contents.is_some() { Vec::new() } else { ownership::co_owners(&survey, &finding.pile) };
        // A chain that is held at both ends is found as two halves.
        let same_chain = |other: &&Pile| {
            [other, &finding.pile].iter().all(|pile| pile.form == Form::Chain)
                && survey.tree[other.node].class == survey.tree[finding.pile.node].class
        };
        owners.extend(findings[at + 1..].iter().map(|(_, later)| &later.pile).filter(same_chain).cloned());
        owners.sort_by_key(|owner| (Reverse(owner.bytes), owner.node));
        owners.dedup_by_key(|owner| owner.node);
        candidates.push(describe(&survey, finding, &owners, *convincing));
    }
    candidates
}

/// The JDK's lists of objects to finalize or clean are as long as the program has such objects.
fn is_bookkeeping(survey: &Survey, pile: &Pile, has_symptoms: bool) -> bool {
    let is = |class| survey.is_a(pile.node, class);
    is("java.lang.ref.FinalReference")
        || is("java.lang.ref.FinalizerReference")
        || (has_symptoms && is("java.lang.ref.PhantomReference"))
}

/// Whether one dump is enough to call a pile a suspect.
fn is_convincing(survey: &Survey, finding: &Finding) -> bool {
    let (heap, tree, pile) = (survey.heap, survey.tree, &finding.pile);
    let (strong, sample) = (tree[0].total, tree[pile.node].sample);
    // A bare array can't grow, so it has to stand out more.
    let is_array = pile.form == Form::Container && tree[pile.node].own.objects == 1 && heap.class(sample).is_array();
    if pile.bytes < strong / if is_array { 3 } else { 10 } {
        return false;
    }
    let generic = matches!(finding.kind, Kind::Collection | Kind::LinkedChain | Kind::Spike | Kind::ThreadLocal);
    let under = tree.under(&[pile.node]);
    let involves_application = tree
        .ancestors(pile.node)
        .chain((1..under.len()).filter(|&node| under[node]))
        .any(|node| survey.is_application(node));
    // What the JDK keeps for itself stays under 8 MB, and any program has a few MB of tables.
    let floor = match generic {
        true if !involves_application && !survey.is_on_stack(pile.node) && finding.kind != Kind::ThreadLocal => 8 << 20,
        true if !survey.out_of_memory => {
            if pile.bytes >= strong / 2 {
                2 << 20
            } else {
                4 << 20
            }
        }
        _ => 1 << 20,
    };
    // Only a subclass of LinkedHashMap can evict, and access order is how it does that.
    let store = heap.delegate(sample).unwrap_or(sample);
    let evicts = !heap.class(store).platform && heap.integer(store, "java.util.LinkedHashMap.accessOrder") == Some(1);
    pile.bytes >= (8 * (strong - pile.bytes.min(strong))).clamp(16 << 10, floor) && (survey.out_of_memory || !evicts)
}

/// The paths that say most: from a lasting root through the application's field, one for each such field.
fn telling_paths(heap: &Heap, object: ObjectId) -> Vec<Path> {
    let mut paths = heap.other_paths(object, 12);
    let rank = |path: &Path| {
        (
            path.strength,
            !path.root.is_durable() && path.root != RootKind::Assumed,
            !path.holder().is_some_and(|step| step.application),
        )
    };
    paths.sort_by_key(rank);
    let (best, mut holders) = (paths.first().map(rank), Vec::new());
    paths.retain(|path| {
        let holder = path.holder().filter(|step| step.application).and_then(|step| step.qualified_field());
        let is_new = Some(rank(path)) == best && !holders.contains(&holder);
        holders.push(holder);
        is_new
    });
    paths.truncate(2);
    paths
}

fn describe(survey: &Survey, finding: &Finding, co_owners: &[Pile], convincing: bool) -> Candidate {
    let (heap, tree, pile) = (survey.heap, survey.tree, &finding.pile);
    let object = if finding.contents.is_some() { finding.shown } else { tree[pile.node].sample };
    let mut paths = telling_paths(heap, object);
    let holder_of = |path: &Path| path.holder()?.qualified_field();
    let mut holders: Vec<String> = paths.iter().filter_map(holder_of).collect();
    let stack_holder = paths.first().and_then(|path| local_in_words(heap, object, path));
    if let Some(shown) = finding.shown.some().filter(|_| finding.contents.is_none()) {
        paths = heap.path(shown).into_iter().collect();
    }
    for owner in co_owners.iter().take(3) {
        let path = telling_paths(heap, tree[owner.node].sample).into_iter().next();
        holders.extend(path.as_ref().and_then(holder_of));
        paths.extend(path);
    }
    paths.extend(finding.more_paths.iter().cloned());
    holders.dedup();

    let nodes: Vec<NodeId> = if finding.contents.is_some() {
        Vec::new()
    } else {
        std::iter::once(pile).chain(co_owners).map(|pile| pile.node).collect()
    };
    let (mut members, elsewhere) = (tree.under(&nodes), tree.under(&pile.inner));
    members.iter_mut().zip(elsewhere).for_each(|(member, elsewhere)| *member &= !elsewhere);
    let retained_bytes = if nodes.is_empty() { pile.bytes } else { ownership::retained(survey, &nodes, &members) };
    let contents = finding.contents.clone().unwrap_or_else(|| {
        let inside = (1..members.len()).filter(|&node| members[node]);
        by_class(
            inside.map(|node| {
                (if tree[node].statics { "java.lang.Class" } else { survey.class_name(node) }, tree[node].own)
            }),
            8,
        )
    });

    let holder = finding.holder.clone().or_else(|| holders.first().cloned().filter(|_| stack_holder.is_none()));
    let summary = if nodes.is_empty() {
        finding.detail.clone()
    } else {
        let subject = finding.holder.clone().or(stack_holder).or(holder.clone()).unwrap_or_else(|| {
            if heap.facts.roots_assumed { "Something that the dump has lost" } else { "A GC root" }.into()
        });
        let also = match holders.get(1..) {
            Some(others @ [_, ..]) if finding.holder.is_none() => {
                format!(" They are also held by {}, which must let go too.", others.join(" and "))
            }
            _ => String::new(),
        };
        let size = format!("{}, {} of the live heap", bytes(retained_bytes), percent(retained_bytes, tree[0].total));
        let lead = finding.lead.clone().unwrap_or_else(|| format!("{subject} holds {}", what_piles_up(survey, pile)));
        format!("{lead}. That retains {size}.{also} {}", finding.detail).trim_end().into()
    };
    let suspect = Suspect {
        kind: finding.kind,
        summary,
        advice: finding.kind.advice().into(),
        holder,
        address: format!("0x{:x}", heap.address(object)),
        count: pile.count,
        retained_bytes,
        native_bytes: finding.native_bytes,
        growth_bytes: None,
        paths,
        contents,
        stack: finding.stack.clone(),
        allocated_at: sites(heap, 5, |object| members[heap.owner(object)]),
        births: Vec::new(),
        values: Vec::new(),
    };
    Candidate { suspect, nodes, convincing }
}

fn what_piles_up(survey: &Survey, pile: &Pile) -> String {
    let (class, objects) = (survey.class_name(pile.node), survey.tree[pile.node].own.objects);
    // The JDK's own nodes say little, so what they lead to is named too.
    let own =
        survey.descent(pile).into_iter().find(|&held| survey.is_application(held) && !survey.is_application(pile.node));
    let own = own.map_or(String::new(), |held| format!(", which lead to {}", survey.class_name(held)));
    match pile.form {
        Form::Container => {
            let containers =
                if objects == 1 { format!("a {class}") } else { format!("{} of {class}", count(objects, "instance")) };
            let mostly = survey
                .descent(pile)
                .first()
                .map_or(String::new(), |&held| format!(", mostly {}", survey.class_name(held)));
            format!("{containers} with {}{mostly}", count(pile.count, "entry"))
        }
        Form::Chain => format!("a chain of {} of {class}{own}", count(objects, "instance")),
        Form::Crowd | Form::Lump if objects == 1 => format!("one {class}"),
        Form::Crowd | Form::Lump => format!("{} of {class}{own}", count(objects, "instance")),
    }
}

/// For an object that a stack holds with no field of the application's on the way.
fn local_in_words(heap: &Heap, object: ObjectId, path: &Path) -> Option<String> {
    let frame = path.frame.as_ref().filter(|_| !path.holder().is_some_and(|step| step.application))?;
    let root = *heap.chain(object).first()?;
    let thread = heap.facts.threads.iter().find(|thread| thread.object == root);
    let mut callers =
        thread.into_iter().flat_map(|thread| heap.stacks().trace(thread.trace)).skip_while(|&inner| inner != frame);
    let own = callers.find(|outer| !is_platform_name(&outer.class)).filter(|&own| own != frame);
    let own = own.map_or(String::new(), |own| format!(", called from {own},"));
    Some(format!("In thread \"{}\", a local of {frame}{own}", path.thread.as_ref()?))
}

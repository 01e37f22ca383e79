//! Leak suspects: what piles up, who holds it, and what kind of leak that is.
//!
//! `piles` finds the places and `recognition` their kinds, `symptoms` adds leaks that take little heap, and
//! `ownership` finds second owners and exact sizes. This module chooses among them and ranks them, and
//! `description` words them.

mod description;
mod kind;
mod ownership;
mod piles;
mod recognition;
mod symptoms;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::analysis::sites::Site;
use crate::analysis::{ClassAmount, compare, threads};

use crate::graph::model::{Frame, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;

use crate::report::units::bytes;
use description::{describe, values};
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

//! Leak suspects: what piles up, who holds it, and what kind of leak that is.
//!
//! `piles` finds the places and `recognition` their kinds, `symptoms` adds leaks that take little heap, and
//! `ownership` finds second owners and exact sizes, and `age` reads the times of birth. This module chooses among them and ranks them, and
//! `description` words them.

mod age;
mod description;
mod kind;
mod ownership;
mod piles;
mod recognition;
mod symptoms;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::analysis::sites::{Allocations, Birth, Site, is_own_line};
use crate::analysis::{ClassAmount, compare, threads};

use crate::graph::model::{Frame, ObjectId, Reachability};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;

use crate::report::units::bytes;
use age::Timeline;
pub use age::{Age, Pattern};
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
    pub age: Option<Age>,
    /// A few entries, if heap contents were asked for.
    pub values: Vec<String>,
}

impl Suspect {
    /// Whether it was seen to stand still, between two dumps or by its births. Only for a plain pile does that
    /// clear it: dead loaders or cancelled timers are a fault even if no more come.
    pub fn is_settled(&self) -> bool {
        match self.growth_bytes {
            Some(growth) => growth <= 0,
            None => self.kind.is_plain() && self.age.is_some_and(|age| age.pattern == Pattern::FilledOnce),
        }
    }

    pub fn title(&self) -> &'static str {
        match self.age.map(|age| age.pattern) {
            _ if self.kind.is_plain() && self.is_settled() => "data that is not growing",
            Some(Pattern::Burst) if self.kind.is_plain() => "data that arrived all at once",
            _ => self.kind.title(),
        }
    }

    /// The application's line that allocated most of it.
    pub fn allocating_line(&self) -> Option<&Frame> {
        self.allocated_at.first()?.frames.first().filter(|frame| is_own_line(frame))
    }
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
    weight: u64,
}

impl Candidate {
    /// A leak comes before one huge request, and that before a cache. Among equals, what was born lately counts.
    fn rank(&self) -> Option<(Pattern, Reverse<u64>)> {
        let (kind, age) = (self.suspect.kind, self.suspect.age?);
        let (pattern, share) = match kind {
            Kind::Spike => (age.pattern.max(Pattern::Burst), 1.0),
            _ if kind.is_plain() => (age.pattern, (2.0 * age.recent_share).clamp(0.001, 1.0)),
            _ => (Pattern::Growing, 1.0),
        };
        Some((pattern, Reverse((self.weight as f64 * share) as u64)))
    }
}

/// Likeliest first. `older` is an earlier dump of the same program.
pub fn suspects(heap: &Heap, older: Option<&Heap>, show_values: bool) -> Vec<Suspect> {
    let strong = heap.total(Reachability::Strong).bytes;
    // Growth can convict a pile that is too small to stand out.
    let least = if older.is_some() { least_that_grows(strong) } else { strong / 10 };
    let mut candidates = heap.store.remembered(&format!("suspects above {least}"), || candidates(heap, least));
    if let Some(older) = older {
        let earlier = compare::earlier(older, heap);
        for Candidate { suspect, nodes, convincing, .. } in &mut candidates {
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

fn least_that_grows(strong: u64) -> u64 {
    (strong / 100).max(256 << 10).min(strong / 10)
}

fn candidates(heap: &Heap, least: u64) -> Vec<Candidate> {
    let (tree, out_of_memory, allocations) = (heap.owners(), threads::failing(heap).is_some(), Allocations::of(heap));
    let timeline = heap.facts.uptime_ms.and_then(|uptime| {
        Timeline::new(&allocations.births(|group| group.node != 0), uptime as f64 / 1e3, out_of_memory)
    });
    let (allocations, timeline) = (&allocations, timeline.as_ref());
    let survey = Survey { heap, tree, least: least.max(1), out_of_memory, allocations, timeline };
    let symptoms = symptoms::symptoms(&survey);
    let mut piles = survey.piles(0);
    if timeline.is_some() {
        let is_above = |upper: &Pile, lower: &Pile| tree.ancestors(lower.node).any(|node| node == upper.node);
        let mut small = Survey { least: least_that_grows(tree[0].total).max(1), ..survey }.piles(0);
        small.retain(|pile| {
            !piles.iter().any(|large| is_above(large, pile) || is_above(pile, large)) && grows_evenly(&survey, pile)
        });
        piles.extend(small);
    }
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
    if timeline.is_some() {
        candidates.sort_by_key(|candidate| candidate.rank().unwrap_or((Pattern::Growing, Reverse(candidate.weight))));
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

/// Whether its births convict a pile, however small a part of the heap it is.
fn grows_evenly(survey: &Survey, pile: &Pile) -> bool {
    survey.timeline.filter(|_| pile.bytes >= 1 << 20 && pile.form != Form::Lump).is_some_and(|timeline| {
        let members = survey.members(pile, &[pile.node]);
        timeline.grows_evenly(&survey.allocations.births(|group| members[group.node]))
    })
}

/// Whether one dump is enough to call a pile a suspect.
fn is_convincing(survey: &Survey, finding: &Finding) -> bool {
    let (heap, tree, pile) = (survey.heap, survey.tree, &finding.pile);
    let (strong, sample) = (tree[0].total, tree[pile.node].sample);
    // A bare array can't grow, so it has to stand out more.
    let is_array = pile.form == Form::Container && tree[pile.node].own.objects == 1 && heap.class(sample).is_array();
    let stands_out = pile.bytes >= strong / if is_array { 3 } else { 10 };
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
    let is_large = stands_out && pile.bytes >= (8 * (strong - pile.bytes.min(strong))).clamp(16 << 10, floor);
    (is_large && (survey.out_of_memory || !evicts)) || (involves_application && !evicts && grows_evenly(survey, pile))
}

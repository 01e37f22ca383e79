//! Leak suspects: where memory gathers, who holds it, and what is known of it. Whether that is a leak is for the
//! diagnosis to say.
//!
//! `piles` finds the places in the heap and `outside` those that hold other memory. `holders` names their fields, and
//! `recognition` their kinds. This module chooses among them, and `description` gathers the facts of each: `sizes`,
//! `bounds`, `history` or `sampled`, `age`, and what the entries have in `common`.

mod age;
mod bounds;
mod common;
mod description;
mod finding;
mod history;
mod holders;
mod kind;
pub mod libraries;
mod lookups;
mod outside;
mod piles;
mod recognition;
mod sampled;
mod sizes;
mod survey;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use age::{Age, Pattern};
pub use common::Common;
pub use description::{Local, Shape, Suspect};
pub use finding::{Activity, Loaders, Sign};
pub use kind::Kind;
pub use lookups::is_start_up;
pub use outside::native::{Cause, Measured};
pub use outside::resources::is_compressor;
pub use piles::Form;
pub use sampled::{Count, Sampling};

use crate::analysis::sites::Allocations;
use crate::analysis::threads;
use crate::evidence::{Change, Footprint, Usage};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use finding::Finding;
use holders::Holder;
use piles::{MANY, Pile};
use survey::Survey;

/// When memory ran out, this many of the largest holders are shown however small they are.
const ALWAYS_SHOWN: usize = 3;
/// Raise this when the search changes, so that what a database remembers of an earlier one is not used.
const RULES: u32 = 7;

#[derive(Default, Serialize, Deserialize)]
pub struct Suspects {
    /// Largest first.
    pub all: Vec<Suspect>,
    /// Of the memories outside the heap.
    pub usage: Vec<Usage>,
    /// Where the dump records the memory of the whole process.
    pub footprint: Option<Footprint>,
}

/// `older` is an earlier dump of the same program. `ran_out` says that other evidence shows a heap that did.
pub fn suspects(
    heap: &Heap,
    older: Option<&Heap>,
    sampling: Option<&Sampling>,
    ran_out: bool,
    show_values: bool,
) -> Suspects {
    let out_of_memory = ran_out || threads::failing(heap).is_some();
    let since = (older.map(|older| older.store.stamp()), sampling.map(Sampling::stamp));
    let question =
        format!("suspects by rules {RULES} of {:?} since {since:?}, out of memory: {out_of_memory}", heap.app);
    let mut found: Suspects = heap.store.remembered(&question, || {
        let allocations = Allocations::of(heap);
        search(&Survey::new(heap, older, sampling, &allocations, out_of_memory))
    });
    for suspect in found.all.iter_mut().filter(|_| show_values) {
        suspect.values =
            heap.find(&suspect.address).map(|object| description::values(heap, object)).unwrap_or_default();
    }
    found
}

/// Draws each conclusion about a pile that takes values, for [`Heap::take_notes`]. That is also done for the piles that
/// only another dump could make suspects of.
pub fn conclude_from_values(heap: &Heap) {
    crate::heap::application::packages_from_folders(heap);
    let allocations = Allocations::of(heap);
    let survey = Survey::new(heap, None, None, &allocations, threads::failing(heap).is_some());
    for pile in survey.piles().into_iter().map(|pile| narrowed(&survey, pile)) {
        let holder = Holder::of(&survey, &pile);
        bounds::of(&survey, &pile, &holder.chain);
        bounds::may_be_filling(&survey, &pile, &holder.chain);
        common::of(&survey, &pile, &survey.tree.under(&[pile.node]));
        recognition::recognise(&survey, pile, holder);
    }
    search(&survey);
}

/// The piles of one holder.
struct Group {
    holder: Holder,
    /// Largest first.
    piles: Vec<Pile>,
}

fn search(survey: &Survey) -> Suspects {
    let (mut findings, usage) = outside::find(survey);
    let mut piles: Vec<Pile> = survey.piles().into_iter().map(|pile| narrowed(survey, pile)).collect();
    piles.retain(|pile| !is_bookkeeping(survey, pile, !findings.is_empty()));
    let mut groups = by_holder(survey, piles);
    groups.retain(|group| !findings.iter().any(|finding| explains(survey, finding, group)));

    let is_much = |bytes: u64| bytes >= survey.live() / 5;
    let is_diffuse = survey.out_of_memory
        && !groups.iter().any(|group| is_much(group.bytes(survey)))
        && !findings
            .iter()
            .any(|finding| is_much(finding.siblings.iter().chain([&finding.pile]).map(|pile| pile.bytes).sum()));
    if is_diffuse {
        let is_new = |pile: &Pile| groups.first().is_none_or(|largest| pile.bytes > 2 * largest.bytes(survey));
        if let Some(pile) = survey.accumulation_point().filter(is_new) {
            groups.retain(|group| !survey.tree.ancestors(group.holder.top).any(|above| above == pile.node));
            groups.insert(0, Group { holder: Holder::of(survey, &pile), piles: vec![pile] });
        }
    }
    let all_tops: Vec<NodeId> = groups.iter().flat_map(Group::tops).collect();

    let mut stand_out = vec![true; findings.len()];
    for (rank, group) in groups.into_iter().enumerate() {
        let is_large = (is_diffuse && rank < ALWAYS_SHOWN) || group.is_large(survey);
        if is_large || group.gain(survey) >= survey.least_growth() as i64 {
            findings.push(group.recognised(survey));
            stand_out.push(is_large);
        }
    }
    let (mut all, mut covered) = (Vec::new(), Vec::new());
    for (at, finding) in findings.iter().enumerate() {
        if finding.contents.is_none() && covered.contains(&finding.pile.node) {
            continue;
        }
        let (suspect, nodes) = description::describe(survey, finding, &findings[at + 1..], &covered, &all_tops);
        if is_worth_showing(survey, &suspect, stand_out[at]) {
            all.push(suspect);
            covered.extend(nodes);
        }
    }
    let footprint = outside::native::complete(survey, &mut all);
    all.sort_by_key(|suspect| Reverse(suspect.holding.heap_bytes));
    Suspects { all, usage, footprint }
}

/// A small pile is shown only if it grew. An LRU map that is known by its shape alone is shown only if it grew or if
/// memory ran out, since it has no limit to tell.
fn is_worth_showing(survey: &Survey, suspect: &Suspect, stands_out: bool) -> bool {
    let holding = &suspect.holding;
    /// The JDK's own caches, of modules, locales and method handles, gain less than this as a program warms up.
    const JDKS_WARM_UP: u64 = 4 << 20;
    let least = if suspect.involves_application { 0 } else { JDKS_WARM_UP };
    let has_grown = matches!(holding.changes.first(), Some((_, Change::Grew(growth))) if growth.bytes >= least);
    let is_plain_lru = holding.bound.as_ref().is_some_and(|bound| bound.limit.is_none());
    has_grown || (stands_out && (!is_plain_lru || survey.out_of_memory))
}

/// Where threads hold it through their thread-locals, the pile is those and not the threads.
fn narrowed(survey: &Survey, pile: Pile) -> Pile {
    let is_threads = survey.is_a(pile.node, "java.lang.Thread");
    let map = is_threads.then(|| survey.descent(&pile).first().copied()).flatten();
    map.filter(|&map| survey.is_thread_local_map(map)).map_or(pile, |map| survey.measure(map))
}

/// The JDK's lists of objects to finalize or clean are as long as the program has such objects.
fn is_bookkeeping(survey: &Survey, pile: &Pile, has_other_findings: bool) -> bool {
    let is = |class| survey.is_a(pile.node, class);
    is("java.lang.ref.FinalReference")
        || is("java.lang.ref.FinalizerReference")
        || (has_other_findings && is("java.lang.ref.PhantomReference") && !survey.is_application(pile.node))
}

/// Largest first.
fn by_holder(survey: &Survey, mut piles: Vec<Pile>) -> Vec<Group> {
    piles.sort_by_key(|pile| (Reverse(pile.bytes), pile.node));
    let mut groups = BTreeMap::<NodeId, Group>::new();
    for pile in piles {
        let holder = Holder::of(survey, &pile);
        groups.entry(holder.top).or_insert(Group { holder, piles: Vec::new() }).piles.push(pile);
    }
    // A structure that holds others of its own class is one thing with the tables between them.
    let chains = groups.values().filter(|group| group.piles[0].form == Form::Chain && group.holder.is_users);
    let chains: Vec<_> = chains.map(|group| (group.holder.top, group.piles[0].inner.clone())).collect();
    for (top, inner) in chains {
        let Some(field) = groups.get(&top).map(|chain| chain.holder.field.clone()) else { continue };
        for node in inner.into_iter().filter(|&node| node != top) {
            if groups.get(&node).is_some_and(|table| table.holder.field == field) {
                let tables = groups.remove(&node).into_iter().flat_map(|table| table.piles);
                groups.entry(top).and_modify(|chain| chain.piles.extend(tables));
            }
        }
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_cached_key(|group| Reverse(group.bytes(survey)));
    groups
}

/// Whether a group in the heap is only the other side of something that takes memory outside it.
fn explains(survey: &Survey, finding: &Finding, group: &Group) -> bool {
    let on_the_way = |node| {
        survey
            .tree
            .ancestors(node)
            .any(|above| above == finding.pile.node || finding.siblings.iter().any(|pile| pile.node == above))
    };
    match finding.kind {
        Kind::ClassLoader => {
            let loaders = survey.tree[finding.holder.top].total;
            let pins_them = survey.tree.ancestors(finding.holder.top).any(|above| above == group.piles[0].node);
            group.holder.top == finding.holder.top
                || (pins_them && 2 * loaders >= group.bytes(survey))
                || on_the_way(group.piles[0].node)
                || survey.descent(&group.piles[0]).into_iter().any(on_the_way)
        }
        _ if finding.contents.is_some() => group.piles[0].node == finding.pile.node,
        _ => group.holder.top == finding.holder.top,
    }
}

impl Group {
    fn tops(&self) -> impl Iterator<Item = NodeId> {
        std::iter::once(self.holder.top).chain(self.piles.iter().flat_map(|pile| pile.alike.iter().copied()))
    }

    fn bytes(&self, survey: &Survey) -> u64 {
        let own: u64 = self.piles.iter().map(|pile| pile.bytes).sum();
        own.min(self.tops().map(|top| survey.tree[top].total).sum())
    }

    fn gain(&self, survey: &Survey) -> i64 {
        let gain = |pile: &Pile| {
            let sum = |nodes: &[NodeId]| nodes.iter().map(|&node| survey.total_gain(node)).sum::<i64>();
            survey.total_gain(pile.node) + sum(&pile.alike) - sum(&pile.inner)
        };
        self.piles.iter().map(gain).sum()
    }

    /// Whether its size alone makes it a suspect.
    fn is_large(&self, survey: &Survey) -> bool {
        /// What the JDK keeps for itself stays under this, and any program has a few megabytes of tables.
        const JDKS_OWN: u64 = 8 << 20;
        const TABLES: u64 = 4 << 20;
        const ANYTHING: u64 = 1 << 20;
        let (pile, live, bytes) = (&self.piles[0], survey.live(), self.bytes(survey));
        let this = &survey.tree[pile.node];
        // A bare array can't grow, so it has to stand out more.
        let is_array =
            this.own.objects == 1 && pile.form == Form::Container && survey.heap.class(this.sample).is_array();
        let is_in_use = survey.on_stack[pile.node] || self.holder.is_thread_local;
        let floor = if !is_in_use && !description::involves_application(survey, pile) {
            JDKS_OWN
        } else if survey.out_of_memory {
            ANYTHING
        } else if bytes >= live / 2 {
            TABLES / 2
        } else {
            TABLES
        };
        // What is nearly all of a tiny heap is no JVM's own.
        let floor = (8 * live.saturating_sub(bytes)).clamp(16 << 10, floor);
        bytes >= floor && bytes >= live / if is_array { 3 } else { 10 }
    }

    fn recognised(mut self, survey: &Survey) -> Finding {
        // A collection that the holder refers to stands for the piles in its entries.
        let outer = survey.measure(self.holder.top);
        let main = match self.piles.iter().position(|pile| pile.node == outer.node) {
            Some(at) => self.piles.remove(at),
            None if outer.fan >= MANY && outer.form == Form::Container => outer,
            None => self.piles.remove(0),
        };
        let holder = if self.holder.chain.last() == Some(&survey.tree[main.node].sample) {
            self.holder
        } else {
            Holder { top: self.holder.top, ..Holder::of(survey, &main) }
        };
        Finding { siblings: self.piles, ..recognition::recognise(survey, main, holder) }
    }
}

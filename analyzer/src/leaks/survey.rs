//! What every step of the search for suspects needs to know of a dump.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::age::Timeline;
use super::history::History;
use super::libraries::Library;
use super::lookups::Lookups;
use super::piles::Pile;
use super::sampled::{Sampled, Sampling};
use crate::analysis::compare::Counterparts;
use crate::analysis::sites::{Allocations, Group, Site};
use crate::evidence::{Change, Growth, LONGEST_REQUEST_S};
use crate::graph::model::{Reachability, Slot};
use crate::heap::Heap;
use crate::heap::owner_tree::{NodeId, OwnerTree};

/// Growth by less than this share of a pile's own size is within what load can explain.
const CLEAR_GROWTH: f64 = 0.05;
/// Growth by less than this share, or these bytes, is none.
const NO_GROWTH: f64 = 0.01;
const NO_GROWTH_BYTES: i64 = 64 << 10;

pub struct Survey<'a> {
    pub heap: &'a Heap,
    pub tree: &'a OwnerTree,
    pub out_of_memory: bool,
    pub allocations: &'a Allocations<'a>,
    /// Where the dump has times of birth.
    pub timeline: Option<Timeline>,
    pub history: Option<History>,
    /// Where there is an earlier dump.
    pub older: Option<Counterparts<'a>>,
    /// Where there is a recording, or an earlier count of the objects.
    pub sampled: Option<Sampled<'a>>,
    /// The program was still starting after the earlier dump, and this dump came too soon for its growth to mean more.
    pub was_starting: bool,
    /// For each node, whether only stacks hold its objects, and whether its path is through a thread-local.
    pub on_stack: Vec<bool>,
    pub in_thread_local: Vec<bool>,
    /// For each node, the bytes that its own objects seem to have gained: since the earlier dump, by their births, or by samples.
    pub gains: Vec<i64>,
    /// The same with its descendants.
    total_gains: Vec<i64>,
    /// By class.
    libraries: Vec<Option<&'static Library>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        heap: &'a Heap,
        older: Option<&'a Heap>,
        sampling: Option<&'a Sampling>,
        allocations: &'a Allocations<'a>,
        out_of_memory: bool,
    ) -> Self {
        let (tree, classes) = (heap.owners(), heap.classes());
        let timeline = heap.facts.uptime_ms.and_then(|uptime| {
            Timeline::new(&allocations.births(|group| group.node != 0), uptime as f64 / 1e3, out_of_memory)
        });
        let history = timeline.as_ref().and_then(|timeline| History::of(heap, allocations, timeline.now_s));
        let was_starting = older.is_some_and(|older| {
            let is_soon = heap.facts.time_ms.saturating_sub(older.facts.time_ms) as f64 / 1e3 <= LONGEST_REQUEST_S;
            let lookups = Lookups::of(heap);
            is_soon && !out_of_memory && lookups.show_start_up(lookups.count.saturating_sub(Lookups::of(older).count))
        });
        let older = older.map(|older| Counterparts::new(older, heap));
        let under = |test: &dyn Fn(NodeId) -> bool| {
            tree.under(&(1..tree.nodes.len()).filter(|&node| test(node)).collect::<Vec<_>>())
        };
        let is_map: Vec<bool> = classes.iter().map(|(_, class)| class.is_thread_local_map()).collect();
        let on_stack = under(&|node| tree[node].slot == Slot::LOCAL);
        let in_thread_local = under(&|node| is_map[tree[node].class.0 as usize] && !tree[node].statics);

        let sampled = sampling.map(|sampling| Sampled::new(heap, sampling));
        let mut gains = vec![0; tree.nodes.len()];
        if let Some(older) = &older {
            for node in 1..gains.len() {
                let gain = tree[node].total as i64 - older.earlier[node].bytes as i64;
                gains[node] += gain;
                gains[tree.parent(node)] -= gain;
            }
            gains[0] = 0;
        } else if let Some(timeline) = &timeline {
            let is_recent =
                |trace| heap.stacks().get(trace).born.is_some_and(|(_, until_ms)| timeline.is_recent(until_ms));
            for (group, amount) in allocations.groups().filter(|(group, _)| group.node != 0 && is_recent(group.trace)) {
                gains[group.node] += amount.bytes as i64;
            }
        } else if let Some(sampled) = &sampled {
            gains = sampled.gains();
        }
        let mut total_gains = gains.clone();
        for node in (1..gains.len()).rev() {
            total_gains[tree.parent(node)] += total_gains[node];
        }

        let named: Vec<_> = classes.iter().map(|(_, class)| Library::of_class(&class.name)).collect();
        let libraries = classes.iter().map(|(id, _)| classes.lineage(id).find_map(|id| named[id.0 as usize])).collect();
        Self {
            heap,
            tree,
            out_of_memory,
            allocations,
            timeline,
            history,
            older,
            sampled,
            was_starting,
            on_stack,
            in_thread_local,
            gains,
            total_gains,
            libraries,
        }
    }

    /// The strongly reachable bytes.
    pub fn live(&self) -> u64 {
        self.tree[0].total
    }

    /// Less growth than this doesn't matter: a fiftieth of the live heap, within bounds that suit any program.
    pub fn least_growth(&self) -> u64 {
        (self.live() / 50).clamp(512 << 10, 64 << 20)
    }

    /// [`Heap::concluded`], of a pile. It is named by its path, since a redacted dump has other numbers for its objects.
    pub fn concluded<T: Serialize + DeserializeOwned>(
        &self,
        topic: &str,
        pile: &Pile,
        conclude: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let step = |node| format!("{} {}", self.class_name(node), self.tree.label(self.heap, node).name);
        let outside = || self.tree.ancestors(pile.node).filter(|&node| !self.tree.is_inside(node));
        self.heap.concluded(|| format!("{topic} of {}", outside().map(step).collect::<Vec<_>>().join(" of ")), conclude)
    }

    pub fn class_name(&self, node: NodeId) -> &'a str {
        self.heap.classes()[self.tree[node].class].stable_name()
    }

    pub fn is_a(&self, node: NodeId, class: &str) -> bool {
        !self.tree[node].statics && self.heap.classes().extends(self.tree[node].class, class)
    }

    /// Whether its class is the user's or a library's, and not the JDK's.
    pub fn is_application(&self, node: NodeId) -> bool {
        !self.heap.classes()[self.tree[node].class].platform
    }

    pub fn is_users(&self, node: NodeId) -> bool {
        self.heap.application().owns(self.class_name(node))
    }

    pub fn is_thread_local_map(&self, node: NodeId) -> bool {
        self.in_thread_local[node] && self.heap.classes()[self.tree[node].class].is_thread_local_map()
    }

    pub fn library(&self, node: NodeId) -> Option<&'static Library> {
        let this = &self.tree[node];
        self.libraries[this.class.0 as usize].filter(|_| !this.statics && this.slot != Slot::BELOW)
    }

    /// Whether `node` would let go of what it holds if every request ended, while `pile` would not.
    pub fn is_transient(&self, node: NodeId, pile: NodeId) -> bool {
        !self.on_stack[pile] && (self.on_stack[node] || (self.in_thread_local[node] && !self.in_thread_local[pile]))
    }

    pub fn total_gain(&self, node: NodeId) -> i64 {
        self.total_gains[node]
    }

    /// Whether the objects under a node seem to be getting more.
    pub fn is_rising(&self, node: NodeId) -> bool {
        self.total_gains[node] as f64 > CLEAR_GROWTH * self.tree[node].total as f64
    }

    /// What it means that something of `size` bytes gained so many since the earlier dump. `least` is what matters.
    pub fn change_between_dumps(&self, size: u64, gain: i64, least: u64) -> Change {
        let earlier_ms = self.older.as_ref().map_or(0, |older| older.old.facts.time_ms);
        let elapsed_ms = self.heap.facts.time_ms.saturating_sub(earlier_ms);
        let seconds = (earlier_ms > 0 && elapsed_ms > 0).then_some(elapsed_ms as f64 / 1e3);
        change_by(size, gain, least, seconds)
    }

    /// The lines that allocated the objects of the chosen groups, by the dump itself or by a recording.
    pub fn sites(&self, chosen: impl Fn(Group) -> bool) -> Vec<Site> {
        match &self.sampled {
            Some(sampled) if !self.heap.facts.has_allocation_traces => {
                sampled.sites(|node| chosen(Group { node, reachability: Reachability::Strong, trace: 0 }))
            }
            _ => self.allocations.sites(chosen),
        }
    }
}

/// What it means that something of `size` bytes gained so many between two times. `least` is what matters.
pub fn change_by(size: u64, gain: i64, least: u64, seconds: Option<f64>) -> Change {
    let growth = Growth::by(gain, seconds);
    if growth.bytes >= least && gain as f64 >= CLEAR_GROWTH * size as f64 {
        Change::Grew(growth)
    } else if gain > NO_GROWTH_BYTES && gain as f64 > NO_GROWTH * size as f64 {
        Change::Rose(growth)
    } else {
        Change::Level
    }
}

//! Paths from GC roots, folded so that they read like source code.

use std::collections::VecDeque;
use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Heap;
use super::collections::Role;
use crate::dump::classes::stable_name;
use crate::graph::model::{Frame, ObjectId, Reachability, Root, RootKind, Slot};
use crate::units::number;

/// A longer path loses its middle.
const MAX_STEPS: usize = 240;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Path {
    pub root: RootKind,
    /// The thread that is the root, or whose stack holds it.
    pub thread: Option<String>,
    pub frame: Option<Frame>,
    /// The weakest reference on it.
    pub strength: Reachability,
    /// References followed, before folding.
    pub length: u64,
    pub steps: Vec<Step>,
}

/// An object, and how the step before holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub class: String,
    /// Empty for the root; `[]`, `[key]` or `[value]` inside an array or a collection.
    pub field: String,
    /// The class that declares the field.
    pub declared_in: Option<String>,
    /// The field is the application's, not the JDK's.
    pub application: bool,
    /// The object is the class itself, not an instance.
    pub is_class: bool,
    pub strength: Reachability,
    /// References of a chain that were left out before this step.
    pub skipped: u64,
    pub id: ObjectId,
    pub address: String,
}

impl Step {
    /// `com.acme.Cart.lines`.
    pub fn qualified_field(&self) -> Option<String> {
        self.declared_in.as_ref().map(|class| format!("{class}.{}", self.field))
    }

    /// How the step before holds it, as in source code: `.lines`, or `[key] (weak)`.
    pub fn reference(&self) -> String {
        let dot = if self.field.is_empty() || self.field.starts_with(['[', '<']) { "" } else { "." };
        let skipped = if self.skipped > 0 { format!("({} more links) ", number(self.skipped)) } else { String::new() };
        let strength =
            if self.strength == Reachability::Strong { String::new() } else { format!(" ({})", self.strength.name()) };
        format!("{skipped}{dot}{}{strength}", self.field)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = |step: &Step| format!("{} {}", step.reference(), step.class).trim_start().to_owned();
        f.write_str(&self.steps.iter().map(step).collect::<Vec<_>>().join(" -> "))
    }
}

impl Path {
    /// Equal for paths that differ only in their objects and in the lengths of their chains.
    pub fn shape(&self) -> (RootKind, Vec<(String, String)>) {
        let stable = |step: &Step| (stable_name(&step.class).to_owned(), step.field.clone());
        let mut steps: Vec<_> = self.steps.iter().map(stable).collect();
        steps.dedup();
        (self.root, steps)
    }

    /// The last field on the path that is the application's, or failing that the JDK's.
    pub fn holder(&self) -> Option<&Step> {
        // A compiler's own fields are not what anyone searches their code for.
        let written = |step: &&Step| step.declared_in.is_some() && !step.field.contains('$');
        self.steps.iter().filter(written).rfind(|step| step.application).or_else(|| self.steps.iter().rfind(written))
    }
}

impl Heap {
    /// The objects from a root down to `object`, in the search tree. Empty if it is unreachable.
    pub fn chain(&self, object: ObjectId) -> Vec<ObjectId> {
        if self.reachability(object) == Reachability::Unreachable {
            return Vec::new();
        }
        let (mut chain, mut parent, mut link) = (Vec::new(), self.columns.parent.cursor(), object);
        while link != ObjectId::NONE {
            chain.push(link);
            link = ObjectId(parent(link.index()) as u32);
        }
        chain.reverse();
        chain
    }

    /// The shortest of the strongest paths, from the most lasting kind of root that has one.
    pub fn path(&self, object: ObjectId) -> Option<Path> {
        self.fold(&self.chain(object))
    }

    /// `chain` starts at a root, and each of its objects refers to the next.
    pub fn fold(&self, chain: &[ObjectId]) -> Option<Path> {
        self.fold_at(chain, &self.without_repeats(chain))
    }

    fn fold_at(&self, chain: &[ObjectId], hops: &[usize]) -> Option<Path> {
        let slots: Vec<Slot> = hops
            .iter()
            .map(|&at| if at == 0 { Slot::ROOT } else { self.slot_between(chain[at - 1], chain[at]) })
            .collect();
        // A local's path starts at the stack, and the thread is told beside it.
        let start = slots.iter().rposition(|&slot| slot == Slot::LOCAL).unwrap_or(0);
        let first = hops.get(start).copied()?;
        let thread = first.checked_sub(1).map(|before| chain[before]);
        let root = self.root_of(chain[first], thread)?;

        let (mut steps, mut inside, mut is_map, mut skipped) = (Vec::new(), false, false, 0);
        for (number, (&at, &slot)) in hops.iter().zip(&slots).enumerate().skip(start) {
            let (object, mut step) = (chain[at], self.root_step(chain[at]));
            let role = self.role(self.class_id(object));
            if number > start {
                let (label, from) = (self.label(chain[at - 1], object, slot), self.role(self.class_id(chain[at - 1])));
                let in_collection = inside || from.is_collection();
                inside = in_collection && self.leads_inside(from, label, role);
                if inside && at + 1 < chain.len() {
                    continue;
                }
                let content = in_collection && !from.is_collection();
                step.field = match label.name {
                    "key" | "referent" if content && is_map => "[key]",
                    "value" | "val" if content => "[value]",
                    _ if content && (inside || from == Role::Node && label.name != "queue") => "[]",
                    name => name,
                }
                .into();
                let declared_in = label.declared_in.filter(|_| !step.field.starts_with('['));
                step.declared_in = declared_in.map(|class| class.name.clone());
                step.application = declared_in.is_some_and(|class| !class.platform);
                step.strength = slot.strength();
                skipped = if content { 0 } else { at - hops[number - 1] - 1 };
            }
            (step.skipped, is_map) = (skipped as u64, role == Role::Map);
            steps.push(step);
        }
        let thread = root.thread.map(|at| self.facts.threads[at as usize]);
        Some(Path {
            root: root.kind,
            thread: thread.map(|thread| self.thread_name(thread.object)),
            frame: thread
                .zip(root.frame)
                .and_then(|(thread, at)| self.stacks().trace(thread.trace).nth(at as usize).cloned()),
            strength: slots
                .iter()
                .map(|slot| slot.strength())
                .chain(chain.last().map(|&last| self.reachability(last)))
                .max()?,
            length: (chain.len() - 1 - first) as u64,
            steps,
        })
    }

    /// The root that `object` is: as a local of `thread`, if that is given.
    pub fn root_of(&self, object: ObjectId, thread: Option<ObjectId>) -> Option<&Root> {
        let of_thread =
            |root: &&Root| root.is_local() && root.thread.map(|at| self.facts.threads[at as usize].object) == thread;
        let roots = self.roots_of(object);
        // Of several frames that hold it, the outermost has done so for longest.
        roots.iter().filter(of_thread).max_by_key(|root| root.frame).or(roots.first())
    }

    fn root_step(&self, object: ObjectId) -> Step {
        let class = self.as_class(object);
        Step {
            class: class.map_or_else(|| self.class(object), |class| &self.classes()[class]).name.clone(),
            field: String::new(),
            declared_in: None,
            application: false,
            is_class: class.is_some(),
            strength: Reachability::Strong,
            skipped: 0,
            id: object,
            address: format!("0x{:x}", self.address(object)),
        }
    }

    /// The positions in `chain` that are left when each run of a repeating pattern of classes is cut to its ends.
    fn without_repeats(&self, chain: &[ObjectId]) -> Vec<usize> {
        let (mut kept, mut at) = (Vec::new(), 0);
        while at < chain.len() {
            let run = |period: usize| {
                let (mut class_id, mut last) = (self.columns.class.cursor(), [0; 8]);
                let repeats = |&(number, &object): &(usize, &ObjectId)| {
                    let class = self.as_class(object).map_or_else(|| class_id(object.index()) as u32, |class| !class.0);
                    last[number % 8] = class;
                    number < period || last[(number - period) % 8] == class
                };
                chain[at..].iter().enumerate().take_while(repeats).count().saturating_sub(period)
            };
            let repeating = (1..=6).map(|period| (period, run(period) / period)).find(|&(_, repeats)| repeats >= 3);
            let (period, repeats) = repeating.unwrap_or((1, 1));
            kept.extend(at..at + period);
            at += period * repeats;
        }
        if kept.len() > MAX_STEPS {
            kept.drain(MAX_STEPS / 2..kept.len() - MAX_STEPS / 2);
        }
        kept
    }

    /// Up to `count` paths of different shapes, strongest and then shortest first.
    pub fn paths(&self, target: ObjectId, count: usize) -> Vec<Path> {
        let mut paths = self.other_paths(target, count.saturating_mul(4));
        paths.sort_by_key(|path| (path.strength, path.length));
        paths.truncate(count);
        paths
    }

    /// [`Self::path`], and then paths of other shapes. It searches backwards from the objects on the first, and
    /// completes each other reference that it meets through the search tree.
    pub fn other_paths(&self, target: ObjectId, count: usize) -> Vec<Path> {
        const REFERRERS: usize = 64;
        const DEPTH: usize = 3;
        let first = self.chain(target);
        let hops = self.without_repeats(&first);
        let mut paths: Vec<Path> = self.fold_at(&first, &hops).into_iter().collect();
        let mut shapes: FxHashSet<_> = paths.iter().map(Path::shape).collect();
        // The objects met, each with the next towards the first path or else its position on it.
        let mut onward: FxHashMap<ObjectId, Result<ObjectId, usize>> = FxHashMap::default();
        let mut pending: VecDeque<_> = hops.into_iter().rev().map(|at| (first[at], Err(at), 0)).collect();
        // A folded path is cheap, but a chain of millions is not.
        let mut budget = 200_000 + 2 * first.len();
        while let Some((object, next, depth)) = pending.pop_front().filter(|_| paths.len() < count) {
            // A path through a root says nothing that the path from that root doesn't.
            if onward.contains_key(&object) || (object != target && self.parent(object).is_none()) {
                continue;
            }
            onward.insert(object, next);
            let (mut tail, mut link) = (vec![object], next);
            while let Ok(below) = link {
                tail.push(below);
                link = onward[&below];
            }
            let rest = link.map_or_else(|at| &first[at + 1..], |_| &[]);
            let rooted = self.parent(object).is_some() && self.roots_of(object).iter().any(|root| !root.is_local());
            let sources = self.referrers(object).take(REFERRERS).map(Some).chain(rooted.then_some(None));
            for source in sources {
                let on_tree = source == self.parent(object);
                if let Some(source) = source
                    .filter(|&source| depth < DEPTH && !(on_tree && depth == 0) && self.as_class(source).is_none())
                {
                    pending.push_back((source, Ok(object), depth + 1));
                }
                if on_tree {
                    continue;
                }
                let mut chain = source.map_or_else(Vec::new, |source| self.chain(source));
                let Some(left) = budget.checked_sub(chain.len() + rest.len() + 200) else { return paths };
                budget = left;
                let loops = chain.iter().any(|above| tail.contains(above))
                    || source.is_some_and(|_| {
                        rest.iter().take(64).any(|below| chain.contains(below) || tail.contains(below))
                    });
                if loops || (source.is_some() && chain.is_empty()) {
                    continue;
                }
                chain.extend(tail.iter().chain(rest));
                paths.extend(self.fold(&chain).filter(|path| shapes.insert(path.shape())));
            }
        }
        paths
    }
}

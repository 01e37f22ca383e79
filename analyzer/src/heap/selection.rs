//! Exact retained sizes of groups of objects: what would be freed if a whole group went away.
//!
//! Dominators don't tell that, since two members may keep an object alive between them. A group retains an
//! object if every owning path to it passes a member. So each object gets the *set of groups that all its paths
//! pass*, by propagating from the roots and intersecting where paths meet. Objects share few such sets, which
//! are interned in a trie, so one pass answers for every class, package or loader at once.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::group_sets::{EMPTY, Sets};
use super::{Heap, task};
use crate::graph::bits::Bits;
use crate::graph::model::{Amount, ObjectId, Reachability};

impl Heap {
    /// What each of `groups` groups retains. An unreachable member counts with its own size.
    pub fn retained_by(&self, groups: usize, group_of: impl Fn(ObjectId) -> Option<u32>) -> Vec<Amount> {
        let mut sets = Sets::new(groups);
        // 0 marks an object not reached yet.
        let mut set_of = vec![0_u32; self.facts.objects];
        // Sweeps in the order of the objects read the columns in order. What changes behind one waits in the queue.
        let (mut waiting, mut behind) = (Bits::new(set_of.len()), VecDeque::new());
        for root in self.roots().iter().filter(|root| !root.is_local()) {
            set_of[root.object.index()] = sets.with(EMPTY, group_of(root.object));
            waiting.set(root.object.index());
        }
        let (mut sweep, mut visits) = (0, 0);
        loop {
            let source = match waiting.next_from(sweep) {
                Some(ahead) => {
                    sweep = ahead + 1;
                    ahead
                }
                None if behind.len() > set_of.len() / 4096 => {
                    behind.clear();
                    sweep = 0;
                    continue;
                }
                None => {
                    sweep = set_of.len();
                    let Some(next) = behind.pop_front() else { break };
                    next as usize
                }
            };
            waiting.unset(source);
            visits += 1;
            task::step("Adding up retained sizes", visits, set_of.len());
            let (level, set) = (self.reachability(ObjectId(source as u32)), set_of[source]);
            for (target, slot) in self.edges(ObjectId(source as u32)) {
                let (old, through) = (set_of[target.index()], level.max(slot.strength()));
                if old == set || (through != Reachability::Strong && through != self.reachability(target)) {
                    continue;
                }
                let offered = sets.with(set, group_of(target));
                let new = if old == 0 || old == offered { offered } else { sets.intersection(old, offered) };
                if new != old {
                    set_of[target.index()] = new;
                    if waiting.insert(target.index()) && target.index() < sweep {
                        behind.push_back(target.0);
                    }
                }
            }
        }

        let (mut by_set, mut by_group) = (vec![Amount::default(); sets.count()], vec![Amount::default(); groups]);
        for object in self.objects() {
            match set_of[object.index()] {
                0 => group_of(object)
                    .into_iter()
                    .for_each(|group| by_group[group as usize] += Amount::one(self.shallow(object))),
                set => by_set[set as usize] += Amount::one(self.shallow(object)),
            }
        }
        for (set, smaller, group) in sets.largest_first() {
            let amount = by_set[set as usize];
            by_set[smaller as usize] += amount;
            by_group[group as usize] += amount;
        }
        by_group
    }

    /// What the objects retain one by one, with no byte counted twice. Unlike [`Self::retained_by_all`], it takes no
    /// pass over the heap, and leaves out what only several of them keep alive together.
    pub fn dominated_bytes(&self, mut objects: Vec<ObjectId>) -> u64 {
        objects.sort_unstable();
        objects.dedup();
        let most = objects.iter().map(|&object| self.retained(object)).max().unwrap_or(0);
        // For each other dominator that was passed: whether one of the objects is above it.
        let (mut known, mut passed, mut sum) = (FxHashMap::<ObjectId, bool>::default(), Vec::new(), 0);
        for (done, &object) in objects.iter().enumerate() {
            task::step("Adding up retained sizes", done, objects.len());
            let dominators = std::iter::successors(self.dominator(object), |&below| self.dominator(below));
            let mut is_nested = false;
            for above in dominators.take_while(|&above| self.retained(above) <= most) {
                let answer =
                    if objects.binary_search(&above).is_ok() { Some(true) } else { known.get(&above).copied() };
                if let Some(answer) = answer {
                    is_nested = answer;
                    break;
                }
                passed.push(above);
            }
            known.extend(passed.drain(..).map(|above| (above, is_nested)));
            if !is_nested {
                sum += self.retained(object);
            }
        }
        sum
    }

    pub fn retained_by_all(&self, objects: impl IntoIterator<Item = ObjectId>) -> Amount {
        let mut selected = Bits::new(self.facts.objects);
        objects.into_iter().for_each(|object| selected.set(object.index()));
        self.retained_by(1, |object| selected.has(object.index()).then_some(0))[0]
    }
}

//! Sets of groups, interned in a trie. A set is the groups on the way from its node to the empty set.
//!
//! A chain of objects of different classes makes the trie as deep as the chain is long, so nothing here walks a whole
//! set where it can jump.

use rustc_hash::FxHashMap;

/// No set has the number 0.
pub const EMPTY: u32 = 1;

#[derive(Clone, Copy)]
struct Node {
    /// The set without `group`.
    smaller: u32,
    group: u32,
    size: u32,
    /// A still smaller set. The distances are those of skew binary numbers, so any is reached in logarithmic time.
    jump: u32,
}

pub struct Sets {
    nodes: Vec<Node>,
    /// By group: the sets that end with it.
    endings: Vec<Vec<u32>>,
    additions: FxHashMap<(u32, u32), u32>,
    intersections: FxHashMap<(u32, u32), u32>,
}

impl Sets {
    pub fn new(groups: usize) -> Self {
        Self {
            nodes: vec![Node { smaller: EMPTY, group: u32::MAX, size: 0, jump: EMPTY }; 2],
            endings: vec![Vec::new(); groups],
            additions: FxHashMap::default(),
            intersections: FxHashMap::default(),
        }
    }

    /// All sets' numbers are below this.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// Each set with the one that it extends, which comes later, and the group that it adds.
    pub fn largest_first(&self) -> impl Iterator<Item = (u32, u32, u32)> {
        (EMPTY + 1..self.nodes.len() as u32).rev().map(|set| (set, self.node(set).smaller, self.node(set).group))
    }

    #[inline]
    pub fn with(&mut self, set: u32, group: Option<u32>) -> u32 {
        let Some(group) = group.filter(|&group| self.node(set).group != group) else { return set };
        if let Some(&known) = self.additions.get(&(set, group)) {
            return known;
        }
        let result = if self.place_of(group, set).is_some() { set } else { self.extend(set, group) };
        self.additions.insert((set, group), result);
        result
    }

    /// Is `set` itself if nothing is lost.
    pub fn intersection(&mut self, set: u32, other: u32) -> u32 {
        if let Some(&known) = self.intersections.get(&(set, other)) {
            return known;
        }
        let fork = self.fork(set, other);
        let mut common: Vec<u32> = if self.node(set).size <= self.node(other).size {
            self.down_to(set, fork).filter(|&part| self.place_of(self.node(part).group, other).is_some()).collect()
        } else {
            self.down_to(other, fork).filter_map(|part| self.place_of(self.node(part).group, set)).collect()
        };
        common.sort_unstable();
        let result = common.into_iter().fold(fork, |result, part| self.with(result, Some(self.node(part).group)));
        self.intersections.insert((set, other), result);
        result
    }

    #[inline]
    fn node(&self, set: u32) -> Node {
        self.nodes[set as usize]
    }

    fn extend(&mut self, smaller: u32, group: u32) -> u32 {
        let (set, near) = (self.nodes.len() as u32, self.node(smaller));
        let far = self.node(near.jump);
        let jump = if near.size - far.size == far.size - self.node(far.jump).size { far.jump } else { smaller };
        self.nodes.push(Node { smaller, group, size: near.size + 1, jump });
        self.endings[group as usize].push(set);
        set
    }

    /// `set` and those that it extends, until before `end`.
    fn down_to(&self, set: u32, end: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(set), |&set| Some(self.node(set).smaller)).take_while(move |&set| set != end)
    }

    /// The first `size` groups of `set`.
    fn start(&self, mut set: u32, size: u32) -> u32 {
        while self.node(set).size > size {
            let Node { smaller, jump, .. } = self.node(set);
            set = if self.node(jump).size >= size { jump } else { smaller };
        }
        set
    }

    /// The longest start that both have.
    fn fork(&self, set: u32, other: u32) -> u32 {
        let (mut set, mut other) = (self.start(set, self.node(other).size), self.start(other, self.node(set).size));
        while set != other {
            let (a, b) = (self.node(set), self.node(other));
            (set, other) = if a.jump == b.jump { (a.smaller, b.smaller) } else { (a.jump, b.jump) };
        }
        set
    }

    /// The start of `set` that ends with `group`.
    fn place_of(&self, group: u32, set: u32) -> Option<u32> {
        const STEPS_OF_A_JUMP: usize = 16;
        let endings = &self.endings[group as usize];
        if self.node(set).size as usize <= STEPS_OF_A_JUMP * endings.len() {
            self.down_to(set, EMPTY).find(|&part| self.node(part).group == group)
        } else {
            endings.iter().copied().find(|&part| self.start(set, self.node(part).size) == part)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sets_are_those_of_the_standard_library() {
        const GROUPS: u32 = 400;
        let (mut sets, mut known) = (Sets::new(GROUPS as usize), vec![(EMPTY, BTreeSet::new())]);
        let mut draws = (0_u64..).map(|step| xxhash_rust::xxh3::xxh3_64(&step.to_le_bytes()) as usize);
        let mut below = |bound: usize| draws.next().unwrap() % bound;
        for step in 0..3000 {
            let (set, mut members) = known[known.len() - 1 - below(known.len().min(2))].clone();
            let result = if step % 50 == 49 {
                let (other, others) = &known[known.len() - 1 - below(known.len().min(300))];
                let (result, before) = (sets.intersection(set, *other), members.len());
                members.retain(|group| others.contains(group));
                assert_eq!(result == set, members.len() == before);
                result
            } else {
                let group = below(GROUPS as usize) as u32;
                members.insert(group);
                sets.with(set, Some(group))
            };
            let mut listed: Vec<u32> = sets.down_to(result, EMPTY).map(|part| sets.node(part).group).collect();
            listed.sort_unstable();
            assert!(listed.iter().eq(&members));
            known.push((result, members));
        }
    }
}

//! What a flight recording's samples, and an earlier count of the objects, say of a dump's piles.
//!
//! Samples say which piles got new objects, when, and from which lines. That is not yet growth, since a full cache
//! replaces its entries. So the amount comes from what the heap is known to have gained: class by class since a count,
//! or else at least its live data now less all that an earlier collection left.

mod placing;

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::ClassAmount;
use crate::analysis::sites::{self, Site};
use crate::evidence::{Change, Growth, Reading, Source};
use crate::graph::model::Amount;
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::recording::{Sample, Samples, is_sustained};
use placing::{Chances, Placed};

use super::lookups::is_start_up;
use super::piles::MANY;
use super::survey::change_by;

/// A sample is a pile's if it is this likely to be.
const LIKELY: f64 = 2.0 / 3.0;
/// With so many samples, that there are none somewhere means something.
const TELLING: usize = 10;
/// One sample may be anywhere by chance.
const LEAST_SETTLED: usize = 2;
/// A dump leaves out what is in class objects, and a count includes the filling between objects.
const COUNTED_UNALIKE: [&str; 3] =
    ["java.lang.Class", "jdk.internal.vm.FillerElement[]", "jdk.internal.vm.FillerObject"];

/// What was seen of a JVM's heap before it was dumped. Times are seconds since 1970.
#[derive(Clone, Default)]
pub struct Sampling {
    pub source: Source,
    pub samples: Samples,
    /// When sampling began.
    pub from_s: f64,
    pub jvm_start_s: Option<f64>,
    /// What collections left in the heap, oldest first. Live data was no more than that.
    pub ceilings: Vec<Reading>,
    pub count: Option<Count>,
}

/// The live objects by class, as a class histogram has them.
#[derive(Clone)]
pub struct Count {
    pub time_s: f64,
    pub classes: Vec<ClassAmount>,
}

impl Sampling {
    /// Differs between any two that would give different answers.
    pub(super) fn stamp(&self) -> String {
        let count = self.count.as_ref().map(|count| (count.time_s, count.classes.len()));
        format!(
            "{:?}",
            (self.source, self.from_s, self.samples.taken_s, self.samples.all.len(), self.ceilings.len(), count)
        )
    }
}

/// One class in the whole heap.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// In bytes.
    now: i64,
    gain: i64,
    new_objects: i64,
}

pub struct Sampled<'a> {
    heap: &'a Heap,
    pub source: Source,
    /// The samples that the dump has, oldest first.
    placed: Vec<(&'a Sample, Chances)>,
    /// The stretch in which samples were taken.
    from_s: f64,
    to_s: f64,
    uptime_s: Option<f64>,
    /// The heap has gained at least `gain` bytes in the `seconds` before the dump.
    gain: i64,
    seconds: f64,
    /// The samples of this time tell whose the gain is.
    shared_by: Range<f64>,
    /// By class, where there is a count.
    tallies: Option<FxHashMap<&'a str, Tally>>,
    was_starting: bool,
    /// Of what collections left, in the last third of the stretch, if they were enough to tell.
    late_rise: Option<i64>,
}

impl<'a> Sampled<'a> {
    pub fn new(heap: &'a Heap, sampling: &'a Sampling) -> Self {
        let dumped_s = heap.facts.time_ms as f64 / 1e3;
        let before: Vec<&Sample> = sampling.samples.all.iter().filter(|sample| sample.born_s < dumped_s).collect();
        let Placed { chances, are_alive } = placing::place(heap, &before);
        let mut placed: Vec<_> = before.iter().copied().zip(chances).collect();
        placed.retain(|(sample, chances)| !chances.is_empty() && !sample.is_recorders());
        let count = sampling.count.as_ref().filter(|count| count.time_s < dumped_s);
        let from_s = count
            .map_or(before.first().map_or(dumped_s, |first| first.born_s).min(sampling.from_s), |count| count.time_s);
        // A heap that is full takes in nothing more, for however long.
        let to_s = if crate::analysis::threads::failing(heap).is_some() {
            before.last().map_or(dumped_s, |last| last.born_s)
        } else {
            sampling.samples.until_s(&sampling.ceilings).min(dumped_s)
        };
        let tallies = count.map(|count| tallies(heap, count));
        let (since_s, gain) = match &tallies {
            Some(tallies) => (from_s, tallies.values().map(|tally| tally.gain).sum()),
            None => least_gain(heap, sampling, from_s..to_s, are_alive),
        };
        // The youngest samples are also those of each cache and queue that replaces its entries.
        let settled = since_s..to_s - (to_s - since_s) / 3.0;
        let are_enough = placed.iter().filter(|(sample, _)| settled.contains(&sample.born_s)).count() >= LEAST_SETTLED;
        let classes = heap.classes().dumped().count() as u64;
        let counted = count.and_then(|count| count.classes.iter().find(|row| row.class == "java.lang.Class"));
        Self {
            heap,
            source: sampling.source,
            placed,
            from_s,
            to_s,
            uptime_s: sampling.jvm_start_s.map(|started| dumped_s - started),
            gain,
            shared_by: if are_enough { settled } else { since_s..dumped_s },
            seconds: dumped_s - since_s,
            tallies,
            late_rise: late_rise(&sampling.ceilings, from_s..dumped_s),
            was_starting: counted.is_some_and(|counted| is_start_up(classes.saturating_sub(counted.objects), classes)),
        }
    }

    /// The samples among which the gain is shared.
    fn recent(&self) -> impl Iterator<Item = &(&'a Sample, Chances)> {
        self.placed.iter().filter(|(sample, _)| self.shared_by.contains(&sample.born_s))
    }

    /// What one recent sample stands for.
    fn bytes_per_sample(&self) -> f64 {
        self.gain.max(0) as f64 / self.recent().count().max(1) as f64
    }

    fn class_name(&self, node: NodeId) -> Option<&'a str> {
        let this = &self.heap.owners()[node];
        (!this.statics).then(|| self.heap.classes()[this.class].stable_name())
    }

    /// For each node, the bytes that its own objects seem to have gained. Only sums over many are near the truth.
    pub fn gains(&self) -> Vec<i64> {
        let (tree, weight) = (self.heap.owners(), self.bytes_per_sample());
        let mut gains = vec![0; tree.nodes.len()];
        for &(node, chance) in self.recent().flat_map(|(_, chances)| chances) {
            gains[node] += (chance * weight) as i64;
        }
        for (node, gain) in gains.iter_mut().enumerate().skip(1) {
            let tally = self.class_name(node).and_then(|class| self.tallies.as_ref()?.get(class));
            *gain = (*gain).max(tally.map_or(0, |tally| tally.least_gain_of(tree[node].own.bytes)));
        }
        gains
    }

    /// The samples in the nodes that are `chosen`.
    fn samples(&self, chosen: impl Fn(NodeId) -> bool) -> impl Iterator<Item = &'a Sample> {
        let is_chosen = move |chances: &Chances| {
            chances.iter().filter(|(node, _)| chosen(*node)).map(|(_, chance)| chance).sum::<f64>() >= LIKELY
        };
        self.placed.iter().filter(move |(_, chances)| is_chosen(chances)).map(|(sample, _)| *sample)
    }

    /// The lines that made the samples in the chosen nodes, largest first.
    pub fn sites(&self, chosen: impl Fn(NodeId) -> bool) -> Vec<Site> {
        let tree = self.heap.owners();
        let samples: Vec<&Sample> = self.samples(&chosen).collect();
        let all: Amount = (1..tree.nodes.len()).filter(|&node| chosen(node)).map(|node| tree[node].own).sum();
        let most = all.bytes as f64 / samples.len().max(1) as f64;
        let bytes = Some(self.bytes_per_sample()).filter(|&bytes| bytes > 0.0).map_or(most, |bytes| bytes.min(most));
        let weight =
            Amount { bytes: bytes as u64, objects: (bytes * all.objects as f64 / all.bytes.max(1) as f64) as u64 };
        sites::of_samples(samples.iter().map(|sample| (&*sample.stack, weight)), self.heap.application())
    }

    /// `members` marks a pile's nodes, `entries` says how many it has, and `least` is the growth that matters.
    pub fn change(&self, members: &[bool], entries: u64, least: u64) -> Option<Change> {
        /// What only stands for memory outside the heap is smaller than this, and a pool may gain fewer as load arrives.
        const SMALL_BYTES: u64 = 512 << 10;
        const LEAST_NEW_ENTRIES: f64 = 50.0;
        let tree = self.heap.owners();
        let size: u64 = (1..members.len()).filter(|&node| members[node]).map(|node| tree[node].own.bytes).sum();
        let is_few =
            |bytes: u64| bytes < SMALL_BYTES && (entries as f64 * bytes as f64 / size as f64) < LEAST_NEW_ENTRIES;
        match self.change_in_bytes(members, size, entries, least)? {
            Change::Grew(growth) if is_few(growth.bytes) => Some(Change::Rose(growth)),
            change => Some(change),
        }
    }

    fn change_in_bytes(&self, members: &[bool], size: u64, entries: u64, least: u64) -> Option<Change> {
        let tree = self.heap.owners();
        let mut by_class = FxHashMap::<&str, Amount>::default();
        for node in (1..members.len()).filter(|&node| members[node]) {
            *by_class.entry(self.class_name(node).unwrap_or_default()).or_default() += tree[node].own;
        }
        let births: Vec<f64> = self.samples(|node| members[node]).map(|sample| sample.born_s).collect();
        let recent = births.iter().filter(|born_s| self.shared_by.contains(born_s)).count();
        let by_samples = ((recent as f64 * self.bytes_per_sample()) as i64).min(size as i64);
        let goes_on = is_sustained(&births, self.from_s, self.to_s);
        let Some(tallies) = &self.tallies else {
            return match change_by(size, by_samples, least, Some(self.seconds)) {
                Change::Grew(growth) if goes_on => Some(Change::Grew(growth)),
                Change::Grew(growth) | Change::Rose(growth) => Some(Change::Rose(growth)).filter(|_| goes_on),
                Change::Level if recent == 0 && self.recent().count() >= TELLING => Some(Change::Level),
                Change::Level => None,
            };
        };

        let tallied = || by_class.iter().filter_map(|(class, own)| Some((*class, *own, *tallies.get(class)?)));
        let least_of = |(class, own, tally): (&str, Amount, Tally)| {
            let by_shape = self.has_all_like_the_new(members, class, own, tally).then_some(tally.gain);
            by_shape.unwrap_or_else(|| tally.least_gain_of(own.bytes))
        };
        let at_least: i64 = tallied().map(least_of).sum();
        let at_most: i64 = tallied().map(|(_, own, tally)| tally.gain.clamp(0, own.bytes as i64)).sum();
        // A class that each entry has, and nothing else does, grows as the pile does.
        let is_telling = |&(class, own, tally): &(&str, Amount, Tally)| {
            !class.ends_with("[]") && own.objects >= MANY.max(entries / 4) && 10 * own.bytes as i64 >= 9 * tally.now
        };
        let telling = tallied().filter(is_telling).max_by_key(|&(class, own, _)| (own.bytes, class));
        let by_class = telling.map(|(_, _, tally)| (size as f64 * tally.gain as f64 / tally.now.max(1) as f64) as i64);
        let gain = by_class.unwrap_or(by_samples).min(at_most).max(at_least);

        let last_third = self.to_s - (self.to_s - self.from_s) / 3.0;
        // A program that repeats itself can take all its buffers at another line, so samples alone don't show an end.
        let has_stopped = births.last() < Some(&last_third) && self.late_rise.is_some_and(|rise| 10 * rise < gain);
        let settled = births.iter().filter(|born_s| (self.from_s..last_third).contains(born_s)).count();
        // Its share of the samples may be only that of a cache that replaces its entries.
        let is_guess = by_class.is_none() && 2 * at_least < gain && !goes_on && settled < LEAST_SETTLED;
        let is_unseen = by_class.is_none() && self.recent().count() < TELLING;
        let risen = Growth::by(gain, Some(self.seconds));
        match change_by(size, gain, least, Some(self.seconds)) {
            Change::Grew(growth) if has_stopped || is_guess || self.was_starting => Some(Change::Rose(growth)),
            Change::Level if is_unseen && change_by(size, at_most, least, None) != Change::Level => None,
            Change::Level if self.may_have_built_up(size, gain) => Some(Change::Rose(risen)),
            change => Some(change),
        }
    }

    /// Whether a pile's arrays of one class, `own`, are the only ones that are enough for what that class has gained, and
    /// about as large as what it has gained.
    fn has_all_like_the_new(&self, members: &[bool], class: &str, own: Amount, tally: Tally) -> bool {
        /// Fewer say too little of their mean size.
        const LEAST_NEW: i64 = 100;
        let tree = self.heap.owners();
        let is_like = |amount: Amount, factor: f64| {
            let ratio = amount.bytes as f64 / amount.objects as f64 * tally.new_objects as f64 / tally.gain as f64;
            (1.0 / factor..factor).contains(&ratio)
        };
        if !class.ends_with("[]")
            || tally.new_objects < LEAST_NEW
            || tally.gain > own.bytes as i64
            || !is_like(own, 1.25)
        {
            return false;
        }
        let others = (1..members.len()).filter(|&node| !members[node] && self.class_name(node) == Some(class));
        let alike: u64 =
            others.map(|node| tree[node].own).filter(|&other| is_like(other, 2.0)).map(|other| other.bytes).sum();
        4 * (alike as i64) < tally.gain
    }

    /// A leak that is days old gains little in a minute, beside its size.
    fn may_have_built_up(&self, size: u64, gain: i64) -> bool {
        /// Requests that are under way hold this much.
        const NOISE_BYTES: i64 = 16 << 10;
        let over_its_life = self.uptime_s.map_or(0.0, |uptime| gain as f64 * uptime / self.seconds);
        gain > NOISE_BYTES && 4.0 * over_its_life >= size as f64
    }
}

impl Tally {
    /// Of a part that has `bytes` of the class now: what the rest of the heap can't account for.
    fn least_gain_of(self, bytes: u64) -> i64 {
        (self.gain - (self.now - bytes as i64).max(0)).clamp(0, bytes as i64)
    }
}

fn tallies<'a>(heap: &'a Heap, count: &'a Count) -> FxHashMap<&'a str, Tally> {
    let mut tallies = FxHashMap::<&str, Tally>::default();
    for tally in &heap.facts.tallies {
        let sum = tallies.entry(heap.classes()[tally.class].stable_name()).or_default();
        sum.now += tally.amount.bytes as i64;
        sum.gain += tally.amount.bytes as i64;
        sum.new_objects += tally.amount.objects as i64;
    }
    for row in &count.classes {
        let sum = tallies.entry(&row.class).or_default();
        sum.gain -= row.bytes as i64;
        sum.new_objects -= row.objects as i64;
    }
    tallies.retain(|class, _| !COUNTED_UNALIKE.contains(class));
    tallies
}

fn late_rise(ceilings: &[Reading], stretch: Range<f64>) -> Option<i64> {
    /// The dump's own collections come less than this before it.
    const OWN_S: f64 = 1.0;
    let third = (stretch.end - stretch.start) / 3.0;
    let late: Vec<_> =
        ceilings.iter().filter(|left| (stretch.end - third..stretch.end - OWN_S).contains(&left.seconds)).collect();
    let [first, _, .., last] = late[..] else { return None };
    // A fall means that garbage went, and hides what live data did.
    let has_fallen = late.windows(2).any(|pair| pair[1].bytes < pair[0].bytes - pair[0].bytes / 50);
    (last.seconds - first.seconds >= third / 2.0 && !has_fallen).then_some(last.bytes as i64 - first.bytes as i64)
}

/// An early time in the stretch, and the least that the heap has gained since.
///
/// What a program loads at its start would be put down to any samples that are garbage. So unless they are known to be
/// alive, the first third is left out.
fn least_gain(heap: &Heap, sampling: &Sampling, stretch: Range<f64>, are_alive: bool) -> (f64, i64) {
    /// A recording that begins within this time of the JVM has seen all of the heap being made.
    const AT_THE_START_S: f64 = 2.0;
    let third = (stretch.end - stretch.start) / 3.0;
    let early = stretch.start + if are_alive { 0.0 } else { third }..stretch.end - third;
    let saw_the_start = sampling.jvm_start_s.is_some_and(|started| early.start - started < AT_THE_START_S);
    let empty = Some(Reading { seconds: early.start, bytes: 0 }).filter(|_| are_alive && saw_the_start);
    let ceilings = || sampling.ceilings.iter().copied();
    let lowest = ceilings().filter(|left| early.contains(&left.seconds)).min_by_key(|left| left.bytes);
    match empty.or(lowest).or_else(|| ceilings().rfind(|left| left.seconds < early.start)) {
        Some(left) => (left.seconds, heap.owners()[0].total as i64 - left.bytes as i64),
        None => (early.start, 0),
    }
}

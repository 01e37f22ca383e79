//! Sorts snapshots by the JVM that they are of, and chooses the JVM that the report is about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Observation, series};
use crate::evidence::{Change, Difference, Footprint, Jvm, Source};
use crate::snapshots::Filed;

/// Every container numbers its processes from 1, so pids below this are no sign of one process.
const LEAST_TELLING_PID: u32 = 300;

/// What a dump or a recording shows of the JVM that the report is about.
pub struct Anchor<'a> {
    pub jvm: Jvm,
    pub path: &'a Path,
    /// When its heap was dumped, in seconds since 1970.
    pub dumped_s: Option<f64>,
}

#[derive(Default)]
pub struct Sorted<'a> {
    pub observations: Vec<Observation>,
    /// With what tells their JVM apart. None where only their folder does.
    pub others: Vec<(&'a Filed, Option<Difference>)>,
}

#[derive(Default)]
struct Cluster<'a> {
    jvm: Jvm,
    members: Vec<&'a Filed>,
    /// The folders that its files are in, each with the kinds of snapshot there.
    folders: BTreeMap<&'a Path, BTreeSet<Source>>,
}

impl Cluster<'_> {
    /// Where a snapshot fits several, it goes with its folder, then with files that are named like it, then with most.
    fn affinity(&self, filed: &Filed) -> impl Ord + use<> {
        const COMPARED: usize = 50;
        let first_word = |filed: &Filed| {
            let name = filed.path.file_name().unwrap_or_default().to_string_lossy();
            name.split(['-', '_', '.']).next().unwrap_or_default().to_owned()
        };
        let is_named_alike = self.members.iter().take(COMPARED).any(|member| first_word(member) == first_word(filed));
        (self.folders.contains_key(folder(&filed.path)), is_named_alike, self.members.len())
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Without an `anchor`, the report is about a JVM that is in trouble, then one of the `logged` ones, then the one with
/// the most evidence.
pub fn sort_out<'a>(all: &'a [Filed], anchor: Option<&Anchor<'a>>, logged: &[Jvm]) -> Sorted<'a> {
    let mut clusters = clusters(all, anchor);
    let observe =
        |cluster: &Cluster| series::observe(&cluster.members, &cluster.jvm, anchor.and_then(|it| it.dumped_s));
    let urgency = |at: &usize| {
        let cluster = &clusters[*at];
        let is_logged = logged.iter().any(|jvm| jvm.difference(&cluster.jvm).is_none());
        (observe(cluster).iter().any(is_in_trouble), is_logged, cluster.members.len())
    };
    let has_choice = anchor.is_none() && clusters.len() > 1;
    let at = (0..clusters.len()).filter(|_| has_choice).max_by_key(urgency).unwrap_or(0);
    if clusters.is_empty() {
        return Sorted::default();
    }
    let chosen = clusters.remove(at);
    let others = clusters.iter().flat_map(|other| {
        let difference = chosen.jvm.difference(&other.jvm);
        other.members.iter().map(move |&filed| (filed, difference))
    });
    Sorted { observations: observe(&chosen), others: others.collect() }
}

fn is_in_trouble(observation: &Observation) -> bool {
    let has_grown = |change: Change| matches!(change, Change::Grew(_));
    let mut changes = observation.suspects.iter().flat_map(|suspect| &suspect.holding.changes);
    changes.any(|&(_, change)| has_grown(change))
        || observation.usage.iter().any(|usage| usage.pressure.is_some() || usage.change.is_some_and(has_grown))
        || observation
            .footprint
            .as_ref()
            .is_some_and(|footprint| footprint.pressure.is_some() || has_swollen(footprint))
}

/// Only the diagnosis can tell whether that is a leak, but it makes a JVM the one to look at.
fn has_swollen(footprint: &Footprint) -> bool {
    const CLEAR_RISE: u64 = 64 << 20;
    let courses = footprint.parts.iter().map(|portion| &portion.course).chain([&footprint.resident]);
    courses.into_iter().any(|course| matches!(course[..], [first, .., last] if last.bytes > first.bytes + CLEAR_RISE))
}

/// The anchor's comes first.
fn clusters<'a>(all: &'a [Filed], anchor: Option<&Anchor<'a>>) -> Vec<Cluster<'a>> {
    let mut clusters = Vec::from_iter(anchor.map(|anchor| Cluster {
        jvm: anchor.jvm.clone(),
        members: Vec::new(),
        folders: [(folder(anchor.path), BTreeSet::new())].into(),
    }));
    let pids = all.iter().map(|filed| &filed.snapshot.jvm).chain(anchor.map(|anchor| &anchor.jvm));
    let pids: BTreeSet<u32> = pids.filter_map(|jvm| jvm.pid).filter(|&pid| pid >= LEAST_TELLING_PID).collect();
    let mut counts = BTreeMap::<(&Path, Source), usize>::new();
    let mut by_addresses = BTreeMap::<u64, usize>::new();
    for filed in all {
        if let Some(end) = filed.snapshot.jvm.stack_end {
            *by_addresses.entry(end).or_default() += 1;
        }
        *counts.entry((folder(&filed.path), filed.snapshot.content.source())).or_default() += 1;
    }
    let is_series = |folder: &'a Path, source| counts.get(&(folder, source)).is_some_and(|&count| count > 1);

    // Those that say most of their JVM found the clusters that the vaguer ones join.
    let mut all: Vec<(&Filed, Jvm)> = all.iter().map(|filed| (filed, with_named_pid(filed, &pids))).collect();
    all.sort_by_key(|(filed, jvm)| {
        let is_near = anchor.is_some_and(|anchor| folder(anchor.path) == folder(&filed.path));
        let alike = jvm.stack_end.map(|end| by_addresses[&end]);
        Reverse((is_near, jvm.pid.is_some(), jvm.started_s.is_some(), alike))
    });
    for (filed, jvm) in all {
        let (here, source) = (folder(&filed.path), filed.snapshot.content.source());
        let is_certain = |cluster: &Cluster| {
            jvm.pid.is_some_and(|pid| pids.contains(&pid)) && cluster.jvm.pid.is_some()
                || (jvm.started_s.is_some() && cluster.jvm.started_s.is_some())
                || (jvm.stack_end.is_some() && cluster.jvm.stack_end.is_some())
        };
        // Replicas look alike. Two folders that each have a series of their own are taken for two of them.
        let is_replica = |cluster: &Cluster<'a>| {
            let has_series = |(&other, sources): (&&'a Path, &BTreeSet<Source>)| {
                other != here && sources.contains(&source) && is_series(other, source)
            };
            is_series(here, source) && !cluster.folders.contains_key(here) && cluster.folders.iter().any(has_series)
        };
        let fits = |cluster: &Cluster<'a>| {
            cluster.jvm.difference(&jvm).is_none() && (is_certain(cluster) || !is_replica(cluster))
        };
        let fitting = (0..clusters.len()).filter(|&at| fits(&clusters[at]));
        let at = fitting.min_by_key(|&at| Reverse(clusters[at].affinity(filed))).unwrap_or(clusters.len());
        if at == clusters.len() {
            clusters.push(Cluster::default());
        }
        clusters[at].jvm.learn(&jvm);
        clusters[at].members.push(filed);
        clusters[at].folders.entry(here).or_default().insert(source);
    }
    clusters
}

/// `smaps-4242.txt` is of process 4242, if another file says that there is one.
fn with_named_pid(filed: &Filed, pids: &BTreeSet<u32>) -> Jvm {
    let numbers = filed.file.rsplit(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    let named = numbers.into_iter().find(|number| pids.contains(number));
    Jvm { pid: filed.snapshot.jvm.pid.or(named), ..filed.snapshot.jvm.clone() }
}

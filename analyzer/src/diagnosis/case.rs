//! The evidence on one process, gathered from what the readers and the analyses return.

use super::process::Process;
use super::runs::{self, Match};
use super::{Diagnosis, Evidence, Outcome, Standing, diagnose};
use crate::analysis::overview::Overview;
use crate::evidence::{Footprint, Holding, MemoryKind, Part, Pressure, Source, Usage};
use crate::gclog::{RunReport, Verdict};
use crate::graph::model::Reachability;
use crate::leaks::{Kind, Sign, Suspect, Suspects};
use crate::observation::{self, Observation};

pub struct Case {
    pub evidence: Evidence,
    /// The run that is evidence: the dump's own, or with no dump the worst.
    pub run: Option<usize>,
    pub matched: Option<Match>,
}

/// What follows from a diagnosis for the logs and for the exit status.
pub struct Ruling {
    /// The verdict of the dump's run, where the dump shows that its growth is no leak.
    pub run_verdict: Option<Verdict>,
    /// The verdict is a leak, or some run's is.
    pub found_leak: bool,
}

impl Case {
    pub fn new(dump: Option<&Overview>, runs: &[RunReport], observations: &[Observation]) -> Self {
        let matched = dump.and_then(|dump| runs::matching(dump, runs));
        let run = if dump.is_some() { matched.map(|matched| matched.index) } else { runs::worst(runs, observations) };
        let mut usage = dump.map(usage).unwrap_or_default();
        if let Some(run) = run {
            let has_failed = dump.is_some_and(|dump| dump.out_of_memory.is_some());
            usage.extend(runs::usage(&runs[run], matched.and_then(|matched| matched.uptime_s), has_failed));
        }
        usage.extend(observations.iter().flat_map(|observation| &observation.usage).cloned());
        Self { evidence: Evidence { usage, ..Evidence::default() }, run, matched }
    }

    /// Whether other evidence than the dump says so. Such a heap must have something to show.
    pub fn has_full_heap(&self) -> bool {
        self.evidence.of(MemoryKind::Heap).any(|usage| usage.source != Source::Dump && usage.pressure.is_some())
    }

    /// Also adds to `suspects` those that have no graph. `accepted` are fields, as `Class.field` with or without the
    /// package.
    pub fn add(&mut self, suspects: &mut Suspects, observations: &[Observation], accepted: &[String]) {
        let has_dump = self.evidence.usage.iter().any(|usage| usage.source == Source::Dump);
        observation::lend(&mut suspects.all, observations, has_dump);
        // Shares are of what the dump counts, so that comes before what a log says.
        self.evidence.usage.extend(suspects.usage.iter().cloned());
        self.evidence.usage.sort_by_key(|usage| usage.source != Source::Dump);
        let observed = observations.iter().filter_map(|observation| observation.footprint.as_ref());
        let footprints: Vec<&Footprint> = suspects.footprint.iter().chain(observed).collect();
        self.add_process(&footprints, &mut suspects.all, has_dump);
        for (part, site) in observations.iter().flat_map(|observation| &observation.callers) {
            let is_its = |suspect: &&mut Suspect| matches!(suspect.sign, Some(Sign::Part(own)) if own == *part);
            if let Some(suspect) = suspects.all.iter_mut().find(is_its) {
                suspect.allocated_at.push(site.clone());
            }
        }

        let is_accepted = |suspect: &Suspect| {
            let fields =
                suspect.holder.iter().chain(&suspect.held_in).chain(&suspect.also_held_by).chain(&suspect.alike);
            let names = |field: &String, given: &String| {
                field.strip_suffix(given.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', '$']))
            };
            fields.into_iter().any(|field| accepted.iter().any(|given| names(field, given)))
        };
        let holding = |suspect: &Suspect| Holding { is_accepted: is_accepted(suspect), ..suspect.holding.clone() };
        self.evidence.holdings.extend(suspects.all.iter().map(holding));
    }

    /// A part that grows is a memory that grows. Where no suspect has any of that memory, the part is one itself.
    fn add_process(&mut self, footprints: &[&Footprint], suspects: &mut Vec<Suspect>, has_dump: bool) {
        let holdings: Vec<&Holding> = suspects.iter().map(|suspect| &suspect.holding).collect();
        let Some(process) = Process::of(footprints, &self.evidence.usage, &holdings) else { return };
        let held: Vec<MemoryKind> = suspects.iter().map(|suspect| suspect.holding.memory).collect();
        for judged in process.questionable(has_dump) {
            let (part, bytes) = (judged.portion.part, judged.portion.bytes);
            let Some(memory) = part.memory() else { continue };
            let source = judged.change.map_or(judged.source, |(source, _)| source);
            let change = judged.change.map(|(_, change)| change);
            // Threads are counted by the stacks that they reserve, and a part by those that they use.
            let is_estimate = memory == MemoryKind::Threads;
            if change.is_some() {
                self.evidence.usage.push(Usage {
                    source,
                    memory,
                    bytes: Some(bytes),
                    is_estimate,
                    change,
                    ..Usage::default()
                });
            }
            if !held.contains(&memory) {
                let kind = match part {
                    Part::Metaspace => Kind::GeneratedClasses,
                    Part::Stacks => Kind::Threads,
                    Part::Direct => Kind::DirectBuffers,
                    _ => Kind::NativeMemory,
                };
                let holding = Holding {
                    memory,
                    native_bytes: bytes,
                    changes: Vec::from_iter(judged.change),
                    ..Holding::default()
                };
                // Even in a dump, a part has no graph.
                let source = if source == Source::Dump { Source::History } else { source };
                suspects.push(observation::suspect(source, kind, Sign::Part(part), holding));
            }
        }
        let limit_bytes = process.part(Part::Heap).and_then(|heap| heap.portion.limit_bytes);
        if let Some(heap) = process.part(Part::Heap).filter(|_| self.evidence.limit(MemoryKind::Heap).is_none()) {
            self.evidence.usage.push(Usage { source: heap.source, limit_bytes, ..Usage::default() });
        }
        self.evidence.process = Some(process);
    }

    pub fn decide(&self, runs: &[RunReport]) -> (Diagnosis, Ruling) {
        let diagnosis = diagnose(&self.evidence);
        let harmless =
            diagnosis.explanation.filter(|explanation| explanation.is_harmless && diagnosis.outcome != Outcome::Leak);
        let run_verdict = harmless.map(|explanation| match explanation.suspect.map(|at| diagnosis.standings[at]) {
            Some(Standing::Request) => Verdict::Inconclusive,
            _ if diagnosis.outcome == Outcome::HeapTooSmall => Verdict::HeapTooSmall,
            _ => Verdict::WarmingUp,
        });
        let leaks = |(at, run): (usize, &RunReport)| {
            run.verdict == Verdict::Leak && (Some(at) != self.run || run_verdict.is_none())
        };
        let found_leak = diagnosis.outcome == Outcome::Leak || runs.iter().enumerate().any(leaks);
        (diagnosis, Ruling { run_verdict, found_leak })
    }
}

fn usage(dump: &Overview) -> Vec<Usage> {
    // What waits for finalization takes its room too.
    let held = [Reachability::Strong, Reachability::Finalizer].map(|level| dump.reachability[&level].bytes);
    let heap = Usage { bytes: Some(held.iter().sum()), limit_bytes: dump.max_heap_bytes, ..Usage::default() };
    let error = dump.out_of_memory.iter().map(|error| {
        let pressure = if error.kind_inferred { Pressure::ProbablyExhausted } else { Pressure::Exhausted };
        Usage { memory: error.memory, pressure: Some(pressure), ..Usage::default() }
    });
    std::iter::once(heap).chain(error).collect()
}

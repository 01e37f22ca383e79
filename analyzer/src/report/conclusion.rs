//! One verdict from a dump and the log of its run.

use serde::Serialize;

use super::units::{bytes, percent, rate, seconds};
use crate::analysis::overview::Overview;
use crate::gclog::{self, RunReport, Verdict};
use crate::graph::model::Reachability;
use crate::leaks::{Kind, Pattern, Suspect};

/// How far the clocks of a dump and of its log may differ.
const SLACK_S: f64 = 5.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Leak,
    Spike,
    HeapTooSmall,
    NoLeak,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    Time,
    /// The log has no dates, so the run is the one that held most nearly as much as the dump.
    Size,
}

/// The conclusion as data.
#[derive(Serialize)]
pub struct Judgement {
    pub kind: Outcome,
    pub holder: Option<String>,
    pub growth_bytes_per_s: Option<f64>,
    /// The number of the run that the dump was taken in.
    pub run: Option<usize>,
    pub matched_by: Option<Match>,
    /// Of the growth in the log, from 0 to 1: what the suspects hold.
    pub explained: Option<f64>,
}

pub struct Evidence<'a> {
    heap: &'a Overview,
    suspects: &'a [Suspect],
    runs: &'a [RunReport],
    /// The dump's run, and its uptime at the dump if that is known.
    pub run: Option<&'a RunReport>,
    uptime_s: Option<f64>,
}

fn epoch_seconds(date: &Option<String>) -> Option<f64> {
    Some(date.as_ref()?.parse::<jiff::Timestamp>().ok()?.as_millisecond() as f64 / 1e3)
}

impl<'a> Evidence<'a> {
    pub fn new(heap: &'a Overview, suspects: &'a [Suspect], runs: &'a [RunReport]) -> Self {
        let by_date = |run: &RunReport| Some(epoch_seconds(&heap.time)? - epoch_seconds(&run.started)?);
        let uptime = |run: &RunReport| by_date(run).or(heap.uptime_s);
        // How long before the dump the log ends.
        let gap = |run: &RunReport| uptime(run).zip(run.to_s).map_or(0.0, |(uptime, end)| (uptime - end).max(0.0));
        let may_be = |run: &&RunReport| {
            let started_alike = by_date(run).zip(heap.uptime_s).is_none_or(|(logged, dumped)| {
                // A log with no uptimes starts at its first record, and wall clocks drift.
                logged - dumped < SLACK_S + dumped / 1000.0
            });
            let had_ended = run.exited && !run.cut_short && gap(run) > 60.0;
            started_alike && !had_ended && by_date(run).is_none_or(|uptime| uptime > 0.0)
        };
        let live = heap.reachability[&Reachability::Strong].bytes;
        let misfit = |run: &&RunReport| {
            let uptime = uptime(run);
            let start = by_date(run).zip(heap.uptime_s).map_or(0.0, |(logged, dumped)| (logged - dumped).abs());
            let until = |time: Option<f64>| uptime.is_none() || time <= uptime;
            let last = run.series.iter().rfind(|sample| until(sample.uptime_s));
            let held = last.map_or(0, |sample| sample.heap_after_bytes);
            // Of JVMs that ran side by side, only their sizes may tell which it was.
            (
                by_date(run).is_none(),
                (start * 2.0) as u64,
                (gap(run) / SLACK_S) as u64,
                16 * held.abs_diff(live) / live.max(1),
            )
        };
        let run = runs.iter().rev().filter(may_be).min_by_key(misfit);
        Self { heap, suspects, runs, run, uptime_s: run.and_then(uptime) }
    }

    fn verdict(&self) -> Option<Verdict> {
        self.run.map(|run| run.verdict)
    }

    /// Whether a suspect was seen not to grow. A level log clears only what could be a cache.
    fn is_level(&self, suspect: &Suspect) -> bool {
        let level_log = matches!(self.verdict(), Some(Verdict::Steady | Verdict::HeapTooSmall));
        suspect.is_settled() || (level_log && suspect.kind.is_plain())
    }

    fn outcome(&self) -> Outcome {
        let (verdict, failed) = (self.verdict(), self.heap.out_of_memory.is_some());
        let is_burst = |suspect: &Suspect| suspect.age.is_some_and(|age| age.pattern == Pattern::Burst);
        match self.suspects.first() {
            Some(first) if first.kind == Kind::Spike => Outcome::Spike,
            Some(first) if first.kind.is_plain() && is_burst(first) && first.growth_bytes.is_none() => {
                if verdict == Some(Verdict::Leak) { Outcome::Leak } else { Outcome::Spike }
            }
            Some(first) if !self.is_level(first) => Outcome::Leak,
            _ => match verdict {
                Some(Verdict::Leak) => Outcome::Leak,
                Some(Verdict::HeapTooSmall) => Outcome::HeapTooSmall,
                // Live data was level, with room to spare, until memory ran out.
                Some(Verdict::Steady) if failed => Outcome::Spike,
                _ if failed => Outcome::HeapTooSmall,
                _ => Outcome::NoLeak,
            },
        }
    }

    /// What the log's live data gained up to the dump, and what of that the suspects can account for.
    fn growth(&self) -> Option<(u64, u64)> {
        let trend = &self.run.filter(|run| run.old_gen.verdict == Verdict::Leak)?.old_gen;
        let before_dump = |time: Option<f64>| self.uptime_s.is_none_or(|dumped| time <= Some(dumped + SLACK_S));
        let mut floor = trend.floor.iter().filter(|point| before_dump(point.uptime_s)).map(|point| point.live_bytes);
        let first = floor.next()?;
        let grown = floor.next_back()?.checked_sub(first).filter(|&grown| grown > 0)?;
        let growing = self.suspects.iter().filter(|suspect| !suspect.is_settled());
        Some((grown, growing.map(|suspect| suspect.retained_bytes).sum::<u64>().min(grown)))
    }

    pub fn judgement(&self) -> Judgement {
        let (kind, first) = (self.outcome(), self.suspects.first());
        let first = first.filter(|first| kind != Outcome::Leak || !self.is_level(first));
        let logged = self.run.and_then(|run| {
            let leaking = [Some(&run.old_gen), run.metaspace.as_ref()].into_iter().flatten();
            leaking.into_iter().find(|trend| trend.verdict == Verdict::Leak)?.growth_bytes_per_s
        });
        let born = first.and_then(|first| first.age).filter(|age| age.pattern == Pattern::Growing);
        let is_dated = |run: &RunReport| run.started.is_some() && self.heap.time.is_some();
        Judgement {
            kind,
            holder: first.and_then(|first| first.holder.clone()),
            growth_bytes_per_s: logged.or(born.map(|age| age.bytes_per_s)).filter(|_| kind == Outcome::Leak),
            run: self.run.map(|run| run.run),
            matched_by: self.run.map(|run| if is_dated(run) { Match::Time } else { Match::Size }),
            explained: self.growth().map(|(grown, held)| held as f64 / grown as f64),
        }
    }

    pub fn in_words(&self) -> String {
        let caveat = (!self.heap.damage.is_empty())
            .then(|| "The dump is damaged, so this rests on the part that could be read.".to_owned());
        let line = self.suspects.first().filter(|first| !self.is_level(first)).and_then(Suspect::allocating_line);
        let line = line.map(|line| format!("The line that allocated most of it is {line}."));
        let sentences = [caveat, Some(self.of_dump()), line, self.of_log(), self.of_growth()];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn of_dump(&self) -> String {
        let (outcome, live) = (self.outcome(), self.heap.reachability[&Reachability::Strong].bytes);
        let Some(first) = self.suspects.first() else {
            let nothing = format!("nothing piles up in the live heap of {}", bytes(live));
            return match (outcome, self.verdict()) {
                (Outcome::Leak, _) => format!("A leak whose holder this dump doesn't show: {nothing}."),
                (Outcome::Spike, _) => format!("Probably a spike, not a leak: {nothing}."),
                (Outcome::HeapTooSmall, Some(Verdict::HeapTooSmall)) => format!("The heap is too small: {nothing}."),
                (Outcome::HeapTooSmall, _) => {
                    format!("The heap is too small, or the failing allocation was huge: {nothing}.")
                }
                (Outcome::NoLeak, _) => format!("No leak suspects: {nothing}."),
            };
        };
        let place = first.holder.as_ref().map_or(String::new(), |holder| format!(" in {holder}"));
        let mut size = match first.native_bytes {
            Some(native) => format!("{} of native memory", bytes(native)),
            None => {
                format!("{}, {} of the live heap", bytes(first.retained_bytes), percent(first.retained_bytes, live))
            }
        };
        let born = first.age.filter(|age| age.pattern == Pattern::Growing && outcome == Outcome::Leak);
        if let Some(age) = born.filter(|_| self.verdict() != Some(Verdict::Leak) && first.native_bytes.is_none()) {
            size += &format!(", gaining {} since {} into the run", rate(age.bytes_per_s), seconds(age.from_s));
        }
        let is_sure = self.verdict() == Some(Verdict::Leak) || first.growth_bytes.is_some() || born.is_some();
        let is_level = self.is_level(first) && first.age.is_none_or(|age| age.pattern != Pattern::Burst);
        let lead = match outcome {
            Outcome::Leak if is_level => "A leak whose holder this dump doesn't show",
            Outcome::Leak if is_sure => "A leak",
            Outcome::Leak => "Probably a leak",
            Outcome::Spike => "Probably a spike, not a leak",
            Outcome::HeapTooSmall => "The heap is too small",
            Outcome::NoLeak => "No growth was seen",
        };
        match (is_level, outcome) {
            (true, Outcome::Spike) => format!("{lead}: most is held{place} ({size})."),
            (true, _) => format!("{lead}: most is held{place} ({size}), but that is not growing."),
            (false, Outcome::Spike) => format!("{lead}: {}{place} ({size}).", first.title()),
            (false, _) => format!("{lead}{place}: {} ({size}).", first.title()),
        }
    }

    fn of_log(&self) -> Option<String> {
        let Some(run) = self.run else {
            let other = "The dump was not taken in any run that the GC log covers, so the log is judged apart.";
            return (!self.runs.is_empty()).then(|| format!("{other} {}", gclog::conclusion(self.runs)));
        };
        let log = match self.judgement().matched_by {
            _ if self.runs.len() == 1 => "the GC log".into(),
            Some(Match::Time) => format!("run {} of the GC log, when the dump was taken", run.run),
            _ => format!("run {} of the GC log, which has no dates but is nearest to the dump in size", run.run),
        };
        let fits = matches!(self.outcome(), Outcome::HeapTooSmall | Outcome::NoLeak);
        let advice = if fits && run.suggested_max_heap_bytes.is_some() { &*run.advice } else { "" };
        Some(match run.verdict {
            Verdict::Inconclusive => format!("There is too little in {log} to confirm it: {}", run.evidence),
            _ => format!("In {log}, {} {advice}", run.evidence).trim_end().into(),
        })
    }

    fn of_growth(&self) -> Option<String> {
        let (grown, held) = self.growth().filter(|_| !self.suspects.is_empty())?;
        Some(match held >= grown / 3 * 2 {
            true => "The suspects are large enough to explain that growth.".into(),
            false => format!("The suspects explain only {} of that growth.", percent(held, grown)),
        })
    }

    /// A spike is no leak, and neither is a pile that was seen not to grow.
    pub fn shows_leak(&self) -> bool {
        let leaks = |suspect: &Suspect| suspect.kind != Kind::Spike && !self.is_level(suspect);
        self.outcome() == Outcome::Leak || self.suspects.iter().skip(1).any(leaks)
    }
}

//! The diagnosis in words: the first paragraph, and the verdict as the JSON has it. Nothing is decided here.

use serde::Serialize;

use super::document::Document;
use super::gc::Run;
use super::process::{cause_in_words, pressure_in_words};
use super::suspect::{Judged, change_in_words, in_common, listed, source_in_words};
use crate::analysis::overview::Overview;
use crate::analysis::sites::Site;
use crate::diagnosis::process::{Cause, Process};
use crate::diagnosis::runs::{Match, MatchedBy};
use crate::diagnosis::{Diagnosis, Outcome, Reason, Standing};
use crate::evidence::{Change, MemoryKind, Part, Pressure, Source};
use crate::gclog::{self, Basis};
use crate::leaks::Sign;
use crate::observation::Observation;
use crate::units::{bytes, percent, rate};
use crate::watch::{Account, Ending};

#[derive(Serialize)]
pub struct Verdict {
    pub kind: Outcome,
    pub memory: Option<MemoryKind>,
    holder: Option<String>,
    growth_bytes_per_s: Option<f64>,
    /// The number of the run that the dump was taken in.
    run: Option<usize>,
    matched_by: Option<MatchedBy>,
    /// Of the growth in the log, from 0 to 1: what the suspects hold.
    explained: Option<f64>,
    /// What fills the process, where nothing leaks.
    pub cause: Option<&'static str>,
    /// The one that would decide, or name the holder.
    command: Option<String>,
    evidence: Vec<Fact>,
}

#[derive(Serialize)]
struct Fact {
    kind: &'static str,
    source: Source,
    file: String,
    holder: Option<String>,
    text: String,
}

impl Verdict {
    /// The facts that decided it, each with its file.
    pub fn show_evidence(&self, page: &mut Document) {
        if self.evidence.is_empty() {
            return;
        }
        page.heading("What the verdict rests on");
        let line = |fact: &Fact| {
            let about = fact.holder.as_ref().map_or(String::new(), |holder| format!("{holder}: "));
            let file = if fact.file.is_empty() { source_in_words(fact.source) } else { &fact.file };
            [format!("{about}{}", fact.text).into(), file.into()]
        };
        page.table(["Fact", "From"], self.evidence.iter().map(line));
    }
}

pub struct Conclusion<'a> {
    pub diagnosis: &'a Diagnosis,
    /// In the order of the evidence, not of the ranking.
    pub suspects: &'a [Judged<'a>],
    pub dump: Option<&'a Overview>,
    pub runs: &'a [Run],
    /// The run that was evidence, and how it was matched to the dump.
    pub run: Option<&'a Run>,
    pub matched: Option<Match>,
    pub observations: &'a [Observation],
    pub process: Option<&'a Process>,
}

pub fn name(memory: MemoryKind) -> &'static str {
    match memory {
        MemoryKind::Heap => "the heap",
        MemoryKind::Metaspace => "Metaspace",
        MemoryKind::Direct => "direct memory",
        MemoryKind::Native => "native memory",
        MemoryKind::Threads => "threads",
    }
}

fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::KeptByAllocator { .. } => "kept_by_allocator",
        Cause::Limits(_) => "limits_too_high",
    }
}

impl Conclusion<'_> {
    fn subject(&self) -> Option<&Judged<'_>> {
        self.diagnosis.subject.map(|at| &self.suspects[at])
    }

    pub fn verdict(&self) -> Verdict {
        let diagnosis = self.diagnosis;
        Verdict {
            kind: diagnosis.outcome,
            memory: diagnosis.memory,
            holder: self.subject().and_then(|subject| subject.suspect.holder.clone()),
            growth_bytes_per_s: diagnosis.growth.and_then(|growth| growth.bytes_per_s),
            run: self.run.filter(|_| self.matched.is_some()).map(|run| run.run),
            matched_by: self.matched.map(|matched| matched.by),
            explained: diagnosis.explanation.filter(|_| self.dump.is_some()).map(|explanation| explanation.share),
            cause: diagnosis.cause.map(cause_name),
            command: self.is_open().then(|| self.deciding_command()),
            evidence: diagnosis.reasons.iter().map(|&reason| self.fact(reason)).collect(),
        }
    }

    fn fact(&self, reason: Reason) -> Fact {
        let about = |at: usize| &self.suspects[at];
        let condition = |at: usize| {
            about(at)
                .condition()
                .or_else(|| about(at).sign())
                .unwrap_or_else(|| format!("It is {}.", about(at).title()))
        };
        let found_in = |at: usize| about(at).suspect.holding.source;
        let (kind, source, suspect, text) = match reason {
            Reason::Limit { source } => {
                ("at_limit", source, None, self.process.and_then(pressure_in_words).unwrap_or_default())
            }
            Reason::Cause(cause) => {
                let part = if matches!(cause, Cause::Limits(_)) { Part::Heap } else { Part::Allocator };
                let source = self.process.and_then(|process| process.part(part)).map(|judged| judged.source);
                (cause_name(cause), source.unwrap_or_default(), None, self.of_cause().unwrap_or_default())
            }
            Reason::Pressure { source, memory, pressure: Pressure::Crowded } => {
                ("crowded", source, None, format!("Collections free too little of {}.", name(memory)))
            }
            Reason::Pressure { source, memory, .. } => {
                ("ran_out", source, None, format!("The JVM ran out of {}.", name(memory).trim_start_matches("the ")))
            }
            Reason::Change { source, memory, suspect, change } => {
                let kind = match change {
                    Change::Grew(_) => "grew",
                    Change::Rose(_) => "rose",
                    Change::Level => "level",
                };
                let whole = match memory {
                    MemoryKind::Heap => "Live data",
                    MemoryKind::Metaspace => "Metaspace",
                    MemoryKind::Direct => "Direct memory",
                    MemoryKind::Native => "Native memory",
                    MemoryKind::Threads => "The number of threads",
                };
                let text = match suspect {
                    Some(at) => about(at).change_in_words(source, change),
                    None => change_in_words(whole, memory, self.told_by(source), change),
                };
                (kind, source, suspect, text)
            }
            Reason::Share { suspect, share } => {
                let memory = self.diagnosis.memory.map_or("", name);
                ("share", found_in(suspect), Some(suspect), format!("It has {:.0}% of {memory}.", 100.0 * share))
            }
            Reason::Fault { suspect } => ("faulty", Source::Dump, Some(suspect), condition(suspect)),
            Reason::Bound { suspect } => ("bounded", Source::Dump, Some(suspect), condition(suspect)),
            Reason::Request { suspect } => ("request", Source::Dump, Some(suspect), condition(suspect)),
            Reason::Accepted { suspect } => ("accepted", Source::Dump, Some(suspect), condition(suspect)),
            Reason::Size { suspect } => {
                ("large", found_in(suspect), Some(suspect), format!("It has {}.", about(suspect).size()))
            }
        };
        let file = match source {
            Source::Log => self.run.and_then(|run| run.files.last().cloned()),
            Source::Dump | Source::TwoDumps | Source::History => self.dump.map(|dump| dump.file.clone()),
            _ => self.observed(source).and_then(|observation| observation.files.last().cloned()),
        };
        let holder = suspect.and_then(|at| about(at).suspect.holder.clone());
        Fact { kind, source: self.told_by(source), file: file.unwrap_or_default(), holder, text }
    }

    /// The collections of a recording are judged as a log is.
    fn told_by(&self, source: Source) -> Source {
        self.run.filter(|_| source == Source::Log).map_or(source, |run| run.source)
    }

    pub fn in_words(&self) -> String {
        if self.dump.is_none() && self.observations.is_empty() {
            return self.of_logs();
        }
        let caveat = self
            .dump
            .is_some_and(|dump| !dump.damage.is_empty())
            .then(|| "The dump is damaged, so this rests on the part that could be read.".to_owned());
        let mut sentences = vec![caveat, Some(self.of_cause().unwrap_or_else(|| self.headline()))];
        if let Some(subject) = self.subject() {
            let is_leak = subject.standing.is_leak();
            let shows_fault = subject.standing == Standing::Faulty || subject.suspect.library.is_some();
            sentences.push(subject.sign().filter(|_| (shows_fault && is_leak) || subject.measured().is_some()));
            sentences.extend(subject.suspect.common.iter().filter(|_| is_leak).map(|common| Some(in_common(common))));
            sentences.extend([
                subject.condition(),
                subject.change(),
                lines(subject).filter(|_| subject.standing < Standing::Bounded),
            ]);
        }
        sentences.extend([
            self.of_error(),
            self.process.and_then(pressure_in_words),
            self.of_crash(),
            self.of_heap(),
            self.of_resident(),
            self.of_log(),
            self.of_explanation(),
            self.of_other_runs(),
            self.watch().map(super::watch::in_words),
            self.next_step(),
        ]);
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn observed(&self, source: Source) -> Option<&Observation> {
        self.observations.iter().find(|observation| observation.source == source)
    }

    fn watch(&self) -> Option<&Account> {
        self.observed(Source::Watch)?.watch.as_ref()
    }

    fn of_cause(&self) -> Option<String> {
        Some(cause_in_words(self.diagnosis.cause?, self.process?))
    }

    fn of_crash(&self) -> Option<String> {
        let is_explained = self.diagnosis.exhausted.is_some() || self.process.is_some_and(|it| it.pressure.is_some());
        let has_crashed = self.observed(Source::CrashLog).is_some_and(|crash| crash.has_ended);
        (has_crashed && !is_explained)
            .then(|| "The JVM crashed, but its hs_err file doesn't blame a lack of memory.".into())
    }

    /// Where that is all that is known to grow.
    fn of_resident(&self) -> Option<String> {
        let is_open = self.diagnosis.outcome == Outcome::Undecided && self.subject().is_none();
        let Change::Grew(growth) = self.process?.resident_change.filter(|_| is_open)? else { return None };
        let pace = growth.bytes_per_s.map_or(String::new(), |pace| format!(", at {}", rate(pace)));
        Some(format!(
            "Resident memory grew by {}{pace}, as it also does while a heap is first filled.",
            bytes(growth.bytes)
        ))
    }

    /// What sources other than a log say of a whole memory, unless the subject has said it.
    fn of_heap(&self) -> Option<String> {
        let own = self.subject().filter(|subject| subject.change().is_some());
        let own = own.map(|subject| subject.suspect.holding.memory);
        let sentence = |reason: &Reason| match *reason {
            Reason::Change { source, memory, suspect: None, .. } if source != Source::Log && own != Some(memory) => {
                Some(self.fact(*reason).text)
            }
            _ => None,
        };
        let sentences: Vec<String> = self.diagnosis.reasons.iter().filter_map(sentence).take(2).collect();
        Some(sentences.join(" ")).filter(|text| !text.is_empty())
    }

    /// With no dump and no suspect.
    fn headline_of_observations(&self, too_small: &str) -> String {
        let in_words = |seen: &Observation| match seen.source {
            Source::CrashLog if !seen.has_ended => "VM.info",
            source => source_in_words(source),
        };
        // An hs_err file has a list of threads, and more, in it.
        let crash = self.observed(Source::CrashLog);
        let is_apart = |seen: &&Observation| {
            crash.is_none_or(|crash| seen.source == Source::CrashLog || seen.files != crash.files)
        };
        let mut sources: Vec<String> =
            self.observations.iter().filter(is_apart).map(|seen| in_words(seen).into()).collect();
        sources.dedup();
        match self.diagnosis.outcome {
            Outcome::Leak => {
                format!("A leak in {}, whose holder only a dump can show.", self.diagnosis.memory.map_or("", name))
            }
            Outcome::Spike => "A spike, not a leak: one allocation was too large for a heap that had room.".into(),
            Outcome::HeapTooSmall => format!("{too_small}: what it holds was level."),
            Outcome::Undecided => format!("Undecided: there is too little in {} for a verdict.", listed(&sources)),
            Outcome::NoLeak => format!("No leak: nothing grows in {}.", listed(&sources)),
        }
    }

    fn headline(&self) -> String {
        let memory = self.diagnosis.memory.unwrap_or_default();
        let too_small = match memory {
            MemoryKind::Heap => "The heap is too small".to_owned(),
            _ => format!("The limit on {} is too low", name(memory)),
        };
        let Some(subject) = self.subject() else {
            let Some(dump) = self.dump else { return self.headline_of_observations(&too_small) };
            let live = bytes(dump.reachability[&crate::graph::model::Reachability::Strong].bytes);
            let nothing = match memory {
                MemoryKind::Heap if self.suspects.is_empty() => format!("nothing piles up in the live heap of {live}"),
                MemoryKind::Heap => "no suspect accounts for it".into(),
                _ => format!("nothing in the dump holds much of {}", name(memory)),
            };
            return match self.diagnosis.outcome {
                Outcome::Leak if self.has_rival() => "A leak whose holder one dump can't single out.".into(),
                Outcome::Leak => format!("A leak whose holder this dump doesn't show: {nothing}."),
                Outcome::Spike => {
                    format!("A spike, not a leak: one allocation was too large for a heap that held only {live}.")
                }
                Outcome::HeapTooSmall => format!("{too_small}: {nothing}."),
                Outcome::Undecided => format!("Undecided: {nothing}."),
                Outcome::NoLeak => format!("No leak suspects: {nothing}."),
            };
        };
        let (place, title, size) = (subject.place(), subject.title(), subject.size());
        match self.diagnosis.outcome {
            Outcome::Leak => format!("A leak{place}: {title} ({size})."),
            Outcome::Undecided if matches!(subject.suspect.sign, Some(Sign::Part(_))) => {
                format!("Undecided: the process has {size} in {title}, which may or may not be a leak.")
            }
            Outcome::Spike => format!("A spike, not a leak: {title}{place} ({size})."),
            Outcome::HeapTooSmall => format!("{too_small} for what is held{place} ({size})."),
            Outcome::Undecided
                if subject.suspect.holding.changes.first().is_some_and(|(_, change)| change.growth().is_some()) =>
            {
                format!("Undecided: more and more is held{place} ({size}), but that may yet end.")
            }
            Outcome::Undecided => {
                format!(
                    "Undecided: a lot of memory is held{place} ({size}), and nothing shows whether it keeps growing."
                )
            }
            Outcome::NoLeak => format!("No leak: the most memory is held{place} ({size})."),
        }
    }

    fn has_rival(&self) -> bool {
        self.diagnosis.explanation.is_some_and(|explanation| explanation.has_rival)
    }

    fn of_error(&self) -> Option<String> {
        let memory = self.diagnosis.exhausted?;
        let unbounded = self.subject().is_some_and(|subject| subject.standing == Standing::Unbounded);
        let bounded = self.subject().is_some_and(|subject| subject.suspect.holding.bound.is_some());
        let rest = match self.diagnosis.outcome {
            Outcome::Leak if unbounded => ", and nothing is known to bound this holder",
            Outcome::HeapTooSmall if bounded => ", so that bound is too high",
            _ => "",
        };
        Some(format!("The JVM ran out of {}{rest}.", name(memory).trim_start_matches("the ")))
    }

    fn of_log(&self) -> Option<String> {
        let Some(run) = self.run else {
            let misfit = match self.dump {
                Some(_) => "doesn't fit this dump: it was not taken in any run with that time, heap and live data",
                None => "is of a JVM with another start or another heap",
            };
            let apart = format!("The GC log {misfit}. So the log decides nothing here, and is judged apart below.");
            return self.runs.iter().any(|run| run.source == Source::Log).then_some(apart);
        };
        // A short recording seldom has collections that tell anything, and has been read for its samples.
        let is_overruled = matches!(run.verdict, gclog::Verdict::Steady | gclog::Verdict::WarmingUp)
            && self
                .subject()
                .is_some_and(|it| it.standing <= Standing::Rising && it.suspect.holding.memory == MemoryKind::Heap);
        if run.source != Source::Log && (run.verdict == gclog::Verdict::Inconclusive || is_overruled) {
            return None;
        }
        let log = match self.matched.map(|matched| matched.by) {
            _ if self.runs.len() == 1 || run.source != Source::Log => source_in_words(run.source).into(),
            None => format!("run {} of the GC log", run.run),
            Some(MatchedBy::Time) => format!("run {} of the GC log, when the dump was taken", run.run),
            _ => format!("run {} of the GC log, which has no dates but is nearest to the dump in size", run.run),
        };
        let fits = self.diagnosis.outcome == Outcome::HeapTooSmall && run.verdict == gclog::Verdict::HeapTooSmall
            || self.diagnosis.outcome == Outcome::NoLeak && run.verdict == gclog::Verdict::Steady;
        let advice = if fits { &*run.advice } else { "" };
        Some(match run.verdict {
            gclog::Verdict::Inconclusive if run.deciding_trend().verdict != gclog::Verdict::Leak => {
                format!("There is too little in {log} to go by: {}", run.evidence)
            }
            _ => format!("In {log}, {} {advice}", run.evidence).trim_end().into(),
        })
    }

    /// A run that is not the dump's fails `--fail-on-leak` by itself, so the first paragraph must say so.
    fn of_other_runs(&self) -> Option<String> {
        let is_other = |run: &&Run| self.run.is_none_or(|own| own.run != run.run);
        let other = self.runs.iter().filter(is_other).find(|run| run.verdict == gclog::Verdict::Leak)?;
        let which = if self.runs.len() == 1 || other.source != Source::Log {
            source_in_words(other.source).into()
        } else {
            format!("run {} of the GC log{}", other.run, other.told_from(self.runs))
        };
        Some(format!("Apart from this{}, {which} shows a leak.", if self.dump.is_some() { " dump" } else { "" }))
    }

    fn of_explanation(&self) -> Option<String> {
        let explanation =
            self.diagnosis.explanation.filter(|explanation| !explanation.is_harmless && !self.suspects.is_empty())?;
        // Its own growth has been told, and no log adds to that.
        let is_told = |subject: &Judged| {
            !subject.suspect.holding.has_graph() || (self.run.is_none() && subject.change().is_some())
        };
        if self.dump.is_none() || self.subject().is_some_and(is_told) {
            return None;
        }
        Some(match explanation.suspect {
            _ if explanation.has_rival => "More than one suspect is large enough for that.".into(),
            Some(at) if Some(at) == self.diagnosis.subject => {
                "This holder is large enough to explain that growth.".into()
            }
            Some(at) => format!("What is held{} is large enough to explain that growth.", self.suspects[at].place()),
            None if explanation.is_after_the_dump => "The dump was taken too early to show what grew.".into(),
            None => format!(
                "No one suspect explains that growth, and together they explain {:.0}% of it.",
                100.0 * explanation.share
            ),
        })
    }

    /// Whether the verdict, or the holder of a leak, is still to be found.
    fn is_open(&self) -> bool {
        match self.diagnosis.outcome {
            Outcome::Undecided => true,
            Outcome::Leak => self.subject().is_none_or(|subject| !subject.suspect.holding.has_graph()),
            _ => false,
        }
    }

    fn has_died(&self) -> bool {
        let pressure = self.process.and_then(|process| process.pressure);
        let has_exited = self.watch().is_some_and(|watch| watch.ending == Ending::Exit);
        has_exited
            || self.diagnosis.exhausted.is_some()
            || pressure.is_some()
            || self.observations.iter().any(|observation| observation.has_ended)
    }

    /// What must be so before a watch can tell more, where this JVM as it runs now can't.
    fn new_run(&self) -> Option<&'static str> {
        // HotSpot's dump has been of no help, and its next one would not be.
        let is_native = self.diagnosis.outcome == Outcome::Leak && self.diagnosis.memory == Some(MemoryKind::Native);
        if is_native && self.dump.is_some_and(|dump| dump.uptime_s.is_none()) {
            return Some("once the program runs on rjava, which sees who takes native memory");
        }
        self.watch().and_then(super::watch::new_run).or(self.has_died().then_some("once a new run has warmed up"))
    }

    fn deciding_command(&self) -> String {
        let pid = self.observations.iter().find_map(|observation| observation.pid).filter(|_| self.new_run().is_none());
        let pid = pid.map_or("PID".into(), |pid| pid.to_string());
        match self.watch() {
            Some(watch) => super::watch::next_command(watch, &pid),
            // What a whole log has left open, a minute would not decide.
            None if self.run.is_some() => format!("rjvm-analyze watch {pid} --for 10m --dump"),
            None => format!("rjvm-analyze watch {pid} --dump"),
        }
    }

    fn closing(&self) -> String {
        let aim = if self.diagnosis.outcome == Outcome::Undecided { "To decide" } else { "To find the holder" };
        let when = self.new_run().unwrap_or("while the program is under load");
        format!("{aim}, run this {when}: `{}`", self.deciding_command())
    }

    fn next_step(&self) -> Option<String> {
        if !self.is_open() {
            return None;
        }
        let others = self
            .diagnosis
            .ranking
            .iter()
            .filter(|&&at| Some(at) != self.diagnosis.subject)
            .map(|&at| &self.suspects[at]);
        let others = others.filter(|other| other.standing < Standing::Bounded && other.standing != Standing::Filling);
        let others: Vec<String> = others
            .filter_map(|other| Some(format!("{} ({})", other.suspect.holder.as_ref()?, other.size())))
            .take(3)
            .collect();
        let others = if others.is_empty() {
            String::new()
        } else {
            format!("A lot is {}held in {}. ", if self.subject().is_some() { "also " } else { "" }, listed(&others))
        };
        Some(others + &self.closing())
    }

    fn of_logs(&self) -> String {
        let Some(run) = self.run else { return String::new() };
        let lead = match self.diagnosis.outcome {
            Outcome::Leak => "a leak".into(),
            Outcome::HeapTooSmall if self.diagnosis.memory == Some(MemoryKind::Heap) => "too small a heap".into(),
            Outcome::HeapTooSmall => format!("too low a limit on {}", self.diagnosis.memory.map_or("", name)),
            Outcome::Spike => "a spike".into(),
            Outcome::NoLeak => "a steady state".into(),
            Outcome::Undecided => match self.diagnosis.exhausted {
                Some(memory) => {
                    format!("that the JVM ran out of {}, but not why", name(memory).trim_start_matches("the "))
                }
                None if run.verdict == gclog::Verdict::WarmingUp => "a program that is still warming up".into(),
                None => "too little for a verdict".to_owned(),
            },
        };
        let subject = match self.runs.len() {
            1 => "The GC log".to_owned(),
            runs => format!("Of {runs} JVM runs, run {}{}", run.run, run.told_from(self.runs)),
        };
        let site = run.growing_sites.first().filter(|_| run.old_gen.verdict == gclog::Verdict::Leak);
        let site = site.map_or(String::new(), |site| format!(" What grows fastest is allocated at {}.", site.frame));
        let is_undecided = self.diagnosis.outcome == Outcome::Undecided;
        let advice = if run.old_gen.basis == Basis::Collapse { format!(" {}", run.advice) } else { String::new() };
        let closing = if is_undecided { format!(" {}", self.closing()) } else { String::new() };
        let leaking = self.runs.iter().filter(|other| other.run != run.run && other.verdict == gclog::Verdict::Leak);
        let others = match leaking.count() {
            0 => String::new(),
            1 => " One other run shows a leak.".into(),
            others => format!(" {others} other runs show a leak."),
        };
        format!("{subject} shows {lead}: {}{site}{advice}{others}{closing}", run.evidence)
    }
}

/// The lines that made it and added it, with no claim beyond their share.
fn lines(subject: &Judged) -> Option<String> {
    let line = |site: &Site| site.frames.first().filter(|frame| frame.is_written()).cloned();
    let all: u64 = subject.suspect.births.iter().map(|birth| birth.bytes).sum();
    let is_counted = subject.suspect.holding.memory == MemoryKind::Heap;
    let whole =
        if is_counted && all > 0 { all } else { subject.suspect.allocated_at.iter().map(|site| site.bytes).sum() };
    let made = subject.suspect.allocated_at.first().and_then(|site| Some((line(site)?, site.bytes)));
    let added = subject
        .suspect
        .added_at
        .first()
        .and_then(line)
        .filter(|added| made.as_ref().is_none_or(|(made, _)| made != added));
    let made = made.map(|(line, made)| match 2 * made > whole {
        true => format!("The line that allocated most of it is {line}."),
        false => format!("No one line allocated most of it: the first, with {}, is {line}.", percent(made, whole)),
    });
    let added = added.map(|line| format!("Entries are added at {line}."));
    Some([added, made].into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

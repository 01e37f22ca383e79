//! The leak report: one conclusion from dumps and logs, and the evidence for it.

use std::path::Path;

use maud::Markup;
use serde::Serialize;

use super::charts;
use super::conclusion::{Conclusion, Verdict};
use super::courses::Courses;
use super::document::{Answer, Block, Cell, Document, Link};
use super::files::Files;
use super::gc::{self, Run};
use super::process::{self, Row, Whole};
use super::suspect::{Judged, Worded};
use super::views::{self, View};
use super::watch;
use crate::analysis::dominators::Dominators;
use crate::analysis::finalizers::Finalizers;
use crate::analysis::overview::Overview;
use crate::analysis::threads::Threads;
use crate::analysis::waste::Waste;
use crate::diagnosis::case::Case;
use crate::diagnosis::{Outcome, Standing};
use crate::dump::classes::is_platform_name;
use crate::evidence::{Exhaustion, MemoryKind};
use crate::gclog::{self, RunReport};
use crate::graph::model::{Frame, Reachability};
use crate::heap::Heap;
use crate::leaks::{self, Kind};
use crate::observation::{self, Observation};
use crate::units::{bytes, count, number, seconds};

/// A page has the stacks of this many threads, unless `--top 0` asks for all.
const MOST_THREADS: usize = 5;

#[derive(Serialize)]
pub struct Report {
    schema: u32,
    conclusion: String,
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    heap: Option<Overview>,
    memory: Vec<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<Whole>,
    suspects: Vec<Worded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watch: Option<watch::Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gc: Vec<Run>,
    #[serde(flatten)]
    pub files: Files,
    /// Commands that go deeper.
    pub next: Vec<String>,
    #[serde(skip)]
    appendix: Option<Appendix>,
    #[serde(skip)]
    found_leak: bool,
    /// What the first paragraph leads to, with its label.
    #[serde(skip)]
    advice: Option<(&'static str, String)>,
    /// The place in `gc` of the run that is evidence.
    #[serde(skip)]
    own_run: Option<usize>,
    #[serde(skip)]
    courses: Courses,
}

/// What a page has room for and a terminal has not.
struct Appendix {
    dominators: Dominators,
    finalizers: Finalizers,
    threads: Threads,
    waste: Waste,
}

#[derive(Clone, Copy)]
pub struct Extent {
    pub top: usize,
    pub show_values: bool,
    pub appendix: bool,
}

impl Report {
    /// Of dumps and logs alone.
    pub fn new(
        heaps: &[&Heap],
        runs: Vec<RunReport>,
        accepted: &[String],
        work_dir: Option<&Path>,
        extent: Extent,
    ) -> Self {
        Self::of(heaps, runs, &[], accepted, work_dir, extent)
    }

    /// `heaps` are dumps of one program, oldest first. The newest is reported on. `accepted` are holders that the user
    /// knows of.
    pub fn of(
        heaps: &[&Heap],
        runs: Vec<RunReport>,
        observations: &[Observation],
        accepted: &[String],
        work_dir: Option<&Path>,
        extent: Extent,
    ) -> Self {
        let Extent { top, show_values, appendix } = extent;
        let (newest, older) = (heaps.last().copied(), heaps.first().copied().filter(|_| heaps.len() > 1));
        let sampling = observation::sampling(observations);
        let suspects_if =
            |ran_out| newest.map(|heap| leaks::suspects(heap, older, sampling.as_ref(), ran_out, show_values));
        // A log may say that the heap ran out, once the overview has shown whether it is this dump's.
        let is_alone = runs.is_empty() && observations.is_empty();
        let (mut heap, suspects) =
            rayon::join(|| newest.map(|heap| Overview::of(heap, top)), || is_alone.then(|| suspects_if(false)));
        let mut case = Case::new(heap.as_ref(), &runs, observations);
        let mut suspects = suspects.unwrap_or_else(|| suspects_if(case.has_full_heap())).unwrap_or_default();
        case.add(&mut suspects, observations, accepted);
        let (diagnosis, ruling) = case.decide(&runs);

        let usage = &case.evidence.usage;
        let live = heap.as_ref().map(|heap| heap.reachability[&Reachability::Strong].bytes);
        let stated = usage.iter().filter(|usage| usage.memory == MemoryKind::Heap).find_map(|usage| usage.bytes);
        let live = live.or(stated).unwrap_or(0);
        let judged = suspects.all.iter().zip(&diagnosis.standings);
        let judged: Vec<_> = judged
            .map(|(suspect, &standing)| Judged {
                suspect,
                standing,
                live,
                exhausted: diagnosis.exhausted,
                is_short: diagnosis.outcome == Outcome::HeapTooSmall,
            })
            .collect();
        // The log may state what the dump's stack only suggests.
        if let Some((error, memory)) =
            heap.as_mut().and_then(|heap| heap.out_of_memory.as_mut()).zip(diagnosis.exhausted)
        {
            if error.memory != memory {
                (error.memory, error.kind) = (memory, Exhaustion::of(memory).name.into());
            }
            error.kind_inferred &= case.run.is_none_or(|run| runs[run].out_of_memory != Some(memory));
        }
        let mut gc = Run::all(runs);
        if let Some(run) = case.run.filter(|_| heap.is_some()) {
            let explaining = diagnosis.explanation.and_then(|explanation| explanation.suspect).map(|at| &judged[at]);
            gc[run].dumped_s = case.matched.and_then(|matched| matched.uptime_s);
            reword(&mut gc[run], ruling.run_verdict, explaining, diagnosis.subject.is_some());
        }
        let conclusion = Conclusion {
            diagnosis: &diagnosis,
            suspects: &judged,
            dump: heap.as_ref(),
            runs: &gc,
            run: case.run.map(|run| &gc[run]),
            matched: case.matched,
            observations,
            process: case.evidence.process.as_ref(),
        };
        let appendix = newest.filter(|_| appendix).map(|heap| Appendix {
            dominators: Dominators::of(heap, None, 30, 6),
            finalizers: Finalizers::of(heap, top),
            threads: Threads::of(heap, if top == usize::MAX { top } else { top.min(MOST_THREADS) }),
            waste: Waste::of(heap, top, show_values),
        });
        let in_words = conclusion.in_words();
        let subject = diagnosis.subject.map(|at| &suspects.all[at]);
        let advice = match diagnosis.subject.map(|at| judged[at].worded()) {
            _ if diagnosis.cause.is_some() => None,
            Some(subject) => Some((subject.advice_label(), subject.advice)),
            None if heap.is_none() && observations.is_empty() && diagnosis.outcome != Outcome::Undecided => {
                conclusion.run.map(|run| ("Next", run.advice.clone()))
            }
            None => None,
        };
        let mut report = Self {
            schema: 1,
            advice: advice.filter(|(_, advice)| !in_words.contains(advice)),
            conclusion: in_words,
            verdict: conclusion.verdict(),
            memory: process::rows(case.evidence.process.as_ref(), usage),
            process: case.evidence.process.as_ref().map(|process| Whole::of(process, usage)),
            suspects: diagnosis.ranking.iter().take(top).map(|&at| judged[at].worded()).collect(),
            watch: observations.iter().find_map(|observation| observation.watch.as_ref()).map(watch::Summary::of),
            files: Files::of(heaps, &gc, case.run.map(|run| &gc[run]), observations),
            heap,
            gc,
            next: Vec::new(),
            appendix,
            found_leak: ruling.found_leak,
            own_run: case.run,
            courses: Courses::of(observations, subject, suspects.footprint.as_ref()),
        };
        if let Some(heap) = newest {
            report.next = report.commands(&heap.path, older.map(|older| &*older.path), work_dir);
        }
        report
    }

    /// Most suspect first.
    pub fn suspects(&self) -> &[Worded] {
        &self.suspects
    }

    /// For `--fail-on-leak`.
    pub fn found_leak(&self) -> bool {
        self.found_leak
    }

    fn commands(&self, dump: &Path, older: Option<&Path>, work_dir: Option<&Path>) -> Vec<String> {
        let file = |path: &Path| quoted(&path.display().to_string());
        let dump = file(dump);
        let mut commands = match self.suspects.iter().find_map(|suspect| Some((suspect, suspect.address.as_ref()?))) {
            Some((first, address)) => {
                let mut commands =
                    ["object", "dominators", "paths"].map(|command| format!("{command} {dump} {address}")).to_vec();
                commands.extend(
                    first
                        .contents
                        .iter()
                        .find(|held| !is_platform_name(&held.class) && !held.class.ends_with("[]"))
                        .map(|held| format!("paths {dump} {}", quoted(&held.class))),
                );
                commands.push(match first.kind {
                    Kind::ClassLoader | Kind::GeneratedClasses => format!("loaders {dump}"),
                    Kind::FinalizerBacklog => format!("finalizers {dump}"),
                    _ => format!("threads {dump}"),
                });
                commands
            }
            None => ["histogram", "dominators", "threads", "waste"].map(|command| format!("{command} {dump}")).to_vec(),
        };
        commands.extend(older.map(|older| format!("compare {} {dump}", file(older))));
        let work_dir = work_dir.map_or(String::new(), |folder| format!(" --work-dir {}", file(folder)));
        commands.into_iter().map(|command| format!("rjvm-analyze {command}{work_dir}")).collect()
    }
}

/// What a dump adds to its run's verdict. `explaining` is the suspect that the run's growth was put down to.
fn reword(run: &mut Run, revised: Option<gclog::Verdict>, explaining: Option<&Judged>, has_subject: bool) {
    if let Some(verdict) = revised {
        let whose = match explaining.map(|suspect| suspect.standing) {
            Some(Standing::Request) => "one running request's",
            Some(Standing::Accepted) => "an accepted holder's",
            _ => "that of data within its bound",
        };
        run.figures.verdict = verdict;
        run.evidence += &format!(" The dump shows that this growth is {whose}.");
        run.advice = "The dump's suspects say what to do.".into();
    } else if run.verdict == gclog::Verdict::Leak && has_subject {
        // The log's own advice is to take a dump.
        run.advice = "A higher limit only delays the failure. The dump's suspects show what holds the memory.".into();
    }
}

/// As one word of a shell.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "._/-+:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The top of a stack, on to the application's first frame if that is further down.
fn stack(page: &mut Document, frames: &[Frame]) {
    let own = frames.iter().position(|frame| frame.is_application()).unwrap_or(0);
    let shown = |at: usize| at < 2 || (own..own + 3).contains(&at) || (own == 0 && at < 5);
    let line = |(at, frame)| if shown(at) { Some(format!("at {frame}")) } else { shown(at - 1).then(|| "...".into()) };
    page.lines(frames.iter().enumerate().filter_map(line));
}

fn overview(page: &mut Document, heap: &Overview) {
    let live = heap.reachability[&Reachability::Strong];
    let time = heap.time.as_ref().map_or(String::new(), |time| format!(", taken {time}"));
    let time = time + &heap.uptime_s.map_or(String::new(), |uptime| format!(", {} into the run", seconds(uptime)));
    let others = if heap.dumps_in_file > 1 {
        format!(" (it holds {} dumps: see --dump-number)", heap.dumps_in_file)
    } else {
        String::new()
    };
    let mut facts = vec![
        ("Dump", format!("{}{time}{others}", heap.file).into()),
        (
            "JVM",
            format!(
                "{}, {}",
                heap.java_version.as_deref().unwrap_or("unknown version"),
                count(heap.threads as u64, "thread")
            )
            .into(),
        ),
        ("Live heap", format!("{} in {}", bytes(live.bytes), count(live.objects, "object")).into()),
    ];
    facts.extend(heap.out_of_memory.as_ref().map(|error| {
        let inferred = if error.kind_inferred { " (inferred)" } else { "" };
        ("Error", format!("OutOfMemoryError: {}{inferred} in thread \"{}\"", error.kind, error.thread).into())
    }));
    page.add(Block::Facts(facts));
    heap.out_of_memory.iter().for_each(|error| stack(page, &error.stack));
}

fn suspect_heading(rank: usize, suspect: &Worded) -> String {
    format!("Suspect {rank}: {}", suspect.title)
}

fn suspects_side_by_side(page: &mut Document, suspects: &[Worded]) {
    let row = |(rank, suspect): (usize, &Worded)| {
        let heading = suspect_heading(rank, suspect);
        let holder = suspect.holder.clone().unwrap_or_default();
        [Cell::linked(heading.clone(), Link::Section(heading)), holder.into(), suspect.size.as_str().into()]
    };
    page.table(["Suspect", "Holder", "Size"], (1..).zip(suspects).map(row));
}

fn suspect(page: &mut Document, rank: usize, suspect: &Worded, uptime_s: Option<f64>) {
    page.heading(suspect_heading(rank, suspect));
    page.paragraph(&suspect.summary);
    page.blocks.extend(suspect.paths.iter().map(|path| views::path(path, suspect.holder.as_deref())));
    stack(page, &suspect.stack);
    views::sites(page, "Allocated at", &suspect.allocated_at[..suspect.allocated_at.len().min(3)], 2);
    views::sites(page, "Added at", &suspect.added_at[..suspect.added_at.len().min(2)], 1);
    page.blocks.extend(uptime_s.and_then(|uptime| charts::births(&suspect.births, uptime)));
    page.paragraph(format!("{}: {}", suspect.advice_label(), suspect.advice));
    views::classes(page, [">Bytes", "Contents"], &suspect.contents[..suspect.contents.len().min(5)]);
    page.lines(&suspect.values);
}

impl Report {
    /// The memory that the verdict is about, from the best source that followed it over time.
    fn leading_chart(&self) -> Option<Markup> {
        if self.verdict.cause.is_some() {
            return Some(charts::parts(&self.memory, self.process.as_ref()?));
        }
        let memory = self.verdict.memory.or(self.suspects.first().map(|first| first.memory)).unwrap_or_default();
        let logged = self.own_run.and_then(|at| charts::area(&self.gc[at], &self.gc, memory));
        let whole = self.process.as_ref().filter(|_| memory == MemoryKind::Native);
        logged
            .or_else(|| self.courses.chart(memory, &self.memory))
            .or_else(|| Some(charts::whole(&self.memory, whole?)))
    }
}

impl View for Report {
    fn show(&self, page: &mut Document) {
        if let Some(heap) = self.heap.as_ref().filter(|heap| !heap.damage.is_empty()) {
            let assumed = " Classes, threads and objects that nothing refers to were assumed to be roots. So garbage may look \
                           alive, paths may start too late, and sizes are only those of what could be read.";
            page.add(Block::Callout(format!(
                "Warning: {}{}",
                heap.damage.join(" "),
                if heap.roots_assumed { assumed } else { "" }
            )));
        }
        page.add(Block::Answer(Answer {
            conclusion: self.conclusion.clone(),
            advice: self.advice.clone(),
            is_alarm: matches!(self.verdict.kind, Outcome::Leak | Outcome::HeapTooSmall | Outcome::Spike)
                || self.found_leak
                || self.verdict.cause.is_some(),
            is_all_clear: self.verdict.kind == Outcome::NoLeak,
        }));
        // With one run alone, its own section follows at once.
        let has_more_than_logs = self.heap.is_some() || self.process.is_some() || !self.suspects.is_empty();
        if has_more_than_logs || self.gc.len() > 1 {
            page.figure(|| self.leading_chart().unwrap_or_default());
        }
        if let Some(heap) = &self.heap {
            overview(page, heap);
        }
        if page.is_page && self.suspects.len() > 1 {
            suspects_side_by_side(page, &self.suspects);
        }
        for (rank, found) in (1..).zip(&self.suspects) {
            suspect(page, rank, found, self.heap.as_ref().and_then(|heap| heap.uptime_s));
        }
        if page.is_page {
            if has_more_than_logs {
                self.verdict.show_evidence(page);
            }
            self.courses.show(&self.memory, page);
        }
        if let Some(process) = &self.process {
            // What leaks would be counted as the room that the process needs.
            let leaks_outside = self.verdict.kind == Outcome::Leak
                && self.suspects.first().is_some_and(|first| first.memory != MemoryKind::Heap);
            process.show(&self.memory, self.verdict.cause.is_some() || leaks_outside, page);
        } else if page.is_page && has_more_than_logs {
            process::show_parts_alone(&self.memory, page);
        }
        if let Some(heap) = &self.heap {
            page.heading("The heap");
            if let Some(appendix) = &self.appendix {
                page.figure(|| charts::treemap(&appendix.dominators));
            }
            let scopes = heap.reachability.iter().map(|(level, amount)| {
                [
                    number(amount.objects).into(),
                    bytes(amount.bytes).into(),
                    Cell::linked(level.name(), Link::Reachability(*level)),
                ]
            });
            page.table([">Objects", ">Bytes", "Reachability"], scopes);
            views::classes(page, [">Bytes", "Strongly reachable class"], &heap.classes);
            if self.appendix.is_none() {
                page.paragraph(format!(
                    "Finalizers: {} registered, {} queued.",
                    number(heap.finalizers.registered),
                    number(heap.finalizers.queued)
                ));
            }
        }
        gc::show(&self.gc, self.own_run.map(|at| self.gc[at].run), page);
        if let Some(appendix) = &self.appendix {
            page.heading("Finalizers");
            appendix.finalizers.show(page);
            page.heading("Threads");
            appendix.threads.show(page);
            page.heading("Waste");
            appendix.waste.show(page);
        }
        self.files.show(page);
        if !self.next.is_empty() {
            page.heading("Go deeper");
            page.lines(&self.next);
        }
    }
}

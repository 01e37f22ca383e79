//! The leak report: one conclusion from dumps and logs, and the evidence for it.

use std::path::Path;

use serde::Serialize;

use super::charts;
use super::conclusion::{Evidence, Judgement};
use super::document::{Block, Document};
use super::units::{bytes, count, number, seconds};
use super::views::{self, View};
use crate::analysis::dominators::Dominators;
use crate::analysis::finalizers::Finalizers;
use crate::analysis::overview::Overview;
use crate::analysis::threads::Threads;
use crate::analysis::waste::Waste;
use crate::dump::classes::is_platform_name;
use crate::gclog::{self, RunReport, Verdict};
use crate::graph::model::{Frame, Reachability};
use crate::heap::Heap;
use crate::leaks::{self, Kind, Suspect};

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    pub conclusion: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Judgement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<Overview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspects: Option<Vec<Suspect>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gc: Vec<RunReport>,
    /// Commands that go deeper.
    pub next: Vec<String>,
    #[serde(skip)]
    appendix: Option<Appendix>,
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
    /// `heaps` are dumps of one program, oldest first. The newest is reported on.
    pub fn new(heaps: &[&Heap], gc: Vec<RunReport>, work_dir: Option<&Path>, extent: Extent) -> Self {
        let Extent { top, show_values, appendix } = extent;
        let (newest, older) = (heaps.last().copied(), heaps.first().copied().filter(|_| heaps.len() > 1));
        let (heap, mut suspects) = newest
            .map(|heap| rayon::join(|| Overview::of(heap, top), || leaks::suspects(heap, older, show_values)))
            .unzip();
        suspects.iter_mut().for_each(|suspects| suspects.truncate(top));
        let appendix = newest.filter(|_| appendix).map(|heap| Appendix {
            dominators: Dominators::of(heap, None, 30, 6),
            finalizers: Finalizers::of(heap, top),
            threads: Threads::of(heap, top.min(5)),
            waste: Waste::of(heap, top, show_values),
        });
        let (conclusion, verdict, next) = Default::default();
        let mut report = Self { schema: 1, conclusion, verdict, heap, suspects, gc, next, appendix };
        report.verdict = report.evidence().map(|evidence| evidence.judgement());
        report.conclusion = report.evidence().map_or_else(|| gclog::conclusion(&report.gc), |all| all.in_words());
        let dumped_run =
            report.verdict.as_ref().and_then(|verdict| verdict.run).filter(|_| !report.suspects().is_empty());
        // The log's own advice is to take a dump.
        for run in
            report.gc.iter_mut().filter(|run| run.old_gen.verdict == Verdict::Leak && Some(run.run) == dumped_run)
        {
            run.advice =
                "A larger heap only delays the failure. The dump's suspects show what holds the memory.".into();
        }
        report.next = newest
            .map(|heap| report.commands(&heap.path, older.map(|older| &*older.path), work_dir))
            .unwrap_or_default();
        report
    }

    fn suspects(&self) -> &[Suspect] {
        self.suspects.as_deref().unwrap_or_default()
    }

    fn evidence(&self) -> Option<Evidence<'_>> {
        Some(Evidence::new(self.heap.as_ref()?, self.suspects(), &self.gc))
    }

    /// For `--fail-on-leak`.
    pub fn found_leak(&self) -> bool {
        self.gc.iter().any(|run| run.verdict == Verdict::Leak) || self.evidence().is_some_and(|all| all.shows_leak())
    }

    fn commands(&self, dump: &Path, older: Option<&Path>, work_dir: Option<&Path>) -> Vec<String> {
        let file = |path: &Path| quoted(&path.display().to_string());
        let dump = file(dump);
        let mut commands = match self.suspects().first() {
            Some(first) => {
                let mut commands = ["object", "dominators", "paths"]
                    .map(|command| format!("{command} {dump} {}", first.address))
                    .to_vec();
                commands.extend(
                    first
                        .contents
                        .iter()
                        .find(|held| !is_platform_name(&held.class) && !held.class.ends_with("[]"))
                        .map(|held| format!("paths {dump} {}", quoted(&held.class))),
                );
                commands.push(match first.kind {
                    Kind::ClassLoader => format!("loaders {dump}"),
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

fn suspect(page: &mut Document, rank: usize, suspect: &Suspect, uptime_s: Option<f64>) {
    page.heading(format!("Suspect {rank}: {}", suspect.title()));
    page.paragraph(&suspect.summary);
    page.blocks.extend(suspect.paths.iter().map(|path| views::path(path, suspect.holder.as_deref())));
    stack(page, &suspect.stack);
    views::sites(page, &suspect.allocated_at[..suspect.allocated_at.len().min(3)], 2);
    page.blocks.extend(uptime_s.and_then(|uptime| charts::births(&suspect.births, uptime)));
    page.paragraph(format!("Fix: {}", suspect.advice));
    views::classes(page, [">Bytes", "Contents"], &suspect.contents[..suspect.contents.len().min(5)]);
    page.lines(&suspect.values);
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
        page.add(Block::Callout(self.conclusion.clone()));
        if let Some(heap) = &self.heap {
            overview(page, heap);
            (1..).zip(self.suspects()).for_each(|(rank, found)| suspect(page, rank, found, heap.uptime_s));
            page.heading("The heap");
            page.blocks.extend(
                self.appendix.as_ref().map(|appendix| Block::Figure(charts::treemap(&appendix.dominators), Vec::new())),
            );
            let scopes = heap.reachability.iter().map(|(level, amount)| {
                [number(amount.objects).into(), bytes(amount.bytes).into(), level.name().into()]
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
        gclog::show(&self.gc, page, charts::gc);
        if let Some(appendix) = &self.appendix {
            page.heading("Finalizers");
            appendix.finalizers.show(page);
            page.heading("Threads");
            appendix.threads.show(page);
            page.heading("Waste");
            appendix.waste.show(page);
        }
        if !self.next.is_empty() {
            page.heading("Go deeper");
            page.lines(&self.next);
        }
    }
}

//! What the report says of GC logs.

mod chart;
mod names;
mod units;
mod wording;

use std::ops::Deref;

use maud::Markup;
use serde::Serialize;

use super::charts;
use super::document::{Block, Cell, Document, Link};
use crate::diagnosis::runs::by_urgency;
use crate::evidence::{MemoryKind, Source};
use crate::gclog::{Collector, MaxHeapSource, RunReport, Sample, Verdict};
use crate::units::{bytes as size, count, number};
pub use wording::time_left;

/// Of several runs, the worst few are open on a page, and this many have charts, so that it stays small.
const MOST_OPEN: usize = 3;
const MOST_DRAWN: usize = 60;

/// A run's figures, with its verdict in words.
#[derive(Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub figures: RunReport,
    /// Why, in a sentence.
    pub evidence: String,
    /// What to do next.
    pub advice: String,
    /// What tells its log from those of the other runs.
    #[serde(skip)]
    pub name: String,
    /// The uptime at which the dump was taken, if that was in this run.
    #[serde(skip)]
    pub dumped_s: Option<f64>,
}

impl Deref for Run {
    type Target = RunReport;

    fn deref(&self) -> &RunReport {
        &self.figures
    }
}

impl Run {
    pub fn all(runs: Vec<RunReport>) -> Vec<Self> {
        let run = |(name, figures)| {
            let (evidence, advice) = wording::of(&figures);
            Self { figures, evidence, advice, name, dumped_s: None }
        };
        names::of(&runs).into_iter().zip(runs).map(run).collect()
    }

    /// Its name in brackets, unless all runs are of one log.
    pub fn told_from(&self, all: &[Self]) -> String {
        let is_telling = all.iter().any(|other| other.files != self.files || other.container != self.container);
        if is_telling { format!(" ({})", self.name) } else { String::new() }
    }

    fn heading(&self, is_alone: bool) -> String {
        let number = if is_alone { String::new() } else { format!(", run {}", self.run) };
        let what = if self.source == Source::Log { "GC log" } else { "Recorded collections" };
        let container =
            self.container.as_ref().filter(|_| !is_alone).map_or(String::new(), |name| format!("{name} in "));
        format!("{what}{number}: {container}{}", files(self))
    }
}

/// The worst comes first. `own` is the number of the run that the conclusion rests on.
pub fn show(runs: &[Run], own: Option<usize>, page: &mut Document) {
    let mut runs: Vec<&Run> = runs.iter().collect();
    runs.sort_by_key(|run| Some(run.run) != own);
    runs.sort_by(|a, b| by_urgency(a, b));
    if runs.len() > 1 {
        page.heading(format!("GC logs of {} JVM runs", runs.len()));
        side_by_side(&runs, page);
        page.figure(|| charts::outlines(&runs[..runs.len().min(MOST_DRAWN)]));
        if page.is_page && runs.len() > MOST_DRAWN {
            page.paragraph(format!("The worst {MOST_DRAWN} have charts. For those of another, analyze its log alone."));
        }
    }
    for (rank, &run) in runs.iter().enumerate() {
        let (heading, is_own) = (run.heading(runs.len() == 1), Some(run.run) == own);
        page.add(if rank < MOST_OPEN || is_own { Block::Heading(heading) } else { Block::FoldedHeading(heading) });
        page.paragraph(format!("Verdict: {}, because {}", run.verdict.title(), run.evidence));
        let drawn = if page.is_page && (rank < MOST_DRAWN || is_own) { charts::run(run) } else { Markup::default() };
        page.add(Block::Figure(drawn, chart::chart(run).unwrap_or_default().lines().map(Cell::from).collect()));
        page.paragraph(&run.advice);
        growing_sites(run, page);
        page.add(overview(run));
        page.blocks.extend(over_time(run));
        pauses(run, page);
        for failure in &run.failures {
            let cost = if failure.total_s > 0.0 {
                format!(", {} in all", units::seconds(failure.total_s))
            } else {
                String::new()
            };
            let first = failure.first_s.map_or(String::new(), |first| format!(", first at {}", units::seconds(first)));
            page.paragraph(format!(
                "{}: {}{cost}{first}. {}",
                failure.title,
                count(failure.count, "time"),
                failure.advice
            ));
        }
        if run.unread.lines > 0 {
            let lines = count(run.unread.lines, "GC line");
            page.paragraph(format!("Not understood, and left out of the figures: {lines}, such as"));
            page.lines(&run.unread.examples);
        }
    }
}

fn growing_sites(run: &RunReport, page: &mut Document) {
    let Some(first) = run.growing_sites.first() else { return };
    let until = first.uptime_s.map_or(String::new(), |uptime| format!(" up to {}", units::seconds(uptime)));
    page.paragraph(format!("The sites whose live objects grew most in the {}{until}:", units::seconds(first.over_s)));
    let rows = run.growing_sites.iter().map(|site| {
        let growth = format!("+{}", size(site.growth_bytes));
        [growth, size(site.live_bytes), number(site.objects), site.frame.clone()].map(Cell::from)
    });
    page.table([">Growth", ">Live", ">Objects", "Allocated at"], rows);
}

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("-".to_owned(), show)
}

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

fn files(run: &RunReport) -> String {
    match run.files.as_slice() {
        [first, rest @ ..] if !rest.is_empty() => {
            format!("{first} and {}", count(rest.len() as u64, "later file"))
        }
        files => files.concat(),
    }
}

fn side_by_side(runs: &[&Run], page: &mut Document) {
    let row = |run: &&Run| {
        let area = if run.memory == MemoryKind::Metaspace { " (Metaspace)" } else { "" };
        let exhaustion = run.deciding_trend().exhaustion_s.filter(|_| run.verdict == Verdict::Leak);
        [
            run.run.to_string().into(),
            Cell::linked(&run.name, Link::Section(run.heading(false))),
            format!("{}{area}", run.verdict.title()).into(),
            or_dash(exhaustion, time_left).into(),
            or_dash(run.collector, |collector| collector.title().to_owned()).into(),
            or_dash(run.from_s.zip(run.to_s), |(from, to)| units::seconds(to - from)).into(),
            or_dash(run.old_gen.steady_bytes.or(run.old_gen.floor.last().map(|point| point.live_bytes)), size).into(),
            or_dash(run.max_heap_bytes, size).into(),
            number(run.pauses).into(),
            number(run.full_gcs).into(),
            units::seconds(run.max_pause_s).into(),
            or_dash(run.throughput, percent).into(),
        ]
    };
    let titles = [
        ">Run",
        "Log",
        "Verdict",
        ">Time left",
        "Collector",
        ">Length",
        ">Live",
        ">Max heap",
        ">Pauses",
        ">Full",
        ">Longest",
        ">Throughput",
    ];
    page.table(titles, runs.iter().map(row));
}

fn overview(run: &RunReport) -> Block {
    let source = match run.max_heap_source {
        Some(MaxHeapSource::LargestCapacity) => {
            " (the largest capacity seen, as the log doesn't say; set it with --max-heap)"
        }
        Some(MaxHeapSource::Option) => " (from --max-heap)",
        _ => "",
    };
    let started = run.started.as_ref().map_or(String::new(), |date| format!(", counted from {date}"));
    let span = |(from, to)| format!("{} to {}{started}", units::seconds(from), units::seconds(to));
    let per_second = |bytes: f64| format!("{}/s", units::bytes(bytes));
    let metaspace = run.metaspace.as_ref().filter(|trend| trend.verdict != Verdict::Inconclusive);
    let metaspace = metaspace
        .and_then(|trend| Some(format!("{}, at {}", trend.verdict.title(), size(trend.floor.last()?.live_bytes))));
    let facts = [
        ("Collector", Some(run.collector.map_or("not named in the log", Collector::title).to_owned())),
        ("Maximum heap", run.max_heap_bytes.map(|bytes| size(bytes) + source)),
        ("Time", run.from_s.zip(run.to_s).map(span)),
        ("Throughput", run.throughput.map(percent)),
        ("Allocation", run.allocation_bytes_per_s.map(per_second)),
        ("Promotion", run.promotion_bytes_per_s.map(per_second)),
        ("Metaspace", metaspace),
    ];
    Block::Facts(facts.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect())
}

/// Each area at five moments of the run.
fn over_time(run: &RunReport) -> Option<Block> {
    let last = run.series.len().checked_sub(1)?;
    let mut picks: Vec<usize> = (0..5).map(|step| last * step / 4).collect();
    picks.dedup();
    type Area = (&'static str, fn(&Sample) -> Option<u64>);
    let areas: [Area; 6] = [
        ("Young, before", |sample| sample.young_before_bytes),
        ("Young, after", |sample| sample.young_after_bytes),
        ("Old, after", |sample| sample.old_after_bytes),
        ("Heap, after", |sample| Some(sample.heap_after_bytes)),
        ("Heap capacity", |sample| sample.heap_capacity_bytes),
        ("Metaspace", |sample| sample.metaspace_bytes),
    ];
    let times = picks.iter().map(|&index| format!(">{}", or_dash(run.series[index].uptime_s, units::seconds)));
    let logged = areas.into_iter().filter(|(_, value)| run.series.iter().any(|sample| value(sample).is_some()));
    let rows = logged.map(|(title, value)| {
        let sizes = picks.iter().map(|&index| or_dash(run.series[..=index].iter().rev().find_map(value), size).into());
        [Cell::from(title)].into_iter().chain(sizes).collect()
    });
    Some(Block::Table(["Collection at".to_owned()].into_iter().chain(times).collect(), rows.collect()))
}

fn pauses(run: &RunReport, page: &mut Document) {
    let rows = run.pause_groups.iter().enumerate().filter_map(|(index, group)| {
        // A kind with one cause needs one row.
        let next = run.pause_groups.get(index + 1);
        let repeated =
            group.cause.is_none() && next.is_some_and(|next| next.cause.is_some() && next.count == group.count);
        let [total, median, p90, p99, longest] =
            [group.total_s, group.p50_s, group.p90_s, group.p99_s, group.max_s].map(units::seconds);
        let (kind, cause) = (group.kind.replace('_', " "), group.cause.clone().unwrap_or_default());
        (group.count > 0 && !repeated)
            .then(|| [kind, cause, number(group.count), total, median, p90, p99, longest].map(Cell::from))
    });
    page.table(["Pauses", "Cause", ">Count", ">Total", ">Median", ">90%", ">99%", ">Longest"], rows);
}

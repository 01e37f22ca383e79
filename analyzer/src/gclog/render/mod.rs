//! Reports as text and as Markdown. Both are written from one list of blocks.

mod chart;
pub(super) mod units;

use std::fmt::Write;

use super::event::Collector;
use super::report::{MaxHeapSource, RunReport, Sample, Verdict};

enum Block {
    Heading(String),
    Paragraph(String),
    Bullets(Vec<String>),
    Verbatim(String),
    /// The first row is the header. The first `words` columns are set to the left, the rest to the right.
    Table {
        words: usize,
        rows: Vec<Vec<String>>,
    },
}

/// The answer in one sentence: the verdict of the run that is worst off, the latest among equals.
pub fn conclusion(runs: &[RunReport]) -> String {
    let Some(worst) = runs.iter().rev().min_by_key(|run| run.verdict as u8) else { return String::new() };
    let lead = match worst.verdict {
        Verdict::Leak => "a leak",
        Verdict::HeapTooSmall => "too small a heap",
        Verdict::WarmingUp => "a program that is still warming up",
        Verdict::Steady => "a steady state",
        Verdict::Inconclusive => "too little for a verdict",
    };
    let subject = if runs.len() == 1 {
        "The GC log".to_owned()
    } else {
        format!("Of {} JVM runs, run {}", runs.len(), worst.run)
    };
    format!("{subject} shows {lead}: {}", worst.evidence)
}

pub fn text(runs: &[RunReport]) -> String {
    let wrap = |text: &str, first, rest| {
        let options = textwrap::Options::new(100).initial_indent(first).subsequent_indent(rest).break_words(false);
        textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
    };
    let render = |block| match block {
        Block::Heading(title) => format!("{title}\n{}\n", "=".repeat(title.chars().count().min(100))),
        Block::Paragraph(text) => wrap(&text, "", ""),
        Block::Bullets(items) => items.iter().map(|item| wrap(item, "- ", "  ")).collect(),
        Block::Verbatim(text) => text,
        Block::Table { words, rows } => {
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
            let line = |row: &Vec<String>| {
                let mut line = String::new();
                for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                    let _ = if column < words {
                        write!(line, "  {cell:<width$}")
                    } else {
                        write!(line, "  {cell:>width$}")
                    };
                }
                line.trim_end().to_owned() + "\n"
            };
            rows.iter().map(line).collect()
        }
    };
    blocks(runs).into_iter().map(render).collect::<Vec<_>>().join("\n")
}

pub fn markdown(runs: &[RunReport]) -> String {
    let escape = |text: &str| {
        text.chars()
            .flat_map(|c| "\\`*_[]<>|&#~".contains(c).then_some('\\').into_iter().chain([c]))
            .collect::<String>()
    };
    let render = |block| match block {
        Block::Heading(title) => format!("## {}\n", escape(&title)),
        Block::Paragraph(text) => escape(&text) + "\n",
        Block::Bullets(items) => items.iter().map(|item| format!("- {}\n", escape(item))).collect(),
        // Every line is indented, so none can close the fence.
        Block::Verbatim(text) => format!("```text\n{text}```\n"),
        Block::Table { words, rows } => {
            let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
            let mut lines: Vec<_> =
                rows.iter().map(|row| line(row.iter().map(|cell| escape(cell)).collect())).collect();
            lines.insert(
                1,
                line((0..rows[0].len()).map(|column| if column < words { "---" } else { "--:" }.to_owned()).collect()),
            );
            lines.concat()
        }
    };
    blocks(runs).into_iter().map(render).collect::<Vec<_>>().join("\n")
}

fn blocks(runs: &[RunReport]) -> Vec<Block> {
    let mut blocks = Vec::new();
    if runs.len() > 1 {
        blocks.extend([Block::Heading(format!("GC logs of {} JVM runs", runs.len())), side_by_side(runs)]);
    }
    for run in runs {
        let number = if runs.len() > 1 { format!(", run {}", run.run) } else { String::new() };
        blocks.push(Block::Heading(format!("GC log{number}: {}", files(run))));
        blocks.push(Block::Paragraph(format!("Verdict: {}, because {}", run.verdict.title(), run.evidence)));
        blocks.extend(chart::chart(run).map(Block::Verbatim));
        blocks.push(Block::Paragraph(run.advice.clone()));
        blocks.push(Block::Bullets(overview(run)));
        blocks.extend([over_time(run), pauses(run), failures(run)].into_iter().flatten());
        if run.unread.lines > 0 {
            let lines = units::count(run.unread.lines, "GC line");
            blocks.push(Block::Paragraph(format!("Not understood, and left out of the figures: {lines}, such as")));
            blocks.push(Block::Verbatim(run.unread.examples.iter().map(|line| format!("    {line}\n")).collect()));
        }
    }
    blocks
}

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("-".to_owned(), show)
}

fn size(bytes: u64) -> String {
    units::bytes(bytes as f64)
}

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

fn header(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|&title| title.to_owned()).collect()
}

fn files(run: &RunReport) -> String {
    match run.files.as_slice() {
        [first, rest @ ..] if !rest.is_empty() => {
            format!("{first} and {}", units::count(rest.len() as u64, "later file"))
        }
        files => files.concat(),
    }
}

fn side_by_side(runs: &[RunReport]) -> Block {
    let row = |run: &RunReport| {
        vec![
            run.run.to_string(),
            run.files.first().and_then(|file| file.rsplit('/').next()).unwrap_or_default().to_owned(),
            or_dash(run.collector, |collector| collector.title().to_owned()),
            run.verdict.title().to_owned(),
            or_dash(run.from_s.zip(run.to_s), |(from, to)| units::seconds(to - from)),
            or_dash(run.old_gen.steady_bytes.or(run.old_gen.floor.last().map(|point| point.live_bytes)), size),
            or_dash(run.max_heap_bytes, size),
            run.pauses.to_string(),
            run.full_gcs.to_string(),
            units::seconds(run.max_pause_s),
            or_dash(run.throughput, percent),
        ]
    };
    let titles =
        ["Run", "Log", "Collector", "Verdict", "Length", "Live", "Max heap", "Pauses", "Full", "Longest", "Throughput"];
    Block::Table { words: 4, rows: [header(&titles)].into_iter().chain(runs.iter().map(row)).collect() }
}

fn overview(run: &RunReport) -> Vec<String> {
    let source = match run.max_heap_source {
        Some(MaxHeapSource::LargestCapacity) => {
            " (the largest capacity seen, as the log doesn't say; set it with --max-heap)"
        }
        Some(MaxHeapSource::Option) => " (from --max-heap)",
        _ => "",
    };
    let started = run.started.as_ref().map_or(String::new(), |date| format!(", counted from {date}"));
    let per_second = |bytes: f64| format!("{}/s", units::bytes(bytes));
    let metaspace = run.metaspace.as_ref().filter(|trend| trend.verdict != Verdict::Inconclusive);
    let lines = [
        Some(format!("Collector: {}", run.collector.map_or("not named in the log", Collector::title))),
        run.max_heap_bytes.map(|bytes| format!("Maximum heap: {}{source}", size(bytes))),
        run.from_s
            .zip(run.to_s)
            .map(|(from, to)| format!("Time: {} to {}{started}", units::seconds(from), units::seconds(to))),
        run.throughput.map(|share| format!("Throughput: {}", percent(share))),
        run.allocation_bytes_per_s.map(|rate| format!("Allocation: {}", per_second(rate))),
        run.promotion_bytes_per_s.map(|rate| format!("Promotion: {}", per_second(rate))),
        metaspace.map(|trend| {
            format!(
                "Metaspace: {}, at {}",
                trend.verdict.title(),
                or_dash(trend.floor.last(), |point| size(point.live_bytes))
            )
        }),
    ];
    lines.into_iter().flatten().collect()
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
    let row = |title: &str, cell: &dyn Fn(usize) -> String| {
        [title.to_owned()].into_iter().chain(picks.iter().map(|&index| cell(index))).collect()
    };
    let mut rows = vec![row("Collection at", &|index| or_dash(run.series[index].uptime_s, units::seconds))];
    for (title, value) in areas.into_iter().filter(|(_, value)| run.series.iter().any(|sample| value(sample).is_some()))
    {
        rows.push(row(title, &|index| or_dash(run.series[..=index].iter().rev().find_map(value), size)));
    }
    Some(Block::Table { words: 1, rows })
}

fn pauses(run: &RunReport) -> Option<Block> {
    let mut rows = vec![header(&["Pauses", "Cause", "Count", "Total", "Median", "90%", "99%", "Longest"])];
    for (index, group) in run.pause_groups.iter().enumerate() {
        // A kind with one cause needs one row.
        if run
            .pause_groups
            .get(index + 1)
            .is_some_and(|next| group.cause.is_none() && next.cause.is_some() && next.count == group.count)
        {
            continue;
        }
        let mut row =
            vec![group.kind.replace('_', " "), group.cause.clone().unwrap_or_default(), group.count.to_string()];
        row.extend([group.total_s, group.p50_s, group.p90_s, group.p99_s, group.max_s].map(units::seconds));
        rows.push(row);
    }
    (run.pauses > 0).then_some(Block::Table { words: 2, rows })
}

fn failures(run: &RunReport) -> Option<Block> {
    let items = run.failures.iter().map(|failure| {
        let cost =
            if failure.total_s > 0.0 { format!(", {} in all", units::seconds(failure.total_s)) } else { String::new() };
        let first = failure.first_s.map_or(String::new(), |first| format!(", first at {}", units::seconds(first)));
        format!("{}: {}{cost}{first}. {}", failure.title, units::count(failure.count, "time"), failure.advice)
    });
    (!run.failures.is_empty()).then(|| Block::Bullets(items.collect()))
}

//! What a GC log shows. Limits, trends and phases are the verdict's own figures: nothing is fitted here.

use maud::{Markup, html};

use super::plot::{Mark, Mood, Phase, Plot, Series, Stroke, Unit};
use super::{BLUE, GOLD, GREEN, GREY, ORANGE, PINK, VIOLET};
use crate::evidence::MemoryKind;
use crate::gclog::{Basis, FloorPoint, MaxHeapSource, RunReport, Sample, Trend, Verdict};
use crate::report::gc::{Run, time_left};
use crate::trend::slope::Point;
use crate::units::{bytes, rate};

/// Rates are taken over this many stretches of a run, which evens out single collections.
const STRETCHES: usize = 100;

/// Where a log has no times, what the program has allocated is its clock.
fn clock(run: &RunReport, uptime_s: Option<f64>, allocated_bytes: f64) -> Option<f64> {
    if run.to_s.is_some() { uptime_s } else { Some(allocated_bytes) }
}

fn samples(run: &RunReport, value: impl Fn(&Sample) -> Option<f64>) -> Vec<Point> {
    run.series
        .iter()
        .filter_map(|sample| clock(run, sample.uptime_s, sample.allocated_bytes).zip(value(sample)))
        .collect()
}

fn sizes(run: &RunReport, size: fn(&Sample) -> Option<u64>) -> Vec<Point> {
    samples(run, |sample| Some(size(sample)? as f64))
}

fn plot(run: &RunReport, title: &str, up: Unit, series: Vec<Series>) -> Plot {
    match run.to_s {
        Some(_) => Plot::new(title, up, series),
        None => Plot { across: Unit::Bytes, ..Plot::new(format!("{title}, by bytes allocated"), up, series) },
    }
}

/// The heap or Metaspace, with all that the verdict says of it.
fn area_plot(run: &Run, memory: MemoryKind) -> Plot {
    let metaspace = run.metaspace.as_ref().filter(|_| memory == MemoryKind::Metaspace);
    let (title, after, limit_name, limit) = if metaspace.is_some() {
        ("Metaspace", sizes(run, |sample| sample.metaspace_bytes), "its limit", run.max_metaspace_bytes)
    } else {
        let is_stated = run.max_heap_source != Some(MaxHeapSource::LargestCapacity);
        let limit_name = if is_stated { "maximum heap" } else { "largest capacity seen" };
        ("The heap", sizes(run, |sample| Some(sample.heap_after_bytes)), limit_name, run.max_heap_bytes)
    };
    let trend = metaspace.unwrap_or(&run.old_gen);
    let mut series = vec![
        Series::new("after each collection", GREY, Stroke::Thin, after),
        Series::new("live data", BLUE, Stroke::Bold, live_data(run, trend)),
    ];
    series.extend(fitted(run, trend, limit));
    let untimed = "The log has no timestamps, so it gives no rate and no time left. Write the next one with \
                   -Xlog:gc*:file=gc.log:uptime (Java 8: -XX:+PrintGCTimeStamps).";
    Plot {
        limit: limit.map(|limit| Mark { name: limit_name.into(), at: limit as f64 }),
        moment: run.dumped_s.map(|at| Mark { name: "the dump".into(), at }),
        phases: phases(run, trend, metaspace.is_none()),
        note: run.to_s.is_none().then(|| untimed.into()),
        ..plot(run, title, Unit::Bytes, series)
    }
}

fn live_data(run: &RunReport, trend: &Trend) -> Vec<Point> {
    let estimate =
        |point: &FloorPoint| Some((clock(run, point.uptime_s, point.allocated_bytes)?, point.live_bytes as f64));
    let mut points: Vec<Point> = trend.floor.iter().filter_map(estimate).collect();
    // The calm after a burst is known from what every collection left, and may have no estimate of its own.
    if let Some(since) = trend.level_since_s.filter(|_| trend.basis == Basis::BurstPassed) {
        points.retain(|&(time, _)| time < since);
        points
            .extend(sizes(run, |sample| Some(sample.heap_after_bytes)).into_iter().filter(|&(time, _)| time >= since));
    }
    points
}

/// A leak's line, on to where it meets the limit, or the level of what is steady.
fn fitted(run: &RunReport, trend: &Trend, limit: Option<u64>) -> Option<Series> {
    let end = run.to_s?;
    if let Some(level) = trend.steady_bytes {
        let line = [trend.level_since_s.or(run.from_s)?, end].map(|time| (time, level as f64));
        return Some(Series::new(format!("level, {}", bytes(level)), ORANGE, Stroke::Trend, line.into()));
    }
    let fit = trend.fit.filter(|_| trend.verdict == Verdict::Leak)?;
    let (line, limit) = (fit.line, limit.map_or(f64::INFINITY, |limit| limit as f64));
    let until = fit.until_s.min((limit - line.intercept) / line.slope);
    let began = trend.growth_began_s?.max(-line.intercept / line.slope);
    let mut points = vec![(began, line.at(began)), (until, line.at(until))];
    if trend.exhaustion_s.is_some_and(|[_, latest]| latest > 0.0) {
        points.extend([(end, fit.end_bytes), (end + (limit - fit.end_bytes) / line.slope, limit)]);
    }
    Some(Series::new(format!("trend, {}", rate(line.slope)), ORANGE, Stroke::Trend, points))
}

fn phases(run: &RunReport, trend: &Trend, is_heap: bool) -> Vec<Phase> {
    let Some((start, end)) = run.from_s.zip(run.to_s) else { return Vec::new() };
    let phase = |name: &str, mood, from, to| Phase { name: name.into(), mood, from, to };
    let thrashing = run.thrashing_since_s.filter(|_| is_heap);
    let until = thrashing.unwrap_or(end);
    let mut phases = match (trend.verdict, trend.basis, trend.level_since_s) {
        (Verdict::Leak, ..) => vec![phase("growth", Mood::Rising, trend.growth_began_s.unwrap_or(start), until)],
        (Verdict::WarmingUp, Basis::Load, _) => vec![phase("rising with the load", Mood::Rising, start, until)],
        (Verdict::WarmingUp, ..) => vec![phase("warming up", Mood::Rising, start, until)],
        (Verdict::Steady, Basis::BurstPassed, Some(since)) => {
            vec![phase("burst", Mood::Rising, start, since), phase("level", Mood::Calm, since, until)]
        }
        (Verdict::Steady, _, Some(since)) => vec![phase("level", Mood::Calm, since, until)],
        (Verdict::HeapTooSmall, Basis::Shape, since) => {
            vec![phase("too little room", Mood::Full, since.unwrap_or(start), until)]
        }
        _ => Vec::new(),
    };
    let name = if trend.verdict == Verdict::Leak { "growth and thrashing" } else { "thrashing" };
    phases.extend(thrashing.map(|since| phase(name, Mood::Full, since, end)));
    if let Some([soonest, latest]) = trend.exhaustion_s.filter(|&[_, latest]| latest > 0.0) {
        phases.push(phase(
            &format!("full in {}", time_left([soonest, latest])),
            Mood::Full,
            end + soonest,
            end + latest,
        ));
    }
    phases
}

/// None where the log has too few collections, or doesn't follow that memory.
pub fn area(run: &Run, all: &[Run], memory: MemoryKind) -> Option<Markup> {
    let is_logged = memory == MemoryKind::Heap || (memory == MemoryKind::Metaspace && run.metaspace.is_some());
    let mut plot = Some(area_plot(run, memory)).filter(|plot| is_logged && !plot.is_empty())?;
    if all.len() > 1 {
        plot.title += &format!(", in run {}{}", run.run, run.told_from(all));
    }
    Some(plot.draw())
}

/// The memory that the verdict is about, and under it the rest of what the log shows.
pub fn run(run: &Run) -> Markup {
    let main = area_plot(run, run.memory);
    if main.is_empty() {
        return html! { p.note { "There is no chart, since that takes the sizes after two collections." } };
    }
    let other = match run.memory {
        MemoryKind::Metaspace => Some(MemoryKind::Heap),
        _ => run.metaspace.as_ref().filter(|trend| trend.verdict == Verdict::Leak).map(|_| MemoryKind::Metaspace),
    };
    let capacities = vec![
        Series::new("old generation", GREEN, Stroke::Thin, sizes(run, |sample| sample.old_after_bytes)),
        Series::new("its capacity", GREEN, Stroke::Dotted, sizes(run, |sample| sample.old_capacity_bytes)),
        Series::new("the heap's capacity", GREY, Stroke::Dotted, sizes(run, |sample| sample.heap_capacity_bytes)),
    ];
    let pauses = Series::new("longest pause", PINK, Stroke::Thin, samples(run, |sample| Some(sample.max_pause_s)));
    let rates = vec![
        Series::new("allocation", VIOLET, Stroke::Thin, per_second(run, |sample| Some(sample.allocated_bytes))),
        Series::new("promotion", GOLD, Stroke::Thin, per_second(run, |sample| sample.promoted_bytes)),
    ];
    html! {
        (main.draw_with_close_up())
        .plots {
            @if let Some(other) = other { (area_plot(run, other).draw()) }
            (plot(run, "Pauses", Unit::Seconds, vec![pauses]).draw())
            (plot(run, "Bytes a second", Unit::Bytes, rates).draw())
            (plot(run, "Capacity", Unit::Bytes, capacities).draw())
        }
    }
}

/// The slope of a running total.
fn per_second(run: &RunReport, total: fn(&Sample) -> Option<f64>) -> Vec<Point> {
    let points = run.series.iter().step_by(run.series.len().div_ceil(STRETCHES).max(1));
    let points: Vec<Point> = points.filter_map(|sample| sample.uptime_s.zip(total(sample))).collect();
    let slope = |pair: &[Point]| {
        let [(then, before), (now, after)] = [pair[0], pair[1]];
        (now - then > 1e-3).then(|| (now, (after - before) / (now - then)))
    };
    points.windows(2).filter_map(slope).collect()
}

/// Without the line of all collections, where live data is known.
fn outline(run: &Run, title: String) -> Plot {
    let mut plot = Plot { title, note: None, ..area_plot(run, run.memory) };
    if run.verdict != Verdict::Inconclusive && run.deciding_trend().basis != Basis::Ceiling {
        plot.series.retain(|series| series.stroke != Stroke::Thin);
    }
    plot
}

/// A small chart for each run, on axes of its own, so that a short run is as plain as a long one.
pub fn outlines(runs: &[&Run]) -> Markup {
    html! { .plots { @for run in runs {
        @let area = if run.memory == MemoryKind::Metaspace { " in Metaspace" } else { "" };
        @let title = format!("Run {}, {}: {}{area}", run.run, run.name, run.verdict.title());
        (outline(run, title).draw())
    } } }
}

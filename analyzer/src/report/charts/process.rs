//! The process by part, and sizes that were read over time by something other than a GC log.

use maud::{Markup, html};

use super::plot::{Mark, Mood, Phase, Plot, Series, Stroke, Unit, key};
use super::{BLUE, COLOURS, GREY, ORANGE, percent};
use crate::evidence::{Change, Measure, Reading, THREAD_BYTES};
use crate::observation::{Counted, Course};
use crate::report::process::{Row, Whole, limit_name, title};
use crate::report::suspect::source_in_words;
use crate::trend::slope::{Point, median};
use crate::units::{bytes, rate, seconds};

/// A part with less than this share of the process would only be a line along the axis.
const LEAST_DRAWN: u64 = 50;

fn colour(row: &Row) -> &'static str {
    COLOURS[row.name as usize % COLOURS.len()]
}

fn total(rows: &[Row], whole: &Whole) -> u64 {
    rows.iter().map(|row| row.bytes).sum::<u64>().max(whole.resident_bytes.unwrap_or(0))
}

/// One bar of the parts, with the limit marked.
pub fn parts(rows: &[Row], whole: &Whole) -> Markup {
    let total = total(rows, whole);
    // A limit far above the data would squash it. The table beside the bar states it.
    let limit = whole.limit_bytes.filter(|&limit| limit / 8 < total);
    let share = |size: u64| percent(size as f64 / total.max(limit.unwrap_or(0)).max(1) as f64);
    let label = |row: &Row| format!("{} {}", title(row.name), bytes(row.bytes));
    let starts = rows.iter().scan(0, |sum, row| Some(std::mem::replace(sum, *sum + row.bytes)));
    html! { figure {
        figcaption.legend {
            @for row in rows { (key(html! { rect width="24" height="10" fill=(colour(row)) {} }, &label(row))) }
            @if let Some(limit) = limit { (key(html! { line.limit x1="12" x2="12" y2="10" {} }, &format!("limit {}", bytes(limit)))) }
        }
        svg.parts role="img" aria-label="The process's memory by part" {
            rect y="15%" width="100%" height="70%" fill=(GREY) fill-opacity="0.15" {}
            @for (row, start) in rows.iter().zip(starts) {
                rect.bar x=(share(start)) y="15%" width=(share(row.bytes)) height="70%" fill=(colour(row)) { title { (label(row)) } }
            }
            @if let Some(x) = limit.map(share) { line.limit x1=(x) x2=(x) y2="100%" {} }
        }
    } }
}

/// Each source has a clock of its own, so time is counted from the first reading.
fn points(course: &[Reading]) -> Vec<Point> {
    let began = course.first().map_or(0.0, |first| first.seconds);
    course.iter().map(|reading| (reading.seconds - began, reading.bytes as f64)).collect()
}

/// Resident memory and its larger parts, against the limit of the process.
pub fn whole(rows: &[Row], whole: &Whole) -> Markup {
    let resident = Series::new("resident in all", GREY, Stroke::Bold, points(&whole.resident));
    let large = rows.iter().filter(|row| row.bytes > total(rows, whole) / LEAST_DRAWN);
    let large = large.map(|row| Series::new(title(row.name), colour(row), Stroke::Thin, points(&row.course)));
    let series = std::iter::once(resident).chain(large).collect();
    let mut plot = Plot::new("The process's memory while it was observed", Unit::Bytes, series);
    let limit = whole.limit_bytes.zip(whole.limit_set_by);
    plot.limit = limit.map(|(limit, set_by)| Mark { name: limit_name(set_by).into(), at: limit as f64 });
    add_growth(&mut plot, whole.change);
    plot.draw_with_close_up()
}

/// One part, against its own limit.
pub fn part(row: &Row) -> Option<Markup> {
    let series = Series::new(title(row.name), BLUE, Stroke::Bold, points(&row.course));
    let measure = match row.measure {
        Measure::Resident => "Resident memory",
        Measure::Committed => "Committed memory",
        Measure::Live => "Live data",
    };
    let mut plot = Plot::new(format!("{measure}: {}", title(row.name)), Unit::Bytes, vec![series]);
    plot.limit = row.limit_bytes.map(|limit| Mark { name: "its limit".into(), at: limit as f64 });
    add_growth(&mut plot, row.change);
    (!plot.is_empty()).then(|| plot.draw_with_close_up())
}

pub fn course(course: &Course) -> Option<Markup> {
    let (name, up) = match &course.counted {
        Counted::Heap => ("The heap".to_owned(), Unit::Bytes),
        Counted::RisingClasses => ("The classes that grow".to_owned(), Unit::Bytes),
        Counted::Suspect(_) => ("What the suspect holds, by when it was made".to_owned(), Unit::Bytes),
        Counted::Threads(None) => ("Threads".to_owned(), Unit::Count),
        Counted::Threads(Some(pattern)) => (format!("Threads named like \"{pattern}\""), Unit::Count),
    };
    let scale = if up == Unit::Count { THREAD_BYTES as f64 } else { 1.0 };
    let first = if course.is_timed { 0.0 } else { 1.0 };
    let readings = points(&course.readings).into_iter().map(|(x, y)| (first + x, y / scale)).collect();
    let series = Series::new(if up == Unit::Count { "threads" } else { "bytes" }, BLUE, Stroke::Bold, readings);
    let mut plot = Plot::new(format!("{name}, from {}", source_in_words(course.source)), up, vec![series]);
    plot.limit = course.limit_bytes.map(|limit| Mark { name: "its limit".into(), at: limit as f64 });
    if !course.is_timed {
        plot.across = Unit::Count;
        plot.note = Some("The files don't say when they were written, so they are drawn by their order.".into());
    } else {
        add_growth(&mut plot, course.change);
    }
    (!plot.is_empty()).then(|| plot.draw_with_close_up())
}

/// Lays the rate that the text states through the first series, and follows it to the limit.
fn add_growth(plot: &mut Plot, change: Option<Change>) {
    let Some(Change::Grew(growth)) = change else { return };
    let readings = &plot.series[0].points;
    let (Some(pace), Some(&(end, _))) = (growth.bytes_per_s.filter(|&pace| pace > 0.0), readings.last()) else {
        return;
    };
    let began = growth.seconds.map_or(0.0, |length| (end - length).max(0.0));
    plot.phases.push(Phase { name: "growth".into(), mood: Mood::Rising, from: began, to: end });
    // The text states no rate for threads.
    if plot.up == Unit::Count {
        return;
    }
    let base = median(readings.iter().filter(|&&(x, _)| x >= began).map(|&(x, y)| y - pace * x));
    let at_limit = plot.limit.as_ref().map(|limit| (limit.at - base) / pace).filter(|&time| time > end);
    let name = match at_limit {
        Some(time) => format!("trend, {}: at the limit in {}", rate(pace), seconds(time - end)),
        None => format!("trend, {}", rate(pace)),
    };
    let line = [began, at_limit.unwrap_or(end)].map(|x| (x, base + pace * x));
    plot.series.push(Series::new(name, ORANGE, Stroke::Trend, line.into()));
}

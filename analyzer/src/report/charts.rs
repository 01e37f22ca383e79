//! Inline SVG: a treemap of retained memory, a suspect's births, the process by part, and series over time.

use maud::{Markup, html};

use super::document::{Block, Cell, visible};
use super::gc::Run;
use super::process::{Row, Whole, title};
use crate::analysis::dominators::{Dominators, Node};
use crate::analysis::sites::Birth;
use crate::evidence::Reading;
use crate::gclog::{RunReport, Sample};
use crate::units::{bytes, count, seconds};

const COLOURS: [&str; 8] = ["#3b7dd8", "#e07b39", "#3fa66b", "#c8559b", "#8a6fd1", "#c9a227", "#2aa3b3", "#d0564c"];
/// For the parts of a process that come after the eighth.
const GREYS: [&str; 3] = ["#8c6d4f", "#5f7385", "#a3a9b1"];
const WIDTH: f64 = 1000.0;
const SIZES: [f64; 4] = [1.0, 1024.0, 1_048_576.0, 1_073_741_824.0];
const TIMES: [f64; 4] = [1.0, 60.0, 3600.0, 86_400.0];

/// Left, top, width, height.
type Area = [f64; 4];

pub fn treemap(tree: &Dominators) -> Markup {
    html! { figure {
        svg viewBox="0 0 1000 380" role="img" aria-label="Treemap of retained memory" {
            rect width="1000" height="380" fill="#888" fill-opacity="0.15" {}
            (tiles(&tree.dominators, tree.retained_bytes, [0.0, 0.0, WIDTH, 380.0], 0))
        }
        figcaption { "Each box is an object, as large as what it retains. Boxes inside it are what it dominates." }
    } }
}

/// Cuts each node's share off the longer side of what is left.
fn tiles(nodes: &[Node], mut total: u64, mut rest: Area, colour: usize) -> Markup {
    let mut drawn = Vec::new();
    for (number, node) in nodes.iter().enumerate() {
        let (size, side) = (node.object.retained_bytes, usize::from(rest[3] > rest[2]));
        let mut tile = rest;
        tile[2 + side] *= size as f64 / total.max(1) as f64;
        (rest[side], rest[2 + side], total) =
            (rest[side] + tile[2 + side], rest[2 + side] - tile[2 + side], total.saturating_sub(size));
        let ([x, y, width, height], colour) = (tile, (colour + number) % COLOURS.len());
        let name = node.object.class.rsplit('.').next().unwrap_or_default();
        let label = visible(&format!(
            "{}{name} {}",
            node.field.as_ref().map_or(String::new(), |field| format!("{field}: ")),
            bytes(size)
        ));
        drawn.push(html! { @if width >= 3.0 && height >= 3.0 {
            rect x=(short(x)) y=(short(y)) width=(short(width)) height=(short(height)) fill=(COLOURS[colour]) fill-opacity="0.2" { title { (label) } }
            @if height > 20.0 && width > 45.0 {
                text x=(short(x + 5.0)) y=(short(y + 14.0)) { (shortened(&label, (width / 7.5) as usize - 1)) }
            }
            @if height > 44.0 && width > 20.0 {
                (tiles(&node.children, size, [x + 4.0, y + 20.0, width - 8.0, height - 24.0], colour))
                @if node.children.is_empty() && node.child_count > 1 && width > 150.0 {
                    text x=(short(x + width / 2.0)) y=(short(y + height / 2.0 + 12.0)) text-anchor="middle" { (count(node.child_count, "small part")) }
                }
            }
        } });
    }
    html! { @for tile in drawn { (tile) } }
}

fn shortened(text: &str, room: usize) -> String {
    if text.chars().count() <= room { text.into() } else { text.chars().take(room - 1).chain(['…']).collect() }
}

fn short(value: f64) -> String {
    format!("{value:.1}")
}

/// A bar for each epoch of the run.
pub fn births(births: &[Birth], uptime_s: f64) -> Option<Block> {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (most, end) =
        (births.iter().map(|birth| birth.bytes).max()?.max(1), uptime_s.max(births.last()?.until_s).max(1e-3));
    let epoch = births.iter().map(|birth| birth.until_s - birth.uptime_s).fold(end / 64.0, f64::max);
    let mut bars = vec![BARS[0]; (end / epoch - 1e-6).ceil().max(1.0) as usize];
    for birth in births {
        let at = ((birth.uptime_s / epoch).round() as usize).min(bars.len() - 1);
        bars[at] = BARS[(8.0 * birth.bytes as f64 / most as f64).ceil() as usize];
    }
    let caption = format!("Live bytes by time of birth, up to {} in {}", bytes(most), seconds(epoch));
    let line = format!("0 s {} {}", String::from_iter(bars), seconds(end));
    let (x, height) = (|time: f64| 70.0 + 890.0 * time / end, |birth: &Birth| 90.0 * birth.bytes as f64 / most as f64);
    let figure = html! { figure {
        figcaption { b { (caption) } }
        svg viewBox="0 0 1000 125" role="img" aria-label=(caption) {
            @for (y, value) in [(10, most), (100, 0)] {
                line.grid x1="70" x2="960" y1=(y) y2=(y) {}
                text x="64" y=(y + 4) text-anchor="end" { (bytes(value)) }
            }
            @for birth in births {
                rect x=(short(x(birth.uptime_s))) y=(short(100.0 - height(birth))) height=(short(height(birth)))
                    width=(short(x(birth.until_s) - x(birth.uptime_s))) fill=(COLOURS[0]) {
                    title { (bytes(birth.bytes)) " from " (seconds(birth.uptime_s)) " to " (seconds(birth.until_s)) }
                }
            }
            @for time in ticks(0.0, end, &TIMES) { text x=(short(x(time))) y="118" text-anchor="middle" { (seconds(time)) } }
        }
    } };
    Some(Block::Figure(figure, vec![Cell::from(caption + ":"), line.into()]))
}

struct Line {
    name: String,
    colour: usize,
    dashes: &'static str,
    points: Vec<(f64, f64)>,
}

fn chart(title: &str, lines: &[Line], units: &[f64], unit: fn(f64) -> String) -> Markup {
    let lines: Vec<_> = lines.iter().filter(|line| line.points.len() > 1).collect();
    let points = || lines.iter().flat_map(|line| &line.points);
    let (start, end) = points().fold((f64::MAX, 0.0_f64), |(start, end), point| (start.min(point.0), end.max(point.0)));
    let top = points().fold(f64::MIN_POSITIVE, |top, point| top.max(point.1));
    let x = |time: f64| 70.0 + 890.0 * (time - start) / (end - start).max(1e-9);
    let y = |value: f64| 215.0 - 205.0 * value / top;
    html! { @if !lines.is_empty() { figure {
        figcaption.legend {
            span { b { (title) } }
            @for line in &lines {
                span { svg viewBox="0 0 24 10" aria-hidden="true" { (line.draw("0,5 24,5")) } " " (line.name) } " "
            }
        }
        svg viewBox="0 0 1000 240" role="img" aria-label=(title) {
            @for value in ticks(0.0, top, units) {
                line.grid x1="70" x2="960" y1=(short(y(value))) y2=(short(y(value))) {}
                text x="64" y=(short(y(value) + 4.0)) text-anchor="end" { (unit(value)) }
            }
            @for time in ticks(start, end, &TIMES) { text x=(short(x(time))) y="233" text-anchor="middle" { (seconds(time)) } }
            @for line in &lines {
                (line.draw(&line.points.iter().map(|point| format!("{:.0},{:.0} ", x(point.0), y(point.1))).collect::<String>()))
            }
        }
    } } }
}

impl Line {
    fn draw(&self, points: &str) -> Markup {
        html! { polyline stroke=[COLOURS.iter().chain(&GREYS).nth(self.colour)] stroke-dasharray=(self.dashes) points=(points) {} }
    }
}

/// A few values from `low` to `high` that are round in the largest of `units` that fits.
fn ticks(low: f64, high: f64, units: &[f64]) -> impl Iterator<Item = f64> + use<> {
    let unit = units.iter().copied().rfind(|&unit| 2.0 * unit <= high).unwrap_or(units[0]);
    let least = ((high - low) / unit / 6.0).max(1e-3);
    let power = 10_f64.powf(least.log10().floor());
    let step = unit * power * [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= least).unwrap_or(10.0);
    (0..7).map(move |number| ((low / step).ceil() + f64::from(number)) * step).take_while(move |&tick| tick <= high)
}

/// One bar of the parts, with the limit marked, and their courses where those are known.
pub fn process(rows: &[Row], whole: &Whole) -> Markup {
    let total = rows.iter().map(|row| row.bytes).sum::<u64>().max(whole.resident_bytes.unwrap_or(0));
    // A limit far above the data would squash it.
    let limit = whole.limit_bytes.filter(|&limit| limit / 8 < total);
    let x = |size: u64| 20.0 + 960.0 * size as f64 / total.max(limit.unwrap_or(0)).max(1) as f64;
    let colour = |row: &Row| COLOURS.iter().chain(&GREYS).nth(row.name as usize).copied();
    let label = |row: &Row| format!("{} {}", title(row.name), bytes(row.bytes));
    let starts = rows.iter().scan(0, |sum, row| Some(std::mem::replace(sum, *sum + row.bytes)));

    let line = |name: &str, colour, dashes, course: &[Reading]| {
        let began = course.first().map_or(0.0, |first| first.seconds);
        let points = course.iter().map(|reading| (reading.seconds - began, reading.bytes as f64)).collect();
        Line { name: name.into(), colour, dashes, points }
    };
    let mut lines = vec![line("resident", 7, "8 4", &whole.resident)];
    let is_visible = |row: &&Row| row.bytes > total / 50;
    lines.extend(rows.iter().filter(is_visible).map(|row| line(title(row.name), row.name as usize, "", &row.course)));
    html! {
        figure {
            figcaption.legend { @for row in rows {
                span { svg viewBox="0 0 24 10" aria-hidden="true" { rect width="24" height="10" fill=[colour(row)] {} } " " (label(row)) } " "
            } }
            svg viewBox="0 0 1000 70" role="img" aria-label="The process's memory by part" {
                rect x="20" y="22" width="960" height="40" fill="#888" fill-opacity="0.15" {}
                @for (row, start) in rows.iter().zip(starts) {
                    rect x=(short(x(start))) y="22" width=(short(x(start + row.bytes) - x(start))) height="40" fill=[colour(row)] {
                        title { (label(row)) }
                    }
                }
                @if let Some(limit) = limit {
                    line x1=(short(x(limit))) x2=(short(x(limit))) y1="4" y2="68" stroke=(COLOURS[7]) stroke-width="2" {}
                    text x=(short(x(limit) - 6.0)) y="15" text-anchor="end" { "limit " (bytes(limit)) }
                }
            }
        }
        (chart("Memory while it was observed", &lines, &SIZES, |value| bytes(value as u64)))
    }
}

fn series(run: &RunReport, value: fn(&Sample) -> Option<u64>) -> Vec<(f64, f64)> {
    run.series.iter().filter_map(|sample| Some((sample.uptime_s?, value(sample)? as f64))).collect()
}

fn live(run: &RunReport) -> Vec<(f64, f64)> {
    run.old_gen.floor.iter().filter_map(|point| Some((point.uptime_s?, point.live_bytes as f64))).collect()
}

/// The slope of a running total, over stretches long enough to even out single collections.
fn per_second(run: &RunReport, total: fn(&Sample) -> Option<f64>) -> Vec<(f64, f64)> {
    let points = run.series.iter().step_by(run.series.len().div_ceil(100).max(1));
    let points: Vec<_> = points.filter_map(|sample| sample.uptime_s.zip(total(sample))).collect();
    let apart = points.windows(2).filter(|pair| pair[1].0 - pair[0].0 > 1e-3);
    apart.map(|pair| (pair[1].0, (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0))).collect()
}

/// One run in full, or the latest of several with a line each.
pub fn gc(runs: &[Run]) -> Markup {
    let line = |name: &str, colour, dashes, points| Line { name: name.into(), colour, dashes, points };
    let in_bytes = |title, lines: &[Line]| chart(title, lines, &SIZES, |value| bytes(value as u64));
    let [run] = runs else {
        let lines = runs[runs.len().saturating_sub(COLOURS.len())..].iter().enumerate().flat_map(|(colour, run)| {
            let held = Some(live(run)).filter(|points| points.len() > 2);
            let held = held.unwrap_or_else(|| series(run, |sample| Some(sample.heap_after_bytes)));
            let trend = line(&format!("trend of run {}", run.run), colour, "8 4", trend(run).unwrap_or_default());
            [line(&format!("run {}", run.run), colour, "", held), trend]
        });
        return in_bytes("Live data, by uptime", &lines.collect::<Vec<_>>());
    };
    let has_generations = run.series.iter().any(|sample| sample.old_after_bytes.is_some());
    let memory = [
        match has_generations {
            true => line("old generation", 0, "", series(run, |sample| sample.old_after_bytes)),
            false => line("heap", 0, "", series(run, |sample| Some(sample.heap_after_bytes))),
        },
        line("its capacity", 0, "2 4", series(run, |sample| sample.old_capacity_bytes)),
        line("live data", 1, "", live(run)),
        line("heap capacity", 2, "2 4", series(run, |sample| sample.heap_capacity_bytes)),
        line("trend to exhaustion", 7, "8 4", trend(run).unwrap_or_default()),
    ];
    let pauses = run.series.iter().filter_map(|sample| Some((sample.uptime_s?, sample.max_pause_s)));
    let rates = [
        line("allocation", 4, "", per_second(run, |sample| Some(sample.allocated_bytes))),
        line("promotion", 5, "8 4", per_second(run, |sample| sample.promoted_bytes)),
    ];
    html! {
        (in_bytes("Memory after each collection", &memory))
        (chart("Pauses", &[line("longest pause", 3, "", pauses.collect())], &TIMES, seconds))
        (in_bytes("Bytes a second", &rates))
    }
}

/// The fitted growth, on to exhaustion or for at most twice as long as the log.
fn trend(run: &RunReport) -> Option<Vec<(f64, f64)>> {
    let (trend, [soonest, latest]) = (&run.old_gen, run.old_gen.exhaustion_s?);
    let (slope, limit) = (trend.growth_bytes_per_s?, run.max_heap_bytes? as f64);
    let first = trend.floor.iter().find(|point| point.uptime_s >= trend.growth_began_s)?;
    let (began, base, now) = (first.uptime_s?, first.live_bytes as f64, run.to_s?);
    let end = (now + soonest.midpoint(latest).min(2.0 * (now - run.from_s?))).min(began + (limit - base) / slope);
    Some([began, end].map(|time| (time, base + slope * (time - began))).into())
}

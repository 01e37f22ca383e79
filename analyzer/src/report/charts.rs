//! Inline SVG: a treemap of retained memory, a suspect's births, and a GC log's series over time.

use maud::{Markup, html};

use super::document::{Block, Cell, visible};
use super::units::{bytes, seconds};
use crate::analysis::dominators::{Dominators, Node};
use crate::analysis::sites::Birth;
use crate::gclog::{RunReport, Sample};

const COLOURS: [&str; 8] = ["#3b7dd8", "#e07b39", "#3fa66b", "#c8559b", "#8a6fd1", "#c9a227", "#2aa3b3", "#d0564c"];
const WIDTH: f64 = 1000.0;
const QUARTERS: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];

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
                text x=(short(x + 5.0)) y=(short(y + 14.0)) { (label.chars().take((width / 7.5) as usize - 1).collect::<String>()) }
            }
            @if height > 44.0 && width > 20.0 { (tiles(&node.children, size, [x + 4.0, y + 20.0, width - 8.0, height - 24.0], colour)) }
        } });
    }
    html! { @for tile in drawn { (tile) } }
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
            @for part in QUARTERS { text x=(short(x(end * part))) y="118" text-anchor="middle" { (seconds(end * part)) } }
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

fn chart(title: &str, lines: &[Line], unit: fn(f64) -> String) -> Markup {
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
                span style={ "color:" (COLOURS[line.colour % COLOURS.len()]) } { (if line.dashes.is_empty() { "━ " } else { "┅ " }) (line.name) }
                " "
            }
        }
        svg viewBox="0 0 1000 240" role="img" aria-label=(title) {
            @for part in QUARTERS {
                line.grid x1="70" x2="960" y1=(short(y(top * part))) y2=(short(y(top * part))) {}
                text x="64" y=(short(y(top * part) + 4.0)) text-anchor="end" { (unit(top * part)) }
                text x=(short(70.0 + 890.0 * part)) y="233" text-anchor="middle" { (seconds(start + (end - start) * part)) }
            }
            @for line in &lines {
                polyline stroke=(COLOURS[line.colour % COLOURS.len()]) stroke-dasharray=(line.dashes)
                    points={ @for point in &line.points { (short(x(point.0))) "," (short(y(point.1))) " " } } {}
            }
        }
    } } }
}

/// The latest runs, on shared charts by uptime.
pub fn gc(runs: &[RunReport]) -> Markup {
    let runs = &runs[runs.len().saturating_sub(COLOURS.len())..];
    let (mut memory, mut pauses, mut rates) = (Vec::new(), Vec::new(), Vec::new());
    for (number, run) in runs.iter().enumerate() {
        // One run has a colour for each line; several have one each.
        let line = |name: &str, colour, dashes, points| match runs.len() {
            1 => Line { name: name.into(), colour, dashes, points },
            _ => Line { name: format!("run {}: {name}", run.run), colour: number, dashes, points },
        };
        let series = |value: fn(&Sample) -> Option<f64>| {
            run.series.iter().filter_map(|sample| sample.uptime_s.zip(value(sample))).collect::<Vec<_>>()
        };
        memory.push(line("old generation", 0, "", series(|sample| sample.old_after_bytes.map(|bytes| bytes as f64))));
        let floor = run.old_gen.floor.iter().filter_map(|point| Some((point.uptime_s?, point.live_bytes as f64)));
        memory.push(line("live data", 4, "", floor.collect()));
        memory.push(line(
            "heap capacity",
            2,
            "2 4",
            series(|sample| sample.heap_capacity_bytes.map(|bytes| bytes as f64)),
        ));
        memory.extend(trend(run).map(|points| line("trend to exhaustion", 7, "8 4", points)));
        pauses.push(line("longest pause", 1, "", series(|sample| Some(sample.max_pause_s))));
        let per_second = |change: fn(&Sample, &Sample) -> Option<u64>| {
            let rate = |pair: &[Sample]| {
                let (from, to) = pair[0].uptime_s.zip(pair[1].uptime_s).filter(|(from, to)| to - from > 1e-3)?;
                Some((to, change(&pair[0], &pair[1])? as f64 / (to - from)))
            };
            run.series.windows(2).filter_map(rate).collect()
        };
        // In a thinned series a sample is several collections, and these differences would miss most of them.
        if run.series.len() as u64 >= run.pauses / 2 {
            rates.push(line(
                "allocation",
                4,
                "",
                per_second(|a, b| b.heap_before_bytes.checked_sub(a.heap_after_bytes)),
            ));
            rates.push(line(
                "promotion",
                5,
                "8 4",
                per_second(|a, b| b.old_after_bytes?.checked_sub(a.old_after_bytes?)),
            ));
        }
    }
    html! {
        (chart("Memory after each collection", &memory, |value| bytes(value as u64)))
        (chart("Pauses", &pauses, seconds))
        (chart("Bytes a second", &rates, |value| bytes(value as u64)))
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

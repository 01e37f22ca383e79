//! Series over time, with their axes, a limit, and the phases behind them.

use maud::{Markup, html};

use super::percent;
use crate::report::document::visible;
use crate::trend::slope::Point;
use crate::units::{bytes, number, seconds};

/// Lines are drawn on a grid of this many steps each way, which is then stretched to fit.
const GRID: f64 = 1000.0;
/// More labels than this don't fit along an axis on a phone.
const MOST_TICKS: f64 = 5.0;
/// A phase with this share of the width has room for its name on a phone. A narrower one is named in the legend.
const NAMED_PHASE: f64 = 0.3;
/// Readings with less than this share of the width or the height can't be made out.
const LEGIBLE: f64 = 0.2;
/// A series of no more readings than this shows each as a dot.
const MOST_DOTS: usize = 40;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Unit {
    #[default]
    Bytes,
    Seconds,
    Count,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stroke {
    /// What the verdict rests on.
    Bold,
    Thin,
    Dotted,
    /// A fitted line, which is no reading.
    Trend,
}

#[derive(Clone)]
pub struct Series {
    pub name: String,
    pub colour: &'static str,
    pub stroke: Stroke,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy)]
pub enum Mood {
    Calm,
    Rising,
    Full,
}

#[derive(Clone)]
pub struct Phase {
    pub name: String,
    pub mood: Mood,
    pub from: f64,
    pub to: f64,
}

/// A line across the plot.
#[derive(Clone)]
pub struct Mark {
    pub name: String,
    pub at: f64,
}

#[derive(Clone, Default)]
pub struct Plot {
    pub title: String,
    pub across: Unit,
    pub up: Unit,
    pub series: Vec<Series>,
    pub limit: Option<Mark>,
    pub moment: Option<Mark>,
    pub phases: Vec<Phase>,
    /// What the picture can't say.
    pub note: Option<String>,
}

/// What a plot has room for. It starts at 0 upwards.
#[derive(Clone, Copy)]
struct Frame {
    left: f64,
    right: f64,
    top: f64,
}

impl Frame {
    fn around(points: impl Iterator<Item = Point>) -> Self {
        let empty = Self { left: f64::MAX, right: f64::MIN, top: f64::MIN_POSITIVE };
        points.fold(empty, |frame, (x, y)| Self {
            left: frame.left.min(x),
            right: frame.right.max(x),
            top: frame.top.max(y),
        })
    }

    fn width(self) -> f64 {
        self.right - self.left
    }

    fn x(self, value: f64) -> f64 {
        (value - self.left) / self.width()
    }

    fn y(self, value: f64) -> f64 {
        1.0 - value / self.top
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Bytes => bytes(value as u64).replace(".0 ", " "),
            Self::Seconds => seconds(value),
            Self::Count => number(value as u64),
        }
    }

    /// A few values from `low` to `high` that are round in the largest unit that fits, each with its label.
    fn ticks(self, low: f64, high: f64) -> Vec<(f64, String)> {
        let units: &[(f64, &str)] = match self {
            Self::Bytes => &[(1.0, " B"), (1024.0, " KB"), (1_048_576.0, " MB"), (1_073_741_824.0, " GB")],
            Self::Seconds => &[(0.001, " ms"), (1.0, " s"), (60.0, " min"), (3600.0, " h"), (86_400.0, " days")],
            Self::Count => &[(1.0, "")],
        };
        let (unit, name) = units.iter().copied().rfind(|&(unit, _)| 2.0 * unit <= high).unwrap_or(units[0]);
        let least = ((high - low) / unit / MOST_TICKS).max(if self == Self::Count { 1.0 } else { 1e-3 });
        let power = 10_f64.powf(least.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= least).unwrap_or(10.0);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        let ticks = (0..=MOST_TICKS as u8).map(|number| ((low / unit / step).ceil() + f64::from(number)) * step);
        let ticks = ticks.take_while(|tick| tick * unit <= high);
        ticks.map(|tick| (tick * unit, format!("{tick:.decimals$}{name}"))).collect()
    }
}

impl Series {
    pub fn new(name: impl Into<String>, colour: &'static str, stroke: Stroke, points: Vec<Point>) -> Self {
        Self { name: name.into(), colour, stroke, points }
    }

    fn line(&self, points: &str) -> Markup {
        let class = match self.stroke {
            Stroke::Bold => "bold",
            Stroke::Thin => "thin",
            Stroke::Dotted => "dotted",
            Stroke::Trend => "trend",
        };
        html! { polyline class=(class) stroke=(self.colour) points=(points) {} }
    }

    fn draw(&self, frame: Frame) -> Markup {
        let place = |&(x, y): &Point| format!("{:.0},{:.0}", GRID * frame.x(x), GRID * frame.y(y));
        let mut places: Vec<String> = self.points.iter().map(place).collect();
        places.dedup();
        self.line(&places.join(" "))
    }
}

impl Mood {
    fn class(self) -> &'static str {
        match self {
            Self::Calm => "calm",
            Self::Rising => "rising",
            Self::Full => "full",
        }
    }
}

impl Plot {
    /// Against seconds.
    pub fn new(title: impl Into<String>, up: Unit, series: Vec<Series>) -> Self {
        Self { title: title.into(), across: Unit::Seconds, up, series, ..Self::default() }
    }

    fn readings(&self) -> Frame {
        let read = self.series.iter().filter(|series| series.stroke != Stroke::Trend);
        Frame::around(read.flat_map(|series| series.points.iter().copied()))
    }

    /// With room for the trend, the phases and the limit.
    fn frame(&self) -> Frame {
        let points = self.series.iter().flat_map(|series| series.points.iter().copied());
        let ends = self.phases.iter().map(|phase| (phase.to, 0.0));
        let mut frame = Frame::around(points.chain(ends));
        // A dump at an error comes just after the last collection.
        if let Some(moment) = self.moment.as_ref().filter(|moment| moment.at < frame.right + LEGIBLE * frame.width()) {
            frame.right = frame.right.max(moment.at);
        }
        let highest = frame.top.max(self.limit.as_ref().map_or(0.0, |limit| limit.at));
        Frame { top: 1.04 * highest, ..frame }
    }

    /// It takes readings at two moments to draw anything.
    pub fn is_empty(&self) -> bool {
        self.readings().width() <= 0.0
    }

    pub fn draw(&self) -> Markup {
        self.draw_in(self.frame(), &self.title)
    }

    /// Where a far limit leaves the readings little room, they are drawn again by themselves.
    pub fn draw_with_close_up(&self) -> Markup {
        let (all, readings) = (self.frame(), self.readings());
        let is_cramped = readings.width() < LEGIBLE * all.width() || readings.top < LEGIBLE * all.top;
        html! {
            (self.draw())
            @if is_cramped {
                (Self { note: None, ..self.clone() }.draw_in(Frame { top: 1.1 * readings.top, ..readings }, "The same, close up"))
            }
        }
    }

    fn draw_in(&self, frame: Frame, title: &str) -> Markup {
        if self.is_empty() {
            return html! {};
        }
        let series: Vec<&Series> = self.series.iter().filter(|series| series.points.len() > 1).collect();
        let is_within = |x: f64| (frame.left..=frame.right).contains(&x);
        let phases = self.phases.iter().filter(|phase| phase.from < frame.right && phase.to > phase.from);
        let phases: Vec<_> = phases
            .map(|phase| {
                let left = frame.x(phase.from).max(0.0);
                (phase, left, frame.x(phase.to).min(1.0) - left)
            })
            .collect();
        let moment = self.moment.as_ref().filter(|moment| is_within(moment.at));
        let limit = self.limit.as_ref().filter(|limit| limit.at <= frame.top);
        html! { figure.plot {
            figcaption { b { (visible(title)) } }
            .legend {
                @for series in &series { (key(series.line("0,5 24,5"), &series.name)) }
                @if let Some(limit) = limit {
                    (key(html! { line.limit x2="24" y1="5" y2="5" {} }, &format!("{}, {}", limit.name, self.up.show(limit.at))))
                }
                @if let Some(moment) = moment { (key(html! { line.moment x1="12" x2="12" y2="10" {} }, &moment.name)) }
                @for (phase, _, width) in &phases { @if *width < NAMED_PHASE {
                    (key(html! { rect class=(phase.mood.class()) width="24" height="10" {} }, &phase.name))
                } }
            }
            .canvas {
                svg role="img" aria-label=(visible(title)) {
                    @for (phase, left, width) in &phases {
                        rect class=(phase.mood.class()) x=(percent(*left)) width=(percent(width.max(0.004))) height="100%" {
                            title { (phase.name) }
                        }
                    }
                    (self.axes(frame))
                    svg viewBox={ "0 0 " (GRID) " " (GRID) } preserveAspectRatio="none" {
                        @for series in &series { (series.draw(frame)) }
                    }
                    @for series in series.iter().filter(|it| it.stroke == Stroke::Bold && it.points.len() <= MOST_DOTS) {
                        @for &(x, y) in &series.points {
                            circle cx=(percent(frame.x(x))) cy=(percent(frame.y(y))) r="2.5" fill=(series.colour) {
                                title { (self.up.show(y)) " at " (self.across.show(x)) }
                            }
                        }
                    }
                    @if let Some(y) = limit.map(|limit| percent(frame.y(limit.at))) { line.limit x2="100%" y1=(y) y2=(y) {} }
                    @if let Some(x) = moment.map(|moment| percent(frame.x(moment.at))) { line.moment x1=(x) x2=(x) y2="100%" {} }
                }
                @for (phase, left, width) in &phases { @if *width >= NAMED_PHASE {
                    span.phase style={ "left:" (percent(*left)) ";width:" (percent(*width)) } { (phase.name) }
                } }
            }
            @if let Some(note) = &self.note { p.note { (note) } }
        } }
    }

    fn axes(&self, frame: Frame) -> Markup {
        html! {
            @for (value, label) in self.up.ticks(0.0, frame.top) {
                @let y = percent(frame.y(value));
                line.grid x2="100%" y1=(y) y2=(y) {}
                text x="-6" y=(y) dy="4" text-anchor="end" { (label) }
            }
            @for (value, label) in self.across.ticks(frame.left, frame.right) {
                text x=(percent(frame.x(value))) y="100%" dy="16" text-anchor="middle" { (label) }
            }
        }
    }
}

/// An entry of a legend. `sample` is drawn in a box of 24 by 10.
pub fn key(sample: Markup, name: &str) -> Markup {
    html! { span { svg viewBox="0 0 24 10" aria-hidden="true" { (sample) } (visible(name)) } " " }
}

/// Bars that each stand for a stretch of time: from, to, and bytes.
pub fn bars(title: &str, bars: &[(f64, f64, u64)], end_s: f64) -> Markup {
    let top = bars.iter().map(|&(_, _, size)| size).max().unwrap_or(0).max(1) as f64;
    let frame = Frame { left: 0.0, right: end_s, top };
    html! { figure.plot.low {
        figcaption { b { (title) } }
        .canvas { svg role="img" aria-label=(title) {
            (Plot::new(title, Unit::Bytes, Vec::new()).axes(frame))
            @for &(from, to, size) in bars {
                rect.bar x=(percent(frame.x(from))) width=(percent(frame.x(to) - frame.x(from)))
                    y=(percent(frame.y(size as f64))) height=(percent(size as f64 / top)) fill=(super::BLUE) {
                    title { (bytes(size)) " from " (seconds(from)) " to " (seconds(to)) }
                }
            }
        } }
    } }
}

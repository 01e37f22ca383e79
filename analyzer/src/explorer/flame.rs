//! Flame graphs, which the `inferno` crate lays out and draws. Its script fits the labels to the window.
//!
//! Each frame links to the page that is zoomed to it. So a zoom shows what was too narrow before, has its own table
//! under it, and is undone by Back.

use std::fmt::Write;

use anyhow::{Context, Result};
use inferno::flamegraph::{self, Direction, FuncFrameAttrsMap, Options, TextTruncateDirection};
use maud::{Markup, PreEscaped, html};

use super::address::Address;
use crate::report::document::visible;

/// A frame under this fraction of the width would be narrower than three pixels.
const NARROWEST: u64 = 400;
const MOST_FRAMES: usize = 2000;
const DEEPEST: usize = 96;
/// So many of the frames above the one zoomed to are drawn, besides the top.
const ANCESTORS: usize = 4;
/// The pixels that inferno leaves empty under the frames.
const FOOT: usize = 18;

pub struct Frame {
    pub label: String,
    /// What its tooltip adds. It has no parentheses.
    pub figures: String,
    pub width: u64,
    pub tone: Tone,
}

/// A frame's colour.
#[derive(Clone, Copy)]
pub enum Tone {
    /// The user's code.
    Own,
    Library,
    Platform,
}

/// Node 0 is the top.
pub trait Tree {
    fn parent(&self, node: usize) -> usize;
    fn children(&self, node: usize) -> &[usize];
    fn frame(&self, node: usize) -> Frame;
}

fn options() -> Options<'static> {
    let mut options = Options::default();
    options.direction = Direction::Inverted;
    options.frame_height = 24;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.name_type = String::new();
    // It keeps the order of the lines, backwards, and doesn't sort them by name.
    options.flame_chart = true;
    options
}

fn draw<'a>(options: &mut Options, lines: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut svg = Vec::new();
    flamegraph::from_lines(options, lines, &mut svg)?;
    Ok(String::from_utf8(svg)?)
}

/// inferno puts its script into each drawing, where our policy lets none run. So it is served as a file.
pub fn script() -> String {
    let svg = draw(&mut options(), ["frame 1"]).expect("one frame can be drawn");
    let pieces = svg.split("<![CDATA[").skip(1).filter_map(|rest| rest.split_once("]]>"));
    pieces.map(|(script, _)| script).collect::<String>() + "\ninit();\n"
}

/// inferno's input: stacks with their widths, and the attributes of each frame by its name.
struct Input<'a, T> {
    tree: &'a T,
    page: Address,
    narrowest: u64,
    lines: Vec<String>,
    attributes: String,
    frames: usize,
}

impl<T: Tree> Input<'_, T> {
    /// Returns the frame's name, which is unique.
    fn declare(&mut self, node: usize, frame: &Frame, is_above: bool) -> String {
        let label = visible(frame.label.trim());
        let name = format!("{} #{node}", label.replace([';', '#'], "_")).trim_start().to_owned();
        let tone = ["own", "library", "platform"][frame.tone as usize];
        let class = if is_above { "above" } else { tone };
        let href = self.page.clone().with("node", node);
        let _ = writeln!(self.attributes, "{name}\ttitle={label} ({})\tclass={class}\thref={href}", frame.figures);
        self.frames += 1;
        name
    }

    fn add(&mut self, above: &str, node: usize, frame: &Frame, depth: usize) {
        let stack = format!("{above}{}", self.declare(node, frame, false));
        let (tree, mut rest) = (self.tree, frame.width);
        for &child in tree.children(node) {
            let frame = tree.frame(child);
            if frame.width >= self.narrowest && depth < DEEPEST && self.frames < MOST_FRAMES {
                rest = rest.saturating_sub(frame.width);
                self.add(&format!("{stack};"), child, &frame, depth + 1);
            }
        }
        if rest > 0 {
            self.lines.push(format!("{stack} {rest}"));
        }
    }
}

/// The tree from `node` down. `page` takes a frame's node as its parameter `node`.
pub fn graph(tree: &impl Tree, node: usize, page: &Address) -> Result<Markup> {
    let frame = tree.frame(node);
    if frame.width == 0 {
        return Ok(html! {});
    }
    let narrowest = (frame.width / NARROWEST).max(1);
    let mut input =
        Input { tree, page: page.without_tables(), narrowest, lines: Vec::new(), attributes: String::new(), frames: 0 };
    let upwards = std::iter::successors(Some(node), |&below| (below != 0).then(|| tree.parent(below))).skip(1);
    let ancestors: Vec<_> = upwards.enumerate().filter(|&(rank, above)| rank < ANCESTORS || above == 0).collect();
    let mut above = String::new();
    for (_, ancestor) in ancestors.into_iter().rev() {
        above += &(input.declare(ancestor, &tree.frame(ancestor), true) + ";");
    }
    input.add(&above, node, &frame, 0);

    let mut options = options();
    options.func_frameattrs = FuncFrameAttrsMap::from_reader(input.attributes.as_bytes())?;
    let svg = draw(&mut options, input.lines.iter().rev().map(String::as_str))?;
    // All text in it is escaped, so these marks can only be inferno's own.
    let height = svg.split_once(" height=\"").and_then(|(_, rest)| rest.split_once('"'));
    let ((height, _), (_, drawing)) =
        height.zip(svg.split_once("</script>")).context("the flame graph has no drawing")?;
    let height = height.parse::<usize>()? - FOOT;
    let drawing = drawing.strip_suffix("</svg>").unwrap_or(drawing);
    Ok(html! {
        a.skip href="#below" { "Skip the graph" }
        figure.flame { svg height=(height) role="group" aria-label="Flame graph" { (PreEscaped(drawing)) } }
        p.key #below { span.own { "your code" } span.library { "libraries" } span.platform { "the JDK" } }
        script src="flame.js" defer {}
    })
}

impl Tone {
    pub fn of(heap: &crate::Heap, class: &str) -> Self {
        if heap.application().owns(class) {
            Self::Own
        } else if crate::dump::classes::is_platform_name(class) || !class.contains('.') {
            Self::Platform
        } else {
            Self::Library
        }
    }
}

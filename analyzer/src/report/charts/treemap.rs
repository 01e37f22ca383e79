//! The top of the dominator tree, as boxes within boxes.

use maud::{Markup, html};

use super::{COLOURS, percent};
use crate::analysis::dominators::{Dominators, Node};
use crate::report::document::visible;
use crate::units::{bytes, count};

/// The picture's size on a laptop, in pixels. It decides the boxes' shapes, and which are too small to draw.
const SIZE: Size = Size { width: 1000.0, height: 380.0 };
const SMALLEST: f64 = 3.0;
/// What a box's border and label take.
const FRAME: Size = Size { width: 8.0, height: 24.0 };

#[derive(Clone, Copy)]
struct Size {
    width: f64,
    height: f64,
}

pub fn treemap(tree: &Dominators) -> Markup {
    html! { figure {
        .treemap role="img" aria-label="Treemap of retained memory" { (tiles(&tree.dominators, tree.retained_bytes, SIZE, 0)) }
        figcaption { "Each box is an object, as large as what it retains. Boxes inside it are what it dominates." }
    } }
}

/// Cuts each node's share off the longer side of what is left of the room.
fn tiles(nodes: &[Node], mut total: u64, room: Size, first_colour: usize) -> Markup {
    let (mut rest, mut drawn) = (room, Vec::new());
    for (colour, node) in (first_colour..).zip(nodes) {
        let share = node.object.retained_bytes as f64 / total.max(1) as f64;
        total = total.saturating_sub(node.object.retained_bytes);
        let (left, top) = (1.0 - rest.width / room.width, 1.0 - rest.height / room.height);
        let mut size = rest;
        if rest.height > rest.width {
            size.height *= share;
            rest.height -= size.height;
        } else {
            size.width *= share;
            rest.width -= size.width;
        }
        if size.width >= SMALLEST && size.height >= SMALLEST {
            let [left, top, width, height] =
                [left, top, size.width / room.width, size.height / room.height].map(percent);
            drawn.push(tile(node, &format!("left:{left};top:{top};width:{width};height:{height}"), size, colour));
        }
    }
    html! { @for tile in drawn { (tile) } }
}

fn tile(node: &Node, place: &str, size: Size, colour: usize) -> Markup {
    let field = node.field.as_ref().map_or(String::new(), |field| format!("{field}: "));
    let class = node.object.class.rsplit('.').next().unwrap_or_default();
    let label = visible(&format!("{field}{class} {}", bytes(node.object.retained_bytes)));
    let inside = Size { width: size.width - FRAME.width, height: size.height - FRAME.height };
    html! { .tile style={ (place) ";background:" (COLOURS[colour % COLOURS.len()]) "33" } title=(label) {
        span { (label) }
        @if inside.width > FRAME.width && inside.height > FRAME.height { div {
            (tiles(&node.children, node.object.retained_bytes, inside, colour))
            @if node.children.is_empty() && node.child_count > 1 { span.note { (count(node.child_count, "small part")) } }
        } }
    } }
}

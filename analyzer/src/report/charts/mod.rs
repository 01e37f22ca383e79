//! The report's pictures, as inline SVG and HTML. They need no script.
//!
//! Places are percentages, so a picture fills any width while its text keeps its size.

mod births;
mod plot;
mod process;
mod runs;
mod treemap;

pub use births::births;
pub use process::{course, part, parts, whole};
pub use runs::{area, outlines, run};
pub use treemap::treemap;

const BLUE: &str = "#3b7dd8";
const ORANGE: &str = "#e07b39";
const GREEN: &str = "#3fa66b";
const PINK: &str = "#c8559b";
const VIOLET: &str = "#8a6fd1";
const GOLD: &str = "#c9a227";
const GREY: &str = "#8b95a3";
/// As many as a process has parts. Red is kept for limits.
const COLOURS: [&str; 11] = [BLUE, ORANGE, GREEN, PINK, VIOLET, GOLD, "#2aa3b3", "#7fa832", "#8c6d4f", "#5f7385", GREY];

/// A share from 0 to 1 as a length.
fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

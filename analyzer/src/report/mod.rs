//! Results as text, Markdown, JSON and HTML. A view turns a result into a document, which each format renders.

mod charts;
mod conclusion;
mod diagnosis;
pub mod document;
pub mod dot;
pub mod html;
pub mod units;
mod views;

pub use diagnosis::{Extent, Report};
pub use views::{View, path_in_one_line};

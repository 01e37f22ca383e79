//! Results as text, Markdown, JSON and HTML. A view turns a result into a document, which each format renders.

mod charts;
mod conclusion;
mod courses;
pub mod document;
pub mod dot;
mod files;
mod gc;
pub mod html;
mod memory_report;
mod native;
mod process;
mod suspect;
pub mod views;
mod watch;

pub use memory_report::{Extent, Report};
pub use views::View;

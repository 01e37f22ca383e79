//! What readers of other text need of this one, since their text may lie in a program's output beside a GC log.

use super::event::Stamp;
use super::parse::{self, Item, container};

/// A line without what Docker or Kubernetes wrap around it, and when they received it, in seconds since 1970.
pub fn unwrapped<'a>(line: &'a [u8], buffer: &'a mut String) -> (&'a [u8], Option<f64>) {
    let line = container::unwrap(line, buffer);
    (line.text, line.or_received(Stamp::default()).date.map(|date| date.epoch))
}

pub fn count_collections(text: &[u8]) -> usize {
    let mut items = Vec::new();
    parse::parse(text, &mut items);
    items.iter().filter(|(_, item)| matches!(item, Item::Event(_))).count()
}

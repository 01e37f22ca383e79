//! When a suspect's objects were made.

use super::plot;
use crate::analysis::sites::Birth;
use crate::report::document::{Block, Cell};
use crate::units::{bytes, seconds};

/// A bar for each epoch of the run.
pub fn births(births: &[Birth], uptime_s: f64) -> Option<Block> {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = births.iter().map(|birth| birth.bytes).max()?.max(1);
    let end = uptime_s.max(births.last()?.until_s).max(1e-3);
    let epoch = births.iter().map(|birth| birth.until_s - birth.uptime_s).fold(end / 64.0, f64::max);
    let mut bars = vec![BARS[0]; (end / epoch - 1e-6).ceil().max(1.0) as usize];
    for birth in births {
        let at = ((birth.uptime_s / epoch).round() as usize).min(bars.len() - 1);
        bars[at] = BARS[(8.0 * birth.bytes as f64 / most as f64).ceil() as usize];
    }
    let caption = format!("Live bytes by time of birth, up to {} in {}", bytes(most), seconds(epoch));
    let line = format!("0 s {} {}", String::from_iter(bars), seconds(end));
    let spans: Vec<_> = births.iter().map(|birth| (birth.uptime_s, birth.until_s, birth.bytes)).collect();
    Some(Block::Figure(plot::bars(&caption, &spans, end), vec![Cell::from(caption + ":"), line.into()]))
}

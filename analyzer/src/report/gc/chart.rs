//! The small chart for a terminal.

use std::fmt::Write;

use super::units;
use crate::evidence::MemoryKind;
use crate::gclog::RunReport;

const WIDTH: usize = 64;
const HEIGHT: usize = 9;

/// The heap after each collection and the live set, or Metaspace where that is what leaks.
pub fn chart(run: &RunReport) -> Option<String> {
    let metaspace = run.metaspace.as_ref().filter(|_| run.memory == MemoryKind::Metaspace);
    let timed = run.to_s.is_some();
    let samples = run.series.iter().enumerate().filter_map(|(index, sample)| {
        let bytes = if metaspace.is_some() { sample.metaspace_bytes? } else { sample.heap_after_bytes };
        Some((if timed { sample.uptime_s? } else { index as f64 }, bytes as f64, '·'))
    });
    let floor = metaspace
        .unwrap_or(&run.old_gen)
        .floor
        .iter()
        .filter_map(|point| Some((point.uptime_s?, point.live_bytes as f64, '●')));
    let marks: Vec<(f64, f64, char)> = samples.chain(floor).collect();

    let (left, right) =
        marks.iter().fold((f64::MAX, f64::MIN), |(low, high), mark| (low.min(mark.0), high.max(mark.0)));
    let highest = marks.iter().map(|mark| mark.1).fold(0.0, f64::max);
    if marks.len() < 3 || right <= left || highest == 0.0 {
        return None;
    }
    // A maximum far above the data would squash it into one row.
    let limit = if metaspace.is_some() { run.max_metaspace_bytes } else { run.max_heap_bytes };
    let limit = limit.map(|bytes| bytes as f64).filter(|&bytes| (highest..3.0 * highest).contains(&bytes));
    let top = limit.unwrap_or(highest);
    let mut grid = [[' '; WIDTH]; HEIGHT];
    if limit.is_some() {
        grid[0].fill('╌');
    }
    for (x, y, mark) in marks {
        let column = ((x - left) / (right - left) * (WIDTH - 1) as f64).round() as usize;
        grid[HEIGHT - 1 - (y / top * (HEIGHT - 1) as f64).round() as usize][column] = mark;
    }

    let mut out = String::new();
    for (row, cells) in grid.iter().enumerate() {
        let label = if row % 4 == 0 {
            units::bytes(top * (HEIGHT - 1 - row) as f64 / (HEIGHT - 1) as f64)
        } else {
            String::new()
        };
        let _ = writeln!(out, "{label:>8} │{}", cells.iter().collect::<String>().trim_end());
    }
    let (from, to) =
        if timed { (units::seconds(left), units::seconds(right)) } else { ("first".into(), "last".into()) };
    let area = if metaspace.is_some() { "Metaspace" } else { "heap" };
    let maximum = if limit.is_some() { "   ╌ maximum" } else { "" };
    let _ = writeln!(out, "{:8} └{}\n{:10}{from:<half$}{to:>half$}", "", "─".repeat(WIDTH), "", half = WIDTH / 2);
    let _ = writeln!(out, "{:10}● live data   · {area} after a collection{maximum}", "");
    Some(out)
}

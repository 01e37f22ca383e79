//! Class histograms: `jmap -histo`, `jcmd GC.class_histogram` and `-XX:+PrintClassHistogram`, of JDK 8 to 25.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::scanner::{Context, Reader};
use super::{Content, words};
use crate::dump::classes::{is_platform_name, source_name, stable_name};
use crate::evidence::Jvm;
use crate::graph::model::Amount;

/// An iterator or a stream lives for one loop, so this many of one kind are garbage.
const MANY_PASSING: u64 = 2000;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// As in source code, and as a dump's reports have it.
    pub class: String,
    pub objects: u64,
    pub bytes: u64,
}

/// Whether a class is the program's or a library's, and neither the JDK's nor an array of primitives.
pub fn is_own_class(class: &str) -> bool {
    !is_platform_name(class) && class.contains(|c: char| c == '.' || c.is_uppercase())
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// Largest first. Classes of one name are summed.
    pub rows: Vec<Row>,
    /// None where only the first rows were kept, as `head` keeps them.
    pub total_bytes: Option<u64>,
    /// The most that a class with no row may take.
    pub unlisted_bytes: u64,
    /// Whether it was taken after a full collection, where the text before it says. `jmap` prints the same either way.
    pub is_live: Option<bool>,
}

impl Histogram {
    /// Of all the classes in a heap.
    fn of<'a>(amounts: impl IntoIterator<Item = (&'a str, Amount)>) -> Self {
        let mut sums = BTreeMap::<&str, Amount>::new();
        for (class, amount) in amounts {
            // The collector's own padding.
            if !class.starts_with("jdk.internal.vm.Filler") {
                *sums.entry(stable_name(class)).or_default() += amount;
            }
        }
        let row =
            |(class, amount): (&str, Amount)| Row { class: class.into(), objects: amount.objects, bytes: amount.bytes };
        let mut rows: Vec<Row> = sums.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.bytes));
        let total_bytes = Some(rows.iter().map(|row| row.bytes).sum());
        Self { rows, total_bytes, ..Self::default() }
    }

    pub fn shows_garbage(&self) -> bool {
        let is_passing = |class: &str| {
            class.starts_with("java.util.stream.")
                || (class.starts_with("java.util.") && (class.ends_with("Itr") || class.ends_with("Iterator")))
        };
        self.is_live == Some(false) || self.rows.iter().any(|row| row.objects >= MANY_PASSING && is_passing(&row.class))
    }
}

/// What a pasted command says of the histogram that follows: whether it has only live objects.
pub fn announces_live(line: &str) -> Option<bool> {
    if let Some(options) = words::after(line, " -histo").filter(|_| line.contains("jmap")) {
        Some(options.starts_with(':') && options.split(' ').next()?.contains("live"))
    } else {
        let options = words::after(line, "GC.class_histogram")?;
        Some(!options.contains("-all") || options.contains("-all=false"))
    }
}

#[derive(Default)]
pub struct HistogramReader {
    rows: Vec<(String, Amount)>,
    rank: u64,
    version: Option<String>,
    has_total: bool,
}

/// `  12:   3002   24048064  [J (java.base@17.0.9)`
struct Line<'a> {
    rank: u64,
    amount: Amount,
    class: &'a str,
    module: Option<&'a str>,
}

fn row(line: &str) -> Option<Line<'_>> {
    let (rank, rest) = words::number(line)?;
    let mut columns = rest.strip_prefix(':')?.split_whitespace();
    let mut number = || words::number(columns.next()?).filter(|(_, rest)| rest.is_empty()).map(|(number, _)| number);
    let amount = Amount { objects: number()?, bytes: number()? };
    // No object is smaller, and no heap is larger.
    (8 * amount.objects..1 << 44).contains(&amount.bytes).then_some(())?;
    Some(Line { rank, amount, class: columns.next()?, module: columns.next() })
}

impl HistogramReader {
    /// At the first row, since the heading is often left out.
    pub fn start(line: &str) -> Option<Self> {
        let mut reader = Self::default();
        (row(line)?.rank == 1 && reader.line(line)).then_some(reader)
    }
}

impl Reader for HistogramReader {
    fn line(&mut self, line: &str) -> bool {
        if self.has_total {
            return false;
        }
        let Some(row) = row(line).filter(|row| row.rank > self.rank) else {
            self.has_total = line.strip_prefix("Total").and_then(|rest| words::number(rest.trim_start())).is_some();
            return self.has_total;
        };
        self.rank = row.rank;
        if self.version.is_none() {
            self.version = row.module.and_then(|module| Jvm::release(module.strip_prefix("(java.base@")?));
            // A row that was cut has a part of the version.
            self.version.take_if(|_| !line.ends_with(')'));
        }
        self.rows.push((source_name(row.class), row.amount));
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) -> Result<Option<Content>, &'static str> {
        // One numbered line is no histogram.
        if self.rows.len() < 3 {
            return Ok(None);
        }
        context.jvm.version = self.version;
        let mut histogram = Histogram::of(self.rows.iter().map(|(class, amount)| (class.as_str(), *amount)));
        histogram.is_live = context.is_live;
        if self.has_total && self.rows.len() as u64 == self.rank {
            for row in histogram.rows.iter().filter(|row| is_own_class(&row.class)) {
                context.jvm.add_class(&row.class);
            }
        } else {
            histogram.total_bytes = None;
            histogram.unlisted_bytes = histogram.rows.last().map_or(0, |row| row.bytes);
        }
        Ok(Some(Content::Histogram(histogram)))
    }
}

//! Pause percentiles by kind and cause.

use hdrhistogram::Histogram;

use crate::gclog::event::{Cause, Event, Kind};
use crate::gclog::report::PauseGroup;

/// HotSpot has some 40 causes. Any beyond this many groups are counted as having none.
const MAX_GROUPS: usize = 100;

#[derive(Default)]
pub struct Pauses {
    groups: Vec<(Kind, Cause, Durations)>,
}

struct Durations {
    /// In microseconds, to three significant digits.
    histogram: Histogram<u32>,
    total: f64,
    max: f64,
}

impl Durations {
    fn new() -> Durations {
        Durations { histogram: Histogram::new(3).expect("3 digits are in range"), total: 0.0, max: 0.0 }
    }

    fn summary<'a>(
        kind: &'static str,
        cause: Option<&Cause>,
        parts: impl Iterator<Item = &'a Durations>,
    ) -> PauseGroup {
        let mut all = Durations::new();
        for part in parts {
            all.histogram.add(&part.histogram).expect("the histogram grows as needed");
            all.total += part.total;
            all.max = all.max.max(part.max);
        }
        let percentile = |quantile| (all.histogram.value_at_quantile(quantile) as f64 / 1e6).min(all.max);
        PauseGroup {
            kind,
            cause: cause.map(Cause::to_string),
            count: all.histogram.len(),
            total_s: (all.total * 1e9).round() / 1e9,
            p50_s: percentile(0.5),
            p90_s: percentile(0.9),
            p99_s: percentile(0.99),
            max_s: all.max,
        }
    }
}

impl Pauses {
    pub fn add(&mut self, event: &Event) {
        let find = |wanted: &str| {
            self.groups.iter().position(|(kind, cause, _)| *kind == event.kind && cause.as_str() == wanted)
        };
        let crowded = self.groups.len() >= MAX_GROUPS;
        let index = find(&event.cause).or_else(|| find("").filter(|_| crowded)).unwrap_or_else(|| {
            self.groups.push((event.kind, if crowded { Cause::new() } else { event.cause }, Durations::new()));
            self.groups.len() - 1
        });
        let durations = &mut self.groups[index].2;
        let micros = (event.seconds * 1e6 + 0.5).min(1e12) as u64;
        durations.histogram.record(micros).expect("the histogram grows as needed");
        durations.total += event.seconds;
        durations.max = durations.max.max(event.seconds);
    }

    /// All pauses first, then each kind followed by its causes.
    pub fn summaries(&mut self) -> Vec<PauseGroup> {
        self.groups.sort_by(|a, b| a.0.cmp(&b.0).then(b.2.total.total_cmp(&a.2.total)));
        let mut summaries = vec![Durations::summary("all", None, self.groups.iter().map(|group| &group.2))];
        for of_kind in self.groups.chunk_by(|a, b| a.0 == b.0) {
            let kind = of_kind[0].0.name();
            summaries.push(Durations::summary(kind, None, of_kind.iter().map(|group| &group.2)));
            let caused = of_kind.iter().filter(|group| !group.1.is_empty());
            summaries.extend(
                caused.map(|(_, cause, durations)| Durations::summary(kind, Some(cause), [durations].into_iter())),
            );
        }
        summaries
    }
}

//! The account of an incident's files: what was used, what belongs to another JVM, and what was not understood.

use serde::Serialize;

use super::document::Document;
use super::gc::Run;
use crate::evidence::Source;
use crate::heap::Heap;
use crate::intake::Skipped;
use crate::observation::Observation;

/// The JSON has all.
const SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub struct Files {
    used: Vec<Used>,
    /// GC logs of another JVM. They decide nothing, but have verdicts of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    judged_apart: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<Unused>,
}

#[derive(PartialEq, Serialize)]
struct Used {
    file: String,
    source: Source,
}

#[derive(Serialize)]
struct Unused {
    kind: Why,
    #[serde(flatten)]
    file: Skipped,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Why {
    OtherJvm,
    NotUnderstood,
    PassedOver,
}

impl Files {
    /// `own` is the run that is evidence. With nothing else, all runs are what the report is about.
    pub fn of(heaps: &[&Heap], runs: &[Run], own: Option<&Run>, observations: &[Observation]) -> Self {
        let used = |source| move |file: &String| Used { file: file.clone(), source };
        let is_own =
            |run: &&Run| (heaps.is_empty() && observations.is_empty()) || own.is_some_and(|own| own.run == run.run);
        let dumps = heaps.iter().map(|heap| used(Source::Dump)(&heap.path.display().to_string()));
        let logs = runs.iter().filter(is_own).flat_map(|run| run.files.iter().map(used(run.source)));
        let observed = observations.iter().flat_map(|seen| seen.files.iter().map(used(seen.source)));
        let mut seen = std::collections::BTreeSet::new();
        let used: Vec<Used> =
            dumps.chain(logs).chain(observed).filter(|it| seen.insert((it.file.clone(), it.source))).collect();

        let logs = runs.iter().flat_map(|run| run.files.iter().map(|file| (file.clone(), run.source)));
        let judged_apart = logs.filter(|log| seen.insert(log.clone())).map(|(file, _)| file).collect();
        Self { used, judged_apart, skipped: Vec::new() }
    }

    pub fn add(&mut self, skipped: impl IntoIterator<Item = Skipped>) {
        let unused = |file: Skipped| match file {
            Skipped { is_of_another_jvm: true, .. } => Unused { kind: Why::OtherJvm, file },
            Skipped { is_harmless: true, .. } => Unused { kind: Why::PassedOver, file },
            _ => Unused { kind: Why::NotUnderstood, file },
        };
        self.skipped.extend(skipped.into_iter().map(unused));
    }

    pub fn show(&self, page: &mut Document) {
        // The top of the report names a lone file.
        if self.used.len() + self.judged_apart.len() + self.skipped.len() > 1 {
            let line = |series: &[Used]| match series {
                [first, _, _, .., last] => {
                    format!("{}: {} to {} ({} files)", title(first.source), first.file, last.file, series.len())
                }
                _ => {
                    let files: Vec<&str> = series.iter().map(|used| used.file.as_str()).collect();
                    format!("{}: {}", title(series[0].source), files.join(", "))
                }
            };
            page.heading("Used");
            page.lines(self.used.chunk_by(|a, b| a.source == b.source).map(line));
        }
        let lists =
            [(Why::OtherJvm, "Of another JVM"), (Why::NotUnderstood, "Not understood"), (Why::PassedOver, "Not used")];
        for (why, heading) in lists {
            let apart = self.judged_apart.iter().filter(|_| why == Why::OtherJvm);
            let apart = apart.map(|file| format!("{file} belongs to another JVM or another time, and is judged apart"));
            let unused = self.skipped.iter().filter(|unused| unused.kind == why);
            let files: Vec<String> = apart.chain(unused.map(|unused| unused.file.to_string())).collect();
            if !files.is_empty() {
                let more = (files.len() > SHOWN).then(|| format!("and {} more", files.len() - SHOWN));
                page.heading(heading);
                page.lines(files.into_iter().take(SHOWN).chain(more));
            }
        }
    }
}

fn title(source: Source) -> &'static str {
    match source {
        Source::Dump | Source::TwoDumps | Source::History => "Heap dumps",
        Source::Log => "GC logs",
        Source::Recording => "Flight recordings",
        Source::Watch => "Watched",
        Source::Histograms => "Class histograms",
        Source::Nmt => "Native memory tracking",
        Source::Smaps => "Memory maps",
        Source::ThreadDumps => "Threads",
        Source::CrashLog => "hs_err or VM.info",
    }
}

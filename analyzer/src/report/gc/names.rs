//! Names that tell runs apart, as `pod-a/gc.log` and `pod-b/gc.log` do.

use std::collections::BTreeMap;

use crate::gclog::RunReport;

/// Each run's container, or else its first file without the folders that all are in. Runs that share a name also get
/// their start, if it is known.
pub fn of(runs: &[RunReport]) -> Vec<String> {
    let path = |run: &RunReport| run.files.first().map_or("", String::as_str).split('/').map(String::from).collect();
    let paths: Vec<Vec<String>> = runs.iter().map(path).collect();
    let is_shared = |&depth: &usize| paths.iter().all(|path| depth + 1 < path.len() && path[depth] == paths[0][depth]);
    let shared = (0..paths.first().map_or(0, Vec::len)).take_while(is_shared).count();
    let name =
        |(run, path): (&RunReport, &Vec<String>)| run.container.clone().unwrap_or_else(|| path[shared..].join("/"));
    let names: Vec<String> = runs.iter().zip(&paths).map(name).collect();

    let mut uses = BTreeMap::<&str, usize>::new();
    for name in &names {
        *uses.entry(name).or_default() += 1;
    }
    let name = |(name, run): (&String, &RunReport)| match &run.started {
        Some(started) if uses[name.as_str()] > 1 => format!("{name} from {started}"),
        _ => name.clone(),
    };
    names.iter().zip(runs).map(name).collect()
}

//! Each module of the analyzer uses only those below it.

use std::path::Path;

/// From the bottom up. On one floor, a module may use those to its left.
const FLOORS: [&[&str]; 8] = [
    &["failure", "platform", "timing", "temporary", "memory", "progress", "settings", "units", "evidence", "trend"],
    &["intake"],
    &["dump", "store", "graph"],
    &["heap", "gclog", "snapshots", "recording", "watch"],
    &["analysis", "leaks", "sql", "observation"],
    &["diagnosis"],
    &["report"],
    &["redact", "explorer", "cli"],
];

#[test]
fn no_module_uses_one_above_it() {
    let (order, source) = (FLOORS.concat(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let files = walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own = order.iter().position(|&known| known == module).unwrap_or_else(|| panic!("{module} has no floor"));
        let text = std::fs::read_to_string(&file).unwrap();
        for rest in text.split("crate::").skip(1) {
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let named = match rest.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap(),
                None => rest.split(|c| !is_word(c)).next().unwrap(),
            };
            let above = named.split(|c| !is_word(c)).find(|name| order[own + 1..].contains(name));
            assert_eq!(above, None, "{}", file.display());
        }
        assert!(module == "cli" || !text.contains("clap::"), "{}", file.display());
    }
}

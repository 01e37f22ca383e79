//! No floor of the runtime names one above it. The floors are the modules of `src/lib.rs`, in their order there.

use std::fs;
use std::path::{Path, PathBuf};

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// From the ground up.
fn floors() -> Vec<String> {
    let root = fs::read_to_string(source_root().join("lib.rs")).unwrap();
    root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).map(str::to_owned).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// What is wrong with a line of a module that lies `depth` modules below the crate's root, on the top one of `allowed`.
fn fault(line: &str, allowed: &[String], depth: usize) -> Option<String> {
    let code = line.split("//").next().unwrap();
    if code.contains(&"super::".repeat(depth)) {
        return Some("leaves its floor through `super`".into());
    }
    if code.starts_with("use crate::") && code.contains('*') {
        return Some("hides what it imports behind a glob".into());
    }
    let mut named = code.split("crate::").skip(1).map(|path| path.split([':', ';', ' ']).next().unwrap());
    let unknown = named.find(|floor| !allowed.iter().any(|allowed| allowed == floor))?;
    Some(format!("names `{unknown}`, which is not its own floor or one below"))
}

#[test]
fn no_floor_names_one_above_it() {
    let floors = floors();
    let (mut faults, mut checked) = (Vec::new(), 0);
    for (height, floor) in floors.iter().enumerate() {
        for file in files_under(&source_root().join(floor)) {
            let path = file.strip_prefix(source_root()).unwrap();
            let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
            for (line, number) in fs::read_to_string(&file).unwrap().lines().zip(1..) {
                if let Some(fault) = fault(line, &floors[..=height], depth) {
                    faults.push(format!("{}:{number} {fault}", path.display()));
                }
            }
            checked += 1;
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(checked + 2, files_under(&source_root()).len(), "every file but lib.rs and rules.rs lies on a floor");
}

#[test]
fn each_way_up_is_seen() {
    let allowed = ["base".to_owned(), "model".to_owned()];
    for line in [
        "use crate::watch::dump;",
        "    crate::native::jni::function_table()",
        "use crate::{model, watch};",
        "use super::super::watch;",
        "use crate::model::*;",
    ] {
        assert!(fault(line, &allowed, 2).is_some(), "{line}");
    }
    for line in ["use crate::base::vm::vm;", "use super::handle;", "// See crate::watch."] {
        assert_eq!(fault(line, &allowed, 2), None);
    }
}

//! Wildcards in the class path.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Replaces each `folder/*` with the jars in that folder.
pub fn expand(path: &OsStr) -> OsString {
    let entries = std::env::split_paths(path).flat_map(|entry| jars(&entry).unwrap_or_else(|| vec![entry]));
    std::env::join_paths(entries).unwrap_or_else(|_| path.to_owned())
}

fn jars(entry: &Path) -> Option<Vec<PathBuf>> {
    let folder = entry.parent().filter(|_| entry.file_name() == Some("*".as_ref()) && !entry.exists())?;
    let names = Path::new(".").join(folder).read_dir().ok()?.flatten().map(|file| folder.join(file.file_name()));
    let jars: Vec<_> =
        names.filter(|jar| jar.extension().is_some_and(|extension| extension == "jar" || extension == "JAR")).collect();
    (!jars.is_empty()).then_some(jars)
}

//! Where a dump's database and spill files go.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::APPLICATION_ID;
use crate::dump::source::with_suffix;
use crate::platform;

const NOWHERE: &str = "there is nowhere to write the dump's database: name a folder with --work-dir";

/// The places for the database of a dump's heap number `heap`, best first.
pub fn candidates(dump: &Path, heap: usize, work_dir: Option<&Path>) -> Vec<PathBuf> {
    let suffix = if heap == 1 { ".db".into() } else { format!(".{heap}.db") };
    let name = Path::new(dump.file_name().unwrap_or_default());
    // Away from the dump, its name alone may be another dump's too.
    let absolute = dump.canonicalize().unwrap_or_else(|_| dump.into());
    let hash = xxhash_rust::xxh3::xxh3_64(absolute.as_os_str().as_encoded_bytes());
    let unique = with_suffix(name, &format!(".{hash:016x}{suffix}"));
    match work_dir {
        Some(folder) => vec![folder.join(with_suffix(name, &suffix)), folder.join(unique)],
        None => std::iter::once(with_suffix(dump, &suffix)).chain(cache().map(|cache| cache.join(unique))).collect(),
    }
}

fn cache() -> Option<PathBuf> {
    dirs::cache_dir().map(|folder| folder.join("rjvm"))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn is_writable(folder: &Path) -> bool {
    std::fs::create_dir_all(folder).is_ok() && tempfile::tempfile_in(folder).is_ok()
}

/// The first candidate that can be written without harm to a file of someone else's.
pub fn choose(candidates: &[PathBuf]) -> Result<&Path> {
    let free = |path: &Path| path.symlink_metadata().is_err() || is_ours(path);
    candidates.iter().map(PathBuf::as_path).find(|path| free(path) && is_writable(folder_of(path))).context(NOWHERE)
}

fn is_ours(path: &Path) -> bool {
    let mut header = [0; 72];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.starts_with(b"SQLite format 3\0")
        && header[68..] == APPLICATION_ID.to_be_bytes()
}

/// A folder for large temporary files. One in memory would defeat their purpose, so it has to be asked for.
pub fn scratch(beside: &Path, work_dir: Option<&Path>) -> Result<PathBuf> {
    let choices = match work_dir {
        Some(folder) => vec![folder.into()],
        None => [Some(folder_of(beside).into()), cache(), Some(std::env::temp_dir())].into_iter().flatten().collect(),
    };
    let suits = |folder: &PathBuf| is_writable(folder) && (work_dir.is_some() || !platform::is_in_memory(folder));
    choices.into_iter().find(suits).context("there is no disk for temporary files: name a folder with --work-dir")
}

pub fn require_space(folder: &Path, bytes: u64) -> Result<()> {
    match fs4::available_space(folder) {
        Ok(free) if free < bytes => bail!(
            "{} has {} MB free, and this dump needs about {} MB: name another folder with --work-dir",
            folder.display(),
            free >> 20,
            bytes.div_ceil(1 << 20)
        ),
        _ => Ok(()),
    }
}

//! Where a dump's database is, or is to be built.
//!
//! A name only says where to look. Whether a database is of this dump is decided by its stamp, and from then on it is
//! used through its descriptor, so no other run and no `rm` can take it away.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::Store;
use crate::intake;
use crate::temporary::{self, Folders, PARTIAL, Partial, folder_of, with_suffix};

/// With what is added to it, a name stays within the 255 bytes that file systems allow.
const LONGEST_STEM: usize = 200;

pub enum Lookup {
    Found(Store),
    Missing(Site),
}

/// An empty file to build a database in. Other runs that want the same name wait until it is finished or dropped.
pub struct Site {
    pub file: File,
    pub folder: PathBuf,
    /// Without a name, the database goes with the process.
    pub(super) naming: Option<(Partial, PathBuf)>,
}

/// Looks for the database with this `stamp`, of heap number `heap` of the dump at `home`.
pub fn look_up(home: Option<&Path>, heap: usize, stamp: &str, work_dir: Option<&Path>) -> Result<Lookup> {
    let candidates = home.map_or_else(Vec::new, |home| candidates(home, heap, work_dir));
    let find = || candidates.iter().find_map(|path| Store::open(path, stamp));
    if let Some(store) = find() {
        return Ok(Lookup::Found(store));
    }
    for path in &candidates {
        // The last test is for a stale database that another run has just removed.
        let is_someone_elses =
            path.symlink_metadata().is_ok() && !intake::is_database(path) && path.symlink_metadata().is_ok();
        if is_someone_elses || std::fs::create_dir_all(folder_of(path)).is_err() {
            continue;
        }
        let Ok(partial) = Partial::exclusive(&with_suffix(path, PARTIAL)) else { continue };
        // Of two runs at once, the second has waited, and now uses the first one's work.
        if let Some(store) = find() {
            return Ok(Lookup::Found(store));
        }
        // A stale one would only take room.
        let _ = std::fs::remove_file(path);
        let (file, folder) = (partial.file().try_clone()?, folder_of(path).into());
        return Ok(Lookup::Missing(Site { file, folder, naming: Some((partial, path.clone())) }));
    }
    let folders = Folders::new(work_dir, None);
    let Ok(folder) = folders.any() else {
        bail!("there is nowhere to write the dump's database: name a folder with --work-dir");
    };
    Ok(Lookup::Missing(Site { file: tempfile::tempfile_in(folder)?, folder: folder.into(), naming: None }))
}

/// Best first.
fn candidates(dump: &Path, heap: usize, work_dir: Option<&Path>) -> Vec<PathBuf> {
    let suffix = if heap == 1 { ".db".into() } else { format!(".{heap}.db") };
    // Away from the dump, its name alone may be another dump's too.
    let name = dump.file_name().unwrap_or_default();
    let absolute = folder_of(dump).canonicalize().map_or_else(|_| dump.into(), |folder| folder.join(name));
    let hash = xxhash_rust::xxh3::xxh3_64(absolute.as_os_str().as_encoded_bytes());
    let name = name.to_string_lossy();
    let unique = format!("{}.{hash:016x}{suffix}", &name[..name.floor_char_boundary(LONGEST_STEM)]);
    match work_dir {
        Some(folder) => vec![folder.join(unique)],
        None => {
            let cached = temporary::cache_folder().map(|cache| cache.join(unique));
            std::iter::once(with_suffix(dump, &suffix)).chain(cached).collect()
        }
    }
}

//! Folders and jars that the boot loader searches besides the JDK's image.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use parking_lot::Mutex;
use zip::ZipArchive;

pub struct SearchPath(Vec<(PathBuf, Option<Mutex<ZipArchive<File>>>)>);

impl SearchPath {
    pub fn new(entries: &[PathBuf]) -> SearchPath {
        let open = |path: &PathBuf| ZipArchive::new(File::open(path).ok()?).ok().map(Mutex::new);
        SearchPath(entries.iter().map(|path| (path.clone(), open(path))).collect())
    }

    /// The first file of this name, and the entry that has it.
    pub fn read(&self, name: &str) -> Option<(Vec<u8>, String)> {
        self.0.iter().find_map(|(path, jar)| {
            let mut bytes = Vec::new();
            match jar {
                Some(jar) => jar.lock().by_name(name).ok()?.read_to_end(&mut bytes).ok()?,
                None => File::open(path.join(name)).ok()?.read_to_end(&mut bytes).ok()?,
            };
            Some((bytes, path.display().to_string()))
        })
    }
}

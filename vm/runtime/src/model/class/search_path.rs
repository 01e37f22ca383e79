//! Folders and jars that the boot loader searches besides the JDK's image.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use zip::ZipArchive;

pub struct SearchPath(Vec<(PathBuf, Option<Mutex<ZipArchive<File>>>)>);

impl SearchPath {
    pub fn new(entries: &[PathBuf]) -> SearchPath {
        let mut path = SearchPath(Vec::new());
        entries.iter().for_each(|entry| path.add(entry));
        path
    }

    pub fn add(&mut self, entry: &Path) {
        let jar = File::open(entry).ok().and_then(|file| ZipArchive::new(file).ok());
        self.0.push((entry.to_owned(), jar.map(Mutex::new)));
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        self.0.iter().map(|(entry, _)| entry.clone()).collect()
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

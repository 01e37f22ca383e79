//! How to read a dump.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the database and temporary files go, if not beside the dump.
    pub work_dir: Option<PathBuf>,
    /// A graph that needs more is built on disk. The limit on the whole process is the program's to set.
    pub max_memory: Option<u64>,
    /// Which dump of a file that holds several, from 1.
    pub dump_number: u16,
    /// The packages of the user's own code. With none, they are guessed.
    pub app: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { work_dir: None, max_memory: None, dump_number: 1, app: Vec::new() }
    }
}

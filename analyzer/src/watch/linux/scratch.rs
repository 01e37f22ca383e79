//! A private folder that the JVM can write in. It lasts for one command: what the JVM wrote there stays open here, with
//! no name.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::process::{Process, path_of};

const PREFIX: &str = ".rjvm-watch-";

pub struct Scratch<'a> {
    process: &'a Process,
    /// As the JVM finds it.
    inside: PathBuf,
    /// As we find it, while `_parent` is open.
    outside: PathBuf,
    _parent: File,
    /// The lock on it tells it from a folder that a killed watch has left.
    folder: File,
}

impl<'a> Scratch<'a> {
    /// `parent` is a folder as the JVM finds it.
    pub fn new(process: &'a Process, parent: &Path) -> io::Result<Self> {
        let name = format!("{PREFIX}{:016x}", getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
        let opened = process.open_inside(parent, OFlags::DIRECTORY)?;
        let outside = path_of(&opened).join(&name);
        let folder = process.as_its_user(|| {
            // With the parent locked, no other watch sees the new folder before it has its own lock. Others lock /tmp
            // too, so there is no waiting for that.
            if opened.try_lock().is_ok() {
                remove_leftovers(&path_of(&opened));
            }
            DirBuilder::new().mode(0o700).create(&outside)?;
            let folder = open_folder(&outside)?;
            let _ = (folder.try_lock(), opened.unlock());
            Ok(folder)
        })?;
        Ok(Self { process, inside: parent.join(name), outside, _parent: opened, folder })
    }

    /// How much the JVM may write. Files in memory count against its container, and must leave it half of `spare_bytes`.
    pub fn room(&self, spare_bytes: u64) -> u64 {
        let free = fs4::available_space(path_of(&self.folder)).unwrap_or(0);
        if self.is_in_memory() { free.min(spare_bytes / 2) } else { free }
    }

    pub fn is_in_memory(&self) -> bool {
        crate::platform::is_in_memory(&path_of(&self.folder))
    }

    /// For the JVM.
    pub fn path(&self, name: &str) -> String {
        self.inside.join(name).display().to_string()
    }

    pub fn write(&self, name: &str, text: &str) -> io::Result<()> {
        self.process.as_its_user(|| {
            io::Write::write_all(&mut File::create_new(path_of(&self.folder).join(name))?, text.as_bytes())
        })
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        open_plain(self.process, &path_of(&self.folder).join(name))
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        let _ = self.process.as_its_user(|| std::fs::remove_dir_all(&self.outside));
    }
}

/// A file that the JVM wrote, and no link or pipe in its place.
pub fn open_plain(process: &Process, path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = process.as_its_user(|| options.open(path))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// A link in its place would be followed in our file system, and not in the container's.
fn open_folder(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY).open(path)
}

fn remove_leftovers(parent: &Path) {
    for entry in std::fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX);
        if is_ours && open_folder(&entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

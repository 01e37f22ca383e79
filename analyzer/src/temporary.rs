//! Files that must not outlive the process: where they go, and how they are removed.
//!
//! Most have no name, so nothing is left however the process ends. A [`Partial`] is to be given one, and needs a
//! provisional name meanwhile.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};

use crate::platform;

/// How the name of every [`Partial`] ends.
pub const PARTIAL: &str = ".rjvm-partial";

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn cache_folder() -> Option<PathBuf> {
    dirs::cache_dir().map(|folder| folder.join("rjvm"))
}

/// The folders that a command may use for temporary files.
#[derive(Clone)]
pub struct Folders {
    /// Best first.
    choices: Vec<PathBuf>,
    is_users_choice: bool,
}

impl Folders {
    /// `work_dir` alone if there is one. Otherwise `near`, which is where the input is, and then the usual places.
    pub fn new(work_dir: Option<&Path>, near: Option<&Path>) -> Self {
        if let Some(folder) = work_dir {
            return Self { choices: vec![folder.into()], is_users_choice: true };
        }
        let system = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
        // Whoever sets `TMPDIR` means it.
        let system = &system[..if std::env::var_os("TMPDIR").is_some() { 1 } else { system.len() }];
        let own = near.map(Path::to_path_buf).into_iter().chain(cache_folder());
        Self { choices: own.chain(system.iter().cloned()).collect(), is_users_choice: false }
    }

    /// For what doesn't fit in memory. A file system in memory would defeat that, so it has to be asked for.
    pub fn on_disk(&self) -> Result<&Path> {
        let found = self.writable().find(|folder| self.is_users_choice || !platform::is_in_memory(folder));
        found.with_context(|| self.lack("disk"))
    }

    /// On a disk if there is one.
    pub fn any(&self) -> Result<&Path> {
        self.on_disk().ok().or_else(|| self.writable().next()).with_context(|| self.lack("place"))
    }

    fn writable(&self) -> impl Iterator<Item = &Path> {
        let is_writable = |folder: &&Path| {
            let is_ours_to_make = self.is_users_choice || cache_folder().is_some_and(|cache| cache == *folder);
            if is_ours_to_make {
                let _ = std::fs::create_dir_all(folder);
            }
            tempfile::tempfile_in(folder).is_ok()
        };
        self.choices.iter().map(PathBuf::as_path).filter(is_writable)
    }

    fn lack(&self, what: &str) -> String {
        if self.is_users_choice {
            format!("nothing can be written in {}: name another folder with --work-dir", self.choices[0].display())
        } else {
            format!("there is no {what} for temporary files: name a folder with --work-dir")
        }
    }
}

/// How much may be written in `folder`. Files in memory count against a container's limit, and leave half to us.
pub fn room_in(folder: &Path) -> u64 {
    let free = fs4::available_space(folder).unwrap_or(u64::MAX);
    if platform::is_in_memory(folder) { free.min(rjvm_limits::spare_memory() as u64 / 2) } else { free }
}

pub fn require_room(folder: &Path, bytes: u64) -> Result<()> {
    let room = room_in(folder);
    ensure!(
        bytes <= room,
        "{} has {} MB free, and this dump needs about {} MB: name another folder with --work-dir",
        folder.display(),
        room >> 20,
        bytes.div_ceil(1 << 20)
    );
    Ok(())
}

static PARTIALS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A signal doesn't end the process while this is held.
fn partials() -> MutexGuard<'static, Vec<PathBuf>> {
    PARTIALS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a short write that Ctrl-C must not cut in two.
pub fn uninterrupted<T>(write: impl FnOnce() -> T) -> T {
    let _held = partials();
    write()
}

/// For a process that is about to end. No other thread can make or finish a partial file afterwards.
pub fn remove_partials() {
    // The caller may be the allocator, on the very thread that holds the list.
    for _ in 0..2000 {
        if let Ok(paths) = PARTIALS.try_lock() {
            for path in paths.iter() {
                let _ = std::fs::remove_file(path);
            }
            return std::mem::forget(paths);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// A file that only its owner can read, and that is removed unless it is finished.
pub struct Partial {
    file: File,
    path: PathBuf,
}

impl Partial {
    /// In the folder of `target`, under a name of its own.
    pub fn beside(target: &Path) -> io::Result<Self> {
        let name = format!(".{:016x}{PARTIAL}", getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
        Self::exclusive(&folder_of(target).join(name))
    }

    /// Waits while another process has a partial file at `path`. One that a killed process left there is removed.
    pub fn exclusive(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        loop {
            let mut listed = partials();
            match options.clone().create_new(true).open(path) {
                // Before the lock is ours, another process may take the file for a leftover.
                Ok(file) if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) => {}
                Ok(file) if !platform::is_named(&file, path) && !path.exists() => {}
                Ok(file) => {
                    listed.push(path.into());
                    return Ok(Self { file, path: path.into() });
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    drop(listed);
                    let removed = options.open(path).and_then(|other| {
                        let _ = other.lock();
                        if platform::is_named(&other, path) { std::fs::remove_file(path) } else { Ok(()) }
                    });
                    if let Err(error) = removed
                        && error.kind() != io::ErrorKind::NotFound
                    {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives the file its name.
    pub fn finish(self, target: &Path) -> io::Result<()> {
        if !platform::is_named(&self.file, &self.path) {
            return Err(io::Error::other("it was deleted while it was written"));
        }
        std::fs::rename(&self.path, target)
    }
}

impl io::Write for Partial {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let mut listed = partials();
        if platform::is_named(&self.file, &self.path) {
            let _ = std::fs::remove_file(&self.path);
        }
        listed.retain(|path| *path != self.path);
        // A copy of the descriptor would keep the lock.
        let _ = self.file.unlock();
    }
}

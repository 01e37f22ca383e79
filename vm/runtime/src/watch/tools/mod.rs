//! What the JDK's own tools need of a running VM: `jps`, `jstat`, `jcmd`, `jmap` and `jstack`.

pub mod attach;
pub mod commands;
pub mod counters;
pub mod native_memory;

use std::path::PathBuf;

use parking_lot::Mutex;

/// The files by which tools find this process. `None` once it is ending.
static FILES: Mutex<Option<Vec<PathBuf>>> = Mutex::new(Some(Vec::new()));

/// Runs `create`, and has the file removed at exit, unless that has begun.
fn create_until_exit<T>(path: PathBuf, create: impl FnOnce(&PathBuf) -> std::io::Result<T>) -> Option<T> {
    let mut files = FILES.lock();
    let files = files.as_mut()?;
    // One of this name is left over from an earlier process with the same id.
    _ = std::fs::remove_file(&path);
    create(&path).ok().inspect(|_| files.push(path))
}

pub fn clean_up() {
    FILES.lock().take().into_iter().flatten().for_each(|path| _ = std::fs::remove_file(path));
}

fn own_user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

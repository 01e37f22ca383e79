//! Where a heap dump goes. It is private to its owner, appears whole, and replaces no file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rjvm_heap::Collection;

use super::{collect, dump};
use crate::thread::safepoint::{World, stop_the_world};

/// Writes the dump beside `path`, and gives it the first of `names` that is free.
fn write(
    world: &World,
    path: &Path,
    names: impl Iterator<Item = PathBuf>,
    is_after_error: bool,
) -> io::Result<(PathBuf, u64)> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut prefix = path.file_name().unwrap_or_default().to_owned();
    prefix.push(".");
    let mut file = tempfile::Builder::new().prefix(&prefix).suffix(".part").tempfile_in(folder)?;
    let size = dump::write(world, file.as_file_mut(), is_after_error)?;
    for name in names {
        match file.persist_noclobber(&name) {
            Ok(_) => return Ok((name, size)),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => file = failure.file,
            Err(failure) => return Err(failure.error),
        }
    }
    Err(io::Error::from_raw_os_error(libc::EEXIST))
}

/// For a program that asks for a dump, which is an error if the file exists.
/// Returns its size.
pub fn dump_to(path: &Path, live_only: bool) -> io::Result<u64> {
    if path.symlink_metadata().is_ok() {
        return Err(io::Error::from_raw_os_error(libc::EEXIST));
    }
    stop_the_world(|world| {
        if live_only {
            collect::collect_in(world, Collection::Full, "Heap Dump Initiated GC");
        }
        write(world, path, [path.to_owned()].into_iter(), false).map(|(_, size)| size)
    })
}

/// `setting` is `-XX:HeapDumpPath`. A failure is reported, and the program goes on.
pub fn dump_after_error(world: &World, setting: &str) {
    let id = std::process::id().to_string();
    let mut path = PathBuf::from(setting.replace("%p", &id));
    if setting.is_empty() || setting.ends_with('/') || path.is_dir() {
        path.push(format!("java_pid{id}.hprof"));
    }
    // The number goes before the extension, by which tools know the file.
    let numbered = |number: u32| {
        path.with_extension(number.to_string()).with_added_extension(path.extension().unwrap_or_default())
    };
    let numbered = |number: u32| {
        if path.extension().is_some() { numbered(number) } else { path.with_added_extension(number.to_string()) }
    };
    let mut names = [path.clone()]
        .into_iter()
        .chain((1..).map(numbered))
        .filter(|name| name.symlink_metadata().is_err())
        .peekable();
    let (planned, started, mut out) = (names.peek().unwrap_or(&path).clone(), Instant::now(), io::stdout());
    _ = writeln!(out, "Dumping heap to {} ...", planned.display());
    _ = match write(world, &planned, names, true) {
        Ok((name, size)) => {
            let moved = if name == planned { String::new() } else { format!(" as {}", name.display()) };
            writeln!(out, "Heap dump file created{moved} [{size} bytes in {:.3} secs]", started.elapsed().as_secs_f64())
        }
        Err(error) => writeln!(out, "Unable to create {}: {error}", planned.display()),
    };
}

//! Heap dumps. A dump is private to its owner, appears whole, and replaces no file unless told to.

mod fork;
mod names;
mod native;
mod output;
mod records;
mod traces;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use rjvm_heap::Collection;
use tempfile::{NamedTempFile, PersistError};

use crate::base::log::Level;
use crate::base::vm::vm;
use crate::base::{console, machine};
use crate::model::memory::collect;
use crate::model::thread::blocking;
use crate::model::thread::safepoint::{World, pause_threads, stop_the_world_for};
use crate::watch::gc_log::Shares;
use native::Survey;
use output::Output;
use records::Snapshot;

/// Held from the start of a dump that was asked for until its file has its name.
static DUMPING: Mutex<()> = Mutex::new(());

/// What a tool or the program asks for.
#[derive(Default)]
pub struct Request {
    pub live_only: bool,
    /// 0 is no compression.
    pub gzip_level: u32,
    pub overwrites: bool,
}

fn create_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut prefix = path.file_name().unwrap_or_default().to_owned();
    prefix.push(".");
    tempfile::Builder::new().prefix(&prefix).suffix(".part").tempfile_in(folder)
}

/// The system's words for an error, and no more.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// Returns the file's size, once it is whole.
pub fn on_request(path: &Path, request: Request) -> io::Result<u64> {
    let _dumping = blocking(|| DUMPING.lock());
    if !request.overwrites && path.symlink_metadata().is_ok() {
        return Err(io::Error::from_raw_os_error(libc::EEXIST));
    }
    let part = create_beside(path)?;
    let mut may_fork = vm().options.flags.heap_dump_from_snapshot.is_on();
    while !attempt(part.as_file(), &request, may_fork)? {
        part.as_file().set_len(0)?;
        part.as_file().rewind()?;
        may_fork = false;
    }
    let file = if request.overwrites { part.persist(path) } else { persist_unless_taken(part, path) }?;
    Ok(file.metadata()?.len())
}

/// Says whether the dump is done. It isn't if its snapshot had to be given up.
fn attempt(file: &File, request: &Request, may_fork: bool) -> io::Result<bool> {
    let log = |text: std::fmt::Arguments| vm().log.info("heapdump", text);
    let (output, survey) = (Output::new(file, request.gzip_level), blocking(|| Survey::take(false)));
    let child = stop_the_world_for("HeapDumper", |world| {
        if request.live_only {
            collect::collect_in(world, Collection::Full, "Heap Dump Initiated GC");
        }
        let started = Instant::now();
        let snapshot = Snapshot::take(world, false, survey.as_ref());
        match may_fork.then(|| fork::start(file, || snapshot.write(&output))) {
            Some(Ok(child)) => return Ok(Some(child)),
            Some(Err(why)) => log(format_args!("No snapshot: {why}")),
            None => {}
        }
        log(format_args!("Writing in place"));
        snapshot.write(&output)?;
        let shares = Shares { whole: started.elapsed(), divisible: output.divisible_time() };
        vm().log.write(Level::Debug, "heapdump", format_args!("{shares}"));
        io::Result::Ok(None)
    })?;
    let Some(child) = child else { return Ok(true) };
    log(format_args!("Writing from a snapshot"));
    match blocking(|| child.wait()) {
        Ok(outcome) => outcome.map(|()| true),
        Err(why) => {
            log(format_args!("The snapshot was given up: {why}"));
            Ok(false)
        }
    }
}

/// Before the process exits, which would cut a dump short.
pub fn wait_until_written() {
    drop(blocking(|| DUMPING.lock()));
}

/// Why the flags ask for a dump.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Collection,
    Error,
    NearLimit,
}

/// If there is still a `reason` once no other dump is being written, says that and dumps. Nothing is collected first: that
/// takes memory, and garbage that holds native memory is evidence.
pub fn before_the_kill(reason: impl FnOnce() -> Option<String>) -> bool {
    let _dumping = blocking(|| DUMPING.lock());
    let Some(reason) = reason() else { return false };
    pause_threads("HeapDumper", |world| {
        _ = writeln!(io::stderr(), "{reason}");
        by_flags(world, Occasion::NearLimit);
    });
    true
}

/// To `-XX:HeapDumpPath`, in place. A failure is reported, and the program goes on.
pub fn by_flags(world: &World, occasion: Occasion) {
    // A slow volume must not add to the history, where it would pass for a time without growth.
    let survey = Survey::take(occasion == Occasion::NearLimit);
    let (flags, id) = (&vm().options.flags, std::process::id());
    let (setting, gzip_level) = (flags.heap_dump_path.text(), flags.heap_dump_gzip_level.get() as u32);
    let mut path = PathBuf::from(machine::with_process_id(&setting));
    if setting.is_empty() || setting.ends_with('/') || path.is_dir() {
        path.push(format!("java_pid{id}.hprof{}", if gzip_level > 0 { ".gz" } else { "" }));
    }
    let mut names =
        (0..).map(|number| numbered(&path, number)).filter(|name| name.symlink_metadata().is_err()).peekable();
    let (planned, started, mut out) = (names.peek().unwrap_or(&path).clone(), Instant::now(), console::output());
    _ = writeln!(out, "Dumping heap to {} ...", planned.display());
    let written = create_beside(&planned).and_then(|part| {
        let mut output = Output::new(part.as_file(), gzip_level);
        if occasion == Occasion::NearLimit {
            output.spare_memory();
        }
        Snapshot::take(world, occasion == Occasion::Error, survey.as_ref()).write(&output)?;
        Ok((part.as_file().metadata()?.len(), publish(part, names)?))
    });
    _ = match written {
        Ok((size, name)) => {
            let moved = if name == planned { String::new() } else { format!(" as {}", name.display()) };
            writeln!(out, "Heap dump file created{moved} [{size} bytes in {:.3} secs]", started.elapsed().as_secs_f64())
        }
        Err(error) => writeln!(out, "Unable to create {}: {}", planned.display(), reason(&error)),
    };
}

/// The number goes before the extensions, by which tools know the file.
fn numbered(path: &Path, number: u32) -> PathBuf {
    match path.extension() {
        _ if number == 0 => path.to_owned(),
        Some(gz) if gz == "gz" => numbered(&path.with_extension(""), number).with_added_extension(gz),
        Some(extension) => path.with_extension(number.to_string()).with_added_extension(extension),
        None => path.with_added_extension(number.to_string()),
    }
}

/// Some volumes can neither rename without replacing nor link. There the name is checked first.
fn persist_unless_taken(part: NamedTempFile, name: &Path) -> Result<File, PersistError> {
    part.persist_noclobber(name).or_else(|failure| {
        if name.symlink_metadata().is_ok() {
            return Err(PersistError { error: io::Error::from_raw_os_error(libc::EEXIST), ..failure });
        }
        failure.file.persist(name)
    })
}

/// Gives the file the first of `names` that is free.
fn publish(mut part: NamedTempFile, names: impl Iterator<Item = PathBuf>) -> io::Result<PathBuf> {
    for name in names {
        match persist_unless_taken(part, &name) {
            Ok(_) => return Ok(name),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => part = failure.file,
            Err(failure) => return Err(failure.error),
        }
    }
    Err(io::Error::from_raw_os_error(libc::EEXIST))
}

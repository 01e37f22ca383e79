//! The flight recording that a watch starts in the JVM.
//!
//! It has a time limit, at which the JVM writes it to `/dev/null`, so a watch that is killed leaves nothing. A JVM that
//! exits deletes its repository, so the chunks there are kept open here.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;

use super::attach::{Attached, refused};
use super::process::path_of;
use super::recorder;
use super::scratch::{Scratch, open_plain};
use crate::recording;

pub struct Flight<'a> {
    attached: &'a Attached<'a>,
    name: String,
    is_running: bool,
    repository: Option<Repository>,
    started: SystemTime,
    working_folder: Option<File>,
}

struct Repository {
    parent: File,
    folder: File,
    name: OsString,
    /// No other recording was running.
    is_ours: bool,
    /// From the one that was open when the recording began. They are named by their time.
    chunks: BTreeMap<OsString, File>,
}

/// Only what is read, so that the recording has no environment, properties or arguments. With a cutoff of 0 the JVM
/// doesn't stop to look for root paths.
fn settings() -> String {
    let setting = |name: &str, value: &str| format!("<setting name=\"{name}\">{value}</setting>");
    let event =
        |name: &str, more: String| format!("<event name=\"{name}\">{}{more}</event>\n", setting("enabled", "true"));
    let mut events = event("jdk.OldObjectSample", setting("stackTrace", "true") + &setting("cutoff", "0 ns"));
    events.extend(recording::COLLECTION_EVENTS.map(|name| event(name, setting("threshold", "0 ms"))));
    events.extend(
        ["jdk.GCHeapConfiguration", "jdk.UnsignedLongFlag"].map(|name| event(name, setting("period", "beginChunk"))),
    );
    events += &event("jdk.DirectBufferStatistics", setting("period", "1 s"));
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration version=\"2.0\">\n{events}</configuration>\n")
}

impl<'a> Flight<'a> {
    pub fn start(attached: &'a Attached<'a>, limit: Duration) -> io::Result<Self> {
        let others = attached.jcmd("JFR.check")?;
        if !recorder::has_run(attached.jvm) {
            // The usual 64 frames often end inside a framework. This can be set only before the recorder's first start.
            attached.jcmd("JFR.configure stackdepth=256")?;
        }
        let scratch = Scratch::new(&attached.jvm.process, Path::new("/tmp"))?;
        scratch.write("watch.jfc", &settings())?;
        let name = format!("rjvm-analyze-{:08x}", getrandom::u32().unwrap_or(std::process::id()));
        // A command that gets no answer may still be carried out, so the recording counts as running from here on.
        let process = &attached.jvm.process;
        let working_folder =
            process.working_folder().and_then(|path| process.open_inside(&path, OFlags::DIRECTORY).ok());
        let mut flight =
            Self { attached, name, is_running: true, repository: None, started: SystemTime::now(), working_folder };
        let reply = attached.jcmd(&format!(
            "JFR.start name={} settings={} duration={}s filename=/dev/null dumponexit=true disk=true",
            flight.name,
            scratch.path("watch.jfc"),
            limit.as_secs()
        ))?;
        if !reply.contains("Started recording") {
            flight.is_running = false;
            return Err(refused(&reply));
        }
        flight.repository = Repository::find(attached, others.contains("No available recordings"));
        flight.hold_chunks();
        Ok(flight)
    }

    /// To be called now and then.
    pub fn hold_chunks(&mut self) {
        let Some(Repository { folder, chunks, .. }) = &mut self.repository else { return };
        let entries = std::fs::read_dir(path_of(folder)).into_iter().flatten().flatten();
        let mut names: Vec<OsString> = entries.map(|entry| entry.file_name()).collect();
        // JDK 11 renames a chunk when it finishes it.
        names.retain(|name| {
            Path::new(name).extension().is_some_and(|extension| extension == "jfr" || extension == "part")
        });
        names.sort();
        let first = chunks.keys().next().or(names.last()).map(stem).unwrap_or_default();
        for name in names.into_iter().filter(|name| stem(name) >= first) {
            if !chunks.contains_key(&stem(&name))
                && let Ok(file) = open_plain(&self.attached.jvm.process, &path_of(folder).join(&name))
            {
                chunks.insert(stem(&name), file);
            }
        }
    }

    /// Has the JVM make a little garbage for the recorder to sample.
    ///
    /// HotSpot writes no sample that is younger than the last collection that found one dead. So a program that keeps
    /// nearly all that it allocates would have none. Each round makes about 100 KB.
    pub fn make_garbage(&self, rounds: usize) {
        let check = format!("JFR.check name={} verbose=true", self.name);
        for _ in 0..rounds {
            if self.attached.stands_still() || self.attached.jcmd(&check).is_err() {
                break;
            }
        }
    }

    /// Ends the recording and returns it, with its samples.
    pub fn stop(&mut self) -> io::Result<File> {
        let scratch = Scratch::new(&self.attached.jvm.process, Path::new("/tmp"))?;
        let reply =
            self.attached.jcmd(&format!("JFR.stop name={} filename={}", self.name, scratch.path("watch.jfr")))?;
        let file = scratch.open("watch.jfr").map_err(|_| refused(&reply))?;
        self.is_running = false;
        Ok(file)
    }

    /// What was written of a recording that can't be stopped.
    pub fn chunks(&mut self) -> Vec<File> {
        self.hold_chunks();
        let chunks = self.repository.iter().flat_map(|repository| repository.chunks.values());
        chunks.filter_map(|chunk| chunk.try_clone().ok()).collect()
    }

    /// A JVM that crashes copies its chunks into its working folder, under a name that says why it did.
    fn copies_of_crash(&self) -> Vec<PathBuf> {
        let Some(folder) = &self.working_folder else { return Vec::new() };
        let pid = self.attached.jvm.process.own_pid;
        let copies = ["err", "oom", "soe"].map(|cause| path_of(folder).join(format!("hs_{cause}_pid{pid}.jfr")));
        // In a container, an earlier JVM had the same pid.
        let is_new = |copy: &PathBuf| {
            copy.symlink_metadata().and_then(|facts| facts.modified()).is_ok_and(|at| at >= self.started)
        };
        copies.into_iter().filter(is_new).collect()
    }
}

fn stem(name: &OsString) -> OsString {
    Path::new(name).file_stem().unwrap_or_default().into()
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let process = &self.attached.jvm.process;
        if process.status().is_some() {
            if self.is_running {
                let _ = self.attached.jcmd(&format!("JFR.stop name={}", self.name));
            }
        } else if let Some(repository) = self.repository.as_ref().filter(|repository| repository.is_ours) {
            // A JVM that was killed has left it.
            let _ = process.as_its_user(|| repository.remove());
            let copies = self.copies_of_crash();
            let _ = process.as_its_user(|| copies.iter().try_for_each(std::fs::remove_file));
        }
    }
}

impl Repository {
    fn find(attached: &Attached, is_ours: bool) -> Option<Self> {
        let reply = attached.jcmd("JFR.configure").ok()?;
        let path = PathBuf::from(reply.lines().find_map(|line| line.strip_prefix("Repository path: "))?);
        let open = |folder: &Path| attached.jvm.process.open_inside(folder, OFlags::DIRECTORY).ok();
        let (parent, folder) = (open(path.parent()?)?, open(&path)?);
        Some(Self { parent, folder, name: path.file_name()?.into(), is_ours, chunks: BTreeMap::new() })
    }

    fn remove(&self) -> io::Result<()> {
        for entry in std::fs::read_dir(path_of(&self.folder))?.flatten() {
            if self.chunks.contains_key(&stem(&entry.file_name())) {
                std::fs::remove_file(entry.path())?;
            }
        }
        std::fs::remove_dir(path_of(&self.parent).join(&self.name))
    }
}

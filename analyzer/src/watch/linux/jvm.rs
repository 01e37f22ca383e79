//! Whether a process is a JVM, and whether it may be asked to listen.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use rustix::fs::OFlags;

use super::counters::Counters;
use super::process::{Process, path_of};
use crate::watch::Obstacle;

pub struct Jvm {
    pub process: Process,
    /// The files that it has mapped. None where they can't be read, as in another user's process.
    maps: Option<String>,
    counters: Option<File>,
}

impl Jvm {
    pub fn open(pid: u32) -> Result<Self> {
        let jvm = Self::of(Process::open(pid)?);
        if jvm.is_one() {
            return Ok(jvm);
        }
        // A container's first process is often a shell script that started the JVM.
        let child = jvm.process.children().into_iter().map(Self::of).find(Self::is_one);
        match child {
            Some(child) => bail!("process {pid} is not a JVM, but its child {} is", child.process.pid),
            None if jvm.maps.is_none() => bail!("process {pid} is another user's, and doesn't look like a JVM"),
            None => bail!("process {pid} is not a JVM"),
        }
    }

    fn of(process: Process) -> Self {
        let maps = process.read("maps").ok();
        let mut jvm = Self { process, maps, counters: None };
        if jvm.is_one() {
            jvm.counters = jvm.counters_file();
        }
        jvm
    }

    fn counters_file(&self) -> Option<File> {
        let process = &self.process;
        let started = SystemTime::now().checked_sub(Duration::try_from_secs_f64(process.age_s()? + 1.0).ok()?)?;
        let tmp = process.open_inside(Path::new("/tmp"), OFlags::DIRECTORY).ok()?;
        let names = std::fs::read_dir(path_of(&tmp)).ok()?.flatten().map(|entry| entry.file_name());
        names.filter(|name| name.to_string_lossy().starts_with("hsperfdata_")).find_map(|folder| {
            let path = Path::new("/tmp").join(folder).join(process.own_pid.to_string());
            let file = process.open_inside(&path, OFlags::RDONLY).ok()?;
            let facts = file.metadata().ok().filter(|facts| facts.is_file() && facts.uid() == process.user)?;
            // A JVM that was killed leaves its file, and in a container the next one has the same pid. rjava doesn't map it.
            (self.has_mapped(path.to_str()?) || facts.modified().ok()? >= started).then_some(file)
        })
    }

    fn has_mapped(&self, name: &str) -> bool {
        self.maps.as_ref().is_some_and(|maps| maps.contains(name))
    }

    fn is_one(&self) -> bool {
        self.has_mapped("/libjvm.so") || self.has_mapped("/libjava.so") || {
            self.maps.is_none() && self.process.has_thread("Signal Dispatcher")
        }
    }

    pub fn counters(&self) -> Option<Counters> {
        Counters::read(self.counters.as_ref()?)
    }

    pub fn is_others(&self) -> bool {
        self.maps.is_none()
    }

    /// Why no command can be sent, whether or not it listens already.
    pub fn refusal(&self) -> Option<Obstacle> {
        let is_switched_off =
            match self.counters().as_ref().and_then(|counters| counters.text("sun.rt.jvmCapabilities")) {
                Some(capabilities) => !capabilities.starts_with('1'),
                None => self.options().contains("-XX:+DisableAttachMechanism"),
            };
        if self.is_others() {
            Some(Obstacle::OtherUser { user: self.process.user })
        } else if self.has_mapped("/libj9vm") {
            Some(Obstacle::NotHotSpot)
        } else if is_switched_off {
            Some(Obstacle::AttachDisabled)
        } else if self.process.status().is_some_and(|status| status.is_suspended()) {
            Some(Obstacle::Suspended)
        } else {
            None
        }
    }

    /// Its command line with the files that that names, and its environment.
    fn options(&self) -> String {
        let mut all = self.process.read("cmdline").unwrap_or_default();
        let named =
            all.split('\0').filter_map(|word| word.strip_prefix('@').or(word.strip_prefix("-XX:VMOptionsFile=")));
        let folder = self.process.working_folder().unwrap_or_default();
        let files = named.filter_map(|name| self.process.open_inside(&folder.join(name), OFlags::RDONLY).ok());
        let texts = files.filter_map(|file| std::io::read_to_string(std::io::Read::take(file, 1 << 20)).ok());
        all += &texts.collect::<String>();
        all + &self.process.read("environ").unwrap_or_default()
    }

    /// Whether SIGQUIT would reach the JVM's own handler, and that has a thread to answer it.
    pub fn is_ready_for_signal(&self) -> bool {
        let has_started = || self.counters().and_then(|counters| counters.number("sun.rt.createVmEndTime")) > Some(0);
        self.process.status().is_some_and(|status| status.handles_quit())
            && (self.process.has_thread("Signal Dispatcher") || has_started())
    }
}

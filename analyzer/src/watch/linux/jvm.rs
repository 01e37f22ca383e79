//! Whether a process is a JVM, and whether it may be asked to listen.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};
use rustix::fs::OFlags;

use super::counters::Counters;
use super::process::Process;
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
        // `jstat` maps the files of other JVMs too.
        let own = format!("/{}", process.own_pid);
        let mut files =
            maps.iter().flat_map(|maps| maps.lines()).filter_map(|line| line.find('/').map(|at| &line[at..]));
        let path = files.find(|file| file.contains("/hsperfdata_") && file.ends_with(&own));
        let counters = path.and_then(|path| process.open_inside(Path::new(path), OFlags::RDONLY).ok());
        Self { process, maps, counters }
    }

    fn has_mapped(&self, name: &str) -> bool {
        self.maps.as_ref().is_some_and(|maps| maps.contains(name))
    }

    fn is_one(&self) -> bool {
        self.counters.is_some() || self.has_mapped("/libjvm.so") || self.has_mapped("/libjava.so") || {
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

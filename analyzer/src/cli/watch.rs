//! The `watch` command: hands what was seen of a running JVM to the readers.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::sources::Sources;
use crate::gclog::{self, Moment};
use crate::heap::Heap;
use crate::intake::{Intake, Item};
use crate::temporary::Partial;
use crate::watch::{self, Plan, Printed, Watched};
use crate::{Settings, observation, recording};

#[derive(Args)]
pub struct WatchOptions {
    /// The JVM's process, as this machine numbers it
    pid: u32,
    /// For how long, such as 90s or 10m; Ctrl-C ends it early
    #[arg(long = "for", value_name = "TIME", default_value = "60s", value_parser = length)]
    length: Duration,
    /// Also name the holder: stop the program to count its objects first, and to dump its heap last
    #[arg(long)]
    dump: bool,
    /// Leave the dump, the recording and the count in DIR, for other commands
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Exit with status 1 if a leak is found
    #[arg(long)]
    pub fail_on_leak: bool,
}

fn length(text: &str) -> Result<Duration, &'static str> {
    const LONGEST_S: f64 = 7.0 * 86400.0;
    match text.parse() {
        Ok(Moment::Uptime(seconds @ 1.0..=LONGEST_S)) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a time from 1s to 7d, such as 90s or 10m"),
    }
}

impl WatchOptions {
    pub fn observe(&self, settings: &Settings) -> Result<Sources> {
        if let Some(folder) = &self.keep {
            let is_empty = || std::fs::create_dir_all(folder).and_then(|()| Ok(folder.read_dir()?.next().is_none()));
            let is_empty = is_empty().with_context(|| format!("cannot write in {}", folder.display()))?;
            ensure!(is_empty, "{} is not empty", folder.display());
        }
        let plan =
            Plan { pid: self.pid, length: self.length, with_dump: self.dump, work_dir: settings.work_dir.clone() };
        let watched = watch::observe(&plan)?;

        let mut sources = Sources::default();
        if let Some(file) = &watched.dump {
            for dump in self.items(&[file], "heap.hprof", &mut sources)? {
                // The work folder is the JVM's, and may not be ours too.
                let work_dir = settings.work_dir.clone().filter(|folder| folder.is_dir());
                match Heap::of(&dump, &Settings { work_dir, ..settings.clone() }) {
                    Ok(heap) => sources.heaps.push(heap),
                    Err(error) => sources.skipped.push(dump.skipped(format!("cannot be read: {error:#}"))),
                }
            }
            sources.is_dump_gone = self.keep.is_none();
        }
        let items = self.items(&Vec::from_iter(&watched.recording), "recording.jfr", &mut sources)?;
        // That a short recording has nothing in it, or was cut by the JVM's end, the report says in its own way.
        let mut recording = recording::read(&items, &gclog::Options::default(), &mut Vec::new()).pop();
        if let Some(recording) = &mut recording {
            recording.launched.clone_from(&watched.launched);
            sources.runs.extend(recording.run.clone());
        }
        self.keep_texts(&watched)?;
        sources.observations =
            observation::of_watch(&watched, recording.as_ref(), &settings.app, !sources.heaps.is_empty());
        Ok(sources)
    }

    /// The files, which have no names, as the readers take them.
    fn items(&self, files: &[&File], name: &str, sources: &mut Sources) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for (number, &(mut file)) in files.iter().enumerate() {
            let name = if files.len() > 1 { format!("{number:04}-{name}") } else { name.into() };
            file.rewind()?;
            let mut intake = match &self.keep {
                Some(folder) => Intake::of(&[save(file, &folder.join(name))?], None)?,
                None => Intake::of_open(file, Path::new(&format!("{name} of process {}", self.pid)))?,
            };
            items.append(&mut intake.items);
            sources.skipped.append(&mut intake.skipped);
        }
        Ok(items)
    }

    /// As a script would save them, each after its date.
    fn keep_texts(&self, watched: &Watched) -> Result<()> {
        let Some(folder) = &self.keep else { return Ok(()) };
        let dated = |printed: &Printed| {
            let date = jiff::Timestamp::from_millisecond((printed.time_s * 1e3) as i64).unwrap_or_default();
            format!("{date}\n{}\n", printed.text)
        };
        for (name, all) in
            [("histogram.txt", watched.count.as_slice()), ("smaps.txt", &watched.maps), ("nmt.txt", &watched.tracked)]
        {
            if !all.is_empty() {
                save(all.iter().map(dated).collect::<String>().as_bytes(), &folder.join(name))?;
            }
        }
        Ok(())
    }
}

fn save(mut contents: impl Read, path: &Path) -> Result<PathBuf> {
    let mut write = || {
        let copy = Partial::beside(path)?;
        std::io::copy(&mut contents, &mut copy.file())?;
        copy.finish(path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path.into())
}

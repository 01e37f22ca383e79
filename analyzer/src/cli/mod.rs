//! Runs the command that the arguments name.

mod arguments;
mod options;
mod output;
mod recordings;
mod snapshots;
mod sources;
mod watch;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};

use crate::analysis::compare::Comparison;
use crate::analysis::dominators::Dominators;
use crate::analysis::finalizers::Finalizers;
use crate::analysis::histogram::Histogram;
use crate::analysis::loaders::Loaders;
use crate::analysis::object::Inspection;
use crate::analysis::paths::Paths;
use crate::analysis::reachability::Scopes;
use crate::analysis::sites::Sites;
use crate::analysis::threads::Threads;
use crate::analysis::waste::Waste;
use crate::heap::{Heap, only_dump};
use crate::intake::{Item, Skipped};
use crate::memory::{self, LEAST_LIMIT};
use crate::report::document::visible;
use crate::report::{Extent, Report, dot};
use crate::temporary::{self, Folders};
use crate::{Settings, dump, explorer, platform, redact, sql, timing};
use arguments::{Arguments, Command, Format};
use sources::Sources;

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    crate::catch(|| arguments.run()).unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

/// Unlike `eprintln!`, it doesn't panic on a closed pipe.
fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "rjvm-analyze: {}", visible(message));
}

fn warn_of(skipped: &[Skipped]) {
    /// A report's JSON lists all.
    const SHOWN: usize = 10;
    for file in skipped.iter().take(SHOWN) {
        complain(&format!("warning: {file}"));
    }
    if skipped.len() > SHOWN {
        complain(&format!("warning: {} more files were not used", skipped.len() - SHOWN));
    }
}

impl Arguments {
    fn run(&self) -> Result<ExitCode> {
        platform::before_termination(crate::watch::survives, temporary::remove_partials)
            .context("cannot handle signals")?;
        let settings = self.reading.settings(self.confine()?);
        if self.command.is_some() {
            ensure!(self.files.is_empty(), "the command comes first, before {}", self.files[0].display());
        }
        let (mut sources, fail_on_leak) = match &self.command {
            None => (self.sources(&self.files, &settings)?, self.fail_on_leak),
            Some(Command::Watch(watch)) => {
                self.output.check(std::iter::empty())?;
                ensure!(self.output.format() != Format::Dot, "only `paths` can be written as DOT");
                (watch.observe(&settings)?, self.fail_on_leak || watch.fail_on_leak)
            }
            Some(command) => return self.run_command(command, &settings).map(|()| ExitCode::SUCCESS),
        };
        let report = self.report(&mut sources, self.output.format() == Format::Html);
        self.output.show("Memory report", &report)?;
        timing::phase_done("report");
        if fail_on_leak && report.found_leak() {
            return Ok(ExitCode::from(1));
        }
        Ok(ExitCode::from(if sources.has_unusable_argument { 2 } else { 0 }))
    }

    /// Holds the process to the lower of `--max-memory` and what is free, and returns that limit.
    fn confine(&self) -> Result<u64> {
        let (asked, least_mb) = (self.reading.max_memory.unwrap_or(u64::MAX), LEAST_LIMIT >> 20);
        ensure!(asked >= LEAST_LIMIT, "--max-memory is too low to be kept: the least limit is {least_mb}m");
        let input = self.first_input();
        if input.is_none() && !matches!(self.command, Some(Command::Watch(_))) {
            return Ok(asked);
        }
        let free = rjvm_limits::spare_memory() as u64;
        if free < LEAST_LIMIT {
            let free_mb = free >> 20;
            complain(&format!("warning: only {free_mb} MB of memory is free here, and this may take {least_mb} MB"));
        }
        let limit = asked.min(free).max(LEAST_LIMIT);
        let near = input.filter(|input| input.is_file()).map(|input| temporary::folder_of(input));
        let folders = Folders::new(self.reading.work_dir.as_deref(), near);
        if let Some(Err(lack)) = self.reading.max_memory.map(|_| folders.on_disk()) {
            complain(&format!("warning: this will stop if it reaches --max-memory, since {lack}"));
        }
        memory::confine(limit, folders)?;
        Ok(limit)
    }

    fn sources(&self, files: &[PathBuf], settings: &Settings) -> Result<Sources> {
        self.output.check(files.iter().map(PathBuf::as_path))?;
        let sources = Sources::read(files, settings, &self.logs.options())?;
        self.output.check(sources.heaps.iter().filter_map(|heap| heap.store.path()))?;
        warn_of(&sources.skipped);
        Ok(sources)
    }

    fn report(&self, sources: &mut Sources, appendix: bool) -> Report {
        let extent = Extent { top: self.output.top(10), show_values: self.output.show_values, appendix };
        let (heaps, runs): (Vec<_>, _) = (sources.heaps.iter().collect(), std::mem::take(&mut sources.runs));
        let work_dir = self.reading.work_dir.as_deref();
        let mut report = Report::of(&heaps, runs, &sources.observations, &self.accept, work_dir, extent);
        if sources.is_dump_gone {
            report.next.clear();
        }
        report.files.add(std::mem::take(&mut sources.skipped));
        report
    }

    fn dump_at(&self, path: &Path, settings: &Settings) -> Result<Item> {
        self.output.check([path].into_iter())?;
        let (dump, skipped) = only_dump(path, settings)?;
        warn_of(&skipped);
        Ok(dump)
    }

    fn open(&self, path: &Path, settings: &Settings) -> Result<Arc<Heap>> {
        let dump = self.dump_at(path, settings)?;
        let heap = Heap::of(&dump, settings).with_context(|| dump.name())?;
        self.output.check(heap.store.path().into_iter())?;
        heap.facts.damage.iter().for_each(|damage| complain(&format!("warning: {damage}")));
        Ok(Arc::new(heap))
    }

    fn run_command(&self, command: &Command, settings: &Settings) -> Result<()> {
        let (out, top) = (&self.output, self.output.top(20));
        let open = |dump: &PathBuf| self.open(dump, settings);
        match command {
            Command::Watch(_) => unreachable!("it ends in the report"),
            Command::Histogram { dump, options } if options.shallow => {
                let dump = self.dump_at(dump, settings)?;
                let histogram =
                    Histogram::shallow(&dump, settings, &options.options(), top).with_context(|| dump.name())?;
                out.show("Histogram", &histogram)
            }
            Command::Histogram { dump, options } => {
                out.show("Histogram", &Histogram::of(&*open(dump)?, &options.options(), top))
            }
            Command::Dominators { dump, id, depth } => {
                let heap = open(dump)?;
                let start = id.as_ref().map(|id| heap.find(id)).transpose()?;
                out.show("Dominators", &Dominators::of(&heap, start, top, (*depth).into()))
            }
            Command::Paths { dump, target } => {
                let paths = Paths::to(&*open(dump)?, target, out.top(5))?;
                if out.format() == Format::Dot {
                    out.write(&dot::paths(&paths))
                } else {
                    out.show("Paths from GC roots", &paths)
                }
            }
            Command::Object { dump, id } => {
                let heap = open(dump)?;
                let object = if id.starts_with(|first: char| first.is_ascii_digit()) {
                    heap.find(id)?
                } else {
                    heap.class_object(heap.find_classes(id)?[0]).context("the dump has no record of that class")?
                };
                out.show("Object", &Inspection::of(&heap, object, 0..top))
            }
            Command::Reachability { dump } => out.show("Reachability", &Scopes::of(&*open(dump)?, out.top(10))),
            Command::Finalizers { dump } => out.show("Finalizers", &Finalizers::of(&*open(dump)?, top)),
            Command::Threads { dump } => out.show("Threads", &Threads::of(&*open(dump)?, top)),
            Command::Loaders { dump } => out.show("Class loaders", &Loaders::of(&*open(dump)?, top)),
            Command::Waste { dump } => out.show("Waste", &Waste::of(&*open(dump)?, top, out.show_values)),
            Command::Sites { dump } => out.show("Allocation sites", &Sites::of(&*open(dump)?, top)),
            Command::Compare { old, new } => out.show("Growth", &Comparison::of(&*open(old)?, &*open(new)?, top)),
            Command::Sql { dump, query } => out.show("Query", &sql::query(&open(dump)?, query, out.top(0), None)?),
            Command::Export { dump } | Command::Redact { dump } => {
                let path = out.file.as_ref().context("name the file to write with -o FILE")?;
                let heap = open(dump)?;
                out.to_file(|file| match command {
                    Command::Export { .. } => sql::export(&heap, file.file()),
                    _ if path.extension().is_some_and(|extension| extension == "gz") => {
                        redact::redact(&heap, settings, dump::gzip::Members(file))
                    }
                    _ => redact::redact(&heap, settings, file),
                })
            }
            Command::Serve { files, port } => {
                let mut sources = self.sources(files, settings)?;
                let report = self.report(&mut sources, false);
                explorer::serve(sources.heaps, report, *port, |address| _ = out.write(&format!("{address}\n")))
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Self::command(), "rjvm-analyze", &mut script);
                // clap_complete spells the program's hyphen in two ways for bash, and no command's options would complete.
                out.write(&String::from_utf8(script)?.replace("rjvm__subcmd__analyze", "rjvm__analyze"))
            }
            Command::Man { folder } => std::fs::create_dir_all(folder)
                .and_then(|()| clap_mangen::generate_to(Self::command(), folder))
                .with_context(|| format!("cannot write in {}", folder.display())),
        }
    }
}

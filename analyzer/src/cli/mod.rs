//! Runs the command that the arguments name.

mod arguments;
mod options;
mod output;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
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
use crate::heap::{Heap, require_dump};
use crate::report::document::visible;
use crate::report::{Extent, Report, dot};
use crate::{dump, explorer, gclog, redact, sql};
use arguments::{Arguments, Command, Format};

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

impl Arguments {
    fn run(&self) -> Result<ExitCode> {
        if let Some(command) = &self.command {
            ensure!(self.files.is_empty(), "the command comes first, before {}", self.files[0].display());
            return self.run_command(command).map(|()| ExitCode::SUCCESS);
        }
        let (_, report) = self.report(&self.files, self.output.format() == Format::Html)?;
        self.output.show("Memory report", &report)?;
        Ok(ExitCode::from(u8::from(self.fail_on_leak && report.found_leak())))
    }

    /// Also returns the newest dump.
    fn report(&self, files: &[PathBuf], appendix: bool) -> Result<(Option<Heap>, Report)> {
        self.output.check(files.iter().map(PathBuf::as_path))?;
        let (mut dumps, mut logs) = (Vec::new(), Vec::new());
        let is_empty = |file: &PathBuf| file.metadata().is_ok_and(|facts| facts.is_file() && facts.len() == 0);
        for file in files {
            match () {
                // A log that was just rotated is empty, and must not spoil `gc.log*`.
                () if is_empty(file) && !files.iter().all(is_empty) => {
                    complain(&format!("warning: {} is empty", file.display()))
                }
                () if file.as_os_str() != "-" && dump::is_dump(file)? => dumps.push(file),
                () if gclog::is_log(file) => logs.push(file),
                () if file.is_dir() => {
                    bail!("the folder {} holds no GC log; name a heap dump by its file", file.display())
                }
                () => bail!(
                    "{} is neither an HPROF heap dump nor a GC log (a dump in a zip or tar archive must be unpacked)",
                    file.display()
                ),
            }
        }
        let gc = if logs.is_empty() { Vec::new() } else { gclog::analyze(&logs, &self.logs.options())? };
        let mut heaps =
            dumps.into_iter().map(|dump| Heap::open(dump, &self.reading.settings())).collect::<Result<Vec<_>>>()?;
        heaps.sort_by_key(|heap| heap.facts.time_ms);
        let extent = Extent { top: self.output.top(10), show_values: self.output.show_values, appendix };
        let report =
            Report::new(&heaps.iter().collect::<Vec<_>>(), gc, &self.accept, self.reading.work_dir.as_deref(), extent);
        Ok((heaps.pop(), report))
    }

    fn open(&self, dump: &Path) -> Result<Arc<Heap>> {
        self.output.check([dump].into_iter())?;
        let heap = Heap::open(dump, &self.reading.settings())?;
        self.output.check([heap.store.path()].into_iter())?;
        heap.facts.damage.iter().for_each(|damage| complain(&format!("warning: {damage}")));
        Ok(Arc::new(heap))
    }

    fn run_command(&self, command: &Command) -> Result<()> {
        let (out, top) = (&self.output, self.output.top(20));
        match command {
            Command::Histogram { dump, options } if options.shallow => {
                out.check([&**dump].into_iter())?;
                require_dump(dump)?;
                let histogram = Histogram::shallow(dump, &self.reading.settings(), &options.options(), top)
                    .with_context(|| dump.display().to_string())?;
                out.show("Histogram", &histogram)
            }
            Command::Histogram { dump, options } => {
                out.show("Histogram", &Histogram::of(&*self.open(dump)?, &options.options(), top))
            }
            Command::Dominators { dump, id, depth } => {
                let heap = self.open(dump)?;
                let start = id.as_ref().map(|id| heap.find(id)).transpose()?;
                out.show("Dominators", &Dominators::of(&heap, start, top, (*depth).into()))
            }
            Command::Paths { dump, target } => {
                let paths = Paths::to(&*self.open(dump)?, target, out.top(5))?;
                if out.format() == Format::Dot {
                    out.write(&dot::paths(&paths))
                } else {
                    out.show("Paths from GC roots", &paths)
                }
            }
            Command::Object { dump, id } => {
                let heap = self.open(dump)?;
                let object = if id.starts_with(|first: char| first.is_ascii_digit()) {
                    heap.find(id)?
                } else {
                    heap.class_object(heap.find_classes(id)?[0]).context("the dump has no record of that class")?
                };
                out.show("Object", &Inspection::of(&heap, object, 0..top))
            }
            Command::Reachability { dump } => out.show("Reachability", &Scopes::of(&*self.open(dump)?, out.top(10))),
            Command::Finalizers { dump } => out.show("Finalizers", &Finalizers::of(&*self.open(dump)?, top)),
            Command::Threads { dump } => out.show("Threads", &Threads::of(&*self.open(dump)?, top)),
            Command::Loaders { dump } => out.show("Class loaders", &Loaders::of(&*self.open(dump)?, top)),
            Command::Waste { dump } => out.show("Waste", &Waste::of(&*self.open(dump)?, top, out.show_values)),
            Command::Sites { dump } => out.show("Allocation sites", &Sites::of(&*self.open(dump)?, top)),
            Command::Compare { old, new } => {
                out.show("Growth", &Comparison::of(&*self.open(old)?, &*self.open(new)?, top))
            }
            Command::Sql { dump, query } => out.show("Query", &sql::query(&self.open(dump)?, query, out.top(0), None)?),
            Command::Export { dump } | Command::Redact { dump } => {
                let path = out.file.as_ref().context("name the file to write with -o FILE")?;
                let heap = self.open(dump)?;
                out.to_file(|file| match command {
                    Command::Export { .. } => sql::export(&heap, file.path()),
                    _ if path.extension().is_some_and(|extension| extension == "gz") => {
                        redact::redact(&heap, &self.reading.settings(), dump::gzip::Members(file))
                    }
                    _ => redact::redact(&heap, &self.reading.settings(), file),
                })
            }
            Command::Serve { files, port } => {
                let (heap, report) = self.report(files, false)?;
                explorer::serve(heap.map(Arc::new), report, *port, |address| _ = out.write(&format!("{address}\n")))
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

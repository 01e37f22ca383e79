//! Where results go, and in which format.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::arguments::{Format, Output};
use crate::report::document::Document;
use crate::report::{View, html};
use crate::temporary::Partial;
use crate::{gclog, intake, snapshots};

impl Output {
    pub fn format(&self) -> Format {
        let implied = || Format::from_str(self.file.as_ref()?.extension()?.to_str()?, true).ok();
        self.format.or_else(implied).unwrap_or(Format::Text)
    }

    pub fn top(&self, usual: usize) -> usize {
        Some(self.top.unwrap_or(usual)).filter(|&top| top > 0).unwrap_or(usize::MAX)
    }

    /// Fails now, not after the long work, if the output can't be written or would replace an input.
    pub fn check<'a>(&self, mut inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let is_evidence = |file: &Path| {
            file.is_file() && (intake::is_dump_or_archive(file) || gclog::is_log(file) || snapshots::has_any(file))
        };
        let is_read = |file: &Path, input: &Path| file == input || (file.starts_with(input) && is_evidence(file));
        let is_same = |input: &Path| {
            // For a member of an archive, it is the archive.
            let input = input.ancestors().find(|path| path.exists()).filter(|path| *path == input || path.is_file());
            input
                .and_then(|input| input.canonicalize().ok())
                .is_some_and(|input| file.canonicalize().is_ok_and(|file| is_read(&file, &input)))
        };
        ensure!(!inputs.any(is_same), "{} is an input, and is never overwritten", file.display());
        ensure!(!file.is_dir(), "{} is a folder", file.display());
        if is_special(file) { Ok(()) } else { temporary(file).map(drop) }
    }

    pub fn show(&self, title: &str, view: &impl View) -> Result<()> {
        let document = || {
            let mut document = Document { is_page: self.format() == Format::Html, ..Document::default() };
            view.show(&mut document);
            document
        };
        self.write(&match self.format() {
            Format::Text => document().text(),
            Format::Markdown => document().markdown(),
            Format::Html => html::page(title, maud::html! { h1 { (title) } (document().html()) }),
            Format::Json => serde_json::to_string_pretty(view)? + "\n",
            Format::Dot => bail!("only `paths` can be written as DOT"),
        })
    }

    pub fn write(&self, text: &str) -> Result<()> {
        match &self.file {
            Some(device) if is_special(device) => Ok(std::fs::write(device, text)?),
            Some(_) => self.to_file(|file| Ok(file.write_all(text.as_bytes())?)),
            None => match std::io::stdout().lock().write_all(text.as_bytes()) {
                Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
                result => result.context("cannot write to standard output"),
            },
        }
    }

    /// The file appears whole or not at all, and only its owner can read it.
    pub fn to_file(&self, write: impl FnOnce(&mut Partial) -> Result<()>) -> Result<()> {
        let path = self.file.as_ref().context("name the file to write with -o FILE")?;
        ensure!(!is_special(path), "{} is not a regular file", path.display());
        let mut file = temporary(path)?;
        write(&mut file)
            .and_then(|()| Ok(file.finish(path)?))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A device or a pipe, which a rename would replace.
fn is_special(path: &Path) -> bool {
    path.starts_with("/dev") && path.is_symlink() || path.metadata().is_ok_and(|facts| !facts.is_file())
}

fn temporary(path: &Path) -> Result<Partial> {
    Partial::beside(path).with_context(|| format!("cannot write {}", path.display()))
}

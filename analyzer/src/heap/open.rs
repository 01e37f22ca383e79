//! From a dump's file to its [`Heap`], by way of a database that is found or built.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Heap;
use crate::dump::gzip;
use crate::dump::outline::Outline;
use crate::dump::source::{Files, Source};
use crate::graph::{self, Input};
use crate::intake::{Intake, Item, Kind, Skipped};
use crate::progress::Progress;
use crate::settings::Settings;
use crate::store::location::{self, Lookup};
use crate::store::writer::Writer;
use crate::store::{self, Store};
use crate::temporary::{Folders, folder_of};

/// A dump's bytes, before there is a database.
pub struct Unpacked {
    pub source: Source,
    pub outline: Outline,
    gzip: Option<(gzip::Checkpoints, gzip::Histories)>,
}

impl Unpacked {
    pub fn of(dump: &Item, settings: &Settings) -> Result<Self> {
        let folders = Folders::new(settings.work_dir.as_deref(), dump.home.as_deref().map(folder_of));
        Self::new(Files::new(dump.pieces()?), &folders, settings)
    }

    fn new(mut files: Files, folders: &Folders, settings: &Settings) -> Result<Self> {
        let (mut gzip, mut damaged) = (None, false);
        if files.is_gzip() {
            let inflated = gzip::inflate(&files, folders.any()?)?;
            (files, gzip, damaged) =
                (inflated.files, Some((inflated.checkpoints, inflated.histories)), inflated.damaged);
        }
        let (ends, source) = (files.ends().to_vec(), Source::Plain(files));
        let mut outline = Outline::read(&source, &ends, settings.dump_number.into())?;
        if damaged {
            outline.damage.push("The gzip stream is cut short or corrupt.".into());
        }
        Ok(Self { source, outline, gzip })
    }
}

/// The dump at `path`, which may also be a pipe, or a folder or an archive with one dump in it. Also returns
/// what was skipped there.
pub fn only_dump(path: &Path, settings: &Settings) -> Result<(Item, Vec<Skipped>)> {
    let Intake { mut items, skipped } = Intake::of(&[path], settings.work_dir.as_deref())?;
    let is_dump = |item: &Item| matches!(item.kind, Kind::Dump { .. });
    if let [item] = &items[..]
        && item.is_named
        && !is_dump(item)
    {
        bail!("{} is not an HPROF heap dump", item.name());
    }
    let has_others = !items.is_empty();
    items.retain(is_dump);
    match (&items[..], &skipped[..]) {
        ([_], _) => Ok((items.remove(0), skipped)),
        ([], [only]) if !has_others => bail!("{only}"),
        ([], []) => bail!("{} holds no HPROF heap dump", path.display()),
        ([], [first, ..]) => bail!("{} holds no HPROF heap dump that can be read; {first}", path.display()),
        ([first, second, ..], _) => {
            bail!(
                "{} holds {} dumps: name one, such as {} or {}",
                path.display(),
                items.len(),
                first.name(),
                second.name()
            )
        }
    }
}

impl Heap {
    /// See [`only_dump`] and [`Self::of`].
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let (dump, _) = only_dump(path, settings)?;
        Self::of(&dump, settings).with_context(|| dump.name())
    }

    /// Builds the dump's database, unless that is there and fresh.
    pub fn of(dump: &Item, settings: &Settings) -> Result<Self> {
        crate::catch(|| {
            let (files, number) = (Files::new(dump.pieces()?), settings.dump_number.into());
            let stamp = store::stamp(files.fingerprint(), number);
            let (store, source) =
                match location::look_up(dump.home.as_deref(), number, &stamp, settings.work_dir.as_deref())? {
                    Lookup::Found(store) => (store, None),
                    Lookup::Missing(site) => {
                        let (store, source) = build(files.clone(), site, &stamp, settings)?;
                        (store, Some(source))
                    }
                };
            let folders = Folders::new(settings.work_dir.as_deref(), store.path().map(folder_of));
            Ok(Self::new(&dump.path, store, files, source, folders, settings))
        })
    }

    /// Reads the dump's names and stacks again, for a pass over all its records.
    pub fn unpack(&self, settings: &Settings) -> Result<Unpacked> {
        Unpacked::new(self.files.clone(), &self.folders, settings)
    }
}

fn build(files: Files, site: location::Site, stamp: &str, settings: &Settings) -> Result<(Store, Source)> {
    let (folder, progress) = (site.folder.clone(), Progress::for_dump(files.size()));
    crate::timing::phase_done("start");
    progress.phase(0, "reading the file");
    let folders = Folders::new(settings.work_dir.as_deref(), Some(&folder));
    let Unpacked { source, outline, gzip } = Unpacked::new(files, &folders, settings)?;
    let writer = Writer::create(site, outline.spans.last().map_or(0, |span| span.end))?;
    let input = Input { source: &source, outline, compressed: gzip.is_some() };
    if let Some((checkpoints, histories)) = gzip {
        writer.summary("checkpoints", &checkpoints);
        for (number, history) in histories {
            writer.summary(format!("history {number}"), &history);
        }
    }
    graph::build(input, &folder, &writer, settings, &progress)?;
    let store = writer.finish(stamp)?;
    crate::platform::release_free_memory();
    crate::timing::phase_done("small tables");
    Ok((store, source))
}

//! Goes through folders, archives and pipes.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;

use super::format::{Format, Head};
use super::spool::{Meter, Spool};
use super::{Bytes, Intake, Item, Kind, Place, Skipped, name_of};
use crate::platform;
use crate::progress::Progress;
use crate::temporary::{Folders, PARTIAL, folder_of, with_suffix};

/// An archive in an archive is common; deeper than this is a mistake.
const MAX_NESTING: u32 = 3;
const MAX_MEMBERS: usize = 100_000;

pub fn all<'a>(paths: impl Iterator<Item = &'a Path>, work_dir: Option<&Path>) -> Result<Intake> {
    let mut walk = Walk {
        items: Vec::new(),
        parts: Vec::new(),
        skipped: Vec::new(),
        seen: HashSet::new(),
        spool: Spool::new(Folders::new(work_dir, Some(&std::env::temp_dir()))),
        argument: 0,
        wanted: None,
        outer: Outer::default(),
    };
    for (argument, path) in paths.enumerate() {
        walk.argument = argument;
        walk.argument(path).with_context(|| format!("cannot open {}", name_of(path)))?;
    }
    Ok(walk.finish())
}

struct Walk {
    items: Vec<Item>,
    /// `DUMP.p0`, `DUMP.p1`, ..., until they are given to their dumps.
    parts: Vec<Item>,
    skipped: Vec<Skipped>,
    /// A file that is reached twice counts once.
    seen: HashSet<(u64, u64)>,
    spool: Spool,
    argument: usize,
    /// Where the argument names something inside an archive.
    wanted: Option<PathBuf>,
    outer: Outer,
}

/// The file or pipe that is being gone through.
#[derive(Default)]
struct Outer {
    /// A pipe has none.
    home: Option<PathBuf>,
    is_named: bool,
    meter: Rc<Meter>,
    members: usize,
    /// Of the file or member in hand.
    written_s: Option<f64>,
}

impl Walk {
    fn argument(&mut self, path: &Path) -> Result<()> {
        self.wanted = None;
        if path == "-" {
            return self.open_file(path, File::from(io::stdin().as_fd().try_clone_to_owned()?), true);
        }
        match path.metadata() {
            Ok(facts) if facts.is_dir() => {
                if self.folder(path) == 0 {
                    self.skip(path, "is an empty folder", false);
                }
            }
            Ok(_) => {
                self.file(path, true);
                self.parts_beside(path);
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                let archive = path.ancestors().find(|above| above.exists()).ok_or(error)?;
                let found = self.count();
                self.wanted = Some(path.into());
                self.file(archive, false);
                ensure!(self.count() > found, "{} holds no such file", archive.display());
            }
            Err(error) => bail!(error),
        }
        Ok(())
    }

    fn count(&self) -> usize {
        self.items.len() + self.parts.len() + self.skipped.len()
    }

    fn skip(&mut self, path: &Path, reason: impl Into<String>, is_harmless: bool) {
        self.skipped.push(Skipped {
            file: name_of(path),
            reason: reason.into(),
            argument: self.argument,
            is_harmless,
            is_of_another_jvm: false,
        });
    }

    fn failed(&mut self, path: &Path, error: impl Into<anyhow::Error>) {
        self.skip(path, format!("cannot be read: {:#}", error.into()), false);
    }

    /// Returns how many entries it has, besides folders.
    fn folder(&mut self, folder: &Path) -> usize {
        let mut entries = 0;
        for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) if is_bookkeeping(entry.path().strip_prefix(folder).unwrap_or(entry.path())) => continue,
                Ok(entry) if entry.file_type().is_file() => self.file(entry.path(), false),
                Ok(entry) => self.skip(entry.path(), "is not a regular file", true),
                Err(error) => {
                    let path = error.path().unwrap_or(folder).to_owned();
                    // Any other error is a link to a folder that is being read already.
                    if let Some(error) = error.into_io_error() {
                        self.failed(&path, error);
                    }
                }
            }
            entries += 1;
        }
        entries
    }

    /// A JVM that dies during a parallel dump leaves `.p0`, `.p1`, ... unmerged.
    fn parts_beside(&mut self, dump: &Path) {
        if !self.items.last().is_some_and(|item| item.path == dump && matches!(item.kind, Kind::Dump { .. })) {
            return;
        }
        let part = |number: u32| Some(with_suffix(dump, &format!(".p{number}"))).filter(|part| part.is_file());
        // The merge deletes parts from the first on, so the numbers may start anywhere.
        if let Some(first) = (0..64).find(|&number| part(number).is_some()) {
            for path in (first..).map_while(part) {
                self.file(&path, false);
            }
        }
    }

    fn file(&mut self, path: &Path, is_named: bool) {
        let opened = File::open(path).map_err(Into::into);
        if let Err(error) = opened.and_then(|file| self.open_file(path, file, is_named)) {
            self.failed(path, error);
        }
    }

    fn open_file(&mut self, path: &Path, mut file: File, is_named: bool) -> Result<()> {
        let facts = file.metadata()?;
        if self.wanted.is_none() && !self.seen.insert(platform::file_id(&facts)) {
            return Ok(());
        }
        let home = (facts.is_file() && !is_descriptor(path)).then(|| path.to_owned());
        let written =
            facts.modified().ok().filter(|_| facts.is_file()).and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        self.outer = Outer { home, is_named, written_s: written.map(|time| time.as_secs_f64()), ..Outer::default() };
        let read = if facts.is_file() && file.stream_position()? == 0 {
            let bytes = Bytes::of(file)?;
            self.outer.meter.add_packed(bytes.length);
            let place = self.outer.home.clone().map_or_else(|| Place::Open(bytes.clone()), Place::File);
            let mut stream = bytes.reader();
            let head = Head::read(&mut stream).map_err(Into::into);
            head.and_then(|head| self.content(path, head, &mut stream, Some(place), 0))
        } else {
            self.pipe(path, file)
        };
        if let Err(error) = read {
            self.failed(path, error);
        }
        Ok(())
    }

    fn pipe(&mut self, path: &Path, pipe: File) -> Result<()> {
        let mut stream = self.outer.meter.packed(pipe);
        let head = Head::read(&mut stream)?;
        if head.format != Format::Readable(Kind::Text) {
            return self.content(path, head, &mut stream, None, 0);
        }
        // Text is read once, from start to end, so it needs no disk.
        let place = Place::Pipe(Some(Box::new(Cursor::new(head.bytes).chain(stream))));
        self.items.push(self.item(path, Kind::Text, head.is_gzip, place, 0));
        Ok(())
    }

    /// `rest` follows `head`. `place` is given where the same bytes can be read again. `depth` counts the packings around.
    fn content(
        &mut self,
        path: &Path,
        head: Head,
        rest: &mut dyn Read,
        place: Option<Place>,
        depth: u32,
    ) -> Result<()> {
        let Head { bytes, is_gzip, format } = head;
        let (mut saved, meter) = (Cursor::new(bytes).chain(rest), self.outer.meter.clone());
        let is_packing = matches!(format, Format::Tar | Format::Zip | Format::Gzip);
        ensure!(!is_packing || depth < MAX_NESTING, "archives are nested more than {MAX_NESTING} deep");
        let progress = Progress::for_dump(if is_packing && depth == 0 { meter.packed_bytes() } else { 0 });
        progress.phase(0, "unpacking");
        if !is_packing && self.wanted.as_ref().is_some_and(|wanted| wanted != path && wanted.starts_with(path)) {
            return Ok(());
        }
        match format {
            Format::Empty if part_of(path).is_some() => {}
            Format::Empty => self.skip(path, "is empty", true),
            Format::OwnDatabase if depth > 0 || !self.outer.is_named => {}
            Format::OwnDatabase => self.skip(path, "is a dump's SQLite database; give the heap dump itself", true),
            Format::Foreign(what) => self.skip(path, what, false),
            Format::Readable(Kind::Text) => {
                let item = match place {
                    Some(place) => self.item(path, Kind::Text, is_gzip, place, depth),
                    None => {
                        let bytes = self.spooled(path, &mut unpacked(saved, is_gzip, &meter))?;
                        self.item(path, Kind::Text, false, Place::Open(bytes), depth)
                    }
                };
                self.items.push(item);
            }
            Format::Readable(Kind::Recording) => {
                let place = match place.filter(|_| !is_gzip) {
                    Some(place) => place,
                    None => Place::Open(self.spooled(path, &mut unpacked(saved, is_gzip, &meter))?),
                };
                self.items.push(self.item(path, Kind::Recording, false, place, depth));
            }
            // A dump's own reader takes off its gzip, on all cores.
            Format::Readable(Kind::Dump { .. }) | Format::DumpPart => {
                meter.is_in_dump.set(true);
                let place = place.map_or_else(|| self.spooled(path, &mut saved).map(Place::Open), Ok);
                meter.is_in_dump.set(false);
                match format {
                    Format::Readable(kind) => self.items.push(self.item(path, kind, is_gzip, place?, depth)),
                    _ => self.parts.push(self.item(path, Kind::Dump { time_ms: None }, is_gzip, place?, depth)),
                }
            }
            Format::Gzip => {
                let mut inside = unpacked(saved, true, &meter);
                let head = Head::read(&mut inside)?;
                self.content(path, head, &mut inside, None, depth + 1)?;
            }
            Format::Tar => self.tar(path, unpacked(saved, is_gzip, &meter), depth)?,
            Format::Zip => {
                // Its directory is at the end, which a stream can't seek to.
                let bytes = match place.filter(|_| !is_gzip) {
                    Some(place) => place.bytes()?,
                    None => self.spooled(path, &mut unpacked(saved, is_gzip, &meter))?,
                };
                self.zip(path, bytes, depth)?;
            }
        }
        Ok(())
    }

    /// What came before a cut is kept.
    fn spooled(&mut self, path: &Path, stream: &mut dyn Read) -> Result<Bytes> {
        let spooled = self.spool.add(stream)?;
        self.outer.meter.check()?;
        if let Some(error) = spooled.cut {
            self.skip(path, format!("is cut short or corrupt ({error}); what came before was read"), true);
        }
        Ok(spooled.bytes)
    }

    fn tar(&mut self, path: &Path, stream: impl Read, depth: u32) -> Result<()> {
        let mut archive = tar::Archive::new(stream);
        for member in archive.entries()? {
            let Ok(mut member) = member else {
                self.check_limits()?;
                bail!("the tar archive is cut short or corrupt, and the rest of it is lost");
            };
            let kind = member.header().entry_type();
            self.outer.written_s = member.header().mtime().ok().map(|seconds| seconds as f64);
            let Some(inner) = self.member_path(path, &member.path_bytes())? else { continue };
            if kind.is_gnu_sparse() {
                self.member(&inner, &mut self.outer.meter.unpacked(member), depth)?;
            } else if kind.is_file() || kind.is_contiguous() {
                self.member(&inner, &mut member, depth)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                self.skip(&inner, "is not a regular file", true);
            }
        }
        // A gzip's checksum comes after the archive's end. Any other error is about padding, which some tools add.
        if let Err(error) = io::copy(&mut archive.into_inner().take(1 << 20), &mut io::sink())
            && error.to_string().contains("checksum")
        {
            self.skip(path, "fails its checksum, so a file that was read from it may be corrupt", false);
        }
        Ok(())
    }

    fn zip(&mut self, path: &Path, bytes: Bytes, depth: u32) -> Result<()> {
        let archive = zip::ZipArchive::new(io::BufReader::new(bytes.reader()));
        let mut archive = archive.context("the zip archive is cut short or corrupt")?;
        // A line for each class would bury what matters.
        let is_program = archive.index_for_name("META-INF/MANIFEST.MF").is_some()
            && archive.file_names().any(|name| name.is_ok_and(|name| name.ends_with(".class")));
        if is_program && self.wanted.is_none() {
            self.skip(path, "is a jar of classes", false);
            return Ok(());
        }
        for index in 0..archive.len() {
            let (name, is_folder) = match archive.by_index_raw(index) {
                Ok(member) => (member.name_raw().to_vec(), member.is_dir()),
                Err(_) => (format!("member {index}").into_bytes(), false),
            };
            let Some(inner) = self.member_path(path, &name)?.filter(|_| !is_folder) else { continue };
            match archive.by_index(index) {
                Ok(member) => {
                    self.outer.written_s = member.last_modified().and_then(zip_time);
                    self.member(&inner, &mut self.outer.meter.unpacked(member), depth)?;
                }
                Err(error) => self.failed(&inner, error),
            }
        }
        Ok(())
    }

    /// `None` for a member that is not to be read. The path is only a name: nothing is written there.
    fn member_path(&mut self, archive: &Path, name: &[u8]) -> Result<Option<PathBuf>> {
        self.outer.members += 1;
        self.check_limits()?;
        let name = PathBuf::from(String::from_utf8_lossy(name).into_owned());
        let name: PathBuf = name.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        let path = if archive == "-" { Path::new("/dev/stdin") } else { archive }.join(&name);
        let is_wanted = self.wanted.as_ref().is_none_or(|wanted| {
            wanted.starts_with(&path)
                || path.starts_with(wanted)
                || part_of(&path).is_some_and(|(dump, _)| dump == *wanted)
        });
        Ok((is_wanted && !is_bookkeeping(&name)).then_some(path))
    }

    fn check_limits(&self) -> Result<()> {
        ensure!(self.outer.members <= MAX_MEMBERS, "it has more than {MAX_MEMBERS} members, which is the limit");
        Ok(self.outer.meter.check()?)
    }

    /// A bad member costs only itself. A limit ends the outermost archive.
    fn member(&mut self, path: &Path, stream: &mut dyn Read, depth: u32) -> Result<()> {
        let head = Head::read(stream).map_err(Into::into);
        if let Err(error) = head.and_then(|head| self.content(path, head, stream, None, depth + 1)) {
            self.check_limits()?;
            self.failed(path, error);
        }
        Ok(())
    }

    fn item(&self, path: &Path, kind: Kind, is_gzip: bool, place: Place, depth: u32) -> Item {
        let home = self.outer.home.as_ref().map(|outer| match path.strip_prefix(outer) {
            Ok(inner) if inner != "" => with_suffix(outer, &format!(".{}", inner.to_string_lossy().replace('/', "."))),
            _ => outer.clone(),
        });
        let is_named = (self.outer.is_named && depth == 0) || self.wanted.as_deref() == Some(path);
        Item {
            path: path.into(),
            kind,
            argument: self.argument,
            is_named,
            home,
            written_s: self.outer.written_s,
            is_gzip,
            place,
            parts: Vec::new(),
        }
    }

    fn finish(mut self) -> Intake {
        self.parts.sort_by_cached_key(|part| part_of(&part.path));
        for part in self.parts {
            let owner = part_of(&part.path).and_then(|(dump, _)| {
                self.items.iter_mut().find(|item| item.path == dump && matches!(item.kind, Kind::Dump { .. }))
            });
            match owner {
                Some(dump) => dump.parts.push(part.place),
                None => self.skipped.push(part.skipped("is a part of a heap dump whose first file is missing")),
            }
        }
        Intake { items: self.items, skipped: self.skipped }
    }
}

fn unpacked<'a>(stream: impl Read + 'a, is_gzip: bool, meter: &Rc<Meter>) -> Box<dyn Read + 'a> {
    if is_gzip { Box::new(meter.unpacked(MultiGzDecoder::new(stream))) } else { Box::new(stream) }
}

/// A zip has local times, which serve to tell how far apart its members were written.
fn zip_time(time: zip::DateTime) -> Option<f64> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
    let time = jiff::civil::DateTime::new(time.year() as i16, month, day, hour, minute, second, 0).ok()?;
    Some(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_second() as f64)
}

/// For `DUMP.p7`, `DUMP` and 7.
fn part_of(path: &Path) -> Option<(PathBuf, u32)> {
    let number = path.extension()?.to_str()?.strip_prefix('p')?.parse().ok()?;
    Some((path.with_extension(""), number))
}

/// What macOS adds to archives and shared disks, and what another run of ours is writing.
fn is_bookkeeping(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.any(|name| name == "__MACOSX" || name.starts_with("._") || name.ends_with(PARTIAL))
}

/// Whether the name stands for an open file, as `/dev/stdin` does, and for another one the next time.
fn is_descriptor(path: &Path) -> bool {
    let is_special =
        |folder: PathBuf| folder == Path::new("/dev") || folder == Path::new("/dev/fd") || folder.starts_with("/proc");
    path == "-" || folder_of(path).canonicalize().is_ok_and(is_special)
}

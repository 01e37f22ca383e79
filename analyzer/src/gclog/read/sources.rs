//! Finds the text files in folders, archives and standard input.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::gclog::Error;

/// An archive in an archive is common; deeper than this is a mistake or a bomb.
const MAX_NESTING: u32 = 3;

type Stream = Box<dyn Read>;

/// One text file, gzipped or not.
pub struct Source {
    pub name: String,
    place: Place,
}

enum Place {
    File(PathBuf),
    /// A pipe, which can be read once.
    Pipe(Option<Stream>),
    /// An archive's member, copied to a temporary file so that members can be read in time order.
    Spooled(Slice),
}

#[derive(Clone)]
struct Slice {
    file: Rc<File>,
    at: u64,
    end: u64,
}

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.end - self.at).min(buffer.len() as u64) as usize;
        let count = crate::platform::read_at(&self.file, &mut buffer[..wanted], self.at)?;
        self.at += count as u64;
        Ok(count)
    }
}

impl Source {
    pub fn can_reopen(&self) -> bool {
        !matches!(self.place, Place::Pipe(_))
    }

    pub fn path(&self) -> Option<&Path> {
        if let Place::File(path) = &self.place { Some(path) } else { None }
    }

    /// The text, as UTF-8 where it has a byte order mark and as it is otherwise.
    pub fn open(&mut self) -> io::Result<Stream> {
        let raw: Stream = match &mut self.place {
            Place::File(path) => Box::new(File::open(path)?),
            Place::Pipe(stream) => stream.take().unwrap_or_else(|| Box::new(io::empty())),
            Place::Spooled(slice) => Box::new(slice.clone()),
        };
        let (_, bytes) = unpack(raw)?;
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
    }
}

#[derive(PartialEq)]
enum Content {
    Text,
    Tar,
    Zip,
    /// A heap dump or its database, which often lie in the same folder as the logs.
    Other,
}

/// Takes off any gzip and says what is inside.
fn unpack<'a>(mut stream: Box<dyn Read + 'a>) -> io::Result<(Content, Box<dyn Read + 'a>)> {
    for _ in 0..MAX_NESTING {
        let mut head = Vec::new();
        stream.by_ref().take(512).read_to_end(&mut head)?;
        let content = match head.as_slice() {
            [0x1f, 0x8b, ..] => None,
            [b'P', b'K', 3, 4, ..] => Some(Content::Zip),
            _ if head.get(257..262) == Some(b"ustar") => Some(Content::Tar),
            _ if head.starts_with(b"JAVA PROFILE ") || head.starts_with(b"SQLite format ") => Some(Content::Other),
            _ => Some(Content::Text),
        };
        stream = Box::new(Cursor::new(head).chain(stream));
        match content {
            Some(content) => return Ok((content, stream)),
            None => stream = Box::new(MultiGzDecoder::new(stream)),
        }
    }
    Ok((Content::Other, stream))
}

/// Adds the sources at `path`, where `-` is standard input.
pub fn find(path: &Path, sources: &mut Vec<Source>) -> Result<(), Error> {
    let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
    let mut finder = Finder { sources, spool: None };
    if path == "-" {
        return finder.add(&name, Box::new(io::stdin()), None).map_err(|error| Error::io(name, error));
    }
    for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = match entry {
            Ok(entry) => entry,
            // A dangling or circular link in a folder is no log.
            Err(error)
                if error.depth() > 0
                    && error.io_error().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) =>
            {
                continue;
            }
            Err(error) => {
                let name = error.path().map_or(name, |path| path.display().to_string());
                return Err(Error::io(name, error.into_io_error().unwrap_or(io::ErrorKind::Other.into())));
            }
        };
        let (path, regular) = (entry.path(), entry.file_type().is_file());
        if entry.file_type().is_dir() || (entry.depth() > 0 && (!regular || is_resource_fork(&path.to_string_lossy())))
        {
            continue;
        }
        let name = path.display().to_string();
        let mut add = || {
            let place = if regular { Some(fs::canonicalize(path)?) } else { None };
            finder.add(&name, Box::new(File::open(path)?), place)
        };
        add().map_err(|error| Error::io(&name, error))?;
    }
    Ok(())
}

fn is_resource_fork(name: &str) -> bool {
    name.split('/').any(|part| part == "__MACOSX" || part.starts_with("._"))
}

struct Finder<'a> {
    sources: &'a mut Vec<Source>,
    spool: Option<Rc<File>>,
}

impl Finder<'_> {
    /// `path` is given where the stream is a file that can be opened again.
    fn add(&mut self, name: &str, stream: Stream, path: Option<PathBuf>) -> io::Result<()> {
        if path.is_some() && self.sources.iter().any(|known| known.path() == path.as_deref()) {
            return Ok(());
        }
        match unpack(stream)? {
            (Content::Text, stream) => {
                let place = path.map_or(Place::Pipe(Some(stream)), Place::File);
                self.sources.push(Source { name: name.to_owned(), place });
                Ok(())
            }
            (content, stream) => self.add_packed(name, content, stream, 0),
        }
    }

    fn add_packed(
        &mut self,
        name: &str,
        content: Content,
        mut stream: Box<dyn Read + '_>,
        depth: u32,
    ) -> io::Result<()> {
        match content {
            Content::Other => {}
            Content::Text => {
                let file = match &self.spool {
                    Some(file) => file.clone(),
                    None => self.spool.insert(Rc::new(tempfile::tempfile()?)).clone(),
                };
                let at = (&*file).stream_position()?;
                let end = at + io::copy(&mut stream, &mut io::BufWriter::with_capacity(1 << 18, &*file))?;
                self.sources.push(Source { name: name.to_owned(), place: Place::Spooled(Slice { file, at, end }) });
            }
            _ if depth == MAX_NESTING => return Err(io::Error::other("archives are nested more than 3 deep")),
            Content::Tar => {
                for member in tar::Archive::new(stream).entries()? {
                    let member = member?;
                    if member.header().entry_type().is_file() {
                        let inner = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                        self.add_member(name, &inner, Box::new(member), depth)?;
                    }
                }
            }
            Content::Zip => {
                // Its directory is at the end, which a stream can't seek to.
                let mut file = tempfile::tempfile()?;
                io::copy(&mut stream, &mut file)?;
                let mut archive = zip::ZipArchive::new(file)?;
                for index in 0..archive.len() {
                    let member = archive.by_index(index)?;
                    if member.is_file() {
                        let inner = String::from_utf8_lossy(member.name_raw()).into_owned();
                        self.add_member(name, &inner, Box::new(member), depth)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_member(&mut self, archive: &str, inner: &str, member: Box<dyn Read + '_>, depth: u32) -> io::Result<()> {
        if is_resource_fork(inner) {
            return Ok(());
        }
        let (content, stream) = unpack(member)?;
        self.add_packed(&format!("{archive}/{inner}"), content, stream, depth + 1)
    }
}

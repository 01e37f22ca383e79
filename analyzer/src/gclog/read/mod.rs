//! From paths to parsed items: finds the logs, puts them in time order, and parses each on all cores.

mod order;
mod sources;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::Path;
use std::thread;

use super::Error;
use super::event::Stamp;
use super::parse::{self, Fact, Item, Writer};
pub use sources::Source;

/// Small enough to stay in a core's cache with its items.
const CHUNK: usize = 512 << 10;

/// How far into a file a GC line is looked for, when telling what kind of file it is.
const SNIFF_LIMIT: u64 = 64 << 20;

/// The logs at `paths`, oldest first by their first record.
pub fn in_time_order(paths: &[&Path]) -> Result<Vec<Source>, Error> {
    let mut sources = Vec::new();
    for path in paths {
        sources::find(path, &mut sources)?;
    }
    if sources.len() < 2 {
        return Ok(sources);
    }
    let mut keyed = Vec::new();
    for mut source in sources {
        let key =
            if source.can_reopen() { first_record(&mut source, u64::MAX)? } else { Some((Stamp::default(), None)) };
        keyed.extend(
            key.map(|(stamp, id)| ([stamp.date.map(|date| date.epoch), stamp.uptime, id.map(f64::from)], source)),
        );
    }
    keyed.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    Ok(keyed.into_iter().map(|(_, source)| source).collect())
}

pub fn holds_log(path: &Path) -> bool {
    let mut sources = Vec::new();
    sources::find(path, &mut sources).is_ok()
        && sources
            .iter_mut()
            .any(|source| !source.can_reopen() || matches!(first_record(source, SNIFF_LIMIT), Ok(Some(_))))
}

/// The time and id of the first collection, or `None` for a file with no GC line in its first `limit` bytes.
fn first_record(source: &mut Source, limit: u64) -> Result<Option<(Stamp, Option<u32>)>, Error> {
    let name = source.name.clone();
    let mut read = || {
        let mut chunks = Chunks::new(source.open()?.take(limit), 32 << 10);
        let (mut text, mut items, mut found) = (Vec::new(), Vec::new(), None);
        while chunks.next(&mut text)? {
            parse::parse(&text, &mut items);
            for (_, item) in items.drain(..) {
                match item {
                    Item::Event(event) => return Ok(Some((event.stamp, event.id))),
                    Item::Fact(Fact::Started(stamp)) => found = Some((stamp, None)),
                    Item::Unread(_) => found = found.or(Some((Stamp::default(), None))),
                    _ => {}
                }
            }
        }
        Ok(found)
    };
    read().map_err(|error| Error::io(name, error))
}

/// Hands every item of `source` to `take`, in order. Returns whether the file was cut short.
pub fn items(source: &mut Source, mut take: impl FnMut(Writer, &mut Item) -> Result<(), Error>) -> Result<bool, Error> {
    let name = source.name.clone();
    let failed = |error| Error::io(&name, error);
    let mut chunks = Chunks::new(source.open().and_then(order::oldest_first).map_err(failed)?, CHUNK);
    // Reading and folding are serial, and take about as long as four parsers.
    let in_flight = thread::available_parallelism().map_or(1, usize::from).min(6) + 1;
    thread::scope(|scope| {
        let mut parsing = VecDeque::new();
        let (mut text, mut items) = (Vec::new(), Vec::new());
        loop {
            let more = chunks.next(&mut text).map_err(failed)?;
            if more {
                let (text, mut items) = (std::mem::take(&mut text), std::mem::take(&mut items));
                parsing.push_back(scope.spawn(move || {
                    parse::parse(&text, &mut items);
                    (text, items)
                }));
            }
            if more && parsing.len() < in_flight {
                continue;
            }
            let Some(oldest) = parsing.pop_front() else { return Ok(chunks.truncated) };
            (text, items) = oldest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            items.iter_mut().try_for_each(|(writer, item)| take(*writer, item))?;
            items.clear();
        }
    })
}

/// Cuts a stream into pieces that hold whole records.
struct Chunks<R> {
    reader: R,
    size: usize,
    carried: Vec<u8>,
    ended: bool,
    truncated: bool,
}

impl<R: Read> Chunks<R> {
    fn new(reader: R, size: usize) -> Self {
        Chunks { reader, size, carried: Vec::new(), ended: false, truncated: false }
    }

    fn next(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let mut filled = self.carried.len();
        text.resize(filled + self.size, 0);
        text[..filled].copy_from_slice(&self.carried);
        while filled < text.len() && !self.ended {
            match self.reader.read(&mut text[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // A gzip file that was copied while it grew. What came before is good.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    (self.ended, self.truncated) = (true, true)
                }
                Err(error) => return Err(error),
            }
        }
        let boundary = if self.ended { None } else { parse::last_boundary(text) };
        // No record is as long as a chunk, so a line that is may be cut anywhere.
        let cut = boundary.filter(|&cut| filled - cut <= self.size).unwrap_or(filled);
        self.carried.clear();
        self.carried.extend_from_slice(&text[cut..filled]);
        text.truncate(cut);
        Ok(true)
    }
}

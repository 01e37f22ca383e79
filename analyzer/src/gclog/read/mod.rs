//! From text files to parsed items: picks out the logs, puts them in time order, and parses each on all cores.

mod copies;
mod order;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::thread;

use super::Error;
use super::event::Stamp;
use super::parse::{self, Fact, Item, Writer};
use crate::intake::{self, Skipped};

/// Small enough to stay in a core's cache with its items.
const CHUNK: usize = 512 << 10;

/// How far into a file a GC line is looked for.
const SNIFF_LIMIT: u64 = 1 << 30;

pub const NO_LOG: &str = "is neither an HPROF heap dump nor a GC log, nor other evidence that can be read";

/// The logs among `texts`, once each and oldest first by their first record. A pipe can't be looked at, and comes first.
pub fn in_time_order(texts: Vec<intake::Item>, skipped: &mut Vec<Skipped>) -> Vec<intake::Item> {
    let mut keyed = Vec::new();
    for mut text in texts {
        let first = if text.can_reopen() { first_record(&mut text) } else { Ok(Some((Stamp::default(), None))) };
        match first {
            Ok(Some((stamp, id))) => {
                keyed.push(([stamp.date.map(|date| date.epoch), stamp.uptime, id.map(f64::from)], text))
            }
            Ok(None) => skipped.push(text.skipped(NO_LOG)),
            Err(error) => skipped.push(text.skipped(format!("cannot be read: {error}"))),
        }
    }
    keyed.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let (mut logs, mut same_start) = (Vec::new(), (0, None));
    for (key, log) in keyed {
        if same_start.1 != Some(key) {
            same_start = (logs.len(), Some(key));
        }
        match copies::resolve(&mut logs[same_start.0..], log) {
            Ok(log) => logs.push(log),
            Err(copy) => skipped.push(copy),
        }
    }
    logs
}

/// The time and id of the first collection, or `None` for a file with no GC line.
fn first_record(file: &mut intake::Item) -> io::Result<Option<(Stamp, Option<u32>)>> {
    let mut chunks = Chunks::new(file.text()?.take(SNIFF_LIMIT), 32 << 10);
    let (mut text, mut items, mut found) = (Vec::new(), Vec::new(), None);
    while chunks.next(&mut text) {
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
}

pub fn open(log: &mut intake::Item) -> io::Result<Box<dyn Read>> {
    order::oldest_first(log.text()?)
}

/// Hands every item of `log` to `take`, in order. Returns whether the file was cut short.
pub fn items(log: impl Read, mut take: impl FnMut(Writer, &mut Item) -> Result<(), Error>) -> Result<bool, Error> {
    let mut chunks = Chunks::new(log, CHUNK);
    // Reading and folding are serial, and take about as long as four parsers.
    let in_flight = rayon::current_num_threads().min(6) + 1;
    thread::scope(|scope| {
        let mut parsing = VecDeque::new();
        let (mut text, mut items) = (Vec::new(), Vec::new());
        loop {
            let more = chunks.next(&mut text);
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

    fn next(&mut self, text: &mut Vec<u8>) -> bool {
        if self.ended {
            return false;
        }
        let mut filled = self.carried.len();
        text.resize(filled + self.size, 0);
        text[..filled].copy_from_slice(&self.carried);
        while filled < text.len() && !self.ended {
            match self.reader.read(&mut text[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Mostly a gzip file that was copied while it grew. What came before is good.
                Err(_) => (self.ended, self.truncated) = (true, true),
            }
        }
        let boundary = if self.ended { None } else { parse::last_boundary(text) };
        // No record is as long as a chunk, so a line that is may be cut anywhere.
        let cut = boundary.filter(|&cut| filled - cut <= self.size).unwrap_or(filled);
        self.carried.clear();
        self.carried.extend_from_slice(&text[cut..filled]);
        text.truncate(cut);
        true
    }
}

//! Cuts text into lines, and hands each to the reader of the snapshot that it is in.

use std::io::Read;

use super::crash::CrashReader;
use super::histogram::{self, HistogramReader};
use super::maps::MapsReader;
use super::nmt::NmtReader;
use super::threads::{self, ThreadsReader};
use super::{Content, Snapshot, clock, words};
use crate::evidence::Jvm;
use crate::gclog;

/// No line of these formats is longer, so one that is may be cut anywhere.
const CHUNK: u64 = 256 << 10;
const ESCAPE: u8 = 0x1b;

/// Reads one snapshot, from its first line on.
pub trait Reader {
    /// Whether the line was one of its own. Any other may start another snapshot.
    fn line(&mut self, line: &str) -> bool;
    /// Adds what the text showed of its JVM and its time. An error goes on from the file's name.
    fn finish(self: Box<Self>, context: &mut Context) -> Result<Option<Content>, &'static str>;
}

/// What the lines before a snapshot said.
#[derive(Clone, Default)]
pub struct Context {
    pub time_s: Option<f64>,
    pub jvm: Jvm,
    /// Of the next snapshot, if that is a histogram.
    pub is_live: Option<bool>,
}

#[derive(Default)]
pub struct Scanned {
    pub snapshots: Vec<Snapshot>,
    /// Why some snapshot is of no use.
    pub flaw: Option<&'static str>,
}

struct Open {
    reader: Box<dyn Reader>,
    context: Context,
}

#[derive(Default)]
struct Scanner {
    context: Context,
    open: Option<Open>,
    /// An `hs_err` file has other snapshots inside it, from this one on.
    crash: Option<(CrashReader, Context, usize)>,
    /// The JVM's own histogram from before a collection has garbage, and one from after it follows.
    is_before_collection: bool,
    found: Scanned,
}

/// A stream that fails ends there: what came before is good.
pub fn scan(mut text: impl Read) -> Scanned {
    let (mut scanner, mut chunk, mut unwrapped) = (Scanner::default(), Vec::new(), String::new());
    let mut read = text.by_ref().take(CHUNK).read_to_end(&mut chunk).unwrap_or(0);
    if threads::is_json(&chunk) {
        return threads::from_json(chunk.chain(text));
    }
    while !chunk.is_empty() {
        let whole_lines = memchr::memrchr2(b'\n', b'\r', &chunk).filter(|_| read as u64 == CHUNK);
        let end = whole_lines.map_or(chunk.len(), |end| end + 1);
        let (mut start, has_colours) = (0, memchr::memchr(ESCAPE, &chunk).is_some());
        for end in memchr::memchr2_iter(b'\n', b'\r', &chunk[..end]).chain([end]) {
            let (line, received_s) = gclog::lines::unwrapped(&chunk[start..end], &mut unwrapped);
            scanner.context.time_s = received_s.or(scanner.context.time_s);
            // Most text is a program's output, and both conversions are slow even where they change nothing.
            match str::from_utf8(line) {
                Ok(line) if !has_colours => scanner.line(undecorated(line)),
                _ => scanner.line(undecorated(&console::strip_ansi_codes(&String::from_utf8_lossy(line)))),
            }
            start = end + 1;
        }
        chunk.drain(..end);
        read = text.by_ref().take(CHUNK).read_to_end(&mut chunk).unwrap_or(0);
    }
    scanner.close();
    scanner.close_crash();
    scanner.found
}

/// Without a mail's quoting, and the decorators of `-Xlog:gc+classhisto`.
fn undecorated(line: &str) -> &str {
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '>').trim_end();
    let tagged = line.starts_with('[').then(|| words::after(line, "classhisto")).flatten();
    let Some(message) = tagged.and_then(|rest| words::after(rest, "]")) else { return line };
    message.strip_prefix("GC(").and_then(|rest| words::after(rest, ")")).unwrap_or(message)
}

fn reader_for(line: &str) -> Option<Box<dyn Reader>> {
    fn boxed(reader: impl Reader + 'static) -> Box<dyn Reader> {
        Box::new(reader)
    }
    HistogramReader::start(line)
        .map(boxed)
        .or_else(|| NmtReader::start(line).map(boxed))
        .or_else(|| ThreadsReader::start(line).map(boxed))
        .or_else(|| MapsReader::start(line).map(boxed))
}

impl Scanner {
    fn line(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        if self.crash.as_ref().is_none_or(|(crash, ..)| crash.is_past_its_header())
            && let Some(crash) = CrashReader::start(line)
        {
            self.close();
            self.close_crash();
            self.crash = Some((crash, self.context.clone(), self.found.snapshots.len()));
        }
        if let Some((crash, ..)) = &mut self.crash
            && !crash.line(line)
        {
            self.close();
            self.close_crash();
        }
        if self.open.as_mut().is_some_and(|open| open.reader.line(line)) {
            return;
        }
        if let Some(reader) = reader_for(line) {
            self.close();
            self.open = Some(Open { reader, context: self.context.clone() });
            self.context.is_live = None;
        } else if self.crash.is_none() {
            self.remark(line);
        }
    }

    /// A line between snapshots.
    fn remark(&mut self, line: &str) {
        if let Some(time_s) = clock::of_line(line) {
            self.context.time_s = Some(time_s);
        } else if let Some(pid) = pid_of(line) {
            self.close();
            self.context.jvm.pid = Some(pid);
            // Unlike `jmap`, `jcmd` collects first unless it is told not to.
            self.context.is_live.get_or_insert(true);
        } else if line.starts_with("Native memory tracking is not enabled") {
            self.found.flaw = Some("says that the JVM ran without -XX:NativeMemoryTracking=summary");
        } else if !line.contains("isto") {
            // One search spares most lines those for `Histogram`, `histogram` and `-histo`.
        } else if let Some(moment) = words::after(line, "Class Histogram (") {
            // `-Xlog` has this line after each histogram too.
            self.close();
            self.is_before_collection = moment.starts_with("before");
            self.context.is_live = Some(!self.is_before_collection);
        } else if let Some(is_live) = histogram::announces_live(line) {
            self.context.is_live = Some(is_live);
        }
    }

    fn close(&mut self) {
        let Some(Open { reader, mut context }) = self.open.take() else { return };
        match reader.finish(&mut context) {
            Ok(Some(Content::Histogram(_))) if std::mem::take(&mut self.is_before_collection) => {}
            Ok(Some(content)) => {
                self.found.snapshots.push(Snapshot { time_s: context.time_s, jvm: context.jvm, content });
            }
            Ok(None) => {}
            Err(flaw) => self.found.flaw = Some(flaw),
        }
    }

    fn close_crash(&mut self) {
        let Some((crash, mut context, first)) = self.crash.take() else { return };
        let contents = crash.finish(&mut context);
        let snapshots = &mut self.found.snapshots;
        snapshots.extend(contents.into_iter().map(|content| Snapshot { time_s: None, jvm: Jvm::default(), content }));
        for snapshot in &mut snapshots[first..] {
            snapshot.time_s = context.time_s;
            snapshot.jvm = context.jvm.clone();
        }
    }
}

/// `jcmd` prints `1234:` first, and `pmap` the same with the command line.
fn pid_of(line: &str) -> Option<u32> {
    let (pid, rest) = words::number(line)?;
    let command = rest.strip_prefix(':')?;
    let program = command.split_whitespace().next();
    let is_command = command.starts_with(char::is_whitespace) && program.is_some_and(|name| name.ends_with("java"));
    (program.is_none() || is_command).then(|| pid.try_into().ok())?
}

//! Thread dumps: `jstack`, `jcmd Thread.print`, `kill -3`, and `jcmd Thread.dump_to_file` as text or JSON.
//!
//! Only platform threads count, since they are what takes memory outside the heap.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};

use serde::Deserialize;

use super::scanner::{Context, Reader, Scanned};
use super::{Content, Snapshot, clock, words};
use crate::evidence::Jvm;
use crate::graph::model::Frame;
use crate::heap::thread_names::name_pattern;

const MOST_FRAMES: usize = 64;
/// The frames by which a pool's workers are known.
const WORKERS: [&str; 4] = ["ThreadPoolExecutor", "ForkJoinWorkerThread", "QueuedThreadPool", "EnhancedQueueExecutor"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Threads {
    pub count: u64,
    /// It is an excerpt, so the JVM may have had more.
    pub is_cut: bool,
    /// By the pattern of their names.
    pub groups: BTreeMap<String, Group>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub threads: u64,
    /// What the most of them are doing, and how many those are.
    pub state: &'static str,
    pub stack: Vec<Frame>,
    pub alike: u64,
    /// They are workers whose names differ only in the last number, so they are likely one pool, with a limit.
    pub is_one_pool: bool,
}

#[derive(Default)]
struct Members {
    by_activity: BTreeMap<(Vec<String>, &'static str), u64>,
    /// Their names up to the last number.
    pools: BTreeSet<String>,
}

#[derive(Default)]
struct Thread {
    name: String,
    state: &'static str,
    frames: Vec<String>,
}

#[derive(Default)]
pub struct ThreadsReader {
    version: Option<String>,
    /// The age of the oldest thread.
    uptime_s: Option<f64>,
    current: Option<Thread>,
    members: BTreeMap<String, Members>,
    /// The threads so far of `Thread.dump_to_file`, which has no heading and no last line.
    numbered: Option<BTreeSet<u64>>,
    is_from_jmx: bool,
    has_ended: bool,
}

fn state_of(text: &str) -> &'static str {
    let states =
        [("TIMED_WAITING", "timed waiting"), ("WAITING", "waiting"), ("BLOCKED", "blocked"), ("RUNNABLE", "runnable")];
    states.iter().find(|(state, _)| text.contains(state)).map_or("alive", |(_, name)| name)
}

/// `java.base/java.lang.Thread.run(Thread.java:840)`, or with the module inside the brackets.
pub fn frame(text: &str) -> Option<Frame> {
    let (name, place) = text.strip_suffix(')')?.split_once('(')?;
    let (class, method) = name.rsplit_once('.')?;
    // A lambda's class has a slash of its own.
    let class = class.split('/').rfind(|part| !part.starts_with(|c: char| c.is_ascii_digit()))?;
    let place = place.rsplit('/').next()?;
    let (file, line) = place.split_once(':').map_or((place, 0), |(file, line)| (file, line.parse().unwrap_or(0)));
    let file = if file.contains(' ') { "" } else { file };
    Some(Frame {
        class: class.into(),
        method: method.into(),
        file: file.into(),
        line,
        native: place == "Native Method",
    })
}

/// `#22 "name" WAITING 2025-03-01T14:00:00Z`: the number, the name and the rest.
fn numbered_heading(line: &str) -> Option<(u64, &str, &str)> {
    let (number, rest) = words::number(line.strip_prefix('#')?)?;
    let (name, rest) = rest.trim_start().strip_prefix('"')?.rsplit_once('"')?;
    Some((number, name, rest.trim_start()))
}

impl ThreadsReader {
    pub fn start(line: &str) -> Option<Self> {
        if let Some(jvm) = line.strip_prefix("Full thread dump") {
            let version = jvm.rsplit_once('(').and_then(|(_, version)| Jvm::release(version));
            return Some(Self { version, ..Self::default() });
        }
        if line.starts_with('"') {
            // What people paste often lacks the heading.
            let mut reader = Self::default();
            reader.line(line);
            return reader.current.is_some().then_some(reader);
        }
        let mut reader = Self { numbered: numbered_heading(line).map(|_| BTreeSet::new()), ..Self::default() };
        (reader.numbered.is_some() && reader.line(line)).then_some(reader)
    }

    pub fn add(&mut self, name: &str, state: &'static str) {
        self.file_current();
        self.current = Some(Thread { name: name.into(), state, frames: Vec::new() });
    }

    fn add_frame(&mut self, frame: &str) {
        if frame.contains("java.lang.VirtualThread.run(") {
            self.current = None;
        } else if let Some(thread) = self.current.as_mut().filter(|thread| thread.frames.len() < MOST_FRAMES) {
            thread.frames.push(frame.into());
        }
    }

    fn file_current(&mut self) {
        let Some(Thread { name, state, frames }) = self.current.take() else { return };
        let members = self.members.entry(name_pattern(&name)).or_default();
        *members.by_activity.entry((frames, state)).or_default() += 1;
        members.pools.insert(name.trim_end_matches(|c: char| c.is_ascii_digit()).into());
    }

    pub fn threads(mut self) -> Threads {
        self.file_current();
        let group = |members: Members| {
            let threads = members.by_activity.values().sum();
            let ((frames, state), alike) =
                members.by_activity.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default();
            let is_worker = |frame: &String| WORKERS.iter().any(|worker| frame.contains(worker));
            let is_one_pool = members.pools.len() == 1 && (frames.is_empty() || frames.iter().any(is_worker));
            Group { threads, state, stack: frames.iter().filter_map(|text| frame(text)).collect(), alike, is_one_pool }
        };
        let groups: BTreeMap<_, _> = self.members.into_iter().map(|(name, members)| (name, group(members))).collect();
        Threads { count: groups.values().map(|group| group.threads).sum(), is_cut: false, groups }
    }

    fn printed_line(&mut self, line: &str) -> bool {
        if let Some((name, facts)) = line.strip_prefix('"').and_then(|rest| rest.rsplit_once('"')) {
            // What JMX gives, as VisualVM, Spring Boot and `ThreadInfo` print it, has no last line.
            self.is_from_jmx |= ["- Thread t@", " Id=", " id="].iter().any(|sign| facts.contains(sign));
            if facts.contains("tid=") || self.is_from_jmx {
                self.add(name, if self.is_from_jmx { state_of(facts) } else { "alive" });
                let age = words::after(facts, "elapsed=").and_then(words::decimal);
                self.uptime_s = age.into_iter().chain(self.uptime_s).reduce(f64::max);
            }
        } else if let Some(state) = line.strip_prefix("java.lang.Thread.State:") {
            if let Some(thread) = &mut self.current {
                thread.state = state_of(state.trim_start());
            }
        } else if let Some(frame) = line.strip_prefix("at ") {
            self.add_frame(frame);
        } else {
            self.has_ended = line.starts_with("JNI global ref");
            return self.has_ended;
        }
        true
    }

    fn numbered_line(&mut self, line: &str) -> bool {
        if let Some((number, name, rest)) = numbered_heading(line) {
            // The next dump has the same threads again.
            if !self.numbered.get_or_insert_default().insert(number) {
                return false;
            }
            self.add(name, state_of(rest));
            self.current.take_if(|_| rest.starts_with("virtual"));
        } else if line.ends_with(')') && line.contains('.') {
            self.add_frame(line.strip_prefix("at ").unwrap_or(line));
        } else {
            return false;
        }
        true
    }
}

impl Reader for ThreadsReader {
    fn line(&mut self, line: &str) -> bool {
        !self.has_ended && if self.numbered.is_some() { self.numbered_line(line) } else { self.printed_line(line) }
    }

    fn finish(mut self: Box<Self>, context: &mut Context) -> Result<Option<Content>, &'static str> {
        /// Any JVM has these: the main thread or its successor, and those for references, finalizers and signals.
        const FEWEST: u64 = 4;
        // The JVM's own threads come last, so a dump that has one of them has all of the program's.
        let is_whole =
            self.has_ended || self.numbered.is_some() || self.is_from_jmx || self.members.contains_key("VM Thread");
        context.jvm.version = self.version.take();
        context.jvm.started_s =
            context.time_s.zip(self.uptime_s.filter(|_| is_whole)).map(|(now, uptime)| now - uptime);
        let threads = Threads { is_cut: !is_whole, ..self.threads() };
        Ok((threads.count >= FEWEST).then_some(Content::Threads(threads)))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonFile {
    thread_dump: JsonDump,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonDump {
    /// A string in some releases, and a number in others.
    process_id: serde_json::Value,
    time: String,
    runtime_version: String,
    thread_containers: Vec<JsonContainer>,
}

#[derive(Deserialize)]
struct JsonContainer {
    threads: Vec<JsonThread>,
}

#[derive(Deserialize)]
struct JsonThread {
    name: String,
    #[serde(default)]
    state: String,
    #[serde(default, rename = "virtual")]
    is_virtual: bool,
    stack: Vec<String>,
}

pub fn is_json(start: &[u8]) -> bool {
    start
        .trim_ascii_start()
        .strip_prefix(b"{")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"threadDump\""))
}

pub fn from_json(text: impl Read) -> Scanned {
    let Ok(JsonFile { thread_dump: dump }) = serde_json::from_reader(BufReader::new(text)) else {
        return Scanned { snapshots: Vec::new(), flaw: Some("is a thread dump in JSON that is cut short or corrupt") };
    };
    let mut reader = ThreadsReader::default();
    for thread in dump.thread_containers.iter().flat_map(|container| &container.threads).filter(|it| !it.is_virtual) {
        reader.add(&thread.name, state_of(&thread.state));
        for frame in &thread.stack {
            reader.add_frame(frame);
        }
    }
    let pid = dump.process_id.to_string().trim_matches('"').parse().ok();
    let jvm = Jvm { pid, version: Jvm::release(&dump.runtime_version), ..Jvm::default() };
    let snapshot = Snapshot { time_s: clock::of_line(&dump.time), jvm, content: Content::Threads(reader.threads()) };
    Scanned { snapshots: vec![snapshot], flaw: None }
}

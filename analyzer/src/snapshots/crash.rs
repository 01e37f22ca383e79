//! `hs_err` files, and `jcmd VM.info`, which prints the same of a JVM that lives.

use std::ops::Range;

use super::scanner::Context;
use super::threads::ThreadsReader;
use super::{Content, clock, words};
use crate::evidence::{Exhaustion, Jvm, MemoryKind};

/// The most lines that describe the heap's spaces.
const HEAP_LINES: u8 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Alive,
    /// Of an `OutOfMemoryError`, or for lack of a thread.
    RanOut(MemoryKind),
    /// The system refused it memory.
    Refused,
    /// Of something that is not memory, as far as the file says.
    Fault,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crash {
    pub ending: Ending,
    pub uptime_s: Option<f64>,
    pub heap: Option<Range<u64>>,
    pub heap_used: Option<u64>,
    pub heap_committed: Option<u64>,
    pub max_heap: Option<u64>,
    pub metaspace_committed: Option<u64>,
    pub max_metaspace: Option<u64>,
    pub max_direct: Option<u64>,
    pub code_used: Option<u64>,
    pub resident: Option<u64>,
    pub resident_of_files: Option<u64>,
    /// What glibc has handed out, to the JVM too, and what it keeps after `free`.
    pub malloc_live: Option<u64>,
    pub malloc_kept: Option<u64>,
    pub container_limit: Option<u64>,
    pub max_ram: Option<u64>,
    pub physical: Option<u64>,
}

#[derive(Default)]
pub struct CrashReader {
    crash: Crash,
    jvm: Jvm,
    time_s: Option<f64>,
    threads: ThreadsReader,
    is_past_its_header: bool,
    is_in_threads: bool,
    /// None until the heap's description starts.
    heap_lines_left: Option<u8>,
    code_heaps: u64,
    is_zgc: bool,
    resident_shared: u64,
}

/// The size that an option was last given. Nothing else is taken from the arguments.
fn option(arguments: &str, name: &str) -> Option<u64> {
    let value = arguments.split_whitespace().rev().find_map(|argument| argument.strip_prefix(name))?;
    Some(words::size(&value.to_ascii_uppercase())?.bytes).filter(|&bytes| bytes > 0)
}

impl CrashReader {
    pub fn start(line: &str) -> Option<Self> {
        let text = line.strip_prefix('#')?.trim_start();
        let ending = match text {
            _ if text.starts_with("A fatal error has been detected by the Java") => Ending::Fault,
            _ if text.starts_with("There is insufficient memory for the Java Runtime") => Ending::Refused,
            _ if text.starts_with("JRE version:") => Ending::Alive,
            _ => return None,
        };
        Some(Self { crash: Crash { ending, ..Crash::default() }, ..Self::default() })
    }

    pub fn is_past_its_header(&self) -> bool {
        self.is_past_its_header
    }

    /// Whether the file goes on.
    pub fn line(&mut self, line: &str) -> bool {
        match line.strip_prefix('#') {
            Some(text) if !self.is_past_its_header => self.header(text.trim_start()),
            // What a dying JVM prints is only the header, and the program's output may go on after it.
            _ if !self.is_past_its_header && !line.starts_with("---") => return false,
            _ => {
                self.is_past_its_header = true;
                self.threads_line(line);
                self.heap_line(line);
                self.fact(line);
            }
        }
        line != "END."
    }

    fn header(&mut self, text: &str) {
        if let Some(message) = words::after(text, "OutOfMemory encountered:") {
            let error = Exhaustion::from_message(message.as_bytes());
            self.crash.ending = Ending::RanOut(error.map_or(MemoryKind::Heap, |error| error.memory));
        } else if text.starts_with("Cannot create") && text.contains("thread") {
            self.crash.ending = Ending::RanOut(MemoryKind::Threads);
        } else if text.starts_with("JRE version:") {
            self.jvm.version = words::after(text, "(build ").and_then(Jvm::release);
        } else if let Some((pid, _)) = words::after(text, ", pid=").and_then(words::number) {
            self.jvm.pid = pid.try_into().ok();
        }
    }

    fn threads_line(&mut self, line: &str) {
        if line.starts_with("Java Threads:") {
            self.is_in_threads = true;
        } else if self.is_in_threads {
            match words::after(line, "JavaThread \"").and_then(|rest| rest.rsplit_once('"')) {
                Some((name, _)) => self.threads.add(name, "alive"),
                None => self.is_in_threads = false,
            }
        }
    }

    /// Each collector has its own words.
    fn heap_line(&mut self, line: &str) {
        let Some(left) = &mut self.heap_lines_left else {
            self.heap_lines_left = (line == "Heap:").then_some(HEAP_LINES);
            return;
        };
        if line.starts_with("Metaspace ") && self.crash.metaspace_committed.is_none() {
            self.crash.metaspace_committed = words::bytes_after(line, "committed ");
            *left = 0;
        }
        let Some(fewer) = left.checked_sub(1) else { return };
        *left = fewer;
        self.is_zgc |= line.starts_with("ZHeap");
        let named_after = |name: &str| Some(words::size(line.split(", ").find(|part| part.ends_with(name))?)?.bytes);
        let named_before =
            ["committed ", "total ", " capacity "].iter().find_map(|name| words::bytes_after(line, name));
        let committed = named_after(" committed").or(named_before);
        if let Some((committed, used)) = committed.zip(named_after(" used").or(words::bytes_after(line, "used "))) {
            *self.crash.heap_committed.get_or_insert(0) += committed;
            *self.crash.heap_used.get_or_insert(0) += used;
        }
    }

    fn fact(&mut self, line: &str) -> Option<()> {
        let crash = &mut self.crash;
        if line.contains("{product}") && line.split_whitespace().nth(1) == Some("MaxHeapSize") {
            crash.max_heap = words::bytes_after(line, "=");
        }
        if line.ends_with("[stack]") {
            self.jvm.stack_end = words::address(words::after(line, "-")?);
        }
        let (name, value) = line.split_once(':')?;
        let (value, size) = (value.trim_start(), |text| Some(words::size(text)?.bytes));
        match name {
            "Time" | "time" => {
                self.time_s = clock::of_line(value.split(" elapsed").next()?);
                crash.uptime_s = words::after(value, "elapsed time:").and_then(words::decimal);
            }
            "jvm_args" => {
                crash.max_heap = crash.max_heap.or(option(value, "-Xmx"));
                crash.max_metaspace = option(value, "-XX:MaxMetaspaceSize=");
                crash.max_direct = option(value, "-XX:MaxDirectMemorySize=");
                crash.max_ram = option(value, "-XX:MaxRAM=");
            }
            "elapsed time" => crash.uptime_s = words::decimal(value),
            "Heap address" | "heap address" => {
                let (start, size) = (words::address(value)?, words::bytes_after(value, "size:")?);
                (crash.heap, crash.max_heap) = (Some(start..start.checked_add(size)?), Some(size));
            }
            "CodeCache" => crash.code_used = words::bytes_after(value, " used="),
            _ if name.starts_with("CodeHeap '") => {
                self.code_heaps = self.code_heaps.saturating_add(words::bytes_after(value, " used=")?);
                crash.code_used = Some(self.code_heaps.min(1 << 32));
            }
            "Resident Set Size" => {
                (crash.resident, crash.resident_of_files) = (size(value), words::bytes_after(value, "file:"));
                self.resident_shared = words::bytes_after(value, "shmem:").unwrap_or(0);
            }
            "C-Heap outstanding allocations" => {
                (crash.malloc_live, crash.malloc_kept) = (size(value), words::bytes_after(value, "retained:"));
            }
            "memory_limit_in_bytes" | "memory_limit" => crash.container_limit = size(value).filter(|&limit| limit > 0),
            "Memory" => crash.physical = words::bytes_after(value, "physical "),
            _ => {}
        }
        Some(())
    }

    pub fn finish(mut self, context: &mut Context) -> Vec<Content> {
        if self.is_zgc {
            // Older releases map the heap three times, and the kernel counts each. And ZGC fails an allocation while it
            // is still freeing memory, so what is in use says little.
            let twice = self.resident_shared.saturating_sub(self.crash.heap_committed.unwrap_or(u64::MAX));
            self.crash.resident = self.crash.resident.map(|resident| resident.saturating_sub(twice));
            self.crash.heap_used = self.crash.heap_committed;
        }
        context.time_s = self.time_s.or(context.time_s);
        self.jvm.started_s = self.time_s.zip(self.crash.uptime_s).map(|(now, uptime)| now - uptime);
        self.jvm.max_heap_bytes = self.crash.max_heap;
        self.jvm.learn(&context.jvm);
        context.jvm = self.jvm;
        let threads = Some(self.threads.threads()).filter(|threads| threads.count > 0);
        threads.map(Content::Threads).into_iter().chain([Content::Crash(self.crash)]).collect()
    }
}

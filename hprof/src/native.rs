//! Memory outside the heap, as rjava says it in standard records.
//!
//! Like [origins](crate::origin), it travels in traces that have thread 0 and that no object names. Their made-up frames
//! are of [`CLASS`](crate::origin::CLASS), and what they say is the method's name.
//!
//! Each stack that has live sampled blocks is a trace. It starts with a [`Taker`], and ends with its [`Blocks`]:
//!
//! ```text
//! rjava.Allocation.<malloc in libzip.so>
//! java.util.zip.Deflater.init(Native Method)
//! Report.pack(Report.java:20)
//! rjava.Allocation.<blocks, 75796 resident: 65536/75796/2040/7f31c0024e50/7f31c0012a40>
//! ```
//!
//! What a line has freed is a trace of the [history](crate::origin::Departed), with the taker as its allocating frame.
//! One more trace has a single frame, which is the [`Process`].

use std::fmt;

/// No size is larger, in an address space of 47 bits, and so no sum of sizes overflows.
const LARGEST: u64 = 1 << 48;
const BLOCKS_START: &str = "<blocks, ";
const PROCESS_START: &str = "<process";
/// Stands for a record that could not be read.
pub const DAMAGED: &str = "<blocks, damaged>";

/// Whether a name is meant for [`Blocks`] or a [`Process`]. If it is neither, it is damaged.
pub fn is_record(name: &[u8]) -> bool {
    [BLOCKS_START, PROCESS_START].iter().any(|start| name.starts_with(start.as_bytes()))
}

/// How memory was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Call {
    /// Or `calloc`, `realloc` and their kin.
    Malloc,
    AnonymousMapping,
    FileMapping,
}

const CALLS: [(Call, &str); 3] =
    [(Call::Malloc, "malloc"), (Call::AnonymousMapping, "mmap"), (Call::FileMapping, "mmap of a file")];

/// The native code that took memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Taker {
    pub call: Call,
    /// The name of its file. There is none for the JVM itself, as in `Unsafe`.
    pub library: Option<String>,
}

impl Taker {
    pub fn parse(name: &str) -> Option<Taker> {
        let text = name.strip_prefix('<')?.strip_suffix('>')?;
        let (call, library) = text.split_once(" in ").map_or((text, None), |(call, library)| (call, Some(library)));
        let &(call, _) = CALLS.iter().find(|(_, known)| *known == call)?;
        Some(Taker { call, library: library.map(String::from) })
    }
}

impl fmt::Display for Taker {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "<{}", CALLS[self.call as usize].1)?;
        if let Some(library) = &self.library {
            write!(out, " in {library}")?;
        }
        write!(out, ">")
    }
}

/// A sampled block that has not been freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// Of an anonymous mapping only the resident part counts, since the rest is mere address space.
    pub size: u64,
    /// What it stands for: its size over its chance of being sampled.
    pub bytes: u64,
    pub born_ms: u64,
    pub address: u64,
    /// The pointer that the native method returned, or else was given, while it took the block. A Java object that owns
    /// the block has this or the address in a `long` field. 0 is none.
    pub handle: u64,
}

/// Those of one stack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    /// Of all that they stand for.
    pub resident_bytes: u64,
    pub samples: Vec<Block>,
}

impl Blocks {
    pub fn parse(name: &str) -> Option<Blocks> {
        let (resident, samples) = name.strip_prefix(BLOCKS_START)?.strip_suffix('>')?.split_once(" resident:")?;
        let block = |text: &str| {
            let mut numbers = text.split('/');
            let mut next = |radix| u64::from_str_radix(numbers.next()?, radix).ok();
            Some(Block { size: next(10)?, bytes: next(10)?, born_ms: next(10)?, address: next(16)?, handle: next(16)? })
        };
        let samples: Vec<Block> = samples.split_whitespace().map(block).collect::<Option<_>>()?;
        let resident_bytes = resident.parse().ok()?;
        let bytes = samples.iter().fold(0u64, |sum, block| sum.saturating_add(block.bytes.max(block.size)));
        (bytes.max(resident_bytes) <= LARGEST).then_some(Blocks { resident_bytes, samples })
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{BLOCKS_START}{} resident:", self.resident_bytes)?;
        for Block { size, bytes, born_ms, address, handle } in &self.samples {
            write!(out, " {size}/{bytes}/{born_ms}/{address:x}/{handle:x}")?;
        }
        write!(out, ">")
    }
}

macro_rules! parts {
    ($($(#[$doc:meta])* $part:ident $name:literal,)*) => {
        /// Of a process's resident memory.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Part { $($(#[$doc])* $part),* }

        impl Part {
            pub const ALL: [Part; PARTS] = [$(Part::$part),*];

            pub fn name(self) -> &'static str {
                match self { $(Part::$part => $name),* }
            }
        }

        const PARTS: usize = [$($name),*].len();
    };
}

parts! {
    Heap "Java heap",
    Metaspace "Metaspace",
    Code "Compiled code",
    Stacks "Thread stacks",
    Collector "Collector tables",
    /// The JVM's other data, such as the compilers'.
    Vm "JVM's own",
    Direct "Direct buffers",
    /// What they, and `Unsafe`, have allocated and not freed.
    Libraries "Libraries",
    /// It has been freed, and not returned to the system.
    Allocator "Kept by the allocator",
    /// The libraries' code is among them.
    Files "Mapped files",
    Other "Unknown",
}

/// A number of bytes for each [`Part`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByPart([u64; PARTS]);

impl std::ops::Index<Part> for ByPart {
    type Output = u64;

    fn index(&self, part: Part) -> &u64 {
        &self.0[part as usize]
    }
}

impl std::ops::IndexMut<Part> for ByPart {
    fn index_mut(&mut self, part: Part) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub uptime_ms: u64,
    /// As the kernel counts it. The parts are in part estimates, and may add up to a little more.
    pub resident_bytes: u64,
    pub threads: u64,
    pub parts: ByPart,
}

/// What the whole process may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub bytes: u64,
    /// Otherwise it is `-XX:MaxRAM`.
    pub is_container: bool,
}

/// The process's memory over its run. Its text is named rows of numbers, of which a reader skips those it doesn't know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// The last is of the time of the dump.
    pub readings: Vec<Reading>,
    /// 0 where a part has none.
    pub part_limits: ByPart,
    pub limit: Option<Limit>,
    /// The dump was written because that limit was nearly reached.
    pub is_near_limit: bool,
}

type Column = fn(&mut Reading) -> &mut u64;
const COLUMNS: [(&str, Column); 3] = [
    ("ms", |reading| &mut reading.uptime_ms),
    ("resident", |reading| &mut reading.resident_bytes),
    ("threads", |reading| &mut reading.threads),
];
const CONTAINER_LIMIT: &str = "container limit";
const MAX_RAM: &str = "MaxRAM";
const NEAR_LIMIT: &str = "near limit";

/// Whether a row has a possible number for each of so many readings. An older dump may lack a whole row.
fn is_course(numbers: &[u64], readings: usize) -> bool {
    [0, readings].contains(&numbers.len()) && numbers.iter().all(|&number| number <= LARGEST)
}

impl Process {
    pub fn parse(name: &str) -> Option<Process> {
        let rows = name.strip_prefix(PROCESS_START)?.strip_suffix('>')?;
        let row = |wanted: &str| {
            let numbers = rows.split("; ").find_map(|row| row.strip_prefix(wanted)?.strip_prefix(':'));
            numbers.unwrap_or_default().split_whitespace().map_while(|number| number.parse::<u64>().ok())
        };
        let limit = |name, is_container| row(name).next().map(|bytes| Limit { bytes, is_container });
        let mut process = Process {
            readings: vec![Reading::default(); row(COLUMNS[0].0).count()],
            part_limits: ByPart::default(),
            limit: limit(CONTAINER_LIMIT, true).or(limit(MAX_RAM, false)),
            is_near_limit: row(NEAR_LIMIT).next() == Some(1),
        };
        let count = process.readings.len();
        let course = |name| Some(row(name).collect::<Vec<_>>()).filter(|numbers| is_course(numbers, count));
        for (name, column) in COLUMNS {
            for (reading, number) in process.readings.iter_mut().zip(course(name)?) {
                *column(reading) = number;
            }
        }
        for part in Part::ALL {
            for (reading, bytes) in process.readings.iter_mut().zip(course(part.name())?) {
                reading.parts[part] = bytes;
            }
            process.part_limits[part] = row(&format!("{} limit", part.name())).next().unwrap_or(0);
        }
        (!process.readings.is_empty()).then_some(process)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{PROCESS_START}")?;
        let mut row = |name: &str, numbers: Vec<u64>| {
            write!(out, "; {name}:")?;
            numbers.iter().try_for_each(|number| write!(out, " {number}"))
        };
        if let Some(limit) = self.limit {
            row(if limit.is_container { CONTAINER_LIMIT } else { MAX_RAM }, vec![limit.bytes])?;
            row(NEAR_LIMIT, vec![self.is_near_limit.into()])?;
        }
        for (name, column) in COLUMNS {
            row(name, self.readings.iter().copied().map(|mut reading| *column(&mut reading)).collect())?;
        }
        for part in Part::ALL {
            row(part.name(), self.readings.iter().map(|reading| reading.parts[part]).collect())?;
            if self.part_limits[part] > 0 {
                row(&format!("{} limit", part.name()), vec![self.part_limits[part]])?;
            }
        }
        write!(out, ">")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored dumps hold these very words.
    #[test]
    fn the_wording_is_fixed() {
        for (text, call, library) in [
            ("<malloc in a in b.so>", Call::Malloc, Some("a in b.so")),
            ("<mmap>", Call::AnonymousMapping, None),
            ("<mmap of a file in libnio.so>", Call::FileMapping, Some("libnio.so")),
        ] {
            let taker = Taker { call, library: library.map(String::from) };
            assert_eq!((taker.to_string().as_str(), Taker::parse(text)), (text, Some(taker)));
        }
        assert_eq!(Taker::parse("<init>"), None);

        let text = "<blocks, 9 resident: 16/32776/5/ff0/1a0>";
        let block = Block { size: 16, bytes: 32776, born_ms: 5, address: 0xff0, handle: 0x1a0 };
        let blocks = Blocks { resident_bytes: 9, samples: vec![block] };
        assert_eq!((blocks.to_string().as_str(), Blocks::parse(text)), (text, Some(blocks)));

        let text = "<process; container limit: 99; near limit: 1; ms: 250; resident: 66; threads: 7; Java heap: 1; \
            Java heap limit: 50; Metaspace: 2; Compiled code: 3; Thread stacks: 4; Collector tables: 5; JVM's own: 6; \
            Direct buffers: 7; Libraries: 8; Kept by the allocator: 9; Mapped files: 10; Unknown: 11>";
        let parts = ByPart(std::array::from_fn(|at| at as u64 + 1));
        let mut process = Process {
            readings: vec![Reading { uptime_ms: 250, resident_bytes: 66, threads: 7, parts }],
            limit: Some(Limit { bytes: 99, is_container: true }),
            is_near_limit: true,
            ..Process::default()
        };
        process.part_limits[Part::Heap] = 50;
        assert_eq!(process.to_string(), text);
        assert_eq!(Process::parse(&text.replace("; ms", "; a later row: 3; ms")), Some(process));
    }
}

//! The counters that a JVM keeps in a shared file, `/tmp/hsperfdata_USER/PID`, as `jstat` reads them.
//!
//! ```text
//! file:   magic  byte order  version  is ready  ...  first entry at  entries   entry...
//! entry:  length  name at  elements  type  flags  unit  variability  value at
//! ```

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8] = b"\xca\xfe\xc0\xc0";
/// The most that `-XX:PerfDataMemorySize` allows.
const LARGEST_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub struct Counters {
    numbers: BTreeMap<String, u64>,
    texts: BTreeMap<String, String>,
}

impl Counters {
    /// None while the JVM is starting.
    pub fn read(file: &File) -> Option<Self> {
        let mut bytes = vec![0; file.metadata().ok()?.len().min(LARGEST_BYTES) as usize];
        file.read_exact_at(&mut bytes, 0).ok()?;
        Self::parse(&bytes)
    }

    /// The JVM runs on this machine, so its byte order is ours.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |bytes: &[u8], at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
        let text = |bytes: &[u8]| Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy().into_owned());
        if !bytes.starts_with(MAGIC) || bytes.get(7) != Some(&1) {
            return None;
        }
        let (mut counters, mut rest) = (Self::default(), bytes.get(word(bytes, 24)?..)?);
        for _ in 0..word(bytes, 28)? {
            let entry = rest.split_off(..word(rest, 0)?)?;
            let (name, value) = (text(entry.get(word(entry, 4)?..)?)?, entry.get(word(entry, 16)?..)?);
            if entry[12] == b'J' {
                let number = i64::from_ne_bytes(*value.first_chunk()?);
                counters.numbers.insert(name, number.clamp(0, 1 << 58) as u64);
            } else if let Some(value) = text(value) {
                counters.texts.insert(name, value);
            }
        }
        Some(counters)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.numbers.get(name).copied()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.texts.get(name).map(String::as_str)
    }

    pub fn seconds(&self, name: &str) -> Option<f64> {
        Some(self.number(name)? as f64 / self.number("sun.os.hrt.frequency").filter(|&hertz| hertz > 0)? as f64)
    }

    fn used(&self, generation: u8, space: u8) -> u64 {
        self.number(&format!("sun.gc.generation.{generation}.space.{space}.used")).unwrap_or(0)
    }

    pub fn heap_used(&self) -> u64 {
        self.used(0, 0) + self.heap_survived()
    }

    /// All but Eden.
    pub fn heap_survived(&self) -> u64 {
        self.used(0, 1) + self.used(0, 2) + self.used(1, 0)
    }

    /// The first collector is the young generation's, the second the whole heap's, and the third a concurrent one.
    pub fn collections(&self, collector: u8) -> u64 {
        self.number(&format!("sun.gc.collector.{collector}.invocations")).unwrap_or(0)
    }

    /// Those that take Metaspace, as the ones from the JDK's shared archive don't.
    pub fn classes(&self) -> u64 {
        let count = |name| self.number(name).unwrap_or(0);
        count("java.cls.loadedClasses").saturating_sub(count("java.cls.unloadedClasses"))
    }

    pub fn is_collecting(&self) -> bool {
        let time = |collector: u8, edge: &str| self.number(&format!("sun.gc.collector.{collector}.last{edge}Time"));
        (0..3).any(|collector| time(collector, "Entry") > time(collector, "Exit"))
    }

    pub fn max_heap(&self) -> Option<u64> {
        let most = |generation: u8| self.number(&format!("sun.gc.generation.{generation}.maxCapacity"));
        let (young, old) = (most(0).unwrap_or(0), most(1)?);
        // Where the heap is made of regions, either generation may have all of it.
        let is_shared = young == old && self.number("sun.gc.generation.0.space.1.maxCapacity").unwrap_or(0) == 0;
        Some(if is_shared { old } else { young + old })
    }
}

//! Where and when objects were made, as rjava says it in standard records.
//!
//! An object's trace has thread 0, and stands for a site and an epoch. Its frames are the site's, innermost first,
//! and then one made-up frame of [`CLASS`], whose method's name is an [`Origin`]:
//!
//! ```text
//! java.util.HashMap.newNode(HashMap.java:1901)
//! rjava.Allocation.<born 4096..8192 ms>
//! ```
//!
//! Most traces have only the allocating frame. A sampled object's has the whole stack, which starts with the same
//! frame as the others from its site. An object made while no Java code ran has only the made-up frame. One string
//! record, which nothing refers to, holds the [`Run`].
//!
//! The births of the objects in a dump tell how much of a line's data was alive at any earlier time, but for what
//! has died since. That is the *history*: one more trace for each line, which no object names. It has the
//! allocating frame, the innermost frame outside the JDK, and a made-up frame whose method's name is a [`Departed`].
//! A trace with only such a frame, and no bytes, says that the dump has a history.
//!
//! [`CLASS`], and each unloaded class that a frame names, has a name record but no class record in the heap.

use std::fmt;

/// The class of the made-up frame.
pub const CLASS: &str = "rjava/Allocation";

/// What the last frame of an allocation trace says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    /// The uptimes between which the object was made. A dump has at most 64 such epochs. They are equally long, but
    /// for the last, which ends at [`Run::uptime_ms`].
    pub from_ms: u64,
    pub to_ms: u64,
    /// Whether the other frames are the whole stack.
    pub is_sampled: bool,
}

impl Origin {
    /// From a method's name.
    pub fn parse(name: &str) -> Option<Origin> {
        let text = name.strip_prefix('<')?.strip_suffix(" ms>")?;
        let sampled = text.strip_prefix("sampled, ");
        let (from, to) = sampled.unwrap_or(text).strip_prefix("born ")?.split_once("..")?;
        let origin = Origin { from_ms: from.parse().ok()?, to_ms: to.parse().ok()?, is_sampled: sampled.is_some() };
        (origin.from_ms <= origin.to_ms).then_some(origin)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "<{}born {}..{} ms>", if self.is_sampled { "sampled, " } else { "" }, self.from_ms, self.to_ms)
    }
}

/// What one line had allocated that was alive earlier in the run, and is dead now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Departed {
    pub epoch_ms: u64,
    /// For each epoch from the start of the run: the bytes that lived all through it, estimated from samples. An
    /// object counts until a collection finds it dead, so these err upwards. Zeros at the end are left out.
    pub bytes: Vec<u64>,
}

impl Departed {
    /// From a method's name.
    pub fn parse(name: &str) -> Option<Departed> {
        let (epoch_ms, bytes) = name.strip_prefix("<departed, every ")?.strip_suffix('>')?.split_once(" ms:")?;
        let bytes = bytes.split_whitespace().map(|number| number.parse().ok()).collect::<Option<_>>()?;
        Some(Departed { epoch_ms: epoch_ms.parse().ok().filter(|&length| length > 0)?, bytes })
    }

    pub fn bytes_at(&self, uptime_ms: u64) -> u64 {
        self.bytes.get((uptime_ms / self.epoch_ms) as usize).copied().unwrap_or(0)
    }
}

impl fmt::Display for Departed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "<departed, every {} ms:", self.epoch_ms)?;
        self.bytes.iter().try_for_each(|bytes| write!(out, " {bytes}"))?;
        write!(out, ">")
    }
}

/// What holds for all the origins of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The JVM's uptime at the time in the file's header.
    pub uptime_ms: u64,
    /// The mean number of bytes that a thread allocates from one sample to the next.
    pub sampling_bytes: u64,
}

impl Run {
    pub fn parse(text: &[u8]) -> Option<Run> {
        let text = str::from_utf8(text.strip_prefix(b"<rjava up ")?.strip_suffix(b" bytes>")?).ok()?;
        let (uptime, sampling) = text.split_once(" ms, sampling every ")?;
        Some(Run { uptime_ms: uptime.parse().ok()?, sampling_bytes: sampling.parse().ok()? })
    }

    /// The bytes that a sampled object of this size stands for: its size over its chance of being sampled. A site's
    /// exact total is shared among its sampled stacks in proportion to these.
    pub fn weight(&self, size: u64) -> f64 {
        let size = size.max(1) as f64;
        size / -(-size / self.sampling_bytes as f64).exp_m1()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "<rjava up {} ms, sampling every {} bytes>", self.uptime_ms, self.sampling_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored dumps hold these very words.
    #[test]
    fn the_wording_is_fixed() {
        for (text, is_sampled) in [("<born 4096..8192 ms>", false), ("<sampled, born 4096..8192 ms>", true)] {
            let origin = Origin { from_ms: 4096, to_ms: 8192, is_sampled };
            assert_eq!((Origin::parse(text), origin.to_string().as_str()), (Some(origin), text));
        }
        assert_eq!(["<init>", "<born 2..1 ms>", "<born ..1 ms>"].map(Origin::parse), [None; 3]);
        let (text, run) = ("<rjava up 9 ms, sampling every 1024 bytes>", Run { uptime_ms: 9, sampling_bytes: 1024 });
        assert_eq!((Run::parse(text.as_bytes()), run.to_string().as_str()), (Some(run), text));
        let (text, departed) = ("<departed, every 64 ms: 0 900>", Departed { epoch_ms: 64, bytes: vec![0, 900] });
        assert_eq!([63, 64, 128].map(|uptime| departed.bytes_at(uptime)), [0, 900, 0]);
        assert_eq!((departed.to_string().as_str(), Departed::parse(text)), (text, Some(departed)));
        assert_eq!(Departed::parse("<departed, every 0 ms:>"), None);
    }

    #[test]
    fn a_small_sample_stands_for_the_distance_and_a_large_one_for_itself() {
        let run = Run { uptime_ms: 0, sampling_bytes: 1 << 19 };
        assert_eq!([16, 1 << 30].map(|size| run.weight(size).round() as u64), [(1 << 19) + 8, 1 << 30]);
    }
}

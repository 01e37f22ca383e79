//! The graph's vocabulary, shared by its builder and its readers.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::dump::census::Records;
use crate::dump::classes::{ClassId, Classes, is_platform_name};
use crate::dump::items::Span;

/// Class objects are numbered from 1, and the other objects follow in the order of the file. 0 is no object:
/// the parent and the dominator of a root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub u32);

impl ObjectId {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn some(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

/// Where in its source a reference is. Low values number the reference fields of an instance or a class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u8);

impl Slot {
    /// A field whose number is this or more.
    pub const LATE_FIELD: Self = Self(245);
    /// In the owner tree only: somewhere below the parent.
    pub const BELOW: Self = Self(246);
    /// In the owner tree only.
    pub const ROOT: Self = Self(247);
    pub const ELEMENT: Self = Self(248);
    /// From an object to its class, unless that is permanent.
    pub const CLASS: Self = Self(249);
    /// From a loader to a class that it defined.
    pub const DEFINED: Self = Self(250);
    /// From a thread to what its stack holds.
    pub const LOCAL: Self = Self(251);
    // The referent of each kind of `Reference`.
    pub const SOFT: Self = Self(252);
    pub const WEAK: Self = Self(253);
    pub const FINAL: Self = Self(254);
    pub const PHANTOM: Self = Self(255);

    pub fn field(number: usize) -> Self {
        Self(number.min(Self::LATE_FIELD.0.into()) as u8)
    }

    /// Whether no record holds the reference. Those come last among an object's, and may be very many.
    #[inline]
    pub fn is_implied(self) -> bool {
        self == Self::DEFINED || self == Self::LOCAL
    }

    #[inline(always)]
    pub fn strength(self) -> Reachability {
        Reachability::ALL[usize::from(self.0.saturating_sub(Self::LOCAL.0))]
    }
}

/// The weakest reference on an object's strongest path from a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reachability {
    Strong,
    Soft,
    Weak,
    Finalizer,
    Phantom,
    Unreachable,
}

impl Reachability {
    pub const ALL: [Self; 6] =
        [Self::Strong, Self::Soft, Self::Weak, Self::Finalizer, Self::Phantom, Self::Unreachable];

    pub fn name(self) -> &'static str {
        ["strong", "soft", "weak", "finalizer", "phantom", "unreachable"][self as usize]
    }
}

/// In the order in which they explain an object best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootKind {
    SystemClass,
    Thread,
    JniGlobal,
    Jvm,
    StackLocal,
    JniLocal,
    Monitor,
    Assumed,
}

impl RootKind {
    pub fn name(self) -> &'static str {
        ["system_class", "thread", "jni_global", "jvm", "stack_local", "jni_local", "monitor", "assumed"][self as usize]
    }

    /// Whether it holds its object for longer than some method runs.
    pub fn is_durable(self) -> bool {
        self < Self::StackLocal
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Root {
    pub object: ObjectId,
    pub kind: RootKind,
    /// Indexes the threads.
    pub thread: Option<u32>,
    /// Indexes that thread's frames.
    pub frame: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub class: String,
    pub method: String,
    pub file: String,
    /// 0 where it is unknown.
    pub line: u32,
    pub native: bool,
}

impl Frame {
    /// Whether it is the application's or a library's, and not the JDK's.
    pub fn is_application(&self) -> bool {
        !is_platform_name(&self.class)
    }

    /// Whether it is also in a source file, as a lambda's generated class is not.
    pub fn is_written(&self) -> bool {
        self.is_application() && !self.class.contains("$$Lambda")
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}(", self.class, self.method)?;
        match (self.native, self.file.as_str(), self.line) {
            (true, ..) => write!(f, "Native Method)"),
            (_, "", _) => write!(f, "Unknown Source)"),
            (_, file, 0) => write!(f, "{file})"),
            (_, file, line) => write!(f, "{file}:{line})"),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Thread {
    pub object: ObjectId,
    pub trace: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

impl Amount {
    #[inline]
    pub fn one(bytes: u64) -> Self {
        Self { objects: 1, bytes }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |sum, a| Self { objects: sum.objects + a.objects, bytes: sum.bytes + a.bytes })
    }
}

/// The objects of one class at one reachability.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tally {
    pub class: ClassId,
    pub reachability: Reachability,
    pub amount: Amount,
}

/// The largest of an object's many children in the dominator tree.
#[derive(Default, Serialize, Deserialize)]
pub struct Largest {
    pub children: u64,
    /// Largest first.
    pub first: Vec<ObjectId>,
}

/// What every command needs to know of a dump.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub time_ms: u64,
    pub heaps: usize,
    pub truncated: bool,
    pub roots_assumed: bool,
    pub damage: Vec<String>,
    pub records: Records,
    pub classes: Classes,
    /// By class.
    pub loaders: Vec<ObjectId>,
    pub tallies: Vec<Tally>,
    pub threads: Vec<Thread>,
    pub spans: Vec<Span>,
    pub compressed: bool,
    pub has_allocation_traces: bool,
    /// Of an rjava dump with sites: the JVM's uptime in milliseconds, and the mean bytes between samples.
    pub uptime_ms: Option<u64>,
    pub sampling_bytes: Option<u64>,
    /// Of a redacted dump: what it carries in place of values.
    pub notes: Option<String>,
    /// The objects whose [`Largest`] is stored, in order.
    pub wide: Vec<ObjectId>,
    // The lengths of columns. Those by object also have an entry for object 0.
    pub objects: usize,
    pub edges_by_chunk: Vec<u32>,
    pub addresses: usize,
    pub referrers_by_chunk: Vec<u32>,
    pub far: usize,
}

//! A suspect while it is being worked out.

use serde::{Deserialize, Serialize};

use super::holders::Holder;
use super::kind::Kind;
use super::outside::native::Measured;
use super::piles::Pile;
use crate::analysis::ClassAmount;
use crate::evidence::{Change, Fault, MemoryKind, Part};
use crate::graph::model::{Frame, ObjectId};

/// A pile whose holder and kind are known.
pub struct Finding {
    pub kind: Kind,
    pub pile: Pile,
    pub holder: Holder,
    /// Other piles with the same holder.
    pub siblings: Vec<Pile>,
    pub sign: Option<Sign>,
    pub fault: Option<Fault>,
    /// The object that the path leads on to, if not the pile's largest.
    pub shown: Option<ObjectId>,
    /// Where what piles up is not under the pile's node. The pile's bytes are then those of these.
    pub contents: Option<Vec<ClassAmount>>,
    /// Of the threads at fault.
    pub stack: Vec<Frame>,
    pub outside: Option<Outside>,
}

/// What a pile takes outside the heap.
#[derive(Clone, Copy)]
pub struct Outside {
    pub memory: MemoryKind,
    pub bytes: u64,
    /// Since the earlier dump.
    pub change: Option<Change>,
}

impl Finding {
    pub fn new(kind: Kind, pile: Pile, holder: Holder, sign: Option<Sign>) -> Self {
        let (siblings, fault, shown, contents, stack, outside) = Default::default();
        Self { kind, pile, holder, siblings, sign, fault, shown, contents, stack, outside }
    }
}

/// What shows a suspect's kind.
#[derive(Clone, Serialize, Deserialize)]
pub enum Sign {
    VirtualThreads {
        threads: u64,
    },
    CancelledTasks {
        percent: u64,
    },
    /// With what most of the workers are doing.
    Workers {
        workers: u64,
        doing: Option<Activity>,
    },
    ThreadLocal {
        threads: u64,
        is_stale: bool,
    },
    ValueReachesKey {
        through: Option<String>,
    },
    Captures {
        listener: String,
        owner: String,
    },
    StillOpen {
        class: String,
        objects: u64,
    },
    NeverEnded {
        class: String,
        objects: u64,
    },
    EqualKeys {
        class: String,
        examined: u64,
        distinct: u64,
    },
    Linked {
        field: String,
    },
    Undrained {
        class: String,
        percent: u64,
    },
    Finalizers {
        queued: u64,
        class: String,
        thread: Option<Activity>,
    },
    Threads {
        pattern: String,
        doing: Activity,
        abandoned_pools: u64,
    },
    DirectBuffers {
        buffers: u64,
        limit_bytes: Option<u64>,
    },
    LostBuffers {
        lost_bytes: u64,
        pool_bytes: u64,
        limit_bytes: Option<u64>,
    },
    Loaders(Loaders),
    Native(Measured),
    Mapped {
        buffers: u64,
    },
    Segments {
        segments: u64,
    },
    GeneratedClasses {
        pattern: String,
        classes: u64,
        loader: String,
    },
    /// With no graph: instances of this class, and of the others in `contents`.
    Instances {
        class: String,
    },
    /// With no graph: a part of the process as a whole.
    Part(Part),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Activity {
    pub threads: u64,
    pub state: String,
    pub frame: Option<Frame>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Loaders {
    pub loaders: u64,
    pub class: String,
    pub classes: u64,
    /// A class that each of them defines anew.
    pub repeated: Option<String>,
    /// Those of web applications that were stopped.
    pub stopped: u64,
    /// The name of a live thread that pins one.
    pub thread: Option<String>,
}

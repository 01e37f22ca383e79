//! The few primitive fields that are not written as zero. All count things or give the state of some machinery.

use crate::dump::classes::ClassId;
use crate::heap::Heap;
use crate::leaks::libraries;

/// What is written for a primitive field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Zero,
    Kept,
    /// A descriptor: -1 if it is closed, and otherwise 0.
    WhetherClosed,
    /// A native address: 1 unless it is 0.
    WhetherSet,
    /// The bits of an `EnumSet`: as many as it has, from the lowest up.
    BitCount,
}

impl Number {
    pub fn of(self, bits: u64) -> u64 {
        match self {
            Self::Zero => 0,
            Self::Kept => bits,
            Self::WhetherClosed if bits == u64::MAX || bits == u64::from(u32::MAX) => bits,
            Self::WhetherClosed => 0,
            Self::WhetherSet => (bits != 0).into(),
            Self::BitCount => u64::MAX.checked_shr(bits.count_zeros()).unwrap_or(0),
        }
    }
}

const COLLECTION_SIZES: [&str; 6] = ["size", "count", "elementCount", "baseCount", "n", "offset"];
const CLOSED_FLAGS: [&str; 3] = ["closed", "isClosed", "closeRequested"];
const STREAMS: [&str; 4] = ["java.io.InputStream", "java.io.OutputStream", "java.io.Reader", "java.io.Writer"];
const POOL_SETTINGS: [&str; 6] =
    ["maximumPoolSize", "corePoolSize", "allowCoreThreadTimeOut", "maxThreads", "_maxThreads", "maxSize"];

/// `owner` is the class that declares the field.
pub fn treatment(heap: &Heap, owner: ClassId, field: &str) -> Number {
    let class = &heap.classes()[owner];
    let name = class.name.as_str();
    let is_resource = || {
        class.platform
            || name.ends_with("Statement")
            || STREAMS.iter().any(|stream| heap.classes().extends(owner, stream))
    };
    let is_thread_pool = || name.ends_with("ThreadPool") || name.ends_with("Executor");
    if libraries::reads_number(name, field)
        || (CLOSED_FLAGS.contains(&field) && is_resource())
        || (POOL_SETTINGS.contains(&field) && is_thread_pool())
    {
        return Number::Kept;
    }
    match (name, field) {
        _ if !class.platform => Number::Zero,
        _ if COLLECTION_SIZES.contains(&field) && name.starts_with("java.util.") && heap.is_jdk_collection(owner) => {
            Number::Kept
        }
        ("java.util.concurrent.ConcurrentHashMap$CounterCell", "value")
        | ("java.util.concurrent.FutureTask" | "java.util.TimerTask", "state")
        | ("java.lang.Thread" | "java.lang.Thread$FieldHolder", "threadStatus" | "daemon")
        | ("java.nio.Buffer", "capacity")
        | ("java.nio.Bits", "MAX_MEMORY" | "maxMemory")
        | ("jdk.internal.vm.StackChunk", "size")
        | ("sun.misc.Unsafe" | "jdk.internal.misc.Unsafe", "ARRAY_OBJECT_INDEX_SCALE" | "ARRAY_BYTE_BASE_OFFSET") => {
            Number::Kept
        }
        // VisualVM works out the size of a reference from these.
        ("java.lang.Class$Atomic", "annotationDataOffset" | "annotationTypeOffset")
        | ("java.util.concurrent.FutureTask", "runnerOffset" | "waitersOffset") => Number::Kept,
        (_, "isData") if name.starts_with("java.util.concurrent.LinkedTransferQueue$") => Number::Kept,
        ("java.io.FileDescriptor", "fd" | "handle") => Number::WhetherClosed,
        (_, "address") if name.starts_with("java.util.zip.") => Number::WhetherSet,
        ("java.util.RegularEnumSet", "elements") => Number::BitCount,
        _ => Number::Zero,
    }
}

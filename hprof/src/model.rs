//! What the reader returns and the writer takes.

/// The width of an id in a file. It says nothing of the width of a reference in the JVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdSize {
    Four = 4,
    Eight = 8,
}

impl IdSize {
    #[inline]
    pub fn bytes(self) -> usize {
        self as usize
    }

    /// The id at the start of `bytes`, if they are long enough.
    #[inline(always)]
    pub fn read(self, bytes: &[u8]) -> Option<u64> {
        match self {
            Self::Four => bytes.first_chunk().map(|id| u32::from_be_bytes(*id).into()),
            Self::Eight => bytes.first_chunk().map(|id| u64::from_be_bytes(*id)),
        }
    }
}

/// The type of a field or an array element. The discriminant is its code in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum BasicType {
    Object = 2,
    Boolean = 4,
    Char = 5,
    Float = 6,
    Double = 7,
    Byte = 8,
    Short = 9,
    Int = 10,
    Long = 11,
}

impl BasicType {
    /// In the order of their codes.
    pub const PRIMITIVES: [Self; 8] =
        [Self::Boolean, Self::Char, Self::Float, Self::Double, Self::Byte, Self::Short, Self::Int, Self::Long];

    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        match code {
            2 => Some(Self::Object),
            _ => Self::PRIMITIVES.get(usize::from(code.wrapping_sub(4))).copied(),
        }
    }

    /// The type whose field descriptor starts with `letter`.
    pub fn from_descriptor(letter: u8) -> Option<Self> {
        match letter {
            b'L' | b'[' => Some(Self::Object),
            _ => b"ZCFDBSIJ".iter().position(|&known| known == letter).map(|at| Self::PRIMITIVES[at]),
        }
    }

    /// Bytes that a value takes in a file.
    #[inline]
    pub fn size(self, ids: IdSize) -> usize {
        match self {
            Self::Object => ids.bytes(),
            // The low two bits of a primitive's code are the logarithm of its size.
            _ => 1 << (self as u8 & 3),
        }
    }

    /// The name in Java source.
    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "java.lang.Object",
            _ => ["boolean", "char", "float", "double", "byte", "short", "int", "long"][self as usize - 4],
        }
    }
}

/// Ties a class object to its name and to the serial that frames know it by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoadClass {
    pub serial: u32,
    pub class: u64,
    pub trace: u32,
    /// A string id.
    pub name: u64,
}

/// A position in a method. `method`, `signature` and `file` are string ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub id: u64,
    pub method: u64,
    pub signature: u64,
    pub file: u64,
    pub class_serial: u32,
    /// Positive, or [`Frame::UNKNOWN_LINE`] or [`Frame::NATIVE_LINE`].
    pub line: i32,
}

impl Frame {
    pub const UNKNOWN_LINE: i32 = -1;
    pub const NATIVE_LINE: i32 = -3;
}

/// A stack, as frame ids from the innermost out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    pub serial: u32,
    pub thread: u32,
    pub frames: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    pub object: u64,
    pub kind: RootKind,
}

/// Why an object is a root. `thread` is a thread serial; `frame` indexes that thread's trace, or is `u32::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    Unknown,
    JniGlobal { handle: u64 },
    JniLocal { thread: u32, frame: u32 },
    JavaFrame { thread: u32, frame: u32 },
    NativeStack { thread: u32 },
    StickyClass,
    ThreadBlock { thread: u32 },
    Monitor,
    Thread { thread: u32, trace: u32 },
    // The rest are Android's.
    InternedString,
    Finalizing,
    Debugger,
    ReferenceCleanup,
    VmInternal,
    JniMonitor { thread: u32, frame: u32 },
    Unreachable,
}

impl RootKind {
    /// The roots that carry nothing but their object, by tag.
    pub(crate) const PLAIN: [(u8, Self); 9] = [
        (0xff, Self::Unknown),
        (0x05, Self::StickyClass),
        (0x07, Self::Monitor),
        (0x89, Self::InternedString),
        (0x8a, Self::Finalizing),
        (0x8b, Self::Debugger),
        (0x8c, Self::ReferenceCleanup),
        (0x8d, Self::VmInternal),
        (0x90, Self::Unreachable),
    ];
    pub(crate) const JNI_GLOBAL: u8 = 0x01;
    pub(crate) const JNI_LOCAL: u8 = 0x02;
    pub(crate) const JAVA_FRAME: u8 = 0x03;
    pub(crate) const NATIVE_STACK: u8 = 0x04;
    pub(crate) const THREAD_BLOCK: u8 = 0x06;
    pub(crate) const THREAD: u8 = 0x08;
    pub(crate) const JNI_MONITOR: u8 = 0x8e;
}

/// An instance field. `name` is a string id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: u64,
    pub kind: BasicType,
}

/// A static field. `value` is an id, or a primitive's bits in the low end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StaticField {
    pub name: u64,
    pub kind: BasicType,
    pub value: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassDump {
    pub id: u64,
    pub trace: u32,
    pub superclass: u64,
    pub loader: u64,
    pub signers: u64,
    pub protection_domain: u64,
    pub instance_size: u32,
    /// Only the old agent writes these. `name` is the index in the constant pool.
    pub constants: Vec<StaticField>,
    pub statics: Vec<StaticField>,
    /// The class's own fields, in the order of an instance's values.
    pub fields: Vec<Field>,
}

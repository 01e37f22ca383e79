//! The table of the class library's methods whose meaning the compilers know.

use rjvm_classfile::descriptor::{self, Kind};

use crate::CallKind;
use crate::x64::offsets::{CLASS_ACCESS, IS_ARRAY, IS_INTERFACE, IS_PRIMITIVE, MODIFIERS};

/// A method that compiles to a few instructions in every tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// `Object.<init>`, which registers an object that has a finalizer.
    ObjectInit,
    GetClass,
    CurrentThread,
    /// The same bits as another type.
    Reinterpret,
    SquareRoot,
    Min,
    Max,
    MultiplyHigh,
    BitCount(Kind),
    LeadingZeros(Kind),
    TrailingZeros(Kind),
    Load(Kind),
    Store {
        kind: Kind,
        is_volatile: bool,
    },
    CompareAndSet(Kind),
    CompareAndExchange(Kind),
    GetAndAdd(Kind),
    /// Only a full fence takes an instruction.
    Fence {
        is_full: bool,
    },
}

/// Functions of numbers beyond those of the bytecode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Shared(Intrinsic),
    Absolute,
    FloatingMin,
    FloatingMax,
    Floor,
    Ceiling,
    Nearest,
    MultiplyAdd,
    ReverseBytes,
    RotateLeft,
    RotateRight,
}

/// A question to a `java.lang.Class`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClassQuestion {
    /// For the part of its [`Description`](crate::Description) at this offset.
    Described(i32, Kind),
    IsAssignableFrom,
    IsInstance,
    Cast,
}

/// An entry of the table. Only the optimizing compiler knows those after the first two.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Known {
    Everywhere(Intrinsic),
    /// A load or a store through `Unsafe` that orders no other access.
    Unordered(Intrinsic),
    Math(Function),
    Box,
    GetChar,
    PutChar,
    SameBytes,
    ArrayCopy,
    Clone,
    ReachabilityFence,
    RefersTo,
    CallerClass,
    SpinWait,
    Class(ClassQuestion),
    /// It counts the answers of a method handle's test, and returns its first argument.
    ProfileBoolean,
    IsCompileConstant,
    AllocateInstance,
    NewArray,
    InvokeBasic,
    LinkTo(CallKind),
}

impl Intrinsic {
    /// The intrinsic for a method of a class of the boot loader.
    pub fn find(class: &str, name: &str, descriptor: &str) -> Option<Intrinsic> {
        match Known::find(class, name, descriptor)? {
            Known::Everywhere(intrinsic) | Known::Unordered(intrinsic) => Some(intrinsic),
            _ => None,
        }
    }
}

impl Known {
    /// For a method of a class of the boot loader.
    pub fn find(class: &str, name: &str, descriptor: &str) -> Option<Known> {
        use {Intrinsic::*, Known::*};
        Some(match (class, name) {
            ("java/lang/Math", _) => return Known::of_math(name, first_kind(descriptor)),
            ("java/lang/Integer" | "java/lang/Long", _) => return Known::of_bits(name, first_kind(descriptor)),
            ("java/lang/Class", _) => Class(ClassQuestion::find(name)?),
            ("jdk/internal/misc/Unsafe", _) => return Known::of_unsafe(name, descriptor),
            ("java/lang/Object", "<init>") => Everywhere(ObjectInit),
            ("java/lang/Object", "getClass") => Everywhere(GetClass),
            ("java/lang/Object", "clone") => Clone,
            ("java/lang/Thread", "currentThread") => Everywhere(CurrentThread),
            ("java/lang/Thread", "onSpinWait") => SpinWait,
            ("java/lang/Float", "floatToRawIntBits" | "intBitsToFloat") => Everywhere(Reinterpret),
            ("java/lang/Double", "doubleToRawLongBits" | "longBitsToDouble") => Everywhere(Reinterpret),
            ("java/lang/StrictMath", "sqrt") => Everywhere(SquareRoot),
            ("java/lang/StringUTF16", "getChar") => GetChar,
            ("java/lang/StringUTF16", "putChar") => PutChar,
            ("java/lang/StringLatin1" | "java/lang/StringUTF16", "equals") => SameBytes,
            ("java/lang/System", "arraycopy") => ArrayCopy,
            ("java/lang/ref/Reference", "reachabilityFence") => ReachabilityFence,
            ("java/lang/ref/Reference" | "java/lang/ref/PhantomReference", "refersTo0") => RefersTo,
            ("java/lang/reflect/Array", "newArray") => NewArray,
            ("java/lang/invoke/MethodHandle", "invokeBasic") => InvokeBasic,
            ("java/lang/invoke/MethodHandle", "linkToStatic" | "linkToSpecial") => LinkTo(CallKind::Direct),
            ("java/lang/invoke/MethodHandle", "linkToVirtual" | "linkToInterface") => LinkTo(CallKind::Virtual),
            ("java/lang/invoke/MethodHandleImpl", "profileBoolean") => ProfileBoolean,
            ("java/lang/invoke/MethodHandleImpl", "isCompileConstant") => IsCompileConstant,
            ("jdk/internal/reflect/Reflection", "getCallerClass") => CallerClass,
            ("jdk/internal/reflect/Reflection", "getClassAccessFlags") => {
                Class(ClassQuestion::Described(CLASS_ACCESS, Kind::Char))
            }
            _ => return None,
        })
    }

    fn of_math(name: &str, kind: Kind) -> Option<Known> {
        let has_vectors = crate::x64::can_round_and_fuse;
        Some(match (name, kind) {
            ("sqrt", _) => Known::Everywhere(Intrinsic::SquareRoot),
            ("multiplyHigh", _) => Known::Everywhere(Intrinsic::MultiplyHigh),
            ("min", Kind::Int) => Known::Everywhere(Intrinsic::Min),
            ("max", Kind::Int) => Known::Everywhere(Intrinsic::Max),
            ("min", Kind::Long) => Known::Math(Function::Shared(Intrinsic::Min)),
            ("max", Kind::Long) => Known::Math(Function::Shared(Intrinsic::Max)),
            ("min", _) => Known::Math(Function::FloatingMin),
            ("max", _) => Known::Math(Function::FloatingMax),
            ("abs", Kind::Float | Kind::Double) => Known::Math(Function::Absolute),
            ("floor", _) if has_vectors() => Known::Math(Function::Floor),
            ("ceil", _) if has_vectors() => Known::Math(Function::Ceiling),
            ("rint", _) if has_vectors() => Known::Math(Function::Nearest),
            ("fma", _) if has_vectors() => Known::Math(Function::MultiplyAdd),
            _ => return None,
        })
    }

    fn of_bits(name: &str, kind: Kind) -> Option<Known> {
        let counts_bits = crate::x64::can_count_bits;
        Some(match name {
            "bitCount" if counts_bits() => Known::Everywhere(Intrinsic::BitCount(kind)),
            "numberOfLeadingZeros" if counts_bits() => Known::Everywhere(Intrinsic::LeadingZeros(kind)),
            "numberOfTrailingZeros" if counts_bits() => Known::Everywhere(Intrinsic::TrailingZeros(kind)),
            "valueOf" if kind != Kind::Reference => Known::Box,
            "reverseBytes" => Known::Math(Function::ReverseBytes),
            "rotateLeft" => Known::Math(Function::RotateLeft),
            "rotateRight" => Known::Math(Function::RotateRight),
            _ => return None,
        })
    }

    fn of_unsafe(name: &str, descriptor: &str) -> Option<Known> {
        use {Intrinsic::*, Known::*};
        match name {
            "loadFence" | "storeFence" | "storeStoreFence" => return Some(Everywhere(Fence { is_full: false })),
            "fullFence" => return Some(Everywhere(Fence { is_full: true })),
            "allocateInstance" => return Some(AllocateInstance),
            _ => {}
        }
        let values = descriptor.strip_prefix("(Ljava/lang/Object;J")?;
        let count = descriptor::parameters(descriptor).count() - 2;
        let kind = Kind::of(if count == 0 { descriptor::result(descriptor) } else { values });
        let is_word = matches!(kind, Kind::Int | Kind::Long | Kind::Reference);
        let is_ordered = ["Volatile", "Acquire", "Release", "Opaque"].iter().any(|mode| name.ends_with(mode));
        let access = if is_ordered { Everywhere } else { Unordered };
        let starts = |prefix: &str| name.starts_with(prefix);
        Some(match count {
            0 if starts("get") => access(Load(kind)),
            1 if starts("put") => access(Store { kind, is_volatile: name.ends_with("Volatile") }),
            1 if starts("getAndAdd") && is_word => Everywhere(GetAndAdd(kind)),
            2 if (starts("compareAndSet") || starts("weakCompareAndSet")) && is_word => Everywhere(CompareAndSet(kind)),
            2 if starts("compareAndExchange") && is_word => Everywhere(CompareAndExchange(kind)),
            _ => return None,
        })
    }
}

impl ClassQuestion {
    fn find(name: &str) -> Option<ClassQuestion> {
        Some(match name {
            "isPrimitive" => ClassQuestion::Described(IS_PRIMITIVE, Kind::Boolean),
            "isInterface" => ClassQuestion::Described(IS_INTERFACE, Kind::Boolean),
            "isArray" => ClassQuestion::Described(IS_ARRAY, Kind::Boolean),
            "getModifiers" => ClassQuestion::Described(MODIFIERS, Kind::Char),
            "isAssignableFrom" => ClassQuestion::IsAssignableFrom,
            "isInstance" => ClassQuestion::IsInstance,
            "cast" => ClassQuestion::Cast,
            _ => return None,
        })
    }
}

/// Of a method's first parameter.
fn first_kind(descriptor: &str) -> Kind {
    descriptor::parameters(descriptor).next().map_or(Kind::Void, Kind::of)
}

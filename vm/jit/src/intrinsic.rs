//! Methods of the class library that compile to a few instructions.

use rjvm_classfile::descriptor::{self, Kind};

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

impl Intrinsic {
    /// The intrinsic for a method of a class of the boot loader.
    pub fn find(class: &str, name: &str, descriptor: &str) -> Option<Intrinsic> {
        use Intrinsic::*;
        let kind = || Kind::of(&descriptor[1..]);
        let counts_bits = || crate::x64::can_count_bits() && matches!(class, "java/lang/Integer" | "java/lang/Long");
        Some(match (class, name) {
            ("jdk/internal/misc/Unsafe", _) => return Intrinsic::of_unsafe(name, descriptor),
            ("java/lang/Object", "<init>") => ObjectInit,
            ("java/lang/Object", "getClass") => GetClass,
            ("java/lang/Thread", "currentThread") => CurrentThread,
            ("java/lang/Float", "floatToRawIntBits" | "intBitsToFloat") => Reinterpret,
            ("java/lang/Double", "doubleToRawLongBits" | "longBitsToDouble") => Reinterpret,
            ("java/lang/Math" | "java/lang/StrictMath", "sqrt") => SquareRoot,
            ("java/lang/Math", "min") if kind() == Kind::Int => Min,
            ("java/lang/Math", "max") if kind() == Kind::Int => Max,
            ("java/lang/Math", "multiplyHigh") => MultiplyHigh,
            (_, "bitCount") if counts_bits() => BitCount(kind()),
            (_, "numberOfLeadingZeros") if counts_bits() => LeadingZeros(kind()),
            (_, "numberOfTrailingZeros") if counts_bits() => TrailingZeros(kind()),
            _ => return None,
        })
    }

    fn of_unsafe(name: &str, descriptor: &str) -> Option<Intrinsic> {
        use Intrinsic::*;
        if matches!(name, "loadFence" | "storeFence" | "storeStoreFence" | "fullFence") {
            return Some(Fence { is_full: name == "fullFence" });
        }
        let values = descriptor.strip_prefix("(Ljava/lang/Object;J")?;
        let count = descriptor::parameters(descriptor).count() - 2;
        let kind = Kind::of(if count == 0 { descriptor::result(descriptor) } else { values });
        let is_word = matches!(kind, Kind::Int | Kind::Long | Kind::Reference);
        let starts = |prefix: &str| name.starts_with(prefix);
        Some(match count {
            0 if starts("get") => Load(kind),
            1 if starts("put") => Store { kind, is_volatile: name.ends_with("Volatile") },
            1 if starts("getAndAdd") && is_word => GetAndAdd(kind),
            2 if (starts("compareAndSet") || starts("weakCompareAndSet")) && is_word => CompareAndSet(kind),
            2 if starts("compareAndExchange") && is_word => CompareAndExchange(kind),
            _ => return None,
        })
    }
}

//! Field and method descriptors. All functions expect well-formed ones.

/// What a descriptor's first character says. The values are those of `newarray`'s operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    Boolean = 4,
    Char,
    Float,
    Double,
    Byte,
    Short,
    Int,
    Long,
    Reference,
    Void,
}

impl Kind {
    pub const PRIMITIVES: [Kind; 8] =
        [Kind::Boolean, Kind::Char, Kind::Float, Kind::Double, Kind::Byte, Kind::Short, Kind::Int, Kind::Long];

    pub fn of(descriptor: &str) -> Kind {
        match descriptor.as_bytes().first() {
            Some(b'Z') => Kind::Boolean,
            Some(b'C') => Kind::Char,
            Some(b'F') => Kind::Float,
            Some(b'D') => Kind::Double,
            Some(b'B') => Kind::Byte,
            Some(b'S') => Kind::Short,
            Some(b'I') => Kind::Int,
            Some(b'J') => Kind::Long,
            Some(b'V') => Kind::Void,
            _ => Kind::Reference,
        }
    }

    /// The element kind that a `newarray` operand names.
    pub fn from_array_type(operand: u8) -> Option<Kind> {
        Kind::PRIMITIVES.get(usize::from(operand).checked_sub(Kind::Boolean as usize)?).copied()
    }

    /// Local variable or operand stack slots.
    pub fn slots(self) -> usize {
        match self {
            Kind::Void => 0,
            Kind::Long | Kind::Double => 2,
            _ => 1,
        }
    }

    pub fn is_floating(self) -> bool {
        matches!(self, Kind::Float | Kind::Double)
    }

    /// Bytes in an object or an array.
    pub fn size(self) -> usize {
        match self {
            Kind::Void => 0,
            Kind::Boolean | Kind::Byte => 1,
            Kind::Char | Kind::Short => 2,
            Kind::Int | Kind::Float | Kind::Reference => 4,
            Kind::Long | Kind::Double => 8,
        }
    }

    pub fn letter(self) -> char {
        char::from(b"ZCFDBSIJLV"[self as usize - Kind::Boolean as usize])
    }

    pub fn keyword(self) -> &'static str {
        ["boolean", "char", "float", "double", "byte", "short", "int", "long", "object", "void"]
            [self as usize - Kind::Boolean as usize]
    }
}

/// The first field descriptor in `text`, and what follows it.
fn split_first(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let element = bytes.iter().position(|&byte| byte != b'[')?;
    let last = match bytes[element] {
        b')' => return None,
        b'L' => bytes.iter().position(|&byte| byte == b';')?,
        _ => element,
    };
    text.split_at_checked(last + 1)
}

/// The descriptor of each parameter of a method.
pub fn parameters(method: &str) -> impl Iterator<Item = &str> {
    let mut rest = method.get(1..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (first, tail) = split_first(rest)?;
        rest = tail;
        Some(first)
    })
}

/// The descriptor of a method's result. Class names may hold `)`, so the parameters are skipped.
pub fn result(method: &str) -> &str {
    method.get(parameters(method).map(str::len).sum::<usize>() + 2..).unwrap_or("V")
}

/// The slots that a method's parameters take, without a receiver.
pub fn parameter_slots(method: &str) -> usize {
    parameters(method).map(|parameter| Kind::of(parameter).slots()).sum()
}

/// A field descriptor as source code spells it: `java.lang.String[]`.
pub fn source_name(field: &str) -> String {
    let element = field.trim_start_matches('[');
    let name = match element.strip_prefix('L') {
        Some(class) => class.trim_end_matches(';').replace('/', "."),
        None => Kind::of(element).keyword().to_owned(),
    };
    name + &"[]".repeat(field.len() - element.len())
}

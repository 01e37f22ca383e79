//! Java values, as Rust code passes them.

use rjvm_classfile::descriptor::Kind;

use crate::model::class::Class;
use crate::model::exception::{self, Result};
use crate::model::guard::NoCollection;
use crate::model::handle::Handle;
use crate::model::live::Live;

/// A Java value. Its kind is known from a descriptor.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    /// As in a slot: an int or a float is zero-extended.
    Bits(u64),
    Object(Option<Handle>),
}

macro_rules! into_value {
    ($($type:ty => $convert:expr,)*) => {
        $(impl From<$type> for Value {
            fn from(value: $type) -> Value { ($convert as fn($type) -> Value)(value) }
        })*
    };
}

into_value! {
    bool => |value| Value::Bits(value.into()),
    i8 => |value| i32::from(value).into(),
    u16 => |value| i32::from(value).into(),
    i32 => |value| Value::Bits((value as u32).into()),
    i64 => |value| Value::Bits(value as u64),
    Handle => |object| Value::Object(Some(object)),
    Option<Handle> => Value::Object,
    Live<Class> => |class| class.mirror().into(),
}

impl Value {
    /// A primitive from the low bits of a register.
    pub fn narrowed(kind: Kind, bits: u64) -> Value {
        match kind {
            Kind::Boolean => (bits as u8 != 0).into(),
            Kind::Byte => (bits as i8).into(),
            Kind::Char => i32::from(bits as u16).into(),
            Kind::Short => i32::from(bits as i16).into(),
            Kind::Int | Kind::Float => (bits as i32).into(),
            _ => Value::Bits(bits),
        }
    }

    pub fn bits(self) -> u64 {
        if let Value::Bits(bits) = self { bits } else { 0 }
    }

    pub fn object(self) -> Option<Handle> {
        if let Value::Object(object) = self { object } else { None }
    }

    pub fn non_null(self) -> Result<Handle> {
        self.object().ok_or_else(|| exception::raise("NullPointerException", None))
    }

    /// As machine code takes it, which must be before the next safepoint.
    #[inline]
    pub fn to_slot(self, guard: &NoCollection) -> u64 {
        match self {
            Value::Bits(bits) => bits,
            Value::Object(object) => object.map_or(0, |object| object.raw(guard).bits().into()),
        }
    }
}

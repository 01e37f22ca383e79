//! Java values, as Rust code passes them.

use rjvm_classfile::descriptor::Kind;

use crate::model::class::Class;
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;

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
    &'static Class => |class| class.mirror().into(),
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

    /// # Safety
    /// The result goes to machine code before the next safepoint.
    pub unsafe fn to_slot(self) -> u64 {
        match self {
            Value::Bits(bits) => bits,
            Value::Object(object) => {
                object.and_then(|object| object.slot().get()).map_or(0, |object| object.bits().into())
            }
        }
    }
}

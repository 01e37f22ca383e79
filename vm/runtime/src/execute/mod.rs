//! Running Java code: calls from Rust, slow paths, unwinding and stack traces.

pub mod backtrace;
pub mod boxing;
pub mod compilation;
pub mod null_message;
mod slow_paths;
mod unwind;

use smallvec::SmallVec;

pub use slow_paths::SlowPaths;

use crate::exception;
use crate::prelude::*;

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

#[inline(never)]
pub fn stack_pointer() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker) as usize
}

/// For recursion in Rust that no Java frame interrupts.
pub fn check_stack() -> Result<()> {
    if stack_pointer() < Thread::current().context.stack_limit() { Err(stack_overflow()) } else { Ok(()) }
}

/// Runs no Java code, for which there is no room.
pub fn stack_overflow() -> Thrown {
    let error = memory::new_instance(known::STACK_OVERFLOW_ERROR.get());
    error.and_then(|error| backtrace::fill(error).map(|()| error)).map_or(Thrown, exception::rethrow)
}

impl Method {
    /// Calls exactly this method, whose class must be linked. A receiver comes first.
    pub fn call(&'static self, arguments: &[Value]) -> Result<Value> {
        const PADDING: usize = 4;
        let context = &Thread::current().context;
        // Native code may call with an exception pending, which machine code would take for a new one.
        let earlier = exception::take();
        let count = PADDING + usize::from(self.code.argument_slots);
        let mut reversed: SmallVec<[u64; 16]> = smallvec::smallvec![0; count];
        assert!(arguments.len() >= self.code.arguments().count(), "too few arguments for {self}");
        // SAFETY: the callee takes the slots before any safepoint, and its result goes into a handle.
        let result = unsafe {
            self.code
                .arguments()
                .zip(arguments)
                .for_each(|((slot, _), argument)| reversed[count - 1 - slot] = argument.to_slot());
            let bits = vm().engine.call(context, &self.code, &reversed);
            exception::check()?;
            if self.code.result == Kind::Reference {
                Handle::from_bits(bits).into()
            } else {
                Value::narrowed(self.code.result, bits)
            }
        };
        earlier.map(exception::rethrow);
        Ok(result)
    }

    /// Calls what the receiver, if there is one, runs for this method.
    pub fn call_virtual(&'static self, arguments: &[Value]) -> Result<Value> {
        if self.is_static() {
            self.call(arguments)
        } else {
            arguments[0].non_null()?.class().select(self).call(arguments)
        }
    }

    /// Makes an object of this constructor's class.
    pub fn construct(&'static self, arguments: &[Value]) -> Result<Handle> {
        self.class().initialize()?;
        let object = memory::new_instance(self.class())?;
        self.call(&[&[object.into()], arguments].concat()).map(|_| object)
    }
}

//! Calling Java methods from Rust.

use rjvm_classfile::descriptor::Kind;
use smallvec::SmallVec;

use crate::base::vm::vm;
use crate::model::class::Method;
use crate::model::exception::{self, Result, Thrown};
use crate::model::handle::Handle;
use crate::model::thread::Thread;
use crate::model::value::Value;
use crate::model::{backtrace, known, memory};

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

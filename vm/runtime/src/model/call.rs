//! Calling Java methods from Rust.

use rjvm_classfile::descriptor::Kind;
use smallvec::SmallVec;

use crate::base::vm::vm;
use crate::model::class::Method;
use crate::model::exception::{self, Result, Thrown};
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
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

impl Live<Method> {
    /// Calls exactly this method, whose class must be linked. A receiver comes first.
    pub fn call(self, arguments: &[Value]) -> Result<Value> {
        const PADDING: usize = 4;
        let thread = Thread::current();
        thread.assert_unguarded();
        // Native code may call with an exception pending, which machine code would take for a new one.
        let earlier = exception::take();
        let count = PADDING + usize::from(self.code.argument_slots);
        let mut reversed: SmallVec<[u64; 16]> = smallvec::smallvec![0; count];
        assert!(arguments.len() >= self.code.arguments().count(), "too few arguments for {self}");
        no_collection(|guard| {
            for ((slot, _), argument) in self.code.arguments().zip(arguments) {
                reversed[count - 1 - slot] = argument.to_slot(guard);
            }
        });
        // SAFETY: the callee takes the slots before any safepoint, and its result goes into a handle.
        let result = unsafe {
            let bits = vm().engine.call(&thread.context, self.engine_code(), &reversed);
            exception::check()?;
            if self.code.result == Kind::Reference {
                Handle::from_bits(bits).into()
            } else {
                Value::narrowed(self.code.result, bits)
            }
        };
        if let Some(earlier) = earlier {
            exception::rethrow(earlier);
        }
        Ok(result)
    }

    /// Calls what the receiver, if there is one, runs for this method.
    pub fn call_virtual(self, arguments: &[Value]) -> Result<Value> {
        if self.is_static() {
            self.call(arguments)
        } else {
            arguments[0].non_null()?.class().select(self).call(arguments)
        }
    }

    /// Makes an object of this constructor's class.
    pub fn construct(self, arguments: &[Value]) -> Result<Handle> {
        self.class().initialize()?;
        let object = memory::new_instance(self.class())?;
        self.call(&[&[object.into()], arguments].concat()).map(|_| object)
    }
}

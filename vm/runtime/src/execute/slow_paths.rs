//! The runtime's side of [`rjvm_jit::Runtime`].

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::ObjectRef;
use rjvm_jit::{ClassTraits, Dispatch, Frame, Inlining, Link, MethodCode, Runtime, SlowPath, ThreadContext};
use smallvec::SmallVec;

use super::{compilation, unwind};
use crate::base::vm::vm;
use crate::link::link_instruction;
use crate::model::backtrace::Location;
use crate::model::call::stack_overflow;
use crate::model::class::{Class, Loader, Method, access_control, selection};
use crate::model::exception::{self, Result};
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::scope::scope;
use crate::model::thread::{Thread, monitor, safepoint};
use crate::model::value::Value;
use crate::model::{known, memory};
use crate::native::call::invoke;

pub struct SlowPaths;

impl Runtime for SlowPaths {
    extern "C" fn slow_path(context: &'static ThreadContext, path: SlowPath, first: u64, second: u64) -> u64 {
        let result = scope(|| {
            // SAFETY: machine code passes the operands that `path` documents.
            let outcome = unsafe { take(path, first, second) };
            outcome.map_or(0, |value| no_collection(|guard| value.to_slot(guard)))
        });
        if context.needs_review() && compilation::leave_stale_code(path) { 1 } else { result }
    }

    fn without_collections(access: &mut dyn FnMut()) {
        safepoint::between_safepoints(access)
    }

    fn library_name(method: &'static MethodCode) -> Option<(&'static str, &'static str)> {
        let method = Method::of(method);
        method.class().loader.is_boot().then_some((method.class().name, method.name))
    }

    fn inlining(method: &'static MethodCode) -> Inlining {
        Method::of(method).inlining()
    }

    fn caller_class(methods: &mut dyn Iterator<Item = &'static MethodCode>) -> Option<&'static Dispatch> {
        let mut methods = methods.map(Method::of);
        methods.next().filter(|asker| asker.is_caller_sensitive())?;
        methods.find(|method| !method.is_call_plumbing()).map(|caller| caller.code.holder)
    }

    fn declared_class(referrer: &'static Dispatch, descriptor: &str) -> Option<&'static Dispatch> {
        let (loader, element) = (Class::of(referrer).loader, descriptor.trim_start_matches('['));
        let class = match element.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')) {
            // No other loader may define a class in these packages.
            Some(name) if name.starts_with("java/") => Loader::boot().lasting_class(name)?,
            Some(name) => loader.lasting_class(name)?,
            None => Class::primitive(Kind::of(element)),
        };
        // The verifier lets any object pass for an interface.
        if class.is_interface() {
            return None;
        }
        (element.len()..descriptor.len()).try_fold(class, |class, _| class.existing_array()).map(|class| class.dispatch)
    }

    fn traits(class: &'static Dispatch) -> ClassTraits {
        let class = Class::of(class);
        ClassTraits {
            is_instantiable: class.is_ready_for_instances(),
            array: class.existing_array().map(|array| array.dispatch),
        }
    }

    fn targets_set(site: ObjectRef) -> u32 {
        let offset = known::CALL_SITE_CHANGES.offset_in(|| Class::of(Dispatch::of(site)));
        // SAFETY: a known field is found in the object's own class, with this kind.
        unsafe { ((site.address() + offset) as *const u32).read_volatile() }
    }

    fn is_subtype(class: &'static Dispatch, target: &'static Dispatch) -> bool {
        Class::of(class).search_supertypes(Class::of(target))
    }

    fn select(class: &'static Dispatch, method: &'static MethodCode) -> &'static MethodCode {
        selection::select_for_interface(Class::of(class), Method::of(method)).engine_code()
    }

    fn allocation_mark(method: &'static MethodCode, bci: usize) -> u64 {
        rjvm_heap::object::mark::new(memory::sites::at(Location { method: Method::of(method), bci }))
    }
}

fn top_frame() -> (Live<Method>, Frame) {
    Thread::current().frames().next().expect("Java code took the slow path")
}

fn current_instruction() -> (Live<Method>, Instruction<'static>) {
    let (method, frame) = top_frame();
    let (source, bci) = method.code.source.zip(frame.bci()).expect("an instruction took the slow path");
    (method, Instruction::at(source.code.bytes, bci))
}

/// # Safety
/// The operands are as `path` documents.
unsafe fn take(path: SlowPath, first: u64, second: u64) -> Result<Value> {
    // SAFETY: the caller's promise.
    let (object, class) = unsafe {
        (
            || Handle::from_bits(first).expect("machine code checked for null"),
            |bits: u64| Class::of(&*(bits as *const Dispatch)),
        )
    };
    match path {
        // SAFETY: the caller's promise.
        SlowPath::Native => {
            return unsafe { invoke(Method::of(&*(first as *const MethodCode)), second as usize) };
        }
        SlowPath::Poll => poll()?,
        SlowPath::Hot | SlowPath::Optimize => {
            let (method, frame) = top_frame();
            let is_hot =
                if path == SlowPath::Hot { compilation::interpreted_is_hot } else { compilation::baseline_is_hot };
            return Ok(is_hot(method, frame).into());
        }
        SlowPath::Deoptimize => {
            // SAFETY: the caller's promise.
            return unsafe { compilation::deoptimize(first, second) }.map(|()| true.into());
        }
        // SAFETY: the caller's promise; and the result goes back before any safepoint.
        SlowPath::Invoke => unsafe {
            let (method, top) = (&*(first as *const MethodCode), std::slice::from_ref(&*(second as *const u64)));
            return Ok(Value::Bits(vm().engine.call(&Thread::current().context, method, top)));
        },
        SlowPath::Link => {
            let (method, instruction) = current_instruction();
            // SAFETY: the caller's promise.
            link_instruction(method, instruction, unsafe { &*(first as *const Link) })?;
        }
        SlowPath::NewInstance => return memory::new_instance(class(first)).map(Value::from),
        SlowPath::NewArray => {
            return memory::new_array(class(first), memory::array_length(second as i32)?).map(Value::from);
        }
        SlowPath::NewMultiArray => {
            // SAFETY: the lengths are in consecutive slots.
            let length = |index| unsafe { *(second as *const u64).sub(index) } as i32;
            let lengths: SmallVec<[_; 4]> = (0..current_instruction().1.u8_at(3).into()).map(length).collect();
            return memory::new_multi_array(class(first), &lengths).map(Value::from);
        }
        SlowPath::RegisterFinalizer => memory::register(object())?,
        SlowPath::MonitorEnter => monitor::enter_from_java(object())?,
        SlowPath::MonitorRetry => monitor::retry()?,
        SlowPath::MonitorExit => monitor::exit(object())?,
        SlowPath::Unwind => unwind::unwind(),
        SlowPath::Throw => return Err(exception::rethrow(object())),
        SlowPath::NullPointer => throw!("NullPointerException"),
        SlowPath::DivisionByZero => throw!("ArithmeticException", "/ by zero"),
        SlowPath::IndexOutOfBounds => {
            throw!(
                "ArrayIndexOutOfBoundsException",
                "Index {} out of bounds for length {}",
                first as i32,
                second as i32
            )
        }
        SlowPath::ClassCast => {
            let (from, to) = (object().class(), class(second));
            throw!(
                "ClassCastException",
                "class {from} cannot be cast to class {to} ({})",
                access_control::locate_both(&from, &to)
            )
        }
        SlowPath::ArrayStore => throw!("ArrayStoreException", "{}", object().class()),
        SlowPath::StackOverflow => return Err(stack_overflow()),
    }
    Ok(Value::Bits(0))
}

fn poll() -> Result<()> {
    let (thread, (_, frame)) = (Thread::current(), top_frame());
    thread.poll()?;
    if frame.bci().is_none() && frame.stack_pointer() < thread.context.stack_limit() {
        Err(stack_overflow())
    } else {
        Ok(())
    }
}

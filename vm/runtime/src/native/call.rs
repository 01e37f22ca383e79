//! Finding and calling the C function of a native method.

use std::ffi::CString;
use std::fmt::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::{access, mutf8, op};
use rjvm_heap::Slot;
use rjvm_jit::NativeArguments;

use super::{boundary, builtin, jvmti};
use crate::base::library;
use crate::base::vm::vm;
use crate::model::class::{Class, Method, selection};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::memory::sites::native;
use crate::model::release;
use crate::model::thread::Thread;
use crate::model::thread::monitor::Locked;
use crate::model::value::Value;

/// Runs a method that has no bytecode.
///
/// # Safety
/// `slots` is the address of the first argument in the method's frame.
pub unsafe fn invoke(method: Live<Method>, slots: usize) -> Result<Value> {
    let thread = Thread::current();
    // SAFETY: the caller's promise. A slot that holds a reference is a root, so it serves as a handle.
    let (bits, root) =
        unsafe { (|index: usize| *((slots - 8 * index) as *const u64), |index: usize| Slot::at(slots - 8 * index)) };
    let function = match method.native.load(Acquire) {
        0 => bind(method, if method.is_static() { None } else { Handle::from_slot(root(0)) })?,
        function => function,
    };
    let mut arguments = NativeArguments::default();
    arguments.push(Kind::Long, &raw const thread.jni_functions as u64);
    let mirror = method.is_static().then(|| method.class().mirror());
    mirror.into_iter().for_each(|mirror| arguments.push(Kind::Long, boundary::to_bits(Some(mirror))));
    for (index, kind) in method.native_arguments() {
        let is_handle = kind == Kind::Reference && bits(index) != 0;
        arguments.push(kind, if is_handle { root(index).address() as u64 } else { bits(index) });
    }
    let _lock = method
        .has(access::SYNCHRONIZED)
        .then(|| if method.is_static() { Some(method.class().mirror()) } else { Handle::from_slot(root(0)) })
        .flatten()
        .map(Locked::new);

    let (is_foreign, frames) = (!library::is_built_in(function), thread.jni_frames.borrow().len());
    let earlier_blocks = thread.new_blocks.borrow().len();
    if is_foreign {
        thread.is_in_native.store(true, Relaxed);
        thread.stop_running();
    }
    // SAFETY: the function was bound to this method, and is trusted to have its signature.
    let result = unsafe { arguments.call(function) };
    if is_foreign {
        thread.start_running();
        thread.is_in_native.store(false, Relaxed);
    }
    if thread.new_blocks.borrow().len() > earlier_blocks {
        let returned = (method.code.result == Kind::Long).then(|| result.bits(Kind::Long));
        let given = method.native_arguments().filter(|&(_, kind)| is_foreign && kind == Kind::Long);
        let handle = native::handle_of(returned, given.map(|(index, _)| bits(index)));
        native::settle_new_blocks(thread, earlier_blocks, handle);
    }
    exception::check()?;
    // SAFETY: a native method that returns an object returns a handle.
    let result = unsafe { boundary::from_bits(method.code.result, result.bits(method.code.result)) };
    if thread.jni_frames.borrow().len() > frames {
        thread.jni_frames.borrow_mut().drain(frames..).for_each(std::mem::forget);
    }
    Ok(result)
}

#[cold]
fn bind(method: Live<Method>, receiver: Option<Handle>) -> Result<usize> {
    if let Some((error, message)) = method.failure.as_deref() {
        throw!(error, "{message}");
    }
    if let Some(receiver) = receiver.filter(|_| method.has(access::ABSTRACT)) {
        throw!("AbstractMethodError", "{}", describe_abstract_call(&receiver.class(), method));
    }
    let mut function = None;
    for name in [Some(method.name), wrapper_name(&method)].into_iter().flatten() {
        if function.is_none() {
            function = find_function(method, name)?;
        }
    }
    let Some(function) = function else {
        match builtin::unsupported_feature(&method.class()) {
            Some(feature) => throw!("UnsupportedOperationException", "rjava does not support {feature}"),
            None => throw!("UnsatisfiedLinkError", "'{method}'"),
        }
    };
    method.native.store(function, Release);
    Ok(function)
}

/// The C function for a method of this name.
fn find_function(method: Live<Method>, name: &str) -> Result<Option<usize>> {
    let class = method.class();
    // What was registered before an agent renamed or wrapped the method still holds.
    let registered = class.method(name, method.code.descriptor).map(|first| first.native.load(Acquire));
    if let Some(function) = registered.filter(|&function| function != 0) {
        return Ok(Some(function));
    }
    let short = format!("Java_{}_{}", mangle(class.name), mangle(name));
    let long = format!("{short}__{}", mangle(&descriptor::parameters(method.code.descriptor).collect::<String>()));
    let in_libjava = |symbol: &str| vm().jdk.libjava.symbol(&CString::new(symbol).ok()?);
    let is_boot = class.loader.is_boot();
    let mut function = is_boot.then(|| builtin::function(class.name, name).or_else(|| in_libjava(&short))).flatten();
    for symbol in [&short, &long] {
        if function.is_none() {
            function = Some(release::find_native(method, symbol)?).filter(|&found| found != 0);
        }
    }
    Ok(function)
}

/// The name that the method had before agents wrapped it.
fn wrapper_name(method: &Method) -> Option<&'static str> {
    let prefixes = jvmti::native_prefixes();
    let name = prefixes.iter().rfold(method.name, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    (name != method.name && method.class().method(name, method.code.descriptor).is_some()).then_some(name)
}

/// The call may have named another method than the abstract one that it came to.
fn describe_abstract_call(receiver: &Class, selected: Live<Method>) -> String {
    let named_by_caller = || {
        let (caller, frame) = Thread::current().frames().nth(1)?;
        let source = caller.code.source?;
        let call = Instruction::at(source.code.bytes, frame.bci()?);
        matches!(call.opcode(), op::INVOKEVIRTUAL | op::INVOKEINTERFACE).then_some(())?;
        let named = source.links[usize::from(source.constants.member(call.constant())?.class)].class()?;
        selection::find_method(Class::of(named), selected.name, selected.code.descriptor)
    };
    match named_by_caller().filter(|&resolved| resolved != selected) {
        Some(resolved) => {
            format!(
                "{} Selected method is 'abstract {selected}'.",
                selection::missing_implementation(receiver, &resolved)
            )
        }
        None => selection::missing_implementation(receiver, &selected),
    }
}

fn mangle(name: &str) -> String {
    let mut mangled = String::new();
    for unit in mutf8::units_from_name(name) {
        match u8::try_from(unit).unwrap_or(0) {
            b'/' => mangled.push('_'),
            b'_' => mangled.push_str("_1"),
            b';' => mangled.push_str("_2"),
            b'[' => mangled.push_str("_3"),
            plain if plain.is_ascii_alphanumeric() => mangled.push(plain.into()),
            _ => _ = write!(mangled, "_0{unit:04x}"),
        }
    }
    mangled
}

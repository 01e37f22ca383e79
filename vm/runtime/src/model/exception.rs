//! Java exceptions in Rust code. The exception itself is pending on the thread; `Err(Thrown)` only
//! says so.

use crate::base::stage;
use crate::model::class::{Class, Loader};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::Thread;
use crate::model::{known, string};

#[derive(Clone, Copy, Debug)]
pub struct Thrown;

pub type Result<T, E = Thrown> = std::result::Result<T, E>;

/// Returns with a new exception. A class name with no package is in `java.lang`.
macro_rules! throw {
    ($class:expr) => {
        return Err($crate::model::exception::raise($class, None))
    };
    ($class:expr, $($message:tt)+) => {
        return Err($crate::model::exception::raise($class, Some(&format!($($message)+))))
    };
}

/// The arguments of a Java call.
macro_rules! args {
    ($($argument:expr),* $(,)?) => { &[$($crate::model::value::Value::from($argument)),*] };
}

fn class_named(name: &str) -> Result<Live<Class>> {
    let full = if name.contains('/') { name.to_owned() } else { format!("java/lang/{name}") };
    Ok(Loader::boot().find(&full)?.unwrap_or_else(|| stage::fail(&format!("the class library lacks {full}"))))
}

#[cold]
pub fn raise(class: &str, message: Option<&str>) -> Thrown {
    if !stage::can_throw() {
        stage::fail(&format!("{class}: {}", message.unwrap_or_default()));
    }
    take();
    class_named(class).map_or(Thrown, |class| raise_new(class, message))
}

pub fn raise_new(class: Live<Class>, message: Option<&str>) -> Thrown {
    let create = || match message {
        Some(message) => class.construct("(Ljava/lang/String;)V", args![string::new(message)?]),
        None => class.construct("()V", args![]),
    };
    create().map_or(Thrown, rethrow)
}

/// Replaces the pending exception with one whose constructor takes it as the cause.
pub fn wrap(class: &str) -> Thrown {
    let cause = take();
    class_named(class)
        .and_then(|class| class.construct("(Ljava/lang/Throwable;)V", args![cause]))
        .map_or(Thrown, rethrow)
}

/// Gives the exception just raised a cause, unless raising it ran out of memory or stack.
pub fn with_cause(_: Thrown, cause: Option<Handle>) -> Thrown {
    if let Some(exception) = pending().filter(|_| cause.is_some() && !pending_is("java/lang/VirtualMachineError")) {
        exception.set(&known::THROWABLE_CAUSE, cause);
    }
    Thrown
}

pub fn rethrow(exception: Handle) -> Thrown {
    exception.store_in(Thread::current().context.exception());
    Thrown
}

pub fn pending() -> Option<Handle> {
    Handle::from_slot(Thread::current().context.exception())
}

pub fn check() -> Result<()> {
    if Thread::current().context.exception().is_empty() { Ok(()) } else { Err(Thrown) }
}

/// Clears the pending exception, and returns it.
pub fn take() -> Option<Handle> {
    let exception = pending();
    Thread::current().context.exception().set(None);
    exception
}

/// Whether the pending exception is of the boot loader's class `name`, or a subclass.
pub fn pending_is(name: &str) -> bool {
    pending().is_some_and(|exception| exception.class().extends(name))
}

pub fn message_of(exception: Handle) -> Option<String> {
    exception.get(&known::THROWABLE_MESSAGE).map(string::to_rust)
}

/// Clears the pending exception, and returns its class and its message.
pub fn take_as_text() -> String {
    let Some(exception) = take() else { return String::new() };
    message_of(exception).map_or(exception.class().to_string(), |message| format!("{}: {message}", exception.class()))
}

/// Prints and clears the pending exception.
pub fn describe() {
    let Some(exception) = take() else { return };
    if known::PRINT_STACK_TRACE.call(args![exception]).is_err() {
        take();
        eprintln!("{}: {}", exception.class(), message_of(exception).unwrap_or_default());
    }
}

//! Native code: calling it, and the functions through which it calls back.
//!
//! The executable is the JDK's `libjvm.so`: it exports the `JVM_*` functions that the JDK's own
//! libraries bind to. Those, JNI's functions and the natives built into the VM are all written with
//! [`natives!`].

/// Defines C functions that take a `JNIEnv*` first. Each runs in a handle scope, with its arguments
/// and its result converted by [`boundary`].
macro_rules! natives {
    ($($(#[$attribute:meta])* fn $name:ident($($argument:tt: $type:ty),* $(,)?) -> Result<$result:ty> $body:block)*) => {
        $(natives!(@name [$(#[$attribute])*] $name $result, $body [] $($argument: $type,)*);)*
    };
    // Gives each argument a name of its own for its raw form.
    (@name $attributes:tt $name:ident $result:ty, $body:block [$($done:tt)*] $argument:tt: $type:ty, $($rest:tt)*) => {
        natives!(@name $attributes $name $result, $body [$($done)* raw $argument: $type,] $($rest)*);
    };
    (@name [$($attributes:tt)*] $name:ident $result:ty, $body:block [$($raw:ident $argument:tt: $type:ty,)*]) => {
        $($attributes)*
        pub unsafe extern "C" fn $name(
            _: usize, $($raw: <$type as $crate::native::boundary::FromNative>::Raw),*
        ) -> <$result as $crate::native::boundary::IntoNative>::Raw {
            $crate::native::boundary::serve(|| -> Result<$result> {
                // SAFETY: the C caller passes what the signature declares.
                $(let $argument = unsafe { <$type as $crate::native::boundary::FromNative>::from_native($raw) }?;)*
                $body
            })
        }
    };
}

/// As [`natives!`], for functions that the executable exports.
macro_rules! exports {
    ($($(#[$attribute:meta])* fn $name:ident $arguments:tt -> Result<$result:ty> $body:block)*) => {
        natives!($($(#[$attribute])* #[unsafe(no_mangle)] fn $name $arguments -> Result<$result> $body)*);
    };
}

/// Exports functions that ignore their arguments and give a number.
macro_rules! answers {
    ($answer:literal: $($name:ident)*) => { $(#[unsafe(no_mangle)] extern "C" fn $name() -> usize { $answer })* };
}

pub mod boundary;
pub mod builtin;
pub mod call;
pub mod jni;
mod jvm;
pub mod jvmti;
mod null_message;
pub mod platform_string;
pub mod reflection;

//! Values crossing between C and the VM.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::mutf8;
use rjvm_jit::NativeResult;

use crate::model::class::{Class, Field, Loader, Method};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::scope::OpenScope;
use crate::model::string;
use crate::model::thread::Thread;
use crate::model::value::Value;

/// A `jobject` that may be null. Plain [`Handle`] throws `NullPointerException` instead.
pub type Object = Option<Handle>;
/// An argument that is not looked at.
pub type Unused = usize;

/// Keeps the thread running, whatever state it came in.
pub struct Entered {
    was_running: bool,
    was_in_native: bool,
}

impl Entered {
    #[inline]
    pub fn new() -> Entered {
        let thread = Thread::current();
        let was_running = thread.is_running();
        if !was_running {
            thread.start_running();
        }
        let was_in_native = thread.is_in_native.load(Relaxed);
        thread.is_in_native.store(false, Relaxed);
        Entered { was_running, was_in_native }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        let thread = Thread::current();
        thread.is_in_native.store(self.was_in_native, Relaxed);
        if !self.was_running {
            thread.stop_running();
        }
    }
}

#[inline]
pub fn serve<T: IntoNative>(body: impl FnOnce() -> Result<T>) -> T::Raw {
    let _entered = Entered::new();
    // SAFETY: a body has only its raw arguments from outside, and its result is converted as the scope ends.
    let scope = unsafe { OpenScope::new() };
    body().map_or_else(|_| T::failure(), |result| result.into_native(scope))
}

pub trait FromNative: Sized {
    type Raw;
    /// # Safety
    /// `raw` is what JNI's type for `Self` promises.
    unsafe fn from_native(raw: Self::Raw) -> Result<Self>;
}

pub trait IntoNative {
    type Raw;
    /// Ends the function's scope.
    fn into_native(self, scope: OpenScope) -> Self::Raw;
    /// What is returned with an exception pending.
    fn failure() -> Self::Raw;
}

macro_rules! from_native {
    ($($type:ty: |$raw:ident: $raw_type:ty| $convert:expr;)*) => {
        $(impl FromNative for $type {
            type Raw = $raw_type;
            #[inline]
            unsafe fn from_native($raw: $raw_type) -> Result<$type> {
                // SAFETY: the caller's promise.
                #[allow(unused_unsafe)]
                unsafe { Ok($convert) }
            }
        })*
    };
}

from_native! {
    bool: |raw: u8| raw != 0;
    u8: |raw: u8| raw;
    i32: |raw: i32| raw;
    i64: |raw: i64| raw;
    u64: |raw: u64| raw;
    usize: |raw: usize| raw;
    f64: |raw: f64| raw;
    // A copy, since a weak reference could be cleared meanwhile.
    Object: |raw: Object| raw.and_then(|handle| Handle::from_slot(handle.slot()));
    Handle: |raw: Object| Value::from(Object::from_native(raw)?).non_null()?;
    Live<Class>: |raw: Object| Handle::from_native(raw)?.as_class();
    Option<Live<Class>>: |raw: Object| Object::from_native(raw)?.map(Handle::as_class);
    Live<Loader>: |raw: Object| Loader::of(Object::from_native(raw)?);
    Live<Method>: |raw: *const Method| Live::new(&*raw);
    Live<Field>: |raw: *const Field| Live::new(&*raw);
    Option<&'static CStr>: |raw: *const c_char| (!raw.is_null()).then(|| CStr::from_ptr(raw));
    Option<Name>: |raw: *const c_char| <Option<&CStr>>::from_native(raw)?.map(|text| Name(mutf8::name_from_units(&mutf8::decode(text.to_bytes()))));
    Name: |raw: *const c_char| <Option<Name>>::from_native(raw)?.unwrap_or(Name(String::new()));
    String: |raw: Object| string::to_rust(Handle::from_native(raw)?);
    Option<String>: |raw: Object| Object::from_native(raw)?.map(string::to_rust);
}

/// A C string in modified UTF-8. A plain `String` comes from a `jstring`.
pub struct Name(pub String);

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A pointer to the caller's memory, which is as large as the function's contract says.
#[repr(transparent)]
pub struct Buffer<T>(*mut T);

impl<T> FromNative for Buffer<T> {
    type Raw = *mut T;

    unsafe fn from_native(raw: *mut T) -> Result<Buffer<T>> {
        Ok(Buffer(raw))
    }
}

impl<T> Buffer<T> {
    /// # Safety
    /// The contract promises `length` elements, unless the pointer is null.
    pub unsafe fn slice<'a>(&self, length: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        if self.0.is_null() { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.0, length) } }
    }

    /// Stores through an optional pointer to one value.
    pub fn put(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: a buffer holds one element at least.
            unsafe { self.0.write(value) }
        }
    }
}

macro_rules! into_native {
    ($($type:ty => $raw:ty, $failure:expr, |$value:ident, $scope:tt| $convert:expr;)*) => {
        $(impl IntoNative for $type {
            type Raw = $raw;
            #[inline]
            fn into_native(self, $scope: OpenScope) -> $raw {
                let $value = self;
                $convert
            }
            fn failure() -> $raw { $failure }
        })*
    };
}

into_native! {
    () => (), (), |value, _| value;
    bool => u8, 0, |value, _| value.into();
    i32 => i32, -1, |value, _| value;
    i64 => i64, 0, |value, _| value;
    usize => usize, 0, |value, _| value;
    Object => Object, None, |value, scope| scope.end_with(value);
    Handle => Object, None, |value, scope| scope.end_with(Some(value));
    Live<Class> => Object, None, |value, scope| scope.end_with(Some(value.mirror()));
    Option<Live<Class>> => Object, None, |value, scope| scope.end_with(value.map(Live::mirror));
    Live<Method> => *const Method, std::ptr::null(), |value, _| &*value;
    Live<Field> => *const Field, std::ptr::null(), |value, _| &*value;
    Value => NativeResult, NativeResult::new(0), |value, scope| NativeResult::new(match value {
        Value::Bits(bits) => bits,
        Value::Object(object) => to_bits(scope.end_with(object)),
    });
}

/// A `jobject` as it sits in a register.
pub fn to_bits(object: Object) -> u64 {
    // SAFETY: JNI lets C code use a local reference only within its scope.
    object.map_or(0, |handle| unsafe { handle.slot() }.address() as u64)
}

/// A value of this kind from a register or a `jvalue`.
///
/// # Safety
/// A reference is null or a valid `jobject`.
pub unsafe fn from_bits(kind: Kind, bits: u64) -> Value {
    match kind {
        // SAFETY: the caller's promise.
        Kind::Reference => {
            (bits != 0).then(|| unsafe { rjvm_heap::Slot::at(bits as usize) }).and_then(Handle::from_slot).into()
        }
        _ => Value::narrowed(kind, bits),
    }
}

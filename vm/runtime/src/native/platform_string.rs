//! Strings in the platform's encoding.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use rjvm_classfile::descriptor::Kind;
use rjvm_jit::NativeArguments;

use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::string;
use crate::model::thread::Thread;

/// Text from the command line, decoded as the JDK's own launcher does it.
pub fn decode(text: &OsStr) -> Result<Handle> {
    if let Some(ascii) = text.to_str().filter(|text| text.is_ascii()) {
        return string::new(ascii);
    }
    let (bytes, mut arguments) = (CString::new(text.as_bytes()).unwrap_or_default(), NativeArguments::default());
    arguments.push(Kind::Long, &raw const Thread::current().jni_functions as u64);
    arguments.push(Kind::Long, bytes.as_ptr() as u64);
    let decode = vm().jdk.libjava.symbol(c"JNU_NewStringPlatform").expect("libjava has this function");
    // SAFETY: it takes a `JNIEnv*` and a C string, and returns a `jstring`.
    let decoded =
        unsafe { crate::native::boundary::from_bits(Kind::Reference, arguments.call(decode).bits(Kind::Reference)) };
    crate::model::exception::check().and_then(|()| decoded.non_null())
}

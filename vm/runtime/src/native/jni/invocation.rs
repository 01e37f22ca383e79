//! JNI: the `JavaVM`, through which native threads attach.

use std::ffi::c_char;
use std::sync::LazyLock;

use crate::base::signals;
use crate::model::scope::scope;
use crate::model::thread::{Thread, lifecycle};
use crate::model::{exception, release};
use crate::native::boundary::{Buffer, FromNative, Name, Object};
use crate::native::jvmti::Environment;

const OK: i32 = 0;
const ERROR: i32 = -1;
const DETACHED: i32 = -2;
const BAD_VERSION: i32 = -3;

#[repr(C)]
pub struct AttachArguments {
    version: i32,
    name: *const c_char,
    group: Object,
}

pub fn is_supported_version(version: i32) -> bool {
    let is_named = matches!(version, 0x1_0001 | 0x1_0002 | 0x1_0004 | 0x1_0006 | 0x1_0008)
        || [9, 10, 19, 20, 21, 24].iter().any(|release| release << 16 == version);
    is_named && version <= get_version()
}

/// A `JavaVM*`.
pub fn java_vm() -> usize {
    static TABLE: LazyLock<Vec<usize>> = LazyLock::new(|| {
        [&[0; 3][..], &addresses![destroy, attach::<false>, detach, get_env, attach::<true>]].concat()
    });
    static VM: LazyLock<usize> = LazyLock::new(|| TABLE.as_ptr() as usize);
    std::ptr::from_ref::<usize>(&VM) as usize
}

pub extern "C" fn get_version() -> i32 {
    release::jni_version()
}

pub extern "C" fn get_java_vm(_: usize, out: Buffer<usize>) -> i32 {
    out.put(java_vm());
    OK
}

#[unsafe(no_mangle)]
extern "C" fn JNI_GetCreatedJavaVMs(out: Buffer<usize>, capacity: i32, count: Buffer<i32>) -> i32 {
    if capacity > 0 {
        out.put(java_vm());
    }
    count.put(1);
    OK
}

/// The launcher made the VM, and only it ends it.
extern "C" fn destroy() -> i32 {
    ERROR
}

extern "C" fn get_env(_: usize, out: Buffer<usize>, version: i32) -> i32 {
    const JVMTI: i32 = 0x3000_0000;
    if version & 0x7000_0000 == JVMTI {
        let environment = Environment::create(version);
        out.put(environment.unwrap_or(0));
        return if environment.is_some() { OK } else { BAD_VERSION };
    }
    let thread = Thread::try_current().filter(|_| is_supported_version(version));
    out.put(thread.map_or(0, |thread| &raw const thread.jni_functions as usize));
    match thread {
        Some(_) => OK,
        None if is_supported_version(version) => DETACHED,
        None => BAD_VERSION,
    }
}

extern "C" fn attach<const DAEMON: bool>(vm: usize, out: Buffer<usize>, arguments: Option<&AttachArguments>) -> i32 {
    if Thread::try_current().is_none() {
        signals::unblock(&crate::base::vm::vm().options.flags);
        let thread = Thread::attach(lifecycle::foreign_stack_limit(), DAEMON);
        let create = || {
            let arguments = arguments.filter(|arguments| is_supported_version(arguments.version));
            // SAFETY: the name is null or a C string, and the group null or a global reference.
            let name =
                arguments.map_or(Ok(None), |arguments| unsafe { <Option<Name>>::from_native(arguments.name) })?;
            let group = arguments.and_then(|arguments| arguments.group);
            scope(|| thread.create_object(name.as_deref(), group))
        };
        if create().is_err() {
            exception::take();
            thread.detach();
            return ERROR;
        }
        thread.stop_running();
    }
    get_env(vm, out, get_version())
}

/// For a call from C on any thread. One that wasn't attached stays so until it ends.
pub fn with_attached_thread(call: impl FnOnce()) {
    struct Attached;
    impl Drop for Attached {
        fn drop(&mut self) {
            detach();
        }
    }
    thread_local!(static ATTACHED: Attached = const { Attached });
    if Thread::try_current().is_none() {
        // SAFETY: a buffer may be null.
        let nowhere = unsafe { Buffer::from_native(std::ptr::null_mut()) }.expect("any pointer is a buffer");
        assert_eq!(attach::<true>(java_vm(), nowhere, None), OK, "cannot attach a thread for an upcall");
        ATTACHED.with(|_| {});
    }
    call()
}

extern "C" fn detach() -> i32 {
    let Some(thread) = Thread::try_current() else { return OK };
    thread.start_running();
    if thread.frames().next().is_some() {
        thread.stop_running();
        return ERROR;
    }
    thread.detach();
    OK
}

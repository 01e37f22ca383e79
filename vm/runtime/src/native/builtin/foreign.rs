//! The native half of the JDK's fallback linker, which makes the foreign function API's calls through libffi.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::jdk::JavaRelease;
use crate::model::exception::Result;
use crate::model::handle::{Global, Handle};
use crate::model::memory::sites::native;
use crate::model::scope::scope;
use crate::model::thread::safepoint::pause_threads;
use crate::model::thread::{Thread, blocking};
use crate::model::{known, release};
use crate::native::boundary::{Entered, Object, Unused};
use crate::native::jni::with_attached_thread;
use libffi_sys as ffi;

const CAPTURES_ERRNO: i32 = 4;

/// Its presence tells `System.loadLibrary` that the library is built in.
#[unsafe(no_mangle)]
extern "C" fn JNI_OnLoad_fallbackLinker() -> i32 {
    0x1_0008
}

macro_rules! constants {
    ($name:ident; $($method:literal => $value:expr,)*) => {
        match $name {
            $($method => {
                extern "C" fn constant() -> usize { $value }
                Some(constant as *const () as usize)
            })*
            _ => None,
        }
    };
}

/// The C function of a native method of `LibFallback`.
pub fn function(name: &str) -> Option<usize> {
    let constant = constants! { name;
        "init" => 1,
        "sizeofCif" => size_of::<ffi::ffi_cif>(),
        "ffi_default_abi" => ffi::ffi_abi_FFI_DEFAULT_ABI as usize,
        "ffi_type_struct" => ffi::FFI_TYPE_STRUCT as usize,
        "ffi_type_void" => &raw const ffi::ffi_type_void as usize,
        "ffi_type_uint8" => &raw const ffi::ffi_type_uint8 as usize,
        "ffi_type_sint8" => &raw const ffi::ffi_type_sint8 as usize,
        "ffi_type_uint16" => &raw const ffi::ffi_type_uint16 as usize,
        "ffi_type_sint16" => &raw const ffi::ffi_type_sint16 as usize,
        "ffi_type_uint32" => &raw const ffi::ffi_type_uint32 as usize,
        "ffi_type_sint32" => &raw const ffi::ffi_type_sint32 as usize,
        "ffi_type_uint64" => &raw const ffi::ffi_type_uint64 as usize,
        "ffi_type_sint64" => &raw const ffi::ffi_type_sint64 as usize,
        "ffi_type_float" => &raw const ffi::ffi_type_float as usize,
        "ffi_type_double" => &raw const ffi::ffi_type_double as usize,
        "ffi_type_pointer" => &raw const ffi::ffi_type_pointer as usize,
        "ffi_sizeof_short" => size_of::<libc::c_short>(),
        "ffi_sizeof_int" => size_of::<libc::c_int>(),
        "ffi_sizeof_long" => size_of::<libc::c_long>(),
        "ffi_sizeof_wchar" => size_of::<libc::wchar_t>(),
        "alignof_long_long" => align_of::<libc::c_longlong>(),
        "alignof_double" => align_of::<libc::c_double>(),
    };
    let function = match name {
        "ffi_prep_cif" => prepare as *const (),
        "ffi_prep_cif_var" => prepare_variadic as *const (),
        "ffi_get_struct_offsets" => struct_offsets as *const (),
        "createClosure" => create_closure as *const (),
        "freeClosure" => free_closure as *const (),
        "doDowncall" if release::since(JavaRelease::Java25) => downcall_with_heap as *const (),
        "doDowncall" => downcall as *const (),
        _ => return constant,
    };
    Some(function as usize)
}

/// Returns the `errno` that the function leaves.
///
/// # Safety
/// The arguments are as `ffi_call` takes them.
unsafe fn call(description: usize, function: usize, result: usize, arguments: usize) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        let function = std::mem::transmute::<usize, Option<unsafe extern "C" fn()>>(function);
        // libffi widens a small result to a word, for which the class library leaves no room.
        let (mut word, size) = (0u64, (*(*(description as *const ffi::ffi_cif)).rtype).size);
        let is_small = result != 0 && size < size_of::<u64>();
        let thread = Thread::current();
        let earlier_blocks = thread.new_blocks.borrow().len();
        let was_in_native = thread.is_in_native.load(Relaxed);
        thread.is_in_native.store(true, Relaxed);
        ffi::ffi_call(
            description as _,
            function,
            if is_small { (&raw mut word).cast() } else { result as _ },
            arguments as _,
        );
        let errno = *libc::__errno_location();
        thread.is_in_native.store(was_in_native, Relaxed);
        is_small.then(|| std::ptr::copy_nonoverlapping((&raw const word).cast::<u8>(), result as *mut u8, size));
        if thread.new_blocks.borrow().len() > earlier_blocks {
            let handle = handle(&*(description as *const ffi::ffi_cif), result as _, arguments as _);
            native::settle_new_blocks(thread, earlier_blocks, handle);
        }
        errno
    }
}

/// The pointer that a call has returned, or else the first that it was given.
///
/// # Safety
/// As for [`call`].
unsafe fn handle(description: &ffi::ffi_cif, result: *const u64, arguments: *const *const u64) -> Option<u64> {
    // SAFETY: the caller's promise. Each value is as large as its type says.
    unsafe {
        let given = (0..description.nargs as usize).map(|at| (*description.arg_types.add(at), *arguments.add(at)));
        let word = |(kind, value): (*mut ffi::ffi_type, *const u64)| {
            (!value.is_null() && (*kind).size == size_of::<u64>()).then(|| value.read_unaligned())
        };
        native::handle_of(word((description.rtype, result)), given.filter_map(word))
    }
}

/// Where the elements of a heap segment's array start, until the next safepoint; or 0 for native memory.
fn start_of(base: Object) -> usize {
    base.map_or(0, |array| array.with_bytes(|bytes| bytes.as_ptr() as usize))
}

/// # Safety
/// Unless the mask is empty, the object and the offset name room for an int.
unsafe fn capture(errno: i32, base: Object, offset: usize, mask: i32) {
    if mask & CAPTURES_ERRNO != 0 {
        // SAFETY: the caller's promise.
        unsafe { ((start_of(base) + offset) as *mut i32).write_unaligned(errno) }
    }
}

/// The class library ends the process if the target throws.
unsafe extern "C" fn upcall(
    _: *mut ffi::ffi_cif,
    result: *mut c_void,
    arguments: *mut *mut c_void,
    target: *mut c_void,
) {
    with_attached_thread(|| {
        let (_entered, result, arguments) = (Entered::new(), result as i64, arguments as i64);
        // SAFETY: `create_closure` made it, and the closure is still in use.
        let target = unsafe { &*target.cast::<Global>() };
        scope(|| _ = known::FOREIGN_UPCALL.call(args![result, arguments, target.get()]));
    })
}

natives!(
    fn prepare(_: Unused, description: usize, abi: i32, count: i32, result: usize, parameters: usize) -> Result<i32> {
        // SAFETY: the class library passes what libffi documents, here and below.
        Ok(unsafe { ffi::ffi_prep_cif(description as _, abi as _, count as _, result as _, parameters as _) } as i32)
    }

    fn prepare_variadic(
        _: Unused,
        description: usize,
        abi: i32,
        fixed: i32,
        count: i32,
        result: usize,
        parameters: usize,
    ) -> Result<i32> {
        // SAFETY: see `prepare`.
        Ok(unsafe {
            ffi::ffi_prep_cif_var(description as _, abi as _, fixed as _, count as _, result as _, parameters as _)
        } as i32)
    }

    fn struct_offsets(_: Unused, abi: i32, structure: usize, offsets: usize) -> Result<i32> {
        // SAFETY: see `prepare`.
        Ok(unsafe { ffi::ffi_get_struct_offsets(abi as _, structure as _, offsets as _) } as i32)
    }

    /// `out` gets the closure, its code, and the root of its target.
    fn create_closure(_: Unused, description: usize, target: Handle, out: Handle) -> Result<i32> {
        let mut code = std::ptr::null_mut();
        // SAFETY: see `prepare`.
        let closure = unsafe { ffi::ffi_closure_alloc(size_of::<ffi::ffi_closure>(), &mut code) };
        if closure.is_null() {
            throw!("OutOfMemoryError", "no room for an upcall stub");
        }
        let root = Box::into_raw(Box::new(Global::strong(target)));
        [closure, code, root.cast()]
            .into_iter()
            .enumerate()
            .for_each(|(index, address)| out.set_element(index, address as i64));
        // SAFETY: see `prepare`.
        Ok(unsafe { ffi::ffi_prep_closure_loc(closure.cast(), description as _, Some(upcall), root.cast(), code) }
            as i32)
    }

    fn free_closure(_: Unused, closure: usize, root: usize) -> Result<()> {
        // SAFETY: `create_closure` made both.
        unsafe {
            ffi::ffi_closure_free(closure as _);
            drop(Box::from_raw(root as *mut Global));
        }
        Ok(())
    }

    fn downcall(
        _: Unused,
        description: usize,
        function: usize,
        result: usize,
        arguments: usize,
        state: usize,
        mask: i32,
    ) -> Result<()> {
        // SAFETY: see `prepare`.
        unsafe { capture(blocking(|| call(description, function, result, arguments)), None, state, mask) };
        Ok(())
    }

    /// With `bases`, some arguments are offsets into those objects, which must not move during the call.
    fn downcall_with_heap(
        _: Unused,
        description: usize,
        function: usize,
        result: usize,
        arguments: usize,
        state_base: Object,
        state: usize,
        mask: i32,
        bases: Object,
    ) -> Result<()> {
        // SAFETY: see `prepare`.
        unsafe {
            let run = || call(description, function, result, arguments);
            for (index, base) in bases
                .into_iter()
                .flat_map(|bases| (0..bases.length()).map(move |at| bases.element(at).object()))
                .enumerate()
            {
                base.into_iter().for_each(|_| **(arguments as *const *mut usize).add(index) += start_of(base));
            }
            capture(if bases.is_some() { run() } else { blocking(run) }, state_base, state, mask);
        }
        Ok(())
    }

    /// Returns once no thread can still be in an access that began before the session was closed.
    fn close_scope() -> Result<bool> {
        let is_accessing = |thread: &Thread| thread.frames().any(|(method, _)| method.is_scoped_access());
        let mut busy: Option<Vec<usize>> = None;
        while busy.as_ref().is_none_or(|busy| !busy.is_empty()) {
            busy = Some(pause_threads("CloseScopedMemory", |world| {
                let suspects = world
                    .threads
                    .iter()
                    .filter(|thread| busy.as_ref().is_none_or(|busy| busy.contains(&thread.address())));
                suspects.filter(|thread| is_accessing(thread)).map(|thread| thread.address()).collect()
            }));
            blocking(std::thread::yield_now);
        }
        Ok(true)
    }
);

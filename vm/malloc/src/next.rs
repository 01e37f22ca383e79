//! The allocator that would have been called if the executable had none: a preloaded one, or the C library's.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::libraries::Library;

pub type Pointer = *mut c_void;

/// Each function is called through a cell. At first that holds a stand-in, which fills all cells: libraries
/// allocate before any code of the executable has run.
macro_rules! next_functions {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty, or $failure:expr;)*) => {
        $(
            pub mod $name {
                use super::{AtomicPtr, Pointer};

                pub static CELL: AtomicPtr<()> = AtomicPtr::new(stand_in as *mut ());

                #[allow(clippy::unused_unit, reason = "`free` has no result")]
                pub unsafe extern "C" fn stand_in($($parameter: $type),*) -> $result {
                    super::look_up_all();
                    // Older C libraries allocate during a look-up, and can do without.
                    if CELL.load(super::Relaxed) == stand_in as *mut () {
                        return $failure;
                    }
                    // SAFETY: the caller's promise.
                    unsafe { super::$name($($parameter),*) }
                }
            }

            /// # Safety
            /// As for the C function.
            #[inline(always)]
            pub unsafe fn $name($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the cell holds the function of this name, or its stand-in.
                unsafe { std::mem::transmute::<*mut (), Function>($name::CELL.load(Relaxed))($($parameter),*) }
            }
        )*

        const CELLS: &[(&str, &AtomicPtr<()>)] = &[$((concat!(stringify!($name), "\0"), &$name::CELL)),*];
    };
}

next_functions! {
    fn malloc(size: usize) -> Pointer, or std::ptr::null_mut();
    fn free(block: Pointer) -> (), or ();
    fn calloc(count: usize, size: usize) -> Pointer, or std::ptr::null_mut();
    fn realloc(block: Pointer, size: usize) -> Pointer, or std::ptr::null_mut();
    fn memalign(alignment: usize, size: usize) -> Pointer, or std::ptr::null_mut();
    fn aligned_alloc(alignment: usize, size: usize) -> Pointer, or std::ptr::null_mut();
    fn posix_memalign(out: *mut Pointer, alignment: usize, size: usize) -> i32, or libc::ENOMEM;
    fn valloc(size: usize) -> Pointer, or std::ptr::null_mut();
    fn mmap(at: Pointer, size: usize, protection: i32, flags: i32, file: i32, offset: i64) -> Pointer, or libc::MAP_FAILED;
    fn munmap(at: Pointer, size: usize) -> i32, or -1;
    fn mremap(old: Pointer, old_size: usize, size: usize, flags: i32, at: Pointer) -> Pointer, or libc::MAP_FAILED;
}

/// The code of a preloaded allocator.
static PRELOADED: OnceLock<Range<usize>> = OnceLock::new();

/// The process has one thread then, since starting another allocates.
fn look_up_all() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if HAS_BEGUN.swap(true, Relaxed) {
        return;
    }
    for (name, cell) in CELLS {
        // SAFETY: the name ends in a NUL. The C library has each of these functions.
        cell.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }.cast(), Relaxed);
    }
    let allocator = Library::at(malloc::CELL.load(Relaxed) as usize, |library| (library.is_c(), library.code));
    if let Some((false, code)) = allocator {
        _ = PRELOADED.set(code);
    }
}

/// Whether the code at `caller` is a preloaded allocator's. That maps what it then hands out, under its own locks.
pub fn is_allocator(caller: usize) -> bool {
    PRELOADED.get().is_some_and(|code| code.contains(&caller))
}

/// For a function that was looked up in a library: the executable's own, if it is one of the next allocator's.
pub fn hook_for(function: Pointer) -> Pointer {
    let name = CELLS.iter().find(|(_, cell)| cell.load(Relaxed).cast() == function).map(|(name, _)| name);
    // SAFETY: the name ends in a NUL.
    name.map_or(function, |name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr().cast()) })
}

type Dlsym = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;

/// The C library's. It has no cell, since it is what fills them.
pub extern "C" fn dlsym() -> Dlsym {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: the names end in a NUL, and every C library for x86-64 has this function in this version.
    unsafe {
        if FOUND.load(Relaxed).is_null() {
            FOUND.store(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()), Relaxed);
        }
        std::mem::transmute::<Pointer, Dlsym>(FOUND.load(Relaxed))
    }
}

pub struct PreloadedAllocator {
    /// In all blocks that have not been freed, where it tells. C++ code calls such an allocator directly, so this
    /// may be more than samples account for.
    pub live_bytes: Option<usize>,
}

pub fn preloaded_allocator() -> Option<PreloadedAllocator> {
    PRELOADED.get().map(|_| PreloadedAllocator { live_bytes: STATISTICS.get().and_then(Statistics::live_bytes) })
}

/// The function that tells them.
enum Statistics {
    Jemalloc(unsafe extern "C" fn(*const c_char, *mut usize, *mut usize, *const u64, usize) -> c_int),
    Tcmalloc(unsafe extern "C" fn(*const c_char, *mut usize) -> c_int),
}

static STATISTICS: OnceLock<Statistics> = OnceLock::new();

/// Once and early, since a look-up waits while any library is being loaded.
#[expect(clippy::missing_transmute_annotations, reason = "`Statistics` has the types")]
pub fn find_statistics() {
    let find = |name: &CStr| {
        // SAFETY: the name ends in a NUL.
        PRELOADED.get().map(|_| unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }).filter(|found| !found.is_null())
    };
    // SAFETY: the types are those that the two allocators document.
    unsafe {
        if let Some(control) = find(c"mallctl") {
            _ = STATISTICS.set(Statistics::Jemalloc(std::mem::transmute(control)));
        } else if let Some(property) = find(c"MallocExtension_GetNumericProperty") {
            _ = STATISTICS.set(Statistics::Tcmalloc(std::mem::transmute(property)));
        }
    }
}

impl Statistics {
    fn live_bytes(&self) -> Option<usize> {
        let (mut bytes, mut length) = (0, size_of::<usize>());
        // SAFETY: these are the calls that they document. A new epoch refreshes jemalloc's figures.
        let is_known = unsafe {
            match self {
                Statistics::Jemalloc(control) => {
                    control(c"epoch".as_ptr(), std::ptr::null_mut(), std::ptr::null_mut(), &1, size_of::<u64>());
                    control(c"stats.allocated".as_ptr(), &mut bytes, &mut length, std::ptr::null(), 0) == 0
                }
                Statistics::Tcmalloc(property) => {
                    property(c"generic.current_allocated_bytes".as_ptr(), &mut bytes) != 0
                }
            }
        };
        is_known.then_some(bytes)
    }
}

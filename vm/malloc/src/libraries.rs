//! Which library a call came from.
//!
//! `dladdr` would wait while another thread loads a library, whose constructors may in turn wait for the caller.
//! `dl_iterate_phdr` waits only while the list of libraries is being changed.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

/// They allocate for their callers, as in `strdup` and `operator new`.
const WRAPPERS: [&[u8]; 3] = [C_LIBRARY, b"libstdc++.so", b"libc++.so"];
const C_LIBRARY: &[u8] = b"libc.so";
const MOST_FRAMES: usize = 24;

pub struct Library<'a> {
    /// Without its folder. The executable's is empty.
    name: &'a [u8],
    /// The segment that has the address.
    pub code: Range<usize>,
    is_executable: bool,
}

impl Library<'_> {
    /// Shows `look` the library that has this address, while that can't be unloaded.
    pub fn at<T>(address: usize, look: impl FnOnce(Library) -> T) -> Option<T> {
        type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
        unsafe extern "C" fn call(library: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
            // SAFETY: the second is the closure below, and the first is valid during this call.
            unsafe { (*visit.cast::<Visit>())(&*library).into() }
        }
        let (mut look, mut result) = (Some(look), None);
        let mut visit: Visit = &mut |library| {
            // SAFETY: a library has so many program headers, and a name.
            let (headers, path) = unsafe {
                (
                    std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()),
                    CStr::from_ptr(library.dlpi_name),
                )
            };
            let mut segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = library.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                (start..start + header.p_memsz as usize, header.p_flags & libc::PF_X != 0)
            });
            let Some((code, is_executable)) = segments.find(|(segment, _)| segment.contains(&address)) else {
                return false;
            };
            let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            result = look.take().map(|look| look(Library { name, code, is_executable }));
            true
        };
        // SAFETY: `call` takes this argument.
        unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
        result
    }

    pub fn is_c(&self) -> bool {
        self.name.starts_with(C_LIBRARY)
    }
}

/// The name of the file of the shared library that has this code. The executable, and generated code, have none.
pub fn library_name(address: usize) -> Option<String> {
    Library::at(address, |library| String::from_utf8_lossy(library.name).into_owned()).filter(|name| !name.is_empty())
}

/// Whether this is an address in a library's functions.
pub fn is_code(address: usize) -> bool {
    Library::at(address, |library| library.is_executable) == Some(true)
}

fn is_wrapper(address: usize) -> bool {
    Library::at(address, |library| WRAPPERS.iter().any(|wrapper| library.name.starts_with(wrapper))) == Some(true)
}

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut Search) -> c_int, search: *mut Search) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

#[repr(C)]
struct Search {
    caller: usize,
    has_reached_caller: bool,
    frames_left: usize,
}

/// The innermost return address, from `caller` outward, that is in no wrapper. Only the wrappers' own frames are
/// unwound: other code's tables may be wrong, and the unwinder itself allocates under a lock.
pub fn past_wrappers(caller: usize) -> usize {
    unsafe extern "C" fn visit(context: *mut c_void, search: *mut Search) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        // SAFETY: these are the unwinder's context, and the search below.
        let (address, search) = unsafe { (_Unwind_GetIP(context), &mut *search) };
        search.has_reached_caller |= address == search.caller;
        search.frames_left -= 1;
        if search.has_reached_caller && address != 0 && !is_wrapper(address) {
            search.caller = address;
            return STOP;
        }
        if search.frames_left == 0 { STOP } else { GO_ON }
    }
    let mut search = Search { caller, has_reached_caller: false, frames_left: MOST_FRAMES };
    if is_wrapper(caller) {
        // SAFETY: `visit` takes this argument.
        unsafe { _Unwind_Backtrace(visit, &mut search) };
    }
    search.caller
}

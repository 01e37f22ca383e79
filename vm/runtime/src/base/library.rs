//! Shared libraries.

use std::ffi::CStr;

/// A handle from `dlopen`, which the class library passes around as a number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Library(pub usize);

impl Library {
    pub fn open(path: &CStr) -> Result<Library, String> {
        // SAFETY: the path is a C string, and so is `dlerror`'s result after a failure.
        unsafe {
            match libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) as usize {
                0 => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned()),
                handle => Ok(Library(handle)),
            }
        }
    }

    pub fn symbol(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        Some(unsafe { libc::dlsym(self.0 as _, name.as_ptr()) } as usize).filter(|&address| address != 0)
    }
}

/// Whether a function is the VM's own.
pub fn is_built_in(function: usize) -> bool {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    (&raw const __executable_start as usize..&raw const etext as usize).contains(&function)
}

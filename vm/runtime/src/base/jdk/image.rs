//! `lib/modules`, read through the JDK's own `libjimage`.

use std::ffi::{CStr, CString, c_char};

use crate::base::library::Library;

type Open = unsafe extern "C" fn(*const c_char, *mut i32) -> usize;
type Find = unsafe extern "C" fn(usize, *const c_char, *const c_char, *const c_char, *mut i64) -> i64;
type Read = unsafe extern "C" fn(usize, i64, *mut u8, i64) -> i64;

pub struct Image {
    file: usize,
    find: Find,
    read: Read,
}

impl Image {
    pub fn open(library: Library, path: &CStr) -> Option<Image> {
        // SAFETY: these are the signatures that `jimage.hpp` gives.
        unsafe {
            let open = std::mem::transmute::<usize, Open>(library.symbol(c"JIMAGE_Open")?);
            let find = std::mem::transmute::<usize, Find>(library.symbol(c"JIMAGE_FindResource")?);
            let read = std::mem::transmute::<usize, Read>(library.symbol(c"JIMAGE_GetResource")?);
            Some(Image { file: open(path.as_ptr(), &mut 0), find, read }).filter(|image| image.file != 0)
        }
    }

    pub fn resource(&self, module: &str, name: &str) -> Option<Vec<u8>> {
        let (module, name) = (CString::new(module).ok()?, CString::new(name).ok()?);
        let mut size = 0;
        // SAFETY: the image is open, and the buffer has the size that it gave.
        unsafe {
            let location = (self.find)(self.file, module.as_ptr(), c"".as_ptr(), name.as_ptr(), &mut size);
            (location != 0).then(|| {
                let mut bytes = vec![0; size as usize];
                (self.read)(self.file, location, bytes.as_mut_ptr(), size);
                bytes
            })
        }
    }
}

//! JNI: strings. Their characters are always copied.

use std::ffi::CStr;

use rjvm_classfile::mutf8;

use super::lend;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::{memory, string};
use crate::native::boundary::{Buffer, Object, Unused};

fn region(text: Handle, start: i32, length: i32) -> Result<Vec<u16>> {
    let range =
        usize::try_from(start).ok().zip(usize::try_from(length).ok()).map(|(start, length)| start..start + length);
    let Some(units) = range.and_then(|range| string::units_in(text, range)) else {
        throw!("StringIndexOutOfBoundsException")
    };
    Ok(units)
}

natives!(
    fn new_string(units: Buffer<u16>, length: i32) -> Result<Handle> {
        // SAFETY: the caller gives the buffer's length.
        string::from_units(unsafe { units.slice(memory::array_length(length)?) })
    }

    fn new_string_utf(text: Option<&'static CStr>) -> Result<Object> {
        text.map(|text| string::from_modified_utf8(text.to_bytes())).transpose()
    }

    fn get_string_length(text: Handle) -> Result<i32> {
        Ok(string::length(text) as i32)
    }

    fn get_string_utf_length(text: Handle) -> Result<i32> {
        Ok(mutf8::encode(&string::units(text)).len() as i32)
    }

    fn get_long_string_utf_length(text: Handle) -> Result<usize> {
        Ok(mutf8::encode(&string::units(text)).len())
    }

    fn get_string_chars(text: Handle, is_copy: Buffer<u8>) -> Result<usize> {
        lend(&string::units(text).into_iter().flat_map(u16::to_ne_bytes).collect::<Vec<_>>(), is_copy)
    }

    fn get_string_utf_chars(text: Handle, is_copy: Buffer<u8>) -> Result<usize> {
        lend(&mutf8::encode(&string::units(text)), is_copy)
    }

    fn release_string(_: Unused, copy: usize) -> Result<()> {
        // SAFETY: the caller hands back what `lend` gave.
        unsafe { libc::free(copy as _) };
        Ok(())
    }

    fn get_string_region(text: Handle, start: i32, length: i32, out: Buffer<u16>) -> Result<()> {
        let units = region(text, start, length)?;
        // SAFETY: the caller has made room for the region.
        unsafe { out.slice(units.len()) }.iter_mut().zip(units).for_each(|(to, from)| *to = from);
        Ok(())
    }

    fn get_string_utf_region(text: Handle, start: i32, length: i32, out: Buffer<u8>) -> Result<()> {
        let bytes = mutf8::encode(&region(text, start, length)?);
        // SAFETY: the caller has made room for the region and a NUL.
        unsafe { out.slice(bytes.len() + 1) }
            .iter_mut()
            .zip(bytes.into_iter().chain([0]))
            .for_each(|(to, from)| *to = from);
        Ok(())
    }
);

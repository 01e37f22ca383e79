//! JNI: arrays and direct buffers.

use std::ops::Range;

use rjvm_classfile::descriptor::Kind;

use super::lend;
use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::Thread;
use crate::model::{known, memory, release};
use crate::native::boundary::{Buffer, Object, Unused};

const COMMIT: i32 = 1;
const ABORT: i32 = 2;

fn checked_index(array: Handle, index: i32) -> Result<usize> {
    let Some(index) = usize::try_from(index).ok().filter(|&index| index < array.length()) else {
        throw!("ArrayIndexOutOfBoundsException", "Index {index} out of bounds for length {}", array.length())
    };
    Ok(index)
}

/// The bytes of a region of a primitive array.
fn region(array: Handle, start: i32, length: i32) -> Result<Range<usize>> {
    if length < 0 {
        throw!("ArrayIndexOutOfBoundsException", "Length {length} is negative");
    }
    let end = i64::from(start) + i64::from(length);
    if start < 0 || end > array.length() as i64 {
        throw!(
            "ArrayIndexOutOfBoundsException",
            "Array region {start}..{end} out of bounds for length {}",
            array.length()
        );
    }
    let shift = array.class().dispatch.shape.element_shift;
    Ok((start as usize) << shift..(end as usize) << shift)
}

fn is_direct(buffer: Object) -> Result<Object> {
    let direct = known::DIRECT_BUFFER.load()?;
    Ok(buffer.filter(|buffer| buffer.class().is_subtype_of(direct)))
}

macro_rules! constructors {
    ($($name:ident $kind:ident)*) => {
        natives!($(fn $name(length: i32) -> Result<Handle> {
            memory::new_array_of(Class::primitive(Kind::$kind), memory::array_length(length)?)
        })*);
    };
}

constructors!(new_booleans Boolean new_bytes Byte new_chars Char new_shorts Short new_ints Int new_longs Long new_floats Float new_doubles Double);

natives!(
    fn get_array_length(array: Handle) -> Result<i32> {
        Ok(array.length() as i32)
    }

    fn new_object_array(length: i32, component: Live<Class>, initial: Object) -> Result<Handle> {
        component.initialize()?;
        let array = memory::new_array_of(component, memory::array_length(length)?)?;
        initial.into_iter().for_each(|initial| (0..array.length()).for_each(|index| array.set_element(index, initial)));
        Ok(array)
    }

    fn get_object_element(array: Handle, index: i32) -> Result<Object> {
        Ok(array.element(checked_index(array, index)?).object())
    }

    fn set_object_element(array: Handle, index: i32, value: Object) -> Result<()> {
        let index = checked_index(array, index)?;
        if let Some((value, component)) =
            value.zip(array.class().component).filter(|(value, component)| !value.class().is_subtype_of(*component))
        {
            throw!("ArrayStoreException", "type mismatch: can not store {} to {component}[{index}]", value.class());
        }
        array.set_element(index, value);
        Ok(())
    }

    fn get_elements(array: Handle, is_copy: Buffer<u8>) -> Result<usize> {
        lend(&array.with_bytes(|bytes| bytes.to_vec()), is_copy)
    }

    fn release_elements(array: Handle, copy: usize, mode: i32) -> Result<()> {
        // SAFETY: the caller hands back what `lend` gave for this array.
        unsafe {
            if mode != ABORT {
                array.with_bytes(|bytes| bytes.as_mut_ptr().copy_from_nonoverlapping(copy as *const u8, bytes.len()));
            }
            if mode != COMMIT {
                libc::free(copy as _);
            }
        }
        Ok(())
    }

    fn get_region(array: Handle, start: i32, length: i32, out: Buffer<u8>) -> Result<()> {
        let range = region(array, start, length)?;
        // SAFETY: the caller has made room for the region.
        array.with_bytes(|bytes| unsafe { out.slice(range.len()) }.copy_from_slice(&bytes[range]));
        Ok(())
    }

    fn set_region(array: Handle, start: i32, length: i32, values: Buffer<u8>) -> Result<()> {
        let range = region(array, start, length)?;
        // SAFETY: the caller passes the region's values.
        array.with_bytes(|bytes| bytes[range.clone()].copy_from_slice(unsafe { values.slice(range.len()) }));
        Ok(())
    }

    fn get_critical(array: Handle, is_copy: Buffer<u8>) -> Result<usize> {
        Thread::current().enter_critical();
        is_copy.put(0);
        Ok(array.with_bytes(|bytes| bytes.as_ptr() as usize))
    }

    fn release_critical(_: Unused) -> Result<()> {
        Thread::current().leave_critical();
        memory::collect::collect_if_owed();
        Ok(())
    }

    fn new_direct_buffer(address: i64, capacity: i64) -> Result<Handle> {
        release::new_direct_buffer(address, capacity)
    }

    fn get_buffer_address(buffer: Object) -> Result<i64> {
        Ok(is_direct(buffer)?.map_or(0, |buffer| buffer.get(&known::BUFFER_ADDRESS)))
    }

    fn get_buffer_capacity(buffer: Object) -> Result<i64> {
        Ok(is_direct(buffer)?.map_or(-1, |buffer| buffer.get(&known::BUFFER_CAPACITY).into()))
    }
);

//! The Java Native Interface.

mod arrays;
mod classes;
mod invocation;
mod members;
mod references;
mod strings;

use std::sync::LazyLock;

pub use invocation::{is_supported_version, java_vm, with_attached_thread};

/// The address of `JNINativeInterface_`. A function that goes by its field's, method's or array's own
/// type stands for a whole family.
pub fn function_table() -> usize {
    static TABLE: LazyLock<Vec<usize>> = LazyLock::new(|| {
        use {arrays::*, classes::*, invocation::*, members::*, references::*, strings::*};
        const RESULT_TYPES: usize = 10;
        const FIELD_TYPES: usize = 9;
        const PRIMITIVES: usize = 8;
        let table = [
            &[0; 4][..],
            &addresses![get_version, define_class, find_class, from_reflected_method, from_reflected_field],
            &addresses![to_reflected_method, get_superclass, is_assignable_from, to_reflected_field],
            &addresses![throw, throw_new, exception_occurred, exception_describe, exception_clear, fatal_error],
            &addresses![push_local_frame, pop_local_frame, new_global_ref, delete_global_ref, delete_local_ref],
            &addresses![is_same_object, new_local_ref, ensure_local_capacity],
            &addresses![alloc_object, new_object, new_object_v, new_object_a, get_object_class, is_instance_of],
            &addresses![get_method_id],
            &addresses![call, call_v, call_a].repeat(RESULT_TYPES),
            &addresses![call_nonvirtual, call_nonvirtual_v, call_nonvirtual_a].repeat(RESULT_TYPES),
            &addresses![get_field_id],
            &addresses![get_field].repeat(FIELD_TYPES),
            &addresses![set_field].repeat(FIELD_TYPES),
            &addresses![get_static_method_id],
            &addresses![call, call_v, call_a].repeat(RESULT_TYPES),
            &addresses![get_static_field_id],
            &addresses![get_field].repeat(FIELD_TYPES),
            &addresses![set_field].repeat(FIELD_TYPES),
            &addresses![new_string, get_string_length, get_string_chars, release_string],
            &addresses![new_string_utf, get_string_utf_length, get_string_utf_chars, release_string],
            &addresses![get_array_length, new_object_array, get_object_element, set_object_element],
            &addresses![new_booleans, new_bytes, new_chars, new_shorts, new_ints, new_longs, new_floats, new_doubles],
            &addresses![get_elements].repeat(PRIMITIVES),
            &addresses![release_elements].repeat(PRIMITIVES),
            &addresses![get_region].repeat(PRIMITIVES),
            &addresses![set_region].repeat(PRIMITIVES),
            &addresses![register_natives, unregister_natives, monitor_enter, monitor_exit, get_java_vm],
            &addresses![get_string_region, get_string_utf_region, get_critical, release_critical],
            &addresses![get_string_chars, release_string, new_weak_ref, delete_weak_ref, exception_check],
            &addresses![new_direct_buffer, get_buffer_address, get_buffer_capacity, get_ref_type, get_module],
            &addresses![is_virtual_thread, get_long_string_utf_length],
        ]
        .concat();
        assert_eq!(table.len(), 236);
        table
    });
    TABLE.as_ptr() as usize
}

/// A copy that C code may keep until it hands it back to `free`, with zeros after it.
fn lend(bytes: &[u8], is_copy: super::boundary::Buffer<u8>) -> crate::model::exception::Result<usize> {
    // SAFETY: `calloc` has no preconditions.
    let copy = unsafe { libc::calloc(bytes.len() + 2, 1) }.cast::<u8>();
    if copy.is_null() {
        throw!("OutOfMemoryError", "C heap space");
    }
    is_copy.put(1);
    // SAFETY: the copy is large enough.
    unsafe { copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok(copy as usize)
}

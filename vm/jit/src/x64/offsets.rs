//! The displacements of the fields that machine code reads.

use std::mem::offset_of;

use rjvm_heap::object;

use crate::{Dispatch, Link, MethodCode, ThreadContext};

macro_rules! offsets {
    ($($type:ty { $($name:ident = $($field:ident).+,)* })*) => {
        $($(pub const $name: i32 = offset_of!($type, $($field).+) as i32;)*)*
    };
}

offsets! {
    ThreadContext {
        POLL_LIMIT = poll_limit,
        STACK_LIMIT = stack_limit,
        TLAB_TOP = tlab.top,
        TLAB_END = tlab.end,
        ANCHOR = anchor,
        EXCEPTION = exception,
        THREAD_OBJECT = mounted_object,
        LOCK_TOP = locks.top,
        LOCKS = locks.entries,
        RESUME = resume,
        SHIM_RESULT = shim_result,
        IMAGE = image_place,
        LANDING = landing,
    }
    MethodCode {
        ENTRY = entry,
        COUNTDOWN = countdown,
        OPTIMIZE_COUNTDOWN = optimize_countdown,
        FRAME_SIZE = frame_size,
        MAX_LOCALS = max_locals,
        ARGUMENT_SLOTS = argument_slots,
        ACCESS = access,
        VTABLE_OFFSET = vtable_offset,
        ITABLE_OFFSETS = itable_offsets,
        RESULT = result,
        IS_OVERRIDDEN = is_overridden,
        BYTECODE = bytecode,
        LINKS = links,
        SITES = sites,
        ALLOCATION_SITES = allocation_sites,
        HOLDER = holder,
        LEAF = leaf,
        AFTER_LEAF = after_leaf,
        CURRENT = current,
    }
    Dispatch {
        INSTANCE_SIZE = shape.size,
        ELEMENT_SHIFT = shape.element_shift,
        MIRROR = shape.mirror,
        METADATA = shape.metadata,
        CHECK_OFFSET = check_offset,
        COMPONENT = component,
        NEEDS_FINALIZER = needs_finalizer,
        BYTE_MASK = byte_mask,
        FILTER_BITS = filter_bits,
        FILTER = filter,
        INITIALIZER = initializer,
        MODIFIERS = description.modifiers,
        CLASS_ACCESS = description.access,
        IS_PRIMITIVE = description.is_primitive,
        IS_INTERFACE = description.is_interface,
        IS_ARRAY = description.is_array,
    }
    Link {
        READY = ready,
        KIND = kind,
        DETAIL = detail,
        RESULT_TAG = result_tag,
        FIRST = first,
        SECOND = second,
        THIRD = third,
    }
}

pub const CLASS_WORD: i32 = object::CLASS_OFFSET as i32;
pub const MIRRORED: i32 = object::mirror::SHAPE as i32;
pub const LENGTH: i32 = object::LENGTH_OFFSET as i32;
pub const ELEMENTS: i32 = object::ELEMENTS_OFFSET as i32;

//! `System.arraycopy` and `Object.clone`.

use rjvm_heap::object::{ELEMENTS_OFFSET, FIELDS_OFFSET};
use rjvm_heap::{ObjectRef, ShapeKind, barrier};
use rjvm_jit::Dispatch;

use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::{known, memory};

fn element_address(array: ObjectRef, index: usize) -> usize {
    array.address() + ELEMENTS_OFFSET + (index << array.shape().element_shift)
}

/// Says whether the arguments are in order and every element fits. Those before one that doesn't are copied.
#[inline]
pub fn try_array_copy(source: ObjectRef, from: i32, target: ObjectRef, to: i32, length: i32) -> bool {
    let (shape, kind) = (source.shape(), source.shape().kind);
    let is_compatible = match kind {
        ShapeKind::PrimitiveArray => std::ptr::eq(shape, target.shape()),
        ShapeKind::ObjectArray => target.shape().kind == kind,
        _ => false,
    };
    if !is_compatible || (from | to | length) < 0 {
        return false;
    }
    let (from, to, length) = (from as usize, to as usize, length as usize);
    if from + length > source.length() || to + length > target.length() {
        return false;
    }
    if !std::ptr::eq(shape, target.shape()) {
        let [ours, theirs] = [source, target].map(|array| Class::of(Dispatch::of(array)));
        if !ours.is_subtype_of(theirs) {
            return theirs.component.is_some_and(|wanted| copy_each(source, from, target, to, length, wanted));
        }
    }
    let (start, size) = (element_address(target, to), length << shape.element_shift);
    // SAFETY: both ranges were checked. `memmove` never tears an aligned element.
    unsafe { std::ptr::copy(element_address(source, from) as *const u8, start as *mut u8, size) };
    if kind == ShapeKind::ObjectArray {
        barrier::stored_in(start..start + size);
    }
    true
}

/// Between distinct arrays of references, in ranges that were checked.
fn copy_each(source: ObjectRef, from: usize, target: ObjectRef, to: usize, length: usize, wanted: Live<Class>) -> bool {
    let offset = |index: usize| ELEMENTS_OFFSET + 4 * index;
    let (mut fitting, mut copied) = (wanted.dispatch, 0);
    while copied < length {
        // SAFETY: the element exists.
        let value = unsafe { source.reference(offset(from + copied)) };
        let class = value.map_or(fitting, Dispatch::of);
        if class != fitting && !Class::of(class).is_subtype_of(wanted) {
            break;
        }
        fitting = class;
        // SAFETY: so does this one.
        unsafe { target.slot(offset(to + copied)) }.set(value);
        copied += 1;
    }
    barrier::stored_in(element_address(target, to)..element_address(target, to + copied));
    copied == length
}

pub fn array_copy(source: Handle, from: i32, target: Handle, to: i32, length: i32) -> Result<()> {
    const STORE: &str = "ArrayStoreException";
    const BOUNDS: &str = "ArrayIndexOutOfBoundsException";
    if no_collection(|guard| try_array_copy(source.raw(guard), from, target.raw(guard), to, length)) {
        return Ok(());
    }
    let Some(ours) = source.class().component else {
        throw!(STORE, "arraycopy: source type {} is not an array", source.class())
    };
    let Some(theirs) = target.class().component else {
        throw!(STORE, "arraycopy: destination type {} is not an array", target.class())
    };
    let spell = |component: &Class| if component.is_primitive() { component.name } else { "object array" };
    if ours.kind != theirs.kind {
        throw!(STORE, "arraycopy: type mismatch: can not copy {}[] into {}[]", spell(&ours), spell(&theirs));
    }
    let sides = [("source", source, from), ("destination", target, to)];
    if let Some((side, array, index)) = sides.into_iter().find(|side| side.2 < 0) {
        throw!(BOUNDS, "arraycopy: {side} index {index} out of bounds for {}[{}]", spell(&ours), array.length());
    }
    let Ok(length) = usize::try_from(length) else { throw!(BOUNDS, "arraycopy: length {length} is negative") };
    if let Some((side, array, index)) = sides.into_iter().find(|side| side.2 as usize + length > side.1.length()) {
        throw!(
            BOUNDS,
            "arraycopy: last {side} index {} out of bounds for {}[{}]",
            index as usize + length,
            spell(&ours),
            array.length()
        );
    }
    if theirs.is_subtype_of(ours) {
        throw!(
            STORE,
            "arraycopy: element type mismatch: can not cast one of the elements of {ours}[] to the type of the destination array, {theirs}"
        );
    }
    throw!(STORE, "arraycopy: type mismatch: can not copy {ours}[] into {theirs}[]")
}

/// Copies all but the header into a new object of the same size.
#[inline]
pub fn copy_contents(original: ObjectRef, copy: ObjectRef) {
    let size = original.size();
    // SAFETY: the objects have one size, and are distinct.
    unsafe {
        let (from, to) = (original.address() + FIELDS_OFFSET, copy.address() + FIELDS_OFFSET);
        std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, size - FIELDS_OFFSET);
    }
    if copy.shape().kind != ShapeKind::PrimitiveArray {
        barrier::stored_in(copy.address()..copy.address() + size);
    }
}

pub fn clone(original: Handle) -> Result<Handle> {
    let class = original.class();
    if !class.is_subtype_of(known::CLONEABLE.get()) || matches!(class.dispatch.shape.kind, ShapeKind::Reference(_)) {
        throw!("CloneNotSupportedException", "{class}");
    }
    let copy =
        if class.is_array() { memory::new_array(class, original.length())? } else { memory::new_instance(class)? };
    no_collection(|guard| copy_contents(original.raw(guard), copy.raw(guard)));
    if class.dispatch.has_finalizer {
        known::REGISTER_FINALIZER.call(args![copy])?;
    }
    Ok(copy)
}

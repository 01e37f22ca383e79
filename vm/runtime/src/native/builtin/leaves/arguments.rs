//! How a leaf reads its arguments, and the objects behind them.

use rjvm_heap::ObjectRef;
use rjvm_heap::object::ELEMENTS_OFFSET;
use rjvm_jit::{Dispatch, ThreadContext};

use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::guard::NoCollection;
use crate::model::handle::{FieldType, Handle};
use crate::model::known::KnownField;
use crate::model::live::Live;

pub struct Arguments<'guard> {
    pub guard: &'guard NoCollection,
    pub context: &'static ThreadContext,
    pub registers: [u64; 4],
    pub slots: *const u64,
}

impl<'guard> Arguments<'guard> {
    #[inline(always)]
    pub fn bits(&self, slot: usize) -> u64 {
        // SAFETY: each leaf asks only for its method's slots.
        self.registers.get(slot).copied().unwrap_or_else(|| unsafe { *self.slots.sub(slot) })
    }

    pub fn int(&self, slot: usize) -> i32 {
        self.bits(slot) as i32
    }

    pub fn double(&self, slot: usize) -> f64 {
        f64::from_bits(self.bits(slot))
    }

    #[inline(always)]
    pub fn object(&self, slot: usize) -> Option<ObjectRef<'guard>> {
        // SAFETY: each leaf asks only for its method's references.
        unsafe { ObjectRef::from_bits(self.bits(slot) as u32, self.guard) }
    }

    pub fn class(&self, slot: usize) -> Option<Live<Class>> {
        self.object(slot).map(Class::of_mirror)
    }

    /// The elements of an array, read as `T`s.
    #[expect(clippy::mut_from_ref, reason = "they are the Java heap's")]
    #[inline(always)]
    pub fn elements<T>(&self, slot: usize) -> Option<&mut [T]> {
        // SAFETY: each leaf asks only for its method's primitive arrays, and writes to none that it is still reading.
        self.object(slot).map(|array| unsafe { elements_of(array) })
    }

    /// As many as one argument says, from the index that another gives.
    #[inline(always)]
    pub fn part<T>(&self, array: usize, start: usize, length: usize) -> Option<&mut [T]> {
        self.elements(array)?.get_mut(self.index(start)?..)?.get_mut(..self.index(length)?)
    }

    #[inline(always)]
    pub fn prefix<T>(&self, array: usize, length: usize) -> Option<&mut [T]> {
        self.elements(array)?.get_mut(..self.index(length)?)
    }

    pub fn index(&self, slot: usize) -> Option<usize> {
        usize::try_from(self.int(slot)).ok()
    }

    pub fn bytes(&self, slot: usize) -> Option<&[u8]> {
        self.elements(slot).map(|bytes| &*bytes)
    }

    /// An object and an offset, as `Unsafe` names memory.
    pub fn address(&self, slot: usize) -> *mut u8 {
        self.object(slot).map_or(0, ObjectRef::address).wrapping_add(self.bits(slot + 1) as usize) as *mut u8
    }

    /// Runs `access` to the memory that these slots name as `Unsafe` does. Outside the heap that may be a file that has
    /// been truncated, and then `access` ends early.
    ///
    /// # Safety
    /// `access` has nothing to drop and holds no lock.
    #[inline(always)]
    pub unsafe fn access<const N: usize>(&self, slots: [usize; N], mut access: impl FnMut()) {
        if slots.iter().all(|&slot| self.object(slot).is_some()) {
            access()
        } else {
            // SAFETY: the caller's promise.
            unsafe { vm().engine.access_mapped(self.context, access) }
        }
    }

    pub fn memory(&self, slot: usize, size: usize) -> &[u8] {
        // SAFETY: the class library has checked the range.
        unsafe { std::slice::from_raw_parts(self.address(slot), size) }
    }

    /// A new object, if the thread's buffer has room.
    #[inline]
    pub fn allocate(&self, site: u32, class: Live<Class>, size: usize, length: usize) -> Option<ObjectRef<'guard>> {
        let address = self.context.tlab.allocate(size)?;
        // SAFETY: the memory is fresh from the heap.
        let object = unsafe { ObjectRef::initialize(address, &class.dispatch.shape, length, self.guard) };
        object.set_site(site);
        Some(object)
    }
}

/// # Safety
/// The array holds primitives.
#[inline]
pub unsafe fn elements_of<'a, T>(array: ObjectRef<'a>) -> &'a mut [T] {
    let length = (array.length() << array.shape().element_shift) / size_of::<T>();
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut((array.address() + ELEMENTS_OFFSET) as *mut T, length) }
}

#[inline]
pub fn class_of(object: ObjectRef) -> Live<Class> {
    Class::of(Dispatch::of(object))
}

/// The address of a field that holds an int or a reference.
pub fn field<T: FieldType>(object: ObjectRef, field: &KnownField<T>) -> *mut u32 {
    (object.address() + field.offset_in(|| class_of(object))) as *mut u32
}

pub fn object_in<'a>(object: ObjectRef<'a>, holder: &KnownField<Option<Handle>>) -> Option<ObjectRef<'a>> {
    // SAFETY: a known field is found in the object's own class, with this kind.
    unsafe { object.reference(holder.offset_in(|| class_of(object))) }
}

/// # Safety
/// The field holds null or an array of primitives.
pub unsafe fn array_in<'a, T>(object: ObjectRef<'a>, holder: &KnownField<Option<Handle>>) -> Option<&'a mut [T]> {
    // SAFETY: the caller's promise.
    object_in(object, holder).map(|array| unsafe { elements_of(array) })
}

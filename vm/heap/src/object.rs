//! Object layout.
//!
//! ```text
//! offset 0, mark word     63..62 birth | 61..38 site | 37..7 hash | 6..3 age | 2..0 state
//! offset 8, class word    31..10 the address of the Shape, which is 1 KiB aligned | 9..0 birth
//! offset 12               fields; or an array's length, with its elements from offset 16
//! ```
//!
//! Nothing displaces the header of a live object. A mark word is never zero, so a run of zeros is a
//! hole that a heap walk steps over.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::barrier;
use crate::birth::Birth;
use crate::guard::NoCollection;
use crate::shape::{Shape, ShapeKind};

pub const CLASS_OFFSET: usize = 8;
pub const FIELDS_OFFSET: usize = 12;
pub const LENGTH_OFFSET: usize = 12;
pub const ELEMENTS_OFFSET: usize = 16;

/// Fields of `java.lang.ref.Reference` that the collectors know.
pub mod reference {
    pub const REFERENT: usize = 12;
    pub const NEXT: usize = 20;
    pub const DISCOVERED: usize = 24;
    /// Of a `SoftReference`.
    pub const TIMESTAMP: usize = 32;
}

/// Hidden fields of a `java.lang.Class` object, which ends with its class's static fields,
/// references first.
pub mod mirror {
    pub const SHAPE: usize = 12;
    pub const SIZE: usize = 16;
    pub const STATIC_REFERENCES: usize = 20;
    pub const END: usize = 24;
}

/// The fields of the mark word.
pub mod mark {
    pub const LOCK_MASK: u64 = 0b11;
    pub const UNLOCKED: u64 = 1;
    /// On its owner's lock stack.
    pub const LOCKED: u64 = 2;
    /// Has a monitor in the side table.
    pub const INFLATED: u64 = 3;
    /// Only during a scavenge: alone, the upper half is the copy; with a lock state, it stays put.
    pub const FORWARDED: u64 = 0b100;
    pub const AGE_SHIFT: u32 = 3;
    pub const MAX_AGE: u64 = 15;
    pub const HASH_SHIFT: u32 = 7;
    pub const HASH_MASK: u64 = (1 << 31) - 1;
    pub const SITE_SHIFT: u32 = 38;
    pub const MAX_SITE: u32 = (1 << 24) - 1;
    pub const BIRTH_SHIFT: u32 = 62;

    /// The mark word of a new object.
    pub const fn new(site: u32) -> u64 {
        (site as u64) << SITE_SHIFT | UNLOCKED
    }
}

static SHIFT: AtomicU8 = AtomicU8::new(3);
static ALIGNMENT_SHIFT: AtomicU8 = AtomicU8::new(3);

/// A reference is an address shifted right by this much. It is fixed when the heap is made, and is zero for a heap that
/// ends below 4 GiB.
#[inline(always)]
pub fn shift() -> u32 {
    SHIFT.load(Relaxed).into()
}

/// The base-2 logarithm of the object alignment.
#[inline(always)]
pub(crate) fn alignment_shift() -> u32 {
    ALIGNMENT_SHIFT.load(Relaxed).into()
}

pub(crate) fn set_shift(shift: u8) {
    SHIFT.store(shift, Relaxed);
    ALIGNMENT_SHIFT.store(shift.max(3), Relaxed);
}

/// Rounds a size up to the object alignment.
#[inline(always)]
pub fn align(size: usize) -> usize {
    let mask = (1 << alignment_shift()) - 1;
    (size + mask) & !mask
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub mark: u64,
    pub class: u32,
}

impl Header {
    const LOW_BIRTHS: u16 = Shape::ALIGNMENT as u16;

    #[inline(always)]
    pub fn birth(self) -> Option<Birth> {
        let birth = (self.mark >> mark::BIRTH_SHIFT) as u16 * Self::LOW_BIRTHS + self.class as u16 % Self::LOW_BIRTHS;
        (birth != 0).then_some(Birth(birth))
    }

    /// It has none yet.
    #[inline(always)]
    pub fn with_birth(self, Birth(birth): Birth) -> Header {
        let (high, low) = (u64::from(birth / Self::LOW_BIRTHS), u32::from(birth % Self::LOW_BIRTHS));
        Header { mark: self.mark | high << mark::BIRTH_SHIFT, class: self.class | low }
    }
}

/// A raw reference to an object. A collection would leave it dangling, so it borrows a [`NoCollection`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct ObjectRef<'guard>(NonZeroU32, PhantomData<&'guard NoCollection>);

/// A reference in the hands of the collectors, which need no guard against themselves.
pub(crate) type Object = ObjectRef<'static>;

impl Object {
    #[inline(always)]
    pub(crate) fn at(address: usize) -> Object {
        // SAFETY: the crate passes heap addresses, none of which shifts to zero.
        ObjectRef(unsafe { NonZeroU32::new_unchecked((address >> shift()) as u32) }, PhantomData)
    }

    /// For code outside the crate, which holds that guard.
    #[inline(always)]
    pub(crate) fn under<'guard>(self) -> ObjectRef<'guard> {
        self
    }

    #[inline(always)]
    pub(crate) fn of_bits(bits: u32) -> Option<Object> {
        NonZeroU32::new(bits).map(|bits| ObjectRef(bits, PhantomData))
    }
}

impl<'guard> ObjectRef<'guard> {
    /// # Safety
    /// `bits` is 0 or refers to an object.
    #[inline(always)]
    pub unsafe fn from_bits(bits: u32, _: &'guard NoCollection) -> Option<Self> {
        Object::of_bits(bits)
    }

    /// Writes the header of a new object. `length` is an array's length, or a mirror's size.
    ///
    /// # Safety
    /// `address` is zeroed memory of the object's size, fresh from the heap.
    #[inline]
    pub unsafe fn initialize(address: usize, shape: &'static Shape, length: usize, _: &'guard NoCollection) -> Self {
        let object = Object::at(address);
        match shape.kind {
            ShapeKind::ObjectArray | ShapeKind::PrimitiveArray => {
                object.word(LENGTH_OFFSET).store(length as u32, Relaxed)
            }
            ShapeKind::Mirror => object.word(mirror::SIZE).store(length as u32, Relaxed),
            ShapeKind::Instance | ShapeKind::Reference(_) => {}
        }
        object.word(CLASS_OFFSET).store(crate::memory::low_address(shape), Relaxed);
        object.mark().store(mark::UNLOCKED, Release);
        object
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0.get()
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        (self.bits() as usize) << shift()
    }

    #[inline(always)]
    pub fn mark(&self) -> &AtomicU64 {
        // SAFETY: every object starts with an aligned mark word.
        unsafe { &*(self.address() as *const AtomicU64) }
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: this module passes offsets that the object's kind has.
        unsafe { &*((self.address() + offset) as *const AtomicU32) }
    }

    #[inline(always)]
    pub fn shape(self) -> &'static Shape {
        // SAFETY: the class word holds the address of a shape, which outlives its instances.
        unsafe { &*((self.word(CLASS_OFFSET).load(Relaxed) as usize & !(Shape::ALIGNMENT - 1)) as *const Shape) }
    }

    /// Where it was made. The number is the host's.
    #[inline(always)]
    pub fn site(self) -> u32 {
        (self.mark().load(Relaxed) >> mark::SITE_SHIFT) as u32 & mark::MAX_SITE
    }

    /// No other thread may know of the object yet.
    #[inline(always)]
    pub fn set_site(self, site: u32) {
        let others = self.mark().load(Relaxed) & !(u64::from(mark::MAX_SITE) << mark::SITE_SHIFT);
        self.mark().store(others | u64::from(site) << mark::SITE_SHIFT, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn header(self) -> Header {
        Header { mark: self.mark().load(Relaxed), class: self.word(CLASS_OFFSET).load(Relaxed) }
    }

    /// No other thread may be using the object.
    #[inline(always)]
    pub(crate) fn set_header(self, header: Header) {
        self.word(CLASS_OFFSET).store(header.class, Relaxed);
        self.mark().store(header.mark, Relaxed);
    }

    /// The shape that a mirror stands for, once that is set.
    #[inline]
    pub fn mirrored(self) -> Option<&'static Shape> {
        debug_assert!(self.shape().kind == ShapeKind::Mirror);
        // SAFETY: the field holds zero or the address of a shape.
        unsafe { (self.word(mirror::SHAPE).load(Relaxed) as usize as *const Shape).as_ref() }
    }

    /// An array's length.
    #[inline(always)]
    pub fn length(self) -> usize {
        self.word(LENGTH_OFFSET).load(Relaxed) as usize
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        let shape = self.shape();
        // A `match` would be an indirect jump.
        if shape.plain != 0 {
            shape.size as usize
        } else if matches!(shape.kind, ShapeKind::ObjectArray | ShapeKind::PrimitiveArray) {
            shape.array_size(self.length())
        } else if shape.kind == ShapeKind::Mirror {
            self.word(mirror::SIZE).load(Relaxed) as usize
        } else {
            shape.size as usize
        }
    }

    /// # Safety
    /// The object has a reference at `offset`.
    #[inline(always)]
    pub unsafe fn slot(self, offset: usize) -> Slot {
        Slot(self.address() + offset)
    }

    /// What a field or an element refers to.
    ///
    /// # Safety
    /// The object has a reference at `offset`.
    #[inline(always)]
    pub unsafe fn reference(self, offset: usize) -> Option<Self> {
        self.field(offset).get()
    }

    #[inline(always)]
    pub(crate) fn field(self, offset: usize) -> Slot {
        Slot(self.address() + offset)
    }

    /// Visits the addresses of each run of references, except a `Reference`'s referent.
    #[inline(always)]
    pub(crate) fn for_each_run(self, mut visit: impl FnMut(Range<usize>)) {
        let (shape, address) = (self.shape(), self.address());
        for run in shape.references {
            visit(address + run.start as usize..address + run.end as usize);
        }
        let (start, count) = match shape.kind {
            ShapeKind::ObjectArray => (ELEMENTS_OFFSET, self.length()),
            ShapeKind::Mirror => (shape.size as usize, self.word(mirror::STATIC_REFERENCES).load(Relaxed) as usize),
            _ => return,
        };
        visit(address + start..address + start + 4 * count);
    }

    /// Visits each reference, except a `Reference`'s referent.
    #[inline(always)]
    pub fn for_each_strong_slot(self, mut visit: impl FnMut(Slot)) {
        let plain = self.shape().plain;
        if plain != 0 {
            return self.for_each_plain_slot(plain, visit);
        }
        self.for_each_run(
            #[inline(always)]
            |run| Slot::each(run, &mut visit),
        );
    }

    /// `plain` is its shape's.
    #[inline(always)]
    pub(crate) fn for_each_plain_slot(self, plain: u32, mut visit: impl FnMut(Slot)) {
        let (address, mut rest) = (self.address(), plain & !1);
        while rest != 0 {
            visit(Slot(address + 4 * rest.trailing_zeros() as usize));
            rest &= rest - 1;
        }
    }

    #[inline(always)]
    pub fn for_each_slot(self, mut visit: impl FnMut(Slot)) {
        if self.shape().plain == 0
            && let ShapeKind::Reference(_) = self.shape().kind
        {
            visit(self.field(reference::REFERENT));
        }
        self.for_each_strong_slot(visit);
    }
}

/// A place that holds a reference: a field, an element or a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

impl Slot {
    /// # Safety
    /// For as long as the slot is used, `address` holds 0 or a valid reference.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Slot {
        Slot(address)
    }

    #[inline(always)]
    pub(crate) fn of(cell: &AtomicU32) -> Slot {
        Slot(cell.as_ptr() as usize)
    }

    #[inline(always)]
    pub(crate) fn each(run: Range<usize>, visit: &mut impl FnMut(Slot)) {
        let mut address = run.start;
        while address < run.end {
            visit(Slot(address));
            address += 4;
        }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub(crate) fn get(self) -> Option<Object> {
        // SAFETY: see `at`.
        Object::of_bits(unsafe { (*(self.0 as *const AtomicU32)).load(Relaxed) })
    }

    /// What it holds.
    #[inline(always)]
    pub fn object(self, _: &NoCollection) -> Option<ObjectRef<'_>> {
        self.get()
    }

    /// What it holds, as machine code takes it.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.get().map_or(0, Object::bits)
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.get().is_none()
    }

    #[inline(always)]
    pub fn holds(self, object: ObjectRef) -> bool {
        self.get() == Some(object)
    }

    /// Stores with no barrier: for roots, and for collectors.
    #[inline(always)]
    pub fn set(self, value: Option<ObjectRef>) {
        // SAFETY: see `at`.
        unsafe { (*(self.0 as *const AtomicU32)).store(value.map_or(0, ObjectRef::bits), Release) }
    }

    /// Stores into an object, with the write [barrier].
    #[inline(always)]
    pub fn write(self, value: Option<ObjectRef>) {
        self.set(value);
        barrier::stored_at(self.0);
    }
}

/// Asks the processor to fetch an object's header.
#[inline(always)]
pub(crate) fn prefetch(object: ObjectRef) {
    prefetch_at(object.address() + CLASS_OFFSET);
}

#[inline(always)]
pub(crate) fn prefetch_at(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
    }
}

/// Copies all but the mark word, which other workers may be reading.
#[inline(always)]
pub(crate) fn copy_body(from: usize, to: usize, size: usize) {
    copy(from + CLASS_OFFSET, to + CLASS_OFFSET, size - CLASS_OFFSET);
}

/// Moves at least 8 bytes down, or to memory that they don't overlap.
#[inline(always)]
pub(crate) fn copy(from: usize, to: usize, size: usize) {
    // SAFETY: collectors pass an object and room for it. Small objects are read whole before they
    // are written, as two halves that may overlap, which beats a call.
    unsafe {
        #[inline(always)]
        unsafe fn halves<T>(from: usize, to: usize, size: usize) {
            let last = size - size_of::<T>();
            // SAFETY: as above.
            unsafe {
                let (head, tail) = ((from as *const T).read_unaligned(), ((from + last) as *const T).read_unaligned());
                (to as *mut T).write_unaligned(head);
                ((to + last) as *mut T).write_unaligned(tail);
            }
        }
        match size {
            ..16 => halves::<u64>(from, to, size),
            16..=32 => halves::<u128>(from, to, size),
            33..=64 => halves::<[u128; 2]>(from, to, size),
            _ => std::ptr::copy(from as *const u8, to as *mut u8, size),
        }
    }
}

//! Handles: how Rust and native code hold objects that a collection may move.

use std::cell::{Cell, UnsafeCell};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::{ELEMENTS_OFFSET, mark};
use rjvm_heap::{ObjectRef, Slot};
use rjvm_jit::Dispatch;

use crate::model::class::Class;
use crate::model::known::KnownField;
use crate::model::thread::Thread;
use crate::model::value::Value;

/// The address of a root that holds an object. It lasts until the innermost [`Scope`] ends.
/// `Option<Handle>` is JNI's `jobject`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Handle(NonNull<u32>);

const CHUNK: usize = 256;

/// A thread's local handles. Chunks never move, so that handles can be addresses.
#[derive(Default)]
pub struct LocalHandles {
    chunks: UnsafeCell<Vec<Box<[Cell<u32>]>>>,
    top: Cell<usize>,
}

impl LocalHandles {
    fn slot(&self, index: usize) -> Slot {
        // SAFETY: only the owner, or a thread that has stopped it, gets here. Cells hold references.
        unsafe { Slot::at((&*self.chunks.get())[index / CHUNK][index % CHUNK].as_ptr() as usize) }
    }

    #[inline]
    fn push(&self, object: ObjectRef) -> Handle {
        let index = self.top.replace(self.top.get() + 1);
        // SAFETY: as in `slot`, and no reference to the vector outlives a call.
        let chunks = unsafe { &mut *self.chunks.get() };
        if index == chunks.len() * CHUNK {
            chunks.push(Box::new([const { Cell::new(0) }; CHUNK]));
        }
        let slot = self.slot(index);
        slot.set(Some(object));
        Handle::at(slot)
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.top.get()).map(|index| self.slot(index))
    }

    /// Frees a handle early. Its place is reused once all above it are free too.
    pub fn delete(&self, handle: Handle) {
        handle.slot().set(None);
        while self.top.get().checked_sub(1).is_some_and(|last| self.slot(last).get().is_none()) {
            self.top.update(|top| top - 1);
        }
    }
}

/// Frees the local handles made during its life.
pub struct Scope(&'static LocalHandles, usize);

impl Scope {
    #[inline]
    pub fn new() -> Scope {
        let handles = &Thread::current().handles;
        Scope(handles, handles.top.get())
    }

    /// Ends the scope, and keeps one handle.
    pub fn escape(self, handle: Option<Handle>) -> Option<Handle> {
        let object = handle.and_then(|handle| handle.slot().get());
        drop(self);
        object.map(Handle::new)
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        self.0.top.set(self.1.min(self.0.top.get()));
    }
}

/// The type of a field.
pub trait FieldType: Sized {
    const KIND: Kind;
    fn from_value(value: Value) -> Self;
}

macro_rules! field_types {
    ($($type:ty: $kind:ident, $convert:expr;)*) => {
        $(impl FieldType for $type {
            const KIND: Kind = Kind::$kind;
            fn from_value(value: Value) -> $type { ($convert as fn(Value) -> $type)(value) }
        })*
    };
}

field_types! {
    bool: Boolean, |value| value.bits() != 0;
    i8: Byte, |value| value.bits() as i8;
    u16: Char, |value| value.bits() as u16;
    i32: Int, |value| value.bits() as i32;
    i64: Long, |value| value.bits() as i64;
    Option<Handle>: Reference, Value::object;
}

impl Handle {
    #[inline]
    pub fn new(object: ObjectRef) -> Handle {
        Thread::current().handles.push(object)
    }

    /// A new handle to what a root or a field holds.
    #[inline]
    pub fn from_slot(slot: Slot) -> Option<Handle> {
        slot.get().map(Handle::new)
    }

    /// # Safety
    /// `bits` is null or a reference that machine code has passed since the last safepoint.
    #[inline]
    pub unsafe fn from_bits(bits: u64) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe { ObjectRef::from_bits(bits as u32) }.map(Handle::new)
    }

    /// The handle that is this root itself.
    #[inline]
    pub fn at(root: Slot) -> Handle {
        Handle(NonNull::new(root.address() as *mut u32).expect("a slot has an address"))
    }

    #[inline]
    pub fn slot(self) -> Slot {
        // SAFETY: a handle is the address of a root.
        unsafe { Slot::at(self.0.as_ptr() as usize) }
    }

    #[inline]
    fn object(self) -> ObjectRef {
        self.slot().get().expect("a handle holds an object")
    }

    /// # Safety
    /// The result is not used after anything that can reach a safepoint.
    #[inline]
    pub unsafe fn raw(self) -> ObjectRef {
        self.object()
    }

    pub fn store_in(self, root: Slot) {
        root.set(Some(self.object()));
    }

    #[inline]
    pub fn class(self) -> &'static Class {
        Class::of(Dispatch::of(self.object()))
    }

    pub fn is(self, other: Handle) -> bool {
        self.object() == other.object()
    }

    /// The class that a `java.lang.Class` stands for.
    pub fn as_class(self) -> &'static Class {
        Class::of_mirror(self.object())
    }

    pub fn identity_hash(self) -> i32 {
        identity_hash(self.object())
    }

    pub fn length(self) -> usize {
        self.object().length()
    }

    /// # Safety
    /// The object has a field or an element of this kind at `offset`.
    pub unsafe fn read(self, offset: usize, kind: Kind) -> Value {
        let address = self.object().address() + offset;
        // SAFETY: the caller's promise.
        unsafe {
            match kind.size() {
                _ if kind == Kind::Reference => Handle::from_slot(Slot::at(address)).into(),
                1 => Value::narrowed(kind, (address as *const u8).read_volatile().into()),
                2 => Value::narrowed(kind, (address as *const u16).read_volatile().into()),
                4 => Value::Bits((address as *const u32).read_volatile().into()),
                _ => Value::Bits((address as *const u64).read_volatile()),
            }
        }
    }

    /// # Safety
    /// As for [`Handle::read`].
    pub unsafe fn write(self, offset: usize, kind: Kind, value: Value) {
        let address = self.object().address() + offset;
        // SAFETY: the caller's promise.
        unsafe {
            match kind.size() {
                _ if kind == Kind::Reference => Slot::at(address).write(value.object().map(Handle::object)),
                1 => (address as *mut u8).write_volatile(value.bits() as u8),
                2 => (address as *mut u16).write_volatile(value.bits() as u16),
                4 => (address as *mut u32).write_volatile(value.bits() as u32),
                _ => (address as *mut u64).write_volatile(value.bits()),
            }
        }
    }

    #[inline]
    pub fn get<T: FieldType>(self, field: &KnownField<T>) -> T {
        // SAFETY: a known field is found in the object's own class, with this kind.
        T::from_value(unsafe { self.read(field.offset_in(|| self.class()), T::KIND) })
    }

    #[inline]
    pub fn set<T: FieldType + Into<Value>>(self, field: &KnownField<T>, value: impl Into<T>) {
        // SAFETY: as in `get`.
        unsafe { self.write(field.offset_in(|| self.class()), T::KIND, value.into().into()) }
    }

    fn element_place(self, index: usize) -> (usize, Kind) {
        let kind = self.class().component.expect("an array").kind;
        assert!(index < self.length());
        (ELEMENTS_OFFSET + index * kind.size(), kind)
    }

    pub fn element(self, index: usize) -> Value {
        let (offset, kind) = self.element_place(index);
        // SAFETY: the index and the kind were checked.
        unsafe { self.read(offset, kind) }
    }

    /// Makes no store check.
    pub fn set_element(self, index: usize, value: impl Into<Value>) {
        let (offset, kind) = self.element_place(index);
        // SAFETY: the index and the kind were checked.
        unsafe { self.write(offset, kind, value.into()) }
    }

    /// The elements of an array of references, without nulls.
    pub fn objects(self) -> impl Iterator<Item = Handle> {
        (0..self.length()).filter_map(move |index| self.element(index).object())
    }

    /// Lends the bytes of a primitive array. `access` must not reach a safepoint.
    pub fn with_bytes<T>(self, access: impl FnOnce(&mut [u8]) -> T) -> T {
        let (array, shape) = (self.object(), self.object().shape());
        assert!(shape.kind == rjvm_heap::ShapeKind::PrimitiveArray);
        let start = (array.address() + ELEMENTS_OFFSET) as *mut u8;
        // SAFETY: these are the array's elements.
        access(unsafe { std::slice::from_raw_parts_mut(start, array.length() << shape.element_shift) })
    }
}

/// Never zero, which the mark word has until the hash is first asked for.
pub fn identity_hash(object: ObjectRef) -> i32 {
    let hash_of = |header: u64| header >> mark::HASH_SHIFT & mark::HASH_MASK;
    if hash_of(object.mark().load(Relaxed)) == 0 {
        let hash = (Thread::current().next_random() & mark::HASH_MASK).max(1);
        _ = object.mark().fetch_update(Relaxed, Relaxed, |header| {
            (hash_of(header) == 0).then_some(header | hash << mark::HASH_SHIFT)
        });
    }
    hash_of(object.mark().load(Relaxed)) as i32
}

/// A pool of roots that belong to no thread.
pub struct GlobalHandles(Mutex<Pool>);

struct Pool {
    chunks: Vec<usize>,
    free: Vec<Slot>,
}

pub static VM_ROOTS: GlobalHandles = GlobalHandles::new();
pub static JNI_GLOBALS: GlobalHandles = GlobalHandles::new();
pub static WEAK_ROOTS: GlobalHandles = GlobalHandles::new();

fn slots_of(chunk: usize) -> impl DoubleEndedIterator<Item = Slot> {
    // SAFETY: a chunk is leaked, and holds references.
    (0..CHUNK).map(move |index| unsafe { Slot::at(chunk + 4 * index) })
}

impl GlobalHandles {
    const fn new() -> GlobalHandles {
        GlobalHandles(Mutex::new(Pool { chunks: Vec::new(), free: Vec::new() }))
    }

    pub fn add(&self, object: Handle) -> Slot {
        let mut pool = self.0.lock();
        if pool.free.is_empty() {
            let chunk = Vec::leak(vec![0u32; CHUNK]).as_mut_ptr() as usize;
            pool.chunks.push(chunk);
            pool.free.extend(slots_of(chunk).rev());
        }
        let slot = pool.free.pop().expect("the pool was just refilled");
        object.store_in(slot);
        slot
    }

    pub fn remove(&self, slot: Slot) {
        let mut pool = self.0.lock();
        slot.set(None);
        pool.free.push(slot);
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.0.lock().chunks.iter().any(|&chunk| (chunk..chunk + 4 * CHUNK).contains(&slot.address()))
    }

    pub fn for_each(&self, visit: impl FnMut(Slot)) {
        self.0.lock().chunks.iter().copied().flat_map(slots_of).for_each(visit);
    }
}

/// An object that the VM itself holds, until this is dropped.
pub struct Global(&'static GlobalHandles, Slot);

impl Global {
    pub fn strong(object: Handle) -> Global {
        Global(&VM_ROOTS, VM_ROOTS.add(object))
    }

    pub fn weak(object: Handle) -> Global {
        Global(&WEAK_ROOTS, WEAK_ROOTS.add(object))
    }

    /// `None` once a weakly held object has died.
    pub fn get(&self) -> Option<Handle> {
        Handle::from_slot(self.1)
    }

    pub fn slot(&self) -> Slot {
        self.1
    }
}

impl Drop for Global {
    fn drop(&mut self) {
        self.0.remove(self.1);
    }
}

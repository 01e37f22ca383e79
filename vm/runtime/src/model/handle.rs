//! Handles: how Rust and native code hold objects that a collection may move.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::{ELEMENTS_OFFSET, mark};
use rjvm_heap::{Extent, ObjectRef, Slot};
use rjvm_jit::Dispatch;

use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::guard::{NoCollection, no_collection};
use crate::model::known::KnownField;
use crate::model::live::Live;
use crate::model::thread::Thread;
use crate::model::value::Value;

/// The address of a root that holds an object. It lasts until the innermost [scope](super::scope) ends, which it
/// can't leave. `Option<Handle>` is JNI's `jobject`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Handle(NonNull<u32>);

// SAFETY: a borrowed handle can't outlive the frame that owns it. It is deliberately not `Send`.
unsafe impl Sync for Handle {}

const CHUNK: usize = 255;

/// For this module's own accesses, each of which is over before the next safepoint.
#[inline(always)]
fn briefly<'guard>() -> &'guard NoCollection {
    // SAFETY: handles are used by running threads, and no raw reference leaves the method that reads it.
    unsafe { NoCollection::assumed() }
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
        // SAFETY: the root lasts as long as the scope.
        unsafe { Handle::at(Thread::current().handles.push(object)) }
    }

    /// A new handle to what a root or a field holds.
    #[inline]
    pub fn from_slot(slot: Slot) -> Option<Handle> {
        slot.object(briefly()).map(Handle::new)
    }

    /// # Safety
    /// `bits` is null or a reference that machine code has passed since the last safepoint.
    #[inline]
    pub unsafe fn from_bits(bits: u64) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe { ObjectRef::from_bits(bits as u32, briefly()) }.map(Handle::new)
    }

    /// The handle that is this root itself.
    ///
    /// # Safety
    /// The root holds an object for as long as the handle is used.
    #[inline]
    pub unsafe fn at(root: Slot) -> Handle {
        Handle(NonNull::new(root.address() as *mut u32).expect("a slot has an address"))
    }

    /// # Safety
    /// The slot is not used after the handle's scope has ended.
    #[inline]
    pub unsafe fn slot(self) -> Slot {
        // SAFETY: a handle is the address of a root.
        unsafe { Slot::at(self.0.as_ptr() as usize) }
    }

    #[inline]
    pub fn raw(self, guard: &NoCollection) -> ObjectRef<'_> {
        // SAFETY: the slot is read at once.
        unsafe { self.slot() }.object(guard).expect("a handle holds an object")
    }

    #[inline]
    fn object<'guard>(self) -> ObjectRef<'guard> {
        self.raw(briefly())
    }

    pub fn store_in(self, root: Slot) {
        root.set(Some(self.object()));
    }

    #[inline]
    pub fn class(self) -> Live<Class> {
        Class::of(Dispatch::of(self.object()))
    }

    pub fn is(self, other: Handle) -> bool {
        self.object() == other.object()
    }

    /// The class that a `java.lang.Class` stands for.
    pub fn as_class(self) -> Live<Class> {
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

    /// Lends the bytes of a primitive array, under a guard.
    pub fn with_bytes<T>(self, access: impl FnOnce(&mut [u8]) -> T) -> T {
        no_collection(|guard| {
            let array = self.raw(guard);
            assert!(array.shape().kind == rjvm_heap::ShapeKind::PrimitiveArray);
            let (start, size) = (array.address() + ELEMENTS_OFFSET, array.length() << array.shape().element_shift);
            // SAFETY: these are the array's elements.
            access(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, size) })
        })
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
    chunks: Vec<&'static Chunk>,
    /// Those that may hold a young object.
    young: Vec<&'static Chunk>,
    free: Vec<Slot>,
}

/// It is aligned to its size, so that a slot's address leads to it.
#[repr(C, align(1024))]
struct Chunk {
    cells: [AtomicU32; CHUNK],
    is_young: AtomicBool,
}

pub static VM_ROOTS: GlobalHandles = GlobalHandles::new();
pub static JNI_GLOBALS: GlobalHandles = GlobalHandles::new();
pub static WEAK_ROOTS: GlobalHandles = GlobalHandles::new();

impl Chunk {
    fn slots(&'static self) -> impl DoubleEndedIterator<Item = Slot> {
        // SAFETY: a chunk is leaked, and holds references.
        self.cells.iter().map(|cell| unsafe { Slot::at(cell.as_ptr() as usize) })
    }

    fn address_of(slot: Slot) -> *const Chunk {
        (slot.address() & !(align_of::<Chunk>() - 1)) as *const Chunk
    }
}

impl GlobalHandles {
    const fn new() -> GlobalHandles {
        GlobalHandles(Mutex::new(Pool { chunks: Vec::new(), young: Vec::new(), free: Vec::new() }))
    }

    pub fn add(&self, object: Handle) -> Slot {
        let mut pool = self.0.lock();
        if pool.free.is_empty() {
            let chunk =
                Box::leak(Box::new(Chunk { cells: [const { AtomicU32::new(0) }; CHUNK], is_young: false.into() }));
            pool.chunks.push(chunk);
            pool.free.extend(chunk.slots().rev());
        }
        let slot = pool.free.pop().expect("the pool was just refilled");
        object.store_in(slot);
        // SAFETY: each free slot is in a chunk.
        let chunk = unsafe { &*Chunk::address_of(slot) };
        if !chunk.is_young.load(Relaxed) {
            chunk.is_young.store(true, Relaxed);
            pool.young.push(chunk);
        }
        slot
    }

    pub fn remove(&self, slot: Slot) {
        let mut pool = self.0.lock();
        slot.set(None);
        pool.free.push(slot);
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.0.lock().chunks.iter().any(|&chunk| std::ptr::eq(chunk, Chunk::address_of(slot)))
    }

    pub fn for_each(&self, extent: Extent, mut visit: impl FnMut(Slot)) {
        let mut pool = self.0.lock();
        if extent == Extent::All {
            return pool.chunks.iter().flat_map(|chunk| chunk.slots()).for_each(visit);
        }
        pool.young.retain(|chunk| {
            chunk.slots().for_each(&mut visit);
            let stays = chunk.slots().any(|slot| vm().heap.holds_young(slot));
            chunk.is_young.store(stays, Relaxed);
            stays
        });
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

    /// Whether a weakly held object has died.
    pub fn is_cleared(&self) -> bool {
        self.1.is_empty()
    }
}

impl Drop for Global {
    fn drop(&mut self) {
        self.0.remove(self.1);
    }
}

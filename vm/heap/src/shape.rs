//! What the collectors know of a class: its instances' layout, and the objects it keeps alive.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use parking_lot::Mutex;

use crate::memory::low_address;
use crate::metadata::{Metadata, PERMANENT};
use crate::object::{self, ELEMENTS_OFFSET, ObjectRef, Slot};

/// In the order in which references are processed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Soft,
    Weak,
    Final,
    Phantom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShapeKind {
    Instance,
    ObjectArray,
    PrimitiveArray,
    Reference(Strength),
    /// `java.lang.Class`.
    Mirror,
}

/// A reference that a class holds outside the heap: its mirror, or a resolved constant. It is
/// traced only while the class is alive, which lets a class die with its loader.
#[repr(C)]
#[derive(Default)]
pub struct ClassRoot {
    value: AtomicU32,
    next: AtomicU32,
    /// Whether it only repeats, for compiled code, a reference that a field holds.
    is_for_code: bool,
    /// Whether a full collection clears it when nothing else keeps its object alive.
    is_weak: AtomicBool,
}

impl ClassRoot {
    pub fn slot(&'static self) -> Slot {
        Slot::of(&self.value)
    }
}

/// Where a class is in its life cycle. It only ever moves along these arrows:
///
/// ```text
/// Defining --> Live --> Dead
///          \-> Permanent
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Life {
    /// Only the thread that defines it knows it. It has no instances and no roots, and no collector sees it.
    Defining,
    /// It lives for as long as its mirror or an instance is reachable.
    Live,
    /// It is never unloaded.
    Permanent,
    /// A collection has found it unreachable and cleared its roots. Its memory is about to be freed.
    Dead,
}

/// What a class becomes once it is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifespan {
    WhileReachable,
    Permanent,
}

pub(crate) type ShapeList = Mutex<Vec<&'static Shape>>;

/// Lives in the class space at a multiple of [`Shape::ALIGNMENT`].
#[repr(C)]
pub struct Shape {
    /// An instance's aligned size in bytes.
    pub size: u32,
    pub kind: ShapeKind,
    /// Log2 of the size of an array's elements.
    pub element_shift: u8,
    pub(crate) marked: AtomicBool,
    /// Whether a root may refer to the young generation. Then it is in `young_list`.
    pub(crate) has_young_roots: AtomicBool,
    has_weak_roots: AtomicBool,
    /// For a small instance that is no `Reference` or mirror: bit 0, and a bit for each four bytes that
    /// hold a reference. Otherwise 0. Collectors need no more than this and the size for most objects.
    pub(crate) plain: u32,
    /// The offsets of the runs of reference fields, without a `Reference`'s referent.
    pub references: &'static [Range<u32>],
    /// The first root. A full collection clears it when it finds the class dead.
    pub mirror: ClassRoot,
    /// A [`Life`].
    life: AtomicU8,
    /// Where all that belongs to the class is kept.
    pub metadata: &'static Metadata,
    /// Its heap's, once it is defined.
    pub(crate) young_list: OnceLock<&'static ShapeList>,
}

impl Shape {
    pub const ALIGNMENT: usize = 1024;

    /// Where machine code reads a shape's [`Life`].
    pub const LIFE_OFFSET: usize = std::mem::offset_of!(Shape, life);

    /// The shape of a class that is being defined. `size` is that of an instance, or of an array's element.
    pub fn new(kind: ShapeKind, size: usize, references: &'static [Range<u32>]) -> Shape {
        let offsets = references.iter().flat_map(|run| run.clone().step_by(4));
        let plain = offsets.map(|offset| 1u32.checked_shl(offset / 4)).try_fold(1, |bits, bit| Some(bits | bit?));
        Shape {
            plain: plain.filter(|_| kind == ShapeKind::Instance).unwrap_or(0),
            size: object::align(size.max(ELEMENTS_OFFSET)) as u32,
            kind,
            element_shift: size.trailing_zeros() as u8,
            marked: AtomicBool::new(false),
            has_young_roots: AtomicBool::new(false),
            has_weak_roots: AtomicBool::new(false),
            references,
            mirror: ClassRoot::default(),
            life: AtomicU8::new(Life::Defining as u8),
            metadata: &PERMANENT,
            young_list: OnceLock::new(),
        }
    }

    pub fn kept_in(self, metadata: &'static Metadata) -> Shape {
        Shape { metadata, ..self }
    }

    #[inline]
    pub fn life(&self) -> Life {
        [Life::Defining, Life::Live, Life::Permanent, Life::Dead][usize::from(self.life.load(Acquire))]
    }

    pub(crate) fn advance(&self, from: Life, to: Life) {
        let found = self.life.swap(to as u8, AcqRel);
        assert_eq!(found, from as u8, "a class becomes {to:?} only from {from:?}");
    }

    #[inline(always)]
    pub fn array_size(&self, length: usize) -> usize {
        object::align(ELEMENTS_OFFSET + (length << self.element_shift))
    }

    fn note_new_root(&'static self) {
        if !self.has_young_roots.swap(true, Relaxed) {
            self.young_list.get().expect("a class has no roots until it is defined").lock().push(self);
        }
    }

    pub fn set_mirror(&'static self, mirror: ObjectRef) {
        self.note_new_root();
        self.mirror.slot().set(Some(mirror));
    }

    /// Makes the class keep `object` alive.
    pub fn add_root(&'static self, object: Option<ObjectRef>) -> &'static ClassRoot {
        self.link_root(ClassRoot::default(), object)
    }

    /// A root that holds `object` for good, which compiled code takes as a constant.
    pub fn root_for_code(&'static self, object: ObjectRef) -> Slot {
        self.strong_roots().find(|root| root.holds(object)).unwrap_or_else(|| self.new_root_for_code(object).slot())
    }

    /// The same for one piece of code alone, which may [weaken](Shape::weaken) it.
    pub fn new_root_for_code(&'static self, object: ObjectRef) -> &'static ClassRoot {
        self.link_root(ClassRoot { is_for_code: true, ..ClassRoot::default() }, Some(object))
    }

    /// From now on one of its roots keeps its object alive only through young collections.
    pub fn weaken(&self, root: &ClassRoot) {
        self.has_weak_roots.store(true, Relaxed);
        root.is_weak.store(true, Release);
    }

    fn link_root(&'static self, root: ClassRoot, object: Option<ObjectRef>) -> &'static ClassRoot {
        let root = self.metadata.keep(root);
        root.slot().set(object);
        self.note_new_root();
        self.mirror.next.update(AcqRel, Acquire, |next| {
            root.next.store(next, Relaxed);
            low_address(root)
        });
        root
    }

    /// The mirror's slot, and then the others.
    pub fn roots(&'static self) -> impl Iterator<Item = Slot> {
        self.all_roots().map(ClassRoot::slot)
    }

    pub(crate) fn strong_roots(&'static self) -> impl Iterator<Item = Slot> {
        self.all_roots().filter(|root| !root.is_weak.load(Acquire)).map(ClassRoot::slot)
    }

    pub(crate) fn weak_roots(&'static self) -> impl Iterator<Item = Slot> {
        let all = self.has_weak_roots.load(Relaxed).then(|| self.all_roots());
        all.into_iter().flatten().filter(|root| root.is_weak.load(Acquire)).map(ClassRoot::slot)
    }

    /// The resolved constants. Compiled code's own would make a class look like a holder of another's objects.
    pub fn constants(&'static self) -> impl Iterator<Item = Slot> {
        self.all_roots().skip(1).filter(|root| !root.is_for_code).map(ClassRoot::slot)
    }

    fn all_roots(&'static self) -> impl Iterator<Item = &'static ClassRoot> {
        // SAFETY: `next` is zero or the address of a root in the metaspace.
        let next = |root: &&ClassRoot| unsafe { (root.next.load(Acquire) as usize as *const ClassRoot).as_ref() };
        std::iter::successors(Some(&self.mirror), next)
    }
}

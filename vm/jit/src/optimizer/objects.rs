//! Objects that are constants of the code being compiled.
//!
//! The compiler's thread is no Java thread, so it looks at the heap only while it holds collections
//! off, and otherwise names an object by the address of a class's root, which the code reads too.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::ELEMENTS_OFFSET;
use rjvm_heap::{ClassRoot, NoCollection, ObjectRef, ShapeKind, Slot};

use crate::profile::{Profile, Receivers};
use crate::{Dispatch, Engine, MethodCode};

pub struct Object {
    root: u32,
    pub class: &'static Dispatch,
    /// Of an array.
    pub length: Option<usize>,
    /// Of a `java.lang.Class`.
    pub mirrored: Option<&'static Dispatch>,
    /// Whether it is an array whose elements never change once they are set.
    pub is_stable: bool,
}

pub enum Content {
    Bits(u64),
    Object(Option<u32>),
}

/// What keeps alive an object that becomes a constant.
enum Keeper {
    /// The class's root at this address.
    Root(u32),
    /// A field of another constant.
    Constant,
    Nothing,
}

pub struct Objects<'a> {
    pub engine: &'a Engine,
    /// The class that keeps the constants alive.
    owner: &'static Dispatch,
    all: Vec<Object>,
    pub may_borrow: bool,
    /// Every root from the first [loan](crate::loans) on, since any of those objects may have been found through it.
    loans: Vec<&'static ClassRoot>,
}

/// Until the compilation ends, its loans keep alive all that it looks at.
impl Drop for Objects<'_> {
    fn drop(&mut self) {
        self.loans.iter().for_each(|root| self.owner.shape.weaken(root));
    }
}

/// A call site whose target has been set more often than this is likely to change again.
const MOST_TARGETS: u32 = 12;

fn slot(root: u32) -> Slot {
    // SAFETY: callers pass a root of a class that outlives the code.
    unsafe { Slot::at(root as usize) }
}

impl std::ops::Index<u32> for Objects<'_> {
    type Output = Object;

    fn index(&self, root: u32) -> &Object {
        self.all.iter().find(|object| object.root == root).expect("a root that was given out")
    }
}

impl<'a> Objects<'a> {
    pub fn new(engine: &'a Engine, owner: &'static Dispatch, may_borrow: bool) -> Objects<'a> {
        Objects { engine, owner, all: Vec::new(), may_borrow, loans: Vec::new() }
    }

    pub fn loans(&self) -> &[&'static ClassRoot] {
        &self.loans
    }

    pub fn primitive_array(&self, element: Kind) -> Option<&'static Dispatch> {
        let address = self.engine.stubs.array_classes.get(element as usize)?.load(Relaxed);
        // SAFETY: the table holds classes that are never unloaded.
        unsafe { crate::metadata::from_low(address) }
    }

    /// The class of which every array is an instance whose elements are accessed as this kind, if there is one.
    pub fn array_class(&self, element: Kind) -> Option<&'static Dispatch> {
        match element {
            Kind::Byte => None,
            Kind::Reference => (self.engine.queries.declared_class)(self.owner, "[Ljava/lang/Object;"),
            _ => self.primitive_array(element),
        }
    }

    fn with_heap<T>(&mut self, mut access: impl FnMut(&mut Self, &NoCollection) -> T) -> T {
        let (engine, mut result) = (self.engine, None);
        // SAFETY: the runtime holds collections off during the call.
        let mut guarded = || result = Some(access(self, unsafe { NoCollection::assumed() }));
        let without_collections = engine.queries.without_collections;
        without_collections(&mut guarded);
        result.expect("the runtime made the call")
    }

    fn intern(&mut self, object: ObjectRef, keeper: Keeper, is_stable: bool) -> u32 {
        let class = Dispatch::of(object);
        let is_array = matches!(class.shape.kind, ShapeKind::ObjectArray | ShapeKind::PrimitiveArray);
        let is_stable = is_stable && is_array;
        if let Some(known) = self.all.iter_mut().find(|known| slot(known.root).holds(object)) {
            known.is_stable |= is_stable;
            return known.root;
        }
        let root = match keeper {
            Keeper::Root(root) if self.loans.is_empty() => root,
            Keeper::Constant if self.loans.is_empty() => self.owner.shape.root_for_code(object).address() as u32,
            _ => {
                let root = self.owner.shape.new_root_for_code(object);
                self.loans.push(root);
                root.slot().address() as u32
            }
        };
        let mirrored = (class.shape.kind == ShapeKind::Mirror).then(|| object.mirrored()).flatten();
        let length = is_array.then(|| object.length());
        self.all.push(Object { root, class, length, mirrored: mirrored.map(Dispatch::of_shape), is_stable });
        root
    }

    /// The object in a class's root: its mirror or a resolved constant.
    pub fn in_root(&mut self, root: u32) -> Option<u32> {
        self.with_heap(|this, guard| {
            slot(root).object(guard).map(|object| this.intern(object, Keeper::Root(root), false))
        })
    }

    /// The receivers that the call at `bci` has had, unless they can't be kept alive.
    pub fn receivers(&mut self, method: &MethodCode, bci: usize) -> Option<Receivers> {
        let profile = Profile::of(method)?;
        self.with_heap(|this, guard| {
            // SAFETY: each class outlives the method, or is borrowed here.
            let receivers = unsafe { profile.receivers(bci) };
            for class in receivers.classes.iter().filter(|class| !class.outlives(method.holder)) {
                let mirror = class.shape.mirror.slot().object(guard).filter(|_| this.may_borrow)?;
                this.intern(mirror, Keeper::Nothing, false);
            }
            Some(receivers)
        })
    }

    /// The method handle that a call site has at `offset` now, if it is likely to stay.
    pub fn target(&mut self, site: u32, offset: usize) -> Option<u32> {
        self.with_heap(|this, guard| {
            let site = slot(site).object(guard).expect("a constant stays alive");
            let is_steady = this.may_borrow && (this.engine.queries.targets_set)(site) <= MOST_TARGETS;
            // SAFETY: verified code reads a reference there.
            let target = unsafe { site.reference(offset) }.filter(|_| is_steady)?;
            Some(this.intern(target, Keeper::Nothing, false))
        })
    }

    /// What a field holds now. `is_stable` is for an array in it.
    pub fn field(&mut self, root: u32, offset: usize, kind: Kind, is_stable: bool) -> Content {
        self.with_heap(|this, guard| {
            let address = slot(root).object(guard).expect("a constant stays alive").address() + offset;
            // SAFETY: verified code reads a field of this kind there.
            unsafe {
                Content::Bits(match kind {
                    Kind::Reference => {
                        let object = Slot::at(address).object(guard);
                        return Content::Object(object.map(|object| this.intern(object, Keeper::Constant, is_stable)));
                    }
                    Kind::Boolean | Kind::Byte => (address as *const i8).read_volatile() as u64,
                    Kind::Char => (address as *const u16).read_volatile().into(),
                    Kind::Short => (address as *const i16).read_volatile() as u64,
                    Kind::Int | Kind::Float => (address as *const u32).read_volatile().into(),
                    _ => (address as *const u64).read_volatile(),
                })
            }
        })
    }

    /// What an element of a stable array holds now.
    pub fn element(&mut self, root: u32, index: i64, kind: Kind) -> Option<Content> {
        let array = &self[root];
        let index = usize::try_from(index).ok().filter(|&index| array.is_stable && Some(index) < array.length)?;
        Some(self.field(root, ELEMENTS_OFFSET + index * kind.size(), kind, false))
    }
}

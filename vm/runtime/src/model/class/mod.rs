//! Classes as the VM holds them: loading, layout, linking and initialization.

pub mod access_control;
pub mod annotations;
mod arrays;
pub mod constraints;
pub mod define;
mod field;
mod initialize;
pub mod loader;
mod method;
pub mod mirror;
pub mod module;
mod nascent;
pub mod redefine;
pub mod resolution;
mod search_path;
pub mod selection;
pub mod statistics;
pub mod unloading;
mod verification;
pub mod versions;
mod vtable;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{ClassFile, ConstantPool, access};
use rjvm_heap::ObjectRef;
use rjvm_heap::metadata::Metadata;
use rjvm_jit::{Dispatch, Link};

use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::memory::metaspace::Demand;
use crate::model::value::Value;
use crate::model::{known, memory};

pub use field::Field;
pub use loader::Loader;
pub use method::Method;
pub use nascent::Nascent;
pub use versions::Referrer;

/// A class, an interface, an array class or a primitive type. It is held as a [`Live`] reference.
pub struct Class {
    pub dispatch: &'static Dispatch,
    /// With slashes. A hidden class's ends in `+0x` and a number.
    pub name: &'static str,
    /// The kind of a value of this type.
    pub kind: Kind,
    pub access: u16,
    pub is_hidden: bool,
    pub loader: Live<Loader>,
    /// `None` is the loader's unnamed module.
    pub module: Option<Live<module::Module>>,
    /// `Object`, for an interface.
    pub superclass: Option<Live<Class>>,
    pub interfaces: Box<[Live<Class>]>,
    /// Inherited ones too.
    pub all_interfaces: Box<[Live<Class>]>,
    pub component: Option<Live<Class>>,
    /// The class file's fields, and then those that the VM adds.
    pub all_fields: Live<[Field]>,
    pub methods: Live<[Method]>,
    /// The one that it was defined from. There may be later [versions].
    pub file: Option<&'static ClassFile<'static>>,
    pub links: &'static [Link],
    pub resolutions: resolution::Resolutions,
    layout: field::Layout,
    initialization: initialize::Initialization,
    /// Whether its `ClassLoader` has added it to the list that keeps it alive.
    is_held_by_loader: AtomicBool,
    array: OnceLock<Live<Class>>,
    nest_host: OnceLock<Live<Class>>,
    late_stores: OnceLock<Box<[u16]>>,
    history: OnceLock<Box<parking_lot::Mutex<versions::History>>>,
}

// SAFETY: what a class learns of others while it lives, it learns under a lock or once, and keeps alive by its roots.
unsafe impl Sync for Class {}

impl PartialEq for Class {
    fn eq(&self, other: &Class) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The name as `Class.getName` gives it.
impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dotted = self.name.replace('/', ".");
        match dotted.rsplit_once('+').filter(|_| self.element().is_hidden) {
            Some((name, number)) => write!(f, "{name}/{number}"),
            None => f.write_str(&dotted),
        }
    }
}

pub fn package_of(class_name: &str) -> &str {
    class_name.rsplit_once('/').map_or("", |(package, _)| package)
}

impl Class {
    #[inline]
    pub fn of(dispatch: &'static Dispatch) -> Live<Class> {
        // SAFETY: `Nascent::new` sets the owner before the class has instances or callers. The tables come from one
        // of those, or from a class that keeps this one alive.
        unsafe { Live::new(&*(dispatch.owner.load(Acquire) as *const Class)) }
    }

    #[inline]
    pub fn of_mirror(mirror: ObjectRef) -> Live<Class> {
        Class::of(Dispatch::of_shape(mirror.mirrored().expect("a mirror has a class")))
    }

    fn metadata(&self) -> &'static Metadata {
        self.dispatch.shape.metadata
    }

    /// Every class that is alive, primitive types included. Nothing holds them, so they are good only until the
    /// next collection.
    pub fn all() -> impl Iterator<Item = Live<Class>> {
        let complete = vm().heap.shapes().into_iter().filter(|shape| !shape.mirror.slot().is_empty());
        complete.map(|shape| Class::of(Dispatch::of_shape(shape)))
    }

    /// About the bytes of metadata that it took when it was defined.
    pub fn footprint(&self) -> usize {
        let demand = self.file.map(|file| Demand::of(file, self.superclass.as_deref(), false));
        demand.map_or(size_of::<Dispatch>(), |demand| demand.tables + demand.other)
    }

    pub fn is_interface(&self) -> bool {
        self.access & access::INTERFACE != 0
    }

    pub fn is_primitive(&self) -> bool {
        self.kind != Kind::Reference
    }

    pub fn is_array(&self) -> bool {
        self.component.is_some()
    }

    pub fn is_record(&self) -> bool {
        self.file.is_some_and(|file| file.record_components.is_some())
            && self.access & access::FINAL != 0
            && self.superclass.is_some_and(|superclass| superclass.name == "java/lang/Record")
    }

    /// The class itself, or an array's innermost component.
    pub fn element(&self) -> &Class {
        self.component.as_ref().map_or(self, |component| component.element())
    }

    pub fn package(&self) -> &'static str {
        package_of(self.element().name)
    }

    pub fn descriptor(&self) -> String {
        match self.kind {
            Kind::Reference if self.is_array() => self.name.to_owned(),
            Kind::Reference => format!("L{};", self.name),
            primitive => primitive.letter().into(),
        }
    }

    pub fn constants(&self) -> &'static ConstantPool<'static> {
        versions::constants_of(self.file)
    }

    /// The class itself first.
    pub fn superclasses(&self) -> impl Iterator<Item = &Class> {
        std::iter::successors(Some(self), |class| class.superclass.as_deref())
    }

    /// Whether this is the boot loader's class `name`, or a subclass.
    pub fn extends(&self, name: &str) -> bool {
        self.superclasses().any(|class| class.loader.is_boot() && class.name == name)
    }

    pub fn fields(&self) -> Live<[Field]> {
        self.all_fields.part(|all| &all[..self.file.map_or(0, |file| file.fields.len())])
    }

    pub fn method(&self, name: &str, descriptor: &str) -> Option<Live<Method>> {
        let own = self.methods.into_iter().find(|method| method.name == name && method.code.descriptor == descriptor);
        own.or_else(|| self.added_method(name, descriptor))
    }

    /// As `Class.getModifiers` gives them.
    pub fn modifiers(&self) -> u16 {
        self.dispatch.description.modifiers
    }

    pub fn check_instantiable(&self, error: &str) -> Result<()> {
        if self.access & (access::ABSTRACT | access::INTERFACE) != 0 {
            throw!(error, "{self}");
        }
        if known::CLASS.is(self) {
            throw!("IllegalAccessException", "{self}");
        }
        Ok(())
    }

    /// Whether a plain instance takes no more than memory and a header.
    pub fn is_ready_for_instances(&self) -> bool {
        self.access & (access::ABSTRACT | access::INTERFACE) == 0
            && self.dispatch.shape.kind == rjvm_heap::ShapeKind::Instance
            && self.is_initialized()
    }
}

impl Live<Class> {
    /// The class for good, if it is never unloaded.
    pub fn permanent(self) -> Option<&'static Class> {
        // SAFETY: a permanent class stays so.
        self.is_permanent().then(|| unsafe { &*(self.address() as *const Class) })
    }

    /// Moves a value into the class's memory, where it lives as long as the class.
    pub fn keep<T: 'static>(self, value: T) -> Live<T> {
        self.part(|class| class.metadata().keep(value))
    }

    #[inline]
    pub fn is_subtype_of(self, target: Live<Class>) -> bool {
        self.dispatch.is_subtype_of(target.dispatch, || self.search_supertypes(target))
    }

    pub fn search_supertypes(self, target: Live<Class>) -> bool {
        match (self.component, target.component) {
            (Some(ours), Some(theirs)) => ours.is_subtype_of(theirs),
            _ => self.all_interfaces.contains(&target) || self.superclasses().any(|class| *class == *target),
        }
    }

    /// An instance on which no constructor has run.
    pub fn instantiate(self) -> Result<Handle> {
        self.check_instantiable("InstantiationException")?;
        self.initialize()?;
        memory::new_instance(self)
    }

    /// Makes an object with one of the class's constructors.
    pub fn construct(self, descriptor: &str, arguments: &[Value]) -> Result<Handle> {
        let Some(constructor) = self.method("<init>", descriptor) else {
            throw!("NoSuchMethodError", "{self}.<init>{descriptor}")
        };
        constructor.construct(arguments)
    }
}

//! Deriving a class from a class file (JVMS 5.3.5).

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{ClassFile, Member, ParseError, access};
use rjvm_heap::metadata::Metadata;
use rjvm_heap::object::reference;
use rjvm_heap::{Lifespan, Shape, ShapeKind, Strength};
use rjvm_jit::{Body, Description, Dispatch, Link, Supertype};

use super::loader::{JDK_SOURCE, Recorded};
use super::vtable::{self, Vtable};
use super::{access_control, constraints, field, package_of, statistics, unloading};
use crate::base::vm::vm;
use crate::model::class::{Class, Loader, Method, Nascent};
use crate::model::events::{ClassFileEvent, Transformed};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::memory::metaspace::{self, Demand};
use crate::model::thread::Thread;
use crate::model::{events, known, memory, release};

/// Makes hidden classes' names unique. It looks like the address that HotSpot puts there.
static HIDDEN_NUMBER: AtomicU64 = AtomicU64::new(0x8_0000_0000);

/// The access flags that a class file may give its class.
const CLASS_FLAGS: u16 = 0x7631;

pub struct Definition<'a> {
    pub loader: Live<Loader>,
    /// The name that the class must have; a hidden class takes it instead.
    pub name: Option<&'a str>,
    pub protection_domain: Option<Handle>,
    /// Where the bytes came from, for the log.
    pub source: &'a str,
    pub hidden: Option<Hidden>,
}

pub struct Hidden {
    pub nest_host: Option<Live<Class>>,
    /// Whether it lives as long as its loader.
    pub is_strong: bool,
    pub class_data: Option<Handle>,
}

/// Those that a class file names.
struct Supertypes {
    superclass: Option<Live<Class>>,
    interfaces: Box<[Live<Class>]>,
}

impl Definition<'_> {
    pub fn define(&self, bytes: Vec<u8>) -> Result<Live<Class>> {
        let _lock = self.loader.lock_unless_parallel()?;
        let Transformed { result: bytes, base } = self.transform(bytes);
        // SAFETY: a vector's bytes don't move with it. `file` is dropped before `bytes`, or both go into `metadata`.
        let file =
            statistics::timed(|| self.parse(unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) }))?;
        // A program may try again and again to define a class that is refused. That takes no metadata.
        let supertypes = self.load_supertypes(&file)?;
        let vtable = Vtable::new(&file, supertypes.superclass, &self.loader)?;
        if !(self.loader.is_boot() && self.source.starts_with(JDK_SOURCE)) {
            self.refuse_early(&file, &supertypes)?;
            metaspace::make_room(Demand::of(&file, supertypes.superclass.as_deref(), self.loader.is_boot()))?;
        }
        let metadata = if self.is_strong() { self.loader.metadata } else { Metadata::create() };
        metadata.adopt(bytes, metaspace::counted_bytes(&file));
        let derived = statistics::timed(|| self.derive(metadata.keep(file), supertypes, &vtable, metadata));
        let outcome = derived.and_then(|class| {
            if let Some(base) = base {
                class.history().base = metadata.adopt(base, 0);
            }
            self.publish(class)
        });
        if !self.is_strong() {
            unloading::watch(metadata, outcome.ok());
        }
        outcome
    }

    /// Agents never see a hidden class.
    fn transform(&self, bytes: Vec<u8>) -> Transformed {
        if self.hidden.is_some() {
            return Transformed { result: bytes, base: None };
        }
        let &Definition { loader, name, protection_domain, .. } = self;
        let event = ClassFileEvent { loader, name, protection_domain, redefined: None, is_retransformation: false };
        (events::upper_floors().transform)(&event, bytes)
    }

    /// Throws what deriving or publishing a named class would, while it has taken none of its loader's metadata.
    /// Those still check, since another thread may define the name meanwhile.
    fn refuse_early(&self, file: &ClassFile, supertypes: &Supertypes) -> Result<()> {
        let Some(superclass) = supertypes.superclass.filter(|_| self.hidden.is_none()) else { return Ok(()) };
        // SAFETY: the outline goes before the file does, and no check keeps its name.
        let name = unsafe { &*std::ptr::from_ref(file.name()) };
        // The checks look at no tables, so the superclass's stand in.
        let outline = Class {
            access: file.access & CLASS_FLAGS,
            module: self.loader.module_of(package_of(name)),
            superclass: Some(superclass),
            interfaces: supertypes.interfaces.clone(),
            ..Class::bare(superclass.dispatch, name, Kind::Reference, self.loader)
        };
        access_control::check_supertypes(&outline)?;
        drop(constraints::permit(self.loader, &outline)?);
        if !self.loader.is_boot() && self.loader.loaded(name).is_some() {
            return refuse_duplicate(&outline);
        }
        Ok(())
    }

    /// Whether the class lives as long as its loader.
    fn is_strong(&self) -> bool {
        self.hidden.as_ref().is_none_or(|hidden| hidden.is_strong) || !vm().options.flags.class_unloading.is_on()
    }

    fn lifespan(&self) -> Lifespan {
        if self.is_strong() && (self.loader.is_permanent() || !vm().options.flags.class_unloading.is_on()) {
            Lifespan::Permanent
        } else {
            Lifespan::WhileReachable
        }
    }

    /// Finishes the class and lets others see it, unless the loader has one of that name.
    fn publish(&self, nascent: Nascent) -> Result<Live<Class>> {
        let finish = |nascent: Nascent| nascent.finish(self.lifespan(), self.protection_domain);
        let class = match &self.hidden {
            None => match self.loader.record_new(nascent, finish)? {
                Recorded::New(class) => class,
                // Threads may race to load a class of the boot loader.
                Recorded::Duplicate { first, .. } if self.loader.is_boot() => return Ok(first),
                Recorded::Duplicate { refused, .. } => return refuse_duplicate(&refused),
            },
            Some(hidden) => {
                let class = finish(nascent);
                let host = hidden.nest_host.unwrap_or(class);
                class.keep_alive(host);
                class.nest_host.get_or_init(|| host);
                class.mirror().set(&known::CLASS_DATA, hidden.class_data);
                class
            }
        };
        // Until the loader holds it, the class lives by the handle to its mirror and by the classes that use it.
        if let Some(loader) = self.loader.object().filter(|_| self.is_strong()) {
            known::ADD_CLASS.call(args![loader, class])?;
            class.is_held_by_loader.store(true, Release);
        }
        statistics::note_loaded(&class, self.source);
        Ok(class)
    }

    fn parse(&self, bytes: &'static [u8]) -> Result<ClassFile<'static>> {
        let is_trusted = !self.loader.needs_verification();
        let mut file = match rjvm_classfile::parse_dialect(
            bytes,
            self.name.unwrap_or("<Unknown>"),
            is_trusted,
            release::dialect(),
        ) {
            Ok(file) => file,
            Err(ParseError::ClassFormat(message)) => throw!("ClassFormatError", "{message}"),
            Err(ParseError::UnsupportedClassVersion(message)) => throw!("UnsupportedClassVersionError", "{message}"),
            Err(ParseError::NoClassDefFound(message)) => throw!("NoClassDefFoundError", "{message}"),
        };
        let name = file.name();
        if let Some(expected) = self.name.filter(|&expected| expected != name && self.hidden.is_none()) {
            throw!("NoClassDefFoundError", "{expected} (wrong name: {name})");
        }
        if name.starts_with("java/") && !self.loader.is_privileged() && self.hidden.is_none() {
            throw!("SecurityException", "Prohibited package name: {}", package_of(name).replace('/', "."));
        }
        if self.hidden.is_some() {
            let unique = format!("{}+{:#018x}", self.name.unwrap_or(name), HIDDEN_NUMBER.fetch_add(0x400, Relaxed));
            file.constants.rename_class(file.this_class, unique);
        }
        Ok(file)
    }

    fn load_supertypes(&self, file: &ClassFile) -> Result<Supertypes> {
        let defining = &Thread::current().defining;
        let this = (file.name().to_owned(), self.loader);
        if defining.borrow().contains(&this) {
            throw!("ClassCircularityError", "{}", file.name());
        }
        defining.borrow_mut().push(this);
        let load = |index: u16| self.loader.load(file.constants.class_name(index).unwrap_or_default());
        let load_all = || {
            let interfaces = file.interfaces.iter().copied().map(load).collect::<Result<_>>()?;
            let superclass = if file.super_class == 0 { None } else { Some(load(file.super_class)?) };
            Ok(Supertypes { superclass, interfaces })
        };
        let loaded = load_all();
        defining.borrow_mut().pop();
        loaded
    }

    fn derive(
        &self,
        file: &'static ClassFile<'static>,
        Supertypes { superclass, interfaces }: Supertypes,
        vtable: &Vtable,
        metadata: &'static Metadata,
    ) -> Result<Nascent> {
        let is_boot = self.loader.is_boot();
        let is_interface = file.access & access::INTERFACE != 0;
        let class_name = file.name();

        let (fields, layout) =
            field::lay_out(file, superclass.as_ref().map(|superclass| &superclass.layout), &self.loader);
        let kind = shape_kind(superclass.as_deref(), is_boot.then_some(class_name));
        let mut references = layout.references.clone();
        if matches!(kind, ShapeKind::Reference(_)) {
            assert_eq!(references[0].start as usize, reference::REFERENT);
            references[0].start += 4;
        }
        let finalize = file.find(&file.methods, ("finalize", "()V"));
        let dispatch = Dispatch::new(
            Shape::new(kind, layout.end, metadata.keep_all(references.into_iter())).kept_in(metadata),
            if is_interface { Supertype::Interface } else { Supertype::Class },
            superclass.map(|superclass| superclass.dispatch),
            &interfaces.iter().map(|interface| interface.dispatch).collect::<Vec<_>>(),
            vtable.length,
            |dispatch| {
                let access = file.access & CLASS_FLAGS;
                let declared = file.inner_class_entry().map_or(access, |entry| entry.access);
                let modifiers = declared & !access::SUPER & 0x7fff;
                dispatch.description = Description { modifiers, access, is_interface, ..Description::default() };
                dispatch.is_final = file.access & access::FINAL != 0;
                dispatch.has_finalizer = match finalize.filter(|method| method.access & access::STATIC == 0) {
                    _ if vm().options.disables_finalization => false,
                    Some(method) => method.code.as_ref().is_none_or(|code| code.bytes.len() > 1),
                    None => superclass.is_some_and(|superclass| superclass.dispatch.has_finalizer),
                };
                dispatch.is_always_sampled = memory::sites::is_always_sampled(class_name, superclass.as_deref());
                dispatch.needs_finalizer = dispatch.has_finalizer || dispatch.is_always_sampled;
            },
        );

        let links = Link::table(file.constants.count_to_last_resolvable(), metadata);
        let methods = file.methods.iter().zip(&vtable.slots).map(|(member, slots): (&'static Member, _)| {
            let (name, descriptor) = file.signature_of(member);
            let body = if is_boot {
                (events::upper_floors().method_body)(class_name, name, descriptor)
            } else {
                Body::Ordinary
            };
            Method::declared(dispatch, file, member, links, slots.first().copied(), body)
        });
        let methods = metadata.keep_all(methods);
        if let Some(superclass) = superclass {
            vtable::inherit(dispatch, &superclass);
        }
        for (method, slots) in methods.iter().zip(&vtable.slots) {
            for &slot in slots.iter() {
                if let Some(overridden) = dispatch.set_virtual_method(slot, &method.code) {
                    vm().engine.note_override(overridden);
                }
            }
        }

        let mut all_interfaces = superclass.map_or(Vec::new(), |superclass| superclass.all_interfaces.to_vec());
        for &interface in interfaces.iter().flat_map(|direct| direct.all_interfaces.iter().chain([direct])) {
            if !all_interfaces.contains(&interface) {
                all_interfaces.push(interface);
            }
        }
        let class = Class {
            is_hidden: self.hidden.is_some(),
            module: self.loader.module_of(package_of(class_name)),
            superclass,
            interfaces,
            all_interfaces: all_interfaces.into(),
            all_fields: metadata.keep_all(fields.into_iter().map(|field| field.finish(dispatch))).into(),
            methods: methods.into(),
            file: Some(file),
            links,
            layout,
            ..Class::bare(dispatch, class_name, Kind::Reference, self.loader)
        };
        access_control::check_supertypes(&class)?;
        Nascent::new(class)
    }
}

fn refuse_duplicate<T>(class: &Class) -> Result<T> {
    throw!(
        "LinkageError",
        "loader {} attempted duplicate {} definition for {class}. ({})",
        class.loader,
        access_control::kind_of(class),
        access_control::locate_with_parent(class)
    )
}

impl Class {
    /// A class with no members and no supertypes.
    pub(super) fn bare(dispatch: &'static Dispatch, name: &'static str, kind: Kind, loader: Live<Loader>) -> Class {
        Class {
            dispatch,
            name,
            kind,
            access: dispatch.description.access,
            is_hidden: false,
            loader,
            module: Some(super::module::java_base()),
            superclass: None,
            interfaces: Box::default(),
            all_interfaces: Box::default(),
            component: None,
            all_fields: Live::from(&[][..]),
            methods: Live::from(&[][..]),
            file: None,
            links: &[],
            resolutions: Default::default(),
            layout: field::Layout::starting_at(0, 0),
            initialization: Default::default(),
            is_held_by_loader: false.into(),
            array: OnceLock::new(),
            nest_host: OnceLock::new(),
            late_stores: OnceLock::new(),
            history: OnceLock::new(),
        }
    }
}

fn shape_kind(superclass: Option<&Class>, boot_name: Option<&str>) -> ShapeKind {
    match boot_name {
        Some("java/lang/Class") => ShapeKind::Mirror,
        Some("java/lang/ref/SoftReference") => ShapeKind::Reference(Strength::Soft),
        Some("java/lang/ref/WeakReference") => ShapeKind::Reference(Strength::Weak),
        Some("java/lang/ref/FinalReference") => ShapeKind::Reference(Strength::Final),
        Some("java/lang/ref/PhantomReference") => ShapeKind::Reference(Strength::Phantom),
        _ => superclass.map_or(ShapeKind::Instance, |superclass| superclass.dispatch.shape.kind),
    }
}

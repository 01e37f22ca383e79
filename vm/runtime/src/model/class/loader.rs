//! Class loaders: finding a class by name (JVMS 5.3).

use std::collections::hash_map::Entry;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::metadata::{Metadata, PERMANENT};

use super::define::Definition;
use super::module::{self, Module, Package};
use super::search_path::SearchPath;
use super::{constraints, package_of};
use crate::base::vm::vm;
use crate::model::class::{Class, Nascent};
use crate::model::exception::{self, Result};
use crate::model::handle::{Global, Handle};
use crate::model::live::Live;
use crate::model::thread::monitor::Locked;
use crate::model::{known, string};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Role {
    Boot,
    Platform,
    Application,
    /// Defines reflection's generated accessors.
    Accessor,
    Custom,
}

pub struct Loader {
    role: Role,
    object: Option<Global>,
    pub(super) metadata: &'static Metadata,
    /// As error messages name it.
    description: String,
    /// The classes that it has defined or been asked for.
    classes: RwLock<HashMap<&'static str, Live<Class>>>,
    pub(super) modules: Mutex<Vec<Live<Module>>>,
    /// The packages of its named modules.
    pub(super) packages: RwLock<HashMap<String, Package>>,
}

pub(super) enum Recorded {
    New(Live<Class>),
    Duplicate { first: Live<Class>, refused: Nascent },
}

/// How the source of a class from the JDK's image begins.
pub(super) const JDK_SOURCE: &str = "jrt:/";

static BOOT: LazyLock<Loader> = LazyLock::new(|| Loader::new(Role::Boot, None, "'bootstrap'".into()));
/// Each is freed by `forget_unloaded`, which takes it from here.
static OTHERS: Mutex<Vec<&'static Loader>> = Mutex::new(Vec::new());

// SAFETY: `forget_unloaded` removes dead classes and modules from every loader's tables, which are locked.
unsafe impl Sync for Loader {}
// SAFETY: as above.
unsafe impl Send for Loader {}

impl PartialEq for Loader {
    fn eq(&self, other: &Loader) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Display for Loader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl Loader {
    fn new(role: Role, object: Option<Global>, description: String) -> Loader {
        let metadata = if role <= Role::Application { &PERMANENT } else { Metadata::create() };
        Loader {
            role,
            object,
            metadata,
            description,
            classes: RwLock::default(),
            modules: Mutex::default(),
            packages: RwLock::default(),
        }
    }

    pub fn boot() -> Live<Loader> {
        Live::from(&*BOOT)
    }

    /// The VM's record of a `ClassLoader`.
    pub fn of(object: Option<Handle>) -> Live<Loader> {
        let Some(object) = object else { return Loader::boot() };
        // SAFETY: the hidden field holds zero or a leaked record.
        let existing =
            || unsafe { (object.get(&known::LOADER_RECORD) as *const Loader).as_ref().map(|loader| Live::new(loader)) };
        existing().unwrap_or_else(|| {
            let mut others = OTHERS.lock();
            existing().unwrap_or_else(|| {
                let role = match object.class().name {
                    _ if !object.class().loader.is_boot() => Role::Custom,
                    known::PLATFORM_LOADER => Role::Platform,
                    known::APPLICATION_LOADER => Role::Application,
                    known::ACCESSOR_LOADER => Role::Accessor,
                    _ => Role::Custom,
                };
                let description =
                    object.get(&known::LOADER_NAME_AND_ID).map_or_else(|| object.class().to_string(), string::to_rust);
                let loader = &*Box::leak(Box::new(Loader::new(role, Some(Global::weak(object)), description)));
                object.set(&known::LOADER_RECORD, std::ptr::from_ref(loader) as i64);
                others.push(loader);
                // SAFETY: the record lasts as long as the object, which has a handle.
                unsafe { Live::new(loader) }
            })
        })
    }

    pub fn object(&self) -> Option<Handle> {
        self.object.as_ref()?.get()
    }

    pub fn is_boot(&self) -> bool {
        self.role == Role::Boot
    }

    /// Whether its classes are the JDK's own.
    pub fn is_privileged(&self) -> bool {
        self.role <= Role::Platform
    }

    pub fn is_permanent(&self) -> bool {
        self.role <= Role::Application
    }

    /// The bytes of the chunks of metadata that it alone has. The JDK's loaders share theirs.
    pub fn own_chunk_bytes(&self) -> usize {
        if self.is_permanent() { 0 } else { self.metadata.chunk_bytes() }
    }

    pub fn is_dead(&self) -> bool {
        self.object.as_ref().is_some_and(Global::is_cleared)
    }

    pub fn defines_accessors(&self) -> bool {
        self.role == Role::Accessor
    }

    pub fn needs_verification(&self) -> bool {
        let flags = &vm().options.flags;
        match self.role {
            Role::Boot => flags.verify_local.is_on(),
            Role::Accessor => false,
            _ => flags.verify_remote.is_on() || flags.verify_local.is_on(),
        }
    }

    pub fn module_of(&self, package: &str) -> Option<Live<Module>> {
        if self.is_boot() && !module::is_java_base_defined() {
            return Some(module::java_base());
        }
        self.packages.read().get(package).map(|package| package.module)
    }

    /// A loader that is not parallel capable loads and defines under its own monitor.
    pub fn lock_unless_parallel(&self) -> Result<Option<Locked>> {
        Ok(self.object().filter(|object| object.get(&known::LOADER_LOCK_MAP).is_none()).map(Locked::new))
    }

    /// The class that it has defined or been asked for under this name.
    pub fn loaded(&self, name: &str) -> Option<Live<Class>> {
        let class = self.classes.read().get(name).copied()?;
        Some(self.hold(class))
    }

    /// The same, for a thread that holds up no collection: only a class that lives as long as the loader.
    pub fn lasting_class(&self, name: &str) -> Option<Live<Class>> {
        self.classes.read().get(name).copied().filter(|class| class.lives_by(self))
    }

    /// Keeps a class of its table alive for the current scope. Nothing else need be keeping one that it delegated for.
    fn hold(&self, class: Live<Class>) -> Live<Class> {
        if !class.lives_by(self) {
            class.mirror();
        }
        class
    }

    pub fn loaded_classes(&self) -> Vec<Live<Class>> {
        self.classes.read().values().map(|&class| self.hold(class)).collect()
    }
}

impl Live<Loader> {
    /// Makes another loader's class this one's class of that name, unless it has one. Returns the one it has.
    pub fn record(self, class: Live<Class>) -> Result<Live<Class>> {
        let _permit = constraints::permit(self, &class)?;
        let first = *self.classes.write().entry(class.name).or_insert(class);
        Ok(self.hold(first))
    }

    /// Finishes a class and makes it this loader's class of that name, in one step, unless it has one.
    pub(super) fn record_new(self, class: Nascent, finish: impl FnOnce(Nascent) -> Live<Class>) -> Result<Recorded> {
        let _permit = constraints::permit(self, &class)?;
        Ok(match self.classes.write().entry(class.name) {
            Entry::Occupied(first) => Recorded::Duplicate { first: *first.get(), refused: class },
            Entry::Vacant(place) => Recorded::New(*place.insert(finish(class))),
        })
    }

    /// The class or array class of this name. A loader's `ClassNotFoundException` stays pending.
    pub fn find(self, name: &str) -> Result<Option<Live<Class>>> {
        if let Some(component) = name.strip_prefix('[') {
            let component = match component.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')) {
                Some(element) if !element.starts_with('[') => self.find(element)?,
                _ if component.starts_with('[') && !name.starts_with(&"[".repeat(256)) => self.find(component)?,
                _ => Kind::PRIMITIVES
                    .into_iter()
                    .find(|kind| component.chars().eq([kind.letter()]))
                    .map(Class::primitive),
            };
            return component.map(Live::array).transpose();
        }
        match (self.loaded(name), self.object()) {
            (Some(class), _) => Ok(Some(class)),
            (None, None) => load_for_boot(name),
            (None, Some(object)) if self.defines_accessors() => {
                Loader::of(object.get(&known::LOADER_PARENT)).find(name)
            }
            (None, Some(object)) => self.delegate(object, name),
        }
    }

    fn delegate(self, object: Handle, name: &str) -> Result<Option<Live<Class>>> {
        let _lock = self.lock_unless_parallel()?;
        if let Some(class) = self.loaded(name) {
            return Ok(Some(class));
        }
        let found = known::LOAD_CLASS.call(args![object, string::new(&name.replace('/', "."))?])?.object();
        found
            .map(Handle::as_class)
            .filter(|class| class.name == name && !class.is_primitive())
            .map(|class| self.record(class))
            .transpose()
    }

    /// As [`Loader::find`], but a class that isn't found is a `NoClassDefFoundError`.
    pub fn load(self, name: &str) -> Result<Live<Class>> {
        let cause = match self.find(name) {
            Ok(Some(class)) => return Ok(class),
            Err(thrown) if !exception::pending_is("java/lang/ClassNotFoundException") => return Err(thrown),
            _ => exception::take(),
        };
        Err(exception::with_cause(exception::raise("NoClassDefFoundError", Some(name)), cause))
    }

    /// The type that a field descriptor, or `V`, names.
    pub fn load_type(self, descriptor: &str) -> Result<Live<Class>> {
        match Kind::of(descriptor) {
            Kind::Reference => {
                self.load(descriptor.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')).unwrap_or(descriptor))
            }
            primitive => Ok(Class::primitive(primitive)),
        }
    }
}

/// `-Xbootclasspath/a`, and then what agents add.
static APPENDED: LazyLock<RwLock<SearchPath>> =
    LazyLock::new(|| RwLock::new(SearchPath::new(&vm().options.boot_class_path)));

pub fn append_to_boot_path(entry: &Path) {
    APPENDED.write().add(entry);
}

pub fn appended_boot_path() -> Vec<PathBuf> {
    APPENDED.read().entries()
}

fn load_for_boot(name: &str) -> Result<Option<Live<Class>>> {
    static PATCHES: LazyLock<HashMap<&str, SearchPath>> = LazyLock::new(|| {
        vm().options.module_patches.iter().map(|(module, path)| (&**module, SearchPath::new(path))).collect()
    });
    let file = format!("{name}.class");
    let found = match BOOT.module_of(package_of(name)) {
        Some(module) => PATCHES.get(&*module.name).and_then(|patch| patch.read(&file)).or_else(|| {
            vm().jdk.image.resource(&module.name, &file).map(|bytes| (bytes, format!("{JDK_SOURCE}{}", module.name)))
        }),
        None => {
            APPENDED.read().read(&file).inspect(|(_, source)| module::note_appended_package(package_of(name), source))
        }
    };
    let Some((bytes, source)) = found else { return Ok(None) };
    Definition { loader: Loader::boot(), name: Some(name), protection_domain: None, source: &source, hidden: None }
        .define(bytes)
        .map(Some)
}

/// Forgets the classes and loaders that a collection found dead, and gives up their memory.
pub fn forget_unloaded() {
    let mut loaders = OTHERS.lock();
    loaders.iter().for_each(|loader| loader.classes.write().retain(|_, class| !class.is_unloaded()));
    constraints::forget_unloaded();
    super::unloading::release_hidden();
    let (dead, live): (Vec<_>, Vec<_>) = loaders.iter().copied().chain([&*BOOT]).partition(|loader| loader.is_dead());
    module::release(&dead, &live);
    for dead in loaders.extract_if(.., |loader| loader.is_dead() && !loader.is_permanent()) {
        // SAFETY: each class's mirror refers to the loader, so all are dead, and forgotten above.
        unsafe {
            super::unloading::release(dead.metadata);
            drop(Box::from_raw(std::ptr::from_ref(dead).cast_mut()));
        }
    }
}

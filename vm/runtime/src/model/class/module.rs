//! Named modules: what each reads and exports, as the class library tells the VM.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::model::class::{Class, Loader};
use crate::model::exception::Result;
use crate::model::handle::{Global, Handle};
use crate::model::live::Live;
use crate::model::{known, memory, string};

pub struct Module {
    pub name: String,
    pub definition: OnceLock<ModuleDefinition>,
    reads: Mutex<Audience>,
    is_transformed: AtomicBool,
}

pub struct ModuleDefinition {
    object: Global,
    pub version: Option<String>,
    pub location: Option<String>,
    is_open: bool,
}

pub struct Package {
    pub module: Live<Module>,
    exported_to: Mutex<Audience>,
}

/// A set of modules. The VM doesn't tell one unnamed module from another.
#[derive(Default)]
struct Audience {
    everyone: bool,
    unnamed: bool,
    named: Vec<Live<Module>>,
}

/// Whom a module comes to read, or a package is exported to.
#[derive(Clone, Copy)]
pub enum Target {
    Everyone,
    /// `None` is every unnamed module.
    Module(Option<Live<Module>>),
}

impl Audience {
    fn add(&mut self, target: Target) {
        match target {
            Target::Everyone => self.everyone = true,
            Target::Module(None) => self.unnamed = true,
            Target::Module(Some(module)) if self.contains(Some(module)) => {}
            Target::Module(Some(module)) => self.named.push(module),
        }
    }

    fn contains(&self, module: Option<Live<Module>>) -> bool {
        self.everyone || module.map_or(self.unnamed, |module| self.named.contains(&module))
    }
}

// SAFETY: `release` removes dead modules from every audience, which is locked.
unsafe impl Send for Audience {}

impl PartialEq for Module {
    fn eq(&self, other: &Module) -> bool {
        std::ptr::eq(self, other)
    }
}

static JAVA_BASE: LazyLock<Module> = LazyLock::new(|| Module::new("java.base".into()));
static BOOT_UNNAMED: OnceLock<Global> = OnceLock::new();
/// The packages found on the appended boot class path, with their entries of it.
static APPENDED_PACKAGES: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);

pub fn java_base() -> Live<Module> {
    Live::from(&*JAVA_BASE)
}

pub fn is_java_base_defined() -> bool {
    JAVA_BASE.definition.get().is_some()
}

pub fn set_boot_unnamed(object: Handle) {
    BOOT_UNNAMED.get_or_init(|| Global::strong(object));
}

pub fn note_appended_package(package: &str, source: &str) {
    APPENDED_PACKAGES.lock().entry(package.to_owned()).or_insert_with(|| source.to_owned());
}

/// The packages of which the boot loader has loaded a class from a file, with where that is.
pub fn boot_packages() -> HashMap<&'static str, String> {
    let mut packages = HashMap::default();
    for class in Loader::boot().loaded_classes() {
        if !packages.contains_key(class.package()) {
            let location = match class.module {
                Some(module) => module.definition.get().and_then(|definition| definition.location.clone()),
                None => APPENDED_PACKAGES.lock().get(class.package()).cloned(),
            };
            packages.extend(location.map(|location| (class.package(), location)));
        }
    }
    packages
}

/// Frees the modules of dead loaders, once the others have forgotten them.
pub(super) fn release(dead: &[&Loader], live: &[&Loader]) {
    let modules = dead.iter().flat_map(|loader| std::mem::take(&mut *loader.modules.lock()));
    let gone: HashSet<_> = modules.map(Live::address).collect();
    let forget = |audience: &Mutex<Audience>| audience.lock().named.retain(|&module| !gone.contains(&module.address()));
    for loader in live.iter().filter(|_| !gone.is_empty()) {
        loader.modules.lock().iter().for_each(|module| forget(&module.reads));
        loader.packages.read().values().for_each(|package| forget(&package.exported_to));
    }
    // SAFETY: a module's object and its classes refer to its loader, so all are dead.
    gone.into_iter().for_each(|module| drop(unsafe { Box::from_raw(module as *mut Module) }));
}

/// Refuses a module whose name or packages its loader already has, or may not have.
fn check_definition(loader: &Loader, name: &str, packages: &[String]) -> Result<()> {
    if name == JAVA_BASE.name && !loader.is_boot() {
        throw!("IllegalArgumentException", "Class loader must be the boot class loader");
    }
    if loader.modules.lock().iter().any(|module| module.name == name) {
        throw!("IllegalStateException", "Module {name} is already defined");
    }
    // The boot loader's modules are all defined before it has a class outside them.
    let classes = if loader.is_boot() { Vec::new() } else { loader.loaded_classes() };
    let is_unnamed = |class: &&Live<Class>| class.module.is_none() && *class.loader == *loader;
    let unnamed: HashSet<_> = classes.iter().filter(is_unnamed).map(|class| class.package()).collect();
    for package in packages {
        if (package == "java" || package.starts_with("java/")) && !loader.is_privileged() {
            throw!(
                "IllegalArgumentException",
                "Class loader (instance of): {loader} tried to define prohibited package name: {}",
                package.replace('/', ".")
            );
        }
        let owner = loader.packages.read().get(package).map(|known| known.module);
        let place = match owner {
            Some(owner) => format!("another module, {},", owner.name),
            None if unnamed.contains(package.as_str()) => "the unnamed module".into(),
            None => continue,
        };
        throw!(
            "IllegalStateException",
            "Package {package} for module {name} is already in {place} defined to the class loader"
        );
    }
    Ok(())
}

impl Module {
    fn new(name: String) -> Module {
        Module { name, definition: OnceLock::new(), reads: Mutex::default(), is_transformed: false.into() }
    }

    /// `None` for an unnamed module.
    pub fn of(object: Handle) -> Option<Live<Module>> {
        // SAFETY: the hidden field holds zero or a leaked record.
        unsafe { (object.get(&known::MODULE_RECORD) as *const Module).as_ref().map(|module| Live::new(module)) }
    }

    /// `packages` have slashes.
    pub fn define(
        object: Handle,
        is_open: bool,
        version: Option<String>,
        location: Option<String>,
        packages: Vec<String>,
    ) -> Result<()> {
        let Some(name) = object.get(&known::MODULE_NAME).map(string::to_rust) else {
            throw!("IllegalArgumentException", "Module name cannot be null")
        };
        let loader = Loader::of(object.get(&known::MODULE_LOADER));
        let is_base = name == JAVA_BASE.name && loader.is_boot();
        check_definition(&loader, &name, &packages)?;
        let module = if is_base { java_base() } else { Live::from(&*Box::leak(Box::new(Module::new(name)))) };
        loader.modules.lock().push(module);
        object.set(&known::MODULE_RECORD, module.address() as i64);
        loader
            .packages
            .write()
            .extend(packages.into_iter().map(|name| (name, Package { module, exported_to: Mutex::default() })));
        // A custom loader keeps its own modules, and must be able to die with them.
        let held = if loader.is_permanent() { Global::strong(object) } else { Global::weak(object) };
        if let Some(loader) = loader.object().filter(|_| !loader.is_permanent()) {
            memory::array_of(known::OBJECT.get(), &[Some(object), loader.get(&known::LOADER_MODULES)], |&link| {
                Ok(link)
            })
            .map(|chain| loader.set(&known::LOADER_MODULES, chain))?;
        }
        module.definition.get_or_init(|| ModuleDefinition { object: held, version, location, is_open });
        if is_base {
            Class::all().for_each(|class| class.mirror().set(&known::CLASS_MODULE, object));
        }
        Ok(())
    }

    /// As in `java.base@17.0.15`.
    pub fn versioned_name(&self) -> String {
        let version = self.definition.get().and_then(|definition| definition.version.as_ref());
        version.map_or_else(|| self.name.clone(), |version| format!("{}@{version}", self.name))
    }

    /// Its `java.lang.Module`.
    pub fn object(&self) -> Option<Handle> {
        self.definition.get()?.object.get()
    }

    /// An agent has changed one of its classes. Says whether that is the first.
    pub fn note_transformed(&self) -> bool {
        !self.is_transformed.swap(true, Relaxed)
    }

    pub fn add_reads(&self, target: Target) {
        self.reads.lock().add(target);
    }

    pub fn reads(&self, other: Option<Live<Module>>) -> bool {
        other == Some(java_base()) || self.reads.lock().contains(other)
    }

    pub fn add_export(object: Handle, package: &str, target: Target) -> Result<()> {
        let Some(module) = Module::of(object) else { return Ok(()) };
        let loader = Loader::of(object.get(&known::MODULE_LOADER));
        let packages = loader.packages.read();
        let added = packages
            .get(package)
            .filter(|found| found.module == module)
            .map(|found| found.exported_to.lock().add(target));
        drop(packages);
        if added.is_none() {
            throw!("IllegalArgumentException", "Package {package} not found in from_module {}", module.name);
        }
        Ok(())
    }
}

impl Class {
    pub fn module_object(&self) -> Option<Handle> {
        match (self.module, self.loader.object()) {
            (Some(module), _) => module.definition.get()?.object.get(),
            (None, Some(loader)) => loader.get(&known::LOADER_UNNAMED_MODULE),
            (None, None) => BOOT_UNNAMED.get()?.get(),
        }
    }

    pub fn is_exported_to(&self, reader: Option<Live<Module>>) -> bool {
        self.module.is_none_or(|module| module.definition.get().is_none_or(|definition| definition.is_open))
            || self
                .loader
                .packages
                .read()
                .get(self.package())
                .is_some_and(|package| package.exported_to.lock().contains(reader))
    }
}

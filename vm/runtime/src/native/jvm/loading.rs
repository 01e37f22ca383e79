//! Finding and defining classes, assertion settings, and native libraries.

use std::ffi::{CStr, c_char};

use rjvm_classfile::descriptor::Kind;

use crate::base::library::Library;
use crate::base::vm::vm;
use crate::model::class::define::{Definition, Hidden};
use crate::model::class::{Class, Loader, access_control, module};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::scope::scope;
use crate::model::{known, memory, release, string};
use crate::native::boundary::{Buffer, Entered, Name, Object, Unused};

exports!(
    fn JVM_FindPrimitiveClass(name: Name) -> Result<Live<Class>> {
        let found = Kind::PRIMITIVES.into_iter().chain([Kind::Void]).find(|kind| kind.keyword() == &*name);
        let Some(kind) = found else { throw!("ClassNotFoundException", "{}", &*name) };
        Ok(Class::primitive(kind))
    }

    fn JVM_FindClassFromBootLoader(name: Name) -> Result<Option<Live<Class>>> {
        Loader::boot().find(&name)
    }

    fn JVM_FindClassFromCaller(name: Name, initialize: bool, loader: Live<Loader>) -> Result<Live<Class>> {
        let Some(class) = loader.find(&name)? else { throw!("ClassNotFoundException", "{}", &*name) };
        if initialize { class.initialize().map(|()| class) } else { Ok(class) }
    }

    fn JVM_FindLoadedClass(loader: Live<Loader>, name: Option<String>) -> Result<Option<Live<Class>>> {
        Ok(name.and_then(|name| loader.loaded(&name.replace('.', "/"))))
    }

    fn JVM_DefineClassWithSource(
        name: Option<Name>,
        loader: Live<Loader>,
        bytes: Buffer<u8>,
        length: i32,
        protection_domain: Object,
        source: Option<Name>,
    ) -> Result<Live<Class>> {
        let source = source.as_deref().unwrap_or("__JVM_DefineClass__");
        // SAFETY: the caller gives the buffer's length.
        let bytes = unsafe { bytes.slice(length as usize) }.to_vec();
        Definition { loader, name: name.as_deref(), protection_domain, source, hidden: None }.define(bytes)
    }

    fn JVM_LookupDefineClass(
        lookup: Live<Class>,
        name: Option<Name>,
        bytes: Buffer<u8>,
        length: i32,
        protection_domain: Object,
        initialize: bool,
        flags: i32,
        class_data: Object,
    ) -> Result<Live<Class>> {
        let [is_nestmate, is_hidden, is_strong] = [1, 2, 4].map(|flag| flags & flag != 0);
        let hidden = is_hidden.then_some(Hidden {
            nest_host: is_nestmate.then(|| lookup.nest_host()).transpose()?,
            is_strong,
            class_data,
        });
        // SAFETY: the caller gives the buffer's length.
        let bytes = unsafe { bytes.slice(length as usize) }.to_vec();
        let source = lookup.to_string();
        let class =
            Definition { loader: lookup.loader, name: name.as_deref(), protection_domain, source: &source, hidden }
                .define(bytes)?;
        if !access_control::share_package(&lookup, &class) {
            throw!("IllegalArgumentException", "Lookup class and defined class are in different packages");
        }
        if initialize { class.initialize() } else { class.link() }.map(|()| class)
    }

    fn JVM_GetClassFileVersion(class: Live<Class>) -> Result<i32> {
        let version =
            |file: &rjvm_classfile::ClassFile| i32::from(file.minor_version) << 16 | i32::from(file.major_version);
        Ok(class.element().file.map_or(release::dialect().newest.into(), version))
    }

    fn JVM_GetSystemPackage(name: String) -> Result<Object> {
        string::optional(module::boot_packages().get(&*name).map(String::as_str))
    }

    fn JVM_GetSystemPackages() -> Result<Handle> {
        string::array(&Vec::from_iter(module::boot_packages().into_keys()))
    }

    fn JVM_DesiredAssertionStatus(_: Unused, class: Live<Class>) -> Result<bool> {
        Ok(class.file.is_some() && vm().options.assertions.enabled_for(&class.to_string(), class.loader.is_boot()))
    }

    fn JVM_AssertionStatusDirectives() -> Result<Handle> {
        let (assertions, directives) = (&vm().options.assertions, known::ASSERTION_DIRECTIVES.load()?.instantiate()?);
        for (list, names, settings) in [
            (&assertions.classes, &known::DIRECTIVES_CLASSES, &known::DIRECTIVES_CLASS_ENABLED),
            (&assertions.packages, &known::DIRECTIVES_PACKAGES, &known::DIRECTIVES_PACKAGE_ENABLED),
        ] {
            directives.set(names, memory::array_of(known::STRING.get(), list, |(name, _)| string::new(name))?);
            directives.set(settings, memory::array_of(Class::primitive(Kind::Boolean), list, |&(_, is_on)| Ok(is_on))?);
        }
        directives.set(&known::DIRECTIVES_DEFAULT, assertions.for_user_classes);
        Ok(directives)
    }
);

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_LoadLibrary(path: *const c_char, throws: u8) -> usize {
    // SAFETY: the path is a C string.
    let path = unsafe { CStr::from_ptr(path) };
    Library::open(path).map(|library| library.0).unwrap_or_else(|error| {
        if throws != 0 {
            let (_entered, message) = (Entered::new(), format!("{}: {error}", path.to_string_lossy()));
            scope(|| exception::raise("UnsatisfiedLinkError", Some(&message)));
        }
        0
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_UnloadLibrary(library: Library) {
    // SAFETY: the handle is from `JVM_LoadLibrary`.
    unsafe { libc::dlclose(library.0 as _) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindLibraryEntry(library: Library, name: *const c_char) -> usize {
    // SAFETY: the name is a C string.
    library.symbol(unsafe { CStr::from_ptr(name) }).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsSupportedJNIVersion(version: i32) -> bool {
    crate::native::jni::is_supported_version(version)
}

/// For an image whose classes are compressed.
#[unsafe(no_mangle)]
extern "C" fn JVM_LoadZipLibrary() -> usize {
    vm().jdk.library("libzip.so").map_or(0, |library| library.0)
}

answers!(0: JVM_IsStaticallyLinked);
// Class data sharing is off, as under `-Xshare:off`: each of these says no, or has nothing to do.
answers!(0:
    JVM_IsSharingEnabled JVM_IsCDSDumpingEnabled JVM_IsDumpingClassList JVM_GetRandomSeedForDumping
    JVM_InitializeFromArchive JVM_DefineArchivedModules JVM_LogLambdaFormInvoker JVM_GetCDSConfigStatus
    JVM_LookupLambdaProxyClassFromArchive JVM_RegisterLambdaProxyClassForArchiving JVM_NeedsClassInitBarrierForCDS
);

exports!(
    fn JVM_DumpClassListToFile() -> Result<()> {
        throw!("UnsupportedOperationException", "rjava does not support class data sharing")
    }

    fn JVM_DumpDynamicArchive() -> Result<()> {
        throw!("UnsupportedOperationException", "rjava does not support class data sharing")
    }
);

//! The system properties that the VM supplies.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::base::vm::{VM_NAME, vm};

/// The JDK's version and then rjava's, in a form that `Runtime.Version` parses.
pub fn vm_version() -> String {
    format!("{}+0-rjava-{}", vm().jdk.version, env!("CARGO_PKG_VERSION"))
}

/// As the command line has it.
pub fn given(key: &str) -> Option<String> {
    vm().options.properties.iter().rfind(|(known, _)| known == key).map(|(_, value)| value.to_string_lossy().into())
}

/// What the VM tells the class library of itself, and then the command line's properties.
pub fn all(appended_boot_path: &[PathBuf]) -> Vec<(String, OsString)> {
    let (vm, flags) = (vm(), &vm().options.flags);
    let inherited = std::env::var("LD_LIBRARY_PATH").map_or(String::new(), |path| path + ":");
    let multiarch = "/usr/lib/x86_64-linux-gnu/jni:/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/usr/lib/jni";
    let mode = match (flags.use_compiler.is_on(), flags.compile_threshold.is_on()) {
        (false, _) => "interpreted mode",
        (true, false) => "compiled mode",
        (true, true) => "mixed mode",
    };
    let mut properties: Vec<(&str, OsString)> = vec![
        ("java.home", vm.jdk.home.clone().into()),
        ("sun.boot.library.path", vm.jdk.home.join("lib").into()),
        (
            "java.library.path",
            format!("{inherited}/usr/java/packages/lib:{multiarch}:/usr/lib64:/lib64:/lib:/usr/lib").into(),
        ),
        ("java.class.path", "".into()),
        ("java.vm.specification.name", "Java Virtual Machine Specification".into()),
        ("java.vm.specification.vendor", "Oracle Corporation".into()),
        ("java.vm.specification.version", (vm.jdk.release as u32).to_string().into()),
        ("java.vm.name", VM_NAME.into()),
        ("java.vm.vendor", "rjvm".into()),
        ("java.vm.version", vm_version().into()),
        ("java.vm.info", mode.into()),
        ("java.vm.compressedOopsMode", reference_mode().into()),
        ("jdk.debug", "release".into()),
    ];
    properties.extend(flags.use_compiler.is_on().then(|| ("sun.management.compiler", "rjava tiered compilers".into())));
    for (key, flag) in [
        ("sun.nio.MaxDirectMemorySize", &flags.max_direct_memory_size),
        ("java.lang.Integer.IntegerCache.high", &flags.auto_box_cache_max),
    ] {
        properties.extend(flag.is_given().then(|| (key, flag.text().into())));
    }
    let appended = std::env::join_paths(appended_boot_path).ok().filter(|path| !path.is_empty());
    properties.extend(appended.map(|path| ("jdk.boot.class.path.append", path)));
    let is_fixed = |key: &str| {
        matches!(
            key,
            "java.vm.name" | "java.vm.version" | "java.vm.vendor" | "jdk.debug" | "sun.nio.MaxDirectMemorySize"
        ) || key.starts_with("java.vm.specification.")
    };
    let given = vm.options.properties.iter().filter(|(key, _)| !is_fixed(key)).cloned();
    properties.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(given).collect()
}

/// HotSpot's name for how references are compressed.
pub fn reference_mode() -> &'static str {
    if rjvm_heap::object::shift() == 0 { "32-bit" } else { "Zero based" }
}

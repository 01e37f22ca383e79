//! What `java.lang.Module` tells the VM.

use crate::model::class::module::{self, Module, Target};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::string;
use crate::native::boundary::Object;

fn export(from: Handle, package: String, target: Target) -> Result<()> {
    Module::add_export(from, &package.replace('.', "/"), target)
}

exports!(
    fn JVM_DefineModule(
        object: Handle,
        is_open: bool,
        version: Option<String>,
        location: Option<String>,
        packages: Object,
    ) -> Result<()> {
        let names = packages.into_iter().flat_map(Handle::objects).map(|name| string::to_rust(name).replace('.', "/"));
        Module::define(object, is_open, version, location, names.collect())
    }

    fn JVM_SetBootLoaderUnnamedModule(object: Handle) -> Result<()> {
        module::set_boot_unnamed(object);
        Ok(())
    }

    fn JVM_AddReadsModule(from: Handle, to: Object) -> Result<()> {
        Module::of(from).into_iter().for_each(|from| from.add_reads(Target::Module(to.and_then(Module::of))));
        Ok(())
    }

    fn JVM_AddModuleExports(from: Handle, package: String, to: Handle) -> Result<()> {
        export(from, package, Target::Module(Module::of(to)))
    }

    fn JVM_AddModuleExportsToAll(from: Handle, package: String) -> Result<()> {
        export(from, package, Target::Everyone)
    }

    fn JVM_AddModuleExportsToAllUnnamed(from: Handle, package: String) -> Result<()> {
        export(from, package, Target::Module(None))
    }
);

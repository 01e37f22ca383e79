//! Access control (JVMS 5.4.4), and what a class may extend.

use rjvm_classfile::access;

use crate::base::stage;
use crate::model::class::{Class, Loader, resolution};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::{known, release};

pub fn kind_of(class: &Class) -> &'static str {
    match class.access {
        flags if flags & access::INTERFACE != 0 => "interface",
        flags if flags & access::ABSTRACT != 0 && !class.is_array() => "abstract class",
        _ => "class",
    }
}

fn module_name(class: &Class) -> String {
    class.module.map_or("unnamed module".into(), |module| format!("module {}", module.name))
}

/// A class's module and loader, as error messages give them.
pub fn locate(class: &Class) -> String {
    format!("{class} is in {} of loader {}", module_name(class), class.loader)
}

/// The same, for errors that turn on how loaders delegate.
pub fn locate_with_parent(class: &Class) -> String {
    match class.loader.object().filter(|_| !class.loader.is_permanent()) {
        Some(loader) => format!("{}, parent loader {}", locate(class), Loader::of(loader.get(&known::LOADER_PARENT))),
        None => locate(class),
    }
}

pub fn locate_both(first: &Class, second: &Class) -> String {
    if first.module == second.module && first.loader == second.loader {
        format!("{first} and {second} are in {} of loader {}", module_name(first), first.loader)
    } else {
        format!("{}; {}", locate(first), locate(second))
    }
}

pub fn share_package(first: &Class, second: &Class) -> bool {
    first.loader == second.loader && first.package() == second.package()
}

/// Why `accessor` may not name `target`, if it may not. Empty means that the class isn't public.
fn class_barrier(accessor: &Class, target: &Class) -> Option<String> {
    let target = target.element();
    if target.is_primitive() || share_package(accessor, target) || accessor.extends(known::MAGIC_ACCESSOR) {
        return None;
    }
    if target.access & access::PUBLIC == 0 {
        return Some(String::new());
    }
    if accessor.module == target.module || !stage::has_modules() {
        return None;
    }
    let name = |class: &Class| match class.module {
        Some(_) => module_name(class),
        None => format!("unnamed module @{:#x}", class.module_object().map_or(0, Handle::identity_hash)),
    };
    let is_unread = accessor.module.is_some_and(|module| !module.reads(target.module));
    (is_unread || !target.is_exported_to(accessor.module)).then(|| {
        let (ours, theirs) = (name(accessor), name(target));
        let why = match is_unread {
            true => format!("{ours} does not read {theirs}"),
            false => format!("{theirs} does not export {} to {ours}", target.package().replace('/', ".")),
        };
        format!("class {accessor} (in {ours}) cannot access class {target} (in {theirs}) because {why}")
    })
}

pub fn check_class(accessor: Live<Class>, target: &Class) -> Result<()> {
    match class_barrier(&accessor, target).as_deref() {
        None => Ok(()),
        Some("") => {
            let target = target.element();
            throw!(
                "IllegalAccessError",
                "failed to access class {target} from class {accessor} ({})",
                locate_both(target, &accessor)
            )
        }
        Some(why) => throw!("IllegalAccessError", "{why}"),
    }
}

pub fn check_supertypes(class: &Class) -> Result<()> {
    const ERROR: &str = "IncompatibleClassChangeError";
    let supertypes = class.superclass.iter().map(|&superclass| (superclass, false));
    for (supertype, is_implemented) in supertypes.chain(class.interfaces.iter().map(|&interface| (interface, true))) {
        if is_implemented && !supertype.is_interface() {
            throw!(
                ERROR,
                "class {class} can not implement {supertype}, because it is not an interface ({})",
                locate(&supertype)
            );
        }
        if !is_implemented && supertype.is_interface() {
            throw!(ERROR, "class {class} has interface {supertype} as super class");
        }
        if supertype.access & access::FINAL != 0 {
            throw!(ERROR, "class {class} cannot inherit from final class {supertype}");
        }
        if !permits(&supertype, class) {
            let verb = if is_implemented && !class.is_interface() {
                "implement"
            } else if is_implemented {
                "extend"
            } else {
                "inherit from"
            };
            let kind = if is_implemented { "interface" } else { "class" };
            let unlisted = release::unlisted_subclass(class, &supertype).filter(|_| !lists(&supertype, class));
            throw!(ERROR, "{}", unlisted.unwrap_or(format!("class {class} cannot {verb} sealed {kind} {supertype}")));
        }
        if supertype.extends(known::MAGIC_ACCESSOR) && !class.loader.is_boot() && !class.loader.defines_accessors() {
            throw!(
                "IllegalAccessError",
                "class {class} loaded by {} cannot access jdk/internal/reflect superclass {supertype}",
                class.loader
            );
        }
        let role = if is_implemented { "superinterface" } else { "superclass" };
        match class_barrier(class, &supertype).as_deref() {
            None => {}
            Some("") => {
                let quality = if kind_of(&supertype) == "abstract class" { "abstract " } else { "" };
                throw!(
                    "IllegalAccessError",
                    "class {class} cannot access its {quality}{role} {supertype} ({})",
                    locate_both(class, &supertype)
                )
            }
            Some(why) => throw!(
                "IllegalAccessError",
                "{role} {} failed: {why}",
                if is_implemented { "check" } else { "access check" }
            ),
        }
    }
    Ok(())
}

fn permitted_subclasses(supertype: &Class) -> Option<&'static [u16]> {
    supertype.file?.permitted_subclasses.as_deref()
}

fn lists(supertype: &Class, class: &Class) -> bool {
    permitted_subclasses(supertype)
        .into_iter()
        .flatten()
        .any(|&index| supertype.constants().class_name(index) == Some(class.name))
}

fn permits(supertype: &Class, class: &Class) -> bool {
    permitted_subclasses(supertype).is_none()
        || (supertype.module == class.module && supertype.loader == class.loader)
            && (class.access & access::PUBLIC != 0 || share_package(supertype, class))
            && lists(supertype, class)
}

/// Whether `accessor` may use a member of `holder` that it names through `named`.
pub fn can_access_member(accessor: Live<Class>, named: Live<Class>, holder: Live<Class>, flags: u16) -> Result<bool> {
    if flags & access::PUBLIC != 0 || accessor == holder {
        return Ok(true);
    }
    let is_related = || flags & access::STATIC != 0 || named.is_subtype_of(accessor) || accessor.is_subtype_of(named);
    let is_allowed = match flags {
        _ if flags & access::PRIVATE != 0 => {
            share_package(&accessor, &holder) && accessor.nest_host()? == holder.nest_host()?
        }
        _ if share_package(&accessor, &holder) => true,
        _ => flags & access::PROTECTED != 0 && accessor.is_subtype_of(holder) && is_related(),
    };
    Ok(is_allowed || accessor.extends(known::MAGIC_ACCESSOR))
}

impl Live<Class> {
    /// A class whose claim to a nest fails is its own host.
    pub fn nest_host(self) -> Result<Live<Class>> {
        if let Some(host) = self.nest_host.get() {
            return Ok(*host);
        }
        let host = self.claimed_host()?.unwrap_or(self);
        Ok(*self.nest_host.get_or_init(|| host))
    }

    /// Why it is not in the nest that it claims to be in, if it is not.
    pub fn nest_problem(self) -> Result<Option<String>> {
        Ok(if self.is_hidden { None } else { self.claimed_host()?.err() })
    }

    fn claimed_host(self) -> Result<Result<Live<Class>, String>> {
        let Some(index) = self.file.map(|file| file.nest_host).filter(|&index| index != 0) else { return Ok(Ok(self)) };
        let host = match resolution::class(self, index) {
            Ok(host) => host,
            Err(thrown) if exception::pending_is("java/lang/VirtualMachineError") => return Err(thrown),
            Err(_) => {
                let error = exception::take().expect("resolution has failed");
                let name = self.constants().class_name(index).unwrap_or_default();
                let (kind, detail) = (error.class(), exception::message_of(error).unwrap_or_default());
                return Ok(Err(format!("Nest host resolution of {self} with host {name} failed: {kind}: {detail}")));
            }
        };
        let is_this = |&index: &u16| host.constants().class_name(index) == Some(self.name);
        let why = match host.file {
            _ if !share_package(&host, &self) => "types are in different packages",
            None => "host is not an instance class",
            Some(file) if !file.nest_members.iter().any(is_this) => "current type is not listed as a nest member",
            Some(_) => return Ok(Ok(host)),
        };
        let (ours, theirs) = (self.loader, host.loader);
        Ok(Err(format!("Type {self} (loader: {ours}) is not a nest member of type {host} (loader: {theirs}): {why}")))
    }
}

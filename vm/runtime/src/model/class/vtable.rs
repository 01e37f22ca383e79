//! Which methods override which (JVMS 5.4.5), as entries of the virtual method table.
//!
//! Default methods aren't in the table: they are selected as interface calls are.

use rjvm_classfile::{ClassFile, access};
use rjvm_jit::Dispatch;
use smallvec::SmallVec;

use super::package_of;
use crate::model::class::{Class, Loader, Method};
use crate::model::exception::Result;
use crate::model::live::Live;

/// On HotSpot, a method of an older class file overrides no method that an inaccessible one has overridden.
const FIRST_TRANSITIVE_VERSION: u16 = 51;

pub fn inherit(dispatch: &Dispatch, superclass: &Class) {
    for (slot, method) in superclass.virtual_methods().enumerate() {
        dispatch.set_virtual_method(slot, method.engine_code());
    }
}

/// The plan of a class's table.
pub struct Vtable {
    pub length: usize,
    /// For each declared method, the entries that it takes. Calls of the method itself use the first.
    /// Package-private methods can make that more than one.
    pub slots: Vec<SmallVec<[usize; 2]>>,
}

/// The methods that have had an entry, from the superclass's upwards.
fn occupants(superclass: Option<Live<Class>>, slot: usize) -> impl Iterator<Item = Live<Method>> {
    let classes = std::iter::successors(superclass, |class| class.superclass);
    classes.map_while(move |class| class.dispatch.virtual_method(slot)).map(Method::of)
}

impl Vtable {
    pub fn new(file: &ClassFile, superclass: Option<Live<Class>>, loader: &Loader) -> Result<Vtable> {
        let name = file.name();
        let inherited: Vec<_> = superclass.into_iter().flat_map(|superclass| superclass.virtual_methods()).collect();
        let mut vtable = Vtable { length: inherited.len(), slots: vec![Default::default(); file.methods.len()] };
        let text = |index| file.constants.utf8(index).unwrap_or_default();
        let is_open = |old: &Method| old.has(access::PUBLIC | access::PROTECTED);
        let shares_package = |old: &Method| *old.class().loader == *loader && old.class().package() == package_of(name);
        let may_override = |old: &Method| is_open(old) || shares_package(old);

        for (member, slots) in file.methods.iter().zip(&mut vtable.slots) {
            let (method, descriptor) = (text(member.name), text(member.descriptor));
            if member.access & (access::STATIC | access::PRIVATE) != 0 || method.starts_with('<') {
                continue;
            }
            let is_same = |old: &Method| old.name == method && old.code.descriptor == descriptor;
            for (slot, old) in inherited.iter().enumerate().filter(|(_, old)| is_same(old)) {
                if may_override(old) && old.has(access::FINAL) {
                    let name = name.replace('/', ".");
                    throw!(
                        "IncompatibleClassChangeError",
                        "class {name} overrides final method {}.{method}{descriptor}",
                        old.class()
                    );
                }
                let is_transitive = file.major_version >= FIRST_TRANSITIVE_VERSION;
                if may_override(old) || (is_transitive && occupants(superclass, slot).any(|old| may_override(&old))) {
                    slots.push(slot);
                }
            }
            // A package-private method needs an entry that no other package can override.
            let suits = |&slot: &usize| {
                member.access & (access::PUBLIC | access::PROTECTED) != 0
                    || occupants(superclass, slot).all(|old| !is_open(&old) && shares_package(&old))
            };
            if file.access & access::INTERFACE != 0 {
                slots.clear();
            } else if let Some(own) = slots.iter().position(suits) {
                slots.swap(0, own);
            } else {
                slots.insert(0, vtable.length);
                vtable.length += 1;
            }
        }
        Ok(vtable)
    }
}

//! Loading constraints (JVMS 5.3.4): loaders that pass objects of a named class to each other must
//! agree on which class that is.

use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use rjvm_classfile::descriptor;

use super::access_control::{kind_of, locate_with_parent};
use crate::model::class::{Class, Loader, Method, selection};
use crate::model::exception::Result;
use crate::model::live::Live;

/// For each class name, the sets of loaders that must agree.
#[derive(Default)]
struct Constraints(HashMap<String, Vec<Vec<Live<Loader>>>>);

// SAFETY: `forget_unloaded` removes the loaders that have died.
unsafe impl Send for Constraints {}

static CONSTRAINTS: LazyLock<Mutex<Constraints>> = LazyLock::new(Mutex::default);

/// Makes two loaders agree on every class in a descriptor. Returns the name of one on which they
/// already differ.
pub fn impose(field_or_method: &str, first: Live<Loader>, second: Live<Loader>) -> Option<&str> {
    if first == second || first.defines_accessors() {
        return None;
    }
    let is_method = field_or_method.starts_with('(');
    let last = if is_method { descriptor::result(field_or_method) } else { field_or_method };
    let types = descriptor::parameters(if is_method { field_or_method } else { "" }).chain([last]);
    let names = types.filter_map(|descriptor| descriptor.trim_start_matches('[').strip_prefix('L')?.strip_suffix(';'));
    // Only the JDK's loaders can define these, so all agree on them.
    names.filter(|name| !name.starts_with("java/")).find(|name| !unite(name, first, second))
}

fn unite(name: &str, first: Live<Loader>, second: Live<Loader>) -> bool {
    let mut constraints = CONSTRAINTS.lock();
    let sets = constraints.0.entry(name.to_owned()).or_default();
    let is_affected = |set: &Vec<Live<Loader>>| set.contains(&first) || set.contains(&second);
    let mut united: Vec<_> = sets.iter().filter(|set| is_affected(set)).flatten().copied().collect();
    united.retain(|&loader| loader != first && loader != second);
    united.extend([first, second]);
    let mut loaded = united.iter().filter_map(|loader| loader.loaded(name));
    let agrees = loaded.next().is_none_or(|class| loaded.all(|other| other == class));
    if agrees {
        sets.retain(|set| !is_affected(set));
        sets.push(united);
    }
    agrees
}

/// Keeps the constraints as they are, while a loader takes a class.
pub struct Permit {
    _constraints: MutexGuard<'static, Constraints>,
}

/// Checks that `loader` may take `class` as its class of that name.
pub fn permit(loader: Live<Loader>, class: &Class) -> Result<Permit> {
    let constraints = CONSTRAINTS.lock();
    let rival = constraints.0.get(class.name).and_then(|sets| {
        let others = sets.iter().find(|set| set.contains(&loader))?.iter().filter(|&&other| other != loader);
        others.filter_map(|other| other.loaded(class.name)).find(|other| **other != *class)
    });
    let Some(rival) = rival.filter(|_| loader.loaded(class.name).is_none()) else {
        return Ok(Permit { _constraints: constraints });
    };
    drop(constraints);
    throw!(
        "LinkageError",
        "loader constraint violation: loader {loader} wants to load {} {class}. A different {} with the same name was previously loaded by {}. ({})",
        kind_of(class),
        kind_of(&rival),
        rival.loader,
        locate_with_parent(&rival)
    )
}

/// Imposes the constraints of a class's overriding methods (JVMS 5.4.2).
pub fn check_overrides(class: Live<Class>) -> Result<()> {
    let inherited = class.superclass.into_iter().flat_map(|superclass| superclass.virtual_methods());
    let overridden = inherited.zip(class.virtual_methods());
    let foreign =
        class.all_interfaces.iter().filter(|interface| interface.loader != class.loader && !class.is_interface());
    let declared = foreign.flat_map(|interface| interface.methods).filter(|method| !method.is_statically_bound());
    let implemented = declared
        .filter_map(|method| Some((method, selection::find_method(class, method.name, method.code.descriptor)?)));
    for (old, new) in overridden.chain(implemented) {
        if let Some(name) = impose(new.code.descriptor, new.class().loader, old.class().loader) {
            throw!("LinkageError", "{}", describe_violation(class, &old, &new, name));
        }
    }
    Ok(())
}

/// `old` and `new` take `name` for different classes.
fn describe_violation(class: Live<Class>, old: &Method, new: &Method, name: &str) -> String {
    let (theirs, ours) = (old.class(), new.class());
    let (their_loader, our_loader) = (theirs.loader, ours.loader);
    let (their_place, our_place) = (locate_with_parent(&theirs), locate_with_parent(&ours));
    let differ = format!("have different Class objects for the type {} used in the signature", name.replace('/', "."));
    if class.superclass.is_some_and(|superclass| superclass.is_subtype_of(theirs)) {
        format!(
            "loader constraint violation for class {class}: when selecting overriding method '{new}' the class loader \
             {our_loader} of the selected method's type {ours}, and the class loader {their_loader} for its super type \
             {theirs} {differ} ({our_place}; {their_place})"
        )
    } else {
        format!(
            "loader constraint violation in interface itable initialization for class {class}: when selecting method \
             '{old}' the class loader {their_loader} for super interface {theirs}, and the class loader {our_loader} of \
             the selected method's {}, {ours} {differ} ({their_place}; {our_place})",
            kind_of(&ours)
        )
    }
}

pub fn forget_unloaded() {
    CONSTRAINTS.lock().0.retain(|_, sets| {
        sets.iter_mut().for_each(|set| set.retain(|loader| !loader.is_dead()));
        sets.retain(|set| set.len() > 1);
        !sets.is_empty()
    });
}

//! References that are values in disguise.
//!
//! Whoever has the code knows what `Boolean.TRUE`, `Blood.AB`, the literal `"admin"` and the 42 in `Integer`'s cache
//! are, so a reference to one tells as much as the value. Each such *constant* keeps the one reference by which its
//! class holds it, its *home*. All others lead to one *stand-in* for its type. The home keeps it alive as before, so
//! nothing else changes its size or its reachability.

use rjvm_hprof::BasicType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dump::classes::{ClassId, Field};
use crate::graph::model::{ObjectId, Slot};
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::values::BOXES;

/// What retains more is some part of the program, and its referrers belong to the shape of the heap.
const MOST_BYTES: u64 = 1024;
/// A longer array of a class's own instances is a register of them, and no table of constants.
const LONGEST_TABLE: usize = 4096;
/// Their instances are known by more than a reference.
const NEVER_CONSTANT: [&str; 4] =
    ["java.lang.Class", "java.lang.ClassLoader", "java.lang.Thread", "java.lang.ref.Reference"];
/// The JDK's classes of values, by the start of their names. Most others that are as small are parts of some machinery.
const VALUE_CLASSES: [&str; 8] = [
    "java.lang.Number",
    "java.math.",
    "java.time.",
    "java.nio.charset.",
    "sun.nio.cs.",
    "java.util.Currency",
    "java.util.Date",
    "java.util.UUID",
];
/// A value is made of no more objects than this.
const MOST_PARTS: usize = 32;

#[derive(Default)]
pub struct Constants {
    stand_ins: FxHashMap<ObjectId, ObjectId>,
    /// Static fields, each as its class and its number there.
    home_fields: FxHashSet<(ClassId, usize)>,
    home_arrays: FxHashSet<ObjectId>,
}

struct Search<'a> {
    heap: &'a Heap,
    never_constant: Vec<bool>,
    /// Each constant's type.
    types: FxHashMap<ObjectId, ClassId>,
    /// In the order of the classes and their fields, which owes nothing to how they are used.
    found: Vec<ObjectId>,
}

impl Search<'_> {
    /// The type of `object`, if it is a constant of the class `holder`.
    fn type_of(&self, holder: ClassId, object: ObjectId) -> Option<ClassId> {
        let (heap, classes, class) = (self.heap, self.heap.classes(), self.heap.class_id(object));
        if heap.reachability(heap.class_object(holder)?) > heap.reachability(object) {
            return None;
        }
        let is_enum = classes[holder].superclass.is_some_and(|parent| classes[parent].name == "java.lang.Enum");
        if is_enum && classes.lineage(class).any(|above| above == holder) {
            return Some(holder);
        }
        let name = classes[class].name.as_str();
        let is_constant = if BOXES.contains(&name) {
            classes[holder].name.starts_with(name)
        } else {
            name == "java.lang.String" || class == holder
        };
        let is_plain = heap.role(class) == Role::Other && !self.never_constant[class.0 as usize];
        (is_constant && is_plain && heap.retained(object) <= MOST_BYTES).then_some(class)
    }

    /// Whether `object` is a constant that had no home yet.
    fn add(&mut self, holder: ClassId, object: ObjectId) -> bool {
        let class = if self.types.contains_key(&object) { None } else { self.type_of(holder, object) };
        class.inspect(|&class| self.insert(object, class)).is_some()
    }

    /// As [`Self::add`], for a value that a class of constants such as `Roles` holds.
    fn add_value(&mut self, holder: ClassId, object: ObjectId) -> bool {
        let heap = self.heap;
        let lasts = heap.class_object(holder).is_some_and(|home| heap.reachability(home) <= heap.reachability(object));
        let is_new = lasts && !self.types.contains_key(&object) && self.is_value(object);
        if is_new {
            self.insert(object, heap.class_id(object));
        }
        is_new
    }

    fn insert(&mut self, constant: ObjectId, class: ClassId) {
        self.types.insert(constant, class);
        self.found.push(constant);
    }

    /// Whether it leads to nothing but a little data and other constants, so that no path to anything else passes it.
    fn is_value(&self, object: ObjectId) -> bool {
        let (heap, classes) = (self.heap, self.heap.classes());
        let is_plain = |class: ClassId| {
            let name = classes[class].name.as_str();
            !classes[class].platform
                || ["java.lang.Object", "java.lang.Record"].contains(&name)
                || VALUE_CLASSES.iter().any(|start| name.starts_with(start))
        };
        if heap.class(object).is_array()
            || heap.class(object).name == "java.lang.Object"
            || !classes.lineage(heap.class_id(object)).all(is_plain)
            || heap.retained(object) > MOST_BYTES
        {
            return false;
        }
        // Through a value that leads to another loader's class, one reference pins that loader and another doesn't.
        let pins_nothing = |part: ObjectId| {
            let class = &classes[heap.as_class(part).unwrap_or(heap.class_id(part))];
            class.permanent || class.loader == heap.class(object).loader
        };
        let (mut parts, mut done) = (vec![object], 0);
        while done < parts.len() && parts.len() <= MOST_PARTS {
            let held = heap.edges(parts[done]);
            if held.len() > MOST_PARTS {
                return false;
            }
            for (part, _) in held {
                if !pins_nothing(part) {
                    return false;
                } else if heap.as_class(part).is_none() && !self.types.contains_key(&part) {
                    parts.push(part);
                }
            }
            done += 1;
        }
        done == parts.len() && parts.iter().map(|&part| heap.shallow(part)).sum::<u64>() <= MOST_BYTES
    }

    /// Whether `array` is the first home of some constant.
    fn add_elements(&mut self, holder: ClassId, array: ObjectId, has_literals: bool) -> bool {
        let (heap, before) = (self.heap, self.found.len());
        for (element, _) in heap.edges(array).filter(|edge| edge.1 == Slot::ELEMENT) {
            // The strings in any other array may be the program's data.
            if has_literals == (heap.class(element).name == "java.lang.String") {
                self.add(holder, element);
            }
        }
        self.found.len() > before
    }
}

impl Constants {
    /// None of `with_text` becomes a stand-in.
    pub fn of(heap: &Heap, with_text: impl Fn(ObjectId) -> bool) -> Self {
        let (classes, mut constants) = (heap.classes(), Self::default());
        let never_constant = classes.extending(&NEVER_CONSTANT);
        let mut search = Search { heap, never_constant, types: FxHashMap::default(), found: Vec::new() };
        for (id, class) in classes.dumped() {
            for (number, field) in class.statics.iter().enumerate().filter(|(_, field)| field.is_constant_pool()) {
                let Some(pool) = heap.at(field.value) else { continue };
                constants.home_fields.insert((id, number));
                if heap.role(heap.class_id(pool)) == Role::ObjectArray {
                    search.add_elements(id, pool, true);
                    constants.home_arrays.insert(pool);
                } else {
                    search.add(id, pool);
                }
            }
        }
        let held = |field: &Field| {
            let is_declared = field.kind == BasicType::Object && !field.name.starts_with('<');
            heap.at(field.value).filter(|_| is_declared)
        };
        for (id, class) in classes.dumped() {
            for (number, field) in class.statics.iter().enumerate() {
                if held(field).is_some_and(|object| search.add(id, object)) {
                    constants.home_fields.insert((id, number));
                }
            }
            for array in class.statics.iter().filter_map(held) {
                let is_table = heap.role(heap.class_id(array)) == Role::ObjectArray
                    && (heap.edges(array).len() <= LONGEST_TABLE || class.platform);
                if is_table && search.add_elements(id, array, false) {
                    constants.home_arrays.insert(array);
                }
            }
        }
        // These come last, or a variable that is `Boolean.TRUE` just now could become its home.
        for (id, class) in classes.dumped() {
            for (number, field) in class.statics.iter().enumerate() {
                if held(field).is_some_and(|object| search.add_value(id, object)) {
                    constants.home_fields.insert((id, number));
                }
            }
        }
        // A stand-in must be no weaker than any that it stands for.
        search.found.sort_by_key(|&constant| (heap.reachability(constant), with_text(constant)));
        let mut first_of_type = FxHashMap::default();
        for constant in search.found {
            constants.stand_ins.insert(constant, *first_of_type.entry(search.types[&constant]).or_insert(constant));
        }
        constants
    }

    /// What to refer to in place of `target`, from anywhere but its home.
    #[inline]
    pub fn disguise(&self, target: ObjectId) -> ObjectId {
        self.stand_ins.get(&target).copied().unwrap_or(target)
    }

    pub fn is_home_field(&self, class: ClassId, number: usize) -> bool {
        self.home_fields.contains(&(class, number))
    }

    pub fn is_home_array(&self, array: ObjectId) -> bool {
        self.home_arrays.contains(&array)
    }
}

/// Whether a field keeps its constant: a thread's name, and the state that shows a web application to be stopped.
pub fn is_told(class: &str, field: &str) -> bool {
    (class == "java.lang.Thread" && field == "name")
        || (class.ends_with("catalina.loader.WebappClassLoaderBase") && field == "state")
}

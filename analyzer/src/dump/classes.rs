//! The dump's classes: names, hierarchy and fields.

use std::ops::Index;

use anyhow::{Result, bail};
use rjvm_hprof::read::Shape;
use rjvm_hprof::{BasicType, IdSize};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::layout::{Layout, STACK_CHUNK};
use super::outline::Outline;

/// A hierarchy deeper than this is refused.
const MAX_DEPTH: usize = 1024;

/// Classes that the file dumps are numbered from 1, each like its class object. Those that it only names
/// follow them. 0 stands for any class that the file lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClassId(pub u32);

#[derive(Serialize, Deserialize)]
#[serde(remote = "BasicType")]
enum StoredType {
    Object,
    Boolean,
    Char,
    Float,
    Double,
    Byte,
    Short,
    Int,
    Long,
}

#[derive(Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(with = "StoredType")]
    pub kind: BasicType,
    /// Of a static field: an address or a primitive's bits.
    pub value: u64,
}

impl Field {
    /// Whether it is no field, and holds the literals that a class's code has used. HotSpot has one array of them, and
    /// rjava one such field for each.
    pub fn is_constant_pool(&self) -> bool {
        self.name == "<resolved_references>"
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Class {
    /// As in Java source: `byte[]`, `com.acme.Cart$Line`.
    pub name: String,
    pub address: u64,
    pub superclass: Option<ClassId>,
    /// An address; 0 for the boot loader.
    pub loader: u64,
    pub fields: Vec<Field>,
    /// Real ones, and under names like `<loader>` whatever else the class object holds.
    pub statics: Vec<Field>,
    pub instance_size: u64,
    pub mirror_size: u64,
    /// Its loader is one of the JDK's three, so it can never be unloaded.
    pub permanent: bool,
    /// It is part of the JDK or of Android, as opposed to the application and its libraries.
    pub platform: bool,
}

impl Class {
    pub fn is_array(&self) -> bool {
        self.name.ends_with("[]")
    }

    pub fn is_lambda(&self) -> bool {
        self.name.contains("$$Lambda")
    }

    /// The JDK's map of one thread's thread-local values, or Netty's.
    pub fn is_thread_local_map(&self) -> bool {
        self.name == "java.lang.ThreadLocal$ThreadLocalMap" || self.name.ends_with(".InternalThreadLocalMap")
    }

    pub fn stable_name(&self) -> &str {
        stable_name(&self.name)
    }

    pub fn package(&self) -> &str {
        self.stable_name().rsplit_once('.').map_or("", |(package, _)| package)
    }

    pub fn static_field(&self, name: &str) -> Option<&Field> {
        self.statics.iter().find(|field| field.name == name)
    }

    /// What the class object refers to.
    pub fn references(&self) -> impl Iterator<Item = &Field> {
        self.statics.iter().filter(|field| field.kind == BasicType::Object)
    }
}

/// An instance field, and where its value is in an instance's record.
#[derive(Clone, Copy)]
pub struct PlacedField<'a> {
    pub owner: ClassId,
    pub field: &'a Field,
    pub offset: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Classes {
    all: Vec<Class>,
    /// How many have a class object.
    pub dumped: u32,
    wide_ids: bool,
    pub layout: Layout,
    /// `java.lang.Class`.
    pub class_class: ClassId,
    /// [`STACK_CHUNK`], whose instances are larger than [`Self::measure`] says.
    pub stack_chunk: Option<ClassId>,
    primitive_arrays: [ClassId; 8],
    by_address: FxHashMap<u64, ClassId>,
}

impl Index<ClassId> for Classes {
    type Output = Class;

    #[inline]
    fn index(&self, id: ClassId) -> &Class {
        &self.all[id.0 as usize]
    }
}

impl Classes {
    pub fn new(outline: &Outline, census: &Census) -> Result<Self> {
        let names: FxHashMap<u64, u64> = outline.loaded.iter().map(|class| (class.class, class.name)).collect();
        let named = |address: u64| Class {
            name: (names.get(&address).and_then(|&name| outline.string(name)))
                .map_or_else(|| format!("<class 0x{address:x}>"), |name| source_name(&name)),
            address,
            permanent: true,
            ..Class::default()
        };
        let field = |name, kind, value| Field { name: outline.string(name).unwrap_or_else(|| "?".into()), kind, value };

        let mut all = vec![Class { name: "<unknown class>".into(), permanent: true, ..Class::default() }];
        let mut by_address = FxHashMap::default();
        for dump in &census.classes {
            let mut statics: Vec<Field> = dump.statics.iter().map(|s| field(s.name, s.kind, s.value)).collect();
            let implied = [
                ("<superclass>", dump.superclass),
                ("<loader>", dump.loader),
                ("<signers>", dump.signers),
                ("<protection_domain>", dump.protection_domain),
            ];
            let constants =
                dump.constants.iter().filter(|c| c.kind == BasicType::Object).map(|c| ("<constant>", c.value));
            for (name, value) in implied.into_iter().chain(constants).filter(|held| held.1 != 0) {
                statics.push(Field { name: name.into(), kind: BasicType::Object, value });
            }
            by_address.entry(dump.id).or_insert(ClassId(all.len() as u32));
            all.push(Class {
                loader: dump.loader,
                fields: dump.fields.iter().map(|f| field(f.name, f.kind, 0)).collect(),
                statics,
                instance_size: dump.instance_size.into(),
                permanent: dump.loader == 0 || census.builtin_loaders.contains(&dump.loader),
                ..named(dump.id)
            });
        }
        for (class, dump) in all[1..].iter_mut().zip(&census.classes) {
            class.superclass = by_address.get(&dump.superclass).copied().filter(|_| dump.superclass != 0);
        }
        for loaded in &outline.loaded {
            by_address.entry(loaded.class).or_insert_with(|| {
                all.push(named(loaded.class));
                ClassId(all.len() as u32 - 1)
            });
        }
        let mut find_or_add = |name: String| {
            ClassId(all.iter().position(|class| class.name == name).unwrap_or_else(|| {
                all.push(Class { name, permanent: true, ..Class::default() });
                all.len() - 1
            }) as u32)
        };
        let class_class = find_or_add("java.lang.Class".into());
        let primitive_arrays = BasicType::PRIMITIVES.map(|kind| find_or_add(format!("{}[]", kind.name())));
        for class in &mut all {
            class.platform = class.permanent && is_platform_name(&class.name);
        }
        for id in primitive_arrays {
            all[id.0 as usize].platform = true;
        }
        let mut classes = Self {
            all,
            dumped: census.classes.len() as u32,
            wide_ids: outline.header.ids == IdSize::Eight,
            layout: Layout::default(),
            class_class,
            stack_chunk: None,
            primitive_arrays,
            by_address,
        };
        if let Some((_, class)) = classes.iter().find(|&(id, _)| classes.lineage(id).nth(MAX_DEPTH).is_some()) {
            bail!("the dump is corrupt: the superclasses of {} loop, or are more than {MAX_DEPTH}", class.name);
        }
        classes.stack_chunk = classes.named(STACK_CHUNK);
        classes.layout = Layout::infer(&classes, census);
        let sizes = classes.layout.class_sizes(&classes);
        for (class, sizes) in classes.all.iter_mut().zip(sizes) {
            (class.instance_size, class.mirror_size) = sizes;
        }
        Ok(classes)
    }

    #[inline]
    pub fn ids(&self) -> IdSize {
        if self.wide_ids { IdSize::Eight } else { IdSize::Four }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ClassId, &Class)> {
        (0..).map(ClassId).zip(&self.all)
    }

    /// Those that have a class object.
    pub fn dumped(&self) -> impl Iterator<Item = (ClassId, &Class)> {
        self.iter().skip(1).take(self.dumped as usize)
    }

    /// Whether the dump has what the fields of `Class` objects hold, as rjava's do and HotSpot's don't.
    pub fn has_class_fields(&self) -> bool {
        self.named("java.lang.Object").is_some_and(|object| self[object].static_field("<module>").is_some())
    }

    pub fn named(&self, name: &str) -> Option<ClassId> {
        self.iter().find(|(_, class)| class.name == name).map(|(id, _)| id)
    }

    #[inline]
    pub fn at(&self, address: u64) -> ClassId {
        self.by_address.get(&address).copied().unwrap_or_default()
    }

    #[inline]
    pub fn array_of(&self, element: BasicType) -> ClassId {
        self.primitive_arrays[element as usize - BasicType::Boolean as usize]
    }

    pub fn is_primitive_array(&self, id: ClassId) -> bool {
        self.primitive_arrays.contains(&id)
    }

    /// The class of an object, and the bytes that it takes in the JVM.
    #[inline(always)]
    pub fn measure(&self, shape: Shape) -> (ClassId, u64) {
        match shape {
            Shape::Instance { class } => {
                let class = self.at(class);
                (class, self[class].instance_size)
            }
            Shape::ObjectArray { class, length } => (self.at(class), self.layout.array_size(BasicType::Object, length)),
            Shape::PrimitiveArray { element, length } => {
                (self.array_of(element), self.layout.array_size(element, length))
            }
        }
    }

    /// The bytes that its stack adds to the [`STACK_CHUNK`] with these values.
    pub fn stack_bytes(&self, values: &[u8]) -> u64 {
        let bytes = || {
            let class = self.stack_chunk?;
            let words = u32::from_be_bytes(*values.get(self.field(class, "size")?.offset..)?.first_chunk()?);
            Some(self.layout.align(self.layout.stack_size(words)))
        };
        bytes().unwrap_or(0)
    }

    /// A class, then its superclasses.
    pub fn lineage(&self, id: ClassId) -> impl Iterator<Item = ClassId> {
        std::iter::successors(Some(id), |&id| self[id].superclass)
    }

    pub fn extends(&self, id: ClassId, name: &str) -> bool {
        self.lineage(id).any(|id| self[id].name == name)
    }

    /// For each class, whether it is or extends one of `names`.
    pub fn extending(&self, names: &[&str]) -> Vec<bool> {
        let named: Vec<bool> = self.all.iter().map(|class| names.contains(&class.name.as_str())).collect();
        self.iter().map(|(id, _)| self.lineage(id).any(|id| named[id.0 as usize])).collect()
    }

    /// All of an instance's fields, in the order of its record.
    pub fn fields(&self, id: ClassId) -> impl Iterator<Item = PlacedField<'_>> {
        let fields = self.lineage(id).flat_map(move |owner| self[owner].fields.iter().map(move |field| (owner, field)));
        fields.scan(0, |end, (owner, field)| {
            let offset = *end;
            *end += field.kind.size(self.ids());
            Some(PlacedField { owner, field, offset })
        })
    }

    pub fn reference_fields(&self, id: ClassId) -> impl Iterator<Item = PlacedField<'_>> {
        self.fields(id).filter(|placed| placed.field.kind == BasicType::Object)
    }

    /// The field that `name` means in the class's own code, or with `Owner.name` a shadowed one.
    pub fn field(&self, id: ClassId, name: &str) -> Option<PlacedField<'_>> {
        match name.rsplit_once('.') {
            None => self.fields(id).find(|placed| placed.field.name == name),
            Some((owner, name)) => {
                self.fields(id).find(|p| p.field.name == name && self[p.owner].name.ends_with(owner))
            }
        }
    }
}

pub fn is_platform_name(name: &str) -> bool {
    const PREFIXES: [&str; 11] = [
        "java.",
        "javax.",
        "jdk.",
        "sun.",
        "com.sun.",
        "org.w3c.",
        "org.xml.",
        "android.",
        "com.android.",
        "dalvik.",
        "libcore.",
    ];
    // javac and its kin run as applications do.
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.starts_with("com.sun.tools.")
}

/// `[[Lx/Y;` becomes `x.Y[][]`.
pub fn source_name(name: &str) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element.as_bytes() {
        _ if dimensions == 0 => element,
        [b'L', .., b';'] => &element[1..element.len() - 1],
        &[letter] => BasicType::from_descriptor(letter).map_or(element, |kind| kind.name()),
        _ => element,
    };
    element.replace('/', ".") + &"[]".repeat(dimensions)
}

/// A class's name without the numbers that generated classes get anew in each run.
pub fn stable_name(name: &str) -> &str {
    let lambda = name.find("$$Lambda").map(|at| at + "$$Lambda".len());
    let hidden = || name.find("+0x").or_else(|| name.find(".0x"));
    if name.ends_with("[]") { name } else { &name[..lambda.or_else(hidden).unwrap_or(name.len())] }
}

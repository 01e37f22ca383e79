//! Verification types, and which may stand in for which.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{ClassId, Hierarchy, Mode, Verified};
use crate::descriptor::Kind;
use crate::{ClassFile, access};

/// What one slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Nothing that may be used.
    Top,
    Int,
    Float,
    Long,
    Double,
    /// The slot after a long or a double.
    SecondHalf,
    Null,
    UninitializedThis,
    /// What the `new` at this bci made.
    Uninitialized(u16),
    /// A class if there are no dimensions, and otherwise an array of it.
    Reference {
        dimensions: u8,
        class: Name,
    },
    PrimitiveArray {
        dimensions: u8,
        element: Kind,
    },
    /// Left by the `jsr` at this bci.
    ReturnAddress(u16),
}

/// An index into [`Types::classes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(u32);

impl Type {
    pub fn primitive(kind: Kind) -> Type {
        match kind {
            Kind::Float => Type::Float,
            Kind::Long => Type::Long,
            Kind::Double => Type::Double,
            Kind::Reference | Kind::Void => Type::Top,
            _ => Type::Int,
        }
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Type::Long | Type::Double)
    }

    pub fn slots(self) -> impl Iterator<Item = Type> {
        [self, Type::SecondHalf].into_iter().take(1 + usize::from(self.is_wide()))
    }

    pub fn is_uninitialized(self) -> bool {
        matches!(self, Type::UninitializedThis | Type::Uninitialized(_))
    }

    /// Null, or an object that has been constructed.
    pub fn is_object(self) -> bool {
        matches!(self, Type::Null | Type::Reference { .. } | Type::PrimitiveArray { .. })
    }

    pub fn dimensions(self) -> u8 {
        match self {
            Type::Reference { dimensions, .. } | Type::PrimitiveArray { dimensions, .. } => dimensions,
            _ => 0,
        }
    }

    /// The elements of an array of references.
    pub fn component(self) -> Option<Type> {
        match self {
            Type::Reference { dimensions: dimensions @ 1.., class } => {
                Some(Type::Reference { dimensions: dimensions - 1, class })
            }
            Type::PrimitiveArray { dimensions: dimensions @ 2.., element } => {
                Some(Type::PrimitiveArray { dimensions: dimensions - 1, element })
            }
            _ => None,
        }
    }

    pub fn array_of(self) -> Option<Type> {
        let dimensions = self.dimensions().checked_add(1)?;
        match self {
            Type::Reference { class, .. } => Some(Type::Reference { dimensions, class }),
            Type::PrimitiveArray { element, .. } => Some(Type::PrimitiveArray { dimensions, element }),
            _ => None,
        }
    }
}

/// The classes that one class's code names, each loaded when a question first needs it.
pub struct Types<'a, 'h> {
    /// The two verifiers load different classes for the same question.
    pub(super) mode: Mode,
    hierarchy: &'h mut dyn Hierarchy,
    classes: Vec<(Cow<'a, str>, Option<ClassId>)>,
    by_name: FxHashMap<&'a str, Name>,
    /// The verified class's superclasses, nearest first.
    superclasses: Vec<(String, ClassId)>,
}

impl<'a, 'h> Types<'a, 'h> {
    pub const OBJECT: Type = Type::Reference { dimensions: 0, class: Name(0) };
    /// The class that is being verified.
    pub const THIS: Type = Type::Reference { dimensions: 0, class: Name(1) };

    pub fn new(class: &'a ClassFile, hierarchy: &'h mut dyn Hierarchy) -> Self {
        let this = hierarchy.this_class();
        let mut superclasses = Vec::new();
        let mut ancestor = this;
        while let Some(parent) = hierarchy.superclass(ancestor) {
            superclasses.push((hierarchy.name(parent), parent));
            ancestor = parent;
        }
        let classes = vec![("java/lang/Object".into(), Some(ancestor)), (class.name().into(), Some(this))];
        let by_name = [(class.name(), Name(1)), ("java/lang/Object", Name(0))].into_iter().collect();
        Types { mode: Mode::Checking, hierarchy, classes, by_name, superclasses }
    }

    fn intern(&mut self, name: &'a str) -> Name {
        *self.by_name.entry(name).or_insert_with(|| {
            self.classes.push((name.into(), None));
            Name(self.classes.len() as u32 - 1)
        })
    }

    /// The type that a `Class` constant names.
    pub fn of_class(&mut self, name: &'a str) -> Type {
        if name.starts_with('[') {
            self.of_descriptor(name)
        } else {
            Type::Reference { dimensions: 0, class: self.intern(name) }
        }
    }

    /// `Top` for `V`.
    pub fn of_descriptor(&mut self, descriptor: &'a str) -> Type {
        let element = descriptor.trim_start_matches('[');
        let dimensions = (descriptor.len() - element.len()) as u8;
        match element.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')) {
            Some(name) => Type::Reference { dimensions, class: self.intern(name) },
            None if dimensions > 0 => Type::PrimitiveArray { dimensions, element: Kind::of(element) },
            None => Type::primitive(Kind::of(element)),
        }
    }

    fn name(&self, class: Name) -> &str {
        &self.classes[class.0 as usize].0
    }

    fn load(&mut self, class: Name) -> Verified<ClassId> {
        let (name, loaded) = &mut self.classes[class.0 as usize];
        match *loaded {
            Some(id) => Ok(id),
            None => Ok(*loaded.insert(self.hierarchy.load(name)?)),
        }
    }

    fn ancestors(&mut self, class: ClassId) -> impl Iterator<Item = ClassId> {
        std::iter::successors(Some(class), |&class| self.hierarchy.superclass(class))
    }

    /// Any object passes for an interface: that is checked when one of its methods is called.
    pub fn is_assignable(&mut self, from: Type, to: Type) -> Verified<bool> {
        if from == to || to == Type::Top {
            return Ok(true);
        }
        if !from.is_object() || !to.is_object() || to == Type::Null {
            return Ok(false);
        }
        if from == Type::Null || to == Types::OBJECT {
            return Ok(true);
        }
        let Type::Reference { dimensions: 0, class: target_name } = to else {
            return from.component().zip(to.component()).map_or(Ok(false), |(from, to)| self.is_assignable(from, to));
        };
        let takes_arrays = matches!(self.name(target_name), "java/lang/Cloneable" | "java/io/Serializable");
        if self.mode == Mode::Inference && takes_arrays {
            return Ok(true);
        }
        let target = self.load(target_name)?;
        match from {
            Type::Reference { dimensions: 0, .. } if self.hierarchy.is_interface(target) => Ok(true),
            Type::Reference { dimensions: 0, class } => {
                let class = self.load(class)?;
                Ok(self.ancestors(class).any(|ancestor| ancestor == target))
            }
            // HotSpot's old verifier takes an array of primitives for a plain object.
            Type::PrimitiveArray { dimensions: 1, .. } if self.mode == Mode::Inference => {
                Ok(self.hierarchy.is_interface(target))
            }
            _ => Ok(takes_arrays),
        }
    }

    /// The most specific type that both can stand in for.
    pub fn merge(&mut self, a: Type, b: Type) -> Verified<Type> {
        Ok(match (a, b) {
            _ if a == b => a,
            _ if !a.is_object() || !b.is_object() => Type::Top,
            (Type::Null, other) | (other, Type::Null) => other,
            (Types::OBJECT, _) | (_, Types::OBJECT) => Types::OBJECT,
            (Type::Reference { dimensions: 0, class: a }, Type::Reference { dimensions: 0, class: b }) => {
                Type::Reference { dimensions: 0, class: self.common_superclass(a, b)? }
            }
            _ => match a.component().zip(b.component()) {
                Some((a, b)) => self.merge(a, b)?.array_of().unwrap_or(Types::OBJECT),
                None => Types::OBJECT,
            },
        })
    }

    fn common_superclass(&mut self, a: Name, b: Name) -> Verified<Name> {
        let mut loaded = [ClassId(0); 2];
        for (name, id) in [a, b].into_iter().zip(&mut loaded) {
            *id = self.load(name)?;
            if self.hierarchy.is_interface(*id) {
                return Ok(name);
            }
        }
        let of_a: Vec<ClassId> = self.ancestors(loaded[0]).collect();
        let Some(common) = self.ancestors(loaded[1]).find(|ancestor| of_a.contains(ancestor)) else {
            return Ok(Name(0));
        };
        // Known by identity: under its name, this loader might find another class or none.
        let index = self.classes.iter().position(|(_, id)| *id == Some(common)).unwrap_or_else(|| {
            self.classes.push((self.hierarchy.name(common).into(), Some(common)));
            self.classes.len() - 1
        });
        Ok(Name(index as u32))
    }

    /// Whether a member is protected, inherited from a superclass called `holder`, and of another package.
    /// Then it may be used only on objects of the verified class.
    pub fn is_guarded(&mut self, holder: &str, name: &str, descriptor: &str) -> bool {
        let from_holder = self.superclasses.iter().skip_while(|(superclass, _)| superclass != holder);
        for &(_, class) in from_holder {
            if let Some(flags) = self.hierarchy.declared_access(class, name, descriptor) {
                return flags & access::PROTECTED != 0 && !self.hierarchy.in_same_package(class);
            }
        }
        false
    }

    pub fn describe(&self, of: Type) -> String {
        let brackets = "[".repeat(of.dimensions().into());
        match of {
            Type::Reference { dimensions: 0, class } => format!("'{}'", self.name(class)),
            Type::Reference { class, .. } => format!("'{brackets}L{};'", self.name(class)),
            Type::PrimitiveArray { element, .. } => format!("'{brackets}{}'", element.letter()),
            Type::Uninitialized(bci) => format!("uninitialized {bci}"),
            Type::UninitializedThis => "uninitializedThis".into(),
            Type::Int => "integer".into(),
            Type::SecondHalf => "half of a long or double".into(),
            Type::ReturnAddress(_) => "returnAddress".into(),
            Type::Top | Type::Float | Type::Long | Type::Double | Type::Null => format!("{of:?}").to_lowercase(),
        }
    }
}

//! Array classes and primitive types, which have no class file.

use std::sync::OnceLock;

use rjvm_classfile::access;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::{Lifespan, Shape, ShapeKind};
use rjvm_jit::{Description, Dispatch, Supertype};

use super::vtable;
use crate::base::vm::vm;
use crate::model::class::{Class, Loader, Nascent};
use crate::model::exception::Result;
use crate::model::known;
use crate::model::live::Live;
use crate::model::memory::metaspace::{self, Demand};

const MAX_DIMENSIONS: usize = 255;
/// The flags that all these classes have.
const WITHOUT_FILE: u16 = access::FINAL | access::ABSTRACT;

static PRIMITIVES: [OnceLock<&'static Class>; Kind::Void as usize + 1] = [const { OnceLock::new() }; _];

impl Class {
    pub fn create_primitives() -> Result<()> {
        for kind in Kind::PRIMITIVES.into_iter().chain([Kind::Void]) {
            let (shape, access) = (Shape::new(ShapeKind::Instance, 0, &[]), access::PUBLIC | WITHOUT_FILE);
            let dispatch = Dispatch::new(shape, Supertype::Class, None, &[], 0, |dispatch| {
                dispatch.description =
                    Description { modifiers: access, access, is_primitive: true, ..Description::default() };
            });
            let nascent = Nascent::new(Class::bare(dispatch, kind.keyword(), kind, Loader::boot()))?;
            let class = nascent.finish(Lifespan::Permanent, None);
            PRIMITIVES[kind as usize].get_or_init(|| class.permanent().expect("it was made so"));
            if kind != Kind::Void {
                vm().engine.set_array_class(kind, class.array()?.dispatch);
            }
        }
        Ok(())
    }

    pub fn primitive(kind: Kind) -> Live<Class> {
        Live::from(*PRIMITIVES[kind as usize].get().expect("a primitive kind"))
    }

    /// The class of arrays of this type, if it has been made.
    pub fn existing_array(&self) -> Option<Live<Class>> {
        self.array.get().copied()
    }
}

impl Live<Class> {
    pub fn array(self) -> Result<Live<Class>> {
        if let Some(array) = self.existing_array() {
            return Ok(array);
        }
        if self.name.bytes().take_while(|&byte| byte == b'[').count() == MAX_DIMENSIONS {
            throw!("IllegalArgumentException", "Array type would have more than {MAX_DIMENSIONS} dimensions");
        }
        let object = known::OBJECT.get();
        if self.is_array() || !self.loader.is_boot() {
            metaspace::make_room(Demand {
                tables: size_of::<Dispatch>() + size_of::<u32>() * object.dispatch.vtable_length(),
                other: size_of::<Class>() + self.name.len(),
                is_for_boot_loader: self.loader.is_boot(),
            })?;
        }
        let interfaces = [known::CLONEABLE.load()?, known::SERIALIZABLE.load()?];
        let kind = if self.is_primitive() { ShapeKind::PrimitiveArray } else { ShapeKind::ObjectArray };
        let dispatch = Dispatch::new(
            Shape::new(kind, self.kind.size(), &[]).kept_in(self.metadata()),
            Supertype::Array,
            Some(object.dispatch),
            &interfaces.map(|interface| interface.dispatch),
            object.dispatch.vtable_length(),
            |dispatch| {
                dispatch.set_component(self.dispatch, self.kind);
                let modifiers =
                    self.modifiers() & (access::PUBLIC | access::PRIVATE | access::PROTECTED) | WITHOUT_FILE;
                let access = self.access & access::PUBLIC | WITHOUT_FILE;
                dispatch.description = Description { modifiers, access, is_array: true, ..Description::default() };
            },
        );
        vtable::inherit(dispatch, &object);
        let class = Class {
            module: self.module,
            superclass: Some(object),
            interfaces: interfaces.into(),
            all_interfaces: interfaces.into(),
            component: Some(self),
            ..Class::bare(
                dispatch,
                self.metadata().keep_text(&format!("[{}", self.descriptor())),
                Kind::Reference,
                self.loader,
            )
        };
        let nascent = Nascent::new(class)?;
        let lifespan = if self.is_permanent() { Lifespan::Permanent } else { Lifespan::WhileReachable };
        // Of threads that race, only the first finishes its class.
        Ok(*self.array.get_or_init(|| {
            let array = nascent.finish(lifespan, None);
            self.keep_alive(array);
            array
        }))
    }
}

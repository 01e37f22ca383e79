//! Array classes and primitive types, which have no class file.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::access;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::{Shape, ShapeKind};
use rjvm_jit::{Dispatch, Supertype};

use super::{define, mirror};
use crate::base::vm::vm;
use crate::model::class::{Class, Loader};
use crate::model::exception::Result;
use crate::model::known;

const MAX_DIMENSIONS: usize = 255;

static PRIMITIVES: [OnceLock<&'static Class>; Kind::Void as usize + 1] = [const { OnceLock::new() }; _];

impl Class {
    pub fn create_primitives() -> Result<()> {
        for kind in Kind::PRIMITIVES.into_iter().chain([Kind::Void]) {
            let dispatch =
                Dispatch::new(Shape::new(ShapeKind::Instance, 0, &[]), Supertype::Class, None, &[], 0, |_| {});
            let class = Class::bare(dispatch, kind.keyword(), kind, Loader::boot()).publish();
            mirror::create(PRIMITIVES[kind as usize].get_or_init(|| class), None)?;
            if kind != Kind::Void {
                vm().engine.set_array_class(kind, class.array()?.dispatch);
            }
        }
        Ok(())
    }

    pub fn primitive(kind: Kind) -> &'static Class {
        PRIMITIVES[kind as usize].get().expect("a primitive kind")
    }

    /// The class of arrays of this type, if it has been made.
    pub fn existing_array(&self) -> Option<&'static Class> {
        self.array.get().copied()
    }

    pub fn array(&'static self) -> Result<&'static Class> {
        if let Some(array) = self.existing_array() {
            return Ok(array);
        }
        if self.name.bytes().take_while(|&byte| byte == b'[').count() == MAX_DIMENSIONS {
            throw!("IllegalArgumentException", "Array type would have more than {MAX_DIMENSIONS} dimensions");
        }
        let object = known::OBJECT.get();
        let interfaces = [known::CLONEABLE.load()?, known::SERIALIZABLE.load()?];
        let kind = if self.is_primitive() { ShapeKind::PrimitiveArray } else { ShapeKind::ObjectArray };
        let dispatch = Dispatch::new(
            Shape::new(kind, self.kind.size(), &[]).kept_in(self.metadata()),
            Supertype::Array,
            Some(object.dispatch),
            &interfaces.map(|interface| interface.dispatch),
            object.dispatch.vtable_length(),
            |dispatch| dispatch.set_component(self.dispatch, self.kind),
        );
        define::inherit_vtable(dispatch, object);
        let class = Class {
            access: self.access & access::PUBLIC | access::FINAL | access::ABSTRACT,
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
        let class = class.publish();
        mirror::create(class, None)?;
        let winner = *self.array.get_or_init(|| class);
        dispatch.shape.pinned.store(winner == class && self.is_permanent(), Relaxed);
        if winner == class {
            self.keep_alive(class);
        }
        Ok(winner)
    }
}

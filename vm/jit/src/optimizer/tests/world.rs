//! A few classes and an engine, with no JDK.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{Code, ConstantPool, access};
use rjvm_heap::metadata::PERMANENT;
use rjvm_heap::{Config, Heap, Shape, ShapeKind};

use crate::profile::{Blame, Guess, Profile};
use crate::{Body, Dispatch, Engine, MethodCode, MethodSource, Runtime, SlowPath, Supertype, ThreadContext, Tiers};

pub struct World {
    pub engine: Engine,
    /// `Cell` and `Other` are not related, and `Sub` extends `Cell`.
    pub classes: [(&'static str, &'static Dispatch); 5],
    /// The method of every frame.
    pub method: &'static MethodCode,
    _heap: Heap,
}

struct NoRuntime;

impl Runtime for NoRuntime {
    extern "C" fn slow_path(_: &'static ThreadContext, path: SlowPath, _: u64, _: u64) -> u64 {
        unreachable!("{path:?}")
    }

    /// The display of superclasses answers for the classes here.
    fn is_subtype(_: &'static Dispatch, _: &'static Dispatch) -> bool {
        false
    }

    fn select(_: &'static Dispatch, method: &'static MethodCode) -> &'static MethodCode {
        method
    }
}

pub static WORLD: LazyLock<World> = LazyLock::new(|| {
    let heap = Heap::new(Config { initial_size: 4 << 20, max_size: 4 << 20, ..Config::default() }).unwrap();
    let tiers = Tiers { baseline: Some(1000), optimized: Some(1000), verifies_graphs: true, ..Tiers::default() };
    let engine = Engine::new::<NoRuntime>(tiers);
    let class = |superclass| {
        Dispatch::new(Shape::new(ShapeKind::Instance, 24, &[]), Supertype::Class, superclass, &[], 1, |_| {})
    };
    let object = class(None);
    let (cell, other) = (class(Some(object)), class(Some(object)));
    let ints =
        Dispatch::new(Shape::new(ShapeKind::PrimitiveArray, 4, &[]), Supertype::Array, Some(object), &[], 1, |_| {});
    engine.set_array_class(Kind::Int, ints);
    let classes = [("Object", object), ("Cell", cell), ("Other", other), ("Sub", class(Some(cell))), ("Ints", ints)];
    let method = PERMANENT.keep(MethodCode::new(object, access::STATIC, "()V", None, None));
    World { engine, classes, method, _heap: heap }
});

impl World {
    pub fn class(&self, name: &str) -> Option<&'static Dispatch> {
        self.classes.iter().find(|class| class.0 == name).map(|class| class.1)
    }

    /// Puts names in place of the classes' addresses.
    pub fn with_names(&self, text: &str) -> String {
        self.classes.iter().fold(text.to_owned(), |text, (name, class)| text.replace(&format!("{class:?}"), name))
    }

    /// Of a loop at which no guess has been wrong.
    pub fn blame(&self) -> Blame {
        Profile(PERMANENT.keep([AtomicU32::new(0)])).blame(0, Guess::Invariant)
    }

    /// A static method that has baseline code, and has never run.
    pub fn compiled_method(&self, descriptor: &'static str, bytes: &'static [u8]) -> &'static MethodCode {
        let code = Code { max_stack: 4, max_locals: 4, bytes, handlers: Vec::new(), attributes: Default::default() };
        let constants = ConstantPool::new(&[], [None].into_iter());
        let source = MethodSource { code: Box::leak(code.into()), constants: Box::leak(constants.into()), links: &[] };
        let mut method = MethodCode::new(self.method.holder, access::STATIC, descriptor, Some(source), None);
        self.engine.prepare(&mut method, Body::Ordinary);
        let method = PERMANENT.keep(method);
        self.engine.compile(method).unwrap();
        method
    }
}

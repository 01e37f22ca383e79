//! Methods of the class library whose meaning the compiler knows: [`Intrinsic`]s, the calls inside
//! method handles, and natives that constant arguments make simple.

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::reference;

use super::calls::Call;
use super::{Builder, Built, Edge, not};
use crate::optimizer::graph::{Function, Id, Location, Op, Relation};
use crate::optimizer::objects::Content;
use crate::x64::offsets::{MIRROR, NEEDS_FINALIZER};
use crate::{CallKind, ClassTraits, Dispatch, Intrinsic, MethodCode, SlowPath};

impl Builder<'_, '_> {
    /// `None` leaves the method to be called or inlined as any other.
    pub fn library_call(&mut self, callee: &'static MethodCode, call: &Call) -> Built<Option<Vec<Edge>>> {
        let result = match (callee.intrinsic, (self.engine.queries.library_name)(callee)) {
            (Some(Intrinsic::ObjectInit), _) => return Ok(Some(self.register_finalizer(call.arguments[0]))),
            (Some(intrinsic), Some((_, name))) if self.is_plain_access(intrinsic, name, call) => {
                Some(self.add_effect(Op::PlainAccess(intrinsic), call.result, &call.arguments[1..]))
            }
            (Some(intrinsic), _) => Some(self.intrinsic(intrinsic, call)),
            (_, Some(("java/lang/invoke/MethodHandle", name))) if callee.source.is_none() => {
                return self.call_through_handle(name, call.clone());
            }
            (_, Some((class, name))) => self.known_method(class, name, call),
            _ => None,
        };
        Ok(result.map(|result| self.returning(result)))
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, Call { arguments, result, .. }: &Call) -> Id {
        use Intrinsic::*;
        match intrinsic {
            GetClass => {
                let class = self.class_of(arguments[0]);
                let mirror = self.add(Op::ClassField(MIRROR, Kind::Reference), *result, &[class]);
                self.graph[mirror].facts.is_non_null = true;
                mirror
            }
            CurrentThread => self.add(Op::CurrentThread, *result, &[]),
            Load(_) | Store { .. } | CompareAndSet(_) | CompareAndExchange(_) | GetAndAdd(_) | Fence { .. } => {
                self.add_effect(Op::Access(intrinsic), *result, &arguments[1..])
            }
            _ => self.add(Op::Math(Function::Shared(intrinsic)), *result, arguments),
        }
    }

    fn is_plain_access(&self, intrinsic: Intrinsic, name: &str, call: &Call) -> bool {
        let is_ordered = ["Volatile", "Acquire", "Release", "Opaque"].iter().any(|mode| name.ends_with(mode));
        let is_in_bytes = |base: Id| {
            self.graph.integer(base).is_some() || self.graph.facts(base).class == self.primitive_array(Kind::Byte)
        };
        match intrinsic {
            Intrinsic::Load(_) | Intrinsic::Store { .. } => !is_ordered && is_in_bytes(call.arguments[1]),
            _ => false,
        }
    }

    fn register_finalizer(&mut self, object: Id) -> Vec<Edge> {
        let class = self.class_of(object);
        let flag = self.add(Op::ClassField(NEEDS_FINALIZER, Kind::Byte), Kind::Int, &[class]);
        let is_plain = self.is_zero(flag);
        if self.known_answer(is_plain) == Some(true) {
            return vec![self.here.clone()];
        }
        let plain = self.fork(not(is_plain), 0.001);
        self.add_stop(Op::Slow(SlowPath::RegisterFinalizer), Kind::Void, &[object]);
        vec![plain, self.here.clone()]
    }

    /// Calls the method behind a constant method handle or `MemberName` directly.
    fn call_through_handle(&mut self, linker: &str, mut call: Call) -> Built<Option<Vec<Edge>>> {
        let Some(&offsets) = self.engine.member_offsets.get() else { return Ok(None) };
        let (start, path, kind) = match linker {
            "invokeBasic" => (call.arguments.first().copied(), &[offsets.form, offsets.entry][..], CallKind::Direct),
            "linkToStatic" | "linkToSpecial" => (call.arguments.pop(), &[][..], CallKind::Direct),
            "linkToVirtual" | "linkToInterface" => (call.arguments.pop(), &[][..], CallKind::Virtual),
            _ => return Ok(None),
        };
        let start = start.and_then(|start| self.graph.object_root(start));
        let objects = &mut self.graph.objects;
        let member =
            path.iter().fold(start, |root, &offset| match objects.field(root?, offset, Kind::Reference, false) {
                Content::Object(next) => next,
                Content::Bits(_) => None,
            });
        let Some(Content::Bits(address)) = member.map(|member| objects.field(member, offsets.target, Kind::Int, false))
        else {
            return Ok(None);
        };
        // SAFETY: that field of a `MemberName` holds zero or a method, whose class it keeps alive.
        let Some(target) = (unsafe { MethodCode::at(address as u32) }) else { return Ok(None) };
        if !target.is_static() && !call.arguments.is_empty() {
            call.arguments[0] = self.non_null(call.arguments[0]);
        }
        self.bind(kind, target, call).map(Some)
    }

    fn constant_class(&self, mirror: Id) -> Option<(&'static Dispatch, ClassTraits)> {
        let class = self.graph.objects[self.graph.object_root(mirror)?].mirrored?;
        Some((class, (self.engine.queries.traits)(class)))
    }

    fn known_method(&mut self, class: &str, name: &str, call: &Call) -> Option<Id> {
        let (arguments, result) = (&*call.arguments, call.result);
        let (is_floating, has_vectors) =
            (matches!(result, Kind::Float | Kind::Double), crate::x64::can_round_and_fuse());
        let function = match (class, name) {
            ("java/lang/Math", "abs") if is_floating => Function::Absolute,
            ("java/lang/Math", "min") if !is_floating => Function::Shared(Intrinsic::Min),
            ("java/lang/Math", "max") if !is_floating => Function::Shared(Intrinsic::Max),
            ("java/lang/Math", "floor") if has_vectors => Function::Floor,
            ("java/lang/Math", "ceil") if has_vectors => Function::Ceiling,
            ("java/lang/Math", "rint") if has_vectors => Function::Nearest,
            ("java/lang/Math", "fma") if has_vectors => Function::MultiplyAdd,
            ("java/lang/Integer" | "java/lang/Long", "reverseBytes") => Function::ReverseBytes,
            ("java/lang/Integer" | "java/lang/Long", "rotateLeft") => Function::RotateLeft,
            ("java/lang/Integer" | "java/lang/Long", "rotateRight") => Function::RotateRight,
            ("java/lang/StringUTF16", "getChar") => return Some(self.add(Op::Char, result, arguments)),
            ("java/lang/StringUTF16", "putChar") => return Some(self.add_effect(Op::Char, result, arguments)),
            ("java/lang/StringLatin1" | "java/lang/StringUTF16", "equals") => {
                let arrays = [0, 1].map(|index| self.non_null(arguments[index]));
                return Some(self.add(Op::SameBytes, result, &arrays));
            }
            ("java/lang/System", "arraycopy") => return self.copy_elements(arguments),
            ("java/lang/Object", "clone") => return self.clone_array(arguments[0]),
            ("java/lang/ref/Reference", "reachabilityFence") => {
                return Some(self.add(Op::KeepAlive, result, arguments));
            }
            ("java/lang/ref/Reference" | "java/lang/ref/PhantomReference", "refersTo0") => {
                let field = Some((0, reference::REFERENT as u32));
                let location = Location { field, ..Location::element(Kind::Reference) };
                let referent = self.add(Op::Reread(location), Kind::Reference, &arguments[..1]);
                let is_same = self.compare(Relation::Equal, referent, arguments[1]);
                return Some(self.answer(is_same));
            }
            ("jdk/internal/reflect/Reflection", "getCallerClass") => {
                let mut methods = self.activations.iter().rev().map(|activation| activation.method);
                return (self.engine.queries.caller_class)(&mut methods).map(|caller| self.graph.mirror(caller));
            }
            // Programs that spin on a plain field with this in the loop end on HotSpot.
            ("java/lang/Thread", "onSpinWait") => {
                return Some(self.add(Op::Access(Intrinsic::Fence { is_full: false }), result, &[]));
            }
            ("java/lang/Class", _) => return self.ask_class(name, arguments),
            ("java/lang/invoke/MethodHandleImpl", "profileBoolean") => return Some(arguments[0]),
            ("java/lang/invoke/MethodHandleImpl", "isCompileConstant") => {
                return Some(self.graph.int(self.graph.object_root(arguments[0]).is_some().into()));
            }
            ("jdk/internal/misc/Unsafe", "allocateInstance") => {
                let (class, _) = self.constant_class(arguments[1]).filter(|(_, traits)| traits.is_instantiable)?;
                return Some(self.new_object(class, None));
            }
            ("java/lang/reflect/Array", "newArray") => {
                let class = self.constant_class(arguments[0])?.1.array?;
                self.guard_not_negative(arguments[1]);
                return Some(self.new_object(class, Some(arguments[1])));
            }
            _ => return None,
        };
        Some(self.add(Op::Math(function), result, arguments))
    }

    fn ask_class(&mut self, name: &str, arguments: &[Id]) -> Option<Id> {
        let (class, traits) = self.constant_class(*arguments.first()?)?;
        let answer = match name {
            "isPrimitive" => traits.is_primitive,
            "isInterface" => traits.is_interface,
            "isArray" => class.component != 0,
            "isAssignableFrom" => (self.engine.queries.is_subtype)(self.constant_class(arguments[1])?.0, class),
            "isInstance" | "cast" if !traits.is_primitive => {
                let address = self.graph.address(class);
                let test = self.condition(Op::IsInstance { of_null: name == "cast" }, &[arguments[1], address]);
                return Some(if name == "cast" { self.cast(arguments[1], class, test) } else { self.answer(test) });
            }
            _ => return None,
        };
        Some(self.graph.int(answer.into()))
    }

    pub fn guard_not_negative(&mut self, value: Id) {
        let zero = self.graph.int(0);
        let is_negative = self.compare(Relation::Less, value, zero);
        self.guard(not(is_negative), None);
    }
}

//! Calls of the [methods whose meaning the compiler knows](crate::intrinsic).

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::{ELEMENTS_OFFSET, reference};

use super::calls::Call;
use super::{Builder, Built, Edge, not};
use crate::intrinsic::{ClassQuestion, Function, Known};
use crate::optimizer::graph::{Field, Id, Location, Op, Relation};
use crate::optimizer::objects::Content;
use crate::profile::Blame;
use crate::x64::offsets::{MIRROR, NEEDS_FINALIZER};
use crate::{CallKind, ClassTraits, Dispatch, Intrinsic, MethodCode, SlowPath};

impl Builder<'_, '_> {
    /// `None` leaves the method to be called or inlined as any other.
    pub fn library_call(&mut self, callee: &'static MethodCode, call: &Call) -> Built<Option<Vec<Edge>>> {
        let name = (self.engine.queries.library_name)(callee);
        let Some(known) = name.and_then(|(class, name)| Known::find(class, name, callee.descriptor)) else {
            return Ok(None);
        };
        match known {
            Known::Everywhere(Intrinsic::ObjectInit) => Ok(Some(self.register_finalizer(call.arguments[0]))),
            Known::InvokeBasic | Known::LinkTo(_) => self.call_through_handle(known, call.clone()),
            _ => Ok(self.known_value(known, callee, call).map(|result| self.returning(result))),
        }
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

    /// Whether an access through `Unsafe` with this base is outside the heap, or in an array of bytes.
    fn is_in_bytes(&self, base: Id) -> bool {
        let bytes = self.graph.objects.primitive_array(Kind::Byte);
        self.graph.integer(base).is_some() || self.graph.facts(base).class == bytes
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
    fn call_through_handle(&mut self, linker: Known, mut call: Call) -> Built<Option<Vec<Edge>>> {
        let Some(&offsets) = self.engine.member_offsets.get() else { return Ok(None) };
        let (start, path, kind) = match linker {
            Known::LinkTo(kind) => (call.arguments.pop(), &[][..], kind),
            _ => (call.arguments.first().copied(), &[offsets.form, offsets.entry][..], CallKind::Direct),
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

    fn known_value(&mut self, known: Known, callee: &'static MethodCode, call: &Call) -> Option<Id> {
        let (arguments, result) = (&*call.arguments, call.result);
        Some(match known {
            Known::Unordered(access) if self.is_in_bytes(arguments[1]) => {
                self.add_effect(Op::PlainAccess(access), result, &arguments[1..])
            }
            Known::Everywhere(intrinsic) | Known::Unordered(intrinsic) => self.intrinsic(intrinsic, call),
            Known::Math(function) => self.add(Op::Math(function), result, arguments),
            Known::Box => self.box_number(callee, arguments[0])?,
            Known::GetChar => self.add(Op::Char, result, arguments),
            Known::PutChar => self.add_effect(Op::Char, result, arguments),
            Known::SameBytes => {
                let arrays = [0, 1].map(|index| self.non_null(arguments[index]));
                self.add(Op::SameBytes, result, &arrays)
            }
            Known::ArrayCopy => self.copy_elements(arguments)?,
            Known::Clone => self.clone_array(arguments[0])?,
            Known::ReachabilityFence => self.add(Op::KeepAlive, result, arguments),
            Known::RefersTo => {
                let field = Field { holder: callee.holder, offset: reference::REFERENT as u32, is_static: false };
                let location = Location { field: Some(field), ..Location::element(Kind::Reference) };
                let referent = self.add(Op::Reread(location), Kind::Reference, &arguments[..1]);
                let is_same = self.compare(Relation::Equal, referent, arguments[1]);
                self.answer(is_same)
            }
            Known::CallerClass => {
                let mut methods = self.activations.iter().rev().map(|activation| activation.method);
                let caller = (self.engine.queries.caller_class)(&mut methods)?;
                self.graph.mirror(caller)
            }
            // Programs that spin on a plain field with this in the loop end on HotSpot.
            Known::SpinWait => self.add(Op::Access(Intrinsic::Fence { is_full: false }), result, &[]),
            Known::Class(question) => self.ask_class(question, arguments)?,
            Known::ProfileBoolean => self.guess_answer(arguments[0], arguments[1])?,
            Known::IsCompileConstant => self.graph.int(self.graph.object_root(arguments[0]).is_some().into()),
            Known::AllocateInstance => {
                let (class, _) = self.constant_class(arguments[1]).filter(|(_, traits)| traits.is_instantiable)?;
                self.new_object(class, None)
            }
            Known::NewArray => {
                let (_, traits) = self.constant_class(arguments[0])?;
                let class = traits.array?;
                self.guard_not_negative(arguments[1]);
                self.new_object(class, Some(arguments[1]))
            }
            Known::InvokeBasic | Known::LinkTo(_) => return None,
        })
    }

    /// The class that a `java.lang.Class` stands for.
    fn mirrored(&mut self, mirror: Id) -> Option<Id> {
        let class = self.declared(self.top().method.holder, "Ljava/lang/Class;").class?;
        let mirror = self.non_null(mirror);
        Some(self.add(Op::Mirrored(class), Kind::Long, &[mirror]))
    }

    fn ask_class(&mut self, question: ClassQuestion, arguments: &[Id]) -> Option<Id> {
        let class = self.mirrored(*arguments.first()?)?;
        Some(match question {
            ClassQuestion::Described(offset, kind) => self.add(Op::ClassField(offset, kind), Kind::Int, &[class]),
            ClassQuestion::IsAssignableFrom => {
                let other = self.mirrored(arguments[1])?;
                let test = self.condition(Op::IsSubtype, &[other, class]);
                self.answer(test)
            }
            ClassQuestion::IsInstance => {
                let test = self.condition(Op::IsInstance { of_null: false }, &[arguments[1], class]);
                self.answer(test)
            }
            // Otherwise its bytecode does as well.
            ClassQuestion::Cast => {
                let target = self.graph.class(class).filter(|target| !target.description.is_primitive)?;
                let test = self.condition(Op::IsInstance { of_null: true }, &[arguments[1], class]);
                self.cast(arguments[1], target, test)
            }
        })
    }

    /// A test of a constant method handle that has always given one answer is guessed to go on so. If it doesn't, the
    /// interpreter counts the other.
    fn guess_answer(&mut self, answer: Id, counters: Id) -> Option<Id> {
        let counters = self.graph.object_root(counters)?;
        let objects = &mut self.graph.objects;
        let [has_failed, has_held] = [0, 1].map(|index| {
            let count = objects.field(counters, ELEMENTS_OFFSET + index * Kind::Int.size(), Kind::Int, false);
            !matches!(count, Content::Bits(0))
        });
        if has_failed == has_held || !objects.may_borrow || self.graph.integer(answer).is_some() {
            return Some(answer);
        }
        let fails = self.is_zero(answer);
        let test = if has_held { not(fails) } else { fails };
        let proof = self.guard(test, Some(Blame::CHANGE));
        self.learn(test, Some(proof));
        Some(self.graph.int(has_held.into()))
    }

    pub fn guard_not_negative(&mut self, value: Id) {
        let zero = self.graph.int(0);
        let is_negative = self.compare(Relation::Less, value, zero);
        self.guard(not(is_negative), None);
    }
}

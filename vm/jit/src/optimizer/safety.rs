//! What an operation takes for granted, and whether the graph proves it.
//!
//! Bytecode verification makes an operation safe where the bytecode has it. It says nothing of other
//! places: a value may be of a field's class in one branch, and of another class before it. So a pass
//! moves an operation only to where the facts of its own arguments meet all its [`Need`]s.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::ShapeKind;
use smallvec::{SmallVec, smallvec};

use super::graph::{Facts, Graph, Id, Node, Op, Relation, Test};
use crate::Dispatch;
use crate::x64::offsets::COMPONENT;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    NonNull(Id),
    InstanceOf(Id, &'static Dispatch),
    /// `Byte` stands for `boolean` too.
    ArrayOf(Id, Kind),
    InBounds {
        array: Id,
        index: Id,
    },
    NonZero {
        divisor: Id,
        proof: Option<Id>,
    },
}

impl Need {
    /// Whether verified bytecode ensures it, so that no guard does.
    pub fn is_of_type(self) -> bool {
        matches!(self, Need::InstanceOf(..) | Need::ArrayOf(..))
    }
}

impl Graph<'_> {
    pub fn needs(&self, node: &Node) -> SmallVec<[Need; 3]> {
        let argument = |index: usize| node.arguments[index];
        match node.op {
            Op::Load(location) | Op::Reread(location) | Op::Store(location) => match location.field {
                Some(field) if field.is_static => smallvec![],
                Some(field) => smallvec![Need::NonNull(argument(0)), Need::InstanceOf(argument(0), field.holder)],
                None => smallvec![
                    Need::NonNull(argument(0)),
                    Need::InBounds { array: argument(0), index: argument(1) },
                    Need::ArrayOf(argument(0), location.kind),
                ],
            },
            // Every object is large enough to have a word where an array has its length.
            Op::Length | Op::ClassOf => smallvec![Need::NonNull(argument(0))],
            Op::Mirrored(class) => smallvec![Need::NonNull(argument(0)), Need::InstanceOf(argument(0), class)],
            Op::ClassField(COMPONENT, _) => smallvec![Need::ArrayOf(argument(1), Kind::Reference)],
            Op::VirtualMethod(method) => smallvec![Need::InstanceOf(argument(1), method.holder)],
            Op::Arithmetic(op::IDIV | op::IREM) if matches!(node.kind, Kind::Int | Kind::Long) => {
                smallvec![Need::NonZero { divisor: argument(1), proof: node.arguments.get(2).copied() }]
            }
            _ => smallvec![],
        }
    }

    /// Whether it holds wherever the values that it names are available.
    pub fn meets(&self, need: Need) -> bool {
        match need {
            // A refined null stays behind the guard that it fails.
            Need::NonNull(object) => {
                self.facts(object).is_non_null || (self[object].op == Op::Refined && self.integer(object).is_some())
            }
            Need::InstanceOf(object, class) => self.is_instance(object, class),
            Need::ArrayOf(array, kind) => self.known_classes(array).any(|class| self.element_kind(class) == Some(kind)),
            Need::InBounds { array, index } => self.is_in_bounds(array, index),
            Need::NonZero { divisor, proof } => self.is_non_zero(divisor, proof),
        }
    }

    /// Casts to classes that are not related can all be passed, by null.
    fn known_classes(&self, object: Id) -> impl Iterator<Item = &'static Dispatch> {
        self.refinements(object).filter_map(|id| self[id].facts.class)
    }

    /// Whether the object, if there is one, is known to be an instance.
    pub fn is_instance(&self, object: Id, target: &'static Dispatch) -> bool {
        let is_subtype = |class| (self.objects.engine.queries.is_subtype)(class, target);
        target.is_object() || self.known_classes(object).any(is_subtype)
    }

    /// Whether the facts tell nothing new of the object.
    pub fn knows(&self, object: Id, facts: Facts) -> bool {
        let known = self.facts(object);
        (known.is_non_null || !facts.is_non_null)
            && facts.class.is_none_or(|class| self.is_instance(object, class))
            && facts.exact_class().is_none_or(|class| known.exact_class() == Some(class))
    }

    /// The kind as which the elements of an array class are accessed.
    pub fn element_kind(&self, class: &'static Dispatch) -> Option<Kind> {
        if class.shape.kind == ShapeKind::ObjectArray {
            return Some(Kind::Reference);
        }
        let is_its_element = |&kind: &Kind| self.objects.primitive_array(kind) == Some(class);
        let kind = Kind::PRIMITIVES.into_iter().find(is_its_element)?;
        Some(if kind == Kind::Boolean { Kind::Byte } else { kind })
    }

    /// What is known of the elements of an array of references.
    pub fn element_facts(&self, array: Id) -> Facts {
        let class = self.facts(array).class.filter(|class| class.shape.kind == ShapeKind::ObjectArray);
        let component = class.and_then(Dispatch::component).filter(|component| !component.is_object());
        component.map_or(Facts::default(), Facts::subtype)
    }

    /// What a test that holds says of an object.
    pub fn lesson(&self, (condition, answer): Test) -> Option<(Id, Facts)> {
        let &[left, right] = &*self[condition].arguments else { return None };
        match (self[condition].op, answer) {
            (Op::Compare(_), false) if self[left].kind == Kind::Reference && self.integer(right).is_some() => {
                Some((left, Facts::NON_NULL))
            }
            (Op::Compare(_), true) if self[left].op == Op::ClassOf => {
                Some((self[left].arguments[0], Facts::exactly(self.class(right)?)))
            }
            (Op::IsInstance { of_null }, true) => {
                let facts = self.class(right).map_or(Facts::default(), Facts::subtype);
                Some((left, Facts { is_non_null: !of_null, ..facts }))
            }
            _ => None,
        }
    }

    /// The test of a guard, unless its answer is known. Such a guard is never moved, and neither is an anchor.
    pub fn open_test(&self, proof: Id) -> Option<Test> {
        let Op::Guard { expected, .. } = self[proof].op else { return None };
        let condition = self[proof].arguments[0];
        self.integer(condition).is_none().then_some((condition, expected))
    }

    fn is_length_of(&self, length: Id, array: Id) -> bool {
        let array = self.root(array);
        match (self[length].op, self[array].op) {
            (Op::Length, _) if self.root(self[length].arguments[0]) == array => true,
            (_, Op::New(_)) => self[array].arguments.first() == Some(&length),
            _ => self.known_length(array).is_some_and(|known| self.integer(length) == Some(known)),
        }
    }

    fn known_length(&self, array: Id) -> Option<i64> {
        let array = &self[self.root(array)];
        match array.op {
            Op::New(_) => self.integer(*array.arguments.first()?),
            Op::Object(root) => self.objects[root].length.map(|length| length as i64),
            _ => None,
        }
    }

    fn is_in_bounds(&self, array: Id, index: Id) -> bool {
        let (least, most) = self.range(index);
        if least >= 0 && self.known_length(array).is_some_and(|length| most < length) {
            return true;
        }
        self.refinements(array).any(|copy| match self[copy].arguments[..] {
            [_, proof] if self[copy].op == Op::Refined && self[copy].facts == Facts::default() => {
                self.checks_index(proof, array, index)
            }
            _ => false,
        })
    }

    fn checks_index(&self, proof: Id, array: Id, index: Id) -> bool {
        let Some((condition, expected)) = self.open_test(proof) else { return true };
        match (self[condition].op, &*self[condition].arguments) {
            (Op::Compare(Relation::Below), &[checked, length]) => {
                expected && checked == index && self.is_length_of(length, array)
            }
            // The check of a counter's whole range, before its loop.
            (Op::Either(_), _) => self[index].block > self[proof].block,
            _ => false,
        }
    }

    fn is_non_zero(&self, divisor: Id, proof: Option<Id>) -> bool {
        let Some(proof) = proof else { return self.integer(divisor).is_some_and(|divisor| divisor != 0) };
        let Some(test) = self.open_test(proof) else { return true };
        match (self[test.0].op, &*self[test.0].arguments) {
            (Op::Compare(Relation::Equal), &[value, zero]) if value == divisor => {
                !test.1 && self.integer(zero) == Some(0)
            }
            // The divisor is one of two constants, and the guard tests what chooses it.
            _ => self[divisor].op == Op::Select,
        }
    }
}

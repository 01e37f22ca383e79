//! `System.arraycopy` and `clone`, for arrays whose classes are known.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::ShapeKind;

use super::objects::FEW_ELEMENTS;
use super::{Builder, not};
use crate::Dispatch;
use crate::optimizer::graph::{Facts, Id, Location, Op, Relation};

impl Builder<'_, '_> {
    pub fn clone_array(&mut self, array: Id) -> Option<Id> {
        let class = self.graph.facts(array).exact_class()?;
        let (kind, zero) = (self.graph.element_kind(class)?, self.graph.int(0));
        let length = self.add(Op::Length, Kind::Int, &[array]);
        let copy = self.new_object(class, Some(length));
        let Some(length @ ..=FEW_ELEMENTS) = self.graph.integer(length) else {
            self.add_effect(Op::Copy(kind), Kind::Void, &[array, zero, copy, zero, length]);
            return Some(copy);
        };
        for index in 0..length {
            let index = self.graph.int(index as i32);
            let value = self.add(Op::Load(Location::element(kind)), kind, &[array, index]);
            self.store(Location::element(kind), &[copy, index, value]);
        }
        Some(copy)
    }

    /// The class that both arrays must be of, or else the copy throws; or that they are known to be of.
    fn common_class(&self, source: Id, target: Id) -> Option<&'static Dispatch> {
        let [source, target] = [source, target].map(|array| self.graph.facts(array));
        let holds_primitives = |class: &&Dispatch| class.shape.kind == ShapeKind::PrimitiveArray;
        let fits =
            |&class: &&'static Dispatch| source.class.is_some_and(|it| (self.engine.queries.is_subtype)(it, class));
        [source, target]
            .iter()
            .filter_map(|facts| facts.class)
            .find(holds_primitives)
            .or(target.exact_class().filter(fits))
    }

    pub fn copy_elements(&mut self, arguments: &[Id]) -> Option<Id> {
        let &[source, from, target, to, length] = arguments else { return None };
        let class = self.common_class(source, target)?;
        let kind = self.graph.element_kind(class)?;
        let [signs, address] = [self.add(Op::Arithmetic(op::IOR), Kind::Int, &[from, to]), self.graph.address(class)];
        let signs = self.add(Op::Arithmetic(op::IOR), Kind::Int, &[signs, length]);
        self.guard_not_negative(signs);
        let [source, target] = [(source, from), (target, to)].map(|(array, start)| {
            let is_array = self.condition(Op::IsInstance { of_null: false }, &[array, address]);
            let proof = self.guard(is_array, None);
            let array = self.refine(array, Facts { is_non_null: true, ..Facts::subtype(class) }, Some(proof));
            let end = self.add(Op::Arithmetic(op::IADD), Kind::Int, &[start, length]);
            let limit = self.add(Op::Length, Kind::Int, &[array]);
            let overruns = self.compare(Relation::Below, limit, end);
            self.guard(not(overruns), None);
            array
        });
        Some(self.add_effect(Op::Copy(kind), Kind::Void, &[source, from, target, to, length]))
    }
}

//! Rules that simplify one node by looking at its arguments. The builder and later passes share them.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::memory::low_address;
use smallvec::smallvec;

use super::graph::{Graph, Id, Node, Op, Relation, Test};
use crate::Dispatch;
use crate::x64::offsets::{
    BYTE_MASK, CLASS_ACCESS, COMPONENT, IS_ARRAY, IS_INTERFACE, IS_PRIMITIVE, MIRROR, MODIFIERS, NEEDS_FINALIZER,
};

impl Graph<'_> {
    /// An existing value that equals the node. Failing that, the node may be put in a simpler form.
    pub fn fold(&mut self, node: &mut Node) -> Option<Id> {
        let first = node.arguments.first().copied()?;
        match node.op {
            Op::Arithmetic(_) if matches!(node.kind, Kind::Int | Kind::Long) => self.fold_arithmetic(node),
            Op::Arithmetic(op::IDIV) => {
                let reciprocal = self.exact_reciprocal(node.arguments[1])?;
                (node.op, node.arguments) = (Op::Arithmetic(op::IMUL), smallvec![first, reciprocal]);
                None
            }
            Op::Convert(opcode) => self.fold_conversion(opcode, node.kind, first),
            Op::Order(op::LCMP) => {
                let order = self.integer(first)?.cmp(&self.integer(node.arguments[1])?);
                Some(self.int(order as i32))
            }
            Op::Select => {
                let (condition, expected) = self.simplest((first, true));
                node.arguments[0] = condition;
                node.arguments.swap(1, if expected { 1 } else { 2 });
                self.integer(condition).map(|answer| node.arguments[if answer != 0 { 1 } else { 2 }])
            }
            Op::Compare(_) => self.fold_comparison(node).map(|answer| self.truth(answer)),
            Op::IsInstance { .. } => self.fold_type_check(node).map(|answer| self.truth(answer)),
            Op::IsSubtype => {
                let [class, target] = [self.class(first)?, self.class(node.arguments[1])?];
                Some(self.truth((self.objects.engine.queries.is_subtype)(class, target)))
            }
            Op::Mirrored(_) => self.mirrored(first),
            Op::IsNotOverridden(method) => {
                let selected = self.facts(first).exact_class()?.virtual_method(method.vtable_index()?);
                (selected == Some(method)).then(|| self.truth(true))
            }
            Op::Either(answers) => {
                let holds = |index: usize| self.integer(node.arguments[index]) == Some(answers[index].into());
                (holds(0) || holds(1)).then(|| self.truth(true))
            }
            Op::Length => match self[self.root(first)].op {
                Op::New(_) => self[self.root(first)].arguments.first().copied(),
                Op::Object(root) => self.objects[root].length.map(|length| self.int(length as i32)),
                _ => None,
            },
            Op::Load(location) => {
                let object = &self[self.root(first)];
                let Op::Box(allocation) = object.op else { return None };
                let is_its_number =
                    location.field.is_some_and(|field| field.holder == allocation.class && !field.is_static);
                is_its_number.then(|| object.arguments[0])
            }
            Op::ClassOf => self.facts(first).exact_class().map(|class| self.address(class)),
            Op::ClassField(offset, _) => self.fold_class_field(self.class(first)?, offset),
            _ => None,
        }
    }

    fn fold_class_field(&mut self, class: &'static Dispatch, offset: i32) -> Option<Id> {
        Some(match offset {
            MIRROR => self.mirror(class),
            COMPONENT if class.component != 0 => self.constant(Kind::Long, class.component.into()),
            BYTE_MASK => self.int((class.byte_mask as i8).into()),
            NEEDS_FINALIZER => self.int(class.needs_finalizer.into()),
            MODIFIERS => self.int(class.description.modifiers.into()),
            CLASS_ACCESS => self.int(class.description.access.into()),
            IS_PRIMITIVE => self.int(class.description.is_primitive.into()),
            IS_INTERFACE => self.int(class.description.is_interface.into()),
            IS_ARRAY => self.int(class.description.is_array.into()),
            _ => return None,
        })
    }

    pub fn mirror(&mut self, class: &'static Dispatch) -> Id {
        let root = self.objects.in_root(low_address(&class.shape.mirror));
        self.object(root)
    }

    /// The same test of the innermost condition, where one only picks between two constants.
    pub fn simplest(&self, (condition, expected): Test) -> Test {
        let inner = || {
            let (Op::Compare(Relation::Equal), &[choice, constant]) = (self[condition].op, &*self[condition].arguments)
            else {
                return None;
            };
            let (Op::Select, &[inner, yes, no]) = (self[choice].op, &*self[choice].arguments) else { return None };
            let constant = self.integer(constant)?;
            let (yes, no) = (self.integer(yes)? == constant, self.integer(no)? == constant);
            (yes != no).then_some((inner, yes == expected))
        };
        inner().map_or((condition, expected), |inner| self.simplest(inner))
    }

    fn fold_arithmetic(&mut self, node: &mut Node) -> Option<Id> {
        let (Op::Arithmetic(operation), kind) = (node.op, node.kind) else { return None };
        let width = 8 * kind.size() as u32;
        if operation == op::INEG {
            return self.integer(node.arguments[0]).map(|value| self.constant(kind, value.wrapping_neg() as u64));
        }
        let is_commutative = matches!(operation, op::IADD | op::IMUL | op::IAND | op::IOR | op::IXOR);
        if is_commutative && self.integer(node.arguments[0]).is_some() {
            node.arguments.swap(0, 1);
        }
        let (left, right) = (node.arguments[0], self.integer(node.arguments[1])?);
        let distance = right as u32 % width;
        if let Some(left) = self.integer(left) {
            let result = match operation {
                op::IADD => left.wrapping_add(right),
                op::ISUB => left.wrapping_sub(right),
                op::IMUL => left.wrapping_mul(right),
                op::IDIV | op::IREM if right == 0 => return None,
                op::IDIV => left.wrapping_div(right),
                op::IREM => left.wrapping_rem(right),
                op::ISHL => left << distance,
                op::ISHR => left >> distance,
                op::IUSHR => ((left as u64 & u64::MAX >> (64 - width)) >> distance) as i64,
                op::IAND => left & right,
                op::IOR => left | right,
                _ => left ^ right,
            };
            return Some(self.constant(kind, result as u64));
        }
        let (operation, left, right) = match (operation, right) {
            (op::IADD | op::ISUB | op::IOR | op::IXOR, 0) | (op::IMUL | op::IDIV, 1) | (op::IAND, -1) => {
                return Some(left);
            }
            (op::ISHL | op::ISHR | op::IUSHR, _) if distance == 0 => return Some(left),
            (op::IMUL | op::IAND, 0) => return Some(self.constant(kind, 0)),
            (op::IAND, 1) if self.is_zero_or_one(left) => return Some(left),
            (op::ISUB, _) => (op::IADD, left, self.constant(kind, right.wrapping_neg() as u64)),
            (op::IMUL, 2..) if right.count_ones() == 1 => (op::ISHL, left, self.int(right.trailing_zeros() as i32)),
            (op::IADD, _) if self[left].op == node.op => {
                let sum = self.integer(self[left].arguments[1])?.wrapping_add(right);
                (op::IADD, self[left].arguments[0], self.constant(kind, sum as u64))
            }
            _ => return None,
        };
        (node.op, node.arguments) = (Op::Arithmetic(operation), smallvec![left, right]);
        self.fold_arithmetic(node)
    }

    /// That of a floating-point constant that is a power of two. Multiplying by it rounds just as dividing does.
    fn exact_reciprocal(&mut self, divisor: Id) -> Option<Id> {
        let (Op::Constant(bits), kind) = (self[divisor].op, self[divisor].kind) else { return None };
        let (reciprocal, is_normal, digits) = if kind == Kind::Float {
            let reciprocal = f32::from_bits(bits as u32).recip();
            (reciprocal.to_bits().into(), reciprocal.is_normal(), f32::MANTISSA_DIGITS)
        } else {
            let reciprocal = f64::from_bits(bits).recip();
            (reciprocal.to_bits(), reciprocal.is_normal(), f64::MANTISSA_DIGITS)
        };
        (is_normal && bits.trailing_zeros() >= digits - 1).then(|| self.constant(kind, reciprocal))
    }

    /// What a node adds to `phi`.
    pub fn addend(&self, phi: Id, id: Id) -> Option<Id> {
        let (Op::Arithmetic(op::IADD), &[left, right]) = (self[id].op, &*self[id].arguments) else {
            return None;
        };
        if left == phi { Some(right) } else { (right == phi).then_some(left) }
    }

    pub fn is_zero_or_one(&self, value: Id) -> bool {
        let is_bit = |&value: &Id| matches!(self.integer(value), Some(0 | 1));
        match self[value].op {
            Op::Select => self[value].arguments[1..].iter().all(is_bit),
            Op::Phi => self[value].arguments.iter().all(is_bit),
            Op::Load(location) => location.kind == Kind::Boolean,
            Op::SameBytes | Op::ClassField(_, Kind::Boolean) => true,
            _ => is_bit(&value),
        }
    }

    fn fold_conversion(&mut self, opcode: u8, kind: Kind, value: Id) -> Option<Id> {
        if let Some(value) = self.integer(value) {
            let bits = match opcode {
                op::I2B => value as i8 as u64,
                op::I2C => value as u16 as u64,
                op::I2S => value as i16 as u64,
                op::I2F | op::L2F => (value as f32).to_bits().into(),
                op::I2D | op::L2D => (value as f64).to_bits(),
                _ => value as u64,
            };
            return Some(self.constant(kind, bits));
        }
        match (opcode, self[value].op) {
            (op::L2I, Op::Convert(op::I2L)) => Some(self[value].arguments[0]),
            (op::I2B..=op::I2S, Op::Convert(earlier)) if earlier == opcode => Some(value),
            (op::I2B..=op::I2S, Op::Load(location)) => {
                (location.kind == [Kind::Byte, Kind::Char, Kind::Short][usize::from(opcode - op::I2B)]).then_some(value)
            }
            _ => None,
        }
    }

    /// The least and the greatest that an int can be.
    pub fn range(&self, value: Id) -> (i64, i64) {
        let (node, most) = (&self[value], i32::MAX.into());
        let right = node.arguments.get(1).and_then(|&right| self.integer(right));
        match (node.op, right) {
            (Op::Constant(bits), _) => ((bits as i32).into(), (bits as i32).into()),
            (Op::Length, _) => (0, most),
            (Op::Convert(op::I2C) | Op::Char, _) => (0, 0xffff),
            (Op::Load(location), _) if location.kind == Kind::Char => (0, 0xffff),
            (Op::Arithmetic(op::IAND), Some(mask @ 0..)) => (0, mask),
            (Op::Arithmetic(op::IUSHR), Some(distance @ 1..32)) => (0, i64::from(u32::MAX) >> distance),
            _ => (-most - 1, most),
        }
    }

    fn fold_comparison(&mut self, node: &mut Node) -> Option<bool> {
        let Op::Compare(relation) = node.op else { return None };
        if relation == Relation::Equal && self.integer(node.arguments[0]).is_some() {
            node.arguments.swap(0, 1);
        }
        let facts = [0, 1].map(|index| self.facts(node.arguments[index]));
        let [left, right] = [0, 1].map(|index| self.root(node.arguments[index]));
        node.arguments = smallvec![left, right];
        match self[left].kind {
            Kind::Float | Kind::Double => None,
            _ if left == right => Some(relation == Relation::Equal),
            Kind::Reference if self.integer(right).is_some() => facts[0].is_non_null.then_some(false),
            Kind::Reference => {
                let is_unique = |id: Id| matches!(self[id].op, Op::Object(_) | Op::New(_));
                if is_unique(left) && is_unique(right) {
                    return Some(false);
                }
                node.arguments = smallvec![self.mirrored(left)?, self.mirrored(right)?];
                self.fold_comparison(node)
            }
            Kind::Int => {
                let ((low, high), (other_low, other_high)) = (self.range(left), self.range(right));
                match relation {
                    Relation::Equal => (high < other_low || other_high < low).then_some(false),
                    Relation::Below if low < 0 || other_low < 0 => None,
                    _ => (high < other_low || other_high <= low).then_some(high < other_low),
                }
            }
            _ => self.integer(left).zip(self.integer(right)).map(|(left, right)| match relation {
                Relation::Equal => false,
                Relation::Below => (left as u64) < right as u64,
                _ => left < right,
            }),
        }
    }

    /// The class that a `java.lang.Class` is known to stand for.
    pub fn mirrored(&mut self, mirror: Id) -> Option<Id> {
        let mirror = self.root(mirror);
        match self[mirror].op {
            Op::Object(root) => self.objects[root].mirrored.map(|class| self.address(class)),
            Op::ClassField(MIRROR, _) => Some(self[mirror].arguments[0]),
            _ => None,
        }
    }

    fn fold_type_check(&mut self, node: &Node) -> Option<bool> {
        let (Op::IsInstance { of_null }, object) = (node.op, node.arguments[0]) else { return None };
        if self.integer(object).is_some() {
            return Some(of_null);
        }
        let (facts, target) = (self.facts(object), self.class(node.arguments[1])?);
        let answer = self.is_instance(object, target);
        ((answer || facts.is_exact) && (facts.is_non_null || answer == of_null)).then_some(answer)
    }
}

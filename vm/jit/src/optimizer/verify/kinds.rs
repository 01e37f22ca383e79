//! The kinds that each operation takes and gives.

use rjvm_classfile::descriptor::Kind::{self, Boolean, Double, Float, Int, Long, Reference, Void};
use rjvm_classfile::op;

use super::{Checked, ensure};
use crate::Intrinsic;
use crate::intrinsic::Function;
use crate::optimizer::graph::{Facts, Graph, Location, Node, Op, Relation, stack_kind};

fn is_number(kind: Kind) -> bool {
    matches!(kind, Int | Long | Float | Double)
}

fn is_value(kind: Kind) -> bool {
    is_number(kind) || kind == Reference
}

/// A proof is a guard or an anchor, or a condition that is known.
fn is_proof(kinds: &[Kind]) -> bool {
    matches!(kinds, [] | [Void | Boolean])
}

fn cell(location: Location) -> &'static [Kind] {
    if location.field.is_some() { &[Reference] } else { &[Reference, Int] }
}

pub fn check(graph: &Graph, node: &Node) -> Checked {
    let taken: Vec<_> = node.arguments.iter().map(|&argument| graph[argument].kind).collect();
    ensure(suits(node.op, &taken, node.kind), "the kinds don't suit the operation")?;
    ensure(node.kind == Reference || node.facts == Facts::default(), "what is no reference has facts")
}

fn suits(op: Op, taken: &[Kind], given: Kind) -> bool {
    let is = |arguments: &[Kind], result: Kind| taken == arguments && given == result;
    let all_are = |kind: Kind| taken.iter().all(|&argument| argument == kind);
    let all_values = taken.iter().copied().all(is_value);
    match op {
        Op::Constant(_) | Op::Object(_) | Op::UnfinishedPhi => false,
        Op::Parameter(_) => taken.is_empty() && is_value(given),
        Op::Phi => is_value(given) && all_are(given),
        Op::Refined => given == Reference && matches!(taken, [Reference, rest @ ..] if is_proof(rest)),
        Op::Arithmetic(op::INEG) => is_number(given) && taken == [given],
        Op::Arithmetic(op::ISHL..=op::IUSHR) => matches!(given, Int | Long) && taken == [given, Int],
        Op::Arithmetic(op::IAND..=op::IXOR) => matches!(given, Int | Long) && taken == [given, given],
        Op::Arithmetic(op::IDIV | op::IREM) => {
            is_number(given) && taken.strip_prefix(&[given, given]).is_some_and(is_proof)
        }
        Op::Arithmetic(_) => is_number(given) && taken == [given, given],
        Op::Convert(opcode) | Op::Order(opcode) => {
            let (operands, result) = op::TABLE[usize::from(opcode)].effect.split_once('>').unwrap_or_default();
            taken.len() == operands.len() && all_are(Kind::of(operands)) && given == stack_kind(Kind::of(result))
        }
        Op::Math(Function::Shared(Intrinsic::Reinterpret)) => matches!(taken, [one] if one.size() == given.size()),
        Op::Math(Function::Shared(
            Intrinsic::BitCount(kind) | Intrinsic::LeadingZeros(kind) | Intrinsic::TrailingZeros(kind),
        )) => is(&[kind], Int),
        Op::Math(Function::RotateLeft | Function::RotateRight) => taken == [given, Int],
        Op::Math(_) => is_number(given) && all_are(given),
        Op::Select => is_value(given) && taken == [Boolean, given, given],
        Op::Compare(relation) => {
            let is_comparable = |kind: Kind| match relation {
                Relation::Equal => is_value(kind),
                Relation::Less => is_number(kind),
                Relation::AtMost => matches!(kind, Float | Double),
                Relation::Below => matches!(kind, Int | Long),
            };
            given == Boolean && matches!(*taken, [left, right] if left == right && is_comparable(left))
        }
        Op::IsInstance { .. } => is(&[Reference, Long], Boolean),
        Op::IsSubtype => is(&[Long, Long], Boolean),
        Op::IsNotOverridden(_) => is(&[Reference], Boolean),
        Op::IsInitializer(_) => is(&[], Boolean),
        Op::Either(_) => is(&[Boolean, Boolean], Boolean),
        Op::Length => is(&[Reference], Int),
        Op::ClassOf | Op::Mirrored(_) => is(&[Reference], Long),
        Op::ClassField(..) => is_value(given) && matches!(taken, [Long] | [Long, Reference]),
        Op::VirtualMethod(_) | Op::InterfaceMethod(_) => is(&[Long, Reference], Long),
        Op::CurrentThread => is(&[], Reference),
        Op::Load(location) | Op::Reread(location) => is(cell(location), stack_kind(location.kind)),
        Op::Store(location) => is(&[cell(location), &[stack_kind(location.kind)]].concat(), Void),
        Op::Char => is(&[Reference, Int], Int) || is(&[Reference, Int, Int], Void),
        Op::SameBytes => is(&[Reference, Reference], Int),
        Op::Access(Intrinsic::Fence { .. }) => is(&[], Void),
        Op::Access(_) | Op::PlainAccess(_) => all_values && taken.starts_with(&[Reference, Long]),
        Op::Copy(_) => is(&[Reference, Int, Reference, Int, Int], Void),
        Op::Vector(_) => all_values && taken.starts_with(&[Int, Int]) && given == Long,
        Op::KeepAlive | Op::Monitor { .. } => is(&[Reference], Void),
        Op::New(_) | Op::Virtual(_) => given == Reference && matches!(taken, [] | [Int]),
        Op::Box(_) => is(&[Int, Long], Reference) || is(&[Long, Long], Reference),
        Op::Call => all_values && taken.starts_with(&[Long]),
        Op::CallLeaf(method) => {
            let declared: Vec<_> = method.arguments().map(|(_, kind)| stack_kind(kind)).collect();
            is(&declared, stack_kind(method.result))
        }
        Op::Slow(_) => all_values,
        Op::Guard { .. } | Op::Branch => is(&[Boolean], Void),
        Op::Tick => is(&[], Int),
        // Its snapshots follow its values.
        Op::Frame(_) => given == Void && taken.iter().skip_while(|&&kind| is_value(kind)).all(|&kind| kind == Void),
        Op::Snapshot(_) => given == Void && all_values && taken.starts_with(&[Reference]),
        Op::Switch(_) => is(&[Int], Void),
        Op::Return => given == Void && all_values && taken.len() <= 1,
        Op::Anchor | Op::Poll | Op::Jump | Op::Enter(_) | Op::Unreachable => is(&[], Void),
    }
}

//! Escape analysis: an object that is only read, written and locked here is never made. Its fields
//! become values, and each resumable frame that holds it gets a *snapshot*, from which the runtime makes
//! the object if the code is left. Atomic operations on such an object are plain ones, since no other thread sees it.
//!
//! An object that an exception handler would need does escape, so that catching an
//! `OutOfMemoryError` never has to allocate.

use cranelift_codegen::entity::SecondaryMap;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::ShapeKind;
use rjvm_heap::object::{ELEMENTS_OFFSET, FIELDS_OFFSET};

use super::flow::Flow;
use super::graph::{BlockId, Graph, Id, Node, Op, Relation, stack_kind};
use crate::Intrinsic;
use crate::optimized::boxed_offset;

const MAX_LENGTH: i64 = 16;

/// A field or an element of an object that doesn't escape.
#[derive(Clone, Copy, PartialEq)]
struct Variable {
    object: Id,
    offset: u32,
    kind: Kind,
}

impl Variable {
    fn overlaps(self, other: Variable) -> bool {
        let end = |variable: Variable| variable.offset + variable.kind.size() as u32;
        self.object == other.object && self.offset < end(other) && other.offset < end(self)
    }
}

/// What `Unsafe` reaches at a constant offset in a new instance.
fn variable_by_offset(graph: &Graph, intrinsic: Intrinsic, access: &Node) -> Option<Variable> {
    use Intrinsic::*;
    let (Load(kind) | Store { kind, .. } | CompareAndSet(kind) | CompareAndExchange(kind) | GetAndAdd(kind)) =
        intrinsic
    else {
        return None;
    };
    let (object, offset) = (graph.root(access.arguments[0]), u32::try_from(graph.integer(access.arguments[1])?).ok()?);
    let (Op::New(allocation) | Op::Virtual(allocation)) = graph[object].op else { return None };
    let (shape, size) = (&allocation.class.shape, kind.size() as u32);
    let holds_reference =
        shape.references.iter().any(|run| run.start < offset.saturating_add(size) && offset < run.end);
    let is_field = shape.kind == ShapeKind::Instance
        && matches!(kind, Kind::Int | Kind::Long | Kind::Reference)
        && (FIELDS_OFFSET as u32..shape.size).contains(&offset)
        && offset.is_multiple_of(size)
        && holds_reference == (kind == Kind::Reference);
    is_field.then_some(Variable { object, offset, kind })
}

/// What an access to a new object reaches.
fn variable(graph: &Graph, access: &Node) -> Option<Variable> {
    if let Op::Access(intrinsic) = access.op {
        return variable_by_offset(graph, intrinsic, access);
    }
    let (Op::Load(location) | Op::Store(location)) = access.op else { return None };
    let (object, kind) = (graph.root(access.arguments[0]), location.kind);
    let (Op::New(allocation) | Op::Virtual(allocation)) = graph[object].op else { return None };
    let offset = location.field.map(|field| field.offset as usize).or_else(|| {
        let (index, length) = (graph.integer(access.arguments[1])?, graph.integer(*graph[object].arguments.first()?)?);
        (0..length).contains(&index).then(|| ELEMENTS_OFFSET + index as usize * kind.size())
    })?;
    // Behind a cast that will fail, an access may be to a field or an element of another class.
    let is_its_own = match location.field {
        Some(field) => (graph.objects.engine.queries.is_subtype)(allocation.class, field.holder),
        None => graph.element_kind(allocation.class) == Some(kind),
    };
    is_its_own.then_some(Variable { object, offset: offset as u32, kind })
}

/// Whether the node makes an object that could be done without.
pub fn may_be_captive(graph: &Graph, node: &Node) -> bool {
    match (node.op, node.arguments.first()) {
        (Op::New(_), Some(&length)) => graph.integer(length).is_some_and(|length| (0..=MAX_LENGTH).contains(&length)),
        (Op::New(allocation), None) => allocation.class.shape.kind == ShapeKind::Instance,
        (op, _) => matches!(op, Op::Box(_)),
    }
}

/// Visits the values that must be real objects at a node.
pub fn for_each_escaping(graph: &Graph, node: &Node, mut visit: impl FnMut(Id)) {
    let is_box = |&value: &Id| matches!(graph[graph.root(value)].op, Op::Box(_));
    let harmless = match node.op {
        Op::Load(_) | Op::Store(_) | Op::Access(_) => usize::from(variable(graph, node).is_some()),
        // A box may be the cached one that others have too.
        Op::Compare(_) | Op::Monitor { .. } if node.arguments.iter().any(is_box) => 0,
        Op::Refined | Op::Compare(_) | Op::KeepAlive | Op::Frame(_) | Op::Snapshot(_) => node.arguments.len(),
        Op::Monitor { is_method, .. } => is_method.into(),
        _ => 0,
    };
    for &value in &node.arguments[harmless..] {
        visit(graph.root(value));
    }
    if let Some(frame) = node.frame.filter(|_| !matches!(node.op, Op::Frame(_))) {
        for held in graph.scopes(frame).flat_map(|(_, values)| values).filter(|held| held.serves_handler) {
            visit(held.value);
        }
    }
}

fn captive_objects(graph: &Graph, flow: &Flow) -> SecondaryMap<Id, bool> {
    let nodes = || flow.blocks.iter().flat_map(|&block| graph.nodes_of(block));
    let mut is_captive = SecondaryMap::new();
    for id in nodes().filter(|&id| may_be_captive(graph, &graph[id])) {
        is_captive[id] = true;
    }
    if is_captive.is_empty() {
        return is_captive;
    }
    for id in nodes() {
        for_each_escaping(graph, &graph[id], |value| is_captive[value] = false);
    }
    // `Unsafe` may read a field as another kind, or as a part of a wider one.
    for node in nodes().map(|id| &graph[id]).filter(|node| matches!(node.op, Op::Access(_))) {
        let Some(raw) = variable(graph, node).filter(|raw| is_captive[raw.object]) else { continue };
        let mut others = nodes().filter_map(|id| variable(graph, &graph[id]));
        is_captive[raw.object] = !others.any(|other| other != raw && other.overlaps(raw));
    }
    is_captive
}

/// Says whether it removed any object. Those that only such objects held may go in another round.
pub fn replace_captive_objects(graph: &mut Graph) -> bool {
    let flow = Flow::new(graph);
    let is_captive = captive_objects(graph, &flow);
    if !is_captive.values().any(|&is_captive| is_captive) {
        return false;
    }
    let mut variables = Vec::new();
    let nodes = flow.blocks.iter().flat_map(|&block| &graph[block].body);
    let number_in = |id: Id| {
        let Op::Box(_) = graph[id].op else { return None };
        let kind = graph[graph[id].arguments[0]].kind;
        Some(Variable { object: id, offset: boxed_offset(kind), kind })
    };
    for found in
        nodes.filter_map(|&id| number_in(id).or(variable(graph, &graph[id]))).filter(|found| is_captive[found.object])
    {
        if !variables.contains(&found) {
            variables.push(found);
        }
    }
    let mut this = Replacer { graph, is_captive, values: vec![None; variables.len()], variables };
    let (mut at_end, mut phis) = (SecondaryMap::<BlockId, Vec<Option<Id>>>::new(), Vec::new());
    for &block in &flow.blocks {
        let predecessors = this.graph[block].predecessors.clone();
        for index in (0..this.variables.len()).filter(|_| !predecessors.is_empty()) {
            let Variable { object, kind, .. } = this.variables[index];
            let (home, first) = (this.graph[object].block, at_end[predecessors[0]][index]);
            let differs = predecessors.iter().any(|&from| from >= block || at_end[from][index] != first);
            this.values[index] = (home != block && flow.dominates(home, block)).then(|| match first {
                Some(value) if !differs => value,
                _ => {
                    let phi = this.graph.add_unfinished_phi(block, stack_kind(kind), &[]);
                    phis.push((phi, index));
                    phi
                }
            });
        }
        for id in std::mem::take(&mut this.graph[block].body) {
            this.visit(block, id);
        }
        at_end[block] = this.values.clone();
    }
    for (phi, index) in phis {
        let predecessors = graph[graph[phi].block].predecessors.iter();
        graph[phi].arguments = predecessors.map(|&from| at_end[from][index].expect("the object exists")).collect();
    }
    for &block in &flow.blocks {
        graph.finish_phis(block);
    }
    graph.update_all();
    true
}

struct Replacer<'g, 'a> {
    graph: &'g mut Graph<'a>,
    is_captive: SecondaryMap<Id, bool>,
    variables: Vec<Variable>,
    values: Vec<Option<Id>>,
}

impl Replacer<'_, '_> {
    fn is_captive(&self, value: Id) -> bool {
        self.is_captive[self.graph.root(value)]
    }

    fn visit(&mut self, block: BlockId, id: Id) {
        let node = self.graph[id].clone();
        let index = variable(self.graph, &node).and_then(|found| self.variables.iter().position(|&it| it == found));
        match (node.op, index) {
            (Op::Load(_), Some(index)) => {
                return self.graph.replace(id, self.values[index].expect("the object exists"));
            }
            (Op::Store(_), Some(index)) => return self.values[index] = node.arguments.last().copied(),
            (Op::Access(intrinsic), Some(index)) => return self.access(block, id, intrinsic, index),
            (Op::Monitor { .. }, _) if self.is_captive(node.arguments[0]) => return,
            (Op::Compare(_), _) if node.arguments.iter().any(|&value| self.is_captive(value)) => {
                let answer = self.graph.root(node.arguments[0]) == self.graph.root(node.arguments[1]);
                let answer = self.graph.truth(answer);
                return self.graph.replace(id, answer);
            }
            (Op::New(allocation), _) if self.is_captive[id] => {
                (self.graph[id].op, self.graph[id].frame) = (Op::Virtual(allocation), None);
                for (variable, value) in self.variables.iter().zip(&mut self.values).filter(|pair| pair.0.object == id)
                {
                    *value = Some(self.graph.constant(stack_kind(variable.kind), 0));
                }
            }
            (Op::Box(allocation), _) if self.is_captive[id] => {
                let index = self.variables.iter().position(|variable| variable.object == id);
                self.values[index.expect("a box has a number")] = Some(node.arguments[0]);
                (self.graph[id].op, self.graph[id].frame) = (Op::Virtual(allocation), None);
                self.graph[id].arguments.clear();
            }
            (Op::Frame(_), _) if self.graph.frame_info(id).is_resumable() => self.take_snapshots(block, id),
            _ => {}
        }
        self.graph[block].body.push(id);
    }

    /// Does to a variable what a method of `Unsafe` would do to its field.
    fn access(&mut self, block: BlockId, id: Id, intrinsic: Intrinsic, index: usize) {
        let (old, operands) = (self.values[index].expect("the object exists"), self.graph[id].arguments.clone());
        let (kind, [one, zero]) = (self.variables[index].kind, [1, 0].map(|value| self.graph.int(value)));
        let mut add = |op, kind, arguments: &[Id]| self.graph.append(block, Node::new(op, kind, arguments));
        let (new, result) = match intrinsic {
            Intrinsic::Store { .. } => return self.values[index] = Some(operands[2]),
            Intrinsic::GetAndAdd(_) => (add(Op::Arithmetic(op::IADD), kind, &[old, operands[2]]), old),
            Intrinsic::CompareAndSet(_) | Intrinsic::CompareAndExchange(_) => {
                let is_expected = add(Op::Compare(Relation::Equal), Kind::Boolean, &[old, operands[2]]);
                let new = add(Op::Select, kind, &[is_expected, operands[3], old]);
                let tells_success = intrinsic == Intrinsic::CompareAndSet(kind);
                (new, if tells_success { add(Op::Select, Kind::Int, &[is_expected, one, zero]) } else { old })
            }
            _ => (old, old),
        };
        self.values[index] = Some(new);
        self.graph.replace(id, result);
    }

    fn take_snapshots(&mut self, block: BlockId, frame: Id) {
        let in_slots = self.graph.scopes(frame).flat_map(|scope| scope.1).map(|held| held.value);
        let in_fields = self.graph.snapshots(frame).iter().flat_map(|&snapshot| &self.graph[snapshot].arguments);
        let mut objects: Vec<_> = in_slots.chain(in_fields.map(|&value| self.graph.root(value))).collect();
        objects.retain(|&object| self.is_captive[object]);
        objects.sort();
        objects.dedup();
        for object in objects {
            let fields = self.variables.iter().zip(&self.values).filter(|(variable, _)| variable.object == object);
            let values: Vec<_> = std::iter::once(object).chain(fields.clone().filter_map(|field| *field.1)).collect();
            let op = Op::Snapshot(self.graph.layouts.len() as u32);
            self.graph.layouts.push(fields.map(|(variable, _)| (variable.offset, variable.kind)).collect());
            let snapshot = self.graph.append(block, Node::new(op, Kind::Void, &values));
            self.graph[frame].arguments.push(snapshot);
        }
    }
}

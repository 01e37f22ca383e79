//! Escape analysis: an object that is only read, written and locked here is never made. Its fields
//! become values, and each resumable frame that holds it gets a *snapshot*, from which the runtime makes
//! the object if the code is left.
//!
//! An object that an exception handler would need does escape, so that catching an
//! `OutOfMemoryError` never has to allocate.

use cranelift_codegen::entity::SecondaryMap;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::ShapeKind;
use rjvm_heap::object::ELEMENTS_OFFSET;

use super::flow::Flow;
use super::graph::{BlockId, Graph, Id, Node, Op, stack_kind};

const MAX_LENGTH: i64 = 16;

/// A field or an element of an object that doesn't escape.
#[derive(Clone, Copy, PartialEq)]
struct Variable {
    object: Id,
    offset: u32,
    kind: Kind,
}

/// What a load or a store of a new object reaches.
fn variable(graph: &Graph, access: &Node) -> Option<Variable> {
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

fn captive_objects(graph: &Graph, flow: &Flow) -> SecondaryMap<Id, bool> {
    let nodes = || flow.blocks.iter().flat_map(|&block| graph.nodes_of(block));
    let mut is_captive = SecondaryMap::new();
    for id in nodes() {
        if let Op::New(allocation) = graph[id].op {
            is_captive[id] = match graph[id].arguments.first() {
                Some(&length) => graph.integer(length).is_some_and(|length| (0..=MAX_LENGTH).contains(&length)),
                None => allocation.class.shape.kind == ShapeKind::Instance,
            };
        }
    }
    for node in nodes().map(|id| &graph[id]) {
        let harmless = match node.op {
            Op::Load(_) | Op::Store(_) => usize::from(variable(graph, node).is_some()),
            Op::Refined | Op::Compare(_) | Op::KeepAlive | Op::Frame(_) | Op::Snapshot(_) => node.arguments.len(),
            Op::Monitor { is_method, .. } => is_method.into(),
            _ => 0,
        };
        for &value in &node.arguments[harmless..] {
            is_captive[graph.root(value)] = false;
        }
        if let Some(frame) = node.frame.filter(|_| !matches!(node.op, Op::Frame(_))) {
            for held in graph.scopes(frame).flat_map(|(_, values)| values).filter(|held| held.serves_handler) {
                is_captive[held.value] = false;
            }
        }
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
    for found in nodes.filter_map(|&id| variable(graph, &graph[id])).filter(|found| is_captive[found.object]) {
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
            (Op::Frame(_), _) if self.graph.frame_info(id).is_resumable() => self.take_snapshots(block, id),
            _ => {}
        }
        self.graph[block].body.push(id);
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

//! Checking that a graph keeps the rules that the passes rely on. `-XX:+VerifyGraphs` does so after each pass.
//!
//! This module has the rules of blocks, of dominance and of proofs.

mod frames;
mod kinds;

use cranelift_codegen::entity::SecondaryMap;

use super::flow::Flow;
use super::graph::{BlockId, ENTRY, Facts, Graph, Id, Op};
use super::print::Printer;

/// The rule that is broken.
type Checked = Result<(), &'static str>;

fn ensure(holds: bool, rule: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(rule) }
}

/// It follows one graph through its passes.
#[derive(Default)]
pub struct Verifier {
    /// Where each node was first seen.
    homes: SecondaryMap<Id, Option<BlockId>>,
    /// Adding blocks changes the numbers of the others.
    block_count: usize,
}

/// A graph whose blocks are well formed.
struct Layout<'g, 'a> {
    graph: &'g Graph<'a>,
    flow: Flow,
    /// Each node's index in its block, with the phis first.
    places: SecondaryMap<Id, Option<usize>>,
}

impl Verifier {
    /// The error has the rule, the place that breaks it, and the graph.
    pub fn verify(&mut self, graph: &Graph) -> Result<(), String> {
        if std::mem::replace(&mut self.block_count, graph.blocks.len()) != graph.blocks.len() {
            self.homes.clear();
        }
        let mut places = SecondaryMap::new();
        for block in graph.live_blocks() {
            check_block(graph, block, &mut places)
                .map_err(|rule| format!("{rule}: {block}\n{}", Printer::new(graph)))?;
        }
        let layout = Layout { graph, flow: Flow::new(graph), places };
        for &block in &layout.flow.blocks {
            for id in graph.nodes_of(block) {
                let has_moved = *self.homes[id].get_or_insert(block) != block;
                if let Err(rule) = layout.check_node(id, has_moved) {
                    let printer = Printer::new(graph);
                    return Err(format!("{rule}: {} in {block}\n{printer}", printer.node(id)));
                }
            }
        }
        Ok(())
    }
}

fn check_block(graph: &Graph, id: BlockId, places: &mut SecondaryMap<Id, Option<usize>>) -> Checked {
    let block = &graph[id];
    for (index, node) in graph.nodes_of(id).enumerate() {
        ensure(places[node].replace(index).is_none() && graph[node].block == id, "a node is not in just its block")?;
        ensure(graph[node].op != Op::UnfinishedPhi, "a phi is unfinished")?;
        ensure((graph[node].op == Op::Phi) == (index < block.phis.len()), "phis don't come first")?;
        let ways = match graph[node].op {
            Op::Return | Op::Unreachable => Some(0..=0),
            Op::Jump | Op::Enter(_) => Some(1..=1),
            Op::Branch => Some(2..=2),
            Op::Switch(_) => Some(1..=usize::MAX),
            _ => None,
        };
        ensure(ways.is_some() == (node == graph.last(id)), "a block doesn't end at its last node")?;
        ensure(ways.is_none_or(|ways| ways.contains(&block.successors.len())), "the successors don't suit the end")?;
    }
    for &phi in &block.phis {
        ensure(graph[phi].arguments.len() == block.predecessors.len(), "a phi doesn't have a value for each way in")?;
    }
    for &next in &block.successors {
        let ways_in = &graph[next].predecessors;
        ensure(ways_in.contains(&id) && !graph[next].body.is_empty(), "an edge has only one end")?;
        ensure(block.successors.len() == 1 || ways_in.len() == 1, "an edge leads from a branch to a merge")?;
    }
    for &from in &block.predecessors {
        ensure(graph[from].successors.contains(&id) && !graph[from].body.is_empty(), "an edge has only one end")?;
    }
    let forward = block.predecessors.iter().filter(|&&from| from < id).count();
    ensure((forward == 0) == (id == ENTRY), "a block can't be reached")?;
    let is_loop = forward < block.predecessors.len();
    ensure(!is_loop || (forward == 1 && block.predecessors[0] < id), "a loop doesn't have one way in, and that first")
}

impl Layout<'_, '_> {
    fn check_node(&self, id: Id, has_moved: bool) -> Checked {
        self.check_dominance(id)?;
        kinds::check(self.graph, &self.graph[id])?;
        self.check_proofs(id, has_moved)?;
        self.check_frame(id)
    }

    /// Whether the value has been computed on every way to this place in a block.
    fn is_available(&self, value: Id, block: BlockId, place: usize) -> bool {
        let node = &self.graph[value];
        match self.places[value] {
            None => matches!(node.op, Op::Constant(_) | Op::Object(_)),
            Some(own) if node.block == block => own < place,
            Some(_) => self.flow.dominates(node.block, block),
        }
    }

    fn check_dominance(&self, id: Id) -> Checked {
        let (node, rule) = (&self.graph[id], "a value doesn't dominate its use");
        let block = &self.graph[node.block];
        if node.op == Op::Phi {
            let mut ways = node.arguments.iter().zip(&block.predecessors);
            return ensure(ways.all(|(&value, &from)| self.is_available(value, from, usize::MAX)), rule);
        }
        if id == self.graph.last(node.block) {
            let mut heads = block.successors.iter().filter(|&&next| next <= node.block);
            ensure(heads.all(|&head| self.flow.dominates(head, node.block)), "a loop can be entered past its head")?;
        }
        let place = self.places[id].expect("a node of a block");
        ensure(node.inputs().all(|value| self.is_available(value, node.block, place)), rule)
    }

    fn check_proofs(&self, id: Id, has_moved: bool) -> Checked {
        let (graph, node) = (self.graph, &self.graph[id]);
        let is_movable = match node.op {
            Op::Load(location) => !location.is_volatile,
            Op::Refined => node.arguments.len() > 1,
            Op::Guard { blame, .. } => blame.is_some(),
            op => op.is_pure(),
        };
        ensure(is_movable || !has_moved, "a node has moved that must stay in its block")?;
        for need in graph.needs(node).into_iter().filter(|&need| !graph.meets(need)) {
            ensure(need.is_of_type(), "an operation is not tied to the guard that makes it safe")?;
            ensure(!has_moved, "an operation has moved to where its object's class is not known")?;
        }
        if let (Op::Refined, &[object, proof]) = (node.op, &*node.arguments)
            && node.facts != Facts::default()
        {
            let Some(test) = graph.open_test(proof) else {
                return ensure(!has_moved || graph.integer(proof).is_none(), "facts have moved that nothing proves");
            };
            let is_proved = graph.lesson(test).is_some_and(|(tested, facts)| {
                graph.root(tested) == graph.root(object)
                    && (facts.is_non_null || !node.facts.is_non_null)
                    && node.facts.class.is_none_or(|class| facts.class == Some(class))
                    && (facts.is_exact || !node.facts.is_exact)
            });
            ensure(is_proved, "a guard doesn't prove the facts that rest on it")?;
        }
        Ok(())
    }
}

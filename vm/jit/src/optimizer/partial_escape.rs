//! Partial escape analysis. An object that escapes only on rare ways, such as the key of a look-up that misses, is copied
//! at the start of each. The copy serves from there on, which leaves the original for [`escape`](super::escape) to remove.
//!
//! A copy is made with the frame of the original `new`, so that a dump or an `OutOfMemoryError` names that line. For the
//! same reason nothing with an effect may come between the two.

use std::collections::BTreeMap;

use cranelift_codegen::entity::SecondaryMap;
use foldhash::{HashMap, HashSet};
use rjvm_classfile::descriptor::Kind;

use super::escape::{for_each_escaping, may_be_captive};
use super::flow::Flow;
use super::graph::{Arguments, BlockId, Graph, Id, Location, Node, Op, stack_kind};

/// Copies are made for at most this share of the objects.
const RARE: f32 = 0.6;
const MAX_COPIES: usize = 3;

/// What the blocks that an object's own dominates do with it.
struct Survey {
    object: Id,
    home: BlockId,
    /// The object, and the refined copies, frames and snapshots that name it.
    names: HashSet<Id>,
    using: HashSet<BlockId>,
    /// Those that have an effect while the object exists.
    effects: HashSet<BlockId>,
    stores: Vec<Id>,
}

/// Says whether it copied any.
pub fn copy_where_they_escape(graph: &mut Graph) -> bool {
    let (flow, mut has_changed) = (Flow::new(graph), false);
    // A copy's frame takes the objects in it to another block, so those wait for the next round.
    let mut held = HashSet::default();
    for (object, escapes) in escapes_of_objects(graph, &flow) {
        let most = RARE * graph[graph[object].block].frequency;
        if held.contains(&object) || escapes.iter().any(|&block| graph[block].frequency > most) {
            continue;
        }
        let Some(survey) = Survey::new(graph, &flow, object) else { continue };
        let Some(places) = survey.places(graph, &flow, escapes) else { continue };
        if places.len() <= MAX_COPIES && places.iter().map(|&block| graph[block].frequency).sum::<f32>() <= most {
            held.extend(
                graph[object]
                    .frame
                    .into_iter()
                    .flat_map(|frame| graph.scopes(frame))
                    .flat_map(|scope| scope.1)
                    .map(|slot| slot.value),
            );
            for place in places {
                survey.copy_at(graph, &flow, place);
            }
            has_changed = true;
        }
    }
    has_changed
}

/// For each new object that escapes, the blocks where it does. A phi takes a value at the end of a predecessor.
fn escapes_of_objects(graph: &Graph, flow: &Flow) -> BTreeMap<Id, Vec<BlockId>> {
    let mut escapes = BTreeMap::<Id, Vec<BlockId>>::new();
    let mut note = |value: Id, block: BlockId| {
        if may_be_captive(graph, &graph[value]) {
            escapes.entry(value).or_default().push(block);
        }
    };
    for &block in &flow.blocks {
        for &phi in &graph[block].phis {
            for (&value, &from) in graph[phi].arguments.iter().zip(&graph[block].predecessors) {
                note(graph.root(value), from);
            }
        }
        for &id in &graph[block].body {
            for_each_escaping(graph, &graph[id], |value| note(value, block));
        }
    }
    escapes
}

/// The arguments that a block gives to its successors' phis, as each phi and the argument's index.
fn passed_on(graph: &Graph, block: BlockId) -> Vec<(Id, usize)> {
    let of_successor = |&next: &BlockId| {
        let way = graph[next].predecessors.iter().position(|&from| from == block).expect("an edge has two ends");
        graph[next].phis.iter().map(move |&phi| (phi, way))
    };
    graph[block].successors.iter().flat_map(of_successor).collect()
}

impl Survey {
    /// `None` if the object may have state that isn't in its fields.
    fn new(graph: &Graph, flow: &Flow, object: Id) -> Option<Survey> {
        let (home, (using, effects, stores)) = (graph[object].block, Default::default());
        let mut this = Survey { object, home, names: HashSet::from_iter([object]), using, effects, stores };
        let mut is_newer = SecondaryMap::new();
        for &block in flow.blocks.iter().filter(|&&block| flow.dominates(home, block)) {
            for &id in graph[block].body.iter().skip_while(|&&id| block == home && id != object) {
                let node = &graph[id];
                is_newer[id] = matches!(node.op, Op::New(_));
                let fills_newer = matches!(node.op, Op::Store(_)) && is_newer[graph.root(node.arguments[0])];
                if node.has_effect() && !fills_newer {
                    this.effects.insert(block);
                }
                if !node.inputs().any(|input| this.names.contains(&input)) {
                    continue;
                }
                let is_its_own = node.arguments.first().is_some_and(|&first| graph.root(first) == object);
                match node.op {
                    Op::Refined | Op::Frame(_) | Op::Snapshot(_) => {
                        this.names.insert(id);
                        continue;
                    }
                    Op::Monitor { .. } | Op::Access(_) | Op::PlainAccess(_) if is_its_own => return None,
                    Op::Store(_) if is_its_own => this.stores.push(id),
                    _ => {}
                }
                this.using.insert(block);
            }
            if passed_on(graph, block).into_iter().any(|(phi, way)| this.names.contains(&graph[phi].arguments[way])) {
                this.using.insert(block);
            }
        }
        Some(this)
    }

    /// The blocks that some steps lead to, without passing the object's own.
    fn reached<'g>(&self, starts: &[BlockId], step: impl Fn(BlockId) -> &'g [BlockId]) -> HashSet<BlockId> {
        let (mut reached, mut work) = (HashSet::default(), starts.to_vec());
        while let Some(block) = work.pop() {
            if block != self.home && reached.insert(block) {
                work.extend(step(block));
            }
        }
        reached
    }

    /// The blocks at whose starts to copy it: as late as can be, and so that no way leads on to a use of the original.
    fn places(&self, graph: &Graph, flow: &Flow, mut due: Vec<BlockId>) -> Option<Vec<BlockId>> {
        if self.effects.contains(&self.home) || due.contains(&self.home) {
            return None;
        }
        let leading_there = self.reached(&due, |block| &graph[block].predecessors);
        due.extend(leading_there.intersection(&self.effects));
        due.sort();
        let is_final = |place: BlockId| {
            let later = self.reached(&graph[place].successors, |block| &graph[block].successors);
            !later.contains(&place) && later.intersection(&self.using).all(|&block| flow.dominates(place, block))
        };
        let mut places: Vec<BlockId> = Vec::new();
        for block in due {
            if !places.iter().any(|&place| flow.dominates(place, block)) {
                let dominators = std::iter::successors(Some(block), |&block| Some(flow.parents[block]));
                let place = dominators.take_while(|&block| block != self.home).find(|&block| is_final(block))?;
                places.retain(|&other| !flow.dominates(place, other));
                places.push(place);
            }
        }
        Some(places)
    }

    fn copy_at(&self, graph: &mut Graph, flow: &Flow, place: BlockId) {
        let region: Vec<_> = flow.blocks.iter().copied().filter(|&block| flow.dominates(place, block)).collect();
        let users: Vec<_> = region.iter().flat_map(|&block| graph[block].body.clone()).collect();
        let passed: Vec<_> = region.iter().flat_map(|&block| passed_on(graph, block)).collect();
        let rest = std::mem::take(&mut graph[place].body);
        let copy = graph.append(place, graph[self.object].clone());
        let mut cells: Vec<(Location, Arguments)> = Vec::new();
        let earlier = self.reached(&graph[place].predecessors, |block| &graph[block].predecessors);
        let comes_first = |store: &&Node| store.block == self.home || earlier.contains(&store.block);
        for store in self.stores.iter().map(|&id| &graph[id]).filter(comes_first) {
            let Op::Store(location) = store.op else { unreachable!("not a store") };
            let index = store.arguments[1..store.arguments.len() - 1].into();
            cells.push((Location { is_volatile: false, ..location }, index));
        }
        #[expect(clippy::mutable_key_type, reason = "a class is hashed by its address")]
        let mut seen = HashSet::default();
        for (location, index) in cells.into_iter().filter(|cell| seen.insert(cell.clone())) {
            let load = Node::new(Op::Load(location), stack_kind(location.kind), &[&[self.object], &*index].concat());
            let value = graph.append(place, load);
            graph.append(place, Node::new(Op::Store(location), Kind::Void, &[&[copy], &*index, &[value]].concat()));
        }
        let mut renamer =
            Renamer { graph, flow, place, names: &self.names, new: HashMap::from_iter([(self.object, copy)]) };
        for id in users {
            renamer.rename_inputs(id);
        }
        for (phi, way) in passed {
            renamer.graph[phi].arguments[way] = renamer.renamed(renamer.graph[phi].arguments[way]);
        }
        graph[place].body.extend(rest);
    }
}

/// Makes the nodes after a place name the copy.
struct Renamer<'r, 'a> {
    graph: &'r mut Graph<'a>,
    flow: &'r Flow,
    place: BlockId,
    names: &'r HashSet<Id>,
    new: HashMap<Id, Id>,
}

impl Renamer<'_, '_> {
    fn rename_inputs(&mut self, id: Id) {
        let mut node = self.graph[id].clone();
        for input in node.arguments.iter_mut().chain(&mut node.frame) {
            *input = self.renamed(*input);
        }
        self.graph[id] = node;
    }

    /// A caller's frame or a refined copy from before the place is made again there. Going back to an earlier checkpoint
    /// forgets the copy, so that keeps the original.
    fn renamed(&mut self, id: Id) -> Id {
        if let Some(&new) = self.new.get(&id) {
            return new;
        }
        let is_checkpoint = || matches!(self.graph[id].op, Op::Frame(_)) && self.graph.frame_info(id).is_checkpoint;
        if !self.names.contains(&id) || self.flow.dominates(self.place, self.graph[id].block) || is_checkpoint() {
            return id;
        }
        let new = self.graph.create(self.place, self.graph[id].clone());
        self.rename_inputs(new);
        self.graph[self.place].body.push(new);
        *self.new.entry(id).or_insert(new)
    }
}

//! Unrolling. A short counted loop gets a *main loop* before it, which does several of its rounds for one test. The loop
//! itself does those that are left, so all ways out of it stay as they were.

use cranelift_codegen::entity::EntityRef;
use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::flow::{Flow, Loop};
use super::graph::{BlockId, Graph, Id, Node, Op, Relation};

/// The most operations in a round of a main loop. Beside more, a test and a jump cost next to nothing.
const MAX_OPERATIONS: usize = 64;
/// How many rounds a main loop may do at once.
const FACTORS: [usize; 2] = [4, 2];
/// A main loop must be expected to go round this often.
const WORTH_ENTERING: f32 = 4.0;

/// A loop that only its head's test leaves, and that compares a counter with an invariant.
struct Counted {
    /// The head comes first.
    blocks: Vec<BlockId>,
    counter: Id,
    step: i64,
    /// Which of the head's two ways stays in the loop.
    staying_way: usize,
    factor: usize,
}

/// Says whether it unrolled any loop.
pub fn unroll(graph: &mut Graph) -> bool {
    let (mut done_from, mut has_changed) = (BlockId::new(graph.blocks.len()), false);
    loop {
        // Only later blocks get other numbers, so the last loop goes first.
        let flow = Flow::new(graph);
        let mut remaining = flow.loops.iter().rev().filter(|current| current.is_innermost && current.head < done_from);
        let Some(counted) = remaining.find_map(|current| Counted::new(graph, current)) else { return has_changed };
        (done_from, has_changed) = (counted.blocks[0], true);
        counted.add_main_loop(graph);
    }
}

impl Counted {
    fn new(graph: &Graph, current: &Loop) -> Option<Counted> {
        let (head, end) = (&graph[current.head], &graph[graph.last(current.head)]);
        let (&[before, _], &[yes, no], Op::Branch) = (&*head.predecessors, &*head.successors, end.op) else {
            return None;
        };
        let test = &graph[end.arguments[0]];
        let (Op::Compare(Relation::Less), &[left, right]) = (test.op, &*test.arguments) else { return None };
        let (counter, limit) = if head.phis.contains(&left) { (left, right) } else { (right, left) };
        let mut ways_on = current.blocks[1..].iter().flat_map(|&block| &graph[block].successors);
        let is_counted = head.phis.contains(&counter)
            && graph[counter].kind == Kind::Int
            && !current.contains(graph[limit].block)
            && current.contains(yes) != current.contains(no)
            && ways_on.all(|&block| current.contains(block));
        if !is_counted {
            return None;
        }
        let step = graph.integer(graph.addend(counter, graph[counter].arguments[1])?)?;
        let must_rise = (counter == left) == current.contains(yes);

        let nodes = current.blocks.iter().flat_map(|&block| &graph[block].body).map(|&id| &graph[id]);
        let is_vectorized = graph[before].body.iter().any(|&id| matches!(graph[id].op, Op::Vector(_)));
        if must_rise != (step > 0) || is_vectorized || nodes.clone().any(Node::may_stop) {
            return None;
        }
        let is_free = |node: &&Node| {
            matches!(node.op, Op::Frame(_) | Op::Snapshot(_) | Op::Refined | Op::Anchor | Op::Compare(_) | Op::Jump)
        };
        let (operations, rounds) =
            (nodes.filter(|node| !is_free(node)).count(), head.frequency / graph[before].frequency);
        let suits = |&factor: &usize| factor * operations <= MAX_OPERATIONS && rounds >= WORTH_ENTERING * factor as f32;
        let (factor, staying_way) = (FACTORS.into_iter().find(suits)?, usize::from(current.contains(no)));
        Some(Counted { blocks: current.blocks.clone(), counter, step, staying_way, factor })
    }

    /// The new blocks are the main loop's head, the copies of a round, and its way out.
    fn add_main_loop(mut self, graph: &mut Graph) {
        let (main_head, added) = (self.blocks[0], 2 + self.factor * self.blocks.len());
        graph.insert_blocks(main_head, added);
        for block in &mut self.blocks {
            *block = BlockId::new(block.index() + added);
        }
        let (head, way_out) = (self.blocks[0], BlockId::new(main_head.index() + added - 1));
        let (before, phis) = (graph[head].predecessors[0], graph[head].phis.clone());
        graph[before].successors.clear();
        graph.connect(before, main_head);
        let first_value = |&phi: &Id| graph.add_unfinished_phi(main_head, graph[phi].kind, &[graph[phi].arguments[0]]);
        let main_phis: Vec<_> = phis.iter().map(first_value).collect();
        let counter = phis.iter().position(|&phi| phi == self.counter).expect("the counter is a phi");
        self.add_test(graph, main_head, main_phis[counter]);

        let (mut last, mut values) = (main_head, main_phis.clone());
        for round in 0..self.factor {
            let start = BlockId::new(main_head.index() + 1 + round * self.blocks.len());
            graph.connect(last, start);
            (last, values) = self.copy_round(graph, start, &values);
        }
        graph.connect(last, main_head);
        for ((phi, main_phi), value) in phis.into_iter().zip(main_phis).zip(values) {
            graph[main_phi].arguments.push(value);
            graph[phi].arguments[0] = main_phi;
        }
        graph.finish_phis(main_head);
        graph.connect(main_head, way_out);
        graph[main_head].successors.swap(0, self.staying_way);
        graph.append(way_out, Node::new(Op::Enter(None), Kind::Void, &[]));
        graph[way_out].successors.push(head);
        graph[head].predecessors[0] = way_out;

        let (entries, rounds) = (graph[before].frequency, graph[head].frequency);
        (graph[main_head].frequency, graph[way_out].frequency) = (rounds / self.factor as f32, entries);
        for &block in &self.blocks {
            graph[block].frequency *= self.factor as f32 * entries / rounds;
        }
    }

    /// Ends the main loop's head with the test that the last of its rounds would make. It is on longs, which don't wrap round.
    fn add_test(&self, graph: &mut Graph, main_head: BlockId, counter: Id) {
        let (before, test) = (graph[main_head].predecessors[0], graph[graph.last(self.blocks[0])].arguments[0]);
        let mut sides = graph[test].arguments.clone();
        let counter_side = usize::from(sides[1] == self.counter);
        let enter = graph[before].body.pop().expect("a block has an end");
        let limit = graph.append(before, Node::new(Op::Convert(op::I2L), Kind::Long, &[sides[1 - counter_side]]));
        let lead = graph.constant(Kind::Long, (self.step * (self.factor as i64 - 1)) as u64);
        sides[1 - counter_side] = graph.append(before, Node::new(Op::Arithmetic(op::ISUB), Kind::Long, &[limit, lead]));
        graph[before].body.push(enter);
        sides[counter_side] = graph.append(main_head, Node::new(Op::Convert(op::I2L), Kind::Long, &[counter]));
        let test = graph.append(main_head, Node::new(Op::Compare(Relation::Less), Kind::Boolean, &sides));
        graph.append(main_head, Node::new(Op::Branch, Kind::Void, &[test]));
    }

    /// Copies a round, less its test, to the blocks from `start` on. Returns the last, and the phis' next values.
    fn copy_round(&self, graph: &mut Graph, start: BlockId, values: &[Id]) -> (BlockId, Vec<Id>) {
        let head = self.blocks[0];
        let copy_of = |block: &BlockId| Some(BlockId::new(start.index() + self.blocks.binary_search(block).ok()?));
        let mut copies: HashMap<_, _> = graph[head].phis.iter().copied().zip(values.iter().copied()).collect();
        for (&block, copy) in self.blocks.iter().zip((start.index()..).map(BlockId::new)) {
            graph[copy].frequency = graph[block].frequency / self.factor as f32;
            graph[copy].successors =
                graph[block].successors.iter().filter(|&&to| to != head).filter_map(copy_of).collect();
            if block != head {
                graph[copy].predecessors = graph[block].predecessors.iter().filter_map(copy_of).collect();
            }
            let originals: Vec<_> = graph.nodes_of(block).filter(|id| !copies.contains_key(id)).collect();
            for id in originals {
                let mut node = graph[id].clone();
                if id == graph.last(head) {
                    node = Node::new(Op::Jump, Kind::Void, &[]);
                }
                for input in node.arguments.iter_mut().chain(&mut node.frame) {
                    *input = copies.get(input).copied().unwrap_or(*input);
                }
                let new = graph.create(copy, node);
                if graph[new].op == Op::Phi {
                    graph[copy].phis.push(new)
                } else {
                    graph[copy].body.push(new)
                }
                copies.insert(id, new);
            }
        }
        let next_values = graph[head].phis.iter().map(|&phi| graph[phi].arguments[1]);
        let last = copy_of(&graph[head].predecessors[1]).expect("a back edge starts in its loop");
        (last, next_values.map(|value| copies.get(&value).copied().unwrap_or(value)).collect())
    }
}

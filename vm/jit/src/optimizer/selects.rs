//! Turning a branch that only chooses between integers into selections, where the processor would
//! often guess it wrong. Both ways are then computed every time.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::graph::{BlockId, Graph, Id, Node, Op};

/// The rarer way has at least this share.
const UNPREDICTABLE: f32 = 0.15;
/// In nodes of both ways, and selections.
const MAX_COST: usize = 5;

/// Says whether it changed any.
pub fn choose_without_branches(graph: &mut Graph) -> bool {
    graph.live_blocks().into_iter().rev().filter_map(|block| convert(graph, block)).count() > 0
}

fn is_integer(node: &Node) -> bool {
    matches!(node.kind, Kind::Int | Kind::Long)
}

fn is_cheap(node: &Node) -> bool {
    match node.op {
        Op::Arithmetic(operation) => is_integer(node) && !matches!(operation, op::IDIV | op::IREM),
        other => matches!(other, Op::Jump | Op::Compare(_) | Op::Select | Op::Convert(op::I2L | op::L2I | op::I2B..)),
    }
}

fn convert(graph: &mut Graph, block: BlockId) -> Option<()> {
    let (end, ways) = (graph.last(block), <[BlockId; 2]>::try_from(&*graph[block].successors).ok()?);
    let condition = *graph[end].arguments.first().filter(|_| graph[end].op == Op::Branch)?;
    let is_simple = |way: &BlockId| {
        graph[*way].frequency >= UNPREDICTABLE * graph[block].frequency
            && graph[*way].successors == graph[ways[0]].successors
            && graph[*way].body.iter().all(|&id| is_cheap(&graph[id]))
    };
    (matches!(graph[condition].op, Op::Compare(_)) && ways.iter().all(is_simple)).then_some(())?;
    let merge = graph[ways[0]].successors[0];
    let place = |way: BlockId| graph[merge].predecessors.iter().position(|&from| from == way);
    let [yes, no] = [place(ways[0])?, place(ways[1])?];
    let differs = |&phi: &Id| graph[phi].arguments[yes] != graph[phi].arguments[no];
    let chosen: Vec<_> = graph[merge].phis.iter().copied().filter(differs).collect();
    let cost = chosen.len() + ways.iter().map(|&way| graph[way].body.len() - 1).sum::<usize>();
    (cost <= MAX_COST && chosen.iter().all(|&phi| is_integer(&graph[phi]))).then_some(())?;

    graph[block].body.pop();
    for way in ways {
        let mut body = std::mem::take(&mut graph[way].body);
        body.pop();
        body.iter().for_each(|&id| graph[id].block = block);
        graph[block].body.extend(body);
    }
    for phi in chosen {
        let arguments = [condition, graph[phi].arguments[yes], graph[phi].arguments[no]];
        graph[phi].arguments[yes] = graph.append(block, Node::new(Op::Select, graph[phi].kind, &arguments));
    }
    graph.append(block, Node::new(Op::Jump, Kind::Void, &[]));
    graph.disconnect(ways[1], merge);
    graph[merge].predecessors.iter_mut().filter(|from| **from == ways[0]).for_each(|from| *from = block);
    graph[block].successors = std::mem::take(&mut graph[ways[0]].successors);
    Some(())
}

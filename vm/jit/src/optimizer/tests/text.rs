//! Reading a graph from the text that [`Printer`](crate::optimizer::print::Printer) writes.

use std::collections::HashMap;

use cranelift_codegen::entity::EntityRef;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::world::WORLD;
use crate::optimized::Resumption;
use crate::optimizer::graph::{
    Allocation, Block, BlockId, Facts, Field, FrameInfo, Graph, Id, Location, Node, Op, Relation,
};
use crate::optimizer::objects::Objects;
use crate::optimizer::print::{kind_name, operation_name};

/// The operations that a text may have. Each class has an int at 12 and a reference at 16.
fn operations() -> Vec<Op> {
    let mut all = vec![Op::Phi, Op::UnfinishedPhi, Op::Refined, Op::Anchor, Op::Select, Op::Length, Op::ClassOf];
    all.extend([Op::Parameter(1), Op::Poll, Op::Call, Op::Jump, Op::Branch, Op::Return, Op::Unreachable]);
    all.push(Op::Enter(Some(WORLD.blame())));
    all.extend((op::IADD..=op::LXOR).map(Op::Arithmetic));
    all.extend((op::I2L..=op::I2S).map(Op::Convert));
    all.extend([Relation::Equal, Relation::Less, Relation::Below].map(Op::Compare));
    for flag in [true, false] {
        all.extend([Op::IsInstance { of_null: flag }, Op::Guard { expected: flag, blame: None }]);
        all.push(Op::Monitor { enters: flag, is_method: true });
    }
    let mut locations = vec![Location::element(Kind::Int)];
    for (_, class) in WORLD.classes {
        all.extend([Op::New, Op::Virtual].map(|op| op(Allocation { class, mark: 0, cache: None })));
        for (offset, kind) in [(12, Kind::Int), (16, Kind::Reference)] {
            let field = Some(Field { holder: class, offset, is_static: false });
            locations.extend([true, false].map(|is_volatile| Location { kind, field, is_volatile }));
        }
    }
    all.extend(locations.into_iter().flat_map(|location| [Op::Load(location), Op::Store(location)]));
    all
}

fn block_named(word: &str) -> BlockId {
    BlockId::new(word[1..].parse().unwrap())
}

fn facts(word: &str) -> Facts {
    let name = word.trim_matches(|letter: char| !letter.is_alphabetic());
    Facts { is_non_null: word.contains('!'), class: WORLD.class(name), is_exact: word.contains('=') }
}

fn add_frame(graph: &mut Graph, values: usize, is_checkpoint: bool) -> Op {
    let (length, method) = (1 + values as u32, WORLD.method);
    let positions = (1..length).collect();
    let resumption = if is_checkpoint { Resumption::AtInstruction } else { Resumption::Never };
    graph.frames.push(FrameInfo { method, bci: None, length, positions, handled: None, is_checkpoint, resumption });
    Op::Frame(graph.frames.len() as u32 - 1)
}

fn value(graph: &mut Graph, names: &HashMap<&str, Id>, word: &str) -> Id {
    match word {
        "null" => graph.object(None),
        "true" | "false" => graph.truth(word == "true"),
        _ if word.starts_with('v') => names[word],
        _ if word.starts_with("0x") => graph.constant(Kind::Long, u64::from_str_radix(&word[2..], 16).unwrap()),
        _ => match WORLD.class(word) {
            Some(class) => graph.address(class),
            None => graph.int(word.parse().unwrap()),
        },
    }
}

pub fn parse(text: &str) -> Graph<'static> {
    let mut graph = Graph::new(Objects::new(&WORLD.engine, WORLD.method.holder, true));
    let operations: HashMap<_, _> =
        operations().into_iter().map(|op| (WORLD.with_names(&operation_name(op)), op)).collect();
    let (mut names, mut operands, mut block) = (HashMap::new(), Vec::new(), BlockId::new(0));
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (line, successors) = line.split_once("->").unwrap_or((line, ""));
        let (name, line) = line.split_once(" = ").unwrap_or(("", line));
        let mut words: Vec<_> = line.split_whitespace().collect();
        if words[0].strip_prefix('b').is_some_and(|number| number.parse::<u32>().is_ok()) {
            let frequency = words.pop_if(|word| word.starts_with('x')).map_or(1.0, |word| word[1..].parse().unwrap());
            let predecessors = words.iter().skip(2).map(|word| block_named(word)).collect();
            block = graph.blocks.push(Block { frequency, predecessors, ..Block::default() });
            continue;
        }
        let kinds = [Kind::Int, Kind::Long, Kind::Reference, Kind::Boolean];
        let kind = kinds.into_iter().find(|&kind| kind_name(kind) == words[0]).unwrap_or(Kind::Void);
        let mut words = words.split_off(usize::from(kind != Kind::Void));
        let facts = words.pop_if(|word| word.starts_with('{')).map_or(Facts::default(), facts);
        let op = match words.remove(0) {
            word @ ("frame" | "checkpoint") => add_frame(&mut graph, words.len(), word == "checkpoint"),
            word => *operations.get(word).unwrap_or_else(|| panic!("no operation {word}")),
        };
        let id = graph.create(block, Node { facts, ..Node::new(op, kind, &[]) });
        let is_phi = matches!(op, Op::Phi | Op::UnfinishedPhi);
        if is_phi { &mut graph[block].phis } else { &mut graph[block].body }.push(id);
        graph[block].successors.extend(successors.split_whitespace().map(block_named));
        names.insert(name, id);
        operands.push((id, words));
    }
    for (id, words) in operands {
        for word in words {
            let operand = value(&mut graph, &names, word.trim_start_matches('@'));
            if word.starts_with('@') {
                graph[id].frame = Some(operand);
            } else {
                graph[id].arguments.push(operand);
            }
        }
    }
    graph
}

//! A graph as text, for the verifier's messages and for tests.
//!
//! ```text
//! b1 <- b0 b2 x8                      a block, its predecessors, and its frequency unless that is 1
//!   v3 = int phi 0 v5                 a value, its kind, its operation and its arguments
//!   v4 = ref load.0x7000+12 v0 {0x8000}     facts: `!` is not null, and `=` an exact class
//!   guard v6 @v2                      a frame
//!   branch v7 -> b2 b3
//! ```
//!
//! Values are numbered in the order of the text, and only if they are used. Classes are addresses.

use std::fmt::{self, Write};

use cranelift_codegen::entity::SecondaryMap;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::graph::{BlockId, Facts, Graph, Id, Location, Op};

pub fn kind_name(kind: Kind) -> String {
    match kind {
        Kind::Reference => "ref".into(),
        _ => format!("{kind:?}").to_lowercase(),
    }
}

fn location_name(location: Location) -> String {
    let place = match location.field {
        Some(field) => format!("{:?}+{}", field.holder, field.offset),
        None => kind_name(location.kind) + "[]",
    };
    if location.is_volatile { place + ".volatile" } else { place }
}

pub fn operation_name(op: Op) -> String {
    match op {
        Op::Arithmetic(opcode) | Op::Convert(opcode) | Op::Order(opcode) => {
            op::TABLE[usize::from(opcode)].name.to_lowercase()
        }
        Op::Compare(relation) => format!("{relation:?}").to_lowercase(),
        Op::IsInstance { of_null } => if of_null { "is_null_or" } else { "is_a" }.into(),
        Op::Either(answers) => format!("either.{}.{}", answers[0], answers[1]),
        Op::Load(location) => format!("load.{}", location_name(location)),
        Op::Reread(location) => format!("reread.{}", location_name(location)),
        Op::Store(location) => format!("store.{}", location_name(location)),
        Op::New(allocation) => format!("new.{:?}", allocation.class),
        Op::Box(allocation) => format!("box.{:?}", allocation.class),
        Op::Virtual(allocation) => format!("virtual.{:?}", allocation.class),
        Op::Monitor { enters, .. } => if enters { "lock" } else { "unlock" }.into(),
        Op::Guard { expected, .. } => if expected { "guard" } else { "guard_not" }.into(),
        Op::Parameter(_) => "parameter".into(),
        Op::Frame(_) => "frame".into(),
        Op::Snapshot(_) => "snapshot".into(),
        Op::Enter(_) => "enter".into(),
        Op::Vector(_) => "vector".into(),
        _ => format!("{op:?}").to_lowercase(),
    }
}

pub struct Printer<'g, 'a> {
    graph: &'g Graph<'a>,
    numbers: SecondaryMap<Id, Option<usize>>,
}

impl<'g, 'a> Printer<'g, 'a> {
    pub fn new(graph: &'g Graph<'a>) -> Printer<'g, 'a> {
        let nodes: Vec<_> = graph.live_blocks().into_iter().flat_map(|block| graph.nodes_of(block)).collect();
        let mut is_used = SecondaryMap::<Id, bool>::new();
        for input in nodes.iter().flat_map(|&id| graph[id].inputs()) {
            is_used[input] = true;
        }
        let mut numbers = SecondaryMap::new();
        for (number, id) in nodes.into_iter().filter(|&id| is_used[id]).enumerate() {
            numbers[id] = Some(number);
        }
        Printer { graph, numbers }
    }

    fn value(&self, id: Id) -> String {
        let node = &self.graph[id];
        match (node.op, node.kind, self.numbers[id]) {
            (Op::Constant(_), Kind::Reference, _) => "null".into(),
            (Op::Constant(bits), Kind::Boolean, _) => (bits != 0).to_string(),
            (Op::Constant(bits), Kind::Int, _) => (bits as i32).to_string(),
            (Op::Constant(bits), _, _) => format!("{bits:#x}"),
            (Op::Object(root), _, _) => format!("*{root:#x}"),
            (_, _, Some(number)) => format!("v{number}"),
            (_, _, None) => "removed".into(),
        }
    }

    pub fn node(&self, id: Id) -> String {
        let (node, mut words) = (&self.graph[id], Vec::new());
        if self.numbers[id].is_some() {
            words.push(format!("{} =", self.value(id)));
        }
        if node.kind != Kind::Void {
            words.push(kind_name(node.kind));
        }
        let is_checkpoint = matches!(node.op, Op::Frame(_)) && self.graph.frame_info(id).is_checkpoint;
        words.push(if is_checkpoint { "checkpoint".into() } else { operation_name(node.op) });
        words.extend(node.arguments.iter().map(|&argument| self.value(argument)));
        words.extend(node.frame.map(|frame| format!("@{}", self.value(frame))));
        if node.facts != Facts::default() {
            let Facts { is_non_null, class, is_exact } = node.facts;
            let class = class.map_or(String::new(), |class| format!("{class:?}"));
            words.push(format!("{{{}{}{class}}}", if is_non_null { "!" } else { "" }, if is_exact { "=" } else { "" }));
        }
        words.join(" ")
    }
}

fn write_blocks(out: &mut fmt::Formatter, arrow: &str, blocks: &[BlockId]) -> fmt::Result {
    if !blocks.is_empty() {
        write!(out, " {arrow}")?;
    }
    blocks.iter().try_for_each(|block| write!(out, " {block}"))
}

impl fmt::Display for Printer<'_, '_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for id in self.graph.live_blocks() {
            let block = &self.graph[id];
            write!(out, "{id}")?;
            write_blocks(out, "<-", &block.predecessors)?;
            if block.frequency != 1.0 {
                write!(out, " x{}", block.frequency)?;
            }
            for node in self.graph.nodes_of(id) {
                write!(out, "\n  {}", self.node(node))?;
            }
            write_blocks(out, "->", &block.successors)?;
            out.write_char('\n')?;
        }
        Ok(())
    }
}

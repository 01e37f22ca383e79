//! A method's blocks, their order, and which local variables are live where.

use foldhash::{HashMap, HashSet};
use rjvm_classfile::bytecode::{self, Instruction, TYPED, instructions};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{Code, op};

/// Larger methods are left to the baseline compiler.
const MAX_LENGTH: usize = 8000;

/// A bit for each local variable.
pub type Locals = u128;

pub struct Analysis {
    pub code: &'static Code<'static>,
    pub starts_block: Vec<bool>,
    /// Before each instruction, by the kind as which they will be read. Handlers count as readers.
    live: Vec<[Locals; 5]>,
}

/// The blocks that control reaches from one of them.
pub struct Order {
    /// Only back edges lead to an earlier block, and a loop's blocks are adjacent.
    pub blocks: Vec<usize>,
    /// By the bci of the head.
    pub loops: HashMap<usize, Loop>,
    /// The handlers that count as successors of the calls and throws that they cover.
    pub handlers: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Loop {
    /// The local variables that may be stored before it comes round.
    pub stored: Locals,
    /// The number of its blocks.
    pub length: usize,
}

fn successors(instruction: Instruction) -> impl Iterator<Item = usize> {
    instruction.targets().chain(instruction.falls_through().then(|| instruction.next_bci()))
}

fn stored(instruction: Instruction) -> Locals {
    match bytecode::stored_kind(instruction.opcode()) {
        Some(kind) => ((1 << kind.slots()) - 1) << instruction.local(),
        None if instruction.opcode() == op::IINC => 1 << instruction.local(),
        None => 0,
    }
}

impl Analysis {
    pub fn new(code: &'static Code<'static>) -> Option<Analysis> {
        let all: Vec<_> = instructions(code.bytes).collect();
        let has_subroutine = all.iter().any(|instruction| matches!(instruction.opcode(), op::JSR | op::JSR_W));
        if code.bytes.len() > MAX_LENGTH || u32::from(code.max_locals) > Locals::BITS || has_subroutine {
            return None;
        }
        let mut live = vec![[0; 5]; code.bytes.len() + 1];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &instruction in all.iter().rev() {
                let union = |sets: [Locals; 5], bci: usize| std::array::from_fn(|kind| sets[kind] | live[bci][kind]);
                let mut sets = successors(instruction).fold([0; 5], union).map(|set| set & !stored(instruction));
                let read = if instruction.opcode() == op::IINC {
                    Some(Kind::Int)
                } else {
                    bytecode::loaded_kind(instruction.opcode())
                };
                if let Some(kind) = TYPED.iter().position(|&kind| Some(kind) == read) {
                    sets[kind] |= 1 << instruction.local();
                }
                let sets = code.handlers_at(instruction.bci).map(|handler| handler.handler.into()).fold(sets, union);
                changed |= std::mem::replace(&mut live[instruction.bci], sets) != sets;
            }
        }
        Some(Analysis { code, starts_block: block_starts(code), live })
    }

    pub fn live_kind(&self, bci: usize, local: usize) -> Option<Kind> {
        self.live[bci].iter().position(|set| set >> local & 1 != 0).map(|kind| TYPED[kind])
    }

    /// The local variables that the handlers at `bci` read, if it has any.
    pub fn handled(&self, bci: usize) -> Option<Locals> {
        self.code
            .handlers_at(bci)
            .flat_map(|handler| self.live[usize::from(handler.handler)])
            .reduce(|all, one| all | one)
    }

    /// The instructions of the block that starts at `bci`.
    pub fn block(&self, bci: usize) -> impl Iterator<Item = Instruction<'static>> {
        std::iter::successors(Some(Instruction::at(self.code.bytes, bci)), |previous| {
            let next = previous.next_bci();
            (previous.falls_through() && !self.starts_block[next]).then(|| Instruction::at(self.code.bytes, next))
        })
    }

    /// `None` if a loop has more than one way in.
    pub fn order(&self, start: usize, handlers: Vec<usize>) -> Option<Order> {
        let exits = |bci: usize| {
            let may_throw =
                |from: &Instruction| matches!(from.opcode(), op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC | op::ATHROW);
            let catching = self.block(bci).filter(may_throw).flat_map(|from| self.code.handlers_at(from.bci));
            let catching = catching.map(|handler| handler.handler.into()).filter(|bci| handlers.contains(bci));
            self.block(bci).last().into_iter().flat_map(successors).chain(catching).collect::<Vec<_>>()
        };
        let mut predecessors = HashMap::<usize, Vec<usize>>::default();
        let (mut blocks, mut back_edges, mut path) = (Vec::new(), Vec::new(), vec![(start, exits(start))]);
        while let Some((block, remaining)) = path.last_mut() {
            let block = *block;
            let Some(next) = remaining.pop() else {
                blocks.extend(path.pop().map(|(done, _)| done));
                continue;
            };
            predecessors.entry(next).or_default().push(block);
            if path.iter().any(|step| step.0 == next) {
                back_edges.push((block, next));
            } else if predecessors[&next].len() == 1 {
                path.push((next, exits(next)));
            }
        }
        blocks.reverse();

        // A loop is all that reaches a back edge without passing its head.
        let mut bodies = HashMap::<usize, HashSet<usize>>::default();
        for (latch, head) in back_edges {
            let (body, mut work) = (bodies.entry(head).or_insert_with(|| HashSet::from_iter([head])), vec![latch]);
            while let Some(block) = work.pop() {
                if body.insert(block) {
                    work.extend(predecessors.get(&block).filter(|_| block != start)?);
                }
            }
        }
        // A block sorts by the places of the heads around it, and then by its own.
        let places: Vec<_> = blocks.iter().copied().enumerate().collect();
        let heads: Vec<_> = places.iter().filter_map(|(place, block)| Some((*place, bodies.get(block)?))).collect();
        let path = |&(place, block): &(usize, usize)| {
            let around = heads.iter().filter(|(_, body)| body.contains(&block)).map(|head| head.0);
            (around.chain([place]).collect::<Vec<_>>(), block)
        };
        let mut paths: Vec<_> = places.iter().map(path).collect();
        paths.sort();
        let summary = |(&head, body): (&usize, &HashSet<usize>)| {
            let stored = body.iter().flat_map(|&block| self.block(block)).map(stored).fold(0, |all, one| all | one);
            (head, Loop { stored, length: body.len() })
        };
        Some(Order {
            blocks: paths.into_iter().map(|path| path.1).collect(),
            loops: bodies.iter().map(summary).collect(),
            handlers,
        })
    }
}

/// Where control can arrive other than from the instruction before, or that is a branch's other way.
pub fn block_starts(code: &Code) -> Vec<bool> {
    let mut starts = vec![false; code.bytes.len() + 1];
    starts[0] = true;
    code.handlers.iter().for_each(|handler| starts[usize::from(handler.handler)] = true);
    for branch in instructions(code.bytes).filter(|instruction| instruction.targets().next().is_some()) {
        successors(branch).for_each(|bci| starts[bci] = true);
    }
    starts
}

//! Which slots of a frame hold references at each instruction, by data flow over verified code.
//!
//! A slot that is a reference on one path and not on another is dead, and counts as none. A
//! subroutine (`jsr`) breaks that rule, since it returns to code that knows better. So states with
//! different return addresses are never merged, and the frame's own return addresses pick the map.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use rjvm_classfile::bytecode::{self, Instruction, instructions};
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::{Constant, ConstantPool, op};

use crate::frame::Operands;
use crate::{MethodCode, MethodSource};

/// A return address in a slot is this plus the bci. It is random, so that no `long` can imitate one.
pub(crate) static RETURN_ADDRESS_TAG: LazyLock<u64> =
    LazyLock::new(|| (RandomState::new().hash_one(0) | 1 << 47) << 16);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Other,
    Reference,
    ReturnAddress(u16),
}

/// The locals, and then the operands.
type State = Vec<Type>;

struct Map {
    bci: u16,
    depth: u16,
    /// The operands that a call at this instruction takes.
    arguments: u16,
    /// Where the slots' bits start in `ReferenceMaps::bits`.
    bits: u32,
    return_addresses: Box<[(u32, u16)]>,
}

pub(crate) struct ReferenceMaps {
    locals: usize,
    /// Sorted by bci. An unreachable instruction has none.
    maps: Vec<Map>,
    bits: Vec<u8>,
}

impl ReferenceMaps {
    pub fn new(method: &MethodCode, source: MethodSource) -> ReferenceMaps {
        let flow = Flow::solve(method, source);
        let mut this = ReferenceMaps { locals: flow.locals, maps: Vec::new(), bits: Vec::new() };
        for (bci, states) in flow.states.iter().enumerate() {
            for state in states {
                flow.walk_block(
                    bci,
                    state.clone(),
                    |instruction, state| this.record(instruction, state, source),
                    |_, _| {},
                );
            }
        }
        this.maps.sort_by_key(|map| map.bci);
        this
    }

    fn record(&mut self, instruction: Instruction, state: &State, source: MethodSource) {
        let is_call = matches!(instruction.opcode(), op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC);
        self.maps.push(Map {
            bci: instruction.bci as u16,
            depth: (state.len() - self.locals) as u16,
            arguments: if is_call { effect(instruction, source.constants).0 as u16 } else { 0 },
            bits: self.bits.len() as u32,
            return_addresses: return_addresses(state).collect(),
        });
        let byte = |types: &[Type]| types.iter().rfold(0, |byte, &slot| byte << 1 | u8::from(slot == Type::Reference));
        self.bits.extend(state.chunks(8).map(byte));
    }

    /// The local variables and the operands at an instruction of a method that has no subroutines.
    pub fn slot_count(&self, bci: usize) -> usize {
        let map = &self.maps[self.maps.partition_point(|map| usize::from(map.bci) < bci)];
        self.locals + usize::from(map.depth)
    }

    /// `slot` reads the frame.
    pub fn references(
        &self,
        bci: usize,
        operands: Operands,
        slot: impl Fn(usize) -> u64,
    ) -> impl Iterator<Item = usize> {
        let matches = |&(index, target): &(u32, u16)| slot(index as usize) == *RETURN_ADDRESS_TAG | u64::from(target);
        let map = self.maps[self.maps.partition_point(|map| usize::from(map.bci) < bci)..]
            .iter()
            .take_while(|map| usize::from(map.bci) == bci)
            .filter(|map| map.return_addresses.iter().all(matches))
            .max_by_key(|map| map.return_addresses.len())
            .expect("a frame is at a reachable instruction");
        let depth = match operands {
            Operands::Live => map.depth,
            Operands::Dead => 0,
            Operands::Calling => map.depth - map.arguments,
        };
        let bits = &self.bits[map.bits as usize..];
        (0..self.locals + usize::from(depth)).filter(|index| bits[index / 8] >> (index % 8) & 1 != 0)
    }
}

fn return_addresses(state: &State) -> impl Iterator<Item = (u32, u16)> {
    state.iter().zip(0..).filter_map(|(&slot, index)| match slot {
        Type::ReturnAddress(bci) => Some((index, bci)),
        _ => None,
    })
}

/// The states at the start of each basic block.
pub(crate) struct Flow {
    source: MethodSource,
    locals: usize,
    starts_block: Vec<bool>,
    states: Vec<Vec<State>>,
}

impl Flow {
    pub fn solve(method: &MethodCode, source: MethodSource) -> Flow {
        let code = source.code;
        let mut starts_block = vec![false; code.bytes.len() + 1];
        let handled = code.handlers.iter().flat_map(|handler| [handler.start, handler.handler]).map(usize::from);
        instructions(code.bytes).flat_map(Instruction::targets).chain(handled).for_each(|bci| starts_block[bci] = true);
        let flow = Flow { source, locals: method.max_locals as usize, starts_block, states: Vec::new() };

        let mut initial = vec![Type::Other; flow.locals];
        method
            .arguments()
            .filter(|(_, kind)| *kind == Kind::Reference)
            .for_each(|(slot, _)| initial[slot] = Type::Reference);
        let mut states = vec![Vec::new(); code.bytes.len()];
        states[0].push(initial);
        let mut work = vec![(0, 0)];
        while let Some((bci, variant)) = work.pop() {
            let state: State = states[bci][variant].clone();
            let merge = |target: usize, incoming: &State| {
                let variants: &mut Vec<State> = &mut states[target];
                let Some(index) =
                    variants.iter().position(|known| return_addresses(known).eq(return_addresses(incoming)))
                else {
                    variants.push(incoming.clone());
                    return work.push((target, variants.len() - 1));
                };
                let mut changed = false;
                for (known, &incoming) in variants[index].iter_mut().zip(incoming) {
                    if *known != incoming && *known != Type::Other {
                        (*known, changed) = (Type::Other, true);
                    }
                }
                if changed {
                    work.push((target, index));
                }
            };
            flow.walk_block(bci, state, |_, _| {}, merge);
        }
        Flow { states, ..flow }
    }

    /// The operand stack's depth where a reachable block starts.
    pub fn depth_at(&self, bci: usize) -> Option<usize> {
        Some(self.states[bci].first()?.len() - self.locals)
    }

    /// Shows `visit` the state before each instruction, and `leave` the state on each way out.
    fn walk_block(
        &self,
        start: usize,
        mut state: State,
        mut visit: impl FnMut(Instruction, &State),
        mut leave: impl FnMut(usize, &State),
    ) {
        let code = self.source.code;
        let mut instruction = Instruction::at(code.bytes, start);
        let mut locals_changed = true;
        loop {
            visit(instruction, &state);
            let (bci, opcode) = (instruction.bci as u16, instruction.opcode());
            if std::mem::take(&mut locals_changed) {
                for handler in code.handlers_at(bci.into()) {
                    leave(handler.handler.into(), &[&state[..self.locals], &[Type::Reference]].concat());
                }
            }
            if let Some(kind) = bytecode::stored_kind(opcode) {
                let top = state.len() - kind.slots();
                state.copy_within(top.., instruction.local());
                state.truncate(top);
                locals_changed = true;
            } else if let Some((taken, order)) = bytecode::shuffle(opcode) {
                let taken = state.split_off(state.len() - taken);
                state.extend(order.iter().map(|&index| taken[index]));
            } else if matches!(opcode, op::JSR | op::JSR_W) {
                state.push(Type::ReturnAddress(instruction.next_bci() as u16));
            } else if opcode == op::RET {
                // The interpreter clears the slot too.
                if let Type::ReturnAddress(target) = std::mem::replace(&mut state[instruction.local()], Type::Other) {
                    leave(target.into(), &state);
                }
            } else {
                let (popped, pushed) = effect(instruction, self.source.constants);
                state.truncate(state.len() - popped);
                let slot = if pushed == Kind::Reference { Type::Reference } else { Type::Other };
                state.extend(std::iter::repeat_n(slot, pushed.slots()));
            }
            instruction.targets().for_each(|target| leave(target, &state));
            if !instruction.falls_through() {
                return;
            }
            instruction = Instruction::at(code.bytes, instruction.next_bci());
            if self.starts_block[instruction.bci] {
                return leave(instruction.bci, &state);
            }
        }
    }
}

/// The slots that an instruction pops, and the kind that it pushes. Not for shuffles or `jsr`.
pub fn effect(instruction: Instruction, constants: &ConstantPool) -> (usize, Kind) {
    let opcode = instruction.opcode();
    let descriptor = || constants.name_and_type(instruction.constant()).map_or("V", |(_, descriptor)| descriptor);
    match opcode {
        op::LDC..=op::LDC2_W => match constants.get(instruction.constant()) {
            Constant::Dynamic { .. } => (0, Kind::of(descriptor())),
            other => (0, other.number().map_or(Kind::Reference, |(kind, _)| kind)),
        },
        op::GETSTATIC | op::GETFIELD => (usize::from(opcode == op::GETFIELD), Kind::of(descriptor())),
        op::PUTSTATIC | op::PUTFIELD => {
            (usize::from(opcode == op::PUTFIELD) + Kind::of(descriptor()).slots(), Kind::Void)
        }
        op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => {
            let receiver = usize::from(!matches!(opcode, op::INVOKESTATIC | op::INVOKEDYNAMIC));
            (receiver + descriptor::parameter_slots(descriptor()), Kind::of(descriptor::result(descriptor())))
        }
        op::MULTIANEWARRAY => (instruction.u8_at(3).into(), Kind::Reference),
        _ => {
            let effect = op::TABLE[usize::from(opcode)].effect;
            let popped = effect.bytes().take_while(|&letter| letter != b'>');
            let slots = popped.map(|letter| 1 + usize::from(matches!(letter, b'J' | b'D'))).sum();
            (slots, if effect.ends_with('>') { Kind::Void } else { Kind::of(&effect[effect.len() - 1..]) })
        }
    }
}

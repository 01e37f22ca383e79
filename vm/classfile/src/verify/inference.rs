//! Verification by type inference (JVMS 4.10.2): data flow to a fixed point.
//!
//! States that hold different return addresses are never merged, so a subroutine is verified once for each
//! `jsr` that leads to it. That needs none of the specification's bookkeeping of which locals a subroutine
//! touches, and it is how the VM computes its reference maps, whose size the budget here therefore bounds.

use std::collections::{BTreeMap, BTreeSet};

use super::frame::Frame;
use super::types::Type;
use super::{Method, Verified};
use crate::bytecode::{Instruction, instructions};
use crate::format::require;
use crate::op;

#[derive(Default)]
struct Flow {
    starts_block: Vec<bool>,
    /// By the bci of a block, one state for each set of return addresses.
    states: Vec<Vec<Frame>>,
    pending: BTreeSet<(usize, usize)>,
    caught: Vec<Type>,
    /// The `ret` that returns to each `jsr`.
    returns: BTreeMap<u16, usize>,
    has_subroutines: bool,
}

fn return_addresses(frame: &Frame) -> impl Iterator<Item = (bool, usize, u16)> {
    [(false, &frame.locals), (true, &frame.stack)].into_iter().flat_map(|(on_stack, slots)| {
        slots.iter().enumerate().filter_map(move |(index, slot)| {
            if let Type::ReturnAddress(jsr) = *slot { Some((on_stack, index, jsr)) } else { None }
        })
    })
}

impl Method<'_, '_, '_> {
    pub(super) fn infer(&mut self) -> Verified {
        let length = self.code.bytes.len();
        let mut flow =
            Flow { starts_block: vec![false; length + 1], states: vec![Vec::new(); length], ..Flow::default() };
        for instruction in instructions(self.code.bytes) {
            self.check_operands(instruction)?;
            instruction.targets().for_each(|target| flow.starts_block[target] = true);
            flow.has_subroutines |= matches!(instruction.opcode(), op::JSR | op::JSR_W);
        }
        flow.caught = self.caught_types()?;
        require!(flow.caught.is_empty() || self.code.max_stack > 0, "Stack size too large");
        self.code.handlers.iter().for_each(|handler| flow.starts_block[usize::from(handler.handler)] = true);

        let initial = self.initial_frame();
        self.flow_into(&mut flow, 0, &initial)?;
        while let Some((bci, variant)) = flow.pending.pop_first() {
            let frame = flow.states[bci][variant].clone();
            self.walk_block(&mut flow, self.instruction(bci), frame)?;
        }
        Ok(())
    }

    fn walk_block(&mut self, flow: &mut Flow, first: Instruction, mut frame: Frame) -> Verified {
        let (mut instruction, mut locals_changed) = (self.instruction(first.bci), true);
        loop {
            let (bci, opcode) = (instruction.bci, instruction.opcode());
            self.spend(flow.caught.len() / 16)?;
            self.flow_into_handlers(flow, bci, &mut frame, locals_changed)?;
            if opcode == op::NEW {
                // What this instruction made on an earlier round must not be initialized along with this one.
                self.spend(frame.size())?;
                frame.replace(Type::Uninitialized(bci as u16), Type::Top);
            }
            self.execute(instruction, &mut frame)?;
            locals_changed = matches!(opcode, op::ISTORE..=op::ASTORE_3 | op::INVOKESPECIAL | op::NEW);
            if opcode == op::INVOKESPECIAL {
                // A constructor can throw at any stage, which leaves its object unusable.
                self.flow_into_handlers(flow, bci, &mut frame, true)?;
            }
            if matches!(opcode, op::JSR | op::JSR_W) {
                frame.subroutines.extend(instruction.target().filter(|entry| !frame.subroutines.contains(entry)));
            }
            if opcode == op::RET {
                let slot = instruction.local();
                let Type::ReturnAddress(jsr) = frame.local(slot) else {
                    return Err(format!("Register {slot} does not contain return address").into());
                };
                require!(*flow.returns.entry(jsr).or_insert(bci) == bci, "Multiple returns to single jsr");
                let entry = self.instruction(jsr.into()).target();
                let depth = frame.subroutines.iter().position(|&open| Some(open) == entry);
                frame.subroutines.truncate(depth.ok_or_else(|| "Illegal return from subroutine".to_owned())?);
                // The VM clears the slot too, so that an address is used once.
                frame.set_local(slot, Type::Top);
                return self.flow_into(flow, self.instruction(jsr.into()).next_bci(), &frame);
            }
            instruction.targets().try_for_each(|target| self.flow_into(flow, target, &frame))?;
            let next = instruction.next_bci();
            if !instruction.falls_through() {
                return Ok(());
            }
            if flow.starts_block[next] || next == self.code.bytes.len() {
                return self.flow_into(flow, next, &frame);
            }
            instruction = self.instruction(next);
        }
    }

    fn flow_into_handlers(&mut self, flow: &mut Flow, bci: usize, frame: &mut Frame, locals_changed: bool) -> Verified {
        for (index, handler) in self.code.handlers.iter().enumerate() {
            let range = usize::from(handler.start)..usize::from(handler.end);
            if range.contains(&bci) && (locals_changed || bci == range.start) {
                let stack = std::mem::replace(&mut frame.stack, vec![flow.caught[index]]);
                self.flow_into(flow, handler.handler.into(), frame)?;
                frame.stack = stack;
            }
        }
        Ok(())
    }

    fn flow_into(&mut self, flow: &mut Flow, bci: usize, frame: &Frame) -> Verified {
        let variants = flow.states.get_mut(bci).ok_or_else(|| "Falling off the end of the code".to_owned())?;
        self.spend((frame.size() + 1) * (variants.len() + 1))?;
        if let Some(known) = variants.first() {
            require!(
                known.stack.len() == frame.stack.len(),
                "Inconsistent stack height {} != {}",
                frame.stack.len(),
                known.stack.len()
            );
        }
        let same_addresses =
            |known: &Frame| !flow.has_subroutines || return_addresses(known).eq(return_addresses(frame));
        let Some(variant) = variants.iter().position(same_addresses) else {
            // The VM's own map of this state has room for every local.
            self.spend(Self::STORED * (usize::from(self.code.max_locals) + frame.stack.len()))?;
            flow.pending.insert((bci, variants.len()));
            variants.push(frame.clone());
            return Ok(());
        };
        let known = &mut variants[variant];
        let mut changed = frame.this_uninitialized && !std::mem::replace(&mut known.this_uninitialized, true);
        let depth = known.subroutines.len();
        self.spend(depth * frame.subroutines.len())?;
        known.subroutines.retain(|entry| frame.subroutines.contains(entry));
        changed |= known.subroutines.len() < depth;
        for (slot, &incoming) in known.stack.iter_mut().zip(&frame.stack) {
            let merged = self.types.merge(*slot, incoming)?;
            require!(merged != Type::Top || *slot == incoming, "Mismatched stack types");
            changed |= std::mem::replace(slot, merged) != merged;
        }
        self.spend(known.locals.len())?;
        for (index, slot) in known.locals.iter_mut().enumerate() {
            let merged = self.types.merge(*slot, frame.local(index))?;
            changed |= std::mem::replace(slot, merged) != merged;
        }
        if changed {
            flow.pending.insert((bci, variant));
        }
        Ok(())
    }
}

//! Verification by type checking (JVMS 4.10.1): one pass, against the frames that the compiler declared.

use super::frame::Frame;
use super::types::Type;
use super::{Method, Verified, malformed};
use crate::bytecode::instructions;
use crate::format::require;
use crate::op;

type StackMap = [(usize, Frame)];

impl Method<'_, '_, '_> {
    pub(super) fn check(&mut self) -> Verified {
        let caught = self.caught_types()?;
        self.check_variable_table()?;
        let mut frame = self.initial_frame();
        let map = self.stack_map(&frame)?;
        let mut declared = map.iter().peekable();
        let mut reachable = true;
        // Handlers see only the locals, so one that has been checked stays checked until they change.
        let mut locals_changed = true;
        for instruction in instructions(self.code.bytes) {
            let bci = instruction.bci;
            self.bci = Some(bci);
            if let Some((_, next)) = declared.next_if(|(at, _)| *at == bci) {
                if reachable {
                    self.match_frame(&frame, &frame.stack, next, || {
                        "Instruction type does not match stack map".into()
                    })?;
                }
                frame.clone_from(next);
                locals_changed = true;
            } else {
                require!(reachable, "Expecting a stack map frame");
            }
            self.check_operands(instruction)?;
            self.check_handlers(bci, &frame, &caught, &map, locals_changed)?;

            let was_uninitialized = frame.this_uninitialized;
            self.execute(instruction, &mut frame)?;
            let constructs = instruction.opcode() == op::INVOKESPECIAL;
            locals_changed = constructs || matches!(instruction.opcode(), op::ISTORE..=op::ASTORE_3);
            if constructs {
                // A constructor can throw after it has initialized its object.
                let is_uninitialized = std::mem::replace(&mut frame.this_uninitialized, was_uninitialized);
                self.check_handlers(bci, &frame, &caught, &map, true)?;
                frame.this_uninitialized = is_uninitialized;
            }
            for target in instruction.targets() {
                // An uninitialized object may cross a backward branch, as in a loop among a constructor's arguments.
                self.match_target(&frame, &frame.stack, target, &map)?;
            }
            reachable = instruction.falls_through();
        }
        require!(!reachable, "Control flow falls through code end");
        Ok(())
    }

    fn check_variable_table(&self) -> Verified {
        for [start, length, ..] in self.code.rows::<5>(&self.class.constants, "LocalVariableTable") {
            let end = usize::from(start) + usize::from(length);
            if !self.is_instruction(start.into()) {
                return malformed(format!("Illegal local variable table start_pc {start}"));
            }
            if end != self.code.bytes.len() && !self.is_instruction(end) {
                return malformed(format!("Illegal local variable table length {length}"));
            }
        }
        Ok(())
    }

    fn check_handlers(
        &mut self,
        bci: usize,
        frame: &Frame,
        caught: &[Type],
        map: &StackMap,
        locals_changed: bool,
    ) -> Verified {
        self.spend(caught.len() / 16)?;
        for (handler, &exception) in self.code.handlers.iter().zip(caught) {
            let range = usize::from(handler.start)..usize::from(handler.end);
            if range.contains(&bci) && (locals_changed || bci == range.start) {
                self.match_target(frame, &[exception], handler.handler.into(), map)?;
            }
        }
        Ok(())
    }

    fn match_target(&mut self, frame: &Frame, stack: &[Type], target: usize, map: &StackMap) -> Verified {
        let index = map.binary_search_by_key(&target, |(bci, _)| *bci);
        let index = index.map_err(|_| format!("Expecting a stackmap frame at branch target {target}"))?;
        self.match_frame(frame, stack, &map[index].1, || {
            format!("Inconsistent stackmap frames at branch target {target}")
        })
    }

    /// Checks that `frame`, with `stack` for its own, can stand in for `declared`.
    fn match_frame(
        &mut self,
        frame: &Frame,
        stack: &[Type],
        declared: &Frame,
        problem: impl Fn() -> String,
    ) -> Verified {
        self.spend(frame.size().max(declared.size()))?;
        require!(
            stack.len() == declared.stack.len(),
            "{}\nCurrent frame's stack size doesn't match stackmap.",
            problem()
        );
        let locals = declared.locals.iter().enumerate().map(|(slot, to)| (frame.local(slot), to));
        for (from, &to) in locals.chain(stack.iter().copied().zip(&declared.stack)) {
            if !self.types.is_assignable(from, to)? {
                return Err(self.mismatch(&problem(), from, &self.types.describe(to)));
            }
        }
        require!(
            declared.this_uninitialized || !frame.this_uninitialized,
            "{}\nCurrent frame's flags are not assignable to stack map frame's.",
            problem()
        );
        Ok(())
    }
}

//! The static constraints (JVMS 4.9.1): what must hold of an instruction's operands, reachable or not.

use super::types::Type;
use super::{Method, Mode, Verified, malformed};
use crate::bytecode::{self, Instruction};
use crate::descriptor::{self, Kind};
use crate::format::require;
use crate::{Constant, op};

impl Method<'_, '_, '_> {
    /// Finds where instructions start, and checks that the exception table agrees.
    pub(super) fn find_instructions(&mut self) -> Verified {
        let (code, mut bci) = (self.code.bytes, 0);
        while bci < code.len() {
            self.bci = Some(bci);
            let instruction = Instruction::checked(code, bci).ok_or_else(|| "Bad instruction".to_owned())?;
            let widens =
                matches!(instruction.opcode(), op::ILOAD..=op::ALOAD | op::ISTORE..=op::ASTORE | op::IINC | op::RET);
            require!(!instruction.is_wide() || widens, "Bad wide instruction");
            self.starts[bci] = true;
            bci = instruction.next_bci();
        }
        self.bci = None;
        Ok(())
    }

    /// The type that each exception handler catches.
    pub(super) fn caught_types(&mut self) -> Verified<Vec<Type>> {
        let throwable = self.types.of_class("java/lang/Throwable");
        let mut caught = Vec::with_capacity(self.code.handlers.len());
        for (index, handler) in self.code.handlers.iter().enumerate() {
            for (role, bci) in [("start_pc", handler.start), ("end_pc", handler.end), ("handler_pc", handler.handler)] {
                if !self.is_instruction(bci.into()) && usize::from(bci) != self.code.bytes.len() {
                    return malformed(format!("Illegal exception table {role} {bci}"));
                }
            }
            let class =
                self.class.constants.class_name(handler.catch_type).map_or(throwable, |name| self.types.of_class(name));
            require!(
                self.types.is_assignable(class, throwable)?,
                "Catch type is not a subclass of Throwable in exception handler {index}"
            );
            caught.push(class);
        }
        Ok(caught)
    }

    pub(super) fn check_operands(&mut self, instruction: Instruction) -> Verified {
        let (pool, version, opcode) = (&self.class.constants, self.class.major_version, instruction.opcode());
        if let Some(kind) =
            bytecode::loaded_kind(opcode)
                .or(bytecode::stored_kind(opcode))
                .or(matches!(opcode, op::IINC | op::RET).then_some(Kind::Int))
        {
            require!(
                instruction.local() + kind.slots() <= self.code.max_locals.into(),
                "Illegal local variable number"
            );
        }
        if let Some((_, cases)) = instruction.switch() {
            let padding = &self.code.bytes[instruction.bci + 1..(instruction.bci + 4) & !3];
            require!(
                version >= 51 || padding.iter().all(|&byte| byte == 0),
                "Nonzero padding byte in lookupswitch or tableswitch"
            );
            require!(cases.is_sorted_by(|a, b| a.0 < b.0), "Bad lookupswitch instruction");
        }
        require!(instruction.targets().all(|target| self.is_instruction(target)), "Illegal target of jump or branch");
        let jumps_to_subroutine = matches!(opcode, op::JSR | op::JSR_W | op::RET);
        require!(!jumps_to_subroutine || self.mode == Mode::Inference, "Bad instruction");

        let fits = match opcode {
            op::LDC..=op::LDC2_W => {
                let too_new = version < 49 && matches!(pool.get(instruction.constant()), Constant::Class(_));
                let slots = pool.loadable(instruction.constant()).map(|descriptor| Kind::of(descriptor).slots());
                !too_new && slots == Some(if opcode == op::LDC2_W { 2 } else { 1 })
            }
            op::GETSTATIC..=op::PUTFIELD => matches!(pool.get(instruction.constant()), Constant::Field { .. }),
            op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => match pool.get(instruction.constant()) {
                Constant::Method { .. } => opcode <= op::INVOKESTATIC,
                Constant::InterfaceMethod { .. } => {
                    opcode == op::INVOKEINTERFACE
                        || (version >= 52 && matches!(opcode, op::INVOKESPECIAL | op::INVOKESTATIC))
                }
                Constant::InvokeDynamic { .. } => opcode == op::INVOKEDYNAMIC,
                _ => false,
            },
            op::NEW | op::ANEWARRAY | op::CHECKCAST | op::INSTANCEOF | op::MULTIANEWARRAY => {
                pool.class_name(instruction.constant()).is_some()
            }
            op::NEWARRAY => {
                require!(Kind::from_array_type(instruction.u8_at(1)).is_some(), "Illegal primitive array type");
                return Ok(());
            }
            _ => return Ok(()),
        };
        let index = instruction.constant();
        require!(fits, "Illegal type at constant pool entry {index} in class {}", self.class.name());

        let dimensions =
            || pool.class_name(index).map_or(0, |name| name.bytes().take_while(|&byte| byte == b'[').count());
        match opcode {
            op::NEW => require!(dimensions() == 0, "Illegal new instruction"),
            op::ANEWARRAY if self.mode == Mode::Inference => {
                require!(dimensions() < 255, "Array with too many dimensions")
            }
            op::ANEWARRAY => {
                require!(dimensions() < 255, "Illegal anewarray instruction, array has more than 255 dimensions")
            }
            op::MULTIANEWARRAY => {
                require!(
                    (1..=dimensions()).contains(&instruction.u8_at(3).into()),
                    "Illegal dimension in multianewarray instruction"
                );
            }
            op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => {
                let (name, descriptor) = pool.name_and_type(index).unwrap_or_default();
                require!(
                    !name.starts_with('<') || (opcode == op::INVOKESPECIAL && name == "<init>"),
                    "Illegal call to internal method"
                );
                if opcode == op::INVOKEINTERFACE {
                    let count = usize::from(instruction.u8_at(3));
                    require!(
                        count == descriptor::parameter_slots(descriptor) + 1,
                        "Inconsistent args count operand in invokeinterface"
                    );
                    require!(instruction.u8_at(4) == 0, "Fourth operand byte of invokeinterface must be zero");
                } else if opcode == op::INVOKEDYNAMIC {
                    require!(
                        instruction.u16_at(3) == 0,
                        "Third and fourth operand bytes of invokedynamic must be zero"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

//! What each instruction does to the types in a frame. Its operands have been checked.

use super::frame::Frame;
use super::types::{Type, Types};
use super::{Method, Verified, VerifyFailure};
use crate::bytecode::{self, Instruction, TYPED};
use crate::descriptor::{self, Kind};
use crate::format::require;
use crate::op;

const BAD_OPERAND: &str = "Bad type on operand stack";

impl<'a> Method<'a, '_, '_> {
    pub(super) fn mismatch(&self, problem: &str, found: Type, expected: &str) -> VerifyFailure {
        VerifyFailure::Verify(format!("{problem}\nType {} is not assignable to {expected}", self.types.describe(found)))
    }

    pub(super) fn push(&self, frame: &mut Frame, value: Type) -> Verified {
        frame.stack.extend(value.slots());
        require!(frame.stack.len() <= self.code.max_stack.into(), "Operand stack overflow");
        Ok(())
    }

    /// Pops one slot, which `fits` must accept.
    pub(super) fn pop_if(&self, frame: &mut Frame, expected: &str, fits: impl Fn(Type) -> bool) -> Verified<Type> {
        let found = frame.stack.pop().ok_or_else(|| "Operand stack underflow".to_owned())?;
        if fits(found) { Ok(found) } else { Err(self.mismatch(BAD_OPERAND, found, expected)) }
    }

    /// Pops a value that can stand in for `expected`, and gives its own type.
    pub(super) fn pop(&mut self, frame: &mut Frame, expected: Type) -> Verified<Type> {
        if expected.is_wide() {
            self.pop_if(frame, "a long or double", |found| found == Type::SecondHalf)?;
        }
        let found = self.pop_if(frame, "", |_| true)?;
        self.expect(BAD_OPERAND, found, expected).map(|()| found)
    }

    pub(super) fn expect(&mut self, problem: &str, found: Type, expected: Type) -> Verified {
        if self.types.is_assignable(found, expected)? {
            Ok(())
        } else {
            Err(self.mismatch(problem, found, &self.types.describe(expected)))
        }
    }

    fn pop_reference(&self, frame: &mut Frame) -> Verified<Type> {
        self.pop_if(frame, "reference type", |found| found.is_object() || found.is_uninitialized())
    }

    /// Pops an index and an array of `kind`, and gives the type of its elements.
    fn pop_element(&mut self, frame: &mut Frame, kind: Kind) -> Verified<Type> {
        self.pop(frame, Type::Int)?;
        let array = self.pop_if(frame, "an array of that type", |array| match array {
            Type::Null => true,
            Type::PrimitiveArray { dimensions: 1, element } => {
                element == kind || (element, kind) == (Kind::Boolean, Kind::Byte)
            }
            _ => kind == Kind::Reference && array.component().is_some(),
        })?;
        Ok(if kind == Kind::Reference { array.component().unwrap_or(Type::Null) } else { Type::primitive(kind) })
    }

    pub(super) fn class_at(&mut self, index: u16) -> Type {
        self.types.of_class(self.class.constants.class_name(index).unwrap_or_default())
    }

    /// Leaves the flow of control, `ret` included, to the caller.
    pub(super) fn execute(&mut self, instruction: Instruction, frame: &mut Frame) -> Verified {
        let opcode = instruction.opcode();
        let result = match opcode {
            _ if let Some(kind) = bytecode::loaded_kind(opcode) => self.load(frame, instruction.local(), kind)?,
            _ if let Some(kind) = bytecode::stored_kind(opcode) => {
                let storable = |found: Type| {
                    found.is_object() || found.is_uninitialized() || matches!(found, Type::ReturnAddress(_))
                };
                let value = match kind {
                    Kind::Reference => self.pop_if(frame, "reference type", storable)?,
                    _ => self.pop(frame, Type::primitive(kind))?,
                };
                frame.set_local(instruction.local(), value);
                return Ok(());
            }
            _ if let Some((taken, order)) = bytecode::shuffle(opcode) => return self.shuffle(frame, taken, order),
            op::IINC => return self.load(frame, instruction.local(), Kind::Int).map(drop),
            op::ACONST_NULL => Type::Null,
            op::LDC..=op::LDC2_W => {
                self.types.of_descriptor(self.class.constants.loadable(instruction.constant()).unwrap_or_default())
            }
            op::IALOAD..=op::SALOAD => self.pop_element(frame, TYPED[usize::from(opcode - op::IALOAD)])?,
            op::IASTORE..=op::SASTORE => {
                let kind = TYPED[usize::from(opcode - op::IASTORE)];
                self.pop(frame, if kind == Kind::Reference { Types::OBJECT } else { Type::primitive(kind) })?;
                return self.pop_element(frame, kind).map(drop);
            }
            op::JSR | op::JSR_W => Type::ReturnAddress(instruction.bci as u16),
            op::IRETURN..=op::RETURN => return self.leave(frame, opcode),
            op::GETSTATIC..=op::PUTFIELD => return self.access_field(instruction, frame),
            op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => return self.invoke(instruction, frame),
            op::NEW => Type::Uninitialized(instruction.bci as u16),
            op::NEWARRAY => {
                self.pop(frame, Type::Int)?;
                Type::PrimitiveArray {
                    dimensions: 1,
                    element: Kind::from_array_type(instruction.u8_at(1)).unwrap_or(Kind::Int),
                }
            }
            op::ANEWARRAY => {
                self.pop(frame, Type::Int)?;
                self.class_at(instruction.constant()).array_of().unwrap_or(Type::Top)
            }
            op::MULTIANEWARRAY => {
                (0..instruction.u8_at(3)).try_for_each(|_| self.pop(frame, Type::Int).map(drop))?;
                self.class_at(instruction.constant())
            }
            op::ARRAYLENGTH => self
                .pop_if(frame, "an array", |found| found == Type::Null || found.dimensions() > 0)
                .map(|_| Type::Int)?,
            op::ATHROW => {
                let throwable = self.types.of_class("java/lang/Throwable");
                return self.pop(frame, throwable).map(drop);
            }
            op::CHECKCAST => self.pop(frame, Types::OBJECT).map(|_| self.class_at(instruction.constant()))?,
            op::INSTANCEOF => self.pop(frame, Types::OBJECT).map(|_| Type::Int)?,
            _ => {
                let (popped, pushed) = op::TABLE[usize::from(opcode)].effect.split_once('>').unwrap_or_default();
                for letter in (0..popped.len()).rev().map(|index| &popped[index..]) {
                    match Kind::of(letter) {
                        Kind::Reference => self.pop_reference(frame)?,
                        kind => self.pop(frame, Type::primitive(kind))?,
                    };
                }
                if pushed.is_empty() {
                    return Ok(());
                }
                Type::primitive(Kind::of(pushed))
            }
        };
        self.push(frame, result)
    }

    fn load(&self, frame: &Frame, slot: usize, kind: Kind) -> Verified<Type> {
        let found = frame.local(slot);
        let fits = match kind {
            Kind::Reference => found.is_object() || found.is_uninitialized(),
            _ => found == Type::primitive(kind) && (!found.is_wide() || frame.local(slot + 1) == Type::SecondHalf),
        };
        if fits { Ok(found) } else { Err(self.mismatch("Bad local variable type", found, kind.keyword())) }
    }

    fn shuffle(&self, frame: &mut Frame, count: usize, order: &[usize]) -> Verified {
        let start = frame.stack.len().checked_sub(count).ok_or_else(|| "Operand stack underflow".to_owned())?;
        let mut taken = [Type::Top; 4];
        taken[..count].copy_from_slice(&frame.stack[start..]);
        // A second half must be taken together with its first, and come after it wherever it is put.
        let split = |position: usize| {
            taken[order[position]] == Type::SecondHalf && (position == 0 || order[position - 1] + 1 != order[position])
        };
        if taken[0] == Type::SecondHalf || taken[..count].contains(&Type::Top) || (0..order.len()).any(split) {
            return Err(self.mismatch(BAD_OPERAND, taken[count - 1], "a value of that size"));
        }
        frame.stack.truncate(start);
        frame.stack.extend(order.iter().map(|&index| taken[index]));
        require!(frame.stack.len() <= self.code.max_stack.into(), "Operand stack overflow");
        Ok(())
    }

    fn leave(&mut self, frame: &mut Frame, opcode: u8) -> Verified {
        let result = descriptor::result(self.descriptor);
        if opcode == op::RETURN {
            require!(result == "V", "Method expects a return value");
            require!(
                self.name != "<init>" || !frame.this_uninitialized,
                "Constructor must call super() or this() before return"
            );
            return Ok(());
        }
        let found = match TYPED[usize::from(opcode - op::IRETURN)] {
            Kind::Reference => self.pop_reference(frame)?,
            kind => self.pop(frame, Type::primitive(kind))?,
        };
        require!(result != "V", "Method does not expect a return value");
        let expected = self.types.of_descriptor(result);
        self.expect("Bad return type", found, expected)
    }
}

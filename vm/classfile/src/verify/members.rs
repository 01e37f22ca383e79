//! The instructions that use a field or call a method.

use super::frame::Frame;
use super::types::{Type, Types};
use super::{Method, Verified};
use crate::bytecode::Instruction;
use crate::format::require;
use crate::{MemberRef, descriptor, op};

impl<'a> Method<'a, '_, '_> {
    pub(super) fn access_field(&mut self, instruction: Instruction, frame: &mut Frame) -> Verified {
        let (pool, opcode) = (&self.class.constants, instruction.opcode());
        let field = pool.member(instruction.constant()).ok_or_else(|| "Illegal field reference".to_owned())?;
        let value = self.types.of_descriptor(field.descriptor);
        if matches!(opcode, op::PUTSTATIC | op::PUTFIELD) {
            self.pop(frame, value)?;
        }
        if matches!(opcode, op::GETFIELD | op::PUTFIELD) {
            let holder = self.class_at(field.class);
            require!(
                holder.dimensions() == 0,
                "Expecting reference to class at constant pool index {}",
                instruction.constant()
            );
            // A constructor may set its class's own fields before it calls another.
            let is_own = || {
                self.class.fields.iter().any(|own| {
                    pool.utf8(own.name) == Some(field.name) && pool.utf8(own.descriptor) == Some(field.descriptor)
                })
            };
            if opcode == op::PUTFIELD
                && frame.stack.last() == Some(&Type::UninitializedThis)
                && holder == Types::THIS
                && is_own()
            {
                frame.stack.pop();
            } else {
                let object = self.pop(frame, holder)?;
                let access = if opcode == op::GETFIELD { "data in getfield" } else { "data in putfield" };
                self.check_protected(field, object, access)?;
            }
        }
        if matches!(opcode, op::GETSTATIC | op::GETFIELD) { self.push(frame, value) } else { Ok(()) }
    }

    pub(super) fn invoke(&mut self, instruction: Instruction, frame: &mut Frame) -> Verified {
        let (pool, opcode) = (&self.class.constants, instruction.opcode());
        let (_, signature) = pool.name_and_type(instruction.constant()).unwrap_or_default();
        let method = pool.member(instruction.constant()).filter(|_| opcode != op::INVOKESTATIC);
        if let Some(method) = method.filter(|method| opcode == op::INVOKESPECIAL && method.name != "<init>") {
            self.check_special(method)?;
        }
        self.spend(signature.len() / 8)?;
        let parameters: Vec<Type> =
            descriptor::parameters(signature).map(|parameter| self.types.of_descriptor(parameter)).collect();
        parameters.into_iter().rev().try_for_each(|parameter| self.pop(frame, parameter).map(drop))?;
        match method {
            None => {}
            Some(method) if method.name == "<init>" => self.construct(method, frame)?,
            Some(_) if opcode == op::INVOKESPECIAL => drop(self.pop(frame, Types::THIS)?),
            Some(method) => {
                let holder = self.class_at(method.class);
                let receiver = self.pop(frame, holder)?;
                // Arrays make `Object.clone` public.
                let clones_array = holder == Types::OBJECT && method.name == "clone" && receiver.dimensions() > 0;
                if opcode == op::INVOKEVIRTUAL && !clones_array {
                    self.check_protected(method, receiver, "data in invokevirtual")?;
                }
            }
        }
        match self.types.of_descriptor(descriptor::result(signature)) {
            Type::Top => Ok(()),
            result => self.push(frame, result),
        }
    }

    /// `invokespecial` reaches only the class itself, its superclasses and its direct interfaces.
    pub(super) fn check_special(&mut self, method: MemberRef) -> Verified {
        let (class, holder) = (self.class, self.class_at(method.class));
        let mut direct = [class.this_class, class.super_class].into_iter().chain(class.interfaces.iter().copied());
        if !direct.any(|index| class.constants.class_name(index) == class.constants.class_name(method.class)) {
            let inherited = self.types.is_assignable(Types::THIS, holder)?;
            require!(inherited, "Bad invokespecial instruction: current class isn't assignable to reference class.");
            require!(
                !method.is_interface,
                "Bad invokespecial instruction: interface method reference is in an indirect superinterface."
            );
        }
        Ok(())
    }

    fn construct(&mut self, constructor: MemberRef, frame: &mut Frame) -> Verified {
        let holder = self.class_at(constructor.class);
        let object = self.pop_if(frame, "an uninitialized object", Type::is_uninitialized)?;
        self.spend(frame.size())?;
        if let Type::Uninitialized(bci) = object {
            require!(self.class_at(self.instruction(bci.into()).constant()) == holder, "Call to wrong <init> method");
            self.check_protected(constructor, holder, "<init> method")?;
            frame.replace(object, holder);
        } else {
            require!(
                holder == Types::THIS || holder == self.class_at(self.class.super_class),
                "Bad <init> method call"
            );
            frame.replace(object, Types::THIS);
            frame.this_uninitialized = false;
        }
        Ok(())
    }

    fn check_protected(&mut self, member: MemberRef, object: Type, access: &str) -> Verified {
        let holder = self.class.constants.class_name(member.class).unwrap_or_default();
        if object == Types::THIS || !self.types.is_guarded(holder, member.name, member.descriptor) {
            return Ok(());
        }
        // Even where the verified class is an interface, a plain object doesn't pass for it here.
        let problem = format!("Bad access to protected {access}");
        require!(object != Types::OBJECT, "{problem}");
        self.expect(&problem, object, Types::THIS)
    }
}

//! Bytecode verification (JVMS 4.9 and 4.10).
//!
//! Both verifiers run the same abstract interpreter (`execute`) over the same types. They differ in where the
//! state at a branch target comes from: `checking` reads it from the `StackMapTable`, and `inference` works
//! it out by data flow. Where the specification and HotSpot differ, HotSpot is followed, since programs
//! depend on what it accepts and on which classes it loads.

mod checking;
mod execute;
mod frame;
mod inference;
mod members;
mod operands;
mod stack_map;
mod types;

use crate::bytecode::Instruction;
use crate::{ClassFile, Code, Member, access, descriptor, op};
use frame::Frame;
use types::{Type, Types};

/// The VM's handle on a loaded class. Two are equal exactly if the classes are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassId(pub usize);

/// A class could not be loaded. The [`Hierarchy`] keeps the exception.
#[derive(Debug)]
pub struct LoadFailed;

/// What the verifier asks the VM about classes. Only `load` may load one, and nothing is linked.
pub trait Hierarchy {
    /// The class that is being verified.
    fn this_class(&mut self) -> ClassId;
    /// Loads a class (never an array, nor the verified class itself) through the verified class's loader.
    fn load(&mut self, name: &str) -> Result<ClassId, LoadFailed>;
    /// With slashes, as in a class file.
    fn name(&mut self, class: ClassId) -> String;
    fn superclass(&mut self, class: ClassId) -> Option<ClassId>;
    fn is_interface(&mut self, class: ClassId) -> bool;
    /// The flags of the field or method (told apart by the descriptor) that `class` itself declares.
    fn declared_access(&mut self, class: ClassId, name: &str, descriptor: &str) -> Option<u16>;
    /// Whether `class` has the verified class's loader and package.
    fn in_same_package(&mut self, class: ClassId) -> bool;
}

#[derive(Debug, thiserror::Error)]
pub enum VerifyFailure {
    /// A `VerifyError`, with its message.
    #[error("{0}")]
    Verify(String),
    /// A `ClassFormatError`: a table of the method doesn't fit its instructions.
    #[error("{0}")]
    ClassFormat(String),
    /// [`Hierarchy::load`] failed, and its exception is the one to throw.
    #[error("a class that verification needs could not be loaded")]
    Load,
}

impl From<String> for VerifyFailure {
    fn from(message: String) -> Self {
        VerifyFailure::Verify(message)
    }
}

impl From<LoadFailed> for VerifyFailure {
    fn from(_: LoadFailed) -> Self {
        VerifyFailure::Load
    }
}

type Verified<T = ()> = Result<T, VerifyFailure>;

/// Verifies every method of a class that was parsed as untrusted.
pub fn verify(class: &ClassFile, hierarchy: &mut dyn Hierarchy) -> Result<(), VerifyFailure> {
    let mut types = Types::new(class, hierarchy);
    if class.major_version < 50 {
        return verify_methods(class, &mut types, Mode::Inference);
    }
    match verify_methods(class, &mut types, Mode::Checking) {
        Err(VerifyFailure::Verify(_) | VerifyFailure::ClassFormat(_)) if class.major_version == 50 => {
            verify_methods(class, &mut types, Mode::Inference)
        }
        result => result,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Checking,
    Inference,
}

fn verify_methods<'a>(class: &'a ClassFile<'a>, types: &mut Types<'a, '_>, mode: Mode) -> Verified {
    types.mode = mode;
    for member in &class.methods {
        let Some(code) = &member.code else { continue };
        let text = |index| class.constants.utf8(index).unwrap_or_default();
        let (name, descriptor) = (text(member.name), text(member.descriptor));
        let starts = vec![false; code.bytes.len() + 1];
        let mut method =
            Method { class, member, code, name, descriptor, mode, types, starts, bci: None, budget: BUDGET };
        let result = method.find_instructions().and_then(|()| match mode {
            Mode::Checking => method.check(),
            Mode::Inference => method.infer(),
        });
        result.map_err(|failure| method.locate(failure))?;
    }
    Ok(())
}

/// How many slots may be copied or compared for one method. Crafted code can make that number cubic in its
/// size, or exponential with subroutines; compilers' largest methods stay far below this.
const BUDGET: usize = 1 << 27;

/// The verification of one method.
struct Method<'a, 'h, 't> {
    class: &'a ClassFile<'a>,
    member: &'a Member<'a>,
    code: &'a Code<'a>,
    name: &'a str,
    descriptor: &'a str,
    mode: Mode,
    types: &'t mut Types<'a, 'h>,
    /// Whether an instruction starts at each bci.
    starts: Vec<bool>,
    /// Where a failure is reported.
    bci: Option<usize>,
    budget: usize,
}

impl<'a> Method<'a, '_, '_> {
    fn is_instruction(&self, bci: usize) -> bool {
        self.starts.get(bci) == Some(&true)
    }

    fn instruction(&self, bci: usize) -> Instruction<'a> {
        Instruction::at(self.code.bytes, bci)
    }

    fn spend(&mut self, slots: usize) -> Verified {
        self.budget = self.budget.checked_sub(slots + 1).ok_or_else(|| "Method is too complex to verify".to_owned())?;
        Ok(())
    }

    fn initial_frame(&mut self) -> Frame {
        let mut frame = Frame::default();
        if self.member.access & access::STATIC == 0 {
            frame.this_uninitialized = self.name == "<init>" && self.class.super_class != 0;
            frame.locals.push(if frame.this_uninitialized { Type::UninitializedThis } else { Types::THIS });
        }
        for parameter in descriptor::parameters(self.descriptor) {
            frame.locals.extend(self.types.of_descriptor(parameter).slots());
        }
        frame
    }

    /// Adds to a message where the failure is, in the form that HotSpot's verifier of this kind does.
    fn locate(&self, failure: VerifyFailure) -> VerifyFailure {
        let (class, name, descriptor) = (self.class.name(), self.name, self.descriptor);
        let inferred = |message: String| {
            format!("(class: {class}, method: {name} signature: {descriptor}) {}", message.replace('\n', ": "))
        };
        match failure {
            VerifyFailure::Verify(message) if self.mode == Mode::Inference => VerifyFailure::Verify(inferred(message)),
            VerifyFailure::Verify(message) => {
                let opcode = |bci: usize| op::TABLE.get(usize::from(*self.code.bytes.get(bci)?));
                let at = |bci| {
                    format!(" @{bci}: {}", opcode(bci).map_or("<illegal>".into(), |opcode| opcode.name.to_lowercase()))
                };
                let (problem, reason) = message.split_once('\n').unwrap_or((&message, ""));
                let reason = if reason.is_empty() { String::new() } else { format!("  Reason:\n    {reason}\n") };
                let at = self.bci.map_or(String::new(), at);
                VerifyFailure::Verify(format!(
                    "{problem}\nException Details:\n  Location:\n    {class}.{name}{descriptor}{at}\n{reason}"
                ))
            }
            VerifyFailure::ClassFormat(message) => {
                VerifyFailure::ClassFormat(format!("{message} in method {class}.{name}{descriptor}"))
            }
            VerifyFailure::Load => VerifyFailure::Load,
        }
    }
}

fn malformed<T>(message: impl Into<String>) -> Verified<T> {
    Err(VerifyFailure::ClassFormat(message.into()))
}

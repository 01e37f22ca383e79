//! The message of a `NullPointerException`: what failed, and what was null (JEP 358).

use std::collections::HashMap;

use rjvm_classfile::bytecode::{self, Instruction, TYPED, instructions};
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::{ConstantPool, op};
use rjvm_jit::{MethodSource, effect};

use crate::model::backtrace::Location;
use crate::model::class::Method;
use crate::model::live::Live;

/// How deep an expression is spelled out.
const MAX_DETAIL: usize = 5;

/// What is known before an instruction.
#[derive(Clone, PartialEq)]
struct State {
    /// For each operand slot, the instruction that pushed it, if only one can have.
    producers: Vec<Option<usize>>,
    /// The first 64 local variables that may have been stored to.
    written: u64,
}

struct Explainer {
    method: Live<Method>,
    source: MethodSource,
    states: HashMap<usize, State>,
}

/// `None` where the program made the exception itself.
pub fn explain(location: Location) -> Option<String> {
    let source = location.method.code.source?;
    let instruction = Instruction::at(source.code.bytes, location.bci);
    let opcode = instruction.opcode();
    let name = || source.constants.name_and_type(instruction.constant()).map_or("", |(name, _)| name);
    let element = |first: u8| match TYPED[usize::from(opcode - first)] {
        Kind::Byte => "byte/boolean",
        kind => kind.keyword(),
    };
    let action = match opcode {
        op::IALOAD..=op::SALOAD => format!("Cannot load from {} array", element(op::IALOAD)),
        op::IASTORE..=op::SASTORE => format!("Cannot store to {} array", element(op::IASTORE)),
        op::ARRAYLENGTH => "Cannot read the array length".into(),
        op::ATHROW => "Cannot throw exception".into(),
        op::MONITORENTER => "Cannot enter synchronized block".into(),
        op::MONITOREXIT => "Cannot exit synchronized block".into(),
        op::GETFIELD => format!("Cannot read field \"{}\"", name()),
        op::PUTFIELD => format!("Cannot assign field \"{}\"", name()),
        op::INVOKEVIRTUAL | op::INVOKESPECIAL | op::INVOKEINTERFACE if name() != "<init>" => {
            format!("Cannot invoke \"{}\"", spell_method(source.constants, instruction.constant())?)
        }
        _ => return None,
    };
    let explainer = Explainer { method: location.method, source, states: trace_producers(source, location.bci) };
    let depth = effect(instruction, source.constants).0 - 1;
    let cause = explainer.producer(location.bci, depth).and_then(|producer| {
        let is_call = matches!(producer.opcode(), op::INVOKEVIRTUAL..=op::INVOKEINTERFACE);
        let expression = explainer.spell(location.bci, depth, MAX_DETAIL)?;
        Some(format!(" because {}\"{expression}\" is null", if is_call { "the return value of " } else { "" }))
    });
    Some(action + &cause.unwrap_or_default())
}

fn abbreviate(name: String) -> String {
    match name.strip_prefix("java.lang.") {
        Some(short) if short.starts_with("Object") || short.starts_with("String") => short.into(),
        _ => name,
    }
}

fn spell_class(constants: &ConstantPool, index: u16) -> Option<String> {
    Some(match constants.class_name(index)? {
        name @ ("java/lang/Object" | "java/lang/String") => abbreviate(name.replace('/', ".")),
        name => name.replace('/', "."),
    })
}

fn spell_method(constants: &ConstantPool, index: u16) -> Option<String> {
    let method = constants.member(index)?;
    let parameters: Vec<_> =
        descriptor::parameters(method.descriptor).map(descriptor::source_name).map(abbreviate).collect();
    Some(format!("{}.{}({})", spell_class(constants, method.class)?, method.name, parameters.join(", ")))
}

/// Passes over the code until the state before `goal` is known.
fn trace_producers(source: MethodSource, goal: usize) -> HashMap<usize, State> {
    let handlers = source.code.handlers.iter().map(|handler| usize::from(handler.handler));
    let mut states: HashMap<_, _> = handlers.map(|bci| (bci, State { producers: vec![None], written: 0 })).collect();
    states.insert(0, State { producers: Vec::new(), written: 0 });
    loop {
        let known = states.len();
        for instruction in instructions(source.code.bytes) {
            let Some(mut state) = states.get(&instruction.bci).cloned() else { continue };
            if instruction.bci == goal {
                return states;
            }
            let (opcode, stack) = (instruction.opcode(), &mut state.producers);
            if let Some((taken, order)) = bytecode::shuffle(opcode) {
                let taken = stack.split_off(stack.len() - taken);
                stack.extend(order.iter().map(|&index| taken[index]));
            } else if matches!(opcode, op::JSR | op::JSR_W) {
                stack.push(None);
            } else if opcode != op::CHECKCAST {
                let (popped, pushed) = effect(instruction, source.constants);
                stack.truncate(stack.len() - popped);
                stack.extend(std::iter::repeat_n(Some(instruction.bci), pushed.slots()));
            }
            for slot in bytecode::stored_kind(opcode)
                .into_iter()
                .flat_map(|kind| instruction.local()..instruction.local() + kind.slots())
            {
                state.written |= 1u64.checked_shl(slot as u32).unwrap_or(0);
            }
            for target in instruction.targets().chain(instruction.falls_through().then(|| instruction.next_bci())) {
                let merged = states.entry(target).or_insert_with(|| state.clone());
                merged.written |= state.written;
                merged
                    .producers
                    .iter_mut()
                    .zip(&state.producers)
                    .for_each(|(ours, theirs)| *ours = ours.filter(|_| ours == theirs));
            }
        }
        if states.len() == known {
            return states;
        }
    }
}

impl Explainer {
    /// The instruction that pushed the operand `depth` slots below the top, as seen before `bci`.
    fn producer(&self, bci: usize, depth: usize) -> Option<Instruction<'static>> {
        let producer = (*self.states.get(&bci)?.producers.iter().nth_back(depth)?)?;
        Some(Instruction::at(self.source.code.bytes, producer))
    }

    fn spell(&self, bci: usize, depth: usize, detail: usize) -> Option<String> {
        let (producer, constants) = (self.producer(bci, depth).filter(|_| detail > 0)?, self.source.constants);
        let field = || constants.member(producer.constant());
        Some(match producer.opcode() {
            op::ACONST_NULL => "null".into(),
            opcode @ op::ICONST_M1..=op::ICONST_5 => (i32::from(opcode) - i32::from(op::ICONST_0)).to_string(),
            op::BIPUSH => (producer.u8_at(1) as i8).to_string(),
            op::SIPUSH => (producer.u16_at(1) as i16).to_string(),
            op::IALOAD | op::AALOAD => {
                let array = self.spell(producer.bci, 1, detail - 1).unwrap_or("<array>".into());
                format!("{array}[{}]", self.spell(producer.bci, 0, detail).unwrap_or("...".into()))
            }
            op::GETSTATIC => format!("{}.{}", spell_class(constants, field()?.class)?, field()?.name),
            op::GETFIELD => {
                self.spell(producer.bci, 0, detail - 1).map_or(String::new(), |object| object + ".") + field()?.name
            }
            op::INVOKEVIRTUAL..=op::INVOKEINTERFACE => spell_method(constants, producer.constant())?,
            opcode if matches!(bytecode::loaded_kind(opcode), Some(Kind::Int | Kind::Reference)) => {
                self.spell_local(producer, bci)
            }
            _ => return None,
        })
    }

    fn spell_local(&self, load: Instruction, used_at: usize) -> String {
        let (slot, code) = (load.local(), &self.method.code);
        if let Some(name) = self.source.code.local_name(self.source.constants, slot, load.bci) {
            return name.into();
        }
        let is_unchanged = slot < 64 && self.states[&used_at].written >> slot & 1 == 0;
        match code
            .arguments()
            .position(|(at, _)| at == slot)
            .filter(|_| is_unchanged)
            .map(|at| at + usize::from(code.is_static()))
        {
            Some(0) => "this".into(),
            Some(number) => format!("<parameter{number}>"),
            None => format!("<local{slot}>"),
        }
    }
}

//! Which methods the baseline compiler inlines: short, straight ones that can neither throw nor
//! stop, such as accessors and plain constructors. No one can ever see that they have no frame.

use rjvm_classfile::bytecode::{self, Instruction, instructions};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{access, op};

use crate::reference_map::effect;
use crate::{Intrinsic, MethodCode};

const MAX_LENGTH: usize = 48;

pub(crate) struct Inlinable {
    /// Whether it starts by running `Object.<init>`, which is left out of `body`.
    pub initializes_object: bool,
    /// Up to and including the return.
    pub body: Vec<Instruction<'static>>,
    /// The method, and the constructors that it calls.
    pub methods: Vec<&'static MethodCode>,
}

pub(crate) fn inlinable(method: &'static MethodCode) -> Option<Inlinable> {
    let source = method.source.filter(|_| !method.is_replaced())?;
    let code = source.code.bytes;
    if code.len() > MAX_LENGTH || method.access & access::SYNCHRONIZED != 0 || method.leaf.is_some() {
        return None;
    }
    let mut initializes_object = method.intrinsic == Some(Intrinsic::ObjectInit);
    let mut body: Vec<_> = instructions(code).collect();
    let mut methods = vec![method];
    if let [op::ALOAD_0, op::INVOKESPECIAL, ..] = code
        && source.constants.member(body[1].constant())?.name == "<init>"
    {
        let (_, constructor) = method.link(body[1]).call(op::INVOKESPECIAL)?;
        if std::ptr::eq(constructor.holder, method.holder) || constructor.argument_slots != 1 {
            return None;
        }
        let inner = inlinable(constructor).filter(|inner| inner.initializes_object && inner.body.len() == 1)?;
        methods.extend(inner.methods);
        initializes_object = true;
        body.drain(..2);
    }
    // For each operand slot, whether it holds `this`, which the caller has checked for null.
    let mut is_this: Vec<bool> = Vec::new();
    for (index, &instruction) in body.iter().enumerate() {
        let opcode = instruction.opcode();
        let is_linked = || method.link(instruction).is_ready(opcode);
        let is_safe = match opcode {
            op::IRETURN..=op::RETURN => {
                body.truncate(index + 1);
                return Some(Inlinable { initializes_object, body, methods });
            }
            op::IDIV | op::LDIV | op::IREM..=op::DREM => false,
            op::LDC..=op::LDC2_W | op::GETSTATIC | op::GETFIELD | op::PUTFIELD => is_linked(),
            op::ACONST_NULL..=op::SIPUSH | op::IADD..=op::LXOR | op::I2L..=op::I2S => true,
            _ => bytecode::loaded_kind(opcode).is_some(),
        };
        if !is_safe {
            return None;
        }
        let (popped, pushed) = effect(instruction, source.constants);
        let operands = is_this.split_off(is_this.len().checked_sub(popped)?);
        if matches!(opcode, op::GETFIELD | op::PUTFIELD) && !operands[0] {
            return None;
        }
        let loads_this = opcode == op::ALOAD_0 && !method.is_static() && pushed == Kind::Reference;
        is_this.extend(std::iter::repeat_n(loads_this, pushed.slots()));
    }
    None
}

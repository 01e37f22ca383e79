//! Templates for [`Intrinsic`]s.

use rjvm_classfile::descriptor::Kind;

use super::assembler::*;
use super::emitter::Emitter;
use super::offsets::*;
use super::operands::Value;
use crate::Intrinsic;

impl Emitter<'_> {
    /// Replaces the arguments from `base` up with the result. A receiver is known not to be null.
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, base: usize, result: Kind) {
        let value = match intrinsic {
            Intrinsic::ObjectInit => unreachable!("it has bytecode, and is inlined as that"),
            Intrinsic::Fence { is_full } => {
                if is_full {
                    self.a.fence();
                }
                None
            }
            Intrinsic::GetClass => {
                let register = self.pop_owned(Kind::Reference);
                self.a.load_class(RAX, register);
                x64!(self.a; mov Rd(register), [rax + MIRROR]);
                Some(Value::Register(register))
            }
            Intrinsic::CurrentThread => {
                let register = self.free_register();
                x64!(self.a; mov Rd(register), [r15 + THREAD_OBJECT]);
                Some(Value::Register(register))
            }
            Intrinsic::Reinterpret => {
                let register = self.pop_owned(result);
                if result == Kind::Int {
                    x64!(self.a; mov Rd(register), Rd(register));
                }
                Some(Value::Register(register))
            }
            Intrinsic::SquareRoot => {
                let vector = self.pop_owned_vector(result);
                x64!(self.a; sqrtsd Rx(vector), Rx(vector));
                Some(Value::Vector(vector))
            }
            Intrinsic::Min | Intrinsic::Max | Intrinsic::MultiplyHigh => {
                let right = self.pop(result);
                let (left, right) = (self.pop_owned(result), self.in_register_or(right, RAX));
                match intrinsic {
                    Intrinsic::Min => x64!(self.a; cmp Rd(left), Rd(right); cmovg Rd(left), Rd(right)),
                    Intrinsic::Max => x64!(self.a; cmp Rd(left), Rd(right); cmovl Rd(left), Rd(right)),
                    _ => x64!(self.a; mov rax, Rq(right); imul Rq(left); mov Rq(left), rdx),
                }
                Some(Value::Register(left))
            }
            Intrinsic::BitCount(kind) | Intrinsic::LeadingZeros(kind) | Intrinsic::TrailingZeros(kind) => {
                let register = self.pop_owned(kind);
                match (intrinsic, kind) {
                    (Intrinsic::BitCount(_), _) => x64!(self.a; popcnt Rq(register), Rq(register)),
                    (Intrinsic::LeadingZeros(_), Kind::Long) => x64!(self.a; lzcnt Rq(register), Rq(register)),
                    (Intrinsic::LeadingZeros(_), _) => x64!(self.a; lzcnt Rd(register), Rd(register)),
                    (_, Kind::Long) => x64!(self.a; tzcnt Rq(register), Rq(register)),
                    _ => x64!(self.a; tzcnt Rd(register), Rd(register)),
                }
                Some(Value::Register(register))
            }
            Intrinsic::Load(kind) => {
                let (address, register) = (self.pop_unsafe_address(), self.free_register());
                self.a.load(kind, register, address);
                if kind == Kind::Boolean {
                    x64!(self.a; test Rd(register), Rd(register); setnz Rb(register));
                }
                Some(Value::Register(register))
            }
            Intrinsic::Store { kind, is_volatile } => {
                let value = self.pop(kind);
                let address = self.pop_unsafe_address();
                self.store_value(kind, address, value);
                if is_volatile {
                    self.a.fence();
                }
                None
            }
            Intrinsic::GetAndAdd(kind) => {
                let register = self.pop_owned(kind);
                self.pop_unsafe_address();
                match kind {
                    Kind::Long => x64!(self.a; lock xadd [r8], Rq(register)),
                    _ => x64!(self.a; lock xadd [r8], Rd(register)),
                }
                Some(Value::Register(register))
            }
            Intrinsic::CompareAndSet(kind) | Intrinsic::CompareAndExchange(kind) => {
                let (new, expected) = (self.pop(kind), self.pop(kind));
                let address = self.pop_unsafe_address();
                self.load_into(RAX, expected);
                match (self.in_register_or(new, RDX), kind) {
                    (new, Kind::Long) => x64!(self.a; lock cmpxchg [r8], Rq(new)),
                    (new, _) => x64!(self.a; lock cmpxchg [r8], Rd(new)),
                }
                if result == Kind::Boolean {
                    x64!(self.a; setz al; movzx eax, al);
                }
                if kind == Kind::Reference {
                    self.a.mark_card(address);
                }
                self.stack.truncate(base);
                self.reserved.clear();
                return self.push_from(result, RAX);
            }
        };
        self.stack.truncate(base);
        value.into_iter().for_each(|value| self.push(result, value));
    }

    /// Pops an offset and an object. Null decodes to zero, which makes the offset an address.
    fn pop_unsafe_address(&mut self) -> Address {
        let (offset, object) = (self.pop(Kind::Long), self.pop(Kind::Reference));
        let (offset, object) = (self.in_register_or(offset, RCX), self.in_register_or(object, R8));
        self.a.decode(R8, object);
        x64!(self.a; add r8, Rq(offset));
        Address(R8, 0)
    }
}

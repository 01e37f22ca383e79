//! [`Intrinsic`]s in optimized code.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Value, types};
use rjvm_classfile::descriptor::Kind;

use super::objects::{FIXED, stored_type};
use super::state::{Builder, Facts, Operand, machine_type};
use crate::x64::offsets::{MIRROR, NEEDS_FINALIZER, THREAD_OBJECT};
use crate::{Intrinsic, SlowPath};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

impl Builder<'_> {
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, slots: usize, result: Kind) {
        let operands: Vec<_> = self.pop_arguments(slots).into_iter().flatten().collect();
        let values: Vec<_> = operands.iter().copied().map(Operand::value).collect();
        let value = match intrinsic {
            Intrinsic::ObjectInit => return self.register_finalizer(operands[0]),
            Intrinsic::Fence { is_full: true } => {
                self.b.ins().fence();
                return;
            }
            Intrinsic::Fence { is_full: false } => return self.order_accesses(),
            Intrinsic::GetClass => {
                let class = self.class_of(values[0]);
                let mirror = self.b.ins().uload32(FLAGS, class, MIRROR);
                return self.push_known(result, mirror, Facts::NON_NULL);
            }
            Intrinsic::CurrentThread => {
                let thread = self.b.ins().get_pinned_reg(types::I64);
                self.b.ins().uload32(FLAGS, thread, THREAD_OBJECT)
            }
            Intrinsic::Reinterpret => self.bitcast(machine_type(result), values[0]),
            Intrinsic::SquareRoot => self.b.ins().sqrt(values[0]),
            Intrinsic::Min => self.b.ins().smin(values[0], values[1]),
            Intrinsic::Max => self.b.ins().smax(values[0], values[1]),
            Intrinsic::MultiplyHigh => self.b.ins().smulhi(values[0], values[1]),
            Intrinsic::BitCount(kind) | Intrinsic::LeadingZeros(kind) | Intrinsic::TrailingZeros(kind) => {
                let count = match intrinsic {
                    Intrinsic::BitCount(_) => self.b.ins().popcnt(values[0]),
                    Intrinsic::LeadingZeros(_) => self.b.ins().clz(values[0]),
                    _ => self.b.ins().ctz(values[0]),
                };
                if kind == Kind::Long { self.b.ins().ireduce(types::I32, count) } else { count }
            }
            Intrinsic::Load(kind) => {
                let address = self.unsafe_address(&values);
                let value = self.load(kind, address, 0, true);
                let is_set = (kind == Kind::Boolean).then(|| self.is(IntCC::NotEqual, value, 0));
                is_set.map_or(value, |is_set| self.b.ins().uextend(types::I32, is_set))
            }
            Intrinsic::Store { kind, is_volatile } => {
                let address = self.unsafe_address(&values);
                // It may be a release or an opaque store, which must neither be dropped nor merged.
                self.order_accesses();
                self.store(kind, address, 0, values[3], is_volatile);
                return self.order_accesses();
            }
            Intrinsic::GetAndAdd(kind) => {
                let address = self.unsafe_address(&values);
                self.b.ins().atomic_rmw(stored_type(kind), FLAGS, AtomicRmwOp::Add, address, values[3])
            }
            Intrinsic::CompareAndSet(kind) | Intrinsic::CompareAndExchange(kind) => {
                let (address, [expected, new]) =
                    (self.unsafe_address(&values), [3, 4].map(|index| self.shrink(kind, values[index])));
                let found = self.b.ins().atomic_cas(FLAGS, address, expected, new);
                if kind == Kind::Reference {
                    self.mark_card(address);
                }
                match result {
                    Kind::Boolean => {
                        let was_set = self.b.ins().icmp(IntCC::Equal, found, expected);
                        self.widen(result, was_set)
                    }
                    _ => self.widen(kind, found),
                }
            }
        };
        self.push(result, value);
    }

    /// Keeps Cranelift from merging accesses across this point. The processor keeps their order anyway.
    fn order_accesses(&mut self) {
        let thread = self.b.ins().get_pinned_reg(types::I64);
        self.b.ins().atomic_load(types::I64, FLAGS, thread);
    }

    /// From the arguments of a method of `Unsafe`: itself, an object or null, and an offset.
    fn unsafe_address(&mut self, values: &[Value]) -> Value {
        let base = self.decode(values[1]);
        self.b.ins().iadd(base, values[2])
    }

    fn register_finalizer(&mut self, object: Operand) {
        if object.facts.is_exact && object.facts.class.is_some_and(|class| !class.needs_finalizer) {
            return;
        }
        let class = self.class_of(object.value());
        let flag = self.b.ins().load(types::I8, FIXED, class, NEEDS_FINALIZER);
        let is_plain = self.is(IntCC::Equal, flag, 0);
        self.unless(is_plain, |this| _ = this.slow_path(SlowPath::RegisterFinalizer, &[object.value()]));
    }
}

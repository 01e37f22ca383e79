//! Walking a method's blocks: its entry, branches, loops, and the dispatch on each opcode.

use std::collections::HashMap;
use std::rc::Rc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use cranelift_frontend::Switch;
use rjvm_classfile::bytecode::{self, Instruction, TYPED};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{access, op};

use super::analysis::Analysis;
use super::state::{Builder, Edge, Facts, LOCK, LoopHead};
use super::{Built, GaveUp};
use crate::optimized::Purpose;
use crate::profile::Profile;
use crate::x64::offsets::{IMAGE, POLL_LIMIT};
use crate::{MethodCode, SlowPath};

/// In the order of the `if` opcodes.
const CONDITIONS: [IntCC; 6] = {
    use IntCC::*;
    [Equal, NotEqual, SignedLessThan, SignedGreaterThanOrEqual, SignedGreaterThan, SignedLessThanOrEqual]
};
/// A block that runs less often than its method by this factor goes out of line.
const COLD: u32 = 200;

/// Whether control goes on to the next instruction.
pub type Continues = bool;

/// The ways that lead on from the blocks of one activation.
#[derive(Default)]
struct Walk {
    ahead: HashMap<usize, Vec<Edge>>,
    loops: HashMap<usize, LoopHead>,
    /// With the activation popped, and its result pushed.
    returns: Vec<Edge>,
}

impl Builder<'_> {
    /// Builds the whole function.
    pub fn method(&mut self, method: &'static MethodCode, loop_head: Option<usize>) -> Built {
        let analysis = Rc::new(
            method
                .source
                .filter(|_| !method.needs_own_frame)
                .and_then(|source| Analysis::new(source.code))
                .ok_or(GaveUp)?,
        );
        let entry = self.new_block(false);
        self.b.append_block_params_for_function_params(entry);
        self.b.switch_to_block(entry);
        self.begin_activation(method, analysis.clone());
        let (parameters, flags) = (self.b.block_params(entry).to_vec(), MemFlagsData::trusted());
        let incoming: Vec<_> = match loop_head {
            None => {
                let slot = |this: &mut Self, slot: usize| match parameters.get(2 + slot) {
                    Some(&register) => register,
                    None => this.b.ins().load(types::I64, flags, parameters[1], -8 * slot as i32),
                };
                method.arguments().map(|(index, kind)| (1 + index, kind, slot(self, index))).collect()
            }
            Some(bci) => {
                let thread = self.b.ins().get_pinned_reg(types::I64);
                let image = self.b.ins().load(types::I64, flags, thread, IMAGE);
                let lock = (method.access & access::SYNCHRONIZED != 0).then_some((LOCK, Kind::Reference));
                let live = (0..method.max_locals as usize)
                    .filter_map(|local| Some((1 + local, analysis.live_kind(bci, local)?)));
                let load = |(position, kind)| {
                    (position, kind, self.b.ins().load(types::I64, flags, image, 8 * position as i32))
                };
                lock.into_iter().chain(live).map(load).collect()
            }
        };
        for (position, kind, bits) in incoming {
            let is_this = position == 1 && !method.is_static() && loop_head.is_none();
            let facts = if is_this {
                Facts { is_non_null: true, class: Some(method.holder), is_exact: method.holder.is_final }
            } else {
                Facts::default()
            };
            let value = self.decode_slot(kind, bits);
            self.top().slots[position] = Some(self.operand(kind, value, facts));
        }
        if loop_head.is_none() {
            self.poll();
        }
        self.activation(loop_head).map(drop)
    }

    fn poll(&mut self) {
        let thread = self.b.ins().get_pinned_reg(types::I64);
        let address = self.b.ins().iadd_imm_s(thread, i64::from(POLL_LIMIT));
        let limit = self.b.ins().atomic_load(types::I64, MemFlagsData::trusted(), address);
        let pointer = self.b.ins().get_stack_pointer(types::I64);
        let is_clear = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, pointer, limit);
        self.unless(is_clear, |this| _ = this.slow_path(SlowPath::Poll, &[]));
    }

    /// Builds the innermost activation from its start, or from a loop's head. Returns its ways out.
    pub fn activation(&mut self, loop_head: Option<usize>) -> Built<Vec<Edge>> {
        let (method, analysis) = (self.top().method, self.top().analysis.clone());
        let profile = Profile::of(method);
        if loop_head.is_none() && method.access & access::SYNCHRONIZED != 0 {
            self.lock_method();
        }
        let (start, mut walk) = (loop_head.unwrap_or(0), Walk::default());
        self.top().bci = Some(start);
        let first = self.suspend();
        walk.ahead.insert(start, vec![first]);
        let order = analysis.order(start);
        for &bci in &order.blocks {
            let Some(edges) = walk.ahead.remove(&bci) else { continue };
            let count = profile.map(|profile| profile.count(bci));
            self.merge(edges, profile.is_some_and(|profile| profile.count(bci) < profile.count(0) / COLD));
            if let Some(stored) = order.stored_in_loop[bci] {
                walk.loops.insert(bci, self.begin_loop(stored)?);
                self.poll();
            }
            if self.engine.tiers.deoptimizes_a_lot {
                self.leave_now_and_then();
            }
            let mut last = None;
            for instruction in analysis.block(bci) {
                self.top().bci = Some(instruction.bci);
                last = self.instruction(instruction, count, &mut walk)?.then_some(instruction);
                if last.is_none() {
                    break;
                }
            }
            last.into_iter().try_for_each(|last| self.go_to(last.next_bci(), &mut walk))?;
        }
        // An edge to a block that was passed over comes from a loop with more than one way in.
        if walk.ahead.is_empty() { Ok(walk.returns) } else { Err(GaveUp) }
    }

    /// For testing: unpacks the frame at about one block in sixty.
    fn leave_now_and_then(&mut self) {
        static COUNTER: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let (address, one) = (self.word(COUNTER.as_ptr() as usize), self.word(1));
        let count = self.b.ins().atomic_rmw(
            types::I64,
            MemFlagsData::trusted(),
            cranelift_codegen::ir::AtomicRmwOp::Add,
            address,
            one,
        );
        let stays = self.b.ins().urem_imm_u(count, 61);
        self.guard(stays, Purpose::Throws);
    }

    fn has_never_run(&mut self, bci: usize) -> bool {
        self.prunes && Profile::of(self.top().method).is_some_and(|profile| profile.count(bci) == 0)
    }

    /// Ends the current block with a way to the block at `bci`.
    fn go_to(&mut self, bci: usize, walk: &mut Walk) -> Built {
        self.top().bci = Some(bci);
        match walk.loops.get(&bci) {
            Some(head) => return self.repeat_loop(head),
            None if self.has_never_run(bci) => self.leave(Purpose::WrongGuess),
            None => walk.ahead.entry(bci).or_default().push(self.suspend()),
        }
        Ok(())
    }

    fn branch(&mut self, instruction: Instruction, walk: &mut Walk) -> Built {
        let opcode = instruction.opcode();
        let (first, kind, is_binary) = match opcode {
            op::IFEQ..=op::IFLE => (op::IFEQ, Kind::Int, false),
            op::IF_ICMPEQ..=op::IF_ICMPLE => (op::IF_ICMPEQ, Kind::Int, true),
            op::IF_ACMPEQ | op::IF_ACMPNE => (op::IF_ACMPEQ, Kind::Reference, true),
            _ => (op::IFNULL, Kind::Reference, false),
        };
        let condition = CONDITIONS[usize::from(opcode - first)];
        let right = if is_binary { self.pop(kind) } else { self.zero(kind) };
        let left = self.pop_operand(kind);
        let ways = [instruction.target().expect("a branch"), instruction.next_bci()];
        let is_null_test = first == op::IFNULL;
        let order = match self.constant(left.value()).zip(self.constant(right)) {
            Some((left, right)) => Some((left as i32).cmp(&(right as i32))),
            None => (is_null_test && left.facts.is_non_null).then_some(std::cmp::Ordering::Greater),
        };
        if let Some(order) = order {
            let is_taken = [order.is_eq(), order.is_ne(), order.is_lt(), order.is_ge(), order.is_gt(), order.is_le()]
                [usize::from(opcode - first)];
            return self.go_to(ways[usize::from(!is_taken)], walk);
        }
        let is_taken = self
            .fused_comparison(condition, left.value())
            .filter(|_| !is_binary)
            .unwrap_or_else(|| self.b.ins().icmp(condition, left.value(), right));
        let otherwise = self.fork(is_taken, false);
        for (edge, way) in [None, Some(otherwise)].into_iter().zip(ways) {
            let is_taken = edge.map(|edge| self.enter(edge)).is_none();
            if is_null_test && is_taken == (opcode == op::IFNONNULL) {
                self.learn(left, |facts| facts.is_non_null = true);
            }
            self.go_to(way, walk)?;
        }
        Ok(())
    }

    fn switch(&mut self, instruction: Instruction, walk: &mut Walk) -> Built {
        let (key, (default, cases)) = (self.pop(Kind::Int), instruction.switch().expect("a switch"));
        let (mut table, mut edges) = (Switch::new(), std::collections::BTreeMap::new());
        let mut block_for =
            |this: &mut Self, target: usize| edges.entry(target).or_insert_with(|| this.new_edge(false)).0;
        for (key, target) in cases.into_iter().filter(|case| case.1 != default) {
            table.set_entry((key as u32).into(), block_for(self, target));
        }
        let otherwise = block_for(self, default);
        table.emit(&mut self.b, key, otherwise);
        edges.into_iter().try_for_each(|(target, (_, edge))| {
            self.enter(edge);
            self.go_to(target, walk)
        })
    }

    fn return_value(&mut self, walk: &mut Walk) {
        if self.top().slots[LOCK].is_some() {
            self.unlock_method();
        }
        let kind = self.top().method.result;
        let result = (kind != Kind::Void).then(|| match self.pop_operand(kind) {
            whole if kind.size() >= 4 => whole,
            int => {
                let narrowed = self.narrow(kind, int.value());
                self.operand(kind, narrowed, Facts::default())
            }
        });
        self.state.pop();
        if self.state.is_empty() {
            let bits: Value = match result {
                Some(result) => self.encode_slot(result.kind, result.value()),
                None => self.word(0),
            };
            self.b.ins().return_(&[bits]);
        } else {
            result.into_iter().for_each(|result| self.push_operand(result));
            walk.returns.push(self.suspend());
        }
    }

    /// `count` is how often the instruction's block has run.
    fn instruction(
        &mut self,
        instruction: Instruction<'static>,
        count: Option<u32>,
        walk: &mut Walk,
    ) -> Built<Continues> {
        let opcode = instruction.opcode();
        let needs_link = matches!(opcode, op::GETSTATIC..=op::NEW | op::ANEWARRAY | op::MULTIANEWARRAY);
        if needs_link && !self.top().method.link(instruction).is_ready(opcode) {
            return self.leave_unresolved();
        }
        match opcode {
            op::NOP => {}
            op::ACONST_NULL..=op::SIPUSH => self.literal(instruction),
            op::LDC..=op::LDC2_W => return self.load_constant(instruction),
            op::ILOAD..=op::ALOAD_3 => {
                self.copy(1 + instruction.local()).map(|operand| self.push_operand(operand)).ok_or(GaveUp)?
            }
            op::ISTORE..=op::ASTORE_3 => {
                let operand = self.pop_operand(bytecode::stored_kind(opcode).expect("a store"));
                self.top().slots[1 + instruction.local()..][..operand.kind.slots()].fill(None);
                self.top().slots[1 + instruction.local()] = Some(operand);
            }
            op::IINC => {
                let (old, step) =
                    (self.copy(1 + instruction.local()).ok_or(GaveUp)?, self.int(instruction.increment()));
                let sum = self.b.ins().iadd(old.value(), step);
                self.top().slots[1 + instruction.local()] = Some(self.operand(Kind::Int, sum, Facts::default()));
            }
            op::POP..=op::SWAP => {
                let (taken, order) = bytecode::shuffle(opcode).expect("a shuffle");
                let base = self.top().slots.len() - taken;
                let copies: Vec<_> = order.iter().map(|&source| self.copy(base + source)).collect();
                self.top().slots.splice(base.., copies);
            }
            op::IALOAD..=op::SALOAD => self.load_element(TYPED[usize::from(opcode - op::IALOAD)]),
            op::IASTORE..=op::SASTORE => self.store_element(TYPED[usize::from(opcode - op::IASTORE)]),
            op::IADD..=op::LXOR => self.arithmetic(opcode),
            op::I2L..=op::I2S => self.convert(opcode),
            op::LCMP..=op::DCMPG => self.compare(opcode),
            op::GETSTATIC..=op::PUTFIELD => self.access_field(instruction),
            op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => return self.invoke(instruction, count),
            op::NEW..=op::ANEWARRAY | op::MULTIANEWARRAY => self.allocate(instruction),
            op::ARRAYLENGTH => {
                let array = self.non_null(1);
                let length = self.length(array);
                self.drop_slots(1);
                self.push(Kind::Int, length);
            }
            op::CHECKCAST | op::INSTANCEOF => self.check_type(instruction),
            op::MONITORENTER | op::MONITOREXIT => {
                let object = self.non_null(1);
                self.drop_slots(1);
                self.monitor(opcode == op::MONITORENTER, object);
            }
            _ => return self.end_block(instruction, walk).map(|()| false),
        }
        Ok(true)
    }

    fn end_block(&mut self, instruction: Instruction, walk: &mut Walk) -> Built {
        match instruction.opcode() {
            op::IFEQ..=op::IF_ACMPNE | op::IFNULL | op::IFNONNULL => self.branch(instruction, walk)?,
            op::GOTO | op::GOTO_W => self.go_to(instruction.target().expect("a branch"), walk)?,
            op::TABLESWITCH | op::LOOKUPSWITCH => self.switch(instruction, walk)?,
            op::IRETURN..=op::RETURN => self.return_value(walk),
            op::ATHROW => {
                let exception = self.non_null(1);
                self.drop_slots(1);
                self.slow_path(SlowPath::Throw, &[exception]);
                self.unreachable();
            }
            _ => return Err(GaveUp),
        }
        Ok(())
    }

    /// Leaves an instruction that has not been resolved to the interpreter. If that has been tried,
    /// its class is being initialized or is missing, and compiling again would gain nothing.
    pub fn leave_unresolved(&mut self) -> Built<Continues> {
        let (method, bci) = (self.top().method, self.top().bci.unwrap_or(0));
        let was_tried = Profile::of(method).is_some_and(|profile| profile.has_failed(bci));
        self.leave(if was_tried { Purpose::Throws } else { Purpose::WrongGuess });
        if was_tried && self.state.len() == 1 { Err(GaveUp) } else { Ok(false) }
    }
}

//! The calling conventions: Java's, C's, and that of the stubs that preserve every register.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, Signature, Value, types};
use cranelift_codegen::isa::CallConv;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::memory::low_address;

use super::{FLAGS, Lowerer, machine_type};
use crate::optimizer::graph::{self, Id};
use crate::x64::offsets::{ENTRY, IMAGE, POLL_LIMIT, SHIM_RESULT};
use crate::{MethodCode, SlowPath};

const IN_REGISTERS: usize = 4;

/// The method, the address of the slots, and the slots in registers.
const WORD_PARAMETERS: usize = 2 + IN_REGISTERS;

/// Winch's convention preserves no register, as the Java convention requires.
fn signature(parameters: impl Iterator<Item = ir::Type>, result: Kind) -> Signature {
    let result = if result.is_floating() { machine_type(result) } else { types::I64 };
    Signature {
        params: parameters.map(AbiParam::new).collect(),
        returns: vec![AbiParam::new(result)],
        call_conv: CallConv::Winch,
    }
}

/// That of a method's own code.
pub fn signature_of(method: &MethodCode) -> Signature {
    let mut vectors = [types::F64; IN_REGISTERS];
    for (slot, _) in method.arguments().filter(|&(slot, kind)| slot < IN_REGISTERS && kind == Kind::Float) {
        vectors[slot] = types::F32;
    }
    signature([types::I64; WORD_PARAMETERS].into_iter().chain(vectors), method.result)
}

impl Lowerer<'_, '_> {
    pub fn value_of_slot(&mut self, kind: Kind, bits: Value) -> Value {
        match kind {
            Kind::Reference => self.decode(bits),
            Kind::Long => bits,
            Kind::Double => self.bitcast(types::F64, bits),
            _ => {
                let low = self.ins().ireduce(types::I32, bits);
                if kind == Kind::Float { self.bitcast(types::F32, low) } else { low }
            }
        }
    }

    pub fn slot_of(&mut self, id: Id) -> Value {
        let kind = self.graph[id].kind;
        if let Some(bits) = self.graph.integer(id) {
            return self.word(if kind == Kind::Int { bits as u32 as usize } else { bits as usize });
        }
        let value = self.value(id);
        let bits = match kind {
            Kind::Reference => return self.encode(value),
            Kind::Float | Kind::Double => self.bitcast(machine_type(kind).as_int(), value),
            _ => value,
        };
        if kind.slots() == 1 { self.ins().uextend(types::I64, bits) } else { bits }
    }

    /// What the frame's position holds when the code is entered.
    pub fn incoming(&mut self, position: usize, kind: Kind) -> Value {
        let entry = self.cursor.func.layout.entry_block().expect("the entry comes first");
        let registers = self.cursor.func.dfg.block_params(entry).to_vec();
        let (registers, vectors) = registers.split_at(WORD_PARAMETERS);
        let bits = match registers.get(1 + position) {
            _ if self.enters_loop => {
                let thread = self.thread();
                let image = self.ins().load(types::I64, FLAGS, thread, IMAGE);
                self.ins().load(types::I64, FLAGS, image, 8 * position as i32)
            }
            Some(_) if kind.is_floating() => return vectors[position - 1],
            Some(&register) => register,
            None => self.ins().load(types::I64, FLAGS, registers[1], -8 * (position as i32 - 1)),
        };
        self.value_of_slot(kind, bits)
    }

    fn call_with(&mut self, signature: Signature, target: Value, arguments: &[Value]) -> Vec<Value> {
        let signature = self.cursor.func.import_signature(signature);
        let call = self.ins().call_indirect(signature, target, arguments);
        self.cursor.func.dfg.inst_results(call).to_vec()
    }

    /// Calls a function that reaches no safepoint.
    pub fn call_c(&mut self, function: usize, arguments: &[Value], results: &[ir::Type]) -> Vec<Value> {
        let params =
            arguments.iter().map(|&argument| AbiParam::new(self.cursor.func.dfg.value_type(argument))).collect();
        let (returns, target) = (results.iter().copied().map(AbiParam::new).collect(), self.word(function));
        self.call_with(Signature { params, returns, call_conv: CallConv::SystemV }, target, arguments)
    }

    /// A call that spoiled registers would have the values of a loop kept in memory for its sake.
    pub fn call_preserving(&mut self, stub: Value, operands: &[Value]) {
        let params = vec![AbiParam::new(types::I64); operands.len()];
        self.call_with(Signature { params, returns: Vec::new(), call_conv: CallConv::PreserveAll }, stub, operands);
    }

    pub fn shim_result(&mut self) -> Value {
        let thread = self.thread();
        self.ins().load(types::I64, FLAGS, thread, SHIM_RESULT)
    }

    /// Asks a stub that reaches no safepoint.
    pub fn ask(&mut self, stub: usize, first: Value, second: Value) -> Value {
        let stub = self.word(stub);
        self.call_preserving(stub, &[first, second]);
        self.shim_result()
    }

    /// One entry for each slot.
    pub fn slots_of(&mut self, arguments: &[Id]) -> Vec<Option<Value>> {
        let slots = |&id: &Id| [Some(self.slot_of(id)), None].into_iter().take(self.graph[id].kind.slots());
        arguments.iter().flat_map(slots).collect()
    }

    /// Stores the slots from `first` on as the convention lays them out, and returns the address of slot 0.
    pub fn pass_in_memory(&mut self, slots: &[Option<Value>], first: usize) -> Value {
        // Whoever calls with all in memory reads a word for each register.
        let (count, outgoing) = (slots.len().max(IN_REGISTERS), self.outgoing);
        let size = &mut self.cursor.func.sized_stack_slots[outgoing].size;
        *size = (*size).max(8 * count as u32);
        let offset = |index: usize| 8 * (count - 1 - index) as i32;
        for (index, bits) in slots.iter().enumerate().skip(first).filter_map(|(index, slot)| Some((index, (*slot)?))) {
            self.ins().stack_store(types::I64, bits, outgoing, offset(index));
        }
        self.ins().stack_addr(types::I64, outgoing, offset(0))
    }

    /// The registers of the Java convention.
    fn registers(&mut self, first: Value, slots: &[Option<Value>]) -> Vec<Value> {
        let rest = if slots.len() > IN_REGISTERS { self.pass_in_memory(slots, IN_REGISTERS) } else { first };
        let used = slots.iter().take(IN_REGISTERS).rposition(Option::is_some).map_or(0, |last| last + 1);
        [first, rest].into_iter().chain(slots[..used].iter().map(|slot| slot.unwrap_or(first))).collect()
    }

    pub fn result(&mut self, id: Id, bits: impl FnOnce(&mut Self) -> Value) -> Option<Value> {
        let kind = Some(self.graph[id].kind).filter(|&kind| kind != Kind::Void)?;
        let bits = bits(self);
        Some(self.value_of_slot(kind, bits))
    }

    pub fn call(&mut self, id: Id) -> Option<Value> {
        self.save_live(id);
        let slots = self.slots_of(&self.graph[id].arguments[1..]);
        let method = self.argument(id, 0);
        let (mut registers, kind) = (self.registers(method, &slots), self.graph[id].kind);
        registers.extend(self.vector_registers(&self.graph[id].arguments[1..]));
        let signature = signature(registers.iter().map(|&value| self.cursor.func.dfg.value_type(value)), kind);
        let result = self.stop(id, |this| {
            let entry = this.ins().load(types::I64, FLAGS, method, ENTRY);
            this.call_with(signature, entry, &registers)[0]
        });
        if kind.is_floating() { Some(result) } else { self.result(id, |_| result) }
    }

    /// Up to the last floating-point argument in a register. Those of other slots hold anything.
    fn vector_registers(&mut self, arguments: &[Id]) -> Vec<Value> {
        let (mut vectors, mut slot) = (Vec::new(), 0);
        for &argument in arguments {
            let kind = self.graph[argument].kind;
            if kind.is_floating() && slot < IN_REGISTERS {
                vectors.resize(slot + 1, self.value(argument));
            }
            slot += kind.slots();
        }
        vectors
    }

    pub fn return_value(&mut self, value: Option<Id>) {
        let result = match value {
            Some(value) if self.graph[value].kind.is_floating() => self.value(value),
            Some(value) => self.slot_of(value),
            None => self.word(0),
        };
        self.ins().return_(&[result]);
    }

    /// Calls the leaf as the C function that it is. If it declines, the runtime calls the method.
    pub fn call_leaf(&mut self, method: &'static MethodCode, id: Id) -> Option<Value> {
        // Registers are scarce across a call, and what the slow path needs is safe in its home.
        self.save_live(id);
        let (slots, thread) = (self.slots_of(&self.graph[id].arguments), self.thread());
        let registers = self.registers(thread, &slots);
        self.forget_registers();
        let leaf = method.leaf.expect("a method with a leaf") as usize;
        let (results, slow) = (self.call_c(leaf, &registers, &[types::I64; 2]), self.new_block(true));
        self.unless(results[1], slow);
        let result = self.result(id, |_| results[0]);
        let operands = |this: &mut Self| vec![this.word(low_address(method) as usize), this.pass_in_memory(&slots, 0)];
        self.rarely(id, slow, result, SlowPath::Invoke, operands)
    }

    pub fn call_vector_code(&mut self, code: usize, id: Id) -> Value {
        let slots: Vec<_> = self.graph[id].arguments.iter().map(|&value| Some(self.slot_of(value))).collect();
        let address = self.pass_in_memory(&slots, 0);
        self.call_c(code, &[address], &[types::I64])[0]
    }

    pub fn call_slow_path(&mut self, path: SlowPath, id: Id) -> Option<Value> {
        self.save_live(id);
        let slots = self.slots_of(&self.graph[id].arguments);
        let mut operands: Vec<_> = slots[0].into_iter().collect();
        if path == SlowPath::NewMultiArray {
            operands.push(self.pass_in_memory(&slots[2..], 0));
        }
        self.stop(id, |this| {
            let stub = this.word(this.engine.stubs.shims[path as usize]);
            this.call_preserving(stub, &operands)
        });
        self.result(id, Self::shim_result)
    }

    pub fn poll(&mut self, id: Id) {
        let (thread, slow) = (self.thread(), self.new_block(true));
        let limit = self.ins().load(types::I64, FLAGS, thread, POLL_LIMIT);
        // Only the entry can overflow the stack.
        let is_clear = if self.graph[id].block == graph::ENTRY {
            let pointer = self.ins().get_stack_pointer(types::I64);
            self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, pointer, limit)
        } else {
            self.is(IntCC::SignedGreaterThanOrEqual, limit, 0)
        };
        self.unless(is_clear, slow);
        self.rarely(id, slow, None, SlowPath::Poll, |_| Vec::new());
    }
}

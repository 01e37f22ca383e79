//! From a [`Graph`] to Cranelift's form.
//!
//! A value is in a register, or in its *home* in the frame, or both. A Java call spoils all registers,
//! so what is live across it is saved, once, and loaded again when it is next used. Cranelift would
//! spill on the ways that make no call too. A stop that is rare preserves the registers, and saves
//! and reloads just the references, out of line. Those are whole addresses in registers, and
//! compressed in memory.
//!
//! This module has the blocks, and how values pass between them.

mod arithmetic;
mod calls;
mod conditions;
mod liveness;
mod objects;
mod sites;
mod verify;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, BlockArg, InstBuilder, MemFlagsData, StackSlot, StackSlotData, Value, types};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object;

use super::flow::{Flow, Loop};
use super::graph::{BlockId, ENTRY, Graph, Id, Op};
use crate::optimized::Site;
use crate::{Engine, MethodCode};
use liveness::{Liveness, has_code};
use verify::References;
pub use verify::verify;

/// A block that runs in a smaller share of its loop's rounds, or of its method's runs, goes out of line.
const COLD: f32 = 0.02;
/// A loop that calls in a larger share of its rounds keeps its values in their homes.
const CALLS_OFTEN: f32 = 0.3;
const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

pub struct Lowered {
    pub function: ir::Function,
    pub area: StackSlot,
    /// By their calls' source locations.
    pub sites: Vec<Option<Site>>,
    references: References,
}

/// Where a value is.
#[derive(Clone, Copy, Default, PartialEq)]
struct Held {
    register: Option<Value>,
    is_saved: bool,
}

/// Where a block's code ends, and the values there.
type End = (ir::Block, Vec<(Id, Held)>);

struct Lowerer<'g, 'a> {
    graph: &'g Graph<'a>,
    engine: &'a Engine,
    flow: &'g Flow,
    liveness: &'g Liveness<'g, 'a>,
    cursor: FuncCursor<'g>,
    held: SecondaryMap<Id, Held>,
    /// The compressed forms of addresses that were decoded in the current block.
    compressed: HashMap<Value, Value>,
    is_cold: bool,
    /// Where each block's code starts, if a branch or a back edge leads there.
    starts: SecondaryMap<BlockId, Option<ir::Block>>,
    ends: SecondaryMap<BlockId, Option<End>>,
    /// The values that a merge takes as parameters after its phis.
    carried: SecondaryMap<BlockId, Vec<Id>>,
    /// What is live across the current node, if it may stop.
    live: FixedBitSet,
    area: sites::Area,
    /// For arguments beyond the registers.
    outgoing: StackSlot,
    enters_loop: bool,
    references: References,
}

fn machine_type(kind: Kind) -> ir::Type {
    match kind {
        Kind::Long | Kind::Reference | Kind::Void => types::I64,
        Kind::Float => types::F32,
        Kind::Double => types::F64,
        _ => types::I32,
    }
}

fn block_arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

pub fn lower(graph: &Graph, method: &MethodCode, enters_loop: bool) -> Lowered {
    let mut function = ir::Function::with_name_signature(Default::default(), calls::signature_of(method));
    let [area, outgoing] =
        [(); 2].map(|()| function.create_sized_stack_slot(StackSlotData::new(ir::StackSlotKind::ExplicitSlot, 0, 3)));
    let flow = Flow::new(graph);
    let liveness = Liveness::new(graph, &flow.blocks);
    let (held, compressed, starts, ends, carried, live) = Default::default();
    let mut this = Lowerer {
        graph,
        engine: graph.objects.engine,
        flow: &flow,
        liveness: &liveness,
        cursor: FuncCursor::new(&mut function),
        held,
        compressed,
        is_cold: false,
        starts,
        ends,
        carried,
        live,
        area: sites::Area::new(area),
        outgoing,
        enters_loop,
        references: References::default(),
    };
    for &block in &flow.blocks {
        this.block(block);
    }
    let (sites, references) = (this.area.sites, this.references);
    Lowered { function, area, sites, references }
}

impl<'g> Lowerer<'g, '_> {
    fn ins(&mut self) -> impl InstBuilder<'_> {
        self.cursor.ins()
    }

    fn new_block(&mut self, is_cold: bool) -> ir::Block {
        let block = self.cursor.func.dfg.make_block();
        self.cursor.func.layout.append_block(block);
        if is_cold {
            self.cursor.func.layout.set_cold(block);
        }
        block
    }

    /// A block that is as warm as the current one.
    fn next_block(&mut self) -> ir::Block {
        self.new_block(self.is_cold)
    }

    fn parameter(&mut self, block: ir::Block, kind: Kind) -> Value {
        let value = self.cursor.func.dfg.append_block_param(block, machine_type(kind));
        if kind == Kind::Reference {
            self.references.values.push(value);
        }
        value
    }

    fn jump(&mut self, block: ir::Block, values: &[Value]) {
        self.ins().jump(block, &block_arguments(values));
    }

    /// Goes to `likely` where a flag is set. Cranelift puts a branch's second way next, so the test is reversed.
    fn branch_on(&mut self, flag: Value, likely: ir::Block, otherwise: ir::Block) {
        let dfg = &self.cursor.func.dfg;
        let is_clear = match dfg.value_def(flag).inst().map(|inst| dfg.insts[inst]) {
            Some(ir::InstructionData::IntCompare { cond, args, .. }) => {
                self.ins().icmp(cond.complement(), args[0], args[1])
            }
            Some(ir::InstructionData::FloatCompare { cond, args, .. }) => {
                self.ins().fcmp(cond.complement(), args[0], args[1])
            }
            _ => self.is(IntCC::Equal, flag, 0),
        };
        self.ins().brif(is_clear, otherwise, &[], likely, &[]);
    }

    /// Goes on where a flag is set, and to `otherwise` where it isn't.
    fn unless(&mut self, flag: Value, otherwise: ir::Block) {
        let next = self.next_block();
        self.branch_on(flag, next, otherwise);
        self.cursor.goto_bottom(next);
    }

    fn word(&mut self, bits: usize) -> Value {
        self.ins().iconst(types::I64, bits as i64)
    }

    fn number(&mut self, kind: Kind, bits: u64) -> Value {
        match kind {
            Kind::Float => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            Kind::Double => self.ins().f64const(Ieee64::with_bits(bits)),
            Kind::Long | Kind::Reference => self.word(bits as usize),
            _ => self.ins().iconst(types::I32, i64::from(bits as u32)),
        }
    }

    fn thread(&mut self) -> Value {
        self.ins().get_pinned_reg(types::I64)
    }

    fn is(&mut self, condition: IntCC, value: Value, constant: i64) -> Value {
        self.ins().icmp_imm_s(condition, value, constant)
    }

    fn decode(&mut self, compressed: Value) -> Value {
        let address = match object::shift() {
            0 => compressed,
            shift => self.ins().ishl_imm_u(compressed, i64::from(shift)),
        };
        self.compressed.insert(address, compressed);
        self.references.values.extend([address, compressed]);
        address
    }

    fn encode(&mut self, address: Value) -> Value {
        if object::shift() == 0 {
            return address;
        }
        let known = self.compressed.get(&address).copied();
        known.unwrap_or_else(|| self.ins().ushr_imm_u(address, i64::from(object::shift())))
    }

    fn load_reference(&mut self, base: Value, offset: i32) -> Value {
        let compressed = self.ins().uload32(FLAGS, base, offset);
        self.decode(compressed)
    }

    /// Constants are made anew for each use, so that they never take a register for long.
    fn value(&mut self, id: Id) -> Value {
        let id = self.graph.root(id);
        match (self.graph[id].op, self.held[id].register) {
            (Op::Constant(bits), _) => {
                let value = self.number(self.graph[id].kind, bits);
                if bits == 0 {
                    self.compressed.insert(value, value);
                }
                value
            }
            (Op::Object(root), _) => {
                let address = self.word(root as usize);
                self.load_reference(address, 0)
            }
            (_, Some(value)) => value,
            (_, None) => {
                let value = self.reload(self.area.home(id), self.graph[id].kind);
                *self.held[id].register.insert(value)
            }
        }
    }

    fn argument(&mut self, id: Id, index: usize) -> Value {
        self.value(self.graph[id].arguments[index])
    }

    fn define(&mut self, id: Id, value: Value) {
        self.held[id] = Held { register: Some(value), is_saved: false };
    }

    fn is_cold_block(&self, block: BlockId) -> bool {
        let around = self.flow.loop_around(block).map_or(ENTRY, |around| around.head);
        self.graph[block].frequency < COLD * self.graph[around].frequency
    }

    /// Goes on at the end of a block that was lowered.
    fn resume(&mut self, block: BlockId) {
        let (end, live) = self.ends[block].as_ref().expect("predecessors come first");
        live.iter().for_each(|&(id, held)| self.held[id] = held);
        self.cursor.goto_bottom(*end);
    }

    fn block(&mut self, block: BlockId) {
        let (graph, liveness) = (self.graph, self.liveness);
        self.is_cold = self.is_cold_block(block);
        self.compressed.clear();
        match (&*graph[block].predecessors, self.flow.loop_at(block)) {
            ([], _) => {
                let entry = self.new_block(false);
                for parameter in self.cursor.func.signature.params.clone() {
                    self.cursor.func.dfg.append_block_param(entry, parameter.value_type);
                }
                self.cursor.goto_bottom(entry);
            }
            (_, Some(current)) => self.begin_loop(current),
            (&[from], _) => {
                self.resume(from);
                self.starts[block].into_iter().for_each(|start| self.cursor.goto_bottom(start));
            }
            _ => self.merge(block),
        }
        let mut across = Vec::new();
        liveness.walk_back(block, |id, live| across.extend(graph[id].may_stop().then(|| live.clone())));
        for &id in graph[block].body.iter().filter(|&&id| has_code(graph, id)) {
            if graph[id].may_stop() {
                self.live = across.pop().expect("one for each stop");
            }
            if let Some(value) = self.node(block, id) {
                self.define(id, value);
            }
        }
        let live = liveness.members(&liveness.at_end(block)).into_iter().map(|id| (id, self.held[id]));
        self.ends[block] = Some((self.cursor.current_block().expect("a block is open"), live.collect()));
    }

    /// Ends the current code with the jump from a predecessor.
    fn jump_from(&mut self, from: BlockId, to: BlockId) {
        let way = self.graph[to].predecessors.iter().position(|&block| block == from).expect("an edge has two ends");
        let phis = self.graph[to].phis.iter().map(|&phi| self.graph[phi].arguments[way]);
        let passed: Vec<_> = phis.chain(self.carried[to].iter().copied()).collect();
        let values: Vec<_> = passed.into_iter().map(|id| self.value(id)).collect();
        self.jump(self.starts[to].expect("a merge has a start"), &values);
    }

    /// Goes on at the start of a merge, where its phis and the values that it carries get their registers.
    fn enter(&mut self, block: BlockId) {
        let start = self.starts[block].expect("a merge has a start");
        for &phi in &self.graph[block].phis {
            let value = self.parameter(start, self.graph[phi].kind);
            self.define(phi, value);
        }
        for id in self.carried[block].clone() {
            self.held[id].register = Some(self.parameter(start, self.graph[id].kind));
        }
        self.compressed.clear();
        self.cursor.goto_bottom(start);
    }

    fn merge(&mut self, block: BlockId) {
        let (graph, live) = (self.graph, self.liveness.members(self.liveness.at_start(block)));
        let mut ways = graph[block].predecessors.clone();
        ways.sort_by(|&first, &second| graph[second].frequency.total_cmp(&graph[first].frequency));
        self.resume(ways[0]);
        let mut merged: Vec<_> = live.iter().map(|&id| (self.held[id], false)).collect();
        for &way in &ways[1..] {
            self.resume(way);
            for (&id, (held, differs)) in live.iter().zip(&mut merged) {
                held.is_saved &= self.held[id].is_saved;
                *differs |= held.register != self.held[id].register;
            }
        }
        // A value ends up where the commonest way has it.
        let is_carried =
            |&(_, &(held, differs)): &(&Id, &(Held, bool))| differs && (held.register.is_some() || !held.is_saved);
        self.carried[block] = live.iter().zip(&merged).filter(is_carried).map(|(&id, _)| id).collect();
        self.starts[block] = Some(self.next_block());
        for way in ways {
            self.resume(way);
            self.jump_from(way, block);
        }
        live.into_iter().zip(merged).for_each(|(id, (held, _))| self.held[id] = held);
        self.enter(block);
    }

    fn begin_loop(&mut self, current: &Loop) {
        let (graph, liveness, head) = (self.graph, self.liveness, current.head);
        let (mut used, mut stops, mut spoils, mut calls) = (liveness.empty(), false, false, 0.0);
        for &block in &current.blocks {
            for &id in graph[block].body.iter().filter(|&&id| has_code(graph, id)) {
                stops |= graph[id].may_stop();
                spoils |= matches!(graph[id].op, Op::Call | Op::CallLeaf(_) | Op::Slow(_));
                calls += if graph[id].op == Op::Call { graph[block].frequency } else { 0.0 };
                if !self.is_cold_block(block) && graph[id].op != Op::KeepAlive {
                    graph[id].arguments.iter().for_each(|&value| liveness.add_value(value, &mut used));
                }
            }
        }
        let before = graph[head].predecessors[0];
        self.resume(before);
        let mut resting = Vec::new();
        for id in liveness.members(liveness.at_start(head)) {
            let is_disturbed = if graph[id].kind == Kind::Reference { stops } else { spoils };
            match (liveness.contains(&used, id) && calls < CALLS_OFTEN * graph[head].frequency, is_disturbed) {
                (true, true) => self.carried[head].push(id),
                (true, false) => _ = self.value(id),
                (false, true) => resting.push(id),
                // It makes room for the loop's own values.
                (false, false) => self.held[id].register = self.held[id].register.filter(|_| !self.held[id].is_saved),
            }
        }
        resting.iter().for_each(|&id| self.save(id));
        self.starts[head] = Some(self.next_block());
        self.jump_from(before, head);
        resting.into_iter().for_each(|id| self.held[id].register = None);
        self.enter(head);
    }

    /// The starts of the ways out of a block that has several.
    fn ways(&mut self, block: BlockId) -> Vec<ir::Block> {
        let graph = self.graph;
        let start = |&way: &BlockId| {
            let start = self.new_block(self.is_cold_block(way));
            *self.starts[way].insert(start)
        };
        graph[block].successors.iter().map(start).collect()
    }

    /// Returns its value, if it has one.
    fn node(&mut self, block: BlockId, id: Id) -> Option<Value> {
        let (graph, node) = (self.graph, &self.graph[id]);
        match node.op {
            Op::Arithmetic(operation) => return Some(self.arithmetic(operation, id)),
            Op::Convert(opcode) => return Some(self.convert(opcode, id)),
            Op::Order(opcode) => return Some(self.order(opcode, id)),
            Op::Math(function) => return Some(self.math(function, id)),
            Op::Select => return Some(self.select(id)),
            Op::Parameter(position) => return Some(self.incoming(position.into(), node.kind)),
            Op::Call => return self.call(id),
            Op::CallLeaf(method) => return self.call_leaf(method, id),
            Op::Slow(path) => return self.call_slow_path(path, id),
            Op::Vector(code) => return Some(self.call_vector_code(code, id)),
            Op::Poll => self.poll(id),
            Op::KeepAlive => {}
            Op::Guard { expected, blame } => self.guard(id, expected, blame),
            Op::Jump | Op::Enter(_) => {
                let next = graph[block].successors[0];
                if next <= block {
                    self.jump_from(block, next);
                }
            }
            Op::Branch => {
                let [yes, no] = [0, 1].map(|way| graph[graph[block].successors[way]].frequency);
                let (ways, expected) = (self.ways(block), yes >= no);
                self.branch((node.arguments[0], expected), ways[usize::from(!expected)], ways[usize::from(expected)]);
            }
            Op::Switch(table) => {
                let (key, ways) = (self.argument(id, 0), self.ways(block));
                self.switch(key, &graph.switches[table as usize], &ways);
            }
            Op::Return => self.return_value(node.arguments.first().copied()),
            Op::Unreachable => _ = self.ins().trap(ir::TrapCode::unwrap_user(1)),
            _ => return self.object_operation(id),
        }
        None
    }
}

//! The abstract frame: what each slot holds, what is known of it, and whether it is saved.
//!
//! Every slot has a home in the frame's area. A reference is stored there before a safepoint unless
//! it is there already, and loaded again only when it is next used. So no reference, and no address
//! derived from one, crosses a safepoint in a register.

use std::rc::Rc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self, Block, BlockArg, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::FunctionBuilder;
use rjvm_classfile::descriptor::Kind;

use super::analysis::{Analysis, Locals};
use super::{Built, GaveUp, signature};
use crate::optimized::{Place, Purpose, Scope, Site};
use crate::{Dispatch, Engine, MethodCode, SlowPath};

/// The position of a synchronized method's lock. Local variables and then operands follow it.
pub const LOCK: usize = 0;

#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub is_non_null: bool,
    /// The object, if there is one, is of this class; or unless `is_exact`, of a subclass.
    pub class: Option<&'static Dispatch>,
    pub is_exact: bool,
}

impl Facts {
    pub const NON_NULL: Facts = Facts { is_non_null: true, class: None, is_exact: false };

    pub fn exactly(class: &'static Dispatch) -> Facts {
        Facts { is_non_null: true, class: Some(class), is_exact: true }
    }

    fn meet(self, other: Facts) -> Facts {
        let class = self.class.filter(|&class| other.class.is_some_and(|other| std::ptr::eq(class, other)));
        Facts {
            is_non_null: self.is_non_null && other.is_non_null,
            class,
            is_exact: class.is_some() && self.is_exact && other.is_exact,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Operand {
    /// `Int`, `Long`, `Float`, `Double` or `Reference`. A reference is a zero-extended 64-bit value.
    pub kind: Kind,
    /// `None` while it is only in its home.
    value: Option<Value>,
    is_saved: bool,
    /// Copies of one value share this, so that what is learned of one holds for all.
    identity: u32,
    pub facts: Facts,
}

#[derive(Clone)]
pub struct Activation {
    pub method: &'static MethodCode,
    pub analysis: Rc<Analysis>,
    pub bci: Option<usize>,
    base: usize,
    pub slots: Vec<Option<Operand>>,
}

/// Outermost first.
pub type State = Vec<Activation>;

/// A way into a block that isn't built yet: an empty block of its own, and the state there.
pub struct Edge(Block, State);

/// A loop's head, and the state that every way into it must give.
pub struct LoopHead(Block, State, Vec<(usize, usize)>);

pub struct Builder<'a> {
    pub b: FunctionBuilder<'a>,
    pub engine: &'a Engine,
    pub state: State,
    /// Whether code that has never run is left out.
    pub prunes: bool,
    /// The bytes of bytecode that may still be inlined.
    pub budget: usize,
    /// Where arguments beyond the registers go.
    pub outgoing: StackSlot,
    /// For the thread's buffer, which no field aliases.
    pub own_memory: MemFlagsData,
    /// For the result of each `lcmp` and its kin: whether it was greater, and whether less.
    pub comparisons: std::collections::HashMap<Value, [Value; 2]>,
    area: StackSlot,
    sites: Vec<Option<Site>>,
    exits: Vec<(Block, State, Purpose)>,
    identities: u32,
}

pub fn stack_kind(kind: Kind) -> Kind {
    if kind.size() < 4 && kind != Kind::Void { Kind::Int } else { kind }
}

pub fn machine_type(kind: Kind) -> ir::Type {
    match kind {
        Kind::Long | Kind::Reference | Kind::Void => types::I64,
        Kind::Float => types::F32,
        Kind::Double => types::F64,
        _ => types::I32,
    }
}

impl<'a> Builder<'a> {
    pub fn new(mut b: FunctionBuilder<'a>, engine: &'a Engine, method: &MethodCode) -> Builder<'a> {
        let [area, outgoing] =
            [(); 2].map(|()| b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3)));
        let region = b.func.dfg.alias_regions.insert(ir::AliasRegionData { user_id: 0, description: "vm".into() });
        let own_memory = MemFlagsData::trusted().with_alias_region(Some(region));
        let prunes = method.progress.may_prune();
        let (state, comparisons, sites, exits) = Default::default();
        Builder {
            b,
            engine,
            state,
            prunes,
            budget: super::calls::INLINING_BUDGET,
            outgoing,
            own_memory,
            comparisons,
            area,
            sites,
            exits,
            identities: 0,
        }
    }

    /// Builds the exits, and returns the area and the sites by their source locations.
    pub fn finish(mut self, isa: &dyn TargetIsa) -> (StackSlot, Vec<Option<Site>>) {
        for (block, state, purpose) in std::mem::take(&mut self.exits) {
            self.enter(Edge(block, state));
            self.call_shim(purpose, SlowPath::Deoptimize, &[]);
            self.unreachable();
        }
        self.b.seal_all_blocks();
        self.b.finalize(isa.frontend_config());
        (self.area, self.sites)
    }

    pub fn unreachable(&mut self) {
        self.b.ins().trap(ir::TrapCode::unwrap_user(1));
    }

    pub fn word(&mut self, bits: usize) -> Value {
        self.b.ins().iconst(types::I64, bits as i64)
    }

    pub fn int(&mut self, value: i32) -> Value {
        self.b.ins().iconst(types::I32, i64::from(value as u32))
    }

    /// An integer constant's bits, zero-extended.
    pub fn constant(&self, value: Value) -> Option<u64> {
        let dfg = &self.b.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            ir::InstructionData::UnaryImm { opcode: ir::Opcode::Iconst, imm } => Some(imm.bits() as u64),
            _ => None,
        }
    }

    pub fn top(&mut self) -> &mut Activation {
        self.state.last_mut().expect("a method is being built")
    }

    pub fn begin_activation(&mut self, method: &'static MethodCode, analysis: Rc<Analysis>) {
        self.prune_locals();
        let base = self.state.last().map_or(0, |caller| caller.base + caller.slots.len());
        let locals = method.max_locals as usize;
        self.grow(self.area, base + 1 + locals + usize::from(analysis.code.max_stack) + 2);
        self.state.push(Activation { method, analysis, bci: None, base, slots: vec![None; 1 + locals] });
    }

    pub fn grow(&mut self, slot: StackSlot, words: usize) {
        let size = &mut self.b.func.sized_stack_slots[slot].size;
        *size = (*size).max(8 * words as u32);
    }

    pub fn operand(&mut self, kind: Kind, value: Value, facts: Facts) -> Operand {
        self.identities += 1;
        Operand { kind: stack_kind(kind), value: Some(value), is_saved: false, identity: self.identities, facts }
    }

    pub fn push_operand(&mut self, operand: Operand) {
        self.top().slots.extend([Some(operand), None].into_iter().take(operand.kind.slots()));
    }

    pub fn push_known(&mut self, kind: Kind, value: Value, facts: Facts) {
        let operand = self.operand(kind, value, facts);
        self.push_operand(operand);
    }

    pub fn push(&mut self, kind: Kind, value: Value) {
        self.push_known(kind, value, Facts::default());
    }

    fn home(&self, depth: usize, position: usize) -> i32 {
        8 * (self.state[depth].base + position) as i32
    }

    fn materialize(&mut self, depth: usize, position: usize) -> Option<Operand> {
        let mut operand = self.state[depth].slots[position]?;
        if operand.value.is_none() {
            let home = self.home(depth, position);
            operand.value = Some(self.b.ins().stack_load(types::I64, machine_type(operand.kind), self.area, home));
            self.state[depth].slots[position] = Some(operand);
        }
        Some(operand)
    }

    fn save(&mut self, depth: usize, position: usize) {
        let home = self.home(depth, position);
        if let Some(Operand { value: Some(value), is_saved: is_saved @ false, .. }) =
            &mut self.state[depth].slots[position]
        {
            self.b.ins().stack_store(types::I64, *value, self.area, home);
            *is_saved = true;
        }
    }

    /// What a slot of the innermost method holds, in a form that may go to another.
    pub fn copy(&mut self, position: usize) -> Option<Operand> {
        self.materialize(self.state.len() - 1, position).map(|operand| Operand { is_saved: false, ..operand })
    }

    /// The operand that starts `slots` from the top of the stack.
    pub fn peek(&mut self, slots: usize) -> (Value, Operand) {
        let position = self.top().slots.len() - slots;
        let operand = self.copy(position).expect("verified code has its operands");
        (operand.value(), operand)
    }

    pub fn drop_slots(&mut self, count: usize) {
        let slots = &mut self.top().slots;
        slots.truncate(slots.len() - count);
    }

    pub fn pop_operand(&mut self, kind: Kind) -> Operand {
        let (_, operand) = self.peek(kind.slots());
        self.drop_slots(kind.slots());
        operand
    }

    pub fn pop(&mut self, kind: Kind) -> Value {
        self.pop_operand(kind).value()
    }

    pub fn learn(&mut self, about: Operand, update: impl Fn(&mut Facts)) {
        let slots = self.state.iter_mut().flat_map(|activation| activation.slots.iter_mut().flatten());
        slots.filter(|slot| slot.identity == about.identity).for_each(|slot| update(&mut slot.facts));
    }

    fn prune_locals(&mut self) {
        if let Some(Activation { method, analysis, bci: Some(bci), slots, .. }) = self.state.last_mut() {
            (0..method.max_locals as usize)
                .filter(|&local| analysis.live_kind(*bci, local).is_none())
                .for_each(|local| slots[1 + local] = None);
        }
    }

    fn positions(&self) -> Vec<(usize, usize)> {
        let of = |(depth, activation): (usize, &Activation)| {
            (0..activation.slots.len()).map(move |position| (depth, position))
        };
        self.state
            .iter()
            .enumerate()
            .flat_map(of)
            .filter(|&(depth, position)| self.state[depth].slots[position].is_some())
            .collect()
    }

    pub fn new_block(&mut self, is_cold: bool) -> Block {
        let block = self.b.create_block();
        if is_cold {
            self.b.set_cold_block(block);
        }
        block
    }

    /// An edge with the current state, and its block, to which the caller must lead.
    pub fn new_edge(&mut self, is_cold: bool) -> (Block, Edge) {
        let block = self.new_block(is_cold);
        (block, Edge(block, self.state.clone()))
    }

    /// Ends the current block, so as to go on later.
    pub fn suspend(&mut self) -> Edge {
        let (block, edge) = self.new_edge(false);
        self.b.ins().jump(block, &[]);
        edge
    }

    /// Goes on where the condition holds, and returns the way where it doesn't.
    pub fn fork(&mut self, condition: Value, is_other_cold: bool) -> Edge {
        let (next, (other, edge)) = (self.new_block(false), self.new_edge(is_other_cold));
        self.b.ins().brif(condition, next, &[], other, &[]);
        self.b.switch_to_block(next);
        edge
    }

    pub fn enter(&mut self, Edge(block, state): Edge) {
        self.b.switch_to_block(block);
        self.state = state;
    }

    /// Runs `rare` where the condition fails, and joins the two ways.
    pub fn unless(&mut self, condition: Value, rare: impl FnOnce(&mut Self)) {
        let other = self.fork(condition, true);
        let usual = self.suspend();
        self.enter(other);
        rare(self);
        let other = self.suspend_cold();
        self.merge(vec![usual, other], false);
    }

    pub fn suspend_cold(&mut self) -> Edge {
        let edge = self.suspend();
        self.b.set_cold_block(edge.0);
        edge
    }

    fn jump_with(&mut self, target: Block, parameters: &[(usize, usize)]) -> Built {
        let values = parameters
            .iter()
            .map(|&(depth, position)| Some(BlockArg::Value(self.materialize(depth, position)?.value())));
        let values: Vec<_> = values.collect::<Option<_>>().ok_or(GaveUp)?;
        self.b.ins().jump(target, &values);
        Ok(())
    }

    /// Goes on where the edges meet. The first is taken to be the usual one.
    pub fn merge(&mut self, mut edges: Vec<Edge>, is_cold: bool) {
        for edge in &mut edges {
            self.state = std::mem::take(&mut edge.1);
            self.prune_locals();
            edge.1 = std::mem::take(&mut self.state);
        }
        self.state = edges[0].1.clone();
        let (block, mut parameters) = (self.new_block(is_cold), Vec::new());
        for (depth, position) in self.positions() {
            let incoming: Option<Vec<_>> = edges.iter().map(|edge| edge.1[depth].slots[position]).collect();
            self.state[depth].slots[position] = incoming.map(|incoming| {
                let mut merged = incoming[0];
                merged.is_saved = incoming.iter().all(|operand| operand.is_saved);
                merged.facts = incoming.iter().fold(merged.facts, |facts, operand| facts.meet(operand.facts));
                if incoming.iter().any(|operand| operand.identity != merged.identity) {
                    self.identities += 1;
                    merged.identity = self.identities;
                }
                if incoming.iter().any(|operand| operand.value != merged.value)
                    && (merged.value.is_some() || !merged.is_saved)
                {
                    merged.value = Some(self.b.append_block_param(block, machine_type(merged.kind)));
                    parameters.push((depth, position));
                }
                merged
            });
        }
        let merged = std::mem::take(&mut self.state);
        for edge in edges {
            self.enter(edge);
            self.jump_with(block, &parameters).unwrap_or_else(|_| unreachable!("every edge has each merged value"));
        }
        self.enter(Edge(block, merged));
    }

    /// Starts a loop here. Slots that it doesn't store to keep what is known of them.
    pub fn begin_loop(&mut self, stored: Locals) -> Built<LoopHead> {
        let (block, innermost) = (self.new_block(false), self.state.len() - 1);
        let locals = self.top().method.max_locals as usize;
        let varies = |&(depth, position): &(usize, usize)| {
            depth == innermost && position != LOCK && (position > locals || stored >> (position - 1) & 1 != 0)
        };
        let (mut parameters, mut forgotten) = (Vec::new(), Vec::new());
        for place @ (depth, position) in self.positions() {
            let is_reference = self.state[depth].slots[position].is_some_and(|operand| operand.kind == Kind::Reference);
            if is_reference && !varies(&place) {
                self.save(depth, position);
            }
            // The loop's own references stay in registers, and its callers' wait in their homes.
            match (varies(&place), is_reference) {
                (false, false) => {}
                (false, true) if depth != innermost || position == LOCK => forgotten.push(place),
                _ => parameters.push(place),
            }
        }
        let kinds: Vec<_> =
            parameters.iter().filter_map(|&(depth, position)| Some(self.state[depth].slots[position]?.kind)).collect();
        let values: Vec<_> = kinds.iter().map(|&kind| self.b.append_block_param(block, machine_type(kind))).collect();
        self.jump_with(block, &parameters)?;
        self.b.switch_to_block(block);
        for ((place, kind), value) in parameters.iter().zip(kinds).zip(values) {
            let fresh = self.operand(kind, value, Facts::default());
            let slot = &mut self.state[place.0].slots[place.1];
            *slot = slot.map(|old| if varies(place) { fresh } else { Operand { value: Some(value), ..old } });
        }
        forgotten.into_iter().for_each(|(depth, position)| {
            self.state[depth].slots[position].iter_mut().for_each(|operand| operand.value = None)
        });
        Ok(LoopHead(block, self.state.clone(), parameters))
    }

    pub fn repeat_loop(&mut self, LoopHead(block, head, parameters): &LoopHead) -> Built {
        for (depth, activation) in head.iter().enumerate() {
            for (position, expected) in
                activation.slots.iter().enumerate().filter_map(|(position, slot)| Some((position, (*slot)?)))
            {
                let actual = self.state[depth].slots[position].ok_or(GaveUp)?;
                // This fails only for a loop with more than one way in.
                let is_unchanged = actual.identity == expected.identity;
                let assumes_nothing = parameters.contains(&(depth, position)) && !expected.is_saved;
                (actual.kind == expected.kind && (is_unchanged || assumes_nothing)).then_some(()).ok_or(GaveUp)?;
                if expected.is_saved {
                    self.save(depth, position);
                }
            }
        }
        self.jump_with(*block, parameters)
    }

    /// Saves what the site must be able to give, and makes the call.
    fn call_at_site(
        &mut self,
        purpose: Purpose,
        signature: ir::Signature,
        target: Value,
        arguments: &[Value],
    ) -> ir::Inst {
        self.prune_locals();
        let is_call = matches!(purpose, Purpose::Call { .. });
        let is_handled =
            |activation: &Activation| activation.bci.is_some_and(|bci| activation.analysis.is_handled(bci));
        let catcher = self.state.iter().rposition(is_handled);
        let mut places = vec![Vec::new(); self.state.len()];
        for (depth, position) in self.positions() {
            let (activation, Some(operand)) = (&self.state[depth], self.state[depth].slots[position]) else { continue };
            // A method that catches needs its locals, and then returns to callers that need everything.
            let is_local = position <= activation.method.max_locals as usize;
            let is_for_handler = catcher.is_some_and(|catcher| depth < catcher || (depth == catcher && is_local));
            if operand.kind != Kind::Reference && is_call && !is_for_handler {
                continue;
            }
            let place = operand.value.and_then(|value| self.constant(value)).map_or_else(
                || match operand.kind {
                    Kind::Reference => Place::Reference,
                    kind if kind.slots() == 2 => Place::Wide,
                    _ => Place::Narrow,
                },
                Place::Constant,
            );
            if !matches!(place, Place::Constant(_)) {
                self.save(depth, position);
            }
            if let Place::Reference = place {
                self.state[depth].slots[position] = Some(Operand { value: None, is_saved: true, ..operand });
            }
            places[depth].push((position as u32, place));
        }
        let scopes = self.state.iter().zip(places).map(|(activation, places)| Scope {
            method: activation.method,
            bci: activation.bci.map(|bci| bci as u16),
            base: activation.base as u32,
            length: activation.slots.len() as u32,
            places: places.into(),
        });
        let catches = catcher.is_some() || self.state.iter().any(|activation| activation.slots[LOCK].is_some());
        self.b.set_srcloc(ir::SourceLoc::new(self.sites.len() as u32));
        self.sites.push(Some(Site {
            purpose: if is_call { Purpose::Call { catches } } else { purpose },
            scopes: scopes.collect(),
        }));
        let signature = self.b.import_signature(signature);
        let call = self.b.ins().call_indirect(signature, target, arguments);
        self.b.set_srcloc(Default::default());
        call
    }

    /// A call during which the stack may be walked. Values popped before it must not be used after.
    pub fn safepoint(&mut self, target: Value, arguments: &[Value]) -> Value {
        let call = self.call_at_site(Purpose::Call { catches: false }, signature(arguments.len()), target, arguments);
        self.b.inst_results(call)[0]
    }

    /// A call that spoiled registers would have the values of a loop kept in memory for its sake.
    fn call_shim(&mut self, purpose: Purpose, path: SlowPath, operands: &[Value]) {
        let preserving =
            ir::Signature { returns: Vec::new(), call_conv: CallConv::PreserveAll, ..signature(operands.len()) };
        let stub = self.word(self.engine.stubs.shims[path as usize]);
        self.call_at_site(purpose, preserving, stub, operands);
    }

    pub fn slow_path(&mut self, path: SlowPath, operands: &[Value]) -> Value {
        self.call_shim(Purpose::Call { catches: false }, path, operands);
        let thread = self.b.ins().get_pinned_reg(types::I64);
        self.b.ins().load(types::I64, self.own_memory, thread, crate::x64::offsets::SHIM_RESULT)
    }

    /// A block that hands the current instruction to the interpreter. Its operands must not have been popped.
    pub fn exit(&mut self, purpose: Purpose) -> Block {
        let block = self.new_block(true);
        self.exits.push((block, self.state.clone(), purpose));
        block
    }

    pub fn leave(&mut self, purpose: Purpose) {
        let exit = self.exit(purpose);
        self.b.ins().jump(exit, &[]);
    }

    pub fn guard(&mut self, condition: Value, purpose: Purpose) {
        let (next, exit) = (self.new_block(false), self.exit(purpose));
        self.b.ins().brif(condition, next, &[], exit, &[]);
        self.b.switch_to_block(next);
    }

    pub fn is(&mut self, condition: IntCC, value: Value, constant: i64) -> Value {
        self.b.ins().icmp_imm_s(condition, value, constant)
    }
}

impl Operand {
    /// Of an operand that was just copied, peeked at or popped.
    pub fn value(self) -> Value {
        self.value.expect("the operand is in a register")
    }
}

//! Walking a method's blocks: its entry, branches, loops, and the dispatch on each opcode.

use std::rc::Rc;

use foldhash::HashMap;
use rjvm_classfile::bytecode::{self, Instruction, TYPED};
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::{access, op};

use super::{Builder, Built, Edge, GaveUp, not};
use crate::MethodCode;
use crate::optimizer::graph::{Facts, LOCK, Node, Op, Relation, Test, stack_kind};
use crate::profile::{Blame, Guess};

/// How often a loop is taken to go round where there is no profile.
const ROUNDS: f32 = 8.0;

/// Whether control goes on to the next instruction.
pub type Continues = bool;

/// The ways that lead on from the blocks of one activation.
#[derive(Default)]
struct Walk {
    ahead: HashMap<usize, Vec<Edge>>,
    loops: HashMap<usize, Edge>,
    /// Each with only its result in its slots.
    returns: Vec<Edge>,
    /// How often the current block has run.
    count: u32,
}

impl Builder<'_, '_> {
    /// Builds the whole graph.
    pub fn method(&mut self, method: &'static MethodCode, loop_head: Option<usize>) -> Built {
        let mut analysis = self.analysis(method).ok_or(GaveUp)?;
        if let Some(bci) = loop_head.filter(|bci| !analysis.1.blocks.contains(bci)) {
            // Only a handler leads to this loop.
            self.analyses.clear();
            let (own, _) = Rc::into_inner(analysis).ok_or(GaveUp)?;
            analysis = own.order(bci, Vec::new()).map(|order| Rc::new((own, order))).ok_or(GaveUp)?;
        }
        self.begin_activation(method, analysis.clone());
        let parameters: Vec<_> = match loop_head {
            None => {
                let receiver = Facts { is_non_null: true, ..Facts::subtype(method.holder) };
                let declared =
                    descriptor::parameters(method.descriptor).map(|parameter| self.declared(method.holder, parameter));
                let facts = (!method.is_static()).then_some(receiver).into_iter().chain(declared);
                method.arguments().zip(facts).map(|((slot, kind), facts)| (1 + slot, kind, facts)).collect()
            }
            Some(bci) => {
                let lock = (method.access & access::SYNCHRONIZED != 0).then_some((LOCK, Kind::Reference));
                let live = (0..method.max_locals as usize)
                    .filter_map(|local| Some((1 + local, analysis.0.live_kind(bci, local)?)));
                lock.into_iter().chain(live).map(|(position, kind)| (position, kind, Facts::default())).collect()
            }
        };
        for (position, kind, facts) in parameters {
            let node = Node { facts, ..Node::new(Op::Parameter(position as u16), stack_kind(kind), &[]) };
            self.here.slots[position] = Some(self.add_node(node));
        }
        if loop_head.is_none() {
            self.add_stop(Op::Poll, Kind::Void, &[]);
        }
        self.activation(loop_head)?;
        for block in self.graph.blocks.keys() {
            self.graph.finish_phis(block);
        }
        Ok(())
    }

    /// Builds the innermost activation from its start, or from a loop's head. Returns its ways out.
    pub fn activation(&mut self, loop_head: Option<usize>) -> Built<Vec<Edge>> {
        let (method, analysis) = (self.top().method, self.top().analysis.clone());
        if loop_head.is_none() && method.access & access::SYNCHRONIZED != 0 {
            self.lock_method();
        }
        let (start, order, mut walk) = (loop_head.unwrap_or(0), &analysis.1, Walk::default());
        self.here.bci = Some(start);
        walk.ahead.insert(start, vec![self.here.clone()]);
        // Code that starts inside loops finishes the round of each, and then builds that loop from its head.
        let mut around: Vec<_> = (0..order.blocks.len())
            .filter_map(|place| Some(place..place + order.loops.get(&order.blocks[place])?.length))
            .filter(|places| order.blocks[places.clone()][1..].contains(&start))
            .collect();
        let mut place = 0;
        while let Some(&bci) = order.blocks.get(place) {
            if self.merge(walk.ahead.remove(&bci).unwrap_or_default()) {
                self.block(bci, &mut walk)?;
            }
            while let Some(edge) = self.activations.last_mut().and_then(|top| top.caught.pop()) {
                self.here = edge;
                self.go_to(self.here.bci.expect("a handler's"), &mut walk)?;
            }
            place += 1;
            if let Some(places) = around.pop_if(|places| places.end == place) {
                place = places.start;
                walk.loops.clear();
            }
        }
        if walk.ahead.is_empty() { Ok(walk.returns) } else { Err(GaveUp) }
    }

    fn block(&mut self, bci: usize, walk: &mut Walk) -> Built {
        let (analysis, profile) = (self.top().analysis.clone(), self.top().profile);
        walk.count = profile.map_or(0, |profile| profile.count(bci));
        if let Some(found) = analysis.1.loops.get(&bci) {
            let by_profile = profile.filter(|_| bci != 0).map(|_| self.top().scale * walk.count as f32);
            let frequency = by_profile.unwrap_or(self.frequency() * ROUNDS).max(self.frequency());
            walk.loops.insert(bci, self.begin_loop(found.stored, frequency));
            self.add_stop(Op::Poll, Kind::Void, &[]);
        }
        if self.engine.tiers.deoptimizes_a_lot {
            self.leave_now_and_then();
        }
        let mut next = bci;
        for instruction in analysis.0.block(bci) {
            self.here.bci = Some(instruction.bci);
            if !self.instruction(instruction, walk)? {
                return Ok(());
            }
            next = instruction.next_bci();
        }
        self.go_to(next, walk)
    }

    /// For testing: leaves at about one block in sixty.
    fn leave_now_and_then(&mut self) {
        self.checkpoint();
        let (tick, period) = (self.add(Op::Tick, Kind::Int, &[]), self.graph.int(61));
        let rest = self.add(Op::Arithmetic(op::IREM), Kind::Int, &[tick, period]);
        let leaves = self.is_zero(rest);
        self.guard(not(leaves), None);
    }

    /// The blame for leaving out the block at `bci`, if it has never run.
    fn never_run(&self, bci: usize) -> Option<Blame> {
        let profile = self.top().profile.filter(|profile| self.prunes && profile.count(bci) == 0)?;
        Some(profile.blame(bci, Guess::AsSeen))
    }

    /// Ends the current block with a way to the block at `bci`.
    fn go_to(&mut self, bci: usize, walk: &mut Walk) -> Built {
        self.here.bci = Some(bci);
        if let Some(phis) = walk.loops.get(&bci) {
            return self.repeat_loop(phis);
        }
        if let Some(blame) = self.never_run(bci) {
            self.leave(Some(blame));
        } else if !self.thread(bci, walk)? {
            walk.ahead.entry(bci).or_default().push(self.here.clone());
        }
        Ok(())
    }

    /// Takes a constant that is about to be tested or returned on its own way, which a merge would lose.
    fn thread(&mut self, bci: usize, walk: &mut Walk) -> Built<bool> {
        let (analysis, order) = &*self.top().analysis;
        let instruction = Instruction::at(analysis.code.bytes, bci);
        let threads = matches!(instruction.opcode(), op::IFEQ | op::IFNE | op::IRETURN)
            && !order.loops.contains_key(&bci)
            && self.here.slots.last().copied().flatten().is_some_and(|top| self.graph.integer(top).is_some());
        if threads {
            self.here.bci = Some(bci);
            self.end_block(instruction, walk)?;
        }
        Ok(threads)
    }

    fn branch_test(&mut self, opcode: u8) -> Test {
        let (first, kind, is_binary) = match opcode {
            op::IFEQ..=op::IFLE => (op::IFEQ, Kind::Int, false),
            op::IF_ICMPEQ..=op::IF_ICMPLE => (op::IF_ICMPEQ, Kind::Int, true),
            op::IF_ACMPEQ | op::IF_ACMPNE => (op::IF_ACMPEQ, Kind::Reference, true),
            _ => (op::IFNULL, Kind::Reference, false),
        };
        let right = if is_binary { self.pop(kind) } else { self.graph.constant(kind, 0) };
        let left = self.pop(kind);
        let (order, left, right) = match (self.graph[left].op, &*self.graph[left].arguments) {
            (Op::Order(order), &[left, right]) if !is_binary => (order, left, right),
            _ => (op::LCMP, left, right),
        };
        // The opcodes come in pairs of a test and its opposite. NaN is less for `fcmpl`, and greater for `fcmpg`.
        let test = match ((opcode - first) / 2, order) {
            (0, _) => self.compare(Relation::Equal, left, right),
            (1, op::FCMPL | op::DCMPL) => not(self.compare(Relation::AtMost, right, left)),
            (1, _) => self.compare(Relation::Less, left, right),
            (_, op::FCMPG | op::DCMPG) => not(self.compare(Relation::AtMost, left, right)),
            _ => self.compare(Relation::Less, right, left),
        };
        if (opcode - first).is_multiple_of(2) { test } else { not(test) }
    }

    fn branch(&mut self, instruction: Instruction, walk: &mut Walk) -> Built {
        let ways = [instruction.target().expect("a branch"), instruction.next_bci()];
        let test = self.branch_test(instruction.opcode());
        let tests = [test, not(test)];
        if let Some(is_taken) = self.known_answer(test) {
            return self.go_to(ways[usize::from(!is_taken)], walk);
        }
        if let Some((way, blame)) = [0, 1].into_iter().find_map(|way| Some((way, self.never_run(ways[1 - way])?))) {
            let proof = self.guard(tests[way], Some(blame));
            self.learn(tests[way], Some(proof));
            return self.go_to(ways[way], walk);
        }
        // A block's count includes its other ways in, so the smaller count is the better guide.
        let counts = ways.map(|bci| self.top().profile.map_or(0, |profile| profile.count(bci)));
        let share = (counts[0].min(counts[1]) as f32 + 0.5) / (walk.count as f32 + 1.0);
        let share = if share < 1.0 { share } else { 0.5 };
        let other = self.fork(test, if counts[0] <= counts[1] { share } else { 1.0 - share });
        for (edge, way) in [self.here.clone(), other].into_iter().zip(0..) {
            self.here = edge;
            self.learn(tests[way], None);
            self.go_to(ways[way], walk)?;
        }
        Ok(())
    }

    fn switch(&mut self, instruction: Instruction, walk: &mut Walk) -> Built {
        let (key, (default, cases)) = (self.pop(Kind::Int), instruction.switch().expect("a switch"));
        if let Some(key) = self.graph.integer(key) {
            return self.go_to(cases.iter().find(|case| i64::from(case.0) == key).map_or(default, |case| case.1), walk);
        }
        let mut targets = vec![default];
        let table = cases.into_iter().filter(|case| case.1 != default).map(|(key, target)| {
            let known = targets.iter().position(|&known| known == target);
            targets.extend(known.is_none().then_some(target));
            (key, known.unwrap_or(targets.len() - 1))
        });
        self.graph.switches.push(table.collect());
        self.add(Op::Switch(self.graph.switches.len() as u32 - 1), Kind::Void, &[key]);
        let profile = self.top().profile;
        let weight = |bci: usize| profile.map_or(0, |profile| profile.count(bci).min(walk.count)) as f32 + 0.1;
        let total: f32 = targets.iter().map(|&bci| weight(bci)).sum();
        let edges: Vec<_> = targets.iter().map(|&bci| self.way(weight(bci) / total)).collect();
        edges.into_iter().zip(targets).try_for_each(|(edge, bci)| {
            self.here = edge;
            self.go_to(bci, walk)
        })
    }

    fn return_value(&mut self, walk: &mut Walk) {
        if let Some(object) = self.here.slots[LOCK].take() {
            self.add_stop(Op::Monitor { enters: false, is_method: true }, Kind::Void, &[object]);
        }
        let kind = self.top().method.result;
        let result = (kind != Kind::Void).then(|| {
            let value = self.pop(kind);
            self.narrow(kind, value)
        });
        if self.activations.len() == 1 {
            self.add(Op::Return, Kind::Void, result.as_slice());
        } else {
            walk.returns.push(Edge { slots: vec![result], ..self.here.clone() });
        }
    }

    fn instruction(&mut self, instruction: Instruction<'static>, walk: &mut Walk) -> Built<Continues> {
        let opcode = instruction.opcode();
        let needs_link = matches!(opcode, op::GETSTATIC..=op::NEW | op::ANEWARRAY | op::MULTIANEWARRAY);
        if needs_link && !self.is_linked(instruction) {
            return self.leave_unresolved();
        }
        let may_have_guards = matches!(opcode, op::IALOAD..=op::SALOAD | op::IASTORE..=op::SASTORE)
            || matches!(opcode, op::IDIV | op::LDIV | op::IREM | op::LREM | op::LCMP..=op::IF_ACMPNE)
            || matches!(opcode, op::GETFIELD..=op::INVOKEDYNAMIC | op::ARRAYLENGTH..=op::MONITOREXIT)
            || matches!(opcode, op::IFNULL | op::IFNONNULL);
        if may_have_guards {
            self.checkpoint();
        }
        match opcode {
            op::NOP => {}
            op::ACONST_NULL..=op::SIPUSH => self.literal(instruction),
            op::LDC..=op::LDC2_W => return self.load_constant(instruction),
            op::ILOAD..=op::ALOAD_3 => self.push(self.here.slots[1 + instruction.local()].ok_or(GaveUp)?),
            op::ISTORE..=op::ASTORE_3 => {
                let kind = bytecode::stored_kind(opcode).expect("a store");
                let value = self.pop(kind);
                self.here.slots[1 + instruction.local()..][..kind.slots()].fill(None);
                self.here.slots[1 + instruction.local()] = Some(value);
            }
            op::IINC => {
                let old = self.here.slots[1 + instruction.local()].ok_or(GaveUp)?;
                let step = self.graph.int(instruction.increment());
                let sum = self.add(Op::Arithmetic(op::IADD), Kind::Int, &[old, step]);
                self.here.slots[1 + instruction.local()] = Some(sum);
            }
            op::POP..=op::SWAP => {
                let (taken, order) = bytecode::shuffle(opcode).expect("a shuffle");
                let taken = self.here.slots.split_off(self.here.slots.len() - taken);
                self.here.slots.extend(order.iter().map(|&source| taken[source]));
            }
            op::IALOAD..=op::SALOAD => self.load_element(TYPED[usize::from(opcode - op::IALOAD)]),
            op::IASTORE..=op::SASTORE => self.store_element(TYPED[usize::from(opcode - op::IASTORE)]),
            op::IADD..=op::LXOR => self.arithmetic(opcode),
            op::I2L..=op::DCMPG => self.convert_or_order(opcode),
            op::GETSTATIC..=op::PUTFIELD => self.access_field(instruction),
            op::INVOKEVIRTUAL..=op::INVOKEDYNAMIC => {
                let mut merging = Vec::new();
                let returns = self.invoke(instruction, walk.count)?;
                let (next, may_thread) = (instruction.next_bci(), returns.len() > 1);
                for edge in returns {
                    self.here = edge;
                    if !(may_thread && self.thread(next, walk)?) {
                        merging.push(self.here.clone());
                    }
                }
                return Ok(self.merge(merging));
            }
            op::NEW..=op::ANEWARRAY | op::MULTIANEWARRAY => self.allocate(instruction),
            op::ARRAYLENGTH => {
                let array = self.pop_non_null();
                let length = self.add(Op::Length, Kind::Int, &[array]);
                self.push(length);
            }
            op::CHECKCAST | op::INSTANCEOF => self.check_type(instruction),
            op::MONITORENTER | op::MONITOREXIT => {
                let (object, enters) = (self.pop_non_null(), opcode == op::MONITORENTER);
                self.add_stop(Op::Monitor { enters, is_method: false }, Kind::Void, &[object]);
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
            op::ATHROW => self.throw(),
            _ => return Err(GaveUp),
        }
        Ok(())
    }

    /// Leaves an instruction that has not been resolved to the interpreter. If that has been tried,
    /// its class is missing or broken, and compiling again would gain nothing.
    pub fn leave_unresolved(&mut self) -> Built<Continues> {
        let (profile, bci) = (self.top().profile, self.here.bci.unwrap_or(0));
        let blame = profile.map_or(Blame::NOBODY, |profile| profile.blame(bci, Guess::Unresolved));
        let was_tried = blame.was_wrong();
        self.leave((!was_tried).then_some(blame));
        if was_tried && self.activations.len() == 1 { Err(GaveUp) } else { Ok(false) }
    }
}

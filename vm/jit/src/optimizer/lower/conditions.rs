//! Conditions, evaluated where they are used, and switches.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, JumpTableData, Value, types};
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::memory::low_address;

use super::{FLAGS, Lowerer};
use crate::optimizer::graph::{Id, Op, Relation, Test};
use crate::x64::offsets::{CHECK_OFFSET, FILTER, FILTER_BITS, INITIALIZER, IS_OVERRIDDEN};

/// A switch with fewer keys than this compares them one by one.
const FEW_KEYS: usize = 4;

impl Lowerer<'_, '_> {
    /// The flag for a test that takes no branches.
    fn flag(&mut self, (condition, expected): Test) -> Option<Value> {
        let relation = match self.graph[condition].op {
            Op::Compare(relation) => relation,
            Op::IsNotOverridden(method) => {
                let method = self.word(low_address(method) as usize);
                let is_overridden = self.ins().load(types::I8, FLAGS, method, IS_OVERRIDDEN);
                return Some(self.is(if expected { IntCC::Equal } else { IntCC::NotEqual }, is_overridden, 0));
            }
            Op::IsInitializer(class) => {
                let (class, thread) = (self.word(low_address(class) as usize), self.thread());
                let initializer = self.ins().load(types::I64, FLAGS, class, INITIALIZER);
                return Some(self.ins().icmp(
                    if expected { IntCC::Equal } else { IntCC::NotEqual },
                    initializer,
                    thread,
                ));
            }
            _ => return None,
        };
        let [left, right] = [0, 1].map(|index| self.argument(condition, index));
        let (of_integers, of_floats) = match relation {
            Relation::Equal => (IntCC::Equal, FloatCC::Equal),
            Relation::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
            Relation::AtMost => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Relation::Below => (IntCC::UnsignedLessThan, FloatCC::LessThan),
        };
        Some(match self.cursor.func.dfg.value_type(left).is_float() {
            true => self.ins().fcmp(if expected { of_floats } else { of_floats.complement() }, left, right),
            false => self.ins().icmp(if expected { of_integers } else { of_integers.complement() }, left, right),
        })
    }

    /// Ends the current code with a jump to `yes`, which is likelier, or to `no`.
    pub fn branch(&mut self, test @ (condition, expected): Test, yes: ir::Block, no: ir::Block) {
        if let Some(flag) = self.flag(test) {
            return self.branch_on(flag, yes, no);
        }
        // What is loaded on one of the ways would not be at hand on the others.
        let mut needed = self.liveness.empty();
        self.liveness.add_value(condition, &mut needed);
        self.liveness.members(&needed).into_iter().for_each(|id| _ = self.value(id));
        let (node, [holds, fails]) = (&self.graph[condition], if expected { [yes, no] } else { [no, yes] });
        match node.op {
            Op::Constant(answer) => self.jump(if answer != 0 { holds } else { fails }, &[]),
            Op::Either(answers) => {
                let second = self.new_block(true);
                self.branch((node.arguments[0], answers[0]), holds, second);
                self.cursor.goto_bottom(second);
                self.branch((node.arguments[1], answers[1]), holds, fails);
            }
            Op::IsInstance { of_null } => {
                let object = self.argument(condition, 0);
                if !self.graph.facts(node.arguments[0]).is_non_null {
                    self.unless(object, if of_null { holds } else { fails });
                }
                let class = self.class_of(object);
                self.check_type(test, class, holds, fails);
            }
            Op::IsSubtype => {
                let class = self.argument(condition, 0);
                self.check_type(test, class, holds, fails);
            }
            _ => unreachable!("not a condition"),
        }
    }

    /// Whether `class` is a subtype of the condition's second argument.
    fn check_type(&mut self, (condition, is_likely): Test, class: Value, yes: ir::Block, no: ir::Block) {
        let known = self.graph.class(self.graph[condition].arguments[1]);
        let target = self.argument(condition, 1);
        let found = match known {
            Some(known) if known.is_final => class,
            Some(known) => self.ins().uload32(FLAGS, class, known.check_offset as i32),
            None => {
                let offset = self.ins().uload32(FLAGS, target, CHECK_OFFSET);
                let entry = self.ins().iadd(class, offset);
                self.ins().uload32(FLAGS, entry, 0)
            }
        };
        let mut is_found = self.ins().icmp(IntCC::Equal, found, target);
        if known.is_none_or(|known| known.filter_bits != 0 && !known.is_final) {
            let is_expected = self.cursor.func.layout.is_cold(no);
            let (filter, search) = (self.new_block(is_expected || self.is_cold), self.new_block(true));
            self.branch_on(is_found, yes, filter);
            self.cursor.goto_bottom(filter);
            let target = self.argument(condition, 1);
            let ours = self.ins().load(types::I64, FLAGS, class, FILTER);
            let theirs = self.ins().load(types::I64, FLAGS, target, FILTER_BITS);
            let shared = self.ins().band(ours, theirs);
            self.ins().brif(shared, search, &[], no, &[]);
            self.cursor.goto_bottom(search);
            is_found = self.ask(self.engine.stubs.preserving_is_subtype, class, target);
            is_found = self.ins().band_imm_u(is_found, 1);
        }
        if is_likely {
            self.branch_on(is_found, yes, no);
        } else {
            self.ins().brif(is_found, yes, &[], no, &[]);
        }
    }

    pub fn select(&mut self, id: Id) -> Value {
        let (graph, condition) = (self.graph, self.graph[id].arguments[0]);
        let constants = [1, 2].map(|index| graph.integer(graph[id].arguments[index]));
        let is_answer = graph[id].kind == Kind::Int && matches!(constants, [Some(1), Some(0)] | [Some(0), Some(1)]);
        let [yes, no] = [1, 2].map(|index| self.argument(id, index));
        match self.flag((condition, !is_answer || constants[0] == Some(1))) {
            Some(flag) if is_answer => self.ins().uextend(types::I32, flag),
            Some(flag) => self.ins().select(flag, yes, no),
            None => {
                let [holds, fails, done] = [(); 3].map(|()| self.next_block());
                self.branch((condition, true), holds, fails);
                for (block, value) in [(holds, yes), (fails, no)] {
                    self.cursor.goto_bottom(block);
                    self.jump(done, &[value]);
                }
                self.cursor.goto_bottom(done);
                self.parameter(done, graph[id].kind)
            }
        }
    }

    /// `cases` has the keys in order, each with its way. The first way is the default.
    pub fn switch(&mut self, key: Value, cases: &[(i32, usize)], ways: &[ir::Block]) {
        if cases.len() < FEW_KEYS {
            for &(case, way) in cases {
                let differs = self.is(IntCC::NotEqual, key, case.into());
                self.unless(differs, ways[way]);
            }
            return self.jump(ways[0], &[]);
        }
        let (low, high) = (cases[0].0, cases[cases.len() - 1].0);
        if high.abs_diff(low) as usize <= 4 * cases.len() {
            let way_of = |key| cases.binary_search_by_key(&key, |case| case.0).map_or(0, |index| cases[index].1);
            let mut call = |way: usize| self.cursor.func.dfg.block_call(ways[way], &[]);
            let (default, table) = (call(0), (low..=high).map(|key| call(way_of(key))).collect::<Vec<_>>());
            let table = self.cursor.func.create_jump_table(JumpTableData::new(default, &table));
            let low = self.number(Kind::Int, low as u64);
            let index = self.ins().isub(key, low);
            self.ins().br_table(index, table);
            return;
        }
        let ((lower, upper), later) = (cases.split_at(cases.len() / 2), self.next_block());
        let is_lower = self.is(IntCC::SignedLessThan, key, upper[0].0.into());
        self.unless(is_lower, later);
        self.switch(key, lower, ways);
        self.cursor.goto_bottom(later);
        self.switch(key, upper, ways);
    }
}

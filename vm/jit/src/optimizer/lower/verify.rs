//! Checking the sites' reference maps against the code itself.
//!
//! A collection at a site moves objects, and updates only the words of the area that the site lists. So after
//! a site, code must not use a reference that was in a register, or load one from a word that the site omits.

use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{self, Inst, Opcode, Value, ValueDef};
use foldhash::HashSet;

use super::Lowered;
use crate::optimized::{Place, Site};

/// What lowering did with references.
#[derive(Default)]
pub struct References {
    /// In either form. Values that are computed from them are found here.
    pub values: Vec<Value>,
    /// Each instruction that stores one in the area, or that loads one, with the offset.
    pub stores: Vec<(Inst, u32)>,
    pub loads: Vec<(Inst, u32)>,
}

struct Code<'l> {
    lowered: &'l Lowered,
    function: &'l ir::Function,
    edges: ControlFlowGraph,
}

pub fn verify(lowered: &Lowered) -> Result<(), String> {
    let (function, references) = (&lowered.function, &lowered.references);
    let code = Code { lowered, function, edges: ControlFlowGraph::with_function(function) };
    let pointers = code.derived_from(&references.values);
    for user in code.instructions() {
        for value in function.dfg.inst_values(user).filter(|value| pointers.contains(value)) {
            let (defining, block) = match function.dfg.value_def(value) {
                ValueDef::Param(block, _) => (None, Some(block)),
                definition => (definition.inst(), None),
            };
            if !code.sites_before(user, |inst| Some(inst) == defining, block).is_empty() {
                return Err(format!("a reference stays in a register across a site: {value}\n{function}"));
            }
        }
    }
    for &(load, offset) in &references.loads {
        let stores: Vec<_> = references.stores.iter().filter(|store| store.1 == offset).map(|store| store.0).collect();
        let lists = |site: &Site| {
            let mut places = site.scopes.iter().flat_map(|scope| &scope.places);
            places.any(|(_, place)| matches!(*place, Place::Reference(listed) if listed == offset))
        };
        if !code.sites_before(load, |inst| stores.contains(&inst), None).into_iter().all(lists) {
            return Err(format!("a site omits a reference that is loaded later: at offset {offset}\n{function}"));
        }
    }
    Ok(())
}

impl Code<'_> {
    fn instructions(&self) -> impl Iterator<Item = Inst> {
        let layout = &self.function.layout;
        layout.blocks().flat_map(|block| layout.block_insts(block))
    }

    /// The references, their other forms, and addresses within their objects. Null is none of these.
    fn derived_from(&self, references: &[Value]) -> HashSet<Value> {
        let dfg = &self.function.dfg;
        let is_constant =
            |value: Value| dfg.value_def(value).inst().is_some_and(|inst| dfg.insts[inst].opcode() == Opcode::Iconst);
        let mut pointers: HashSet<_> = references.iter().copied().filter(|&value| !is_constant(value)).collect();
        // An instruction is made after those that give its arguments.
        let mut instructions: Vec<_> = self.instructions().collect();
        instructions.sort();
        for inst in instructions {
            let keeps_address = matches!(dfg.insts[inst].opcode(), Opcode::Iadd | Opcode::Ushr | Opcode::Ireduce);
            if keeps_address && dfg.inst_args(inst).iter().any(|argument| pointers.contains(argument)) {
                pointers.insert(dfg.first_result(inst));
            }
        }
        pointers
    }

    fn site(&self, inst: Inst) -> Option<&Site> {
        let location = self.function.srcloc(inst);
        let is_site = self.function.dfg.insts[inst].opcode().is_call() && !location.is_default();
        if is_site { self.lowered.sites[location.bits() as usize].as_ref() } else { None }
    }

    /// The sites on the ways back from an instruction, to one that `is_source` or to the start of `source_block`.
    fn sites_before(
        &self,
        from: Inst,
        is_source: impl Fn(Inst) -> bool,
        source_block: Option<ir::Block>,
    ) -> Vec<&Site> {
        let layout = &self.function.layout;
        let (mut sites, mut work, mut seen) = (Vec::new(), vec![from], HashSet::default());
        'ways: while let Some(mut inst) = work.pop() {
            while let Some(previous) = layout.prev_inst(inst) {
                if is_source(previous) {
                    continue 'ways;
                }
                sites.extend(self.site(previous));
                inst = previous;
            }
            let block = layout.inst_block(inst).expect("an instruction in a block");
            if Some(block) != source_block {
                work.extend(self.edges.pred_iter(block).map(|edge| edge.inst).filter(|&jump| seen.insert(jump)));
            }
        }
        sites
    }
}

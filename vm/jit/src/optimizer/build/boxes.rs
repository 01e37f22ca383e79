//! `Integer.valueOf` and `Long.valueOf`, as one operation. Their bytecode merges a cached box with a new one, which
//! would hide the number from whoever unboxes it, and keep the box from being removed.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::bytecode::instructions;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::Builder;
use crate::MethodCode;
use crate::optimizer::graph::{Allocation, Facts, Id, Op};
use crate::optimizer::objects::Content;

impl Builder<'_, '_> {
    /// `None` until the method has both used its cache and made a box. Its bytecode does better than this until then.
    pub fn box_number(&mut self, value_of: &'static MethodCode, number: Id) -> Option<Id> {
        let source = value_of.source?;
        let linked = || instructions(source.code.bytes).filter(|it| matches!(it.opcode(), op::GETSTATIC | op::NEW));
        if !linked().all(|instruction| value_of.link(instruction).is_ready(instruction.opcode())) {
            return None;
        }
        let new = linked().find(|instruction| instruction.opcode() == op::NEW)?;
        let reads_array = |index| source.constants.member(index).is_some_and(|field| field.descriptor.starts_with('['));
        let field = value_of.link(linked().find(|it| it.opcode() == op::GETSTATIC && reads_array(it.constant()))?);
        let holder = self.graph.mirror(field.holder());
        let (holder, offset) = (self.graph.object_root(holder)?, field.first.load(Relaxed) as usize);
        let Content::Object(cache @ Some(_)) = self.graph.objects.field(holder, offset, Kind::Reference, false) else {
            return None;
        };
        let (class, mark) = (value_of.holder, (self.engine.queries.allocation_mark)(value_of, new.bci));
        let method = self.graph.address(value_of);
        let boxed = self.add_stop(Op::Box(Allocation { class, mark, cache }), Kind::Reference, &[number, method]);
        self.graph[boxed].facts = Facts::exactly(class);
        Some(boxed)
    }
}

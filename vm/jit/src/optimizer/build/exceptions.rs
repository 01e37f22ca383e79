//! A `throw` whose handler is in the same graph is a jump. All others are left to the unwinder.

use rjvm_classfile::descriptor::Kind;

use super::{Builder, Edge};
use crate::SlowPath;
use crate::optimizer::graph::{Id, LOCK, Op};

impl Builder<'_, '_> {
    pub fn throw(&mut self) {
        let exception = self.pop_non_null();
        match self.way_to_handler(exception) {
            Some((depth, edge)) => self.activations[depth].caught.push(edge),
            None => {
                self.add_stop(Op::Slow(SlowPath::Throw), Kind::Void, &[exception]);
                self.add(Op::Unreachable, Kind::Void, &[]);
            }
        }
    }

    /// The activation that is sure to catch the exception, and its state at the handler.
    fn way_to_handler(&self, exception: Id) -> Option<(usize, Edge)> {
        let class = self.graph.facts(exception).exact_class()?;
        let mut state = &self.here;
        for (depth, activation) in self.activations.iter().enumerate().rev() {
            let (analysis, order) = &*activation.analysis;
            for handler in analysis.code.handlers_at(state.bci?) {
                let caught = || activation.method.source?.links[usize::from(handler.catch_type)].class();
                if handler.catch_type == 0 || (self.engine.queries.is_subtype)(class, caught()?) {
                    let bci = Some(handler.handler.into()).filter(|bci| order.handlers.contains(bci))?;
                    let locals = &state.slots[..1 + activation.method.max_locals as usize];
                    let slots = [locals, &[Some(exception)]].concat();
                    return Some((depth, Edge { bci: Some(bci), slots, ..self.here.clone() }));
                }
            }
            state = activation.called_from.as_ref().filter(|_| state.slots[LOCK].is_none())?;
        }
        None
    }
}

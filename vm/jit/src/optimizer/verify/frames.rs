//! The rules of frames: they agree with the bytecode, and going back to a checkpoint repeats no effect.

use foldhash::HashSet;
use rjvm_classfile::descriptor::Kind;

use super::{Checked, Layout, ensure};
use crate::frame::Operands;
use crate::optimizer::graph::{Id, LOCK, Node, Op};

impl Layout<'_, '_> {
    pub fn check_frame(&self, id: Id) -> Checked {
        let (graph, node) = (self.graph, &self.graph[id]);
        let may_hold_virtual = matches!(node.op, Op::Frame(_) | Op::Snapshot(_) | Op::Refined | Op::KeepAlive);
        let takes_virtual = node.arguments.iter().any(|&value| self.is_virtual(value));
        ensure(may_hold_virtual || !takes_virtual, "an object is used that is never made")?;

        let is_guard = matches!(node.op, Op::Guard { .. });
        let Some(frame) = node.frame else {
            ensure(!is_guard && !node.may_stop(), "a frame is missing")?;
            return if matches!(node.op, Op::Frame(_)) { self.check_reference_map(id) } else { Ok(()) };
        };
        ensure(matches!(graph[frame].op, Op::Frame(_)), "a frame is missing")?;
        match node.op {
            Op::Frame(_) => self.check_reference_map(id),
            Op::Guard { .. } | Op::Enter(_) => {
                ensure(graph.frame_info(frame).is_checkpoint, "a guard's frame is no checkpoint")?;
                self.check_snapshots(frame)?;
                self.check_no_effect_since(frame, id)
            }
            _ => {
                if graph.frame_info(frame).is_resumable() {
                    self.check_snapshots(frame)?;
                }
                let mut held = graph.scopes(frame).flat_map(|(_, values)| values);
                let needs_virtual = held.any(|held| held.serves_handler && self.is_virtual(held.value));
                ensure(!needs_virtual, "a handler needs an object that is never made")
            }
        }
    }

    fn is_virtual(&self, value: Id) -> bool {
        matches!(self.graph[self.graph.root(value)].op, Op::Virtual(_))
    }

    /// Once the frame is unpacked, the collector finds its references by the bytecode's own map.
    fn check_reference_map(&self, frame: Id) -> Checked {
        let (graph, info) = (self.graph, self.graph.frame_info(frame));
        let Some((source, bci)) = info.method.source.zip(info.bci) else { return Ok(()) };
        let maps = info.method.maps(source);
        let references: Vec<_> = maps.references(bci.into(), Operands::Live, |_| 0).map(|slot| 1 + slot).collect();
        for (&position, &value) in info.positions.iter().zip(&graph[frame].arguments) {
            let is_mapped = position as usize == LOCK || references.contains(&(position as usize));
            ensure(is_mapped == (graph[value].kind == Kind::Reference), "a frame disagrees with the reference map")?;
        }
        let is_operand = |position: &u32| (1 + info.method.max_locals..info.length).contains(position);
        let mut operands = references.iter().map(|&position| position as u32).filter(is_operand);
        ensure(operands.all(|position| info.positions.contains(&position)), "a frame lacks an operand")?;
        let is_whole = info.length as usize == 1 + maps.slot_count(bci.into());
        ensure(is_whole || !info.is_checkpoint, "a checkpoint has the wrong number of operands")
    }

    fn check_snapshots(&self, frame: Id) -> Checked {
        let (graph, snapshots) = (self.graph, self.graph.snapshots(frame));
        let in_slots = graph.scopes(frame).flat_map(|(_, values)| values).map(|held| held.value);
        let in_fields = snapshots.iter().flat_map(|&snapshot| graph[snapshot].arguments.iter().copied());
        for object in in_slots.chain(in_fields).filter(|&value| self.is_virtual(value)) {
            let has_snapshot = snapshots.iter().any(|&snapshot| graph[snapshot].arguments[0] == graph.root(object));
            ensure(has_snapshot, "a checkpoint has no snapshot of an object that is never made")?;
        }
        Ok(())
    }

    fn is_visible_effect(&self, node: &Node, checkpoint: Id) -> bool {
        match node.op {
            // Going back forgets an object that was made since.
            Op::Store(location) if !location.is_volatile => {
                let object = self.graph.root(node.arguments[0]);
                !(matches!(self.graph[object].op, Op::New(_)) && object > checkpoint)
            }
            _ => node.has_effect(),
        }
    }

    /// Walks back along every way from the guard to its checkpoint.
    fn check_no_effect_since(&self, checkpoint: Id, guard: Id) -> Checked {
        let graph = self.graph;
        let (mut work, mut seen) = (vec![(graph[guard].block, Some(guard))], HashSet::default());
        while let Some((block, start)) = work.pop() {
            let backwards = graph[block].body.iter().copied().rev();
            let earlier = backwards.skip_while(|&id| start.is_some_and(|start| id != start));
            for id in earlier.take_while(|&id| id != checkpoint) {
                ensure(!self.is_visible_effect(&graph[id], checkpoint), "a guard would repeat an effect")?;
            }
            if block != graph[checkpoint].block {
                work.extend(
                    graph[block].predecessors.iter().filter(|&&from| seen.insert(from)).map(|&from| (from, None)),
                );
            }
        }
        Ok(())
    }
}

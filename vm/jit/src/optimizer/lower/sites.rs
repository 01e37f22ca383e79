//! The places where the runtime may look at a frame: what is saved there, and the [`Site`] that says where.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self, InstBuilder, StackSlot, Value, types};
use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;

use super::{FLAGS, Lowerer};
use crate::SlowPath;
use crate::optimized::{NO_POSITION, Place, Scope, Site, Virtual};
use crate::optimizer::graph::{Allocation, FrameInfo, Id, LOCK, Op};
use crate::profile::Blame;

/// The part of the frame that sites describe.
pub struct Area {
    slot: StackSlot,
    homes: SecondaryMap<Id, Option<u32>>,
    /// Words that any site may use for what it alone saves.
    scratch: Vec<u32>,
    /// The code that leaves at a checkpoint, by the registers of its values.
    exits: HashMap<(Id, Vec<Option<Value>>), ir::Block>,
    pub sites: Vec<Option<Site>>,
}

impl Area {
    pub fn new(slot: StackSlot) -> Area {
        let (homes, scratch, exits, sites) = Default::default();
        Area { slot, homes, scratch, exits, sites }
    }

    pub fn home(&self, id: Id) -> u32 {
        self.homes[id].expect("a value that was saved")
    }
}

/// The values that one site has placed so far.
#[derive(Default)]
struct Placed {
    places: HashMap<Id, Place>,
    scratch_used: usize,
    virtuals: Vec<Id>,
}

impl Lowerer<'_, '_> {
    fn grow_area(&mut self, bytes: u32) -> u32 {
        let size = &mut self.cursor.func.sized_stack_slots[self.area.slot].size;
        *size = size.next_multiple_of(bytes) + bytes;
        *size - bytes
    }

    fn store_in_area(&mut self, id: Id, offset: u32) {
        let (value, slot) = (self.value(id), self.area.slot);
        let address = self.ins().stack_addr(types::I64, slot, offset as i32);
        if self.graph[id].kind == Kind::Reference {
            let compressed = self.encode(value);
            let store = self.ins().istore32(FLAGS, compressed, address, 0);
            self.references.stores.push((store, offset));
        } else {
            self.ins().store(FLAGS, value, address, 0);
        }
    }

    pub fn reload(&mut self, offset: u32, kind: Kind) -> Value {
        let slot = self.area.slot;
        let address = self.ins().stack_addr(types::I64, slot, offset as i32);
        if kind == Kind::Reference {
            self.references.loads.push((self.cursor.func.dfg.value_def(address).unwrap_inst(), offset));
        }
        self.load(kind, address, 0)
    }

    /// Puts a value in its home, where it stays for as long as it is live.
    pub fn save(&mut self, id: Id) {
        if !std::mem::replace(&mut self.held[id].is_saved, true) {
            let home = self.area.homes[id].unwrap_or_else(|| self.grow_area(self.graph[id].kind.size() as u32));
            self.area.homes[id] = Some(home);
            self.store_in_area(id, home);
        }
    }

    /// Saves the values that are live across a node, or in its frame.
    pub fn save_live(&mut self, id: Id) {
        let held = &self.live | self.liveness.in_frame(self.graph[id].frame.expect("a node that may stop"));
        self.liveness.members(&held).into_iter().for_each(|id| self.save(id));
    }

    fn store_in_scratch(&mut self, id: Id, placed: &mut Placed) -> u32 {
        if placed.scratch_used == self.area.scratch.len() {
            let offset = self.grow_area(8);
            self.area.scratch.push(offset);
        }
        let (offset, held) = (self.area.scratch[placed.scratch_used], self.held[id]);
        placed.scratch_used += 1;
        // Guards share an exit whatever registers hold the values that are saved.
        self.held[id].register = held.register.filter(|_| !held.is_saved);
        self.store_in_area(id, offset);
        // What is loaded here isn't at hand on the other ways.
        self.held[id] = held;
        offset
    }

    /// Where the runtime finds a value, which is stored now if need be.
    fn place(&mut self, id: Id, placed: &mut Placed) -> Place {
        let id = self.graph.root(id);
        let place = match (self.graph[id].op, placed.places.get(&id)) {
            (_, Some(&Place::Reference(offset))) => return Place::Alias(offset),
            (_, Some(&place)) => return place,
            (Op::Constant(bits), _) => return Place::Constant(bits.to_ne_bytes()),
            (Op::Object(root), _) => return Place::Root(root),
            (Op::Virtual(_), _) => {
                placed.virtuals.push(id);
                Place::Virtual(placed.virtuals.len() as u32 - 1)
            }
            _ => {
                let offset =
                    if self.held[id].is_saved { self.area.home(id) } else { self.store_in_scratch(id, placed) };
                match self.graph[id].kind {
                    Kind::Reference => Place::Reference(offset),
                    Kind::Long | Kind::Double => Place::Wide(offset),
                    _ => Place::Narrow(offset),
                }
            }
        };
        *placed.places.entry(id).or_insert(place)
    }

    /// Saves what a site must give: all of a resumable frame; or else references, and what handlers need.
    fn describe(&mut self, frame: Id, others: &[Id], placed: &mut Placed) -> Site {
        let (graph, innermost) = (self.graph, self.graph.frame_info(frame));
        let (mut scopes, mut catches) = (Vec::new(), false);
        for (info, values) in graph.scopes(frame).collect::<Vec<_>>().into_iter().rev() {
            let mut places = Vec::new();
            for held in values {
                let node = &graph[held.value];
                let is_real = node.kind == Kind::Reference && !matches!(node.op, Op::Virtual(_));
                if held.position == LOCK as u32 && is_real {
                    // The lock is a root of its own.
                    places.push((held.position, Place::Reference(self.store_in_scratch(held.value, placed))));
                    catches = true;
                } else if innermost.is_resumable() || is_real || held.serves_handler {
                    places.push((held.position, self.place(held.value, placed)));
                }
            }
            catches |= info.handled.is_some();
            scopes.push((info, places));
        }
        let (mut virtuals, mut hidden) = (Vec::new(), Vec::new());
        while let Some(&object) = placed.virtuals.get(virtuals.len()) {
            let snapshot = graph.snapshots(frame).iter().map(|&id| &graph[id]).find(|node| node.arguments[0] == object);
            let (Some(snapshot), Op::Virtual(Allocation { class, mark, cache })) = (snapshot, graph[object].op) else {
                unreachable!("no snapshot")
            };
            let Op::Snapshot(layout) = snapshot.op else { unreachable!("not a snapshot") };
            let fields = graph.layouts[layout as usize].iter().zip(&snapshot.arguments[1..]);
            let fields: Box<[_]> =
                fields.map(|(&(offset, kind), &value)| (offset, kind, self.place(value, placed))).collect();
            hidden.extend(fields.iter().map(|field| field.2));
            let length =
                graph[object].arguments.first().and_then(|&length| graph.integer(length)).map(|length| length as usize);
            virtuals.push(Virtual { class, mark, length, cache, fields });
        }
        hidden.extend(others.iter().map(|&id| self.place(id, placed)));
        scopes[0].1.extend(
            hidden.into_iter().filter(|place| matches!(place, Place::Reference(_))).map(|place| (NO_POSITION, place)),
        );
        let scope = |(info, places): (&FrameInfo, Vec<_>)| Scope {
            method: info.method,
            bci: info.bci,
            length: info.length,
            places: places.into(),
        };
        let scopes = scopes.into_iter().map(scope).collect();
        Site { resumption: innermost.resumption, catches, scopes, virtuals: virtuals.into() }
    }

    /// Emits the one call that a site describes.
    fn at_site<T>(&mut self, site: Site, call: impl FnOnce(&mut Self) -> T) -> T {
        self.cursor.set_srcloc(ir::SourceLoc::new(self.area.sites.len() as u32));
        self.area.sites.push(Some(site));
        let result = call(self);
        self.cursor.set_srcloc(Default::default());
        self.compressed.clear();
        result
    }

    /// Of all that is live across the current node, which has been saved.
    pub fn forget_registers(&mut self) {
        self.liveness.members(&self.live).into_iter().for_each(|id| self.held[id].register = None);
    }

    /// A call during which the stack may be walked. What is live across it has been saved.
    pub fn stop<T>(&mut self, id: Id, call: impl FnOnce(&mut Self) -> T) -> T {
        let (frame, live) =
            (self.graph[id].frame.expect("a node that may stop"), self.liveness.references_among(&self.live));
        let site = self.describe(frame, &live, &mut Placed::default());
        self.forget_registers();
        self.at_site(site, call)
    }

    /// Ends a node's fast path, which has this result, and builds its slow path in the block `slow`.
    pub fn rarely(
        &mut self,
        id: Id,
        slow: ir::Block,
        result: Option<Value>,
        path: SlowPath,
        operands: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Option<Value> {
        let (frame, live) =
            (self.graph[id].frame.expect("a node that may stop"), self.liveness.references_among(&self.live));
        if path != SlowPath::Poll {
            // Loading one again if it is needed takes less code than carrying it round the slow path.
            let is_at_home = |&id: &Id| self.held[id].is_saved && self.flow.loop_around(self.graph[id].block).is_none();
            let resting: Vec<_> = live.iter().copied().filter(is_at_home).collect();
            resting.into_iter().for_each(|id| self.held[id].register = None);
        }
        let (carried, mut values): (Vec<_>, Vec<_>) =
            live.iter().filter_map(|&id| Some((id, self.held[id].register?))).unzip();
        let done = self.next_block();
        values.extend(result);
        self.jump(done, &values);

        self.cursor.goto_bottom(slow);
        self.compressed.clear();
        let (operands, mut placed) = (operands(self), Placed::default());
        let site = self.describe(frame, &live, &mut placed);
        let stub = self.word(self.engine.stubs.shims[path as usize]);
        self.at_site(site, |this| this.call_preserving(stub, &operands));
        let reload = |id: &Id| match placed.places[id] {
            Place::Reference(offset) => self.reload(offset, Kind::Reference),
            _ => unreachable!("a live reference is in the area"),
        };
        let mut values: Vec<_> = carried.iter().map(reload).collect();
        values.extend(self.result(id, Self::shim_result));
        self.jump(done, &values);

        self.cursor.goto_bottom(done);
        carried.into_iter().for_each(|id| self.held[id].register = Some(self.parameter(done, Kind::Reference)));
        result.map(|_| self.parameter(done, self.graph[id].kind))
    }

    pub fn guard(&mut self, id: Id, expected: bool, blame: Option<Blame>) {
        let (next, failure) = (self.next_block(), self.new_block(true));
        self.branch((self.graph[id].arguments[0], expected), next, failure);
        let compressed = std::mem::take(&mut self.compressed);
        let exit = self.exit(self.graph[id].frame.expect("a guard has a checkpoint"));
        self.cursor.goto_bottom(failure);
        let blame = self.word(Blame::encode(blame));
        self.jump(exit, &[blame]);
        self.cursor.goto_bottom(next);
        self.compressed = compressed;
    }

    /// The code that goes back to a checkpoint, which guards share. It takes the blame.
    fn exit(&mut self, frame: Id) -> ir::Block {
        let values = self.liveness.members(self.liveness.in_frame(frame));
        let registers = values.into_iter().map(|id| self.held[id].register.filter(|_| !self.held[id].is_saved));
        let key = (frame, registers.collect());
        if let Some(&exit) = self.area.exits.get(&key) {
            return exit;
        }
        let exit = self.new_block(true);
        self.area.exits.insert(key, exit);
        self.cursor.goto_bottom(exit);
        let (blame, site) = (self.parameter(exit, Kind::Long), self.describe(frame, &[], &mut Placed::default()));
        let stub = self.word(self.engine.stubs.shims[SlowPath::Deoptimize as usize]);
        self.at_site(site, |this| this.call_preserving(stub, &[blame]));
        self.ins().trap(ir::TrapCode::unwrap_user(1));
        exit
    }
}

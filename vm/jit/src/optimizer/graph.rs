//! The SSA form: nodes in blocks, at the level of Java's operations.
//!
//! - A *condition* is a node of kind `Boolean`. It has no code of its own: each branch, guard or
//!   selection that uses it evaluates it.
//! - A *guard* leaves optimized code unless its condition is as expected. What a guard or a branch
//!   proves of a value is a [`Refined`](Op::Refined) copy of it. Operations that are safe only
//!   because of that take the copy, which [ties them to the guard](super::safety).
//! - A *frame* lists what the interpreter would hold. A guard's frame is a *checkpoint*: any earlier
//!   place with no visible effect since, from which the interpreter goes over the ground again.
//!
//! Blocks are numbered so that only the back edges of loops lead to a lower number. A block with
//! several successors is their only predecessor.

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use foldhash::HashMap;
use rjvm_classfile::descriptor::Kind;
use smallvec::SmallVec;

use super::analysis::Locals;
use super::objects::Objects;
use crate::assumptions::Assumption;
use crate::intrinsic::Function;
use crate::metadata::from_low;
use crate::optimized::Resumption;
use crate::profile::Blame;
use crate::{Dispatch, Intrinsic, MethodCode, SlowPath};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);
entity_impl!(Id, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(u32);
entity_impl!(BlockId, "b");

pub const ENTRY: BlockId = BlockId(0);

/// A condition, and the answer that is asked about.
pub type Test = (Id, bool);

pub type Arguments = SmallVec<[Id; 3]>;

/// Floating-point relations are false of NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    Less,
    /// Only between floating-point values.
    AtMost,
    /// Less, without signs.
    Below,
}

/// A set of memory cells. Two locations are the same set or have no cell in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub kind: Kind,
    /// `None` for arrays' elements.
    pub field: Option<Field>,
    pub is_volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// The class that declares it.
    pub holder: &'static Dispatch,
    pub offset: u32,
    /// Whether it lies in the holder's mirror.
    pub is_static: bool,
}

impl Location {
    pub fn element(kind: Kind) -> Location {
        Location { kind, field: None, is_volatile: false }
    }
}

/// A class to instantiate, and the mark word of the new object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation {
    pub class: &'static Dispatch,
    pub mark: u64,
    /// For a box: the root of the array that has those of the numbers from [`LEAST_CACHED`](crate::optimized::LEAST_CACHED) on.
    pub cache: Option<u32>,
}

/// Each operation's comment lists its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of a slot.
    Constant(u64),
    /// The object in the root at this address. Different nodes are different objects.
    Object(u32),
    /// By position in a frame.
    Parameter(u16),
    /// One for each predecessor.
    Phi,
    /// A phi that still lacks some of them, so that nothing may be concluded from those that it has.
    UnfinishedPhi,
    /// A value, and the guard or anchor that proves the node's facts. With none, it stays in its block.
    Refined,
    /// Stands for having taken the branch into its block.
    Anchor,
    /// Named by the opcode for ints. Left and right, or just one; and the proof that a divisor isn't zero.
    Arithmetic(u8),
    Convert(u8),
    /// `lcmp` and its kin.
    Order(u8),
    Math(Function),
    /// A condition, and the values where it holds and where it doesn't.
    Select,
    Compare(Relation),
    /// An object and a class.
    IsInstance {
        of_null: bool,
    },
    /// A class, and one that it may be a subtype of.
    IsSubtype,
    /// A receiver. Holds while no class overrides the method, and so for any object that exists by then.
    IsNotOverridden(&'static MethodCode),
    /// Whether this thread is initializing the class. That can't change while a frame is on its stack.
    IsInitializer(&'static Dispatch),
    /// Two conditions, of which one at least gives its answer here.
    Either([bool; 2]),
    Length,
    ClassOf,
    /// An instance of `java.lang.Class`, which is this class. The class that it stands for.
    Mirrored(&'static Dispatch),
    /// A class, and an instance if only some classes have the field. What it holds at an offset, as this kind.
    ClassField(i32, Kind),
    /// A class and an instance. The method that it selects.
    VirtualMethod(&'static MethodCode),
    /// The same for a method of an interface.
    InterfaceMethod(&'static MethodCode),
    /// It changes when a virtual thread is mounted.
    CurrentThread,
    /// An object, and for an element its index.
    Load(Location),
    /// The same of a field that may change at any safepoint, so that it is neither moved nor reused.
    Reread(Location),
    /// As for a load, and then the value.
    Store(Location),
    /// An array of bytes, an index in chars, and a char if it is to be stored.
    Char,
    /// Two arrays of bytes. One if they are equal, and otherwise zero.
    SameBytes,
    /// The arguments of a method of `Unsafe`, without the receiver.
    Access(Intrinsic),
    /// The same, where it orders nothing, and stores only outside the heap or to an array of bytes.
    PlainAccess(Intrinsic),
    /// Those of `System.arraycopy`, all checked, for elements of this kind.
    Copy(Kind),
    /// Those of the [vector code](crate::x64::vectors) at this address.
    Vector(usize),
    /// An object, which is live up to here.
    KeepAlive,
    /// The length, for an array.
    New(Allocation),
    /// A number, and the method that boxes it. The box may be a cached one.
    Box(Allocation),
    /// An allocation that was removed, which only frames refer to.
    Virtual(Allocation),
    /// An object, which is entered or left.
    Monitor {
        enters: bool,
        is_method: bool,
    },
    Poll,
    /// A method and its arguments.
    Call,
    /// The arguments of a method that has a [`Leaf`](crate::Leaf).
    CallLeaf(&'static MethodCode),
    /// Its operands. For a multidimensional array, the class and the lengths.
    Slow(SlowPath),
    /// A condition. With no blame, a failure means that an exception is about to be thrown.
    Guard {
        expected: bool,
        blame: Option<Blame>,
    },
    /// For testing: a counter's next value.
    Tick,
    /// An index of [`Graph::frames`]. The value at each position, and then snapshots.
    Frame(u32),
    /// An index of [`Graph::layouts`]. A virtual object, and the values of its fields.
    Snapshot(u32),
    Jump,
    /// The jump into a loop. Its frame serves the guards that are moved out of the loop, whose blame this is.
    Enter(Option<Blame>),
    /// A condition.
    Branch,
    /// An index of [`Graph::switches`]. The key.
    Switch(u32),
    Return,
    Unreachable,
}

impl Op {
    /// Whether its value depends on its arguments alone.
    pub fn is_pure(self) -> bool {
        use Op::*;
        matches!(self, Arithmetic(_) | Convert(_) | Order(_) | Math(_) | Select)
            || matches!(self, Compare(_) | IsInstance { .. } | IsNotOverridden(_) | IsInitializer(_) | Either(_))
            || matches!(self, IsSubtype | Mirrored(_))
            || matches!(self, Length | ClassOf | ClassField(..) | VirtualMethod(_) | InterfaceMethod(_))
    }

    /// Whether it may write any memory, or see what other threads wrote.
    pub fn is_barrier(self) -> bool {
        use Op::*;
        match self {
            Load(location) | Store(location) => location.is_volatile,
            _ => matches!(self, Access(_) | Monitor { .. } | Call | CallLeaf(_) | Slow(_) | Vector(_)),
        }
    }
}

/// What is known of a reference.
#[derive(Clone, Copy, Default, PartialEq)]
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

    pub fn subtype(class: &'static Dispatch) -> Facts {
        Facts { is_non_null: false, class: Some(class), is_exact: class.is_final }
    }

    pub fn exact_class(self) -> Option<&'static Dispatch> {
        self.class.filter(|_| self.is_exact)
    }

    /// What holds of a value that is one or the other.
    pub fn meet(self, other: Facts) -> Facts {
        let class = self.class.filter(|_| self.class == other.class);
        Facts {
            is_non_null: self.is_non_null && other.is_non_null,
            class,
            is_exact: class.is_some() && self.is_exact && other.is_exact,
        }
    }

    /// What holds where both do.
    pub fn and(self, other: Facts) -> Facts {
        let best = if self.class.is_none() || other.is_exact { other } else { self };
        Facts { is_non_null: self.is_non_null || other.is_non_null, ..best }
    }
}

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    /// As on the operand stack. Classes and methods are `Long`s.
    pub kind: Kind,
    pub arguments: Arguments,
    /// Of a guard or of what may stop; a frame's is its caller's.
    pub frame: Option<Id>,
    pub block: BlockId,
    pub facts: Facts,
}

impl Node {
    pub fn new(op: Op, kind: Kind, arguments: &[Id]) -> Node {
        Node { op, kind, arguments: arguments.into(), frame: None, block: ENTRY, facts: Facts::default() }
    }

    pub fn inputs(&self) -> impl Iterator<Item = Id> + use<'_> {
        self.arguments.iter().copied().chain(self.frame)
    }

    /// Whether the stack may be walked during it, after which it goes on.
    pub fn may_stop(&self) -> bool {
        use Op::*;
        matches!(self.op, New(_) | Box(_) | Monitor { .. } | Poll | Call | CallLeaf(_) | Slow(_))
    }

    /// Whether another thread, or a handler, could tell that it has run.
    pub fn has_effect(&self) -> bool {
        match self.op {
            Op::Load(_) | Op::Access(Intrinsic::Fence { .. }) => false,
            op => op.is_barrier() || self.written().is_some(),
        }
    }

    /// The cells that it writes, unless it is a barrier.
    pub fn written(&self) -> Option<Location> {
        match self.op {
            Op::Store(location) => Some(location),
            Op::Char if self.kind == Kind::Void => Some(Location::element(Kind::Byte)),
            Op::PlainAccess(Intrinsic::Store { .. }) => Some(Location::element(Kind::Byte)),
            Op::Copy(kind) => Some(Location::element(kind)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Block {
    pub phis: Vec<Id>,
    /// The last ends the block. Empty once the block can't be reached.
    pub body: Vec<Id>,
    /// A loop's head has its way in first.
    pub predecessors: SmallVec<[BlockId; 2]>,
    /// A branch's way for true comes first, and a switch's default.
    pub successors: SmallVec<[BlockId; 2]>,
    /// Runs for each run of the entry, by the profile.
    pub frequency: f32,
}

/// The position of a synchronized method's lock. Local variables and then operands follow it.
pub const LOCK: usize = 0;

pub struct FrameInfo {
    pub method: &'static MethodCode,
    pub bci: Option<u16>,
    pub length: u32,
    /// Those that are live.
    pub positions: Box<[u32]>,
    /// The local variables that its handlers read, if there are handlers here.
    pub handled: Option<Locals>,
    pub is_checkpoint: bool,
    /// A checkpoint has one, and so have the stops at which stale code is left.
    pub resumption: Resumption,
}

impl FrameInfo {
    /// Whether code must be able to give all of it, with snapshots.
    pub fn is_resumable(&self) -> bool {
        self.resumption != Resumption::Never
    }
}

/// A value in a frame.
#[derive(Clone, Copy)]
pub struct Held {
    pub position: u32,
    pub value: Id,
    /// Whether it is read again if an exception is thrown here.
    pub serves_handler: bool,
}

pub struct Graph<'a> {
    nodes: PrimaryMap<Id, Node>,
    pub blocks: PrimaryMap<BlockId, Block>,
    pub frames: Vec<FrameInfo>,
    /// The offsets and kinds of a snapshot's fields.
    pub layouts: Vec<Box<[(u32, Kind)]>>,
    /// The keys in order, each with the index of its successor.
    pub switches: Vec<Box<[(i32, usize)]>>,
    pub objects: Objects<'a>,
    pub assumptions: Vec<Assumption>,
    constants: HashMap<(Op, Kind), Id>,
    replacements: Vec<Id>,
}

macro_rules! index_by {
    ($($key:ty => $field:ident: $value:ty,)*) => {$(
        impl std::ops::Index<$key> for Graph<'_> {
            type Output = $value;
            fn index(&self, key: $key) -> &$value { &self.$field[key] }
        }
        impl std::ops::IndexMut<$key> for Graph<'_> {
            fn index_mut(&mut self, key: $key) -> &mut $value { &mut self.$field[key] }
        }
    )*};
}

index_by! {
    Id => nodes: Node,
    BlockId => blocks: Block,
}

pub fn stack_kind(kind: Kind) -> Kind {
    if kind.size() < 4 && kind != Kind::Void { Kind::Int } else { kind }
}

impl<'a> Graph<'a> {
    pub fn new(objects: Objects<'a>) -> Graph<'a> {
        let (nodes, blocks, frames, layouts, switches, assumptions, constants, replacements) = Default::default();
        Graph { nodes, blocks, frames, layouts, switches, objects, assumptions, constants, replacements }
    }

    /// The number of nodes ever made.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// Makes a node of `block`, which the caller puts in its place.
    pub fn create(&mut self, block: BlockId, node: Node) -> Id {
        let id = self.nodes.push(Node { block, ..node });
        self.replacements.push(id);
        id
    }

    pub fn append(&mut self, block: BlockId, node: Node) -> Id {
        let id = self.create(block, node);
        self[block].body.push(id);
        id
    }

    pub fn add_unfinished_phi(&mut self, block: BlockId, kind: Kind, arguments: &[Id]) -> Id {
        let id = self.create(block, Node::new(Op::UnfinishedPhi, kind, arguments));
        self[block].phis.push(id);
        id
    }

    /// The block has all its predecessors, and its phis have all their arguments.
    pub fn finish_phis(&mut self, block: BlockId) {
        for &phi in &self.blocks[block].phis {
            self.nodes[phi].op = Op::Phi;
        }
    }

    /// Constants lie in no block's body.
    fn intern(&mut self, op: Op, kind: Kind, facts: Facts) -> Id {
        if let Some(&id) = self.constants.get(&(op, kind)) {
            return id;
        }
        let id = self.create(ENTRY, Node { facts, ..Node::new(op, kind, &[]) });
        self.constants.insert((op, kind), id);
        id
    }

    pub fn constant(&mut self, kind: Kind, bits: u64) -> Id {
        let bits = if kind.slots() == 2 { bits } else { (bits as u32).into() };
        self.intern(Op::Constant(bits), kind, Facts::default())
    }

    pub fn int(&mut self, value: i32) -> Id {
        self.constant(Kind::Int, value as u64)
    }

    pub fn truth(&mut self, value: bool) -> Id {
        self.constant(Kind::Boolean, value.into())
    }

    /// Of a class or a method.
    pub fn address<T>(&mut self, metadata: &'static T) -> Id {
        self.constant(Kind::Long, rjvm_heap::memory::low_address(metadata).into())
    }

    /// For a root that [`Objects`] gave, or null.
    pub fn object(&mut self, root: Option<u32>) -> Id {
        match root {
            Some(root) => self.intern(Op::Object(root), Kind::Reference, Facts::exactly(self.objects[root].class)),
            None => self.constant(Kind::Reference, 0),
        }
    }

    /// The value of an integer constant, a known condition, or null.
    pub fn integer(&self, id: Id) -> Option<i64> {
        let node = &self[self.root(id)];
        match (node.op, node.kind) {
            (_, Kind::Float | Kind::Double) => None,
            (Op::Constant(bits), Kind::Int) => Some((bits as i32).into()),
            (Op::Constant(bits), _) => Some(bits as i64),
            _ => None,
        }
    }

    /// Of a node that stands for a class.
    pub fn class(&self, id: Id) -> Option<&'static Dispatch> {
        // SAFETY: a constant class is the address of one that outlives the code.
        self.integer(id).and_then(|address| unsafe { from_low(address as u32) })
    }

    pub fn object_root(&self, id: Id) -> Option<u32> {
        if let Op::Object(root) = self[self.root(id)].op { Some(root) } else { None }
    }

    /// The value, and those of which it is a refined copy.
    pub fn refinements(&self, id: Id) -> impl Iterator<Item = Id> + use<'_, 'a> {
        std::iter::successors(Some(id), |&id| (self[id].op == Op::Refined).then(|| self[id].arguments[0]))
    }

    pub fn root(&self, id: Id) -> Id {
        self.refinements(id).last().unwrap_or(id)
    }

    pub fn facts(&self, id: Id) -> Facts {
        self.refinements(id).fold(Facts::default(), |facts, id| facts.and(self[id].facts))
    }

    /// What holds of whichever of the values is chosen.
    pub fn common_facts(&self, values: &[Id]) -> Facts {
        let objects = values.iter().filter(|&&value| self.integer(value).is_none());
        let facts = objects.clone().map(|&value| self.facts(value)).reduce(Facts::meet).unwrap_or_default();
        Facts { is_non_null: facts.is_non_null && objects.count() == values.len(), ..facts }
    }

    /// Takes effect in each node when that is next [updated](Graph::update).
    pub fn replace(&mut self, old: Id, new: Id) {
        self.replacements[old.0 as usize] = new;
    }

    pub fn current(&self, mut id: Id) -> Id {
        while self.replacements[id.0 as usize] != id {
            id = self.replacements[id.0 as usize];
        }
        id
    }

    pub fn update(&mut self, id: Id) {
        for index in 0..self[id].arguments.len() {
            self[id].arguments[index] = self.current(self[id].arguments[index]);
        }
    }

    pub fn update_all(&mut self) {
        for id in self.nodes.keys() {
            self.update(id);
        }
    }

    /// Those that can be reached, in order.
    pub fn live_blocks(&self) -> Vec<BlockId> {
        self.blocks.iter().filter(|(_, block)| !block.body.is_empty()).map(|(id, _)| id).collect()
    }

    /// A block's phis, and then its body.
    pub fn nodes_of(&self, block: BlockId) -> impl Iterator<Item = Id> {
        self[block].phis.iter().chain(&self[block].body).copied()
    }

    pub fn last(&self, block: BlockId) -> Id {
        *self[block].body.last().expect("a block has an end")
    }

    /// Adds empty blocks from the number `first` on. That block and the later ones move up.
    pub fn insert_blocks(&mut self, first: BlockId, count: usize) {
        let renumber = |block: &mut BlockId| {
            if *block >= first {
                block.0 += count as u32;
            }
        };
        let mut blocks: Vec<_> = std::mem::take(&mut self.blocks).into_iter().map(|(_, block)| block).collect();
        for block in &mut blocks {
            block.predecessors.iter_mut().chain(&mut block.successors).for_each(renumber);
        }
        self.nodes.values_mut().for_each(|node| renumber(&mut node.block));
        let place = first.0 as usize;
        blocks.splice(place..place, std::iter::repeat_with(Block::default).take(count));
        self.blocks = blocks.into_iter().collect();
    }

    pub fn connect(&mut self, from: BlockId, to: BlockId) {
        self[from].successors.push(to);
        self[to].predecessors.push(from);
    }

    pub fn disconnect(&mut self, from: BlockId, to: BlockId) {
        let Some(index) = self[to].predecessors.iter().position(|&block| block == from) else { return };
        self[to].predecessors.remove(index);
        self[from].successors.retain(|block| *block != to);
        for &phi in &self.blocks[to].phis {
            self.nodes[phi].arguments.remove(index);
        }
    }

    pub fn disconnect_successors(&mut self, block: BlockId) {
        for next in self[block].successors.clone() {
            self.disconnect(block, next);
        }
    }

    pub fn frame_info(&self, frame: Id) -> &FrameInfo {
        let Op::Frame(index) = self[frame].op else { unreachable!("not a frame") };
        &self.frames[index as usize]
    }

    /// A frame and its callers, innermost first, each with its values.
    pub fn scopes(&self, frame: Id) -> impl Iterator<Item = (&FrameInfo, impl Iterator<Item = Held>)> {
        std::iter::successors(Some(frame), |&frame| self[frame].frame).scan(false, move |has_catcher, frame| {
            let info = self.frame_info(frame);
            // A method that catches then returns to callers that need everything.
            let needs_all = std::mem::replace(has_catcher, *has_catcher || info.handled.is_some());
            let held = info.positions.iter().zip(&self[frame].arguments).map(move |(&position, &value)| {
                let read = position.checked_sub(1).and_then(|local| info.handled?.checked_shr(local));
                let unlocks = position == LOCK as u32 && info.handled.is_some();
                let serves_handler = needs_all || unlocks || read.is_some_and(|read| read & 1 != 0);
                Held { position, value: self.root(value), serves_handler }
            });
            Some((info, held))
        })
    }

    pub fn snapshots(&self, frame: Id) -> &[Id] {
        &self[frame].arguments[self.frame_info(frame).positions.len()..]
    }
}

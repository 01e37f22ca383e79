//! What machine code reads of classes, methods and constant pools. All of it lies below 2 GiB.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use rjvm_classfile::bytecode::{Instruction, instructions};
use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::{Code, ConstantPool, access, op};
use rjvm_heap::memory::low_address;
use rjvm_heap::metadata::Metadata;
use rjvm_heap::{ClassRoot, ObjectRef, Shape};

use crate::engine::Compiled;
use crate::reference_map::ReferenceMaps;
use crate::{Intrinsic, ThreadContext, frame};

const DISPLAY_DEPTH: usize = 8;
const CACHED_SUPERTYPES: usize = 16;
const ITABLE_SIZE: usize = 64;
/// No thread has this address.
const INITIALIZED: usize = 1;

/// # Safety
/// `address` is 0 or came from `low_address` of a `T`.
pub(crate) unsafe fn from_low<T>(address: u32) -> Option<&'static T> {
    // SAFETY: the caller's promise; metadata outlives what refers to it.
    unsafe { (address as usize as *const T).as_ref() }
}

/// How a class is found among the supertypes of another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supertype {
    Class,
    Interface,
    Array,
}

/// By the address of an interface's method.
type Selections = Mutex<HashMap<u32, &'static MethodCode>>;

/// What a `java.lang.Class` says of its class.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Description {
    /// As `Class.getModifiers` gives them.
    pub modifiers: u16,
    /// As in the class file's header.
    pub access: u16,
    pub is_primitive: bool,
    pub is_interface: bool,
    pub is_array: bool,
}

/// A class's tables for type checks and calls. An object's class word points here. The virtual
/// method table follows it.
#[repr(C)]
pub struct Dispatch {
    pub shape: Shape,
    /// Where a subtype holds this class's address: in the display, or in the cache.
    pub(crate) check_offset: u32,
    /// An array's component class.
    pub(crate) component: u32,
    /// Whether `Object.<init>` takes the slow path, for either of the next two reasons.
    pub needs_finalizer: bool,
    pub has_finalizer: bool,
    pub is_always_sampled: bool,
    /// Whether it can have no subtypes.
    pub is_final: bool,
    pub(crate) has_subclasses: AtomicBool,
    /// What `bastore` keeps of a value.
    pub(crate) byte_mask: u8,
    depth: u16,
    vtable_length: u32,
    /// A miss in `supertypes` is final unless the subtype's `filter` has one of these bits.
    pub(crate) filter_bits: u64,
    pub(crate) filter: u64,
    pub description: Description,
    /// The address of the [`ThreadContext`] that is initializing it; or zero, or [`INITIALIZED`].
    pub(crate) initializer: AtomicUsize,
    /// The runtime's own record of the class.
    pub owner: AtomicUsize,
    /// The display of superclasses by depth, and then a cache of other supertypes.
    supertypes: [AtomicU32; DISPLAY_DEPTH + CACHED_SUPERTYPES],
    /// A cache from an interface's method (low half) to the selected method (high half).
    itable: [AtomicU64; ITABLE_SIZE],
    /// Every selection that was made when its two places in that cache were taken. Some classes have hundreds.
    more_selections: OnceLock<&'static Selections>,
}

macro_rules! compare_by_address {
    ($($type:ty),*) => {$(
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool { std::ptr::eq(self, other) }
        }
        impl Eq for $type {}
        impl std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) { std::ptr::hash(self, state) }
        }
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { write!(f, "{self:p}") }
        }
    )*};
}

compare_by_address!(Dispatch, MethodCode);

static NEXT_HASH: AtomicUsize = AtomicUsize::new(0);

impl Dispatch {
    pub fn new(
        shape: Shape,
        supertype: Supertype,
        superclass: Option<&Dispatch>,
        interfaces: &[&Dispatch],
        vtable_length: usize,
        configure: impl FnOnce(&mut Dispatch),
    ) -> &'static Dispatch {
        let depth = superclass.map_or(0, |superclass| superclass.depth.saturating_add(1));
        let in_display = supertype == Supertype::Class && usize::from(depth) < DISPLAY_DEPTH;
        let hash = if in_display { 0 } else { NEXT_HASH.fetch_add(1, Relaxed) };
        let index = if in_display { depth.into() } else { DISPLAY_DEPTH + hash % CACHED_SUPERTYPES };
        let filter_bits = match supertype {
            _ if in_display => 0,
            Supertype::Interface => 2 << (hash % 63),
            _ => 1,
        };
        let inherited = superclass.into_iter().chain(interfaces.iter().copied());
        let mut dispatch = Dispatch {
            shape,
            check_offset: (offset_of!(Dispatch, supertypes) + 4 * index) as u32,
            component: 0,
            needs_finalizer: false,
            has_finalizer: false,
            is_always_sampled: false,
            is_final: false,
            has_subclasses: false.into(),
            byte_mask: u8::MAX,
            depth,
            vtable_length: vtable_length as u32,
            filter_bits,
            filter: inherited.fold(filter_bits, |filter, supertype| filter | supertype.filter),
            description: Description::default(),
            initializer: 0.into(),
            owner: 0.into(),
            supertypes: std::array::from_fn(|at| {
                superclass.map_or(0, |class| class.supertypes[at].load(Relaxed)).into()
            }),
            itable: [const { AtomicU64::new(0) }; ITABLE_SIZE],
            more_selections: OnceLock::new(),
        };
        configure(&mut dispatch);
        superclass.into_iter().chain(interfaces.iter().copied()).for_each(|it| it.has_subclasses.store(true, Relaxed));
        let address = dispatch.shape.metadata.allocate_shape(size_of::<Dispatch>() + 4 * vtable_length);
        dispatch.supertypes[index].store(address as u32, Relaxed);
        // SAFETY: the memory is fresh and aligned.
        unsafe {
            (address as *mut Dispatch).write(dispatch);
            &*(address as *const Dispatch)
        }
    }

    pub fn set_component(&mut self, component: &'static Dispatch, kind: Kind) {
        self.component = low_address(component);
        self.is_final = component.is_final || kind != Kind::Reference;
        self.byte_mask = if kind == Kind::Boolean { 1 } else { u8::MAX };
    }

    pub(crate) fn component(&self) -> Option<&'static Dispatch> {
        // SAFETY: only `set_component` writes it.
        unsafe { from_low(self.component) }
    }

    /// From now on that thread may use the links that are [ready for the initializer](Link::publish_to_initializer).
    pub fn begin_initialization(&self, thread: &ThreadContext) {
        self.initializer.store(std::ptr::from_ref(thread) as usize, Release);
    }

    pub fn end_initialization(&self, has_succeeded: bool) {
        self.initializer.store(if has_succeeded { INITIALIZED } else { 0 }, Release);
    }

    pub(crate) fn is_initialized(&self) -> bool {
        self.initializer.load(Acquire) == INITIALIZED
    }

    /// The class of an object. Every shape of a VM's heap starts a `Dispatch`.
    #[inline]
    pub fn of(object: ObjectRef) -> &'static Dispatch {
        Dispatch::of_shape(object.shape())
    }

    #[inline]
    pub fn of_shape(shape: &'static Shape) -> &'static Dispatch {
        // SAFETY: see `of`.
        unsafe { &*(std::ptr::from_ref(shape) as usize as *const Dispatch) }
    }

    /// Entries are [`MethodCode`] addresses.
    fn vtable(&self) -> &[AtomicU32] {
        let start = std::ptr::from_ref(self) as usize + size_of::<Dispatch>();
        // SAFETY: `new` allocated this many entries.
        unsafe { std::slice::from_raw_parts(start as *const AtomicU32, self.vtable_length as usize) }
    }

    pub fn vtable_length(&self) -> usize {
        self.vtable_length as usize
    }

    pub fn virtual_method(&self, index: usize) -> Option<&'static MethodCode> {
        // SAFETY: only `set_virtual_method` writes entries.
        unsafe { from_low(self.vtable().get(index)?.load(Relaxed)) }
    }

    /// Returns the method that was there, of which the engine [must be told](crate::Engine::note_override).
    pub fn set_virtual_method(&self, index: usize, method: &'static MethodCode) -> Option<&'static MethodCode> {
        // SAFETY: as in `virtual_method`.
        unsafe { from_low(self.vtable()[index].swap(low_address(method), Relaxed)) }
    }

    /// Whether this is `java.lang.Object`.
    pub(crate) fn is_object(&self) -> bool {
        self.depth == 0 && self.vtable_length > 0
    }

    fn check_slot(&self, target: &Dispatch) -> &AtomicU32 {
        &self.supertypes[(target.check_offset as usize - offset_of!(Dispatch, supertypes)) / 4]
    }

    /// Answers from the tables where they can, and otherwise from `search`.
    #[inline]
    pub fn is_subtype_of(&self, target: &Dispatch, search: impl FnOnce() -> bool) -> bool {
        let slot = self.check_slot(target);
        if slot.load(Relaxed) == low_address(target) {
            return true;
        }
        let found = self.filter & target.filter_bits != 0 && search();
        if found {
            slot.store(low_address(target), Relaxed);
        }
        found
    }

    /// The cached selection for an interface's method, which `select` makes if there is none.
    pub fn interface_method(
        &self,
        method: &'static MethodCode,
        select: impl FnOnce() -> &'static MethodCode,
    ) -> &'static MethodCode {
        let entries =
            method.itable_offsets.map(|offset| &self.itable[(offset as usize - offset_of!(Dispatch, itable)) / 8]);
        let cached = entries.iter().map(|entry| entry.load(Relaxed)).find(|&entry| entry as u32 == low_address(method));
        // SAFETY: the high half of an entry is a method's address.
        cached.and_then(|entry| unsafe { from_low((entry >> 32) as u32) }).unwrap_or_else(|| {
            let is_full = entries.iter().all(|entry| entry.load(Relaxed) != 0);
            let selected = if is_full { self.remembered(method, select) } else { select() };
            let entry = if entries[0].load(Relaxed) == 0 { entries[0] } else { entries[1] };
            entry.store(u64::from(low_address(selected)) << 32 | u64::from(low_address(method)), Release);
            selected
        })
    }

    fn remembered(
        &self,
        method: &'static MethodCode,
        select: impl FnOnce() -> &'static MethodCode,
    ) -> &'static MethodCode {
        let all = self.more_selections.get_or_init(|| self.shape.metadata.keep(Selections::default()));
        let lock = || all.lock().expect("a panic ends the process");
        let known = lock().get(&low_address(method)).copied();
        known.unwrap_or_else(|| {
            let selected = select();
            lock().insert(low_address(method), selected);
            selected
        })
    }
}

/// A Rust function that tries a method's common case with no frame and no safepoint. It takes the
/// Java convention's arguments, with the thread in place of the method.
pub type Leaf = extern "C" fn(&'static ThreadContext, *const u64, u64, u64, u64, u64) -> LeafResult;

#[repr(C)]
pub struct LeafResult {
    value: u64,
    done: u64,
}

impl From<Option<u64>> for LeafResult {
    /// `None` runs the method itself after all.
    #[inline(always)]
    fn from(value: Option<u64>) -> LeafResult {
        LeafResult { value: value.unwrap_or(0), done: value.is_some().into() }
    }
}

/// A method's bytecode with its class's constant pool.
#[derive(Clone, Copy)]
pub struct MethodSource {
    pub code: &'static Code<'static>,
    pub constants: &'static ConstantPool<'static>,
    /// By index, for each constant that can be resolved.
    pub links: &'static [Link],
}

/// The executable side of a method, or of a later *version* of one. Only frames and inlined code know of those.
#[repr(C)]
pub struct MethodCode {
    pub(crate) entry: AtomicUsize,
    /// Calls and loop iterations left until the method is hot.
    pub(crate) countdown: AtomicI32,
    /// The same in baseline code, until it is optimized.
    pub(crate) optimize_countdown: AtomicI32,
    pub(crate) frame_size: u32,
    pub(crate) max_locals: u32,
    /// With the receiver.
    pub argument_slots: u16,
    pub access: u16,
    /// Zero for a method that is in no virtual method table.
    pub(crate) vtable_offset: u32,
    pub(crate) itable_offsets: [u32; 2],
    pub result: Kind,
    /// Whether the optimizing compiler leaves its bytecode alone.
    pub(crate) needs_own_frame: bool,
    pub(crate) is_overridden: AtomicBool,
    /// Whether any code may assume that it is not.
    pub(crate) is_assumed_final: AtomicBool,
    /// Whether another version of the method takes its calls.
    pub(crate) is_replaced: AtomicBool,
    pub(crate) intrinsic: Option<Intrinsic>,
    /// See [`MethodCode::current`].
    pub(crate) current: AtomicU32,
    /// The addresses of the bytecode, the constants' links and the `invokedynamic` sites' links.
    pub(crate) bytecode: usize,
    pub(crate) links: usize,
    pub(crate) sites: usize,
    /// See [`MethodCode::allocation_site`].
    pub(crate) allocation_sites: AtomicU32,
    pub holder: &'static Dispatch,
    pub(crate) leaf: Option<Leaf>,
    /// Where a call goes when the leaf declines.
    pub(crate) after_leaf: AtomicUsize,
    pub descriptor: &'static str,
    pub source: Option<MethodSource>,
    pub(crate) compiled: OnceLock<Option<Box<Compiled>>>,
    maps: OnceLock<Box<ReferenceMaps>>,
}

impl MethodCode {
    pub fn new(
        holder: &'static Dispatch,
        access: u16,
        descriptor: &'static str,
        source: Option<MethodSource>,
        vtable_index: Option<usize>,
    ) -> MethodCode {
        let argument_slots = descriptor::parameter_slots(descriptor) + usize::from(access & access::STATIC == 0);
        let max_locals = source.map_or(0, |source| source.code.max_locals.into()).max(argument_slots);
        let max_stack = source.map_or(0, |source| source.code.max_stack.into());
        let (bytecode, sites) =
            source.map_or((&[][..], &[][..]), |source| number_sites(source.code.bytes, holder.shape.metadata));
        let hash = if vtable_index.is_none() { NEXT_HASH.fetch_add(1, Relaxed) } else { 0 };
        let itable_offset = |hash: usize| (offset_of!(Dispatch, itable) + 8 * (hash % ITABLE_SIZE)) as u32;
        MethodCode {
            entry: 0.into(),
            countdown: 0.into(),
            optimize_countdown: 0.into(),
            needs_own_frame: false,
            is_overridden: false.into(),
            is_assumed_final: false.into(),
            is_replaced: false.into(),
            current: 0.into(),
            frame_size: frame::size(max_locals, max_stack) as u32,
            max_locals: max_locals as u32,
            argument_slots: argument_slots as u16,
            access,
            vtable_offset: vtable_index.map_or(0, |index| size_of::<Dispatch>() + 4 * index) as u32,
            itable_offsets: [itable_offset(hash), itable_offset(hash + 1 + hash / ITABLE_SIZE % 61)],
            result: Kind::of(descriptor::result(descriptor)),
            intrinsic: None,
            bytecode: bytecode.as_ptr() as usize,
            links: source.map_or(0, |source| source.links.as_ptr() as usize),
            sites: sites.as_ptr() as usize,
            allocation_sites: 0.into(),
            holder,
            leaf: None,
            after_leaf: 0.into(),
            descriptor,
            source,
            compiled: OnceLock::new(),
            maps: OnceLock::new(),
        }
    }

    /// # Safety
    /// `address` is 0 or the address of a method.
    pub unsafe fn at(address: u32) -> Option<&'static MethodCode> {
        // SAFETY: the caller's promise.
        unsafe { from_low(address) }
    }

    pub fn is_static(&self) -> bool {
        self.access & access::STATIC != 0
    }

    /// The version that calls of the method run.
    pub fn current(&'static self) -> &'static MethodCode {
        // SAFETY: a version lives as long as its class.
        unsafe { from_low(self.current.load(Acquire)) }.unwrap_or(self)
    }

    pub(crate) fn is_replaced(&self) -> bool {
        self.is_replaced.load(Acquire)
    }

    /// Whether it waits for the optimizing compiler.
    pub fn is_queued(&self) -> bool {
        self.progress().is_queued.load(Acquire)
    }

    /// Grows for as long as it waits and runs.
    pub fn urgency(&self) -> u32 {
        self.progress().urgency.load(Relaxed)
    }

    pub fn vtable_index(&self) -> Option<usize> {
        Some((self.vtable_offset as usize).checked_sub(size_of::<Dispatch>())? / 4)
    }

    /// Whether every class so far runs this very method for a virtual call of it.
    pub(crate) fn is_never_overridden(&self) -> bool {
        self.vtable_offset != 0 && self.source.is_some() && !self.is_overridden.load(Acquire)
    }

    /// The kind of each argument with its slot, the receiver first.
    pub fn arguments(&self) -> impl Iterator<Item = (usize, Kind)> + use<> {
        let receiver = (!self.is_static()).then_some(Kind::Reference);
        receiver.into_iter().chain(descriptor::parameters(self.descriptor).map(Kind::of)).scan(0, |slot, kind| {
            *slot += kind.slots();
            Some((*slot - kind.slots(), kind))
        })
    }

    pub(crate) fn maps(&self, source: MethodSource) -> &ReferenceMaps {
        self.maps.get_or_init(|| Box::new(ReferenceMaps::new(self, source)))
    }

    /// The link of an instruction that has a constant pool operand.
    pub(crate) fn link(&self, instruction: Instruction) -> &'static Link {
        // SAFETY: `number_sites` wrote the site's index, and the verifier checked the constant's.
        unsafe {
            match instruction.opcode() {
                op::INVOKEDYNAMIC => {
                    let site = ((self.bytecode + instruction.bci + 3) as *const u16).read_unaligned();
                    &*(self.sites as *const Link).add(site.into())
                }
                _ => &*(self.links as *const Link).add(instruction.constant().into()),
            }
        }
    }
}

/// Each `invokedynamic` instruction is linked on its own, so a copy of the code numbers them in
/// their two spare bytes.
fn number_sites(code: &'static [u8], metadata: &Metadata) -> (&'static [u8], &'static [Link]) {
    if !code.contains(&op::INVOKEDYNAMIC) {
        return (code, &[]);
    }
    let mut copy = code.to_vec();
    let sites = instructions(code).filter(|instruction| instruction.u8_at(0) == op::INVOKEDYNAMIC).zip(0u16..);
    let count = sites.map(|(site, index)| copy[site.bci + 3..][..2].copy_from_slice(&index.to_ne_bytes())).count();
    (metadata.keep_all(copy.into_iter()), Link::table(count, metadata))
}

/// What compiled code may assume of a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constancy {
    Variable,
    /// In an object that is a constant, it is one too.
    Final,
    /// The same once it isn't zero; and so are the elements of an array in it.
    Stable,
    /// It may change at any safepoint, so it is read each time.
    Collected,
    /// The same of a call site's target, which seldom does.
    Target,
}

/// How a call finds its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum CallKind {
    Direct,
    Virtual,
    Interface,
    /// Direct, with one more argument that the link holds.
    Appendix,
}

/// Who may use a link for an opcode.
pub(crate) enum Readiness {
    Unresolved,
    ForInitializerOf(&'static Dispatch),
    Ready,
}

/// The resolved form of a constant. Its words are valid for an opcode once that opcode's bit is
/// set, or when [`SlowPath::Link`](crate::SlowPath::Link) returns: the bit stays clear while the
/// class concerned is being initialized, and another bit admits only the thread that does that.
///
/// | Constant | `first` | `second` | `third` |
/// |---|---|---|---|
/// | field | offset | its class's mirror slot | [`Constancy`] |
/// | method | target of `invokestatic` or `invokespecial` | target of the others | appendix slot |
/// | class | class | mirror slot | array class |
/// | other | | a reference's slot, or a number's low half | its high half |
#[derive(Default)]
#[repr(C, align(16))]
pub struct Link {
    pub(crate) ready: AtomicU8,
    /// A [`Kind`] or a [`CallKind`].
    pub(crate) kind: AtomicU8,
    /// A call's argument slots, or whether a field is volatile.
    pub(crate) detail: AtomicU8,
    pub(crate) result_tag: AtomicU8,
    pub(crate) first: AtomicU32,
    pub(crate) second: AtomicU32,
    pub(crate) third: AtomicU32,
}

impl Link {
    pub fn table(length: usize, metadata: &Metadata) -> &'static [Link] {
        let start = metadata.allocate(length * size_of::<Link>(), align_of::<Link>());
        // SAFETY: zeroed memory is an unresolved link. Not writing it spares pages that go unused.
        unsafe { std::slice::from_raw_parts(start as *const Link, length) }
    }

    pub(crate) fn ready_bit(opcode: u8) -> u8 {
        match opcode {
            op::GETSTATIC..=op::INVOKEINTERFACE => 1 << (opcode - op::GETSTATIC),
            op::LDC..=op::LDC2_W => 2,
            op::NEW => 4,
            op::ANEWARRAY => 8,
            _ => 1,
        }
    }

    pub fn is_ready(&self, opcode: u8) -> bool {
        self.ready.load(Acquire) & Link::ready_bit(opcode) != 0
    }

    pub fn publish(&self, opcode: u8) {
        self.ready.fetch_or(Link::ready_bit(opcode), Release);
    }

    /// For the opcodes that initialize a class: a bit that their kind of constant has spare.
    pub(crate) fn initializer_bit(opcode: u8) -> Option<u8> {
        match opcode {
            op::GETSTATIC | op::NEW => Some(16),
            op::PUTSTATIC => Some(32),
            op::INVOKESTATIC => Some(1),
            _ => None,
        }
    }

    /// Lets the thread that is initializing the class concerned use the link without asking again.
    pub fn publish_to_initializer(&self, opcode: u8) {
        self.ready.fetch_or(Link::initializer_bit(opcode).unwrap_or(0), Release);
    }

    pub(crate) fn readiness(&self, opcode: u8) -> Readiness {
        if self.is_ready(opcode) {
            return Readiness::Ready;
        }
        if self.ready.load(Acquire) & Link::initializer_bit(opcode).unwrap_or(0) == 0 {
            return Readiness::Unresolved;
        }
        let class = match opcode {
            op::NEW => self.class(),
            op::INVOKESTATIC => self.target(opcode).map(|(_, target)| target.holder),
            _ => Some(self.holder()),
        };
        match class.map(|class| (class, class.initializer.load(Acquire))) {
            None | Some((_, 0)) => Readiness::Unresolved,
            Some((_, INITIALIZED)) => Readiness::Ready,
            Some((class, _)) => Readiness::ForInitializerOf(class),
        }
    }

    /// The class that declares a field that was resolved.
    pub(crate) fn holder(&self) -> &'static Dispatch {
        // SAFETY: `set_field` stored the address of that class's mirror slot.
        unsafe { from_low(self.second.load(Relaxed) - offset_of!(Dispatch, shape.mirror) as u32) }.expect("a field")
    }

    pub fn set_field(&self, kind: Kind, offset: usize, is_volatile: bool, holder: &'static Dispatch) {
        self.kind.store(kind as u8, Relaxed);
        self.detail.store(is_volatile.into(), Relaxed);
        self.first.store(offset as u32, Relaxed);
        self.second.store(low_address(&holder.shape.mirror), Relaxed);
    }

    pub fn set_constancy(&self, constancy: Constancy) {
        self.third.store(constancy as u32, Relaxed);
    }

    pub(crate) fn constancy(&self) -> Constancy {
        use Constancy::*;
        [Variable, Final, Stable, Collected, Target][self.third.load(Relaxed) as usize]
    }

    pub(crate) fn number(&self) -> u64 {
        u64::from(self.third.load(Relaxed)) << 32 | u64::from(self.second.load(Relaxed))
    }

    pub fn set_class(&self, class: &'static Dispatch) {
        self.first.store(low_address(class), Relaxed);
    }

    pub fn class(&self) -> Option<&'static Dispatch> {
        // SAFETY: the link of a class constant holds zero or a class here.
        unsafe { from_low(self.first.load(Relaxed)) }
    }

    pub fn set_array_class(&self, class: &'static Dispatch) {
        self.third.store(low_address(class), Relaxed);
    }

    pub fn set_reference(&self, root: &'static ClassRoot) {
        self.kind.store(Kind::Reference as u8, Relaxed);
        self.second.store(low_address(root), Relaxed);
    }

    pub fn set_number(&self, bits: u64) {
        self.kind.store(Kind::Long as u8, Relaxed);
        self.second.store(bits as u32, Relaxed);
        self.third.store((bits >> 32) as u32, Relaxed);
    }

    /// `descriptor` is the call site's, which a signature-polymorphic target doesn't share.
    pub fn set_call(&self, opcode: u8, descriptor: &str, kind: CallKind, target: &'static MethodCode) {
        let has_receiver = !matches!(opcode, op::INVOKESTATIC | op::INVOKEDYNAMIC);
        self.detail.store((descriptor::parameter_slots(descriptor) + usize::from(has_receiver)) as u8, Relaxed);
        self.result_tag.store(crate::frame::result_tag(Kind::of(descriptor::result(descriptor))), Relaxed);
        if matches!(opcode, op::INVOKESTATIC | op::INVOKESPECIAL) {
            self.first.store(low_address(target), Relaxed);
        } else {
            self.kind.store(kind as u8, Relaxed);
            self.second.store(low_address(target), Relaxed);
        }
    }

    pub fn set_appendix(&self, root: &'static ClassRoot) {
        self.third.store(low_address(root), Relaxed);
    }

    /// The kind and target of a call that is ready.
    pub(crate) fn call(&self, opcode: u8) -> Option<(CallKind, &'static MethodCode)> {
        if self.is_ready(opcode) { self.target(opcode) } else { None }
    }

    /// The same of a call that was resolved, whoever may make it.
    pub(crate) fn target(&self, opcode: u8) -> Option<(CallKind, &'static MethodCode)> {
        use CallKind::*;
        let (kind, target) = match opcode {
            op::INVOKESTATIC | op::INVOKESPECIAL => (Direct, &self.first),
            _ => ([Direct, Virtual, Interface, Appendix][usize::from(self.kind.load(Relaxed))], &self.second),
        };
        // SAFETY: `set_call` stored a method there.
        Some((kind, unsafe { from_low(target.load(Relaxed)) }?))
    }
}

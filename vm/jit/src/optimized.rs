//! Optimized code as the runtime sees it: its frames, and the way out of it.
//!
//! An optimized frame keeps values in registers, and saves them in its *area* only where someone may
//! look: live references at every call, and everything live where it may be left. It catches only
//! what it throws itself. For any other exception it is *unpacked* into one interpreted frame for each inlined
//! method, and the interpreter does that. It is unpacked too where a guess turns out wrong, and when its code has
//! become [stale](crate::assumptions).

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{LazyLock, OnceLock};

use rjvm_classfile::bytecode::Instruction;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::memory::{CODE_CACHE, low_address};
use rjvm_heap::object::{ELEMENTS_OFFSET, FIELDS_OFFSET};
use rjvm_heap::{NoCollection, ObjectRef, Slot};

use crate::assumptions::Dependent;
use crate::frame::{self, Anchor, Resume};
use crate::profile::Blame;
use crate::reference_map::effect;
use crate::x64::{self, EXIT_SIZE};
use crate::{Dispatch, Engine, MethodCode, ThreadContext};

/// Optimized code starts and ends on a multiple of this, so that a table leads from a pc to it.
pub(crate) const GRANULE: usize = 256;

static OWNERS: LazyLock<(usize, &[AtomicU32])> = LazyLock::new(|| {
    let length = CODE_CACHE.capacity() / GRANULE;
    let table: &mut [u32] = rjvm_heap::memory::table(length).unwrap_or_else(|_| rjvm_heap::memory::refused(4 * length));
    // SAFETY: the table is zeroed, never freed, and not used otherwise.
    (CODE_CACHE.usage().start, unsafe { std::slice::from_raw_parts(table.as_mut_ptr().cast(), table.len()) })
});

/// Where a value is. Offsets are into the area.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// Bytes, so that a place is not aligned to eight.
    Constant([u8; 8]),
    /// In the class's root at this address.
    Root(u32),
    Reference(u32),
    /// A reference that an outer scope, or an earlier position, lists as its own.
    Alias(u32),
    Wide(u32),
    Narrow(u32),
    /// An index of [`Site::virtuals`].
    Virtual(u32),
}

/// The position of a reference that the code holds, though no variable does.
pub(crate) const NO_POSITION: u32 = u32::MAX;

/// One method of a place in optimized code. Position 0 is its lock, and position `n` its slot `n - 1`.
pub(crate) struct Scope {
    pub method: &'static MethodCode,
    pub bci: Option<u16>,
    /// How many positions there are.
    pub length: u32,
    pub places: Box<[(u32, Place)]>,
}

/// The least number whose box is cached.
pub(crate) const LEAST_CACHED: i64 = -128;

/// Where a box has its number.
pub(crate) fn boxed_offset(kind: Kind) -> u32 {
    FIELDS_OFFSET.next_multiple_of(kind.size()) as u32
}

/// An object that the code never made, and that the interpreter needs.
pub struct Virtual {
    pub class: &'static Dispatch,
    /// The mark word that it would have had.
    pub mark: u64,
    /// Of an array.
    pub length: Option<usize>,
    /// Of a box: the root of the array that has those of the numbers from [`LEAST_CACHED`] on.
    pub(crate) cache: Option<u32>,
    /// By offset.
    pub(crate) fields: Box<[(u32, Kind, Place)]>,
}

/// Where the interpreter would go on from a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resumption {
    /// The site gives only references, and what handlers need.
    Never,
    AtInstruction,
    /// The instruction has had its effect, and its operands are gone.
    AfterInstruction,
}

pub(crate) struct Site {
    pub resumption: Resumption,
    /// Whether an exception may be caught here, or must release a lock.
    pub catches: bool,
    /// Outermost first.
    pub scopes: Box<[Scope]>,
    pub virtuals: Box<[Virtual]>,
}

pub(crate) struct Optimized {
    pub method: &'static MethodCode,
    /// The loop at which it is entered, if not at the method's start.
    pub loop_head: Option<usize>,
    pub code: Range<usize>,
    /// The distances below the frame pointer of the stack pointer and of the area.
    pub frame_size: usize,
    pub area: usize,
    /// The offset after each call, in order, and each call's site.
    pub returns: Box<[u32]>,
    pub sites: Box<[Site]>,
    pub dependent: Box<Dependent>,
    /// Once the code is stale: an [exit](x64::exits) for each site.
    pub exits: OnceLock<Range<usize>>,
}

fn set_owner(code: &Range<usize>, owner: u32) {
    let entries = &OWNERS.1[(code.start - OWNERS.0) / GRANULE..(code.end - OWNERS.0).div_ceil(GRANULE)];
    entries.iter().for_each(|entry| entry.store(owner, Release));
}

impl Optimized {
    /// Makes the code's frames walkable. Code that any collection may make stale gets its exits now, while there is room.
    pub(crate) fn register(&'static self, engine: &Engine) {
        set_owner(&self.code, low_address(self));
        if !self.dependent.loans.is_empty() {
            self.exits(engine);
        }
    }

    #[inline]
    pub(crate) fn at(pc: usize) -> Option<(&'static Optimized, &'static Site)> {
        let owner = OWNERS.1.get(pc.checked_sub(OWNERS.0)? / GRANULE)?.load(Acquire);
        // SAFETY: the table holds a record's address for as long as the record lives.
        let code = unsafe { (owner as usize as *const Optimized).as_ref() }?;
        Some((code, &code.sites[code.site_index(pc)]))
    }

    fn site_index(&self, pc: usize) -> usize {
        if !self.code.contains(&pc) {
            return (pc - self.exits.get().expect("the code owns only its exits besides").start) / EXIT_SIZE;
        }
        let index = self.returns.binary_search(&((pc - self.code.start) as u32));
        index.expect("optimized code stops only at its sites")
    }

    fn exits(&'static self, engine: &Engine) -> &'static Range<usize> {
        self.exits.get_or_init(|| {
            let count = self.sites.len().next_multiple_of(GRANULE / EXIT_SIZE);
            let result = |index| Some(self.sites.get(index).and_then(Site::finished_instruction)?.1);
            let exits = x64::exits(&engine.stubs, (0..count).map(|index| result(index).unwrap_or(Kind::Void)));
            let start = exits.try_install_aligned(self.method.holder.shape.metadata, GRANULE);
            let start = start.expect("the code cache is full");
            let exits = start..start + count * EXIT_SIZE;
            set_owner(&exits, low_address(self));
            exits
        })
    }

    /// What stands in for the return address `pc`, and leads to the interpreter.
    pub(crate) fn exit_for(&'static self, pc: usize, engine: &Engine) -> usize {
        self.exits(engine).start + self.site_index(pc) * EXIT_SIZE
    }
}

impl Drop for Optimized {
    fn drop(&mut self) {
        self.exits.get().into_iter().chain([&self.code]).for_each(|code| set_owner(code, 0));
    }
}

impl Site {
    /// The instruction that has had its effect, if the interpreter goes on after one.
    fn finished_instruction(&self) -> Option<(Instruction<'static>, Kind)> {
        let scope = self.scopes.last().filter(|_| self.resumption == Resumption::AfterInstruction)?;
        let (source, bci) = scope.method.source.zip(scope.bci)?;
        let instruction = Instruction::at(source.code.bytes, bci.into());
        Some((instruction, effect(instruction, source.constants).1))
    }
}

/// A scope of a frame on a stack.
#[derive(Clone, Copy)]
pub(crate) struct Inlined {
    pub code: &'static Optimized,
    pub scope: &'static Scope,
    pub fp: usize,
}

impl Optimized {
    /// The bits of a slot, in the frame at `fp`. A virtual object that isn't among `made` is null.
    fn read(&self, fp: usize, place: Place, made: &[ObjectRef]) -> u64 {
        let in_area = |offset: u32| fp - self.area + offset as usize;
        // SAFETY: the site says that a value of this width is saved there.
        unsafe {
            match place {
                Place::Constant(bytes) => u64::from_ne_bytes(bytes),
                Place::Virtual(index) => made.get(index as usize).map_or(0, |object| object.bits().into()),
                Place::Root(address) => (*(address as usize as *const u32)).into(),
                Place::Wide(offset) => (in_area(offset) as *const u64).read_unaligned(),
                Place::Narrow(offset) | Place::Reference(offset) | Place::Alias(offset) => {
                    (*(in_area(offset) as *const u32)).into()
                }
            }
        }
    }
}

impl Virtual {
    /// The box that the program would have had in place of a new one, in the frame at `fp`.
    fn cached<'guard>(&self, code: &Optimized, fp: usize, guard: &'guard NoCollection) -> Option<ObjectRef<'guard>> {
        // SAFETY: the code's class has this root.
        let cache = unsafe { Slot::at(self.cache? as usize) }.object(guard)?;
        let (_, kind, place) = self.fields[0];
        let bits = code.read(fp, place, &[]);
        let number = if kind == Kind::Long { bits as i64 } else { (bits as i32).into() };
        let index = usize::try_from(number.checked_sub(LEAST_CACHED)?).ok().filter(|&index| index < cache.length())?;
        // SAFETY: the array of references has this element.
        unsafe { cache.reference(ELEMENTS_OFFSET + 4 * index) }
    }
}

impl Inlined {
    fn slot(self, offset: u32) -> Slot {
        // SAFETY: callers pass the offset of a reference.
        unsafe { Slot::at(self.fp - self.code.area + offset as usize) }
    }

    pub fn lock(self) -> Option<Slot> {
        if let Some(&(0, Place::Reference(offset))) = self.scope.places.first() {
            Some(self.slot(offset))
        } else {
            None
        }
    }

    /// Visits each position but the lock that holds a reference. A collector must see each cell once, so
    /// what is listed elsewhere too is shown as a copy, and before the cell itself is.
    pub fn for_each_reference(self, mut visit: impl FnMut(usize, Slot)) {
        let places = || self.scope.places.iter().filter(|place| place.0 > 0);
        for &(position, place) in places().filter(|place| matches!(place.1, Place::Alias(_) | Place::Root(_))) {
            let mut copy = self.code.read(self.fp, place, &[]) as u32;
            // SAFETY: the variable holds a reference for as long as the visit lasts.
            visit(position as usize - 1, unsafe { Slot::at(&raw mut copy as usize) });
        }
        for &(position, place) in places() {
            if let Place::Reference(offset) = place {
                visit(position as usize - 1, self.slot(offset));
            }
        }
    }
}

impl Engine {
    /// The image of the interpreted frames that stand for the optimized one at `anchor`, and the innermost's registers.
    fn unpack(
        &self,
        context: &ThreadContext,
        anchor: Anchor,
        code: &'static Optimized,
        site: &'static Site,
        made: &[ObjectRef],
    ) -> (Resume, Vec<u64>) {
        let size = site.scopes.iter().map(|scope| scope.method.frame_size as usize + 16).sum::<usize>() - 16;
        let (mut image, bottom) = (context.image.take(), anchor.fp - size);
        image.clear();
        image.resize(size / 8, 0);
        let mut resume = Resume { fp: anchor.fp, sp: bottom, ..Resume::default() };
        for (index, scope) in site.scopes.iter().enumerate() {
            let (method, fp) = (scope.method, resume.fp);
            let mut put =
                |offset: i64, bits: u64| image[(fp.wrapping_add_signed(offset as isize) - bottom) / 8] |= bits;
            let offset = |position: u32| i64::from(frame::SLOTS) - 8 * (i64::from(position) - 1);
            for &(position, place) in scope.places.iter().filter(|place| place.0 != NO_POSITION) {
                let bits = code.read(anchor.fp, place, made);
                if position == 0 { put(frame::METHOD.into(), bits << 32) } else { put(offset(position), bits) }
            }
            resume.instruction = scope.bci.map_or(0, |bci| method.bytecode + usize::from(bci));
            resume.operand_top = fp.wrapping_add_signed(offset(scope.length) as isize);
            put(frame::METHOD.into(), low_address(method).into());
            put(frame::INSTRUCTION.into(), resume.instruction as u64);
            if let Some(callee) = site.scopes.get(index + 1) {
                let call = method.source.zip(scope.bci).map(|(source, bci)| source.code.bytes[usize::from(bci)]);
                let is_long = matches!(call, Some(op::INVOKEINTERFACE | op::INVOKEDYNAMIC));
                put(
                    frame::SAVED_TOP.into(),
                    resume.operand_top as u64 | u64::from(frame::result_tag(callee.method.result)),
                );
                put(-i64::from(method.frame_size) - 8, self.interpreter.after_call[usize::from(is_long)] as u64);
                put(-i64::from(method.frame_size) - 16, fp as u64);
                resume.fp -= method.frame_size as usize + 16;
            }
        }
        (resume, image)
    }

    /// The kind of the result that the innermost frame, which is optimized, takes with it when it leaves.
    pub fn result_on_leaving(&self, context: &ThreadContext) -> Kind {
        let (_, site) = Optimized::at(context.anchor().pc).expect("optimized code asked");
        site.finished_instruction().map_or(Kind::Void, |(_, result)| result)
    }

    /// The first step of leaving the innermost frame, which is optimized. Returns the objects that the
    /// runtime must make, each with the number of times that it must then lock it.
    ///
    /// # Safety
    /// `blame` is the operand of [`SlowPath::Deoptimize`](crate::SlowPath::Deoptimize).
    pub unsafe fn begin_leaving(
        &self,
        context: &ThreadContext,
        blame: u64,
    ) -> impl Iterator<Item = (&'static Virtual, usize)> + use<> {
        let (code, site) = Optimized::at(context.anchor().pc).expect("optimized code asked");
        // SAFETY: the caller's promise.
        if let Some(blame) = unsafe { Blame::decode(blame) } {
            blame.note_wrong();
            self.discard(code, blame);
        }
        let locks = |object: u32| {
            let holds =
                |scope: &&Scope| matches!(scope.places.first(), Some(&(0, Place::Virtual(index))) if index == object);
            site.scopes.iter().filter(holds).count()
        };
        site.virtuals.iter().zip((0..).map(locks))
    }

    /// Fills in the objects that were made, and goes on in the interpreter.
    pub fn finish_leaving(&self, context: &ThreadContext, new: &[ObjectRef], result: u64, guard: &NoCollection) {
        let anchor = context.anchor();
        let (code, site) = Optimized::at(anchor.pc).expect("optimized code asked");
        let cached_or = |(wanted, &new): (&Virtual, _)| wanted.cached(code, anchor.fp, guard).unwrap_or(new);
        let made: &Vec<_> = &site.virtuals.iter().zip(new).map(cached_or).collect();
        for (object, Virtual { fields, .. }) in new.iter().zip(&site.virtuals) {
            for &(offset, kind, place) in fields {
                let (address, bytes) =
                    (object.address() + offset as usize, code.read(anchor.fp, place, made).to_le_bytes());
                // SAFETY: the object is of the class that has this field.
                unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, kind.size()) };
                rjvm_heap::barrier::stored_at(address);
            }
        }
        let (mut resume, mut image) = self.unpack(context, anchor, code, site, made);
        if let Some((instruction, kind)) = site.finished_instruction() {
            // A frame has a slot to spare for a result that is void.
            image[(resume.operand_top - resume.sp) / 8] = result;
            resume.operand_top -= 8 * kind.slots();
            resume.instruction += instruction.next_bci() - instruction.bci;
        } else if let Some(scope) = site.scopes.last().filter(|scope| scope.bci.is_none()) {
            // A synchronized method has just taken its lock.
            resume.instruction = scope.method.bytecode;
        }
        context.resume_with_image(Resume { pc: self.interpreter.dispatch, ..resume }, image, true);
    }

    /// For the unwinder: `None` unless the frame is optimized. If it may have to do with the pending
    /// exception, it is unpacked so as to throw that again, and the answer is true.
    pub fn unpack_to_catch(&self, context: &ThreadContext, anchor: Anchor) -> Option<bool> {
        let (code, site) = Optimized::at(anchor.pc)?;
        if site.catches {
            let (resume, image) = self.unpack(context, anchor, code, site, &[]);
            context.resume_with_image(Resume { pc: self.interpreter.rethrow, ..resume }, image, true);
        }
        Some(site.catches)
    }
}

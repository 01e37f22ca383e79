//! The heap as HPROF records. An object's id is its address, and a class's is its mirror's.

use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use parking_lot::MutexGuard;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::memory::CLASS_SPACE;
use rjvm_heap::object::ELEMENTS_OFFSET;
use rjvm_heap::{Extent, ObjectRef, Shape, ShapeKind};
use rjvm_hprof::origin::Run;
use rjvm_hprof::{BasicType, RootKind, Writer};

use super::names::{EMPTY_TRACE, Tables};
use super::native::{NativeMemory, Survey};
use super::output::Output;
use super::traces::Traces;
use crate::base::vm::vm;
use crate::model::backtrace::Location;
use crate::model::class::{Class, Field};
use crate::model::guard::{NoCollection, no_collection};
use crate::model::handle::Handle;
use crate::model::known;
use crate::model::live::Live;
use crate::model::memory::roots::{Root, for_each_root};
use crate::model::memory::sites::{self, Place, Sites};
use crate::model::scope::scope;
use crate::model::thread::Thread;
use crate::model::thread::safepoint::World;
use rjvm_hprof as hprof;

const CONSTANTS_FIELD: &str = "<resolved_references>";
/// So much of the heap makes records that stay in the cache until they are written.
const PART_SIZE: usize = 256 << 10;

/// All of a dump that can only be had under a lock. The rest is read from the heap and the classes,
/// which must stay as they are until it is written.
pub struct Snapshot {
    time_ms: u64,
    run: Option<Run>,
    classes: Vec<Live<Class>>,
    class_space: usize,
    stacks: Vec<Vec<Place>>,
    roots: Vec<(u64, RootKind)>,
    native: Option<NativeMemory>,
    sites: MutexGuard<'static, Sites>,
}

struct ClassPlan {
    id: u64,
    /// Each value of an instance, in the format's order.
    values: Vec<(usize, BasicType)>,
    /// Of an array of primitives.
    element: BasicType,
}

/// What it takes to write any object.
struct Plans {
    /// By the place of a class's shape in the class space.
    classes: Vec<Option<Box<ClassPlan>>>,
    class_space: usize,
    traces: Option<Traces>,
}

#[inline(always)]
fn id(object: Option<ObjectRef>) -> u64 {
    object.map_or(0, |object| object.address() as u64)
}

fn basic_type(kind: Kind) -> BasicType {
    BasicType::from_code(kind as u8).unwrap_or(BasicType::Object)
}

/// A field as the format has it: an id, or a primitive's bits.
#[inline(always)]
fn value(object: ObjectRef, offset: usize, kind: BasicType) -> u64 {
    let address = object.address() + offset;
    // SAFETY: callers pass a field of the object's class.
    unsafe {
        match kind.size(hprof::IdSize::Eight) {
            _ if kind == BasicType::Object => id(object.reference(offset)),
            1 => (*(address as *const u8)).into(),
            2 => (*(address as *const u16)).into(),
            4 => (*(address as *const u32)).into(),
            _ => *(address as *const u64),
        }
    }
}

/// The VM's own primitive fields mean nothing to a reader.
fn instance_fields(class: &Class) -> impl Iterator<Item = &Field> {
    class
        .all_fields
        .iter()
        .filter(|field| !field.is_static() && (field.member.is_some() || field.kind == Kind::Reference))
}

impl Snapshot {
    /// After an error, the calling thread's stack is marked as the failing one.
    pub fn take(world: &World, is_after_error: bool, survey: Option<&Survey>) -> Snapshot {
        let is_caller = |thread: &std::sync::Arc<Thread>| thread.address() == Thread::current().address();
        let failing = world.threads.iter().position(is_caller).filter(|_| is_after_error);
        let stack = |(index, thread): (usize, &std::sync::Arc<Thread>)| {
            // Readers know the failing thread by this frame.
            let marker = (failing == Some(index)).then(|| known::OUT_OF_MEMORY_ERROR.get().method("<init>", "()V"));
            let marker = marker.flatten().map(|method| Location { method, bci: 0 });
            marker.into_iter().chain(thread.frames().map(Location::of)).map(Place::Loaded).collect()
        };
        let (uptime_ms, sampling_bytes) = (vm().uptime().as_millis() as u64, sites::sampling_bytes() as u64);
        Snapshot {
            time_ms: UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            run: sites::are_tracked().then_some(Run { uptime_ms, sampling_bytes }),
            classes: Class::all().filter(|class| !class.is_primitive()).collect(),
            class_space: CLASS_SPACE.usage().start,
            stacks: world.threads.iter().enumerate().map(stack).collect(),
            roots: scope(|| no_collection(|guard| roots(world, failing, guard))),
            native: survey.map(NativeMemory::take),
            sites: sites::lock_with_history(),
        }
    }

    /// After the threads' own.
    fn first_free_trace(&self) -> u32 {
        EMPTY_TRACE + 1 + self.stacks.len() as u32
    }

    /// It takes no lock, so that it can run in a forked child.
    pub fn write(&self, output: &Output) -> io::Result<()> {
        no_collection(|guard| self.write_under(guard, output))
    }

    fn write_under(&self, guard: &NoCollection, output: &Output) -> io::Result<()> {
        // SAFETY: the world is stopped, or this is a copy of it.
        let parts = unsafe { vm().heap.parts(PART_SIZE) };
        let first = self.first_free_trace();
        // SAFETY: as above.
        let traces =
            self.run.map(|run| unsafe { Traces::find(&self.sites, &parts, run.uptime_ms, first, output, guard) });
        let plans = Plans::new(self, traces, guard);

        let mut out = Writer::new(output.part(0), self.time_ms);
        let tables = self.write_names(plans.traces.as_ref(), &mut out, guard)?;
        self.classes.iter().try_for_each(|class| plans.write_class(class, &tables, &mut out, guard))?;
        // Roots come before objects, so that a dump that is cut short still has them.
        self.roots.iter().try_for_each(|&(object, kind)| out.root(object, kind))?;
        out.drain()?.end()?;

        let next = AtomicUsize::new(0);
        let write_parts = || {
            let mut out = Writer::continuing(output.part(0));
            loop {
                let index = next.fetch_add(1, Relaxed);
                let Some(part) = parts.get(index) else { return Ok(()) };
                out.drain()?.number = 1 + index;
                // SAFETY: as above.
                unsafe { vm().heap.objects_of(part.clone(), guard) }
                    .try_for_each(|object| plans.write(object, &mut out))?;
                out.drain()?.end()?;
            }
        };
        output.on_all_workers(|| write_parts().unwrap_or_else(|error| output.fail(error)));
        output.check()?;
        out.drain()?.number = 1 + parts.len();
        out.finish().map(drop)
    }

    fn write_names(
        &self,
        traces: Option<&Traces>,
        out: &mut Writer<impl Write>,
        guard: &NoCollection,
    ) -> io::Result<Tables<'_>> {
        let mut tables = Tables::default();
        let class_class = known::CLASS.get();
        let held = instance_fields(&class_class).map(pseudo_static);
        for text in held.chain([CONSTANTS_FIELD.into()]).chain(self.run.map(|run| run.to_string())) {
            tables.string(text);
        }
        for &class in &self.classes {
            class.all_fields.iter().for_each(|field| _ = tables.string(field.name));
            tables.add_class(class, id(class.raw_mirror(guard)));
        }
        let allocating = || traces.into_iter().flat_map(|traces| traces.all(&self.sites));
        let stack_of = |site: usize| self.sites.all.get(site).map_or(&[][..], |site| &site.stack);
        for place in self.stacks.iter().flatten().chain(allocating().flat_map(|(site, _)| stack_of(site))) {
            tables.frame(place);
        }
        allocating().flat_map(|(_, origins)| origins).for_each(|(_, origin)| _ = tables.origin_frame(origin));
        let mut unnamed = if traces.is_some() { tables.history(&self.sites.history) } else { Vec::new() };
        if let Some(native) = &self.native {
            unnamed.extend(native.traces(&mut tables));
        }
        tables.write(out)?;

        for (stack, thread) in self.stacks.iter().zip(1..) {
            out.trace(EMPTY_TRACE + thread, thread, &Vec::from_iter(stack.iter().map(|place| tables.frame(place))))?;
        }
        for (site, origins) in allocating() {
            let mut frames: Vec<_> = stack_of(site).iter().map(|place| tables.frame(place)).collect();
            for (serial, origin) in origins {
                frames.push(tables.origin_frame(origin));
                out.trace(serial, 0, &frames)?;
                frames.pop();
            }
        }
        for (frames, serial) in unnamed.iter().zip(traces.map_or(self.first_free_trace(), Traces::next_serial)..) {
            out.trace(serial, 0, frames)?;
        }
        Ok(tables)
    }
}

fn roots(world: &World, failing: Option<usize>, guard: &NoCollection) -> Vec<(u64, RootKind)> {
    let mut roots = Vec::new();
    let has_object = |thread: usize| !world.threads[thread].context.thread_object().is_empty();
    for_each_root(world, Extent::All, |root, slot| {
        let kind = match root {
            Root::Frame { thread, .. } | Root::Local(thread) if !has_object(thread) => RootKind::Unknown,
            Root::Thread(index) => RootKind::Thread { thread: 1 + index as u32, trace: EMPTY_TRACE + 1 + index as u32 },
            Root::Frame { thread, depth } | Root::RunningCode { thread, depth } => RootKind::JavaFrame {
                thread: 1 + thread as u32,
                frame: depth as u32 + u32::from(failing == Some(thread)),
            },
            Root::Local(thread) => RootKind::JniLocal { thread: 1 + thread as u32, frame: u32::MAX },
            Root::Monitor => RootKind::Monitor,
            Root::JniGlobal => RootKind::JniGlobal { handle: slot.address() as u64 },
            Root::Vm => RootKind::Unknown,
        };
        roots.push((slot.object(guard), kind));
    });
    roots.push((vm().heap.pending().object(guard), RootKind::Unknown));
    for class in Class::all().filter(|class| class.is_permanent()) {
        match class.loader.object() {
            None if class.is_primitive() => roots.push((class.raw_mirror(guard), RootKind::Unknown)),
            None => roots.push((class.raw_mirror(guard), RootKind::StickyClass)),
            // The built-in loaders hold their classes, and the class library holds them.
            Some(_) => {}
        }
    }
    roots.into_iter().filter(|root| root.0.is_some()).map(|(object, kind)| (id(object), kind)).collect()
}

impl Plans {
    fn new(snapshot: &Snapshot, traces: Option<Traces>, guard: &NoCollection) -> Plans {
        let mut plans = Plans { classes: Vec::new(), class_space: snapshot.class_space, traces };
        for &class in &snapshot.classes {
            let fields = class.superclasses().flat_map(instance_fields);
            let values = fields.map(|field| (field.offset, basic_type(field.kind))).collect();
            let element = basic_type(class.component.map_or(Kind::Byte, |component| component.kind));
            let index = plans.index(&class.dispatch.shape);
            plans.classes.resize_with(plans.classes.len().max(index + 1), || None);
            plans.classes[index] = Some(Box::new(ClassPlan { id: id(class.raw_mirror(guard)), values, element }));
        }
        plans
    }

    #[inline]
    fn index(&self, shape: &Shape) -> usize {
        (std::ptr::from_ref(shape) as usize - self.class_space) / Shape::ALIGNMENT
    }

    #[inline]
    fn of(&self, shape: &Shape) -> Option<&ClassPlan> {
        self.classes.get(self.index(shape))?.as_deref()
    }

    fn write_class(
        &self,
        class: &Class,
        tables: &Tables,
        out: &mut Writer<impl Write>,
        guard: &NoCollection,
    ) -> io::Result<()> {
        let Some((object, plan)) = class.raw_mirror(guard).zip(self.of(&class.dispatch.shape)) else { return Ok(()) };
        let read = |field: &known::KnownField<Option<Handle>>| {
            value(object, field.offset_in(|| known::CLASS.get()), BasicType::Object)
        };
        let field = |name: &str, kind, value| hprof::StaticField { name: tables.id_of(name), kind, value };
        let stored = |name: &str, own: &Field| {
            field(name, basic_type(own.kind), value(object, own.offset, basic_type(own.kind)))
        };
        let declared = class.fields().into_iter().filter(|field| field.is_static());
        let mut statics: Vec<_> = declared.map(|own| stored(own.name, &own)).collect();
        let class_class = known::CLASS.get();
        // What the `Class` object and the constant pool hold, so that nothing alive looks dead.
        let held =
            instance_fields(&class_class).filter(|held| held.kind == Kind::Reference && held.name != "classLoader");
        let held = held.map(|held| stored(&pseudo_static(held), held));
        let constants = class
            .dispatch
            .shape
            .constants()
            .map(|root| field(CONSTANTS_FIELD, BasicType::Object, id(root.object(guard))));
        statics.extend(
            held.chain(constants).filter(|pseudo| pseudo.value != 0).take(usize::from(u16::MAX) - statics.len()),
        );
        out.class(&hprof::ClassDump {
            id: plan.id,
            trace: EMPTY_TRACE,
            superclass: id(class.superclass.and_then(|superclass| superclass.raw_mirror(guard))),
            loader: read(&known::CLASS_LOADER),
            signers: read(&known::CLASS_SIGNERS),
            protection_domain: read(&known::CLASS_PROTECTION_DOMAIN),
            instance_size: plan.values.iter().map(|(_, kind)| kind.size(hprof::IdSize::Eight) as u32).sum(),
            constants: Vec::new(),
            statics,
            fields: instance_fields(class)
                .map(|field| hprof::Field { name: tables.id_of(field.name), kind: basic_type(field.kind) })
                .collect(),
        })
    }

    #[inline]
    fn write(&self, object: ObjectRef, out: &mut Writer<impl Write>) -> io::Result<()> {
        let (shape, this) = (object.shape(), id(Some(object)));
        let plan = self.of(shape).expect("an object's class is loaded");
        let trace = self.traces.as_ref().map_or(EMPTY_TRACE, |traces| traces.serial(object));
        match shape.kind {
            ShapeKind::PrimitiveArray => {
                let (start, size) = (object.address() + ELEMENTS_OFFSET, object.length() << shape.element_shift);
                // SAFETY: these are the array's elements.
                out.primitive_array(this, trace, plan.element, unsafe { std::slice::from_raw_parts(start as _, size) })
            }
            ShapeKind::ObjectArray => {
                let element = |index| value(object, ELEMENTS_OFFSET + 4 * index, BasicType::Object);
                out.object_array(this, trace, plan.id, (0..object.length()).map(element))
            }
            // Only a primitive type's mirror is an instance; the others are class records.
            ShapeKind::Mirror if object.mirrored().is_some_and(|shape| self.of(shape).is_some()) => Ok(()),
            _ => out.instance(this, trace, plan.id, |out| {
                for &(offset, kind) in &plan.values {
                    // Most are references, for which this spares two jumps by size.
                    match kind {
                        BasicType::Object => out.id(value(object, offset, BasicType::Object)),
                        _ => out.value(kind, value(object, offset, kind)),
                    }
                }
            }),
        }
    }
}

fn pseudo_static(field: &Field) -> String {
    format!("<{}>", field.name.trim_matches(['<', '>']))
}

//! The heap as HPROF records. An object's id is its address, and a class's is its mirror's.

use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use rjvm_classfile::mutf8;
use rjvm_heap::object::ELEMENTS_OFFSET;
use rjvm_heap::{ObjectRef, ShapeKind, Slot};
use rjvm_hprof::{self as hprof, BasicType, RootKind, Writer};
use rjvm_jit::Dispatch;

use super::roots::{Root, for_each_root};
use crate::execute::backtrace::Location;
use crate::handle::Scope;
use crate::prelude::*;
use crate::thread::safepoint::World;

/// The trace of everything whose allocation is not recorded. Threads' traces follow it.
const EMPTY_TRACE: u32 = 1;
const CONSTANTS_FIELD: &str = "<resolved_references>";

struct Dump<W: Write> {
    out: Writer<W>,
    strings: HashMap<String, u64>,
    /// By the address of a class's shape.
    classes: HashMap<usize, ClassPlan>,
}

struct ClassPlan {
    id: u64,
    serial: u32,
    /// Each value of an instance, in the format's order.
    values: Vec<(usize, Kind)>,
}

fn id(object: Option<ObjectRef>) -> u64 {
    object.map_or(0, |object| object.address() as u64)
}

fn key(dispatch: &Dispatch) -> usize {
    std::ptr::from_ref(dispatch) as usize
}

fn mirror(class: &'static Class) -> Option<ObjectRef> {
    class.dispatch.shape.mirror.slot().get()
}

fn basic_type(kind: Kind) -> BasicType {
    BasicType::from_code(kind as u8).unwrap_or(BasicType::Object)
}

/// A field as the format has it: an id, or a primitive's bits.
#[inline(always)]
fn value(object: ObjectRef, offset: usize, kind: Kind) -> u64 {
    let address = object.address() + offset;
    // SAFETY: callers pass a field of the object's class.
    unsafe {
        match kind.size() {
            _ if kind == Kind::Reference => id(Slot::at(address).get()),
            1 => (*(address as *const u8)).into(),
            2 => (*(address as *const u16)).into(),
            4 => (*(address as *const u32)).into(),
            _ => *(address as *const u64),
        }
    }
}

/// The VM's own primitive fields mean nothing to a reader.
fn instance_fields(class: &Class) -> impl Iterator<Item = &'static Field> + use<> {
    class
        .all_fields
        .iter()
        .filter(|field| !field.is_static() && (field.member.is_some() || field.kind == Kind::Reference))
}

/// Returns the dump's size. After an error, the calling thread's stack is marked as the failing one.
pub fn write(world: &World, out: impl Write, is_after_error: bool) -> io::Result<u64> {
    let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let mut dump = Dump { out: Writer::new(out, time), strings: HashMap::default(), classes: HashMap::default() };
    let classes: Vec<_> = Class::all().filter(|class| !class.is_primitive()).collect();
    dump.names(&classes)?;
    let failing =
        world.threads.iter().position(|thread| is_after_error && thread.address() == Thread::current().address());
    dump.stacks(world, failing)?;
    classes.iter().try_for_each(|class| dump.class(class))?;
    // Roots come before objects, so that a dump that is cut short still has them.
    dump.roots(world, failing)?;
    // SAFETY: the world is stopped.
    unsafe { vm().heap.objects() }.try_for_each(|object| dump.object(object))?;
    Ok(dump.out.finish()?.1)
}

impl<W: Write> Dump<W> {
    /// Writes the string if it is new. All are, before the heap.
    fn string(&mut self, text: &str) -> io::Result<u64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let id = self.strings.len() as u64 + 1;
        self.strings.insert(text.to_owned(), id);
        self.out.string(id, &mutf8::encode(&mutf8::units_from_name(text))).map(|()| id)
    }

    fn names(&mut self, classes: &[&'static Class]) -> io::Result<()> {
        self.string(CONSTANTS_FIELD)?;
        for field in instance_fields(known::CLASS.get()) {
            self.string(&pseudo_static(field))?;
        }
        for class in classes {
            class
                .all_fields
                .iter()
                .map(|field| field.name)
                .chain([class.name])
                .try_for_each(|name| self.string(name).map(drop))?;
        }
        for (&class, serial) in classes.iter().zip(1..) {
            let values =
                class.superclasses().flat_map(instance_fields).map(|field| (field.offset, field.kind)).collect();
            let plan = ClassPlan { id: id(mirror(class)), serial, values };
            self.out.load_class(&hprof::LoadClass {
                serial,
                class: plan.id,
                trace: EMPTY_TRACE,
                name: self.strings[class.name],
            })?;
            self.classes.insert(key(class.dispatch), plan);
        }
        Ok(())
    }

    fn stacks(&mut self, world: &World, failing: Option<usize>) -> io::Result<()> {
        self.out.trace(EMPTY_TRACE, 0, &[])?;
        let mut ids = 1..;
        for (index, thread) in world.threads.iter().enumerate() {
            // Readers know the failing thread by this frame.
            let marker = known::OUT_OF_MEMORY_ERROR.get().method("<init>", "()V").filter(|_| failing == Some(index));
            let mut frames = Vec::new();
            for (location, id) in marker
                .map(|method| Location { method, bci: 0 })
                .into_iter()
                .chain(thread.frames().map(Location::of))
                .zip(&mut ids)
            {
                let (method, class) = (location.method, location.method.class());
                let frame = hprof::Frame {
                    id,
                    method: self.string(method.name)?,
                    signature: self.string(method.code.descriptor)?,
                    file: self.string(class.source_file().unwrap_or("Unknown Source"))?,
                    class_serial: self.classes[&key(class.dispatch)].serial,
                    line: match method.has(access::NATIVE) {
                        true => hprof::Frame::NATIVE_LINE,
                        false => location.line().map_or(hprof::Frame::UNKNOWN_LINE, i32::from),
                    },
                };
                self.out.frame(&frame)?;
                frames.push(id);
            }
            self.out.trace(EMPTY_TRACE + 1 + index as u32, 1 + index as u32, &frames)?;
        }
        Ok(())
    }

    fn class(&mut self, class: &'static Class) -> io::Result<()> {
        let Some(object) = mirror(class) else { return Ok(()) };
        let read = |field: &known::KnownField<Option<Handle>>| {
            value(object, field.offset_in(|| known::CLASS.get()), Kind::Reference)
        };
        let field = |name: &str, kind: Kind, value: u64| hprof::StaticField {
            name: self.strings[name],
            kind: basic_type(kind),
            value,
        };
        let declared = class.fields().iter().filter(|field| field.is_static());
        let mut statics: Vec<_> =
            declared.map(|own| field(own.name, own.kind, value(object, own.offset, own.kind))).collect();
        // What the `Class` object and the constant pool hold, so that nothing alive looks dead.
        let held = instance_fields(known::CLASS.get())
            .filter(|held| held.kind == Kind::Reference && held.name != "classLoader");
        let held = held.map(|held| field(&pseudo_static(held), held.kind, value(object, held.offset, held.kind)));
        let constants =
            class.dispatch.shape.roots().skip(1).map(|root| field(CONSTANTS_FIELD, Kind::Reference, id(root.get())));
        statics.extend(
            held.chain(constants).filter(|pseudo| pseudo.value != 0).take(usize::from(u16::MAX) - statics.len()),
        );
        let sizes = self.classes[&key(class.dispatch)]
            .values
            .iter()
            .map(|&(_, kind)| basic_type(kind).size(hprof::IdSize::Eight));
        self.out.class(&hprof::ClassDump {
            id: id(Some(object)),
            trace: EMPTY_TRACE,
            superclass: id(class.superclass.and_then(mirror)),
            loader: read(&known::CLASS_LOADER),
            signers: read(&known::CLASS_SIGNERS),
            protection_domain: read(&known::CLASS_PROTECTION_DOMAIN),
            instance_size: sizes.sum::<usize>() as u32,
            constants: Vec::new(),
            statics,
            fields: instance_fields(class)
                .map(|field| hprof::Field { name: self.strings[field.name], kind: basic_type(field.kind) })
                .collect(),
        })
    }

    fn roots(&mut self, world: &World, failing: Option<usize>) -> io::Result<()> {
        let _scope = Scope::new();
        let mut roots = Vec::new();
        let has_object = |thread: usize| world.threads[thread].context.thread_object().get().is_some();
        for_each_root(world, |root, slot| {
            let kind = match root {
                Root::Frame { thread, .. } | Root::Local(thread) if !has_object(thread) => RootKind::Unknown,
                Root::Thread(index) => {
                    RootKind::Thread { thread: 1 + index as u32, trace: EMPTY_TRACE + 1 + index as u32 }
                }
                Root::Frame { thread, depth } | Root::RunningClass { thread, depth } => RootKind::JavaFrame {
                    thread: 1 + thread as u32,
                    frame: depth as u32 + u32::from(failing == Some(thread)),
                },
                Root::Local(thread) => RootKind::JniLocal { thread: 1 + thread as u32, frame: u32::MAX },
                Root::Monitor => RootKind::Monitor,
                Root::JniGlobal => RootKind::JniGlobal { handle: slot.address() as u64 },
                Root::Vm => RootKind::Unknown,
            };
            roots.push((slot.get(), kind));
        });
        roots.push((vm().heap.pending().get(), RootKind::Unknown));
        for class in Class::all().filter(|class| class.is_permanent()) {
            match class.loader.object() {
                None if class.is_primitive() => roots.push((mirror(class), RootKind::Unknown)),
                None => roots.push((mirror(class), RootKind::StickyClass)),
                // The built-in loaders hold their classes, and the class library holds them.
                Some(_) => {}
            }
        }
        roots.into_iter().filter(|root| root.0.is_some()).try_for_each(|(object, kind)| self.out.root(id(object), kind))
    }

    #[inline]
    fn object(&mut self, object: ObjectRef) -> io::Result<()> {
        let (dispatch, this) = (Dispatch::of(object), id(Some(object)));
        match dispatch.shape.kind {
            ShapeKind::PrimitiveArray => {
                let element = Class::of(dispatch).component.map_or(Kind::Byte, |component| component.kind);
                // SAFETY: these are the array's elements.
                let data = unsafe {
                    std::slice::from_raw_parts(
                        (object.address() + ELEMENTS_OFFSET) as *const u8,
                        object.length() * element.size(),
                    )
                };
                self.out.primitive_array(this, EMPTY_TRACE, basic_type(element), data)
            }
            ShapeKind::ObjectArray => {
                let elements =
                    (0..object.length()).map(|index| value(object, ELEMENTS_OFFSET + 4 * index, Kind::Reference));
                self.out.object_array(this, EMPTY_TRACE, self.classes[&key(dispatch)].id, elements)
            }
            // Only a primitive type's mirror is an instance; the others are class records.
            ShapeKind::Mirror
                if object
                    .mirrored()
                    .is_some_and(|shape| self.classes.contains_key(&key(Dispatch::of_shape(shape)))) =>
            {
                Ok(())
            }
            _ => {
                let plan = &self.classes[&key(dispatch)];
                self.out.instance(this, EMPTY_TRACE, plan.id, |out| {
                    plan.values
                        .iter()
                        .for_each(|&(offset, kind)| out.value(basic_type(kind), value(object, offset, kind)))
                })
            }
        }
    }
}

fn pseudo_static(field: &Field) -> String {
    format!("<{}>", field.name.trim_matches(['<', '>']))
}

//! JVMTI's functions of classes and objects.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rjvm_classfile::compare::Incompatibility;

use super::agents::{self, Phase};
use super::environment::{CAN_REDEFINE, CAN_RETRANSFORM};
use super::{Environment, Status};
use crate::model::class::redefine::{self, Refusal};
use crate::model::class::{Class, Loader, loader, selection};
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::Thread;
use crate::model::{exception, known};
use crate::native::boundary::{Buffer, Entered, FromNative, Object};
use crate::native::platform_string;

/// The handles that `body` makes are local references of the agent's native method.
fn serve(body: impl FnOnce() -> Result<(), Status>) -> Status {
    if agents::phase() == Phase::OnLoad {
        return Status::WRONG_PHASE;
    }
    if Thread::try_current().is_none() {
        return Status::UNATTACHED_THREAD;
    }
    let _entered = Entered::new();
    body().err().unwrap_or(Status::NONE)
}

/// A copy of a reference that may be weak.
fn object(reference: Object) -> Object {
    // SAFETY: an agent passes only valid references.
    unsafe { Object::from_native(reference) }.ok()?
}

fn class(reference: Object) -> Result<Live<Class>, Status> {
    object(reference)
        .filter(|mirror| known::CLASS.is(&mirror.class()))
        .map(Handle::as_class)
        .ok_or(Status::INVALID_CLASS)
}

/// The agent frees the array.
fn give(
    classes: impl Iterator<Item = Live<Class>>,
    count: Buffer<i32>,
    out: Buffer<*mut Handle>,
) -> Result<(), Status> {
    let mirrors: Vec<_> = classes.map(Live::mirror).collect();
    // SAFETY: the block has room for the handles, and for one more so that it is never empty.
    unsafe {
        let array = libc::calloc(mirrors.len() + 1, size_of::<Handle>()).cast::<Handle>();
        if array.is_null() {
            return Err(Status::OUT_OF_MEMORY);
        }
        array.copy_from_nonoverlapping(mirrors.as_ptr(), mirrors.len());
        out.put(array);
    }
    count.put(mirrors.len() as i32);
    Ok(())
}

pub(super) extern "C" fn get_loaded_classes(_: &Environment, count: Buffer<i32>, out: Buffer<*mut Handle>) -> Status {
    serve(|| give(Class::all().filter(|class| !class.is_primitive()), count, out))
}

pub(super) extern "C" fn get_class_loader_classes(
    _: &Environment,
    loader: Object,
    count: Buffer<i32>,
    out: Buffer<*mut Handle>,
) -> Status {
    serve(|| {
        let arrays = |class: Live<Class>| std::iter::successors(class.existing_array(), |array| array.existing_array());
        let classes = Loader::of(object(loader)).loaded_classes();
        let of_primitives = rjvm_classfile::descriptor::Kind::PRIMITIVES.map(Class::primitive);
        let all = classes.iter().chain(&of_primitives).copied().flat_map(arrays).chain(classes.iter().copied());
        give(all, count, out)
    })
}

pub(super) extern "C" fn is_modifiable_class(_: &Environment, mirror: Object, out: Buffer<u8>) -> Status {
    serve(|| class(mirror).map(|class| out.put(class.is_modifiable().into())))
}

pub(super) extern "C" fn get_object_size(_: &Environment, reference: Object, out: Buffer<i64>) -> Status {
    serve(|| {
        let object = object(reference).ok_or(Status::NULL_POINTER)?;
        out.put(no_collection(|guard| object.raw(guard).size()) as i64);
        Ok(())
    })
}

pub(super) unsafe extern "C" fn get_named_module(
    _: &Environment,
    loader: Object,
    package: *const c_char,
    out: Buffer<Object>,
) -> Status {
    serve(|| {
        // SAFETY: the name is a C string.
        let package = unsafe { CStr::from_ptr(package) }.to_string_lossy();
        out.put(Loader::of(object(loader)).module_of(&package).and_then(|module| module.object()));
        Ok(())
    })
}

/// `jvmtiClassDefinition`.
#[repr(C)]
pub(super) struct ClassDefinition {
    class: Object,
    length: i32,
    bytes: Buffer<u8>,
}

pub(super) extern "C" fn redefine_classes(
    environment: &Environment,
    count: i32,
    all: Buffer<ClassDefinition>,
) -> Status {
    // SAFETY: the caller gives the length of the array, and of each class file.
    let request =
        |it: &ClassDefinition| Ok((class(it.class)?, Some(unsafe { it.bytes.slice(it.length as usize) }.to_vec())));
    // SAFETY: as above.
    change(environment, CAN_REDEFINE, || unsafe { all.slice(count as usize) }.iter().map(request).collect())
}

pub(super) extern "C" fn retransform_classes(environment: &Environment, count: i32, all: Buffer<Object>) -> Status {
    let request = |&mirror: &Object| Ok((class(mirror)?, None));
    // SAFETY: the caller gives the array's length.
    change(environment, CAN_RETRANSFORM, || unsafe { all.slice(count as usize) }.iter().map(request).collect())
}

type Requests = Vec<(Live<Class>, Option<Vec<u8>>)>;

fn change(environment: &Environment, capability: u64, requests: impl FnOnce() -> Result<Requests, Status>) -> Status {
    if !environment.has(capability) {
        return Status::MUST_POSSESS_CAPABILITY;
    }
    serve(|| redefine::redefine(requests()?).map_err(status_of))
}

fn status_of(refusal: Refusal) -> Status {
    Status(match refusal {
        Refusal::Format => 60,
        Refusal::Verification => 62,
        Refusal::Incompatible(Incompatibility::AddedMethod) => 63,
        Refusal::Incompatible(Incompatibility::Fields) => 64,
        Refusal::Incompatible(Incompatibility::Supertypes) => 66,
        Refusal::Incompatible(Incompatibility::DeletedMethod) => 67,
        Refusal::Version => 68,
        Refusal::Name => 69,
        Refusal::Incompatible(Incompatibility::ClassModifiers) => 70,
        Refusal::Incompatible(Incompatibility::MethodModifiers) => 71,
        Refusal::Incompatible(Incompatibility::ClassAttributes) => 72,
        Refusal::Unmodifiable => 79,
        Refusal::OutOfMemory => return Status::OUT_OF_MEMORY,
    })
}

/// # Safety
/// The path is a C string that outlives the result.
unsafe fn path_of<'a>(path: *const c_char) -> &'a OsStr {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes())
}

pub(super) unsafe extern "C" fn add_to_bootstrap_search(_: &Environment, path: *const c_char) -> Status {
    // SAFETY: the path is a C string.
    let path = Path::new(unsafe { path_of(path) });
    // Once the program runs, only a jar may be added.
    if agents::phase() != Phase::OnLoad && !path.is_file() {
        return Status::ILLEGAL_ARGUMENT;
    }
    loader::append_to_boot_path(path);
    Status::NONE
}

pub(super) unsafe extern "C" fn add_to_system_search(_: &Environment, path: *const c_char) -> Status {
    const LOADER_UNSUPPORTED: Status = Status(106);
    const INTERNAL: Status = Status(113);
    // SAFETY: the path is a C string.
    let path = unsafe { path_of(path) };
    let append = || {
        let loader = known::SYSTEM_CLASS_LOADER.call(args![])?.non_null()?;
        let method =
            selection::find_in_classes(loader.class(), "appendToClassPathForInstrumentation", "(Ljava/lang/String;)V");
        method.map(|method| method.call(args![loader, platform_string::decode(path)?])).transpose()
    };
    serve(|| {
        if !Path::new(path).is_file() {
            return Err(Status::ILLEGAL_ARGUMENT);
        }
        append().map_err(|_| exception::take().map_or(INTERNAL, |_| INTERNAL))?.map(drop).ok_or(LOADER_UNSUPPORTED)
    })
}

//! An agent's connection to the VM: its capabilities, its callbacks and its memory.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::{Status, agents, function_table, not_available};
use crate::base::vm::vm;
use crate::native::boundary::Buffer;

/// Bits of `jvmtiCapabilities`, which has 128.
pub(super) const CAN_REDEFINE: u64 = 1 << 9;
const CAN_KEEP_METHOD_ORDER: u64 = 1 << 15;
const CAN_REDEFINE_ANY: u64 = 1 << 21;
const CAN_SET_NATIVE_PREFIX: u64 = 1 << 36;
pub(super) const CAN_RETRANSFORM: u64 = 1 << 37;
const CAN_RETRANSFORM_ANY: u64 = 1 << 38;
const POTENTIAL: u64 = CAN_REDEFINE
    | CAN_KEEP_METHOD_ORDER
    | CAN_REDEFINE_ANY
    | CAN_SET_NATIVE_PREFIX
    | CAN_RETRANSFORM
    | CAN_RETRANSFORM_ANY;

/// The events that the VM sends, each with its place in `jvmtiEventCallbacks`.
#[derive(Clone, Copy)]
pub(super) enum Event {
    VmInit = 0,
    VmDeath = 1,
    ClassFileLoad = 4,
}

/// The specification's number for the first place.
const FIRST_EVENT: i32 = 50;
const PLACES: usize = Event::ClassFileLoad as usize + 1;

/// A `jvmtiEnv*` points here. None is ever freed, since another thread may be calling it back.
#[repr(C)]
pub struct Environment {
    functions: usize,
    storage: AtomicUsize,
    settings: Mutex<Settings>,
}

#[derive(Default)]
struct Settings {
    capabilities: u64,
    callbacks: [usize; PLACES],
    is_enabled: [bool; PLACES],
    native_prefixes: Vec<String>,
}

/// In the order of their making.
static ALL: RwLock<Vec<&'static Environment>> = RwLock::new(Vec::new());
static EXISTS: AtomicBool = AtomicBool::new(false);

impl Environment {
    /// A new one, if the VM speaks this version.
    pub fn create(version: i32) -> Option<usize> {
        if version >> 16 & 0xfff > vm().jdk.release as i32 {
            return None;
        }
        let environment = Environment { functions: function_table(), storage: 0.into(), settings: Mutex::default() };
        let environment = &*Box::leak(Box::new(environment));
        ALL.write().push(environment);
        EXISTS.store(true, Release);
        Some(std::ptr::from_ref(environment) as usize)
    }

    pub(super) fn has(&self, capability: u64) -> bool {
        self.settings.lock().capabilities & capability != 0
    }

    /// Those that want the event, each with its callback.
    pub(super) fn listening(event: Event) -> Vec<(&'static Environment, usize)> {
        let callback = |&environment: &&'static Environment| {
            let settings = environment.settings.lock();
            let callback = settings.callbacks[event as usize];
            (settings.is_enabled[event as usize] && callback != 0).then_some((environment, callback))
        };
        if EXISTS.load(Acquire) { ALL.read().iter().filter_map(callback).collect() } else { Vec::new() }
    }
}

/// What agents have put before the names of the native methods that they wrap, in the order in which they did.
pub fn native_prefixes() -> Vec<String> {
    ALL.read().iter().flat_map(|environment| environment.settings.lock().native_prefixes.clone()).collect()
}

pub(super) extern "C" fn dispose_environment(environment: &Environment) -> Status {
    ALL.write().retain(|&known| !std::ptr::eq(known, environment));
    Status::NONE
}

pub(super) extern "C" fn get_version_number(_: &Environment, out: Buffer<i32>) -> Status {
    out.put(0x3000_0000 | (vm().jdk.release as i32) << 16);
    Status::NONE
}

pub(super) extern "C" fn get_phase(_: &Environment, out: Buffer<i32>) -> Status {
    out.put(agents::phase() as i32);
    Status::NONE
}

pub(super) extern "C" fn get_local_storage(environment: &Environment, out: Buffer<usize>) -> Status {
    out.put(environment.storage.load(Acquire));
    Status::NONE
}

pub(super) extern "C" fn set_local_storage(environment: &Environment, data: usize) -> Status {
    environment.storage.store(data, Release);
    Status::NONE
}

thread_local! {
    /// By the address of the environment.
    static THREAD_STORAGE: RefCell<HashMap<usize, usize>> = RefCell::default();
}

/// Only the calling thread's, which null stands for.
pub(super) extern "C" fn get_thread_storage(environment: usize, thread: usize, out: Buffer<usize>) -> Status {
    if thread != 0 {
        return not_available();
    }
    out.put(THREAD_STORAGE.with_borrow(|storage| storage.get(&environment).copied().unwrap_or(0)));
    Status::NONE
}

pub(super) extern "C" fn set_thread_storage(environment: usize, thread: usize, data: usize) -> Status {
    if thread != 0 {
        return not_available();
    }
    THREAD_STORAGE.with_borrow_mut(|storage| storage.insert(environment, data));
    Status::NONE
}

/// C aligns the bit fields to four bytes only.
type Capabilities = [u32; 4];

fn spread(bits: u64) -> Capabilities {
    [bits as u32, (bits >> 32) as u32, 0, 0]
}

pub(super) extern "C" fn get_potential_capabilities(_: &Environment, out: Buffer<Capabilities>) -> Status {
    out.put(spread(POTENTIAL));
    Status::NONE
}

pub(super) extern "C" fn get_capabilities(environment: &Environment, out: Buffer<Capabilities>) -> Status {
    out.put(spread(environment.settings.lock().capabilities));
    Status::NONE
}

pub(super) extern "C" fn add_capabilities(environment: &Environment, wanted: Option<&Capabilities>) -> Status {
    let Some(&[low, high, ..]) = wanted else { return Status::NULL_POINTER };
    let wanted = u64::from(high) << 32 | u64::from(low);
    if wanted & !POTENTIAL != 0 {
        return not_available();
    }
    environment.settings.lock().capabilities |= wanted;
    Status::NONE
}

pub(super) extern "C" fn set_event_callbacks(environment: &Environment, table: Buffer<usize>, size: i32) -> Status {
    let Ok(size) = usize::try_from(size) else { return Status::ILLEGAL_ARGUMENT };
    // SAFETY: the caller gives the table's size.
    let given = unsafe { table.slice(size / size_of::<usize>()) };
    environment.settings.lock().callbacks = std::array::from_fn(|place| given.get(place).copied().unwrap_or(0));
    Status::NONE
}

pub(super) extern "C" fn set_event_notification_mode(environment: &Environment, mode: i32, number: i32) -> Status {
    let sent = [Event::VmInit, Event::VmDeath, Event::ClassFileLoad];
    let Some(event) = sent.into_iter().find(|&event| FIRST_EVENT + event as i32 == number) else {
        return not_available();
    };
    environment.settings.lock().is_enabled[event as usize] = mode != 0;
    Status::NONE
}

pub(super) extern "C" fn set_native_method_prefixes(
    environment: &Environment,
    count: i32,
    prefixes: Buffer<*const c_char>,
) -> Status {
    if !environment.has(CAN_SET_NATIVE_PREFIX) {
        return Status::MUST_POSSESS_CAPABILITY;
    }
    // SAFETY: the caller gives so many C strings.
    let prefixes = unsafe { prefixes.slice(count.max(0) as usize).iter().map(|&prefix| CStr::from_ptr(prefix)) };
    environment.settings.lock().native_prefixes = prefixes.map(|prefix| prefix.to_string_lossy().into()).collect();
    Status::NONE
}

pub(super) extern "C" fn allocate(_: &Environment, size: i64, out: Buffer<usize>) -> Status {
    let Ok(size) = usize::try_from(size) else { return Status::ILLEGAL_ARGUMENT };
    // SAFETY: `malloc` has no preconditions.
    let block = if size == 0 { 0 } else { (unsafe { libc::malloc(size) }) as usize };
    out.put(block);
    if block == 0 && size > 0 { Status::OUT_OF_MEMORY } else { Status::NONE }
}

pub(super) unsafe extern "C" fn deallocate(_: &Environment, block: *mut libc::c_void) -> Status {
    // SAFETY: the block is null or from `allocate`.
    unsafe { libc::free(block) };
    Status::NONE
}

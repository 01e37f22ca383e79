//! Java threads, each on an OS thread.

pub mod continuation;
mod critical;
pub mod lifecycle;
pub mod monitor;
pub mod safepoint;
pub mod unblocking;
pub mod waiting;

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use rjvm_jit::{Frame, ThreadContext};

use crate::base::vm::vm;
use crate::model::class::{Class, Loader, Method};
use crate::model::handle::{Global, Handle};
use crate::model::live::Live;
use crate::model::scope::{LocalHandles, OpenScope, scope};
use crate::model::{known, release, string};

pub use safepoint::blocking;

/// The values of `Thread.threadStatus`.
#[derive(Clone, Copy)]
pub enum Status {
    Terminated = 0x2,
    Runnable = 0x5,
    Sleeping = 0xe1,
    Waiting = 0x191,
    TimedWaiting = 0x1a1,
    Parked = 0x291,
    TimedParked = 0x2a1,
    Blocked = 0x401,
}

#[derive(Default)]
#[repr(C)]
pub struct Thread {
    pub context: ThreadContext,
    /// A `JNIEnv*` points here.
    pub jni_functions: usize,
    /// Whether the thread may touch the heap. A safepoint waits until no other thread may.
    is_running: AtomicBool,
    /// Whether raw references are in use. See [`super::guard`].
    pub(super) is_guarded: Cell<bool>,
    pub handles: LocalHandles,
    /// Those of `PushLocalFrame`.
    pub jni_frames: RefCell<Vec<OpenScope>>,
    /// The sampled blocks that its running native methods have taken. See [`crate::model::memory::sites::native`].
    pub new_blocks: RefCell<Vec<usize>>,
    /// Open JNI [critical] sections.
    critical_depth: Cell<u32>,
    /// Whether it did without a collection because it was in one.
    pub owes_collection: Cell<bool>,
    /// Whether it runs a library's native method, and not the VM's own code.
    pub is_in_native: AtomicBool,
    /// The classes whose supertypes it is loading.
    pub defining: RefCell<Vec<(String, Live<Loader>)>>,
    /// The class that another thread is initializing while this one waits.
    pub awaited_class: Cell<Option<Live<Class>>>,
    /// Whether an allocation that doesn't fit fails at once.
    pub must_not_collect: Cell<bool>,
    /// Innermost last.
    continuations: RefCell<Vec<continuation::Entered>>,
    /// How many monitors it has taken and not given up.
    monitors_held: Cell<usize>,
    /// The one that it used last, since the last collection.
    last_monitor: Cell<Option<Arc<monitor::Monitor>>>,
    /// The id of the mounted virtual thread, if that owns what is locked now.
    lock_holder: Cell<Option<i64>>,
    random: Cell<u64>,
    pub is_daemon: AtomicBool,
    /// The stack's addresses.
    pub stack: OnceLock<std::ops::Range<usize>>,
    /// That of its `java.lang.Thread`.
    id: OnceLock<i64>,
    /// The kernel's id.
    pub os_id: AtomicI32,
    /// What `Thread.stop` has asked it to throw.
    pub asynchronous_exception: Mutex<Option<Global>>,
    pub is_suspended: AtomicBool,
    /// The monitor that it is entering or waiting on.
    pub contended: Mutex<Option<Arc<monitor::Monitor>>>,
    pub blocked: waiting::Tally,
    pub waited: waiting::Tally,
    permit: waiting::Event,
    wakeup: waiting::Event,
}

// SAFETY: other threads use only the atomics and locks, except while this one is stopped.
unsafe impl Sync for Thread {}
// SAFETY: as above; a thread's record is made by its parent and then handed over.
unsafe impl Send for Thread {}

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

static THREADS: Mutex<Vec<Arc<Thread>>> = Mutex::new(Vec::new());
/// The addresses of those that have a `java.lang.Thread`.
static BY_ID: LazyLock<Mutex<HashMap<i64, usize>>> = LazyLock::new(Mutex::default);

impl Thread {
    /// The reference is good for as long as the thread is attached.
    #[inline(always)]
    pub fn current() -> &'static Thread {
        Thread::try_current().expect("this thread is attached to the VM")
    }

    #[inline(always)]
    pub fn try_current() -> Option<&'static Thread> {
        CURRENT.get()
    }

    pub fn all() -> Vec<Arc<Thread>> {
        THREADS.lock().clone()
    }

    /// The live thread of a `java.lang.Thread`. Its record lasts until the next safepoint at least.
    pub fn of<'a>(object: Handle) -> Option<&'a Thread> {
        // SAFETY: the field is cleared before the record is given up, at a later safepoint.
        unsafe { (object.get(&known::THREAD_RECORD) as *const Thread).as_ref() }
    }

    /// The live platform thread with this Java id. Its record lasts as for [`Thread::of`].
    pub fn with_id<'a>(id: i64) -> Option<&'a Thread> {
        // SAFETY: the entry is removed before the record is given up, at a later safepoint.
        BY_ID.lock().get(&id).map(|&address| unsafe { &*(address as *const Thread) })
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    pub fn object(&self) -> Option<Handle> {
        Handle::from_slot(self.context.thread_object())
    }

    /// What holds its status, its priority and whether it is a daemon.
    pub fn fields(&self) -> Option<Handle> {
        self.object().and_then(release::thread_fields)
    }

    pub fn name(&self) -> String {
        self.object().and_then(|object| object.get(&known::THREAD_NAME)).map(string::to_rust).unwrap_or_default()
    }

    /// Innermost first. The thread is the caller, or stopped.
    pub fn frames(&self) -> impl Iterator<Item = (Live<Method>, Frame)> + use<> {
        vm().engine.frames(&self.context).map(|frame| (Method::of(frame.method), frame))
    }

    pub fn set_status(&self, status: Status) {
        scope(|| {
            if let Some(fields) = self.fields() {
                fields.set(&known::THREAD_STATUS, status as i32);
            }
        });
    }

    /// Blocks with the thread's status set meanwhile.
    pub fn blocking_as<T>(&self, status: Status, block: impl FnOnce() -> T) -> T {
        self.set_status(status);
        let result = blocking(block);
        self.set_status(Status::Runnable);
        result
    }

    /// A xorshift generator, for identity hashes.
    pub fn next_random(&self) -> u64 {
        self.random.update(|state| {
            [13, -7, 17].iter().fold(state, |x, &by: &i32| x ^ if by > 0 { x << by } else { x >> -by })
        });
        self.random.get() >> 16
    }
}

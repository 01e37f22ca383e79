//! Starting, attaching and ending threads.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex};

use super::monitor::{self, Locked};
use super::{BY_ID, CURRENT, Status, THREADS, blocking};
use crate::base::stage;
use crate::base::vm::vm;
use crate::model::exception::{self, Result};
use crate::model::handle::{Global, Handle};
use crate::model::scope::scope;
use crate::model::thread::Thread;
use crate::model::{call, events, known, memory, release, string};

/// Stack below the limit that Java frames see: for natives, the runtime and collections.
const STACK_RESERVE: usize = 256 << 10;
const MIN_STACK: usize = 128 << 10;

pub static STARTED: AtomicU64 = AtomicU64::new(0);
pub static PEAK: AtomicUsize = AtomicUsize::new(0);
/// The bytes of the objects that threads made which have ended since.
pub static ALLOCATED_BY_ENDED: AtomicUsize = AtomicUsize::new(0);
pub static MAIN_GROUP: OnceLock<Global> = OnceLock::new();
static NON_DAEMONS: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// Starts an OS thread with room for `java_stack` bytes of Java frames, or the default. `body` gets
/// the stack limit. A thread of `std` would abort the process if it started with no mappings left.
pub fn spawn_os_thread(java_stack: Option<usize>, body: impl FnOnce(usize) + Send + 'static) -> std::io::Result<()> {
    type Start = Box<dyn FnOnce() + Send>;
    extern "C" fn start(body: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: this is the box that was given up below.
        (unsafe { Box::from_raw(body.cast::<Start>()) })();
        std::ptr::null_mut()
    }
    let default = Some(vm().options.flags.thread_stack_size.get() << 10).filter(|&size| size > 0).unwrap_or(1 << 20);
    let size = java_stack.unwrap_or(default).clamp(MIN_STACK, 1 << 40);
    let body: *mut Start = Box::into_raw(Box::new(Box::new(move || body(call::stack_pointer() - size))));
    // SAFETY: the attributes are initialized first and destroyed last. The box is the new thread's, if there is one.
    unsafe {
        let (mut attributes, mut id) = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, size + STACK_RESERVE);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(&mut id, &attributes, start, body.cast());
        libc::pthread_attr_destroy(&mut attributes);
        if error != 0 {
            drop(Box::from_raw(body));
            return Err(std::io::Error::from_raw_os_error(error));
        }
    }
    Ok(())
}

/// The stack limit for a thread that something else started.
pub fn foreign_stack_limit() -> usize {
    let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are initialized by the first call and destroyed by the last.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstack(&attributes, &mut lowest, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    lowest as usize + STACK_RESERVE.min(size / 2)
}

pub fn fields_of(thread: Handle) -> Handle {
    release::thread_fields(thread).expect("a platform thread that has been constructed")
}

impl Thread {
    /// A new record, which safepoints already see.
    fn register(is_daemon: bool) -> Arc<Thread> {
        let number = STARTED.fetch_add(1, Relaxed) + 1;
        let thread = Arc::new(Thread {
            jni_functions: events::upper_floors().jni_functions,
            random: number.wrapping_mul(0x9e37_79b9_7f4a_7c15).into(),
            is_daemon: is_daemon.into(),
            ..Thread::default()
        });
        *NON_DAEMONS.lock() += usize::from(!is_daemon);
        let mut threads = THREADS.lock();
        threads.push(thread.clone());
        PEAK.fetch_max(threads.len(), Relaxed);
        thread
    }

    fn unregister(&self) {
        if let Some(id) = self.id.get() {
            BY_ID.lock().remove(id);
        }
        let mut threads = THREADS.lock();
        threads.extract_if(.., |thread| thread.address() == self.address()).for_each(Thread::bury);
        drop(threads);
        *NON_DAEMONS.lock() -= usize::from(!self.is_daemon.load(Relaxed));
        ONE_ENDED.notify_all();
    }

    /// Makes the record the calling OS thread's, and that thread running.
    fn adopt(self: Arc<Thread>, stack_limit: usize) -> &'static Thread {
        // SAFETY: `detach` takes this count back.
        let thread = unsafe { &*Arc::into_raw(self) };
        CURRENT.set(Some(thread));
        // SAFETY: `gettid` has no preconditions.
        thread.os_id.store(unsafe { libc::gettid() }, Relaxed);
        thread.stack.get_or_init(|| stack_limit.saturating_sub(STACK_RESERVE)..call::stack_pointer());
        thread.context.set_stack_limit(stack_limit);
        thread.start_running();
        thread
    }

    fn bind(&self, object: Handle) {
        object.store_in(self.context.thread_object());
        object.store_in(self.context.mounted_object());
        object.set(&known::THREAD_RECORD, self.address() as i64);
    }

    /// Lets [`Thread::with_id`] find it, once its object has been constructed.
    fn list(&self, object: Handle) {
        let id = *self.id.get_or_init(|| object.get(&known::THREAD_ID));
        BY_ID.lock().insert(id, self.address());
    }

    /// Attaches the calling OS thread. It has no `java.lang.Thread` until [`Thread::create_object`].
    pub fn attach(stack_limit: usize, is_daemon: bool) -> &'static Thread {
        Thread::register(is_daemon).adopt(stack_limit)
    }

    /// The constructor takes the current thread for the parent, so the object is made current first.
    pub fn create_object(&self, name: Option<&str>, group: Option<Handle>) -> Result<()> {
        let object = memory::new_instance(known::THREAD.initialized()?)?;
        self.bind(object);
        self.fields().into_iter().for_each(|fields| fields.set(&known::THREAD_PRIORITY, 5));
        let group = group.or_else(|| MAIN_GROUP.get()?.get());
        let constructor = if name.is_some() { &known::THREAD_INIT_NAMED } else { &known::THREAD_INIT_UNNAMED };
        constructor.call(args![object, group, string::optional(name)?])?;
        fields_of(object).set(&known::THREAD_DAEMON, self.is_daemon.load(Relaxed));
        self.list(object);
        // `initPhase1` adds the first thread to its group itself.
        if stage::has_modules() {
            release::add_to_group(group, object)?;
        }
        self.set_status(Status::Runnable);
        Ok(())
    }

    /// Starts the OS thread of a `java.lang.Thread`, which runs `body`.
    pub fn start(object: Handle, body: impl FnOnce(Handle) -> Result<()> + Send + 'static) -> Result<()> {
        if object.get(&known::THREAD_RECORD) != 0 {
            throw!("IllegalThreadStateException");
        }
        let thread = Thread::register(fields_of(object).get(&known::THREAD_DAEMON));
        thread.bind(object);
        thread.list(object);
        thread.set_status(Status::Runnable);
        let (child, name) = (thread.clone(), thread.name());
        let stack = usize::try_from(fields_of(object).get(&known::THREAD_STACK_SIZE)).ok().filter(|&size| size > 0);
        let spawned = spawn_os_thread(stack, move |limit| {
            set_os_name(&name);
            let thread = child.adopt(limit);
            _ = thread.object().filter(|&object| !release::is_stillborn(object)).map(body);
            thread.detach();
        });
        if spawned.is_err() {
            object.set(&known::THREAD_RECORD, 0);
            fields_of(object).set(&known::THREAD_STATUS, 0);
            thread.unregister();
            throw!(
                "OutOfMemoryError",
                "unable to create native thread: possibly out of memory or process/resource limits reached"
            );
        }
        Ok(())
    }

    /// Starts a daemon of the VM's own, in the system thread group.
    pub fn start_service(name: &str, body: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let group = MAIN_GROUP.get().and_then(Global::get).and_then(|main| main.get(&known::GROUP_PARENT));
        let object = known::THREAD_INIT_NAMED.construct(args![group, string::new(name)?])?;
        fields_of(object).set(&known::THREAD_DAEMON, true);
        fields_of(object).set(&known::THREAD_PRIORITY, 9);
        release::add_to_group(group, object)?;
        Thread::start(object, |_| body())
    }

    /// Reports a pending exception, and wakes those who join the thread.
    fn end(&self, object: Handle) {
        if let Some(uncaught) = exception::take()
            && known::DISPATCH_UNCAUGHT.call(args![object, uncaught]).is_err()
            && let Some(second) = exception::take()
        {
            eprintln!(
                "\nException: {} thrown from the UncaughtExceptionHandler in thread \"{}\"",
                second.class(),
                self.name()
            );
        }
        self.asynchronous_exception.lock().take();
        _ = known::THREAD_EXIT.call(args![object]);
        exception::take();
        monitor::exit_all();
        let _lock = Locked::new(object);
        self.set_status(Status::Terminated);
        object.set(&known::THREAD_RECORD, 0);
        _ = monitor::notify(object, usize::MAX);
    }

    /// Ends the thread, and leaves the VM.
    pub fn detach(&'static self) {
        scope(|| {
            if let Some(object) = self.object() {
                self.end(object);
            }
        });
        self.jni_frames.take();
        self.asynchronous_exception.lock().take();
        ALLOCATED_BY_ENDED.fetch_add(self.context.tlab.allocated(), Relaxed);
        self.unregister();
        while self.critical_depth.get() > 0 {
            self.leave_critical();
        }
        self.stop_running();
        CURRENT.set(None);
        // SAFETY: `adopt` gave up this count.
        drop(unsafe { Arc::from_raw(self) });
    }
}

pub fn set_os_name(name: &str) {
    let mut bytes = [0u8; 16];
    bytes.iter_mut().take(15).zip(name.bytes()).for_each(|(to, from)| *to = from);
    // SAFETY: the name ends in a NUL.
    unsafe { libc::prctl(libc::PR_SET_NAME, bytes.as_ptr()) };
}

/// Waits until the caller is the only thread that is no daemon.
pub fn wait_for_others() {
    blocking(|| ONE_ENDED.wait_while(&mut NON_DAEMONS.lock(), |count| *count > 1));
}

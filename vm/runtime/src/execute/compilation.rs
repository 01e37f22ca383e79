//! Moving hot methods up the tiers. The baseline compiler runs on the thread that asks, and the
//! optimizing compiler on a thread of its own.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::mark;
use rjvm_jit::{CompileFailure, Frame, Review, SlowPath, Virtual};

use crate::base::console;
use crate::base::vm::vm;
use crate::model::class::{Class, Method};
use crate::model::exception::{self, Result};
use crate::model::guard::no_collection;
use crate::model::handle::{Global, Handle};
use crate::model::live::Live;
use crate::model::memory;
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking, monitor};
use crate::model::value::Value;

/// Spent in both compilers.
pub static NANOSECONDS: AtomicU64 = AtomicU64::new(0);

/// For `jstat`.
pub struct Statistics {
    pub compiled: usize,
    pub failed: usize,
    /// The method that was compiled last, as a class and a name, with the length of its bytecode.
    pub last: (String, usize),
}

pub static STATISTICS: Mutex<Statistics> = Mutex::new(Statistics { compiled: 0, failed: 0, last: (String::new(), 0) });

struct Request {
    method: Live<Method>,
    /// The loop to enter it at.
    loop_head: Option<usize>,
    /// Keeps its class, and all that it refers to, loaded.
    _mirror: Global,
}

// SAFETY: the request itself keeps its method alive.
unsafe impl Send for Request {}

impl Request {
    fn run(self) {
        let Request { method, loop_head, _mirror } = self;
        compile(&method, 4, loop_head, || match vm().engine.optimize(method.engine_code(), loop_head) {
            Ok(code) => Some(code),
            Err(CompileFailure::Declined) => None,
            Err(CompileFailure::Fault(cause)) => {
                report_fault(&method, &cause);
                None
            }
        });
    }
}

/// The method runs on in baseline code, unless a flag asks for the end.
fn report_fault(method: &Method, cause: &str) {
    STATISTICS.lock().failed += 1;
    let flags = &vm().options.flags;
    assert!(!flags.abort_on_compilation_failure.is_on(), "the compilation of {method} failed: {cause}");
    if flags.print_compilation.is_on() || flags.verify_graphs.is_on() {
        eprintln!("rjava: dropped the compilation of {method}: {cause}");
    }
}

static WAITING: Mutex<Vec<Request>> = Mutex::new(Vec::new());
static REQUESTED: Condvar = Condvar::new();

/// The thread starts when it is first needed, if it can.
static IS_SERVED: LazyLock<bool> =
    LazyLock::new(|| std::thread::Builder::new().name("optimizer".into()).stack_size(16 << 20).spawn(serve).is_ok());

/// The method that has run most while it waited goes first.
fn serve() {
    let mut waiting = WAITING.lock();
    loop {
        match (0..waiting.len()).max_by_key(|&index| waiting[index].method.code.urgency()) {
            Some(next) => {
                let request = waiting.swap_remove(next);
                MutexGuard::unlocked(&mut waiting, || request.run());
            }
            None => REQUESTED.wait(&mut waiting),
        }
    }
}

/// Before a collection that unloads classes: a request must not keep a dead loader, with all that it
/// holds. A method that still runs asks again.
pub fn withdraw_unloadable() {
    let mut waiting = WAITING.lock();
    waiting
        .extract_if(.., |request| !request.method.class().is_permanent())
        .for_each(|request| request.method.code.withdraw());
}

/// Compiles an interpreted frame's method, and says whether the frame can continue in that code.
pub fn interpreted_is_hot(method: Live<Method>, frame: Frame) -> bool {
    compile(&method, 3, None, || vm().engine.compile(method.engine_code()));
    frame
        .bci()
        .and_then(|bci| frame.resume_compiled(bci))
        .map(|resume| Thread::current().context.resume_at(resume))
        .is_some()
}

/// Has a baseline frame's method optimized, and says whether the frame can continue in such code.
pub fn baseline_is_hot(method: Live<Method>, frame: Frame) -> bool {
    if let Some(loop_head) = vm().engine.plan(frame) {
        let request = Request { method, loop_head, _mirror: Global::strong(method.class().mirror()) };
        // The compiler needs more stack than a Java thread has to spare.
        if *IS_SERVED {
            WAITING.lock().push(request);
            REQUESTED.notify_one();
            while !vm().options.flags.background_compilation.is_on() && method.code.is_queued() {
                blocking(|| std::thread::sleep(std::time::Duration::from_micros(100)));
            }
        }
    }
    vm().engine.enter_loop(&Thread::current().context, frame)
}

/// Moves the innermost frame, which is optimized, to the interpreter. It makes the objects that the code did without.
///
/// # Safety
/// These are the slow path's operands.
pub unsafe fn deoptimize(blame: u64, result: u64) -> Result<()> {
    let (engine, context) = (&vm().engine, &Thread::current().context);
    let result = match engine.result_on_leaving(context) {
        // SAFETY: the call has just returned it.
        Kind::Reference => unsafe { Handle::from_bits(result) }.into(),
        _ => Value::Bits(result),
    };
    if vm().options.flags.deoptimize_a_lot.is_on() {
        invalidate_now_and_then();
    }
    let make = |(wanted, locks): (&Virtual, usize)| {
        let class = Class::of(wanted.class);
        let object =
            wanted.length.map_or_else(|| memory::new_instance(class), |length| memory::new_array(class, length))?;
        no_collection(|guard| object.raw(guard).set_site((wanted.mark >> mark::SITE_SHIFT) as u32 & mark::MAX_SITE));
        Ok((object, locks))
    };
    // SAFETY: the caller's promise.
    let made: Vec<_> = unsafe { engine.begin_leaving(context, blame) }.map(make).collect::<Result<_>>()?;
    made.iter().for_each(|&(object, locks)| (0..locks).for_each(|_| monitor::enter(object)));
    no_collection(|guard| {
        let objects: Vec<_> = made.iter().map(|(object, _)| object.raw(guard)).collect();
        engine.finish_leaving(context, &objects, result.to_slot(guard), guard);
    });
    Ok(())
}

/// For testing. The gaps grow, since all the code on the stack is compiled again each time.
fn invalidate_now_and_then() {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let count = COUNT.fetch_add(1, Relaxed);
    if count.is_multiple_of(count.isqrt().max(1) * 16) {
        vm().engine.pretend_frames_are_stale(&Thread::current().context);
    }
}

/// At the end of a slow path, after code has become stale. Says whether the innermost frame goes on elsewhere.
#[cold]
pub fn leave_stale_code(path: SlowPath) -> bool {
    let (engine, context) = (&vm().engine, &Thread::current().context);
    match engine.review(context, exception::check().ok().map(|()| path)) {
        Review::Nothing => false,
        Review::Resume => true,
        Review::Deoptimize => {
            // SAFETY: there is neither blame nor a result.
            let has_left = scope(|| unsafe { deoptimize(0, 0) }.is_ok());
            // Making its objects may have taken a collection that made a caller's code stale, and a return has no poll.
            if context.needs_review() {
                engine.review(context, None);
            }
            has_left
        }
    }
}

/// Runs a compiler, which gives the new code's address and size, and reports it as the flags ask.
fn compile(method: &Method, level: u8, loop_head: Option<usize>, compiler: impl FnOnce() -> Option<(usize, usize)>) {
    static PERF_MAP: LazyLock<Option<std::fs::File>> =
        LazyLock::new(|| std::fs::File::create_new(format!("/tmp/perf-{}.map", std::process::id())).ok());
    let started = Instant::now();
    let Some((start, size)) = compiler() else {
        static WARNING: std::sync::Once = std::sync::Once::new();
        if !rjvm_jit::has_room_for_code() {
            WARNING.call_once(|| {
                eprintln!("rjava: CodeCache is full, so no more methods are compiled. Raise -XX:ReservedCodeCacheSize.")
            });
        }
        return;
    };
    NANOSECONDS.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
    let (flags, length) = (&vm().options.flags, method.code.source.map_or(0, |source| source.code.bytes.len()));
    let number = {
        let mut statistics = STATISTICS.lock();
        statistics.last = ([method.class().name, method.name].join(" "), length);
        statistics.compiled += 1;
        statistics.compiled
    };
    if flags.print_compilation.is_on() {
        let time = vm().uptime().as_millis();
        let (mark, place) = loop_head.map_or((' ', String::new()), |bci| ('%', format!(" @ {bci}")));
        let name = format!("{}::{}{place}", method.class(), method.name);
        _ = writeln!(console::output(), "{time:7} {number:4} {mark}     {level}       {name} ({length} bytes)");
    }
    if flags.dump_perf_map.is_on()
        && let Some(mut map) = PERF_MAP.as_ref()
    {
        _ = map.write_all(format!("{start:x} {size:x} {method} [{level}]\n").as_bytes());
    }
}

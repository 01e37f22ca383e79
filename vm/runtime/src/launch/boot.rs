//! Creating the VM, and bringing the class library up to where it can run a program.

use std::io::PipeReader;
use std::time::{Instant, SystemTime};

use rjvm_heap::Heap;
use rjvm_jit::{Engine, Tiers};

use super::dispatcher;
use crate::base::flags::Origin;
use crate::base::jdk::Jdk;
use crate::base::log::Log;
use crate::base::options::Options;
use crate::base::stage::{self, Stage, fail};
use crate::base::vm::{Vm, vm};
use crate::base::{machine, signals};
use crate::execute::{SlowPaths, compilation};
use crate::model::class::{Class, mirror, selection};
use crate::model::events::{self, UpperFloors};
use crate::model::exception::{self, Result};
use crate::model::handle::Global;
use crate::model::scope::scope;
use crate::model::thread::Thread;
use crate::model::thread::lifecycle::MAIN_GROUP;
use crate::model::{backtrace, exit, known, memory, release};
use crate::native::{self, jvmti};
use crate::watch::{self, Watchers, tools};

/// Sets up all that needs no Java thread. An error is for the user.
pub fn create(mut options: Options) -> Result<(), String> {
    let (started, start_time) = (Instant::now(), SystemTime::now());
    signals::unblock(&options.flags);
    if options.flags.max_fd_limit.is_on() {
        machine::raise_file_limit();
    }
    let jdk = Jdk::open()?;
    let log = Log::open(std::mem::take(&mut options.logs))?;
    let config = memory::sizing::heap_config(&options.flags, started);
    let size = config.max_size >> 10;
    if let Err(error) = rjvm_heap::memory::reserve_fixed() {
        fail(&format!("Could not reserve 2 GB of address space for code and class metadata: {error}{}", limit_hint()));
    }
    let heap = Heap::new(config).unwrap_or_else(|error| {
        fail(&format!("Could not reserve enough space for {size}KB object heap: {error}{}", limit_hint()))
    });
    options.flags.object_alignment.set(rjvm_heap::object::align(1) as u64, Origin::Default);
    rjvm_heap::memory::CODE_CACHE.set_limit(options.flags.reserved_code_cache_size.get());
    let (flags, level) = (&options.flags, options.flags.tiered_stop_at_level.get());
    let engine = Engine::new::<SlowPaths>(Tiers {
        baseline: (flags.use_compiler.is_on() && level > 0).then(|| flags.compile_threshold.get() as u32),
        optimized: (level == 4).then(|| flags.optimize_threshold.get() as u32),
        deoptimizes_a_lot: flags.deoptimize_a_lot.is_on(),
        polls_every_loop: flags.use_counted_loop_safepoints.is_on(),
        verifies_graphs: flags.verify_graphs.is_on(),
    });
    Vm { options, jdk, heap, engine, log, started, start_time }.install();
    events::connect(UpperFloors {
        method_body: native::builtin::body,
        jni_functions: native::jni::function_table(),
        withdraw_compilations: compilation::withdraw_unloadable,
        transform: jvmti::hooks::transform,
        watcher: &Watchers,
    });
    memory::sites::native::start();
    watch::describe_configuration();
    Ok(())
}

fn limit_hint() -> String {
    match machine::address_space_limit() {
        usize::MAX => String::new(),
        limit => format!(". ulimit -v allows {} KB.", limit >> 10),
    }
}

/// Makes the calling thread the main one, and initializes the class library.
pub fn initialize(stack_limit: usize) -> &'static Thread {
    let thread = Thread::attach(stack_limit, false);
    jvmti::agents::load();
    if scope(|| run_phases(thread)).is_err() {
        let thrown = exception::pending().map(|thrown| {
            let trace = backtrace::locations(thrown).into_iter().map(backtrace::frame_line);
            format!(
                "{}: {}\n{}",
                thrown.class(),
                exception::message_of(thrown).unwrap_or_default(),
                trace.collect::<String>()
            )
        });
        fail(thrown.unwrap_or_default().trim_end());
    }
    thread
}

fn run_phases(thread: &Thread) -> Result<()> {
    known::OBJECT.load()?;
    mirror::create_first(known::CLASS.load()?)?;
    Class::create_primitives()?;
    [&known::STRING, &known::STACK_OVERFLOW_ERROR].into_iter().try_for_each(|class| class.load().map(drop))?;
    let unsafe_constants = known::UNSAFE_CONSTANTS.initialized()?;
    for field in unsafe_constants.fields() {
        let value: i32 = match field.name {
            "ADDRESS_SIZE0" => size_of::<usize>() as i32,
            "PAGE_SIZE" => machine::page_size() as i32,
            "UNALIGNED_ACCESS" => 1,
            _ => 0,
        };
        // SAFETY: the fields are static ints and booleans.
        unsafe { field.set(None, value.into()) };
    }
    [&known::STRING, &known::SYSTEM, &known::CLASS, &known::THREAD_GROUP_CLASS]
        .into_iter()
        .try_for_each(|class| class.initialized().map(drop))?;
    if let Some(field) = selection::find_field(known::STRING.get(), "COMPACT_STRINGS", "Z") {
        // SAFETY: the field is a static boolean.
        unsafe { field.set(None, vm().options.flags.compact_strings.is_on().into()) };
    }

    let system_group = known::NEW_SYSTEM_GROUP.construct(args![])?;
    let main_group = release::new_main_group(system_group)?;
    MAIN_GROUP.get_or_init(|| Global::strong(main_group));
    thread.create_object(Some("main"), None)?;
    stage::reach(Stage::CanThrow);
    memory::out_of_memory::prepare()?;
    let early = [&known::STACK_OVERFLOW_ERROR, &known::MODULE, &known::REFLECT_METHOD, &known::FINALIZER];
    early.into_iter().try_for_each(|class| class.initialized().map(drop))?;

    let pipe = signals::install().unwrap_or_else(|error| fail(&format!("Cannot set up signal handling: {error}")));
    known::INIT_PHASE_1.call(args![])?;
    release::prepare_reflection()?;
    if known::INIT_PHASE_2.call(args![false, false])?.bits() != 0 {
        // The class library has said why.
        std::process::exit(1);
    }
    stage::reach(Stage::HasModules);
    known::INIT_PHASE_3.call(args![])?;
    memory::concurrent::start()?;
    start_services(pipe)
}

fn start_services(signals: PipeReader) -> Result<()> {
    let flags = &vm().options.flags;
    tools::counters::publish();
    watch::process::start().unwrap_or_else(|error| fail(&format!("Cannot start a thread: {error}")));
    if flags.trim_native_heap_interval.is_on() {
        let interval = std::time::Duration::from_millis(flags.trim_native_heap_interval.get() as u64);
        machine::keep_trimming(interval).unwrap_or_else(|error| fail(&format!("Cannot start a thread: {error}")));
    }
    if flags.reduce_signal_usage.is_on() {
        // No Java handler runs, and no tool may ask for the listener with a signal.
        std::mem::forget(signals);
    } else {
        dispatcher::start(signals)?;
    }
    if flags.reduce_signal_usage.is_on() || flags.start_attach_listener.is_on() {
        tools::attach::start();
    }
    jvmti::agents::start();
    if flags.management_server.is_on() && tools::commands::start_management_agent().is_err() {
        // The agent has said why.
        exception::take();
        exit::halt(1);
    }
    Ok(())
}

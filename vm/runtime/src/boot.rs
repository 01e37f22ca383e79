//! Creating the VM, and bringing the class library up to where it can run a program.

use std::ffi::OsString;
use std::sync::atomic::AtomicU8;
use std::time::{Instant, SystemTime};

use rjvm_heap::Heap;
use rjvm_jit::{Engine, Tiers};

use crate::class::mirror;
use crate::execute::SlowPaths;
use crate::flags::Origin;
use crate::jdk::{Jdk, release};
use crate::log::Log;
use crate::prelude::*;
use crate::thread::lifecycle::MAIN_GROUP;
use crate::vm::Vm;
use crate::{Options, exception, machine, signals};

pub const VM_NAME: &str = "rjava 64-Bit Server VM";

enum Stage {
    CanThrow = 1,
    HasModules,
}

static STAGE: AtomicU8 = AtomicU8::new(0);

/// Whether enough is loaded to make an exception.
pub fn can_throw() -> bool {
    STAGE.load(Relaxed) >= Stage::CanThrow as u8
}

pub fn has_modules() -> bool {
    STAGE.load(Relaxed) >= Stage::HasModules as u8
}

pub fn fail(why: &str) -> ! {
    println!("Error occurred during initialization of VM\n{why}");
    std::process::exit(1)
}

/// Sets up all that needs no Java thread. An error is for the user.
pub fn create(mut options: Options) -> Result<(), String> {
    let (started, start_time) = (Instant::now(), SystemTime::now());
    let jdk = Jdk::open()?;
    let log = Log::open(std::mem::take(&mut options.logs))?;
    let config = memory::sizing::heap_config(&options.flags, started);
    let size = config.max_size >> 10;
    let heap = Heap::new(config)
        .unwrap_or_else(|error| fail(&format!("Could not reserve enough space for {size}KB object heap: {error}")));
    rjvm_heap::memory::CODE_CACHE.set_limit(options.flags.reserved_code_cache_size.get());
    let (flags, level) = (&options.flags, options.flags.tiered_stop_at_level.get());
    let engine = Engine::new::<SlowPaths>(Tiers {
        baseline: (flags.use_compiler.is_on() && level > 0).then(|| flags.compile_threshold.get() as u32),
        optimized: (level == 4).then(|| flags.optimize_threshold.get() as u32),
        deoptimizes_a_lot: flags.deoptimize_a_lot.is_on(),
    });
    Vm { options, jdk, heap, engine, log, started, start_time }.install();
    memory::log::configuration();
    if vm().options.flags.print_flags_final.is_on() {
        print!("{}", crate::tools::commands::all_flags());
    }
    Ok(())
}

/// What the VM tells the class library of itself, and then the command line's properties.
pub fn system_properties() -> Vec<(String, OsString)> {
    let (vm, flags) = (vm(), &vm().options.flags);
    let inherited = std::env::var("LD_LIBRARY_PATH").map_or(String::new(), |path| path + ":");
    let multiarch = "/usr/lib/x86_64-linux-gnu/jni:/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/usr/lib/jni";
    let mode = match (flags.use_compiler.is_on(), flags.compile_threshold.is_on()) {
        (false, _) => "interpreted mode",
        (true, false) => "compiled mode",
        (true, true) => "mixed mode",
    };
    let mut properties: Vec<(&str, OsString)> = vec![
        ("java.home", vm.jdk.home.clone().into()),
        ("sun.boot.library.path", vm.jdk.home.join("lib").into()),
        (
            "java.library.path",
            format!("{inherited}/usr/java/packages/lib:{multiarch}:/usr/lib64:/lib64:/lib:/usr/lib").into(),
        ),
        ("java.class.path", "".into()),
        ("java.vm.specification.name", "Java Virtual Machine Specification".into()),
        ("java.vm.specification.vendor", "Oracle Corporation".into()),
        ("java.vm.specification.version", (vm.jdk.release as u32).to_string().into()),
        ("java.vm.name", VM_NAME.into()),
        ("java.vm.vendor", "rjvm".into()),
        ("java.vm.version", format!("{}+rjava-{}", vm.jdk.version, env!("CARGO_PKG_VERSION")).into()),
        ("java.vm.info", mode.into()),
        ("java.vm.compressedOopsMode", "Zero based".into()),
        ("jdk.debug", "release".into()),
    ];
    properties.extend(flags.use_compiler.is_on().then(|| ("sun.management.compiler", "rjava tiered compilers".into())));
    let direct_limit = &flags.max_direct_memory_size;
    properties.extend(
        (*direct_limit.origin.lock() != Origin::Default)
            .then(|| ("sun.nio.MaxDirectMemorySize", direct_limit.text().into())),
    );
    let appended = std::env::join_paths(&vm.options.boot_class_path).ok().filter(|path| !path.is_empty());
    properties.extend(appended.map(|path| ("jdk.boot.class.path.append", path)));
    let is_fixed = |key: &str| {
        matches!(key, "java.vm.name" | "java.vm.version" | "java.vm.vendor" | "jdk.debug")
            || key.starts_with("java.vm.specification.")
    };
    let given = vm.options.properties.iter().filter(|(key, _)| !is_fixed(key)).cloned();
    properties.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(given).collect()
}

/// Makes the calling thread the main one, and initializes the class library.
pub fn initialize(stack_limit: usize) -> &'static Thread {
    let thread = Thread::attach(stack_limit, false);
    let _scope = crate::handle::Scope::new();
    if run_phases(thread).is_err() {
        let thrown = exception::pending().map(|thrown| {
            let trace = crate::execute::backtrace::locations(thrown).into_iter().map(crate::thread::dump::frame_line);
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

    let system_group = known::NEW_SYSTEM_GROUP.construct(args![])?;
    let main_group = release::new_main_group(system_group)?;
    MAIN_GROUP.get_or_init(|| Global::strong(main_group));
    thread.create_object(Some("main"), None)?;
    STAGE.store(Stage::CanThrow as u8, Relaxed);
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
    STAGE.store(Stage::HasModules as u8, Relaxed);
    known::INIT_PHASE_3.call(args![])?;
    memory::concurrent::start()?;
    crate::tools::counters::publish();
    signals::start_dispatcher(pipe)
}

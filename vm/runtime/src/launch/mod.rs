//! Running the program, from the VM's creation to its exit.

mod boot;
mod crash;
mod dispatcher;
mod java_home;

use std::ffi::OsStr;

use crate::base::flags::{Flag, Origin};
use crate::base::options::{Main, Options};
use crate::base::properties;
use crate::base::vm::{VM_NAME, vm};
use crate::model::exception::{self, Result};
use crate::model::scope::scope;
use crate::model::thread::{Thread, lifecycle};
use crate::model::value::Value;
use crate::model::{exit, known, memory, release, string};
use crate::native::platform_string;

pub use java_home::make_java_home;

/// Returns only if the VM can't be created, with the reason.
pub fn launch(options: Options) -> String {
    crash::install();
    if let Err(why) = boot::create(options) {
        return why;
    }
    // The process's first thread has a stack of the wrong size.
    if let Err(error) = lifecycle::spawn_os_thread(None, run) {
        return format!("Cannot start the main thread: {error}");
    }
    loop {
        std::thread::park();
    }
}

fn run(stack_limit: usize) {
    let thread = boot::initialize(stack_limit);
    let status = scope(run_main).unwrap_or(1);
    thread.detach();

    let thread = Thread::attach(stack_limit, false);
    // With no memory for a thread object, shutdown hooks can't run, but the other threads still can.
    let has_object = thread.create_object(Some("DestroyJavaVM"), None).is_ok();
    exception::take();
    lifecycle::wait_for_others();
    if has_object {
        _ = known::SHUTDOWN.call(args![]);
    }
    exit::halt(status)
}

/// Returns the exit status.
fn run_main() -> Result<i32> {
    let options = &vm().options;
    if let Some(option) = &options.show_settings {
        let flags = &options.flags;
        let given = |flag: &Flag, unit: usize| {
            if *flag.origin.lock() == Origin::CommandLine { (flag.get() * unit) as i64 } else { 0 }
        };
        let (initial, max) = (given(&flags.initial_heap_size, 1), given(&flags.max_heap_size, 1));
        known::SHOW_SETTINGS.call(args![
            true,
            string::new(option)?,
            initial,
            max,
            given(&flags.thread_stack_size, 1024)
        ])?;
    }
    options.show_version.into_iter().try_for_each(|to_error| known::PRINT_VERSION.call(args![to_error]).map(drop))?;
    let source_launcher = release::source_launcher();
    let (mode, what): (i32, &OsStr) = match &options.main {
        None | Some(Main::Nothing) => return Ok(0),
        Some(Main::FullVersion { to_error }) => {
            let version = &vm().jdk.runtime_version;
            if *to_error {
                eprintln!("openjdk full version \"{version}\"")
            } else {
                println!("openjdk {version}")
            }
            return Ok(0);
        }
        Some(Main::InternalVersion) => {
            println!("{VM_NAME} ({}) for linux-amd64 JRE ({})", properties::vm_version(), vm().jdk.runtime_version);
            return Ok(0);
        }
        Some(Main::Class(name)) => (1, name),
        Some(Main::Jar(path)) => (2, path),
        Some(Main::Module(name)) => (3, name),
        Some(Main::Source(_)) => (4, source_launcher.as_ref()),
        Some(Main::ListModules) => return known::LIST_MODULES.call(args![]).map(|_| 0),
        Some(Main::DescribeModule(name)) => {
            return Ok((!release::describe_module(platform_string::decode(name)?)?).into());
        }
    };
    let class = known::LOAD_MAIN
        .call(args![true, mode, platform_string::decode(what)?])
        .and_then(Value::non_null)
        .inspect_err(|_| {
            eprintln!("Error: A JNI error has occurred, please check your installation and try again");
        })?;
    if options.dry_run {
        return Ok(0);
    }
    let source = if let Some(Main::Source(path)) = &options.main { Some(path) } else { None };
    let arguments: Vec<_> = source.into_iter().chain(&options.arguments).collect();
    let arguments = memory::array_of(known::STRING.get(), &arguments, |argument| platform_string::decode(argument))?;
    class.as_class().initialize()?;
    release::call_main(class.as_class(), arguments).map(|_| 0)
}

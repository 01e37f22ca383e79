//! The commands about the VM as a whole: its flags, its logs and its process.

use std::time::Duration;

use super::syntax::{Arguments, Outcome};
use super::{classes, heap, in_java, text_of};
use crate::base::flags::{Flag, FlagValue, Origin, Role};
use crate::base::log::{self, OutputSpec};
use crate::base::vm::{VM_NAME, vm};
use crate::base::{machine, properties};
use crate::model::{known, release, string};
use crate::watch::tools::native_memory::{self, Request};

pub fn version(_: &Arguments) -> Outcome {
    Ok(format!("{VM_NAME} version {}\nJDK {}\n", env!("CARGO_PKG_VERSION"), vm().jdk.version))
}

pub fn uptime(arguments: &Arguments) -> Outcome {
    let date = if arguments.is_on("-date") { log::local_time(Duration::ZERO) + ": " } else { String::new() };
    Ok(format!("{date}{:.3} s\n", vm().uptime().as_secs_f64()))
}

pub fn properties(_: &Arguments) -> Outcome {
    in_java(|| text_of(known::SERIALIZE_PROPERTIES.call(args![])?))
}

pub fn command_line(_: &Arguments) -> Outcome {
    let given = &vm().options.input_arguments;
    let options = if given.is_empty() { String::new() } else { format!("jvm_args: {} \n", given.join(" ")) };
    let [command, class_path] = ["sun.java.command", "java.class.path"].map(properties::given);
    Ok(format!(
        "VM Arguments:\n{options}java_command: {}\njava_class_path (initial): {}\nLauncher Type: SUN_STANDARD\n",
        command.unwrap_or("<unknown>".into()),
        class_path.unwrap_or(".".into())
    ))
}

pub fn mappings(_: &Arguments) -> Outcome {
    std::fs::read_to_string("/proc/self/maps").map_err(|error| format!("Cannot read /proc/self/maps: {error}"))
}

pub fn info(arguments: &Arguments) -> Outcome {
    let machine = format!(
        "Processors: {}\nMemory: {}k, of which the process may use {}k\n",
        machine::processors(),
        machine::physical_memory() >> 10,
        machine::available_memory(&vm().options.flags) >> 10
    );
    let parts = [version, command_line, uptime, heap::info, classes::metaspace, classes::code_cache]
        .map(|part| part(arguments));
    let parts: Vec<_> = parts.into_iter().chain([Ok(machine), Ok(changed_flags())]).collect::<Result<_, _>>()?;
    Ok(parts.join("\n"))
}

pub fn trim_native_heap(_: &Arguments) -> Outcome {
    let before = machine::private_memory() >> 10;
    machine::trim_native_heap();
    let after = machine::private_memory() >> 10;
    Ok(format!("Trim native heap: RSS+Swap: {before}K->{after}K ({:+}K)\n", after as isize - before as isize))
}

/// With virtual threads, which the class library lists.
pub fn threads_to_file(arguments: &Arguments) -> Outcome {
    if !release::dumps_threads_to_files() {
        return Err("Thread.dump_to_file needs JDK 21 or newer".into());
    }
    let is_json = arguments.text("-format") == Some("json");
    let method = if is_json { &known::DUMP_THREADS_AS_JSON } else { &known::DUMP_THREADS };
    let path = arguments.path("filepath").unwrap_or_default();
    in_java(|| text_of(method.call(args![string::new(&path)?, arguments.is_on("-overwrite")])?))
}

pub fn configure_log(arguments: &Arguments) -> Outcome {
    let (log, mut text) = (&vm().log, String::new());
    let parts = ["what", "output", "decorators", "output_options"].map(|name| arguments.text(name));
    if arguments.0.is_empty() {
        return Ok(super::find("VM.log")?.help());
    }
    if arguments.is_on("disable") {
        log.disable();
    }
    if parts.iter().any(Option::is_some) {
        log.configure(OutputSpec::of_parts(parts.map(Option::unwrap_or_default))?)?;
    }
    if arguments.is_on("rotate") {
        log.rotate()?;
    }
    if arguments.is_on("list") {
        text = log.describe();
    }
    Ok(text)
}

/// HotSpot gives a refusal as the output, and no error.
pub fn set_flag(arguments: &Arguments) -> Outcome {
    let (name, value) = (arguments.text("flag name").unwrap_or_default(), arguments.text("string value"));
    let outcome = vm().options.flags.manage(name, value.unwrap_or_default(), Origin::Management);
    Ok(outcome.map_or_else(|why| why + "\n", |()| String::new()))
}

fn sorted_flags() -> impl Iterator<Item = &'static Flag> {
    let mut flags: Vec<_> = vm().options.flags.all().collect();
    flags.sort_by_key(|flag| flag.name);
    flags.into_iter()
}

pub fn changed_flags() -> String {
    let spell = |flag: &Flag| flag.as_option() + " ";
    sorted_flags().filter(|flag| flag.is_given()).map(spell).collect::<String>() + "\n"
}

/// In the columns of `-XX:+PrintFlagsFinal`.
pub fn all_flags() -> String {
    let row = |flag: &Flag| {
        let kind = match flag.value {
            FlagValue::Switch(_) => "bool",
            FlagValue::Number(..) => "size_t",
            FlagValue::Percentage(_) => "double",
            FlagValue::Text(_) => "ccstr",
        };
        let origin = match *flag.origin.lock() {
            Origin::Default => "default",
            Origin::CommandLine => "command line",
            Origin::Management => "management",
            Origin::Ergonomic => "ergonomic",
            Origin::Attach => "attach",
        };
        let category = if flag.role == Role::Manageable { "{manageable}" } else { "{product}" };
        format!("{kind:>9} {:<40} = {:<30} {category:>20} {{{origin}}}\n", flag.name, flag.text())
    };
    sorted_flags().map(row).fold("[Global flags]\n".into(), |text, row| text + &row)
}

pub fn native_memory(arguments: &Arguments) -> Outcome {
    let given: Vec<&str> = ["summary", "detail", "baseline", "summary.diff", "detail.diff"]
        .into_iter()
        .filter(|name| arguments.is_on(name))
        .collect();
    let request = match given[..] {
        [] => Request::Report { is_detailed: false, is_since_baseline: false },
        ["baseline"] => Request::Baseline,
        [one] => Request::Report { is_detailed: one.starts_with("detail"), is_since_baseline: one.ends_with(".diff") },
        _ => return Err(format!("Give only one of {}", given.join(", "))),
    };
    native_memory::answer(request, arguments.text("scale"))
}

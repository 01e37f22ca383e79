//! The commands of `jcmd`.

use std::fmt::Write;
use std::time::Instant;

use foldhash::HashMap;
use rjvm_heap::Collection;
use rjvm_jit::Dispatch;

use super::native_memory;
use crate::base::flags::{Flag, FlagValue, Origin};
use crate::base::vm::{VM_NAME, vm};
use crate::model::class::Class;
use crate::model::exception::{self, Result};
use crate::model::guard::no_collection;
use crate::model::memory::collect;
use crate::model::thread::safepoint::stop_the_world;
use crate::model::value::Value;
use crate::model::{known, release, string};
use crate::watch::{dump, gc_log, thread_dump};

/// The output, or why there is none.
type Outcome = Result<String, String>;
type Command = fn(&[&str]) -> Outcome;

const COMMANDS: &[(&str, Command)] = &[
    ("GC.class_histogram", class_histogram),
    ("GC.heap_dump", heap_dump),
    ("GC.heap_info", |_| Ok(gc_log::describe_heap()[1..].join("\n") + "\n")),
    ("GC.run", |_| {
        collect::collect(Collection::Full, "Diagnostic Command");
        Ok(String::new())
    }),
    ("GC.run_finalization", |_| {
        in_java(|| known::RUN_FINALIZATION.call(&[known::GET_RUNTIME.call(args![])?]).map(|_| String::new()))
    }),
    ("Thread.dump_to_file", threads_to_file),
    ("Thread.print", |_| Ok(thread_dump::all_threads())),
    ("VM.flags", |arguments| Ok(if arguments.contains(&"-all") { all_flags() } else { changed_flags() })),
    ("VM.native_memory", native_memory::report),
    ("VM.system_properties", |_| in_java(|| text_of(known::SERIALIZE_PROPERTIES.call(args![])?))),
    ("VM.uptime", |_| Ok(format!("{:.3} s\n", vm().uptime().as_secs_f64()))),
    ("VM.version", |_| Ok(format!("{} version {}\nJDK {}\n", VM_NAME, env!("CARGO_PKG_VERSION"), vm().jdk.version))),
    ("help", |_| {
        Ok(COMMANDS.iter().fold("The following commands are available:\n".into(), |text, (name, _)| text + name + "\n"))
    }),
];

pub fn run(name: &str, arguments: &[&str]) -> Outcome {
    let command = COMMANDS.iter().find(|command| command.0 == name);
    command.ok_or(format!("rjava does not support the diagnostic command {name}"))?.1(arguments)
}

/// A command on each line. Quotes keep the spaces in an argument.
pub fn run_lines(lines: &str) -> Outcome {
    let run_line = |line: &str| {
        let mut is_quoted = false;
        let words = line.split(|character| {
            is_quoted ^= matches!(character, '"' | '\'');
            character == ' ' && !is_quoted
        });
        let words: Vec<_> = words.filter(|word| !word.is_empty()).map(|word| word.trim_matches(['"', '\''])).collect();
        words.split_first().map_or_else(|| run("help", &[]), |(name, arguments)| run(name, arguments))
    };
    lines.trim().split('\n').map(run_line).collect()
}

fn in_java(call: impl FnOnce() -> Result<String>) -> Outcome {
    call().map_err(|_| exception::take().map(|thrown| thrown.class().to_string()).unwrap_or_default())
}

fn text_of(bytes: Value) -> Result<String> {
    Ok(bytes.non_null()?.with_bytes(|bytes| String::from_utf8_lossy(bytes).into()))
}

fn overwrites(arguments: &[&str]) -> bool {
    arguments.iter().any(|&argument| matches!(argument, "-overwrite" | "-overwrite=true"))
}

/// With virtual threads, which the class library lists.
fn threads_to_file(arguments: &[&str]) -> Outcome {
    if !release::dumps_threads_to_files() {
        return Err("Thread.dump_to_file needs JDK 21 or newer".into());
    }
    let path =
        arguments.iter().find(|argument| !argument.starts_with('-')).ok_or("The argument 'filepath' is mandatory.")?;
    let method = if arguments.contains(&"-format=json") { &known::DUMP_THREADS_AS_JSON } else { &known::DUMP_THREADS };
    in_java(|| text_of(method.call(args![string::new(path.trim_start_matches("filepath="))?, overwrites(arguments)])?))
}

fn wants_all(arguments: &[&str]) -> bool {
    arguments.iter().any(|&argument| matches!(argument, "-all" | "-all=true"))
}

fn heap_dump(arguments: &[&str]) -> Outcome {
    let level = |text: &str| {
        let level = text.parse().ok().filter(|level| (1..=9).contains(level));
        level.ok_or(format!("Compression level out of range (1-9): {text}"))
    };
    let request = dump::Request {
        live_only: !wants_all(arguments),
        gzip_level: arguments.iter().find_map(|argument| argument.strip_prefix("-gz=")).map_or(Ok(0), level)?,
        overwrites: overwrites(arguments),
    };
    let path =
        arguments.iter().find(|argument| !argument.starts_with('-')).ok_or("The argument 'filename' is mandatory.")?;
    let (path, started) = (path.trim_start_matches("filename="), Instant::now());
    let outcome = match dump::on_request(path.as_ref(), request) {
        Ok(size) => format!("Heap dump file created [{size} bytes in {:.3} secs]", started.elapsed().as_secs_f64()),
        Err(error) => format!("Unable to create {path}: {}", dump::reason(&error)),
    };
    Ok(format!("Dumping heap to {path} ...\n{outcome}\n"))
}

fn class_histogram(arguments: &[&str]) -> Outcome {
    let mut rows: Vec<_> = stop_the_world(|world| {
        if !wants_all(arguments) {
            collect::collect_in(world, Collection::Full, "Heap Inspection Initiated GC");
        }
        let mut totals = HashMap::default();
        no_collection(|guard| {
            for object in world.objects(guard) {
                let class = Class::of(Dispatch::of(object));
                let (_, count, bytes) = totals.entry(class.address()).or_insert((class, 0usize, 0));
                (*count, *bytes) = (*count + 1, *bytes + object.size());
            }
        });
        let name = |class: &Class| {
            class.module.map_or(class.to_string(), |module| format!("{class} ({})", module.versioned_name()))
        };
        totals.into_values().map(|(class, count, bytes)| (bytes, count, name(&class))).collect()
    });
    rows.sort_by(|first, second| second.0.cmp(&first.0).then(first.2.cmp(&second.2)));
    let mut text = format!(" num     #instances         #bytes  class name (module)\n{}\n", "-".repeat(55));
    rows.iter()
        .zip(1..)
        .for_each(|((bytes, count, name), rank)| _ = writeln!(text, "{rank:4}: {count:13} {bytes:14}  {name}"));
    let (bytes, count) = rows.iter().fold((0, 0), |totals, row| (totals.0 + row.0, totals.1 + row.1));
    Ok(text + &format!("Total {count:13} {bytes:14}\n"))
}

fn sorted_flags() -> impl Iterator<Item = &'static Flag> {
    let mut flags: Vec<_> = vm().options.flags.all().collect();
    flags.sort_by_key(|flag| flag.name);
    flags.into_iter()
}

fn changed_flags() -> String {
    let spell = |flag: &Flag| flag.as_option() + " ";
    sorted_flags().filter(|flag| *flag.origin.lock() != Origin::Default).map(spell).collect::<String>() + "\n"
}

/// In the columns of `-XX:+PrintFlagsFinal`.
pub fn all_flags() -> String {
    let row = |flag: &Flag| {
        let kind = match flag.value {
            FlagValue::Switch(_) => "bool",
            FlagValue::Number(..) => "size_t",
            FlagValue::Text(_) => "ccstr",
        };
        let origin = match *flag.origin.lock() {
            Origin::Default => "default",
            Origin::CommandLine => "command line",
            Origin::Management => "management",
            Origin::Ergonomic => "ergonomic",
        };
        let category = if vm().options.flags.is_manageable(flag) { "{manageable}" } else { "{product}" };
        format!("{kind:>9} {:<40} = {:<30} {category:>20} {{{origin}}}\n", flag.name, flag.text())
    };
    sorted_flags().map(row).fold("[Global flags]\n".into(), |text, row| text + &row)
}

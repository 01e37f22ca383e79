//! The diagnostic commands, which `jcmd` and the DiagnosticCommand MBean run.

mod agents;
mod classes;
mod heap;
mod process;
pub mod syntax;

use syntax::Audience::{Control, Local, Monitoring};
use syntax::Type::{Boolean, Integer, Text};
use syntax::{Arguments, Audience, Command, Outcome, Parameter, argument, mandatory, option};

use crate::model::exception::{self, Result};
use crate::model::value::Value;
use crate::watch::thread_dump;

pub use agents::{agent_properties, load_agent, start_management_agent};
pub use process::{all_flags, changed_flags};

const LOW: &str = "Low";
const BY_CLASSES: &str = "Medium: it depends on the number of classes.";
const BY_THREADS: &str = "Medium: it depends on the number of threads.";
const BY_HEAP: &str = "High: it depends on the size and contents of the heap.";

const ALL: Parameter = option("-all", Boolean, "Include unreachable objects, and so collect nothing first");
const PARALLEL: Parameter = option("-parallel", Integer, "Accepted; the VM chooses its own threads");
const OVERWRITE: Parameter = option("-overwrite", Boolean, "Replace the file if it exists");
const SCALE: Parameter = option("scale", Text, "The unit: 1, KB, MB or GB");

const fn command(
    (name, description): (&'static str, &'static str),
    (impact, audience): (&'static str, Audience),
    parameters: &'static [Parameter],
    run: fn(&Arguments) -> Outcome,
) -> Command {
    Command { name, description, impact, audience, parameters, run }
}

#[rustfmt::skip]
pub static COMMANDS: &[Command] = &[
    command(("Compiler.codecache", "Print the use of the code cache."), (LOW, Monitoring), &[], classes::code_cache),
    command(("GC.class_histogram", "Count the heap's objects by class."), (BY_HEAP, Monitoring),
        &[ALL, PARALLEL], heap::class_histogram),
    command(("GC.finalizer_info", "Count the objects that wait to be finalized."), (LOW, Monitoring),
        &[], heap::finalizer_info),
    command(("GC.heap_dump", "Write a heap dump."), (BY_HEAP, Local),
        &[ALL, option("-gz", Integer, "Compress it: 1 is fastest, 9 smallest"), OVERWRITE, PARALLEL,
          mandatory("filename", "The file; %p is the process id")], heap::dump),
    command(("GC.heap_info", "Describe the heap's spaces."), (LOW, Monitoring), &[], heap::info),
    command(("GC.run", "Run a full collection."), (BY_HEAP, Monitoring), &[], heap::collect),
    command(("GC.run_finalization", "Run the pending finalizers."), (BY_HEAP, Monitoring), &[], heap::run_finalization),
    command(("JVMTI.agent_load", "Load a Java agent's jar, or a native agent's library."), (LOW, Control),
        &[mandatory("library path", "Its absolute path"), argument("agent option", "Its options")], agents::load),
    command(("ManagementAgent.start", "Start the remote JMX agent."), (LOW, Local), &agents::SETTINGS, agents::start),
    command(("ManagementAgent.start_local", "Start the local JMX agent."), (LOW, Local), &[], agents::start_local),
    command(("ManagementAgent.status", "Describe the JMX agents."), (LOW, Local), &[], agents::status),
    command(("ManagementAgent.stop", "Stop the remote JMX agent."), (LOW, Local), &[], agents::stop),
    command(("System.trim_native_heap", "Return the C library's free memory to the system."), (LOW, Control),
        &[], process::trim_native_heap),
    command(("Thread.dump_to_file", "Write every thread's stack, virtual ones too. Since JDK 21."), (BY_THREADS, Local),
        &[OVERWRITE, option("-format", Text, "plain or json"), mandatory("filepath", "The file; %p is the process id")],
        process::threads_to_file),
    command(("Thread.print", "Print each platform thread's stack."), (BY_THREADS, Monitoring),
        &[option("-l", Boolean, "Add the locks of java.util.concurrent"), option("-e", Boolean, "Accepted")],
        |arguments| Ok(thread_dump::all_threads(arguments.is_on("-l")))),
    command(("VM.class_hierarchy", "Print the classes as a tree of subclasses."), (BY_CLASSES, Monitoring),
        &[option("-i", Boolean, "Add their interfaces"), option("-s", Boolean, "Add the named class's subclasses"),
          argument("classname", "Only this class and its superclasses")], classes::hierarchy),
    command(("VM.classloader_stats", "Count each class loader's classes and metadata."), (BY_CLASSES, Monitoring),
        &[], classes::loader_statistics),
    command(("VM.classloaders", "Print the class loaders as a tree."), (BY_CLASSES, Monitoring),
        &[option("show-classes", Boolean, "Add their classes"), option("verbose", Boolean, "Accepted"),
          option("fold", Boolean, "Give leaves of one name and class one line, as by default")], classes::loader_tree),
    command(("VM.command_line", "Print the command line."), (LOW, Monitoring), &[], process::command_line),
    command(("VM.dynlibs", "Print the process's mappings."), (LOW, Monitoring), &[], process::mappings),
    command(("VM.flags", "Print the flags that are not at their defaults."), (LOW, Monitoring),
        &[option("-all", Boolean, "Print every flag")],
        |arguments| Ok(if arguments.is_on("-all") { all_flags() } else { changed_flags() })),
    command(("VM.info", "Describe the VM and its process."), (LOW, Monitoring), &[], process::info),
    command(("VM.log", "List, change or rotate the logs, as -Xlog sets them."), (LOW, Control),
        &[option("output", Text, "stdout, stderr or a file"), option("output_options", Text, "Such as filecount=5"),
          option("what", Text, "The tags and levels"), option("decorators", Text, "What starts each line"),
          option("disable", Boolean, "End all logging"), option("list", Boolean, "List the outputs"),
          option("rotate", Boolean, "Start new files")], process::configure_log),
    command(("VM.metaspace", "Describe the memory of class metadata."), (BY_CLASSES, Monitoring),
        &[option("basic", Boolean, "Only the totals, as by default"), option("show-loaders", Boolean, "Add each loader's"),
          SCALE], classes::metaspace),
    command(("VM.native_memory", "Account for the process's memory."), (LOW, Monitoring),
        &[option("summary", Boolean, "By part and by line, as by default"), option("detail", Boolean, "Add stacks and mappings"),
          option("baseline", Boolean, "Remember the figures"), option("summary.diff", Boolean, "The summary, with its changes since"),
          option("detail.diff", Boolean, "The same with stacks"), SCALE], process::native_memory),
    command(("VM.set_flag", "Change a manageable flag."), (LOW, Control),
        &[mandatory("flag name", "Its name"), argument("string value", "Its new value")], process::set_flag),
    command(("VM.system_properties", "Print the system properties."), (LOW, Monitoring), &[], process::properties),
    command(("VM.uptime", "Print how long the VM has run."), (LOW, Monitoring),
        &[option("-date", Boolean, "Add the date")], process::uptime),
    command(("VM.version", "Print the versions of the VM and the JDK."), (LOW, Monitoring), &[], process::version),
    command(("help", "List the commands, or describe one."), (LOW, Monitoring),
        &[option("-all", Boolean, "Add their descriptions"), argument("command name", "The one to describe")], help),
];

pub fn find(name: &str) -> Result<&'static Command, String> {
    let found = COMMANDS.iter().find(|command| command.name == name);
    found.ok_or_else(|| format!("Unknown diagnostic command: rjava does not support {name}"))
}

pub fn run(name: &str, words: &[impl AsRef<str>]) -> Outcome {
    let (command, words): (_, Vec<_>) = (find(name)?, words.iter().map(|word| word.as_ref().to_owned()).collect());
    (command.run)(&command.parse(&words)?)
}

/// A command on each line. A JMX client may run only some, and only the one whose permission was checked.
pub fn run_lines(lines: &str, is_remote: bool) -> Outcome {
    if is_remote && lines.trim().contains('\n') {
        return Err("Invalid syntax".into());
    }
    let run_line = |line: &str| match syntax::words(line).split_first() {
        None => help(&Arguments(Vec::new())),
        Some((name, _)) if is_remote && find(name)?.audience == Local => Err(format!("{name} can't be run over JMX")),
        Some((name, words)) => run(name, words),
    };
    lines.trim().split('\n').map(run_line).collect()
}

fn help(arguments: &Arguments) -> Outcome {
    if let Some(name) = arguments.text("command name") {
        return Ok(find(name)?.help());
    }
    let line = |command: &Command| {
        let description =
            if arguments.is_on("-all") { format!("\t{}\n\n", command.description) } else { String::new() };
        format!("{}\n{description}", command.name)
    };
    let lines: String = COMMANDS.iter().map(line).collect();
    Ok(format!("The following commands are available:\n{lines}\nFor more about one of them, use 'help <command>'.\n"))
}

fn in_java(call: impl FnOnce() -> Result<String>) -> Outcome {
    call().map_err(|_| exception::take_as_text())
}

/// Of a `byte[]`.
fn text_of(bytes: Value) -> Result<String> {
    Ok(bytes.non_null()?.with_bytes(|bytes| String::from_utf8_lossy(bytes).into()))
}

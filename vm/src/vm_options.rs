//! The VM's own options: `-D`, `-X`, `-XX`, assertions and modules.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use rjvm_runtime::flags::{Flag, FlagValue, Origin, Role};
use rjvm_runtime::log::{OutputSpec, parse_size};
use rjvm_runtime::{Agent, Options};

use crate::argument_files;
use crate::command_line::split_option;

/// The names of the `-XX` flags that some release of HotSpot from 8 to 25 accepts.
const HOTSPOT_FLAGS: &str = include_str!("hotspot_flags.txt");

/// Options that are accepted in silence: they ask for what rjava does anyway.
const ALREADY_SO: &[&str] = &[
    "-server",
    "--finalization=enabled",
    "-Xmixed",
    "-Xshare:off",
    "-Xshare:auto",
    "-Xverify:remote",
    "-verifyremote",
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+DisplayVMOutputToStdout",
];

/// Prefixes of options that have no meaning here.
const MEANINGLESS: &[&str] = &[
    "-client",
    "-Xshare:",
    "-Xcheck:jni",
    "-Xfuture",
    "-Xdebug",
    "-Xincgc",
    "-Xnoagent",
    "-verbose:",
    "--illegal-access",
    "-splash:",
];

/// Options that are short for others.
const ALIASES: [(&str, &str); 6] = [
    ("-XX:ActiveProcessorCount=-1", "-XX:ActiveProcessorCount=0"),
    ("-XX:+TraceClassLoading", "-Xlog:class+load"),
    ("-XX:+TraceClassUnloading", "-Xlog:class+unload"),
    ("-verbose", "-Xlog:class+load,class+unload"),
    ("-verbose:class", "-Xlog:class+load,class+unload"),
    ("-Xdiag", "-Dsun.java.launcher.diag=true"),
];

/// HotSpot's least. The VM's own frames take none of it here.
const MIN_STACK_KIB: usize = 136;

/// Prefixes of options that can't be ignored, each with why it is refused.
const REFUSED: [(&str, &str); 4] = [
    ("-Xbootclasspath/p:", "Java 9 removed it. Use --patch-module instead"),
    ("-Xbootclasspath:", "Java 9 removed it. Use --patch-module or -Xbootclasspath/a instead"),
    ("-Djava.ext.dirs=", "Java 9 removed it. Use -classpath instead"),
    ("-Djava.endorsed.dirs=", "Java 9 removed it. Use --upgrade-module-path instead"),
];

/// Module options, with the property that carries each. One that ends in a dot is numbered.
const MODULE_OPTIONS: [(&str, &str); 12] = [
    ("--module-path", "jdk.module.path"),
    ("--upgrade-module-path", "jdk.module.upgrade.path"),
    ("--limit-modules", "jdk.module.limitmods"),
    ("--show-module-resolution", "jdk.module.showModuleResolution"),
    ("--add-modules", "jdk.module.addmods."),
    ("--add-exports", "jdk.module.addexports."),
    ("--add-opens", "jdk.module.addopens."),
    ("--add-reads", "jdk.module.addreads."),
    ("--patch-module", "jdk.module.patch."),
    ("--enable-native-access", "jdk.module.enable.native.access."),
    ("--illegal-native-access", "jdk.module.illegal.native.access"),
    ("--sun-misc-unsafe-memory-access", "sun.misc.unsafe.memory.access"),
];

pub fn apply(given: &[OsString], options: &mut Options) -> Result<(), String> {
    let given = with_files(given)?;
    let is_lenient = given.iter().any(|option| option == "-XX:+IgnoreUnrecognizedVMOptions");
    let mut ignored = Vec::new();
    for option in &given {
        let text = option.to_string_lossy();
        let meant = ALIASES.iter().find(|(alias, _)| *alias == text).map_or(&**option, |(_, meant)| meant.as_ref());
        match apply_one(meant, &meant.to_string_lossy(), options)? {
            Effect::Obeyed => {}
            Effect::Ignored => ignored.push(text.clone()),
            Effect::Unknown if is_lenient => {}
            Effect::Unknown => {
                return Err(match text.strip_prefix("-XX:") {
                    Some(flag) => format!("Unrecognized VM option '{}'", flag.trim_start_matches(['+', '-'])),
                    None => format!("Unrecognized option: {text}"),
                });
            }
        }
        options.input_arguments.push(text.into_owned());
    }
    let flags = &options.flags;
    for option in ignored.iter().filter(|_| flags.print_warnings.is_on()) {
        eprintln!("rjava: ignoring {option}, which has no meaning here");
    }
    let given_flags = options.input_arguments.iter().filter_map(|option| option.strip_prefix("-XX:"));
    for flag in given_flags.filter(|_| flags.print_vm_options.is_on()) {
        println!("VM option '{flag}'");
    }
    if (1..MIN_STACK_KIB).contains(&flags.thread_stack_size.get()) {
        return Err(format!("The Java thread stack size specified is too small. Specify at least {MIN_STACK_KIB}k"));
    }
    choose_gc_log(options)
}

/// Those of `-XX:Flags=FILE`, which lack their `-XX:`, come first. `-XX:VMOptionsFile=FILE` stands for its contents.
fn with_files(given: &[OsString]) -> Result<Vec<OsString>, String> {
    let file_of = |option: &OsStr, prefix: &str| {
        option.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes).map(OsStr::to_owned)
    };
    let mut all = Vec::new();
    for option in given {
        match file_of(option, "-XX:VMOptionsFile=") {
            Some(path) => all.extend(argument_files::read_vm_options(&path)?),
            None => all.push(option.clone()),
        }
    }
    let settings = all.iter().rev().find_map(|option| file_of(option, "-XX:Flags="));
    let settings = settings.map(|path| argument_files::read(&path)).transpose()?.unwrap_or_default();
    Ok(settings.into_iter().map(|flag| ["-XX:".into(), flag].join("".as_ref())).chain(all).collect())
}

/// JDK 8's options ask for JDK 8's format. `-verbose:gc` goes with either.
fn choose_gc_log(options: &mut Options) -> Result<(), String> {
    let (flags, given) = (&options.flags, &options.input_arguments);
    let path = given.iter().rev().find_map(|option| option.strip_prefix("-Xloggc:"));
    if path.is_some() && !flags.print_gc_time_stamps.is_given() {
        flags.print_gc_time_stamps.set(1, Origin::Ergonomic);
    }
    let is_verbose = given.iter().any(|option| matches!(&**option, "-verbose:gc" | "-verbosegc"));
    let any_on = |flags: &[&Flag]| flags.iter().any(|flag| flag.is_on());
    if path.is_some()
        || any_on(&[&flags.print_gc, &flags.print_gc_details, &flags.print_tenuring_distribution])
        || (is_verbose && any_on(&[&flags.print_gc_date_stamps, &flags.print_gc_time_stamps]))
    {
        let size = if flags.use_gc_log_file_rotation.is_on() { flags.gc_log_file_size.get() } else { 0 };
        options.logs.push(OutputSpec::legacy(path, flags.number_of_gc_log_files.get() as u64, size as u64));
    } else if is_verbose {
        options.logs.push(OutputSpec::parse("gc")?);
    }
    Ok(())
}

enum Effect {
    Obeyed,
    /// HotSpot knows the option, and it has no meaning here.
    Ignored,
    Unknown,
}

/// `property` is one of [`MODULE_OPTIONS`].
fn set_module_property(options: &mut Options, property: &str, value: &OsStr) {
    let number = options.properties.iter().filter(|(key, _)| key.starts_with(property)).count();
    let key = if property.ends_with('.') { format!("{property}{number}") } else { property.into() };
    options.properties.push((key, value.to_owned()));
}

fn add_module(options: &mut Options, module: &str) {
    set_module_property(options, "jdk.module.addmods.", module.as_ref());
}

/// Only the module options may set these.
fn is_reserved(key: &str) -> bool {
    let is_its = |(_, property): &(&str, &str)| {
        key.starts_with(&format!("{}.", property.trim_end_matches('.'))) || key == property.trim_end_matches('.')
    };
    key.starts_with("jdk.module.") && key != "jdk.module.showModuleResolution" && MODULE_OPTIONS.iter().any(is_its)
}

/// `text` is a library, and perhaps `=` and its options.
fn add_native_agent(options: &mut Options, text: &OsStr, is_path: bool) {
    let (library, agent_options) = split_option(text);
    let agent = Agent { library: library.into(), is_path, options: agent_options.map(OsStr::to_owned) };
    if agent.is_java_agent() {
        add_module(options, "java.instrument");
    }
    options.agents.push(agent);
}

fn apply_one(option: &OsStr, text: &str, options: &mut Options) -> Result<Effect, String> {
    let (name, value) = split_option(option);
    let flags = &options.flags;
    let set = |flag: &Flag, number: u64| flag.set(number, Origin::CommandLine);
    let size = |what: &str| parse_size(&text[4..]).ok_or(format!("Invalid {what} size: {text}"));
    let is_empty = text.trim_end_matches('"').ends_with('=');
    if let Some((_, why)) = REFUSED.iter().find(|(prefix, _)| text.starts_with(prefix) && !is_empty) {
        return Err(format!("{text} is not supported: {why}."));
    }
    if let Some(&(_, property)) = MODULE_OPTIONS.iter().find(|(known, _)| *known == name) {
        if let Some((module, Some(path))) = value.map(split_option).filter(|_| name == "--patch-module") {
            options.module_patches.push((module, std::env::split_paths(path).collect()));
        }
        set_module_property(options, property, value.unwrap_or("true".as_ref()));
        return Ok(Effect::Obeyed);
    }
    let (head, tail) = text.split_once(':').map_or((text, None), |(head, tail)| (head, Some(tail)));
    let raw_tail = OsStr::from_bytes(option.as_bytes().get(head.len() + 1..).unwrap_or_default());
    let percent = |what: &str| {
        let share = text[6..].parse::<f64>().ok().filter(|share| (0.0..=1.0).contains(share));
        share.map(|share| (100.0 * share) as u64).ok_or(format!("Bad {what} heap free percentage size: {text}"))
    };
    match (head, tail) {
        _ if ALREADY_SO.contains(&text) || text.starts_with("-XX:Flags=") => {}
        ("--enable-preview", None) => options.enable_preview = true,
        ("--finalization=disabled", None) => options.disables_finalization = true,
        _ if name.strip_prefix("-D").is_some_and(is_reserved) => return Ok(Effect::Ignored),
        _ if name.starts_with("-D") => {
            if name.starts_with("-Dcom.sun.management") && !flags.management_server.is_on() {
                set(&flags.management_server, 1);
                add_module(options, "jdk.management.agent");
            }
            options.properties.push((name[2..].into(), value.unwrap_or_default().to_owned()))
        }
        ("-javaagent", Some(_)) => {
            options.agents.push(Agent::java(raw_tail));
            add_module(options, "java.instrument");
        }
        ("-agentlib" | "-agentpath", Some(_)) => add_native_agent(options, raw_tail, head == "-agentpath"),
        _ if text.starts_with("-Xrun") => add_native_agent(options, text[5..].replacen(':', "=", 1).as_ref(), false),
        ("-XX", Some(flag)) => return apply_flag(flag, options),
        ("-ea" | "-enableassertions" | "-da" | "-disableassertions", _) => {
            let (assertions, is_on) = (&mut options.assertions, head.starts_with("-e"));
            match tail.map(|name| (name, name.strip_suffix("..."))) {
                None => assertions.for_user_classes = is_on,
                Some((_, Some(package))) => assertions.packages.push((package.into(), is_on)),
                Some((class, None)) => assertions.classes.push((class.into(), is_on)),
            }
        }
        ("-esa" | "-enablesystemassertions" | "-dsa" | "-disablesystemassertions", None) => {
            options.assertions.for_system_classes = head.starts_with("-e")
        }
        ("-Xlog", Some("disable")) => options.logs.clear(),
        ("-Xlog", Some(mode)) if mode.split(':').next() == Some("async") => return Ok(Effect::Ignored),
        ("-Xlog", _) => options.logs.push(
            OutputSpec::parse(tail.unwrap_or_default())
                .map_err(|why| format!("Invalid -Xlog option '{text}': {why}"))?,
        ),
        ("-Xloggc", Some(_)) | ("-verbose", Some("gc")) | ("-verbosegc", None) => {}
        ("-Xbootclasspath/a", Some(_)) => options.boot_class_path.extend(std::env::split_paths(raw_tail)),
        ("-Xint", None) => set(&flags.use_compiler, 0),
        ("-Xcomp", None) => {
            set(&flags.optimize_threshold, 50);
            set(&flags.background_compilation, 0);
            set(&flags.compile_threshold, 0)
        }
        ("-Xnoclassgc", None) => set(&flags.class_unloading, 0),
        ("-Xbatch", None) => set(&flags.background_compilation, 0),
        ("-Xrs", None) => set(&flags.reduce_signal_usage, 1),
        ("-Xverify", None | Some("all")) | ("-verify", None) => set(&flags.verify_local, 1),
        ("-Xverify", Some("none")) | ("-noverify", None) => set(&flags.verify_remote, 0),
        _ if text.starts_with("-Xminf") => set(&flags.min_heap_free_ratio, percent("min")?),
        _ if text.starts_with("-Xmaxf") => set(&flags.max_heap_free_ratio, percent("max")?),
        _ if text.starts_with("-Xms") => set(&flags.initial_heap_size, size("initial heap")?),
        _ if text.starts_with("-Xmx") => set(&flags.max_heap_size, size("maximum heap")?.max(1)),
        _ if text.starts_with("-Xmn") => [&flags.new_size, &flags.max_new_size]
            .into_iter()
            .try_for_each(|flag| size("initial young generation").map(|size| set(flag, size)))?,
        _ if text.starts_with("-Xss") => set(&flags.thread_stack_size, size("thread stack")?.div_ceil(1024)),
        _ if MEANINGLESS.iter().any(|prefix| text.starts_with(prefix)) => return Ok(Effect::Ignored),
        _ => return Ok(Effect::Unknown),
    }
    Ok(Effect::Obeyed)
}

/// `text` is what follows `-XX:`.
fn apply_flag(text: &str, options: &mut Options) -> Result<Effect, String> {
    let sign = text.chars().next().filter(|sign| matches!(sign, '+' | '-'));
    let spelled = &text[usize::from(sign.is_some())..];
    // JFR's flags take their values after a colon too.
    let (name, value) = spelled.split_once(['=', ':']).map_or((spelled, None), |(name, value)| (name, Some(value)));
    let flags = &options.flags;
    let Some(flag) = flags.find(name) else {
        let is_known = HOTSPOT_FLAGS.split_whitespace().any(|known| known == name);
        return Ok(if is_known { Effect::Ignored } else { Effect::Unknown });
    };
    if name == flags.print_nmt_statistics.name && !flags.unlock_diagnostic.is_on() {
        return Err(format!(
            "Error: VM option '{name}' is diagnostic and must be enabled via -XX:+UnlockDiagnosticVMOptions."
        ));
    }
    if name == flags.native_memory_tracking.name && !matches!(value, Some("off" | "summary" | "detail")) {
        return Err("Syntax error, expecting -XX:NativeMemoryTracking=[off|summary|detail]".into());
    }
    let value = match (matches!(flag.value, FlagValue::Switch(_)), sign, value) {
        (true, Some(sign), None) => {
            if sign == '+' {
                "true"
            } else {
                "false"
            }
        }
        (true, None, _) => return Err(format!("Missing +/- setting for VM option '{spelled}'")),
        (false, Some(_), _) => return Err(format!("Unexpected +/- setting in VM option '{spelled}'")),
        (false, None, Some(value)) => value,
        _ => return Err(format!("Improperly specified VM option '{spelled}'")),
    };
    if flag.role == Role::Fixed {
        return Ok(if flag.text() == value { Effect::Obeyed } else { Effect::Ignored });
    }
    flag.parse(value, Origin::CommandLine)
        .map_err(|why| format!("Improperly specified VM option '{spelled}': {why}"))?;
    Ok(Effect::Obeyed)
}

//! The VM's own options: `-D`, `-X`, `-XX`, assertions and modules.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use rjvm_runtime::flags::{Flag, FlagValue, Origin};
use rjvm_runtime::log::{OutputSpec, parse_size};
use rjvm_runtime::{Agent, Options};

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
    "-XX:+UseCompressedOops",
    "-XX:+UseCountedLoopSafepoints",
];

/// Prefixes of options that have no meaning here.
const MEANINGLESS: &[&str] = &[
    "-client",
    "-Xshare:",
    "-Xcheck:jni",
    "-Xfuture",
    "-Xdebug",
    "-Xdiag",
    "-Xincgc",
    "-Xnoagent",
    "-XshowSettings",
    "-verbose:",
    "--illegal-access",
    "-splash:",
];

/// Prefixes of options that can't be ignored, each with why it is refused.
const REFUSED: [(&str, &str); 5] = [
    ("--finalization=disabled", "rjava always runs finalizers"),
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
    let is_lenient = given.iter().any(|option| option == "-XX:+IgnoreUnrecognizedVMOptions");
    for option in given {
        let text = option.to_string_lossy();
        if !apply_one(option, &text, options)? && !is_lenient {
            return Err(match text.strip_prefix("-XX:") {
                Some(flag) => format!("Unrecognized VM option '{}'", flag.trim_start_matches(['+', '-'])),
                None => format!("Unrecognized option: {text}"),
            });
        }
        options.input_arguments.push(text.into_owned());
    }
    choose_gc_log(options)?;
    Ok(())
}

/// JDK 8's options ask for JDK 8's format. `-verbose:gc` goes with either.
fn choose_gc_log(options: &mut Options) -> Result<(), String> {
    let (flags, given) = (&options.flags, &options.input_arguments);
    let path = given.iter().rev().find_map(|option| option.strip_prefix("-Xloggc:"));
    if path.is_some() && *flags.print_gc_time_stamps.origin.lock() == Origin::Default {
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

fn ignore(option: &str) {
    eprintln!("rjava: ignoring {option}, which has no meaning here");
}

/// Says whether the option is known.
fn apply_one(option: &OsStr, text: &str, options: &mut Options) -> Result<bool, String> {
    let (name, value) = split_option(option);
    let flags = &options.flags;
    let set = |flag: &Flag, number: u64| flag.set(number, Origin::CommandLine);
    let size = |what: &str| parse_size(&text[4..]).ok_or(format!("Invalid {what} size: {text}"));
    let is_empty = text.trim_end_matches('"').ends_with('=');
    if let Some((_, why)) = REFUSED.iter().find(|(prefix, _)| text.starts_with(prefix) && !is_empty) {
        return Err(format!("{text} is not supported: {why}."));
    }
    if let Some(&(_, property)) = MODULE_OPTIONS.iter().find(|(known, _)| *known == name) {
        let number = options.properties.iter().filter(|(key, _)| key.starts_with(property)).count();
        let key = if property.ends_with('.') { format!("{property}{number}") } else { property.into() };
        if let Some((module, Some(path))) = value.map(split_option).filter(|_| name == "--patch-module") {
            options.module_patches.push((module, std::env::split_paths(path).collect()));
        }
        options.properties.push((key, value.unwrap_or("true".as_ref()).to_owned()));
        return Ok(true);
    }
    let (head, tail) = text.split_once(':').map_or((text, None), |(head, tail)| (head, Some(tail)));
    match (head, tail) {
        _ if ALREADY_SO.contains(&text) => {}
        ("--enable-preview", None) => options.enable_preview = true,
        _ if name.starts_with("-D") => {
            options.properties.push((name[2..].into(), value.unwrap_or_default().to_owned()))
        }
        ("-javaagent", Some(_)) => {
            options.agents.push(Agent::java(OsStr::from_bytes(&option.as_bytes()[head.len() + 1..])));
            let number = options.properties.iter().filter(|(key, _)| key.starts_with("jdk.module.addmods.")).count();
            options.properties.push((format!("jdk.module.addmods.{number}"), "java.instrument".into()));
        }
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
        ("-Xlog", Some("async")) => ignore(text),
        ("-Xlog", _) => options.logs.push(
            OutputSpec::parse(tail.unwrap_or_default())
                .map_err(|why| format!("Invalid -Xlog option '{text}': {why}"))?,
        ),
        ("-Xloggc", Some(_)) | ("-verbose", Some("gc")) | ("-verbosegc", None) => {}
        ("-verbose", None | Some("class")) => options.logs.push(OutputSpec::parse("class+load")?),
        ("-Xbootclasspath/a", Some(_)) => options
            .boot_class_path
            .extend(std::env::split_paths(OsStr::from_bytes(&option.as_bytes()[head.len() + 1..]))),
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
        _ if text.starts_with("-Xms") => set(&flags.initial_heap_size, size("initial heap")?),
        _ if text.starts_with("-Xmx") => set(&flags.max_heap_size, size("maximum heap")?.max(1)),
        _ if text.starts_with("-Xmn") => [&flags.new_size, &flags.max_new_size]
            .into_iter()
            .try_for_each(|flag| size("initial young generation").map(|size| set(flag, size)))?,
        _ if text.starts_with("-Xss") => set(&flags.thread_stack_size, size("thread stack")?.div_ceil(1024)),
        _ if MEANINGLESS.iter().any(|prefix| text.starts_with(prefix)) => ignore(text),
        _ => return Ok(false),
    }
    Ok(true)
}

/// `text` is what follows `-XX:`.
fn apply_flag(text: &str, options: &mut Options) -> Result<bool, String> {
    let switch = text.strip_prefix(['+', '-']).map(|name| (name, text.starts_with('+')));
    let (name, value) = text
        .split_once('=')
        .map_or((switch.map_or(text, |switch| switch.0), None), |(name, value)| (name, Some(value)));
    let Some(flag) = options.flags.find(name) else {
        let is_known = HOTSPOT_FLAGS.split_whitespace().any(|known| known == name);
        if is_known {
            ignore(&format!("-XX:{text}"));
        }
        return Ok(is_known);
    };
    if name == options.flags.print_nmt_statistics.name && !options.flags.unlock_diagnostic.is_on() {
        return Err(format!(
            "Error: VM option '{name}' is diagnostic and must be enabled via -XX:+UnlockDiagnosticVMOptions."
        ));
    }
    if name == options.flags.native_memory_tracking.name && !matches!(value, Some("off" | "summary" | "detail")) {
        return Err("Syntax error, expecting -XX:NativeMemoryTracking=[off|summary|detail]".into());
    }
    match (&flag.value, switch, value) {
        (FlagValue::Switch(_), Some((_, is_on)), None) => flag.set(is_on.into(), Origin::CommandLine),
        (FlagValue::Switch(_), ..) => return Err(format!("Missing +/- setting for VM option '{text}'")),
        (FlagValue::Text(_), None, Some(value)) => flag.set_text(value, Origin::CommandLine),
        (FlagValue::Number(_, range), None, Some(value)) => {
            match parse_size(value).filter(|number| range.contains(number)) {
                Some(number) => flag.set(number, Origin::CommandLine),
                None => {
                    return Err(format!(
                        "Improperly specified VM option '{text}': it takes a number from {} to {}",
                        range.start(),
                        range.end()
                    ));
                }
            }
        }
        _ => return Err(format!("Improperly specified VM option '{text}'")),
    }
    let share = options.flags.max_ram_percentage.text();
    if !share.is_empty() && !share.parse::<f64>().is_ok_and(|share| (0.0..=100.0).contains(&share)) {
        return Err(format!("Improperly specified VM option '{text}': it takes a percentage"));
    }
    Ok(true)
}

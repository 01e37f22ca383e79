//! The launcher's options: what to run, and from which class path and modules.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rjvm_runtime::{Main, Options};

use crate::{argument_files, class_path, help, vm_options};

pub enum Request {
    Run(Box<Options>),
    Help { text: String, to_error: bool, status: u8 },
    MakeJavaHome(PathBuf),
}

/// The options whose value may be the next argument, with the long form that the VM takes.
const WITH_VALUE: [(&str, &str); 19] = [
    ("--make-java-home", "--make-java-home"),
    ("--enable-native-access", "--enable-native-access"),
    ("-cp", "--class-path"),
    ("-classpath", "--class-path"),
    ("--class-path", "--class-path"),
    ("-p", "--module-path"),
    ("--module-path", "--module-path"),
    ("-m", "--module"),
    ("--module", "--module"),
    ("-d", "--describe-module"),
    ("--describe-module", "--describe-module"),
    ("--source", "--source"),
    ("--upgrade-module-path", "--upgrade-module-path"),
    ("--add-modules", "--add-modules"),
    ("--limit-modules", "--limit-modules"),
    ("--add-exports", "--add-exports"),
    ("--add-opens", "--add-opens"),
    ("--add-reads", "--add-reads"),
    ("--patch-module", "--patch-module"),
];

/// An option's name, and what follows its first `=`.
pub fn split_option(option: &OsStr) -> (String, Option<&OsStr>) {
    let mut parts = option.as_bytes().splitn(2, |&byte| byte == b'=');
    (String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned(), parts.next().map(OsStr::from_bytes))
}

fn from_environment(name: &str, prefix: &str) -> Result<Vec<OsString>, String> {
    let Some(value) = std::env::var_os(name) else { return Ok(Vec::new()) };
    eprintln!("{prefix}Picked up {name}: {}", value.display());
    argument_files::split_variable(name, &value)
}

/// The arguments still to be read. An `@file` is opened when it is reached, so that those after the
/// main class are left alone, and one that a file holds is not opened.
struct Pending {
    arguments: VecDeque<(OsString, bool)>,
    reads_files: bool,
}

impl Pending {
    fn next(&mut self) -> Result<Option<OsString>, String> {
        while let Some((argument, is_from_file)) = self.arguments.pop_front() {
            match argument
                .as_bytes()
                .strip_prefix(b"@")
                .filter(|rest| !rest.is_empty() && self.reads_files && !is_from_file)
            {
                None => return Ok(Some(argument)),
                Some(rest) if rest.starts_with(b"@") => return Ok(Some(OsStr::from_bytes(rest).to_owned())),
                Some(path) => argument_files::read(OsStr::from_bytes(path))?
                    .into_iter()
                    .rev()
                    .for_each(|read| self.arguments.push_front((read, true))),
            }
        }
        Ok(None)
    }
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request, String> {
    let preset = from_environment("JDK_JAVA_OPTIONS", "NOTE: ")?;
    let given = arguments.len();
    let mut pending = Pending {
        arguments: preset.into_iter().chain(arguments).map(|argument| (argument, false)).collect(),
        reads_files: true,
    };
    let (mut options, mut for_vm) = (Options::default(), from_environment("JAVA_TOOL_OPTIONS", "")?);
    let (mut class_path, mut is_jar, mut is_source, mut only_version) = (None, false, false, false);
    let help = |text: &str, to_error, status| Ok(Request::Help { text: text.to_owned(), to_error, status });

    while options.main.is_none() && !only_version {
        let is_preset = pending.arguments.len() > given && pending.arguments.front().is_some_and(|next| !next.1);
        let Some(argument) = pending.next()? else { break };
        if argument.as_bytes().starts_with(b"--source ") {
            // The kernel passes all the options of a `#!` line as one.
            let words =
                argument_files::split_words(argument.as_bytes()).ok_or("Error: Unmatched quote after --source")?;
            words.into_iter().rev().for_each(|word| pending.arguments.push_front((word, true)));
            continue;
        }
        let (name, attached) = split_option(&argument);
        if is_preset && (!name.starts_with('-') || matches!(&*name, "-jar" | "-m" | "--module")) {
            return Err(format!(
                "Error: Cannot specify {} in environment variable JDK_JAVA_OPTIONS",
                argument.display()
            ));
        }
        if let Some(&(_, long)) = WITH_VALUE.iter().find(|forms| forms.0 == name) {
            let next = if attached.is_some() { attached.map(OsStr::to_owned) } else { pending.next()? };
            let value = next.ok_or(format!("Error: {name} requires a value"))?;
            match long {
                "--make-java-home" => return Ok(Request::MakeJavaHome(value.into())),
                "--class-path" => class_path = Some(class_path::expand(&value)),
                "--module" => options.main = Some(Main::Module(value)),
                "--describe-module" => options.main = Some(Main::DescribeModule(value)),
                "--source" => {
                    (is_source, _) = (true, options.properties.push(("jdk.internal.javac.source".into(), value)))
                }
                _ => for_vm.push([long.as_ref(), &*value].join("=".as_ref())),
            }
            continue;
        }
        match &*name {
            "-h" | "-help" | "-?" | "--help" => return help(help::USAGE, name != "--help", 0),
            "-X" | "--help-extra" => return help(&help::extra(), name == "-X", 0),
            "-version" | "--version" => (options.show_version, only_version) = (Some(name == "-version"), true),
            "-showversion" | "--show-version" => options.show_version = Some(name == "-showversion"),
            "-fullversion" | "--full-version" => {
                options.main = Some(Main::FullVersion { to_error: name == "-fullversion" })
            }
            "-Xinternalversion" => options.main = Some(Main::InternalVersion),
            "--validate-modules" => {
                options.properties.push(("jdk.module.validation".into(), "true".into()));
                options.main = Some(Main::Nothing);
            }
            _ if name.starts_with("-XshowSettings") => options.show_settings = Some(name),
            "-jar" => is_jar = true,
            "--dry-run" => options.dry_run = true,
            "--list-modules" => options.main = Some(Main::ListModules),
            "--disable-@files" => pending.reads_files = false,
            _ if name.starts_with('-') => for_vm.push(argument),
            _ if is_jar => options.main = Some(Main::Jar(argument)),
            _ if is_source || (name.ends_with(".java") && Path::new(&argument).exists()) => {
                options.main = Some(Main::Source(argument))
            }
            _ => options.main = Some(Main::Class(argument)),
        }
    }
    if options.main.is_none() && !only_version {
        vm_options::apply(&for_vm, &mut options)?;
        return if is_jar {
            Err("Error: -jar requires jar file specification".into())
        } else {
            help(help::USAGE, true, 1)
        };
    }
    options.arguments = pending.arguments.into_iter().map(|(argument, _)| argument).collect();
    if matches!(options.main, Some(Main::Source(_))) {
        for_vm.push("--add-modules=ALL-DEFAULT".into());
    }
    // Of the ways to give a class path, a later one here wins.
    options
        .properties
        .extend(std::env::var_os("CLASSPATH").map(|path| ("java.class.path".into(), class_path::expand(&path))));
    for_vm.extend(from_environment("_JAVA_OPTIONS", "")?);
    vm_options::apply(&for_vm, &mut options)?;
    options.properties.extend(class_path.map(|path| ("java.class.path".into(), path)));
    describe_main(&mut options);
    Ok(Request::Run(Box::new(options)))
}

fn describe_main(options: &mut Options) {
    let mut set = |key: &str, value: &OsStr| options.properties.push((key.into(), value.to_owned()));
    set("sun.java.launcher", "SUN_STANDARD".as_ref());
    let Some(Main::Class(what) | Main::Jar(what) | Main::Module(what) | Main::Source(what)) = &options.main else {
        return;
    };
    set("sun.java.command", &[std::slice::from_ref(what), &options.arguments].concat().join(" ".as_ref()));
    match options.main {
        Some(Main::Jar(_)) => set("java.class.path", what),
        Some(Main::Module(_)) => {
            let parts = what.as_bytes().splitn(2, |&byte| byte == b'/').map(OsStr::from_bytes);
            ["jdk.module.main", "jdk.module.main.class"].into_iter().zip(parts).for_each(|(key, part)| set(key, part));
        }
        _ => {}
    }
}

//! What the command line asks of the VM.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::base::flags::Flags;
use crate::base::log::OutputSpec;

/// The program to run. The order is that of the JDK's `LauncherHelper`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Main {
    Class(OsString),
    Jar(OsString),
    Module(OsString),
    Source(OsString),
    ListModules,
    DescribeModule(OsString),
    FullVersion {
        to_error: bool,
    },
    InternalVersion,
    /// The class library's start-up does all that was asked.
    Nothing,
}

#[derive(Debug, Default)]
pub struct Assertions {
    pub for_user_classes: bool,
    pub for_system_classes: bool,
    /// Later entries win. Names have dots.
    pub classes: Vec<(String, bool)>,
    pub packages: Vec<(String, bool)>,
}

/// A native agent's library. A Java agent is an option of the JDK's own.
#[derive(Debug)]
pub struct Agent {
    pub library: OsString,
    /// Otherwise the library is named as `System.loadLibrary` would name it.
    pub is_path: bool,
    pub options: Option<OsString>,
}

impl Agent {
    /// `jar` may be followed by `=` and the agent's options.
    pub fn java(jar: &OsStr) -> Agent {
        Agent { library: "instrument".into(), is_path: false, options: Some(jar.to_owned()) }
    }

    pub fn is_java_agent(&self) -> bool {
        self.library == "instrument"
    }
}

#[derive(Debug, Default)]
pub struct Options {
    pub agents: Vec<Agent>,
    pub flags: Flags,
    /// In the platform's encoding. Later entries win.
    pub properties: Vec<(String, OsString)>,
    pub boot_class_path: Vec<PathBuf>,
    /// Each `--patch-module`.
    pub module_patches: Vec<(String, Vec<PathBuf>)>,
    pub assertions: Assertions,
    pub enable_preview: bool,
    pub logs: Vec<OutputSpec>,
    /// The options as given, for `RuntimeMXBean.getInputArguments`.
    pub input_arguments: Vec<String>,
    /// Print the version first: to standard error if `true`.
    pub show_version: Option<bool>,
    /// The `-XshowSettings` option.
    pub show_settings: Option<String>,
    pub disables_finalization: bool,
    /// Load the main class but don't run it.
    pub dry_run: bool,
    pub main: Option<Main>,
    pub arguments: Vec<OsString>,
}

impl Assertions {
    /// Whether assertions are on for a class, whose name has dots.
    pub fn enabled_for(&self, class: &str, is_system: bool) -> bool {
        let find =
            |list: &[(String, bool)], name: &str| list.iter().rfind(|entry| entry.0 == name).map(|entry| entry.1);
        let mut packages =
            class.rmatch_indices('.').map(|(end, _)| &class[..end]).chain((!class.contains('.')).then_some(""));
        find(&self.classes, class)
            .or_else(|| packages.find_map(|package| find(&self.packages, package)))
            .unwrap_or(if is_system { self.for_system_classes } else { self.for_user_classes })
    }
}

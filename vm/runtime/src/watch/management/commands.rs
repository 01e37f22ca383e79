//! The DiagnosticCommand MBean's view of the diagnostic commands.

use std::ffi::CString;
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::string;
use crate::native::boundary::Buffer;
use crate::watch::tools::commands::syntax::{Audience, Command};
use crate::watch::tools::commands::{self, COMMANDS};

/// The address of a C string that lasts.
fn lasting(text: &'static str) -> usize {
    static TEXTS: LazyLock<Mutex<HashMap<&str, CString>>> = LazyLock::new(Mutex::default);
    TEXTS.lock().entry(text).or_insert_with(|| CString::new(text).unwrap_or_default()).as_ptr() as usize
}

fn find(name: Handle) -> Result<&'static Command> {
    let Ok(command) = commands::find(&string::to_rust(name)) else {
        throw!("IllegalArgumentException", "Unknown diagnostic command")
    };
    Ok(command)
}

/// The words of a `dcmdInfo`. The permission has no action. The last word holds the number of parameters, and then
/// that the command is enabled.
fn describe(command: &Command) -> Vec<usize> {
    let permission = if command.audience == Audience::Control { "control" } else { "monitor" };
    let texts =
        [command.name, command.description, command.impact, "java.lang.management.ManagementPermission", permission];
    texts.into_iter().map(lasting).chain([0, command.parameters.len() | 1 << 32]).collect()
}

/// `dcmdArgInfo`.
#[repr(C)]
pub struct ParameterInfo {
    name: usize,
    description: usize,
    kind: usize,
    default: usize,
    is_mandatory: bool,
    is_option: bool,
    may_repeat: bool,
    /// -1 for an option.
    position: i32,
}

natives!(
    fn get_commands() -> Result<Handle> {
        let remote = COMMANDS.iter().filter(|command| command.audience != Audience::Local);
        string::array(&remote.map(|command| command.name).collect::<Vec<_>>())
    }

    fn get_command_info(names: Handle, out: Buffer<usize>) -> Result<()> {
        let words = names.objects().map(|name| find(name).map(describe)).collect::<Result<Vec<_>>>()?.concat();
        // SAFETY: the caller has made room for a description of each.
        unsafe { out.slice(words.len()) }.copy_from_slice(&words);
        Ok(())
    }

    fn get_parameter_info(name: Handle, out: Buffer<ParameterInfo>) -> Result<()> {
        let (parameters, mut position) = (find(name)?.parameters, -1);
        // SAFETY: the caller has made room for as many as it was told of.
        for (place, parameter) in unsafe { out.slice(parameters.len()) }.iter_mut().zip(parameters) {
            position += i32::from(!parameter.is_option);
            *place = ParameterInfo {
                name: lasting(parameter.name),
                description: lasting(parameter.description),
                kind: lasting(parameter.kind.name()),
                default: 0,
                is_mandatory: parameter.is_mandatory,
                is_option: parameter.is_option,
                may_repeat: false,
                position: if parameter.is_option { -1 } else { position },
            };
        }
        Ok(())
    }

    fn execute_command(line: String) -> Result<Handle> {
        match commands::run_lines(&line, true) {
            Ok(output) => string::new(&output),
            Err(why) => throw!("IllegalArgumentException", "{why}"),
        }
    }

    /// The set of commands never changes, so there is nothing to announce.
    fn set_command_notifications() -> Result<()> {
        Ok(())
    }
);

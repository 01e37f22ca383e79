//! Where the VM's own messages go.

use std::io::{self, Write};

use crate::base::flags::Flags;
use crate::base::vm::try_vm;

/// Standard output, unless a flag says otherwise.
pub fn output() -> Box<dyn Write> {
    match try_vm() {
        Some(vm) => output_under(&vm.options.flags),
        None => Box::new(io::stdout()),
    }
}

pub fn output_under(flags: &Flags) -> Box<dyn Write> {
    if flags.display_to_stderr.is_on() { Box::new(io::stderr()) } else { Box::new(io::stdout()) }
}

/// Runs the shell commands of a flag such as `-XX:OnError`, and says so. `;` and line ends separate them.
pub fn run_commands(flag: &str, commands: &str) {
    let mut out = output();
    _ = writeln!(out, "# -XX:{flag}=\"{commands}\"");
    for command in commands.split([';', '\n']).map(str::trim).filter(|command| !command.is_empty()) {
        let command = super::machine::with_process_id(command);
        _ = writeln!(out, "#   Executing /bin/sh -c \"{command}\"...");
        if let Err(error) = std::process::Command::new("/bin/sh").args(["-c", &command]).status() {
            _ = writeln!(out, "# The command could not be run: {error}");
        }
    }
}

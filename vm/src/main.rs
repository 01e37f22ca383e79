//! `rjava`: the launcher. It takes `java`'s command line.

mod argument_files;
mod class_path;
mod command_line;
mod help;
mod vm_options;

use std::process::ExitCode;

use command_line::Request;

fn main() -> ExitCode {
    let why = match command_line::parse(std::env::args_os().skip(1).collect()) {
        Ok(Request::Run(options)) => rjvm_runtime::launch(*options),
        Ok(Request::Help { text, to_error, status }) => {
            use std::io::Write;
            _ = if to_error {
                std::io::stderr().write_all(text.as_bytes())
            } else {
                std::io::stdout().write_all(text.as_bytes())
            };
            return status.into();
        }
        Ok(Request::MakeJavaHome(folder)) => {
            let Err(why) = rjvm_runtime::make_java_home(&folder) else { return ExitCode::SUCCESS };
            eprintln!("{why}");
            return ExitCode::FAILURE;
        }
        Err(why) => why,
    };
    eprintln!(
        "{why}\nError: Could not create the Java Virtual Machine.\nError: A fatal exception has occurred. Program will exit."
    );
    ExitCode::FAILURE
}

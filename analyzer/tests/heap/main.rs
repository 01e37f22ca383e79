//! The heap side of the analyzer, as one test program.

mod cli;
mod commands;
mod corpus;
mod damage;
mod databases;
mod dumps;
mod explorer;
mod graphs;
mod holders;
mod intake;
mod jvms;
mod libraries;
mod logs;
mod origins;
mod resources;
mod samples;
mod shapes;
mod sizes;
mod verdicts;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const ANALYZER: &str = env!("CARGO_BIN_EXE_rjvm-analyze");

/// Runs the analyzer in `folder`, which also serves as the user's cache.
fn run(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Output {
    Command::new(ANALYZER)
        .current_dir(folder)
        .env("XDG_CACHE_HOME", folder.join("cache"))
        .args(arguments)
        .output()
        .unwrap()
}

fn text(folder: &Path, arguments: &[&str]) -> String {
    let output = run(folder, arguments);
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn json(folder: &Path, arguments: &[&str]) -> Value {
    serde_json::from_str(&text(folder, &[arguments, &["--format", "json"]].concat())).unwrap()
}

/// The one line of a refusal.
fn refusal(folder: &Path, arguments: &[&str]) -> String {
    let output = run(folder, arguments);
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), message.lines().count(), output.stdout.len()),
        (Some(2), 1, 0),
        "{arguments:?}: {message}"
    );
    message
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

fn fields_on(path: &Value) -> Vec<&str> {
    list(&path["steps"]).iter().map(|step| step["field"].as_str().unwrap()).collect()
}

//! The heap side of the analyzer, as one test program.

mod cli;
mod commands;
mod contents;
mod corpus;
mod damage;
mod databases;
mod dumps;
mod explorer;
mod figures;
mod graphs;
mod holders;
mod intake;
mod jvms;
mod libraries;
mod limits;
mod logs;
mod origins;
mod pages;
mod recordings;
mod resources;
mod samples;
mod saved_report;
mod secrets;
mod serving;
mod shapes;
mod sizes;
mod snapshots;
mod verdicts;
mod watch;
mod workers;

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

/// What a report says is wrong, without the objects that it picks as examples. A redacted dump has others.
fn diagnosis(report: &Value) -> Value {
    let facts = ["kind", "holder", "held_in", "standing", "class", "count", "bound", "common", "native_bytes"];
    let suspect = |suspect: &Value| {
        // The strings and boxes that classes keep as constants are no longer shared.
        let megabytes = (suspect["retained_bytes"].as_f64().unwrap() / 1e6).round();
        serde_json::json!([facts.map(|fact| &suspect[fact]), megabytes, suspect["allocated_at"][0]["frames"]])
    };
    let verdict = ["kind", "memory", "holder"].map(|fact| &report["verdict"][fact]);
    serde_json::json!([verdict, list(&report["suspects"]).iter().map(suspect).collect::<Vec<_>>()])
}

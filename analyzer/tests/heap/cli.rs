//! The program as a shell meets it: options for logs, terminals, pipes, help, completions and man pages.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::dumps::Dump;
use crate::origins::saved;
use crate::verdicts::{leaking, log};
use crate::{ANALYZER, json, refusal, run, text};

/// What a terminal receives from the analyzer, by way of util-linux's `script`.
fn on_terminal(folder: &Path, arguments: &str, no_color: &str) -> String {
    let output = Command::new("script")
        .args(["-qec", &format!("stty cols 100; \"$ANALYZER\" {arguments}"), "/dev/null"])
        .current_dir(folder)
        .envs([("ANALYZER", ANALYZER), ("TERM", "xterm"), ("NO_COLOR", no_color), ("SHELL", "/bin/sh")])
        .env_remove("CLICOLOR")
        .env_remove("CLICOLOR_FORCE")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn commands() -> Vec<String> {
    let help = text(Path::new("."), &["--help"]);
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name));
    let names: Vec<_> = names.map(String::from).collect();
    assert!(names.len() > 15);
    names
}

#[test]
fn a_log_is_read_under_the_options_given() {
    let folder = tempfile::tempdir().unwrap();
    let headless = log(Some(0), |second| leaking(second.max(30))).replace("Heap Max Capacity", "Lost");
    fs::write(folder.path().join("gc.log"), headless).unwrap();
    let figures = |options: &[&str], keys: [&str; 2]| {
        let run = json(folder.path(), &[&["gc.log"], options].concat())["gc"][0].take();
        json!(keys.map(|key| &run[key]))
    };
    let limit = ["max_heap_bytes", "max_heap_source"];
    assert_eq!(figures(&[], limit), json!([64 << 20, "largest_capacity"]));
    assert_eq!(figures(&["--max-heap", "1g"], limit), json!([1 << 30, "option"]));
    let window = ["pauses", "verdict"];
    assert_eq!(figures(&["--until", "0.5m"], window), json!([30, "steady"]));
    assert_eq!(figures(&["--since", "31s"], window), json!([30, "leak"]));
    assert_eq!(figures(&["--since", "2023-11-14T22:13:31", "--until", "2023-11-14T23:13:40+01:00"], window)[0], 10);
    assert!(refusal(folder.path(), &["gc.log", "--since", "2h"]).contains("no collection lies between"));
    for (option, value) in [("--since", "noon"), ("--max-heap", "12")] {
        let output = run(folder.path(), &["gc.log", option, value]);
        assert!(output.status.code() == Some(2) && String::from_utf8(output.stderr).unwrap().contains("expected a"));
    }
}

#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let mut dump = Dump::new();
    dump.pile("Shop", "orders", 20_000);
    let folder = saved(&dump);
    let shown = on_terminal(folder.path(), "a.hprof > report.txt", "");
    assert!(
        shown.contains("finding dominators") && shown.contains("[=====") && shown.ends_with("\r\x1b[2K"),
        "{shown:?}"
    );
    let piped = run(folder.path(), &["a.hprof", "--work-dir", "again"]);
    assert!(piped.stderr.is_empty() && piped.stdout.starts_with(b"Undecided"));
    assert!(fs::read_to_string(folder.path().join("report.txt")).unwrap().starts_with("Undecided"));
}

#[test]
fn no_color_is_obeyed() {
    let has_styles = |no_color| on_terminal(Path::new("."), "--help", no_color).contains('\x1b');
    assert_eq!((has_styles(""), has_styles("1")), (true, false));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let mut dump = Dump::new();
    dump.pile("Shop", "orders", 10);
    let folder = saved(&dump);
    // A warning goes to standard error.
    fs::write(folder.path().join("empty"), "").unwrap();
    for arguments in [&["a.hprof"][..], &["--help"], &["completions", "zsh"], &["a.hprof", "empty"]] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let errors = if arguments.contains(&"empty") { closed.try_clone().unwrap().into() } else { Stdio::piped() };
        let mut command = Command::new(ANALYZER);
        let output = command.current_dir(&folder).args(arguments).stdout(closed).stderr(errors).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

#[test]
fn every_command_has_an_example_a_man_page_and_a_place_in_the_manual() {
    let folder = tempfile::tempdir().unwrap();
    text(folder.path(), &["man", "man1"]);
    let manual = |page| fs::read_to_string(crate::jvms::project().join("docs").join(page)).unwrap();
    let manual = manual("analyzer.md") + &manual("gc-logs.md");
    for name in commands() {
        let help = text(folder.path(), &[&name, "--help"]);
        assert!(help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("rjvm-analyze {name} "))));
        let page = fs::read_to_string(folder.path().join(format!("man1/rjvm-analyze-{name}.1"))).unwrap();
        assert!(page.contains(".SH SYNOPSIS") && page.contains("Example"), "{name}");
        assert!(manual.contains(&format!("`{name} ")), "{name}");
        let help = help + &text(folder.path(), &["--help"]);
        for option in help.split_whitespace().filter(|word| word.starts_with("--") && !word.ends_with([']', ','])) {
            assert!(manual.contains(option) || ["--help", "--version"].contains(&option), "{option}");
        }
    }
}

#[test]
fn bash_completes_commands_and_options() {
    for (words, expected) in [("x hist", "histogram"), ("x histogram --sh", "--shallow\n--show-values")] {
        let script = format!(
            "source <(\"$0\" completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             $(complete -p rjvm-analyze | grep -o ' _[^ ]*') x \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"
             printf '%s\\n' \"${{COMPREPLY[@]}}\""
        );
        let output = Command::new("bash").args(["-c", &script, ANALYZER]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().trim(), expected);
    }
}

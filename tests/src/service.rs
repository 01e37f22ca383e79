//! A running program for tools and JMX clients to look at.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::{compile, files, jdk, run, source};

pub fn classes() -> PathBuf {
    compile("process", &files(&source("tests/fixtures/process"), "java"), &[])
}

/// What one of the JDK's tools prints.
#[track_caller]
pub fn tool(name: &str, arguments: &[&str]) -> String {
    run(Command::new(jdk().join("bin").join(name)).args(arguments)).expect_success().stdout
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected} in {text}");
}

/// `Served.java`, which ends when this is dropped.
pub struct Service {
    pub process: Child,
    pub id: String,
}

impl Service {
    pub fn start(java: &mut Command) -> Service {
        java.arg("-cp").arg(classes()).arg("Served").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = java.spawn().expect("a process");
        let mut lines = BufReader::new(process.stdout.as_mut().expect("its output")).lines();
        assert!(lines.any(|line| line.is_ok_and(|line| line == "ready")), "it did not start");
        Service { id: process.id().to_string(), process }
    }

    #[track_caller]
    pub fn jcmd(&self, line: &str) -> String {
        tool("jcmd", &[&self.id, line])
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.process.wait();
    }
}

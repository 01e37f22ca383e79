//! A JVM that runs `Serving.java` for as long as a test holds it.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;

use crate::jvms::project;

/// It is in the JVM's environment, in a property and among the arguments.
pub const SECRET: &str = "s3cr3t-p4ssw0rd";

pub struct Serving {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

fn source() -> PathBuf {
    project().join("analyzer/tests/java/Serving.java")
}

/// The line that leaks, as a frame's method and number.
pub fn leaking_line() -> serde_json::Value {
    let text = std::fs::read_to_string(source()).unwrap();
    serde_json::json!(["remember", text.lines().position(|line| line.contains("new byte[1000]")).unwrap() + 1])
}

pub fn first_line(suspect: &serde_json::Value) -> serde_json::Value {
    let frame = &suspect["allocated_at"][0]["frames"][0];
    serde_json::json!([frame["method"], frame["line"]])
}

/// Where any user can read it.
pub fn copy_class(folder: &Path) {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    let classes = CLASSES.get_or_init(|| {
        let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("serving-classes");
        assert!(
            Command::new("javac")
                .args(["--release", "11", "-d"])
                .args([&classes, &source()])
                .status()
                .unwrap()
                .success()
        );
        classes
    });
    std::fs::copy(classes.join("Serving.class"), folder.join("Serving.class")).unwrap();
}

impl Serving {
    pub fn start(java: &Path, folder: &Path, options: &[&str], leak: &str) -> Self {
        Self::start_by(Command::new(java), folder, options, leak)
    }

    /// `command` ends in the JVM's program. A small Eden gives many samples in a short time.
    pub fn start_by(mut command: Command, folder: &Path, options: &[&str], leak: &str) -> Self {
        copy_class(folder);
        command.current_dir(folder).env("PASSWORD", SECRET).arg(format!("-Dpassword={SECRET}"));
        command.args(["-Xmx200m", "-Xmn6m"]).args(options).args(["-cp", ".", "Serving", leak, SECRET]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        assert!((&mut output).lines().any(|line| line.unwrap() == "ready"));
        Self { child, output }
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn jcmd(&self, command: &str) -> String {
        let output = Command::new("jcmd")
            .args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", &self.pid()])
            .args(command.split(' '))
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Lets it exit, checks that it did so in good health, and returns what it printed after "ready".
    pub fn finish(&mut self) -> String {
        drop(self.child.stdin.take());
        let mut printed = String::new();
        self.output.read_to_string(&mut printed).unwrap();
        assert!(self.child.wait().unwrap().success());
        printed
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.child.wait();
    }
}
